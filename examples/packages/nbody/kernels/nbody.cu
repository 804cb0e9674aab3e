// Gravity between every pair of bodies, in units where the constant is 1.

struct Body {
    float x, y, z, mass;
};

// Changes each velocity by `dt` of every body's pull. `softening` keeps close pairs finite.
// A block takes the other bodies through shared memory, one for each of its threads at a time.
__global__ void kick(unsigned n, const Body* bodies, float3* velocities, float dt, float softening) {
    extern __shared__ Body tile[];
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    Body own = bodies[min(i, n - 1)];
    float x = 0, y = 0, z = 0;
    for (unsigned start = 0; start < n; start += blockDim.x) {
        tile[threadIdx.x] = start + threadIdx.x < n ? bodies[start + threadIdx.x] : Body{};
        __syncthreads();
        for (unsigned j = 0; j < blockDim.x; j++) {
            float dx = tile[j].x - own.x, dy = tile[j].y - own.y, dz = tile[j].z - own.z;
            float closeness = rsqrtf(dx * dx + dy * dy + dz * dz + softening * softening);
            float pull = tile[j].mass * closeness * closeness * closeness;
            x += dx * pull, y += dy * pull, z += dz * pull;
        }
        __syncthreads();
    }
    if (i < n) velocities[i].x += x * dt, velocities[i].y += y * dt, velocities[i].z += z * dt;
}

// Moves each body for `dt`.
__global__ void drift(unsigned n, Body* bodies, const float3* velocities, float dt) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    bodies[i].x += velocities[i].x * dt;
    bodies[i].y += velocities[i].y * dt;
    bodies[i].z += velocities[i].z * dt;
}
