//! Plays a range of seeds on several threads, and names each that breaks a promise.

use std::cell::RefCell;
use std::num::NonZero;
use std::ops::Range;
use std::panic::{catch_unwind, set_hook};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use muster_sim::{Sim, parse_seeds, run_contest, run_contest_with_policies, run_history};

const USAGE: &str = "usage: seeds histories|contests|policies START..END [THREADS]";
const SEEDS_PER_NOTE: u64 = 1000;

thread_local! {
    /// The message and the place of this thread's last panic.
    static COMPLAINT: RefCell<String> = const { RefCell::new(String::new()) };
}

struct Run {
    play: fn(u64) -> Sim,
    seeds: Range<u64>,
    threads: NonZero<usize>,
}

impl Run {
    fn parse(arguments: &[String]) -> Option<Self> {
        let (kind, seeds, threads) = match arguments {
            [kind, seeds] => (kind, seeds, thread::available_parallelism().ok()?),
            [kind, seeds, threads] => (kind, seeds, threads.parse().ok()?),
            _ => return None,
        };
        let play = match kind.as_str() {
            "histories" => run_history,
            "contests" => run_contest,
            "policies" => run_contest_with_policies,
            _ => return None,
        };
        Some(Self { play, seeds: parse_seeds(seeds)?, threads })
    }

    /// Returns how many seeds failed.
    fn play_all(&self) -> u64 {
        set_hook(Box::new(|panic| COMPLAINT.set(panic.to_string().replace('\n', " "))));
        let (next, failures) = (AtomicU64::new(self.seeds.start), AtomicU64::new(0));
        let work = || {
            while let Some(seed) =
                Some(next.fetch_add(1, Relaxed)).filter(|&it| it < self.seeds.end)
            {
                if seed > self.seeds.start && seed.is_multiple_of(SEEDS_PER_NOTE) {
                    eprintln!("at seed {seed}");
                }
                if catch_unwind(|| (self.play)(seed)).is_err() {
                    failures.fetch_add(1, Relaxed);
                    println!("seed {seed} {}", COMPLAINT.take());
                }
            }
        };
        thread::scope(|scope| (0..self.threads.get()).for_each(|_| _ = scope.spawn(work)));
        failures.into_inner()
    }
}

fn main() -> ExitCode {
    let Some(run) = Run::parse(&Vec::from_iter(std::env::args().skip(1))) else {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    };

    let start = Instant::now();
    let failures = run.play_all();
    let (count, seconds) = (run.seeds.end - run.seeds.start, start.elapsed().as_secs_f64());
    println!("{failures} of {count} seeds failed, in {seconds:.0} s");
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
