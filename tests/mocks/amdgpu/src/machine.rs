//! What every family of instructions works on, and what it answers with.

use crate::Result;
use crate::space::Global;
use crate::wave::{Lanes, Wave};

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
    Barrier {
        arrives: bool,
        waits: bool,
    },
    /// Waits for this many other waves, of any block.
    GridBarrier {
        others: u32,
    },
    End,
}

pub(crate) type Action = Box<dyn Fn(&mut Machine) -> Result<Flow> + Send + Sync>;

/// A family's answer: `None` if the instruction is not one of its own.
pub(crate) type Decoded = Result<Option<Action>>;

/// The answer for an instruction after which the wave simply goes on.
pub(crate) fn action(run: impl Fn(&mut Machine) -> Result + Send + Sync + 'static) -> Decoded {
    Ok(Some(Box::new(move |machine| run(machine).map(|()| Flow::Continue))))
}

/// The operands and results of one operation.
pub(crate) struct Frame {
    pub lanes: usize,
    pub inputs: [Lanes<u64>; 4],
    pub values: Lanes<u64>,
    pub flags: u64,
    /// The lanes whose results are written.
    pub active: u64,
}

impl Default for Frame {
    fn default() -> Self {
        Self { lanes: 0, inputs: [[0; 64]; 4], values: [0; 64], flags: 0, active: 0 }
    }
}
