//! Stream compaction: the calls, their checks and their launch.

mod cpu;

use simt::{BufferUse, GpuStream, KernelParam, Result};
use smallvec::SmallVec;

use super::chain::{Chain, with_chain};
use super::rows::Rows;
use super::{CHAIN, COMMON, check_holds, check_index_type};
use crate::algorithm::{Algorithm, Entry, Family, Header};
use crate::call::Call;
use crate::plan::Tensor;
use crate::{DType, Input, OpLauncher, Operation, Output};

const THREADS: usize = 256;
/// The tiles that a multiprocessor holds.
const RESIDENT: usize = 4;

/// Returns how many runs of four elements a thread takes.
fn runs(dtype: DType) -> usize {
    if dtype.size() == 8 { 4 } else { 8 }
}

/// What a [compaction](OpLauncher::launch_compact) does with an output that has fewer elements than
/// the mask, and so may not hold all that are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ShortOutput {
    /// The call is refused.
    Refuse,
    /// The output gets as many of the first as it has room for. The count is still that of all, so
    /// it is greater than the output's length exactly when some were left out.
    Truncate,
}

/// `compact.h` has the same struct.
#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct CompactArgs {
    /// It is none where the indices are kept.
    from: Rows,
    mask: Rows,
    to: Rows,
    count: Rows,
    chain: Chain,
    len: usize,
    /// The output's length.
    room: usize,
}

type Uses<'a> = SmallVec<[BufferUse<'a>; 5]>;

fn algorithm(keeps_indices: bool, dtype: DType) -> &'static Algorithm {
    const HEADERS: &[Header] = &[COMMON, CHAIN, ("ops/compact.h", include_str!("compact.h"))];
    static FAMILY: Family<2> = Family::new();
    FAMILY.get(keeps_indices.into(), dtype, || {
        let (size, runs) = (dtype.size(), runs(dtype));
        let function =
            format!("primitives::Compact<{size}, {keeps_indices}, {THREADS}, {runs}>::tiles");
        let entry = Entry::new("tiles", THREADS, "primitives::CompactArgs", function);
        let (name, inputs) = match keeps_indices {
            true => ("nonzero", &[DType::U8][..]),
            false => ("compact", &[dtype, DType::U8][..]),
        };
        let kernels = vec![Entry { resident: RESIDENT, ..entry }];
        with_chain(Algorithm::new(format!("{name}_{dtype}"), (inputs, dtype), HEADERS, kernels))
    })
}

impl Operation {
    /// Returns what [`launch_compact`](OpLauncher::launch_compact) runs.
    pub fn compact(dtype: DType) -> Result<Self> {
        Ok(algorithm(false, dtype).into())
    }

    /// Returns what [`launch_nonzero`](OpLauncher::launch_nonzero) runs, for indices of this type.
    ///
    /// # Errors
    ///
    /// Unless it is i32, u32 or i64.
    pub fn nonzero(indices: DType) -> Result<Self> {
        check_index_type("nonzero", indices).map(|()| algorithm(true, indices).into())
    }
}

impl OpLauncher {
    /// Writes the elements of `x` where the `u8` mask is not 0 to the start of the output, in
    /// row-major order, and their number to `count`. The rest of the output is left as it was.
    ///
    /// The mask is broadcast to the shape of `x`. `count` is one i32, u32 or i64.
    ///
    /// ```
    /// # use simt_ops::{OpLauncher, ShortOutput};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let (x, mask) = (gpu.buffer_from_slice(&[5f32, 6.0, 7.0])?, gpu.buffer_from_slice(&[1u8, 0, 1])?);
    /// let (mut kept, mut count) = (gpu.zeroed::<f32>(3)?, gpu.zeroed::<u32>(1)?);
    /// ops.launch_compact(&stream, ShortOutput::Refuse, &mut kept, &mut count, &x, &mask)?;
    /// assert_eq!((kept.to_vec()?, count.to_vec()?), (vec![5.0, 7.0, 0.0], vec![2]));
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if the count's type cannot hold the length of `x`, or if an output overlaps any other
    /// operand.
    #[doc(alias("masked_select", "copy_if", "filter", "compress", "DeviceSelect"))]
    pub fn launch_compact<'a>(
        &self,
        stream: &GpuStream,
        short: ShortOutput,
        output: impl Into<Output<'a>>,
        count: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        mask: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.compact(stream, short, [output.into(), count.into()], Some(x.into()), mask.into())
    }

    /// As [`launch_compact`](Self::launch_compact), for the indices at which the mask is not 0.
    /// They count its elements in row-major order, and are i32, u32 or i64.
    #[doc(alias("flatnonzero", "argwhere", "compact_indices"))]
    pub fn launch_nonzero<'a>(
        &self,
        stream: &GpuStream,
        short: ShortOutput,
        indices: impl Into<Output<'a>>,
        count: impl Into<Output<'a>>,
        mask: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.compact(stream, short, [indices.into(), count.into()], None, mask.into())
    }

    fn compact<'a>(
        &self,
        stream: &GpuStream,
        short: ShortOutput,
        outputs: [Output<'a>; 2],
        x: Option<Input<'a>>,
        mask: Input<'a>,
    ) -> Result<()> {
        let dtype = outputs[0].0.dtype;
        let call = Call { ops: self, stream, algorithm: algorithm(x.is_none(), dtype) };
        let (mut args, uses) = check(short, &outputs, x, mask).map_err(|why| call.refuse(why))?;
        if let Some(host) = call.host() {
            // SAFETY: the arguments and the uses are those of the checked operands.
            return unsafe { cpu::compact(call, host, args, &uses) };
        }
        // With no elements, one tile writes the count.
        args.chain.tiles = args.len.div_ceil(THREADS * 4 * runs(dtype)).max(1);
        let mut memory = args.chain.allocate_levels(call, 0, size_of::<u64>())?;
        let uses: Uses<'_> =
            uses.iter().copied().chain(memory.as_mut().map(BufferUse::write)).collect();
        // SAFETY: as above. Each kept element has a place of its own, and none past the room is written.
        unsafe { call.launch(0, args.chain.blocks(), args, &uses) }
    }
}

fn check<'a>(
    short: ShortOutput,
    [output, count]: &[Output<'a>; 2],
    x: Option<Input<'a>>,
    mask: Input<'a>,
) -> Result<(CompactArgs, Uses<'a>), String> {
    let (dtype, room) = (output.0.dtype, output.0.len());
    let x = x.map(|x| Tensor::input("the input", &x, dtype, output)).transpose()?;
    let mut mask = Tensor::input("the mask", &mask, DType::U8, output)?;
    if let Some(x) = &x {
        mask = mask.broadcast_to(&x.shape)?;
    }
    let len = if mask.is_empty() { 0 } else { mask.shape.iter().product::<usize>() };
    if x.is_none() {
        check_holds("the output", dtype, len.saturating_sub(1))?;
    }
    check_holds("the count", count.0.dtype, len)?;
    if count.0.len() != 1 {
        return Err(format!("the count has {} elements, and must have one", count.0.len()));
    }
    if room < len && short == ShortOutput::Refuse {
        return Err(format!(
            "the output has room for {room} elements, and the mask may keep {len}; \
             make it longer, or pass `ShortOutput::Truncate`"
        ));
    }
    let output = Tensor::output("the output", output, dtype, output.0.shape())?;
    let count = Tensor::output("the count", count, count.0.dtype, count.0.shape())?;
    output.check_apart(&count)?;
    for input in x.iter().chain([&mask]) {
        output.check_apart(input)?;
        count.check_apart(input)?;
    }
    let args = CompactArgs {
        from: x.as_ref().map_or(Ok(Rows::NONE), |x| Rows::of(x, None))?,
        mask: Rows::of(&mask, None)?,
        to: Rows::of(&output, None)?,
        count: Rows::of(&count, None)?,
        chain: Chain { rows: 1, ..Chain::default() },
        len,
        room,
    };
    Ok((args, [&output, &count, &mask].into_iter().chain(&x).map(|tensor| tensor.used).collect()))
}
