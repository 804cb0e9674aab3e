//! The part of the portable dialect that is the same for every compiler, and the headers that it
//! stands in for.

use simt_types::ComputeApi;

use super::Header;

const CONSTANTS: &str = include_str!("constants.h");
/// What NVRTC has built in, and is written once for the other compilers.
const PORTABLE: &str = include_str!("conversions.h");

const EMPTY: &str = "simt_empty.h";
const MATH: &str = "simt_cmath.h";
const HALF: &str = "simt_fp16.h";
const BFLOAT: &str = "simt_bf16.h";

const HEADERS: [(&str, &str); 9] = [
    (EMPTY, "\n"),
    (MATH, include_str!("cmath.h")),
    (HALF, include_str!("fp16.h")),
    (BFLOAT, include_str!("bf16.h")),
    ("simt_float16.h", include_str!("float16.h")),
    ("simt_float16_types.h", include_str!("float16_types.h")),
    ("simt_float16_math.h", include_str!("float16_math.h")),
    ("simt_float16_compare.h", include_str!("float16_compare.h")),
    ("simt_float16_memory.h", include_str!("float16_memory.h")),
];

/// Each of our headers, with the names that lead to it.
const STAND_INS: [(&str, &str); 4] = [
    (
        EMPTY,
        "cuda.h cuda_runtime.h cuda_runtime_api.h device_launch_parameters.h device_functions.h \
         vector_types.h vector_functions.h math_functions.h math_constants.h hip/hip_runtime.h \
         hip/hip_runtime_api.h hip/hip_vector_types.h assert.h cassert \
         float.h cfloat inttypes.h limits.h climits math.h stdbool.h stddef.h cstddef stdint.h \
         cstdint stdio.h cstdio stdlib.h string.h",
    ),
    (MATH, "cmath cstdlib cstring"),
    (HALF, "cuda_fp16.h hip/hip_fp16.h"),
    (BFLOAT, "cuda_bf16.h hip/hip_bf16.h"),
];

/// Follows the user's defines, which may turn assertions off.
pub(super) const AFTER_DEFINES: &str =
    "#ifdef NDEBUG\n#undef assert\n#define assert(...) ((void)0)\n#endif\n";

/// Returns what comes before every source: the back end's built-ins, then what all of them share.
pub(super) fn front(api: ComputeApi, prelude: &str) -> String {
    let common = include_str!("common.h");
    let portable = if api == ComputeApi::Cuda { "" } else { PORTABLE };
    let api = api.name().to_uppercase();
    format!(
        "#define SIMT_{api} 1\n#line 1 \"<simt {api}>\"\n{prelude}\n#line 1 \"<simt>\"\n{common}{CONSTANTS}{portable}"
    )
}

/// Returns our header for `#include <name>`.
pub(super) fn stand_in(name: &str) -> Option<&'static str> {
    let has = |names: &str| names.split(' ').any(|known| known == name);
    STAND_INS.iter().find(|(_, names)| has(names)).map(|(header, _)| *header)
}

/// Returns whether this header of ours has a 16-bit floating-point type.
pub(super) fn is_float16(header: &str) -> bool {
    header == HALF || header == BFLOAT
}

/// Returns whether a text of a unit names one of those headers.
pub(super) fn names_float16(text: &str) -> bool {
    text.contains(HALF) || text.contains(BFLOAT)
}

/// Returns whether a file in an include folder is preferred to the stand-in. Users have their own
/// `math.h`, and NVIDIA's other headers need its own 16-bit types; no vendor's header is of use
/// elsewhere.
pub(super) fn yields_to_include_dirs(name: &str, api: ComputeApi) -> bool {
    match name {
        "cuda_fp16.h" | "cuda_bf16.h" => api == ComputeApi::Cuda,
        _ => !["cuda", "hip/", "device_", "vector_", "math_"]
            .iter()
            .any(|vendor| name.starts_with(vendor)),
    }
}

/// Our headers; with `by_usual_names`, also under the names that they stand in for.
pub(super) fn headers(by_usual_names: bool) -> Vec<Header> {
    let header = |name: &str, text| Header { name: name.to_owned(), text };
    let mut headers: Vec<_> =
        HEADERS.iter().map(|(name, text)| header(name, (*text).to_owned())).collect();
    for (ours, names) in STAND_INS.iter().filter(|_| by_usual_names) {
        headers.extend(names.split(' ').map(|name| header(name, format!("#include \"{ours}\"\n"))));
    }
    headers
}

/// Returns whether `common.h` or a compiler declares a type of this name.
pub(super) fn declares_type(name: &str) -> bool {
    let signed = name.strip_prefix('u').unwrap_or(name);
    matches!(signed, "int8_t" | "int16_t" | "int32_t" | "int64_t" | "intptr_t")
        || matches!(name, "size_t" | "ptrdiff_t" | "uchar" | "ushort" | "uint" | "ulong")
}

/// Returns whether `constants.h` defines a macro of this name.
pub(super) fn defines_macro(name: &str) -> bool {
    let ends_there = |(at, _)| {
        CONSTANTS[..at].ends_with("#define ")
            && CONSTANTS[at + name.len()..].starts_with([' ', '('])
    };
    name.len() >= 3 && !name.starts_with("SIMT_") && CONSTANTS.match_indices(name).any(ends_there)
}
