//! A product with operands in any layout, checked against three plain loops.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, TestRunner};
use simt::GpuBuffer;
use simt_ops::{DType, Input, Layout, Matmul, Output, UnaryOp};

use crate::reference::Value::{self, Float};
use crate::{Bench, scramble};

/// How a batch of matrices lies in its buffer.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Rows,
    Columns,
    /// Rows that are aligned, with gaps between them.
    Padded,
    /// Columns that start at an odd element, and have gaps.
    Odd,
    /// Every other element, backwards.
    Backwards,
}

pub use Form::*;

#[derive(Clone, Debug)]
pub struct Case {
    /// m, n and k.
    pub sizes: [usize; 3],
    /// The batch of `a`, and of `b`.
    pub batches: [[usize; 2]; 2],
    /// Those of `a`, `b` and the output.
    pub forms: [Form; 3],
    /// With a scale, a bias, and the output as a residual.
    pub is_fused: bool,
}

impl Case {
    pub fn new(sizes: [usize; 3], [a, b]: [Form; 2]) -> Self {
        Self { sizes, batches: [[1; 2]; 2], forms: [a, b, Rows], is_fused: false }
    }

    pub fn batched(self, a: [usize; 2], b: [usize; 2]) -> Self {
        Self { batches: [a, b], ..self }
    }

    pub fn fused(self, output: Form) -> Self {
        Self { forms: [self.forms[0], self.forms[1], output], is_fused: true, ..self }
    }
}

/// Small whole numbers, whose sums are exact in any order. NaNs lie between them.
struct Operand {
    layout: Layout,
    values: Vec<f64>,
}

impl Operand {
    fn new([outer, inner]: [usize; 2], [rows, columns]: [usize; 2], form: Form, seed: u64) -> Self {
        let (pitch, height) = (columns.next_multiple_of(8) + 8, rows + 2 - rows % 2 + 1);
        let (len, [down, along], offset) = match form {
            Rows => (rows * columns, [columns as isize, 1], 0),
            Columns => (rows * columns, [1, rows as isize], 0),
            Padded => (rows * pitch, [pitch as isize, 1], 8),
            Odd => (columns * height, [1, height as isize], 1),
            Backwards => (2 * rows * columns, [-2 * columns as isize, -2], 2 * rows * columns),
        };
        let strides = [(inner * len) as isize, len as isize, down, along];
        let layout = Layout::new(&[outer, inner, rows, columns], &strides, offset).unwrap();
        let mut operand = Self { layout, values: vec![f64::NAN; outer * inner * len + 8] };
        for index in 0..outer * inner * rows * columns {
            let (matrix, element) = (index / (rows * columns), index % (rows * columns));
            let at =
                operand.at([matrix / inner, matrix % inner], element / columns, element % columns);
            operand.values[at] = (scramble(seed << 32 | index as u64) % 7) as f64 - 3.0;
        }
        operand
    }

    /// An extent of 1 is broadcast.
    fn at(&self, [outer, inner]: [usize; 2], row: usize, column: usize) -> usize {
        let axes =
            self.layout.shape().iter().zip(self.layout.strides()).zip([outer, inner, row, column]);
        let offset: isize =
            axes.map(|((extent, stride), index)| (index % extent) as isize * stride).sum();
        self.layout.offset().wrapping_add_signed(offset)
    }

    fn upload(&self, bench: &Bench, dtype: DType) -> GpuBuffer<u8> {
        bench.upload(dtype, self.values.iter().map(|&x| Float(x)))
    }
}

/// One operation: what it multiplies into what, and how.
#[derive(Clone, Copy, Debug)]
pub struct Kind(pub DType, pub DType, pub Matmul<'static>, pub UnaryOp);

impl Kind {
    pub fn of(dtype: DType) -> Self {
        Self(dtype, dtype, Matmul::new(), UnaryOp::Copy)
    }

    pub fn operation(self) -> simt_ops::Operation {
        self.2.activation(self.3).operation(self.0, self.1).unwrap()
    }

    /// Launches the case, and returns the whole of the output's buffer with what it should hold.
    pub fn run(self, bench: &Bench, case: &Case) -> [Vec<Value>; 2] {
        let (Self(dtype, out_type, matmul, activation), [m, n, k]) = (self, case.sizes);
        let pick =
            |axis: usize| case.batches.iter().map(|batch| batch[axis]).find(|&extent| extent != 1);
        let batch = [0, 1].map(|axis| pick(axis).unwrap_or(1));
        let a = Operand::new(case.batches[0], [m, k], case.forms[0], 1);
        let b = Operand::new(case.batches[1], [k, n], case.forms[1], 2);
        let (mut out, bias) =
            (Operand::new(batch, [m, n], case.forms[2], 3), Operand::new([1; 2], [1, n], Rows, 4));

        let (on_a, on_b, on_bias) =
            (a.upload(bench, dtype), b.upload(bench, dtype), bias.upload(bench, out_type));
        let mut on_out = out.upload(bench, out_type);
        let mut matmul = matmul.activation(activation);
        if case.is_fused {
            let bias = Input::from_bytes(&on_bias, out_type, &bias.layout).unwrap();
            matmul = matmul.scale(-0.5).bias(bias).residual(Input::IN_PLACE);
        }
        let [left, right] = [(&on_a, &a), (&on_b, &b)]
            .map(|(on, x)| Input::from_bytes(on, dtype, &x.layout).unwrap());
        let output = Output::from_bytes(&mut on_out, out_type, &out.layout).unwrap();
        bench.ops.launch_matmul_with(&bench.stream, matmul, output, left, right).unwrap();

        let activate = |x: f64| if activation == UnaryOp::Relu { x.max(0.0) } else { x };
        for place in (0..batch[0] * batch[1]).map(|index| [index / batch[1], index % batch[1]]) {
            let rows =
                Vec::from_iter((0..m * k).map(|index| a.values[a.at(place, index / k, index % k)]));
            let columns =
                Vec::from_iter((0..n * k).map(|index| b.values[b.at(place, index % k, index / k)]));
            for (i, j) in (0..m * n).map(|index| (index / n, index % n)) {
                let (mut sum, mut along, at) = (0.0, 0, out.at(place, i, j));
                while along < k {
                    sum += rows[i * k + along] * columns[j * k + along];
                    along += 1;
                }
                out.values[at] = match case.is_fused {
                    true => activate(-0.5 * sum + bias.values[j]) + out.values[at],
                    false => activate(sum),
                };
            }
        }
        [
            Bench::download(out_type, &on_out),
            Vec::from_iter(out.values.iter().map(|&x| Float(x).cast(out_type))),
        ]
    }

    #[track_caller]
    pub fn check(self, bench: &Bench, case: &Case) {
        let [got, expected] = self.run(bench, case);
        let is_gap = |value: &Value| matches!(value, Float(x) if x.is_nan());
        let wrong =
            got.iter().zip(&expected).position(|(a, b)| a != b && !(is_gap(a) && is_gap(b)));
        if let Some(at) = wrong {
            panic!(
                "{}: element {at} is {:?}, not {:?}, in {case:?}",
                self.operation(),
                got[at],
                expected[at]
            );
        }
    }
}

/// Cases that reach each kernel but the tiles, with ragged edges and with k split.
pub fn skinny_cases() -> Vec<Case> {
    vec![
        Case::new([1, 7, 1048], [Rows, Columns]).fused(Rows),
        Case::new([1, 2, 16400], [Rows, Columns]),
        Case::new([13, 37, 200], [Padded, Columns]).fused(Odd),
        Case::new([2, 3, 4104], [Rows, Columns]).batched([2, 1], [2, 1]),
        Case::new([3, 136, 531], [Backwards, Rows]).fused(Rows),
        Case::new([67, 1, 5], [Odd, Rows]).batched([2, 3], [1, 3]),
        Case::new([3, 9, 0], [Rows, Rows]).fused(Rows),
    ]
}

/// A case for the small tile in a layout, with ragged edges and with k split.
pub fn small_tile_case(forms: [Form; 2]) -> Case {
    Case::new([24, 72, 1048], forms).fused(Padded)
}

/// A case for the large tile in a layout, which needs one for each multiprocessor.
pub fn large_tile_case(bench: &Bench, forms: [Form; 2]) -> Case {
    let batch = [1, (bench.gpu.properties().multiprocessors as usize).div_ceil(2)];
    Case::new([136, 120, 104], forms).batched(batch, batch).fused(Rows)
}

pub const LAYOUTS: [[Form; 2]; 4] =
    [[Rows, Columns], [Rows, Rows], [Columns, Columns], [Columns, Rows]];

/// Random sizes, batches and layouts.
pub fn for_random_cases(count: u32, forms: &'static [Form], check: impl Fn(&Case)) {
    let size = || prop_oneof![0..4_usize, select(&[8, 16, 17, 24, 31, 64, 67][..]), 1..80_usize];
    let batch = || select(&[[1, 1], [1, 1], [1, 3], [2, 1], [2, 3]][..]);
    let parts = (
        [size(), size(), size()],
        [batch(), batch()],
        [select(forms), select(forms), select(forms)],
        any::<bool>(),
    );
    let cases = parts.prop_map(|(sizes, batches, forms, is_fused)| Case {
        sizes,
        batches,
        forms,
        is_fused,
    });
    let config = Config {
        cases: count,
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&cases, |case| {
        check(&case);
        Ok(())
    });
    outcome.unwrap();
}
