//! The GPU's C++, on a machine with no GPU: compiled by NVRTC and hiprtc, and run as host code.

use std::time::Duration;

use simt::{ComputeApi, Gpu, GpuModule, PhysicalGpu, Source};
use simt_compile::{Compiler, Goal, compile};
use simt_ops::{
    BinaryOp, Coverage, DType, Fusion, Input, OpLauncher, Operation, Output, ReduceOp, UnaryOp,
    source,
};
use simt_test_support::{Tool, is_child, run, this_test};

use crate::layouts::{
    check_difference, check_reduction, chosen_cases, for_random_cases, mixed_difference,
};
use crate::{Bench, large, reductions, shaped, values};

/// A launcher that runs these operations' C++ on the CPU, with its module.
fn on_host_code(operations: &[Operation], coverage: Coverage) -> (Bench, GpuModule) {
    let cpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0).unwrap()).unwrap();
    let module = cpu.compile(&source(operations, coverage).option("-O0")).unwrap();
    // SAFETY: the module is that source's, and optimisation does not change its meaning.
    (Bench::of(unsafe { OpLauncher::with_module(&module) }.unwrap()), module)
}

/// Fails unless `check` uses every kernel, and so was not interpreted instead.
fn as_host_code(operations: &[Operation], coverage: Coverage, check: impl Fn(&Bench)) {
    let (bench, module) = on_host_code(operations, coverage);
    check(&bench);
    let used = bench.ops.cached_kernels();
    for kernel in module.kernels() {
        assert!(
            used.iter().any(|used| used.name == kernel.name && used.is_precompiled),
            "{kernel:?}"
        );
    }
}

#[test]
fn each_kernel_is_right_as_host_code() {
    let (difference, dtypes) =
        (Operation::binary(BinaryOp::Sub, DType::U8).unwrap(), [DType::U8, DType::I64]);
    let sum = Operation::reduce(ReduceOp::Sum, dtypes[0], dtypes[1]).unwrap();
    as_host_code(&[difference, sum], Coverage::Fastest, |bench| {
        let check = |shape: &[usize], cuts: &_| {
            check_difference(bench, difference, shape, cuts);
            check_reduction(bench, ReduceOp::Sum, dtypes, shape, cuts);
        };
        chosen_cases().iter().for_each(|(shape, cuts)| check(shape, cuts));
        for_random_cases(30, check);
        reductions::check_long_axes(bench, dtypes);
        reductions::check_sum_of_a_scalar(bench).unwrap();
        large::check_distant_rows(bench).unwrap();
    });
}

#[test]
fn a_bundle_for_any_layout_stands_in_for_the_kernels_that_it_leaves_out() {
    let difference = Operation::binary(BinaryOp::Sub, DType::U8).unwrap();
    as_host_code(&[difference], Coverage::AnyLayout, |bench| {
        for (shape, cuts) in chosen_cases() {
            check_difference(bench, difference, &shape, &cuts);
        }
        large::check_distant_rows(bench).unwrap();
        assert!(bench.has_used("scalar"));
    });
}

#[test]
fn unaligned_bytes_are_read_within_their_buffer_and_with_no_race() -> simt::Result<()> {
    let negation = Operation::unary(UnaryOp::Neg, DType::U8)?;
    let gpu = Gpu::checked_cpu()?;
    let module = gpu.compile(&source(&[negation], Coverage::AnyLayout).option("-O0"))?;
    // SAFETY: the module is that source's, and optimisation does not change its meaning.
    let Bench { ops, stream, .. } = Bench::of(unsafe { OpLauncher::with_module(&module) }?);
    let values = Vec::from_iter((0..=255).cycle().take(8 * 67));
    let (x, mut y) = (gpu.buffer_from_slice(&values)?, gpu.zeroed::<u8>(8 * 67)?);
    // The first run starts within a word, and the last ends within one.
    ops.launch_unary(&stream, UnaryOp::Neg, y.slice_mut(..64)?, x.slice(1..65)?)?;
    // Here each run's neighbours are written by other threads.
    let rows = shaped(&[8, 67]).narrow(1, 0..64)?;
    ops.launch_unary(&stream, UnaryOp::Neg, Output::new(&mut y, &rows), Input::IN_PLACE)?;
    assert_eq!(y.to_vec()?[..64], values[1..65]);
    Ok(())
}

#[test]
fn tiles_and_bands_are_read_within_their_buffer_and_with_no_race() -> simt::Result<()> {
    let (difference, dtypes) =
        (Operation::binary(BinaryOp::Sub, DType::U8)?, [DType::U8, DType::U32]);
    let sum = Operation::reduce(ReduceOp::Sum, dtypes[0], dtypes[1])?;
    let module = Gpu::checked_cpu()?
        .compile(&source(&[difference, sum], Coverage::Fastest).option("-O0"))?;
    // SAFETY: the module is that source's, and optimisation does not change its meaning.
    let bench = Bench::of(unsafe { OpLauncher::with_module(&module) }?);
    for (shape, cuts) in chosen_cases() {
        check_difference(&bench, difference, &shape, &cuts);
        check_reduction(&bench, ReduceOp::Sum, dtypes, &shape, &cuts);
    }
    reductions::check_long_axes(&bench, dtypes);
    Ok(())
}

#[test]
fn sums_of_words_are_right_as_host_code() {
    let sum = Operation::reduce(ReduceOp::Sum, DType::I32, DType::I32).unwrap();
    let bench = on_host_code(&[sum], Coverage::AnyLayout).0;
    reductions::check_wrapping_sums(&bench).unwrap();
    for variant in ["rows", "rows_unaligned", "columns", "columns_unaligned"] {
        assert!(bench.has_used(variant), "{variant}");
    }
}

#[test]
fn an_unused_input_is_left_out_as_host_code() {
    let sum = reductions::sum_of_squares_beside_an_unused_input().unwrap();
    let bench = on_host_code(&[sum], Coverage::AnyLayout).0;
    reductions::check_unused_input(&bench).unwrap();
    assert!(!bench.ops.cached_kernels().is_empty());
}

#[test]
fn long_expressions_are_right_as_host_code() {
    const ROUNDS: [usize; 2] = [30, 400];
    as_host_code(&ROUNDS.map(values::long_expression), Coverage::Contiguous, |bench| {
        ROUNDS.into_iter().for_each(|rounds| values::check_long_expression(bench, rounds));
    });
}

#[test]
fn each_function_is_right_as_host_code() {
    use DType::{BF16, F16, F32, F64, I32, I64, U8, U32};
    use UnaryOp::{Abs, GeluErf, GeluTanh, Neg, Sigmoid, Sign};
    let others = [
        (GeluErf, F16),
        (GeluTanh, BF16),
        (Sigmoid, F16),
        (GeluErf, F64),
        (Abs, I64),
        (Neg, U8),
        (Sign, I32),
    ];
    let unary = Vec::from_iter(UnaryOp::ALL.iter().map(|&op| (op, F32)).chain(others));
    let binary = Vec::from_iter(
        BinaryOp::ALL.iter().flat_map(|&op| [(op, F32), (op, I32)]).chain([(BinaryOp::Pow, BF16)]),
    );
    let casts = [(F64, F16), (I64, BF16), (F32, I64), (F16, U8), (I32, U32), (U32, F32)];

    let mut operations = Vec::from(casts.map(|(from, to)| Operation::cast(from, to).unwrap()));
    operations.extend(unary.iter().map(|&(op, dtype)| Operation::unary(op, dtype).unwrap()));
    operations.extend(binary.iter().map(|&(op, dtype)| Operation::binary(op, dtype).unwrap()));
    as_host_code(&operations, Coverage::Contiguous, |bench| {
        unary.iter().for_each(|&(op, dtype)| values::check_unary(bench, op, dtype));
        binary.iter().for_each(|&(op, dtype)| values::check_binary(bench, op, dtype));
        casts.iter().for_each(|&(from, to)| values::check_cast(bench, from, to));
    });
}

/// One expression that has every function of every type, and every cast.
fn everything() -> Operation {
    let fusion = Fusion::new();
    let inputs = Vec::from_iter(DType::ALL.iter().map(|&dtype| fusion.input(dtype)));
    let scalar = fusion.scalar(DType::F16);
    let of_each_type = DType::ALL.iter().map(|&dtype| {
        let x = inputs.iter().fold(scalar.cast(dtype), |sum, x| sum + x.cast(dtype));
        let unary =
            UnaryOp::ALL.iter().filter(|op| op.supports(dtype)).fold(x, |y, &op| y.unary(op));
        BinaryOp::ALL
            .iter()
            .fold(unary, |y, &op| y.binary(op, x))
            .lt(x)
            .select(unary, 1)
            .cast(DType::F64)
    });
    Operation::fused(of_each_type.reduce(|a, b| a + b).unwrap()).unwrap()
}

/// Compiles in a child, which alone is told where the compiler is.
fn check_compiler(tool: Tool, [variable, file]: [&str; 2], compiler: &dyn Compiler, target: &str) {
    if !is_child() {
        let Some(folder) = tool.find() else { return };
        run(this_test().env(variable, folder.join(file)), Duration::from_secs(600)).success();
        return;
    }
    let layouts = [
        mixed_difference(),
        Operation::reduce(ReduceOp::Max, DType::F32, DType::BF16).unwrap(),
        Operation::reduce(ReduceOp::Sum, DType::I32, DType::I32).unwrap(),
    ];
    let primitives = [
        Operation::scan(ReduceOp::Sum, DType::F32, DType::F32),
        Operation::compact(DType::U32),
        Operation::top_k(DType::BF16, DType::I64),
    ];
    let tensors = [
        Operation::softmax(DType::BF16),
        Operation::layer_norm(DType::BF16),
        Operation::argmax(DType::F32),
        Ok(Operation::gather()),
        Operation::scatter_add(DType::F16),
        Operation::normal(DType::F32),
    ];
    let sources: [(Source, _); 5] = [
        (source(&tensors.map(Result::unwrap), Coverage::AnyLayout), 19),
        (source(&primitives.map(Result::unwrap), Coverage::AnyLayout), 8),
        (source(&[everything()], Coverage::Contiguous), 1),
        (source(&layouts, Coverage::Fastest), 19),
        (source(&layouts[..1], Coverage::AnyLayout), 5),
    ];
    for (source, count) in sources {
        let output = compile(compiler, &source, Goal { target, driver: None }).unwrap();
        assert_eq!(output.log, "");
        assert_eq!(simt::inspect(&output.code).unwrap()[0].kernels.len(), count);
        // A parameter that is copied to the stack halves a kernel's speed.
        assert!(count == 1 || !output.code.windows(6).any(|text| text == b".local"));
    }

    // If each sine were inlined, this would be megabytes of code, and take minutes.
    let fusion = Fusion::new();
    let sines = (1..4096).fold(fusion.input(DType::F32), |x, _| x.sin());
    let source = source(&[Operation::fused(sines).unwrap()], Coverage::Contiguous);
    let bytes = compile(compiler, &source, Goal { target, driver: None }).unwrap().code.len();
    assert!(bytes < 2 << 20, "{bytes}");
}

#[test]
fn nvrtc_compiles_it() {
    let library = ["SIMT_NVRTC_LIBRARY", "lib/libnvrtc.so.12"];
    check_compiler(
        Tool::Cuda12,
        library,
        simt_compile::compiler(simt::ComputeApi::Cuda),
        "compute_80",
    );
}

#[test]
fn hiprtc_compiles_it() {
    let library = ["SIMT_HIPRTC_LIBRARY", "lib/libhiprtc.so.6"];
    check_compiler(Tool::Rocm6, library, simt_compile::compiler(simt::ComputeApi::Hip), "gfx90a");
}
