//! The part of the portable dialect that is the same for every compiler, and the headers that it
//! stands in for.

mod built_ins;
mod header;

use std::collections::HashSet;
use std::sync::LazyLock;

use simt_types::ComputeApi;

pub(super) use built_ins::built_ins;
use header::Yields::{Never, ToAnyToolkit, ToFolders, ToToolkit};
use header::header;
pub(super) use header::{OwnHeader, Yields};

const MACROS: &str = include_str!("macros.h");
const CONSTANTS: &str = include_str!("constants.h");
/// What NVRTC has built in, and is written once for the other compilers.
const PORTABLE: &str = include_str!("conversions.h");

/// Every header of ours, one to a row. They include each other as `"simt_PATH"`, and a compiler is
/// handed only those that a source reaches.
#[rustfmt::skip]
pub(super) static HEADERS: &[OwnHeader] = &[
    header!("empty.h").stands_in(Never, "cuda.h cuda_runtime.h cuda_runtime_api.h \
        device_launch_parameters.h device_functions.h device_atomic_functions.h device_types.h \
        host_defines.h vector_types.h vector_functions.h math_functions.h sm_20_atomic_functions.h \
        sm_20_intrinsics.h sm_30_intrinsics.h sm_32_atomic_functions.h sm_32_intrinsics.h \
        sm_35_intrinsics.h sm_60_atomic_functions.h sm_61_intrinsics.h"),
    header!("empty.h").stands_in(ToFolders, "assert.h cassert float.h cfloat inttypes.h cinttypes \
        limits.h climits math.h stdbool.h stddef.h cstddef stdint.h cstdint stdio.h cstdio \
        stdlib.h cstdlib string.h cstring time.h ctime"),
    // Kernels cannot use these, but many include them.
    header!("empty.h").stands_in(ToFolders, "chrono fstream iomanip iostream map memory ostream \
        random set sstream stdexcept string unordered_map vector"),
    header!("toolkit.h").stands_in(ToToolkit, "builtin_types.h cuda_profiler_api.h \
        cuda_texture_types.h texture_types.h texture_fetch_functions.h nvfunctional"),

    header!("built_in/vector.h").replaces("char# uchar# short# ushort# int# uint# long# ulong# \
        longlong# ulonglong# float# double# make_char# make_uchar# make_short# make_ushort# \
        make_int# make_uint# make_long# make_ulong# make_longlong# make_ulonglong# make_float# \
        make_double#"),
    header!("built_in/mixed_math.h"),
    header!("built_in/special.h").built_in("j0* j1* jn jnf y0* y1* yn ynf cyl_bessel_* erfcx* norm \
        normf rnorm* __tanhf __isnan* __isinf* __finite* __signbit*"),
    header!("built_in/rounding.h").built_in("__fadd_* __fsub_* __fmul_* __fdiv_* __frcp_* __fsqrt_* \
        __fma* __dadd_* __dsub_* __dmul_* __ddiv_* __drcp_* __dsqrt_* __double2float_* \
        __int2float_* __uint2float_* __ll2* __ull2*"),
    header!("built_in/integers.h").built_in("__hadd __rhadd __uhadd __urhadd __funnelshift_* __fns"),
    header!("built_in/packed.h").built_in("__v* __dp*"),
    header!("built_in/cache_hints.h").built_in("__ld* __st*"),
    header!("built_in/clock.h").built_in("clock clock64 clock_t wall_clock64 __nanosleep"),
    header!("built_in/compiler.h").built_in("__builtin_* ext_vector_type"),
    header!("built_in/new.h").built_in("new").stands_in(ToFolders, "new"),
    header!("built_in/host_types.h").built_in("cudaStream_t cudaEvent_t cudaError_t CUstream \
        CUdeviceptr CUtexObject CUsurfObject"),
    header!("built_in/math_constants.h").built_in("CUDART_*").stands_in(Never, "math_constants.h"),

    header!("fp16.h").stands_in(ToToolkit, "cuda_fp16.h hip/hip_fp16.h")
        .replaces("__half __half2 __half_raw __half2_raw half half2"),
    header!("bf16.h").stands_in(ToToolkit, "cuda_bf16.h"),
    header!("fp8.h").stands_in(ToToolkit, "cuda_fp8.h"),
    header!("float16/all.h"),
    header!("float16/types.h"),
    header!("float16/conversions.h"),
    header!("float16/compare.h"),
    header!("float16/arithmetic.h"),
    header!("float16/math.h"),
    header!("float16/memory.h"),
    header!("complex.h").stands_in(Never, "cuComplex.h"),
    header!("pipeline.h").stands_in(ToToolkit, "cuda_pipeline_primitives.h cuda_pipeline.h"),
    header!("random/distributions.h").stands_in(ToAnyToolkit, "curand_kernel.h curand.h"),
    header!("random/philox.h"),
    header!("random/xorwow.h"),

    header!("std/cmath.h").built_in("std::*").stands_in(ToFolders, "cmath"),
    header!("std/type_traits.h").stands_in(ToFolders, "type_traits").replaces("std")
        .built_in("std::is_* std::enable_if* std::conditional* std::remove_* std::decay* \
            std::integral_constant std::bool_constant std::true_type std::false_type \
            std::make_signed* std::make_unsigned* std::common_type* std::declval"),
    header!("std/limits.h").built_in("std::numeric_limits").stands_in(ToFolders, "limits"),
    header!("std/utility.h").stands_in(ToFolders, "utility initializer_list")
        .built_in("std::move std::forward std::swap std::pair std::make_pair std::initializer_list"),
    header!("std/algorithm.h").built_in("std::min std::max")
        .stands_in(ToFolders, "algorithm functional numeric"),
    header!("std/array.h").stands_in(ToFolders, "array iterator"),
    header!("std/tuple.h").stands_in(ToFolders, "tuple"),
    header!("std/bit.h").stands_in(ToFolders, "bit"),
    header!("std/stdarg.h").stands_in(ToFolders, "stdarg.h cstdarg"),
    header!("std/libcudacxx.h").stands_in(ToToolkit, "cuda/std/type_traits cuda/std/limits \
        cuda/std/utility cuda/std/array cuda/std/tuple cuda/std/bit cuda/std/cmath \
        cuda/std/algorithm cuda/std/functional cuda/std/numeric cuda/std/initializer_list \
        cuda/std/cassert cuda/std/cfloat cuda/std/climits cuda/std/cstddef cuda/std/cstdint \
        cuda/std/cstdlib cuda/std/cstring"),

    header!("hip/runtime.h").stands_in(Never, "hip/hip_runtime.h hip/hip_runtime_api.h \
        hip/hip_common.h hip/hip_version.h hip/hip_vector_types.h hip/device_functions.h \
        hip/math_functions.h"),
    header!("hip/functions.h").built_in("HIP_DYNAMIC_SHARED* __lane_id __bitextract_* __bitinsert_* \
        unsafeAtomic* safeAtomic* atomicAddNoRet"),
    header!("hip/vectors.h"),
    header!("hip/as_cuda.h"),
    header!("hip/math_constants.h").stands_in(Never, "hip/hip_math_constants.h"),
    header!("hip/bf16.h").stands_in(Never, "hip/hip_bf16.h"),
    header!("hip/bfloat16.h").stands_in(Never, "hip/hip_bfloat16.h"),
    header!("hip/fp8.h").stands_in(Never, "hip/hip_fp8.h"),
    header!("hip/complex.h").stands_in(Never, "hip/hip_complex.h"),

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

/// Follows the user's defines, which may turn assertions off, or name HIP's platform.
pub(super) const AFTER_DEFINES: &str = "\
    #ifdef NDEBUG\n#undef assert\n#define assert(...) ((void)0)\n#endif\n\
    #ifdef __HIP_PLATFORM_AMD__\n#undef __HIP_PLATFORM_NVIDIA__\n#endif\n";

/// Returns what comes before every source: the back end's built-ins, then what all of them share.
pub(super) fn front(api: ComputeApi, prelude: &str) -> String {
    let common = concat!(include_str!("common.h"), include_str!("dependent_launch.h"));
    let portable = if api == ComputeApi::Cuda { "" } else { PORTABLE };
    let api = api.name().to_uppercase();
    format!(
        "#define SIMT_{api} 1\n#line 1 \"<simt {api}>\"\n{prelude}\n#line 1 \"<simt>\"\n{MACROS}{common}{CONSTANTS}{portable}"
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

/// Returns whether a source that includes nothing may have a macro of this name.
pub(super) fn defines_macro(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let texts = [MACROS, CONSTANTS, OwnHeader::at("built_in/math_constants.h").text];
        let definitions = texts.into_iter().flat_map(|text| text.split("#define ").skip(1));
        let names = definitions.filter_map(|rest| rest.split([' ', '(']).next());
        names.filter(|name| !name.starts_with("SIMT_")).collect()
    });
    NAMES.contains(name)
}
