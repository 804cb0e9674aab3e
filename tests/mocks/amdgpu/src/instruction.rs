//! Turns an instruction's text into a closure, by asking each family in turn.

use crate::machine::Action;
use crate::syntax::{Kind, Syntax};
use crate::waits::{Halves, halves};
use crate::{Result, Target, alu, control, lanes, matrix, memory};

pub(crate) struct Instruction {
    pub run: Action,
    /// The registers that no load may still be filling.
    pub uses: Vec<Halves>,
    /// How many vector registers the wave needs to have.
    pub vectors: usize,
}

impl Instruction {
    pub fn decode(text: &str, target: Target) -> Result<Self> {
        let mut parts: Vec<_> = text.split(" :: ").map(Syntax::parse).collect();
        let operands = || parts.iter().flat_map(|part| &part.operands).map(|operand| operand.kind);
        // Loads on one counter return in order, so one may overwrite another's registers.
        let destinations = usize::from(memory::returns_data(&parts[0]));
        let uses = operands().skip(destinations).filter_map(halves).collect();
        let end =
            |kind| if let Kind::Vector { first, count, .. } = kind { first + count } else { 0 };
        let vectors = operands().map(end).max().unwrap_or(0);

        let run = match &mut parts[..] {
            [first, second] => alu::decode_dual(first, second, target)?,
            [syntax] => {
                [control::decode, lanes::decode, memory::decode, matrix::decode, alu::decode]
                    .into_iter()
                    .find_map(|decode| decode(syntax, target).transpose())
                    .transpose()?
            }
            _ => None,
        };
        let run = run.ok_or("the instruction is unknown")?;
        match parts.iter().flat_map(|part| &part.modifiers).next() {
            Some((key, _)) => Err(format!("`{key}` is unknown")),
            None => Ok(Self { run, uses, vectors }),
        }
    }
}
