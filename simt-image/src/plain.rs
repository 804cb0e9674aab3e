//! Tells the formats of plain images apart, and holds what all their readers give back.

use object::LittleEndian as LE;
use object::elf::{ELFMAG, EM_AMDGPU};
use simt_types::Version;

use super::elf::{self, Elf};
use super::error::{Read, invalid, quoted, require};
use super::{ImageFormat, KernelInfo, Target, cubin, hsaco, ptx};

/// A plain image that has been checked from end to end.
pub(super) struct Parsed {
    pub format: ImageFormat,
    pub target: Target,
    pub version: Option<FormatVersion>,
    /// Sorted by name, and each name once.
    pub kernels: Vec<KernelInfo>,
    /// Whether the image has code that is meant to run when it is loaded or unloaded.
    pub has_constructors: bool,
}

/// The version of a format that an older driver may not know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FormatVersion {
    Ptx(Version),
    CodeObject(u32),
    /// Version 6, for a family of processors. Before ROCm 6.4 it is loaded as version 5.
    GenericCodeObject,
}

impl Parsed {
    pub fn new(
        format: ImageFormat,
        target: Target,
        mut kernels: Vec<KernelInfo>,
        has_constructors: bool,
    ) -> Read<Self> {
        /// The kernels that LLVM writes to call constructors and destructors.
        const CALLERS: [&str; 4] =
            ["amdgcn.device.init", "amdgcn.device.fini", "nvptx$device$init", "nvptx$device$fini"];

        if format != ImageFormat::Hsaco {
            kernels.iter_mut().for_each(|kernel| kernel.warp_size = Some(32));
        }
        kernels.sort_by(|a, b| a.name.cmp(&b.name));
        for (index, KernelInfo { name, .. }) in kernels.iter().enumerate() {
            require!(!name.is_empty() && !name.contains('\0'), "a kernel has no usable name");
            let repeated = index > 0 && kernels[index - 1].name == *name;
            require!(!repeated, "kernel {} is defined twice", quoted(name));
        }
        let has_constructors =
            has_constructors || kernels.iter().any(|kernel| CALLERS.contains(&&*kernel.name));
        Ok(Self { format, target, version: None, kernels, has_constructors })
    }
}

impl FormatVersion {
    /// Returns the version that the first bytes of an image declare.
    pub fn peek(bytes: &[u8]) -> Option<Self> {
        match format(bytes).ok()? {
            ImageFormat::Ptx => ptx::peek_version(bytes).map(Self::Ptx),
            ImageFormat::Hsaco => elf::header(bytes).ok().map(hsaco::format_version),
            _ => None,
        }
    }

    /// Returns why a driver is too old for this version, as the end of a sentence about an image.
    pub fn mismatch(self, driver: Version) -> Option<String> {
        let (major, minor) = match self {
            Self::Ptx(Version { major, minor }) => match (major, minor) {
                (8, 6..) => (12, minor + 1),
                (7..=9, _) => (major + 4, minor),
                // The minor versions of other series are not known to keep in step.
                (10.., _) => (major + 4, 0),
                _ => return None,
            },
            Self::CodeObject(..=4) => return None,
            Self::CodeObject(5) | Self::GenericCodeObject => (5, 3),
            Self::CodeObject(_) => (6, 3),
        };
        let needed = Version { major, minor };
        (driver < needed).then(|| match self {
            Self::Ptx(version) => format!(
                "is PTX {version}, which needs a driver for CUDA {needed}, and this one is for \
                 {driver}; update the driver, or ship a cubin"
            ),
            Self::CodeObject(version) => format!(
                "has code object version {version}, which needs ROCm {needed}, and this is {driver}"
            ),
            Self::GenericCodeObject => {
                format!("is for a generic target, which needs ROCm {needed}, and this is {driver}")
            }
        })
    }
}

/// Returns the format of a plain image, by its first bytes.
pub(super) fn format(bytes: &[u8]) -> Read<ImageFormat> {
    if bytes.starts_with(&ELFMAG) {
        return match elf::header(bytes)?.e_machine.get(LE) {
            elf::EM_CUDA => Ok(ImageFormat::Cubin),
            EM_AMDGPU => Ok(ImageFormat::Hsaco),
            other => Err(invalid!("it is host code (ELF machine {other}), not a GPU image")),
        };
    }
    if ptx::recognize(bytes) {
        return Ok(ImageFormat::Ptx);
    }
    let hint = match bytes {
        [] => return Err(invalid!("it is empty")),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "it is UTF-16 text; save PTX as ASCII".into(),
        [b'B', b'C', 0xc0, 0xde, ..] => "it is LLVM bitcode, which must be compiled first".into(),
        [0x03, 0x02, 0x23, 0x07, ..] => "it is SPIR-V".into(),
        _ => format!("it starts with {}", quoted(&bytes[..bytes.len().min(24)])),
    };
    Err(invalid!(
        "it is not PTX, a cubin, a fatbin, an AMD code object or an offload bundle: {hint}"
    ))
}

pub(super) fn read(bytes: &[u8]) -> Read<Parsed> {
    let binary = |read: fn(&Elf) -> Read<Parsed>| read(&Elf::parse(bytes)?);
    match format(bytes)? {
        ImageFormat::Cubin => binary(cubin::read).map_err(|error| error.within("cubin")),
        ImageFormat::Hsaco => binary(hsaco::read).map_err(|error| error.within("AMD code object")),
        _ => ptx::read(bytes).map_err(|error| error.within("PTX")),
    }
}
