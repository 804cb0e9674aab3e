//! Every call binds its own device, and restores what was current. The mock aborts on a call that
//! is made under the wrong one.

use std::thread;

use simt::{ComputeApi, Error, GpuBuffer, GpuStream, ScopedGpu};
use simt_core::driver::ContextHandle;

use crate::machine::*;
use crate::program::*;

/// Makes something current as another library would: a context of its own, or the second card.
fn enter_foreign_context(vendor: Vendor) -> ContextHandle {
    // SAFETY: these are the functions' types.
    let status = unsafe {
        match vendor {
            Cuda => {
                vendor.function::<extern "C" fn(&mut usize, u32, i32) -> i32>("cuCtxCreate_v2")(
                    &mut 0, 0, 0,
                )
            }
            Hip => vendor.function::<extern "C" fn(i32) -> i32>("hipSetDevice")(1),
        }
    };
    assert_eq!(status, 0);
    vendor.current()
}

#[test]
fn resources_work_and_drop_on_any_thread_under_any_context() {
    on_both(Vendor::two_cards, |vendor| {
        let (gpu, other) = (vendor.open(0), vendor.open(1));
        for surroundings in ["nothing", "another scope", "a foreign context"] {
            let (saxpy, stream) = (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap());
            let (x, mut y) = (gpu.buffer_from_slice(&[1.0]).unwrap(), gpu.zeroed(1).unwrap());
            let (gpu, other) = (gpu.clone(), other.clone());
            let work = move || {
                let _scope = (surroundings == "another scope").then(|| other.lock().unwrap());
                let foreign =
                    (surroundings == "a foreign context").then(|| enter_foreign_context(vendor));
                let before = foreign.unwrap_or_else(|| vendor.current());
                add(&saxpy, Some(&stream), &x, &mut y).unwrap();
                assert_eq!(vendor.current(), before);
                gpu.capture(|stream| add(&saxpy, Some(stream), &x, &mut y))
                    .unwrap()
                    .replay()
                    .unwrap();
                assert_eq!(y.to_vec().unwrap(), [2.0]);
                drop((saxpy, stream, x, y));
                gpu.trim().unwrap();
                assert_eq!(vendor.current(), before);
            };
            thread::spawn(work).join().unwrap();
        }
    });
}

#[test]
fn a_scope_restores_a_foreign_context_even_when_dropped_out_of_order() {
    on_both(Vendor::two_cards, |vendor| {
        let (first, second) = (vendor.open(0), vendor.open(1));
        let foreign = enter_foreign_context(vendor);
        let (outer, inner) = (second.lock().unwrap(), first.lock().unwrap());
        drop(outer);
        assert_eq!(vendor.current().as_ptr(), first.as_raw());
        drop(inner);
        assert_eq!(vendor.current(), foreign);
    });
}

#[test]
fn scopes_nest_across_vendors() {
    let machine = |()| Machine::with(Cuda, "").install(Hip, Hip.two_cards(), &[]);
    check_cases(&[()], machine, |()| {
        let (nvidia, amd) = (Cuda.open(0), Hip.open(1));
        let outer = nvidia.lock().unwrap();
        let inner = amd.lock().unwrap();
        assert_eq!(ScopedGpu::current_api(), Some(ComputeApi::Hip));
        assert_eq!(GpuBuffer::new(4).unwrap().gpu(), amd);
        assert_eq!((Cuda.current().as_ptr(), Hip.current().0), (nvidia.as_raw(), 1));
        drop(inner);
        assert_eq!((GpuStream::new().unwrap().gpu(), Hip.current().0), (nvidia, 0));
        drop(outer);
        assert_eq!((ScopedGpu::current_api(), Cuda.current().0), (None, 0));
    });
}

#[test]
fn a_stream_or_buffer_of_another_device_is_refused() {
    let cases = [(Cuda, Cuda), (Hip, Hip), (Cuda, Hip), (Hip, Cuda)];
    let machine = |_| Machine::with(Cuda, Cuda.two_cards()).install(Hip, Hip.two_cards(), &[]);
    check_cases(&cases, machine, |(ours, theirs)| {
        let (gpu, other) = (ours.open(0), theirs.open(1));
        let (saxpy, x, mut y) =
            (saxpy_on(&gpu).unwrap(), gpu.zeroed(4).unwrap(), gpu.zeroed(4).unwrap());
        let (stream, mut foreign) = (other.stream().unwrap(), other.zeroed(4).unwrap());
        let graph = gpu.capture(|stream| add(&saxpy, Some(stream), &x, &mut y)).unwrap();
        for result in [
            add(&saxpy, Some(&stream), &x, &mut y),
            add(&saxpy, None, &foreign, &mut y),
            add(&saxpy, None, &x, &mut foreign),
            stream.fill(&mut y, 1.0),
            stream.copy(&mut y, &x),
            graph.replay_on(&stream),
        ] {
            let error = result.unwrap_err();
            assert!(matches!(error, Error::WrongDevice { .. }), "{error:?}");
            assert_says(error, &[&gpu.to_string(), &other.to_string()]);
        }
        run_saxpy(&gpu);
    });
}
