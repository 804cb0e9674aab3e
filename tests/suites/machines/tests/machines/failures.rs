//! Faults, full memory, and each call of a whole program failing in turn.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use simt::{Error, Gpu, GpuStream, LaunchParams, PhysicalGpu, Result};

use crate::machine::*;
use crate::program::*;

#[test]
fn after_a_fault_every_call_returns_it_and_drops_stay_quiet() {
    on_both(Vendor::two_cards, |vendor| {
        let (gpu, other) = (vendor.open(0), vendor.open(1));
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
        match vendor {
            Cuda => run_saxpy(&other),
            Hip => assert!(other.sync().unwrap_err().is_fault(), "HIP loses every card"),
        }
    });
}

fn launch_wild_read(gpu: &Gpu, stream: &GpuStream) {
    let (saxpy, wild) = (saxpy_on(gpu).unwrap(), std::ptr::dangling_mut::<f32>());
    let params = LaunchParams::for_elements(4).on(stream);
    // SAFETY: the mock turns the wild read into a fault.
    unsafe { saxpy.launch(params, (4, 1.0, wild.cast_const(), wild)) }.unwrap();
    // Unloading the module would wait for the kernel, and so find the fault.
    std::mem::forget(saxpy);
}

#[test]
fn hip_ends_a_future_after_a_fault_whether_or_not_it_makes_the_callback() {
    struct Signal(mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }
    let cases = ["", "callbacks=flushed", "fault=999", "fault=999 callbacks=flushed"];
    let machine = |settings| Machine::with(Hip, settings);
    check_cases(&cases, machine, |_| {
        let (gpu, (sender, woken)) = (Hip.open(0), mpsc::channel());
        let (stream, (held, dropped)) = (gpu.stream().unwrap(), mpsc::channel());
        launch_wild_read(&gpu, &stream);
        let mut future = pin!(stream.callback(move || held.send("it ran").unwrap()).unwrap());
        let waker = Waker::from(Arc::new(Signal(sender)));
        let result = loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(result) => break result,
                Poll::Pending => woken.recv().unwrap(),
            }
        };
        assert!(result.unwrap_err().is_fault());
        assert_eq!(dropped.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    });
}

#[test]
fn any_status_is_a_fault_once_hip_refuses_every_call() {
    // These are what AMD's runtime makes of a queue's errors, besides 700.
    let cases = [1, 218, 300, 719, 999];
    let machine = |status| Machine::with(Hip, &format!("{} fault={status}", Hip.two_cards()));
    check_cases(&cases, machine, |status| {
        let (gpu, other) = (Hip.open(0), Hip.open(1));
        let stream = gpu.stream().unwrap();
        Hip.apply(&format!("fail=hipStreamQuery:{}", if status == 719 { 1 } else { status }));
        assert!(!stream.is_done().unwrap_err().is_fault(), "the runtime still works");
        launch_wild_read(&gpu, &stream);
        for error in [stream.sync().unwrap_err(), other.stream().unwrap_err()] {
            assert!(error.is_fault(), "{error}");
            assert_says(error, &[&format!("({status})")]);
        }
    });
}

#[test]
fn before_hip_7_a_fault_ends_the_process() {
    let program = |()| {
        let gpu = Hip.open(0);
        launch_wild_read(&gpu, &gpu.default_stream());
        drop(gpu.sync());
    };
    for (_, child) in run_cases(&[()], |()| Machine::with(Hip, "version=6.3"), program) {
        assert!(!child.status.success() && child.stderr.contains("access fault"), "{child}");
    }
}

#[test]
fn out_of_memory_waits_trims_and_retries_before_it_fails() {
    on_both(
        |_| "memory=67108864",
        |vendor| {
            let gpu = vendor.open(0);
            // SAFETY: nothing reads these.
            let allocate = |mib| unsafe { gpu.uninit::<u8>(mib * MIB) };
            let stream = gpu.stream().unwrap();
            // Some memory stays in the pool and some goes to the reaper, each with work pending.
            for mut busy in [allocate(8).unwrap(), allocate(32).unwrap()] {
                stream.fill(busy.slice_mut(..4).unwrap(), 1).unwrap();
            }
            assert_eq!(gpu.pool_stats().cached_bytes, vendor.pick(16, 8) * MIB);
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

#[test]
fn a_module_that_finds_no_memory_gets_the_pools_and_no_other_image_is_blamed() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let no_memory = vendor.pick("fail=cuModuleLoadDataEx:2", "fail=hipModuleLoadData:2");
        drop(gpu.zeroed::<u8>(256).unwrap());
        vendor.apply(no_memory);
        let module = gpu.find_module(gpu.properties().target.capability(), IMAGES).unwrap();
        assert_eq!(module.target(), vendor.pick("sm_90", "gfx942"));
        assert_eq!(gpu.pool_stats().cached_bytes, 0);

        vendor.apply(&[no_memory; 2].join(" "));
        let error = saxpy_on(&gpu).unwrap_err();
        assert!(matches!(error, Error::Cuda(_) | Error::Hip(_)), "{error:?}");
    });
}

#[test]
fn whatever_finds_no_memory_gets_the_pools_and_runs_once() {
    let calls = [
        ["cuStreamCreateWithPriority", "hipStreamCreateWithPriority"],
        ["cuEventCreate", "hipEventCreateWithFlags"],
        ["cuModuleGetFunction", "hipModuleGetFunction"],
        ["cuLaunchKernel", "hipModuleLaunchKernel"],
        ["cuMemsetD32Async", "hipMemsetD32Async"],
        ["cuMemcpyHtoD_v2", "hipMemcpyHtoDAsync"],
        ["cuMemcpyDtoH_v2", "hipMemcpyDtoHAsync"],
        ["cuMemcpyPeerAsync", "hipMemcpyPeerAsync"],
        ["cuMemHostAlloc", "hipHostMalloc"],
        ["cuMemAllocManaged", "hipMallocManaged"],
    ];
    let cases = calls.map(|[cuda, hip]| [(Cuda, cuda), (Hip, hip)]).concat();
    let machine = |(vendor, call): (Vendor, _)| {
        Machine::with(vendor, &format!("{} fail={call}:2", vendor.two_cards()))
    };
    let program = |(vendor, _)| _ = whole_program(vendor).unwrap();
    for (_, child) in run_cases(&cases, machine, program) {
        let stderr = child.success().stderr;
        assert!(stderr.starts_with("mock fails") && stderr.lines().count() == 1, "{stderr}");
    }
}

#[test]
fn a_lack_of_pinned_memory_is_not_put_down_to_the_card() {
    on_both(one_card, |vendor| {
        let no_memory = vendor.pick("fail=cuMemHostAlloc:2", "fail=hipHostMalloc:2");
        let gpu = vendor.open(0);
        vendor.apply(&[no_memory; 2].join(" "));
        assert_says(gpu.pinned_zeroed::<u8>(1).unwrap_err(), &["the host is out of memory"]);
    });
}

/// Uses every kind of resource on two cards, and checks each result that it gets.
fn whole_program(vendor: Vendor) -> Result<RunResult> {
    let gpu = Gpu::new(PhysicalGpu::get(vendor.api(), 1)?)?;
    let peer = Gpu::new(PhysicalGpu::get(vendor.api(), 0)?)?;
    let _scope = gpu.lock()?;
    // With one image on offer, there is none to fall back on.
    let image = IMAGES.iter().find(|(name, _)| *name == vendor.pick("sm_90", "gfx942")).unwrap();
    let module = gpu.find_module(gpu.properties().target.capability(), &[*image])?;
    let (saxpy, streams) = (Saxpy::new(&module, "saxpy")?, [gpu.stream()?, gpu.stream()?]);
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
    add(&saxpy, Some(&streams[0]), &x, &mut y)?;
    Ok(if vendor.calls("EnablePeer") > 0 { RunResult::Succeeded } else { RunResult::MayHaveCoped })
}

/// Copies both ways through pinned chunks on two threads.
fn staged_transfers(vendor: Vendor) -> Result<RunResult> {
    let gpu = Gpu::new(PhysicalGpu::get(vendor.api(), 0)?)?;
    let mut limits = gpu.transfer_limits();
    (limits.threads, limits.staging_bytes, limits.min_bytes) = (2, 256 << 10, 1);
    gpu.set_transfer_limits(limits)?;
    let data = b"not a power of two.".repeat(20_000);
    assert!(gpu.buffer_from_slice(&data)?.to_vec()? == data);
    // A copy does without a thread that it cannot set up.
    Ok(RunResult::MayHaveCoped)
}

/// How a program that got the right results ended.
#[derive(Debug)]
enum RunResult {
    Succeeded,
    MayHaveCoped,
}

/// Whether a program may succeed although this call, as the mock describes it, has failed.
fn needs_no_error(call: &str) -> bool {
    // Nobody is left to tell of a release or of restoring what was current, and peers can be staged.
    let quiet = ["on simt-reaper", "GraphDestroy", "SetCurrent", "SetDevice", "EnablePeer"];
    // These threads only look for a fault, which the next call would report too.
    let watching = ["on simt-watcher", "on mock-callbacks"];
    quiet.iter().chain(&watching).any(|part| call.contains(part))
}

fn fail_each_call(status: i32, program: fn(Vendor) -> Result<RunResult>) {
    if let Some(case) = child_case() {
        return println!("\nresult: {:?}", program(BOTH[case]).map_err(|error| error.to_string()));
    }
    let mut wrong = Vec::new();
    for (case, vendor) in BOTH.into_iter().enumerate() {
        let mut machine = Machine::with(vendor, "");
        for n in 1.. {
            let settings = format!("{} fail={n}:{status}", vendor.two_cards());
            machine = machine.set(vendor.pick("SIMT_MOCK_CUDA", "SIMT_MOCK_HIP"), settings);
            let child = machine.run_case(case);
            let result = child.stdout.lines().find_map(|line| line.strip_prefix("result: "));
            let result = result.unwrap_or("none");
            if !child.stderr.contains("mock fails") {
                assert!(n > 50 && result.starts_with("Ok") && child.stderr.is_empty(), "{child}");
                break;
            }
            let told = match result {
                "Ok(MayHaveCoped)" => true,
                "Ok(Succeeded)" => needs_no_error(&child.stderr),
                error => error.contains(&format!("({status})")),
            };
            // Any second line is a leak or a misuse.
            if !told || !child.status.success() || child.stderr.lines().count() > 1 {
                wrong.push(format!("{}{result}", child.stderr));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn any_call_may_fail_without_a_leak_a_double_free_or_a_hang() {
    fail_each_call(999, whole_program);
}

#[test]
fn any_call_may_report_a_fault() {
    fail_each_call(700, whole_program);
}

#[test]
fn any_call_of_a_staged_transfer_may_fail() {
    fail_each_call(999, staged_transfers);
}
