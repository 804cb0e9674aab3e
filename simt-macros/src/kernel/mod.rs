//! `#[kernel]`: keeps the function, and adds its entry points and its handle.

mod entry;
mod handle;
mod signature;
pub(crate) mod spins;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::{AngleBracketedGenericArguments, Error, GenericArgument, Ident, Result, Token};

use signature::Signature;

/// One kernel of the images: the function, with an argument for each of its generics.
struct Instance {
    arguments: Vec<GenericArgument>,
}

#[derive(Default)]
struct Options {
    /// The generic arguments of each instance.
    listed: Vec<AngleBracketedGenericArguments>,
    /// What stands between the parentheses of `launch_bounds`.
    bounds: Option<TokenStream>,
}

pub(crate) fn expand(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let signature: Signature = syn::parse2(function)?;
    let Options { listed, bounds } = parse_options.parse2(options)?;
    let wanted = signature.generics.params.len();
    if let Some(list) = listed.iter().find(|list| list.args.len() != wanted || wanted == 0) {
        let why = format!("`{}` has {wanted} generic parameters", signature.name);
        return Err(Error::new_spanned(list, why));
    }
    if wanted > 0 && listed.is_empty() {
        let why = "list what to compile, as in `#[kernel(instances(<f32>, <f64>))]`";
        return Err(Error::new_spanned(&signature.generics, why));
    }
    let mut instances: Vec<_> =
        listed.into_iter().map(|list| Instance { arguments: Vec::from_iter(list.args) }).collect();
    if wanted == 0 {
        instances.push(Instance { arguments: Vec::new() });
    }

    let handle = handle::expand(&signature);
    let entries =
        instances.iter().map(|instance| entry::expand(&signature, instance, bounds.as_ref()));
    Ok(quote!(#handle #(#entries)*))
}

/// Parses the attribute's options: `instances(<A, B>, ..)` and `launch_bounds(threads, blocks)`.
fn parse_options(input: ParseStream<'_>) -> Result<Options> {
    let mut options = Options::default();
    while !input.is_empty() {
        let option: Ident = input.parse()?;
        let is_bounds = option == "launch_bounds" && options.bounds.is_none();
        if !is_bounds && option != "instances" {
            let why =
                "the options are `instances(<T, ..>, ..)` and one `launch_bounds(threads, blocks)`";
            return Err(Error::new(option.span(), why));
        }
        let list;
        syn::parenthesized!(list in input);
        if is_bounds {
            options.bounds = Some(list.parse()?);
        } else {
            options
                .listed
                .extend(list.parse_terminated(AngleBracketedGenericArguments::parse, Token![,])?);
        }
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(options)
}

impl Instance {
    /// Returns the instance's name for people: `fill<f32, 4>`.
    fn title(&self, name: &Ident) -> String {
        let text =
            |argument: &GenericArgument| argument.to_token_stream().to_string().replace(' ', "");
        let arguments: Vec<_> = self.arguments.iter().map(text).collect();
        let name = name.unraw();
        if arguments.is_empty() {
            name.to_string()
        } else {
            format!("{name}<{}>", arguments.join(", "))
        }
    }

    /// Returns the instance's name in the images, in the few characters that PTX allows:
    /// `fill_f32_4`.
    fn symbol(&self, name: &Ident) -> String {
        let mut symbol = String::new();
        for character in self.title(name).chars() {
            match character {
                '_' | '0'..='9' | 'a'..='z' | 'A'..='Z' => symbol.push(character),
                '<' | ',' | ';' => symbol.push('_'),
                '>' | ' ' | '[' | ']' | '{' | '}' => {}
                _ => symbol += &format!("_u{:x}_", u32::from(character)),
            }
        }
        symbol
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refusals_say_what_to_do() {
        for (options, function, advice) in [
            ("", "fn k(x: &mut [u8]) {}", "take an `Out<T>`"),
            ("", "fn k(x: &Camera) {}", "take the value, or a slice"),
            ("", "fn k(x: &str) {}", "take the value, or a slice"),
            ("", "fn k(x: impl Copy) {}", "list its `instances`"),
            ("", "fn k() -> u32 { 0 }", "returns nothing"),
            ("", "async fn k() {}", "a plain `fn`"),
            ("", "struct K;", "a plain `fn`"),
            ("", "fn k(&self) {}", "a free function"),
            ("", "fn k<'a>(x: &'a [u8]) {}", "lifetimes"),
            ("", "fn k(#[cfg(unix)] x: u8) {}", "the same parameters"),
            ("", "fn k(a: Shared<[u8]>, b: Shared<[u8]>) {}", "only one `Shared`"),
            ("", "fn k(a: Shared<[u8]>, b: Phased<[u8]>) {}", "only one `Shared` or `Phased`"),
            ("", "fn k(a: ThreadBlock, b: ThreadBlock<'_>) {}", "has one `ThreadBlock`"),
            ("", "fn k(a: Phased<[u8; 4]>) {}", "add one as a parameter"),
            ("", "fn k<T>(x: T) {}", "instances(<f32>, <f64>)"),
            ("instances(<u8, 2>)", "fn k<T>(x: T) {}", "has 1 generic parameters"),
            ("instances(<u8>)", "fn k() {}", "has 0 generic parameters"),
            ("fast", "fn k() {}", "the options are"),
            ("launch_bounds(1), launch_bounds(2)", "fn k() {}", "one `launch_bounds"),
        ] {
            let error = expand(options.parse().unwrap(), function.parse().unwrap()).unwrap_err();
            assert!(error.to_string().contains(advice), "{function}: {error}");
        }
    }

    #[test]
    fn symbols_are_names_that_ptx_allows() {
        let symbol = |name: &str, list: &str| {
            let list: AngleBracketedGenericArguments = syn::parse_str(list).unwrap();
            Instance { arguments: Vec::from_iter(list.args) }.symbol(&syn::parse_str(name).unwrap())
        };
        assert_eq!(symbol("fill", "<f32, 4>"), "fill_f32_4");
        assert_eq!(symbol("r#move", "<[u8; 2]>"), "move_u8_2");
        assert_eq!(symbol("größe", "<-1>"), "gr_uf6__udf_e__u2d_1");
    }
}
