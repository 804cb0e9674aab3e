//! Typed buffers and views, over the bytes that `simt-core` manages.

mod declared;
mod device;
mod host;
mod methods;
mod view;

pub use declared::BufferUse;
pub use device::GpuBuffer;
pub use host::{HostSlice, HostSliceMut, ManagedBuffer, PinnedBuffer};
pub use view::{GpuSlice, GpuSliceMut};
