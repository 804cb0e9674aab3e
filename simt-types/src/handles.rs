//! The handles that drivers give out.

use std::ffi::c_void;

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub usize);

        impl $name {
            /// Returns the handle as the vendor's C API spells it.
            #[inline]
            pub fn as_ptr(self) -> *mut c_void {
                std::ptr::with_exposed_provenance_mut(self.0)
            }

            /// Returns the handle that the vendor's C API spells so.
            #[inline]
            pub fn from_ptr(pointer: *const c_void) -> Self {
                Self(pointer.expose_provenance())
            }
        }
    )*};
}

handles! {
    /// What makes a device current: a `CUcontext`, or a HIP device's index.
    ContextHandle;
    /// A stream. The default value is the current device's null stream.
    StreamHandle;
    /// An event.
    EventHandle;
    /// A loaded image.
    ModuleHandle;
    /// A kernel of a loaded image.
    FunctionHandle;
    /// Captured work, from which a graph is made: a `CUgraph`, or a `hipGraph_t`.
    RecordingHandle;
    /// A copy, fill or launch of a recording.
    NodeHandle;
    /// A graph that is ready to launch.
    GraphHandle;
    /// A place in device, pinned or managed memory, which share one address space.
    Address;
}

impl Address {
    /// Returns the address `bytes` further on.
    #[inline]
    #[must_use]
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }
}

/// A function that a driver calls on a thread of its own, with the stream, the status of the work
/// before it (0 for success) and the caller's data.
pub type Callback = unsafe extern "C" fn(StreamHandle, i32, *mut c_void);
