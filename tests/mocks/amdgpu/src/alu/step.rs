//! An operation bound to its operands.

use half::f16;

use super::operands::{Destination, Field, Rest, Source, flush_denormals};
use super::operation::{Operation, Type, Value};
use crate::lanes::Dpp;
use crate::machine::{Decoded, Frame, Machine, action};
use crate::syntax::{Kind, Operand, Syntax};
use crate::wave::{EXEC, VCC, Wave};
use crate::{Result, Target};

/// Reading and writing are apart, so that both halves of a packed or dual instruction can read
/// before either writes.
pub(crate) struct Step {
    pub operation: Operation,
    pub sources: Vec<Source>,
    pub destination: Option<Destination>,
    /// The lane masks that take a vector operation's flags. A scalar one's goes to `SCC`.
    pub flag_registers: Vec<usize>,
    pub is_scalar: bool,
    /// Whether a float result is held between 0 and 1.
    pub clamps: bool,
    pub dpp: Option<Dpp>,
}

impl Step {
    /// Operands come as the result, the flags and the inputs. An input that the text leaves out is
    /// `VCC` or `SCC` if it is a flag, and otherwise the destination, as in `v_fmac_f32`.
    pub fn bind(operation: Operation, syntax: &mut Syntax, target: Target) -> Result<Self> {
        let is_scalar = syntax.name.starts_with("s_") || syntax.name.starts_with("v_s_");
        let sets_exec = syntax.name.starts_with("v_cmpx");
        let mut next = usize::from(operation.value.is_some());
        let mut flag_registers = if sets_exec { vec![EXEC] } else { vec![] };
        if operation.has_flag && !is_scalar && !(sets_exec && target.major() >= 10) {
            flag_registers.push(syntax.scalar(next)?);
            next += 1;
        }
        if syntax.operands.len() > next + operation.inputs.len() {
            return Err("there are more operands than expected".into());
        }
        let vcc = Operand::plain(Kind::Scalar { first: VCC, count: 2 });
        let source = |(index, ty): (usize, &Type)| match (syntax.operands.get(next + index), ty) {
            (Some(operand), _) => Source::new(*operand, *ty),
            (None, Type::Flag) if is_scalar => Ok(Source::SCC),
            (None, Type::Flag) => Source::new(vcc, *ty),
            (None, _) if index + 1 < operation.inputs.len() && !is_scalar => {
                Err(format!("operand {} is unknown", next + index))
            }
            (None, _) => Source::new(syntax.operand(0)?, *ty),
        };
        let sources = operation.inputs.iter().enumerate().map(source).collect::<Result<_>>()?;
        let destination = operation.value.map(|ty| destination(syntax, ty, target)).transpose()?;
        let dpp = (syntax.encoding == "dpp").then(|| Dpp::decode(syntax)).transpose()?;
        Ok(Self { operation, sources, destination, flag_registers, is_scalar, clamps: false, dpp })
    }

    /// Applies `op_sel`, which picks the halves of 16-bit operands, and SDWA's selectors.
    pub fn select_fields(&mut self, syntax: &mut Syntax) -> Result {
        if let Some((result, inputs)) = syntax.list("op_sel").as_deref().and_then(<[_]>::split_last)
        {
            for (source, _) in self.sources.iter_mut().zip(inputs).filter(|(_, half)| **half == 1) {
                source.field = Some(Field::half(1));
            }
            match &mut self.destination {
                _ if *result == 0 => {}
                Some(Destination::Part { field, rest, .. }) => {
                    (*field, *rest) = (Field::half(1), Rest::Kept);
                }
                // A comparison has no destination to select, so its list ends with a source.
                None => self.sources[inputs.len()].field = Some(Field::half(1)),
                _ => return Err("`op_sel` names half of a wider result".into()),
            }
        }
        for (source, key) in self.sources.iter_mut().zip(["src0_sel", "src1_sel"]) {
            source.field = syntax.take(key).and_then(Field::selected).or(source.field);
        }
        let rest = match syntax.take("dst_unused") {
            Some("UNUSED_PRESERVE") => Rest::Kept,
            Some("UNUSED_SEXT") => Rest::SignExtended,
            _ => Rest::Zeroed,
        };
        if let Some(selector) = syntax.take("dst_sel") {
            let register = syntax.vector(0)?;
            self.destination = Some(match Field::selected(selector) {
                Some(field) => Destination::Part { register, field, rest },
                None => Destination::Vector { first: register, count: 1 },
            });
        }
        Ok(())
    }

    pub fn into_action(self) -> Decoded {
        let is_float = |ty: &Type| matches!(ty, Type::Float(_));
        let mut types = self.operation.inputs.iter().chain(&self.operation.value);
        if !self.is_scalar || types.any(is_float) {
            return action(move |machine| self.run(machine));
        }
        // Half of all instructions are these, and they have no modifiers and need no frame.
        action(move |machine| {
            let wave = &mut *machine.wave;
            let mut inputs = [0; 4];
            inputs
                .iter_mut()
                .zip(&self.sources)
                .for_each(|(to, from)| *to = from.read_scalar(wave));
            let (value, flag) = self.operation.function.one_lane(0, inputs);
            if let Some(Destination::Scalar { first, count }) = self.destination {
                wave.set_scalars(first, count, value);
            }
            if self.operation.has_flag {
                wave.scc = flag;
            }
            Ok(())
        })
    }

    pub fn run(&self, machine: &mut Machine) -> Result {
        self.compute(machine.wave, &mut machine.frames[0])?;
        self.commit(machine.wave, &machine.frames[0]);
        Ok(())
    }

    #[inline]
    pub fn compute(&self, wave: &Wave, frame: &mut Frame) -> Result {
        (frame.lanes, frame.active) =
            if self.is_scalar { (1, 1) } else { (wave.size, wave.exec()) };
        for (index, (source, values)) in self.sources.iter().zip(&mut frame.inputs).enumerate() {
            source.read(wave, &mut values[..frame.lanes]);
            if let (0, Some(dpp)) = (index, &self.dpp) {
                frame.active = dpp.apply(values, frame.active);
            }
            source.modify(wave.mode, &mut values[..frame.lanes]);
        }
        self.operation.function.every_lane(frame);
        if let Some(ty @ Type::Float(bits)) = self.operation.value {
            if wave.mode & if bits == 32 { 0x3 } else { 0xc } != 0 {
                return Err("only rounding to nearest is modelled".into());
            }
            let values = &mut frame.values[..frame.lanes];
            flush_denormals(ty, wave.mode & 0xa0, values);
            match bits {
                _ if !self.clamps => {}
                16 => clamp(values, f16::ONE),
                32 => clamp(values, 1_f32),
                _ => clamp(values, 1_f64),
            }
        }
        Ok(())
    }

    #[inline]
    pub fn commit(&self, wave: &mut Wave, frame: &Frame) {
        if let Some(destination) = self.destination {
            destination.write(wave, frame);
        }
        if self.is_scalar && self.operation.has_flag {
            wave.scc = frame.flags != 0;
        }
        for register in &self.flag_registers {
            wave.set_lane_mask(*register, frame.flags & frame.active);
        }
    }
}

/// NaN becomes 0.
fn clamp<T: Value>(values: &mut [u64], one: T) {
    for value in values {
        match T::from_raw(*value) {
            number if number > one => *value = one.raw(),
            number if number > T::from_raw(0) => {}
            _ => *value = 0,
        }
    }
}

fn destination(syntax: &Syntax, ty: Type, target: Target) -> Result<Destination> {
    let count = ty.bits().div_ceil(32) as usize;
    match syntax.operand(0)?.kind {
        Kind::Scalar { first, .. } => Ok(Destination::Scalar { first, count }),
        Kind::Vector { first, half, .. } if ty.bits() == 16 => {
            // gfx9 still zeroes the high half in the instructions that it took over from gfx8.
            let is_old = !syntax.encoding.is_empty() && syntax.name != "v_mac_f16"
                || syntax.name.contains("legacy");
            let rest = if target.major() == 9 && is_old { Rest::Zeroed } else { Rest::Kept };
            Ok(Destination::Part { register: first, field: Field::half(half.unwrap_or(0)), rest })
        }
        Kind::Vector { first, .. } => Ok(Destination::Vector { first, count }),
        _ => Err("the destination is not a register".into()),
    }
}
