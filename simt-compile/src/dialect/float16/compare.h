// Comparisons of SIMT_H and SIMT_H2. For NaN those that end in `u` are true and the others false. A
// `bool` of pairs is true if it holds for both halves.

#define SIMT_COMPARISON(name, result) \
    SIMT_EXTRA bool __h##name(SIMT_H __a, SIMT_H __b) { \
        SIMT_PTX(530, 900, __r, unsigned short __r; \
                 asm("{ .reg .pred p; setp." #name SIMT_PTX_TYPE " p, %1, %2; selp.u16 %0, 1, 0, p; }" \
                     : "=h"(__r) : "h"(__a.__x), "h"(__b.__x))) \
        { float __x = __a, __y = __b; return result; } \
    } \
    SIMT_EXTRA unsigned __h##name##2_mask(SIMT_H2 __a, SIMT_H2 __b) { \
        SIMT_PTX(530, 900, __r, unsigned __r; \
                 asm("set." #name ".u32" SIMT_PTX_TYPE "x2 %0, %1, %2;" : "=r"(__r) : "r"(simt_pack(__a)), "r"(simt_pack(__b)))) \
        return (__h##name(__a.x, __b.x) ? 0xffffu : 0u) | (__h##name(__a.y, __b.y) ? 0xffff0000u : 0u); \
    } \
    SIMT_EXTRA SIMT_H2 __h##name##2(SIMT_H2 __a, SIMT_H2 __b) { \
        return SIMT_UNPACK(__h##name##2_mask(__a, __b) & SIMT_BY_TYPE(0x3c003c00, 0x3f803f80)); \
    } \
    SIMT_EXTRA bool __hb##name##2(SIMT_H2 __a, SIMT_H2 __b) { return __h##name##2_mask(__a, __b) == 0xffffffff; }
SIMT_COMPARISON(lt, __x < __y) SIMT_COMPARISON(ltu, !(__x >= __y))
SIMT_COMPARISON(le, __x <= __y) SIMT_COMPARISON(leu, !(__x > __y))
SIMT_COMPARISON(gt, __x > __y) SIMT_COMPARISON(gtu, !(__x <= __y))
SIMT_COMPARISON(ge, __x >= __y) SIMT_COMPARISON(geu, !(__x < __y))
SIMT_COMPARISON(eq, __x == __y) SIMT_COMPARISON(equ, !(__x < __y || __x > __y))
SIMT_COMPARISON(ne, __x < __y || __x > __y) SIMT_COMPARISON(neu, __x != __y)

#define SIMT_COMPARISONS(type, before, after) \
    SIMT_EXTRA bool operator<(const type& __a, const type& __b) { return before##lt##after(__a, __b); } \
    SIMT_EXTRA bool operator<=(const type& __a, const type& __b) { return before##le##after(__a, __b); } \
    SIMT_EXTRA bool operator>(const type& __a, const type& __b) { return before##gt##after(__a, __b); } \
    SIMT_EXTRA bool operator>=(const type& __a, const type& __b) { return before##ge##after(__a, __b); } \
    SIMT_EXTRA bool operator==(const type& __a, const type& __b) { return before##eq##after(__a, __b); } \
    SIMT_EXTRA bool operator!=(const type& __a, const type& __b) { return before##neu##after(__a, __b); }
#ifdef SIMT_HAS_OPERATORS
SIMT_COMPARISONS(SIMT_H, __h, )
#endif
#ifdef SIMT_HAS_PAIR_OPERATORS
SIMT_COMPARISONS(SIMT_H2, __hb, 2)
#endif

SIMT_EXTRA bool __hisnan(SIMT_H __a) { return __hneu(__a, __a); }
SIMT_EXTRA SIMT_H2 __hisnan2(SIMT_H2 __a) { return __hneu2(__a, __a); }
SIMT_EXTRA int __hisinf(SIMT_H __a) {
    return (__a.__x == SIMT_BY_TYPE(0x7c00, 0x7f80)) - (__a.__x == SIMT_BY_TYPE(0xfc00, 0xff80));
}
