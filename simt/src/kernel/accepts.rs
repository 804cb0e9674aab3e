//! Which arguments each kind of parameter takes.

use simt_core::memory::Use;

use crate::{GpuBuffer, GpuSlice, GpuSliceMut, KernelParam, ManagedBuffer, PinnedBuffer, Pod};

/// A parameter of this type takes an argument of type `A`. It is sealed.
///
/// | Parameter | Takes |
/// |---|---|
/// | Any `T` | A `T` |
/// | `*const T`, `*mut T` | Also a `&` or `&mut` of any buffer or view of `T`, a view by value, or an `Option<&GpuBuffer<T>>`, where `None` is null |
/// | `*const T` | Also a `*mut T` |
///
/// The parameter, not the argument, says whether a buffer is read or written, so `&x` may fill both
/// kinds in an in-place launch.
#[diagnostic::on_unimplemented(
    message = "a kernel parameter of type `{Self}` cannot take `{A}`",
    label = "in these arguments",
    note = "a value must have exactly the parameter's type; a pointer to `T` takes that pointer, a \
            reference to a buffer or view of `T`, or an `Option<&GpuBuffer<T>>`"
)]
pub trait Accepts<A>: KernelParam + sealed::Slot<A> {}

pub(super) mod sealed {
    use super::Use;

    pub trait Slot<A> {
        /// Returns the value that the kernel gets. The use of a buffer behind it goes to `note`,
        /// and is a write if the kernel's own signature says that the parameter `is_written`.
        fn value<'a>(argument: &'a A, is_written: bool, note: impl FnOnce(Use<'a>)) -> Self;
    }
}

impl<T: KernelParam> Accepts<T> for T {}

impl<T: KernelParam> sealed::Slot<T> for T {
    #[inline(always)]
    fn value<'a>(argument: &'a T, _: bool, _: impl FnOnce(Use<'a>)) -> T {
        *argument
    }
}

impl<T: 'static> Accepts<*mut T> for *const T {}

impl<T> sealed::Slot<*mut T> for *const T {
    #[inline(always)]
    fn value<'a>(argument: &'a *mut T, _: bool, _: impl FnOnce(Use<'a>)) -> Self {
        argument.cast_const()
    }
}

macro_rules! pointer_slots {
    ($($buffer:ty),*) => {
        pointer_slots!(@ *const T, read: $(&$buffer, &mut $buffer,)* GpuSlice<'_, T>, GpuSliceMut<'_, T>);
        pointer_slots!(@ *mut T, write: $(&$buffer, &mut $buffer,)* GpuSlice<'_, T>, GpuSliceMut<'_, T>);
    };
    (@ $slot:ty, $access:ident: $($argument:ty),*) => {
        $(
            #[diagnostic::do_not_recommend]
            impl<T: Pod> Accepts<$argument> for $slot {}

            impl<T: Pod> sealed::Slot<$argument> for $slot {
                #[inline(always)]
                fn value<'a>(argument: &'a $argument, is_written: bool, note: impl FnOnce(Use<'a>)) -> Self {
                    let span = argument.span();
                    note(span.$access().written_if(is_written));
                    span.address().as_ptr().cast::<T>()
                }
            }
        )*

        impl<T: Pod> Accepts<Option<&GpuBuffer<T>>> for $slot {}

        impl<'b, T: Pod> sealed::Slot<Option<&'b GpuBuffer<T>>> for $slot {
            #[inline(always)]
            fn value<'a>(argument: &'a Option<&'b GpuBuffer<T>>, is_written: bool, note: impl FnOnce(Use<'a>)) -> Self {
                match argument {
                    Some(buffer) => <Self as sealed::Slot<&GpuBuffer<T>>>::value(buffer, is_written, note),
                    None => std::ptr::null_mut::<T>(),
                }
            }
        }
    };
}

pointer_slots!(
    GpuBuffer<T>,
    GpuSlice<'_, T>,
    GpuSliceMut<'_, T>,
    PinnedBuffer<T>,
    ManagedBuffer<T>
);
