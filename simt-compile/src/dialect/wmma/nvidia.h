// `nvcuda::wmma` on NVIDIA, over functions that NVRTC has built in.

namespace nvcuda {
namespace wmma {

#define SIMT_LOAD(shape, Use, Element, Word, builtin) \
    template <class Layout> \
    SIMT_CALL void load_matrix_sync(fragment<Use, shape, Element, Layout>& to, const detail::Stored<Element>::type* from, unsigned stride) { \
        builtin((Word*)to.x, (const Word*)from, stride, detail::is<Layout, col_major>); \
    }

// The built-in functions take the layout as a constant.
#define SIMT_SUMS(shape, Element, Word, load, store) \
    SIMT_CALL void load_matrix_sync(fragment<accumulator, shape, Element>& to, const Element* from, unsigned stride, layout_t layout) { \
        if (layout == mem_row_major) load((Word*)to.x, (const Word*)from, stride, 0); \
        else load((Word*)to.x, (const Word*)from, stride, 1); \
    } \
    SIMT_CALL void store_matrix_sync(Element* to, const fragment<accumulator, shape, Element>& from, unsigned stride, layout_t layout) { \
        if (layout == mem_row_major) store((Word*)to, (const Word*)from.x, stride, 0); \
        else store((Word*)to, (const Word*)from.x, stride, 1); \
    }

// Only integers saturate.
#define SIMT_PRODUCT(shape, Input, InputWord, Out, OutWord, Addend, AddendWord, builtin) \
    template <class LayoutA, class LayoutB> \
    SIMT_CALL void mma_sync(fragment<accumulator, shape, Out>& d, const fragment<matrix_a, shape, Input, LayoutA>& a, \
                            const fragment<matrix_b, shape, Input, LayoutB>& b, const fragment<accumulator, shape, Addend>& c, \
                            bool saturates = false) { \
        constexpr int layouts = 2 * detail::is<LayoutA, col_major> + detail::is<LayoutB, col_major>; \
        OutWord* out = (OutWord*)d.x; \
        if (saturates) builtin(out, (const InputWord*)a.x, (const InputWord*)b.x, (const AddendWord*)c.x, layouts, detail::is<Out, int>); \
        else builtin(out, (const InputWord*)a.x, (const InputWord*)b.x, (const AddendWord*)c.x, layouts, 0); \
    }

#define SIMT_SHAPE_m16n16k16 16, 16, 16
#define SIMT_SHAPE_m32n8k16 32, 8, 16
#define SIMT_SHAPE_m8n32k16 8, 32, 16
#define SIMT_SHAPE_m16n16k8 16, 16, 8
#define SIMT_SHAPE_m8n8k4 8, 8, 4

#define SIMT_HALVES(name) \
    SIMT_LOAD(SIMT_SHAPE_##name, matrix_a, __half, int, __hmma_##name##_ld_a) \
    SIMT_LOAD(SIMT_SHAPE_##name, matrix_b, __half, int, __hmma_##name##_ld_b) \
    SIMT_SUMS(SIMT_SHAPE_##name, __half, int, __hmma_##name##_ld_c_f16, __hmma_##name##_st_c_f16) \
    SIMT_SUMS(SIMT_SHAPE_##name, float, float, __hmma_##name##_ld_c_f32, __hmma_##name##_st_c_f32) \
    SIMT_PRODUCT(SIMT_SHAPE_##name, __half, int, __half, int, __half, int, __hmma_##name##_mma_f16f16) \
    SIMT_PRODUCT(SIMT_SHAPE_##name, __half, int, __half, int, float, float, __hmma_##name##_mma_f16f32) \
    SIMT_PRODUCT(SIMT_SHAPE_##name, __half, int, float, float, __half, int, __hmma_##name##_mma_f32f16) \
    SIMT_PRODUCT(SIMT_SHAPE_##name, __half, int, float, float, float, float, __hmma_##name##_mma_f32f32)
#define SIMT_BYTES(name, Element, suffix) \
    SIMT_LOAD(SIMT_SHAPE_##name, matrix_a, Element, int, __imma_##name##_ld_a_##suffix) \
    SIMT_LOAD(SIMT_SHAPE_##name, matrix_b, Element, int, __imma_##name##_ld_b_##suffix) \
    SIMT_PRODUCT(SIMT_SHAPE_##name, Element, int, int, int, int, int, __imma_##name##_mma_##suffix)
#define SIMT_INTEGERS(name) \
    SIMT_BYTES(name, signed char, s8) SIMT_BYTES(name, unsigned char, u8) \
    SIMT_SUMS(SIMT_SHAPE_##name, int, int, __imma_##name##_ld_c, __imma_##name##_st_c_i32)
#define SIMT_FLOATS(name, Element, prefix) \
    SIMT_LOAD(SIMT_SHAPE_##name, matrix_a, Element, int, prefix##name##_ld_a) \
    SIMT_LOAD(SIMT_SHAPE_##name, matrix_b, Element, int, prefix##name##_ld_b) \
    SIMT_PRODUCT(SIMT_SHAPE_##name, Element, int, float, float, float, float, prefix##name##_mma_f32)

#if __CUDA_ARCH__ >= 700
SIMT_HALVES(m16n16k16) SIMT_HALVES(m32n8k16) SIMT_HALVES(m8n32k16)
#endif
#if __CUDA_ARCH__ >= 720
SIMT_INTEGERS(m16n16k16) SIMT_INTEGERS(m32n8k16) SIMT_INTEGERS(m8n32k16)
#endif
#if __CUDA_ARCH__ >= 800
SIMT_FLOATS(m16n16k16, __nv_bfloat16, __mma_bf16_)
SIMT_FLOATS(m32n8k16, __nv_bfloat16, __mma_bf16_)
SIMT_FLOATS(m8n32k16, __nv_bfloat16, __mma_bf16_)
SIMT_FLOATS(m16n16k8, precision::tf32, __mma_tf32_)
SIMT_SUMS(SIMT_SHAPE_m16n16k8, float, float, __mma_tf32_m16n16k8_ld_c, __mma_m16n16k8_st_c_f32)
SIMT_LOAD(SIMT_SHAPE_m8n8k4, matrix_a, double, double, __dmma_m8n8k4_ld_a)
SIMT_LOAD(SIMT_SHAPE_m8n8k4, matrix_b, double, double, __dmma_m8n8k4_ld_b)
SIMT_SUMS(SIMT_SHAPE_m8n8k4, double, double, __dmma_m8n8k4_ld_c, __dmma_m8n8k4_st_c_f64)
SIMT_PRODUCT(SIMT_SHAPE_m8n8k4, double, double, double, double, double, double, __dmma_m8n8k4_mma_f64)
#endif

#undef SIMT_LOAD
#undef SIMT_SUMS
#undef SIMT_PRODUCT
#undef SIMT_HALVES
#undef SIMT_BYTES
#undef SIMT_INTEGERS
#undef SIMT_FLOATS
}
}
