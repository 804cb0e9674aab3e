//! Writes the C++ that computes one element.
//!
//! A kernel inlines it up to 64 times, and a compiler's time grows faster than the code. So a long
//! expression is called instead, and in a very long one, so is each function
//! of more than one instruction.

use crate::program::{Node, Program, Step};
use crate::{BinaryOp, DType, UnaryOp};

/// The approximate instruction count of a long function. A short one counts as 1.
const LONG_STEP: usize = 32;
/// The most that a kernel inlines, over all its copies of an expression.
const MAX_INLINED: usize = 128 * LONG_STEP;
/// The longest expression whose functions are inlined into it.
const MAX_FLAT: usize = 48 * LONG_STEP;

const CALLED: &str = "__device__ __noinline__";

/// Writes the member function `apply` with these parameters, and the functions that it calls. A
/// thread applies it to `elements` elements at once.
pub(super) fn apply(program: &Program, parameters: &str, elements: usize) -> String {
    let length: usize = program.steps.iter().map(|step| length(program, step)).sum();
    let (mut functions, mut body) = (Vec::new(), String::new());
    for (index, step) in program.steps.iter().enumerate() {
        let arguments = { step.node }.arguments().to_vec();
        let names = Vec::from_iter(arguments.iter().map(|argument| format!("v{argument}")));
        let value = if length > MAX_FLAT && self::length(program, step) > 1 {
            let function = function(program, step, &arguments);
            let known = functions.iter().position(|known| *known == function);
            let number = known.unwrap_or(functions.len());
            functions.extend(known.is_none().then_some(function));
            format!("step{number}({})", names.join(", "))
        } else {
            value(program, step, &names)
        };
        body += &format!("        auto v{index} = {value};\n");
    }
    let declare = |(number, function)| format!("    static {CALLED} auto step{number}{function}\n");
    format!(
        "{}    static {} auto apply({parameters}) {{\n{body}        return v{};\n    }}\n",
        String::from_iter(functions.iter().enumerate().map(declare)),
        if length > MAX_FLAT || length * elements > MAX_INLINED { CALLED } else { "OPS_FN" },
        program.steps.len() - 1,
    )
}

fn length(program: &Program, &Step { node, dtype }: &Step) -> usize {
    use UnaryOp::{Abs, Ceil, Floor, Neg, Relu, Round, Sign, Sqr};
    match node {
        Node::Input(_) | Node::Constant(_) => 0,
        Node::Unary(Abs | Ceil | Floor | Neg | Relu | Round | Sign | Sqr, _) => 1,
        Node::Unary(..) | Node::Binary(BinaryOp::Div | BinaryOp::Pow, _) => LONG_STEP,
        Node::Cast([x]) if dtype.size().max(program.steps[x].dtype.size()) == 8 => LONG_STEP,
        Node::Cast(_) | Node::Binary(BinaryOp::Minimum | BinaryOp::Maximum, _) => LONG_STEP / 8,
        Node::Binary(..) | Node::Compare(..) | Node::Select(_) => 1,
    }
}

/// Writes the parameters and body of a function that computes a step. Equal steps give equal text.
fn function(program: &Program, step: &Step, arguments: &[usize]) -> String {
    let names = Vec::from_iter((0..arguments.len()).map(|index| format!("x{index}")));
    let declare = |(&argument, name): (&usize, _)| {
        format!("{} {name}", program.steps[argument].dtype.widened())
    };
    let parameters = Vec::from_iter(arguments.iter().zip(&names).map(declare)).join(", ");
    format!("({parameters}) {{ return {}; }}", value(program, step, &names))
}

/// Writes a step's expression, with these names for its arguments.
fn value(program: &Program, &Step { node, dtype }: &Step, names: &[String]) -> String {
    use UnaryOp::{GeluErf, GeluTanh, NormCdf, Sigmoid, Silu};
    let (all, wrap) = (names.join(", "), if dtype == DType::U8 { " & 255u" } else { "" });
    match node {
        Node::Input(index) => format!("in{index}"),
        Node::Constant(bits) => format!("from_bits<{}>({bits:#x}ull)", dtype.widened()),
        Node::Unary(op @ (GeluErf | GeluTanh | NormCdf | Sigmoid | Silu), _) if dtype.is_half() => {
            format!("rough::{op}({all})")
        }
        Node::Unary(op, _) => format!("fn::{op}({all}){wrap}"),
        Node::Binary(op @ (BinaryOp::Minimum | BinaryOp::Maximum), _) => format!("fn::{op}({all})"),
        Node::Binary(BinaryOp::Pow, _) if dtype.is_half() => format!("rough::pow({all})"),
        Node::Binary(op, _) => format!("fn::{op}({all}){wrap}"),
        Node::Compare(op, _) => {
            let sign = ["==", "!=", "<", "<=", ">", ">="][op as usize];
            format!("(u32)({} {sign} {})", names[0], names[1])
        }
        Node::Select(_) => format!("{} ? {} : {}", names[0], names[1], names[2]),
        Node::Cast([x]) => format!("cast<{dtype}, {}>({all})", program.steps[x].dtype.widened()),
    }
}
