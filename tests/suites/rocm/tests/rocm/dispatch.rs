//! The mock's queues and its choice of twins. The kernels are those of `signatures.cu`, with twins
//! that report what the mock gave them.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use simt_abi::{Bundle, BundleImage, Dim3, HostKernel, host_kernel};
use simt_core::driver::{
    Address, Driver, EventKind, JitOptions, Launch, MemoryKind, Pattern, StreamHandle,
};
use simt_test_support::{Finished, Rocm};

use crate::Machine;

macro_rules! sample {
    ($target:literal) => {
        include_bytes!(concat!(
            "../../../../../simt-core/tests/images/samples/signatures.",
            $target,
            ".hsaco"
        ))
    };
}

const WAVE_32: Machine = Machine { rocm: Rocm::V6, gpus: "gfx1100" };
const WAVE_64: Machine = Machine { rocm: Rocm::V6, gpus: "gfx90a" };

static IMAGES: [BundleImage; 2] = [
    BundleImage::new("gfx1100", sample!("gfx1100")),
    BundleImage::new("gfx90a", sample!("gfx90a-noxnack")),
];

static GATE_IS_OPEN: AtomicBool = AtomicBool::new(false);

static TWINS: [HostKernel; 3] = [
    host_kernel!("no_params", |_| {
        while !GATE_IS_OPEN.load(Ordering::Acquire) {
            thread::sleep(Duration::from_millis(1));
        }
    }),
    host_kernel!("padded", |thread,
                            a: u8,
                            b: f64,
                            c: i16,
                            d: i32,
                            e: bool,
                            out: *mut [f64; 12]| {
        let (Dim3 { x, y, z, .. }, block) = (thread.grid_dim, thread.block_dim);
        let shape = [x, y, z, block.x, block.y, block.z, thread.warp_size()].map(f64::from);
        if thread.rank() == 0 && thread.block_idx == Dim3::new(x - 1, y - 1, z - 1) {
            let seen = [&[a.into(), b, c.into(), d.into(), e.into()], &shape[..]].concat();
            // SAFETY: the test passes room for all of it, and one thread writes.
            unsafe { *out = seen.try_into().unwrap() }
        }
    }),
    // The image's `bounded` takes a pointer.
    host_kernel!("bounded", |_, _: u32| ()),
];

// SAFETY: it is never given to a back end. The mock runs only the twins.
static KERNELS: Bundle = unsafe { Bundle::new(&IMAGES, &TWINS) };

/// Loads the image for `machine`, and launches one of its kernels.
fn launch(
    (driver, machine): (&dyn Driver, Machine),
    name: &CStr,
    [blocks, threads]: [Dim3; 2],
    args: &mut [*const c_void],
    stream: StreamHandle,
) {
    let images = std::hint::black_box(&KERNELS).images();
    let image = images.iter().find(|image| image.target() == machine.gpus).unwrap();
    // SAFETY: the image is a compiler's, and each caller passes its kernel's parameters.
    unsafe {
        let module = driver.load_image(image.bytes(), &JitOptions::default()).unwrap();
        let (function, args) = (driver.function(module, name).unwrap(), args.as_mut_ptr().cast());
        driver
            .launch(&Launch { function, blocks, threads, shared_bytes: 0, args }, stream)
            .unwrap();
    }
}

fn arg<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}

const ONE_THREAD: [Dim3; 2] = [Dim3::new(1, 1, 1); 2];

fn twins_get_what_the_runtime_wrote(machine: Machine, wave_size: f64) {
    let child = machine.rerun(|driver| {
        let mut seen = [0.0; 12];
        // SAFETY: `out` is as large as `seen`, and the download waits for the null stream.
        unsafe {
            let out = driver.allocate(MemoryKind::Device, size_of_val(&seen)).unwrap();
            let args = &mut [arg(&7_u8), arg(&0.5), arg(&-3_i16), arg(&-9), arg(&true), arg(&out)];
            let shape = [Dim3::new(2, 3, 4), Dim3::new(5, 6, 7)];
            launch((driver, machine), c"padded", shape, args, StreamHandle::default());
            driver.download(seen.as_mut_ptr().cast(), out, size_of_val(&seen)).unwrap();
        }
        assert_eq!(seen, [7.0, 0.5, -3.0, -9.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, wave_size]);
    });
    child.map(Finished::success);
}

#[test]
fn twins_get_what_the_runtime_wrote_on_wave_32() {
    twins_get_what_the_runtime_wrote(WAVE_32, 32.0);
}

#[test]
fn twins_get_what_the_runtime_wrote_on_wave_64() {
    twins_get_what_the_runtime_wrote(WAVE_64, 64.0);
}

/// The runtime waits with one kind of barrier packet on gfx1100, and with another on gfx90a.
#[test]
fn queues_wait_for_each_other_only_when_told_to() {
    let check = |driver: &dyn Driver| {
        let is_wave_64 = driver.identity(0).unwrap().target.starts_with(WAVE_64.gpus);
        let machine = if is_wave_64 { WAVE_64 } else { WAVE_32 };
        // SAFETY: every copy and fill stays within the three flags.
        unsafe {
            let streams @ [held, waiting, free] =
                [(); 3].map(|()| driver.create_stream(0).unwrap());
            let flags = driver.allocate(MemoryKind::Device, 3).unwrap();
            driver.upload(flags, arg(&[0_u8; 3]), 3).unwrap();
            let read = || {
                let mut seen = [0_u8; 3];
                driver.download(seen.as_mut_ptr().cast(), flags, 3).unwrap();
                seen
            };

            launch((driver, machine), c"no_params", ONE_THREAD, &mut [], held);
            let event = driver.create_event(EventKind::Untimed).unwrap();
            driver.record_event(event, held).unwrap();
            driver.wait_event(waiting, event).unwrap();
            for (index, stream) in streams.into_iter().enumerate() {
                driver.fill(flags.offset(index), Pattern::U8(1), 1, stream).unwrap();
            }
            driver.sync_stream(free).unwrap();
            thread::sleep(Duration::from_millis(50));
            assert_eq!(read(), [0, 0, 1]);

            GATE_IS_OPEN.store(true, Ordering::Release);
            driver.sync_device().unwrap();
            assert_eq!(read(), [1, 1, 1]);
        }
    };
    for machine in [WAVE_32, WAVE_64] {
        if machine.rerun(check).map(Finished::success).is_none() {
            break;
        }
    }
}

#[test]
fn a_kernel_without_a_twin_of_its_own_shape_ends_the_program() {
    let child = WAVE_32.rerun(|driver| {
        let args = &mut [arg(&Address(0))];
        launch((driver, WAVE_32), c"bounded", ONE_THREAD, args, StreamHandle::default());
        // SAFETY: the device is current.
        unsafe { driver.sync_device() }.unwrap();
    });
    let Some(child) = child else { return };
    assert!(
        !child.status.success() && child.stderr.contains("unknown kernel `bounded`"),
        "{child}"
    );
}
