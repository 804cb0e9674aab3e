//! `#[derive(KernelParam)]`: checks a struct's representation, and has the compiler check its fields.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, Data, DeriveInput, Error, Field, Fields, Path, Result, parse_quote};

pub(crate) fn derive(input: &DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let refuse = |why: &str| {
        Err(Error::new(name.span(), format!("`{name}` cannot be passed to a kernel: {why}")))
    };
    let fields = match &input.data {
        Data::Struct(data) => &data.fields,
        Data::Enum(_) => {
            return refuse("it is an enum; pass an integer, or a struct that holds one");
        }
        Data::Union(_) => return refuse("it is a union; pass a struct"),
    };
    if !input.attrs.iter().any(fixes_layout) {
        return refuse("the order of its fields is up to the compiler; add `#[repr(C)]`");
    }
    if fields.is_empty() {
        return refuse("it has no fields, and a kernel's parameters cannot be empty");
    }
    if input.generics.lifetimes().next().is_some() {
        return refuse("it borrows, and a device cannot follow a reference; use a raw pointer");
    }

    let kernel_param = trait_path();
    let types = fields.iter().map(|field| &field.ty);
    let host_align = host_align(input, fields, &kernel_param);
    if input.generics.params.is_empty() {
        // The constant checks each field. A `where` clause's error talks of an unstable feature.
        return Ok(quote! {
            #[automatically_derived]
            unsafe impl #kernel_param for #name { #host_align }
        });
    }
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    let bounds = bounds.into_iter().flat_map(|clause| &clause.predicates);
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters #kernel_param for #name #arguments
        where
            Self: ::core::marker::Copy + 'static,
            #(#types: #kernel_param,)*
            #(#bounds,)*
        { #host_align }
    })
}

/// Returns the constant that checks the layout on AMD. The compiler evaluates it only for a type
/// that a kernel takes.
fn host_align(input: &DeriveInput, fields: &Fields, kernel_param: &Path) -> TokenStream {
    let name = &input.ident;
    let complaint = |what: &str, remedy: &str| {
        format!(
            "`{name}` has another layout on AMD, where `u128` and `i128` are aligned to 8 bytes: \
             {what}; {remedy}"
        )
    };
    let limit = packing(input).unwrap_or_else(|| quote!(usize::MAX));
    let checks = fields.iter().zip(fields.members()).map(|(Field { ty, .. }, member)| {
        let complaint = complaint(
            &format!("`{}` moves", member.to_token_stream()),
            "add a field of padding before it, so that it lies at a multiple of 16 bytes",
        );
        quote! {
            let own = <#ty as #kernel_param>::HOST_ALIGN;
            let own = if own < limit { own } else { limit };
            ::core::assert!(::core::mem::offset_of!(Self, #member) % own == 0, #complaint);
            let align = if own > align { own } else { align };
        }
    });
    let complaint = complaint("it is shorter", "add `#[repr(align(16))]`");
    quote! {
        const HOST_ALIGN: usize = {
            let (align, limit): (usize, usize) = (::core::mem::align_of::<Self>(), #limit);
            #(#checks)*
            ::core::assert!(::core::mem::size_of::<Self>() % align == 0, #complaint);
            align
        };
    }
}

/// Returns the most that a field is aligned to, if `repr(packed)` limits that.
fn packing(input: &DeriveInput) -> Option<TokenStream> {
    let reprs = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let lists = reprs.filter_map(|attribute| attribute.meta.require_list().ok());
    let mut tokens = lists.flat_map(|list| list.tokens.clone());
    tokens.find(|token| matches!(token, TokenTree::Ident(word) if word == "packed"))?;
    Some(match tokens.next() {
        Some(TokenTree::Group(bytes)) => bytes.stream(),
        _ => quote!(1),
    })
}

/// Returns whether this is a `repr` attribute that names `C` or `transparent`.
fn fixes_layout(attribute: &Attribute) -> bool {
    let names_layout =
        |token| matches!(token, TokenTree::Ident(word) if word == "C" || word == "transparent");
    attribute.path().is_ident("repr")
        && attribute
            .meta
            .require_list()
            .is_ok_and(|list| list.tokens.clone().into_iter().any(names_layout))
}

/// The trait and the derive are exported under one name, so the path that the user wrote for the
/// derive names the trait too, whichever crate it came from and whatever that crate is called.
fn trait_path() -> Path {
    Span::call_site()
        .source_text()
        .and_then(|text| syn::parse_str::<Path>(&text).ok())
        .filter(|path| path.segments.last().is_some_and(|last| last.ident == "KernelParam"))
        .unwrap_or_else(|| parse_quote!(KernelParam))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_say_what_to_do() {
        for (item, advice) in [
            ("struct S { a: u8 }", "add `#[repr(C)]`"),
            ("#[repr(align(8))] struct S { a: u8 }", "add `#[repr(C)]`"),
            ("#[repr(C)] struct S;", "no fields"),
            ("#[repr(C)] struct S<'a>(&'a u8);", "use a raw pointer"),
            ("#[repr(C)] enum S { A }", "pass an integer"),
            ("#[repr(C)] union S { a: u8 }", "pass a struct"),
        ] {
            let error = derive(&syn::parse_str(item).unwrap()).unwrap_err().to_string();
            assert!(error.starts_with("`S` cannot be passed") && error.contains(advice), "{error}");
        }
    }
}
