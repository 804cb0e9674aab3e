//! Refuses calls in which two threads could race on one address.
//!
//! Strides and address ranges settle nearly every call. The rest, such as the even and the odd
//! elements of one buffer, are a bounded linear equation in integers, which is searched.

use std::ops::Range;

use smallvec::SmallVec;

use super::nest::{Named, Nest};
use super::space::SLOTS;
use crate::operand::View;

/// The search gives up, and the call is refused, after this many guesses.
const MAX_GUESSES: u32 = 1 << 14;

#[cold]
pub(super) fn with_itself(output: &View<'_>) -> String {
    let (shape, strides) = (output.shape(), output.strides());
    format!("the output overlaps itself, with shape {shape:?} and strides {strides:?}")
}

pub(super) fn check_output(nest: &Nest<'_>) -> Result<(), String> {
    let kept = nest.dims.iter().filter(|dim| !dim.is_folded());
    if may_repeat(kept.map(|dim| (dim.extent, dim.strides[0]))) {
        return Err(nest.views[0].map(with_itself).unwrap_or_default());
    }
    Ok(())
}

/// Returns whether two positions may have one address, given extents over 1 and their strides.
pub(super) fn may_repeat(dims: impl Iterator<Item = (usize, isize)>) -> bool {
    let mut dims: SmallVec<[_; SLOTS]> =
        dims.map(|(extent, stride)| (stride.unsigned_abs(), extent - 1)).collect();
    dims.sort_unstable();
    let mut inner_reach = 0;
    for (index, &(stride, last)) in dims.iter().enumerate() {
        // Two positions with one address first differ in some dimension. This tests the current
        // one.
        if stride <= inner_reach {
            let mut equation = Equation::default();
            equation.add(stride as i128, 1, last as i128);
            for &(stride, last) in &dims[..index] {
                equation.add(stride as i128, -(last as i128), last as i128);
            }
            if equation.may_be_solvable() {
                return true;
            }
        }
        inner_reach += stride * last;
    }
    false
}

#[inline]
pub(super) fn addresses(view: &View<'_>) -> Range<usize> {
    view.address(view.reach().start)..view.address(view.reach().end)
}

#[inline]
pub(super) fn check_inputs(nest: &Nest<'_>) -> Result<(), String> {
    let Some(output) = nest.views[0] else { return Ok(()) };
    let written = addresses(output);
    for (operand, input) in nest.inputs() {
        let read = addresses(input);
        let is_apart = read.start.max(written.start) >= read.end.min(written.end);
        let sizes = [output.dtype.size(), input.dtype.size()];
        let is_in_place = || {
            (nest.bases[operand], sizes[1]) == (nest.bases[0], sizes[0])
                && nest.dims.iter().all(|dim| dim.strides[operand] == dim.strides[0])
        };
        let elements = |(operand, size): (usize, usize)| {
            (
                nest.bases[operand],
                size,
                nest.dims.iter().map(move |dim| (dim.extent, dim.strides[operand])),
            )
        };
        if !is_apart
            && !is_in_place()
            && may_share_a_byte([(0, sizes[0]), (operand, sizes[1])].map(elements))
        {
            return Err(format!(
                "{} overlaps the output, and is not the same elements in the same order; copy it first",
                Named(operand)
            ));
        }
    }
    Ok(())
}

/// Some elements: the first one's address, their size, and each dimension's extent and stride.
pub(super) type Elements<D> = (usize, usize, D);

#[cold]
pub(super) fn may_share_a_byte(sets: [Elements<impl Iterator<Item = (usize, isize)>>; 2]) -> bool {
    let target = sets[1].0 as i128 - sets[0].0 as i128;
    let mut equation = Equation { target, ..Equation::default() };
    for ((_, size, dims), sign) in sets.into_iter().zip([1, -1]) {
        equation.add(sign, 0, size as i128 - 1);
        for (extent, stride) in dims {
            equation.add(sign * size as i128 * stride as i128, 0, extent as i128 - 1);
        }
    }
    equation.may_be_solvable()
}

/// `Σ factor * x = target`, where each factor is positive and its `x` is from 0 to `most`.
#[derive(Default)]
struct Equation {
    /// Each factor, with its `most`.
    terms: SmallVec<[(i128, i128); 2 * SLOTS + 2]>,
    target: i128,
}

impl Equation {
    /// Adds a term whose `x` is from `low` to `high`.
    fn add(&mut self, factor: i128, low: i128, high: i128) {
        self.target -= factor * if factor < 0 { high } else { low };
        match self.terms.iter_mut().find(|(other, _)| *other == factor.abs()) {
            Some((_, most)) => *most += high - low,
            None if factor != 0 => self.terms.push((factor.abs(), high - low)),
            None => {}
        }
    }

    fn may_be_solvable(mut self) -> bool {
        self.terms.sort_unstable();
        search(&self.terms, self.target, &mut { MAX_GUESSES })
    }
}

/// Tries each value of the largest term that leaves the others a target within their reach.
fn search(terms: &[(i128, i128)], target: i128, guesses: &mut u32) -> bool {
    let Some((&(factor, most), rest)) = terms.split_last() else { return target == 0 };
    let divisor = terms.iter().fold(0, |divisor, &(factor, _)| gcd(divisor, factor));
    if target < 0 || target % divisor != 0 {
        return false;
    }
    let reach: i128 = rest.iter().map(|(factor, most)| factor * most).sum();
    let least = ((target - reach).max(0) + factor - 1) / factor;
    (least..=most.min(target / factor)).any(|x| {
        *guesses = guesses.saturating_sub(1);
        *guesses == 0 || search(rest, target - factor * x, guesses)
    })
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
