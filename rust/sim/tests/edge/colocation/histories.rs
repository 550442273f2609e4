//! Seeded histories of pods, reservations, readings and restarts.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::*;

const QUEUES: [&str; 3] = ["own", "sure", "default"];

fn gpus(pod: &Value) -> u32 {
    pod["spec"]["containers"][0]["resources"]["requests"][GPU].as_str().unwrap().parse().unwrap()
}

/// No node is overfilled, and each active reservation has its room unless it says that it has not.
fn check(stage: &Stage, seed: u64) {
    for node in ["n0", "n1", "n2"] {
        let here = || stage.all("Pod").into_iter().filter(|it| it["spec"]["nodeName"] == node);
        assert!(here().map(gpus).sum::<u32>() <= 8, "seed {seed}");
        for each in stage.all("Reservation") {
            let (spec, status) = (&each["spec"], &each["status"]);
            let slots = status["nodes"].as_array().unwrap().iter().find(|it| it["name"] == node);
            // Its status may be a second behind its end.
            let is_ready = status["phase"] == "Active"
                && status["conditions"][0]["status"] == "True"
                && status["end"] != stage.time(0);
            let Some(slots) = slots.filter(|_| is_ready) else { continue };
            let kept =
                spec["resources"][GPU].as_u64().unwrap_or(8) * slots["slots"].as_u64().unwrap();
            let others =
                here().filter(|it| it["metadata"]["labels"]["muster.sh/queue"] != spec["queue"]);
            assert!(u64::from(others.map(gpus).sum::<u32>()) + kept <= 8, "seed {seed}: {each}");
        }
    }
    let victims = stage.all("EvictionRecord").into_iter().map(|it| &it["spec"]);
    let mut victims = victims.filter(|it| it["cause"] != "Priority" && it["cause"] != "TimeLimit");
    assert!(victims.all(|it| it["pods"][0]["queue"] != "sure"), "seed {seed}");
}

fn play(seed: u64) -> usize {
    let (mut dice, source) =
        (ChaCha8Rng::seed_from_u64(seed), if seed.is_multiple_of(2) { "agent" } else { "none" });
    let mut below = |end: u32| dice.random_range(0..end);
    let mut stage =
        Stage::new(&[8; 3], json!({"load": {"source": source}, "gangs": {"holdAfter": "30s"}}));
    stage.add([queue("own", json!({})), queue("sure", json!({"guarantee": {GPU: 24}}))]);
    for turn in 0..40 {
        match below(10) {
            0..5 => {
                let new =
                    in_queue(pod(&format!("p{turn}."), 1 << below(4)), QUEUES[below(3) as usize]);
                let limit = (below(3) == 0).then_some("2m");
                let new = annotated(new, json!({"muster.sh/max-runtime": limit}));
                stage.add([with(new, json!({"spec": {"priority": below(2)}}))]);
            }
            5 => stage.remove("Pod", &format!("p{}.", below(turn + 1))),
            6 | 7 => {
                let spec = json!({
                    "queue": (below(4) > 0).then(|| QUEUES[below(2) as usize]),
                    "count": 1 + below(2),
                    "resources": (below(3) > 0).then(|| json!({GPU: 2 + below(6)})),
                    "start": stage.time(100 * i64::from(below(3))),
                    "duration": "5m",
                });
                stage.add([reservation(&format!("r{}", below(3)), with(json!({}), spec))]);
            }
            8 => stage.report_all(&[0; 3].map(|_| f64::from(below(60)))),
            _ => stage.restart(),
        }
        stage.run(4 + i64::from(below(40)));
        check(&stage, seed);
    }
    stage.run(3600);
    stage.assert_quiet_after_restart();
    stage.causes().into_iter().filter(|&it| it == "Reservation").count()
}

#[test]
fn reservations_keep_their_room_and_spare_guarantees_and_the_cluster_goes_quiet() {
    assert!((0..40).map(play).sum::<usize>() > 20);
}
