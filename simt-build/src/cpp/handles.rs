//! Writes a Rust function for each kernel, whose type follows the C++ signature.

use std::collections::{BTreeMap, BTreeSet};

use super::signature::{self, Param};
use crate::cargo;
use crate::error::{Error, Result};

/// The longest tuple that `Kernel` takes.
const MAX_PARAMS: usize = 24;
const ALLOW: &str = "#[allow(dead_code, non_snake_case, non_camel_case_types, private_interfaces)]";
const KEYWORDS: &str = "_ BUNDLE Self abstract as async await become box crate dyn final fn gen impl \
    in let loop macro match mod move mut override priv pub ref self super trait type typeof unsafe \
    unsized use where yield";

/// C++'s and CUDA's names for numbers; the first letter of Rust's, which the size completes.
const NUMBERS: [(&str, char); 3] = [
    ("char,signed char,short,int,long,long long,longlong,__int128,wchar_t", 'i'),
    (
        "unsigned char,unsigned short,unsigned int,unsigned long,unsigned long long,\
         unsigned __int128,uchar,ushort,uint,ulong,ulonglong,char16_t,char32_t",
        'u',
    ),
    ("float,double", 'f'),
];

pub(super) fn generate(
    signatures: &[(String, String)],
    rust_types: &[(String, String)],
) -> Result<String> {
    let mut types = Types { chosen: rust_types, items: BTreeSet::new() };
    let mut taken = BTreeMap::new();
    let mut code = String::new();
    for (kernel, signature) in signatures {
        let params = signature::parse(signature);
        let params =
            params.ok_or_else(|| Error::new(format!("the signature of `{kernel}` is damaged")))?;
        if params.len() > MAX_PARAMS {
            cargo::warn(&format!(
                "`{kernel}` gets no typed handle: it has over {MAX_PARAMS} parameters"
            ));
            continue;
        }
        let function = function_name(kernel);
        let alias = camel_case(&function) + "Kernel";
        // Equal functions have equal aliases too.
        if let Some(other) = taken.insert(alias.clone(), kernel) {
            return Err(Error::new(format!(
                "`{other}` and `{kernel}` would both have the handle `{alias}`; rename one, or \
                 call `.without_handles()` and look the kernels up by name"
            )));
        }
        let tuple = params
            .iter()
            .map(|param| Ok(types.of(param, kernel)? + ","))
            .collect::<Result<Vec<_>>>()?;
        let spelled = Vec::from_iter(params.iter().map(|param| param.spelled)).join(", ");
        code += &format!(
            "\n/// The kernel `{kernel}({spelled})`.\n{ALLOW}\n\
             pub type {alias} = ::simt::Kernel<({tuple})>;\n\n\
             /// Finds `{kernel}` in a module that was loaded from [`BUNDLE`].\n{ALLOW}\n\
             pub fn {function}(module: &::simt::GpuModule) -> ::simt::Result<{alias}> {{\n    \
             <{alias}>::new(module, {kernel:?})\n}}\n",
            tuple = tuple.join(" "),
        );
    }
    Ok(code + &String::from_iter(types.items))
}

struct Types<'a> {
    chosen: &'a [(String, String)],
    /// The declarations and checks that the types so far need.
    items: BTreeSet<String>,
}

impl Types<'_> {
    fn of(&mut self, param: &Param<'_>, kernel: &str) -> Result<String> {
        // A pointer to an array or a function is passed as a plain address.
        if param.spelled.contains("(*") {
            return Ok(
                if param.spelled.contains(" const") { "*const u8" } else { "*mut u8" }.to_owned()
            );
        }
        let (mut rest, mut pointers) = (unqualified(param.spelled).0, String::new());
        while let Some(pointee) = rest.strip_suffix('*') {
            let (bare, is_const) = unqualified(pointee);
            pointers += if is_const { "*const " } else { "*mut " };
            rest = bare;
        }
        let by_value = pointers.is_empty();
        let chosen =
            self.chosen.iter().rfind(|(cpp, _)| cpp.replace(' ', "") == rest.replace(' ', ""));
        let rust = match (chosen, built_in(param)) {
            (Some((_, rust)), built_in) if by_value || built_in.is_none() => {
                self.checked(rust, rest, param, by_value)
            }
            (Some((_, rust)), _) => rust.clone(),
            // No buffer holds `bool`, since a kernel could store any byte in it.
            (None, _) if !by_value && (param.bytes == 0 || param.base == "bool") => "u8".to_owned(),
            (None, Some((element, 1))) => element,
            (None, Some((element, len))) if by_value && param.align > param.bytes / len => {
                self.aligned(&element, len, param.align)
            }
            (None, Some((element, len))) => format!("[{element}; {len}]"),
            (None, None) if rest.contains('<') => {
                return Err(Error::new(format!(
                    "`{kernel}` takes a `{rest}`, which has no name in Rust; give it one with \
                     `.rust_type({rest:?}, \"crate::...\")`"
                )));
            }
            (None, None) => {
                self.checked(rest.rsplit("::").next().unwrap_or(rest), rest, param, by_value)
            }
        };
        Ok(pointers + &rust)
    }

    /// Returns a user's type, with an assertion that breaks the build when the two declarations
    /// drift apart.
    fn checked(&mut self, rust: &str, cpp: &str, param: &Param<'_>, by_value: bool) -> String {
        // Behind a pointer only the size matters, because device memory is aligned for any type.
        let checks =
            [("size_of", param.bytes, param.bytes > 0), ("align_of", param.align, by_value)];
        for (query, value, _) in checks.into_iter().filter(|check| check.2) {
            let message = format!(
                "{query} `{cpp}` is {value} in the kernel, and not for the Rust `{rust}`; compare their fields"
            );
            self.items.insert(format!(
                "\nconst _: () = assert!(::core::mem::{query}::<{rust}>() == {value}, \"{{}}\", {message:?});\n"
            ));
        }
        rust.to_owned()
    }

    /// A vector that is passed by value has more alignment than an array.
    fn aligned(&mut self, element: &str, len: usize, align: usize) -> String {
        let name = format!("{}x{len}", camel_case(element.trim_start_matches("::simt::")));
        self.items.insert(format!(
            "\n/// A vector parameter, with the alignment that C++ gives it.\n\
             #[derive(Clone, Copy, Debug, Default, PartialEq, ::simt::KernelParam)]\n\
             #[repr(C, align({align}))]\npub struct {name}(pub [{element}; {len}]);\n"
        ));
        name
    }
}

/// Returns a type without the qualifiers at its end, and whether `const` was among them.
fn unqualified(mut spelled: &str) -> (&str, bool) {
    let mut is_const = false;
    while let Some((rest, word @ ("const" | "volatile" | "restrict"))) = spelled.rsplit_once(' ') {
        (spelled, is_const) = (rest, is_const || word == "const");
    }
    (spelled, is_const)
}

/// Returns the Rust type and the number of the elements of a type that C++ or the dialect has.
fn built_in(param: &Param<'_>) -> Option<(String, usize)> {
    let (element, len) = match param.base {
        "bool" => return Some(("bool".into(), 1)),
        "dim3" => return Some(("::simt::Dim3".into(), 1)),
        "__half" | "__half2" => return Some(("::simt::f16".into(), param.bytes / 2)),
        "__nv_bfloat16" | "__nv_bfloat162" | "__hip_bfloat16" | "__hip_bfloat162" => {
            return Some(("::simt::bf16".into(), param.bytes / 2));
        }
        base if base.starts_with("HIP_vector_type<") => {
            let [element, len] = signature::arguments(base)?[..] else { return None };
            (element, len.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?)
        }
        base => match base.split_at_checked(base.len().checked_sub(1)?) {
            Some((element, len @ ("1" | "2" | "3" | "4"))) => (element, len.parse().ok()?),
            _ => (base, 1),
        },
    };
    let (_, letter) =
        NUMBERS.iter().find(|(names, _)| names.split(',').any(|name| name == element))?;
    Some((format!("{letter}{}", param.bytes.checked_div(len)? * 8), len))
}

/// `blas::fill<unsigned int*, -4>` becomes `blas_fill_unsigned_int_ptr_neg_4`.
fn function_name(kernel: &str) -> String {
    let kernel = kernel.replace('-', " neg ").replace('*', " ptr ");
    let words =
        kernel.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let name = words
        .map(String::from)
        .reduce(|name, word| name + "_" + word.trim_start_matches('_'))
        .unwrap_or_default();
    if KEYWORDS.split(' ').any(|keyword| keyword == name) { name + "_" } else { name }
}

/// Numbers stay apart, so that `tile_1_16` and `tile_11_6` do.
fn camel_case(name: &str) -> String {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut camel = String::new();
    for word in name.split('_') {
        if camel.ends_with(is_digit) && word.starts_with(is_digit) {
            camel.push('_');
        }
        let mut letters = word.chars();
        camel.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        camel.extend(letters);
    }
    camel
}
