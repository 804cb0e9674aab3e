//! On the CPU, a frame that is larger than a thread's stack stops the process, and never lands in
//! the stack of another thread.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;

use simt::{
    Bundle, ComputeApi, Gpu, GpuModule, HostKernel, Kernel, LaunchParams, PhysicalGpu, Result,
    Source, host_kernel,
};
use simt_test_support::{is_child, run, this_test};

use crate::support::LIMIT;

const SIGSEGV: i32 = 11;

fn stops(load: fn(&Gpu) -> Result<GpuModule>) -> Result<()> {
    if is_child() {
        let gpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)?;
        let (kernel, out) =
            (Kernel::<(*mut i32,)>::new(&load(&gpu)?, "big_frame")?, gpu.zeroed::<i32>(6)?);
        println!("launching");
        // SAFETY: each thread writes its own element. The stack overflows, in a process of its own.
        unsafe { kernel.launch(LaunchParams::new(1, 6), (&out,))? };
        return out.to_vec().map(drop);
    }
    let dir = tempfile::tempdir().unwrap();
    // A core file would go to the working folder.
    let child = run(this_test().current_dir(dir.path()), LIMIT);
    assert!(
        child.stdout.contains("launching") && child.status.signal() == Some(SIGSEGV),
        "{child}"
    );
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
        __global__ void big_frame(int* out) {
            volatile int mine[4096];
            for (int i = 0; i < 4096; i++) mine[i] = 1;
            __syncthreads();
            if (threadIdx.x == 2) work(1024 + out[5]);
            __syncthreads();
            out[threadIdx.x] = mine[4095];
        }
    "#;
    stops(|gpu| gpu.compile(&Source::new("big.cu", TEXT)))
}

#[test]
fn a_large_frame_in_rust() -> Result<()> {
    #[inline(never)]
    fn work() {
        black_box(&mut [const { std::mem::MaybeUninit::<i32>::uninit() }; 179_000])[0].write(-1);
    }
    static HOST: [HostKernel; 1] = [host_kernel!("big_frame", |thread, _out: *mut i32| {
        thread.sync_threads();
        if thread.rank() == 2 {
            work();
        }
    })];
    // SAFETY: there is only the one kernel.
    static BUNDLE: Bundle = unsafe { Bundle::new(&[], &HOST) };
    stops(|gpu| gpu.load(&BUNDLE))
}
