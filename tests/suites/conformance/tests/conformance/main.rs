//! What simt promises on every back end. It runs on the device that `PhysicalGpu::any_or_cpu`
//! gives, so `SIMT_DEVICE` chooses. Tests marked `ignore` need a real card.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each launch is sized to the buffers beside it"
)]

mod buffers;
mod devices;
mod faults;
mod fixture;
mod foreign;
mod graphs;
mod host_memory;
mod interop;
mod kernels;
mod limits;
mod modules;
mod ordering;
mod peers;
mod pool;
mod streams;
mod transfers;
