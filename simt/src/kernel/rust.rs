//! What `simt-kernel` loads and launches Rust kernels with. It is no part of the API.

use std::ffi::c_void;

use simt_core::kernel::{Function, Uses};

use super::accepts::sealed::Slot;
use crate::{Accepts, BufferUse, GpuModule, HostKernel, Kernel, LaunchParams, Result, Untyped};

/// Returns the hash of a kernel's parameters that a GPU's image has.
pub fn signature(module: &GpuModule, symbol: &str) -> Option<u64> {
    module.core().signature(symbol)
}

/// Looks a kernel up, and checks that it has the parameters of its host code, but for the hidden one.
pub fn kernel(module: &GpuModule, host: &HostKernel) -> Result<Kernel<Untyped>> {
    let params = host.params().split_last().map(|(_, params)| params);
    Function::new(module.core(), host.name(), params).map(Kernel::of)
}

/// Returns what a parameter of type `P` makes of this argument, and its use of a buffer.
#[inline]
pub fn accept<P: Accepts<A>, A>(argument: &A) -> (P, Option<BufferUse<'_>>) {
    let mut used = None;
    (<P as Slot<A>>::value(argument, false, |it| used = Some(BufferUse::of(it))), used)
}

/// Enqueues a kernel, with no check of its arguments.
///
/// # Safety
///
/// As for [`Function::launch_rust`].
#[inline]
pub unsafe fn launch(
    kernel: &Kernel<Untyped>,
    params: LaunchParams<'_>,
    args: &mut [*mut c_void],
    declared: &[Option<BufferUse<'_>>],
) -> Result<()> {
    let mut uses = Uses::new();
    declared.iter().flatten().for_each(|used| uses.push(used.core()));
    // SAFETY: the caller's promise.
    unsafe { kernel.core().launch_rust(&params.shape(), args, &uses) }
}
