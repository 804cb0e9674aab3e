# Source this, in the repository's root, to point simt at the kernel compilers of scripts/tools.

# Names the first compiler that is not installed, or fails if all are.
missing_compiler() {
  local tool
  for tool in cuda-12 rocm-6 rust-src; do
    scripts/tools --path "$tool" >/dev/null || { echo "$tool" && return; }
  done
  return 1
}

use_compilers() {
  SIMT_NVRTC_LIBRARY=$(scripts/tools --path cuda-12)/lib/libnvrtc.so.12
  SIMT_HIPRTC_LIBRARY=$(scripts/tools --path rocm-6)/lib/libhiprtc.so.6
  SIMT_RUST_SRC=$(scripts/tools --path rust-src)/lib/rustlib/src/rust/library
  export SIMT_NVRTC_LIBRARY SIMT_HIPRTC_LIBRARY SIMT_RUST_SRC
}
