//! The operation that both the build script and the program name.

use simt::Result;
use simt_ops::{DType, Fusion, Operation};

/// `gelu(a * b + c)`.
pub fn activation() -> Result<Operation> {
    let fusion = Fusion::new();
    let [a, b, c] = fusion.inputs(DType::BF16);
    Operation::fused((a * b + c).gelu_erf())
}
