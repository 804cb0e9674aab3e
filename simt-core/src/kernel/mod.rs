//! Modules, their kernels, and launching them.

mod arguments;
mod capture;
mod function;
mod launch;
mod module;
mod rust;

pub use arguments::{Arguments, Uses};
pub use function::{Function, KernelAttributes, LinkedLauncher};
pub use launch::Shape;
pub use module::{Module, Names};
