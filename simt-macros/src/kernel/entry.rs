//! The entry points of one instance: what a thread runs, on each back end, and the `Bundle`.
//!
//! Users' committed images depend on how parameters are passed; see `KERNEL_ABI` in `simt-build`.

use std::path::Path;
use std::{env, fs, iter};

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{GenericParam, Ident};

use super::Instance;
use super::signature::{Kind, Param, Signature};

/// `simt-build` sets one such variable for each set of kernels. It names a listing: a line with the
/// file that includes the images, then one for each file that they were compiled from, and one
/// for each kernel that reaches no mutable `static`.
const IMAGES_VARIABLE: &str = "SIMT_RUST_KERNELS_";

/// How a parameter is passed from the host to the device.
struct Crossing {
    /// The plain values that the parameter is passed as.
    values: Vec<(Ident, TokenStream)>,
    /// The expression that makes the argument from them.
    argument: TokenStream,
}

pub(super) fn expand(
    signature: &Signature,
    instance: &Instance,
    bounds: Option<&TokenStream>,
) -> TokenStream {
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
    let entry_types = Vec::from_iter(params.iter().zip(&values).flat_map(entry_types));
    let (names, types): (Vec<_>, Vec<_>) = values.into_iter().flatten().unzip();
    // A block's first barrier must follow the clearing of its arrays.
    let mut order = Vec::from_iter(0..params.len());
    order.sort_by_key(|&index| params[index].kind == Kind::Block);
    let locals = Vec::from_iter((0..params.len()).map(|index| format_ident!("__simt_{index}")));
    let (made, passed): (Vec<_>, Vec<_>) =
        order.into_iter().map(|index| (&locals[index], &passed[index])).unzip();
    let checks = params.iter().filter_map(|param| check(param, signature.has_unsafe_launch()));
    let listing = listing(name.span());
    let images = listing.as_ref().map_or(quote!(&[]), |(path, _)| quote!(&::core::include!(#path)));
    let no_statics = format!("no-statics\t{symbol}");
    let is_tracked = has_only_views(signature)
        && listing.is_some_and(|(_, lines)| lines.lines().any(|line| line == no_statics));
    let (file, line) = (
        quote_spanned!(name.span()=> ::core::file!()),
        quote_spanned!(name.span()=> ::core::line!()),
    );
    let variable = format!("__simt_signature_{symbol}");
    let has_unsafe_launch = signature.has_unsafe_launch();
    let facts = params.iter().map(|Param { kind, ty, .. }| {
        let kind = *kind as usize;
        quote!(#kind, ::core::mem::size_of::<#ty>())
    });
    let pointers = params.iter().filter(|param| can_point(param, signature.is_unsafe)).count();
    // A function with a `target_feature` is unsafe to call, and is no `fn` pointer.
    let is_safe = (!has_unsafe_launch).then(|| {
        let blanks = params.iter().map(|_| quote!(_));
        quote_spanned!(name.span()=> let _: fn(#(#blanks),*) = #name::<#(#arguments),*>;)
    });
    let bounds = bounds.map(|list| quote_spanned!(list.span()=> __simt::launch_bounds(&[#list])));
    let hint = bounds
        .as_ref()
        .map(|bounds| quote!(__simt::hint_bounds::<{ #bounds[0] }, { #bounds[1] }>();));
    let max_threads = bounds.map(|bounds| quote!(.with_max_threads_per_block(#bounds[0])));
    quote! {
        const _: () = {
            use ::simt_kernel::__private as __simt;
            #(#aliases)*
            #(#checks)*
            const __SIMT_SIGNATURE: u64 =
                __simt::signature(&[#line as usize, #has_unsafe_launch as usize, #(#facts),*]);

            #[inline(always)]
            #[allow(unused_unsafe, clippy::too_many_arguments)]
            unsafe fn __simt_run(#(#names: #types),*) {
                #is_safe
                #hint
                let __simt_views = __simt::Views;
                unsafe {
                    #(let #made = #passed;)*
                    #name::<#(#arguments),*>(#(#locals),*)
                }
            }

            __simt::entry!(#symbol, __simt_run(#(#names: #entry_types => #types),*));
            __simt::export!(#variable, __SIMT_SIGNATURE);

            __simt::on_host! {
                static __SIMT_HOST: [__simt::simt::HostKernel; 1] = [__simt::simt::host_kernel!(
                    #symbol,
                    |thread #(, #names: #types)*, __simt_launch: u64| unsafe {
                        __simt::run_thread(thread, (&__SIMT_KERNEL, __simt_launch), || __simt_run(#(#names),*))
                    }
                )#max_threads];

                static __SIMT_REPORTING: __simt::Reporting =
                    __simt::reporting(#pointers, || __simt::number(&__SIMT_KERNEL));

                impl __simt::BundleOf<#name<#(#arguments),*>> for __simt::Bundles {
                    #[inline(never)]
                    fn bundle() -> &'static __simt::simt::Bundle {
                        const __SIMT_BUNDLE: &__simt::simt::Bundle = &unsafe {
                            __simt::simt::Bundle::new(#images, &__SIMT_HOST).with_reporting(&__SIMT_REPORTING)
                        };
                        __SIMT_BUNDLE
                    }
                }

                static __SIMT_KERNEL: __simt::Descriptor = __simt::Descriptor {
                    title: #title,
                    file: #file,
                    line: #line,
                    bundle: <__simt::Bundles as __simt::BundleOf<#name<#(#arguments),*>>>::bundle,
                    signature: __SIMT_SIGNATURE,
                    shared_bytes: #shared_bytes,
                    is_tracked: #is_tracked,
                };

                unsafe impl __simt::Instance for #name<#(#arguments),*> {
                    const DESCRIPTOR: &'static __simt::Descriptor = &__SIMT_KERNEL;
                }
            }
        };
    }
}

/// Returns the types that a GPU's entry point takes a parameter's values as.
fn entry_types((param, values): (&Param, &Vec<(Ident, TokenStream)>)) -> Vec<TokenStream> {
    let mut types = Vec::from_iter(values.iter().map(|(_, ty)| ty.clone()));
    if let Param { kind: Kind::Input | Kind::InMatrix, ty, .. } = param {
        types[0] = quote!(__simt::ReadOnly<#ty>);
    }
    types
}

/// Returns whether a parameter can lead to device memory. Only an `unsafe fn` takes a value that
/// holds a pointer, and there any value but a number may.
fn can_point(Param { kind, ty, .. }: &Param, is_unsafe_fn: bool) -> bool {
    let is_number = || {
        let name = quote!(#ty).to_string();
        let bits = name.trim_start_matches(['u', 'i', 'f', 'b']);
        name == "bool" || ["8", "16", "32", "64", "128", "size"].contains(&bits)
    };
    match kind {
        Kind::Value => is_unsafe_fn && !is_number(),
        _ => !kind.is_shared_array() && !kind.is_shared_slice(),
    }
}

/// Returns whether the kernel's parameters lead to no memory but that of its views.
fn has_only_views(signature: &Signature) -> bool {
    let is_raw = |param: &Param| {
        matches!(param.kind, Kind::Value | Kind::Pointer)
            && can_point(param, signature.has_unsafe_launch())
    };
    !signature.is_unsafe && !signature.params.iter().any(is_raw)
}

fn cross(params: &[Param], index: usize) -> Crossing {
    let Param { kind, ty, .. } = &params[index];
    let first = value_name(index, 0);
    let view = |method: TokenStream, pointer: TokenStream, numbers: usize| {
        let numbers = Vec::from_iter((1..=numbers).map(|part| value_name(index, part)));
        Crossing {
            argument: quote!(__simt_views.#method(#first #(, #numbers)*)),
            values: iter::once((first.clone(), quote!(*#pointer #ty)))
                .chain(numbers.into_iter().map(|number| (number, quote!(usize))))
                .collect(),
        }
    };
    let (len, arrays) = (value_name(index, 1), shared_bytes(params));
    let array = |argument| Crossing { argument, values: Vec::new() };
    let slice = |argument| Crossing { argument, values: vec![(len.clone(), quote!(u32))] };
    let offset = shared_bytes(&params[..index]);
    let phased_before = params[..index].iter().filter(|param| param.kind.is_phased()).count();
    match kind {
        Kind::Value | Kind::Pointer => {
            Crossing { argument: quote!(#first), values: vec![(first, quote!(#ty))] }
        }
        Kind::Input => view(quote!(input::<#ty>), quote!(const), 1),
        Kind::InMatrix => view(quote!(matrix::<#ty>), quote!(const), 2),
        Kind::Atomics => view(quote!(atomics::<#ty>), quote!(mut), 1),
        Kind::Out => view(quote!(out::<#ty>), quote!(mut), 1),
        Kind::Out2d => view(quote!(out_2d::<#ty>), quote!(mut), 2),
        Kind::OutChunks => view(quote!(chunks::<#ty>), quote!(mut), 2),
        Kind::OutRows => view(quote!(rows::<#ty, _>), quote!(mut), 3),
        Kind::OutTiles => view(quote!(tiles::<#ty, _, _, _>), quote!(mut), 2),
        Kind::OutValue => view(quote!(value::<#ty, _>), quote!(mut), 1),
        Kind::Scatter => view(quote!(scatter::<#ty>), quote!(mut), 1),
        Kind::SharedArray => array(quote!(__simt_views.shared::<#ty>(#offset))),
        Kind::SharedSlice => slice(quote!(__simt_views.shared_slice::<#ty>(#arrays, #len))),
        Kind::PhasedArray => {
            array(quote!(__simt_views.phased::<#ty>(#offset, 1 << #phased_before)))
        }
        Kind::PhasedSlice => {
            slice(quote!(__simt_views.phased_slice::<#ty>(#arrays, #len, 1 << #phased_before)))
        }
        Kind::Block => array(quote!(__simt_views.block(#offset))),
    }
}

/// Returns the name of one of the plain values that a parameter is passed as.
fn value_name(param: usize, part: usize) -> Ident {
    format_ident!("__simt_{param}_{part}")
}

/// Returns an expression for the bytes that the shared arrays among `params` take.
fn shared_bytes(params: &[Param]) -> TokenStream {
    let arrays = params.iter().filter(|param| param.kind.is_shared_array());
    let types = arrays.map(|param| &param.ty);
    quote!(const { 0 #(+ __simt::shared_bytes::<#types>())* })
}

/// Returns a constant that fails to compile, at the user's type, if the parameter cannot be passed.
fn check(Param { kind, ty, .. }: &Param, has_unsafe_launch: bool) -> Option<TokenStream> {
    let check = match kind {
        Kind::Value if !has_unsafe_launch => "check_safe_value",
        Kind::Value | Kind::Pointer => "check_value",
        Kind::SharedArray | Kind::SharedSlice | Kind::PhasedArray | Kind::PhasedSlice => {
            "check_shared"
        }
        _ => return None,
    };
    let check = Ident::new(check, ty.span());
    Some(quote_spanned!(ty.span()=> const _: () = ::simt_kernel::__private::#check::<#ty>();))
}

/// Returns the first line and the rest of the listing that has the kernels of this source file. With
/// none, the kernel runs on the CPU only.
fn listing(span: Span) -> Option<(String, String)> {
    let source = span.unwrap().local_file()?.canonicalize().ok()?;
    env::vars_os().find_map(|(name, value)| {
        name.to_str()?.strip_prefix(IMAGES_VARIABLE)?;
        let listing = fs::read_to_string(value).ok()?;
        let (images, rest) = listing.split_once('\n')?;
        let has_source = rest.lines().any(|line| source == Path::new(line));
        has_source.then(|| (images.to_owned(), rest.to_owned()))
    })
}
