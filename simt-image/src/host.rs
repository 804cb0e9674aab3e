//! What compiled host code holds. It follows a shared library's own bytes as text, where the
//! system's loader ignores it, and it becomes Rust for code that is linked into a program.

use std::fmt::Write as _;

use simt_abi::ParamLayout;
use simt_abi::host::ABI_VERSION;

use crate::KernelInfo;

/// The most threads that a block may have on the host.
pub const MAX_THREADS: u32 = 1024;

/// Starts the symbols of every host library.
pub const PREFIX: &str = "simt";

/// This file, for the key of a cache that holds libraries in its format.
pub const SOURCE: &[u8] = include_bytes!("host.rs");

/// Ends a library, after the manifest and its length.
const MAGIC: &[u8] = b"simt host library";

/// The code exports each kernel's entry pointer and each global by its index in these lists.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    /// The kernels.
    pub kernels: Vec<Kernel>,
    /// Each one's symbol and size.
    pub globals: Vec<(String, usize)>,
}

/// One kernel of host code.
#[derive(Debug, PartialEq, Eq)]
pub struct Kernel {
    /// The kernel's name in the source, as C++ mangles it.
    pub symbol: String,
    /// The most threads that a block may have.
    pub max_threads: u32,
    /// The kernel's static shared memory.
    pub shared_bytes: u32,
    /// Whether the kernel uses dynamic shared memory.
    pub has_extern_shared: bool,
    /// The threads in a warp, unless the device decides.
    pub warp_size: Option<u32>,
    /// Where each parameter lies.
    pub params: Vec<ParamLayout>,
}

/// Returns the symbol of the kernel with this index.
pub fn kernel_export(prefix: &str, index: usize) -> String {
    format!("{prefix}_kernel_{index}")
}

/// Returns the symbol of the global with this index.
pub fn global_export(prefix: &str, index: usize) -> String {
    format!("{prefix}_global_{index}")
}

impl Manifest {
    /// Writes the manifest after the bytes of its library.
    pub fn append_to(&self, library: &mut Vec<u8>) {
        let mut text = format!("{ABI_VERSION}");
        for kernel in &self.kernels {
            let Kernel { symbol, max_threads, shared_bytes, params, .. } = kernel;
            let _ = write!(text, "\nkernel {symbol} {max_threads} {shared_bytes}");
            text.extend(params.iter().map(|param| format!(" {} {}", param.offset, param.size)));
            if kernel.has_extern_shared {
                let _ = write!(text, "\nextern-shared {symbol}");
            }
            text.extend(kernel.warp_size.map(|lanes| format!("\nwarp-size {symbol} {lanes}")));
        }
        text.extend(
            self.globals.iter().map(|(symbol, bytes)| format!("\nglobal {symbol} {bytes}")),
        );
        library.extend([text.as_bytes(), &(text.len() as u32).to_le_bytes(), MAGIC].concat());
    }

    /// Reads the manifest that ends a library, or says why there is none.
    pub fn of_library(library: &[u8]) -> Result<Self, String> {
        let rest = library.strip_suffix(MAGIC).ok_or(
            "the image is not a whole library that simt compiled for the CPU, and the CPU back \
             end runs nothing else",
        )?;
        let damaged = || "the host library's list of kernels is damaged".to_owned();
        let (rest, len) = rest.split_last_chunk().ok_or_else(damaged)?;
        let start = rest.len().checked_sub(u32::from_le_bytes(*len) as usize);
        let text = start.and_then(|start| str::from_utf8(&rest[start..]).ok());
        let mut lines = text.ok_or_else(damaged)?.lines();
        let version = lines.next().and_then(|line| line.parse().ok()).ok_or_else(damaged)?;
        check_abi_version("the host library", version)?;
        let mut manifest = Self::default();
        lines.try_for_each(|line| manifest.add_line(line)).ok_or_else(damaged)?;
        Ok(manifest)
    }

    fn add_line(&mut self, line: &str) -> Option<()> {
        let mut words = line.split(' ');
        let (kind, symbol) = (words.next()?, words.next()?.to_owned());
        let numbers: Vec<usize> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let small = |number: usize| u32::try_from(number).ok();
        match (kind, &numbers[..]) {
            ("global", &[bytes]) => self.globals.push((symbol, bytes)),
            ("extern-shared", []) => self.kernels.last_mut()?.has_extern_shared = true,
            ("warp-size", &[lanes]) => self.kernels.last_mut()?.warp_size = Some(small(lanes)?),
            ("kernel", &[max_threads, shared_bytes, ref params @ ..]) => {
                let (pairs, []) = params.as_chunks() else { return None };
                let param = |&[offset, size]: &[usize; 2]| {
                    small(offset.checked_add(size)?).map(|_| ParamLayout { offset, size })
                };
                let params = pairs.iter().map(param).collect::<Option<_>>()?;
                let (max_threads, shared_bytes) = (small(max_threads)?, small(shared_bytes)?);
                self.kernels.push(Kernel {
                    symbol,
                    max_threads,
                    shared_bytes,
                    has_extern_shared: false,
                    warp_size: None,
                    params,
                });
            }
            _ => return None,
        }
        Some(())
    }
}

impl Kernel {
    /// Returns the kernel as other images describe theirs.
    pub fn into_info(self) -> KernelInfo {
        let mut info = crate::kernel_info(self.symbol, self.params);
        info.max_threads_per_block = Some(self.max_threads);
        info.warp_size = self.warp_size;
        info
    }
}

/// Returns the kernels in a host library, read without loading it. Other bytes have none.
pub fn library_kernels(code: &[u8]) -> Vec<KernelInfo> {
    let manifest = Manifest::of_library(code).unwrap_or_default();
    manifest.kernels.into_iter().map(Kernel::into_info).collect()
}

/// Refuses `code` if it was built for another version of the host-kernel ABI.
pub fn check_abi_version(code: &str, version: u32) -> Result<(), String> {
    (version == ABI_VERSION).then_some(()).ok_or_else(|| {
        format!(
            "{code} was built for version {version} of the host-kernel ABI, and this is version \
             {ABI_VERSION}; build it again"
        )
    })
}
