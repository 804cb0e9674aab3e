//! Running sums, minima and maxima: the calls, their checks, and the choice of a kernel.

mod cpu;

use simt::{BufferUse, GpuStream, KernelParam, Result};
use smallvec::SmallVec;

use super::chain::{Chain, with_chain};
use super::rows::Rows;
use super::{CHAIN, COMMON};
use crate::algorithm::{Algorithm, Entry, Family, Header};
use crate::call::Call;
use crate::plan::Tensor;
use crate::{DType, Input, OpLauncher, Operation, Output, ReduceOp};

const THREADS: usize = 256;
/// A thread's vectors of 16 bytes in a tile.
const VECTORS: usize = 7;
/// The elements that a thread loads at a time in the other two kernels.
const ROW_ITEMS: usize = 4;
const COLUMN_ITEMS: usize = 8;
/// One warp takes a row up to this long.
const SHORT_ROW: usize = 2048;
/// So many columns keep a card busy however long they are. Fewer long ones are cut into tiles.
const MANY_COLUMNS: usize = 1024;

/// Returns how many tiles a multiprocessor has registers for.
fn resident(dtype: DType) -> usize {
    if dtype.size() == 4 { 5 } else { 4 }
}

const TILES: usize = 0;
const ROWS: usize = 1;
const COLUMNS: usize = 2;

/// Whether an element counts towards its own result in a [scan](OpLauncher::launch_scan).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScanKind {
    /// It does: the sums of `[1, 2, 3]` are `[1, 3, 6]`.
    Inclusive,
    /// It does not: they are `[0, 1, 3]`. A minimum starts from the type's greatest value, and a
    /// maximum from its least. For floats those are the infinities.
    Exclusive,
}

/// `scan.h` has the same struct.
#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct ScanArgs {
    from: Rows,
    to: Rows,
    chain: Chain,
    len: usize,
    /// The threads that share a row, where it is not cut into tiles.
    width: u32,
    is_exclusive: u32,
}

fn algorithm(op: ReduceOp, from: DType, to: DType) -> &'static Algorithm {
    const TYPES: usize = DType::ALL.len();
    const HEADERS: &[Header] = &[COMMON, CHAIN, ("ops/scan.h", include_str!("scan.h"))];
    static FAMILY: Family<{ ReduceOp::ALL.len() * TYPES }> = Family::new();
    FAMILY.get(op as usize * TYPES + from as usize, to, || {
        let entry = |name: &str, items: usize| {
            let class = format!("primitives::Scan<{from}, {to}, primitives::{op:?}, {THREADS}>");
            Entry::new(name, THREADS, "primitives::ScanArgs", format!("{class}::{name}<{items}>"))
        };
        let kernels = vec![
            Entry { resident: resident(to), ..entry("tiles", VECTORS) },
            entry("rows", ROW_ITEMS),
            entry("columns", COLUMN_ITEMS),
        ];
        let types = if from == to { to.to_string() } else { format!("{from}_{to}") };
        with_chain(Algorithm::new(format!("scan_{op}_{types}"), (&[from], to), HEADERS, kernels))
    })
}

impl Operation {
    /// Returns what [`launch_scan`](OpLauncher::launch_scan) and
    /// [`launch_scan_all`](OpLauncher::launch_scan_all) run, from the input's type to the output's.
    pub fn scan(op: ReduceOp, from: DType, to: DType) -> Result<Self> {
        Ok(algorithm(op, from, to).into())
    }
}

impl OpLauncher {
    /// Writes the running sum, minimum or maximum of `x` along an axis, after a cast to the
    /// output's type. The output has the shape of `x`, and may be the same elements.
    ///
    /// On one device, the same elements in the same layouts give the same bits every time.
    ///
    /// ```
    /// # use simt_ops::{Input, Layout, OpLauncher, ReduceOp, ScanKind};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let (x, matrix) = (gpu.buffer_from_slice(&[1, 2, 3, 4, 5, 6])?, Layout::contiguous(&[2, 3])?);
    /// let mut sums = gpu.zeroed::<i32>(6)?;
    /// ops.launch_scan(&stream, ReduceOp::Sum, ScanKind::Inclusive, &mut sums, Input::new(&x, &matrix), 1)?;
    /// assert_eq!(sums.to_vec()?, [1, 3, 6, 4, 9, 15]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if `x` has no such axis.
    #[doc(alias("cumsum", "cummin", "cummax", "prefix_sum"))]
    pub fn launch_scan<'a>(
        &self,
        stream: &GpuStream,
        op: ReduceOp,
        kind: ScanKind,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        axis: usize,
    ) -> Result<()> {
        self.scan(stream, op, kind, &output.into(), &x.into(), Some(axis))
    }

    /// As [`launch_scan`](Self::launch_scan), through all of `x` in row-major order.
    #[doc(alias("inclusive_scan", "exclusive_scan", "DeviceScan"))]
    pub fn launch_scan_all<'a>(
        &self,
        stream: &GpuStream,
        op: ReduceOp,
        kind: ScanKind,
        output: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
    ) -> Result<()> {
        self.scan(stream, op, kind, &output.into(), &x.into(), None)
    }

    fn scan<'a>(
        &self,
        stream: &GpuStream,
        op: ReduceOp,
        kind: ScanKind,
        output: &Output<'a>,
        x: &Input<'a>,
        axis: Option<usize>,
    ) -> Result<()> {
        let call =
            Call { ops: self, stream, algorithm: algorithm(op, x.dtype(output), output.0.dtype) };
        let (args, uses) = check(kind, output, x, axis).map_err(|why| call.refuse(why))?;
        if args.len == 0 {
            return call.nothing(&uses);
        }
        // SAFETY: the arguments and the uses are those of the checked operands.
        unsafe {
            match call.host() {
                Some(host) => cpu::scan(call, host, op, args, &uses),
                None => launch(call, args, &uses),
            }
        }
    }
}

/// An empty tensor gives a length of 0.
fn check<'a>(
    kind: ScanKind,
    output: &Output<'a>,
    x: &Input<'a>,
    axis: Option<usize>,
) -> Result<(ScanArgs, [BufferUse<'a>; 2]), String> {
    let x = Tensor::input("the input", x, x.dtype(output), output)?;
    if let Some(axis) = axis.filter(|&axis| axis >= x.shape.len()) {
        return Err(format!("the shape {:?} has no axis {axis}", x.shape));
    }
    let output = Tensor::output("the output", output, output.0.dtype, &x.shape)?;
    output.check_apart_or_same(&x)?;
    let (from, to) = (Rows::of(&x, axis)?, Rows::of(&output, axis)?);
    let args = ScanArgs {
        from,
        to,
        chain: Chain { rows: from.outer.count(), ..Chain::default() },
        len: if x.is_empty() { 0 } else { from.inner.count() },
        width: 0,
        is_exclusive: (kind == ScanKind::Exclusive).into(),
    };
    Ok((args, [output.used, x.used]))
}

/// # Safety
///
/// The arguments must come from `check`, for the call's types, and not be empty.
unsafe fn launch(call: Call<'_>, mut args: ScanArgs, uses: &[BufferUse<'_>]) -> Result<()> {
    let (rows, len) = (args.chain.rows, args.len);
    let is_straight = args.from.inner.rank.max(args.to.inner.rank) <= 1;
    let is_short = is_straight && len <= SHORT_ROW;
    let mut memory = None;
    let (kernel, width) = if args.from.is_interleaved() && (is_short || rows >= MANY_COLUMNS) {
        (COLUMNS, len.div_ceil(COLUMN_ITEMS).min(THREADS / 32).next_power_of_two())
    } else if is_short {
        (ROWS, len.min(32).next_power_of_two())
    } else {
        args.chain.tiles = len.div_ceil(THREADS * VECTORS * 16 / args.to.size);
        memory = args.chain.allocate_levels(call, TILES, args.to.size.max(4))?;
        (TILES, THREADS)
    };
    args.width = width as u32;
    let blocks = if kernel == TILES { args.chain.blocks() } else { rows.div_ceil(THREADS / width) };
    let uses: SmallVec<[_; 3]> =
        uses.iter().copied().chain(memory.as_mut().map(BufferUse::write)).collect();
    // SAFETY: each thread reads its elements before it writes the same ones, and no others.
    unsafe { call.launch(kernel, blocks, args, &uses) }
}
