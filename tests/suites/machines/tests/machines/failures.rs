//! Faults, full memory, and each call of a whole program failing in turn.

use simt::{Error, Gpu, LaunchParams, PhysicalGpu, Result};

use crate::machine::*;
use crate::program::*;

#[test]
fn after_a_fault_every_call_returns_it_and_drops_stay_quiet() {
    on_both(Vendor::two_cards, |vendor| {
        let gpu = vendor.open(0);
        let (saxpy, stream) = (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap());
        let (x, mut y) = (gpu.zeroed(4).unwrap(), gpu.zeroed(4).unwrap());
        let graph = gpu.capture(|stream| add(&saxpy, Some(stream), &x, &mut y)).unwrap();
        let pinned = gpu.pinned_zeroed::<f32>(4).unwrap();
        let wild = std::ptr::dangling::<f32>();
        // SAFETY: the mock turns the wild read into a fault.
        unsafe { saxpy.launch(LaunchParams::for_elements(4).on(&stream), (4, 1.0, wild, &mut y)) }
            .unwrap();
        let event = stream.record().unwrap();

        let fault = stream.completion().unwrap().wait().unwrap_err();
        assert!(fault.is_fault());
        let name = vendor.pick("CUDA_ERROR_ILLEGAL_ADDRESS", "hipErrorIllegalAddress");
        assert_says(&fault, &[name, "`saxpy`", &gpu.to_string()]);
        for later in [
            gpu.sync(),
            event.sync(),
            graph.replay(),
            y.to_vec().map(drop),
            gpu.zeroed::<u8>(1).map(drop),
            stream.copy(&mut y, &pinned),
            add(&saxpy, None, &x, &mut y),
        ] {
            assert_eq!(later.unwrap_err().to_string(), fault.to_string());
        }
        run_saxpy(&vendor.open(1));
    });
}

#[test]
fn out_of_memory_waits_trims_and_retries_before_it_fails() {
    const MIB: usize = 1 << 20;
    on_both(
        |_| "memory=67108864",
        |vendor| {
            let gpu = vendor.open(0);
            // SAFETY: nothing reads these.
            let allocate = |mib| unsafe { gpu.uninit::<u8>(mib * MIB) };
            let stream = gpu.stream().unwrap();
            // One block stays in the pool and one goes to the reaper, each with work pending.
            for mut busy in [allocate(8).unwrap(), allocate(32).unwrap()] {
                stream.fill(busy.slice_mut(..4).unwrap(), 1).unwrap();
            }
            assert_eq!(gpu.pool_stats().cached_bytes, 8 * MIB);
            let most = allocate(60).unwrap();
            assert_eq!(gpu.pool_stats().cached_bytes, 0);

            let error = allocate(8).unwrap_err();
            assert!(matches!(error, Error::OutOfMemory { .. }), "{error:?}");
            assert_says(error, &["8 MiB", "4 MiB", "64 MiB"]);
            drop(most);
            allocate(8).unwrap();
            run_saxpy(&gpu);
        },
    );
}

/// Uses every kind of resource on two cards, and checks each result that it gets.
fn whole_program(vendor: Vendor) -> Result<()> {
    let gpu = Gpu::new(PhysicalGpu::get(vendor.api(), 1)?)?;
    let peer = Gpu::new(PhysicalGpu::get(vendor.api(), 0)?)?;
    let _scope = gpu.lock()?;
    let (saxpy, streams) = (saxpy_on(&gpu)?, [gpu.stream()?, gpu.stream()?]);
    let (x, mut y) = (gpu.buffer_from_slice(&[1.0, 2.0])?, gpu.zeroed(2)?);
    let start = streams[0].record()?;
    for stream in &streams {
        add(&saxpy, Some(stream), &x, &mut y)?;
    }
    gpu.capture(|stream| add(&saxpy, Some(stream), &x, &mut y))?.replay_on(&streams[0])?;
    streams[0].callback(|| {})?.wait()?;
    let end = streams[0].record()?;
    end.sync()?;
    end.elapsed_since(&start)?;

    let (mut far, mut pinned) = (peer.zeroed(2)?, gpu.pinned_zeroed(2)?);
    far.copy_from_buffer(&y)?;
    streams[1].copy(&mut pinned, &y)?;
    assert_eq!((&far.to_vec()?[..], &*pinned.read()?), (&[3.0, 6.0][..], &[3.0, 6.0][..]));
    assert_eq!(*gpu.managed_from_slice(&[7_u8])?.read()?, [7]);
    // This leaves tracking, and the work that follows is still pending at the drops.
    let _ = y.as_ptr();
    streams[1].fill(&mut y, 0.5)?;
    assert_eq!(y.to_vec()?, [0.5; 2]);
    add(&saxpy, Some(&streams[0]), &x, &mut y)
}

/// Whether a program may succeed although this call, as the mock describes it, has failed.
fn needs_no_error(call: &str) -> bool {
    // Nobody is left to tell of a release, or of a restore; and peers work without direct access.
    ["on simt-reaper", "GraphDestroy", "SetCurrent", "SetDevice", "AccessPeer", "PeerAccess"]
        .iter()
        .any(|part| call.contains(part))
}

fn fail_each_call(status: i32) {
    if let Some(case) = child_case() {
        match whole_program(BOTH[case]) {
            Ok(()) => println!("the program succeeded"),
            Err(error) => println!("the program failed: {error}"),
        }
        return;
    }
    for (case, vendor) in BOTH.into_iter().enumerate() {
        let mut machine = Machine::with(vendor, "");
        for n in 1.. {
            let settings = format!("{} fail={n}:{status}", vendor.two_cards());
            machine = machine.set(vendor.pick("SIMT_MOCK_CUDA", "SIMT_MOCK_HIP"), settings);
            let child = machine.run_case(case).success();
            let succeeded = child.stdout.contains("the program succeeded");
            match child.stderr.lines().collect::<Vec<_>>()[..] {
                [] if succeeded && n > 100 => break,
                [call] if succeeded => assert!(needs_no_error(call), "{child}"),
                [_] => assert!(child.stdout.contains(&format!("({status})")), "{child}"),
                _ => panic!("{child}"),
            }
        }
    }
}

#[test]
fn any_call_may_fail_without_a_leak_a_double_free_or_a_hang() {
    fail_each_call(999);
}

#[test]
fn any_call_may_report_a_fault_without_a_leak_a_double_free_or_a_hang() {
    fail_each_call(700);
}
