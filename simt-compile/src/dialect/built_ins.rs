//! Chooses the headers that come before a source without being included. CUDA has hundreds of
//! functions built in, and a source pays only for the families that it names.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use simt_types::ComputeApi;

use super::{HEADERS, OwnHeader};
use crate::lexer::{TokenKind, lex};
use crate::{Inputs, Source};

/// The math functions that take integers and mixed arguments, but for `ldexp`.
const MIXED_MATH: &str = "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh sinpi \
    cospi exp exp2 exp10 expm1 log log2 log10 log1p logb ilogb pow sqrt rsqrt cbrt rcbrt hypot erf \
    erfc erfinv erfcinv normcdf normcdfinv lgamma tgamma fabs floor ceil trunc round rint nearbyint \
    lround llround lrint llrint isnan isinf isfinite signbit fmod remainder fmin fmax fdim copysign \
    nextafter fma";

/// Returns the headers to put before `source`, whose files are `inputs`, each with a line to
/// follow it.
pub(crate) fn built_ins(
    source: &Source,
    inputs: &Inputs,
    api: ComputeApi,
) -> Vec<(&'static OwnHeader, String)> {
    let given = source.define_lines() + &source.instantiations.join(" ");
    let (mut words, mut in_std, mut opens_std) = (HashSet::new(), HashSet::new(), false);
    let files = inputs.files.iter().map(|file| (&*file.text.plain, file.path.as_deref()));
    for (text, path) in files.chain([(&*given, None)]) {
        // The toolkit's headers open `std` for nvcc, or within `cuda`, and name far more than they use.
        let is_users = LazyCell::new(|| !path.is_some_and(is_in_toolkit));
        let mut before = [""; 3];
        for token in lex(text) {
            words.extend((token.kind == TokenKind::Word).then_some(token.text));
            in_std.extend((before == ["std", ":", ":"] && *is_users).then_some(token.text));
            before = [before[1], before[2], token.text];
            opens_std |= before == ["namespace", "std", "{"] && *is_users;
        }
    }
    // A source for bare NVRTC may write its own standard library.
    let in_std = in_std.iter().filter(|_| !opens_std).map(|word| format!("std::{word}"));
    let in_std = Vec::from_iter(in_std);
    let words = BTreeSet::from_iter(words.into_iter().chain(in_std.iter().map(String::as_str)));

    let hip = OwnHeader::at("hip/runtime.h");
    let mut headers = Vec::new();
    if source.name.ends_with(".hip") {
        headers.push(hip);
    } else if api == ComputeApi::Hip && !inputs.reaches(hip) {
        headers.push(OwnHeader::at("hip/as_cuda.h"));
    }
    headers.extend(HEADERS.iter().filter(|header| header.is_needed_for(&words)));
    let mut headers = Vec::from_iter(headers.into_iter().map(|header| (header, String::new())));

    // This comes first, since `std` takes the overloads that there are by then.
    let mixed = MIXED_MATH.split(' ').filter(|name| words.contains(name));
    let mixed = String::from_iter(mixed.map(|name| format!("SIMT_MIXED({name}) ")));
    if !mixed.is_empty() || words.contains("ldexp") {
        headers.insert(0, (OwnHeader::at("built_in/mixed_math.h"), mixed));
    }
    headers
}

fn is_in_toolkit(file: &Path) -> bool {
    file.ancestors().skip(1).any(|folder| folder.join("cuda_fp16.hpp").is_file())
}
