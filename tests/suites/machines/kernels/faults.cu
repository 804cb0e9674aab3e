// Kernels that a card would run to their end, or stop without saying where. `out` has 256 words.
#define KERNEL(name) extern "C" __global__ void name(unsigned* out, unsigned one)

KERNEL(global_overrun) { out[255 + one] = 1; }

KERNEL(shared_overrun) {
    volatile __shared__ unsigned slots[64];
    slots[63 + one] = 1;
}

KERNEL(scratch_overrun) {
    volatile unsigned slots[64];
    slots[999 + one] = 1;
}

KERNEL(early_use) {
#if defined(__GFX9__)
    asm volatile("global_load_dword %0, %1, off\n v_not_b32 %0, %0" : "=&v"(one) : "v"(out));
#else
    asm volatile("global_load_b32 %0, %1, off\n v_not_b32 %0, %0" : "=&v"(one) : "v"(out));
#endif
}

KERNEL(unknown) { out[0] = __builtin_amdgcn_cubeid(one, 2.0f, 3.0f); }

KERNEL(traps) { __builtin_trap(); }

KERNEL(or_over_pcie) { __hip_atomic_fetch_or(out, one, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }

// Reports what nothing wrote, and the order in which the waves arrive.
KERNEL(chance) {
    volatile __shared__ unsigned unwritten;
    unsigned in_register;
    asm volatile("v_mov_b32 %0, v31" : "=v"(in_register) : : "v31");
    if (threadIdx.x == 0) out[1] = unwritten, out[2] = in_register;
    if (threadIdx.x % 64 == 0) out[3 + atomicAdd(out, 1)] = threadIdx.x / 64;
}
