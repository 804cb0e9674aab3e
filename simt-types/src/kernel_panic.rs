//! What a Rust kernel's panic reports.

use std::fmt;

/// A panic in a Rust kernel, whose thread ended there while the others ran on; or one that another
/// kernel reported through its `Status`, whose place is that of the launch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelPanic {
    /// The kernel.
    pub kernel: String,
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
    /// The panic's message, which of a Rust kernel only the CPU back end keeps.
    pub message: Option<String>,
}

/// Makes the report of a panic in `kernel`, at this line of `file`.
pub fn new(kernel: String, file: String, line: u32, message: Option<String>) -> KernelPanic {
    KernelPanic { kernel, file, line, message }
}

impl fmt::Display for KernelPanic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel `{}` panicked at {}:{}", self.kernel, self.file, self.line)?;
        match &self.message {
            Some(message) => write!(f, ": {message}"),
            None => f.write_str("; run it with SIMT_DEVICE=cpu to see the message"),
        }
    }
}
