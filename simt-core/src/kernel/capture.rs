//! A launch that a capture takes in place of its stream.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::{Function, Module, Shape};
use crate::Result;
use crate::driver::{DriverResult, StreamHandle};
use crate::enqueue::{Capture, HeldUse, LaunchKind, Purpose, Replacement, Reporter};
use crate::memory::Use;

impl Function {
    /// Gives the capture a launch that is within the limits. `call` enqueues it with these arguments.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[cold]
    pub(super) unsafe fn capture(
        &self,
        capture: &Capture,
        shape: &Shape<'_>,
        args: &[*mut c_void],
        (uses, reporter): (&[Use<'_>], Option<&Reporter>),
        call: impl FnOnce(&mut [*mut c_void], StreamHandle) -> DriverResult,
    ) -> Result<()> {
        let (code, device, work) = (&*self.code, self.device(), self.work(shape));
        device.check_buffers(uses)?;
        let _bound = device.bind_for(&work)?;
        let add = |reporter| capture.replays.lock().add(reporter, device, uses.len());
        let (mut hidden, site) = reporter.map(add).transpose()?.unzip();
        let kind = self.kind(site.flatten());
        let mut args = SmallVec::<[_; 32]>::from_slice(args);
        args.extend(hidden.as_mut().map(|value| std::ptr::from_mut(value).cast()));
        match &capture.purpose {
            Purpose::Record(recorder) => {
                let module = code.module.as_ref().map(|module| &module.loaded);
                recorder.add(uses, Some(kind), module, |stream| {
                    call(&mut args, stream).map_err(|failure| device.context.error(code, failure))
                })
            }
            Purpose::Update(replacements) => {
                let unreadable = "an update needs an image whose parameters can be read";
                let params = self.params().ok_or_else(|| self.refuse(unreadable.to_owned()))?;
                let sizes = params.iter().map(|param| param.size).chain([size_of::<u64>()]);
                let copy = |(&arg, size): (&*mut c_void, usize)| {
                    // SAFETY: each argument has its parameter's size, and a hidden one is a `u64`.
                    unsafe { std::slice::from_raw_parts(arg.cast::<MaybeUninit<u8>>(), size) }
                        .into()
                };
                replacements.lock().push(Some(Replacement {
                    kind,
                    function: self.entry_point(shape, uses),
                    blocks: shape.blocks,
                    threads: shape.threads,
                    shared_bytes: shape.shared_bytes,
                    args: args.iter().zip(sizes).map(copy).collect(),
                    bounds: self.bounds(shape, uses),
                    uses: HeldUse::all(uses),
                }));
                Ok(())
            }
        }
    }

    fn kind(&self, site: Option<usize>) -> LaunchKind {
        let Self { ref code, cooperative, cluster, is_tracked, waits_for_dependencies } = *self;
        let starts_early = waits_for_dependencies
            && !cooperative
            && code.device.context.driver().graph_limits().has_dependent_launch
            && code.module.as_deref().is_some_and(Module::has_dependent_launch);
        let (name, function) = (*code.name, code.handle);
        LaunchKind { name, function, cooperative, cluster, is_tracked, starts_early, site }
    }
}
