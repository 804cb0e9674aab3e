//! The device under test, and ways to hold its work back.

use std::fmt::Debug;
use std::ops::Deref;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use simt::{
    Completion, ComputeApi, Error, Gpu, GpuBuffer, GpuModule, GpuStream, Kernel, LaunchParams,
    Params, PhysicalGpu,
};
use simt_test_conformance::{KERNELS, Kernels};

/// Rounds of `slow_add` that outlast the host's next few calls on any device.
pub const SLOW: u32 = 4_000_000;

static DEVICE: LazyLock<(Gpu, GpuModule)> = LazyLock::new(|| {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu().unwrap()).unwrap();
    let module = gpu.load(&KERNELS).unwrap();
    (gpu, module)
});

/// The device, idle and with an empty pool. Tests take turns, since they share its default stream,
/// its pool and its waits.
pub struct Fixture {
    pub gpu: Gpu,
    pub module: GpuModule,
    pub kernels: Kernels,
    _turn: MutexGuard<'static, ()>,
}

pub fn fixture() -> Fixture {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (gpu, module) = DEVICE.clone();
    gpu.sync().unwrap();
    gpu.trim().unwrap();
    // That let go of the last test's streams. This waits until they are destroyed; see `Gate`.
    gpu.trim().unwrap();
    Fixture { kernels: Kernels::new(&module).unwrap(), gpu, module, _turn }
}

/// The fixture, for a test of graphs, unless the runtime is a HIP that is too old to capture.
pub fn capturing_fixture() -> Option<Fixture> {
    let gpu = fixture();
    match gpu.capture(|_| Ok(())) {
        Err(error @ Error::Unsupported { .. }) if gpu.api() == ComputeApi::Hip => {
            not_applicable(&error.to_string());
            None
        }
        _ => Some(gpu),
    }
}

impl Fixture {
    pub fn kernel<P: Params>(&self, name: &str) -> Kernel<P> {
        Kernel::new(&self.module, name).unwrap()
    }

    pub fn words(&self, words: &[u32]) -> GpuBuffer<u32> {
        self.buffer_from_slice(words).unwrap()
    }

    pub fn streams<const N: usize>(&self) -> [GpuStream; N] {
        [(); N].map(|()| self.stream().unwrap())
    }

    /// Enqueues `dst = src + amount`, after a delay of `rounds`.
    pub fn add(
        &self,
        stream: &GpuStream,
        rounds: u32,
        amount: u32,
        src: &GpuBuffer<u32>,
        dst: &GpuBuffer<u32>,
    ) {
        let (len, params) = (src.len() as u32, LaunchParams::for_elements(src.len()).on(stream));
        unsafe { self.kernels.slow_add(params, len, rounds, amount, src, dst) }.unwrap();
    }
}

impl Deref for Fixture {
    type Target = Gpu;

    fn deref(&self) -> &Gpu {
        &self.gpu
    }
}

/// Holds a stream's later work back until it is opened.
///
/// No idle stream may be dropped just before or meanwhile: ROCm 5 destroys one only after the running
/// callback, and holds up launches until then.
pub struct Gate(mpsc::Sender<()>, Completion);

impl Gate {
    pub fn close(stream: &GpuStream) -> Self {
        let (open, opened) = mpsc::channel();
        let wait = move || {
            let result = opened.recv_timeout(Duration::from_secs(20));
            assert_ne!(result, Err(mpsc::RecvTimeoutError::Timeout), "a call waited for the gate");
        };
        Self(open, stream.callback(wait).unwrap())
    }

    /// Fails if anything since `close` waited for the stream.
    pub fn open(self) {
        drop(self.0);
        self.1.wait().unwrap();
    }
}

/// Asserts that a call failed with this variant, and that the message has each of these parts.
macro_rules! refused {
    ($result:expr, $variant:ident $(, $part:expr)* $(,)?) => {{
        let error = $crate::fixture::error_of($result);
        assert!(matches!(error, simt::Error::$variant { .. }), "{error:?}");
        $(assert!(error.to_string().contains(&*$part), "{:?} is not in: {error}", $part);)*
    }};
}

pub(crate) use refused;

#[track_caller]
pub fn error_of<T: Debug>(result: simt::Result<T>) -> simt::Error {
    result.expect_err("the call should have been refused")
}

/// Returns the bytes that the pool adds to each buffer, as it does only under `SIMT_CHECK`.
pub fn red_zone(gpu: &Gpu) -> usize {
    let switch = std::env::var("SIMT_CHECK").unwrap_or_default().trim().to_lowercase();
    let is_on = !["", "0", "off", "false"].contains(&switch.as_str());
    if is_on && gpu.api() == ComputeApi::Cpu { 256 } else { 0 }
}

/// Says why a test, or the rest of one, does not apply to this device.
pub fn not_applicable(why: &str) {
    use std::io::Write;
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Unlike `eprintln!`, this shows when the test passes.
    std::io::stderr().write_all(format!("NOT APPLICABLE: {test}: {why}\n").as_bytes()).unwrap();
}
