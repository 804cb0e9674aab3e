//! A strict interpreter of AMD's GPU instructions, for the mock of the kernel driver.
//!
//! LLVM disassembles a code object into a [`Program`]. When a wave first reaches an instruction,
//! its text is turned into a closure, which every later wave calls. [`Dispatch::run`] interleaves
//! the waves of a few blocks at a time, on the calling thread, in an order that a seed decides.
//!
//! Its job is to find faults, so each of these is a [`Fault`], though a card would carry on:
//!
//! - An instruction, operand or modifier that it does not know.
//! - An access outside an allocation, the block's shared memory or the thread's scratch memory.
//! - The use of a load's register before the wait that covers it.
//! - An atomic operation on the host's memory that PCIe cannot carry.
//!
//! Registers, shared memory and scratch memory start as garbage. There are no caches, and the
//! approximate instructions, such as `v_rcp_f32`, give the nearest value.
//!
//! | Module | Its job |
//! |---|---|
//! | `program`, `syntax`, `instruction` | From a code object to text, and from text to a closure |
//! | `alu`, `control`, `lanes`, `matrix`, `memory` | The instructions, by family |
//! | `machine`, `wave`, `waits`, `space` | What they work on: registers, outstanding loads and memory |
//! | `descriptor`, `dispatch` | How a wave starts, and which one runs next |
//! | `tests` | Compares the arithmetic with AMD's pseudocode, and lists that text's errata |

mod alu;
mod control;
mod descriptor;
mod dispatch;
mod instruction;
mod lanes;
mod machine;
mod matrix;
mod memory;
mod program;
mod space;
mod syntax;
mod target;
#[cfg(test)]
mod tests;
mod waits;
mod wave;

pub use dispatch::{Dispatch, Fault, Packet};
pub use program::Program;
pub use space::{Card, PRIVATE_APERTURE, Region, SHARED_APERTURE};
pub use target::Target;

/// What went wrong in one instruction. The dispatch adds where.
type Result<T = ()> = std::result::Result<T, String>;
