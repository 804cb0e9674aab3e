//! The Rust that declares host code which is linked into a program.

use std::fmt::Write as _;

use simt_abi::host::ABI_VERSION;
use simt_image::host::{Kernel, Manifest, global_export, kernel_export};

/// Items that define `HOST_KERNELS` and `HOST_GLOBALS`, where `abi` is `simt_abi`.
pub fn to_rust(manifest: &Manifest, prefix: &str) -> String {
    let [mut imports, mut kernels, mut globals] = [const { String::new() }; 3];
    for (index, kernel) in manifest.kernels.iter().enumerate() {
        let Kernel { symbol, max_threads, shared_bytes, has_extern_shared, warp_size, params } =
            kernel;
        let export = kernel_export(prefix, index);
        let params: String = params.iter().map(|param| format!("abi::{param:?}, ")).collect();
        let _ = writeln!(
            imports,
            "    #[link_name = {export:?}]\n    static KERNEL_{index}: abi::host::HostEntry;"
        );
        let _ = write!(
                kernels,
                "    {{
        unsafe extern \"C-unwind\" fn entry(block: *const abi::host::HostBlock, args: *const u8, first: abi::Dim3) {{
            // SAFETY: the arguments are passed on to an entry of the same contract.
            unsafe {{ KERNEL_{index}(block, args, first) }}
        }}
        // SAFETY: the layout is the one that the C++ compiler gave this entry.
        unsafe {{ abi::HostKernel::from_raw({symbol:?}, &[{params}], entry) }}
            .with_abi_version({ABI_VERSION})
            .with_max_threads_per_block({max_threads})
            .with_shared_bytes({shared_bytes})
            .with_warp_size({warp_size:?})
            .in_cpp({has_extern_shared})
    }},\n"
            );
    }
    for (index, (symbol, bytes)) in manifest.globals.iter().enumerate() {
        let export = global_export(prefix, index);
        let _ = writeln!(
            imports,
            "    #[link_name = {export:?}]\n    static mut GLOBAL_{index}: [u8; {bytes}];"
        );
        let _ = writeln!(
            globals,
            "    // SAFETY: a writable variable of this size, which only kernels name.
    unsafe {{ abi::HostGlobal::from_raw({symbol:?}, (&raw mut GLOBAL_{index}).cast(), {bytes}) }},"
        );
    }
    format!(
        "unsafe extern \"C\" {{\n{imports}}}\n\
             static HOST_KERNELS: &[abi::HostKernel] = &[\n{kernels}];\n\
             static HOST_GLOBALS: &[abi::HostGlobal] = &[\n{globals}];\n"
    )
}
