//! Scatters, which sort their indices so that one thread decides each element of the table.
//!
//! An *entry* is an index, with the *slice* of elements that it moves. The entries that can meet in the
//! table make up a *line*. Each line is sorted stably, which leaves equal indices in *runs*. A scatter
//! copies the last entry of each run, and a scatter-add has the first add up the run.
//!
//! A run may be as long as a line. So first, wherever one reaches into an aligned group of `FAN_IN`
//! entries, its part of that group is added up; then the same for groups of those groups, and so on.
//! The first entry of a run then takes the largest groups that it can.

use std::sync::LazyLock;

use simt::{BufferUse, GpuBuffer, KernelParam, Result};
use smallvec::SmallVec;

use super::lookup::{Dim, HEADERS, INDICES, Lookup, PACKED, Selection};
use super::{Indices, scatter_cpu};
use crate::algorithm::{Algorithm, Entry, Family};
use crate::call::Call;
use crate::layout::Dims;
use crate::operand::Source;
use crate::plan::{Outer, Tensor};
use crate::{DType, Input, Layout, Operation, Output, SortOrder};

const THREADS: usize = 256;
/// A power of two. The order of a sum depends on it, and so do its last bits.
pub(super) const FAN_IN: usize = 32;

const LIST: usize = 0;
const ANY: usize = 1;
/// It adds 16 bytes at a time.
const ALIGNED: usize = 2;

fn with_kernels(name: String, dtype: DType, functions: &[(&str, String)]) -> Algorithm {
    let entry =
        |(name, function): (&str, String)| Entry::new(name, THREADS, "indexing::Scatter", function);
    let mut kernels = vec![entry(("list", format!("indexing::list<{THREADS}>")))];
    kernels.extend(functions.iter().cloned().map(|own| Entry { has_status: true, ..entry(own) }));
    let mut algorithm = Algorithm::new(name, (&[dtype, DType::U32], dtype), HEADERS, kernels);
    algorithm
        .helpers
        .extend(Operation::sort_pairs(DType::U32, DType::U32).ok().and_then(Operation::algorithm));
    algorithm
}

pub(super) fn copying() -> &'static Algorithm {
    static COPYING: LazyLock<Algorithm> = LazyLock::new(|| {
        with_kernels(
            "scatter".into(),
            DType::U8,
            &[("any", format!("indexing::scatter<{THREADS}>"))],
        )
    });
    &COPYING
}

pub(super) fn adding(dtype: DType) -> &'static Algorithm {
    static FAMILY: Family<1> = Family::new();
    FAMILY.get(0, dtype, || {
        let function = |run| format!("indexing::scatter_add<{dtype}, {run}, {THREADS}, {FAN_IN}>");
        let functions = [("any", function(1)), ("aligned", function(16 / dtype.size()))];
        with_kernels(format!("scatter_add_{dtype}"), dtype, &functions)
    })
}

/// One launch. `indexing.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(super) struct Scatter {
    pub lookup: Lookup,
    pub entries: Outer<3>,
    pub slice: Outer<3>,
    /// The entries in all, and in a line; and the units in a slice, and the bytes in one.
    pub count: usize,
    pub line_len: usize,
    pub slice_len: usize,
    pub unit_bytes: usize,
    /// The sorted indices, of which a bad one is the extent, and each one's place in its line. Both are
    /// 0 if a line is one entry.
    pub keys: usize,
    pub places: usize,
    pub key_bytes: usize,
    /// The sums of groups, level after level from the smallest, and the entries in the largest so far.
    pub sums: usize,
    pub largest: usize,
    /// The entries in each group that this launch adds up, or 1 if it writes the table.
    pub group: usize,
    /// Whether neighbouring threads take neighbouring entries, and not units of a slice.
    pub is_across: usize,
}

#[track_caller]
pub(super) fn launch<'a>(
    call: Call<'_>,
    adds: bool,
    output: &Output<'a>,
    x: &Input<'a>,
    indices: Indices<'a>,
) -> Result<()> {
    let (selection, packed) = check(output, x, indices).map_err(|why| call.refuse(why))?;
    let uses = [selection.table.used, packed.used, selection.indices.used];
    if packed.is_empty() {
        return call.nothing(&uses);
    }
    let (dtype, is_host) = (packed.dtype, call.host().is_some());
    let widest = |bytes| if !adds || (bytes == 16 && !is_host) { bytes } else { dtype.size() };
    let mut scatter = Scatter::new(&selection, &packed, widest).map_err(|why| call.refuse(why))?;
    let sorted = (scatter.line_len > 1).then(|| scatter.sort(call, uses[INDICES])).transpose()?;

    let groups = std::iter::successors(Some(FAN_IN), |group| group.checked_mul(FAN_IN));
    let groups: Dims<_> =
        groups.take_while(|group| adds && *group < scatter.line_len / 2).collect();
    let slices: usize = groups.iter().map(|&group| scatter.count.div_ceil(group)).sum();
    let bytes =
        slices * scatter.slice_len * (scatter.unit_bytes / dtype.size()) * dtype.widened().size();
    // SAFETY: a group's sum is written if a run reaches into it, and is read only by that run.
    let mut sums: Option<GpuBuffer<u8>> =
        (bytes > 0).then(|| unsafe { call.scratch(bytes) }).transpose()?;
    let sums = sums.as_mut().map(BufferUse::write);
    scatter.sums = sums.map_or(0, |sums| sums.as_ptr().expose_provenance());
    let lists = sorted.iter().flatten().map(BufferUse::read);
    let uses: SmallVec<[_; 6]> = uses.into_iter().chain(lists).chain(sums).collect();

    let message = selection.message(if adds { "scatter-add" } else { "scatter" });
    let kernel = if adds && scatter.unit_bytes == 16 { ALIGNED } else { ANY };
    for group in groups.into_iter().chain([1]) {
        let pass = Scatter { group, ..scatter };
        let threads = pass.count.div_ceil(group) * pass.slice_len;
        // SAFETY: a unit of a sum, or of the table, is written by the one thread that has its group or
        // its run, and an index is held to the extent before it is used.
        unsafe {
            match call.host() {
                None => call.launch_with_status(
                    (kernel, threads.div_ceil(THREADS)),
                    pass,
                    &uses,
                    message,
                ),
                Some(host) => {
                    let body = move |block| scatter_cpu::run(&pass, adds.then_some(dtype), block);
                    host.run_with_status(
                        (call.stream, scatter_cpu::blocks(&pass)),
                        &uses,
                        body,
                        message,
                    )
                }
            }?;
        }
        scatter.largest = group;
    }
    Ok(())
}

fn check<'a>(
    output: &Output<'a>,
    x: &Input<'a>,
    indices: Indices<'a>,
) -> Result<(Selection<'a>, Tensor<'a>), String> {
    let dtype = output.0.dtype;
    let table = Tensor::output("the output", output, dtype, output.0.shape())?;
    let selection = Selection::new(table, indices, output)?;
    let shape = &selection.shape;
    let packed = match x.0 {
        // A plain buffer takes the shape, as it does in the gather that this undoes.
        Source::Tensor(view) if view.layout.is_none() && view.len() == shape.iter().product() => {
            Tensor::output("the input", &Output(view), dtype, shape)?
        }
        _ => Tensor::input("the input", x, dtype, output)?.broadcast_to(shape)?,
    };
    selection.table.check_apart(&packed)?;
    selection.table.check_apart(&selection.indices).map(|()| (selection, packed))
}

impl Scatter {
    fn new(
        selection: &Selection<'_>,
        packed: &Tensor<'_>,
        widest: impl Fn(usize) -> usize,
    ) -> Result<Self, String> {
        let (lookup, mut dims) = (selection.lookup(packed), selection.dims(packed));
        let unit_bytes = lookup.widen(&mut dims, packed.dtype.size(), widest);
        let along: Dims<Dim> = dims.drain(selection.along.clone()).collect();
        let (mut slice, lines): (Dims<Dim>, Dims<Dim>) =
            dims.into_iter().partition(|(_, strides)| strides[INDICES] == 0);
        slice.sort_by_key(|(_, strides)| std::cmp::Reverse(strides[PACKED].unsigned_abs()));
        let (entries, slice) =
            (Outer::new(lines.iter().chain(&along).copied())?, Outer::new(slice.into_iter())?);
        let line_len = along.iter().map(|(extent, _)| extent).product();
        let step = |outer: &Outer<3>| outer.strides[0][PACKED].unsigned_abs();
        Ok(Self {
            lookup,
            entries,
            slice,
            count: entries.count(),
            line_len,
            slice_len: slice.count(),
            unit_bytes,
            keys: 0,
            places: 0,
            key_bytes: if u32::try_from(lookup.extent.max(line_len)).is_ok() { 4 } else { 8 },
            sums: 0,
            largest: 1,
            group: 1,
            is_across: (entries.rank > 0 && step(&entries) < step(&slice)).into(),
        })
    }

    /// Enqueues the making of the keys and the places, and returns their memory.
    fn sort(&mut self, call: Call<'_>, indices: BufferUse<'_>) -> Result<[GpuBuffer<u8>; 2]> {
        // SAFETY: the launch below writes all of it.
        let list = || unsafe { call.scratch::<u8>(self.count.saturating_mul(self.key_bytes)) };
        let (mut keys, mut places) = (list()?, list()?);
        let uses = [BufferUse::write(&mut keys), BufferUse::write(&mut places), indices];
        [self.keys, self.places] = [0, 1].map(|list| uses[list].as_ptr().expose_provenance());
        let pass = *self;
        // SAFETY: each entry reads its index, and writes its own element of each list.
        unsafe {
            match call.host() {
                None => call.launch(LIST, pass.count.div_ceil(THREADS), pass, &uses),
                Some(host) => {
                    let blocks = pass.count.div_ceil(scatter_cpu::BLOCK);
                    host.run(call.stream, blocks, &uses, move |block| {
                        scatter_cpu::list(&pass, block)
                    })
                }
            }?;
        }
        let lines = Layout::contiguous(&[self.count / self.line_len, self.line_len])?;
        let dtype = if self.key_bytes == 4 { DType::U32 } else { DType::I64 };
        let [to_keys, to_places] =
            [&mut keys, &mut places].map(|list| Output::from_bytes(list, dtype, &lines));
        let (order, same) = (SortOrder::Ascending, Input::IN_PLACE);
        call.ops.launch_sort_pairs(call.stream, order, to_keys?, to_places?, same, same)?;
        Ok([keys, places])
    }
}
