//! Events for borrowed streams, on a driver whose events need their stream.
//!
//! The owner of a borrowed stream may destroy it while simt still waits for its work. So each event
//! that simt will ask about is recorded on a relay: a stream of simt's own, which only follows the
//! borrowed one.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Context, RawStream};
use crate::Result;
use crate::driver::{EventHandle, StreamHandle};
use crate::order::TrackedStream as _;

/// A relay's stream, and the event by which it follows the borrowed stream. Both are made on first
/// use.
#[derive(Default)]
pub(super) struct Relay(Mutex<Option<(RawStream, EventHandle)>>);

impl Relay {
    /// Makes `event` stand for the work so far on `borrowed`.
    pub fn record(
        &self,
        context: &Arc<Context>,
        borrowed: StreamHandle,
        event: EventHandle,
    ) -> Result<()> {
        let mut made = self.0.lock();
        let (raw_stream, link) = match &mut *made {
            Some(made) => made,
            none => {
                let raw_stream = RawStream::create(context, 0)?;
                let link = raw_stream.new_event()?;
                none.insert((raw_stream, link))
            }
        };
        // SAFETY: the tracker records on a borrowed stream only while it is lent, and `raw_stream`
        // keeps its event alive.
        context.call(&"mark a borrowed stream", |d| unsafe { d.record_event(*link, borrowed) })?;
        raw_stream.wait_for(*link)?;
        raw_stream.record(event)
    }
}

/// The relays of a device, each with the stream that it follows. They are kept, since a program may
/// borrow a stream anew for each launch.
#[derive(Default)]
pub(super) struct Relays(Mutex<Vec<(StreamHandle, Arc<Relay>)>>);

impl Relays {
    /// Returns the relay for a stream. Two streams never share one, or each would wait for the
    /// other.
    pub fn following(&self, borrowed: StreamHandle) -> Arc<Relay> {
        let mut all = self.0.lock();
        let own = all.iter().position(|(stream, _)| *stream == borrowed);
        let unused = || all.iter().position(|(_, relay)| Arc::strong_count(relay) == 1);
        let index = own.or_else(unused).unwrap_or_else(|| {
            all.push((borrowed, Arc::default()));
            all.len() - 1
        });
        all[index].0 = borrowed;
        Arc::clone(&all[index].1)
    }
}
