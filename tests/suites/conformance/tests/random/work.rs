//! The work that goes on a stream or into a graph, and what it does to the model.

use std::ops::Range;

use fastrand::Rng;
use simt::{BufferUse, GpuStream, LaunchParams};
use simt_test_conformance::Kernels;

use crate::slot::{Model, Slot};

/// One piece of work on a destination, and perhaps a source.
#[derive(Clone, Debug)]
pub struct Work {
    kind: Kind,
    pub dst: Range<usize>,
    src: Range<usize>,
    value: u32,
    /// How long a kernel dawdles before it touches memory, in rounds of about 5 ns.
    delay: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Add,
    /// The kernel gets bare pointers, and the uses are declared beside them.
    AddDeclared,
    AddInPlace,
    Copy,
    Fill,
}

impl Work {
    pub fn new(rng: &mut Rng, len: usize, has_source: bool) -> Self {
        use Kind::{Add, AddDeclared, AddInPlace, Copy, Fill};
        let kinds = if has_source {
            [Add, Add, AddDeclared, Copy]
        } else {
            [AddInPlace, AddInPlace, AddInPlace, Fill]
        };
        // Most work covers only a part, so that a wrong value is seldom overwritten unseen.
        let count = if rng.u8(..8) == 0 { len } else { rng.usize(1..=len / 2) };
        let [dst, src] = [(); 2].map(|()| rng.usize(..=len - count)).map(|at| at..at + count);
        let delay = [0, 0, 4_000, 40_000][rng.usize(..4)];
        Self { kind: kinds[rng.usize(..4)], dst, src, value: rng.u32(..), delay }
    }

    pub fn is_launch(&self) -> bool {
        !matches!(self.kind, Kind::Copy | Kind::Fill)
    }

    /// Enqueues it. With no stream, it takes the calls that name none.
    pub fn enqueue(
        &self,
        kernels: &Kernels,
        stream: Option<&GpuStream>,
        dst: &mut Slot,
        src: Option<&Slot>,
    ) -> simt::Result<()> {
        let mut dst = dst.view_mut(self.dst.clone())?;
        let src = src.map(|src| src.view(self.src.clone())).transpose()?;
        let params = LaunchParams { stream, ..LaunchParams::for_elements(dst.len()) };
        let (kernel, len, delay, value) =
            (&kernels.slow_add, dst.len() as u32, self.delay, self.value);
        match (self.kind, src, stream) {
            (Kind::Fill, _, Some(stream)) => stream.fill(dst, value),
            (Kind::Fill, _, None) => dst.fill(value),
            (Kind::Copy, Some(src), Some(stream)) => stream.copy(dst, src),
            (Kind::Copy, Some(src), None) => dst.copy_from_buffer(src),
            (Kind::AddDeclared, Some(src), _) => {
                let uses = [BufferUse::read(src), BufferUse::write(dst)];
                let [src, dst] = uses.map(|used| used.as_ptr().cast::<u32>());
                // SAFETY: the kernel touches `len` elements of each, as the uses declare.
                unsafe {
                    kernel.launch_with_uses(
                        params,
                        (len, delay, value, src.cast_const(), dst),
                        &uses,
                    )
                }
            }
            // SAFETY: the kernel touches `len` elements of each, and a thread only its own.
            (_, src, _) => unsafe {
                kernel.launch(params, (len, delay, value, &src.unwrap_or(dst.as_slice()), &dst))
            },
        }
    }

    /// Enqueues an addition through a pointer that simt does not track.
    pub fn add_untracked(
        &self,
        kernels: &Kernels,
        stream: Option<&GpuStream>,
        slot: &mut Slot,
    ) -> simt::Result<()> {
        let (pointer, len) = (slot.view_mut(self.dst.clone())?.as_mut_ptr(), self.dst.len());
        let params = LaunchParams { stream, ..LaunchParams::for_elements(len) };
        let args = (len as u32, 100_000, self.value, pointer.cast_const(), pointer);
        Self { kind: Kind::AddInPlace, ..self.clone() }.apply(&slot.model, None);
        // SAFETY: the kernel touches `len` elements, and memory whose pointer was taken is not used
        // again or freed before the whole device has been waited for.
        unsafe { kernels.slow_add.launch(params, args) }
    }

    pub fn apply(&self, dst: &Model, src: Option<&Model>) {
        let src = src.map(|src| src.lock().unwrap()[self.src.clone()].to_vec());
        let dst = &mut dst.lock().unwrap()[self.dst.clone()];
        if let Some(src) = src {
            dst.copy_from_slice(&src);
        }
        match self.kind {
            Kind::Copy => {}
            Kind::Fill => dst.fill(self.value),
            _ => dst.iter_mut().for_each(|element| *element = element.wrapping_add(self.value)),
        }
    }
}
