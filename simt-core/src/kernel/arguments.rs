//! Arguments whose number and sizes are known only at run time.

use std::alloc::Layout;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::panic::Location;
use std::sync::Arc;

use simt_abi::{KernelParam, ParamLayout};
use simt_image::written;
use smallvec::SmallVec;

use super::{Function, Shape};
use crate::Result;
use crate::enqueue::Reporter;
use crate::memory::Use;
use crate::panics::Site;

/// The buffers of one launch. Up to the length of the longest tuple they need no heap.
pub type Uses<'a> = SmallVec<[Use<'a>; 24]>;

/// A packed list may be padded up to the alignment of its most aligned member.
const MAX_TAIL_PADDING: usize = 16;

/// A list of arguments, laid out as the kernel's parameters are.
#[derive(Clone, Debug, Default)]
pub struct Arguments<'a> {
    /// Padding, within and between the values, is never initialised.
    bytes: SmallVec<[MaybeUninit<u8>; 2048]>,
    params: SmallVec<[ParamLayout; 24]>,
    /// Whether the list began as bare bytes, so that only the kernel can tell where each value is.
    packed: bool,
    /// The buffers that the launch uses.
    uses: Uses<'a>,
    /// For each use, the bit of the parameter that points to it, or 0 if it was only declared.
    use_params: SmallVec<[u64; 24]>,
}

impl<'a> Arguments<'a> {
    /// Notes a buffer that the next value points to.
    #[inline]
    pub fn point_to(&mut self, used: Use<'a>) {
        self.uses.push(used);
        self.use_params.push(written::bit(self.params.len()));
    }

    /// Notes a buffer that the kernel reaches in some other way.
    #[inline]
    pub fn declare(&mut self, used: Use<'a>) {
        self.uses.push(used);
        self.use_params.push(0);
    }

    /// Returns the buffers that a launch of `function` uses.
    #[inline]
    pub fn uses(&self, function: &Function) -> impl Iterator<Item = Use<'a>> {
        let written = function.written_params();
        self.uses
            .iter()
            .zip(&self.use_params)
            .map(move |(&used, param)| used.written_if(written & param != 0))
    }

    /// Makes a list that is already laid out.
    pub fn packed(bytes: &[u8]) -> Self {
        let bytes = bytes.iter().copied().map(MaybeUninit::new).collect();
        Self { bytes, packed: true, ..Self::default() }
    }

    /// Appends a value, at its own alignment.
    #[inline]
    pub fn push<T: KernelParam>(&mut self, value: T) {
        let place = self.append(Layout::new::<T>());
        // SAFETY: `place` is as long as a `T`, and may hold its padding.
        unsafe { place.as_mut_ptr().cast::<T>().write_unaligned(value) };
    }

    #[inline]
    fn pointers(&self, params: &[ParamLayout]) -> SmallVec<[*mut c_void; 24]> {
        let start = self.bytes.as_ptr().cast::<c_void>().cast_mut();
        params.iter().map(|param| start.wrapping_byte_add(param.offset)).collect()
    }

    #[inline(always)]
    fn append(&mut self, layout: Layout) -> &mut [MaybeUninit<u8>] {
        let param = ParamLayout::after(self.bytes.len(), layout);
        self.params.push(param);
        // `resize` would push the bytes one at a time.
        if param.end() > self.bytes.capacity() {
            self.bytes.reserve(param.end() - self.bytes.len());
        }
        // SAFETY: there is room, and the bytes need not be initialised.
        unsafe { self.bytes.set_len(param.end()) };
        &mut self.bytes[param.offset..]
    }
}

impl Function {
    /// Checks the arguments against the kernel's parameters, and enqueues it.
    ///
    /// # Safety
    ///
    /// The kernel must be sound to run on them. If it is unchecked, they must match it.
    pub unsafe fn launch_with(
        &self,
        shape: &Shape<'_>,
        args: &Arguments<'_>,
        uses: &[Use<'_>],
    ) -> Result<()> {
        let params = if args.packed { self.unpack(args.bytes.len())? } else { &args.params };
        self.check_params(params)?;
        // SAFETY: each pointer is to a value of its parameter's size, which the driver only reads.
        unsafe { self.launch(shape, &mut args.pointers(params), uses) }
    }

    /// As [`launch_with`](Self::launch_with), for a kernel that has one more parameter, through which
    /// it may report a panic. `message` words the code that it reports.
    ///
    /// # Safety
    ///
    /// As for `launch_with`.
    #[track_caller]
    pub unsafe fn launch_with_status(
        &self,
        shape: &Shape<'_>,
        args: &Arguments<'_>,
        uses: &[Use<'_>],
        message: Arc<dyn Fn(u64) -> String + Send + Sync>,
    ) -> Result<()> {
        if args.packed || self.code.reporter().is_some() {
            return Err(
                self.refuse("neither packed arguments nor a Rust kernel can have a status".into())
            );
        }
        let mut params = args.params.clone();
        params.push(ParamLayout::after(args.bytes.len(), Layout::new::<u64>()));
        self.check_params(&params)?;
        let (device, mut pointers) = (self.device(), args.pointers(&args.params));
        let site = Site { kernel: self.code.name, place: Location::caller(), message };
        let reporter = Reporter::at(site, self.is_tracked);
        // SAFETY: as in `launch_with`, and the reporter supplies the last value.
        let mut launch =
            || unsafe { self.check_and_launch(shape, &mut pointers, uses, Some(&reporter)) };
        launch().or_else(|error| if device.make_room_after(&error) { launch() } else { Err(error) })
    }

    /// Returns where each value lies in a packed list of this length.
    fn unpack(&self, bytes: usize) -> Result<&[ParamLayout]> {
        let unreadable = "packed arguments need an image whose parameters can be read";
        let params = self.params().ok_or_else(|| self.refuse(unreadable.to_owned()))?;
        let end = params.iter().map(|param| param.end()).max().unwrap_or(0);
        let widest = params.iter().map(|param| 1 << param.size.max(1).trailing_zeros()).max();
        let padded = end.next_multiple_of(widest.unwrap_or(1).min(MAX_TAIL_PADDING));
        if (end..=padded).contains(&bytes) {
            return Ok(params);
        }
        Err(self
            .refuse(format!("the packed arguments have {bytes} bytes and its parameters {end}")))
    }
}
