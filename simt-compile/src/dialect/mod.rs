//! The part of the portable dialect that is the same for every compiler, and the headers that it
//! stands in for.

mod header;

use simt_types::ComputeApi;

use header::Yields::{Never, ToFolders, ToToolkit};
use header::header;
pub(super) use header::{OwnHeader, Yields};

const CONSTANTS: &str = include_str!("constants.h");
/// What NVRTC has built in, and is written once for the other compilers.
const PORTABLE: &str = include_str!("conversions.h");

/// Every header of ours, one to a row. They include each other as `"simt_PATH"`, and a compiler is
/// handed only those that a source reaches.
#[rustfmt::skip]
pub(super) static HEADERS: &[OwnHeader] = &[
    header!("empty.h").stands_in(Never, "cuda.h cuda_runtime.h cuda_runtime_api.h \
        device_launch_parameters.h device_functions.h vector_types.h vector_functions.h \
        math_functions.h math_constants.h hip/hip_runtime.h hip/hip_runtime_api.h \
        hip/hip_vector_types.h"),
    header!("empty.h").stands_in(ToFolders, "assert.h cassert float.h cfloat inttypes.h limits.h \
        climits math.h stdbool.h stddef.h cstddef stdint.h cstdint stdio.h cstdio stdlib.h string.h"),
    header!("cmath.h").stands_in(ToFolders, "cmath cstdlib cstring"),

    header!("fp16.h").stands_in(ToToolkit, "cuda_fp16.h hip/hip_fp16.h"),
    header!("bf16.h").stands_in(ToToolkit, "cuda_bf16.h hip/hip_bf16.h"),
    header!("float16.h"),
    header!("float16_types.h"),
    header!("float16_math.h"),
    header!("float16_compare.h"),
    header!("float16_memory.h"),

    header!("lanes.h"),
    header!("groups/block.h").stands_in(ToToolkit, "cooperative_groups.h hip/hip_cooperative_groups.h"),
    header!("groups/tiles.h"),
    header!("groups/algorithms.h").stands_in(ToToolkit, "cooperative_groups/reduce.h \
        cooperative_groups/scan.h cooperative_groups/memcpy_async.h"),
    header!("cub/operators.h").stands_in(ToToolkit, "cub/block/block_reduce.cuh \
        cub/block/block_scan.cuh cub/block/block_load.cuh cub/block/block_store.cuh \
        cub/warp/warp_reduce.cuh cub/warp/warp_scan.cuh cub/thread/thread_operators.cuh \
        cub/util_type.cuh cub/util_ptx.cuh cub/config.cuh cub/version.cuh cub/cub.cuh \
        hipcub/hipcub.hpp hipcub/util_type.hpp hipcub/block/block_reduce.hpp \
        hipcub/block/block_scan.hpp hipcub/warp/warp_reduce.hpp hipcub/warp/warp_scan.hpp"),
    header!("cub/warp.h"),
    header!("cub/block.h"),
    header!("cub/items.h"),
    header!("wmma/fragments.h").stands_in(ToToolkit, "mma.h"),
    header!("wmma/nvidia.h"),
    header!("wmma/portable.h"),
    header!("wmma/amd.h"),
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
pub(super) fn stand_in(name: &str) -> Option<&'static OwnHeader> {
    HEADERS.iter().find(|header| header.names().any(|known| known == name))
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
