//! Element types over the safe layer's bytes.

mod declared;
mod device;
mod host;
mod methods;
mod view;

pub use declared::BufferUse;
pub use device::GpuBuffer;
pub use host::{HostSlice, HostSliceMut, ManagedBuffer, PinnedBuffer};
pub use view::{GpuSlice, GpuSliceMut};
