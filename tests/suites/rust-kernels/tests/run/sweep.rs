//! Every function of the device API on corner cases, against the answers of an NVIDIA card.

use simt::{ComputeApi, GpuBuffer, LaunchParams, Result};
use simt_kernel::math;
use simt_test_rust_kernels::sweep::{GROUPS, sweep};
use simt_test_support::sweep::{Bound, Inputs, Sweep};

use crate::device;

/// For each thread, the bits of each of a group's expressions. The threads fill blocks of 64.
fn results(group: usize, arguments: &[[u64; 4]]) -> Result<Vec<Vec<u64>>> {
    let (threads, count) = (arguments.len(), GROUPS[group].functions.len());
    let (mut cells, mut out) = (GpuBuffer::zeroed(threads)?, GpuBuffer::zeroed(threads * count)?);
    let args =
        (group, &GpuBuffer::from_slice(arguments.as_flattened())?, &mut cells, (&mut out, count));
    // SAFETY: each of a block's 64 threads has its own word of shared memory.
    unsafe { sweep::load()?.launch(LaunchParams::new(threads as u32 / 64, 64), args)? };
    Ok(out.to_vec()?.chunks(count).map(Vec::from).collect())
}

#[test]
fn every_function_gives_the_recorded_answers_on_corner_cases() -> Result<()> {
    let device = device();
    let mut answers = Sweep::new("rust.txt", include_str!("../../sweep/rust.txt"));
    for (index, group) in GROUPS.iter().enumerate() {
        let types = Vec::from_iter(group.types.iter().map(|name| name.parse().unwrap()));
        let inputs = if group.is_for_warps { Inputs::lanes(types[0]) } else { Inputs::new(&types) };
        let out = results(index, &inputs.for_threads(inputs.cases().next_multiple_of(64)))?;
        let mut result_types = Vec::new();
        (group.result_types)(&mut |name| result_types.push(name.parse().unwrap()));
        for (at, &(text, ulps, absolute)) in group.functions.iter().enumerate() {
            // `stringify!` breaks long lines.
            let function = Vec::from_iter(text.split_whitespace()).join(" ");
            let results = Vec::from_iter(out.iter().take(inputs.cases()).map(|own| own[at]));
            answers.add(&function, &inputs, (result_types[at], &results), |_| Bound {
                ulps,
                absolute,
            });
        }
    }
    answers.finish(&device.gpu.properties().name);
    Ok(())
}

#[test]
fn the_remainder_of_any_floats_is_the_hosts() -> Result<()> {
    let _device = device();
    let bits =
        |i: u64| (i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 7).wrapping_mul(0xd6e8_feb8_6659_fd93);
    // Every other divisor is subnormal as an `f64`, or as an `f32`, or near the dividend.
    let divisor = |i: u64| match i % 8 {
        0 => bits(!i) >> 20,
        2 => bits(!i) & !0x7f80_0000,
        4 | 6 => bits(i) ^ bits(!i) & 0x00ff_ffff_07ff_ffff,
        _ => bits(!i),
    };
    let arguments = Vec::from_iter((0..512).map(|i| [bits(i), divisor(i), 0, 0]));
    macro_rules! check {
        ($($float:ident),*) => {$(
            let group = GROUPS.iter().position(|group| group.types == [stringify!($float); 2]).unwrap();
            let at = GROUPS[group].functions.iter().position(|(text, ..)| *text == "x % y").unwrap();
            for (own, results) in arguments.iter().zip(results(group, &arguments)?) {
                let [x, y, found] = [own[0], own[1], results[at]].map(|bits| $float::from_bits(bits as _));
                assert_eq!(format!("{found:e}"), format!("{:e}", x % y), "{x:e} % {y:e}");
            }
        )*};
    }
    check!(f32, f64);
    Ok(())
}

#[test]
fn functions_of_f32_keep_their_bounds_between_the_corners() -> Result<()> {
    type Exact = fn(f64, f64) -> f64;
    const EXACT: [(&str, Exact); 24] = [
        ("x.exp()", |x, _| x.exp()),
        ("x.exp2()", |x, _| x.exp2()),
        ("x.exp_m1()", |x, _| x.exp_m1()),
        ("x.ln()", |x, _| x.ln()),
        ("x.ln_1p()", |x, _| x.ln_1p()),
        ("x.log2()", |x, _| x.log2()),
        ("x.log10()", |x, _| x.log10()),
        ("x.sin()", |x, _| x.sin()),
        ("x.cos()", |x, _| x.cos()),
        ("x.tan()", |x, _| x.tan()),
        ("x.asin()", |x, _| x.asin()),
        ("x.acos()", |x, _| x.acos()),
        ("x.atan()", |x, _| x.atan()),
        ("x.sinh()", |x, _| x.sinh()),
        ("x.cosh()", |x, _| x.cosh()),
        ("x.tanh()", |x, _| x.tanh()),
        ("x.cbrt()", |x, _| x.cbrt()),
        ("x.round()", |x, _| x.round()),
        ("math::erf(x)", |x, _| math::erf(x)),
        ("Float::asinh(x)", |x, _| math::Float::asinh(x)),
        ("Float::acosh(x)", |x, _| math::Float::acosh(x)),
        ("Float::atanh(x)", |x, _| math::Float::atanh(x)),
        ("x.hypot(y)", f64::hypot),
        ("x.powf(y)", f64::powf),
    ];
    let device = device();
    // An interpreted card is slow.
    let count = if device.gpu.api() == ComputeApi::Cuda { 1 << 17 } else { 512 };
    // Half are of any size, and half from 1/64 to 256. Each power stays near the range of floats.
    let cases = Vec::from_iter((1..=count).map(|i: u32| {
        let bits = i.wrapping_mul(0x9e37_79b9);
        let x = f32::from_bits(if i.is_multiple_of(2) {
            bits
        } else {
            (bits & 1 << 31) + 0x3c80_0000 + bits % 0x0700_0000
        });
        [x, ((i % 201) as f32 - 100.5) / x.abs().ln()]
    }));
    let arguments =
        Vec::from_iter(cases.iter().map(|[x, y]| [x.to_bits().into(), y.to_bits().into(), 0, 0]));
    let mut checked = 0;
    for types in [&["f32"][..], &["f32"; 2]] {
        let group = GROUPS.iter().position(|group| group.types == types).unwrap();
        let results = results(group, &arguments)?;
        for (at, &(text, ulps, _)) in GROUPS[group].functions.iter().enumerate() {
            let Some((_, exact)) =
                EXACT.iter().find(|(name, _)| *name == text.replace(char::is_whitespace, ""))
            else {
                continue;
            };
            for (&[x, y], own) in cases.iter().zip(&results) {
                let (found, best) =
                    (f32::from_bits(own[at] as u32), exact(x.into(), y.into()) as f32);
                let is_near = u64::from(found.to_bits().abs_diff(best.to_bits())) <= ulps;
                assert!(
                    is_near || found.is_nan() && best.is_nan(),
                    "{text} of {x:e}, {y:e} is {found:e}, not {best:e}"
                );
            }
            checked += 1;
        }
    }
    assert_eq!(checked, EXACT.len());
    Ok(())
}

#[test]
fn the_sweep_has_every_function_of_the_recorded_api() {
    let api = include_str!("../../../api/recorded/simt_kernel.txt");
    // These compute nothing, or are how the sweep reaches the rest.
    let others = ["from_cell", "from_mut_slice", "load", "store", "index", "sync"];
    // These compute only what their caller passes, and have tests of their own.
    let others = others.into_iter().chain(["stride", "scan", "exclusive_scan"]);
    let paths = api.lines().filter_map(|line| line.strip_prefix("pub fn simt_kernel::"));
    let paths = paths.map(|rest| rest.split('(').next().unwrap());
    let numeric =
        paths.filter(|path| ["math::", "warp::", "Atomic"].iter().any(|part| path.contains(part)));
    let names = Vec::from_iter(numeric.map(|path| {
        path.strip_prefix("Atomic<T>::")
            .unwrap_or(path)
            .split('<')
            .next()
            .unwrap()
            .rsplit("::")
            .next()
            .unwrap()
    }));
    assert!(names.contains(&"fetch_xor") && names.contains(&"erf"), "{names:?}");
    let texts = GROUPS.iter().flat_map(|group| group.functions).map(|(text, ..)| *text);
    let words = texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let words = Vec::from_iter(words.chain(others));
    let missing = Vec::from_iter(names.iter().filter(|name| !words.contains(name)));
    assert!(missing.is_empty(), "add {missing:?} to src/sweep/mod.rs");
}
