//! Makes the errors that simt's other crates return.
//!
//! The variants of [`Error`] are `#[non_exhaustive]`, so only this crate can write them out. These
//! are functions and not methods, which keeps them out of the API that `simt` exports.

use std::path::PathBuf;
use std::sync::Arc;

use simt_abi::ParamLayout;

use crate::{ComputeApi, Error, ParseTargetError};

pub use crate::error::{is_refusal, not_started, refusal};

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
    io => Io(path: PathBuf, cause: Arc<std::io::Error>);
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

/// Makes the error for `text`, which is not the name of a target.
pub fn parse_target(text: String) -> ParseTargetError {
    ParseTargetError(text)
}
