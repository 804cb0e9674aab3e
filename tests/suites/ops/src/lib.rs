//! The operations that both the build script and the program name.

use simt::Result;
use simt_ops::{DType, Fusion, Operation, ReduceOp};

/// `gelu(a * b + c)`.
pub fn activation() -> Result<Operation> {
    let fusion = Fusion::new();
    let [a, b, c] = fusion.inputs(DType::BF16);
    Operation::fused((a * b + c).gelu_erf())
}

/// What runs on every kind of layout.
pub fn strided() -> Result<[Operation; 3]> {
    Ok([
        Operation::affine(DType::I64)?,
        Operation::reduce(ReduceOp::Sum, DType::I64, DType::I64)?,
        Operation::reduce(ReduceOp::Sum, DType::I64, DType::I32)?,
    ])
}
