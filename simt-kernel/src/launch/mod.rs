//! What generated handles are made of: loading a kernel, and the checks that make a launch safe.

mod panics;

use core::ffi::c_void;
use core::marker::PhantomData;
use core::ops::{Deref, Range};
use std::format;
use std::string::String;

use simt::{__rust as runtime, LaunchParams, Pod, Result, Untyped};
use simt::{BufferUse, Bundle, ComputeApi, Error, Gpu, GpuSlice, GpuSliceMut, Kernel};

pub use panics::{number, reporting, run_thread};
pub use simt_abi::report::Reporting;

use crate::platform::count_threads;
use crate::rows::count_rows;

/// One instance of a kernel, as `#[kernel]` describes it.
#[derive(Debug)]
pub struct Descriptor {
    /// The kernel's name, with any generic arguments.
    pub title: &'static str,
    /// The file that declares it.
    pub file: &'static str,
    /// The line there.
    pub line: u32,
    /// Returns its bundle, whose one host kernel has the name that this one has in the images.
    pub bundle: fn() -> &'static Bundle,
    /// The hash of its parameters, which its images must have too.
    pub signature: u64,
    /// The bytes that the kernel's shared arrays take, at the start of a block's dynamic shared
    /// memory.
    pub shared_bytes: usize,
    /// Whether the kernel is known to touch no memory but that of its views.
    pub is_tracked: bool,
}

impl Descriptor {
    /// Returns the bytes of the kernel's shared arrays, saturated to a size that no launch allows.
    #[inline]
    pub fn shared_array_bytes(&self) -> u32 {
        self.shared_bytes.try_into().unwrap_or(u32::MAX)
    }
}

/// Has a method for each kernel that returns its bundle.
///
/// A set's kernels share no item that could hold their images, so each includes them, and only
/// copies in one codegen unit are merged. rustc puts a `static` in the unit of its module, but all
/// methods of one type in the same.
#[derive(Debug)]
pub enum Bundles {}

/// The method of [`Bundles`] for the kernel `K`.
pub trait BundleOf<K> {
    /// Returns the kernel's images and its host code.
    fn bundle() -> &'static Bundle;
}

/// A handle's type, with generic arguments that were compiled.
///
/// # Safety
///
/// The descriptor must be that of the handle's function with these arguments.
#[diagnostic::on_unimplemented(
    message = "`{Self}` was not compiled",
    note = "add its arguments to the kernel's `#[kernel(instances(..))]`"
)]
pub unsafe trait Instance {
    /// The instance.
    const DESCRIPTOR: &'static Descriptor;
}

/// A kernel on a device, which loads its set only for the first of them.
#[derive(Clone, Debug)]
pub struct Handle {
    kernel: Kernel<Untyped>,
    /// The same kernel for `launch`, which unlike a user of the bare one declares every view.
    declared: Kernel<Untyped>,
    descriptor: &'static Descriptor,
    /// The threads in a block that its `launch_bounds` allow.
    max_threads: Option<u32>,
}

/// The handle of the kernel `K`, which no other's can be put in the place of.
#[derive(Debug)]
pub struct HandleOf<K>(Handle, PhantomData<fn(K) -> K>);

impl<K: Instance> HandleOf<K> {
    /// Loads the kernel.
    pub fn load(gpu: &Gpu) -> Result<Self> {
        let handle = Self(Handle::load(gpu, K::DESCRIPTOR)?, PhantomData);
        // SAFETY: the kernel touches only its views, and a launch declares each of them.
        Ok(if K::DESCRIPTOR.is_tracked { unsafe { handle.assume_tracked() } } else { handle })
    }

    /// # Safety
    ///
    /// As for [`Kernel::assume_tracked`].
    #[must_use]
    pub unsafe fn assume_tracked(self) -> Self {
        // SAFETY: the caller's promise.
        let declared = unsafe { self.0.declared.assume_tracked() };
        Self(Handle { declared, ..self.0 }, PhantomData)
    }
}

impl<K> Clone for HandleOf<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<K> Deref for HandleOf<K> {
    type Target = Handle;

    #[inline]
    fn deref(&self) -> &Handle {
        &self.0
    }
}

/// The argument for a view, which is passed as its start and then its shape.
#[derive(Debug)]
pub struct View<'a, const N: usize> {
    /// The address of its first element.
    pub start: *mut c_void,
    /// Its length, or its width and its height, or all three.
    pub shape: [usize; N],
    /// What the launch does with its buffer.
    pub used: BufferUse<'a>,
    /// What no other argument may overlap.
    pub extent: Extent,
}

/// The memory behind one argument.
#[derive(Debug)]
pub struct Extent {
    param: &'static str,
    bytes: Range<usize>,
    is_written: bool,
}

impl Handle {
    /// Loads the kernel, and checks that its image has the host's parameters.
    fn load(gpu: &Gpu, descriptor: &'static Descriptor) -> Result<Self> {
        let (Descriptor { title, file, .. }, bundle) = (descriptor, (descriptor.bundle)());
        let (is_cpu, host) = (gpu.api() == ComputeApi::Cpu, &bundle.host_kernels()[0]);
        if !is_cpu && bundle.images().is_empty() {
            return Err(Error::invalid_argument(
                format!("load `{title}` on a GPU"),
                format!(
                    "it has no images; compile {file} in build.rs, with `simt_build::RustKernels`"
                ),
            ));
        }
        let module = gpu.load(bundle)?;
        let kernel = runtime::kernel(&module, host);
        let is_checked = !is_cpu && !matches!(kernel, Err(Error::InvalidKernelName { .. }));
        if is_checked && runtime::signature(&module, host.name()) != Some(descriptor.signature) {
            let reason = "its image has another kernel of that name, or other types for its \
                          parameters; look for a `cfg` that holds on the host alone";
            return Err(Error::invalid_argument(format!("load `{title}` on a GPU"), reason));
        }
        let (kernel, max_threads) = (kernel?, host.max_threads_per_block());
        Ok(Self { declared: kernel.clone(), kernel, descriptor, max_threads })
    }

    /// Returns the kernel itself.
    pub fn kernel(&self) -> &Kernel<Untyped> {
        &self.kernel
    }

    /// Returns the argument for an output of rows or chunks.
    #[inline]
    pub fn rows<'a, T: Pod>(
        &self,
        param: &'static str,
        (view, width): (GpuSliceMut<'a, T>, usize),
    ) -> Result<View<'a, 2>> {
        let height = self.height(param, view.len(), width)?;
        Ok(output(param, view).with_shape([width, height]))
    }

    /// Returns the argument for a matrix that is only read.
    #[inline]
    pub fn matrix<'a, T: Pod>(
        &self,
        param: &'static str,
        (view, width): (GpuSlice<'a, T>, usize),
    ) -> Result<View<'a, 2>> {
        let height = self.height(param, view.len(), width)?;
        Ok(input(param, view).with_shape([width, height]))
    }

    /// Returns the argument for an output whose last row may be short.
    #[inline]
    pub fn ragged_rows<'a, T: Pod>(
        &self,
        param: &'static str,
        (view, row_len): (GpuSliceMut<'a, T>, usize),
    ) -> Result<View<'a, 3>> {
        let len = view.len();
        let rows = count_rows(len, row_len).ok_or_else(|| self.refuse_runs(param, len, row_len))?;
        Ok(output(param, view).with_shape([len, row_len, rows]))
    }

    #[inline]
    fn height(&self, param: &str, len: usize, width: usize) -> Result<usize> {
        if !len.is_multiple_of(width) {
            return Err(self.refuse_runs(param, len, width));
        }
        Ok(len.checked_div(width).unwrap_or(0))
    }

    #[cold]
    fn refuse_runs(&self, param: &str, len: usize, width: usize) -> Error {
        self.refuse(format!(
            "`{param}` has {len} elements, which do not divide into runs of {width}"
        ))
    }

    /// # Safety
    ///
    /// `args` must point to what the kernel's entry point takes, and end with a spare element. `uses`
    /// and `extents` must be those of all its views. A kernel whose launch is unsafe must be sound to
    /// run on them.
    #[inline]
    pub unsafe fn launch(
        &self,
        mut params: LaunchParams<'_>,
        args: &mut [*mut c_void],
        uses: &[Option<BufferUse<'_>>],
        extents: &[Extent],
    ) -> Result<()> {
        for (index, first) in extents.iter().enumerate() {
            if let Some(second) = extents[index + 1..].iter().find(|second| first.clashes(second)) {
                let (first, second) = (first.param, second.param);
                return Err(self.refuse(format!(
                    "`{first}` and `{second}` overlap, and one of them is written; give each its own memory"
                )));
            }
        }
        // Not every image knows of the bound.
        if let Some(most) = self.max_threads
            && count_threads(1.into(), params.threads.into()).is_none_or(|len| len > most as isize)
        {
            return Err(self.refuse(format!("its `launch_bounds` allow {most} threads in a block")));
        }
        // A grid of no blocks counts 0, however large the rest of it.
        if count_threads(params.blocks.into(), params.threads.into()).is_none() {
            return Err(self.refuse("the grid has 2⁶³ threads or more, too many to number".into()));
        }
        params.shared_mem = params.shared_mem.saturating_add(self.descriptor.shared_array_bytes());
        // SAFETY: inputs are only read, each element of an output has one owner, and the views do
        // not alias; the rest is the caller's.
        unsafe { runtime::launch(&self.declared, params, args, uses) }
    }

    #[cold]
    fn refuse(&self, reason: String) -> Error {
        Error::invalid_argument(format!("launch `{}`", self.descriptor.title), reason)
    }
}

impl Extent {
    #[inline]
    fn clashes(&self, other: &Self) -> bool {
        let shared = self.bytes.start.max(other.bytes.start)..self.bytes.end.min(other.bytes.end);
        (self.is_written || other.is_written) && !shared.is_empty()
    }
}

impl<'a> View<'a, 1> {
    #[inline]
    fn new<T>(param: &'static str, used: BufferUse<'a>, len: usize, is_written: bool) -> Self {
        // An empty buffer's address is null, which not even an empty slice's may be.
        let start = if len == 0 { core::ptr::dangling_mut::<T>().cast() } else { used.as_ptr() };
        let bytes = start.addr()..start.addr() + len * size_of::<T>();
        Self { start, shape: [len], used, extent: Extent { param, bytes, is_written } }
    }

    #[inline]
    fn with_shape<const N: usize>(self, shape: [usize; N]) -> View<'a, N> {
        View { start: self.start, shape, used: self.used, extent: self.extent }
    }
}

/// Returns the argument for a slice.
#[inline]
pub fn input<'a, T: Pod>(param: &'static str, view: GpuSlice<'a, T>) -> View<'a, 1> {
    View::new::<T>(param, BufferUse::read(view), view.len(), false)
}

/// Returns the argument for an output.
#[inline]
pub fn output<'a, T: Pod>(param: &'static str, view: GpuSliceMut<'a, T>) -> View<'a, 1> {
    let len = view.len();
    View::new::<T>(param, BufferUse::write(view), len, true)
}

/// Returns the length of a `Shared<[T]>` or a `Phased<[T]>`.
#[inline]
pub fn shared_len<T>(params: &LaunchParams<'_>) -> u32 {
    (params.shared_mem as usize / size_of::<T>()) as u32
}

/// Returns the address of a value, as drivers take it. They only read there.
#[inline]
pub fn address<T>(value: &T) -> *mut c_void {
    core::ptr::from_ref(value).cast_mut().cast()
}
