//! Elementwise operations, reductions, matrix products and parallel primitives for [`simt`], safe for
//! any layout, and within the same stated bounds on NVIDIA, AMD and the CPU.
//!
//! ```
//! use simt::{Gpu, PhysicalGpu};
//! use simt_ops::{BinaryOp, Input, Layout, OpLauncher, UnaryOp};
//!
//! let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
//! let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
//! let x = gpu.buffer_from_slice(&[1f32, -2.0, 3.0, -4.0, 5.0, -6.0])?;
//! let bias = gpu.buffer_from_slice(&[0.5f32, 1.5])?;
//! let mut y = gpu.zeroed::<f32>(6)?;
//!
//! // y = relu(xᵀ + bias)
//! let transposed = Layout::contiguous(&[2, 3])?.transpose(0, 1)?;
//! ops.launch_binary(&stream, BinaryOp::Add, &mut y, Input::new(&x, &transposed), &bias)?;
//! ops.launch_unary(&stream, UnaryOp::Relu, &mut y, Input::IN_PLACE)?;
//! assert_eq!(y.to_vec()?, [1.5, 0.0, 0.0, 6.5, 3.5, 0.0]);
//! # Ok::<(), simt::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Run an operation | [`OpLauncher`], with [`UnaryOp`], [`BinaryOp`], [`CompareOp`], [`ReduceOp`] |
//! | Multiply matrices | [`OpLauncher::launch_matmul`], with [`Matmul`] |
//! | Attend to keys and values | [`OpLauncher::launch_attention`], with [`Attention`] |
//! | Normalise rows, gather or scatter, or draw random numbers | [`OpLauncher`], with [`Norm`], [`Indices`], [`Philox`] |
//! | Scan, compact or sort | [`OpLauncher`], with [`ScanKind`], [`ShortOutput`], [`SortOrder`] |
//! | Describe tensors | [`Input`], [`Output`], [`Layout`], [`DType`] |
//! | Make several steps one kernel | [`Fusion`], [`Expr`], [`Operation::fused`] |
//! | Compile ahead of the first call | [`OpLauncher::warm`]; at build time, [`source`] |
//!
//! # Source layout
//!
//! A call goes from `launcher` through `plan`, which checks its operands and merges their
//! dimensions, to `gpu`, which writes C++ and picks a kernel, or to `cpu`, which interprets. Both
//! read the same `program`, which `fusion` records. Every other operation is an `algorithm`, with
//! a folder of its own for its checks, its C++ and its code for the CPU.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("simt-ops needs a 64-bit host, since it plans a device's 64-bit offsets in `usize`");

mod algorithm;
mod attention;
mod cache;
mod call;
mod catalog;
mod cpu;
mod dtype;
mod formula;
mod fusion;
mod gpu;
mod indexing;
mod launcher;
mod layout;
mod matmul;
mod op;
mod operand;
mod operation;
mod plan;
mod primitives;
mod program;
mod random;
mod rows;
mod scratch;

pub use attention::Attention;
pub use cache::CachedKernel;
pub use catalog::{Coverage, source};
pub use dtype::{DType, Element};
pub use fusion::{Expr, Fusion, Term};
pub use indexing::Indices;
pub use launcher::OpLauncher;
pub use layout::Layout;
pub use matmul::Matmul;
pub use op::{BinaryOp, CompareOp, ReduceOp, UnaryOp};
pub use operand::{Input, Output};
pub use operation::Operation;
pub use primitives::{ScanKind, ShortOutput, SortOrder};
pub use random::Philox;
pub use rows::Norm;
