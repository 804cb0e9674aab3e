//! Loads the bytes of a shared library that the host's compiler made. Each load is a copy of its
//! own, with its own globals, as a module on a GPU is.

use std::path::Path;

use libloading::Library;
use simt_abi::host::HostEntry;
use simt_compile::scratch_folder;
use simt_core::driver::Address;
use simt_image::host::{Manifest, PREFIX, global_export, kernel_export};

use super::Module;
use crate::exec::{CheckedCode, HostFunction};

/// # Safety
///
/// If `image` ends with a manifest, it must be what the host's compiler made.
pub unsafe fn load(image: &[u8]) -> Result<Module, String> {
    let manifest = Manifest::of_library(image)?;
    // SAFETY: compiling refused any code that would run now or when the library goes.
    let open = |file: &Path| unsafe { Library::new(file) }.map_err(|error| error.to_string());
    let library = from_memory(image, open).map_or_else(|| from_file(image, open), Ok);
    let library = library.map_err(|why| format!("the host library cannot be loaded: {why}"))?;
    let address = |name: String| {
        // SAFETY: a symbol is an address, and this reads nothing through it.
        let symbol = unsafe { library.get::<*const ()>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|_| format!("the host library lacks {name}"))
    };
    let checked = CheckedCode::of(&library, image);
    let (mut functions, mut globals) = (Vec::new(), Vec::new());
    for (index, kernel) in manifest.kernels.into_iter().enumerate() {
        let descriptor = address(kernel_export(PREFIX, index))?;
        functions.push(HostFunction {
            name: kernel.symbol,
            params: kernel.params,
            // SAFETY: a descriptor starts with its kernel's entry.
            entry: unsafe { descriptor.cast::<HostEntry>().read() },
            max_threads: kernel.max_threads.min(crate::exec::MAX_THREADS),
            shared_bytes: kernel.shared_bytes,
            is_cpp: true,
            has_extern_shared: kernel.has_extern_shared,
            warp_size: kernel.warp_size,
            checked: checked.clone(),
        });
    }
    for (index, (symbol, bytes)) in manifest.globals.into_iter().enumerate() {
        let start = address(global_export(PREFIX, index))?;
        globals.push((symbol, Address::from_ptr(start.cast()), bytes));
    }
    Ok(Module::loaded(library, functions, globals))
}

/// Works where the temporary folder is read-only or mounted `noexec`.
#[cfg(target_os = "linux")]
fn from_memory(image: &[u8], open: impl Fn(&Path) -> Result<Library, String>) -> Option<Library> {
    use std::io::Write;
    use std::os::fd::FromRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    static LOADS: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the name ends with a NUL. The C library's own wrapper needs glibc 2.27.
    let fd = unsafe { libc::syscall(libc::SYS_memfd_create, c"simt".as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, and so nobody else's.
    let mut file = (fd >= 0).then(|| unsafe { std::fs::File::from_raw_fd(fd as i32) })?;
    file.write_all(image).ok()?;
    // The loader takes a path that it has seen for the same library, and descriptors are reused.
    // So each load spells the path in its own way: by a count, and by the inode, since another copy
    // of simt in the process counts too.
    let detour = format!("{:b}{:032b}", file.metadata().ok()?.ino(), LOADS.fetch_add(1, Relaxed));
    let detour = detour.replace('0', "/").replace('1', "./");
    // To a debugger, `self` would be the debugger.
    let process = std::fs::canonicalize("/proc/self").ok()?;
    open(Path::new(&format!("{}/fd/{detour}{fd}", process.display()))).ok()
}

#[cfg(not(target_os = "linux"))]
fn from_memory(_: &[u8], _: impl Fn(&Path) -> Result<Library, String>) -> Option<Library> {
    None
}

fn from_file(
    image: &[u8],
    open: impl Fn(&Path) -> Result<Library, String>,
) -> Result<Library, String> {
    let folder = scratch_folder()?;
    let file = folder.path().join("kernels.so");
    std::fs::write(&file, image).map_err(|error| format!("{}: {error}", file.display()))?;
    open(&file)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::MetadataExt;

    /// The count and the descriptor can be the same in two copies of simt; the inode cannot.
    #[test]
    fn the_path_of_a_load_spells_its_inode() {
        let checked = std::cell::Cell::new(false);
        super::from_memory(b"code", |path| {
            let (_, detour) = path.to_str().unwrap().split_once("/fd/").unwrap();
            let bits = detour.replace("./", "1").replace('/', "0");
            checked.set(bits.starts_with(&format!("{:b}", path.metadata().unwrap().ino())));
            Err(String::new())
        });
        assert!(checked.get());
    }
}
