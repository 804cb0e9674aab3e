// Stands in for cuComplex.h.
#ifndef SIMT_COMPLEX_H
#define SIMT_COMPLEX_H

// Defines the functions whose names start with `cu`, for a type whose own end with `f`.
#define SIMT_COMPLEX(cu, Name, f, Real) \
    typedef Real##2 cu##Name##Complex; \
    SIMT_EXTRA Real##2 make_##cu##Name##Complex(Real __re, Real __im) { return {__re, __im}; } \
    SIMT_EXTRA Real cu##Creal##f(Real##2 __a) { return __a.x; } \
    SIMT_EXTRA Real cu##Cimag##f(Real##2 __a) { return __a.y; } \
    SIMT_EXTRA Real cu##Cabs##f(Real##2 __a) { return hypot##f(__a.x, __a.y); } \
    SIMT_EXTRA Real##2 cu##Conj##f(Real##2 __a) { return {__a.x, -__a.y}; } \
    SIMT_EXTRA Real##2 cu##Cadd##f(Real##2 __a, Real##2 __b) { return {__a.x + __b.x, __a.y + __b.y}; } \
    SIMT_EXTRA Real##2 cu##Csub##f(Real##2 __a, Real##2 __b) { return {__a.x - __b.x, __a.y - __b.y}; } \
    SIMT_EXTRA Real##2 cu##Cmul##f(Real##2 __a, Real##2 __b) { \
        return {__a.x * __b.x - __a.y * __b.y, __a.x * __b.y + __a.y * __b.x}; \
    } \
    SIMT_EXTRA Real##2 cu##Cfma##f(Real##2 __a, Real##2 __b, Real##2 __c) { \
        return {__a.x * __b.x + __c.x - __a.y * __b.y, __a.x * __b.y + __c.y + __a.y * __b.x}; \
    } \
    /* Both are scaled first, so that the squares do not overflow. */ \
    SIMT_EXTRA Real##2 cu##Cdiv##f(Real##2 __a, Real##2 __b) { \
        Real __scale = 1 / (fabs##f(__b.x) + fabs##f(__b.y)), __re = __b.x * __scale, __im = __b.y * __scale; \
        Real##2 __product = cu##Cmul##f({__a.x * __scale, __a.y * __scale}, {__re, -__im}); \
        __scale = 1 / (__re * __re + __im * __im); \
        return {__product.x * __scale, __product.y * __scale}; \
    }
#define SIMT_COMPLEX_TYPES(cu) \
    SIMT_COMPLEX(cu, Float, f, float) SIMT_COMPLEX(cu, Double, , double) \
    typedef float2 cu##Complex; \
    SIMT_EXTRA float2 make_##cu##Complex(float __re, float __im) { return {__re, __im}; } \
    SIMT_EXTRA double2 cu##ComplexFloatToDouble(float2 __a) { return {__a.x, __a.y}; } \
    SIMT_EXTRA float2 cu##ComplexDoubleToFloat(double2 __a) { return {(float)__a.x, (float)__a.y}; }
SIMT_COMPLEX_TYPES(cu)

#endif
