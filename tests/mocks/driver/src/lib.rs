//! A stand-in for `libcuda` and `libamdhip64`: one library with both sets of names, and a machine
//! behind each. It shares no declaration with simt, so that a wrong one shows.
//!
//! - `SIMT_MOCK_CUDA` and `SIMT_MOCK_HIP` describe the machines (see `settings`). A copy in a folder
//!   named `stubs` or `compat` fails to start, as the toolkit's libraries in those folders do.
//! - Copies, fills and `saxpy` really run. Other kernels do nothing.
//! - It **aborts on misuse**: a dead handle, the wrong current device, work that races on memory
//!   (between streams or within a graph), a free of memory in use, a call from a callback or from a forked child; and on HIP, a question
//!   about an event whose stream is gone.
//! - After a fault, CUDA fails the calls on that card and tells callbacks. HIP 7 fails every call and
//!   tells no callback, and older releases abort.
//! - At exit it prints what was never released, as `mock cuda leaked: ...`.

#![cfg(target_os = "linux")]

mod call;
mod exports;
mod graph;
mod machine;
mod mapping;
mod order;
mod queue;
mod settings;
mod work;

/// A status other than success. The vendors agree on all of these.
mod status {
    pub type Status<T = ()> = Result<T, i32>;

    pub const INVALID_VALUE: i32 = 1;
    pub const OUT_OF_MEMORY: i32 = 2;
    pub const DEINITIALIZED: i32 = 4;
    pub const NO_DEVICE: i32 = 100;
    pub const INVALID_DEVICE: i32 = 101;
    pub const INVALID_IMAGE: i32 = 200;
    pub const NOT_FOUND: i32 = 500;
    pub const NOT_READY: i32 = 600;
    pub const ILLEGAL_ADDRESS: i32 = 700;
    pub const PEER_ALREADY_ENABLED: i32 = 704;
    pub const UNKNOWN: i32 = 999;
}

/// Ends the process over something that a real driver might let pass, or punish much later.
macro_rules! misuse {
    ($($what:tt)*) => {{
        eprintln!("mock driver misused in {}: {}", $crate::call::name(), format_args!($($what)*));
        std::process::abort()
    }};
}
pub(crate) use misuse;
