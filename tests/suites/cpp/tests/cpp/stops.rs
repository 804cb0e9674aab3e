//! What stops the process on the CPU names its kernel and its cause. A frame that is larger than a
//! thread's stack never lands in the stack of another thread.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use simt::{
    Bundle, ComputeApi, Gpu, GpuModule, HostKernel, Kernel, LaunchParams, PhysicalGpu, Result,
    Source, host_kernel,
};
use simt_test_support::{is_child, run, this_test};

use crate::support::LIMIT;

const SIGSEGV: i32 = 11;
const OVERFLOW: &str = "a thread has overflowed its stack of 640 KiB; move large local arrays";

/// The kernel `doomed` must end the process with `signal`, after a message with `cause` or none.
fn stops(signal: i32, cause: Option<&str>, load: fn(&Gpu) -> Result<GpuModule>) -> Result<()> {
    if is_child() {
        let gpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)?;
        let (kernel, out) =
            (Kernel::<(*mut i32,)>::new(&load(&gpu)?, "doomed")?, gpu.zeroed::<i32>(6)?);
        println!("launching");
        // SAFETY: each thread writes its own element. What goes wrong does so in a process of its own.
        unsafe { kernel.launch(LaunchParams::new(1, 6), (&out,))? };
        return out.to_vec().map(drop);
    }
    let dir = tempfile::tempdir().unwrap();
    // A core file would go to the working folder.
    let child = run(this_test().current_dir(dir.path()), LIMIT);
    assert!(child.stdout.contains("launching") && child.status.signal() == Some(signal), "{child}");
    let said = child.stderr.split_once("simt: kernel `").map(|(_, rest)| rest);
    assert_eq!(said.is_some(), cause.is_some(), "{child}");
    if let Some((said, cause)) = said.zip(cause) {
        let (kernel, rest) = said.split_once("` failed in block (0, 0, 0): ").unwrap();
        assert!(kernel.contains("doomed") && rest.starts_with(cause), "{child}");
    }
    Ok(())
}

#[test]
fn a_large_frame_in_cpp() -> Result<()> {
    const TEXT: &str = r#"
        __device__ __attribute__((noinline)) int work(int n) {
            volatile int scratch[179000];
            for (int i = 0; i < n; i++) scratch[i] = -1;
            return scratch[0];
        }
        __global__ void doomed(int* out) {
            volatile int mine[4096];
            for (int i = 0; i < 4096; i++) mine[i] = 1;
            __syncthreads();
            if (threadIdx.x == 2) work(1024 + out[5]);
            __syncthreads();
            out[threadIdx.x] = mine[4095];
        }
    "#;
    stops(SIGSEGV, Some(OVERFLOW), |gpu| gpu.compile(&Source::new("big.cu", TEXT)))
}

#[test]
fn a_large_frame_in_rust() -> Result<()> {
    #[inline(never)]
    fn work() {
        black_box(&mut [const { std::mem::MaybeUninit::<i32>::uninit() }; 179_000])[0].write(-1);
    }
    static HOST: [HostKernel; 1] = [host_kernel!("doomed", |thread, _out: *mut i32| {
        thread.sync_threads();
        if thread.rank() == 2 {
            work();
        }
    })];
    // SAFETY: there is only the one kernel.
    static BUNDLE: Bundle = unsafe { Bundle::new(&[], &HOST) };
    stops(SIGSEGV, Some(OVERFLOW), |gpu| gpu.load(&BUNDLE))
}

#[test]
fn recursion_without_end() -> Result<()> {
    const TEXT: &str = "
        __device__ int dive(volatile int* above) { volatile int own = *above; return own < 0 ? 0 : dive(&own) + own; }
        __global__ void doomed(int* out) { *out = dive(out); }";
    stops(SIGSEGV, Some(OVERFLOW), |gpu| gpu.compile(&Source::new("deep.cu", TEXT)))
}

#[test]
fn a_wild_pointer_is_not_taken_for_an_overflow() -> Result<()> {
    const TEXT: &str = "__global__ void doomed(int* out) { *(int*)(size_t)(*out + 64) = 1; }";
    stops(SIGSEGV, None, |gpu| gpu.compile(&Source::new("wild.cu", TEXT)))
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_division_by_zero() -> Result<()> {
    const SIGFPE: i32 = 8;
    const TEXT: &str = "__global__ void doomed(int* out) { out[0] = out[1] / out[2]; }";
    let cause = "a thread divided an integer by zero";
    stops(SIGFPE, Some(cause), |gpu| gpu.compile(&Source::new("zero.cu", TEXT)))
}

/// This host thread's processor time, in hundredths of a second.
fn ticks() -> u64 {
    ticks_of("thread-self")
}

fn ticks_of(task: &str) -> u64 {
    let stat = std::fs::read_to_string(format!("/proc/{task}/stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(11).unwrap().parse().unwrap()
}

#[test]
fn a_long_wait_for_the_host_gets_one_warning_and_goes_on() -> Result<()> {
    static FLAG: AtomicBool = AtomicBool::new(false);
    static HOST: [HostKernel; 1] = [host_kernel!("waits", |_thread| {
        while !FLAG.load(Relaxed) {
            std::hint::spin_loop();
        }
    })];
    // SAFETY: there is only the one kernel.
    static BUNDLE: Bundle = unsafe { Bundle::new(&[], &HOST) };
    if !is_child() {
        let child = run(&mut this_test(), LIMIT);
        let warning =
            "`waits` may be stuck in block (0, 0, 0): a thread has been spinning for 10 s";
        assert!(child.status.success() && child.stderr.matches(warning).count() == 1, "{child}");
        return Ok(());
    }
    std::thread::spawn(|| {
        while ticks_of("self") < 1200 {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        FLAG.store(true, Relaxed);
    });
    let gpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)?;
    // SAFETY: it touches no buffer.
    unsafe {
        Kernel::<()>::new(&gpu.load(&BUNDLE)?, "waits")?.launch(LaunchParams::new(1, 2), ())?
    };
    gpu.sync()
}

#[test]
fn a_computation_that_takes_as_long_gets_no_warning() -> Result<()> {
    static HOST: [HostKernel; 1] = [host_kernel!("long", |thread| {
        let (start, mut sum) = (ticks(), 0_u64);
        while thread.rank() == 0 && ticks() < start + 1100 {
            (0..1_000_000).for_each(|term| sum += black_box(term));
        }
    })];
    // SAFETY: there is only the one kernel.
    static BUNDLE: Bundle = unsafe { Bundle::new(&[], &HOST) };
    if !is_child() {
        let child = run(&mut this_test(), LIMIT);
        assert!(child.status.success() && !child.stderr.contains("spinning"), "{child}");
        return Ok(());
    }
    let gpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)?;
    // SAFETY: it touches no buffer.
    unsafe { Kernel::<()>::new(&gpu.load(&BUNDLE)?, "long")?.launch(LaunchParams::new(1, 2), ())? };
    gpu.sync()
}
