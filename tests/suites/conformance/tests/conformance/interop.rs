//! Raw handles, out and back in. Here simt plays the other library too.

use std::ffi::c_void;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::process::Command;
use std::time::Duration;

use libloading::Library;
use simt::*;
use simt_test_support::run;

use crate::fixture::{SLOW, fixture, not_applicable, refused};

#[test]
fn raw_handles_come_back_as_the_same_things() {
    let gpu = fixture();
    assert_eq!(
        unsafe { Gpu::from_raw(gpu.physical(), gpu.as_raw(), Ownership::Borrowed) }.unwrap(),
        gpu.gpu
    );
    let (stream, mut data) = (gpu.stream().unwrap(), gpu.words(&[1, 2]));
    let function = gpu.kernels.slow_add.as_raw();

    let lent_stream = unsafe { GpuStream::from_raw(&gpu, stream.as_raw(), Ownership::Borrowed) };
    let lent =
        unsafe { GpuBuffer::from_raw(&gpu, data.as_mut_ptr(), 2, Ownership::Borrowed) }.unwrap();
    let add =
        unsafe { Kernel::<(u32, u32, u32, *const u32, *mut u32)>::from_raw(&gpu, "add", function) }
            .unwrap();
    unsafe { launch!(add, 1, 2, 0, &lent_stream, 2, SLOW, 10, &lent, &lent) }.unwrap();
    assert!(!add.is_checked() && add.name() == "add");
    drop((add, lent, lent_stream));

    let event = stream.record().unwrap();
    unsafe { GpuEvent::from_raw(&gpu, event.as_raw(), Ownership::Borrowed) }.sync().unwrap();
    gpu.trim().unwrap();
    assert!(event.is_done().unwrap(), "dropping a borrowed handle destroys nothing");
    gpu.add(&stream, 0, 100, &data, &data);
    assert_eq!(data.to_vec().unwrap(), [111, 112]);
}

#[test]
fn work_on_a_borrowed_stream_is_still_waited_for_once_its_owner_is_gone() {
    let gpu = fixture();
    let (owner, data) = (gpu.stream().unwrap(), gpu.words(&[1]));
    let lent = unsafe { GpuStream::from_raw(&gpu, owner.as_raw(), Ownership::Borrowed) };
    let start = lent.record().unwrap();
    gpu.add(&lent, SLOW, 1, &data, &data);
    let end = lent.record().unwrap();
    drop((lent, owner));
    assert_eq!(data.to_vec().unwrap(), [2]);
    (0..3).for_each(|_| gpu.trim().unwrap());
    assert!(end.elapsed_since(&start).unwrap() > std::time::Duration::from_millis(1));
    assert!(end.is_done().unwrap());
}

#[test]
fn a_null_or_misaligned_pointer_is_refused() {
    let gpu = fixture();
    for address in [0, 2] {
        let pointer = std::ptr::without_provenance_mut::<u32>(address);
        refused!(
            unsafe { GpuBuffer::from_raw(&gpu, pointer, 1, Ownership::Borrowed) },
            InvalidArgument
        );
    }
}

#[test]
fn lent_buffers_are_ordered_around_the_other_librarys_work() {
    let gpu = fixture();
    let ([before, library, after], [x, mut y]) =
        (gpu.streams(), [1, 0].map(|word| gpu.words(&[word])));
    gpu.add(&before, 2 * SLOW, 1, &x, &x);
    let (from, to) = (BufferUse::read(&x), BufferUse::write(&mut y));
    let (src, dst) = (from.as_ptr().cast::<u32>(), to.as_ptr().cast::<u32>());
    let call = || unsafe {
        gpu.kernels.slow_add(LaunchParams::new(1, 1).on(&library), 1, SLOW, 10, src, dst)
    };
    library.with_uses(&[from, to], call).unwrap().unwrap();
    gpu.add(&after, 0, 100, &y, &y);
    assert_eq!(y.to_vec().unwrap(), [112]);
}

#[test]
fn resources_of_another_device_are_refused() {
    let gpu = fixture();
    let other = Gpu::isolated_cpu().unwrap();
    let (foreign, stream, mut own) =
        (other.zeroed::<f32>(1).unwrap(), other.stream().unwrap(), gpu.zeroed(1).unwrap());
    let (one, names) = (LaunchParams::new(1, 1), [other.to_string(), gpu.to_string()]);
    refused!(
        unsafe { gpu.kernels.saxpy(one, 1, 1.0, &foreign, &own) },
        WrongDevice,
        "buffer",
        names[0],
        names[1]
    );
    refused!(
        unsafe { gpu.kernels.saxpy(one.on(&stream), 1, 1.0, &own, &own) },
        WrongDevice,
        "stream"
    );
    refused!(stream.fill(&mut own, 1.0), WrongDevice);
    assert_eq!(own.to_vec().unwrap(), [0.0]);
}

#[test]
#[ignore = "needs an NVIDIA card and nvcc"]
fn a_library_built_by_nvcc_lends_its_kernel_and_gives_its_handles() {
    const BYTES: usize = 1 << 30;
    #[repr(C)]
    struct Exports(*const c_void, LinkedLauncher, *mut u32, *mut c_void, *mut c_void);

    let gpu = fixture();
    if gpu.api() != ComputeApi::Cuda {
        return not_applicable("nvcc's code runs only on NVIDIA's cards");
    }
    let (_scope, folder) = (gpu.lock().unwrap(), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("linked.cu"), include_str!("../../kernels/linked.cu"))
        .unwrap();
    let arguments = ["-shared", "-Xcompiler=-fPIC", "-arch=native", "linked.cu", "-o", "linked.so"];
    run(Command::new("nvcc").args(arguments).current_dir(&folder), Duration::from_secs(120))
        .success();
    let library =
        ManuallyDrop::new(unsafe { Library::new(folder.path().join("linked.so")) }.unwrap());
    let exports =
        unsafe { library.get::<unsafe extern "C" fn(usize, *mut Exports) -> i32>(b"exports") }
            .unwrap();
    let mut out = MaybeUninit::uninit();
    assert_eq!(unsafe { exports(BYTES, out.as_mut_ptr()) }, 0);
    let Exports(function, launcher, memory, stream, event) = unsafe { out.assume_init() };

    let add =
        unsafe { Kernel::<(u32, *mut u32)>::from_linked(&gpu, "add", function, launcher) }.unwrap();
    let data = unsafe { GpuBuffer::from_raw(&gpu, memory, BYTES / 4, Ownership::Owned) }.unwrap();
    let stream = unsafe { GpuStream::from_raw(&gpu, stream, Ownership::Owned) };
    let event = unsafe { GpuEvent::from_raw(&gpu, event, Ownership::Owned) };
    gpu.default_stream().wait_for(&event).unwrap();
    unsafe { launch!(add, 1, 2, 0, None, 0x10, &data) }.unwrap();
    let graph = gpu.capture(|_| unsafe { launch!(add, 1, 1, 0, None, 0x100, &data) }).unwrap();
    graph.replay_on(&stream).unwrap();
    assert_eq!(data.slice(..3).unwrap().to_vec().unwrap(), [0x0101_0211, 0x0101_0111, 0x0101_0101]);
    refused!(add.attributes(), Unsupported, "linked");

    let free = gpu.memory_info().unwrap().free_bytes;
    drop((data, graph, stream, event));
    gpu.trim().unwrap();
    assert!(gpu.memory_info().unwrap().free_bytes >= free + BYTES / 2, "owned memory is freed");
}
