//! Shorter ways to write a launch.

/// `launch!(kernel, blocks, threads, shared_mem, stream, args…)`, in the order of C++'s
/// `kernel<<<blocks, threads, shared, stream>>>(args…)`. The stream is a `&GpuStream` or `None`.
///
/// It is [`Kernel::launch`](crate::Kernel::launch), and so needs an `unsafe` block.
///
/// ```
/// # use simt::{Kernel, launch};
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// # let module = gpu.load(&simt_test_conformance::KERNELS)?;
/// # let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
/// let (stream, x, mut y) = (gpu.stream()?, gpu.buffer_from_slice(&[1.0])?, gpu.zeroed(1)?);
/// // SAFETY: saxpy touches the first element of x and y.
/// unsafe {
///     launch!(saxpy, 1, 32, 0, &stream, 1, 2.0, &x, &mut y)?;
///     launch!(saxpy, 1, 32, 0, None, 1, 3.0, &x, &mut y)?;
/// }
/// assert_eq!(y.to_vec()?, [5.0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[macro_export]
macro_rules! launch {
    ($kernel:expr, $blocks:expr, $threads:expr, $shared:expr, $stream:expr $(, $arg:expr)* $(,)?) => {
        $kernel.launch(
            $crate::LaunchParams {
                shared_mem: $shared,
                stream: ::core::convert::Into::into($stream),
                ..$crate::LaunchParams::new($blocks, $threads)
            },
            ($($arg,)*),
        )
    };
}

/// Turns a list of signatures into a struct with a typed launcher for each.
///
/// Its `new(&module)` looks up and checks them all. Each becomes an `unsafe` method that takes
/// [`LaunchParams`](crate::LaunchParams) and then the arguments, and a public
/// [`Kernel`](crate::Kernel) field. `= "name"` gives a kernel's name where it differs.
///
/// ```
/// # use simt::LaunchParams;
/// simt::kernels! {
///     /// The kernels of this program.
///     pub struct Kernels {
///         /// `y += a * x`, for `n` elements.
///         fn saxpy(n: u32, a: f32, x: *const f32, y: *mut f32);
///         fn idle() = "nothing";
///     }
/// }
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// # let module = gpu.load(&simt_test_conformance::KERNELS)?;
/// let kernels = Kernels::new(&module)?;
/// let (x, mut y) = (gpu.buffer_from_slice(&[1.0])?, gpu.zeroed(1)?);
/// // SAFETY: saxpy touches the first element of x and y.
/// unsafe { kernels.saxpy(LaunchParams::for_elements(1), 1, 2.0, &x, &mut y)? };
/// assert_eq!(y.to_vec()?, [2.0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[macro_export]
macro_rules! kernels {
    (
        $(#[$meta:meta])*
        $vis:vis struct $name:ident {$(
            $(#[doc = $doc:expr])*
            fn $kernel:ident($($arg:ident: $param:ty),* $(,)?) $(= $symbol:literal)?;
        )*}
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug)]
        #[allow(clippy::type_complexity)]
        $vis struct $name {$(
            #[doc = concat!("The kernel behind [`", stringify!($kernel), "`](Self::", stringify!($kernel), "()).")]
            pub $kernel: $crate::Kernel<($($param,)*)>,
        )*}

        #[allow(dead_code, non_camel_case_types, clippy::too_many_arguments)]
        impl $name {
            /// Looks up each kernel, and checks its parameters.
            pub fn new(module: &$crate::GpuModule) -> $crate::Result<Self> {
                Ok(Self {$(
                    $kernel: $crate::Kernel::new(module, [$($symbol,)? stringify!($kernel)][0])?,
                )*})
            }

            $(
                $(#[doc = $doc])*
                ///
                /// # Safety
                ///
                /// As for `Kernel::launch`.
                pub unsafe fn $kernel<$($arg),*>(
                    &self,
                    params: $crate::LaunchParams<'_>,
                    $($arg: $arg),*
                ) -> $crate::Result<()>
                where
                    ($($param,)*): $crate::AcceptsAll<($($arg,)*)>,
                {
                    // SAFETY: the caller's promise.
                    unsafe { self.$kernel.launch(params, ($($arg,)*)) }
                }
            )*
        }
    };
}
