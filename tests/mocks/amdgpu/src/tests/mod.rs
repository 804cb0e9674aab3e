//! Tests of single instructions. Whole kernels test the rest, in `tests/suites/machines`.

mod errata;
mod evaluate;
mod functions;
mod number;
mod pseudocode;
mod sequences;
mod syntax;

use std::cell::Cell;

use fastrand::Rng;

use self::number::{Format, Number, mask};
use crate::instruction::Instruction;
use crate::machine::Machine;
use crate::space::Global;
use crate::wave::{EXEC, Wave};
use crate::{Card, Region, Result, Target};

const BASE: u64 = 0x1000;

/// A wave, and 16 bytes of shared and of global memory for each lane, at `v2` and `v[4:5]`.
struct Bench {
    wave: Wave,
    shared: Vec<u8>,
    global: Allocation,
    /// What each lane's memory held at first.
    initial: [i128; 64],
}

struct Allocation(Box<Cell<[i128; 64]>>);

// SAFETY: the region is the whole of the cell, which lives as long as the card.
unsafe impl Card for Allocation {
    fn region(&self, _: u64) -> Option<Region> {
        Some(Region {
            addresses: BASE..BASE + 1024,
            host: self.0.as_ptr().cast(),
            is_remote: false,
        })
    }

    fn generation(&self) -> u64 {
        0
    }

    fn interrupt(&self) {}
}

impl Bench {
    fn new(target: Target) -> Self {
        let mut wave = Wave::new(if target.major() == 9 { 64 } else { 32 }, 32, 0);
        wave.mode = 0xf0;
        wave.set_scalars(EXEC, 2, u64::MAX);
        wave.vectors[2] = std::array::from_fn(|lane| 16 * lane as u32);
        wave.vectors[4] = wave.vectors[2].map(|offset| BASE as u32 + offset);
        let global = Allocation(Box::new(Cell::new([0; 64])));
        Self { wave, shared: vec![0; 1024], global, initial: [0; 64] }
    }

    fn set(&mut self, is_scalar: bool, first: usize, lane: usize, value: u64) {
        if is_scalar {
            self.wave.set_scalars(first, 2, value);
        } else {
            self.wave.vectors[first][lane] = value as u32;
            self.wave.vectors[first + 1][lane] = (value >> 32) as u32;
        }
    }

    /// Four registers.
    fn get(&self, is_scalar: bool, first: usize, lane: usize) -> i128 {
        let word =
            |at: usize| if is_scalar { self.wave.scalars[at] } else { self.wave.vectors[at][lane] };
        (first..first + 4).rev().fold(0, |sum, at| sum << 32 | i128::from(word(at)))
    }

    fn set_memory(&mut self, lane: usize, value: i128) {
        self.initial[lane] = value;
        self.global.0.get_mut()[lane] = value;
        self.shared.as_chunks_mut().0[lane] = value.to_le_bytes();
    }

    /// A lane's memory, of whichever kind has changed.
    fn memory(&self, lane: usize) -> i128 {
        let shared = i128::from_le_bytes(self.shared.as_chunks().0[lane]);
        shared ^ self.global.0.get()[lane] ^ self.initial[lane]
    }

    fn run(&mut self, instruction: &Instruction) -> Result {
        let (global, frames) = (&mut Global::new(&self.global), &mut Default::default());
        let mut machine =
            Machine { wave: &mut self.wave, shared: &mut self.shared, global, frames };
        (instruction.run)(&mut machine).map(drop)
    }
}

/// 64 bits full of values of a format, of which most lie at its corners.
fn corner(format: Format, rng: &mut Rng) -> u64 {
    let bits = format.bits().next_power_of_two().max(16);
    let mut one = || -> i128 {
        let magnitude = match (format, rng.u8(..8)) {
            (_, 0 | 1) => rng.u64(..).into(),
            (_, 2) => rng.i128(0..3),
            (Format::Float(..), 3) => {
                Number::rounded(f64::from(rng.u8(..12)) / 4.0, format).raw + rng.i128(0..2)
            }
            (Format::Float(..), 4) => {
                Number::rounded(libm::ldexp(rng.f64(), rng.i32(-2..34)), format).raw
            }
            (Format::Float(_, fraction), _) => {
                let top = mask(bits - 1 - fraction);
                let exponent = [0, 1, top / 2 - 2, top / 2, top - 1, top][rng.usize(..6)];
                exponent << fraction | [0, 1, 1 << (fraction - 1), mask(fraction)][rng.usize(..4)]
            }
            (_, 3 | 4) => rng.i128(0..70) | rng.i128(0..70) << 16 & -i128::from(rng.bool()),
            (_, _) => (1 << rng.u32(..=bits)) - rng.i128(0..2),
        };
        (magnitude ^ i128::from(rng.u8(..3) == 0) << (bits - 1)) & mask(bits)
    };
    (0..64).step_by(bits as usize).fold(0, |sum, first| sum | one() << first) as u64
}
