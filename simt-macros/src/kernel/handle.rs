//! A kernel's handle: a type of the function's name, whose `launch` mirrors its signature.

use std::iter;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::Ident;
use syn::ext::IdentExt;

use super::signature::{Kind, Param, Signature};

const SAFETY: &str = " # Safety

 With this grid and these arguments the kernel must get what its own documentation asks for: its
 pointers must be valid until it ends, and its threads must not race on shared memory.";

/// What one parameter adds to `launch`.
#[derive(Default)]
struct Argument {
    /// The argument's name and type in the tuple, unless the launch supplies it.
    slot: Option<(Ident, TokenStream)>,
    /// A generic parameter of the method, and the bound on it.
    generic: Option<(Ident, TokenStream)>,
    /// The statement that makes the values which it is passed as.
    prepare: TokenStream,
    /// An expression for the address of each of those.
    addresses: Vec<TokenStream>,
    /// An expression for its use of a buffer, if it may have one.
    used: Option<TokenStream>,
    /// An expression for its memory's extent, if it is a view.
    extent: Option<TokenStream>,
}

pub(super) fn expand(signature: &Signature) -> TokenStream {
    let Signature { docs, visibility, name, generics, .. } = signature;
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let predicates = bounds.into_iter().flat_map(|clause| &clause.predicates);
    let type_names = generics.type_params().map(|param| &param.ident);
    let summary = format!(" The kernel [`{0}`](fn@{0}), loaded on a device.\n", name.unraw());
    let launch = launch(signature);
    quote! {
        ::simt_kernel::__private::on_host! {
            #[doc = #summary]
            #(#docs)*
            #[allow(non_camel_case_types, dead_code)]
            #visibility struct #name #parameters #bounds {
                handle: ::simt_kernel::__private::HandleOf<Self>,
                generics: ::core::marker::PhantomData<fn() -> (#(*const #type_names,)*)>,
            }

            const _: () = {
                use ::simt_kernel::__private as __simt;
                use __simt::simt as __host;

                #[allow(dead_code)]
                impl #parameters #name #arguments where #(#predicates,)* Self: __simt::Instance {
                    /// Loads the kernel on the current device.
                    ///
                    /// # Errors
                    ///
                    /// If there is no current device, or no image that runs on it.
                    pub fn load() -> __host::Result<Self> {
                        Self::load_on(&__host::Gpu::current()?)
                    }

                    /// Loads the kernel on this device.
                    ///
                    /// # Errors
                    ///
                    /// If there is no image that runs on it.
                    pub fn load_on(gpu: &__host::Gpu) -> __host::Result<Self> {
                        let handle = __simt::HandleOf::load(gpu)?;
                        ::core::result::Result::Ok(Self { handle, generics: ::core::marker::PhantomData })
                    }

                    /// Returns the kernel's images and its host code.
                    pub fn bundle() -> &'static __host::Bundle {
                        (<Self as __simt::Instance>::DESCRIPTOR.bundle)()
                    }

                    /// Returns the bytes that the kernel's shared arrays and `ThreadBlock` take.
                    /// `launch` adds them to the dynamic shared memory, so the kernel's attributes
                    /// leave them out.
                    pub fn shared_array_bytes() -> u32 {
                        <Self as __simt::Instance>::DESCRIPTOR.shared_array_bytes()
                    }

                    /// Returns the loaded kernel, for its device, attributes and occupancy. Add
                    /// [`shared_array_bytes`](Self::shared_array_bytes) to any `shared_mem` that
                    /// you pass to it.
                    pub fn kernel(&self) -> &__host::Kernel<__host::Untyped> {
                        self.handle.kernel()
                    }

                    /// Lets a graph run each launch beside whatever shares no memory with it,
                    /// even if the kernel has pointers or a mutable `static`.
                    ///
                    /// # Safety
                    ///
                    /// As for `Kernel::assume_tracked`.
                    #[must_use]
                    pub unsafe fn assume_tracked(self) -> Self {
                        Self { handle: unsafe { self.handle.assume_tracked() }, ..self }
                    }

                    #launch
                }

                impl #parameters ::core::clone::Clone for #name #arguments #bounds {
                    fn clone(&self) -> Self {
                        Self { handle: ::core::clone::Clone::clone(&self.handle), generics: self.generics }
                    }
                }

                impl #parameters ::core::fmt::Debug for #name #arguments #bounds {
                    fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                        ::core::fmt::Debug::fmt(self.handle.kernel(), f)
                    }
                }
            };
        }
    }
}

fn launch(signature: &Signature) -> TokenStream {
    // No name of the user's can hide this one.
    let params = Ident::new("params", Span::mixed_site());
    let list = signature.params.iter().enumerate();
    let list: Vec<_> = list.map(|(index, param)| argument(index, param, &params)).collect();
    let (names, types): (Vec<_>, Vec<_>) = list.iter().filter_map(|one| one.slot.clone()).unzip();
    let (generics, bounds): (Vec<_>, Vec<_>) =
        list.iter().filter_map(|one| one.generic.clone()).unzip();
    let prepares = list.iter().map(|one| &one.prepare);
    let addresses = list.iter().flat_map(|one| &one.addresses);
    let uses = list.iter().filter_map(|one| one.used.as_ref());
    let extents = list.iter().filter_map(|one| one.extent.as_ref());
    let (safety, qualifier) =
        signature.has_unsafe_launch().then(|| (quote!(#[doc = #SAFETY]), quote!(unsafe))).unzip();
    quote! {
        /// Enqueues the kernel, with a tuple of its arguments. Shared memory and a `ThreadBlock` take
        /// none.
        ///
        /// # Errors
        ///
        /// If an output overlaps another argument or has the wrong length, a buffer is of another
        /// device, or the launch is beyond the device's limits. A panic shows at a later wait.
        ///
        #safety
        #[inline]
        #[allow(clippy::type_complexity)]
        pub #qualifier fn launch<'launch, #(#generics),*>(
            &self,
            #params: __host::LaunchParams<'launch>,
            (#(#names,)*): (#(#types,)*),
        ) -> __host::Result<()>
        where
            #(#bounds,)*
        {
            #(#prepares)*
            unsafe {
                self.handle.launch(
                    #params,
                    &mut [#(#addresses,)* ::core::ptr::null_mut()],
                    &[#(#uses),*],
                    &[#(#extents),*],
                )
            }
        }
    }
}

fn argument(index: usize, Param { name, kind, ty }: &Param, params: &Ident) -> Argument {
    let label = name.unraw().to_string();
    let input = quote!(impl ::core::convert::Into<__host::GpuSlice<'launch, #ty>>);
    let output = quote!(impl ::core::convert::Into<__host::GpuSliceMut<'launch, #ty>>);
    let address = |value: TokenStream| quote!(__simt::address(&#value));
    // A view is passed as its start, and then this many numbers.
    let view = |slot: TokenStream, make: TokenStream, numbers: usize| Argument {
        slot: Some((name.clone(), slot)),
        generic: None,
        prepare: quote!(let #name = #make;),
        addresses: iter::once(quote!(#name.start))
            .chain((0..numbers).map(|index| quote!(#name.shape[#index])))
            .map(address)
            .collect(),
        used: Some(quote!(::core::option::Option::Some(#name.used))),
        extent: Some(quote!(#name.extent)),
    };
    let with_width = |buffer: TokenStream, method: TokenStream, numbers| {
        let make = quote!(self.handle.#method(#label, (#name.0.into(), #name.1))?);
        view(quote!((#buffer, usize)), make, numbers)
    };
    match kind {
        Kind::SharedArray | Kind::PhasedArray | Kind::Block => Argument::default(),
        Kind::SharedSlice | Kind::PhasedSlice => Argument {
            prepare: quote!(let #name = __simt::shared_len::<#ty>(&#params);),
            addresses: vec![address(quote!(#name))],
            ..Argument::default()
        },
        Kind::Value => Argument {
            slot: Some((name.clone(), quote!(#ty))),
            addresses: vec![address(quote!(#name))],
            ..Argument::default()
        },
        Kind::Pointer => {
            let given = format_ident!("Pointer{index}");
            Argument {
                slot: Some((name.clone(), quote!(#given))),
                generic: Some((given.clone(), quote!(#ty: __host::Accepts<#given>))),
                prepare: quote!(let #name = __host::__rust::accept::<#ty, #given>(&#name);),
                addresses: vec![address(quote!(#name.0))],
                used: Some(quote!(#name.1)),
                extent: None,
            }
        }
        Kind::Input => view(input, quote!(__simt::input(#label, #name.into())), 1),
        Kind::Atomics | Kind::Out | Kind::OutValue | Kind::Scatter => {
            view(output, quote!(__simt::output(#label, #name.into())), 1)
        }
        Kind::InMatrix => with_width(input, quote!(matrix), 2),
        Kind::Out2d | Kind::OutChunks | Kind::OutTiles => with_width(output, quote!(rows), 2),
        Kind::OutRows => with_width(output, quote!(ragged_rows), 3),
    }
}
