//! The model's safe kernels beside their twins in C++: they compute the same, and are shorter.

use simt::{Gpu, GpuBuffer, Kernel, KernelArgs, LaunchParams, Result, Source, Untyped};
use simt_test_rust_kernels::model::*;

const RUST: &str = include_str!("../../src/model.rs");
const CPP: &str = include_str!("twins.cu");

/// Returns the paragraph that defines a function, without its comments and spaces.
fn code_of(source: &str, name: &str) -> String {
    let defines = |line: &str| !line.starts_with([' ', '/']) && line.contains(&format!("{name}("));
    let paragraph = source.split("\n\n").find(|text| text.lines().any(defines)).unwrap();
    paragraph
        .lines()
        .filter(|line| !line.starts_with("//"))
        .flat_map(str::split_whitespace)
        .collect()
}

/// Returns the length of a twin, with the reductions that it calls.
fn twin_len(name: &str) -> usize {
    let mut code = code_of(CPP, name);
    for helper in ["block_reduce", "warp_reduce"] {
        if code.contains(helper) {
            code += &code_of(CPP, helper);
        }
    }
    code.len()
}

#[test]
fn each_safe_kernel_is_shorter_than_its_twin() {
    let names = [
        "layer_norm",
        "softmax",
        "argmax",
        "append_kv",
        "transpose",
        "matmul",
        "histogram",
        "attention",
    ];
    let lengths = names.map(|name| (name, code_of(RUST, name).len(), twin_len(name)));
    assert!(lengths.iter().all(|(_, rust, cpp)| rust < cpp), "{lengths:?}");
}

fn args<'a>() -> KernelArgs<'a> {
    KernelArgs::new()
}

#[test]
fn each_safe_kernel_computes_what_its_twin_does() -> Result<()> {
    let gpu = Gpu::isolated_cpu()?;
    let (_scope, module) = (gpu.lock()?, gpu.compile(&Source::new("twins.cu", CPP))?);
    let twin = |name, params, args: &KernelArgs<'_>| {
        // SAFETY: each call below gives the sizes of its buffers, and a grid that covers them.
        unsafe { Kernel::<Untyped>::new(&module, name)?.launch(params, args) }
    };
    let numbers = Vec::from_iter((0..40 * 60).map(|i| (i * 7919 % 1009) as f32 / 500.0 - 1.0));
    let (x, pos) = (GpuBuffer::from_slice(&numbers)?, GpuBuffer::from_slice(&[7_u32])?);
    let weights = x.slice(..60)?;
    type Launch<'a> = &'a dyn Fn(&mut GpuBuffer<f32>) -> Result<()>;
    let compare = |len, rust: Launch<'_>, cpp: Launch<'_>| -> Result<()> {
        let (mut ours, mut theirs) = (GpuBuffer::zeroed(len)?, GpuBuffer::zeroed(len)?);
        rust(&mut ours).and_then(|()| cpp(&mut theirs))?;
        let (ours, theirs) = (ours.to_vec()?, theirs.to_vec()?);
        assert!(ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-4), "{ours:?} {theirs:?}");
        Ok(())
    };

    let rows = LaunchParams::new(40, 64);
    compare(2400, &|y| layer_norm::load()?.launch(rows, (&x, weights, weights, (y, 60))), &|y| {
        twin("layer_norm", rows, args().read(&x).read(weights).read(weights).write(y).value(60))
    })?;
    compare(2400, &|y| safe_softmax::load()?.launch(rows, (&x, (y, 60))), &|y| {
        twin("softmax", rows, args().read(&x).write(y).value(40).value(60))
    })?;
    compare(2000, &|y| append_kv::load()?.launch(rows, (&pos, (&x, 60), y)), &|y| {
        twin("append_kv", rows, args().read(&pos).read(&x).value(40).value(60).write(y))
    })?;
    let tiles = LaunchParams::new((2, 2), (32, 8));
    compare(2400, &|y| safe_transpose::load()?.launch(tiles, ((&x, 60), (y, 40))), &|y| {
        twin("transpose", tiles, args().read(&x).write(y).value(40).value(60))
    })?;
    let tiles = LaunchParams::new((3, 3), (16, 16));
    compare(1600, &|y| safe_matmul::load()?.launch(tiles, ((&x, 60), (&x, 40), (y, 40))), &|y| {
        twin("matmul", tiles, args().read(&x).read(&x).write(y).value(40).value(60).value(40))
    })?;
    let heads = LaunchParams::new(3, 64).with_shared_mem(80);
    compare(
        60,
        &|y| attention::load()?.launch(heads, (&pos, weights, (&x, 120), (y, 20))),
        &|y| {
            twin(
                "attention",
                heads,
                args().read(&pos).read(weights).read(&x).write(y).value(60).value(20),
            )
        },
    )?;

    let counts = || GpuBuffer::<u32>::zeroed(256);
    let (mut ours, mut theirs, block) = (counts()?, counts()?, LaunchParams::new(1, 64));
    let bytes = GpuBuffer::from_slice(bytemuck::cast_slice::<_, u8>(&numbers))?;
    safe_histogram::load()?.launch(rows, (&bytes, &mut ours))?;
    twin("histogram", rows, args().read(&bytes).value(9600).write(&mut theirs))?;
    let mut pos = counts()?;
    argmax::load()?.launch(block, (3, &x, &mut counts()?, &mut ours))?;
    twin("argmax", block, args().value(3).read(&x).value(2400).write(&mut pos).write(&mut theirs))?;
    assert_eq!(ours.to_vec()?, theirs.to_vec()?);
    Ok(())
}
