//! The memory that a checked launch may touch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

/// On a checked device this many bytes follow each buffer, so that an overrun meets no other.
pub const RED_ZONE_BYTES: usize = 256;

/// All the memory that the host has given a launch.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// The name that the kernel was found by.
    pub kernel: &'static str,
    /// The buffers and views that were passed or declared.
    pub extents: Vec<Extent>,
}

/// A buffer or a view.
#[derive(Clone, Debug)]
pub struct Extent {
    /// The addresses of its bytes.
    pub range: Range<usize>,
    /// Whether the host passed it to be read only.
    pub is_const: bool,
    /// The range with as much around it as no other work can write while the launch runs. `None` if
    /// not even the range is safe from that. Nor is it once the buffer has [escaped](EscapedBuffers).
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

/// The escaped buffers of all checked devices at one moment, since a kernel may reach a peer's. A freed
/// one stays until another takes its place.
#[derive(Clone, Debug, Default)]
pub struct EscapedBuffers(Arc<BTreeMap<usize, Escaped>>);

static ESCAPED: LazyLock<Mutex<EscapedBuffers>> = LazyLock::new(Mutex::default);

impl EscapedBuffers {
    /// Returns them as they are now. For a graph's launches, the moment that counts is the replay.
    pub fn now() -> Self {
        ESCAPED.lock().clone()
    }

    /// Returns those that share a byte with the range, each after its address, from the last down.
    pub fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = (usize, Escaped)> {
        let earlier = self.0.range(..range.end).rev().map(|(&start, &buffer)| (start, buffer));
        earlier.take_while(move |(_, buffer)| buffer.end > range.start)
    }

    /// Returns whether any that is not freed shares a byte with the range.
    pub fn has_live(&self, range: Range<usize>) -> bool {
        self.overlapping(range).any(|(_, buffer)| !buffer.is_freed)
    }

    /// Lets any checked kernel use the range.
    #[cold]
    pub(crate) fn add(Range { start, end }: Range<usize>) {
        let mut escaped = ESCAPED.lock();
        let overlapping = Vec::from_iter(escaped.overlapping(start..end));
        let holds_it = |&(from, other): &(usize, Escaped)| {
            !other.is_freed && from <= start && end <= other.end
        };
        if start < end && !overlapping.iter().any(holds_it) {
            let escaped = Arc::make_mut(&mut escaped.0);
            for (start, _) in overlapping {
                escaped.remove(&start);
            }
            escaped.insert(start, Escaped { end, is_freed: false });
        }
    }

    /// Makes later launches report a use of the buffer that started here.
    #[cold]
    pub(crate) fn free(start: usize) {
        let escaped = &mut ESCAPED.lock().0;
        if let Some(&live) = escaped.get(&start).filter(|buffer| !buffer.is_freed) {
            Arc::make_mut(escaped).insert(start, Escaped { is_freed: true, ..live });
        }
    }
}
