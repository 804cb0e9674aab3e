//! Chooses the headers that come before a source without being included. CUDA has hundreds of
//! functions built in, and a source pays only for the families that it names.

use std::collections::{BTreeSet, HashSet};

use simt_types::ComputeApi;

use super::{HEADERS, OwnHeader};
use crate::lexer::{TokenKind, lex};
use crate::{Inputs, Source};

/// Returns the headers to put before `source`, whose files are `inputs`.
pub(crate) fn built_ins(
    source: &Source,
    inputs: &Inputs,
    api: ComputeApi,
) -> Vec<&'static OwnHeader> {
    let given = source.define_lines() + &source.instantiations.join(" ");
    let (mut words, mut in_std, mut opens_std) = (HashSet::new(), HashSet::new(), false);
    let mut before = [""; 3];
    for token in inputs.texts().map(|(_, text)| text).chain([&*given]).flat_map(lex) {
        if token.kind == TokenKind::Word {
            if before == ["std", ":", ":"] { &mut in_std } else { &mut words }.insert(token.text);
        }
        before = [before[1], before[2], token.text];
        opens_std |= before == ["namespace", "std", "{"];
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
    headers
}
