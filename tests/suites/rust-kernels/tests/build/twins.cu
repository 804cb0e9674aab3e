// The kernels of src/model.rs in CUDA C++, for blocks of whole warps. Each has a paragraph of its own.

template <class T, class F> __device__ T warp_reduce(T v, F f) {
    for (int d = warpSize / 2; d > 0; d /= 2) v = f(v, __shfl_xor_sync(~0u, v, d));
    return v;
}

template <class T, class F> __device__ T block_reduce(T v, F f) {
    __shared__ T partials[32];
    v = warp_reduce(v, f);
    __syncthreads();
    if (threadIdx.x % warpSize == 0) partials[threadIdx.x / warpSize] = v;
    __syncthreads();
    v = partials[0];
    for (int w = 1; w < blockDim.x / warpSize; w++) v = f(v, partials[w]);
    return v;
}

__global__ void layer_norm(const float* x, const float* gain, const float* bias, float* y, int n) {
    x += blockIdx.x * n, y += blockIdx.x * n;
    auto add = [](float a, float b) { return a + b; };
    float sum = 0, squares = 0;
    for (int c = threadIdx.x; c < n; c += blockDim.x) sum += x[c];
    float mean = block_reduce(sum, add) / n;
    for (int c = threadIdx.x; c < n; c += blockDim.x) squares += (x[c] - mean) * (x[c] - mean);
    float scale = rsqrtf(block_reduce(squares, add) / n + 1e-5f);
    for (int c = threadIdx.x; c < n; c += blockDim.x) y[c] = (x[c] - mean) * scale * gain[c] + bias[c];
}

__global__ void softmax(const float* x, float* y, int rows, int n) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize, lane = threadIdx.x % warpSize;
    if (row >= rows) return;
    x += row * n, y += row * n;
    float most = -3e38f, total = 0;
    for (int c = lane; c < n; c += warpSize) most = fmaxf(most, x[c]);
    most = warp_reduce(most, [](float a, float b) { return fmaxf(a, b); });
    for (int c = lane; c < n; c += warpSize) total += expf(x[c] - most);
    total = warp_reduce(total, [](float a, float b) { return a + b; });
    for (int c = lane; c < n; c += warpSize) y[c] = expf(x[c] - most) / total;
}

__global__ void argmax(unsigned rows, const float* logits, int n, unsigned* pos, unsigned* tokens) {
    float best = -3e38f;
    int token = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        if (logits[i] > best) best = logits[i], token = i;
    }
    float most = block_reduce(best, [](float a, float b) { return fmaxf(a, b); });
    token = block_reduce(best == most ? token : n, [](int a, int b) { return min(a, b); });
    if (threadIdx.x == 0) tokens[*pos += rows] = token;
}

__global__ void append_kv(const unsigned* pos, const float* qkv, int rows, int width, float* cache) {
    int kv = width / 3 * 2, i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows * kv) cache[*pos * kv + i] = qkv[i / kv * width + kv / 2 + i % kv];
}

__global__ void transpose(const float* x, float* y, int height, int width) {
    __shared__ float copy[32][33];
    int top = blockIdx.y * 32, left = blockIdx.x * 32, c = threadIdx.x;
    for (int r = threadIdx.y; r < 32; r += blockDim.y) {
        if (top + r < height && left + c < width) copy[r][c] = x[(top + r) * width + left + c];
    }
    __syncthreads();
    for (int r = threadIdx.y; r < 32; r += blockDim.y) {
        if (left + r < width && top + c < height) y[(left + r) * height + top + c] = copy[c][r];
    }
}

__global__ void matmul(const float* a, const float* b, float* c, int height, int depth, int width) {
    __shared__ float left[16][16], right[16][16];
    int y = threadIdx.y, x = threadIdx.x, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < depth; start += 16) {
        left[y][x] = row < height && start + x < depth ? a[row * depth + start + x] : 0;
        right[y][x] = start + y < depth && column < width ? b[(start + y) * width + column] : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    if (row < height && column < width) c[row * width + column] = sum;
}

__global__ void histogram(const unsigned char* bytes, int n, unsigned* bins) {
    __shared__ unsigned own[256];
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) own[bin] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) atomicAdd(&own[bytes[i]], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) atomicAdd(&bins[bin], own[bin]);
}

__global__ void attention(const unsigned* pos, const float* q, const float* cache, float* y, int width, int head) {
    extern __shared__ float scores[];
    int len = *pos + 1, first = blockIdx.x * head;
    float most = -3e38f, total = 0;
    for (int t = threadIdx.x; t < len; t += blockDim.x) {
        float dot = 0;
        for (int c = first; c < first + head; c++) dot += q[c] * cache[t * 2 * width + c];
        most = fmaxf(most, scores[t] = dot / sqrtf(head));
    }
    most = block_reduce(most, [](float a, float b) { return fmaxf(a, b); });
    for (int t = threadIdx.x; t < len; t += blockDim.x) total += scores[t] = expf(scores[t] - most);
    total = block_reduce(total, [](float a, float b) { return a + b; });
    for (int c = first + threadIdx.x; c < first + head; c += blockDim.x) {
        float sum = 0;
        for (int t = 0; t < len; t++) sum += scores[t] * cache[(t * 2 + 1) * width + c];
        y[c] = sum / total;
    }
}
