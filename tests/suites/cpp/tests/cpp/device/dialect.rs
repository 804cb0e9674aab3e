//! Each item of the portable dialect.

use std::f64::consts::PI;

use simt::{ComputeApi, GpuModule, Kernel, LaunchParams, Result, Source};
use simt_test_cpp::dialect::{self as kernels, F32x4, Totals, U8x2};
use simt_test_cpp::{bare, sources};
use simt_test_support::{is_child, run, this_test};

use super::{GPU, assert_close, self_check, upload};
use crate::support::LIMIT;

fn modules() -> Vec<GpuModule> {
    super::modules(sources::dialect(), &kernels::BUNDLE)
}

#[test]
fn thread_indices() -> Result<()> {
    let positions =
        |(x, y, z): (u32, u32, u32)| (0..x * y * z).map(move |i| [i % x, i / x % y, i / x / y]);
    let (blocks, threads) = ((2, 3, 4), (5, 3, 2));
    let expected: Vec<_> = positions(blocks)
        .flat_map(|block| positions(threads).flat_map(move |thread| [thread, block]))
        .collect();
    for module in modules() {
        let mut out = GPU.zeroed(expected.len())?;
        // SAFETY: each thread has two elements.
        unsafe {
            kernels::indices(&module)?.launch(LaunchParams::new(blocks, threads), (&mut out,))?
        };
        assert_eq!(out.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn static_and_dynamic_shared_memory() -> Result<()> {
    modules().iter().try_for_each(|module| self_check(kernels::shared_memory(module)?, 128, 1, 2))
}

#[test]
fn barriers() -> Result<()> {
    modules().iter().try_for_each(|module| self_check(kernels::barriers(module)?, 128, 1, 4))
}

#[test]
fn fences() -> Result<()> {
    for module in modules() {
        let (mut parts, mut finished, mut total) = (GPU.zeroed(200)?, upload(&[0]), upload(&[0]));
        // SAFETY: each block has a part.
        unsafe {
            kernels::fences(&module)?
                .launch(LaunchParams::new(200, 1), (&mut parts, &mut finished, &mut total))?
        };
        assert_eq!(total.to_vec()?, [200 * 201 / 2]);
    }
    Ok(())
}

#[test]
fn shuffles_and_votes() -> Result<()> {
    modules().iter().try_for_each(|module| self_check(kernels::warps(module)?, 128, 32, 16))
}

#[test]
fn atomics() -> Result<()> {
    const THREADS: i32 = 3 * 70;
    for module in modules() {
        let (mut totals, mut olds) = (
            upload(&[Totals { all_bits: 0xfff, ..Totals::default() }]),
            GPU.zeroed(THREADS as usize)?,
        );
        // SAFETY: each thread has one of the old values.
        unsafe {
            kernels::atomics(&module)?.launch(LaunchParams::new(3, 70), (&mut totals, &mut olds))?
        };
        let totals = totals.to_vec()?[0];
        let expected = Totals {
            add: (0..THREADS).sum(),
            sub: -2 * THREADS,
            least: 6 - THREADS,
            most: THREADS - 6,
            all_bits: 0xf00,
            any_bits: 0xff,
            odd_bits: (0..THREADS).fold(0, |bits, i| bits ^ (i * i)),
            swapped: totals.swapped,
            up: 10,
            down: 90,
            by_cas: 630,
            real: 105.0,
            precise: 52.5,
            wide: 210 << 33,
            widest: 209 << 40,
        };
        assert_eq!(totals, expected);
        let mut exchanged = [olds.to_vec()?, vec![totals.swapped]].concat();
        exchanged.sort_unstable();
        assert_eq!(exchanged, Vec::from_iter(0..=THREADS));
    }
    Ok(())
}

#[test]
fn the_math_library() -> Result<()> {
    let (x, y) = (0.375_f64, 2.5_f64);
    #[rustfmt::skip]
    let expected = [
        x.sqrt(), 1.0 / x.sqrt(), x.cbrt(), x.exp(), x.exp2(), 10_f64.powf(x), x.exp_m1(), x.ln(),
        x.log2(), x.log10(), x.ln_1p(), x.sin(), x.cos(), x.tan(), (PI * x).sin(), (PI * x).cos(),
        x.asin(), x.acos(), x.atan(), x.sinh(), x.cosh(), x.tanh(), x.asinh(), y.acosh(),
        x.atanh(), 2.0, 3.0, -2.0, 3.0, 2.0, x,
        x.powf(y), x.atan2(y), x.hypot(y), y % x, x, y,
        y - x, -x, x * y + x, 8.0 * x,
    ];
    for module in modules() {
        let (mut floats, mut doubles) =
            (GPU.zeroed::<f32>(expected.len())?, GPU.zeroed::<f64>(expected.len())?);
        // SAFETY: each writes as many results as are expected.
        unsafe {
            kernels::math_float(&module)?
                .launch(LaunchParams::new(1, 1), (x as f32, y as f32, &mut floats))?;
            kernels::math_double(&module)?.launch(LaunchParams::new(1, 1), (x, y, &mut doubles))?;
        }
        assert_close(floats.to_vec()?, &expected, 1e-6);
        assert_close(doubles.to_vec()?, &expected, 1e-14);
        self_check(kernels::special_math(&module)?, 1, 1, 14)?;
    }
    Ok(())
}

#[test]
fn intrinsics() -> Result<()> {
    modules().iter().try_for_each(|module| self_check(kernels::intrinsics(module)?, 1, 1, 19))
}

#[test]
fn vector_types() -> Result<()> {
    for module in modules() {
        let (input, mut output) = (upload(&[[1.0, 2.0, 3.0, 4.0], [5.0; 4]]), GPU.zeroed(2)?);
        let args = (U8x2([100, 200]), F32x4([10.0, 20.0, 30.0, 40.0]), &input, &mut output);
        // SAFETY: each thread has an element.
        unsafe { kernels::vectors(&module)?.launch(LaunchParams::new(1, 2), args)? };
        assert_eq!(output.to_vec()?, [[111.0, 222.0, 33.0, 44.0], [115.0, 225.0, 35.0, 45.0]]);
    }
    Ok(())
}

#[test]
fn constant_and_device_globals() -> Result<()> {
    for module in modules() {
        let mut out = GPU.zeroed(4)?;
        for weights in [[1.0_f32, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]] {
            // SAFETY: each thread has an element and a weight.
            unsafe { kernels::globals(&module)?.launch(LaunchParams::new(1, 4), (&mut out,))? };
            assert_eq!(out.to_vec()?, weights);
            module.global("weights")?.upload(&weights.map(|weight| weight + 4.0))?;
        }
        assert_eq!(module.global::<i32>("launches")?.to_vec()?, [12]);
    }
    Ok(())
}

#[test]
fn launch_bounds() -> Result<()> {
    for module in modules() {
        let (bounded, mut count) = (kernels::bounded(&module)?, upload(&[0]));
        // SAFETY: it writes one element.
        let mut launch =
            |threads| unsafe { bounded.launch(LaunchParams::new(1, threads), (&mut count,)) };
        launch(64)?;
        assert!(launch(65).unwrap_err().to_string().contains("this kernel's limit is 64"));
        assert_eq!(count.to_vec()?, [64]);
    }
    Ok(())
}

#[test]
fn templates_and_mangled_names() -> Result<()> {
    for module in modules() {
        let (mut floats, mut ints, mut wide) = (upload(&[1.5]), upload(&[7]), upload(&[0_i64]));
        let one = LaunchParams::new(1, 1);
        // SAFETY: each touches one element.
        unsafe {
            kernels::scale_float_3(&module)?.launch(one, (&mut floats,))?;
            kernels::scale_int_neg_2(&module)?.launch(one, (&mut ints,))?;
            kernels::inner_mangled(&module)?.launch(one, (-1_i8, true, &mut wide))?;
        }
        assert_eq!(
            (floats.to_vec()?, ints.to_vec()?, wide.to_vec()?),
            (vec![4.5], vec![-14], vec![-2])
        );
        assert_eq!(module.lowered_name("scale<float, 3>"), Some("_Z5scaleIfLi3EEvPT_"));
    }
    Ok(())
}

#[test]
fn a_source_may_declare_standard_names_and_use_its_vendors_assembly() -> Result<()> {
    for module in super::modules(sources::bare(), &bare::BUNDLE) {
        self_check(bare::own_types(&module)?, 1, 1, 3)?;
        self_check(bare::assembly(&module)?, 1, 1, 1)?;
        assert!(!module.log().contains("redefin"), "{}", module.log());
    }
    Ok(())
}

/// In a child, because a failed assertion spoils the device, and ROCm before 7 aborts.
#[test]
fn printf_and_assert() -> Result<()> {
    if is_child() && std::env::var_os("PRINTS").is_some() {
        let print = kernels::print(&modules()[0])?;
        let launch = |value| {
            // SAFETY: it touches no memory.
            unsafe { print.launch(LaunchParams::new(1, 1), (value,)) }.and_then(|()| GPU.sync())
        };
        launch(7)?;
        println!("after the wait");
        return launch(13);
    }
    let child = run(this_test().env("PRINTS", "1"), LIMIT);
    let printed = "value 7 of print is 1.75, 1099511627776\nafter the wait\n";
    assert!(child.stdout.contains(printed), "{child}");
    assert!(!child.status.success() && !child.stdout.contains("value 13"), "{child}");
    assert!(child.stderr.contains("value != 13") && child.stderr.contains("dialect.cu"), "{child}");
    assert!(GPU.api() == ComputeApi::Hip || child.status.code().is_some(), "{child}");
    Ok(())
}

#[test]
fn in_a_graph_a_kernel_that_starts_early_waits_where_it_says() -> Result<()> {
    let text = r#"extern "C" __global__ void step(const int* from, int* to) {
        cudaTriggerProgrammaticLaunchCompletion();
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        cudaGridDependencySynchronize();
        to[i] = from[127 - i] + 1;
    }"#;
    let step =
        Kernel::<(*const i32, *mut i32)>::new(&GPU.compile(&Source::new("k.cu", text))?, "step")?;
    // SAFETY: the kernel touches no memory before it has waited.
    let step = unsafe { step.with_dependent_launch() };
    let (buffers, params) = ([upload(&[0; 128]), upload(&[0; 128])], LaunchParams::new(2, 64));
    // SAFETY: each buffer has an element for each thread.
    let launch = |i: usize| unsafe { step.launch(params, (&buffers[i % 2], &buffers[1 - i % 2])) };
    GPU.capture(|_| (0..50).try_for_each(launch))?.replay()?;
    assert_eq!(buffers[0].to_vec()?, [50; 128]);
    Ok(())
}
