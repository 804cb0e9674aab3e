// y += a * x for the first n elements, on a grid of any size. With a thread for every four elements
// it runs at the speed of memory, since each then moves 16 bytes at a time.
extern "C" __global__ void saxpy(unsigned n, float a, const float* x, float* y) {
    typedef unsigned long long index;
    bool aligned = ((index)x | (index)y) % sizeof(float4) == 0;
    index step = 4 * (index)gridDim.x * blockDim.x;
    for (index i = 4 * ((index)blockIdx.x * blockDim.x + threadIdx.x); i < n; i += step) {
        if (aligned && i + 4 <= n) {
            float4 xs = *(const float4*)(x + i), ys = *(float4*)(y + i);
            ys.x += a * xs.x, ys.y += a * xs.y, ys.z += a * xs.z, ys.w += a * xs.w;
            *(float4*)(y + i) = ys;
        } else {
            for (index j = i; j < i + 4 && j < n; j++) y[j] += a * x[j];
        }
    }
}
