//! A product with operands in any layout, checked against three plain loops.

use std::sync::OnceLock;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, TestRunner};
use simt::GpuBuffer;
use simt_ops::{DType, Input, Layout, Matmul, Output, UnaryOp};

use crate::reference::Value::Float;
use crate::{Bench, in_parallel, scramble};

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

    /// Returns the output's batch.
    fn batch(&self) -> [usize; 2] {
        let [a, b] = self.batches;
        [0, 1].map(|axis| if a[axis] == 1 { b[axis] } else { a[axis] })
    }

    /// Returns `a`, `b` and the bias. Their numbers are the same in any form.
    fn inputs(&self) -> [Operand; 3] {
        let [m, n, k] = self.sizes;
        [
            Operand::new(self.batches[0], [m, k], self.forms[0], 1),
            Operand::new(self.batches[1], [k, n], self.forms[1], 2),
            Operand::new([1; 2], [1, n], Rows, 4),
        ]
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
        let mut seed = seed << 32;
        for (matrix, row) in rows_of([outer, inner], rows) {
            let (at, values) = (operand.start(matrix, row), &mut operand.values[..]);
            for column in 0..columns as isize {
                values[(at + column * along) as usize] = (scramble(seed) % 7) as f64 - 3.0;
                seed += 1;
            }
        }
        operand
    }

    /// Returns where a row starts. An extent of 1 is broadcast.
    fn start(&self, [outer, inner]: [usize; 2], row: usize) -> isize {
        let axes = self.layout.shape().iter().zip(self.layout.strides()).zip([outer, inner, row]);
        let offsets = axes.map(|((&extent, stride), at)| (at % extent.max(1)) as isize * stride);
        self.layout.offset() as isize + offsets.sum::<isize>()
    }

    fn upload(&self, bench: &Bench, dtype: DType) -> GpuBuffer<u8> {
        bench.upload(dtype, self.values.iter().map(|&x| Float(x)))
    }
}

/// Returns each matrix of a batch with each of its rows.
fn rows_of([outer, inner]: [usize; 2], rows: usize) -> impl Iterator<Item = ([usize; 2], usize)> {
    (0..outer * inner * rows).map(move |at| ([at / rows / inner, at / rows % inner], at % rows))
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

    /// Launches the case on a buffer that holds its output, and returns the whole of that.
    fn launch(self, bench: &Bench, case: &Case, (out, bytes): (&Layout, &[u8])) -> GpuBuffer<u8> {
        let (Self(dtype, out_type, matmul, activation), [a, b, bias]) = (self, case.inputs());
        let (on_a, on_b, on_bias) =
            (a.upload(bench, dtype), b.upload(bench, dtype), bias.upload(bench, out_type));
        let mut on_out = bench.gpu.buffer_from_slice(bytes).unwrap();
        let mut matmul = matmul.activation(activation);
        if case.is_fused {
            let bias = Input::from_bytes(&on_bias, out_type, &bias.layout).unwrap();
            matmul = matmul.scale(-0.5).bias(bias).residual(Input::IN_PLACE);
        }
        let [left, right] = [(&on_a, &a), (&on_b, &b)]
            .map(|(on, x)| Input::from_bytes(on, dtype, &x.layout).unwrap());
        let output = Output::from_bytes(&mut on_out, out_type, out).unwrap();
        bench.ops.launch_matmul_with(&bench.stream, matmul, output, left, right).unwrap();
        on_out
    }

    /// Makes `out` what the launch should, before it is rounded.
    fn compute(self, case: &Case, out: &mut Operand) {
        let ([a, b, bias], [m, n, k]) = (case.inputs(), case.sizes);
        let [a_step, b_step, out_step] = [&a, &b, &*out].map(|x| x.layout.strides()[3]);
        let (is_relu, b_down) = (self.3 == UnaryOp::Relu, b.layout.strides()[2]);
        let activate = |x: f64| if is_relu { x.max(0.0) } else { x };
        // An unoptimised build indexes a slice with no call, unlike a vector.
        let (a_values, b_values, biases) = (&a.values[..], &b.values[..], &bias.values[..]);
        for (matrix, row) in rows_of(case.batch(), m) {
            let (a_start, b_start) = (a.start(matrix, row), b.start(matrix, 0));
            let (start, values) = (out.start(matrix, row), &mut out.values[..]);
            for column in 0..n as isize {
                let (mut sum, mut left) = (0.0, k);
                let (mut in_a, mut in_b) = (a_start, b_start + column * b_step);
                while left > 0 {
                    sum += a_values[in_a as usize] * b_values[in_b as usize];
                    (in_a, in_b, left) = (in_a + a_step, in_b + b_down, left - 1);
                }
                let value = &mut values[(start + column * out_step) as usize];
                *value = match case.is_fused {
                    true => activate(-0.5 * sum + biases[column as usize]) + *value,
                    false => activate(sum),
                };
            }
        }
    }

    pub fn check(self, bench: &Bench, case: &Case) {
        self.check_layouts(bench, case, &[[case.forms[0], case.forms[1]]]);
    }

    /// Checks the case with each of these forms of `a` and `b`, which all have one result.
    pub fn check_layouts(self, bench: &Bench, case: &Case, layouts: &[[Form; 2]]) {
        let (out_type, [m, n, _]) = (self.1, case.sizes);
        let mut out = Operand::new(case.batch(), [m, n], case.forms[2], 3);
        let before = out.upload(bench, out_type).to_vec().unwrap();
        self.compute(case, &mut out);
        let right = OnceLock::new();
        in_parallel(layouts, |[a, b]| {
            let case = Case { forms: [a, b, case.forms[2]], ..*case };
            let got = self.launch(bench, &case, (&out.layout, &before));
            let compare = || {
                for (at, got) in Bench::download(out_type, &got).into_iter().enumerate() {
                    let exact = Float(out.values[at]);
                    let is_gap = |value| matches!(value, Float(x) if x.is_nan());
                    let is_right = got == exact
                        || got == exact.cast(out_type)
                        || (is_gap(got) && is_gap(exact));
                    assert!(
                        is_right,
                        "{}: element {at} is {got:?}, not {exact:?}, in {case:?}",
                        self.operation()
                    );
                }
                got.to_vec().unwrap()
            };
            // Bytes are far quicker to compare than values.
            if *right.get_or_init(compare) != got.to_vec().unwrap() {
                compare();
            }
        });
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

/// A case for the skinny kernel of small blocks, which needs over two for each multiprocessor.
pub fn wide_skinny_case(bench: &Bench) -> Case {
    let columns = 32 * bench.gpu.properties().multiprocessors as usize + 3;
    Case::new([5, columns, 328], [Rows, Columns]).fused(Rows)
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
