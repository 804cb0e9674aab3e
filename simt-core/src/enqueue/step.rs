//! What a graph knows of each piece of its work.

use std::mem::MaybeUninit;

use simt_abi::Dim3;
use smallvec::SmallVec;

use crate::driver::{Bounds, FunctionHandle, NodeHandle};
use crate::memory::{Allocation, Use};
use crate::order::Access;
use crate::schedule::Extent;

/// A copy, a fill, a launch, or whatever another library enqueued between two of those.
#[derive(Default)]
pub(crate) struct Step {
    /// The driver's nodes that it ends with.
    pub tails: SmallVec<[NodeHandle; 1]>,
    pub uses: HeldUses,
    pub launch: Option<LaunchKind>,
}

impl Step {
    /// Returns whether it touches no memory but that of its uses. Another library's work has none.
    pub fn is_tracked(&self) -> bool {
        self.launch.map_or(!self.uses.is_empty(), |kind| kind.is_tracked)
    }

    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        self.uses.iter().map(HeldUse::extent)
    }
}

/// A use that keeps its allocation alive.
#[derive(Clone)]
pub(crate) struct HeldUse {
    pub allocation: triomphe::Arc<Allocation>,
    pub access: Access,
    replaces: bool,
    range: (usize, usize),
}

pub(crate) type HeldUses = SmallVec<[HeldUse; 2]>;

impl HeldUse {
    pub fn all(uses: &[Use<'_>]) -> HeldUses {
        let hold = |&Use { allocation, access, replaces, range, .. }: &Use<'_>| Self {
            allocation: allocation.clone_arc(),
            access,
            replaces: replaces || allocation.is_scratch,
            range,
        };
        uses.iter().map(hold).collect()
    }

    pub fn borrow(&self) -> Use<'_> {
        let Self { ref allocation, access, replaces, range } = *self;
        let allocation = allocation.borrow_arc();
        Use { allocation, access, replaces, is_const: access == Access::Read, range }
    }

    pub fn extent(&self) -> Extent {
        let (start, bytes) = self.range;
        (start..start + bytes, self.access != Access::Read)
    }
}

/// All that an update of a launch cannot change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct LaunchKind {
    pub name: &'static str,
    pub function: FunctionHandle,
    pub cooperative: bool,
    pub cluster: Option<Dim3>,
    /// Whether the kernel touches no memory but that of its uses.
    pub is_tracked: bool,
    /// Whether it may start before the launch that it depends on has ended.
    pub starts_early: bool,
    /// If it has a status, its place among the graph's sites. Only this may change in an update.
    pub site: Option<usize>,
}

/// A launch with a copy of its arguments.
pub(crate) struct Replacement {
    pub kind: LaunchKind,
    /// The kernel's entry point for this shape and these buffers.
    pub function: FunctionHandle,
    pub blocks: Dim3,
    pub threads: Dim3,
    pub shared_bytes: u32,
    pub args: Vec<Box<[MaybeUninit<u8>]>>,
    pub bounds: Option<Box<Bounds>>,
    pub uses: HeldUses,
}
