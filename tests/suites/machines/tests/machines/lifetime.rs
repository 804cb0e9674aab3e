//! The ends of streams, threads and processes, and forks. The mock aborts on a call from a forked
//! child; and on HIP, on a call after its exit handler or about an event whose stream is gone.

use std::cell::OnceCell;
use std::sync::Mutex;
use std::thread;

use simt::{Error, Gpu, GpuBuffer, GpuEvent, GpuStream, Kernel, KernelArgs};
use simt::{LaunchParams, Ownership, PhysicalGpu};

use crate::machine::*;
use crate::program::*;

type Resources = (Saxpy, GpuStream, GpuBuffer<f32>, GpuBuffer<f32>);

fn busy_resources(gpu: &Gpu) -> Resources {
    let (saxpy, stream) = (saxpy_on(gpu).unwrap(), gpu.stream().unwrap());
    let (x, mut y) = (gpu.buffer_from_slice(&[1.0]).unwrap(), gpu.zeroed(1).unwrap());
    add(&saxpy, Some(&stream), &x, &mut y).unwrap();
    (saxpy, stream, x, y)
}

fn use_in_every_way(gpu: &Gpu, [start, end]: [GpuEvent; 2]) {
    end.is_done().unwrap();
    gpu.stream().unwrap().wait_for(&end).unwrap();
    end.completion().unwrap().wait().unwrap();
    end.elapsed_since(&start).unwrap();
    assert!(end.is_done().unwrap());
}

#[test]
fn an_event_may_outlive_its_stream() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let stream = gpu.stream().unwrap();
        let events = [(); 2].map(|()| stream.record().unwrap());
        drop(stream);
        // Each trim lets the reaper take one more step towards destroying the stream.
        (0..3).for_each(|_| gpu.trim().unwrap());
        use_in_every_way(&gpu, events);
    });
}

/// Lends simt a new stream, as another library would, and then destroys it.
fn lend_stream<R>(vendor: Vendor, gpu: &Gpu, body: impl FnOnce(&dyn Fn() -> GpuStream) -> R) -> R {
    let (driver, _scope) = (vendor.driver(), gpu.lock().unwrap());
    // SAFETY: the device is current, and no caller lets a borrow outlast `body`.
    unsafe {
        let stream = driver.create_stream(0).unwrap();
        let value = body(&|| GpuStream::from_raw(gpu, stream.as_ptr(), Ownership::Borrowed));
        driver.destroy_stream(stream).unwrap();
        value
    }
}

#[test]
fn events_and_pending_uses_may_outlive_a_borrowed_stream() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (saxpy, other) = (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap());
        let (x, mut y) = (gpu.buffer_from_slice(&[1.0]).unwrap(), gpu.zeroed(1).unwrap());
        let mut pinned = gpu.pinned_zeroed(1).unwrap();
        let events = lend_stream(vendor, &gpu, |borrow| {
            let stream = borrow();
            let start = stream.record().unwrap();
            add(&saxpy, Some(&stream), &x, &mut y).unwrap();
            stream.copy(&mut pinned, &y).unwrap();
            [start, stream.record().unwrap()]
        });
        add(&saxpy, Some(&other), &x, &mut y).unwrap();
        assert_eq!((&*pinned.read().unwrap(), y.to_vec().unwrap()), (&[1.0][..], vec![2.0]));
        use_in_every_way(&gpu, events);
    });
}

#[test]
fn a_borrowed_stream_that_cannot_be_marked_is_waited_for_as_it_goes() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let mut pinned = gpu.pinned_zeroed::<u8>(1).unwrap();
        lend_stream(vendor, &gpu, |borrow| {
            let stream = borrow();
            // The later fills have no event after them.
            (0..9).for_each(|value| stream.fill(&mut pinned, value).unwrap());
            vendor.apply(vendor.pick("fail=cuEventRecord:999", "fail=hipEventRecord:999"));
        });
        assert_eq!(*pinned.read().unwrap(), [8]);
    });
}

#[test]
fn borrowing_a_stream_again_and_again_makes_one_stream_at_most() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let record = |borrow: &dyn Fn() -> GpuStream| [(); 20].map(|()| borrow().record().unwrap());
        let _events = lend_stream(vendor, &gpu, record);
        assert_eq!(vendor.calls("StreamCreate"), vendor.pick(1, 2));
    });
}

static IN_STATIC: Mutex<Option<Resources>> = Mutex::new(None);

thread_local!(static IN_THREAD: OnceCell<Resources> = const { OnceCell::new() });

#[test]
fn resources_in_a_thread_local_are_released_when_it_ends() {
    on_both(one_card, |vendor| {
        let work = move || {
            let gpu = vendor.open(0);
            IN_THREAD.with(|cell| drop(cell.set(busy_resources(&gpu))));
            std::mem::forget(gpu.lock().unwrap());
        };
        thread::spawn(work).join().unwrap();
    });
}

#[test]
fn exit_is_clean_with_resources_in_statics_thread_locals_and_scopes() {
    /// Runs after the driver's own handler, as a C++ host's destructors may.
    extern "C" fn use_and_drop_late() {
        let (.., y) = IN_STATIC.lock().unwrap().take().unwrap();
        eprintln!("late: {}", y.to_vec().unwrap_err());
    }
    let program = |vendor: Vendor| {
        // SAFETY: the function stays loaded.
        unsafe { libc::atexit(use_and_drop_late) };
        let gpu = vendor.open(0);
        let _scope = gpu.lock().unwrap();
        *IN_STATIC.lock().unwrap() = Some(busy_resources(&gpu));
        IN_THREAD.with(|cell| drop(cell.set(busy_resources(&gpu))));
        // SAFETY: unlike Rust's own, this exit may be entered while other threads run.
        unsafe { libc::exit(0) }
    };
    for (_, child) in run_cases(&BOTH, |vendor| Machine::with(vendor, ""), program) {
        assert_says(child.success().stderr, &["late: cannot use a device while the process exits"]);
    }
}

/// Runs `body` in a forked child, which then exits normally.
#[track_caller]
fn in_fork(body: impl FnOnce()) {
    // SAFETY: glibc keeps its allocator usable in the child, which needs no other thread.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            body();
            libc::exit(0);
        }
        assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
    }
}

#[test]
fn a_forked_child_gets_an_error_and_the_parent_is_unharmed() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let mut held = Some((gpu.lock().unwrap(), busy_resources(&gpu)));
        drop(busy_resources(&gpu));
        in_fork(|| {
            let (_scope, (saxpy, stream, x, mut y)) = held.take().unwrap();
            for result in [
                add(&saxpy, Some(&stream), &x, &mut y),
                y.to_vec().map(drop),
                stream.sync(),
                gpu.zeroed::<u8>(1).map(drop),
                gpu.lock().map(drop),
                gpu.trim(),
                gpu.compile(&simt::Source::new("k.cu", "")).map(drop),
                Gpu::new(gpu.physical()).map(drop),
                PhysicalGpu::any_or_cpu().map(drop),
            ] {
                assert!(matches!(result, Err(Error::Forked)), "{result:?}");
            }
            assert_says(Error::Forked, &["forked"]);
        });
        let (_scope, (.., y)) = held.unwrap();
        assert_eq!(y.to_vec().unwrap(), [1.0]);
        run_saxpy(&gpu);
    });
}

#[test]
fn a_report_alone_starts_the_driver_and_so_forbids_it_to_a_fork() {
    on_both(one_card, |vendor| {
        assert_eq!(PhysicalGpu::driver_report(vendor.api()).problem, None);
        in_fork(|| assert!(matches!(PhysicalGpu::count(vendor.api()), Err(Error::Forked))));
    });
}

#[test]
fn a_fork_before_the_first_call_is_free_to_use_the_card() {
    on_both(one_card, |vendor| {
        in_fork(|| run_saxpy(&vendor.open(0)));
        run_saxpy(&vendor.open(0));
    });
}

#[test]
fn status_words_are_registered_on_nvidia_and_else_allocated() {
    on_both(one_card, |vendor| {
        let calls =
            || ["HostRegister", vendor.pick("HostAlloc", "HostMalloc")].map(|c| vendor.calls(c));
        let launch_on_a_new_device = || {
            let gpu = vendor.open(0);
            let module = gpu.find_module(gpu.properties().target.capability(), IMAGES).unwrap();
            let (kernel, mut args) = (Kernel::new(&module, "saxpy").unwrap(), KernelArgs::new());
            args.value(0_u32).value(0_f32).value(0_usize);
            // SAFETY: with no elements, saxpy uses neither pointer, of which the status is the second.
            unsafe { kernel.launch_with_status(LaunchParams::new(1, 1), &args, |_| String::new()) }
                .unwrap();
            gpu.sync().unwrap();
        };
        launch_on_a_new_device();
        assert_eq!(calls(), vendor.pick([1, 0], [0, 1]));
        vendor.apply("fail=cuMemHostRegister_v2:801");
        launch_on_a_new_device();
        assert_eq!(calls(), vendor.pick([2, 1], [0, 2]));
        while vendor.calls("HostUnregister") < vendor.pick(1, 0) {
            thread::yield_now();
        }
    });
}
