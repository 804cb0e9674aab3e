//! Stable sorts and top-k: the calls and their checks.

mod cpu;
mod steps;

use simt::{BufferUse, GpuStream, Result};
use smallvec::SmallVec;

use super::chain::with_chain;
use super::rows::Rows;
use super::{COMMON, check_holds, check_index_type};
use crate::algorithm::{Algorithm, Family, Header};
use crate::call::Call;
use crate::plan::Tensor;
use crate::{DType, Input, OpLauncher, Operation, Output};
use steps::Sorting;

/// Which keys come first in a [sort](OpLauncher::launch_sort) or a [top-k](OpLauncher::launch_top_k).
///
/// -0 is less than +0. All NaNs are equal, and greater than infinity. Equal keys keep their order in
/// both directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SortOrder {
    /// The smallest.
    #[doc(alias = "smallest")]
    Ascending,
    /// The largest.
    #[doc(alias = "largest")]
    Descending,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Keys,
    Pairs,
    Argsort,
    TopK,
}

/// `values` is the type of the values or the indices. With neither, it is that of the keys.
fn algorithm(kind: Kind, keys: DType, values: DType) -> &'static Algorithm {
    const TYPES: usize = DType::ALL.len();
    const HEADERS: &[Header] = &[
        COMMON,
        ("ops/sort_keys.h", include_str!("keys.h")),
        ("ops/bitonic.h", include_str!("bitonic.h")),
        ("ops/radix.h", include_str!("radix.h")),
    ];
    static FAMILY: Family<{ 4 * TYPES }> = Family::new();
    FAMILY.get(kind as usize * TYPES + values as usize, keys, || {
        let (name, inputs, output) = match kind {
            Kind::Keys => (format!("sort_{keys}"), &[keys][..], keys),
            Kind::Pairs => (format!("sort_pairs_{keys}_{values}"), &[keys, values][..], keys),
            Kind::Argsort => (format!("argsort_{keys}_{values}"), &[keys][..], values),
            Kind::TopK => (format!("top_k_{keys}_{values}"), &[keys][..], keys),
        };
        let value_size = if kind == Kind::Keys { 0 } else { values.size() };
        let kernels = steps::kernels(keys, value_size);
        with_chain(Algorithm::new(name, (inputs, output), HEADERS, kernels))
    })
}

impl Operation {
    /// Returns what [`launch_sort`](OpLauncher::launch_sort) runs.
    pub fn sort(keys: DType) -> Result<Self> {
        Ok(algorithm(Kind::Keys, keys, keys).into())
    }

    /// Returns what [`launch_sort_pairs`](OpLauncher::launch_sort_pairs) runs.
    pub fn sort_pairs(keys: DType, values: DType) -> Result<Self> {
        Ok(algorithm(Kind::Pairs, keys, values).into())
    }

    /// Returns what [`launch_argsort`](OpLauncher::launch_argsort) runs.
    ///
    /// # Errors
    ///
    /// Unless the indices are i32, u32 or i64.
    pub fn argsort(keys: DType, indices: DType) -> Result<Self> {
        check_index_type("argsort", indices)
            .map(|()| algorithm(Kind::Argsort, keys, indices).into())
    }

    /// Returns what [`launch_top_k`](OpLauncher::launch_top_k) runs.
    ///
    /// # Errors
    ///
    /// Unless the indices are i32, u32 or i64.
    pub fn top_k(keys: DType, indices: DType) -> Result<Self> {
        check_index_type("top_k", indices).map(|()| algorithm(Kind::TopK, keys, indices).into())
    }
}

/// A call's operands, before they are checked.
struct Request<'a> {
    order: SortOrder,
    keys: Input<'a>,
    values: Option<Input<'a>>,
    /// The keys, and the values or the indices. There is at least one.
    outputs: [Option<Output<'a>>; 2],
    k: Option<usize>,
}

impl OpLauncher {
    /// Sorts each row of `keys`, along its last axis. The output has its shape, and may be the same
    /// elements. To sort along another axis, [transpose](crate::Layout::transpose) both.
    ///
    /// ```
    /// # use simt_ops::{Input, OpLauncher, SortOrder};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let mut keys = gpu.buffer_from_slice(&[3, -1, 2])?;
    /// ops.launch_sort(&stream, SortOrder::Ascending, &mut keys, Input::IN_PLACE)?;
    /// assert_eq!(keys.to_vec()?, [-1, 2, 3]);
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if `keys` has no axis.
    #[doc(alias("radix_sort", "segmented_sort", "DeviceRadixSort"))]
    pub fn launch_sort<'a>(
        &self,
        stream: &GpuStream,
        order: SortOrder,
        output: impl Into<Output<'a>>,
        keys: impl Into<Input<'a>>,
    ) -> Result<()> {
        let (keys, outputs) = (keys.into(), [Some(output.into()), None]);
        self.sort(stream, Kind::Keys, Request { order, keys, values: None, outputs, k: None })
    }

    /// As [`launch_sort`](Self::launch_sort), and each value moves with its key. The values have any
    /// type, and are broadcast to the keys' shape. For each input, [`Input::IN_PLACE`] stands for
    /// its own output.
    #[doc(alias("sort_by_key", "stable_sort"))]
    pub fn launch_sort_pairs<'a>(
        &self,
        stream: &GpuStream,
        order: SortOrder,
        sorted_keys: impl Into<Output<'a>>,
        sorted_values: impl Into<Output<'a>>,
        keys: impl Into<Input<'a>>,
        values: impl Into<Input<'a>>,
    ) -> Result<()> {
        let (keys, values) = (keys.into(), Some(values.into()));
        let outputs = [Some(sorted_keys.into()), Some(sorted_values.into())];
        self.sort(stream, Kind::Pairs, Request { order, keys, values, outputs, k: None })
    }

    /// Writes the index in its row of each key that [`launch_sort`](Self::launch_sort) would write,
    /// as an i32, a u32 or an i64.
    pub fn launch_argsort<'a>(
        &self,
        stream: &GpuStream,
        order: SortOrder,
        indices: impl Into<Output<'a>>,
        keys: impl Into<Input<'a>>,
    ) -> Result<()> {
        let (keys, outputs) = (keys.into(), [None, Some(indices.into())]);
        self.sort(stream, Kind::Argsort, Request { order, keys, values: None, outputs, k: None })
    }

    /// Writes the first `k` elements of each sorted row of `x`, and their indices in the row as
    /// i32, u32 or i64. Of equal elements, the one with the lower index comes first. Both outputs
    /// have the shape of `x`, with `k` as the last extent.
    ///
    /// ```
    /// # use simt_ops::{OpLauncher, SortOrder};
    /// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
    /// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
    /// let logits = gpu.buffer_from_slice(&[0.5f32, 2.0, -1.0, 0.5])?;
    /// let (mut largest, mut tokens) = (gpu.zeroed::<f32>(2)?, gpu.zeroed::<u32>(2)?);
    /// ops.launch_top_k(&stream, SortOrder::Descending, &mut largest, &mut tokens, &logits, 2)?;
    /// assert_eq!((largest.to_vec()?, tokens.to_vec()?), (vec![2.0, 0.5], vec![1, 0]));
    /// # Ok::<(), simt::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Also if a row has fewer than `k` elements.
    #[doc(alias("topk", "partial_sort"))]
    pub fn launch_top_k<'a>(
        &self,
        stream: &GpuStream,
        order: SortOrder,
        output: impl Into<Output<'a>>,
        indices: impl Into<Output<'a>>,
        x: impl Into<Input<'a>>,
        k: usize,
    ) -> Result<()> {
        let (keys, outputs) = (x.into(), [Some(output.into()), Some(indices.into())]);
        self.sort(stream, Kind::TopK, Request { order, keys, values: None, outputs, k: Some(k) })
    }

    fn sort(&self, stream: &GpuStream, kind: Kind, request: Request<'_>) -> Result<()> {
        let [first, last] = request.ends();
        let algorithm = algorithm(kind, request.keys.dtype(first), last.0.dtype);
        let call = Call { ops: self, stream, algorithm };
        let (sorting, uses) = request.check(kind).map_err(|why| call.refuse(why))?;
        if sorting.rows == 0 || sorting.keep == 0 {
            return call.nothing(&uses);
        }
        // SAFETY: these are the checked operands, and the types that the algorithm was chosen by.
        unsafe { sorting.launch(call, &uses) }
    }
}

impl<'a> Request<'a> {
    /// Returns the first and the last output, which may be the same.
    fn ends(&self) -> [&Output<'a>; 2] {
        let mut outputs = self.outputs.iter().flatten();
        let first = outputs.next().expect("every call has an output");
        [first, outputs.next().unwrap_or(first)]
    }

    fn check(&self, kind: Kind) -> Result<(Sorting, SmallVec<[BufferUse<'a>; 4]>), String> {
        let names = match kind {
            Kind::Pairs => ["the key input", "the key output", "the value output"],
            _ => ["the input", "the output", "the index output"],
        };
        let [first, last] = self.ends();
        let keys = Tensor::input(names[0], &self.keys, self.keys.dtype(first), first)?;
        let Some(axis) = keys.shape.len().checked_sub(1) else {
            return Err(format!("{} has no axis to sort along", names[0]));
        };
        let (len, mut shape) = (keys.shape[axis], keys.shape.clone());
        shape[axis] = self.k.unwrap_or(len);
        if shape[axis] > len {
            return Err(format!("k is {}, and a row has only {len} elements", shape[axis]));
        }
        if matches!(kind, Kind::Argsort | Kind::TopK) {
            check_holds(names[2], last.0.dtype, len.saturating_sub(1))?;
        }
        let dtypes = [keys.dtype, last.0.dtype];
        let values = self.values.map(|values| {
            Tensor::input("the value input", &values, dtypes[1], last)?.broadcast_to(&keys.shape)
        });
        let output = |side: usize| {
            let check = |output| Tensor::output(names[side + 1], output, dtypes[side], &shape);
            self.outputs[side].as_ref().map(check).transpose()
        };
        let rows = if keys.is_empty() { 0 } else { shape[..axis].iter().product() };
        let (from, to) = ([Some(keys), values.transpose()?], [output(0)?, output(1)?]);
        for side in 0..2 {
            let Some(output) = &to[side] else { continue };
            from[side].iter().try_for_each(|own| output.check_apart_or_same(own))?;
            let mut others = from[1 - side].iter().chain(&to[1 - side]);
            others.try_for_each(|other| output.check_apart(other))?;
        }
        let rows_of = |tensor: &Option<Tensor<'_>>| {
            tensor.as_ref().map_or(Ok(Rows::NONE), |tensor| Rows::of(tensor, Some(axis)))
        };
        let sorting = Sorting {
            from: [rows_of(&from[0])?, rows_of(&from[1])?],
            to: [rows_of(&to[0])?, rows_of(&to[1])?],
            rows,
            len,
            keep: shape[axis],
            is_descending: (self.order == SortOrder::Descending).into(),
        };
        Ok((sorting, to.iter().chain(&from).flatten().map(|tensor| tensor.used).collect()))
    }
}
