//! Running a test in a process of its own, whose memory and CPU time are capped. The caps are far above what a test
//! needs, so they stop only work that has no bound.

use std::env;
use std::process::Command;

const GIBIBYTES: u32 = 2;
const CPU_SECONDS: u32 = 120;
/// So many share a process, and its caps.
const SEEDS_AT_ONCE: u64 = 200;

fn is_capped() -> bool {
    env::var_os("MUSTER_CAPPED").is_some()
}

/// Runs the calling test again. The error has the end of what it wrote.
fn run_again(seeds: &str) -> Result<(), String> {
    let script = format!("ulimit -v {} && ulimit -t {CPU_SECONDS} && exec \"$@\"", GIBIBYTES << 20);
    let output = Command::new("sh")
        .args(["-c", &script, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .envs([("MUSTER_CAPPED", "1"), ("MUSTER_SEEDS", seeds)])
        .output()
        .unwrap();
    if output.status.success() && String::from_utf8_lossy(&output.stdout).contains(" 1 passed") {
        return Ok(());
    }
    let told = String::from_utf8_lossy(&output.stderr);
    let lines =
        told.rsplit_once("\nseed ").map_or(told.to_string(), |(_, last)| format!("seed {last}"));
    Err(format!("{}\n{lines:.4000}", output.status))
}

pub fn capped(test: impl FnOnce()) {
    if is_capped() {
        return test();
    }
    run_again("").unwrap_or_else(|failure| panic!("{failure}"));
}

/// For the seeds below `usual`, or those of `MUSTER_SEEDS=1000..50000`. It goes on after one that fails.
pub fn capped_seeds(usual: u64, test: impl Fn(u64)) {
    let range = env::var("MUSTER_SEEDS").unwrap_or(format!("0..{usual}"));
    let (start, end) = range.split_once("..").expect("MUSTER_SEEDS is a range such as 0..100");
    let (mut next, end): (u64, u64) = (start.parse().unwrap(), end.parse().unwrap());
    if is_capped() {
        for seed in next..end {
            eprintln!("\nseed {seed}");
            test(seed);
        }
        return;
    }
    let mut failed = Vec::new();
    while next < end {
        let last = end.min(next + SEEDS_AT_ONCE);
        next = run_again(&format!("{next}..{last}")).map_or_else(
            |failure| {
                eprintln!("{failure}");
                let mut words = failure.split_whitespace().skip_while(|it| *it != "seed");
                failed.push(words.nth(1).and_then(|it| it.parse().ok()).unwrap_or(last - 1));
                failed[failed.len() - 1] + 1
            },
            |()| last,
        );
    }
    assert_eq!(failed, [0; 0], "these seeds fail");
}
