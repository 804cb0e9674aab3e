//! The instructions whose pseudocode is no guide, tested by what the compiler uses them for.

use std::f64::consts::FRAC_2_PI;

use fastrand::Rng;

use super::number::{F32, F64, Number};
use super::{Bench, corner};
use crate::Target;
use crate::instruction::Instruction;

const GFX1100: Target = Target(110_000);

fn decode(listing: &str) -> Vec<Instruction> {
    listing.split("; ").map(|text| Instruction::decode(text, GFX1100).unwrap()).collect()
}

#[test]
fn division_rounds_correctly() {
    let start = "v_div_scale_# v12, null, v22, v22, v20; v_rcp_# v14, v12; \
        v_div_scale_# v16, vcc, v20, v22, v20; v_fma_# v18, -v12, v14, 1.0; v_fma_# v14, v18, v14, v14";
    let end = "v_fma_# v12, -v12, v18, v16; v_div_fmas_# v12, v12, v14, v18; v_div_fixup_# v10, v12, v22, v20";
    let single = "v_mul_# v18, v16, v14; v_fma_# v24, -v12, v18, v16; v_fma_# v18, v24, v14, v18";
    let double = "v_fma_# v18, -v12, v14, 1.0; v_fma_# v14, v18, v14, v14; v_mul_# v18, v16, v14";
    for (format, name, middle) in [(F32, "f32", single), (F64, "f64", double)] {
        let sequence = decode(&[start, middle, end].join("; ").replace('#', name));
        let (mut bench, mut rng) = (Bench::new(GFX1100), Rng::with_seed(1));
        for _ in 0..20_000 {
            for lane in 0..32 {
                bench.set(false, 20, lane, corner(format, &mut rng));
                bench.set(false, 22, lane, corner(format, &mut rng));
            }
            sequence.iter().for_each(|instruction| bench.run(instruction).unwrap());
            for lane in 0..32 {
                let [top, bottom, actual] = [20, 22, 10].map(|at| {
                    Number::unsigned(bench.get(false, at, lane), 64).view(format).value()
                });
                let expected = Number::rounded(top / bottom, format).value();
                let is_right =
                    actual.to_bits() == expected.to_bits() || actual.is_nan() && expected.is_nan();
                assert!(is_right, "{top:e} / {bottom:e} in {name} is {actual:e}, not {expected:e}");
            }
        }
    }
}

#[test]
fn the_segments_of_two_over_pi_reduce_a_huge_angle() {
    let segments = decode("v_trig_preop_f64 v10, v20, 0; v_trig_preop_f64 v12, v20, 1");
    let mut bench = Bench::new(GFX1100);
    for power in [0, 60, 200, 700, 940] {
        let angle = libm::ldexp(1.0, power);
        bench.set(false, 20, 0, angle.to_bits());
        segments.iter().for_each(|instruction| bench.run(instruction).unwrap());
        let [first, second] = [10, 12].map(|at| f64::from_bits(bench.get(false, at, 0) as u64));
        let quarter_turns = first * angle % 4.0 + second * angle % 4.0;
        assert!(((quarter_turns / FRAC_2_PI).sin() - angle.sin()).abs() < 1e-9, "2^{power}");
    }
}
