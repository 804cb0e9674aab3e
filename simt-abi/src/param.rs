//! What may be passed to a kernel, and where it lies in the kernel's parameter list.

use core::alloc::Layout;
use core::marker::PhantomData;

use crate::{Dim3, bf16, f16};

/// A type that can be passed to a kernel by value.
///
/// Integers, floats, `bool`, pointers and arrays are such types. Derive it for your own
/// `#[repr(C)]` structs; padding is fine.
///
/// # Safety
///
/// The type must have the layout that C gives it, and a copy of its bytes must mean the same on a
/// device as on the host: no references, and nothing that owns host memory.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel",
    note = "kernels take integers, floats, `bool`, raw pointers, arrays of these, and \
            `#[repr(C)]` structs with `#[derive(KernelParam)]`"
)]
pub unsafe trait KernelParam: Copy + 'static {
    /// Whether it is a `*mut` pointer.
    #[doc(hidden)]
    const IS_WRITTEN: bool = false;

    /// The type's alignment on the host. Code for AMD aligns `u128` to 8 bytes and not 16, so there
    /// this can exceed `align_of`, and fails to compile if that moves a field.
    #[doc(hidden)]
    const HOST_ALIGN: usize = align_of::<Self>();
}

macro_rules! plain_params {
    ($($ty:ty),*) => {$(
        // SAFETY: a plain value with the layout of its C counterpart.
        unsafe impl KernelParam for $ty {}
    )*};
}

plain_params!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
plain_params!(f16, bf16, f32, f64, bool, Dim3);

// SAFETY: as for the other integers.
unsafe impl KernelParam for u128 {
    const HOST_ALIGN: usize = 16;
}
// SAFETY: as for the other integers.
unsafe impl KernelParam for i128 {
    const HOST_ALIGN: usize = 16;
}

// SAFETY: a thin pointer is an address, which promises nothing about what it points to.
unsafe impl<T: 'static> KernelParam for *const T {}
// SAFETY: as for `*const T`.
unsafe impl<T: 'static> KernelParam for *mut T {
    const IS_WRITTEN: bool = true;
}
// SAFETY: an array is laid out like a C struct that holds one.
unsafe impl<T: KernelParam, const N: usize> KernelParam for [T; N] {
    const HOST_ALIGN: usize = T::HOST_ALIGN;
}
// SAFETY: it has no bytes.
unsafe impl<T: ?Sized + 'static> KernelParam for PhantomData<T> {}

/// Where one parameter lies in a kernel's parameter list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct ParamLayout {
    /// Bytes from the start of the list.
    pub offset: usize,
    /// The parameter's length in bytes.
    pub size: usize,
}

impl ParamLayout {
    /// Returns where a parameter of this layout lies when the one before it ends at byte `end`.
    pub const fn after(end: usize, layout: Layout) -> Self {
        Self { offset: end.next_multiple_of(layout.align()), size: layout.size() }
    }

    /// Returns the layout of a whole list: each parameter follows the last, at its own alignment.
    pub const fn list<const N: usize>(layouts: [Layout; N]) -> [Self; N] {
        let mut list = [Self { offset: 0, size: 0 }; N];
        let (mut index, mut end) = (0, 0);
        while index < N {
            list[index] = Self::after(end, layouts[index]);
            end = list[index].end();
            index += 1;
        }
        list
    }

    /// Returns the offset of the first byte after the parameter.
    pub const fn end(self) -> usize {
        self.offset + self.size
    }
}
