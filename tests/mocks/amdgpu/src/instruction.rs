//! Turns an instruction's text into a closure, by asking each family in turn.

use crate::alu::Frame;
use crate::memory::Global;
use crate::syntax::{Kind, Syntax};
use crate::waits::{Halves, halves};
use crate::wave::Wave;
use crate::{Result, Target, alu, control, lanes, matrix, memory};

/// What an instruction can reach.
pub(crate) struct Machine<'a, 'card> {
    pub wave: &'a mut Wave,
    pub shared: &'a mut [u8],
    pub global: &'a mut Global<'card>,
    /// Room for the operands of two operations that run side by side.
    pub frames: &'a mut [Frame; 2],
}

/// What the scheduler has to do after an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flow {
    Continue,
    Sleep,
    Barrier { arrives: bool, waits: bool },
    End,
}

pub(crate) type Action = Box<dyn Fn(&mut Machine) -> Result<Flow> + Send + Sync>;

/// A family's answer: `None` if the instruction is not one of its own.
pub(crate) type Decoded = Result<Option<Action>>;

/// The answer for an instruction after which the wave simply goes on.
pub(crate) fn action(run: impl Fn(&mut Machine) -> Result + Send + Sync + 'static) -> Decoded {
    Ok(Some(Box::new(move |machine| run(machine).map(|()| Flow::Continue))))
}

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
