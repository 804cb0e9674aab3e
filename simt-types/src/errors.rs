//! Makes the errors that simt's other crates return.
//!
//! The variants of [`Error`] are `#[non_exhaustive]`, so only this crate can write them out. These
//! are functions and not methods, which keeps them out of the API that `simt` exports.

use simt_abi::ParamLayout;

use crate::{CallError, ComputeApi, DriverReport, Error, Failure, FailureKind, ParseTargetError};

macro_rules! constructors {
    ($($name:ident => $variant:ident($($field:ident: $type:ty),* $(,)?);)*) => {$(
        #[doc = concat!("An [`Error::", stringify!($variant), "`].")]
        #[cold]
        pub fn $name($($field: $type),*) -> Error {
            Error::$variant { $($field),* }
        }
    )*};
}

constructors! {
    no_such_device => NoSuchDevice(api: ComputeApi, index: i32, count: i32);
    wrong_device => WrongDevice(resource: &'static str, owner: String, device: String);
    no_compatible_kernel => NoCompatibleKernel(
        device: String, target: String, offered: Vec<(String, String)>
    );
    invalid_image => InvalidImage(reason: String);
    invalid_kernel_name => InvalidKernelName(name: String, available: Vec<String>);
    invalid_global_name => InvalidGlobalName(name: String);
    signature_mismatch => SignatureMismatch(
        kernel: String, index: usize, actual: Vec<ParamLayout>, given: Vec<ParamLayout>
    );
    invalid_launch => InvalidLaunch(kernel: String, device: String, reason: String);
    length_mismatch => LengthMismatch(src_bytes: usize, dst_bytes: usize);
    out_of_bounds => OutOfBounds(start: usize, end: usize, len: usize);
    size_overflow => SizeOverflow(len: usize, element_bytes: usize);
    out_of_memory => OutOfMemory(
        device: String, kind: &'static str, requested_bytes: usize, free_bytes: usize, total_bytes: usize
    );
    unsupported => Unsupported(action: String, device: String, reason: String);
    not_allowed => NotAllowed(action: &'static str, reason: &'static str);
    callback_panicked => CallbackPanicked(message: String);
}

/// The error for `text`, which is not the name of a target.
pub fn parse_target(text: String) -> ParseTargetError {
    ParseTargetError(text)
}

/// The error for a back end whose driver did not start.
pub fn not_started(report: &DriverReport) -> Error {
    match report.api {
        ComputeApi::Cuda => Error::InitializeCuda(Box::new(report.clone())),
        ComputeApi::Hip => Error::InitializeHip(Box::new(report.clone())),
        ComputeApi::Cpu => Error::invalid_argument("start the CPU", report.to_string()),
    }
}

/// The error for a call that the driver of `api` refused. `last_kernel` may have caused a fault.
pub fn refusal(
    api: ComputeApi,
    action: String,
    device: String,
    failure: Failure,
    last_kernel: Option<&'static str>,
) -> Error {
    if let FailureKind::MissingSymbol(_) | FailureKind::Unsupported = failure.kind {
        return Error::Unsupported { action, device, reason: failure.to_string() };
    }
    let call = Box::new(CallError { action, device, failure, last_kernel });
    match api {
        ComputeApi::Cuda => Error::Cuda(call),
        ComputeApi::Hip => Error::Hip(call),
        ComputeApi::Cpu => Error::Cpu(call),
    }
}

/// Whether a driver refused a call for this kind of reason.
pub fn is_refusal(error: &Error, kind: FailureKind) -> bool {
    matches!(error, Error::Cuda(call) | Error::Hip(call) | Error::Cpu(call)
        if call.failure.kind == kind)
}
