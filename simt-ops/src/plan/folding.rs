//! Refuses a reduction whose output does not show which axes to fold.
//!
//! An output with fewer axes than the inputs is aligned with their last ones. That is only what the
//! caller meant for certain if it fits them in no other way.

use crate::layout::Dims;
use crate::operand::View;

/// The output has several elements, and can be broadcast with `inputs`.
pub(super) fn check(output: &View<'_>, inputs: &[usize]) -> Result<(), String> {
    let (own, len) = (output.shape(), output.len());
    let problem = match (output.layout, inputs) {
        // Its one axis would repeat the inputs' last, and then all the others would be folded.
        (None, [.., 1]) => format!("has no layout, so its {len} elements are one row, and not"),
        (None, [others @ .., _]) if has_product(others, len) => {
            format!("has no layout, and its {len} elements fit more than one choice of axes of")
        }
        (Some(_), _) if fits_earlier_axes(own, inputs) => {
            format!("has the shape {own:?}, which fits more than one choice of axes of")
        }
        _ => return Ok(()),
    };
    Err(format!(
        "the output {problem} the inputs' shape {inputs:?}; give it a layout of {} axes, in which an \
         extent of 1 shows which axes to fold",
        inputs.len()
    ))
}

/// Returns whether some of these extents multiply to `len`.
fn has_product(extents: &[usize], len: usize) -> bool {
    let mut divisors = Dims::from_slice(&[1_usize]);
    for &extent in extents {
        for index in 0..divisors.len() {
            let product = divisors[index].saturating_mul(extent);
            if len.is_multiple_of(product) && !divisors.contains(&product) {
                divisors.push(product);
            }
        }
    }
    divisors.contains(&len)
}

/// Returns whether the output's axes, in their order, can be matched so that one that is kept comes
/// earlier.
fn fits_earlier_axes(output: &[usize], inputs: &[usize]) -> bool {
    let Some(lacking) = inputs.len().checked_sub(output.len()) else { return false };
    let mut next = 0;
    output.iter().zip(lacking..).any(|(&extent, aligned)| {
        let earliest = (next..aligned).find(|&axis| extent == 1 || inputs[axis] == extent);
        next = earliest.unwrap_or(aligned) + 1;
        extent != 1 && earliest.is_some()
    })
}
