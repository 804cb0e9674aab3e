//! Argument lists that are built at run time.

use std::ops::Deref;

use simt_core::kernel::{Arguments, Function, Shape, Uses};

use super::tuples::sealed;
use crate::{
    AcceptsAll, BufferUse, GpuSlice, GpuSliceMut, KernelParam, ParamLayout, Params, Pod, Result,
};

/// In `Kernel<Untyped>`, a parameter list that is not known until run time. Such a kernel takes a
/// [`&KernelArgs`](KernelArgs), and each launch checks it against the image.
#[derive(Clone, Copy, Debug)]
pub enum Untyped {}

/// Any number of arguments. Up to 24 of them and 2,048 bytes need no heap.
///
/// ```
/// # use simt::{Kernel, KernelArgs, LaunchParams, Untyped};
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// # let module = gpu.load(&simt_test_conformance::KERNELS)?;
/// let saxpy = Kernel::<Untyped>::new(&module, "saxpy")?;
/// let (x, mut y) = (gpu.buffer_from_slice(&[1f32, 2.0])?, gpu.zeroed::<f32>(2)?);
///
/// let params = LaunchParams::for_elements(2);
/// // SAFETY: saxpy touches the first 2 elements of x and y.
/// unsafe { saxpy.launch(params, KernelArgs::new().value(2u32).value(3f32).read(&x).write(&mut y))? };
/// assert_eq!(y.to_vec()?, [3.0, 6.0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct KernelArgs<'a>(pub(super) Arguments<'a>);

impl<'a> KernelArgs<'a> {
    /// Makes an empty list.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes a list from bytes that are already laid out as the kernel's
    /// [parameters](crate::Kernel::params) are. Only their length can be checked.
    /// [Declare](Self::declare) each buffer that they point to.
    pub fn packed(bytes: &[u8]) -> Self {
        Self(Arguments::packed(bytes))
    }

    /// Appends a value.
    #[inline]
    pub fn value<T: KernelParam>(&mut self, value: T) -> &mut Self {
        self.0.push(value);
        self
    }

    /// Appends a pointer to a buffer that the kernel only reads.
    #[inline]
    pub fn read<T: Pod>(&mut self, buffer: impl Into<GpuSlice<'a, T>>) -> &mut Self {
        let used = BufferUse::read(buffer);
        self.0.point_to(used.core());
        self.value(used.as_ptr())
    }

    /// Appends a pointer to a buffer that the kernel may write.
    #[inline]
    pub fn write<T: Pod>(&mut self, buffer: impl Into<GpuSliceMut<'a, T>>) -> &mut Self {
        let used = BufferUse::write(buffer);
        self.0.point_to(used.core());
        self.value(used.as_ptr())
    }

    /// Orders the launch with a buffer's other uses, and appends nothing.
    #[inline]
    pub fn declare(&mut self, used: BufferUse<'a>) -> &mut Self {
        self.0.declare(used.core());
        self
    }
}

impl sealed::Sealed for Untyped {}
impl<'a, A: Deref<Target = KernelArgs<'a>>> sealed::Takes<A> for Untyped {}

impl Params for Untyped {
    const LAYOUT: Option<&'static [ParamLayout]> = None;
}

impl<'a, A: Deref<Target = KernelArgs<'a>>> AcceptsAll<A> for Untyped {
    unsafe fn launch(
        function: &Function,
        shape: &Shape<'_>,
        args: A,
        declared: &[BufferUse<'_>],
    ) -> Result<()> {
        let mut uses = Uses::new();
        args.0.uses(function).for_each(|used| uses.push(used));
        declared.iter().for_each(|used| uses.push(used.core()));
        // SAFETY: the caller's promise.
        unsafe { function.launch_with(shape, &args.0, &uses) }
    }
}
