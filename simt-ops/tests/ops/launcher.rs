//! The launcher's promises: its cache, graphs, threads, and calls that allocate nothing.

use std::alloc::{GlobalAlloc, System};
use std::cell::Cell;
use std::sync::mpsc;
use std::time::Duration;

use simt::{ComputeApi, Error, Gpu, Result};
use simt_ops::{
    BinaryOp, Coverage, DType, Fusion, Input, OpLauncher, Operation, ReduceOp, UnaryOp,
};

use crate::{BENCH, Bench, in_parallel, shaped};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: std::alloc::Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_call_takes_nothing_from_the_heap() -> Result<()> {
    let Bench { gpu, ops, stream } = Bench::fresh();
    let (x, mut y) = (gpu.zeroed::<f32>(1 << 18)?, gpu.zeroed::<f32>(1 << 18)?);
    let mut calls = || -> Result<usize> {
        let before = ALLOCATIONS.get();
        let turned = shaped(&[32, 2, 64, 64]).permute(&[3, 1, 0, 2])?;
        ops.launch_affine(&stream, &mut y, &x, 2, 1)?;
        ops.launch_binary(&stream, BinaryOp::Add, &mut y, Input::new(&x, &turned), x.slice(..64)?)?;
        ops.launch_reduce_all(&stream, ReduceOp::Sum, y.slice_mut(..1)?, Input::new(&x, &turned))?;
        Ok(ALLOCATIONS.get() - before)
    };
    let least = (0..8).map(|_| calls()).collect::<Result<Vec<_>>>()?.into_iter().min().unwrap();
    // The CPU's driver is in the program too, and keeps each launch's arguments on the heap.
    // A checked one keeps the bounds of its buffers there too.
    let is_checked = std::env::var("SIMT_CHECK").is_ok_and(|value| value == "1");
    let for_each = if is_checked { 6 } else { 2 };
    assert!(least <= if gpu.api() == ComputeApi::Cpu { 3 * for_each } else { 0 }, "{least}");
    Ok(())
}

#[test]
fn making_a_launcher_waits_for_nothing_and_is_refused_in_a_capture() -> Result<()> {
    let gpu = Gpu::isolated_cpu()?;
    let (open, opened) = mpsc::channel();
    let held = gpu.default_stream().callback(move || {
        assert_eq!(opened.recv_timeout(Duration::from_secs(20)), Ok(()), "the call waited");
    })?;
    OpLauncher::new(&gpu)?;
    let _ = open.send(());
    held.wait()?;
    let captured = gpu.capture(|_| OpLauncher::new(&gpu).map(drop));
    assert!(matches!(captured, Err(Error::NotAllowed { .. })), "{captured:?}");
    Ok(())
}

#[test]
fn every_kind_of_call_can_be_captured_even_the_first() -> Result<()> {
    let Bench { gpu, ops, .. } = Bench::fresh();
    let (mut x, mut y) = (gpu.zeroed::<u32>(1 << 18)?, gpu.zeroed::<u32>(1 << 18)?);
    let (turned, mut sum) = (shaped(&[512, 512]).transpose(0, 1)?, gpu.zeroed::<i64>(1)?);
    let graph = gpu.capture(|stream| {
        ops.launch_unary(stream, UnaryOp::Sqr, &mut y, Input::new(&x, &turned))?;
        ops.launch_binary(stream, BinaryOp::Add, &mut y, Input::IN_PLACE, 1)?;
        ops.launch_reduce_all(stream, ReduceOp::Sum, &mut sum, &y)
    })?;
    assert_eq!(sum.to_vec()?, [0]);
    drop(ops);
    for value in [3, 1000] {
        x.fill(value)?;
        graph.replay()?;
        assert_eq!(sum.to_vec()?, [i64::from(value * value + 1) << 18]);
    }
    Ok(())
}

#[test]
fn captured_operations_run_side_by_side_and_can_be_updated() -> Result<()> {
    let Bench { gpu, ops, stream } = Bench::fresh();
    let (mut x, mut y) = (gpu.zeroed::<u32>(1 << 12)?, gpu.zeroed::<u32>(1 << 12)?);
    let add = |buffer: &mut simt::GpuBuffer<u32>, amount: u32| {
        ops.launch_binary(&stream, BinaryOp::Add, buffer, Input::IN_PLACE, amount)
    };
    let mut graph = gpu.capture(|stream| {
        (0..10).try_for_each(|_| add(&mut x, 1).and(add(&mut y, 2)))?;
        stream.label("last", || add(&mut x, 100))
    })?;
    assert_eq!(graph.branches(), 2);
    graph.replay()?;
    graph.update("last", || add(&mut y, 1000))?;
    graph.replay()?;
    assert_eq!([x.to_vec()?, y.to_vec()?], [[120; 1 << 12], [1040; 1 << 12]]);
    Ok(())
}

#[test]
fn long_reductions_are_independent_in_a_graph() -> Result<()> {
    let Bench { gpu, ops, .. } = &*BENCH;
    let (x, mut sums) = (gpu.buffer_from_slice(&[3; 70_000])?, gpu.zeroed::<i32>(3)?);
    let graph = gpu.capture(|stream| {
        (0..3).try_for_each(|i| {
            ops.launch_reduce_all(stream, ReduceOp::Sum, sums.slice_mut(i..=i)?, &x)
        })
    })?;
    assert_eq!(graph.branches(), 3);
    for _ in 0..2 {
        sums.fill(0)?;
        graph.replay()?;
        assert_eq!(sums.to_vec()?, [210_000; 3]);
    }
    Ok(())
}

#[test]
fn a_long_reduction_does_not_wait_for_those_of_another_stream() -> Result<()> {
    let Bench { gpu, ops, stream } = Bench::of(OpLauncher::new(&Gpu::isolated_cpu()?)?);
    let (x, other) = (gpu.buffer_from_slice(&[3; 70_000])?, gpu.stream()?);
    let (mut late, mut early) = (gpu.zeroed::<i32>(1)?, gpu.zeroed::<i32>(1)?);
    let (open, opened) = mpsc::channel();
    let held = other.callback(move || {
        assert_eq!(opened.recv_timeout(Duration::from_secs(20)), Ok(()), "the sum waited");
    })?;
    for _ in 0..20 {
        ops.launch_reduce_all(&other, ReduceOp::Sum, &mut late, &x)?;
        ops.launch_reduce_all(&stream, ReduceOp::Sum, &mut early, &x)?;
    }
    stream.sync()?;
    let _ = open.send(());
    held.wait()?;
    assert_eq!([early.to_vec()?, late.to_vec()?], [[210_000]; 2]);
    Ok(())
}

#[test]
fn a_graph_of_scattered_operations_and_fills_gives_the_result_of_program_order() -> Result<()> {
    const BUFFERS: usize = 7;
    let Bench { gpu, ops, .. } = Bench::fresh();
    // Only NVIDIA's launches start early, and it takes many blocks for one to overtake another.
    let len = if gpu.api() == ComputeApi::Cuda { 1 << 22 } else { 64 };
    let mut buffers = (0..BUFFERS).map(|_| gpu.zeroed::<u32>(len)).collect::<Result<Vec<_>>>()?;
    // Each step is its number, its output, and its input unless it is a fill.
    let steps = (1..100_u32).map(|number| {
        let bits =
            (number.wrapping_mul(2_654_435_761).rotate_left(13).wrapping_mul(40_503) >> 8) as usize;
        let (dst, distance) = (bits % BUFFERS, 1 + bits / 64 % (BUFFERS - 1));
        (number, dst, (!bits.is_multiple_of(11)).then_some((dst + distance) % BUFFERS))
    });
    let graph = gpu.capture(|stream| {
        steps.clone().try_for_each(|(number, dst, src)| {
            let Some(src) = src else { return stream.fill(&mut buffers[dst], 1000 * number) };
            let [dst, src] = buffers.get_disjoint_mut([dst, src]).unwrap();
            ops.launch_binary(stream, BinaryOp::Add, dst, &*src, number)
        })
    })?;
    assert!(graph.branches() > 1);
    let mut model = [0; BUFFERS];
    for _ in 0..2 {
        graph.replay()?;
        for (number, dst, src) in steps.clone() {
            model[dst] = src.map_or(1000 * number, |src| model[src] + number);
        }
        for (buffer, expected) in buffers.iter().zip(model) {
            assert!(buffer.to_vec()? == vec![expected; len]);
        }
    }
    Ok(())
}

#[test]
fn threads_and_streams_share_one_launcher() {
    let Bench { gpu, ops, .. } = Bench::fresh();
    in_parallel(&[1, 2, 3, 4], |value| {
        let (stream, x) =
            (gpu.stream().unwrap(), gpu.buffer_from_slice(&vec![value; 70_000]).unwrap());
        let mut sums = gpu.zeroed::<i32>(5).unwrap();
        for index in 0..5 {
            ops.launch_reduce_all(
                &stream,
                ReduceOp::Sum,
                sums.slice_mut(index..=index).unwrap(),
                &x,
            )
            .unwrap();
        }
        assert_eq!(sums.to_vec().unwrap(), [value * 70_000; 5]);
    });
    assert_eq!(ops.cached_kernels().len(), usize::from(gpu.api() != ComputeApi::Cpu));
}

#[test]
fn equal_steps_are_one_operation() -> Result<()> {
    let fusion = Fusion::new();
    let [a, b] = fusion.inputs(DType::F32);
    let _unused = a.exp();
    assert_eq!(Operation::fused(a + b)?, Operation::binary(BinaryOp::Add, DType::F32)?);
    assert_ne!(Operation::fused(b + a)?, Operation::binary(BinaryOp::Add, DType::F32)?);
    assert_eq!(Operation::fused((a * b + 1.0).gelu_erf())?.to_string(), "mul_add_gelu_erf_f32");
    assert_eq!(Operation::cast(DType::U8, DType::BF16)?.to_string(), "cast_u8_to_bf16");
    Ok(())
}

#[test]
fn a_warm_launcher_compiles_nothing_more() -> Result<()> {
    let Bench { gpu, ops, stream } = Bench::fresh();
    let (neg, abs) =
        (Operation::unary(UnaryOp::Neg, DType::I32)?, Operation::unary(UnaryOp::Abs, DType::I32)?);
    ops.warm(&[neg, neg], Coverage::AnyLayout)?;
    ops.warm(&[abs], Coverage::Contiguous)?;
    let warmed = ops.clone().cached_kernels();
    let count = |operation| warmed.iter().filter(|kernel| kernel.operation == operation).count();
    assert_eq!(
        [count(neg), count(abs)],
        if gpu.api() == ComputeApi::Cpu { [0, 0] } else { [7, 1] }
    );

    let (x, mut y) = (gpu.buffer_from_slice(&[1, 2, 3])?, gpu.zeroed::<i32>(2)?);
    ops.launch_unary(&stream, UnaryOp::Neg, &mut y, x.slice(1..)?)?;
    ops.launch_unary(&stream, UnaryOp::Abs, &mut y, Input::IN_PLACE)?;
    assert_eq!((y.to_vec()?, ops.cached_kernels()), (vec![2, 3], warmed));
    Ok(())
}

#[test]
fn fifteen_inputs_and_pinned_memory_work() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let fusion = Fusion::new();
    let sum = fusion.inputs::<15>(DType::U32).into_iter().reduce(|sum, x| sum * 2 + x).unwrap();
    let (bits, column) = (gpu.buffer_from_slice(&[0_u32, 1])?, shaped(&[2, 1]));
    let mut inputs = [Input::from(&bits); 15];
    (inputs[0], inputs[14]) = (1.into(), Input::new(&bits, &column));
    let mut output = gpu.pinned_zeroed::<u32>(4)?;
    ops.launch(stream, Operation::fused(sum)?, &mut output, &inputs)?;
    assert_eq!(*output.read()?, [0x4000, 0x7ffe, 0x4001, 0x7fff]);
    Ok(())
}
