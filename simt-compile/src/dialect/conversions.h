// Conversions to integers, which saturate as on NVIDIA's cards. A cast out of range is undefined,
// and a compiler that sees one deletes the code around it.

// NaN gives 0 where both types have 32 bits, and otherwise the highest bit alone.
template <class _Int, class _Real> __device__ __forceinline__ _Int simt_saturate(_Real __whole) {
    constexpr _Int __top = _Int(1ull << (8 * sizeof(_Int) - 1)), __least = __top < 0 ? __top : 0, __most = ~__least;
    if (__whole != __whole) return sizeof(_Int) + sizeof(_Real) == 8 ? 0 : __top;
    return __whole >= _Real(__most) ? __most : __whole <= _Real(__least) ? __least : _Int(__whole);
}

#define SIMT_CONVERT(Real, name, Int) \
    SIMT_OVERRIDE Int __##Real##2##name##_rn(Real __x) { return simt_saturate<Int>(rint(__x)); } \
    SIMT_OVERRIDE Int __##Real##2##name##_rz(Real __x) { return simt_saturate<Int>(__x); } \
    SIMT_OVERRIDE Int __##Real##2##name##_ru(Real __x) { return simt_saturate<Int>(ceil(__x)); } \
    SIMT_OVERRIDE Int __##Real##2##name##_rd(Real __x) { return simt_saturate<Int>(floor(__x)); }
#define SIMT_CONVERSIONS(name, Int) SIMT_CONVERT(float, name, Int) SIMT_CONVERT(double, name, Int)
SIMT_CONVERSIONS(int, int) SIMT_CONVERSIONS(uint, unsigned)
SIMT_CONVERSIONS(ll, long long) SIMT_CONVERSIONS(ull, unsigned long long)

SIMT_OVERRIDE float __saturatef(float __x) { return __x > 0 ? (__x < 1 ? __x : 1) : 0; }
