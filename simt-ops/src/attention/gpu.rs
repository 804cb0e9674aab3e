//! The kernels of attention, and the rule that picks among them.

use simt::{BufferUse, KernelParam, Result, Status};

use super::plan::{Divisor, LENGTHS, MAX_HEAD, Plan, Uses};
use crate::DType;
use crate::algorithm::{Algorithm, Entry, Family, Header};
use crate::call::Call;

const HEADERS: &[Header] = &[
    ("simt/status.h", Status::HEADER),
    ("ops/matmul/ptx.h", include_str!("../matmul/ptx.h")),
    ("ops/matmul/core.h", include_str!("../matmul/core.h")),
    ("ops/attention/job.h", include_str!("job.h")),
    ("ops/attention/plain.h", include_str!("plain.h")),
    ("ops/attention/lane.h", include_str!("lane.h")),
    ("ops/attention/flash.h", include_str!("flash.h")),
];

const JOIN: usize = 1;
const JOIN_THREADS: usize = 128;
/// More splits take longer to join than they save.
const MAX_SPLITS: usize = 64;

/// A kernel's block: the longest head that it takes, its rows, the keys in a step, and its threads.
#[derive(Clone, Copy)]
struct Tile {
    head: usize,
    rows: usize,
    keys: usize,
    threads: usize,
}

const PLAIN: Tile = Tile { head: MAX_HEAD, rows: 16, keys: 16, threads: 256 };
/// Their kernels follow the plain one and the join. A step's keys take at most 16 KiB.
const FLASH: [Tile; 6] = [
    Tile { head: 64, rows: 16, keys: 64, threads: 64 },
    Tile { head: 64, rows: 64, keys: 128, threads: 256 },
    Tile { head: 128, rows: 16, keys: 64, threads: 64 },
    Tile { head: 128, rows: 64, keys: 64, threads: 256 },
    Tile { head: MAX_HEAD, rows: 16, keys: 32, threads: 64 },
    Tile { head: MAX_HEAD, rows: 64, keys: 32, threads: 256 },
];

/// A plan, and how blocks share it. `job.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
struct Job {
    plan: Plan,
    /// Where each split leaves its sums, or 0 if there is only one.
    partials: usize,
    tiles: Divisor,
    /// So many blocks take turns at a tile's steps, which stays fair whatever the length.
    splits: Divisor,
    tile_rows: u32,
    blocks: u32,
}

pub(super) fn algorithm(dtype: DType) -> &'static Algorithm {
    static FAMILY: Family<1> = Family::new();
    FAMILY.get(0, dtype, || {
        let entry = |name: String, threads, function: String| Entry {
            has_status: name != "join",
            waits_itself: true,
            ..Entry::new(name, threads, "attention::Job", format!("attention::{function}"))
        };
        let flash = |&Tile { head, rows, keys, threads }: &Tile| {
            let function = format!("flash<{dtype}, {head}, {keys}, {rows}, {threads}>");
            let name = format!("flash_{rows}x{head}");
            Entry { is_optional: head == MAX_HEAD, ..entry(name, threads, function) }
        };
        let Tile { head, threads, .. } = PLAIN;
        let mut kernels = vec![
            entry("plain".into(), threads, format!("plain<{dtype}, {head}, {threads}>")),
            entry("join".into(), JOIN_THREADS, format!("join<{dtype}, {JOIN_THREADS}>")),
        ];
        kernels.extend(FLASH.iter().filter(|_| dtype.is_half()).map(flash));
        Algorithm::new(format!("attention_{dtype}"), (&[dtype; 3], dtype), HEADERS, kernels)
    })
}

/// Returns whether every head of 16-bit numbers is whole, aligned chunks of 16 bytes.
fn is_aligned(plan: &Plan) -> bool {
    let is_whole = |elements: isize| elements % 8 == 0;
    let is_chunks = |tensor: usize| {
        let heads = plan.tensors[tensor];
        let strides = plan.batch.strides.iter().map(|strides| strides[tensor]);
        heads.start.is_multiple_of(16)
            && heads.step == 1
            && strides.chain([heads.head_step, heads.token_step]).all(is_whole)
    };
    plan.key_len > 0
        && is_whole((plan.key_len | plan.value_len) as isize)
        && (0..LENGTHS).all(is_chunks)
}

/// Returns a kernel's index, and its tile.
fn choose(call: Call<'_>, plan: &Plan) -> (usize, Tile) {
    let (head, rows) = (plan.key_len.max(plan.value_len) as usize, plan.rows as usize);
    let fits = |tile: &Tile| head <= tile.head && rows.min(64) <= tile.rows;
    let flash = (JOIN + 1..call.algorithm.kernels.len()).zip(FLASH).find(|(_, tile)| fits(tile));
    flash.filter(|&(index, _)| is_aligned(plan) && call.has(index)).unwrap_or((0, PLAIN))
}

/// # Safety
///
/// The plan must have been checked for the algorithm's type and these uses.
#[track_caller]
pub(super) unsafe fn launch(call: Call<'_>, plan: Plan, uses: &[BufferUse<'_>]) -> Result<()> {
    let (kernel, tile) = choose(call, &plan);
    let (groups, rows) = (plan.batch.count(), plan.rows as usize);
    let (tiles, steps) = (rows.div_ceil(tile.rows), (plan.keys as usize).div_ceil(tile.keys));
    // Few tiles share their keys among enough blocks to fill the device, if that pays for a join.
    let wanted = call.multiprocessors() * 256 / tile.threads / (groups * tiles);
    let splits = if steps > 2 { wanted.clamp(1, steps.min(MAX_SPLITS)) } else { 1 };
    let blocks = groups * tiles * splits;
    let job = Job {
        plan,
        partials: 0,
        tiles: Divisor::new(tiles),
        splits: Divisor::new(splits),
        tile_rows: tile.rows as u32,
        blocks: blocks as u32,
    };
    if splits == 1 {
        // SAFETY: the caller's promise. Each row is one block's, and a length is held to the keys.
        return unsafe { call.launch_with_status((kernel, blocks), job, uses, plan.message()) };
    }

    // SAFETY: each block writes its own partial results, and only the join reads them.
    unsafe {
        let mut partials =
            call.scratch::<f32>(groups * rows * splits * (2 + plan.value_len as usize))?;
        let used = BufferUse::write(&mut partials);
        let uses = Uses::from_iter(uses.iter().copied().chain([used]));
        let job = Job { partials: used.as_ptr().addr(), ..job };
        call.launch_with_status((kernel, blocks), job, &uses, plan.message())?;
        let (tiles, blocks) = (Divisor::new(rows), groups * rows);
        call.launch(JOIN, blocks, Job { tiles, tile_rows: 1, blocks: blocks as u32, ..job }, &uses)
    }
}
