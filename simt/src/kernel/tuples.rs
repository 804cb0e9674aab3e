//! Tuples as parameter lists and as argument lists.

use std::alloc::Layout;

use simt_core::kernel::{Function, Shape, Uses};

use super::Accepts;
use super::accepts::sealed::Slot;
use crate::{BufferUse, KernelParam, ParamLayout, Result};

/// A kernel's parameter list: a tuple of up to 24 [`KernelParam`](trait@KernelParam)s, or
/// [`Untyped`](crate::Untyped). It is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a kernel's parameter list",
    note = "use a tuple of up to 24 `KernelParam` types, with a trailing comma if there is one: \
            `(*mut f32,)`; for more, use `Untyped`"
)]
pub trait Params: sealed::Sealed + 'static {
    #[doc(hidden)]
    const LAYOUT: Option<&'static [ParamLayout]>;
}

/// These parameters take the arguments `A`: a tuple of the same length, each element of which its
/// parameter [`Accepts`]. It is sealed.
#[diagnostic::on_unimplemented(
    message = "a kernel with the parameters `{Self}` cannot take the arguments `{A}`",
    note = "pass a tuple with one argument for each parameter, or `&KernelArgs` for `Untyped`"
)]
pub trait AcceptsAll<A>: Params + sealed::Takes<A> {
    /// # Safety
    ///
    /// As for `Kernel::launch_with_uses`, on a function with these parameters.
    #[doc(hidden)]
    unsafe fn launch(
        function: &Function,
        shape: &Shape<'_>,
        args: A,
        uses: &[BufferUse<'_>],
    ) -> Result<()>;
}

pub(super) mod sealed {
    pub trait Sealed {}
    pub trait Takes<A> {}
}

/// Implements the traits for a tuple, and then for each of its tails.
macro_rules! tuples {
    () => {
        tuples!(@one);
    };
    ($param:ident $arg:ident $($rest:ident)*) => {
        tuples!(@one $param $arg $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($param:ident $arg:ident)*) => {
        impl<$($param),*> sealed::Sealed for ($($param,)*) {}
        impl<$($param, $arg),*> sealed::Takes<($($arg,)*)> for ($($param,)*) {}

        impl<$($param: KernelParam),*> Params for ($($param,)*) {
            const LAYOUT: Option<&'static [ParamLayout]> =
                Some(&ParamLayout::list([$(Layout::new::<$param>()),*]));
        }

        impl<$($param: Accepts<$arg>, $arg),*> AcceptsAll<($($arg,)*)> for ($($param,)*) {
            #[inline]
            #[allow(non_snake_case, reason = "each variable is named after its type")]
            unsafe fn launch(
                function: &Function,
                shape: &Shape<'_>,
                args: ($($arg,)*),
                declared: &[BufferUse<'_>],
            ) -> Result<()> {
                let ($($arg,)*) = &args;
                let mut uses = Uses::new();
                declared.iter().for_each(|used| uses.push(used.core()));
                #[allow(unused, reason = "a kernel may have no parameters")]
                let mut written = (0..).map(|index| function.written_params() >> index & 1 == 1);
                $(
                    let is_written = written.next() == Some(true);
                    let $param = <$param as Slot<$arg>>::value($arg, is_written, |used| uses.push(used));
                )*
                let pointers = &mut [$((&raw const $param).cast_mut().cast()),*];
                // SAFETY: there is a pointer to a value for each parameter; the rest is the caller's.
                unsafe { function.launch(shape, pointers, &uses) }
            }
        }
    };
}

tuples! {
    P1 A1 P2 A2 P3 A3 P4 A4 P5 A5 P6 A6 P7 A7 P8 A8 P9 A9 P10 A10 P11 A11 P12 A12 P13 A13 P14 A14
    P15 A15 P16 A16 P17 A17 P18 A18 P19 A19 P20 A20 P21 A21 P22 A22 P23 A23 P24 A24
}
