// Atomics. PCIe carries only additions, exchanges and comparisons, and any pointer to global memory
// may lead to the host's. So the other operations are loops there, and instructions in shared memory.

// Replaces the value with `change` of it, and returns the old one. No change needs no write.
template <int SCOPE, class T, class Change> __device__ __forceinline__ T simt_update(T* address, Change change) {
    T old = __hip_atomic_load(address, __ATOMIC_RELAXED, SCOPE);
    while (change(old) != old &&
           !__hip_atomic_compare_exchange_strong(address, &old, change(old), __ATOMIC_RELAXED, __ATOMIC_RELAXED, SCOPE)) {}
    return old;
}

#define SIMT_UPDATE_AT(name, scope, T, instruction, next) \
    SIMT_OVERRIDE T name(T* address, T value) { \
        if (__builtin_amdgcn_is_shared((const __attribute__((address_space(0))) void*)address)) return instruction; \
        return simt_update<scope>(address, [=](T old) -> T { return next; }); \
    }
#define SIMT_UPDATE(name, ...) \
    SIMT_UPDATE_AT(name##_block, __HIP_MEMORY_SCOPE_WORKGROUP, __VA_ARGS__) \
    SIMT_UPDATE_AT(name, __HIP_MEMORY_SCOPE_AGENT, __VA_ARGS__) \
    SIMT_UPDATE_AT(name##_system, __HIP_MEMORY_SCOPE_SYSTEM, __VA_ARGS__)
#define SIMT_FETCH(name, T, operation, next) \
    SIMT_UPDATE(name, T, __hip_atomic_fetch_##operation(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP), next)
#define SIMT_INTEGER_ATOMICS(T) \
    SIMT_FETCH(atomicMin, T, min, value < old ? value : old) \
    SIMT_FETCH(atomicMax, T, max, value > old ? value : old) \
    SIMT_FETCH(atomicAnd, T, and, old & value) \
    SIMT_FETCH(atomicOr, T, or, old | value) \
    SIMT_FETCH(atomicXor, T, xor, old ^ value)
SIMT_INTEGER_ATOMICS(int) SIMT_INTEGER_ATOMICS(unsigned) SIMT_INTEGER_ATOMICS(long long)
SIMT_INTEGER_ATOMICS(unsigned long) SIMT_INTEGER_ATOMICS(unsigned long long)
SIMT_UPDATE(atomicInc, unsigned, __builtin_amdgcn_atomic_inc32(address, value, __ATOMIC_RELAXED, "workgroup"),
            old >= value ? 0 : old + 1)
SIMT_UPDATE(atomicDec, unsigned, __builtin_amdgcn_atomic_dec32(address, value, __ATOMIC_RELAXED, "workgroup"),
            old == 0 || old > value ? value : old - 1)

// LLVM makes this a loop on the word around it.
SIMT_OVERRIDE unsigned short atomicCAS(unsigned short* address, unsigned short expected, unsigned short value) {
    __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
    return expected;
}

// hiprtc has no scope of a block for the rest, and the device's includes it.
#define SIMT_IN_BLOCK(name) \
    template <class T, class... Values> __device__ __forceinline__ T name##_block(T* address, Values... values) { \
        return name(address, T(values)...); \
    }
SIMT_IN_BLOCK(atomicAdd) SIMT_IN_BLOCK(atomicSub) SIMT_IN_BLOCK(atomicExch) SIMT_IN_BLOCK(atomicCAS)
