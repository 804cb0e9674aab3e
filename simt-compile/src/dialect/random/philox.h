// The Philox 4x32 generator of Salmon and others, with ten rounds, laid out as cuRAND's is.

struct curandStatePhilox4_32_10 {
    // `STATE` counts the words of `output` that are used up.
    uint4 ctr, output;
    uint2 key;
    unsigned STATE;
    int boxmuller_flag, boxmuller_flag_double;
    float boxmuller_extra;
    double boxmuller_extra_double;
};
typedef curandStatePhilox4_32_10 curandStatePhilox4_32_10_t;

__device__ __forceinline__ uint4 curand_Philox4x32_10(uint4 __c, uint2 __key) {
    for (int __round = 0; __round < 10; __round++, __key.x += 0x9e3779b9, __key.y += 0xbb67ae85) {
        unsigned long long __a = 0xd2511f53ull * __c.x, __b = 0xcd9e8d57ull * __c.z;
        __c = make_uint4(__b >> 32 ^ __c.y ^ __key.x, __b, __a >> 32 ^ __c.w ^ __key.y, __a);
    }
    return __c;
}

namespace simt_random {
// Adds a number of 128 bits to the counter.
__device__ __forceinline__ void __count_on(curandStatePhilox4_32_10* __state, unsigned long long __low, unsigned long long __high) {
    uint4& __c = __state->ctr;
    unsigned long long __sum = ((unsigned long long)__c.y << 32 | __c.x) + __low;
    __high += ((unsigned long long)__c.w << 32 | __c.z) + (__sum < __low);
    __c = make_uint4(__sum, __sum >> 32, __high, __high >> 32);
    __state->output = curand_Philox4x32_10(__c, __state->key);
}
}

__device__ __forceinline__ unsigned curand(curandStatePhilox4_32_10* __state) {
    uint4 __all = __state->output;
    unsigned __used = __state->STATE;
    __state->STATE = (__used + 1) % 4;
    if (__used == 3) simt_random::__count_on(__state, 1, 0);
    return __used == 0 ? __all.x : __used == 1 ? __all.y : __used == 2 ? __all.z : __all.w;
}
__device__ __forceinline__ uint4 curand4(curandStatePhilox4_32_10* __state) {
    uint4 __a = __state->output;
    simt_random::__count_on(__state, 1, 0);
    uint4 __b = __state->output;
    return __state->STATE == 0 ? __a : __state->STATE == 1 ? make_uint4(__a.y, __a.z, __a.w, __b.x)
         : __state->STATE == 2 ? make_uint4(__a.z, __a.w, __b.x, __b.y) : make_uint4(__a.w, __b.x, __b.y, __b.z);
}
__device__ __forceinline__ void skipahead(unsigned long long __count, curandStatePhilox4_32_10* __state) {
    unsigned __used = __state->STATE + __count % 4;
    __state->STATE = __used % 4;
    simt_random::__count_on(__state, __count / 4 + __used / 4, 0);
}
__device__ __forceinline__ void skipahead_sequence(unsigned long long __count, curandStatePhilox4_32_10* __state) {
    simt_random::__count_on(__state, 0, __count);
}
__device__ __forceinline__ void curand_init(unsigned long long __seed, unsigned long long __sequence, unsigned long long __offset,
                                            curandStatePhilox4_32_10* __state) {
    *__state = {make_uint4(0, 0, 0, 0), make_uint4(0, 0, 0, 0), make_uint2(__seed, __seed >> 32), unsigned(__offset % 4), 0, 0, 0, 0};
    simt_random::__count_on(__state, __offset / 4, __sequence);
}
