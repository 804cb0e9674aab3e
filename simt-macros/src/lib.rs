//! simt's procedural macros. Use them through `simt` or `simt-kernel`.
//!
//! `param` derives `KernelParam`. `kernel` reads a function's signature, and generates its entry
//! points and its handle.

#![forbid(unsafe_code)]

mod kernel;
mod param;

use proc_macro::TokenStream;

/// Lets a struct be passed to a kernel by value.
///
/// The struct must be `Copy` and `#[repr(C)]` or `#[repr(transparent)]`, and each field must be a
/// `KernelParam`. Padding is fine, and so are generics.
///
/// ```
/// # use {simt_abi::KernelParam, simt_macros::KernelParam};
/// #[derive(Clone, Copy, KernelParam)]
/// #[repr(C)]
/// struct Window<T> {
///     wraps: bool,
///     origin: [T; 2],
/// }
/// ```
///
/// A field that only means something on the host is refused:
///
/// ```compile_fail,E0277
/// # use {simt_abi::KernelParam, simt_macros::KernelParam};
/// #[derive(Clone, Copy, KernelParam)]
/// #[repr(C)]
/// struct Label {
///     text: &'static str,
/// }
/// ```
#[proc_macro_derive(KernelParam)]
pub fn derive_kernel_param(input: TokenStream) -> TokenStream {
    let input = syn::parse_macro_input!(input);
    param::derive(&input).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a function a kernel, and gives it a handle: a type of the same name, with `load`,
/// `load_on` and `launch`. `simt-kernel` documents the parameters that it may have.
///
/// A generic kernel lists what to compile: `#[kernel(instances(<f32, 4>, <f64, 2>))]`.
///
/// `launch_bounds(256)` refuses larger blocks. With `launch_bounds(256, 2)`, NVIDIA's compiler also
/// keeps to few enough registers for two such blocks to share a multiprocessor.
#[doc(alias = "__launch_bounds__")]
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let added = kernel::expand(options.into(), function.clone().into());
    let mut function =
        kernel::spins::with_yields(function.clone().into()).map_or(function, Into::into);
    function.extend(TokenStream::from(added.unwrap_or_else(syn::Error::into_compile_error)));
    function
}
