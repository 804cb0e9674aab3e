//! A large launch is checked on all cores, with the outcome that one block at a time gives.

use simt::{Error, Gpu, GpuModule, Kernel, LaunchParams, Result, Source};
use simt_test_support::{is_child, run, this_test};

use crate::support::LIMIT;

const LARGE: &str = include_str!("../../kernels/check/large.cu");
const THREADS: i32 = 64 * 128;

fn load() -> Result<GpuModule> {
    Gpu::checked_cpu()?.compile(&Source::new("large.cu", LARGE))
}

/// Returns each kernel's name and comment.
fn kernels() -> impl Iterator<Item = (&'static str, &'static str)> {
    LARGE.lines().filter_map(|line| line.strip_prefix("KERNEL(")?.split_once(") {  // "))
}

/// Launches a kernel as the file says, and returns `out`.
fn launch(module: &GpuModule, name: &str) -> Result<Vec<i32>> {
    let (gpu, len) = (module.gpu(), THREADS as usize);
    let kernel = Kernel::<(*const i32, *mut i32, *mut i32, i32)>::new(module, name)?;
    let input = gpu.buffer_from_slice(&Vec::from_iter(0..THREADS))?;
    let out = gpu.buffer_from_slice(&vec![1; len])?;
    // SAFETY: the checker stops the kernel before any access that is wrong.
    unsafe {
        let fresh = gpu.uninit::<i32>(len)?;
        kernel.launch(LaunchParams::new(64, 128), (&input, &out, &fresh, THREADS))?;
    }
    out.to_vec()
}

#[test]
fn blocks_that_keep_apart_use_all_cores_and_others_run_again_in_order() -> Result<()> {
    let correct = || kernels().filter(|(_, how)| how.contains("core"));
    if is_child() {
        let module = load()?;
        for (name, _) in correct() {
            assert!(launch(&module, name)?.into_iter().eq(1..=THREADS), "{name}");
        }
        return Ok(());
    }
    let child = run(this_test().env("SIMT_LOG", "1"), LIMIT).success();
    assert_eq!(correct().count(), 13);
    for (name, how) in correct() {
        assert!(child.stderr.contains(&format!("`{name}` on {how}")), "{name}: {}", child.stderr);
    }
    assert!(child.stdout.contains("the first thread\nthe last thread\n"), "{}", child.stdout);
    assert_eq!(child.stdout.matches(" thread\n").count(), 2, "{}", child.stdout);
    Ok(())
}

#[test]
fn the_bug_of_a_large_launch_is_the_first_in_the_order_of_its_blocks() -> Result<()> {
    let wrong = Vec::from_iter(kernels().filter(|(_, how)| !how.contains("core")));
    assert_eq!(wrong.len(), 5);
    for (name, expected) in wrong {
        let Err(Error::KernelBug(bug)) = launch(&load()?, name) else { panic!("{name} passed") };
        let block = bug.site.as_ref().unwrap().block.x;
        assert_eq!(format!("{:?}, block {block}", bug.kind), expected, "{bug}");
    }
    Ok(())
}

/// Only the first two blocks do anything, and a launch of those alone gets no trial.
#[test]
fn random_accesses_end_as_they_do_in_a_small_launch() -> Result<()> {
    let mut module = load()?;
    let mut outcome = |steps: &[[i32; 4]], blocks: u32| -> Result<_> {
        let gpu = module.gpu();
        let kernel = Kernel::<(*const [i32; 4], i32, *mut i32, *mut i32)>::new(&module, "steps")?;
        let (table, count) = (gpu.buffer_from_slice(steps)?, steps.len());
        let (memory, seen) = (gpu.zeroed::<i32>(2)?, gpu.zeroed::<i32>(count)?);
        // SAFETY: the checker stops the kernel before any access that is wrong.
        unsafe {
            kernel.launch(LaunchParams::new(blocks, 64), (&table, count as i32, &memory, &seen))
        }?;
        match gpu.sync() {
            Err(Error::KernelBug(bug)) => load().map(|fresh| module = fresh).map(|()| Err(bug)),
            other => other.and_then(|()| Ok(Ok((memory.to_vec()?, seen.to_vec()?)))),
        }
    };
    // In each of these races, a harmless access comes between the two sides.
    for steps in [
        [[0, 0, 1, 3], [0, 0, 0, 3], [32, 0, 0, 3]],
        [[0, 0, 0, 3], [1, 0, 0, 2], [0, 0, 1, 3]],
        [[0, 0, 1, 0], [0, 0, 0, 3], [64, 0, 0, 3]],
    ] {
        let small = outcome(&steps, 2)?;
        assert!(small.is_err(), "{steps:?}");
        assert_eq!(outcome(&steps, 64)?, small, "{steps:?}");
    }
    let mut state = 1_u64;
    let mut pick = |among: &[i32]| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        among[(state >> 33) as usize % among.len()]
    };
    let (cases, mut races) = (100, 0);
    for _ in 0..cases {
        let steps = [(); 4].map(|()| {
            let (thread, element) = (pick(&[0, 0, 1, 1, 32, 32, 64]), pick(&[0, 0, 0, 1]));
            [thread, element, pick(&[0, 0, 0, 1, 2, 2, 3]), pick(&[0, 0, 0, 1, 2, 3])]
        });
        let small = outcome(&steps, 2)?;
        assert_eq!(outcome(&steps, 64)?, small, "{steps:?}");
        races += usize::from(small.is_err());
    }
    assert!((cases / 5..cases * 4 / 5).contains(&races), "{races}");
    Ok(())
}
