//! Reads a kernel's signature, and decides how each parameter is passed to the device.
//!
//! The body is never parsed, which spares every user of `simt` the build of syn's full grammar.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident};
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Attribute, Error, GenericArgument, Generics, Ident, PathArguments, Result, Token};
use syn::{PathSegment, Type, Visibility};

pub(super) struct Signature {
    pub docs: Vec<Attribute>,
    pub visibility: Visibility,
    pub is_unsafe: bool,
    pub name: Ident,
    pub generics: Generics,
    pub params: Vec<Param>,
}

pub(super) struct Param {
    pub name: Ident,
    pub kind: Kind,
    /// The value's type, or that of a view's elements.
    pub ty: Type,
}

/// Their order is part of the signatures in committed images, so a new one goes last.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Value,
    Pointer,
    Input,
    Atomics,
    Out,
    Out2d,
    OutChunks,
    SharedArray,
    SharedSlice,
    InMatrix,
    OutRows,
    OutTiles,
    OutValue,
    Scatter,
    /// Its type is the shared memory that it needs.
    Block,
    PhasedArray,
    PhasedSlice,
}

/// A barrier tells the arrays of a kernel apart by the bits of a `u32`.
const MAX_PHASED: usize = 16;

impl Kind {
    /// Returns whether it takes shared memory of a fixed size.
    pub fn is_shared_array(self) -> bool {
        matches!(self, Self::SharedArray | Self::PhasedArray | Self::Block)
    }

    /// Returns whether it takes the shared memory that the launch gives.
    pub fn is_shared_slice(self) -> bool {
        matches!(self, Self::SharedSlice | Self::PhasedSlice)
    }

    pub fn is_phased(self) -> bool {
        matches!(self, Self::PhasedArray | Self::PhasedSlice)
    }
}

impl Signature {
    /// Returns whether a launch must meet conditions that cannot be checked.
    pub fn has_unsafe_launch(&self) -> bool {
        let unchecked = [Kind::Pointer, Kind::SharedArray, Kind::SharedSlice];
        self.is_unsafe || self.params.iter().any(|param| unchecked.contains(&param.kind))
    }
}

impl Parse for Signature {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut docs = input.call(Attribute::parse_outer)?;
        docs.retain(|attribute| attribute.path().is_ident("doc"));
        let visibility = input.parse()?;
        input.parse::<Option<Token![const]>>()?;
        let is_unsafe = input.parse::<Option<Token![unsafe]>>()?.is_some();
        if !input.peek(Token![fn]) {
            return Err(input.error("a kernel is a plain `fn` or `unsafe fn`"));
        }
        input.parse::<Token![fn]>()?;
        let name = input.parse()?;
        let mut generics: Generics = input.parse()?;
        if let Some(lifetime) = generics.lifetimes().next() {
            return Err(Error::new_spanned(lifetime, "a kernel's lifetimes must be left out"));
        }

        let list;
        syn::parenthesized!(list in input);
        let mut params: Vec<Param> = Vec::new();
        while !list.is_empty() {
            params.push(Param::parse(&list, params.len())?);
            if !list.is_empty() {
                list.parse::<Token![,]>()?;
            }
        }
        check_shared_memory(&params)?;
        if input.peek(Token![->]) {
            return Err(input.error("a kernel returns nothing; write its results to an `Out`"));
        }
        generics.where_clause = input.parse()?;
        input.parse::<TokenStream>()?;
        Ok(Self { docs, visibility, is_unsafe, name, generics, params })
    }
}

fn check_shared_memory(params: &[Param]) -> Result<()> {
    let refuse = |is_kind: fn(Kind) -> bool, allowed: usize, why: &str| {
        let extra = params.iter().filter(|param| is_kind(param.kind)).nth(allowed);
        extra.map_or(Ok(()), |param| Err(Error::new_spanned(&param.ty, why)))
    };
    let why = "only one `Shared` or `Phased` can take its length from the launch";
    refuse(Kind::is_shared_slice, 1, why)?;
    refuse(|kind| kind == Kind::Block, 1, "a kernel has one `ThreadBlock`; lend it with `&mut`")?;
    if !params.iter().any(|param| param.kind == Kind::Block) {
        refuse(Kind::is_phased, 0, "only a `ThreadBlock` can write this; add one as a parameter")?;
    }
    refuse(Kind::is_phased, MAX_PHASED, "a kernel has 16 `Phased` arrays at most; join some")
}

impl Param {
    fn parse(input: ParseStream<'_>, index: usize) -> Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        if let Some(cfg) = attributes.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            return Err(Error::new_spanned(cfg, "a kernel has the same parameters everywhere"));
        }
        input.parse::<Option<Token![mut]>>()?;
        let name = if input.peek(Ident) && input.peek2(Token![:]) && !input.peek2(Token![::]) {
            input.parse()?
        } else {
            skip_pattern(input)?;
            format_ident!("argument_{index}")
        };
        input.parse::<Token![:]>()?;
        let ty: Type = input.parse()?;
        if last_segment(&ty).is_some_and(|last| last.ident == "ThreadBlock") {
            let ty = syn::parse_quote_spanned!(ty.span()=> ::simt_kernel::__private::Scratch);
            return Ok(Self { name, kind: Kind::Block, ty });
        }
        let (kind, ty) = classify(&ty)?;
        Ok(Self { name, kind, ty: ty.clone() })
    }
}

fn skip_pattern(input: ParseStream<'_>) -> Result<()> {
    loop {
        if input.is_empty() || input.peek(Token![self]) {
            return Err(input.error("a kernel is a free function, with a type for each parameter"));
        } else if input.peek(Token![::]) {
            input.parse::<Token![::]>()?;
        } else if input.peek(Token![:]) {
            return Ok(());
        } else {
            input.parse::<TokenTree>()?;
        }
    }
}

/// Views are recognised by their spelling. A wrong guess cannot go unnoticed, since the entry point
/// passes the real view to the function.
fn classify(ty: &Type) -> Result<(Kind, &Type)> {
    let refuse = |why: &str| Err(Error::new_spanned(ty.to_token_stream(), why));
    match bare(ty) {
        Type::Ptr(_) => Ok((Kind::Pointer, ty)),
        Type::Reference(reference) => match bare(&reference.elem) {
            Type::Slice(_) if reference.mutability.is_some() => {
                refuse("all threads would hold this `&mut`; take an `Out<T>` or `&[Atomic<T>]`")
            }
            Type::Slice(slice) => Ok(match wrapped(&slice.elem) {
                Some((name, value)) if name == "Atomic" => (Kind::Atomics, value),
                _ => (Kind::Input, &*slice.elem),
            }),
            _ => refuse("a device cannot follow this reference; take the value, or a slice"),
        },
        Type::ImplTrait(_) => refuse("name this type parameter, and list its `instances`"),
        _ => Ok(match wrapped(ty) {
            Some((name, element)) if name == "Out" => (Kind::Out, element),
            Some((name, element)) if name == "Out2d" => (Kind::Out2d, element),
            Some((name, element)) if name == "OutChunks" => (Kind::OutChunks, element),
            Some((name, element)) if name == "InMatrix" => (Kind::InMatrix, element),
            Some((name, element)) if name == "OutRows" => (Kind::OutRows, element),
            Some((name, element)) if name == "OutTiles" => (Kind::OutTiles, element),
            Some((name, element)) if name == "OutValue" => (Kind::OutValue, element),
            Some((name, element)) if name == "Scatter" => (Kind::Scatter, element),
            Some((name, contents)) if name == "Phased" => match bare(contents) {
                Type::Slice(slice) => (Kind::PhasedSlice, &*slice.elem),
                _ => (Kind::PhasedArray, contents),
            },
            Some((name, contents)) if name == "Shared" => match bare(contents) {
                Type::Slice(slice) => (Kind::SharedSlice, &*slice.elem),
                _ => (Kind::SharedArray, contents),
            },
            _ => (Kind::Value, ty),
        }),
    }
}

/// Returns the `Name` and the `T` of `path::Name<'_, T, ..>`.
fn wrapped(ty: &Type) -> Option<(&Ident, &Type)> {
    let last = last_segment(ty)?;
    let PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    list.args.iter().find_map(|argument| match argument {
        GenericArgument::Type(argument) => Some((&last.ident, argument)),
        _ => None,
    })
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    let Type::Path(path) = bare(ty) else { return None };
    path.path.segments.last()
}

/// Returns the type inside any parentheses, those that `macro_rules!` adds unseen included.
fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}
