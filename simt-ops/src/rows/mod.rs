//! Softmax, the norms, argmax and argmin, along the last axis.

mod cpu;
mod kernels;
mod pass;

use simt::{Error, GpuStream, Result};
use smallvec::SmallVec;

use crate::call::Call;
use crate::layout::Dims;
use crate::plan::{Outer, Tensor};
use crate::{DType, Input, OpLauncher, Operation, Output};
use kernels::RowOp;
use pass::Pass;

/// The epsilon of a [layer norm](OpLauncher::launch_layer_norm) or an [RMS
/// norm](OpLauncher::launch_rms_norm), and its weight and bias, if it has them.
///
/// Those have the input's type, and are broadcast to its shape: usually each is one row.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Norm<'a> {
    epsilon: f64,
    weight: Option<Input<'a>>,
    bias: Option<Input<'a>>,
}

impl<'a> Norm<'a> {
    /// Makes one with no weight and no bias. `epsilon` is added under the square root.
    pub fn new(epsilon: f64) -> Self {
        Self { epsilon, weight: None, bias: None }
    }

    /// Multiplies the normalised elements by these.
    pub fn weight(self, weight: impl Into<Input<'a>>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// Adds these last.
    pub fn bias(self, bias: impl Into<Input<'a>>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }
}

impl OpLauncher {
    /// `output = exp(x) / sum(exp(x))` along the last axis, with no overflow. An element of -∞ gives 0.
    ///
    /// ```
    /// # use simt_ops::{Input, Layout, OpLauncher, Output};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let mut x = gpu.buffer_from_slice(&[900.0, 900.0, 3.0, f32::NEG_INFINITY])?;
    /// let rows = Layout::contiguous(&[2, 2])?;
    /// ops.launch_softmax(&stream, Output::new(&mut x, &rows), Input::IN_PLACE)?;
    /// assert_eq!(x.to_vec()?, [0.5, 0.5, 1.0, 0.0]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if the type is not a float, `x` has no axis, or the output has another shape.
    pub fn launch_softmax<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.along_rows(stream, RowOp::Softmax, &output.into(), &x.into(), Norm::new(0.0))
    }

    /// `output = x - log(sum(exp(x)))`, in the way of [`launch_softmax`](Self::launch_softmax).
    pub fn launch_log_softmax<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.along_rows(stream, RowOp::LogSoftmax, &output.into(), &x.into(), Norm::new(0.0))
    }

    /// `output = (x - mean) / sqrt(variance + epsilon) * weight + bias` along the last axis. The
    /// variance is the mean of `(x - mean)²`.
    ///
    /// # Errors
    ///
    /// As for [`launch_softmax`](Self::launch_softmax), and if epsilon is negative or not finite.
    pub fn launch_layer_norm<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        norm: Norm<'a>,
    ) -> Result<()> {
        self.along_rows(stream, RowOp::LayerNorm, &output.into(), &x.into(), norm)
    }

    /// `output = x / sqrt(mean(x²) + epsilon) * weight + bias` along the last axis.
    ///
    /// ```
    /// # use simt_ops::{Norm, OpLauncher};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let (x, mut y) = (gpu.buffer_from_slice(&[4f32, -4.0])?, gpu.zeroed::<f32>(2)?);
    /// let weight = gpu.buffer_from_slice(&[2f32, 3.0])?;
    /// ops.launch_rms_norm(&stream, &mut y, &x, Norm::new(1e-12).weight(&weight))?;
    /// assert_eq!(y.to_vec()?, [2.0, -3.0]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`launch_layer_norm`](Self::launch_layer_norm).
    pub fn launch_rms_norm<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        norm: Norm<'a>,
    ) -> Result<()> {
        self.along_rows(stream, RowOp::RmsNorm, &output.into(), &x.into(), norm)
    }

    /// Finds where each row has its first NaN, or else the first of its greatest elements. The output
    /// is `u32`, `i32` or `i64`, and has the shape of `x` without its last axis, or with 1 for that.
    ///
    /// # Errors
    ///
    /// Also if the rows are empty, or too long for the output's type to count.
    pub fn launch_argmax<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.along_rows(stream, RowOp::Argmax, &output.into(), &x.into(), Norm::new(0.0))
    }

    /// As [`launch_argmax`](Self::launch_argmax), for the first NaN, or else the first least element.
    pub fn launch_argmin<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.along_rows(stream, RowOp::Argmin, &output.into(), &x.into(), Norm::new(0.0))
    }

    fn along_rows<'a>(
        &self,
        stream: &GpuStream,
        op: RowOp,
        output: &Output<'a>,
        x: &Input<'a>,
        norm: Norm<'a>,
    ) -> Result<()> {
        let dtype = if op.finds() { x.dtype(output) } else { output.0.dtype };
        Operation::of_rows(op, dtype)?;
        let call = Call { ops: self, stream, algorithm: op.algorithm(dtype) };
        let tensors = check(op, dtype, output, x, norm).map_err(|why| call.refuse(why))?;
        let uses: SmallVec<[_; 4]> = tensors.iter().flatten().map(|tensor| tensor.used).collect();
        let Some(x) = tensors[pass::INPUT].as_ref().filter(|x| !x.is_empty()) else {
            return call.nothing(&uses);
        };
        let last = x.shape.len() - 1;
        let strides = |axis: usize| {
            let of = |tensor: &Tensor<'_>| tensor.strides.get(axis).copied();
            tensors.each_ref().map(|tensor| tensor.as_ref().and_then(of).unwrap_or(0))
        };
        let outer = Outer::new((0..last).map(|axis| (x.shape[axis], strides(axis))))
            .map_err(|why| call.refuse(why))?;
        let pass = Pass {
            bases: tensors.each_ref().map(|tensor| tensor.as_ref().map_or(0, |it| it.address)),
            steps: if x.shape[last] == 1 { [0; 4] } else { strides(last) },
            outer,
            rows: outer.count(),
            len: x.shape[last],
            pieces: 1,
            from: 0,
            parts: 0,
            part_len: 0,
            to: 0,
            root_epsilon: norm.epsilon.sqrt().abs(),
            team_log2: 0,
            index_bytes: output.0.dtype.size() as u32,
        };
        // SAFETY: `check` has held each tensor to its buffer and the type, and the output apart.
        unsafe { pass.enqueue(call, (op, dtype), &uses) }
    }
}

/// Returns the output, the input, the weight and the bias.
fn check<'a>(
    op: RowOp,
    dtype: DType,
    output: &Output<'a>,
    x: &Input<'a>,
    Norm { epsilon, weight, bias }: Norm<'a>,
) -> Result<[Option<Tensor<'a>>; 4], String> {
    if !(0.0..f64::INFINITY).contains(&epsilon) {
        return Err(format!("epsilon is {epsilon}, and must be finite and not negative"));
    }
    let x = Tensor::input("the input", x, dtype, output)?;
    let Some((&len, others)) = x.shape.split_last() else {
        return Err("the input has no axis".into());
    };
    if op.finds() {
        let indices = check_indices(output, others, len)?;
        indices.check_apart(&x)?;
        return Ok([Some(indices), Some(x), None, None]);
    }
    let y = Tensor::output("the output", output, dtype, &x.shape)?;
    y.check_apart_or_same(&x)?;
    let beside = |name, input: Option<Input<'a>>| {
        let Some(input) = input else { return Ok(None) };
        let tensor = Tensor::input(name, &input, dtype, output)?.broadcast_to(&x.shape)?;
        y.check_apart(&tensor).map(|()| Some(tensor))
    };
    let (weight, bias) = (beside("the weight", weight)?, beside("the bias", bias)?);
    Ok([Some(y), Some(x), weight, bias])
}

/// Checks an output that takes an index below `len` for each element of `shape`.
fn check_indices<'a>(
    output: &Output<'a>,
    shape: &[usize],
    len: usize,
) -> Result<Tensor<'a>, String> {
    let dtype = output.0.dtype;
    let limit = match dtype {
        DType::I32 => 1 << 31,
        DType::U32 => 1 << 32,
        DType::I64 => usize::MAX,
        _ => return Err(format!("the output is {dtype} and must be u32, i32 or i64")),
    };
    if len > limit {
        return Err(format!("{dtype} cannot count a row of {len} elements; make the output i64"));
    } else if len == 0 && !shape.contains(&0) {
        return Err("the rows are empty".into());
    }
    let mut shape = Dims::from_slice(shape);
    shape.extend((output.0.layout.is_some() && output.0.shape().len() > shape.len()).then_some(1));
    Tensor::output("the output", output, dtype, &shape)
}

impl Operation {
    fn of_rows(op: RowOp, dtype: DType) -> Result<Self> {
        if op.finds() || dtype.is_float() {
            return Ok(op.algorithm(dtype).into());
        }
        let action = format!("make {}", op.name());
        Err(Error::invalid_argument(action, format!("it needs a float type, and not {dtype}")))
    }

    /// Returns what [`launch_softmax`](OpLauncher::launch_softmax) runs.
    ///
    /// # Errors
    ///
    /// If the type is an integer, as for the three below.
    pub fn softmax(dtype: DType) -> Result<Self> {
        Self::of_rows(RowOp::Softmax, dtype)
    }

    /// Returns what [`launch_log_softmax`](OpLauncher::launch_log_softmax) runs.
    pub fn log_softmax(dtype: DType) -> Result<Self> {
        Self::of_rows(RowOp::LogSoftmax, dtype)
    }

    /// Returns what [`launch_layer_norm`](OpLauncher::launch_layer_norm) runs.
    pub fn layer_norm(dtype: DType) -> Result<Self> {
        Self::of_rows(RowOp::LayerNorm, dtype)
    }

    /// Returns what [`launch_rms_norm`](OpLauncher::launch_rms_norm) runs.
    pub fn rms_norm(dtype: DType) -> Result<Self> {
        Self::of_rows(RowOp::RmsNorm, dtype)
    }

    /// Returns what [`launch_argmax`](OpLauncher::launch_argmax) runs on elements of this type, for
    /// every type of index.
    pub fn argmax(dtype: DType) -> Result<Self> {
        Self::of_rows(RowOp::Argmax, dtype)
    }

    /// The same for [`launch_argmin`](OpLauncher::launch_argmin).
    pub fn argmin(dtype: DType) -> Result<Self> {
        Self::of_rows(RowOp::Argmin, dtype)
    }
}
