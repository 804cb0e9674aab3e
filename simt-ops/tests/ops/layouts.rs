//! Random views against `ndarray`, and the layouts that each kernel is written for.

use ndarray::{ArrayD, ArrayViewMutD, Axis, IxDyn, Slice, Zip, s};
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use simt::{ComputeApi, GpuBuffer};
use simt_ops::{BinaryOp, DType, Fusion, Input, Layout, Operation, Output, ReduceOp};

use crate::reference::Value;
use crate::{BENCH, Bench, in_parallel, scramble, shaped};

const MAX_RANK: usize = 5;
const MAX_LEN: usize = 12_000;

/// How a view is cut from a larger array.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// Axes lie in memory in the order of these keys.
    pub order: [u8; MAX_RANK],
    /// For each axis: the elements skipped between neighbours, and whether it runs backwards.
    pub skips: [(usize, bool); MAX_RANK],
    /// Whether each axis has an extent of 1, to be broadcast.
    pub is_flat: [bool; MAX_RANK],
    /// The unused elements before the array, and after each of its rows.
    pub offset: usize,
    pub padding: usize,
}

/// Some memory, and a view of it.
struct Tensor {
    memory: Vec<i128>,
    shape: Vec<usize>,
    cut: Cut,
}

impl Tensor {
    fn new(shape: &[usize], cut: &Cut, seed: u64) -> Self {
        let shape =
            shape.iter().zip(cut.is_flat).map(|(&len, is_flat)| if is_flat { 1 } else { len });
        let mut tensor = Self { memory: Vec::new(), shape: shape.collect(), cut: cut.clone() };
        let len = cut.offset + tensor.outline().1.iter().product::<usize>();
        tensor.memory =
            (0..len as u64).map(|i| (scramble(i + (seed << 32)) % 127).into()).collect();
        tensor
    }

    /// The axes in their order in memory, and the shape of the larger array.
    fn outline(&self) -> (Vec<usize>, Vec<usize>) {
        let mut axes = Vec::from_iter(0..self.shape.len());
        axes.sort_by_key(|&axis| self.cut.order[axis]);
        let mut whole: Vec<_> =
            axes.iter().map(|&a| self.shape[a] * (self.cut.skips[a].0 + 1)).collect();
        whole.last_mut().into_iter().for_each(|row| *row += self.cut.padding);
        (axes, whole)
    }

    fn view(&mut self) -> ArrayViewMutD<'_, i128> {
        let (axes, whole) = self.outline();
        let array = ArrayViewMutD::from_shape(IxDyn(&whole), &mut self.memory[self.cut.offset..]);
        let places = (0..axes.len()).map(|axis| axes.iter().position(|&a| a == axis).unwrap());
        let mut view = array.unwrap().permuted_axes(Vec::from_iter(places));
        for (axis, (&len, (skip, is_backwards))) in
            self.shape.iter().zip(self.cut.skips).enumerate()
        {
            view.slice_axis_inplace(
                Axis(axis),
                Slice::from(..len * (skip + 1)).step_by(skip as isize + 1),
            );
            if is_backwards {
                view.invert_axis(Axis(axis));
            }
        }
        view
    }

    fn upload(&mut self, bench: &Bench, dtype: DType) -> (GpuBuffer<u8>, Layout) {
        let buffer = bench.upload(dtype, self.memory.iter().map(|&x| Value::of(dtype, x)));
        let start = self.memory.as_ptr().addr();
        let view = self.view();
        let offset =
            if view.is_empty() { 0 } else { (view.as_ptr().addr() - start) / size_of::<i128>() };
        (buffer, Layout::new(view.shape(), view.strides(), offset).unwrap())
    }

    /// Checks the whole buffer, so that a write outside the view shows too.
    fn assert_is(&self, operation: Operation, buffer: &GpuBuffer<u8>) {
        let dtype = operation.output_type();
        for (index, (got, &wanted)) in
            Bench::download(dtype, buffer).into_iter().zip(&self.memory).enumerate()
        {
            assert_eq!(got, Value::of(dtype, wanted), "{operation} of {:?} at {index}", self.shape);
        }
    }
}

/// Checks an operation that computes `a - b`.
pub fn check_difference(bench: &Bench, operation: Operation, shape: &[usize], cuts: &[Cut; 3]) {
    let mut out = Tensor::new(shape, &Cut { is_flat: [false; _], ..cuts[0].clone() }, 0);
    let [mut a, mut b] = [1, 2].map(|i| Tensor::new(shape, &cuts[i], i as u64));
    let typed = [&mut a, &mut b].into_iter().zip(operation.input_types());
    let inputs: Vec<_> = typed.map(|(tensor, dtype)| tensor.upload(bench, dtype)).collect();
    let (mut buffer, layout) = out.upload(bench, operation.output_type());
    bench.launch(operation, (&mut buffer, &layout), &inputs);
    let (a, b) = (a.view(), b.view());
    let zipped = Zip::from(out.view()).and_broadcast(&a).and_broadcast(&b);
    zipped.for_each(|out, a, b| *out = a - b);
    out.assert_is(operation, &buffer);
}

/// Checks a reduction along the axes where the first cut is flat.
pub fn check_reduction(
    bench: &Bench,
    op: ReduceOp,
    [from, to]: [DType; 2],
    shape: &[usize],
    cuts: &[Cut; 3],
) {
    let operation = Operation::reduce(op, from, to).unwrap();
    let mut out = Tensor::new(shape, &cuts[0], 0);
    let mut x = Tensor::new(shape, &Cut { is_flat: [false; _], ..cuts[1].clone() }, 1);
    if op != ReduceOp::Sum && x.view().is_empty() {
        return;
    }
    let (mut buffer, layout) = out.upload(bench, to);
    bench.launch(operation, (&mut buffer, &layout), &[x.upload(bench, from)]);
    let mut folded: ArrayD<i128> = x.view().to_owned();
    for axis in (0..shape.len()).filter(|&axis| cuts[0].is_flat[axis]).map(Axis) {
        folded = match op {
            ReduceOp::Sum => folded.sum_axis(axis),
            ReduceOp::Min => folded.fold_axis(axis, i128::MAX, |a, b| *a.min(b)),
            _ => folded.fold_axis(axis, i128::MIN, |a, b| *a.max(b)),
        }
        .insert_axis(axis);
    }
    out.view().assign(&folded);
    out.assert_is(operation, &buffer);
}

/// Half the cases are tidy, since the fastest kernels take only those.
fn cases() -> impl Strategy<Value = (Vec<usize>, [Cut; 3])> {
    use prop::array::{uniform3, uniform5};
    use prop::sample::select;
    let extents = [
        &[0, 1, 2, 2, 3, 3, 4, 5, 7, 16, 17, 31, 33, 48, 70, 141][..],
        &[1, 2, 16, 16, 32, 48, 144],
    ];
    any::<bool>().prop_flat_map(move |is_tidy| {
        let odd = |most: usize| {
            if is_tidy { vec![0] } else { (0..=most).chain(vec![0; most + 2]).collect() }
        };
        let skips = uniform5((select(odd(2)), select(odd(1)).prop_map(|back| back == 1)));
        let order = uniform5(select(vec![0, 0, 0, 1, 2]));
        let cut =
            (order, skips, uniform5(prop::bool::weighted(0.3)), select(odd(17)), select(odd(3)))
                .prop_map(|(order, skips, is_flat, offset, padding)| Cut {
                    order,
                    skips,
                    is_flat,
                    offset,
                    padding,
                });
        let shape = prop::collection::vec(select(extents[usize::from(is_tidy)]), 0..=MAX_RANK);
        let shape = shape.prop_map(|mut shape| {
            while shape.iter().map(|&len| len.max(1)).product::<usize>() > MAX_LEN {
                shape.pop();
            }
            shape
        });
        (shape, uniform3(cut))
    })
}

pub fn for_random_cases(count: u32, check: impl Fn(&[usize], &[Cut; 3])) {
    let config = Config {
        cases: count,
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&cases(), |(shape, cuts)| {
        check(&shape, &cuts);
        Ok(())
    });
    outcome.unwrap();
}

/// Layouts that between them reach each kernel of 32 bits, and each path within those.
pub fn chosen_cases() -> Vec<(Vec<usize>, [Cut; 3])> {
    let plain = Cut::default;
    let ordered = |order| Cut { order, ..plain() };
    let swapped = || ordered([1, 0, 2, 3, 4]);
    let flat = |axis| Cut { is_flat: std::array::from_fn(|a| a == axis), ..plain() };
    let shifted = |offset, cut| Cut { offset, ..cut };
    let padded = |padding, cut| Cut { padding, ..cut };
    let stepped = |skip, is_backwards| Cut { skips: [(skip, is_backwards); _], ..plain() };
    vec![
        (vec![9001], [plain(), plain(), plain()]),
        (vec![3], [shifted(1, plain()), shifted(2, plain()), plain()]),
        (vec![9001], [shifted(3, plain()), shifted(3, plain()), shifted(6, plain())]),
        (vec![48, 160], [flat(1), plain(), flat(0)]),
        (vec![48, 160], [flat(0), plain(), flat(1)]),
        (vec![37, 131], [padded(2, flat(0)), plain(), flat(1)]),
        (vec![37, 131], [padded(1, flat(1)), plain(), flat(0)]),
        (vec![144, 160], [plain(), swapped(), plain()]),
        (vec![144, 160], [plain(), swapped(), swapped()]),
        (vec![131, 257], [shifted(5, plain()), swapped(), flat(0)]),
        (vec![41, 50, 3], [plain(), swapped(), flat(1)]),
        (vec![3, 2999], [flat(0), swapped(), flat(0)]),
        (vec![2999, 3], [flat(0), plain(), swapped()]),
        (vec![5, 7, 3, 9, 11], [flat(2), ordered([4, 3, 2, 1, 0]), ordered([2, 0, 4, 1, 3])]),
        (vec![19, 23, 29], [padded(1, plain()), ordered([2, 1, 0, 3, 4]), plain()]),
        // Whole tiles with ragged ones beside them, taken along x and along y first.
        (vec![133, 301], [shifted(3, plain()), shifted(1, swapped()), swapped()]),
        (vec![33, 531], [plain(), plain(), shifted(7, swapped())]),
        (vec![17, 3, 19, 31], [plain(), ordered([3, 2, 1, 0, 4]), plain()]),
        // Short rows that take turns.
        (vec![5, 7, 9, 16], [plain(), ordered([2, 1, 0, 3, 4]), plain()]),
        // These are long enough for the interleaved kernel.
        (vec![4500, 3], [plain(), plain(), flat(0)]),
        (vec![4099, 17], [shifted(5, plain()), swapped(), flat(1)]),
        (vec![2, 4101, 3], [shifted(1, plain()), ordered([0, 2, 1, 3, 4]), shifted(1, plain())]),
        (vec![2, 3, 4101], [padded(2, plain()), ordered([0, 2, 1, 3, 4]), flat(2)]),
        (vec![4103], [shifted(7, plain()), stepped(0, true), stepped(1, false)]),
    ]
}

/// `a - b`, where the three operands have three widths.
pub fn mixed_difference() -> Operation {
    let fusion = Fusion::new();
    let (a, b) = (fusion.input(DType::U8), fusion.input(DType::I64));
    Operation::fused(a.cast(DType::F16) - b.cast(DType::F16)).unwrap()
}

#[test]
fn elementwise_views_agree_with_ndarray() {
    let dtypes = [DType::U8, DType::BF16, DType::F32, DType::I64];
    let mut operations =
        Vec::from(dtypes.map(|dtype| Operation::binary(BinaryOp::Sub, dtype).unwrap()));
    operations.push(mixed_difference());
    in_parallel(&operations, |operation| {
        let bench = Bench::fresh();
        let check =
            |shape: &[usize], cuts: &[Cut; 3]| check_difference(&bench, operation, shape, cuts);
        chosen_cases().iter().for_each(|(shape, cuts)| check(shape, cuts));
        for variant in ["flat", "strided", "strided_unaligned", "tiled", "tiled_unaligned"] {
            assert_eq!(bench.has_used(variant), bench.gpu.api() != ComputeApi::Cpu, "{variant}");
        }
        let is_small = operation.input_types().all(|dtype| dtype.size() <= 2);
        assert_eq!(bench.has_used("interleaved"), is_small && bench.gpu.api() != ComputeApi::Cpu);
        for_random_cases(100, check);
    });
}

#[test]
fn reductions_of_views_agree_with_ndarray() {
    let reductions = [
        (ReduceOp::Sum, [DType::U8, DType::I64]),
        (ReduceOp::Sum, [DType::U8, DType::U8]),
        (ReduceOp::Sum, [DType::F32, DType::F32]),
        (ReduceOp::Max, [DType::F16, DType::F16]),
        (ReduceOp::Min, [DType::F64, DType::I32]),
    ];
    in_parallel(&reductions, |(op, dtypes)| {
        let check =
            |shape: &[usize], cuts: &[Cut; 3]| check_reduction(&BENCH, op, dtypes, shape, cuts);
        chosen_cases().iter().for_each(|(shape, cuts)| check(shape, cuts));
        for_random_cases(100, check);
    });
}

#[test]
fn layouts_are_cut_as_ndarray_cuts_them() -> simt::Result<()> {
    let array = ndarray::Array3::<u8>::zeros((4, 5, 6));
    let view = array.slice(s![.., 1..4, 2..]).permuted_axes([2, 0, 1]).reversed_axes();
    let layout = shaped(&[4, 5, 6])
        .narrow(1, 1..4)?
        .narrow(2, 2..6)?
        .permute(&[2, 0, 1])?
        .transpose(0, 2)?;
    let offset = view.as_ptr().addr() - array.as_ptr().addr();
    assert_eq!(
        (layout.shape(), layout.strides(), layout.offset()),
        (view.shape(), view.strides(), offset)
    );
    assert!(!layout.is_contiguous() && shaped(&[4, 5]).narrow(0, 1..3)?.is_contiguous());
    assert_eq!((shaped(&[]).len(), shaped(&[3, 0]).len()), (1, 0));
    Ok(())
}

#[test]
fn a_plain_output_takes_the_shape_of_the_inputs() -> simt::Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, column) = (gpu.buffer_from_slice(&[1, 2, 3])?, shaped(&[2, 1]));
    let mut y = gpu.zeroed::<i32>(6)?;
    ops.launch_binary(stream, BinaryOp::Mul, &mut y, Input::new(&x, &column), &x)?;
    assert_eq!(y.to_vec()?, [1, 2, 3, 2, 4, 6]);
    ops.launch_binary(stream, BinaryOp::Add, &mut y, Input::IN_PLACE, x.slice(2..)?)?;
    assert_eq!(y.to_vec()?, [4, 5, 6, 5, 7, 9]);
    let rows = shaped(&[2, 3]);
    let fusion = Fusion::new();
    let [a, b] = fusion.inputs(DType::I32);
    let copy = y.to_vec().and_then(|values| gpu.buffer_from_slice(&values))?;
    ops.launch(
        stream,
        Operation::fused(a + b)?,
        &mut y,
        &[Input::IN_PLACE, Input::new(&copy, &rows)],
    )?;
    assert_eq!(y.to_vec()?, [8, 10, 12, 10, 14, 18]);
    Ok(())
}

#[test]
fn many_dimensions_work_if_eight_are_left_after_merging() -> simt::Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let x = gpu.buffer_from_slice(&Vec::from_iter(0..1_u32 << 12))?;
    let (mut y, cube) = (gpu.zeroed::<u32>(1 << 12)?, shaped(&[2; 12]));
    let reversed = cube.permute(&[0, 1, 2, 3, 4, 11, 10, 9, 8, 7, 6, 5])?;
    ops.launch_cast(stream, Output::new(&mut y, &cube), Input::new(&x, &reversed))?;
    let expected = (0..1_u32 << 12).map(|i| i & !127 | (i << 25).reverse_bits());
    assert_eq!(y.to_vec()?, Vec::from_iter(expected));

    let reversed = cube.permute(&[0, 1, 2, 3, 11, 10, 9, 8, 7, 6, 5, 4])?;
    let error = ops.launch_cast(stream, &mut y, Input::new(&x, &reversed)).unwrap_err().to_string();
    assert!(error.ends_with("9 dimensions that cannot be merged, and the limit is 8"), "{error}");
    Ok(())
}
