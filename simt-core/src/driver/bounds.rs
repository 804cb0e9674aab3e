//! The memory that a checked launch may touch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// On a checked device this many bytes follow each buffer, so that an overrun meets no other.
pub const RED_ZONE_BYTES: usize = 256;

/// All the memory that the host has given a launch.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// The name that the kernel was found by.
    pub kernel: &'static str,
    /// The buffers and views that were passed or declared.
    pub extents: Vec<Extent>,
    /// The buffers that have left tracking, by address, as they were at the launch.
    pub escaped: Arc<BTreeMap<usize, Escaped>>,
}

/// A buffer or a view.
#[derive(Clone, Debug)]
pub struct Extent {
    /// The addresses of its bytes.
    pub range: Range<usize>,
    /// Whether the host passed it to be read only.
    pub is_const: bool,
    /// The range with as much around it as no other work can write while the launch runs. `None` if
    /// not even the range is safe from that.
    pub quiet: Option<Range<usize>>,
    /// Where the red zone of its buffer starts.
    pub red_zone: usize,
}

/// A buffer whose raw pointer was given out.
#[derive(Clone, Copy, Debug)]
pub struct Escaped {
    /// The address after its last byte.
    pub end: usize,
    /// Whether it has been dropped.
    pub is_freed: bool,
}
