// Makes hiprtc read a CUDA source as NVRTC does: vectors are plain structs, and a function needs no
// `__device__`.
#include "simt_built_in/vector.h"
#include "simt_hip/vectors.h"

#pragma clang force_cuda_host_device begin
