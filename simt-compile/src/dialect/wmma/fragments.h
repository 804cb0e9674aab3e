// Stands in for mma.h: `nvcuda::wmma`. This file has the fragments. Which lane holds which element
// differs between devices, as CUDA allows.
#ifndef SIMT_WMMA_H
#define SIMT_WMMA_H
#include "simt_bf16.h"
#include "simt_lanes.h"

#ifndef SIMT_WARP_SIZE
#error nvcuda::wmma needs warps of 32 lanes, and this source has the native width
#endif

namespace nvcuda {
namespace wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };
namespace precision { struct tf32; }

namespace detail {
template <class Left, class Right> constexpr bool is = false;
template <class Both> constexpr bool is<Both, Both> = true;

template <class Element> struct Stored { typedef Element type; };
template <> struct Stored<precision::tf32> { typedef float type; };

template <class Use, int Rows, int Columns, int Depth, class Element> constexpr bool is_known() {
    bool is_sum = is<Use, accumulator>;
    if (Rows == 8 && Columns == 8 && Depth == 4) return is<Element, double>;
    if (Rows == 16 && Columns == 16 && Depth == 8) return is_sum ? is<Element, float> : is<Element, precision::tf32>;
    if (Depth != 16 || Rows * Columns != 256 || Rows < 8 || Columns < 8) return false;
    return is<Element, __half> || (is_sum ? is<Element, float> || is<Element, int>
                                          : is<Element, __nv_bfloat16> || is<Element, signed char> || is<Element, unsigned char>);
}

template <class Use, int Rows, int Columns, int Depth, class Element> constexpr int share() {
#if SIMT_CUDA
    // NVIDIA keeps copies of some of the inputs.
    if (!is<Use, accumulator> && is<Element, __half>) return 16;
#endif
    return (is<Use, matrix_a> ? Rows * Depth : is<Use, matrix_b> ? Depth * Columns : Rows * Columns) / 32;
}
}

template <class Use, int Rows, int Columns, int Depth, class Element, class Layout = void> struct alignas(8) fragment {
    static_assert(detail::is_known<Use, Rows, Columns, Depth, Element>(), "CUDA has no fragment of this shape and type");
    typedef Element element_type;
    typedef typename detail::Stored<Element>::type storage_element_type;
    static constexpr int num_elements = detail::share<Use, Rows, Columns, Depth, Element>(), num_storage_elements = num_elements;
    storage_element_type x[num_elements];
};

template <class Use, int Rows, int Columns, int Depth, class Element, class Layout>
SIMT_CALL void fill_fragment(fragment<Use, Rows, Columns, Depth, Element, Layout>& filled, const typename detail::Stored<Element>::type& value) {
#pragma unroll
    for (int i = 0; i < filled.num_elements; i++) filled.x[i] = value;
}

// Rounds to 10 bits of fraction, with ties away from zero.
SIMT_CALL float __float_to_tf32(float value) {
#if SIMT_CUDA && __CUDA_ARCH__ >= 800
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
    return __uint_as_float(bits);
#else
    return value != value ? value : __uint_as_float((__float_as_uint(value) + 0x1000) & ~0x1fffu);
#endif
}
}
}

#if SIMT_CUDA
#include "simt_wmma/nvidia.h"
#else
#include "simt_wmma/portable.h"
#endif

#endif
