//! The entry points of one instance: what a thread runs, on each back end, and the `Bundle`.

use std::env;
use std::path::Path;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{GenericParam, Ident};

use super::Instance;
use super::signature::{Kind, Param, Signature};

/// `simt-build` sets one such variable for each set of kernels. It names a listing: a line with the
/// file that includes the images, then one for each file or folder that they were compiled from.
const IMAGES_VARIABLE: &str = "SIMT_RUST_KERNELS_";

/// How a parameter crosses.
struct Crossing {
    /// The plain values that it is sent as.
    values: Vec<(Ident, TokenStream)>,
    /// The argument, made from them.
    argument: TokenStream,
}

pub(super) fn expand(signature: &Signature, instance: &Instance) -> TokenStream {
    let Signature { name, params, .. } = signature;
    let (title, symbol, arguments) =
        (instance.title(name), instance.symbol(name), &instance.arguments);
    let aliases =
        signature.generics.params.iter().zip(arguments).map(|(param, value)| match param {
            GenericParam::Const(param) => {
                let (name, ty) = (&param.ident, &param.ty);
                quote!(#[allow(dead_code)] const #name: #ty = #value;)
            }
            GenericParam::Type(param) => {
                let name = &param.ident;
                quote!(#[allow(dead_code)] type #name = #value;)
            }
            GenericParam::Lifetime(_) => TokenStream::new(),
        });

    let shared_bytes = shared_bytes(params);
    let (values, passed): (Vec<_>, Vec<_>) = (0..params.len())
        .map(|index| cross(params, index))
        .map(|crossing| (crossing.values, crossing.argument))
        .unzip();
    let (names, types): (Vec<_>, Vec<_>) = values.into_iter().flatten().unzip();
    let checks = params.iter().filter_map(|param| check(param, signature.has_unsafe_launch()));
    let images = images(name.span());
    let (file, line) = (
        quote_spanned!(name.span()=> ::core::file!()),
        quote_spanned!(name.span()=> ::core::line!()),
    );
    quote! {
        const _: () = {
            use ::simt_kernel::__private as __simt;
            #(#aliases)*
            #(#checks)*

            #[inline(always)]
            #[allow(unused_unsafe, clippy::too_many_arguments)]
            unsafe fn __simt_run(#(#names: #types),*) {
                let __simt_views = __simt::Views;
                unsafe { #name::<#(#arguments),*>(#(#passed),*) }
            }

            __simt::entry!(#symbol, __simt_run(#(#names: #types),*));

            __simt::on_host! {
                static __SIMT_HOST: [__simt::simt::HostKernel; 1] = [__simt::simt::host_kernel!(
                    #symbol,
                    |thread #(, #names: #types)*| {
                        __simt::run_thread(thread, &__SIMT_KERNEL, || unsafe { __simt_run(#(#names),*) })
                    }
                )];

                static __SIMT_KERNEL: __simt::Descriptor = __simt::Descriptor {
                    title: #title,
                    file: #file,
                    line: #line,
                    bundle: unsafe { __simt::simt::Bundle::new(#images, &__SIMT_HOST) },
                    shared_bytes: #shared_bytes,
                };

                unsafe impl __simt::Instance for #name<#(#arguments),*> {
                    const DESCRIPTOR: &'static __simt::Descriptor = &__SIMT_KERNEL;
                }
            }
        };
    }
}

fn cross(params: &[Param], index: usize) -> Crossing {
    let Param { kind, ty, .. } = &params[index];
    let mut argument = None;
    let (method, types) = match kind {
        Kind::Value | Kind::Pointer => ("", vec![quote!(#ty)]),
        Kind::Input => ("input", vec![quote!(*const #ty), quote!(usize)]),
        Kind::Atomics => ("atomics", vec![quote!(*mut #ty), quote!(usize)]),
        Kind::Out => ("out", vec![quote!(*mut #ty), quote!(usize)]),
        Kind::Out2d => ("out_2d", vec![quote!(*mut #ty), quote!(usize), quote!(usize)]),
        Kind::OutChunks => ("chunks", vec![quote!(*mut #ty), quote!(usize), quote!(usize)]),
        Kind::SharedArray => {
            argument = Some(shared_bytes(&params[..index]));
            ("shared", vec![])
        }
        Kind::SharedSlice => {
            argument = Some(shared_bytes(params));
            ("shared_slice", vec![quote!(u32)])
        }
    };
    let names: Vec<_> =
        (0..types.len()).map(|part| format_ident!("__simt_{index}_{part}")).collect();
    let argument = if method.is_empty() {
        quote!(#(#names)*)
    } else {
        let (method, offset) = (Ident::new(method, Span::call_site()), argument.iter());
        quote!(__simt_views.#method::<#ty>(#(const { #offset },)* #(#names),*))
    };
    Crossing { values: names.into_iter().zip(types).collect(), argument }
}

/// The room that the shared arrays among `params` take, as an expression.
fn shared_bytes(params: &[Param]) -> TokenStream {
    let arrays = params.iter().filter(|param| param.kind == Kind::SharedArray);
    let types = arrays.map(|param| &param.ty);
    quote!(0 #(+ __simt::shared_bytes::<#types>())*)
}

/// A constant that fails to compile, at the user's type, if the parameter cannot cross.
fn check(Param { kind, ty, .. }: &Param, has_unsafe_launch: bool) -> Option<TokenStream> {
    let check = match kind {
        Kind::Value if !has_unsafe_launch => "check_safe_value",
        Kind::Value | Kind::Pointer => "check_value",
        Kind::SharedArray | Kind::SharedSlice => "check_shared",
        _ => return None,
    };
    let check = Ident::new(check, ty.span());
    Some(quote_spanned!(ty.span()=> const _: () = ::simt_kernel::__private::#check::<#ty>();))
}

/// The images that hold the kernels of this source file. With none, the kernel runs on the CPU only.
fn images(span: Span) -> TokenStream {
    let found = proc_macro::is_available().then(|| {
        let source = span.unwrap().local_file()?.canonicalize().ok()?;
        env::vars_os().find_map(|(name, value)| {
            name.to_str()?.strip_prefix(IMAGES_VARIABLE)?;
            let listing = std::fs::read_to_string(value).ok()?;
            let mut lines = listing.lines();
            let images = lines.next()?.to_owned();
            lines.any(|root| source.starts_with(Path::new(root))).then_some(images)
        })
    });
    match found.flatten() {
        Some(path) => quote!(&::core::include!(#path)),
        None => quote!(&[]),
    }
}
