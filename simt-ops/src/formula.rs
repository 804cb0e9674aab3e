//! The process's elementwise operations and reductions, each kept once.

use std::collections::HashMap;
use std::fmt;
use std::sync::{LazyLock, Mutex, PoisonError};

use simt::{Error, Result};

use crate::program::Program;

/// An operation whose kernels are generated from a [`Program`].
#[derive(Clone, Copy)]
pub(crate) struct Formula(&'static Interned);

struct Interned {
    /// Ids count from 0, so that a launcher finds its kernels with no hashing.
    id: usize,
    program: Program,
    name: String,
    run: usize,
    input_run: usize,
}

/// Fused operations are never freed, so these keep them under 100 MB.
const MAX_FUSED: usize = 1 << 16;
const MAX_FUSED_STEPS: usize = 1 << 20;

/// Every formula of the process.
#[derive(Default)]
struct Table {
    operations: HashMap<&'static Program, Formula>,
    /// The number of operations that are not built in, and of their steps.
    fused: usize,
    fused_steps: usize,
}

impl Formula {
    pub fn intern(program: Program, is_built_in: bool) -> Result<Self> {
        static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);
        let mut table = TABLE.lock().unwrap_or_else(PoisonError::into_inner);
        let Table { operations: all, fused, fused_steps } = &mut *table;
        if let Some(known) = all.get(&program) {
            return Ok(*known);
        }
        if !is_built_in {
            if *fused == MAX_FUSED || *fused_steps + program.steps.len() > MAX_FUSED_STEPS {
                let reason = format!(
                    "the process has made {fused} distinct ones of {fused_steps} steps in all, and the \
                     limits are {MAX_FUSED} and {MAX_FUSED_STEPS}; pass a number that changes through \
                     `Fusion::scalar`"
                );
                let action = format!("make the operation {}", program.describe());
                return Err(Error::invalid_argument(action, reason));
            }
            (*fused, *fused_steps) = (*fused + 1, *fused_steps + program.steps.len());
        }
        let tensors = program.inputs.iter().filter(|input| !input.is_scalar);
        let input_run = 16 / tensors.map(|input| input.dtype.size()).max().unwrap_or(1);
        // A reduction writes too little for its output to count.
        let run = input_run.min(16 / program.reduce.map_or(program.output().size(), |_| 1));
        let interned =
            Interned { id: all.len(), name: program.describe(), run, input_run, program };
        let operation = Self(Box::leak(Box::new(interned)));
        all.insert(operation.program(), operation);
        Ok(operation)
    }

    #[inline]
    pub fn id(self) -> usize {
        self.0.id
    }

    #[inline]
    pub fn program(self) -> &'static Program {
        &self.0.program
    }

    /// Returns how many neighbouring elements a GPU thread takes at once: 16 bytes of the widest
    /// type.
    #[inline]
    pub fn run(self) -> usize {
        self.0.run
    }

    /// Returns how many elements of its widest tensor input are 16 bytes.
    #[inline]
    pub fn input_run(self) -> usize {
        self.0.input_run
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.name)
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
