// `nvcuda::wmma` on AMD and the CPU. A lane holds a run of one row of A, the same run of one column of
// B, and a part of one column of the sums, which is how AMD's instructions want them.

namespace nvcuda {
namespace wmma {
namespace detail {

// How many rows in a row a lane has of its column of sums.
#if defined(__GFX11__)
constexpr int rows_in_a_run = 1;
#elif defined(__GFX9__)
constexpr int rows_in_a_run = 4;
#else
constexpr int rows_in_a_run = 8;
#endif

template <int Rows, int Columns> SIMT_CALL unsigned row_of_sum(unsigned index) {
    constexpr int share = Rows * Columns / 32, run = share < rows_in_a_run ? share : rows_in_a_run;
    return (index / run * (32 / Columns) + simt_lane() / Columns) * run + index % run;
}

template <class Use, int Rows, int Columns, int Share>
SIMT_CALL size_t offset(unsigned index, size_t stride, bool is_row_major) {
    unsigned lane = simt_lane();
    unsigned row = is<Use, matrix_a> ? lane % Rows : is<Use, matrix_b> ? lane / Columns * Share + index : row_of_sum<Rows, Columns>(index);
    unsigned column = is<Use, matrix_a> ? lane / Rows * Share + index : lane % Columns;
    return is_row_major ? row * stride + column : column * stride + row;
}

template <class Use, int Rows, int Columns, class Element, int Share>
SIMT_CALL void load(Element (&to)[Share], const Element* from, unsigned stride, bool is_row_major) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < Share; i++) to[i] = from[offset<Use, Rows, Columns, Share>(i, stride, is_row_major)];
    __syncwarp();
}

// An input in the type that it is multiplied in. The instructions ignore a tf32's last 13 bits.
SIMT_CALL float widened(__half value) { return __half2float(value); }
SIMT_CALL float widened(__nv_bfloat16 value) { return __bfloat162float(value); }
SIMT_CALL float widened(float value) { return __uint_as_float(__float_as_uint(value) & ~0x1fffu); }
SIMT_CALL double widened(double value) { return value; }
SIMT_CALL int widened(int value) { return value; }

// Adds the product to `sums`, with each lane fetching its rows of A and its column of B.
template <int Rows, int Columns, int Depth, class Sum, int Share, class Left, class Right>
SIMT_CALL void multiply_by_shuffles(Sum (&sums)[Share], const Left& a, const Right& b) {
    Sum column[Depth];
#pragma unroll
    for (int start = 0; start < Depth; start += Right::num_elements) {
        Right run = simt_warp::from(~0u, b, simt_lane() % Columns + start / Right::num_elements * Columns);
#pragma unroll
        for (int k = 0; k < Right::num_elements; k++) column[start + k] = widened(run.x[k]);
    }
    for (int i = 0; i < Share; i++) {
#pragma unroll
        for (int start = 0; start < Depth; start += Left::num_elements) {
            Left run = simt_warp::from(~0u, a, row_of_sum<Rows, Columns>(i) + start / Left::num_elements * Rows);
#pragma unroll
            for (int k = 0; k < Left::num_elements; k++) sums[i] += widened(run.x[k]) * column[start + k];
        }
    }
}

// Does the same with a matrix instruction, and says whether there is one for it.
template <class Sums, class Left, class Right> SIMT_CALL bool multiply_natively(Sums&, const Left&, const Right&) { return false; }

template <class Element> struct Summed { typedef Element type; };
template <> struct Summed<__half> { typedef float type; };
template <> struct Summed<int> { typedef long long type; };
}
}
}

#if SIMT_HIP
#include "simt_wmma/amd.h"
#endif

namespace nvcuda {
namespace wmma {

template <class Use, int Rows, int Columns, int Depth, class Element, class Layout>
SIMT_CALL void load_matrix_sync(fragment<Use, Rows, Columns, Depth, Element, Layout>& to,
                                const typename detail::Stored<Element>::type* from, unsigned stride) {
    static_assert(!detail::is<Use, accumulator>, "loading an accumulator needs a layout");
    detail::load<Use, Rows, Columns>(to.x, from, stride, detail::is<Layout, row_major>);
}

template <int Rows, int Columns, int Depth, class Element>
SIMT_CALL void load_matrix_sync(fragment<accumulator, Rows, Columns, Depth, Element>& to,
                                const typename detail::Stored<Element>::type* from, unsigned stride, layout_t layout) {
    detail::load<accumulator, Rows, Columns>(to.x, from, stride, layout == mem_row_major);
}

template <int Rows, int Columns, int Depth, class Element>
SIMT_CALL void store_matrix_sync(typename detail::Stored<Element>::type* to, const fragment<accumulator, Rows, Columns, Depth, Element>& from,
                                 unsigned stride, layout_t layout) {
    constexpr int share = Rows * Columns / 32;
    __syncwarp();
#pragma unroll
    for (int i = 0; i < share; i++) to[detail::offset<accumulator, Rows, Columns, share>(i, stride, layout == mem_row_major)] = from.x[i];
    __syncwarp();
}

template <int Rows, int Columns, int Depth, class Out, class Input, class LayoutA, class LayoutB, class Addend>
SIMT_CALL void mma_sync(fragment<accumulator, Rows, Columns, Depth, Out>& d, const fragment<matrix_a, Rows, Columns, Depth, Input, LayoutA>& a,
                        const fragment<matrix_b, Rows, Columns, Depth, Input, LayoutB>& b,
                        const fragment<accumulator, Rows, Columns, Depth, Addend>& c, bool saturates = false) {
    constexpr int share = Rows * Columns / 32;
    typename detail::Summed<Out>::type sums[share];
#pragma unroll
    for (int i = 0; i < share; i++) sums[i] = c.x[i];
    if (!detail::multiply_natively(sums, a, b)) detail::multiply_by_shuffles<Rows, Columns, Depth>(sums, a, b);
#pragma unroll
    for (int i = 0; i < share; i++) {
        if constexpr (detail::is<Out, int>) {
            if (saturates) sums[i] = sums[i] < INT_MIN ? INT_MIN : sums[i] > INT_MAX ? INT_MAX : sums[i];
        }
        d.x[i] = (Out)sums[i];
    }
}
}
}
