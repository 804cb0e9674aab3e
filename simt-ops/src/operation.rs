//! Operations as values: what a launcher runs, warms and lists, and what a build script compiles.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use simt::Result;

use crate::algorithm::Algorithm;
use crate::formula::Formula;
use crate::{BinaryOp, CompareOp, DType, Expr, Fusion, ReduceOp, UnaryOp};

/// A computation on elements of given types, for any layout and any device.
///
/// Two with the same steps in the same order, their inputs' declarations included, are equal and
/// share their kernels. It is `Copy` because each distinct one is kept until the process ends, so
/// their number is [limited](Self::fused). A value that keeps changing belongs in a [scalar
/// input](Fusion::scalar), and not in a constant.
///
/// ```
/// use simt_ops::{DType, Fusion, OpLauncher, Operation};
///
/// let fusion = Fusion::new();
/// let x = fusion.input(DType::F32);
/// let square_plus_one = Operation::fused(x * x + 1.0)?;
///
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::get(simt::ComputeApi::Cpu, 0)?)?;
/// let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
/// let (x, mut y) = (gpu.buffer_from_slice(&[2f32, 3.0])?, gpu.zeroed::<f32>(2)?);
/// ops.launch(&stream, square_plus_one, &mut y, &[(&x).into()])?;
/// assert_eq!(y.to_vec()?, [5.0, 10.0]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Operation(pub(crate) Kind);

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Formula(Formula),
    Algorithm(&'static Algorithm),
}

/// Finds a built-in operation in a table of its own, which has a place for each `$index` and type.
macro_rules! built_in {
    ([$index:expr; $len:expr], $dtype:expr, |$fusion:ident| $make:expr) => {{
        const TYPES: usize = DType::ALL.len();
        static TABLE: [OnceLock<Operation>; $len * TYPES] =
            [const { OnceLock::new() }; $len * TYPES];
        let place = &TABLE[$index * TYPES + $dtype as usize];
        match place.get() {
            Some(operation) => Ok(*operation),
            None => remember(place, &|$fusion| $make),
        }
    }};
}

#[cold]
fn remember(
    place: &OnceLock<Operation>,
    make: &dyn Fn(&Fusion) -> Result<Operation>,
) -> Result<Operation> {
    make(&Fusion::built_in()).map(|operation| *place.get_or_init(|| operation))
}

impl Operation {
    /// Makes an operation that computes a fused expression for every element.
    ///
    /// # Errors
    ///
    /// The first mistake in its [`Fusion`], or if it has over 15 inputs or 4,096 steps. Also if it is
    /// new, and would take the process over 65,536 distinct fused operations, or 1,048,576 steps in
    /// all of them.
    pub fn fused(value: Expr<'_>) -> Result<Self> {
        Formula::intern(value.program(None)?, value.is_built_in()).map(Self::from)
    }

    /// Makes a reduction of a fused expression, such as `sum(a * b)`. Its launch folds the axes
    /// along which the output would be broadcast: those that it lacks, or has with an extent of 1.
    /// The launch is refused if an output that lacks axes would fit others too. An input that the
    /// expression does not use has no effect on the shape.
    pub fn fused_reduce(op: ReduceOp, value: Expr<'_>) -> Result<Self> {
        Formula::intern(value.program(Some(op))?, value.is_built_in()).map(Self::from)
    }

    /// Returns what [`launch_unary`](crate::OpLauncher::launch_unary) runs.
    ///
    /// # Errors
    ///
    /// If the type [lacks it](UnaryOp::supports).
    pub fn unary(op: UnaryOp, dtype: DType) -> Result<Self> {
        built_in!([op as usize; UnaryOp::ALL.len()], dtype, |fusion| {
            Self::fused(fusion.input(dtype).unary(op))
        })
    }

    /// Returns what [`launch_binary`](crate::OpLauncher::launch_binary) runs, and with `Pow`
    /// [`launch_pow`](crate::OpLauncher::launch_pow).
    pub fn binary(op: BinaryOp, dtype: DType) -> Result<Self> {
        built_in!([op as usize; BinaryOp::ALL.len()], dtype, |fusion| {
            Self::fused(fusion.input(dtype).binary(op, fusion.input(dtype)))
        })
    }

    /// Returns what [`launch_compare`](crate::OpLauncher::launch_compare) runs, on inputs of this
    /// type.
    pub fn compare(op: CompareOp, dtype: DType) -> Result<Self> {
        built_in!([op as usize; CompareOp::ALL.len()], dtype, |fusion| {
            Self::fused(fusion.input(dtype).compare(op, fusion.input(dtype)))
        })
    }

    /// Returns what [`launch_select`](crate::OpLauncher::launch_select) runs.
    pub fn select(dtype: DType) -> Result<Self> {
        built_in!([0; 1], dtype, |fusion| {
            Self::fused(fusion.input(DType::U8).select(fusion.input(dtype), fusion.input(dtype)))
        })
    }

    /// Returns what [`launch_affine`](crate::OpLauncher::launch_affine) runs.
    pub fn affine(dtype: DType) -> Result<Self> {
        built_in!([0; 1], dtype, |fusion| {
            Self::fused(fusion.input(dtype) * fusion.scalar(dtype) + fusion.scalar(dtype))
        })
    }

    /// Returns what [`launch_elu`](crate::OpLauncher::launch_elu) runs.
    ///
    /// # Errors
    ///
    /// If the type is an integer.
    pub fn elu(dtype: DType) -> Result<Self> {
        built_in!([0; 1], dtype, |fusion| Self::fused(
            fusion.input(dtype).elu(fusion.scalar(dtype))
        ))
    }

    /// Returns what [`launch_cast`](crate::OpLauncher::launch_cast) runs.
    pub fn cast(from: DType, to: DType) -> Result<Self> {
        built_in!([from as usize; TYPES], to, |fusion| Self::fused(fusion.input(from).cast(to)))
    }

    /// Returns what [`launch_reduce`](crate::OpLauncher::launch_reduce) runs, from the input's type
    /// to the output's.
    pub fn reduce(op: ReduceOp, from: DType, to: DType) -> Result<Self> {
        built_in!(
            [op as usize * TYPES + from as usize; ReduceOp::ALL.len() * TYPES],
            to,
            |fusion| { Self::fused_reduce(op, fusion.input(from).cast(to)) }
        )
    }

    /// Returns the types of the operation's inputs, in order.
    pub fn input_types(self) -> impl ExactSizeIterator<Item = DType> {
        let inputs = match self.0 {
            Kind::Formula(formula) => &formula.program().inputs,
            Kind::Algorithm(algorithm) => &algorithm.inputs,
        };
        inputs.iter().map(|input| input.dtype)
    }

    /// Returns the type of the operation's output.
    pub fn output_type(self) -> DType {
        match self.0 {
            Kind::Formula(formula) => formula.program().output(),
            Kind::Algorithm(algorithm) => algorithm.output,
        }
    }

    pub(crate) fn algorithm(self) -> Option<&'static Algorithm> {
        if let Kind::Algorithm(algorithm) = self.0 { Some(algorithm) } else { None }
    }

    /// Returns what tells it from every other operation.
    fn id(self) -> (bool, usize) {
        match self.0 {
            Kind::Formula(formula) => (true, formula.id()),
            Kind::Algorithm(algorithm) => (false, algorithm.id),
        }
    }
}

impl From<Formula> for Operation {
    fn from(formula: Formula) -> Self {
        Self(Kind::Formula(formula))
    }
}

impl From<&'static Algorithm> for Operation {
    fn from(algorithm: &'static Algorithm) -> Self {
        Self(Kind::Algorithm(algorithm))
    }
}

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for Operation {}

impl Hash for Operation {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}

/// Prints its first few steps and its type, as in `mul_add_gelu_tanh_f32`.
impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Kind::Formula(formula) => fmt::Display::fmt(&formula, f),
            Kind::Algorithm(algorithm) => f.pad(&algorithm.name),
        }
    }
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Operation").field(&self.to_string()).finish()
    }
}
