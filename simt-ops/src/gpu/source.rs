//! Writes the C++ of an operation's kernels. The headers do the work; what is written here is an
//! entry point for each variant, around the arithmetic on one element.

use std::sync::LazyLock;

use simt::Source;

use super::arithmetic::apply;
use super::variant::{BlockShape, Fit, Variant};
use crate::plan::Walk;
use crate::{DType, Operation, ReduceOp};

const HEADERS: [(&str, &str); 5] = [
    ("ops/numbers.h", include_str!("numbers.h")),
    ("ops/functions.h", include_str!("functions.h")),
    ("ops/access.h", include_str!("access.h")),
    ("ops/map.h", include_str!("map.h")),
    ("ops/reduce.h", include_str!("reduce.h")),
];

/// The launches that operations are prepared for ahead of time. Any other compiles its own kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coverage {
    /// Every launch. That takes seven kernels for an operation, or six for a reduction.
    AnyLayout,
    /// Launches on scalars and contiguous tensors of one shape, which start at a multiple of 16 bytes
    /// as whole buffers do, and have under 2 billion elements. That takes one small kernel.
    /// Reductions are prepared for any layout all the same.
    Contiguous,
}

impl Coverage {
    pub(crate) fn kernels(self, operations: &[Operation]) -> Vec<(Operation, Variant)> {
        let mut kernels = Vec::new();
        for (index, &operation) in operations.iter().enumerate() {
            let takes_all = self == Self::AnyLayout || operation.program().reduce.is_some();
            let variants = Variant::all(operation).filter(|&v| takes_all || v == Variant::Flat);
            if !operations[..index].contains(&operation) {
                kernels.extend(variants.map(|variant| (operation, variant)));
            }
        }
        kernels
    }
}

/// Returns the C++ of these operations' kernels, named `simt_ops.cu`, for a build script to
/// compile. A program that passes the result to
/// [`OpLauncher::with_bundle`](crate::OpLauncher::with_bundle) runs them with no compiler.
pub fn source(operations: &[Operation], coverage: Coverage) -> Source {
    source_of(coverage.kernels(operations))
}

pub(crate) fn source_of(kernels: impl IntoIterator<Item = (Operation, Variant)>) -> Source {
    let mut text: String =
        HEADERS.iter().map(|(name, _)| format!("#include \"{name}\"\n")).collect();
    text += "using namespace ops;\n";
    for (operation, variant) in kernels {
        text += &kernel(operation, variant, &kernel_name(operation, variant));
    }
    let source = Source::new("simt_ops.cu", text);
    HEADERS.iter().fold(source, |source, (name, text)| source.header(*name, text))
}

/// The name ends in a hash of the kernel's C++, so that no other version's kernel is mistaken for
/// it.
pub(crate) fn kernel_name(operation: Operation, variant: Variant) -> String {
    const FNV_BASIS: u128 = 0x6c62272e_07bb0142_62b82175_6295c58d;
    const FNV_PRIME: u128 = (1 << 88) + 0x13b;
    fn hash(so_far: u128, text: &str) -> u128 {
        // A checkout may have changed the line endings.
        let bytes = text.bytes().filter(|&byte| byte != b'\r');
        bytes.fold(so_far, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(FNV_PRIME))
    }
    static OF_HEADERS: LazyLock<u128> =
        LazyLock::new(|| HEADERS.iter().fold(FNV_BASIS, |so_far, (_, text)| hash(so_far, text)));
    format!("{operation}_{variant}_{:032x}", hash(*OF_HEADERS, &kernel(operation, variant, "")))
}

fn kernel(operation: Operation, variant: Variant, name: &str) -> String {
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
        Variant::General(_, Fit::Narrow) => ("u32", "ANY"),
        Variant::General(_, Fit::Wide) => ("u64", "ANY"),
    };
    let axes =
        if matches!(variant, Variant::Flat | Variant::General(Walk::Strided, _)) { 1 } else { 2 };
    let class = format!("Of_{name}");
    let (parameters, call) = match variant {
        Variant::Flat => (
            "const Flat call".to_owned(),
            format!(
                "flat<{class}>(call.count{})",
                each(&|i, operand| format!(", {operand}{{dense(call, {i})}}"))
            ),
        ),
        Variant::General(walk, _) => (
            format!(
                "OPS_PARAMETER Space space, const Grid grid{}",
                each(&|i, _| format!(", OPS_PARAMETER Operand o{i}"))
            ),
            format!(
                "{}(space, grid{})",
                match walk {
                    Walk::Strided => format!("strided<{class}>"),
                    Walk::Tiled => format!("tiled<{class}>"),
                    Walk::FoldX => format!("reduce<{class}, Y>"),
                    Walk::FoldY => format!("reduce<{class}, X>"),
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
        folding = program.reduce.map(|op| folding(op, program.output())).unwrap_or_default(),
    )
}

fn folding(op: ReduceOp, dtype: DType) -> String {
    let (total, combiner) = (dtype.widened(), op.combiner());
    let identity = match op {
        ReduceOp::Sum => "0".to_owned(),
        ReduceOp::Min => format!("highest<{total}>()"),
        ReduceOp::Max => format!("lowest<{total}>()"),
    };
    let adds_words = op == ReduceOp::Sum && matches!(total, DType::I32 | DType::U32);
    format!(
        "    static constexpr bool ADDS_WORDS = {adds_words};\n    \
         static OPS_FN {total} identity() {{ return {identity}; }}\n    \
         static OPS_FN {total} combine({total} a, {total} b) {{ return fn::{combiner}(a, b); }}\n"
    )
}
