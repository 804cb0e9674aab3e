//! An operation as a back end gets it.

use std::sync::Arc;

use simt::GpuStream;

use super::Member;
use crate::call::Transfer;

/// One rank's transfer, and the stream that it goes to.
#[derive(Clone, Copy)]
pub(crate) struct Step<'a> {
    pub member: &'a Arc<Member>,
    pub stream: &'a GpuStream,
    pub transfer: &'a Transfer,
}

impl Step<'_> {
    pub fn is_empty(&self) -> bool {
        self.transfer.call.len == 0
    }

    pub fn stream_key(&self) -> (usize, usize) {
        self.member.stream_key(self.stream)
    }
}

impl Member {
    /// Tells streams apart. Every device's default stream has the same handle.
    pub fn stream_key(&self, stream: &GpuStream) -> (usize, usize) {
        (self.gpu.as_raw().addr(), stream.as_raw().addr())
    }
}

/// Returns the different values of `items`, by `key` and in its order.
pub(crate) fn distinct<T, K: Ord>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_unstable_by_key(&key);
    items.dedup_by_key(|item| key(item));
    items
}
