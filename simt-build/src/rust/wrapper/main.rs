//! The wrapper itself, which the second cargo starts with rustc's command line.

use std::env;
use std::process::{self, Command};

fn main() -> std::io::Result<()> {
    let mut args = Vec::from_iter(env::args_os().skip(1));
    // Cargo caps the lints of what it has downloaded, whose metadata has no path in it.
    if !args.iter().any(|arg| arg == "--cap-lints") {
        let is_kernels = env::var_os("CARGO_PRIMARY_PACKAGE").is_some();
        let variable = |name| env::var(name).ok().filter(|_| !is_kernels).unwrap_or_default();
        let (name, version) = (variable("CARGO_PKG_NAME"), variable("CARGO_PKG_VERSION"));
        for arg in args.iter_mut().filter(|arg| arg.as_encoded_bytes().starts_with(b"metadata=")) {
            *arg = format!("metadata={name}-{version}").into();
        }
    }
    process::exit(Command::new(&args[0]).args(&args[1..]).status()?.code().unwrap_or(1))
}
