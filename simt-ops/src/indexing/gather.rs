//! Gathers, which copy units of up to 16 bytes whatever the type.

use std::ops::Range;
use std::sync::LazyLock;

use simt::{KernelParam, Result};

use super::Indices;
use super::lookup::{HEADERS, INDICES, Lookup, PACKED, Selection, TABLE};
use crate::algorithm::{Algorithm, Entry};
use crate::call::Call;
use crate::plan::{Outer, Tensor};
use crate::{DType, Input, Output};

const THREADS: usize = 256;
/// The units that each thread has in flight.
const UNITS: usize = 4;
/// The units that a block of the CPU copies.
const CPU_BLOCK: usize = 1 << 14;

pub(super) fn algorithm() -> &'static Algorithm {
    static GATHER: LazyLock<Algorithm> = LazyLock::new(|| {
        let function = format!("indexing::gather<{THREADS}, {UNITS}>");
        let entry =
            Entry { has_status: true, ..Entry::new("any", THREADS, "indexing::Gather", function) };
        Algorithm::new("gather".into(), (&[DType::U8, DType::U32], DType::U8), HEADERS, vec![entry])
    });
    &GATHER
}

/// `indexing.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
struct Gather {
    lookup: Lookup,
    units: Outer<3>,
    count: usize,
    unit_bytes: usize,
}

#[track_caller]
pub(super) fn launch<'a>(
    call: Call<'_>,
    output: &Output<'a>,
    x: &Input<'a>,
    indices: Indices<'a>,
) -> Result<()> {
    let dtype = output.0.dtype;
    let check = || {
        let selection =
            Selection::new(Tensor::input("the input", x, dtype, output)?, indices, output)?;
        let packed = Tensor::output("the output", output, dtype, &selection.shape)?;
        packed.check_apart(&selection.table)?;
        packed.check_apart(&selection.indices).map(|()| (selection, packed))
    };
    let (selection, packed) = check().map_err(|why| call.refuse(why))?;
    let uses = [selection.table.used, packed.used, selection.indices.used];
    if packed.is_empty() {
        return call.nothing(&uses);
    }
    let (lookup, mut dims) = (selection.lookup(&packed), selection.dims(&packed));
    dims.sort_by_key(|(_, strides)| std::cmp::Reverse(strides[PACKED].unsigned_abs()));
    let unit_bytes = lookup.widen(&mut dims, dtype.size(), |widest| widest);
    let units = Outer::new(dims.into_iter()).map_err(|why| call.refuse(why))?;
    let (count, message) = (units.count(), selection.message("gather"));
    let gather = Gather { lookup, units, count, unit_bytes };
    // SAFETY: each unit of the output is written once, from within the table or with zeros.
    unsafe {
        let Some(host) = call.host() else {
            return call.launch_with_status(
                (0, count.div_ceil(THREADS * UNITS)),
                gather,
                &uses,
                message,
            );
        };
        let body = move |block: usize| {
            let range = block * CPU_BLOCK..count.min((block + 1) * CPU_BLOCK);
            match unit_bytes {
                1 => gather.run::<1>(range),
                2 => gather.run::<2>(range),
                4 => gather.run::<4>(range),
                8 => gather.run::<8>(range),
                _ => gather.run::<16>(range),
            }
        };
        host.run_with_status((call.stream, count.div_ceil(CPU_BLOCK)), &uses, body, message)
    }
}

impl Gather {
    /// Copies some units on the CPU, and returns the code of the first bad index.
    ///
    /// # Safety
    ///
    /// They must have `BYTES` bytes, and be this block's own.
    unsafe fn run<const BYTES: usize>(&self, mut range: Range<usize>) -> Option<u64> {
        let (lookup, mut failure) = (&self.lookup, None);
        let (extent, strides) = (self.units.extents[0], self.units.strides[0]);
        while !range.is_empty() {
            let first = self.units.offsets(range.start);
            let len = range.len().min(extent - range.start % extent);
            for along in 0..len as isize {
                let offset = |tensor: usize| first[tensor] + along * strides[tensor];
                // SAFETY: the offsets are a unit's, and the index has been held to the extent.
                unsafe {
                    let unit = match lookup.index(offset(INDICES)) {
                        Ok(index) => {
                            lookup.in_table(index, offset(TABLE)).cast::<[u8; BYTES]>().read()
                        }
                        Err(code) => {
                            failure.get_or_insert(code);
                            [0; BYTES]
                        }
                    };
                    lookup.at(PACKED, offset(PACKED)).cast::<[u8; BYTES]>().write(unit);
                }
            }
            range.start += len;
        }
        failure
    }
}
