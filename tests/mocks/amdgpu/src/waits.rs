//! A wave's outstanding loads.
//!
//! A load fills its registers at once here, but on a card they hold the value only after a wait on
//! the load's counter. So they count as pending until then, and no instruction may touch them.

use std::ops::Range;

use crate::syntax::Kind;
use crate::wave::{NULL, SCALARS};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Counter {
    /// Global and scratch memory: `vmcnt` or `loadcnt`.
    Vector,
    /// Shared memory: `lgkmcnt` or `dscnt`.
    Shared,
    /// Scalar loads: `lgkmcnt` or `kmcnt`. They return in any order, so only a wait for 0 helps.
    Scalar,
}

/// Halves of registers, the scalar ones first, since a 16-bit load leaves the other half usable.
pub(crate) type Halves = Range<usize>;

pub(crate) fn halves(operand: Kind) -> Option<Halves> {
    let (first, count, half) = match operand {
        Kind::Scalar { first, count } if first != NULL => (first, count, None),
        Kind::Vector { first, count, half } => (SCALARS + first, count, half),
        _ => return None,
    };
    Some(match half {
        Some(half) => 2 * first + half as usize..2 * first + half as usize + 1,
        None => 2 * first..2 * (first + count),
    })
}

#[derive(Default)]
pub(crate) struct Waits {
    issued: [u64; 3],
    pending: Vec<Load>,
}

struct Load {
    counter: Counter,
    number: u64,
    registers: Halves,
    /// The address after the load's instruction.
    next_pc: u64,
}

impl Waits {
    /// Counts an operation, which may fill registers.
    pub fn issue(&mut self, counter: Counter, destination: Option<Kind>, next_pc: u64) {
        self.issued[counter as usize] += 1;
        if let Some(registers) = destination.and_then(halves) {
            let number = self.issued[counter as usize];
            self.pending.push(Load { counter, number, registers, next_pc });
        }
    }

    /// Waits until at most `left` of a counter's operations are outstanding.
    pub fn wait(&mut self, counter: Counter, left: u64) {
        if counter != Counter::Scalar || left == 0 {
            let done = self.issued[counter as usize].saturating_sub(left);
            self.pending.retain(|load| load.counter != counter || load.number > done);
        }
    }

    /// The address after a load that is still filling one of these registers.
    #[inline]
    pub fn conflict(&self, used: &[Halves]) -> Option<u64> {
        let overlaps = |load: &&Load| {
            let Range { start, end } = load.registers;
            used.iter().any(|used| used.start < end && start < used.end)
        };
        self.pending.iter().find(overlaps).map(|load| load.next_pc)
    }
}
