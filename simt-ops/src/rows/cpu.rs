//! The passes of `rows.h` on the CPU, where one thread is a team, and floats are summed in f64.

use std::ops::Range;
use std::ptr;

use simt::{bf16, f16};

use super::kernels::RowOp;
use super::pass::{BIAS, INPUT, OUTPUT, Pass, WEIGHT};
use crate::DType;

/// The elements of a piece, which stays in a core's cache.
pub(super) const PIECE_LEN: usize = 8192;
/// The summaries that one team merges.
pub(super) const FAN_IN: usize = 256;

/// Runs some of a pass's teams.
///
/// # Safety
///
/// The pass must come from `Pass::enqueue`, and each team be run once.
pub(super) unsafe fn run(pass: &Pass, op: RowOp, dtype: DType, teams: Range<usize>) {
    let (mut values, mut other, mut integers) = (Vec::new(), Vec::new(), Vec::new());
    for team in teams {
        let (row, piece) = (team / pass.pieces, team % pass.pieces);
        let holds = pass.from == 0 || (pass.to == 0 && !op.finds());
        let start = piece * PIECE_LEN;
        let len = if holds { PIECE_LEN.min(pass.len - start) } else { 0 };
        let team = Team { pass, dtype, row, piece, start, len, offsets: pass.outer.offsets(row) };
        match op {
            RowOp::Softmax | RowOp::LogSoftmax => team.softmax(op, &mut values, &mut other),
            RowOp::LayerNorm | RowOp::RmsNorm => team.norm(op, &mut values, &mut other),
            _ if dtype.is_float() => team.find(op, team.floats(INPUT, &mut values)),
            _ => team.find(op, team.integers(&mut integers)),
        }
    }
}

/// A piece of a row. Only `run` makes one, so its elements and summaries are its own to touch.
struct Team<'a> {
    pass: &'a Pass,
    dtype: DType,
    row: usize,
    piece: usize,
    start: usize,
    len: usize,
    offsets: [isize; 4],
}

/// Adds up a term for each value, pairwise, and in a way that the compiler can vectorise.
fn sum(values: &[f64], term: impl Fn(f64) -> f64 + Copy) -> f64 {
    if values.len() > 128 {
        let (low, high) = values.split_at(values.len() / 16 * 8);
        return sum(low, term) + sum(high, term);
    }
    fold(values, 0.0, term, |a, b| a + b)
}

fn fold(values: &[f64], start: f64, term: impl Fn(f64) -> f64, f: impl Fn(f64, f64) -> f64) -> f64 {
    let ((chunks, rest), mut lanes) = (values.as_chunks::<8>(), [start; 8]);
    for chunk in chunks {
        lanes = std::array::from_fn(|lane| f(lanes[lane], term(chunk[lane])));
    }
    lanes.into_iter().chain(rest.iter().copied().map(term)).fold(start, f)
}

/// Passes over a `b` that is NaN.
fn greater(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

/// Returns a power of two near `peak`, whose inverse is a normal number too.
fn unit_of(peak: f64) -> f64 {
    f64::from_bits((peak.to_bits() >> 52).clamp(1, 2045) << 52)
}

#[derive(Clone, Copy)]
struct Spread {
    peak: f64,
    centre: f64,
    offset: f64,
    squares: f64,
}

impl Team<'_> {
    fn first<T>(&self, tensor: usize) -> *mut T {
        let offset = self.offsets[tensor] + self.start as isize * self.pass.steps[tensor];
        ptr::with_exposed_provenance_mut::<T>(self.pass.bases[tensor]).wrapping_offset(offset)
    }

    fn read<T: Copy, V>(&self, tensor: usize, values: &mut Vec<V>, widen: impl Fn(T) -> V) {
        let (first, step) = (self.first::<T>(tensor), self.pass.steps[tensor]);
        // SAFETY: these are the piece's elements, and each caller has matched `T` to their type.
        let at = |offset: isize| widen(unsafe { first.offset(offset).read() });
        values.clear();
        match step {
            1 => values.extend((0..self.len).map(|index| at(index as isize))),
            _ => values.extend((0..self.len).map(|index| at(index as isize * step))),
        }
    }

    fn floats<'v>(&self, tensor: usize, values: &'v mut Vec<f64>) -> &'v mut [f64] {
        match self.dtype {
            DType::F16 => self.read(tensor, values, |x: f16| x.to_f32().into()),
            DType::BF16 => self.read(tensor, values, |x: bf16| x.to_f32().into()),
            DType::F32 => self.read(tensor, values, |x: f32| x.into()),
            _ => self.read(tensor, values, |x: f64| x),
        }
        values
    }

    fn integers<'v>(&self, values: &'v mut Vec<i64>) -> &'v [i64] {
        match self.dtype {
            DType::U8 => self.read(INPUT, values, |x: u8| x.into()),
            DType::I32 => self.read(INPUT, values, |x: i32| x.into()),
            DType::U32 => self.read(INPUT, values, |x: u32| x.into()),
            _ => self.read(INPUT, values, |x: i64| x),
        }
        values
    }

    fn write<T>(&self, values: &[f64], narrow: impl Fn(f64) -> T) {
        let (first, step) = (self.first::<T>(OUTPUT), self.pass.steps[OUTPUT]);
        // SAFETY: as in `read`.
        let put = |offset: isize, x: f64| unsafe { first.offset(offset).write(narrow(x)) };
        match step {
            1 => values.iter().enumerate().for_each(|(index, &x)| put(index as isize, x)),
            _ => values.iter().enumerate().for_each(|(index, &x)| put(index as isize * step, x)),
        }
    }

    fn store(&self, values: &[f64]) {
        match self.dtype {
            DType::F16 => self.write(values, |x| f16::from_f32(x as f32)),
            DType::BF16 => self.write(values, |x| bf16::from_f32(x as f32)),
            DType::F32 => self.write(values, |x| x as f32),
            _ => self.write(values, |x| x),
        }
    }

    /// Returns the summaries that the team merges, each with the number of its elements.
    fn parts<S: Copy>(&self) -> impl Iterator<Item = (S, f64)> + Clone {
        let &Pass { from, parts, part_len, to, len, .. } = self.pass;
        let first = if to == 0 || from == 0 { 0 } else { self.piece * FAN_IN };
        let summaries = ptr::with_exposed_provenance::<S>(from).wrapping_add(self.row * parts);
        (first..parts.min(first + FAN_IN)).map(move |part| {
            // SAFETY: the last pass wrote them, as the same type.
            (unsafe { summaries.add(part).read() }, part_len.min(len - part * part_len) as f64)
        })
    }

    /// Returns whether the summary is for a later pass.
    fn leaves<S>(&self, summary: S) -> bool {
        let summaries = ptr::with_exposed_provenance_mut::<S>(self.pass.to);
        if !summaries.is_null() {
            // SAFETY: each team has room for the largest summary.
            unsafe { summaries.add(self.row * self.pass.pieces + self.piece).write(summary) };
        }
        !summaries.is_null()
    }

    fn softmax(&self, op: RowOp, values: &mut Vec<f64>, powers: &mut Vec<f64>) {
        let (values, parts) = (self.floats(INPUT, values), self.parts::<[f64; 2]>());
        let own = fold(values, f64::NEG_INFINITY, |x| x, greater);
        let peak = parts.clone().map(|([peak, _], _)| peak).fold(own, greater);
        let base = if peak == f64::NEG_INFINITY { 0.0 } else { peak };
        powers.clear();
        match self.dtype {
            DType::F64 => powers.extend(values.iter().map(|x| (x - base).exp())),
            _ => powers.extend(values.iter().map(|x| f64::from(((x - base) as f32).exp()))),
        }
        let total = match self.pass.from {
            0 => sum(powers, |x| x),
            _ => parts.map(|([peak, sum], _)| sum * (peak - base).exp()).sum(),
        };
        if self.leaves([peak, total]) {
            return;
        }
        if op == RowOp::LogSoftmax {
            let log = total.ln();
            values.iter_mut().for_each(|x| *x = *x - base - log);
        } else {
            let inverse = total.recip();
            values.iter_mut().zip(powers).for_each(|(x, power)| *x = *power * inverse);
        }
        self.store(values);
    }

    fn norm(&self, op: RowOp, values: &mut Vec<f64>, other: &mut Vec<f64>) {
        let (values, parts) = (self.floats(INPUT, values), self.parts::<Spread>());
        let (is_centred, merges) = (op == RowOp::LayerNorm, self.pass.from != 0);
        let count =
            if merges { parts.clone().map(|(_, count)| count).sum() } else { self.len as f64 };
        let own = fold(values, self.pass.root_epsilon, f64::abs, greater);
        let peak = parts.clone().map(|(part, _)| part.peak).fold(own, greater);
        let (scale, each) = (unit_of(peak).recip(), count.recip());
        let centre = match (is_centred, merges) {
            (false, _) => 0.0,
            (true, false) => sum(values, |x| x * each),
            (true, true) => parts.clone().map(|(part, count)| part.centre * (count * each)).sum(),
        };
        let centre = centre.clamp(-peak, peak);
        values.iter_mut().for_each(|x| *x = *x * scale - centre * scale);

        let [squares, total] = match merges {
            false => [sum(values, |x| x * x), if is_centred { sum(values, |x| x) } else { 0.0 }],
            true => parts.fold([0.0; 2], |[squares, total], (part, count)| {
                let ratio = scale * unit_of(part.peak);
                let away = (part.centre * scale - centre * scale) + part.offset * ratio;
                [squares + part.squares * ratio * ratio + count * away * away, total + count * away]
            }),
        };
        let offset = total / count;
        let squares = squares - total * offset;
        if self.leaves(Spread { peak, centre, offset, squares }) {
            return;
        }
        let variance = squares / count + (self.pass.root_epsilon * scale).powi(2);
        let factor = greater(variance, f64::MIN_POSITIVE).sqrt().recip();
        values.iter_mut().for_each(|x| *x = (*x - offset) * factor);
        if self.pass.bases[WEIGHT] != 0 {
            values.iter_mut().zip(self.floats(WEIGHT, other)).for_each(|(x, weight)| *x *= *weight);
        }
        if self.pass.bases[BIAS] != 0 {
            values.iter_mut().zip(self.floats(BIAS, other)).for_each(|(x, bias)| *x += *bias);
        }
        self.store(values);
    }

    fn find<V: Copy + PartialOrd>(&self, op: RowOp, values: &[V]) {
        let is_nan = |x: V| x.partial_cmp(&x).is_none();
        let better = |old: (V, usize), new: (V, usize)| {
            let stays = if op == RowOp::Argmax { new.0 <= old.0 } else { new.0 >= old.0 };
            if stays || is_nan(old.0) { old } else { new }
        };
        let parts = self.parts().map(|(part, _)| part);
        let best = values.iter().copied().zip(self.start..).chain(parts).reduce(better);
        let Some((_, index)) = best.filter(|&best| !self.leaves(best)) else { return };
        // SAFETY: this is the row's element of the output, which has that size.
        unsafe {
            match self.pass.index_bytes {
                4 => self.first::<u32>(OUTPUT).write(index as u32),
                _ => self.first::<u64>(OUTPUT).write(index as u64),
            }
        }
    }
}
