//! WMMA and MFMA: `D = A × B + C`, with each matrix spread over a wave's lanes.
//!
//! A lane holds a run of `k` for one row of A, and the same run for one column of B. The products
//! are summed exactly and rounded once, which is at least as accurate as a card.

use half::{bf16, f16};

use crate::alu::Value;
use crate::alu::float::Float;
use crate::machine::{Decoded, action};
use crate::syntax::{Kind, Syntax};
use crate::wave::Wave;
use crate::{Result, Target};

#[derive(Clone, Copy, PartialEq)]
enum Element {
    F16,
    Bf16,
    F32,
    F64,
    U8,
    I8,
    I32,
}

impl Element {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "f16" => Self::F16,
            "bf16" | "bf16_1k" => Self::Bf16,
            "f32" => Self::F32,
            "f64" => Self::F64,
            "iu8" => Self::U8,
            "i8" => Self::I8,
            "i32" => Self::I32,
            _ => return None,
        })
    }

    fn bits(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::F32 | Self::I32 => 32,
            Self::F64 => 64,
        }
    }

    fn value(self, raw: u64) -> f64 {
        match self {
            Self::F16 => f16::from_raw(raw).wide(),
            Self::Bf16 => bf16::from_bits(raw as u16).to_f64(),
            Self::F32 => f32::from_raw(raw).into(),
            Self::F64 => f64::from_raw(raw),
            Self::U8 => (raw as u8).into(),
            Self::I8 => (raw as i8).into(),
            Self::I32 => (raw as i32).into(),
        }
    }

    fn raw(self, value: f64) -> u64 {
        match self {
            Self::F16 => f16::nearest(value).raw(),
            Self::Bf16 => bf16::from_f64(value).to_bits().into(),
            Self::F32 => (value as f32).raw(),
            Self::F64 => value.raw(),
            Self::U8 | Self::I8 | Self::I32 => (value as i64 as u32).into(),
        }
    }

    /// The element that starts at a bit of an operand, in one lane.
    fn read(self, wave: &Wave, operand: Kind, lane: usize, bit: usize) -> f64 {
        match operand {
            Kind::Vector { first, .. } => {
                let count = self.bits().div_ceil(32);
                let register = Kind::Vector { first: first + bit / 32, count, half: None };
                self.value(wave.read(register, lane) >> (bit % 32))
            }
            Kind::Float(value) => value,
            _ => self.value(wave.read(operand, lane)),
        }
    }

    fn write(self, wave: &mut Wave, first: usize, lane: usize, bit: usize, value: f64) {
        let (raw, register) = (self.raw(value), first + bit / 32);
        let mask = u32::MAX >> (32 - self.bits().min(32)) << (bit % 32);
        let word = &mut wave.vectors[register][lane];
        *word = *word & !mask | (raw as u32) << (bit % 32);
        if self.bits() == 64 {
            wave.vectors[register + 1][lane] = (raw >> 32) as u32;
        }
    }
}

struct Product {
    /// The rows and columns of the result.
    side: usize,
    depth: usize,
    inputs: [(Kind, Element); 2],
    addend: Kind,
    destination: usize,
    result: Element,
    /// On gfx11 each 16-bit result has a register of its own, and this is its first bit there.
    result_shift: usize,
    target: Target,
}

pub(crate) fn decode(syntax: &mut Syntax, target: Target) -> Decoded {
    let rest = syntax.name.strip_prefix("v_wmma_").or(syntax.name.strip_prefix("v_mfma_"));
    let Some((result, [side, depth], input)) = rest.and_then(shape) else { return Ok(None) };
    // The instructions that multiply several small matrices at once are not modelled.
    if target.major() == 9 && side * depth < 64 * if input.bits() < 32 { 4 } else { 1 } {
        return Ok(None);
    }
    let signs =
        if input == Element::U8 { syntax.list("neg_lo").unwrap_or_default() } else { vec![] };
    let input = |index: usize| -> Result<_> {
        let element = if signs.get(index) == Some(&1) { Element::I8 } else { input };
        Ok((syntax.operand(1 + index)?.kind, element))
    };
    let (inputs, addend) = ([input(0)?, input(1)?], syntax.operand(3)?.kind);
    let result_shift = 16 * syntax.list("op_sel").map_or(0, |halves| halves[2]) as usize;
    let destination = syntax.vector(0)?;
    let product =
        Product { side, depth, inputs, addend, destination, result, result_shift, target };
    action(move |machine| product.run(machine.wave))
}

/// Splits a name such as `f32_16x16x16_f16`, which on gfx90a lacks the second underscore.
fn shape(name: &str) -> Option<(Element, [usize; 2], Element)> {
    let (result, rest) = name.split_once('_')?;
    let (sizes, input) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != 'x')?);
    let sizes: Vec<usize> =
        sizes.split('x').map(|size| size.parse().ok()).collect::<Option<_>>()?;
    let input = Element::named(input.trim_start_matches('_'))?;
    Some((Element::named(result)?, [sizes[0], *sizes.get(2)?], input))
}

impl Product {
    fn run(&self, wave: &mut Wave) -> Result {
        if wave.exec().count_ones() as usize != wave.size {
            return Err("a matrix instruction needs every lane of the wave".into());
        }
        if self.target.major() == 12 && wave.size == 64 {
            return Err("gfx12's matrix instructions are modelled only for waves of 32".into());
        }
        let (a, b) = (self.gather(wave, self.inputs[0])?, self.gather(wave, self.inputs[1])?);
        let count = self.side * self.side / wave.size;
        for lane in 0..wave.size {
            let sum = |index| {
                let row = &a[self.row(wave.size, lane, index) * self.depth..][..self.depth];
                let column = &b[lane % self.side * self.depth..][..self.depth];
                let addend = self.result.read(wave, self.addend, lane, self.result_bit(index));
                row.iter().zip(column).fold(addend, |sum, (a, b)| a.mul_add(*b, sum))
            };
            for (index, sum) in (0..count).map(sum).collect::<Vec<_>>().into_iter().enumerate() {
                self.result.write(wave, self.destination, lane, self.result_bit(index), sum);
            }
        }
        Ok(())
    }

    /// The rows of A or the columns of B, one after another.
    fn gather(&self, wave: &Wave, (operand, element): (Kind, Element)) -> Result<Vec<f64>> {
        let is_repeated = self.target.major() == 11;
        let run = if is_repeated { self.depth } else { self.depth * self.side / wave.size };
        let mut matrix = vec![0_f64; self.side * self.depth];
        for lane in 0..wave.size {
            let start = lane % self.side * self.depth + lane / self.side * run % self.depth;
            for (index, cell) in matrix[start..][..run].iter_mut().enumerate() {
                let value = element.read(wave, operand, lane, index * element.bits());
                if is_repeated && lane >= self.side && cell.to_bits() != value.to_bits() {
                    return Err(format!(
                        "lane {lane} does not repeat the inputs of lane {}",
                        lane % 16
                    ));
                }
                *cell = value;
            }
        }
        Ok(matrix)
    }

    /// The row of the result that a lane holds at `index`.
    fn row(&self, wave_size: usize, lane: usize, index: usize) -> usize {
        let (group, groups) = (lane / self.side, wave_size / self.side);
        let run = match self.target.major() {
            9 if self.result != Element::F64 => 4,
            12 => 8,
            _ => 1,
        };
        (index / run * groups + group) * run + index % run
    }

    fn result_bit(&self, index: usize) -> usize {
        match self.target.major() {
            11 => 32 * index + self.result_shift,
            _ => self.result.bits() * index,
        }
    }
}
