//! Work that spans two devices of one back end, which only the CPU is sure to have.

use simt::*;
use simt_test_conformance::{KERNELS, Kernels};

use crate::fixture::{Gate, SLOW, fixture, not_applicable, refused};

fn two_devices() -> [Gpu; 2] {
    [(); 2].map(|()| Gpu::isolated_cpu().unwrap())
}

/// Enqueues a delay and then a fault on the default stream.
fn fault_soon(gpu: &Gpu) {
    let module = gpu.load(&KERNELS).unwrap();
    let (kernels, delay) = (Kernels::new(&module).unwrap(), gpu.zeroed::<u32>(1).unwrap());
    let write = Kernel::<(*mut u32,)>::new(&module, "write_through").unwrap();
    unsafe { kernels.slow_add(LaunchParams::new(1, 1), 1, 10 * SLOW, 0, &delay, &delay) }.unwrap();
    unsafe { launch!(write, 1, 1, 0, None, None) }.unwrap();
}

#[test]
fn two_cards_copy_to_each_other_in_program_order() {
    let near = fixture();
    let is_peer = |card: &PhysicalGpu| card.api() == near.api() && *card != near.physical();
    let Some(far) = PhysicalGpu::all().into_iter().find(is_peer) else {
        return not_applicable("there is no second card");
    };
    let far = Gpu::new(far).unwrap();
    let far_kernels = Kernels::new(&far.load(&KERNELS).unwrap()).unwrap();
    let ([adding, copying], far_stream) = (near.streams(), far.stream().unwrap());
    let (mut here, mut there) = (near.words(&[1, 2]), far.zeroed::<u32>(2).unwrap());

    near.add(&adding, SLOW, 10, &here, &here);
    copying.copy(&mut there, &here).unwrap();
    let params = LaunchParams::new(1, 2).on(&far_stream);
    unsafe { far_kernels.slow_add(params, 2, SLOW, 100, &there, &there) }.unwrap();
    here.copy_from_buffer(&there).unwrap();
    assert_eq!(here.to_vec().unwrap(), [111, 112]);
    refused!(far_stream.fill(&mut here, 0), WrongDevice);
}

#[test]
fn a_faulted_devices_memory_is_not_freed_under_a_peers_copy() {
    // So large that freeing it unmaps it.
    const LEN: usize = 40 << 20;
    let (_turn, [a, b]) = (fixture(), two_devices());
    let (mut from, mut to) = (a.zeroed::<u8>(LEN).unwrap(), b.zeroed::<u8>(LEN).unwrap());
    a.set_pool_cap(0);
    from.fill(7).and_then(|()| a.sync()).unwrap();
    let stream = b.stream().unwrap();
    let gate = Gate::close(&stream);
    stream.copy(&mut to, &from).unwrap();
    fault_soon(&a);
    a.default_stream().with_uses(&[BufferUse::read(&from)], || ()).unwrap();
    assert!(a.sync().unwrap_err().is_fault());
    drop(from);
    std::thread::sleep(std::time::Duration::from_millis(50));
    gate.open();
    assert_eq!(to.slice(LEN - 1..).unwrap().to_vec().unwrap(), [7]);
}

#[test]
fn a_copy_of_what_a_fault_left_unwritten_is_an_error() {
    let [a, b] = two_devices();
    let mut to = b.zeroed::<u32>(64).unwrap();
    fault_soon(&a);
    to.copy_from_buffer(&a.zeroed(64).unwrap()).unwrap();
    assert!(to.to_vec().unwrap_err().is_fault());
}

#[test]
fn a_capture_on_either_device_refuses_a_copy_between_them() {
    let [a, b] = two_devices();
    let (from, mut to) = (a.zeroed::<u32>(1).unwrap(), b.zeroed::<u32>(1).unwrap());
    for capturing in [a, b] {
        refused!(capturing.capture(|_| to.copy_from_buffer(&from)), NotAllowed, "between devices");
    }
}

#[test]
fn a_global_that_two_devices_share_sees_their_uses_in_order() {
    let (_turn, [a, b]) = (fixture(), two_devices());
    let [on_a, on_b] = [&a, &b].map(|gpu| gpu.load(&KERNELS).unwrap());
    let [factor_a, mut factor_b] =
        [&on_a, &on_b].map(|module| module.global::<u32>("factor").unwrap());
    factor_b.upload(&[3]).unwrap();
    let add = Kernels::new(&on_a).unwrap().slow_add;
    unsafe { launch!(add, 1, 1, 0, None, 1, SLOW, 1, &factor_a, &factor_a) }.unwrap();
    assert_eq!(factor_b.to_vec().unwrap(), [4]);
    factor_b.upload(&[3]).unwrap();
}

#[test]
fn a_dropped_stream_that_is_busy_holds_up_no_other_devices_trim() {
    let (_turn, [gpu, other]) = (fixture(), two_devices());
    let stream = gpu.stream().unwrap();
    let gate = Gate::close(&stream);
    drop((stream, other.zeroed::<u8>(1).unwrap()));
    other.trim().unwrap();
    gate.open();
    assert_eq!(other.pool_stats().cached_bytes, 0);
}
