//! Shows what simt does: libraries tried, images chosen, cache hits.

use std::fmt;
use std::io::Write;
use std::sync::LazyLock;

/// Whether `SIMT_LOG` asks for notes on standard error. simt installs no logger of its own, since
/// that would take the one place that the program may want.
static TO_STDERR: LazyLock<bool> = LazyLock::new(|| switch("SIMT_LOG"));

/// Notes an event through the `log` facade at debug level, and on standard error under `SIMT_LOG`.
/// The arguments are not evaluated when neither listens.
#[macro_export]
macro_rules! note {
    ($($message:tt)*) => {
        if $crate::diagnostics::enabled() {
            $crate::diagnostics::write(format_args!($($message)*));
        }
    };
}

/// Returns whether anything listens to [`note!`].
pub fn enabled() -> bool {
    *TO_STDERR || log::log_enabled!(target: "simt", log::Level::Debug)
}

/// What [`note!`] calls.
pub fn write(message: fmt::Arguments<'_>) {
    log::debug!(target: "simt", "{message}");
    if *TO_STDERR {
        // A closed standard error is no reason to fail, or to panic as `eprintln!` would.
        let _ = writeln!(std::io::stderr(), "simt: {message}");
    }
}

/// Returns whether `SIMT_CHECK` asks for kernels to be checked.
pub fn wants_checks() -> bool {
    switch("SIMT_CHECK")
}

/// Returns whether a variable is set to anything but empty, `0`, `off` or `false`.
pub fn switch(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| {
        let value = value.to_string_lossy().trim().to_ascii_lowercase();
        !["", "0", "off", "false"].contains(&value.as_str())
    })
}
