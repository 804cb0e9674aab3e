//! Asks a compiler for the types of kernels' parameters, so that typedefs, macros and templates
//! need no parser of ours.

use std::collections::BTreeMap;

use simt_compile::{Compiler, Goal, Source, compile};
use simt_image::Target;
use simt_image::written::written_mask;
use simt_types::{CompileError, CompileErrorKind};

use crate::cargo;
use crate::error::{Error, Result};

/// One parameter of a kernel.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Param<'a> {
    /// The parameter's type, as in `Mode const*`.
    pub spelled: &'a str,
    /// What it is or points to, with an enum replaced by its integer type.
    pub base: &'a str,
    /// The size of `base`, or 0 if that is incomplete.
    pub bytes: usize,
    pub align: usize,
}

/// Returns what the source calls a symbol: nothing for an overloaded function, or for an instance
/// of a template that was not asked for.
pub(super) fn names_of(symbol: &str, lowered_names: &[(String, String)]) -> Vec<String> {
    match symbol.starts_with("_Z") {
        true => lowered_names
            .iter()
            .filter(|pair| pair.1 == symbol)
            .map(|pair| pair.0.clone())
            .collect(),
        false => vec![symbol.to_owned()],
    }
}

/// Returns each kernel with its signature, in the form that [`parse`] reads.
pub(super) fn probe(
    compiler: &dyn Compiler,
    source: &Source,
    target: &Target,
    kernels: &[String],
) -> Result<Vec<(String, String)>> {
    if kernels.is_empty() {
        return Ok(Vec::new());
    }
    let expression = |kernel: &String| {
        format!(
            "simt_signature<simt_params_of<decltype(&{})>::__type>",
            kernel.trim_start_matches('&')
        )
    };
    let probed = simt_compile::followed_by(source.clone(), include_str!("probe.h"));
    let probed = kernels.iter().map(expression).fold(probed, Source::instantiate);
    let is_rejection = |error: &CompileError| error.kind() == CompileErrorKind::Rejected;
    let output = match (
        compile(compiler, &probed, Goal { target: &target.to_string(), driver: None }),
        kernels,
    ) {
        (Err(error), [kernel]) if is_rejection(&error) => {
            cargo::warn(&format!(
                "`{kernel}` gets no typed handle, since that name does not reach it from file scope"
            ));
            return Ok(Vec::new());
        }
        (Err(error), [_, _, ..]) if is_rejection(&error) => {
            let (left, right) = kernels.split_at(kernels.len() / 2);
            return Ok([
                probe(compiler, source, target, left)?,
                probe(compiler, source, target, right)?,
            ]
            .concat());
        }
        (output, _) => output?,
    };
    let signature = |kernel: &String| {
        let expression = expression(kernel);
        let (_, symbol) = output.lowered_names.iter().find(|(name, _)| *name == expression)?;
        Some((kernel.clone(), describe(symbol)?))
    };
    let unreadable = |kernel| {
        Error::new(format!("cannot read the signature of `{kernel}` from the compiler's output"))
    };
    kernels.iter().map(|kernel| signature(kernel).ok_or_else(|| unreadable(kernel))).collect()
}

/// Replaces what a scan of the source guessed about the pointers that kernels write through with
/// what their signatures say, where they have one.
pub(super) fn written_params(
    scanned: Vec<(String, u64)>,
    signatures: &[(String, String)],
) -> Vec<(String, u64)> {
    let is_written = |param: &Param<'_>| {
        let pointee = param.spelled.strip_suffix('*');
        let is_const = |ty: &str| ty.trim_end_matches(" volatile").ends_with(" const");
        pointee.map_or(param.spelled.contains('*'), |pointee| !is_const(pointee))
    };
    let mut written = BTreeMap::from_iter(scanned);
    for (name, signature) in signatures {
        if let (Some(mask), Some(params)) = (written.get_mut(name), parse(signature)) {
            *mask = written_mask(&Vec::from_iter(params.iter().map(is_written)));
        }
    }
    written.into_iter().collect()
}

/// Turns the mangled name of `simt_signature` into tab-separated `type|base|bytes|align`.
fn describe(symbol: &str) -> Option<String> {
    let text = cpp_demangle::Symbol::new(symbol).ok()?.demangle(&Default::default()).ok()?;
    let list = arguments(text.strip_suffix("()")?)?;
    let params =
        arguments(list.first()?)?.into_iter().map(|param| Some(arguments(param)?.join("|")));
    Some(params.collect::<Option<Vec<_>>>()?.join("\t"))
}

pub(super) fn parse(signature: &str) -> Option<Vec<Param<'_>>> {
    let params = signature.split('\t').filter(|param| !param.is_empty()).map(|param| {
        let [spelled, base, bytes, align] = Vec::from_iter(param.split('|'))[..] else {
            return None;
        };
        Some(Param { spelled, base, bytes: bytes.parse().ok()?, align: align.parse().ok()? })
    });
    params.collect()
}

/// Returns the `a<b, c>` and `d` of `name<a<b, c>, d>`.
pub(super) fn arguments(text: &str) -> Option<Vec<&str>> {
    let inside = text.split_once('<')?.1.trim_end().strip_suffix('>')?;
    let mut depth = 0;
    let parts = inside.split(|c| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    });
    Some(parts.map(str::trim).filter(|part| !part.is_empty()).collect())
}
