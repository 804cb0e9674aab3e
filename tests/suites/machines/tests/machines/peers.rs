//! Copies between two devices. The mock aborts if any two pieces of work race.

use simt::Gpu;

use crate::machine::*;
use crate::program::*;

/// Passes a count back and forth, with a kernel on each side of every copy and no wait in between.
fn ping_pong(gpus: [Gpu; 2]) {
    let mut sides = gpus.map(|gpu| {
        let ones = gpu.buffer_from_slice(&[1.0; 3]).unwrap();
        let streams = [gpu.stream().unwrap(), gpu.stream().unwrap()];
        (gpu.zeroed::<f32>(3).unwrap(), ones, saxpy_on(&gpu).unwrap(), streams)
    });
    for round in 0..12 {
        let [(src, ones, saxpy, near), (dst, .., far)] = &mut sides;
        add(saxpy, Some(&near[0]), ones, src).unwrap();
        match round % 3 {
            0 => dst.copy_from_buffer(&*src),
            1 => near[1].copy(dst, &*src),
            _ => far[1].copy(dst, &*src),
        }
        .unwrap();
        // The source may be overwritten at once.
        near[0].fill(src, -1.0).unwrap();
        sides.swap(0, 1);
    }
    assert_eq!(sides.map(|(count, ..)| count.to_vec().unwrap()), [[12.0; 3], [-1.0; 3]]);
}

#[test]
fn peer_copies_keep_program_order_on_both_sides() {
    let cases = [(Cuda, ""), (Hip, ""), (Cuda, "peers=no"), (Hip, "peers=no")];
    let machine = |(vendor, peers): (Vendor, _)| {
        Machine::with(vendor, &format!("{} {peers}", vendor.two_cards()))
    };
    check_cases(&cases, machine, |(vendor, peers)| {
        ping_pong([vendor.open(0), vendor.open(1)]);
        assert_eq!(vendor.calls("MemcpyPeer"), 12);
        assert_eq!(vendor.calls("EnablePeerAccess"), if peers.is_empty() { 2 } else { 0 });
    });
}

#[test]
fn peer_access_that_another_library_enabled_is_no_error() {
    on_both(Vendor::two_cards, |vendor| {
        let gpus = [vendor.open(0), vendor.open(1)];
        let peer = gpus[1].lock().map(|_scope| vendor.current()).unwrap();
        let _scope = gpus[0].lock().unwrap();
        for _ in 0..2 {
            // SAFETY: both devices are open.
            unsafe { vendor.driver().enable_peer_access(peer) }.unwrap();
        }
        ping_pong(gpus);
    });
}

#[test]
fn copies_between_vendors_keep_program_order() {
    let machine = |()| Machine::with(Cuda, "").install(Hip, "", &[]);
    check_cases(&[()], machine, |()| ping_pong([Cuda.open(0), Hip.open(0)]));
}

#[test]
fn the_source_of_a_peer_copy_may_go_at_once_with_its_whole_device() {
    on_both(Vendor::two_cards, |vendor| {
        let (gpu, other) = (vendor.open(0), vendor.open(1));
        let (stream, mut dst) = (gpu.stream().unwrap(), gpu.zeroed::<u8>(3).unwrap());
        stream.copy(&mut dst, &other.buffer_from_slice(b"one").unwrap()).unwrap();
        // This takes the source's block from the pool.
        drop(other.buffer_from_slice(b"two").unwrap());
        stream.copy(&mut dst, &other.buffer_from_slice(b"six").unwrap()).unwrap();
        drop(other);
        gpu.trim().unwrap();
        assert_eq!(dst.to_vec().unwrap(), b"six");
    });
}

#[test]
fn pinned_memory_serves_another_card_and_is_waited_for() {
    on_both(Vendor::two_cards, |vendor| {
        let (gpu, other) = (vendor.open(0), vendor.open(1));
        let (mut pinned, mut dst) =
            (gpu.pinned_from_slice(b"one").unwrap(), other.zeroed(3).unwrap());
        other.stream().unwrap().copy(&mut dst, &pinned).unwrap();
        gpu.stream().unwrap().fill(&mut pinned, b'x').unwrap();
        assert_eq!(
            (&dst.to_vec().unwrap()[..], &*pinned.read().unwrap()),
            (&b"one"[..], &b"xxx"[..])
        );
    });
}

#[test]
fn waiting_for_one_card_does_not_ruin_a_capture_on_another() {
    on_both(Vendor::two_cards, |vendor| {
        let (gpu, other) = (vendor.open(0), vendor.open(1));
        let mut buffer = gpu.zeroed::<u8>(2).unwrap();
        let graph = gpu.capture(|stream| stream.fill(&mut buffer, 7).and(other.sync())).unwrap();
        graph.replay().unwrap();
        assert_eq!(buffer.to_vec().unwrap(), [7; 2]);
    });
}
