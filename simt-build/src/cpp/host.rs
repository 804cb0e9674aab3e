//! The kernels that the CPU back end runs: the source compiled for the host, or hand-written ones.

use super::CppKernels;
use crate::cargo::Cargo;
use crate::error::{Error, Result};
use crate::images::Images;

/// Rust for the host's part of a bundle.
pub(super) struct Host {
    /// What the two expressions need.
    pub items: String,
    pub kernels: String,
    pub globals: String,
    pub is_empty: bool,
}

pub(super) fn build(
    kernels: &CppKernels,
    _cargo: &Cargo,
    is_target: bool,
    _images: &mut Images,
) -> Result<Host> {
    if is_target && kernels.host_kernels.is_none() {
        return Err(Error::new("the target `cpu` needs `host_kernels`"));
    }
    let or_empty =
        |expression: &Option<String>| expression.clone().unwrap_or_else(|| "&[]".to_owned());
    Ok(Host {
        items: String::new(),
        kernels: or_empty(&kernels.host_kernels),
        globals: or_empty(&kernels.host_globals),
        is_empty: kernels.host_kernels.is_none(),
    })
}
