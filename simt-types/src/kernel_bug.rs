//! What the checker reports.

use std::fmt;

use simt_abi::Dim3;

/// A bug that the checker found in a kernel. It is a fault of the device.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelBug {
    /// What kind of bug it is.
    pub kind: BugKind,
    /// The kernel.
    pub kernel: String,
    /// Where it happened. That is not known of a Rust kernel's accesses.
    pub site: Option<BugSite>,
    /// The earlier side of a race.
    pub other_site: Option<BugSite>,
    /// The parameter that points to the memory, counted from 0.
    pub parameter: Option<usize>,
    /// The bytes from the start of the buffer, view or variable to the access.
    pub offset: Option<isize>,
    description: String,
}

/// The kinds of [`KernelBug`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BugKind {
    /// An access outside a buffer, a view, a variable or shared memory.
    OutOfBounds,
    /// An access to memory that was dropped or freed.
    UseAfterFree,
    /// An address that is not aligned for its type.
    Misaligned,
    /// A read of memory that nothing wrote.
    UninitializedRead,
    /// Two threads use the same memory, one of them writes it, and nothing orders the two.
    Race,
    /// A write to memory that the host passed as `*const`.
    WriteToConst,
    /// A barrier that some threads of the block do not reach.
    DivergentBarrier,
    /// The mask of a shuffle, a vote or `__syncwarp` is not that of the lanes which call it.
    InvalidMask,
    /// An integer division or remainder by zero.
    DivisionByZero,
}

/// A thread at a line of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BugSite {
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
    /// The block's position in the grid.
    pub block: Dim3,
    /// The thread's position in its block.
    pub thread: Dim3,
}

/// Makes a report that has only its words so far. `description` follows the site, if there is one.
pub fn new(kind: BugKind, kernel: String, description: String) -> KernelBug {
    let (site, other_site, parameter, offset) = Default::default();
    KernelBug { kind, kernel, site, other_site, parameter, offset, description }
}

/// Makes the site of this thread at this line of `file`.
pub fn site(file: String, line: u32, block: Dim3, thread: Dim3) -> BugSite {
    BugSite { file, line, block, thread }
}

impl fmt::Display for KernelBug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in kernel `{}`: ", self.kind, self.kernel)?;
        if let Some(site) = &self.site {
            write!(f, "{site} ")?;
        }
        f.write_str(&self.description)
    }
}

impl fmt::Display for BugKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfBounds => "access out of bounds",
            Self::UseAfterFree => "use after free",
            Self::Misaligned => "misaligned access",
            Self::UninitializedRead => "uninitialised read",
            Self::Race => "data race",
            Self::WriteToConst => "write to constant memory",
            Self::DivergentBarrier => "divergent barrier",
            Self::InvalidMask => "invalid mask",
            Self::DivisionByZero => "division by zero",
        })
    }
}

impl fmt::Display for BugSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let triple = |Dim3 { x, y, z }| format!("({x}, {y}, {z})");
        let (thread, block) = (triple(self.thread), triple(self.block));
        write!(f, "at {}:{}, thread {thread} of block {block}", self.file, self.line)
    }
}
