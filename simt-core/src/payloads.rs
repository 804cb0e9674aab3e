//! The types that a back end puts in the variants of `simt`'s enums.

/// Declares a back end's payload types, in the crate that has its `runtime()`.
#[macro_export]
macro_rules! payloads {
    (
        $vendor:literal: $physical:ident, $device:ident, $scoped:ident, $buffer:ident,
        $module:ident, $stream:ident, $kernel:ident
    ) => {
        #[doc = concat!("A ", $vendor, " device that need not be open.")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $physical(#[doc(hidden)] pub $crate::context::PhysicalDevice);

        impl $physical {
            /// Returns the number of devices.
            ///
            /// # Errors
            ///
            /// If the driver is missing or broken, or has no device.
            pub fn count() -> ::simt_types::Result<i32> {
                $crate::context::PhysicalDevice::count(runtime())
            }

            /// Returns the device with this index.
            ///
            /// # Errors
            ///
            /// As for `count`, or if there is no such device.
            pub fn get(index: i32) -> ::simt_types::Result<Self> {
                $crate::context::PhysicalDevice::get(runtime(), index).map(Self)
            }

            /// Returns the device's index, which is also the driver's.
            pub fn index(&self) -> i32 {
                self.0.index()
            }
        }

        #[doc = concat!("An open ", $vendor, " device.")]
        #[derive(Clone, Debug)]
        pub struct $device(#[doc(hidden)] pub ::std::sync::Arc<$crate::device::Device>);

        impl $device {
            /// Opens the device.
            ///
            /// # Errors
            ///
            /// If the driver refuses.
            pub fn new(physical: $physical) -> ::simt_types::Result<Self> {
                $crate::device::Device::open(physical.0).map(Self)
            }

            /// Makes the device current on this thread until the guard is dropped.
            ///
            /// # Errors
            ///
            /// If the device has faulted, or the driver refuses.
            pub fn lock(&self) -> ::simt_types::Result<$scoped> {
                $crate::device::Scope::enter(&self.0).map($scoped)
            }

            /// Returns the driver's handle of its context.
            pub fn as_raw(&self) -> *mut ::std::ffi::c_void {
                self.0.raw().as_ptr()
            }
        }

        #[doc = concat!("Keeps a ", $vendor, " device current on this thread.")]
        #[derive(Debug)]
        #[must_use = "the device is current only while the guard lives"]
        pub struct $scoped(#[doc(hidden)] pub $crate::device::Scope);

        #[doc = concat!("Memory on a ", $vendor, " device.")]
        pub struct $buffer<T = u8>(
            #[doc(hidden)] pub $crate::memory::Region,
            #[doc(hidden)] pub ::std::marker::PhantomData<fn() -> T>,
        );

        impl<T> $buffer<T> {
            /// Returns the buffer's address. As with `GpuBuffer::as_ptr`, the memory leaves
            /// tracking.
            pub fn as_raw(&self) -> *mut ::std::ffi::c_void {
                self.0.span().escape().as_ptr()
            }
        }

        #[doc = concat!("Code on a ", $vendor, " device.")]
        #[derive(Clone, Debug)]
        pub struct $module(#[doc(hidden)] pub ::std::sync::Arc<$crate::kernel::Module>);

        #[doc = concat!("A stream of a ", $vendor, " device.")]
        #[derive(Clone, Debug)]
        pub struct $stream(#[doc(hidden)] pub ::std::sync::Arc<$crate::enqueue::Stream>);

        #[doc = concat!("A kernel on a ", $vendor, " device.")]
        pub struct $kernel<P>(
            #[doc(hidden)] pub $crate::kernel::Function,
            #[doc(hidden)] pub ::std::marker::PhantomData<fn(P)>,
        );

        $crate::payloads!(@handles $module, $stream, $kernel<P>);
        $crate::payloads!(@debug $buffer, $kernel);
    };
    (@handles $($name:ident $(<$param:ident>)?),*) => {$(
        impl $(<$param>)? $name $(<$param>)? {
            /// Returns the driver's handle, which lives as long as this does.
            pub fn as_raw(&self) -> *mut ::std::ffi::c_void {
                self.0.raw().as_ptr()
            }
        }
    )*};
    (@debug $($name:ident),*) => {$(
        impl<T> ::std::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.0).finish()
            }
        }
    )*};
}
