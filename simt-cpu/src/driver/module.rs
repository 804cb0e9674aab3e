//! Loaded host code: its kernels and its global variables, by name.

use std::sync::Arc;

use simt_abi::{HostGlobal, HostKernel};
use simt_core::driver::Address;

use crate::exec::Function;

#[derive(Debug)]
pub struct Module {
    functions: Vec<Arc<Function>>,
    globals: Vec<(String, Address, usize)>,
}

impl Module {
    /// Code that is part of the program.
    pub fn linked(kernels: &[HostKernel], globals: &[HostGlobal]) -> Result<Self, String> {
        let functions = kernels.iter().map(|kernel| Function::new(kernel).map(Arc::new));
        let globals = globals.iter().map(|global| {
            (global.name().to_owned(), Address::from_ptr(global.address().cast()), global.bytes())
        });
        Ok(Self { functions: functions.collect::<Result<_, _>>()?, globals: globals.collect() })
    }

    pub fn function(&self, name: &str) -> Option<&Arc<Function>> {
        self.functions.iter().find(|function| function.name == name)
    }

    pub fn global(&self, name: &str) -> Option<(Address, usize)> {
        self.globals.iter().find(|(other, ..)| other == name).map(|&(_, at, bytes)| (at, bytes))
    }
}
