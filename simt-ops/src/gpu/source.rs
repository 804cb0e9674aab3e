//! Writes the C++ of an operation's kernels. The headers do the work; what is written here is an
//! entry point for each variant, around the arithmetic on one element.

use super::arithmetic::apply;
use super::variant::{BlockShape, Fit, Variant};
use crate::algorithm::Header;
use crate::formula::Formula;
use crate::plan::Walk;
use crate::program::Program;
use crate::{DType, ReduceOp};

/// What every kernel has.
pub(crate) const COMMON_HEADERS: [Header; 3] = [
    ("ops/numbers.h", include_str!("numbers.h")),
    ("ops/functions.h", include_str!("functions.h")),
    ("ops/access.h", include_str!("access.h")),
];

pub(crate) const FORMULA_HEADERS: [Header; 3] = [
    ("ops/map.h", include_str!("map.h")),
    ("ops/tiled.h", include_str!("tiled.h")),
    ("ops/reduce.h", include_str!("reduce.h")),
];

pub(crate) fn kernel(operation: Formula, variant: Variant, name: &str) -> String {
    let program = operation.program();
    let stored = |dtype: DType| match program.is_copy() && dtype.is_half() {
        true => "u16".to_owned(),
        false => dtype.to_string(),
    };
    let mut operands = vec![format!("Tensor<{}>", stored(program.output()))];
    let mut values = Vec::new();
    for (index, input) in program.inputs.iter().enumerate() {
        let (kind, dtype) =
            (if input.is_scalar { "Scalar" } else { "Tensor" }, stored(input.passed_as()));
        operands.push(format!("{kind}<{dtype}>"));
        values.push(format!("Value<{dtype}> in{index}"));
    }
    let each = |text: &dyn Fn(usize, &str) -> String| -> String {
        operands.iter().enumerate().map(|(index, operand)| text(index, operand)).collect()
    };

    let (index, fit) = match variant {
        Variant::Flat => ("u32", "DENSE"),
        Variant::General(_, Fit::Regular) => ("u32", "REGULAR"),
        Variant::General(_, Fit::Narrow) | Variant::Interleaved => ("u32", "ANY"),
        Variant::General(_, Fit::Wide) | Variant::Scalar => ("u64", "ANY"),
    };
    let axes = match variant {
        Variant::Flat | Variant::Scalar | Variant::General(Walk::Strided, _) => 1,
        _ => 2,
    };
    let class = format!("Of_{name}");
    let (parameters, call) = match variant {
        Variant::Flat => (
            "const Flat call".to_owned(),
            format!(
                "flat<{class}>(call.count{})",
                each(&|i, operand| format!(", {operand}{{dense(call, {i})}}"))
            ),
        ),
        _ => (
            format!(
                "OPS_PARAMETER Space space, const Grid grid{}",
                each(&|i, _| format!(", OPS_PARAMETER Operand o{i}"))
            ),
            format!(
                "{}(space, grid{})",
                match variant {
                    Variant::General(Walk::Strided, _) => format!("strided<{class}>"),
                    Variant::General(Walk::Tiled, _) => format!("tiled<{class}>"),
                    Variant::General(Walk::FoldX, _) => format!("reduce<{class}, Y>"),
                    Variant::General(Walk::FoldY, _) => format!("reduce<{class}, X>"),
                    Variant::Interleaved => format!("interleaved<{class}>"),
                    _ => format!("scalar<{class}>"),
                },
                each(&|i, operand| format!(", {operand}{{o{i}}}"))
            ),
        ),
    };
    let BlockShape { threads, unroll, run, tile_width } = variant.block(operation);
    format!(
        "
struct {class} {{
    typedef {index} Index;
    static constexpr Fit FIT = {fit};
    static constexpr int AXES = {axes}, THREADS = {threads}, UNROLL = {unroll}, RUN = {run}, TILE_WIDTH = {tile_width};
{apply}{folding}}};
extern \"C\" __global__ void __launch_bounds__({threads}) {name}({parameters}) {{
    cudaGridDependencySynchronize();
    {call};
}}
",
        apply = apply(program, &values.join(", "), unroll * run),
        folding = program.reduce.map(|op| folding(op, program)).unwrap_or_default(),
    )
}

fn folding(op: ReduceOp, program: &Program) -> String {
    let (total, combiner) = (program.output().widened(), op.combiner());
    let identity = match op {
        ReduceOp::Sum => "0".to_owned(),
        ReduceOp::Min => format!("highest<{total}>()"),
        ReduceOp::Max => format!("lowest<{total}>()"),
    };
    let adds_words = program.adds_words();
    format!(
        "    static constexpr bool ADDS_WORDS = {adds_words};\n    \
         static OPS_FN {total} identity() {{ return {identity}; }}\n    \
         static OPS_FN {total} combine({total} a, {total} b) {{ return fn::{combiner}(a, b); }}\n"
    )
}
