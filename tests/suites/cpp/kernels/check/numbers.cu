// Numbers of which only some bytes are written. They are marked and run as those of `bugs.cu` are.
#include "kernel.h"

KERNEL(cleared_by_the_count_of_elements) {
    if (ID == 0) memset(fresh, 0, 1);
    if (ID == 0) *fresh += n;  // UninitializedRead
}
KERNEL(flag_stored_as_a_bool) {
    *(bool*)&fresh[ID] = true;
    out[ID] = fresh[ID];  // UninitializedRead
}
KERNEL(flag_tested_after_another) {
    *(bool*)&fresh[ID] = true;
    out[ID] = n && fresh[ID];  // UninitializedRead
}
KERNEL(wide_counter_zeroed_as_an_int) {
    __shared__ unsigned long long count;
    if (T == 0) *(int*)&count = 0;
    __syncthreads();
    atomicAdd(&count, 1ull);  // UninitializedRead
}
