//! Everything that can go wrong, and how it is worded.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use simt_abi::ParamLayout;

use crate::wording::{Bytes, Layouts, Listed, Rejections};
use crate::{CompileError, ComputeApi, DriverReport, Failure, FailureKind, KernelBug, KernelPanic};

/// The result of a call into simt.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The device stays usable after every error but a fault
/// ([`is_fault`](Self::is_fault)).
///
/// A `device` field names the device as messages do: `cuda:0 (NVIDIA H100)`.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// NVIDIA's driver is missing or broken, or has no device.
    #[error("CUDA is not available: {0}")]
    InitializeCuda(Box<DriverReport>),

    /// AMD's runtime is missing or broken, or has no device.
    #[error("HIP is not available: {0}")]
    InitializeHip(Box<DriverReport>),

    /// NVIDIA's driver refused a call.
    #[error("{0}")]
    Cuda(Box<CallError>),

    /// AMD's runtime refused a call.
    #[error("{0}")]
    Hip(Box<CallError>),

    /// The CPU back end refused a call, or a host kernel failed.
    #[error("{0}")]
    Cpu(Box<CallError>),

    /// There is no device with that index.
    #[error("there is no device {api}:{index}: {api} has {count}, counted from 0")]
    #[non_exhaustive]
    NoSuchDevice {
        /// The back end.
        api: ComputeApi,
        /// The index asked for.
        index: i32,
        /// How many devices it has.
        count: i32,
    },

    /// One of simt's environment variables has a value that cannot be honoured.
    #[error("cannot honour {name}={value:?}: {reason}")]
    #[non_exhaustive]
    InvalidVariable {
        /// The variable.
        name: &'static str,
        /// The variable's value.
        value: String,
        /// What is wrong with it.
        reason: String,
    },

    /// A constructor that uses the current device was called outside any scope.
    #[error(
        "no device is current on this thread; keep the guard that `Gpu::lock` returns, or call \
         the constructor's twin on `Gpu`"
    )]
    NoCurrentDevice,

    /// Resources of two devices met in one call.
    #[error("the {resource} belongs to {owner}, and cannot be used on {device}")]
    #[non_exhaustive]
    WrongDevice {
        /// What kind of resource it is.
        resource: &'static str,
        /// The device that it belongs to.
        owner: String,
        /// The device of the call.
        device: String,
    },

    /// No image in a list can run on the device.
    #[error("no image runs on {device}, which needs one for {target}: {}", Rejections(offered))]
    #[non_exhaustive]
    NoCompatibleKernel {
        /// The device.
        device: String,
        /// The architecture that was asked for.
        target: String,
        /// The name of each image, and why it would not do.
        offered: Vec<(String, String)>,
    },

    /// An image is damaged, or of a kind that the call does not take.
    #[error("cannot use the image: {reason}")]
    #[non_exhaustive]
    InvalidImage {
        /// What is wrong, and where.
        reason: String,
    },

    /// A target's name is malformed.
    #[error(transparent)]
    InvalidTarget(#[from] ParseTargetError),

    /// A module has no kernel of that name.
    #[error("the module has no kernel {name:?}{}{}", nul_note(name), Listed(available))]
    #[non_exhaustive]
    InvalidKernelName {
        /// The name asked for.
        name: String,
        /// The kernels that it has, where the image could be read.
        available: Vec<String>,
    },

    /// A module has no global variable of that name.
    #[error("the module has no global variable {name:?}{}", nul_note(name))]
    #[non_exhaustive]
    InvalidGlobalName {
        /// The name asked for.
        name: String,
    },

    /// The parameters given for a kernel are not the ones that it has.
    #[error("the parameters given for `{kernel}` are not its own: {}", Layouts(*index, actual, given))]
    #[non_exhaustive]
    SignatureMismatch {
        /// The kernel.
        kernel: String,
        /// The first parameter that differs, counted from 0.
        index: usize,
        /// The kernel's parameters, as its image states them.
        actual: Vec<ParamLayout>,
        /// The parameters that were given.
        given: Vec<ParamLayout>,
    },

    /// A launch is outside the limits of the device or the kernel.
    #[error("cannot launch `{kernel}` on {device}: {reason}")]
    #[non_exhaustive]
    InvalidLaunch {
        /// The kernel.
        kernel: String,
        /// The device.
        device: String,
        /// The value, the limit, and what to do.
        reason: String,
    },

    /// The two sides of a copy differ in length.
    #[error("cannot copy {src_bytes} bytes into {dst_bytes}: the lengths must be equal")]
    #[non_exhaustive]
    LengthMismatch {
        /// The source's length.
        src_bytes: usize,
        /// The destination's length.
        dst_bytes: usize,
    },

    /// A range is not within its buffer.
    #[error("the range {start}..{end} is not within a buffer of {len} elements")]
    #[non_exhaustive]
    OutOfBounds {
        /// The range's first element.
        start: usize,
        /// One past its last.
        end: usize,
        /// The buffer's length.
        len: usize,
    },

    /// A size does not fit in an `isize`.
    #[error("{len} elements of {element_bytes} bytes overflow the address space")]
    #[non_exhaustive]
    SizeOverflow {
        /// The number of elements.
        len: usize,
        /// The size of one.
        element_bytes: usize,
    },

    /// An argument is wrong in a way that no other variant describes.
    #[error("cannot {action}: {reason}")]
    #[non_exhaustive]
    InvalidArgument {
        /// What was asked for.
        action: String,
        /// What is wrong.
        reason: String,
    },

    /// Memory ran out, even after waiting for the device and emptying the pool.
    #[error(
        "cannot allocate {} of {kind} memory for {device}: {}; drop unused buffers or split the work",
        Bytes(*requested_bytes), shortage(kind, *free_bytes, *total_bytes)
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The device.
        device: String,
        /// `device`, `pinned`, `managed` or `host`.
        kind: &'static str,
        /// The size asked for.
        requested_bytes: usize,
        /// The device's free memory.
        free_bytes: usize,
        /// All of the device's memory.
        total_bytes: usize,
    },

    /// The device, or the version of its driver, lacks a feature.
    #[error("cannot {action} on {device}: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// What was asked for.
        action: String,
        /// The device.
        device: String,
        /// What is lacking, with the driver version that has it.
        reason: String,
    },

    /// A call was made where it cannot work: in a capture, in a host callback, or during exit.
    #[error("cannot {action} {reason}")]
    #[non_exhaustive]
    NotAllowed {
        /// What was asked for.
        action: &'static str,
        /// Where, and what to do.
        reason: &'static str,
    },

    /// The process is a fork of one that had started a driver.
    #[error(
        "cannot use a device in a process that was forked after its driver started; start the \
         child with `std::process::Command`, or fork before the first call into simt"
    )]
    Forked,

    /// A kernel panicked, and the buffer, stream or event that was waited for depends on it.
    #[error("{0}")]
    KernelPanic(Box<KernelPanic>),

    /// The checker found a bug in a kernel. This is a fault.
    #[error("{0}")]
    KernelBug(Box<KernelBug>),

    /// A host callback panicked. The stream's later work still runs.
    #[error("a host callback panicked: {message}")]
    #[non_exhaustive]
    CallbackPanicked {
        /// The panic's message.
        message: String,
    },

    /// Text that had to be UTF-8 was not. No call returns it at present: names and logs are
    /// converted lossily, and sources may be in other encodings.
    #[error("{what} is not valid UTF-8")]
    #[non_exhaustive]
    InvalidUtf8 {
        /// What the text was meant to be.
        what: String,
    },

    /// A file could not be read.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system answered.
        cause: Arc<std::io::Error>,
    },

    /// Compiling a source failed, or could not begin.
    #[error("{0}")]
    Compile(Box<CompileError>),

    /// A library that is built on simt failed. Its own error is inside, to downcast.
    #[error("{0}")]
    Extension(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Returns whether a kernel faulted. The device then returns this same error from every call.
    /// On a GPU only a new process mends it.
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::KernelBug(_)) || is_refusal(self, FailureKind::Fault)
    }

    /// Makes an [`InvalidArgument`](Self::InvalidArgument), for libraries built on simt that check
    /// arguments of their own. It reads "cannot `action`: `reason`".
    #[cold]
    pub fn invalid_argument(action: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::InvalidArgument { action: action.into(), reason: reason.into() }
    }

    /// Makes an [`InvalidVariable`](Self::InvalidVariable), for libraries built on simt that read
    /// environment variables of their own.
    pub fn invalid_variable(name: &'static str, value: &str, reason: String) -> Self {
        Self::InvalidVariable { name, value: value.to_owned(), reason }
    }
}

/// Makes the error for a back end whose driver did not start.
pub fn not_started(report: &DriverReport) -> Error {
    match report.api {
        ComputeApi::Cuda => Error::InitializeCuda(Box::new(report.clone())),
        ComputeApi::Hip => Error::InitializeHip(Box::new(report.clone())),
        ComputeApi::Cpu => Error::invalid_argument("start the CPU", report.to_string()),
    }
}

/// Makes the error for a call that the driver of `api` refused. `last_kernel` may have caused a
/// fault.
pub fn refusal(
    api: ComputeApi,
    action: String,
    device: String,
    failure: Failure,
    last_kernel: Option<&'static str>,
) -> Error {
    if let Some(bug) = failure.bug {
        return Error::KernelBug(bug);
    } else if let FailureKind::MissingSymbol(_) | FailureKind::Unsupported = failure.kind {
        return Error::Unsupported { action, device, reason: failure.to_string() };
    }
    let call = Box::new(CallError { action, device, failure, last_kernel });
    match api {
        ComputeApi::Cuda => Error::Cuda(call),
        ComputeApi::Hip => Error::Hip(call),
        ComputeApi::Cpu => Error::Cpu(call),
    }
}

/// Returns whether a driver refused a call for this kind of reason.
pub fn is_refusal(error: &Error, kind: FailureKind) -> bool {
    matches!(error, Error::Cuda(call) | Error::Hip(call) | Error::Cpu(call)
        if call.failure.kind == kind)
}

/// The variant and its message, since this is what `unwrap` and a `main` that fails print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        macro_rules! name_among {
            ($($variant:ident)*) => {
                match self {
                    $(Self::$variant { .. } => stringify!($variant),)*
                }
            };
        }
        let variant = name_among! {
            InitializeCuda InitializeHip Cuda Hip Cpu NoSuchDevice InvalidVariable NoCurrentDevice
            WrongDevice NoCompatibleKernel InvalidImage InvalidTarget InvalidKernelName
            InvalidGlobalName SignatureMismatch InvalidLaunch LengthMismatch OutOfBounds
            SizeOverflow InvalidArgument OutOfMemory Unsupported NotAllowed Forked KernelPanic KernelBug
            CallbackPanicked InvalidUtf8 Io Compile Extension
        };
        write!(f, "{variant}: {self}")
    }
}

/// The device's figures would mislead where it is the host that has run out.
fn shortage(kind: &str, free_bytes: usize, total_bytes: usize) -> String {
    if matches!(kind, "pinned" | "host") {
        return "the host is out of memory".to_owned();
    }
    format!("out of memory, with {} of the device's {} free", Bytes(free_bytes), Bytes(total_bytes))
}

fn nul_note(name: &str) -> &'static str {
    if name.contains('\0') { " (a name cannot contain NUL)" } else { "" }
}

/// A call that a driver refused.
#[derive(Clone, Debug)]
pub struct CallError {
    action: String,
    device: String,
    failure: Failure,
    last_kernel: Option<&'static str>,
}

impl CallError {
    /// Returns the vendor's name for the call, such as `cuLaunchKernel`.
    pub fn call(&self) -> &str {
        self.failure.call
    }

    /// Returns the vendor's status code. The same number can mean different things to CUDA and HIP.
    pub fn code(&self) -> i32 {
        self.failure.code
    }

    /// Returns the vendor's name for the status, such as `CUDA_ERROR_ILLEGAL_ADDRESS`.
    pub fn code_name(&self) -> &str {
        &self.failure.name
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {} on {}: {}", self.action, self.device, self.failure)?;
        if self.failure.kind == FailureKind::Fault {
            f.write_str("; a kernel faulted, and the device can do no more work")?;
        }
        match self.last_kernel {
            Some(name) => write!(
                f,
                " (the last one launched was `{name}`; with SIMT_SYNC_LAUNCHES=1 that is the one)"
            ),
            None => Ok(()),
        }
    }
}

/// Text that is not the name of a `Target`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is not a target; targets look like sm_90, sm_90a, compute_75, gfx1100, gfx90a:xnack-, \
     gfx11-generic or cpu"
)]
pub struct ParseTargetError(pub(crate) String);
