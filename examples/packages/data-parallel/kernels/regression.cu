// Gradient descent on a linear model. `x` has one row of `features` numbers for each sample.

extern "C" {

// The model's error on each sample.
__global__ void residuals(unsigned samples, unsigned features, const float* x, const float* y,
                          const float* weights, float* errors) {
    unsigned sample = blockIdx.x * blockDim.x + threadIdx.x;
    if (sample >= samples) return;
    float guess = 0;
    for (unsigned f = 0; f < features; f++) guess += x[sample * features + f] * weights[f];
    errors[sample] = guess - y[sample];
}

// The slope of half the mean squared error along each weight.
__global__ void gradient(unsigned samples, unsigned features, const float* x, const float* errors,
                         float* slopes) {
    unsigned f = blockIdx.x * blockDim.x + threadIdx.x;
    if (f >= features) return;
    float sum = 0;
    for (unsigned sample = 0; sample < samples; sample++) sum += errors[sample] * x[sample * features + f];
    slopes[f] = sum / samples;
}

__global__ void descend(unsigned features, float rate, const float* slopes, float* weights) {
    unsigned f = blockIdx.x * blockDim.x + threadIdx.x;
    if (f < features) weights[f] -= rate * slopes[f];
}
}
