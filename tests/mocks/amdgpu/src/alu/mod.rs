//! Arithmetic, scalar and vector.
//!
//! `scalar`, `integer`, `float`, `division`, `convert` and `compare` say what an [`Operation`] does
//! in one lane. A [`Step`] binds one to its operands, and this file makes instructions of steps.

mod compare;
mod convert;
mod division;
pub(crate) mod float;
mod indexed;
mod integer;
mod operands;
mod operation;
mod scalar;
mod step;

use half::f16;

use self::float::Float;
use self::operands::{Destination, Field, Rest};
pub(crate) use self::operation::Value;
use self::operation::{Operation, Type};
use self::step::Step;
use crate::machine::{Decoded, action};
use crate::syntax::{Kind, Operand, Syntax};
use crate::wave::EXEC;
use crate::{Result, Target};

pub(crate) fn decode(syntax: &mut Syntax, target: Target) -> Decoded {
    match syntax.name {
        "v_swap_b32" | "v_swap_b16" => swap(syntax, target),
        name if name.contains("_movrel") || name.contains("_gpr_idx_") => indexed::decode(syntax),
        "v_pk_mov_b32" => packed_move(syntax, target),
        name if name.contains("_mix") => mixed(syntax, target),
        name if name.starts_with("v_pk_") => packed(syntax, target),
        name if name.contains("_saveexec_") || name.contains("_wrexec_") => {
            save_exec(syntax, target)
        }
        name => {
            let Some(mut step) = step(name, syntax, target)? else { return Ok(None) };
            step.select_fields(syntax)?;
            if name != "v_mov_b32" {
                return step.into_action();
            }
            let (to, from) = (syntax.operand(0)?.kind, syntax.operand(1)?.kind);
            action(move |machine| match machine.wave.register_offsets {
                Some(offsets) => indexed::move_vector(machine.wave, to, from, offsets),
                None => step.run(machine),
            })
        }
    }
}

/// The two halves of `v_dual_… :: v_dual_…`.
pub(crate) fn decode_dual(first: &mut Syntax, second: &mut Syntax, target: Target) -> Decoded {
    let half = |syntax: &mut Syntax| step(&syntax.name.replace("v_dual_", "v_"), syntax, target);
    side_by_side([half(first)?, half(second)?])
}

/// Binds the operation called `name` to the operands of `syntax`.
fn step(name: &str, syntax: &mut Syntax, target: Target) -> Result<Option<Step>> {
    let clamps = syntax.flag("clamp");
    let found = if name.starts_with("s_") {
        scalar::find(name)
    } else if name.starts_with("v_dot") {
        integer::dot(name, clamps, &syntax.list("neg_lo").unwrap_or_default())
    } else {
        let name = name.strip_prefix("v_s_").or(name.strip_prefix("v_")).unwrap_or_default();
        let integers = || if clamps { integer::saturating(name) } else { integer::find(name) };
        float::find(name)
            .or_else(|| convert::find(name))
            .or_else(|| compare::find(name))
            .or_else(integers)
    };
    let bind = |operation| Ok(Step { clamps, ..Step::bind(operation, syntax, target)? });
    found.map(bind).transpose()
}

fn side_by_side(steps: [Option<Step>; 2]) -> Decoded {
    let [Some(first), Some(second)] = steps else { return Ok(None) };
    action(move |machine| {
        first.compute(machine.wave, &mut machine.frames[0])?;
        second.compute(machine.wave, &mut machine.frames[1])?;
        first.commit(machine.wave, &machine.frames[0]);
        second.commit(machine.wave, &machine.frames[1]);
        Ok(())
    })
}

/// One operation on the low elements and one on the high ones, each with selectors of its own.
fn packed(syntax: &mut Syntax, target: Target) -> Decoded {
    let (name, register) = (syntax.name.replace("v_pk_", "v_"), syntax.vector(0)?);
    let clamp = syntax.take("clamp").map(|value| ("clamp", value));
    let mut element = |element: u32, selectors, signs| -> Result<Option<Step>> {
        syntax.modifiers.extend(clamp);
        let Some(mut step) = step(&name, syntax, target)? else { return Ok(None) };
        let [selectors, signs] = [selectors, signs].map(|key| syntax.list(key).unwrap_or_default());
        for (index, source) in step.sources.iter_mut().enumerate() {
            source.neg = signs.get(index) == Some(&1);
            match (selectors.get(index).copied().unwrap_or(element), source.ty.bits()) {
                (half, 16) => source.field = Some(Field::half(half)),
                (0, _) => {}
                _ => *source = source.next_register(),
            }
        }
        step.destination = Some(match step.sources[0].ty.bits() {
            16 => Destination::Part { register, field: Field::half(element), rest: Rest::Kept },
            _ => Destination::Vector { first: register + element as usize, count: 1 },
        });
        Ok(Some(step))
    };
    side_by_side([element(0, "op_sel", "neg_lo")?, element(1, "op_sel_hi", "neg_hi")?])
}

fn copy(destination: Operand, source: Operand, name: &str, target: Target) -> Result<Option<Step>> {
    let operands = vec![destination, source];
    step(name, &mut Syntax { name, encoding: "", operands, modifiers: Vec::new() }, target)
}

fn swap(syntax: &Syntax, target: Target) -> Decoded {
    let (name, a, b) = (syntax.name.replace("swap", "mov"), syntax.operand(0)?, syntax.operand(1)?);
    side_by_side([copy(a, b, &name, target)?, copy(b, a, &name, target)?])
}

/// Each element of the result comes from its own source, from the word that `op_sel` names.
fn packed_move(syntax: &mut Syntax, target: Target) -> Decoded {
    let selectors = syntax.list("op_sel").unwrap_or(vec![0, 0]);
    syntax.take("op_sel_hi");
    let element = |index: usize| -> Result<Option<Step>> {
        let first = syntax.vector(0)? + index;
        let register = Operand::plain(Kind::Vector { first, count: 1, half: None });
        let mut step = copy(register, syntax.operand(1 + index)?, "v_mov_b32", target)?;
        if let (Some(step), 1) = (&mut step, selectors[index]) {
            step.sources[0] = step.sources[0].next_register();
        }
        Ok(step)
    };
    side_by_side([element(0)?, element(1)?])
}

/// A 32-bit fused multiply-add, of which each input and the result may be 16 bits wide.
fn mixed(syntax: &mut Syntax, target: Target) -> Decoded {
    let [halves, narrow] =
        ["op_sel", "op_sel_hi"].map(|key| syntax.list(key).unwrap_or(vec![0; 3]));
    let types = [0, 1, 2].map(|index| Type::Float(if narrow[index] == 1 { 16 } else { 32 }));
    let fma = move |raw: [u64; 4]| {
        let [a, b, c] = [0, 1, 2].map(|index| match types[index] {
            Type::Float(16) => f16::from_raw(raw[index]).to_f32(),
            _ => f32::from_raw(raw[index]),
        });
        a.mul_add(b, c)
    };
    let operation = match syntax.name {
        "v_fma_mix_f32" => Operation::new(&types, move |_, raw| fma(raw)),
        "v_fma_mixlo_f16" | "v_fma_mixhi_f16" => {
            Operation::new(&types, move |_, raw| f16::nearest(fma(raw).into()))
        }
        _ => return Ok(None),
    };
    let mut step = Step { clamps: syntax.flag("clamp"), ..Step::bind(operation, syntax, target)? };
    for (source, half) in step.sources.iter_mut().zip(halves) {
        source.field = (source.ty.bits() == 16).then_some(Field::half(half));
    }
    if let Some(Destination::Part { field, .. }) = &mut step.destination {
        *field = Field::half(syntax.name.contains("mixhi").into());
    }
    step.into_action()
}

/// Combines a mask with `EXEC`, and saves the old value, or for `wrexec` the new one.
fn save_exec(syntax: &mut Syntax, target: Target) -> Decoded {
    let name = syntax.name.replace("_saveexec", "").replace("_wrexec", "");
    let count = if name.ends_with("64") { 2 } else { 1 };
    let (saved, saves_old) = (syntax.scalar(0)?, syntax.name.contains("saveexec"));
    let exec = Operand::plain(Kind::Scalar { first: EXEC, count });
    syntax.operands = vec![exec, syntax.operand(1)?, exec];
    let Some(step) = step(&name, syntax, target)? else { return Ok(None) };
    action(move |machine| {
        let (wave, frame) = (&mut *machine.wave, &mut machine.frames[0]);
        step.compute(wave, frame)?;
        step.commit(wave, frame);
        wave.set_scalars(
            saved,
            count,
            if saves_old { frame.inputs[1][0] } else { frame.values[0] },
        );
        Ok(())
    })
}
