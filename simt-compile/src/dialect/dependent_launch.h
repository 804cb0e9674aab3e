// Programmatic dependent launch. Where the target lacks it, a kernel starts only after those that it depends on have
// ended, so there is nothing to wait for. The macros only rename, since NVIDIA's own functions need sm_90.
#define cudaGridDependencySynchronize simt_grid_dependency_synchronize
#define cudaTriggerProgrammaticLaunchCompletion simt_trigger_programmatic_launch_completion
#if SIMT_CUDA && __CUDA_ARCH__ >= 900
__device__ inline void cudaGridDependencySynchronize() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
__device__ inline void cudaTriggerProgrammaticLaunchCompletion() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
__device__ inline void cudaGridDependencySynchronize() {}
__device__ inline void cudaTriggerProgrammaticLaunchCompletion() {}
#endif
