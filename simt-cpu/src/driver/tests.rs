//! The driver's contract, called directly.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each test keeps the driver's contract")]

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use simt_abi::host_kernel;

use super::*;

const CPU: CpuDriver = CpuDriver { warp_size: 32 };
const NULL: StreamHandle = StreamHandle(0);

static KERNELS: [HostKernel; 3] = [
    host_kernel!("increment", |thread, words: *mut u32| unsafe {
        *words.add(thread.global_x()) += 1;
    }),
    host_kernel!("explode", |thread, _: *mut u32| thread.fail("boom")),
    host_kernel!("meet", |thread, words: *mut u32| {
        let arrived = unsafe { AtomicU32::from_ptr(words) };
        arrived.fetch_add(1, SeqCst);
        while arrived.load(SeqCst) < thread.grid_dim.x * thread.block_dim.x {
            thread.pause();
        }
    }),
];

/// A fresh context that is current, with four zeroed words.
struct Device {
    context: ContextHandle,
    module: ModuleHandle,
    words: Address,
}

impl Device {
    fn open() -> Self {
        let context = CPU.open(0).unwrap();
        unsafe {
            CPU.set_current(context).unwrap();
            let words = CPU.allocate(MemoryKind::Managed, 16).unwrap();
            words.as_ptr().write_bytes(0, 16);
            Self { context, module: CPU.load_host_code(&KERNELS, &[]).unwrap(), words }
        }
    }

    fn stream(&self) -> StreamHandle {
        unsafe { CPU.create_stream(0) }.unwrap()
    }

    fn with_launch<T>(&self, name: &CStr, blocks: u32, then: impl Fn(&Launch) -> T) -> T {
        let mut words = self.words;
        let function = unsafe { CPU.function(self.module, name) }.unwrap();
        let (blocks, threads) = (blocks.into(), 2.into());
        let args = &mut (&raw mut words).cast();
        then(&Launch { function, blocks, threads, shared_bytes: 0, args, bounds: None })
    }

    fn launch(&self, name: &CStr, stream: StreamHandle) {
        self.with_launch(name, 2, |launch| unsafe { CPU.launch(launch, stream) }).unwrap();
    }

    fn event(&self, kind: EventKind, stream: StreamHandle) -> EventHandle {
        let event = unsafe { CPU.create_event(kind) }.unwrap();
        unsafe { CPU.record_event(event, stream) }.unwrap();
        event
    }

    /// The words as they are now, without waiting.
    fn peek(&self) -> [u32; 4] {
        unsafe { self.words.as_ptr().cast::<[u32; 4]>().read() }
    }

    fn settled(&self) -> [u32; 4] {
        unsafe { CPU.sync_device() }.unwrap();
        self.peek()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        unsafe {
            CPU.set_current(self.context).unwrap();
            CPU.free(MemoryKind::Managed, self.words).unwrap();
            CPU.unload_module(self.module).unwrap();
            CPU.close(0, self.context).unwrap();
        }
    }
}

fn call_back<F: FnOnce(i32) + Send>(stream: StreamHandle, action: F) -> DriverResult {
    unsafe extern "C" fn call<F: FnOnce(i32)>(_: StreamHandle, status: i32, data: *mut c_void) {
        (unsafe { Box::from_raw(data.cast::<F>()) })(status);
    }
    unsafe { CPU.add_callback(stream, call::<F>, Box::into_raw(Box::new(action)).cast()) }
}

/// Holds the stream up until the result is dropped.
fn block(stream: StreamHandle) -> Sender<()> {
    let (gate, opened) = channel();
    call_back(stream, move |_| _ = opened.recv()).unwrap();
    gate
}

#[test]
fn the_warp_size_is_32_or_64() {
    let size = |text| CpuDriver::with_warp_size(text).map(|driver| driver.warp_size);
    assert_eq!([size(""), size("32"), size(" 64 ")], [Ok(32), Ok(32), Ok(64)]);
    let refusal = "SIMT_CPU_WARP_SIZE is \"48\"; set it to 32 or 64, or unset it";
    assert_eq!(size("48").unwrap_err(), refusal);
}

#[test]
fn work_waits_for_its_stream_and_the_caller_does_not() {
    let device = Device::open();
    let gate = block(NULL);
    let mut source = [7u32; 4];
    unsafe { CPU.upload(device.words, source.as_ptr().cast(), 16) }.unwrap();
    source.fill(0);
    device.launch(c"increment", NULL);
    assert_eq!((unsafe { CPU.query_stream(NULL) }, device.peek()), (Ok(false), [0; 4]));
    drop(gate);
    unsafe { CPU.download(source.as_mut_ptr().cast(), device.words, 16) }.unwrap();
    assert_eq!((unsafe { CPU.query_stream(NULL) }, source), (Ok(true), [8; 4]));
}

#[test]
fn blocked_streams_hold_up_no_other() {
    let device = Device::open();
    let _gates: Vec<_> = (0..2 * machine::cores()).map(|_| block(device.stream())).collect();
    let (_null_gate, free) = (block(NULL), device.stream());
    device.launch(c"increment", free);
    unsafe { CPU.sync_stream(free) }.unwrap();
    assert_eq!(device.peek(), [1; 4]);
}

#[test]
fn thousands_of_streams_wait_in_a_chain_after_they_are_destroyed() {
    let device = Device::open();
    let gate = block(NULL);
    let event = device.event(EventKind::Untimed, NULL);
    for _ in 0..3000 {
        let stream = device.stream();
        unsafe { CPU.wait_event(stream, event) }.unwrap();
        device.launch(c"increment", stream);
        unsafe { CPU.record_event(event, stream).and(CPU.destroy_stream(stream)) }.unwrap();
    }
    assert_eq!((unsafe { CPU.query_event(event) }, device.peek()), (Ok(false), [0; 4]));
    unsafe { CPU.destroy_event(event) }.unwrap();
    drop(gate);
    assert_eq!(device.settled(), [3000; 4]);
}

#[test]
fn a_full_queue_holds_the_caller_back_and_loses_nothing() {
    let device = Device::open();
    let (handle, words) = (device.stream(), device.words);
    let (gate, queue) = (block(handle), unsafe { stream("test", handle) }.unwrap());
    let last = stream::MAX_QUEUED as u32 + 100;
    let filler = std::thread::spawn(move || {
        (1..=last).try_for_each(|value| unsafe { CPU.fill(words, Pattern::U32(value), 4, handle) })
    });
    while queue.backlog() < stream::MAX_QUEUED {
        std::thread::sleep(Duration::from_millis(5));
    }
    std::thread::sleep(Duration::from_millis(20));
    assert_eq!((queue.backlog(), filler.is_finished()), (stream::MAX_QUEUED, false));
    drop(gate);
    filler.join().unwrap().unwrap();
    assert_eq!(device.settled(), [last; 4]);
}

#[test]
fn events_time_the_work_between_them() {
    let device = Device::open();
    let start = device.event(EventKind::Timed, NULL);
    let gate = block(NULL);
    call_back(NULL, |_| std::thread::sleep(Duration::from_millis(5))).unwrap();
    let end = device.event(EventKind::Timed, NULL);
    unsafe {
        let early = CPU.elapsed_ms(start, end).unwrap_err();
        assert_eq!(early.detail, "both events must be timed, and have happened");
        drop(gate);
        CPU.sync_event(end).unwrap();
        assert!(CPU.elapsed_ms(start, end).unwrap() >= 5.0);
        assert!(CPU.elapsed_ms(end, start).unwrap() <= -5.0);
    }
}

#[test]
fn fills_and_strided_copies_touch_only_their_bytes() {
    let device = Device::open();
    let (dst, src) = (device.words.offset(8), device.words);
    let direction = Direction::OnDevice;
    let rows = RowCopy { direction, dst, dst_pitch: 4, src, src_pitch: 5, row_bytes: 3, rows: 2 };
    unsafe {
        CPU.fill(src, Pattern::U32(0x0403_0201), 2, NULL).unwrap();
        CPU.fill(src.offset(2), Pattern::U16(0x0605), 2, NULL).unwrap();
        CPU.fill(src.offset(7), Pattern::U8(9), 1, NULL).unwrap();
        CPU.copy_rows(&rows, NULL).unwrap();
    }
    assert_eq!(device.settled(), [0x0605_0201, 0x0903_0605, 0x0005_0201, 0x0009_0306]);
}

#[test]
fn a_large_fill_and_upload_arrive_whole() {
    let _device = Device::open();
    let (source, mut back): (Vec<u32>, _) = ((0..50_000).collect(), vec![0u32; 50_000]);
    unsafe {
        let memory = CPU.allocate(MemoryKind::Device, 200_000).unwrap();
        assert_eq!(memory.0 % 256, 0);
        CPU.upload(memory, source.as_ptr().cast(), 200_000).unwrap();
        CPU.fill(memory, Pattern::U32(77), 20_001, NULL).unwrap();
        CPU.download(back.as_mut_ptr().cast(), memory, 200_000).unwrap();
        CPU.free(MemoryKind::Device, memory).unwrap();
    }
    assert!(back[..20_001].iter().all(|&word| word == 77) && back[20_001..] == source[20_001..]);
}

#[test]
fn more_than_the_host_has_is_out_of_memory() {
    let (free, total) = unsafe { CPU.memory_info() }.unwrap();
    assert!(0 < free && free < total);
    for bytes in [total, 1 << 50, isize::MAX as usize, usize::MAX] {
        let failure = unsafe { CPU.allocate(MemoryKind::Pinned, bytes) }.unwrap_err();
        assert_eq!(failure.kind, FailureKind::OutOfMemory);
    }
}

#[test]
fn a_graph_runs_at_each_launch_and_not_when_captured() {
    let device = Device::open();
    let stream = device.stream();
    unsafe {
        CPU.begin_capture(stream).unwrap();
        device.launch(c"increment", stream);
        CPU.fill(device.words, Pattern::U32(9), 1, stream).unwrap();
        let refusal = call_back(stream, |_| {}).unwrap_err();
        assert_eq!(refusal.detail, "a graph can capture only copies, fills and launches");
        let recording = CPU.end_capture(stream).unwrap();
        let graph = CPU.instantiate(recording).unwrap();
        CPU.destroy_recording(recording).unwrap();
        assert_eq!(device.settled(), [0; 4]);
        CPU.launch_graph(graph, NULL).and(CPU.launch_graph(graph, NULL)).unwrap();
        assert_eq!(device.settled(), [9, 2, 2, 2]);
        CPU.destroy_graph(graph).unwrap();
    }
}

#[test]
fn a_graph_starts_a_node_while_one_that_it_does_not_depend_on_is_running() {
    /// Counts the launches that arrive, and those that see both do so before they give up.
    static MEETING: [HostKernel; 1] = [host_kernel!("meet", |_, words: *mut u32| {
        let [arrived, met] = [0, 1].map(|word| unsafe { AtomicU32::from_ptr(words.add(word)) });
        let start = std::time::Instant::now();
        arrived.fetch_add(1, SeqCst);
        while arrived.load(SeqCst) < 2 && machine::cores() > 1 && start.elapsed().as_secs() < 20 {
            std::thread::yield_now();
        }
        met.fetch_add((arrived.load(SeqCst) == 2).into(), SeqCst);
    })];
    let device = Device::open();
    let (stream, mut words) = (device.stream(), device.words);
    unsafe {
        let function = CPU.function(CPU.load_host_code(&MEETING, &[]).unwrap(), c"meet").unwrap();
        let args = &mut (&raw mut words).cast();
        let launch = Launch {
            function,
            blocks: 1.into(),
            threads: 1.into(),
            shared_bytes: 0,
            args,
            bounds: None,
        };
        CPU.begin_capture(stream).and(CPU.launch(&launch, stream)).unwrap();
        let first = CPU.tails(stream).unwrap();
        CPU.set_tails(stream, &[], None).and(CPU.launch(&launch, stream)).unwrap();
        CPU.set_tails(stream, &[first, CPU.tails(stream).unwrap()].concat(), None).unwrap();
        CPU.copy(Direction::OnDevice, words.offset(8), words, 8, stream).unwrap();
        CPU.launch_graph(CPU.instantiate(CPU.end_capture(stream).unwrap()).unwrap(), NULL).unwrap();
    }
    let met = machine::cores().min(2) as u32;
    assert_eq!(device.settled(), [2, met, 2, met]);
}

#[test]
fn a_cooperative_launch_has_as_many_resident_blocks_as_it_says() {
    let device = Device::open();
    let per_core =
        device.with_launch(c"meet", 1, |l| unsafe { CPU.active_blocks(l.function, 2, 0) });
    let cores = CPU.attribute(0, DeviceAttribute::Multiprocessors).unwrap();
    let resident = (per_core.unwrap() * cores) as u32;
    let launch = |launch: &Launch| unsafe { CPU.launch_cooperative(launch, NULL) };
    let refusal = device.with_launch(c"meet", resident + 1, launch).unwrap_err();
    assert!(refusal.detail.ends_with(&format!("only {resident} fit")));
    device.with_launch(c"meet", resident, launch).unwrap();
    assert_eq!(device.settled()[0], 2 * resident);
}

#[test]
fn a_fault_reaches_every_later_wait_of_its_own_context_only() {
    let faulty = Device::open();
    let (statuses, status) = channel();
    faulty.launch(c"explode", NULL);
    faulty.launch(c"increment", NULL);
    call_back(NULL, move |code| statuses.send(code).unwrap()).unwrap();
    let event = faulty.event(EventKind::Untimed, NULL);
    let failures = unsafe {
        [
            CPU.failure("callback", status.recv().unwrap()),
            CPU.sync_event(event).unwrap_err(),
            CPU.query_stream(NULL).unwrap_err(),
            CPU.sync_stream(faulty.stream()).unwrap_err(),
            CPU.sync_device().unwrap_err(),
            CPU.download([0u32].as_mut_ptr().cast(), faulty.words, 4).unwrap_err(),
        ]
    };
    for failure in failures {
        assert_eq!(failure.kind, FailureKind::Fault);
        assert!(failure.detail.starts_with("kernel `explode` failed"), "{failure}");
    }
    assert_eq!(faulty.peek(), [0; 4]);

    let healthy = Device::open();
    healthy.launch(c"increment", NULL);
    assert_eq!(healthy.settled(), [1; 4]);
}

#[test]
fn a_module_finds_what_it_has_and_nothing_else() {
    static mut COUNTER: u64 = 0;
    static GLOBALS: [HostGlobal; 1] =
        [unsafe { HostGlobal::from_raw("counter", (&raw mut COUNTER).cast(), 8) }];
    unsafe {
        let module = CPU.load_host_code(&KERNELS, &GLOBALS).unwrap();
        let counter = Address::from_ptr((&raw const COUNTER).cast());
        assert_eq!(CPU.global(module, c"counter"), Ok((counter, 8)));
        assert_eq!(CPU.global(module, c"meet").unwrap_err().kind, FailureKind::NotFound);
        assert_eq!(CPU.function(module, c"counter").unwrap_err().kind, FailureKind::NotFound);
    }
}

#[test]
fn a_linked_global_starts_afresh_once_no_module_has_it() {
    static mut PAIR: [u8; 2] = [5, 0];
    static GLOBALS: [HostGlobal; 1] =
        [unsafe { HostGlobal::from_raw("pair", (&raw mut PAIR).cast(), 2) }];
    let load = || Module::linked(&[], &GLOBALS).unwrap();
    let first = load();
    unsafe { PAIR = [6, 7] };
    let second = load();
    assert_eq!(unsafe { PAIR }, [6, 7]);
    drop((first, second));
    let _third = load();
    assert_eq!(unsafe { PAIR }, [5, 0]);
}
