//! The calls that enqueue operations.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use simt::{BufferUse, Bundle, ComputeApi, Error, Gpu, GpuModule, GpuStream, Result};

use crate::cache::{Cache, CachedKernel};
use crate::cpu::Interpreter;
use crate::layout::Dims;
use crate::operand::{Source, View};
use crate::operation::Kind;
use crate::plan::Nest;
use crate::scratch::Scratch;
use crate::{
    BinaryOp, CompareOp, Coverage, Element, Input, Layout, Operation, Output, ReduceOp, UnaryOp,
    gpu,
};

/// Runs operations on one device, and keeps their kernels. Clones are cheap, and share them.
///
/// Each call checks its operands, enqueues its kernels on the stream, and returns. Any scratch
/// memory is the pool's, so it can be [captured](Gpu::capture). On a GPU, the first call that
/// needs a kernel compiles it, unless it was [warmed](Self::warm) or
/// [precompiled](Self::with_bundle).
///
/// ```
/// use simt_ops::{OpLauncher, UnaryOp};
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
/// let (x, mut y) = (gpu.buffer_from_slice(&[1f32, 4.0, 9.0])?, gpu.zeroed::<f32>(3)?);
/// ops.launch_unary(&stream, UnaryOp::Sqrt, &mut y, &x)?;
/// assert_eq!(y.to_vec()?, [1.0, 2.0, 3.0]);
/// # Ok::<(), simt::Error>(())
/// ```
///
/// # Errors
///
/// A launch gives [`Error::InvalidArgument`], and enqueues nothing, if
/// - the types differ from each other, or lack the operation;
/// - the shapes cannot be broadcast, or have over 8 dimensions after merging;
/// - a layout reaches outside its buffer;
/// - the output overlaps itself, or an input that is not the same elements in the same order.
///
/// It gives [`Error::Compile`] if it needs a kernel and the machine has no compiler.
#[derive(Clone)]
pub struct OpLauncher(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub cache: Cache,
    pub scratch: Scratch,
    /// The interpreter runs, on the CPU, whatever is not precompiled.
    pub interpreter: Option<Interpreter>,
}

impl OpLauncher {
    /// Makes a launcher with no kernels loaded yet.
    ///
    /// It takes 8 MiB of the device's memory, for the partial results of long reductions.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        Self::with(gpu, None, None)
    }

    /// Makes a launcher that needs no compiler for the operations in a bundle, which a build script
    /// compiled from [`source`](crate::source). The CPU ignores a bundle that has no host code.
    ///
    /// # Errors
    ///
    /// [`Error::NoCompatibleKernel`] if it has no image for this GPU. [`new`](Self::new) may still do.
    ///
    /// # Safety
    ///
    /// The bundle must be compiled from what `source` gave, with no defines or options that change
    /// its meaning. Kernels of another version of this crate are harmless: they are not used.
    pub unsafe fn with_bundle(gpu: &Gpu, bundle: &Bundle) -> Result<Self> {
        Self::with(gpu, load(gpu, bundle)?, None)
    }

    /// As [`with_bundle`](Self::with_bundle), for a launcher that never compiles. A call whose kernel
    /// the bundle lacks gives [`Error::InvalidArgument`], which says what to add to the build script.
    ///
    /// The CPU refuses the same calls as a GPU, so a program's tests find them with no GPU.
    ///
    /// # Errors
    ///
    /// As for `with_bundle`. On the CPU too, it is an error if the bundle has no image for any GPU.
    ///
    /// # Safety
    ///
    /// As for `with_bundle`.
    pub unsafe fn with_bundle_only(gpu: &Gpu, bundle: &Bundle) -> Result<Self> {
        let module = load(gpu, bundle)?;
        let kernels = match &module {
            Some(module) if gpu.api() != ComputeApi::Cpu => module.kernels().to_vec(),
            _ => {
                // Every image has the same kernels, and the smallest is the quickest to read.
                let images = bundle.images().iter().map(|image| image.bytes());
                let smallest = images.min_by_key(|bytes| bytes.len()).ok_or_else(|| {
                    let reason =
                        "it has no image for a GPU; commit its images, or install NVRTC or hiprtc";
                    Error::invalid_argument("use only a bundle's kernels", reason)
                })?;
                simt::inspect(smallest)?.into_iter().flat_map(|image| image.kernels).collect()
            }
        };
        Self::with(gpu, module, Some(kernels.into_iter().map(|kernel| kernel.name).collect()))
    }

    /// As [`with_bundle`](Self::with_bundle), for a module that is already loaded, and on its device.
    ///
    /// # Safety
    ///
    /// As for `with_bundle`.
    pub unsafe fn with_module(module: &GpuModule) -> Result<Self> {
        Self::with(&module.gpu(), Some(module.clone()), None)
    }

    fn with(
        gpu: &Gpu,
        precompiled: Option<GpuModule>,
        only: Option<HashSet<String>>,
    ) -> Result<Self> {
        let interpreter =
            (gpu.api() == ComputeApi::Cpu).then(|| Interpreter::new(gpu)).transpose()?;
        let (cache, scratch) = (Cache::new(gpu.clone(), precompiled, only), Scratch::new(gpu)?);
        Ok(Self(Arc::new(Inner { cache, scratch, interpreter })))
    }

    /// Returns the launcher's device.
    pub fn gpu(&self) -> Gpu {
        self.0.cache.gpu.clone()
    }

    /// Loads the kernels of these operations, so that the launches that are covered do not wait for a
    /// compiler. It compiles many in one source, which is much quicker than a first call of each. The
    /// cache on disk has them for the next process that warms the same list.
    pub fn warm(&self, operations: &[Operation], coverage: Coverage) -> Result<()> {
        // A launch takes its fastest kernel, unless a bundle has one in its place.
        let coverage = if coverage == Coverage::AnyLayout { Coverage::Fastest } else { coverage };
        self.0.cache.warm(&coverage.kernels(operations))
    }

    /// Returns the kernels that the launcher has loaded. The CPU interprets operations, and needs
    /// none.
    pub fn cached_kernels(&self) -> Vec<CachedKernel> {
        self.0.cache.list()
    }

    /// Enqueues any elementwise operation or reduction, such as a [fused](crate::Fusion) one, with an input for each of its own.
    /// A [reduction](Operation::fused_reduce) folds the axes that the output lacks, or has with an
    /// extent of 1.
    #[inline]
    pub fn launch<'a>(
        &self,
        stream: &GpuStream,
        operation: Operation,
        output: impl Into<Output<'a>>,
        inputs: &[Input<'_>],
    ) -> Result<()> {
        self.enqueue(stream, operation, &output.into().0, inputs)
    }

    /// `output = op(x)`.
    #[inline]
    pub fn launch_unary<'a>(
        &self,
        stream: &GpuStream,
        op: UnaryOp,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<()> {
        let output = output.into().0;
        self.enqueue(stream, Operation::unary(op, output.dtype)?, &output, &[x.into()])
    }

    /// `output = op(a, b)`.
    #[inline]
    pub fn launch_binary<'a>(
        &self,
        stream: &GpuStream,
        op: BinaryOp,
        output: impl Into<Output<'a>>,
        a: impl Into<Input<'a>>,
        b: impl Into<Input<'a>>,
    ) -> Result<()> {
        let output = output.into().0;
        self.enqueue(stream, Operation::binary(op, output.dtype)?, &output, &[a.into(), b.into()])
    }

    /// `output = base` to the power `exponent`, as [`BinaryOp::Pow`].
    #[inline]
    pub fn launch_pow<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        base: impl Into<Input<'a>>,
        exponent: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.launch_binary(stream, BinaryOp::Pow, output, base, exponent)
    }

    /// `output = op(a, b)`, as a `u8` of 1 or 0.
    #[inline]
    pub fn launch_compare<'a>(
        &self,
        stream: &GpuStream,
        op: CompareOp,
        output: impl Into<Output<'a>>,
        a: impl Into<Input<'a>>,
        b: impl Into<Input<'a>>,
    ) -> Result<()> {
        let (output, inputs) = (output.into(), [a.into(), b.into()]);
        let typed = &inputs[usize::from(matches!(inputs[0].0, Source::Scalar(..)))];
        self.enqueue(stream, Operation::compare(op, typed.dtype(&output))?, &output.0, &inputs)
    }

    /// `output = if_true` where the `u8` mask is not 0, else `if_false`.
    #[doc(alias = "where")]
    #[inline]
    pub fn launch_select<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        mask: impl Into<Input<'a>>,
        if_true: impl Into<Input<'a>>,
        if_false: impl Into<Input<'a>>,
    ) -> Result<()> {
        let (output, inputs) = (output.into().0, [mask.into(), if_true.into(), if_false.into()]);
        self.enqueue(stream, Operation::select(output.dtype)?, &output, &inputs)
    }

    /// `output = x * scale + shift`. For f16 and bf16 the two numbers keep an f32's precision.
    #[inline]
    pub fn launch_affine<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        scale: impl Element,
        shift: impl Element,
    ) -> Result<()> {
        let (output, inputs) = (output.into().0, [x.into(), scale.into(), shift.into()]);
        self.enqueue(stream, Operation::affine(output.dtype)?, &output, &inputs)
    }

    /// `output = x` where it is positive, else `alpha * (exp(x) - 1)`.
    #[inline]
    pub fn launch_elu<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        alpha: f64,
    ) -> Result<()> {
        let output = output.into().0;
        self.enqueue(stream, Operation::elu(output.dtype)?, &output, &[x.into(), alpha.into()])
    }

    /// `output = x`, [converted](crate::Expr::cast) to the output's type.
    #[inline]
    pub fn launch_cast<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<()> {
        let (output, x) = (output.into(), x.into());
        self.enqueue(stream, Operation::cast(x.dtype(&output), output.0.dtype)?, &output.0, &[x])
    }

    /// Folds `x` along these axes, after a cast to the output's type. The output has the shape that
    /// is left, with or without an extent of 1 for each folded axis.
    ///
    /// On one device, the same elements in the same layouts give the same bits every time.
    ///
    /// ```
    /// # use simt_ops::{Input, Layout, OpLauncher, ReduceOp};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let (pixels, rows) = (gpu.buffer_from_slice(&[200u8, 100, 3, 4])?, Layout::contiguous(&[2, 2])?);
    /// let mut sums = gpu.zeroed::<u32>(2)?;
    /// ops.launch_reduce(&stream, ReduceOp::Sum, &mut sums, Input::new(&pixels, &rows), &[1])?;
    /// assert_eq!(sums.to_vec()?, [300, 7]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if an axis is missing or repeated, or if a minimum or maximum would be of no elements.
    #[inline]
    pub fn launch_reduce<'a>(
        &self,
        stream: &GpuStream,
        op: ReduceOp,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        axes: &[usize],
    ) -> Result<()> {
        self.reduce(stream, op, &output.into(), x.into(), Some(axes))
    }

    /// As [`launch_reduce`](Self::launch_reduce), along every axis.
    #[inline]
    pub fn launch_reduce_all<'a>(
        &self,
        stream: &GpuStream,
        op: ReduceOp,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.reduce(stream, op, &output.into(), x.into(), None)
    }

    fn reduce(
        &self,
        stream: &GpuStream,
        op: ReduceOp,
        output: &Output<'_>,
        x: Input<'_>,
        axes: Option<&[usize]>,
    ) -> Result<()> {
        let operation = Operation::reduce(op, x.dtype(output), output.0.dtype)?;
        let x = if matches!(x.0, Source::Output) { Input(Source::Tensor(output.0)) } else { x };
        let shape = if let Source::Tensor(view) = &x.0 { view.shape() } else { &[] };
        let layout =
            with_folded_axes(&output.0, shape, axes).map_err(|why| refuse(operation, why))?;
        self.enqueue(stream, operation, &View { layout: Some(&layout), ..output.0 }, &[x])
    }

    fn enqueue(
        &self,
        stream: &GpuStream,
        operation: Operation,
        output: &View<'_>,
        inputs: &[Input<'_>],
    ) -> Result<()> {
        let Inner { cache, scratch, interpreter } = &*self.0;
        let Kind::Formula(formula) = operation.0 else {
            return Err(refuse(operation, "it has a call of its own".into()));
        };
        let mut nest = Nest::default();
        nest.build(formula.program(), output, inputs).map_err(|why| refuse(operation, why))?;
        if nest.is_empty {
            return nest.with_uses(|uses| self.enqueue_nothing(stream, operation, uses));
        }
        let mut interpreter = interpreter.as_ref();
        if let Some(kernels) = interpreter.and_then(|_| cache.of_bundle(operation)) {
            let variant = gpu::variant_for(formula, kernels, &nest).index();
            kernels.check_bundled(variant)?;
            interpreter = interpreter.filter(|_| !kernels.is_precompiled(variant));
        }
        // SAFETY: the nest was built for this operation, just above.
        unsafe {
            match interpreter {
                Some(interpreter) => interpreter.launch(formula, stream, &nest, scratch),
                None => gpu::launch(formula, cache.kernels(operation), stream, &nest, scratch),
            }
        }
    }

    /// With nothing to do, what belongs to another device is refused all the same.
    pub(crate) fn enqueue_nothing(
        &self,
        stream: &GpuStream,
        operation: Operation,
        uses: &[BufferUse<'_>],
    ) -> Result<()> {
        let gpu = &self.0.cache.gpu;
        if stream.gpu() != *gpu {
            return Err(refuse(
                operation,
                format!("the stream is on {}, not on {gpu}", stream.gpu()),
            ));
        }
        stream.with_uses(uses, || ())
    }
}

/// Loads a bundle, unless this is the CPU and it has no host code.
fn load(gpu: &Gpu, bundle: &Bundle) -> Result<Option<GpuModule>> {
    let is_unneeded = gpu.api() == ComputeApi::Cpu && bundle.host_kernels().is_empty();
    (!is_unneeded).then(|| gpu.load(bundle)).transpose()
}

#[cold]
pub(crate) fn refuse(operation: Operation, reason: String) -> Error {
    Error::invalid_argument(format!("launch {operation}"), reason)
}

/// Returns a reduction's output, with an extent of 1 for each axis of `shape` that is folded.
fn with_folded_axes(
    output: &View<'_>,
    shape: &[usize],
    axes: Option<&[usize]>,
) -> Result<Layout, String> {
    let is_folded = |axis: usize| axes.is_none_or(|axes| axes.contains(&axis));
    let kept = || (0..shape.len()).filter(|&axis| !is_folded(axis));
    if let Some(axes) = axes.filter(|axes| axes.len() + kept().count() != shape.len()) {
        return Err(format!("{axes:?} are not distinct axes of the shape {shape:?}"));
    }
    let (mut full, mut strides): (Dims<_>, Dims<_>) = shape.iter().map(|_| (1, 0)).unzip();
    kept().for_each(|axis| full[axis] = shape[axis]);
    let left: Dims<_> = kept().map(|axis| shape[axis]).collect();
    let layout = match output.layout {
        None if full.iter().product::<usize>() == output.len() => Layout::contiguous(&full),
        Some(layout) if layout.shape() == &full[..] => Ok(layout.clone()),
        Some(layout) if layout.shape() == &left[..] => {
            kept().zip(layout.strides()).for_each(|(axis, &stride)| strides[axis] = stride);
            Layout::new(&full, &strides, layout.offset())
        }
        _ => {
            let own = output.shape();
            return Err(format!("the output's shape is {own:?}, and must be {left:?} or {full:?}"));
        }
    };
    layout.map_err(|error| error.to_string())
}

impl fmt::Debug for OpLauncher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpLauncher").field(&format_args!("{}", self.0.cache.gpu)).finish()
    }
}
