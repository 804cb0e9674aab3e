//! Seeded random programs, on several threads and streams, against a sequential model.
//!
//! A program seldom waits for the device on its own account, so it is simt's ordering that stands
//! between it and a wrong value. It runs on the device that `any_or_cpu` gives.
//!
//! | Variable | Effect |
//! |---|---|
//! | `SIMT_RANDOM_SEED` | The seed of the first program; each next one has the next seed |
//! | `SIMT_RANDOM_SECONDS` | Goes on for this long, in place of a fixed number of programs |

#[path = "../conformance/foreign.rs"]
mod foreign;
mod graphs;
mod program;
mod slot;
mod work;

use std::sync::{Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use simt::{Gpu, PhysicalGpu};

type AnyResult<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PROGRAMS: u64 = 40;
const DEADLOCK: Duration = Duration::from_secs(300);

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number, and is {text:?}")))
}

#[test]
fn random_programs_agree_with_the_model() -> AnyResult {
    run_seeds(program::run)
}

#[test]
fn random_graphs_agree_with_the_model() -> AnyResult {
    run_seeds(graphs::run)
}

fn run_seeds(run: fn(&Gpu, u64) -> AnyResult<usize>) -> AnyResult {
    // A capture narrows what other threads' waits cover, so the tests take turns.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let first = number("SIMT_RANDOM_SEED").unwrap_or(1);
    let duration = number("SIMT_RANDOM_SECONDS").map(Duration::from_secs);
    let (start, mut programs, mut steps) = (Instant::now(), 0, 0);
    while duration.map_or(programs < PROGRAMS, |limit| programs == 0 || start.elapsed() < limit) {
        let (seed, device) = (first.wrapping_add(programs), gpu.clone());
        let (report, outcome) = mpsc::channel();
        std::thread::spawn(move || report.send(run(&device, seed)));
        match outcome.recv_timeout(DEADLOCK) {
            Ok(Ok(count)) => (programs, steps) = (programs + 1, steps + count),
            Ok(Err(error)) => panic!("with SIMT_RANDOM_SEED={seed} on {gpu}: {error}"),
            Err(error) => panic!("with SIMT_RANDOM_SEED={seed} on {gpu}: no result: {error}"),
        }
    }
    println!("{programs} programs of {steps} steps in all, on {gpu}, in {:.1?}", start.elapsed());
    Ok(())
}
