//! Compiling C++ at run time, for the device at hand.

use simt_compile::host::CheckingCompiler;
use simt_compile::{Goal, compile, compiler};
use simt_core::kernel::{Module, Names};

use crate::back_ends::runtime;
use crate::{Gpu, GpuModule, Result, Source};

impl Gpu {
    /// As [`GpuModule::compile`], on this device.
    pub fn compile(&self, source: &Source) -> Result<GpuModule> {
        let device = self.core();
        // A forked child has neither the compiler's thread nor the owners of the cache's locks.
        device.check()?;
        let compiler = match device.is_checked() {
            true => &CheckingCompiler,
            false => compiler(device.properties().target.api()),
        };
        let target = &device.properties().target.to_string();
        let driver = runtime(device.api()).driver.as_ref().map(|driver| driver.version());
        let output = compile(compiler, source, Goal { target, driver })?;
        let names = Names {
            aliases: output.lowered_names.clone(),
            written_params: output.written_params.clone(),
            log: output.log.clone(),
        };
        let module = if device.quirks().runs_host_code {
            let kernels = simt_image::host::library_kernels(&output.code);
            // SAFETY: the host's compiler made the code, and the cache checks what it gives back.
            unsafe { Module::from_host_library(device, &output.code, kernels, names) }
        } else {
            Module::find(device, None, &[(&output.target, &output.code)], &names)
        };
        module.map(GpuModule::of)
    }
}

impl GpuModule {
    /// Compiles CUDA or HIP C++ for the current device, and loads it.
    ///
    /// It uses NVRTC, hiprtc, or for the CPU the system's C++ compiler. The result is cached in
    /// memory and on disk, so a later process need not even load the compiler. Loading runs none of
    /// the source's code; the compiler and the source's options are trusted.
    ///
    /// ```
    /// use simt::{Gpu, GpuBuffer, GpuModule, Kernel, LaunchParams, PhysicalGpu, Source};
    /// # let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    /// # let _scope = gpu.lock()?;
    ///
    /// let text = "template <class T> __global__ void count(T* out) { out[threadIdx.x] = threadIdx.x; }";
    /// let module = GpuModule::compile(&Source::new("count.cu", text).instantiate("count<float>"))?;
    /// let count = Kernel::<(*mut f32,)>::new(&module, "count<float>")?;
    ///
    /// let mut out = GpuBuffer::<f32>::zeroed(3)?;
    /// // SAFETY: each of the 3 threads writes its own element.
    /// unsafe { count.launch(LaunchParams::new(1, 3), (&mut out,))? };
    /// assert_eq!(out.to_vec()?, [0.0, 1.0, 2.0]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Compile`](crate::Error::Compile), with the compiler's messages and the lines that
    /// they point at, or with what to install.
    #[doc(alias("nvrtcCompileProgram", "hiprtcCompileProgram"))]
    pub fn compile(source: &Source) -> Result<Self> {
        Gpu::current()?.compile(source)
    }

    /// Returns the warnings of the compiler that [`compile`](Self::compile) ran. It is empty if
    /// there were none, or if the module was loaded in another way.
    #[doc(alias("nvrtcGetProgramLog", "hiprtcGetProgramLog"))]
    pub fn log(&self) -> &str {
        self.core().log()
    }

    /// Returns the symbol of an [instantiated](Source::instantiate) expression, or of a kernel that
    /// is not `extern "C"`. [`Kernel::new`](crate::Kernel::new) takes either name.
    #[doc(alias("nvrtcGetLoweredName", "hiprtcGetLoweredName"))]
    pub fn lowered_name(&self, expression: &str) -> Option<&str> {
        self.core().lowered_name(expression)
    }
}
