//! Arguments whose number and sizes are known only at run time.

use std::alloc::Layout;
use std::ffi::c_void;
use std::mem::MaybeUninit;

use simt_abi::{KernelParam, ParamLayout};
use simt_image::written;
use smallvec::SmallVec;

use super::{Function, Shape};
use crate::Result;
use crate::memory::Use;

/// The buffers of one launch. Up to the length of the longest tuple they need no heap.
pub type Uses<'a> = SmallVec<[Use<'a>; 24]>;

/// A packed list may be padded up to the alignment of its most aligned member.
const MAX_TAIL_PADDING: usize = 16;

/// A list of arguments, laid out as the kernel's parameters are.
#[derive(Clone, Debug, Default)]
pub struct Arguments<'a> {
    /// Padding, within and between the values, is never initialised.
    bytes: SmallVec<[MaybeUninit<u8>; 1536]>,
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
    fn append(&mut self, layout: Layout) -> &mut [MaybeUninit<u8>] {
        let param = ParamLayout::after(self.bytes.len(), layout);
        self.params.push(param);
        self.bytes.resize(param.end(), MaybeUninit::uninit());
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
        let start = args.bytes.as_ptr().cast::<c_void>().cast_mut();
        let mut pointers: SmallVec<[_; 24]> =
            params.iter().map(|param| start.wrapping_byte_add(param.offset)).collect();
        // SAFETY: each pointer is to a value of its parameter's size, which the driver only reads.
        unsafe { self.launch(shape, &mut pointers, uses) }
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
