//! The descriptions of host kernels and their globals that a `Bundle` holds.

use core::alloc::Layout;

use super::{ABI_VERSION, HostEntry};
use crate::{KernelParam, ParamLayout};

/// A kernel that the CPU back end can run. [`host_kernel!`](crate::host_kernel) makes one.
#[derive(Clone, Copy, Debug)]
pub struct HostKernel {
    abi_version: u32,
    name: &'static str,
    params: &'static [ParamLayout],
    entry: HostEntry,
    max_threads_per_block: Option<u32>,
    shared_bytes: u32,
    written_params: u64,
    is_cpp: bool,
    has_extern_shared: bool,
    warp_size: Option<u32>,
}

impl HostKernel {
    /// Makes a kernel from its entry point.
    ///
    /// # Safety
    ///
    /// `entry` must do what [`HostEntry`] describes, and read no argument outside `params`.
    #[doc(hidden)]
    pub const unsafe fn from_raw(
        name: &'static str,
        params: &'static [ParamLayout],
        entry: HostEntry,
    ) -> Self {
        Self {
            abi_version: ABI_VERSION,
            name,
            params,
            entry,
            max_threads_per_block: None,
            shared_bytes: 0,
            written_params: 0,
            is_cpp: false,
            has_extern_shared: false,
            warp_size: None,
        }
    }

    /// Says which version of the ABI a separately compiled entry was built for.
    #[doc(hidden)]
    #[must_use]
    pub const fn with_abi_version(self, abi_version: u32) -> Self {
        Self { abi_version, ..self }
    }

    /// Limits the threads in a block, as `__launch_bounds__` does.
    #[must_use]
    pub const fn with_max_threads_per_block(self, threads: u32) -> Self {
        Self { max_threads_per_block: Some(threads), ..self }
    }

    /// Says how much static shared memory the kernel has, which counts towards a block's limit.
    #[must_use]
    pub const fn with_shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Says that the kernel was compiled from C++, and whether it uses an `extern __shared__`
    /// array.
    #[doc(hidden)]
    #[must_use]
    pub const fn in_cpp(self, has_extern_shared: bool) -> Self {
        Self { is_cpp: true, has_extern_shared, ..self }
    }

    /// Says how many threads a warp has, or with `None`, that the device decides.
    #[doc(hidden)]
    #[must_use]
    pub const fn with_warp_size(self, warp_size: Option<u32>) -> Self {
        Self { warp_size, ..self }
    }

    /// Says of each parameter whether the kernel may write through it.
    #[doc(hidden)]
    #[must_use]
    pub const fn with_written_params(mut self, mut params: &[bool]) -> Self {
        while let [earlier @ .., is_written] = params {
            let bit = if earlier.len() < 63 { earlier.len() } else { 63 };
            self.written_params |= (*is_written as u64) << bit;
            params = earlier;
        }
        self
    }

    /// Returns the name that `Kernel::new` finds the kernel by.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Returns the kernel's parameters.
    pub const fn params(&self) -> &'static [ParamLayout] {
        self.params
    }

    /// Returns the largest block that the kernel was written for, if it says.
    pub const fn max_threads_per_block(&self) -> Option<u32> {
        self.max_threads_per_block
    }

    /// Returns the static shared memory that the kernel declares, in bytes.
    pub const fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }
}

/// What the runtime reads of a [`HostKernel`], and users have no need of.
#[derive(Clone, Copy, Debug)]
pub struct KernelDetails {
    /// The kernel's code.
    pub entry: HostEntry,
    /// The version of the ABI that the kernel was built for.
    pub abi_version: u32,
    /// A bit for each parameter that the kernel may write through. The last stands for all later
    /// ones too.
    pub written_params: u64,
    /// Whether the kernel was compiled from C++, which cannot unwind.
    pub is_cpp: bool,
    /// Whether the kernel uses an `extern __shared__` array, which has no length to check an index
    /// against.
    pub has_extern_shared: bool,
    /// The threads in a warp, unless the device decides.
    pub warp_size: Option<u32>,
}

impl KernelDetails {
    /// Returns the details of this kernel.
    pub const fn of(kernel: &HostKernel) -> Self {
        let HostKernel { entry, abi_version, written_params, is_cpp, has_extern_shared, .. } =
            *kernel;
        let warp_size = kernel.warp_size;
        Self { entry, abi_version, written_params, is_cpp, has_extern_shared, warp_size }
    }
}

/// A global variable of host kernels.
#[derive(Clone, Copy, Debug)]
pub struct HostGlobal {
    name: &'static str,
    address: *mut u8,
    bytes: usize,
}

// SAFETY: it only names the variable; whoever touches the memory answers for the order.
unsafe impl Send for HostGlobal {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostGlobal {}

impl HostGlobal {
    /// Makes the variable of `bytes` bytes at `address`, such as `(&raw mut COUNTER).cast()`.
    ///
    /// # Safety
    ///
    /// The memory must be initialised, writable and never freed, and hold a type that any bytes
    /// are valid for. Only kernels and the back end may touch it.
    pub const unsafe fn from_raw(name: &'static str, address: *mut u8, bytes: usize) -> Self {
        Self { name, address, bytes }
    }

    /// Returns the name that `GpuModule::global` finds it by.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Returns the variable's address.
    pub const fn address(&self) -> *mut u8 {
        self.address
    }

    /// Returns the variable's size in bytes.
    pub const fn bytes(&self) -> usize {
        self.bytes
    }
}

/// Reads an entry's arguments in order.
#[derive(Debug)]
pub struct Arguments {
    start: *const u8,
    end: usize,
}

impl Arguments {
    /// Makes a reader at the first argument.
    #[inline(always)]
    pub const fn new(start: *const u8) -> Self {
        Self { start, end: 0 }
    }

    /// Reads the next argument.
    ///
    /// # Safety
    ///
    /// It must be a `T`, and the earlier ones must have been read as what they are.
    #[inline(always)]
    pub const unsafe fn read<T: KernelParam>(&mut self) -> T {
        let param = ParamLayout::after(self.end, Layout::new::<T>());
        self.end = param.end();
        // SAFETY: the caller says that a `T` comes next, and this is where the list puts it.
        unsafe { self.start.add(param.offset).cast::<T>().read_unaligned() }
    }
}

/// Makes a [`HostKernel`] from a name and a closure that captures nothing.
///
/// The closure runs once for each thread. It takes a [`&BlockThread`](crate::host::BlockThread),
/// then the kernel's parameters with their types. A panic in it is a fault of the device.
///
/// ```
/// # use simt_abi::{HostKernel, host_kernel};
/// static HOST: [HostKernel; 1] =
///     [host_kernel!("saxpy", |thread, n: u32, a: f32, x: *const f32, y: *mut f32| {
///         let i = thread.global_x();
///         if i < n as usize {
///             // SAFETY: whoever launches saxpy passes n elements of x and of y.
///             unsafe { *y.add(i) += a * *x.add(i) }
///         }
///     })];
///
/// let offsets: Vec<_> = HOST[0].params().iter().map(|param| param.offset).collect();
/// assert_eq!(offsets, [0, 4, 8, 16]);
/// ```
#[macro_export]
macro_rules! host_kernel {
    ($name:expr, |$thread:tt $(, $param:tt: $ty:ty)* $(,)?| $body:expr $(,)?) => {{
        #[inline(always)]
        #[allow(clippy::type_complexity)]
        fn __simt_thread($thread: &$crate::host::BlockThread<'_>, ($($param,)*): ($($ty,)*)) {
            $body
        }

        unsafe extern "C-unwind" fn __simt_entry(
            block: *const $crate::host::HostBlock,
            args: *const u8,
            first: $crate::Dim3,
        ) {
            #[allow(unused_mut, unused_variables)]
            let mut args = $crate::host::Arguments::new(args);
            // SAFETY: the back end passes a running block, and arguments laid out by the list
            // below, which is made from the same types.
            unsafe {
                let args = ($(args.read::<$ty>(),)*);
                (*block).run_threads(
                    first,
                    #[inline(always)]
                    move |thread| __simt_thread(thread, args),
                );
            }
        }

        let name = $name;
        let params =
            const { &$crate::ParamLayout::list([$(::core::alloc::Layout::new::<$ty>()),*]) };
        // SAFETY: `run_threads` keeps the entry's contract.
        unsafe { $crate::HostKernel::from_raw(name, params, __simt_entry) }
            .with_written_params(&[$(<$ty as $crate::KernelParam>::IS_WRITTEN),*])
    }};
}
