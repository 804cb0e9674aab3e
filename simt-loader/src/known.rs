//! The names of the libraries that simt loads. They are the same on x86-64 and aarch64.

use super::{Search, Vendor};

type Names = &'static [&'static str];

const fn by_system(linux: Names, windows: Names) -> Names {
    if cfg!(windows) { windows } else { linux }
}

/// NVIDIA's driver. `libcuda.so` is left out, since that is mostly the toolkit's stub.
pub const CUDA: Search = Search {
    variable: "SIMT_CUDA_LIBRARY",
    vendor: Vendor::Nvidia,
    names: by_system(&["libcuda.so.1"], &["nvcuda.dll"]),
    advice: "to use an NVIDIA card, install its driver",
};

/// AMD's runtime.
pub const HIP: Search = Search {
    variable: "SIMT_HIP_LIBRARY",
    vendor: Vendor::Amd,
    names: by_system(
        &[
            "libamdhip64.so.7",
            "libamdhip64.so.6",
            "libamdhip64.so.5",
            "libamdhip64.so.*",
            "libamdhip64.so",
        ],
        &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64_*.dll", "amdhip64.dll"],
    ),
    advice: "to use an AMD card, install ROCm's HIP runtime",
};

/// NVIDIA's run-time compiler.
pub const NVRTC: Search = Search {
    variable: "SIMT_NVRTC_LIBRARY",
    vendor: Vendor::Nvidia,
    names: by_system(
        &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so.*", "libnvrtc.so"],
        &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll", "nvrtc64_112_0.dll", "nvrtc64_*_0.dll"],
    ),
    advice: "install NVRTC from the CUDA toolkit, conda or pip",
};

/// AMD's run-time compiler, which older releases keep inside the runtime.
pub const HIPRTC: Search = Search {
    variable: "SIMT_HIPRTC_LIBRARY",
    vendor: Vendor::Amd,
    names: by_system(
        &[
            "libhiprtc.so.7",
            "libhiprtc.so.6",
            "libhiprtc.so.5",
            "libhiprtc.so.*",
            "libhiprtc.so",
            "libamdhip64.so.6",
            "libamdhip64.so.5",
        ],
        &["hiprtc*.dll", "amdhip64_6.dll", "amdhip64.dll"],
    ),
    advice: "install ROCm's hiprtc",
};

/// NVIDIA's collectives.
pub const NCCL: Search = Search {
    variable: "SIMT_NCCL_LIBRARY",
    vendor: Vendor::Nvidia,
    names: by_system(&["libnccl.so.2", "libnccl.so.*", "libnccl.so"], &[]),
    advice: "install NCCL",
};

/// AMD's collectives, which export NCCL's names and obey its variable.
pub const RCCL: Search = Search {
    variable: NCCL.variable,
    vendor: Vendor::Amd,
    names: by_system(&["librccl.so.1", "librccl.so.*", "librccl.so"], &[]),
    advice: "install RCCL",
};

/// AMD's library of ranges for profilers. Windows has none.
pub const ROCTX: Search = Search {
    variable: "SIMT_ROCTX_LIBRARY",
    vendor: Vendor::Amd,
    names: by_system(
        &[
            "librocprofiler-sdk-roctx.so.1",
            "librocprofiler-sdk-roctx.so.0",
            "librocprofiler-sdk-roctx.so.*",
            "libroctx64.so.4",
            "libroctx64.so.*",
        ],
        &[],
    ),
    advice: "install ROCm's profiler",
};
