//! Which devices a claim gets.

use crate::device_scene::*;

fn attribute(name: &str, value: Value) -> Value {
    json!({"attributes": {name: value}})
}

fn index(test: &str) -> Value {
    selecting(&format!("device.attributes['{GPU_DRIVER}'].index {test}"))
}

#[test]
fn selectors_read_attributes_quantities_and_versions() {
    let sized = |index: u64| json!({"capacity": {"memory": {"value": format!("{}Gi", 20 << index)}}, "attributes": {"cuda": {"version": format!("{}.0.0", 9 + index)}}});
    let mut sim = equipped([gpu_slice("n", 4, sized)]);
    let ask = |name, expression: &str| {
        pod(name, 0).asks(only(some(
            "gpu",
            1,
            selecting(&expression.replace('@', &format!("['{GPU_DRIVER}']"))),
        )))
    };
    sim.play([
        ask("large", "device.capacity@.memory.compareTo(quantity('100Gi')) > 0"),
        ask("tenth", "cel.bind(gpu, device.attributes@, gpu.cuda.major() == 10)"),
        ask("none", "device.attributes@.index > 7"),
    ]);
    assert_eq!([given(&sim, "large"), given(&sim, "tenth")], [["gpu-3"], ["gpu-1"]]);
    sim.assert_waits(
        "none",
        "Unschedulable",
        "no device matched the class, selectors and capacity of a request of claim gpu",
    );
}

#[test]
fn a_broken_or_costly_selector_fails_its_own_claim_and_says_why() {
    let mut sim = gpu_nodes(3, 2);
    let ten = "[0,1,2,3,4,5,6,7,8,9]";
    let costly =
        format!("{ten}.all(a, {ten}.all(b, {ten}.all(c, {ten}.all(d, a + b + c + d >= 0))))");
    let cases = [
        ("typo", "device.attributes['gpu.nvidia.com'].modle == 'x'", "modle"),
        ("costly", &costly, "steps"),
        ("syntax", "1 +", "parsed"),
    ];
    sim.submit(cases.map(|(name, expression, _)| {
        pod(name, 0).asks(only(some("gpu", 1, selecting(expression))))
    }));
    sim.play([pod("sound", 0).asks(gpus(1))]);
    assert_eq!(sim.running(""), ["sound"]);
    cases.iter().for_each(|(name, _, says)| sim.assert_waits(name, "InvalidRequest", says));
}

#[test]
fn the_selectors_of_one_claim_share_a_budget() {
    let mut sim = gpu_nodes(1, 2);
    let ten = "[0,1,2,3,4,5,6,7,8,9]";
    let slow =
        json!({"cel": {"expression": format!("{ten}.all(a, {ten}.all(b, a + b + a + b >= 0))")}});
    let asking = |name, count| {
        pod(name, 0).asks(only(some("gpu", 1, json!({"selectors": vec![&slow; count]}))))
    };
    sim.play([asking("many", 32), asking("few", 4)]);
    assert_eq!(sim.running(""), ["few"]);
    sim.assert_waits(
        "many",
        "InvalidRequest",
        "more than 625 steps, which is its part of the 20000",
    );
}

#[test]
fn a_selector_that_fails_only_on_nodes_that_the_pod_cannot_use_is_sound() {
    let mut sim = equipped([
        gpu_slice("new", 1, |_| attribute("fast", json!({"bool": true}))),
        gpu_slice("old", 1, |_| Value::Null),
    ]);
    let fast = only(some("gpu", 1, selecting("device.attributes['gpu.nvidia.com'].fast")));
    sim.play([pod("anywhere", 0).asks(fast.clone()), pod("new", 0).asks(fast).select(HOST, "new")]);
    assert_eq!(sim.running(""), ["new"]);
}

#[test]
fn the_first_alternative_that_any_node_has_is_taken() {
    let mut sim =
        equipped([gpu_slice("a", 1, |_| Value::Null), gpu_slice("b", 3, |_| Value::Null)]);
    let alternatives =
        [("two", 2), ("one", 1)].map(|(name, count)| some("gpu", count, json!({"name": name})));
    let config = |request: &str| json!({"requests": [request], "opaque": {"driver": GPU_DRIVER, "parameters": {"for": request}}});
    let claim = json!({"requests": [{"name": "main", "firstAvailable": alternatives}], "config": [config("main/two"), config("main/one")]});
    sim.play([pod("first", 0).asks(claim.clone())]);
    sim.play([pod("second", 0).asks(claim)]);
    assert_eq!(
        (sim.node_of("first"), given(&sim, "first").len(), given(&sim, "second").len()),
        (Some("b"), 2, 1)
    );
    let devices = &allocation(&sim, "second")["devices"];
    assert_eq!(devices["results"][0]["request"], "main/one");
    assert_eq!(
        devices["config"],
        json!([{"source": "FromClaim", "requests": ["main/one"], "opaque": config("main/one")["opaque"]}])
    );
}

#[test]
fn an_early_choice_is_gone_back_on_for_a_later_request() {
    let mut sim = gpu_nodes(1, 3);
    let requests = [("any", some("gpu", 2, Value::Null)), ("first", some("gpu", 1, index("== 0")))];
    sim.play([pod("p", 0).asks(json!({"requests": requests.map(|(name, exactly)| json!({"name": name, "exactly": exactly}))}))]);
    assert_eq!(given(&sim, "p"), ["gpu-1", "gpu-2", "gpu-0"]);
}

fn rooted(root: u64) -> Value {
    attribute("resource.kubernetes.io/pcieRoot", json!({"string": format!("root-{root}")}))
}

#[test]
fn gpus_and_a_nic_share_a_pcie_root() {
    let mut nic = rooted(1);
    nic["name"] = "nic-0".into();
    let mut sim = equipped([
        gpu_slice("n", 4, |index| rooted(index / 2)),
        slice("n", "nic.example.com", [nic]),
    ]);
    let requests = [("gpu", 2), ("nic", 1)]
        .map(|(class, count)| json!({"name": class, "exactly": some(class, count, Value::Null)}));
    let claim = json!({"requests": requests, "constraints": [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]});
    sim.play(pod("p", 0).asks(claim).times(2));
    assert_eq!(given(&sim, "p-0"), ["gpu-2", "gpu-3", "nic-0"]);
    sim.assert_waits(
        "p-1",
        "Unschedulable",
        "1 node had room, but not with devices for its resource claim gpu",
    );
}

#[test]
fn distinct_attributes_differ() {
    let mut sim = equipped([gpu_slice("n", 4, |index| rooted(index / 2))]);
    let apart = |count| json!({"requests": gpus(count)["requests"], "constraints": [{"distinctAttribute": "resource.kubernetes.io/pcieRoot"}]});
    sim.play([pod("three", 0).asks(apart(3)), pod("two", 0).asks(apart(2))]);
    assert_eq!((sim.running(""), given(&sim, "two")), (vec!["two"], vec!["gpu-0", "gpu-2"]));
    sim.assert_waits("three", "Unschedulable", "can never start");
}

#[test]
fn all_means_all_on_the_node_and_an_admin_takes_nothing() {
    let mut sim = gpu_nodes(1, 3);
    let all =
        |more: Value| only(some("gpu", 0, json!({"allocationMode": "All", "adminAccess": more})));
    sim.play([pod("one", 0).asks(gpus(1))]);
    sim.play([pod("all", 0).asks(all(false.into())), pod("admin", 0).asks(all(true.into()))]);
    assert_eq!((sim.running(""), given(&sim, "admin").len()), (vec!["admin", "one"], 3));
    sim.delete("one");
    sim.settle();
    assert_eq!(given(&sim, "all").len(), 3);
}

#[test]
fn a_tainted_device_needs_a_toleration_which_is_then_recorded() {
    let taint = json!({"key": "ecc", "effect": "NoExecute"});
    let mut sim = equipped([gpu_slice("n", 2, |index| {
        if index == 0 { json!({"taints": [taint]}) } else { Value::Null }
    })]);
    let rule = json!({"metadata": {"name": "repair"}, "spec": {"deviceSelector": {"device": "gpu-1"}, "taint": {"key": "repair", "effect": "NoSchedule"}}});
    sim.apply(Kind::DeviceTaintRule, rule);
    let tolerations = json!([{"key": "ecc", "operator": "Exists", "tolerationSeconds": 60}]);
    sim.play([
        pod("plain", 0).asks(gpus(1)),
        pod("tolerant", 0).asks(only(some("gpu", 1, json!({"tolerations": tolerations})))),
    ]);
    assert_eq!(allocation(&sim, "tolerant")["devices"]["results"][0]["tolerations"], tolerations);
    sim.assert_waits("plain", "Unschedulable", "2 in all, had taints");
    sim.remove(Kind::DeviceTaintRule, "repair");
    sim.settle();
    assert_eq!(given(&sim, "plain"), ["gpu-1"]);
}

#[test]
fn shares_of_a_capacity_are_rounded_up_and_packed_with_no_holder() {
    let mut sim =
        equipped(["a", "b"].map(|node| gpu_slice(node, 2, shareable))).queues([queue("q")]);
    sim.play(pod("p", 0).queue("q").asks(gibibytes(8)).times(5));
    let cards: Vec<_> = (0..5).flat_map(|index| given(&sim, &format!("p-{index}"))).collect();
    assert_eq!(
        (sim.seats("p", HOST), cards),
        ("aaaaa".to_owned(), vec!["gpu-0", "gpu-0", "gpu-0", "gpu-0", "gpu-1"])
    );
    assert_eq!(
        allocation(&sim, "p-0")["devices"]["results"][0]["consumedCapacity"]["memory"],
        "10Gi"
    );
    assert_eq!(
        (&sim.status(Kind::Queue, "q")["allocated"][GPU], sim.holder_names().len()),
        (&json!("1250m"), 0)
    );
    sim.play([pod("huge", 0).asks(gibibytes(41))]);
    sim.assert_waits("huge", "Unschedulable", "no device matched");
}

#[test]
fn mig_is_carved_on_demand_and_leaves_room_for_larger_slices() {
    let mut sim = equipped([mig_slice("n", 2)]).queues([queue("q")]);
    for (name, count) in [("1g.5gb", 3), ("7g.40gb", 1), ("4g.20gb", 2)] {
        sim.play(pod(name, 0).queue("q").asks(profile(name)).times(count));
    }
    assert_eq!(sim.running("").len(), 5);
    assert_eq!(
        (&sim.status(Kind::Queue, "q")["allocated"][GPU], sim.metric("muster_capacity", GPU)),
        (&json!("2"), 2.0)
    );
}

#[test]
fn a_device_that_many_nodes_reach_is_given_once() {
    let mut far = slice("", "nic.example.com", [json!({"name": "link"})]);
    let term =
        json!({"matchExpressions": [{"key": HOST, "operator": "In", "values": ["n1", "n2"]}]});
    far["spec"]["nodeSelector"] = json!({"nodeSelectorTerms": [term]});
    let mut sim = gpu_nodes(3, 1);
    sim.apply(Kind::DeviceSlice, far);
    let link = only(some("nic", 1, Value::Null));
    sim.play([pod("first", 0).asks(link.clone())]);
    sim.play([pod("second", 0).asks(link).select(HOST, "n2")]);
    assert_eq!((sim.node_of("first"), sim.node_of("second")), (Some("n1"), None));
    assert_eq!(
        allocation(&sim, "first")["nodeSelector"]["nodeSelectorTerms"][0]["matchExpressions"],
        term["matchExpressions"]
    );
    sim.finish("first", Phase::Succeeded);
    sim.settle();
    assert_eq!(sim.node_of("second"), Some("n2"));
}

#[test]
fn only_the_newest_generation_of_a_pool_counts_and_only_when_it_is_complete() {
    let part = |name: &str, device: &str| {
        let mut part = slice("n0", GPU_DRIVER, [json!({"name": device})]);
        merge(
            &mut part,
            &json!({"metadata": {"name": name}, "spec": {"pool": {"generation": 2, "resourceSliceCount": 2}}}),
        );
        part
    };
    let mut sim = gpu_nodes(1, 4);
    sim.apply(Kind::DeviceSlice, part("one", "new-0"));
    sim.play(pod("p", 0).asks(gpus(1)).times(3));
    sim.assert_waits("p-0", "Unschedulable", "incomplete");
    sim.apply(Kind::DeviceSlice, part("two", "new-1"));
    sim.settle();
    assert_eq!(sim.running("").len(), 2);
}

#[test]
fn a_search_that_is_too_large_fails_its_claim_and_one_that_only_looks_so_does_not() {
    let pair = |index: u64| attribute("pair", json!({"int": index / 2}));
    let mut sim = equipped((0..20).map(|index| gpu_slice(&format!("n{index}"), 60, pair)));
    let hard = json!({"requests": gpus(31)["requests"], "constraints": [{"distinctAttribute": format!("{GPU_DRIVER}/pair")}]});
    let halves =
        ["one", "two"].map(|name| json!({"name": name, "exactly": some("gpu", 31, Value::Null)}));
    sim.play([
        pod("hard", 0).asks(hard),
        pod("too-many", 0).asks(json!({"requests": halves})),
        pod("easy", 0).asks(gpus(30)),
    ]);
    assert_eq!(sim.running(""), ["easy"]);
    sim.assert_waits("hard", "Unschedulable", "the search on some nodes was too large");
    sim.assert_waits("too-many", "Unschedulable", "can never start");
}

#[test]
fn what_muster_lacks_is_refused_by_name() {
    let mut sim = equipped([gpu_slice("n", 1, |_| json!({"bindingConditions": ["Attached"]}))]);
    let mut class = device_class("plain", GPU_DRIVER);
    class["spec"]["extendedResourceName"] = GPU.into();
    sim.apply(Kind::DeviceClass, class);
    let future = |more| only(some("gpu", 1, more));
    sim.play([
        pod("attach", 0).asks(gpus(1)),
        pod("mode", 0).asks(future(json!({"allocationMode": "Most"}))),
        pod("field", 0).asks(future(json!({"minCount": 1}))),
        pod("extended", 1),
    ]);
    sim.assert_waits("attach", "InvalidRequest", "bindingConditions");
    sim.assert_waits("mode", "InvalidRequest", "allocationMode \"Most\"");
    sim.assert_waits("field", "InvalidRequest", "minCount");
    sim.assert_waits(
        "extended",
        "Unschedulable",
        "DeviceClass plain offers it by extendedResourceName",
    );
}
