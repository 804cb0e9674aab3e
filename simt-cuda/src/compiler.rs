//! NVIDIA's run-time compiler.
