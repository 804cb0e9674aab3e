// Comparisons of SIMT_H and SIMT_H2. The functions are all false for NaN, and `!=` is true. An
// operator on pairs is true if it holds for both halves.

#define SIMT_COMPARISON(name, op, result) \
    SIMT_FN bool operator op(const SIMT_H& __a, const SIMT_H& __b) { return (float)__a op (float)__b; } \
    SIMT_FN bool operator op(const SIMT_H2& __a, const SIMT_H2& __b) { return __a.x op __b.x && __a.y op __b.y; } \
    SIMT_FN bool __h##name(SIMT_H __a, SIMT_H __b) { return result; } \
    SIMT_FN SIMT_H2 __h##name##2(SIMT_H2 __a, SIMT_H2 __b) { \
        return SIMT_H2((float)__h##name(__a.x, __b.x), (float)__h##name(__a.y, __b.y)); \
    } \
    SIMT_FN bool __hb##name##2(SIMT_H2 __a, SIMT_H2 __b) { return __h##name(__a.x, __b.x) && __h##name(__a.y, __b.y); }
SIMT_COMPARISON(lt, <, __a < __b) SIMT_COMPARISON(le, <=, __a <= __b)
SIMT_COMPARISON(gt, >, __a > __b) SIMT_COMPARISON(ge, >=, __a >= __b)
SIMT_COMPARISON(eq, ==, __a == __b) SIMT_COMPARISON(ne, !=, __a < __b || __a > __b)

SIMT_FN bool __hisnan(SIMT_H __a) { return __a != __a; }
SIMT_FN SIMT_H2 __hisnan2(SIMT_H2 __a) { return SIMT_H2((float)__hisnan(__a.x), (float)__hisnan(__a.y)); }
SIMT_FN int __hisinf(SIMT_H __a) { return ((float)__a == SIMT_INFINITY) - ((float)__a == -SIMT_INFINITY); }

#define SIMT_H_EXTREME(name) \
    SIMT_EXTRA SIMT_H name##_nan(SIMT_H __a, SIMT_H __b) { return __hisnan(__a) ? __a : __hisnan(__b) ? __b : name(__a, __b); } \
    SIMT_EXTRA SIMT_H2 name##2(SIMT_H2 __a, SIMT_H2 __b) { return SIMT_H2(name(__a.x, __b.x), name(__a.y, __b.y)); } \
    SIMT_EXTRA SIMT_H2 name##2_nan(SIMT_H2 __a, SIMT_H2 __b) { return SIMT_H2(name##_nan(__a.x, __b.x), name##_nan(__a.y, __b.y)); }
SIMT_H_EXTREME(__hmax) SIMT_H_EXTREME(__hmin)
