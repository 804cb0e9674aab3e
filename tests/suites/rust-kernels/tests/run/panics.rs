//! A panic ends its thread, and belongs to its launch. What depends on that launch says where it
//! was, and all other work goes on.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Duration;

use simt::{Bundle, HostKernel, Kernel, KernelArgs, Source, Status, Untyped, host_kernel};
use simt::{ComputeApi, Error, Gpu, GpuBuffer, GpuStream, KernelPanic, LaunchParams, Result};
use simt_test_rust_kernels::views::*;

use crate::device;

const VIEWS: &str = include_str!("../../src/views.rs");

#[track_caller]
fn panic_of<T: std::fmt::Debug>(wait: Result<T>) -> KernelPanic {
    match wait {
        Err(Error::KernelPanic(panic)) => *panic,
        other => panic!("the wait gave {other:?}"),
    }
}

#[track_caller]
fn assert_at(panic: &KernelPanic, kernel: &str, file: &str, (source, text): (&str, &str)) {
    let line = source.lines().position(|line| line.contains(text)).unwrap() + 1;
    assert!(panic.file.ends_with(file), "{panic}");
    assert_eq!((&*panic.kernel, panic.line as usize), (kernel, line), "{panic}");
}

#[track_caller]
fn assert_poisoned<T: std::fmt::Debug>(wait: Result<T>) {
    assert_at(&panic_of(wait), "add_four", "src/views.rs", (VIEWS, "input[i] + 4"));
}

/// `add_four` into buffers of four elements, from a good input or one that is too short.
struct Adder {
    kernel: add_four,
    input: GpuBuffer<u32>,
}

impl Adder {
    fn on(gpu: &Gpu) -> Result<Self> {
        Ok(Self { kernel: add_four::load_on(gpu)?, input: gpu.buffer_from_slice(&[1, 2, 3, 4])? })
    }

    fn add(&self, on: &GpuStream, from: &GpuBuffer<u32>, to: &mut GpuBuffer<u32>) -> Result<()> {
        self.kernel.launch(LaunchParams::new(1, 4).on(on), (from, to))
    }

    fn succeed(&self, on: &GpuStream, to: &mut GpuBuffer<u32>) -> Result<()> {
        self.add(on, &self.input, to)
    }

    fn panic(&self, on: &GpuStream, to: &mut GpuBuffer<u32>) -> Result<()> {
        self.kernel.launch(LaunchParams::new(1, 4).on(on), (self.input.slice(..2)?, to))
    }
}

const SUMS: [u32; 4] = [5, 6, 7, 8];

fn buffers<const N: usize>(gpu: &Gpu) -> [GpuBuffer<u32>; N] {
    std::array::from_fn(|_| gpu.zeroed(4).unwrap())
}

/// Holds the stream's later work back until the result is dropped. A driver may make a call wait for
/// the callback, so it gives up in the end, which only makes the test less searching.
fn hold_back(stream: &GpuStream) -> Result<mpsc::Sender<()>> {
    let (gate, opened) = mpsc::channel();
    drop(stream.callback(move || _ = opened.recv_timeout(Duration::from_secs(2)))?);
    Ok(gate)
}

#[test]
fn an_index_out_of_bounds_ends_only_its_threads() -> Result<()> {
    let device = device();
    let (add_four, params) = (add_four::load()?, LaunchParams::for_elements(1000));
    let mut output = GpuBuffer::zeroed(1000)?;
    add_four.launch(params, (&GpuBuffer::from_slice(&[1; 990])?, &mut output))?;
    let panic = panic_of(output.to_vec());
    assert_at(&panic, "add_four", "src/views.rs", (VIEWS, "input[i] + 4"));
    assert_eq!(panic.message.is_some(), device.gpu.api() == ComputeApi::Cpu);
    assert_eq!(panic_of(output.to_vec()), panic);
    assert_eq!(output.take_panic()?, Some(panic));
    assert_eq!(output.to_vec()?, [&[5; 990][..], &[0; 10]].concat());

    add_four.launch(params, (&GpuBuffer::zeroed(1000)?, &mut output))?;
    assert_eq!(output.to_vec()?, [4; 1000]);
    Ok(())
}

#[test]
fn a_thread_cannot_write_anothers_element() -> Result<()> {
    let device = device();
    let mut output = GpuBuffer::zeroed(100)?;
    trespass::load()?.launch(LaunchParams::new((2, 2), 8), (&mut output, 69))?;
    assert_at(&panic_of(device.gpu.sync()), "trespass", "src/views.rs", (VIEWS, "// trespass"));
    assert!(output.take_panic()?.is_some());
    assert_eq!(output.slice(68..71)?.to_vec()?, [0, 69 % 32, 0]);
    Ok(())
}

#[test]
fn no_barrier_or_vote_waits_for_a_thread_that_panicked() -> Result<()> {
    let device = device();
    let (kernel, stream) = (panic_between_barriers::load()?, device.gpu.stream()?);
    let warp = device.gpu.properties().warp_size;
    for every in [1, 8, 128] {
        let mut output = GpuBuffer::zeroed(384)?;
        // SAFETY: its blocks have 128 threads.
        unsafe {
            kernel.launch(LaunchParams::new(3, 128).on(&stream), (every as usize, &mut output))?
        };
        let panic = panic_of(stream.sync());
        assert_at(&panic, "panic_between_barriers", "src/views.rs", (VIEWS, "// gives up"));
        assert_eq!(output.take_panic()?, Some(panic));

        let voters =
            |i: u32| (i - i % warp..).take(warp as usize).filter(|i| i % every != 0).count() as u32;
        let result = |i| if i % every == 0 { 0 } else { (256 - 128 / every) * 100 + voters(i) };
        assert_eq!(output.to_vec()?, Vec::from_iter((0..384).map(result)), "every {every}");
    }
    Ok(())
}

#[test]
fn the_first_panic_is_reported_once_with_its_own_file() -> Result<()> {
    let (device, params) = (device(), LaunchParams::new(1, 4));
    let (divide, trespass, mut output) =
        (divide::load()?, trespass::load()?, GpuBuffer::zeroed(4)?);
    divide.launch(params, (0, &mut output))?;
    trespass.launch(params, (&mut output, 4))?;
    let panic = panic_of(device.gpu.sync());
    assert_at(
        &panic,
        "divide",
        "src/language.rs",
        (include_str!("../../src/language.rs"), "// by zero"),
    );
    let start = format!("kernel `divide` panicked at {}:{}", panic.file, panic.line);
    assert!(panic.to_string().starts_with(&start), "{panic}");
    device.gpu.sync()
}

#[test]
fn a_bystander_gets_its_data_and_takes_nothing_away() -> Result<()> {
    let device = device();
    let (gpu, adder) = (&device.gpu, Adder::on(&device.gpu)?);
    let (own, other) = (gpu.stream()?, gpu.stream()?);
    let [mut before, mut poisoned, mut after, mut beside] = buffers(gpu);
    adder.succeed(&own, &mut before)?;
    let earlier = own.record()?;
    adder.panic(&own, &mut poisoned)?;
    let later = own.record()?;
    adder.succeed(&own, &mut after)?;
    adder.succeed(&other, &mut beside)?;

    let bystander = || {
        for buffer in [&after, &before, &beside] {
            assert_eq!(buffer.to_vec()?, SUMS);
        }
        assert_eq!(adder.input.to_vec()?, [1, 2, 3, 4]);
        add_four::load_on(gpu)?;
        other.completion()?.wait().and(other.sync()).and(earlier.sync()).and(gpu.trim())
    };
    std::thread::scope(|scope| scope.spawn(bystander).join().unwrap())?;

    assert_poisoned(poisoned.to_vec());
    assert_poisoned(own.completion()?.wait());
    assert_poisoned(own.sync());
    assert_poisoned(later.is_done());
    assert_poisoned(later.completion()?.wait());
    own.record()?.sync().and(own.sync()).and(gpu.sync())
}

#[test]
fn two_cpu_devices_keep_their_panics_apart() -> Result<()> {
    let (first, second) = (Gpu::isolated_cpu()?, Gpu::isolated_cpu()?);
    let ([mut poisoned], [mut sums, mut copy]) = (buffers(&first), buffers(&second));
    Adder::on(&first)?.panic(&first.default_stream(), &mut poisoned)?;
    Adder::on(&second)?.succeed(&second.default_stream(), &mut sums)?;
    copy.copy_from_buffer(&poisoned)?;
    second.sync()?;
    assert_eq!(sums.to_vec()?, SUMS);
    assert_poisoned(first.sync());
    drop((poisoned, first));
    assert_poisoned(copy.to_vec());
    Ok(())
}

/// The work is enqueued before the panic happens, and then after the host has heard of it.
#[test]
fn what_is_computed_or_copied_from_a_poisoned_buffer_is_poisoned() -> Result<()> {
    let device = device();
    let (gpu, adder) = (&device.gpu, Adder::on(&device.gpu)?);
    let plain = simt::Kernel::<(*const u32, usize, *mut u32, usize)>::new(
        &gpu.load(add_four::bundle())?,
        "add_four",
    )?;
    for is_heard_first in [false, true] {
        let [first, second, follower] = [gpu.stream()?, gpu.stream()?, gpu.stream()?];
        let [mut source, mut dropped, mut copy, mut computed, mut early, mut late] = buffers(gpu);
        let mut pinned = gpu.pinned_zeroed::<u32>(4)?;
        let gate = (!is_heard_first).then(|| hold_back(&first)).transpose()?;
        first.copy(&mut early, &source)?;
        adder.panic(&first, &mut source)?;
        if is_heard_first {
            assert_poisoned(source.to_vec());
        }
        adder.add(&second, &source, &mut dropped)?;
        second.copy(&mut copy, &dropped)?;
        drop(dropped);
        // SAFETY: both buffers have 4 elements.
        unsafe { plain.launch(LaunchParams::new(1, 4).on(&second), (&copy, 4, &mut computed, 4))? };
        second.copy(&mut pinned, &computed)?;
        follower.wait_for(&second.record()?)?;
        first.fill(&mut source, 1)?;
        adder.add(&first, &source, &mut late)?;
        drop(gate);

        assert_poisoned(pinned.read().map(drop));
        [&computed, &copy].iter().for_each(|buffer| assert_poisoned(buffer.to_vec()));
        [&first, &second, &follower].iter().for_each(|stream| assert_poisoned(stream.sync()));
        assert_eq!([early.to_vec()?, source.to_vec()?, late.to_vec()?], [[0; 4], [1; 4], [5; 4]]);
    }
    gpu.sync()
}

#[test]
fn a_buffer_is_good_again_once_all_of_it_is_overwritten() -> Result<()> {
    let device = device();
    let (gpu, adder) = (&device.gpu, Adder::on(&device.gpu)?);
    let stream = gpu.stream()?;
    // Uploads of each of these lengths take another path.
    for len in [4, 1 << 15, 1 << 23] {
        let (ones, mut buffer) = (vec![1; len], gpu.zeroed::<u32>(len)?);
        let good = gpu.buffer_from_slice(&ones)?;
        for way in 0..3 {
            adder.panic(&stream, &mut buffer)?;
            buffer.slice_mut(1..)?.fill(1)?;
            adder.succeed(&stream, &mut gpu.zeroed(4)?)?;
            assert_poisoned(buffer.slice(..4)?.to_vec());
            adder.panic(&stream, &mut buffer)?;
            match way {
                0 => buffer.fill(1)?,
                1 => buffer.upload(&ones)?,
                _ => buffer.copy_from_buffer(&good)?,
            }
            assert_eq!(buffer.slice(..4)?.to_vec()?, [1; 4], "way {way} with {len}");
        }
    }

    // A kernel may read what it writes, so a launch mends nothing. The next owner starts afresh.
    let [mut buffer] = buffers(gpu);
    adder.panic(&stream, &mut buffer)?;
    adder.succeed(&stream, &mut buffer)?;
    assert_poisoned(buffer.to_vec());
    drop(buffer);
    // SAFETY: the kernel writes each element.
    let mut reused = unsafe { GpuBuffer::uninit(4)? };
    adder.succeed(&stream, &mut reused)?;
    assert_eq!(reused.to_vec()?, SUMS);
    assert_poisoned(gpu.sync());
    assert_poisoned(gpu.default_stream().sync());
    Ok(())
}

#[test]
fn each_replay_of_a_graph_has_its_own_panic() -> Result<()> {
    let device = device();
    let gpu = &device.gpu;
    let (divide, stream) = (divide_by_first::load()?, gpu.stream()?);
    let [mut divisors, mut output, mut first, mut second, mut third] = buffers(gpu);
    let graph = gpu.capture(|stream| {
        stream.fill(&mut output, 0)?;
        divide.launch(LaunchParams::new(1, 4).on(stream), (&divisors, &mut output))
    })?;
    let gate = hold_back(&stream)?;
    for (divisor, copy) in [(3, &mut first), (0, &mut second), (4, &mut third)] {
        stream.fill(&mut divisors, divisor)?;
        (0..3).try_for_each(|_| graph.replay_on(&stream))?;
        stream.copy(copy, &output)?;
    }
    drop(gate);
    assert_eq!([first.to_vec()?, third.to_vec()?, output.to_vec()?], [[4; 4], [3; 4], [3; 4]]);
    assert_eq!(panic_of(second.to_vec()).kernel, "divide_by_first");
    assert_eq!(panic_of(stream.sync()).kernel, "divide_by_first");

    // A graph with no Rust kernel passes a panic on.
    let copier = gpu.capture(|stream| stream.copy(&mut first, &second))?;
    copier.replay_on(&stream)?;
    assert_eq!(panic_of(first.to_vec()).kernel, "divide_by_first");
    Ok(())
}

#[test]
fn launches_that_panic_side_by_side_are_each_reported() -> Result<()> {
    let device = device();
    let (gpu, adder) = (&device.gpu, Adder::on(&device.gpu)?);
    let run = |_| {
        let (stream, mut outputs) = (gpu.stream()?, buffers::<20>(gpu));
        for pair in outputs.chunks_mut(2) {
            adder.panic(&stream, &mut pair[0])?;
            adder.succeed(&stream, &mut pair[1])?;
        }
        for pair in outputs.chunks(2) {
            assert_poisoned(pair[0].to_vec());
            assert_eq!(pair[1].to_vec()?, SUMS);
        }
        Ok::<_, Error>(())
    };
    std::thread::scope(|scope| {
        let threads = [0, 1, 2].map(|index| scope.spawn(move || run(index)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    gpu.sync()
}

/// There are more launches than a page has words, and than the ledger holds before it is trimmed.
#[test]
fn a_panic_is_not_lost_among_thousands_of_launches() -> Result<()> {
    let device = device();
    let (gpu, adder) = (&device.gpu, Adder::on(&device.gpu)?);
    let stream = gpu.stream()?;
    let ([mut poisoned, mut copy], mut sums) = (buffers(gpu), buffers::<2>(gpu));
    let gate = (gpu.api() == ComputeApi::Cpu).then(|| hold_back(&stream)).transpose()?;
    adder.panic(&stream, &mut poisoned)?;
    (0..4200).try_for_each(|turn| adder.succeed(&stream, &mut sums[turn % 2]))?;
    stream.copy(&mut copy, &poisoned)?;
    drop((gate, poisoned));
    (0..3000).try_for_each(|turn| adder.succeed(&stream, &mut sums[turn % 2]))?;
    assert_eq!(sums[1].to_vec()?, SUMS);
    assert_poisoned(copy.to_vec());
    gpu.sync()
}

/// Such launches share a word, but not across work that could tell them apart.
#[test]
fn a_panic_among_launches_on_the_same_buffers_poisons_only_what_follows() -> Result<()> {
    let device = device();
    let (gpu, adder) = (&device.gpu, Adder::on(&device.gpu)?);
    let (stream, other) = (gpu.stream()?, gpu.stream()?);
    let [mut output, mut early, mut late, mut beside] = buffers(gpu);
    let gate = hold_back(&stream)?;
    (0..3).try_for_each(|_| adder.succeed(&stream, &mut output))?;
    other.copy(&mut early, &output)?;
    adder.succeed(&stream, &mut output)?;
    let earlier = stream.record()?;
    adder.succeed(&stream, &mut output)?;
    adder.panic(&stream, &mut output)?;
    adder.succeed(&stream, &mut output)?;
    adder.succeed(&stream, &mut beside)?;
    stream.copy(&mut late, &output)?;
    drop(gate);
    assert_poisoned(late.to_vec());
    assert_eq!([early.to_vec()?, beside.to_vec()?], [SUMS; 2]);
    earlier.sync().and(other.sync())?;
    assert_poisoned(output.to_vec());
    assert_poisoned(stream.sync());
    gpu.sync()
}

#[test]
fn a_stream_with_a_full_queue_does_not_hold_up_another_device() -> Result<()> {
    /// What the CPU back end queues on one stream.
    const QUEUE: u32 = 1 << 16;
    let (first, second) = (Gpu::isolated_cpu()?, Gpu::isolated_cpu()?);
    let (full, free, adder) = (first.stream()?, second.stream()?, Adder::on(&second)?);
    let ([mut sums, mut filled], mut outputs) = (buffers(&first), buffers::<2>(&second));
    let (gate, opened) = mpsc::channel();
    let stuck = Adder::on(&first)?;
    drop(full.callback(move || _ = opened.recv_timeout(Duration::from_secs(60)))?);
    stuck.succeed(&full, &mut sums)?;
    let fills = AtomicU32::new(0);
    std::thread::scope(|scope| {
        let filler = scope.spawn(|| {
            (0..QUEUE + 9).try_for_each(|_| full.fill(&mut filled, fills.fetch_add(1, Relaxed)))
        });
        while fills.load(Relaxed) < QUEUE - 9 && !filler.is_finished() {
            std::thread::sleep(Duration::from_millis(10));
        }
        // These are enough to have the ledger trimmed.
        (0..5000).try_for_each(|turn| adder.succeed(&free, &mut outputs[turn % 2]))?;
        assert!(gate.send(()).is_ok(), "the launches waited until the callback gave up");
        filler.join().unwrap()
    })?;
    assert_eq!([sums.to_vec()?, outputs[1].to_vec()?], [SUMS; 2]);
    Ok(())
}

#[test]
fn a_panic_behind_a_bare_pointer_reaches_memory_outside_tracking() -> Result<()> {
    let device = device();
    let (kernel, params) = (write_and_panic::load()?, LaunchParams::new(1, 4));
    let stream = device.gpu.stream()?;
    let [mut declared, mut bare] = buffers(&device.gpu);
    let pointer = bare.as_mut_ptr();
    // SAFETY: both buffers have 4 elements, and outlive the launches.
    unsafe { kernel.launch(params.on(&stream), (&mut declared,))? };
    assert_eq!(bare.to_vec()?, [0; 4]);
    // SAFETY: the same.
    unsafe { kernel.launch(params.on(&stream), (pointer,))? };
    for buffer in [&bare, &bare, &declared] {
        assert_eq!(panic_of(buffer.to_vec()).kernel, "write_and_panic");
    }
    device.gpu.sync()
}

/// Loads a kernel that is not a Rust kernel, and reports the number that it reads unless that is 0.
fn reporting_kernel(gpu: &Gpu) -> Result<Kernel<Untyped>> {
    static HOST: [HostKernel; 1] =
        [host_kernel!("report", |_thread, code: *const u32, status: Status| {
            // SAFETY: the launch is running, and passes one number.
            unsafe {
                Some(*code).filter(|&code| code != 0).inspect(|&code| status.panic(code.into()))
            };
        })];
    // SAFETY: it has no images to disagree with.
    static BUNDLE: Bundle = unsafe { Bundle::new(&[], &HOST) };
    let text = "#include <status.h>
        __global__ void report(const unsigned* code, simt::Status status) { if (*code) status.panic(*code); }";
    let module = match gpu.api() {
        ComputeApi::Cpu => gpu.load(&BUNDLE),
        _ => gpu.compile(&Source::new("report.cu", text).header("status.h", Status::HEADER)),
    };
    Kernel::new(&module?, "report")
}

#[test]
fn a_graph_tells_a_rust_panic_from_a_report_through_a_status() -> Result<()> {
    let device = device();
    let (gpu, stream) = (&device.gpu, device.gpu.stream()?);
    let (adder, report, [mut sums, mut code]) =
        (Adder::on(gpu)?, reporting_kernel(gpu)?, buffers(gpu));
    for rust_panics in [true, false] {
        code.fill(if rust_panics { 0 } else { 7 })?;
        let graph = gpu.capture(|stream| {
            sums.fill(0)?;
            (if rust_panics { Adder::panic } else { Adder::succeed })(&adder, stream, &mut sums)?;
            let (params, message) =
                (LaunchParams::new(1, 4).on(stream), |code| format!("code {code}"));
            // SAFETY: it reads one number.
            unsafe { report.launch_with_status(params, KernelArgs::new().read(&code), message) }
        })?;
        graph.replay_on(&stream)?;
        if rust_panics {
            assert_poisoned(stream.sync());
        } else {
            let panic = panic_of(stream.sync());
            assert_eq!((&*panic.kernel, panic.message.as_deref()), ("report", Some("code 7")));
        }
    }
    Ok(())
}
