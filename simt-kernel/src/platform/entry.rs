//! What both vendors' entry points do with their parameters.
//!
//! An element such as `[f16; 8]` is aligned like its parts, so it would be loaded a part at a time.
//! Buffers are aligned far better, unless a view was cast from the middle of one. So a kernel with
//! such elements is compiled twice, and its entry point tests the addresses.

/// The widest load, in bytes.
const WIDEST: usize = 16;

unsafe extern "C" {
    /// Returns its argument. A compiler that saw through the test of the addresses would drop what
    /// it is then told to assume, so it learns this only once it has used their alignments.
    #[link_name = "__simt_hide"]
    pub safe fn hide(value: u32) -> u32;
}

/// A parameter of an entry point.
pub trait Parameter: Copy {
    /// Returns whether it points to elements that wider loads may reach than their type promises.
    fn may_widen(self) -> bool;

    /// Returns 0 unless its address rules those loads out.
    fn misalignment(self) -> usize;
}

impl<T: Copy> Parameter for T {
    #[inline(always)]
    default fn may_widen(self) -> bool {
        false
    }

    #[inline(always)]
    default fn misalignment(self) -> usize {
        0
    }
}

/// Returns the widest load that tiles a `T`.
const fn widest<T>() -> usize {
    1 << (size_of::<T>() | WIDEST).trailing_zeros()
}

macro_rules! pointers {
    ($($kind:tt),*) => {$(
        impl<T> Parameter for *$kind T {
            #[inline(always)]
            fn may_widen(self) -> bool {
                size_of::<T>() > 0 && widest::<T>() > align_of::<T>()
            }

            #[inline(always)]
            fn misalignment(self) -> usize {
                if self.may_widen() { self.addr() & (widest::<T>() - 1) } else { 0 }
            }
        }
    )*};
}
pointers!(const, mut);

/// Calls a kernel's thread with the entry point's parameters.
#[doc(hidden)]
#[macro_export]
macro_rules! __call {
    ($thread:ident($($param:ident),*)) => {{
        use $crate::__private::{Parameter, hide};
        if (false $(|| Parameter::may_widen($param))*)
            && hide(0 $(| Parameter::misalignment($param) as u32)*) == 0
        {
            $(::core::hint::assert_unchecked(Parameter::misalignment($param) == 0);)*
            $thread($($param),*)
        } else {
            $thread($($param),*)
        }
    }};
}
