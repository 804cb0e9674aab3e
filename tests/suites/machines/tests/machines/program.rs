//! What the programs in the children share: kernels, and a way to reach the mock behind simt's back.

use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::sync::mpsc;
use std::time::Duration;

use simt::{Gpu, GpuBuffer, GpuStream, Kernel, LaunchParams, PhysicalGpu, Result};
use simt_core::driver::{ContextHandle, Driver};
use simt_loader::Library;

use crate::machine::{Hip, Vendor};

macro_rules! sample {
    ($name:literal) => {
        include_bytes!(concat!("../../../../../simt-image/tests/images/samples/signatures.", $name))
    };
}

/// The PTX is of version 9.0, which needs CUDA 13.0.
pub const PTX: &[u8] = sample!("sm_75.ptx");

pub const IMAGES: &[(&str, &[u8])] = &[
    ("compute_75", PTX),
    ("sm_80", sample!("sm_80.cubin")),
    ("sm_90", sample!("sm_90.cubin")),
    ("gfx90a:xnack-", sample!("gfx90a-noxnack.hsaco")),
    ("gfx942", sample!("gfx942.hsaco")),
    ("gfx1100", sample!("gfx1100.hsaco")),
];

pub const MIB: usize = 1 << 20;

pub type Saxpy = Kernel<(u32, f32, *const f32, *mut f32)>;

pub fn saxpy_on(gpu: &Gpu) -> Result<Saxpy> {
    Kernel::new(&gpu.find_module(gpu.properties().target.capability(), IMAGES)?, "saxpy")
}

/// Enqueues `y += x`.
pub fn add(
    saxpy: &Saxpy,
    stream: Option<&GpuStream>,
    x: &GpuBuffer<f32>,
    y: &mut GpuBuffer<f32>,
) -> Result<()> {
    let n = x.len().min(y.len());
    let params = LaunchParams { stream, ..LaunchParams::for_elements(n) };
    // SAFETY: saxpy touches the first n elements of each.
    unsafe { saxpy.launch(params, (n as u32, 1.0, x, y)) }
}

pub fn idle_buffer(gpu: &Gpu, bytes: usize) -> GpuBuffer<u8> {
    // SAFETY: no caller reads it before writing it.
    unsafe { gpu.uninit(bytes) }.unwrap()
}

/// Holds the mock's work back until the result is dropped.
pub fn close_gate(stream: &GpuStream) -> mpsc::Sender<()> {
    let (open, opened) = mpsc::channel();
    let wait = move || {
        let result = opened.recv_timeout(Duration::from_secs(20));
        assert_eq!(result, Err(mpsc::RecvTimeoutError::Disconnected));
    };
    drop(stream.callback(wait).unwrap());
    open
}

/// The main job: loads an image, launches, and checks the result.
#[track_caller]
pub fn run_saxpy(gpu: &Gpu) {
    let x = gpu.buffer_from_slice(&[1.0, 2.0]).unwrap();
    let mut y = gpu.buffer_from_slice(&[10.0, 20.0]).unwrap();
    add(&saxpy_on(gpu).unwrap(), None, &x, &mut y).unwrap();
    assert_eq!(y.to_vec().unwrap(), [11.0, 22.0]);
}

#[track_caller]
pub fn assert_says(message: impl Display, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
}

impl Vendor {
    pub fn open(self, index: i32) -> Gpu {
        Gpu::new(PhysicalGpu::get(self.api(), index).unwrap()).unwrap()
    }

    /// The back end, below the safe layer.
    pub fn driver(self) -> &'static dyn Driver {
        let runtime = self.pick(simt_cuda::runtime as fn() -> _, simt_hip::runtime)();
        runtime.driver.as_deref().unwrap()
    }

    pub fn current(self) -> ContextHandle {
        self.driver().current().unwrap()
    }

    /// A function of the library that simt has loaded.
    ///
    /// # Safety
    ///
    /// `F` is its type.
    pub unsafe fn function<F>(self, name: &str) -> F {
        let path = PhysicalGpu::driver_report(self.api()).library.as_deref().unwrap();
        let address = Library::open(path).unwrap().symbol(name);
        assert!(!address.is_null(), "no {name}");
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&address) }
    }

    /// Changes the mock's settings.
    pub fn apply(self, settings: &str) {
        self.control::<()>("mockApply", settings);
    }

    /// How many calls the mock has had whose names contain `part`.
    pub fn calls(self, part: &str) -> usize {
        self.control("mockCalls", part)
    }

    fn control<R>(self, name: &str, text: &str) -> R {
        // SAFETY: the mock's controls have this form.
        let control: extern "C" fn(i32, *const c_char) -> R = unsafe { self.function(name) };
        control((self == Hip).into(), CString::new(text).unwrap().as_ptr())
    }
}
