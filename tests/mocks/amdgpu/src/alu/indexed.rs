//! Moves whose registers are chosen at run time, with which an array stays out of scratch memory.

use std::array;

use crate::Result;
use crate::machine::{Decoded, action};
use crate::syntax::{Kind, Syntax};
use crate::wave::{M0, VCC, Wave};

pub(super) fn decode(syntax: &mut Syntax) -> Decoded {
    // Each pair says whether the index applies to the source, and to the destination.
    let indexed = match syntax.name {
        "v_movrels_b32" | "s_movrels_b32" | "s_movrels_b64" => [1, 0],
        "v_movreld_b32" | "s_movreld_b32" | "s_movreld_b64" => [0, 1],
        "v_movrelsd_b32" => [1, 1],
        "s_set_gpr_idx_on" => return turn_on(syntax),
        "s_set_gpr_idx_off" => {
            return action(|machine| {
                machine.wave.register_offsets = None;
                Ok(())
            });
        }
        _ => return Ok(None),
    };
    let (destination, source) = (syntax.operand(0)?.kind, syntax.operand(1)?.kind);
    action(move |machine| {
        let wave = &mut *machine.wave;
        let offsets = indexed.map(|applies| applies * wave.scalars[M0] as usize);
        match destination {
            Kind::Scalar { first, count } => {
                let value = wave.read(shifted(wave, source, offsets[0])?, 0);
                shifted(wave, destination, offsets[1])?;
                wave.set_scalars(first + offsets[1], count, value);
                Ok(())
            }
            _ => move_vector(wave, destination, source, offsets),
        }
    })
}

fn turn_on(syntax: &mut Syntax) -> Decoded {
    let indexed = match syntax.take("gpr_idx") {
        Some("SRC0") => [1, 0],
        Some("DST") => [0, 1],
        _ => return Ok(None),
    };
    let index = syntax.operand(0)?.kind;
    action(move |machine| {
        let index = machine.wave.read(index, 0) as usize % 256;
        machine.wave.register_offsets = Some(indexed.map(|applies| applies * index));
        Ok(())
    })
}

pub(super) fn move_vector(wave: &mut Wave, to: Kind, from: Kind, offsets: [usize; 2]) -> Result {
    let from = shifted(wave, from, offsets[0])?;
    let Kind::Vector { first, .. } = shifted(wave, to, offsets[1])? else {
        return Err("the destination is not a vector register".into());
    };
    wave.set_vector(first, &array::from_fn(|lane| wave.read(from, lane) as u32));
    Ok(())
}

fn shifted(wave: &Wave, operand: Kind, by: usize) -> Result<Kind> {
    match operand {
        _ if by == 0 => Ok(operand),
        Kind::Scalar { first, count } if first + by + count <= VCC => {
            Ok(Kind::Scalar { first: first + by, count })
        }
        Kind::Vector { first, count, half } if first + by + count <= wave.vectors.len() => {
            Ok(Kind::Vector { first: first + by, count, half })
        }
        _ => Err(format!("the index {by} is outside the wave's registers")),
    }
}
