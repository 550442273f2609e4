use muster_kube::Kind;

use crate::scene::*;

fn sharers_by_card(sim: &Sim) -> Vec<usize> {
    let sharers = |card: &str| {
        sim.cluster.pods.values().filter(|pod| pod.shared_cards().contains(&card)).count()
    };
    sim.cluster.holders().map(|holder| sharers(holder.reported.as_ref().unwrap())).collect()
}

#[test]
fn gpu_memory_is_not_oversold() {
    let mut sim = cluster([node("n", 1).card(40_960)]);
    sim.play(pod("p", 0).gpu_memory(1800).times(25));
    assert_eq!(sim.running("").len(), 22);
}

#[test]
fn thirds_of_a_card_fill_it_and_a_limit_of_one_exactly() {
    let mut sim = cluster([node("n", 1).card(24_576)]);
    sim.add_queue(queue("default").limit(1.0));
    sim.play(pod("p", 0).gpu_memory(8192).times(3).into_iter().chain([pod("q", 0).gpu_memory(1)]));
    assert_eq!(sim.running(""), ["p-0", "p-1", "p-2"]);
    assert_eq!(sim.status(Kind::Queue, "default")["allocated"][GPU], "1");
}

#[test]
fn fractions_and_memory_share_one_ledger() {
    let mut sim = cluster([node("n", 1).card(40_960)]);
    sim.play([
        pod("a", 0).fraction(750),
        pod("b", 0).gpu_memory(10_241),
        pod("c", 0).gpu_memory(10_240),
    ]);
    assert_eq!(sim.running(""), ["a", "c"]);
}

#[test]
fn an_exact_fit_of_a_guarantee_is_not_refused() {
    let mut sim = cluster([node("n", 1)]);
    sim.add_queue(queue("default").guarantee(0.3).limit(0.3));
    sim.play(
        [("a", 100), ("b", 200), ("c", 10)]
            .map(|(name, part)| pod(name, 0).fraction(part).protected()),
    );
    assert_eq!(sim.running(""), ["a", "b"]);
    assert_eq!(sim.status(Kind::Queue, "default")["allocated"][GPU], "300m");
}

#[test]
fn a_burst_of_halves_puts_two_on_each_card_with_one_write_a_pod_and_one_a_card() {
    for seed in 0..20 {
        let mut sim = Sim::new(seed);
        sim.add_node(node("n", 8));
        sim.play(pod("p", 0).fraction(500).times(17));
        assert_eq!(sharers_by_card(&sim), [2; 8]);
        assert_eq!(
            ["bind", "create-holder", "pod-status"].map(|purpose| sim.count(purpose)),
            [16, 8, 1]
        );
    }
}

#[test]
fn a_share_of_several_cards_takes_different_ones() {
    // Only with each pod on another pair do all three fit.
    let mut sim = cluster([node("n", 3)]);
    sim.play(pod("g", 0).fraction(500).cards(2).gang("g", 3).times(3));
    assert_eq!(sharers_by_card(&sim), [2; 3]);
    sim.play([pod("wide", 0).fraction(100).cards(4)]);
    sim.assert_waits("wide", "Unschedulable", "no node is large enough");
}

#[test]
fn memory_goes_to_the_card_on_which_it_fits_the_limit() {
    let mut sim = cluster([node("small", 1).card(16_384), node("tall", 2).card(81_920)]);
    sim.add_queue(queue("default").limit(0.2));
    sim.play([pod("p", 0).gpu_memory(8192)]);
    assert_eq!(sim.node_of("p"), Some("tall"));
}

#[test]
fn memory_needs_the_size_of_the_card_and_a_fraction_does_not() {
    let mut sim = cluster([
        node("n", 2).with(json!({"metadata": {"labels": {"nvidia.com/gpu.memory": "lots"}}}))
    ]);
    sim.play([pod("fraction", 0).fraction(500), pod("memory", 0).gpu_memory(1024)]);
    assert_eq!(sim.running(""), ["fraction"]);
    sim.assert_waits("memory", "Unschedulable", "nvidia.com/gpu.memory");
}

#[test]
fn a_card_goes_back_to_whole_gpu_pods_when_its_last_sharer_ends() {
    let mut sim = cluster([node("n", 1)]);
    sim.play([pod("first", 0).fraction(600)]);
    sim.play([pod("whole", 1).priority(1).never_preempts(), pod("second", 0).fraction(600)]);
    sim.finish("first", Phase::Succeeded);
    sim.settle_and_restart();
    assert_eq!((sim.running(""), sim.holder_names()), (vec!["whole"], vec![]));
}

#[test]
fn no_member_binds_until_all_holders_are_ready_and_one_that_never_starts_is_given_up() {
    let mut sim =
        cluster([node("a", 1), Node { stalls_holders: true, ..node("b", 1) }, node("c", 1)]);
    sim.submit(pod("g", 0).fraction(600).gang("g", 2).times(2));
    sim.run_for(110 * SECOND);
    assert_eq!(sim.running(""), NONE);
    sim.assert_waits("g-0", "WaitingForCard", "node b");
    sim.settle_and_restart();
    assert_eq!((sim.node_of("g-0"), sim.node_of("g-1")), (Some("a"), Some("c")));
    assert_eq!(sim.count("create-holder"), 3, "the holder that did start is used again");
}

#[test]
fn a_slow_holder_costs_its_pods_no_write_for_a_minute_while_others_report() {
    let mut sim = cluster([node("a", 8), Node { stalls_holders: true, ..node("b", 1) }]);
    sim.submit([pod("slow", 0).fraction(600).select(HOST, "b")]);
    for index in 0..8 {
        assert_eq!(sim.count("pod-status"), 0);
        sim.submit([pod(&format!("p{index}"), 0).fraction(600).select(HOST, "a")]);
        sim.run_for(8 * SECOND);
    }
    sim.assert_waits("slow", "WaitingForCard", "");
}

#[test]
fn a_refused_holder_is_quoted_once_and_keeps_no_room() {
    let mut sim = cluster([node("n", 2)]);
    sim.refused = vec!["holders".into()];
    sim.submit([pod("p", 0).fraction(500), pod("whole", 1)]);
    sim.run_for(10 * MINUTE);
    sim.assert_waits("p", "WaitingForCard", "exceeded quota");
    assert_eq!((sim.running(""), sim.count("pod-status")), (vec!["whole"], 1));
    sim.refused.clear();
    sim.settle_and_restart();
    assert_eq!(sim.node_of("p"), Some("n"));
}

#[test]
fn a_lost_holder_takes_its_sharers_and_no_card_is_handed_out_until_they_are_gone() {
    let losses: [fn(&mut Sim, &str); 4] = [
        |sim, holder| sim.delete(holder),
        |sim, holder| sim.finish(holder, Phase::Failed),
        |sim, holder| sim.swap_card(holder, "GPU-n-1"),
        |sim, holder| {
            sim.restart_after(SECOND);
            sim.delete(holder);
        },
    ];
    for lose in losses {
        let mut sim = cluster([node("n", 2)]);
        sim.play(pod("p", 0).fraction(500).exits_in(MINUTE).times(2));
        let holder = sim.holder_names().remove(0);
        lose(&mut sim, &holder);
        sim.run_for(5 * SECOND);
        sim.submit([pod("whole", 1)]);
        sim.run_for(30 * SECOND);
        assert_eq!((sim.evicted.len(), sim.node_of("whole")), (2, None));
        sim.settle_and_restart();
        assert_eq!(sim.running(""), ["whole"]);
    }
}

#[test]
fn a_new_scheduler_hands_out_only_what_is_left_of_each_card() {
    for others in [0, 2000] {
        let mut sim = cluster([node("n", 2), Node { pods: 2000, ..node("busy", 0) }]);
        sim.play(pod("old", 0).fraction(600).times(2));
        sim.restart_after(SECOND);
        sim.submit(pod("bystander", 0).foreign_on("busy").times(others));
        sim.submit([pod("large", 0).fraction(600), pod("small", 0).fraction(400)]);
        sim.settle();
        let nodes = ["old-0", "old-1", "small", "large"].map(|pod| sim.node_of(pod));
        assert_eq!((nodes, sim.victims()), ([Some("n"), Some("n"), Some("n"), None], vec![]));
    }
}

#[test]
fn a_holder_whose_pod_is_deleted_before_it_binds_is_not_left_behind() {
    for crash in [false, true] {
        let mut sim = cluster([node("n", 1)]);
        sim.submit([pod("p", 0).fraction(500)]);
        sim.run_until(|sim| !sim.holder_names().is_empty());
        if crash {
            sim.restart_after(SECOND);
        }
        sim.delete("p");
        sim.settle_and_restart();
        assert_eq!(sim.holder_names(), NONE);
    }
}

#[test]
fn editing_a_bound_pods_share_frees_nothing() {
    let mut sim = cluster([node("n", 1)]);
    sim.play([pod("a", 0).fraction(900)]);
    sim.change_pod("a", |pod| pod.annotate("muster.sh/gpu-fraction", "0.1"));
    sim.submit([pod("b", 0).fraction(500)]);
    sim.settle();
    assert_eq!(sim.running(""), ["a"]);
}

#[test]
fn a_binding_tells_the_limits_of_a_share() {
    let mut sim = cluster([node("n", 2).card(40_960)]);
    sim.configure(json!({"shares": {"cdiKind": "k8s.device-plugin.nvidia.com/gpu"}}));
    sim.submit([pod("part", 0).fraction(333), pod("memory", 0).gpu_memory(100)]);
    sim.run_for(5 * SECOND);
    let told = |pod: &str| {
        ["granted", "memory-mib", "percent"]
            .map(|key| sim.cluster.pods[pod].annotations[&format!("muster.sh/gpu-{key}")].clone())
    };
    assert_eq!([told("part"), told("memory")], [["0.333", "13639", "33"], ["100Mi", "100", "1"]]);
    assert_eq!(
        sim.cluster.pods["part"].annotations["muster.sh/gpu-devices"],
        "k8s.device-plugin.nvidia.com/gpu=GPU-n-0"
    );
    sim.settle_and_restart();
    assert_eq!(sim.victims(), NONE);
}

#[test]
fn editing_a_bound_share_frees_nothing_even_after_a_restart() {
    let mut sim = cluster([node("n", 1)]);
    sim.play([pod("first", 0).fraction(800)]);
    sim.change_pod("first", |pod| pod.annotate("muster.sh/gpu-fraction", "0.1"));
    sim.restart_after(SECOND);
    sim.play([pod("second", 0).fraction(500)]);
    assert_eq!(sim.running(""), ["first"]);
}

#[test]
fn a_share_that_no_container_is_told_of_waits() {
    let mut sim = cluster([node("n", 1)]);
    let containers = |containers: Value| json!({"spec": {"containers": containers}});
    let all =
        json!([{"name": "main", "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]}]);
    let chosen = |name: &str| {
        pod(name, 0).fraction(100).containers(2).annotate("muster.sh/gpu-container", name)
    };
    sim.play([
        pod("all", 0).fraction(100).with(containers(all)),
        chosen("main"),
        chosen("side-1"),
        chosen("typo"),
    ]);
    assert_eq!(sim.running(""), ["main"]);
    sim.assert_waits(
        "all",
        "InvalidRequest",
        "no container has the variable NVIDIA_VISIBLE_DEVICES",
    );
    sim.assert_waits("side-1", "InvalidRequest", "container \"side-1\" lacks");
    sim.assert_waits("typo", "InvalidRequest", "use one of main, side-1");
}

#[test]
fn an_enforced_share_needs_the_size_of_its_card() {
    let mut sim =
        cluster(
            [node("n", 1).with(json!({"metadata": {"labels": {"nvidia.com/gpu.memory": ""}}}))],
        );
    sim.configure(json!({"shares": {"enforcement": "hami"}}));
    sim.play([pod("p", 0).fraction(500)]);
    sim.assert_waits("p", "Unschedulable", "nvidia.com/gpu.memory");
    sim.configure(json!({"shares": {"enforcement": "none"}}));
    sim.play([pod("other", 0)]);
    assert_eq!(sim.running("p"), ["p"]);
}
