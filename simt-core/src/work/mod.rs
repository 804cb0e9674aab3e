//! Putting work on streams, and learning when it is done.

pub(crate) mod capture;
mod completion;
mod enqueue;
mod event;
mod graph;
mod stream;
pub(crate) mod watch;

pub use completion::Completion;
pub(crate) use enqueue::Work;
pub use event::Event;
pub use graph::Graph;
pub use stream::{Priority, Stream};
