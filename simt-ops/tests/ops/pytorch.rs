//! The same inputs through PyTorch, where it defines the result as simt does.

use std::fmt::Write;
use std::fs;
use std::process::Command;
use std::time::Duration;

use simt_ops::{BinaryOp, CompareOp, Coverage, DType, Operation, ReduceOp, UnaryOp};
use simt_test_support::run;

use crate::reference::Value::{self, Float};
use crate::reference::{Bound, ulp};
use crate::{BENCH, Bench, scramble, shaped};

const LEN: usize = 4099;

/// Every built-in operation on a type, with the name of its function.
fn requests(dtype: DType) -> Vec<(String, Operation)> {
    let unary = UnaryOp::ALL.iter().map(|&op| (op.to_string(), Operation::unary(op, dtype)));
    let binary = BinaryOp::ALL.iter().map(|&op| (op.to_string(), Operation::binary(op, dtype)));
    let compare = CompareOp::ALL.iter().map(|&op| (op.to_string(), Operation::compare(op, dtype)));
    let reduce =
        ReduceOp::ALL.iter().map(|&op| (op.to_string(), Operation::reduce(op, dtype, dtype)));
    let cast = [DType::F16, DType::BF16, DType::F32]
        .map(|to| ("copy".to_owned(), Operation::cast(dtype, to)));
    let all = unary.chain(binary).chain(compare).chain(reduce).chain(cast);
    all.filter_map(|(name, operation)| Some((name, operation.ok()?))).collect()
}

/// Floats from -8 to 8 with many halves among them, or integers that are not 0.
fn column(dtype: DType, seed: u64) -> Vec<Value> {
    let value = |i: u64| match scramble(i + (seed << 32)) {
        bits if !dtype.is_float() => Value::of(dtype, (i128::from(bits % 400) - 200) | 1),
        bits if i.is_multiple_of(4) => Float((bits % 32) as f64 / 2.0 - 8.0),
        bits => Float((bits >> 11) as f64 / 49_f64.exp2() - 8.0).cast(dtype),
    };
    (0..LEN as u64).map(value).collect()
}

#[test]
#[ignore = "needs a GPU, and `python3` with PyTorch"]
fn pytorch_gives_the_same_answers() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let file = |name: String| folder.path().join(name);
    // PyTorch has almost nothing for u32.
    let dtypes = DType::ALL.iter().filter(|&&dtype| dtype != DType::U32);
    let requests = Vec::from_iter(dtypes.flat_map(|&dtype| requests(dtype)));
    let is_reduction = |name: &str| ReduceOp::ALL.iter().any(|op| op.to_string() == name);
    let elementwise = requests.iter().filter(|(name, _)| !is_reduction(name));
    BENCH.ops.warm(&Vec::from_iter(elementwise.map(|request| request.1)), Coverage::Contiguous)?;
    let (mut list, mut ours) = (String::new(), Vec::new());
    for (number, (name, operation)) in requests.iter().enumerate() {
        let mut inputs = Vec::new();
        write!(list, "{number} {name}")?;
        for (index, dtype) in operation.input_types().enumerate() {
            inputs.push((BENCH.upload(dtype, column(dtype, index as u64)), shaped(&[LEN])));
            fs::write(file(format!("{number}.{index}")), inputs[index].0.to_vec()?)?;
            write!(list, " {dtype}")?;
        }
        writeln!(list, " {}", operation.output_type())?;
        let layout = shaped(&[if is_reduction(name) { 1 } else { LEN }]);
        let mut output = BENCH.gpu.zeroed(layout.len() * operation.output_type().size())?;
        BENCH.launch(*operation, (&mut output, &layout), &inputs);
        ours.push(output);
    }
    fs::write(file("requests".into()), list)?;
    let mut python = Command::new("python3");
    run(
        python.args(["-c", include_str!("pytorch.py")]).arg(folder.path()),
        Duration::from_secs(600),
    )
    .success();

    for (number, ((name, operation), ours)) in requests.iter().zip(ours).enumerate() {
        let dtype = operation.output_type();
        let theirs = BENCH.gpu.buffer_from_slice(&fs::read(file(format!("{number}.out")))?)?;
        assert_eq!(ours.len(), theirs.len(), "{operation}");
        // Both round. PyTorch's gelu also cancels below zero, and it sums in another order.
        let unit = ulp(if dtype == DType::F64 { dtype } else { DType::F32 }, 1.0);
        let absolute = unit * if name == "sum" { 2.0 * LEN as f64 } else { 8.0 };
        let bound = Bound { ulps: if dtype.size() == 2 { 1.0 } else { 8.0 }, absolute };
        let pairs = Bench::download(dtype, &ours).into_iter().zip(Bench::download(dtype, &theirs));
        for (index, (ours, theirs)) in pairs.enumerate() {
            assert!(
                ours.is_within(dtype, theirs, bound),
                "{operation} at {index}: {ours:?} and {theirs:?}"
            );
        }
    }
    Ok(())
}
