use muster_kube::{Kind, Scheduler};

use crate::scene::*;

#[track_caller]
fn assert_invalid(bad: Pod, says: &str) {
    let mut sim = cluster([node("n", 2)]);
    sim.play([bad, pod("good", 1)]);
    sim.assert_waits("bad", "InvalidRequest", says);
    assert_eq!(sim.running(""), ["good"]);
}

#[test]
fn an_unreadable_annotation_is_named_with_its_value() {
    let cases = [
        ("gpu-fraction", &["half", "0", "1", "1.5", "-0.5", "0,5", "", "NaN", "1e999"][..]),
        ("gpu-memory", &["10 GB", "4096", "0Gi", "1e30"]),
        ("min-member", &["0", "-1", "two", "2.5", "99999999999", "2"]),
        ("gpu-count", &["2"]),
        ("gpu-devices", &["GPU-copied"]),
    ];
    for (key, values) in cases {
        for value in values {
            assert_invalid(
                pod("bad", 0).annotate(&format!("muster.sh/{key}"), value),
                &format!("muster.sh/{key} \"{value}\""),
            );
        }
    }
}

#[test]
fn keys_that_contradict_or_are_misplaced_are_named() {
    assert_invalid(pod("bad", 1).fraction(500), "also requests nvidia.com/gpu");
    assert_invalid(
        pod("bad", 0).fraction(500).annotate("muster.sh/gpu-memory", "1Gi"),
        "both given",
    );
    assert_invalid(
        pod("bad", 0).fraction(500).annotate("muster.sh/gpu-count", "0"),
        "muster.sh/gpu-count \"0\"",
    );
    assert_invalid(pod("bad", 0).label("muster.sh/gpu-fraction", "0.5"), "make it an annotation");
    assert_invalid(pod("bad", 0).annotate("muster.sh/queue", "a"), "make it a label");
    assert_invalid(
        pod("bad", 0).label("muster.sh/preemptible", "no"),
        "muster.sh/preemptible \"no\"",
    );
}

#[test]
fn a_users_text_stays_one_short_line() {
    let mut sim = cluster([node("n", 1)]);
    sim.play([pod("bad", 0).annotate(
        "muster.sh/gpu-fraction",
        &format!("a\n\u{1b}[31m When written: {}", "é".repeat(9000)),
    )]);
    assert!(sim.message("bad").len() < 500 && !sim.message("bad").contains(char::is_control));
}

#[test]
fn an_unknown_level_is_quoted_even_if_it_is_only_preferred() {
    let bad = || member("bad", 0, 1).rank(0);
    for bad in [bad().requires("rakc"), bad().prefers("rakc"), bad().segments(1, "rakc")] {
        assert_invalid(bad, "\"rakc\"");
    }
}

#[test]
fn a_level_is_known_once_it_is_listed_or_on_a_node() {
    let mut sim = cluster([node("n", 2)]);
    sim.play([member("listed", 1, 1).prefers("row"), member("labelled", 1, 1).requires("rack")]);
    assert_eq!(sim.running(""), NONE);
    sim.configure(json!({"topology": {"levels": ["row"]}}));
    sim.run_for(SECOND);
    sim.restart_after(SECOND);
    sim.settle();
    assert_eq!(sim.running(""), ["listed"]);
    sim.add_node(node("n", 2).label("rack", "a"));
    sim.settle();
    assert_eq!(sim.running(""), ["labelled", "listed"]);
}

#[test]
fn a_bad_rank_or_segment_is_named() {
    let bad = || member("bad", 0, 1);
    for rank in ["first", "-1", "1.5", "", "99999999999999999999"] {
        let says = format!("muster.sh/rank \"{rank}\"");
        assert_invalid(bad().requires(HOST).annotate("muster.sh/rank", rank), &says);
    }
    for size in ["0", "-2", "eight", "99999999999"] {
        let pod = bad().rank(0).segments(1, HOST).annotate("muster.sh/segment-size", size);
        assert_invalid(pod, &format!("muster.sh/segment-size \"{size}\""));
    }
    assert_invalid(bad().segments(1, HOST), "rank");
    assert_invalid(member("bad", 0, 4097).segments(1, HOST).rank(0), "4096");
    let sizeless = bad().rank(0).annotate("muster.sh/segment-topology-required", HOST);
    assert_invalid(sizeless, "muster.sh/segment-size");
    assert_invalid(bad().label("muster.sh/topology-required", "rack"), "make it an annotation");
}

#[test]
fn soft_rules_and_local_volumes_do_not_stop_a_pod() {
    let spec = json!({
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": {"topologyKey": "zone"}}]}},
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}],
        "volumes": [{"name": "tmp", "emptyDir": {}}, {"name": "token", "projected": {"sources": []}}],
    });
    let mut sim = cluster([node("n", 1)]);
    sim.play([pod("p", 1)
        .with(json!({"spec": spec}))
        .annotate("muster.sh/topology-preferred", "nvidia.com/gpu.clique")]);
    assert_eq!(sim.running(""), ["p"]);
}

fn requesting(name: &str, requests: Value) -> Pod {
    let container = json!({"resources": {"requests": requests}});
    pod(name, 0).with(json!({"spec": {"containers": [container, container]}}))
}

#[test]
fn a_huge_request_does_not_wrap() {
    let mut sim = cluster([node("n", 0).host(64, 64)]);
    sim.add_queue(queue("default").with(json!({"limit": {"memory": "8Gi", "cpu": "1E"}})));
    sim.play(
        [requesting("huge", json!({"memory": "5E"}))]
            .into_iter()
            .chain(pod("small", 0).host(1, 4).times(3)),
    );
    assert_eq!(sim.running(""), ["small-0", "small-1"]);
    assert_eq!(sim.status(Kind::Queue, "default")["allocated"]["memory"], "8Gi");
    sim.assert_waits("huge", "OverLimit", "10E");
    assert_invalid(requesting("bad", json!({"cpu": "1e30"})), "cpu, \"1e30\"");
}

#[test]
fn an_absurd_pod_on_a_node_leaves_the_totals_exact_when_it_goes() {
    let mut sim = cluster([node("n", 0).host(4, 4)]);
    sim.play([requesting("absurd", json!({"cpu": "1e30", "memory": "1500m"})).foreign_on("n")]);
    sim.play(pod("p", 0).host(1, 1).times(5));
    assert_eq!(sim.running("p"), NONE);
    sim.delete("absurd");
    sim.settle();
    assert_eq!(sim.running("p").len(), 4);
}

#[test]
fn a_deleted_or_cyclic_queue_stops_only_its_own_new_work() {
    for (cyclic, reason, says) in
        [(false, "QueueNotFound", "\"a\" not found"), (true, "QueueInvalid", "a -> c -> a")]
    {
        let mut sim = cluster([node("n", 8)]);
        ["a", "b"].into_iter().for_each(|name| sim.add_queue(queue(name)));
        sim.play([pod("old", 4).queue("a")]);
        if cyclic {
            sim.add_queue(queue("a").under("c"));
            sim.add_queue(queue("c").under("a"));
        } else {
            sim.remove(Kind::Queue, "a");
        }
        sim.restart_after(SECOND);
        sim.play([pod("new", 1).queue("a")].into_iter().chain(pod("b", 1).queue("b").times(5)));
        assert_eq!((sim.running("old").len(), sim.running("b").len()), (1, 4));
        sim.assert_waits("new", reason, says);
    }
}

#[test]
fn a_queues_flaw_is_named_on_it_and_on_its_pods() {
    let cases = [
        (queue("q").under("reserch"), "parent \"reserch\" not found; did you mean \"research\"?"),
        (queue("q").with(json!({"limit": {"cpu": "lots"}})), "spec.limit has cpu: \"lots\""),
        (queue("q").with(json!({"guarantee": {"cpu": {"a": [1]}}})), "spec.guarantee has cpu"),
        (queue("q").with(json!({"weight": -1})), "spec.weight \"-1\""),
        (queue("q").with(json!({"flavors": {"h100": {"limit": {GPU: "lots"}}}})), "lots"),
    ];
    for (bad, says) in cases {
        let mut sim = cluster([node("n", 8)]);
        [queue("research"), bad, queue("leaf").under("q")]
            .into_iter()
            .for_each(|queue| sim.add_queue(queue));
        sim.play([pod("p", 1).queue("leaf"), pod("good", 1).queue("research")]);
        sim.assert_waits("p", "QueueInvalid", says);
        assert!(
            sim.status(Kind::Queue, "q")["conditions"][0]["message"]
                .as_str()
                .unwrap()
                .contains(says)
        );
        assert_eq!(sim.running(""), ["good"]);
    }
}

#[test]
fn a_pod_in_the_wrong_queue_is_shown_the_way() {
    let mut sim = cluster([node("n", 8)]);
    sim.add_queue(queue("research"));
    sim.add_queue(queue("vision").under("research"));
    sim.play([pod("parent", 1).queue("research"), pod("typo", 1).queue("vison")]);
    sim.assert_waits("parent", "QueueInvalid", "such as vision");
    sim.assert_waits("typo", "QueueNotFound", "did you mean \"vision\"?");
}

#[test]
fn a_podgroups_flaw_is_named() {
    let link = |depth: usize| json!({"name": "a".repeat(depth), "parent": "a".repeat(depth - 1)});
    let cases = [
        (json!({"subGroups": (1..=9).map(link).collect::<Vec<_>>()}), "more than 8 levels"),
        (json!({"priorityClassName": "none"}), "priorityClassName \"none\" not found"),
        (json!({"subGroups": [{"name": "a"}], "topology": {"required": "rack"}}), "\"rack\""),
        (json!({"subGroups": [{"name": "a", "topology": {"preferred": "row"}}]}), "\"row\""),
        (json!({"subGroups": [{"name": "a"}], "segments": {"size": 2}}), "segments"),
        (json!({"subGroups": [{"name": "a", "parent": "a"}]}), "cycle"),
        (
            json!({"subGroups": [{"name": "a", "parent": "b"}, {"name": "b", "parent": "a"}]}),
            "cycle",
        ),
        (json!({"subGroups": [{"name": "a", "parent": "nobody"}]}), "parent \"nobody\" not found"),
        (json!({"minSubGroups": 2, "subGroups": [{"name": "a"}]}), "only 1 children"),
        (json!({"subGroups": [{"name": "b"}]}), "muster.sh/subgroup \"a\" names no leaf"),
        (json!({"minMember": 1}), "muster.sh/subgroup \"a\" names no leaf"),
    ];
    for (spec, says) in cases {
        let mut sim = cluster([node("n", 8)]);
        sim.add_group("g", spec);
        sim.play([pod("p", 1).group("g").label("muster.sh/subgroup", "a"), pod("good", 1)]);
        sim.assert_waits("p", "InvalidRequest", says);
        assert_eq!(sim.running(""), ["good"]);
    }
}

#[test]
fn members_that_disagree_do_not_start_but_a_stray_cannot_upset_a_running_gang() {
    let mut sim = cluster([node("n", 8)]);
    ["a", "b"].into_iter().for_each(|name| sim.add_queue(queue(name)));
    sim.play([pod("x", 1).gang("queues", 2).queue("a"), pod("y", 1).gang("queues", 2).queue("b")]);
    sim.play([pod("u", 1).gang("sizes", 1), pod("v", 1).gang("sizes", 2)]);
    sim.assert_waits("x", "InvalidRequest", "differ in muster.sh/queue");
    sim.assert_waits("u", "InvalidRequest", "differ in muster.sh/min-member");

    sim.play(pod("g", 1).gang("g", 2).queue("a").recreated().times(2));
    sim.play([pod("stray", 1).gang("g", 1).queue("b").protected()]);
    sim.delete("g-0");
    sim.settle_and_restart();
    assert_eq!(sim.running(""), ["g-0r", "g-1"]);
}

#[test]
fn an_object_that_cannot_be_decoded_is_left_out_by_itself() {
    let mut sim = cluster([node("n", 1)]);
    let garbled = || json!({"spec": {"priority": "high"}});
    sim.submit([pod("listed", 0).foreign_on("n").with(garbled())]);
    sim.run_for(SECOND);
    sim.play([pod("watched", 0).foreign_on("n").with(garbled()), pod("good", 1)]);
    assert_eq!(sim.node_of("good"), Some("n"));
}

#[test]
fn bookmarks_errors_and_garbage_are_told_apart() {
    let mut scheduler = Scheduler::new("muster-system", "test");
    scheduler.configure(&muster_sim::default_settings().to_string()).unwrap();
    let bookmark = r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"},"spec":{"containers":null},"status":{}}}"#;
    let error = r#"{"type":"ERROR","object":{"kind":"Status","metadata":{},"status":"Failure","message":"too old","code":410}}"#;
    for kind in scheduler.sources().map(|source| source.kind).collect::<Vec<_>>() {
        let progress = scheduler.ingest(kind, format!("{bookmark}\n{error}\n").as_bytes()).unwrap();
        assert_eq!(
            (progress.resource_version.as_deref(), progress.error),
            (Some("7"), Some((410, "too old".into())))
        );
        assert!(scheduler.ingest(kind, b"<html>\n").is_err());
        assert!(scheduler.sync(kind, Some(b"{}")).is_err());
    }
    assert_eq!(scheduler.take_log(), []);
}

#[test]
fn a_record_of_absurd_counts_harms_nothing() {
    let mut sim = cluster([node("n", 1)]);
    sim.add_group("g", json!({"minMember": i32::MAX}));
    let succeeded = json!({"firstEnded": "2100-01-01T00:00:00Z", "members": {"a": i32::MAX, "b": i32::MAX, "c": i32::MAX}});
    sim.apply(Kind::GangRecord, json!({"metadata": {"name": "g", "namespace": "team"}, "spec": {"gang": "g", "succeeded": succeeded}}));
    sim.play([pod("member", 0).group("g"), pod("good", 1)]);
    assert_eq!(sim.node_of("good"), Some("n"));
}

/// Queues `q0`, `q1`, ... each under the one before it. The first is under `top`, if that is given.
fn chain(length: usize, top: Option<usize>) -> impl Iterator<Item = Queue> {
    (0..length).map(move |index| Queue {
        parent: index.checked_sub(1).or(top).map(|parent| format!("q{parent}")),
        ..queue(&format!("q{index}"))
    })
}

#[test]
fn a_queue_that_is_too_deep_takes_no_work() {
    let mut sim = cluster([node("n", 1)]).queues(chain(17, None));
    sim.play([pod("deep", 1).queue("q15"), pod("deeper", 0).queue("q16")]);
    assert_eq!(sim.running(""), ["deep"]);
    sim.assert_waits("deeper", "QueueInvalid", "more than 16 levels deep");
}

#[test]
fn a_long_cycle_of_queues_is_named_by_its_start() {
    let mut sim = cluster([node("n", 1)]).queues(chain(40, Some(39)));
    sim.play([pod("p", 1).queue("q20")]);
    sim.assert_waits("p", "QueueInvalid", "cycle, q20 -> q19 ->");
    sim.assert_waits("p", "QueueInvalid", "-> q5 -> ...");
}

#[test]
fn a_minimum_that_no_cluster_could_hold_is_refused() {
    assert_invalid(member("bad", 0, 150_001), "more than 150000 pods");
}

#[test]
fn a_search_among_thousands_of_kinds_of_pod_gives_up_before_the_stack_does() {
    let mut sim = cluster([node("n", 0).host(3, 100_000)]);
    sim.change_node("n", |node| node.pods = 1_000_000);
    let kinds = (0..6000).map(|index| pod(&format!("p{index}"), 0).host(2, 1 + index).gang("g", 2));
    sim.submit(kinds.chain([pod("good", 0)]));
    sim.run_until(|sim| {
        sim.node_of("good").is_some() && sim.cluster.pods.values().any(|pod| pod.why().is_some())
    });
    assert_eq!(sim.running(""), ["good"]);
}
