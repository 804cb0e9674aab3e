//! Scaled dot-product attention, whose scores never reach memory.
//!
//! `plan` checks a call, and describes it as groups of rows that share a head of keys and values.
//! `gpu` picks kernels for that by rule, and `cpu` runs it on the host's threads.

mod cpu;
mod gpu;
mod plan;

use simt::{Error, GpuStream, Result};

use crate::algorithm::Algorithm;
use crate::call::Call;
use crate::{DType, Input, OpLauncher, Operation, Output};

/// Which keys each query of an [attention](OpLauncher::launch_attention) sees, and the scale of its
/// scores.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Attention<'a> {
    scale: Option<f64>,
    is_causal: bool,
    lengths: Option<Input<'a>>,
}

impl<'a> Attention<'a> {
    /// Lets every query see every key, and divides the scores by the root of a key's length.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies the scores by this instead.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Takes the queries for the latest tokens: the last sees every key, and each one before it
    /// sees one fewer.
    #[doc(alias = "is_causal")]
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Uses only so many of each sequence's first keys and values, and does not read the rest. The
    /// lengths are `u32`, and are broadcast to the batch. They are read on the device, so one graph
    /// serves a cache as it fills.
    ///
    /// A length beyond the keys counts as all of them, and fails its launch: the output is poisoned
    /// with an [`Error::KernelPanic`] that names it.
    #[doc(alias("cache_seqlens", "kv_cache"))]
    pub fn lengths(self, lengths: impl Into<Input<'a>>) -> Self {
        Self { lengths: Some(lengths.into()), ..self }
    }
}

impl OpLauncher {
    /// `output = softmax(scale * query · keyᵀ) · value`, for f16, bf16 or f32 in any layout.
    ///
    /// Each tensor's shape is `[batch.., heads, tokens, length]`, of which only the last two axes
    /// are needed. `key` and `value` may have fewer heads, each of which so many neighbours among
    /// the query's share, and are broadcast to its batch. A query that sees no key gives zeros.
    ///
    /// ```
    /// # use simt_ops::{Attention, Input, Layout, OpLauncher};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let (zeros, mut y) = (gpu.zeroed::<f32>(2)?, gpu.zeroed::<f32>(2)?);
    /// let (values, tokens) = (gpu.buffer_from_slice(&[2f32, 4.0])?, Layout::contiguous(&[2, 1])?);
    /// let [query, key, value] = [&zeros, &zeros, &values].map(|x| Input::new(x, &tokens));
    /// ops.launch_attention(&stream, &mut y, query, key, value, Attention::new().causal())?;
    /// assert_eq!(y.to_vec()?, [2.0, 3.0]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if the shapes do not fit, a head is longer than 256, or the output overlaps an input.
    #[doc(alias("scaled_dot_product_attention", "sdpa", "flash_attention", "gqa"))]
    #[track_caller]
    pub fn launch_attention<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        query: impl Into<Input<'a>>,
        key: impl Into<Input<'a>>,
        value: impl Into<Input<'a>>,
        attention: Attention<'a>,
    ) -> Result<()> {
        self.attend(stream, &output.into(), [query.into(), key.into(), value.into()], &attention)
    }

    #[track_caller]
    fn attend<'a>(
        &self,
        stream: &GpuStream,
        output: &Output<'a>,
        inputs: [Input<'a>; 3],
        attention: &Attention<'a>,
    ) -> Result<()> {
        let call = Call { ops: self, stream, algorithm: algorithm(output.0.dtype)? };
        let (plan, uses) =
            plan::check(output, &inputs, attention).map_err(|why| call.refuse(why))?;
        let Some(plan) = plan else { return call.nothing(&uses) };
        // SAFETY: the plan has been checked against its buffers, which `uses` declares.
        unsafe {
            match call.host() {
                Some(host) => cpu::launch(call, host, plan, &uses),
                None => gpu::launch(call, plan, &uses),
            }
        }
    }
}

fn algorithm(dtype: DType) -> Result<&'static Algorithm> {
    if dtype.is_half() || dtype == DType::F32 {
        return Ok(gpu::algorithm(dtype));
    }
    let reason = format!("it needs f16, bf16 or f32, and not {dtype}");
    Err(Error::invalid_argument("make attention", reason))
}

impl Operation {
    /// Returns what [`launch_attention`](OpLauncher::launch_attention) runs.
    ///
    /// # Errors
    ///
    /// If the type is not f16, bf16 or f32.
    pub fn attention(dtype: DType) -> Result<Self> {
        algorithm(dtype).map(Self::from)
    }
}
