//! What an operation computes, in the one form that both the C++ generator and the CPU read.

use crate::{BinaryOp, CompareOp, DType, ReduceOp, UnaryOp};

/// The inputs and the output of one launch.
pub(crate) const MAX_OPERANDS: usize = 16;
pub(crate) const MAX_STEPS: usize = 4096;

/// One value. Its arguments are earlier steps, by index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    Input(usize),
    /// The bits of a value of the step's widened type.
    Constant(u64),
    Unary(UnaryOp, [usize; 1]),
    Binary(BinaryOp, [usize; 2]),
    Compare(CompareOp, [usize; 2]),
    Select([usize; 3]),
    Cast([usize; 1]),
}

impl Node {
    pub fn arguments(&mut self) -> &mut [usize] {
        match self {
            Self::Input(_) | Self::Constant(_) => &mut [],
            Self::Unary(_, arguments) | Self::Cast(arguments) => arguments,
            Self::Binary(_, arguments) | Self::Compare(_, arguments) => arguments,
            Self::Select(arguments) => arguments,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub node: Node,
    pub dtype: DType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Parameter {
    pub dtype: DType,
    /// Whether it takes only scalars. Those for f16 and bf16 then keep an f32's precision.
    pub is_scalar: bool,
}

impl Parameter {
    /// Returns the type whose bits a launch passes.
    #[inline]
    pub fn passed_as(self) -> DType {
        if self.is_scalar && self.dtype.is_half() { DType::F32 } else { self.dtype }
    }
}

/// Well-typed steps, of which the last is the result and needs all the others.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Program {
    pub inputs: Vec<Parameter>,
    pub steps: Vec<Step>,
    /// For each input, whether a step reads it.
    pub is_read: Vec<bool>,
    pub reduce: Option<ReduceOp>,
}

impl Program {
    /// Keeps the steps that the last one needs.
    pub fn new(inputs: Vec<Parameter>, steps: &[Step], reduce: Option<ReduceOp>) -> Self {
        let mut is_needed = vec![false; steps.len()];
        for (index, mut step) in steps.iter().copied().enumerate().rev() {
            is_needed[index] |= index == steps.len() - 1;
            if is_needed[index] {
                step.node.arguments().iter().for_each(|&argument| is_needed[argument] = true);
            }
        }
        let (mut kept, mut moved_to) = (Vec::new(), Vec::new());
        for (mut step, is_needed) in steps.iter().copied().zip(is_needed) {
            moved_to.push(kept.len());
            if is_needed {
                step.node
                    .arguments()
                    .iter_mut()
                    .for_each(|argument| *argument = moved_to[*argument]);
                kept.push(step);
            }
        }
        let mut is_read = vec![false; inputs.len()];
        for step in &kept {
            if let Node::Input(input) = step.node {
                is_read[input] = true;
            }
        }
        kept.shrink_to_fit();
        Self { inputs, steps: kept, is_read, reduce }
    }

    #[inline]
    pub fn output(&self) -> DType {
        self.steps[self.steps.len() - 1].dtype
    }

    /// Returns whether it only moves elements, which must then keep their bits, NaNs too.
    pub fn is_copy(&self) -> bool {
        matches!(
            (&self.inputs[..], &self.steps[..], self.reduce),
            ([Parameter { is_scalar: false, .. }], [Step { node: Node::Input(_), .. }], None)
        )
    }

    /// Returns whether it is a sum in 32-bit integers, which is the same in any order.
    pub fn adds_words(&self) -> bool {
        self.reduce == Some(ReduceOp::Sum)
            && matches!(self.output().widened(), DType::I32 | DType::U32)
    }

    /// Returns its first few functions and its type, as in `mul_add_gelu_tanh_f32`.
    pub fn describe(&self) -> String {
        let functions = self.steps.iter().filter_map(|step| match step.node {
            Node::Input(_) | Node::Constant(_) => None,
            Node::Unary(op, _) => Some(op.to_string()),
            Node::Binary(op, _) => Some(op.to_string()),
            Node::Compare(op, _) => Some(op.to_string()),
            Node::Select(_) => Some("select".to_owned()),
            Node::Cast(_) => Some("cast".to_owned()),
        });
        let mut words: Vec<_> = functions.take(6).collect();
        words.extend(self.reduce.map(|op| op.to_string()));
        if words.is_empty() {
            words.push("copy".to_owned());
        }
        let from =
            self.inputs.last().map(|input| input.dtype).filter(|&from| from != self.output());
        words.extend(from.map(|from| format!("{from}_to")));
        format!("{}_{}", words.join("_"), self.output())
    }
}
