//! Discovery, scopes, and what may cross threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use simt::*;

use crate::fixture::{fixture, refused};

#[test]
fn a_device_is_found_again_by_its_api_and_index() {
    let physical = fixture().physical();
    assert_eq!(PhysicalGpu::get(physical.api(), physical.index()).unwrap(), physical);
    assert!(PhysicalGpu::all().contains(&physical));
    assert_eq!(PhysicalGpu::all().last().unwrap().api(), ComputeApi::Cpu);
    assert_eq!(PhysicalGpu::driver_report(physical.api()).problem, None);

    let count = PhysicalGpu::count(physical.api()).unwrap();
    refused!(PhysicalGpu::get(physical.api(), count), NoSuchDevice, format!("has {count}"));
    refused!(PhysicalGpu::get(physical.api(), -1), NoSuchDevice);
}

#[test]
fn properties_agree_with_each_other() {
    let gpu = fixture();
    let (physical, properties) = (gpu.physical(), gpu.properties());
    assert_eq!(&physical.properties().unwrap(), properties);
    assert_eq!(physical.name().unwrap(), properties.name);
    assert_eq!(physical.capability().unwrap(), properties.target.capability());
    assert_eq!(physical.target().unwrap().api(), gpu.api());
    assert_eq!(gpu.to_string(), format!("{physical} ({})", properties.name));
    assert!([32, 64].contains(&properties.warp_size));
    assert!(properties.max_threads_per_block >= 256 && properties.max_shared_bytes >= 32 << 10);

    let memory = gpu.memory_info().unwrap();
    assert!(0 < memory.free_bytes && memory.free_bytes <= memory.total_bytes);
}

#[test]
fn opening_a_device_twice_shares_it() {
    let gpu = fixture();
    let again = Gpu::new(gpu.physical()).unwrap();
    assert_eq!(again, gpu.gpu);
    let (from, mut to) = (gpu.words(&[1, 2]), again.zeroed(2).unwrap());
    again.stream().unwrap().copy(&mut to, &from).unwrap();
    assert_eq!(to.to_vec().unwrap(), [1, 2]);
}

#[test]
fn constructors_need_a_scope_and_resources_do_not() {
    let gpu = fixture();
    assert_eq!(ScopedGpu::current_api(), None);
    refused!(GpuBuffer::new(4), NoCurrentDevice, "Gpu::lock");
    refused!(GpuStream::new(), NoCurrentDevice);
    refused!(GpuModule::load(&simt_test_conformance::KERNELS), NoCurrentDevice);
    refused!(GpuModule::find(0, &[]), NoCurrentDevice);

    let scope = Arc::new(gpu.clone()).lock().unwrap();
    let (buffer, stream) = (GpuBuffer::from_slice(&[7u8]).unwrap(), GpuStream::new().unwrap());
    std::thread::scope(|threads| {
        drop(threads.spawn(|| refused!(GpuBuffer::new(4), NoCurrentDevice)))
    });
    drop(scope);
    assert_eq!([buffer.gpu(), stream.gpu()], [gpu.clone(), gpu.clone()]);
    assert_eq!(std::thread::spawn(move || buffer.to_vec().unwrap()).join().unwrap(), [7]);
}

#[test]
fn a_guard_removes_only_its_own_scope() {
    let gpu = fixture();
    let cpu = Gpu::from(CpuDevice::new(CpuPhysicalDevice::get(0).unwrap()).unwrap());
    let [outer, middle, inner] = [&gpu.gpu, &cpu, &gpu.gpu].map(|gpu| gpu.lock().unwrap());
    drop(outer);
    assert_eq!(Gpu::current().unwrap(), gpu.gpu);
    drop(inner);
    assert_eq!(ScopedGpu::current_api(), Some(ComputeApi::Cpu));

    let unwound = catch_unwind(AssertUnwindSafe(|| {
        let _scope = gpu.lock().unwrap();
        std::panic::resume_unwind(Box::new(()))
    }));
    assert!(unwound.is_err_and(|panic| panic.is::<()>()));
    assert_eq!(Gpu::current().unwrap(), cpu);
    drop(middle);
    assert_eq!(ScopedGpu::current_api(), None);
}

#[test]
fn a_forgotten_guard_keeps_its_device_current() {
    let gpu = fixture();
    let physical = gpu.physical();
    let thread = std::thread::spawn(move || {
        std::mem::forget(Gpu::new(physical).unwrap().lock().unwrap());
        GpuBuffer::new(3).unwrap().to_vec().unwrap()
    });
    assert_eq!(thread.join().unwrap(), [0; 3]);
}

/// This one is checked by compiling.
const _: () = {
    const fn crosses_threads<T: Send + Sync + 'static>() {}
    crosses_threads::<(Gpu, PhysicalGpu, GpuModule, GpuStream, GpuEvent, GpuGraph, Completion)>();
    crosses_threads::<(GpuBuffer<f32>, PinnedBuffer<f32>, ManagedBuffer<f32>, Error)>();
    crosses_threads::<(Kernel<(*mut f32,)>, GpuSlice<'static, f32>, GpuSliceMut<'static, f32>)>();
};
