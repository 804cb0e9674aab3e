// The baselines of `primitives.rs`, which builds this with nvcc when it runs. As in CUB, a call with
// no scratch memory only says how much it needs.

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

struct Operands {
    const unsigned* x;
    const unsigned char* mask;
    unsigned* output;
    unsigned* count;
    int len;
};

extern "C" int cub_scan(void* scratch, size_t* bytes, const Operands* o, cudaStream_t stream) {
    return cub::DeviceScan::InclusiveSum(scratch, *bytes, o->x, o->output, o->len, stream);
}

extern "C" int cub_select(void* scratch, size_t* bytes, const Operands* o, cudaStream_t stream) {
    return cub::DeviceSelect::Flagged(scratch, *bytes, o->x, o->mask, o->output, o->count, o->len, stream);
}

extern "C" int cub_sort(void* scratch, size_t* bytes, const Operands* o, cudaStream_t stream) {
    return cub::DeviceRadixSort::SortKeys(scratch, *bytes, o->x, o->output, o->len, 0, 32, stream);
}
