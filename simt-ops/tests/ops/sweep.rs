//! Every operation and type on corner cases, against the answers of an NVIDIA card.

use simt_ops::{BinaryOp, CompareOp, DType, Fusion, Operation, ReduceOp, UnaryOp};
use simt_test_support::sweep::{Bound, Inputs, Sweep, Type};

use crate::reference::{self, CORRECTLY_ROUNDED, Value};
use crate::{BENCH, Bench, shaped};

/// What is run on one type, and so has a line in the answers.
#[derive(Clone, Copy)]
enum SweptOp {
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// Of two elements.
    Reduce,
    Elu,
    Exact,
}

/// Everything that takes this type, with its name.
fn functions(dtype: DType) -> simt::Result<Vec<(String, SweptOp, Operation)>> {
    let mut all = Vec::new();
    for &op in UnaryOp::ALL.iter().filter(|op| op.supports(dtype)) {
        all.push((format!("{op}(x)"), SweptOp::Unary(op), Operation::unary(op, dtype)?));
    }
    for &to in DType::ALL {
        all.push((format!("x as {to}"), SweptOp::Exact, Operation::cast(dtype, to)?));
    }
    for &op in BinaryOp::ALL {
        all.push((format!("{op}(x, y)"), SweptOp::Binary(op), Operation::binary(op, dtype)?));
    }
    for &op in CompareOp::ALL {
        all.push((format!("{op}(x, y)"), SweptOp::Exact, Operation::compare(op, dtype)?));
    }
    for &op in ReduceOp::ALL {
        let operation = Operation::reduce(op, dtype, dtype)?;
        all.push((format!("{op}([x, y])"), SweptOp::Reduce, operation));
    }
    let fusion = Fusion::new();
    let [x, y] = fusion.inputs(dtype);
    let mut fused = vec![
        ("select(x < y, x, y)", SweptOp::Exact, x.lt(y).select(x, y)),
        ("(x + x) * y", SweptOp::Exact, (x + x) * y),
        ("x * y + 1", SweptOp::Exact, x * y + 1),
    ];
    fused.extend(dtype.is_float().then(|| ("elu(x, y)", SweptOp::Elu, x.elu(y))));
    for (name, function, value) in fused {
        all.push((name.to_owned(), function, Operation::fused(value)?));
    }
    Ok(all)
}

/// Two results within the manual's bound of the exact one may be twice that apart.
fn bound(function: SweptOp, dtype: DType, x: f64) -> Bound {
    let of_one = match function {
        SweptOp::Unary(op) if dtype.is_float() => {
            reference::unary_bound(op, dtype, Value::Float(x))
        }
        SweptOp::Binary(op) => reference::binary_bound(op, dtype),
        SweptOp::Elu => reference::unary_bound(UnaryOp::Elu, dtype, Value::Float(x)),
        _ => CORRECTLY_ROUNDED,
    };
    Bound { ulps: (2.0 * of_one.ulps) as u64, absolute: 2.0 * of_one.absolute }
}

fn type_of(dtype: DType) -> Type {
    dtype.to_string().parse().unwrap()
}

fn results(bench: &Bench, function: SweptOp, operation: Operation, inputs: &Inputs) -> Vec<u64> {
    let (from, to) = (operation.input_types().next().unwrap(), operation.output_type());
    let (cases, arity) = (inputs.cases(), operation.input_types().len());
    let upload = |bits: Vec<u64>, shape: &[usize]| {
        let bytes = bits.iter().flat_map(|bits| bits.to_le_bytes().into_iter().take(from.size()));
        (bench.gpu.buffer_from_slice(&Vec::from_iter(bytes)).unwrap(), shaped(shape))
    };
    // Aligned rows take the kernels that are the quickest to compile.
    let len = cases.next_multiple_of(16);
    let column = |argument| [inputs.column(argument), vec![0; len - cases]].concat();
    let tensors = match function {
        SweptOp::Reduce => vec![upload([column(0), column(1)].concat(), &[2, len])],
        _ => (0..arity).map(|argument| upload(column(argument), &[1, len])).collect(),
    };
    let mut output = bench.gpu.zeroed(len * to.size()).unwrap();
    bench.launch(operation, (&mut output, &shaped(&[1, len])), &tensors);
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    output.to_vec().unwrap().chunks(to.size()).take(cases).map(word).collect()
}

#[test]
fn every_operation_gives_the_recorded_answers_on_corner_cases() -> simt::Result<()> {
    let mut sweep = Sweep::new("sweep.txt", include_str!("sweep.txt"));
    let all = DType::ALL.iter().map(|&dtype| functions(dtype)).collect::<simt::Result<Vec<_>>>()?;
    let elementwise = all.iter().flatten().filter(|(_, kind, _)| !matches!(kind, SweptOp::Reduce));
    BENCH.warm(elementwise.map(|&(.., operation)| Ok(operation)));
    for (&dtype, functions) in DType::ALL.iter().zip(all) {
        for (name, function, operation) in functions {
            let arity =
                if let SweptOp::Reduce = function { 2 } else { operation.input_types().len() };
            let inputs = Inputs::new(&vec![type_of(dtype); arity]);
            let results = results(&BENCH, function, operation, &inputs);
            let results = (type_of(operation.output_type()), &*results);
            sweep.add(&name, &inputs, results, |arguments| bound(function, dtype, arguments[0]));
        }
    }
    sweep.finish(&BENCH.gpu.properties().name);
    Ok(())
}
