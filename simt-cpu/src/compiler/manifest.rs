//! What compiled host code holds. It follows a shared library's own bytes as text, where the
//! system's loader ignores it, and it becomes Rust for code that is linked into a program.

use std::fmt::Write as _;

use simt_abi::ParamLayout;
use simt_abi::host::ABI_VERSION;

/// Ends a library, after the manifest and its length.
const MAGIC: &[u8] = b"simt host library";

/// The code exports each kernel's entry pointer and each global by its index in these lists.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub kernels: Vec<Kernel>,
    /// Each one's symbol and size.
    pub globals: Vec<(String, usize)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Kernel {
    pub symbol: String,
    pub max_threads: u32,
    pub shared_bytes: u32,
    pub has_extern_shared: bool,
    pub params: Vec<ParamLayout>,
}

pub fn kernel_export(prefix: &str, index: usize) -> String {
    format!("{prefix}_kernel_{index}")
}

pub fn global_export(prefix: &str, index: usize) -> String {
    format!("{prefix}_global_{index}")
}

impl Manifest {
    pub fn append_to(&self, library: &mut Vec<u8>) {
        let mut text = format!("{ABI_VERSION}");
        for Kernel { symbol, max_threads, shared_bytes, has_extern_shared, params } in &self.kernels
        {
            let _ = write!(text, "\nkernel {symbol} {max_threads} {shared_bytes}");
            text.extend(params.iter().map(|param| format!(" {} {}", param.offset, param.size)));
            if *has_extern_shared {
                let _ = write!(text, "\nextern-shared {symbol}");
            }
        }
        text.extend(
            self.globals.iter().map(|(symbol, bytes)| format!("\nglobal {symbol} {bytes}")),
        );
        library.extend([text.as_bytes(), &(text.len() as u32).to_le_bytes(), MAGIC].concat());
    }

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
        crate::exec::check_abi_version("the host library", version)?;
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
                    params,
                });
            }
            _ => return None,
        }
        Some(())
    }

    /// Items that define `HOST_KERNELS` and `HOST_GLOBALS`, where `abi` is `simt_abi`.
    pub fn to_rust(&self, prefix: &str) -> String {
        let [mut imports, mut kernels, mut globals] = [const { String::new() }; 3];
        for (index, kernel) in self.kernels.iter().enumerate() {
            let Kernel { symbol, max_threads, shared_bytes, has_extern_shared, params } = kernel;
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
            .in_cpp({has_extern_shared})
    }},\n"
            );
        }
        for (index, (symbol, bytes)) in self.globals.iter().enumerate() {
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
}
