//! Every function of the device API on corner cases, against the answers of an NVIDIA card.

use simt::{GpuBuffer, LaunchParams, Result};
use simt_test_rust_kernels::sweep::{GROUPS, sweep};
use simt_test_support::sweep::{Bound, Inputs, Sweep};

use crate::device;

/// For each thread, the bits of each of a group's expressions. The threads fill blocks of 64.
fn results(group: usize, arguments: &[[u64; 4]]) -> Result<Vec<Vec<u64>>> {
    let (threads, count) = (arguments.len(), GROUPS[group].functions.len());
    let (mut cells, mut out) = (GpuBuffer::zeroed(threads)?, GpuBuffer::zeroed(threads * count)?);
    let args = (group, &GpuBuffer::from_slice(arguments)?, &mut cells, (&mut out, count));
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
