//! Matrix products.
//!
//! `plan` checks a call and describes it as a batch of plain products. `gpu` picks kernels for that
//! by rule, with `hopper` for the tensor copy engine, and `cpu` runs it on the host's threads.

mod cpu;
mod floats;
mod gpu;
mod hopper;
mod kernels;
mod plan;

use simt::{Error, GpuStream, Result};

use crate::algorithm::{Algorithm, Family};
use crate::call::Call;
use crate::{DType, Input, OpLauncher, Operation, Output, UnaryOp};
use kernels::Types;
use plan::Plan;

/// What a matrix product does to its sums before it stores them, in the same kernel:
/// `activation(scale * (a · b) + bias) + residual`.
///
/// ```
/// use simt_ops::{Input, Layout, Matmul, OpLauncher, UnaryOp};
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
/// let (x, bias) = (gpu.buffer_from_slice(&[1f32, 2.0])?, gpu.buffer_from_slice(&[0.5f32, 0.5])?);
/// let weights = gpu.buffer_from_slice(&[3f32, 4.0, -5.0, -6.0])?;
/// let transposed = Layout::contiguous(&[2, 2])?.transpose(0, 1)?;
/// let mut y = gpu.zeroed::<f32>(2)?;
///
/// let linear = Matmul::new().bias(&bias).activation(UnaryOp::Relu);
/// ops.launch_matmul_with(&stream, linear, &mut y, &x, Input::new(&weights, &transposed))?;
/// assert_eq!(y.to_vec()?, [11.5, 0.0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[doc(alias("gemm", "epilogue", "linear"))]
#[must_use]
pub struct Matmul<'a> {
    scale: f64,
    bias: Option<Input<'a>>,
    activation: UnaryOp,
    residual: Option<Input<'a>>,
    tf32: bool,
    wgmma: bool,
}

impl Default for Matmul<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Matmul<'a> {
    /// Describes the product alone.
    pub const fn new() -> Self {
        Self {
            scale: 1.0,
            bias: None,
            activation: UnaryOp::Copy,
            residual: None,
            tf32: false,
            wgmma: true,
        }
    }

    /// Multiplies the product by a number, which is rounded to the type of the sums.
    #[doc(alias = "alpha")]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    /// Adds a tensor of the output's type before the activation. It is broadcast to the output, so
    /// a plain buffer has an element for each column.
    pub fn bias(self, bias: impl Into<Input<'a>>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// Applies a function to each element. Each function has kernels of its own.
    pub fn activation(self, activation: UnaryOp) -> Self {
        Self { activation, ..self }
    }

    /// Adds a tensor of the output's type after the activation. It is broadcast to the output.
    /// [`Input::IN_PLACE`] adds the product to what the output holds.
    #[doc(alias = "beta")]
    pub fn residual(self, residual: impl Into<Input<'a>>) -> Self {
        Self { residual: Some(residual.into()), ..self }
    }

    /// Lets NVIDIA's tensor cores round f32 operands to TF32, which keeps 11 of their 24 bits. Other
    /// types and devices are not affected.
    pub fn allow_tf32(self) -> Self {
        Self { tf32: true, ..self }
    }

    /// Has a Hopper card use the `mma` kernels that other NVIDIA cards do, to test or compare them.
    pub fn without_wgmma(self) -> Self {
        Self { wgmma: false, ..self }
    }

    /// Returns what a launch with operands and an output of these types runs, to
    /// [warm](OpLauncher::warm) or [precompile](crate::source). Only the activation and TF32 matter.
    ///
    /// # Errors
    ///
    /// If the operands are not floats, or the output is neither of their type nor, for f16 and
    /// bf16, f32.
    pub fn operation(&self, operands: DType, output: DType) -> Result<Operation> {
        self.algorithm(operands, output).map(|(algorithm, _)| algorithm.into())
    }

    fn algorithm(&self, operands: DType, output: DType) -> Result<(&'static Algorithm, Types)> {
        static ALL: Family<{ 2 * UnaryOp::ALL.len() }> = Family::new();
        if !operands.is_float() || ![operands, operands.widened()].contains(&output) {
            let reason = "the operands must be floats, and the output of their type or, for f16 and bf16, f32";
            return Err(Error::invalid_argument(
                format!("multiply matrices of {operands} into {output}"),
                reason,
            ));
        }
        let tf32 = self.tf32 && operands == DType::F32;
        let types = Types { operands, output, tf32, activation: self.activation };
        let variant = 2 * self.activation as usize + usize::from(tf32 || output != operands);
        Ok((ALL.get(variant, operands, || types.algorithm()), types))
    }
}

impl Operation {
    /// Returns what [`launch_matmul`](OpLauncher::launch_matmul) runs, where the operands and the
    /// output have this type. [`Matmul::operation`] gives the others.
    ///
    /// # Errors
    ///
    /// If the type is an integer.
    pub fn matmul(dtype: DType) -> Result<Self> {
        Matmul::new().operation(dtype, dtype)
    }
}

impl OpLauncher {
    /// `output = a · b`, for floats in any layout.
    ///
    /// As in NumPy, the last two axes are the matrices, and the others are a batch that is
    /// broadcast. An `a` of one dimension is a row, and such a `b` is a column. Sums are in f32, or
    /// for f64 in f64. Products of f16 or bf16 may also have an output of f32.
    ///
    /// ```
    /// use simt_ops::{Input, Layout, OpLauncher};
    ///
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let (a, square) = (gpu.buffer_from_slice(&[1f32, 2.0, 3.0, 4.0])?, Layout::contiguous(&[2, 2])?);
    /// let mut c = gpu.zeroed::<f32>(4)?;
    /// ops.launch_matmul(&stream, &mut c, Input::new(&a, &square), Input::new(&a, &square))?;
    /// assert_eq!(c.to_vec()?, [7.0, 10.0, 15.0, 22.0]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if the shapes do not fit, if the output overlaps an operand, or if there is no memory
    /// for the aligned copy that an odd operand needs.
    #[doc(alias("gemm", "gemv", "bmm", "dot", "cublasGemmEx"))]
    pub fn launch_matmul<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        a: impl Into<Input<'a>>,
        b: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.multiply(stream, &Matmul::new(), &output.into(), [a.into(), b.into()])
    }

    /// As [`launch_matmul`](Self::launch_matmul), with a fused scale, bias, activation or residual.
    pub fn launch_matmul_with<'a>(
        &self,
        stream: &GpuStream,
        matmul: Matmul<'a>,
        output: impl Into<Output<'a>>,
        a: impl Into<Input<'a>>,
        b: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.multiply(stream, &matmul, &output.into(), [a.into(), b.into()])
    }

    fn multiply<'a>(
        &self,
        stream: &GpuStream,
        matmul: &Matmul<'a>,
        output: &Output<'a>,
        operands: [Input<'a>; 2],
    ) -> Result<()> {
        let (algorithm, types) = matmul.algorithm(operands[0].dtype(output), output.0.dtype)?;
        let call = Call { ops: self, stream, algorithm };
        let Plan { product, uses } =
            Plan::new(matmul, types, output, &operands).map_err(|why| call.refuse(why))?;
        let Some(product) = product else { return call.nothing(&uses) };
        // SAFETY: the plan has checked the product against its buffers, which `uses` declares.
        unsafe {
            match call.host() {
                Some(host) => cpu::launch(call, host, types, product, &uses),
                None => gpu::launch(call, types, product, &uses, matmul.wgmma),
            }
        }
    }
}
