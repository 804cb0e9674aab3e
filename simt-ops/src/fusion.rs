//! Expressions, written with Rust's operators, that become one kernel.

use std::cell::RefCell;
use std::{ops, ptr};

use simt::{Error, Result};

use crate::dtype::Scalar;
use crate::program::{MAX_OPERANDS, MAX_STEPS, Node, Parameter, Program, Step};
use crate::{BinaryOp, CompareOp, DType, Element, ReduceOp, UnaryOp};

/// The inputs of a fused expression, and the record of what is done with them.
///
/// ```
/// # use simt_ops::{DType, Fusion, OpLauncher, Operation};
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
/// let fusion = Fusion::new();
/// let [x, y] = fusion.inputs(DType::F32);
/// let length = Operation::fused((x * x + y * y).sqrt())?;
///
/// let (xs, mut lengths) = (gpu.buffer_from_slice(&[3f32, 0.0])?, gpu.zeroed::<f32>(2)?);
/// ops.launch(&stream, length, &mut lengths, &[(&xs).into(), 4.0.into()])?;
/// assert_eq!(lengths.to_vec()?, [5.0, 4.0]);
/// # Ok::<(), simt::Error>(())
/// ```
///
/// A launch passes the inputs in the order that they were declared in, up to 15 of them. A mistake,
/// such as adding two types, is reported when the [`Operation`](crate::Operation) is made.
#[derive(Debug, Default)]
pub struct Fusion(RefCell<Record>);

#[derive(Debug, Default)]
struct Record {
    inputs: Vec<Parameter>,
    steps: Vec<Step>,
    first_mistake: Option<String>,
    is_built_in: bool,
}

impl Fusion {
    /// Makes a fusion with no inputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes a fusion for a built-in operation. Those are few, and so count against no limit.
    pub(crate) fn built_in() -> Self {
        Self(RefCell::new(Record { is_built_in: true, ..Record::default() }))
    }

    /// Declares an input, for which a launch passes a tensor or a scalar.
    pub fn input(&self, dtype: DType) -> Expr<'_> {
        self.declare(Parameter { dtype, is_scalar: false })
    }

    /// Declares several inputs of one type.
    pub fn inputs<const N: usize>(&self, dtype: DType) -> [Expr<'_>; N] {
        std::array::from_fn(|_| self.input(dtype))
    }

    /// Declares an input that is always a scalar, such as a learning rate. Unlike a constant, its
    /// value may change with no new kernel. For f16 and bf16 it has an f32's precision.
    pub fn scalar(&self, dtype: DType) -> Expr<'_> {
        self.declare(Parameter { dtype, is_scalar: true })
    }

    /// Makes a value that is compiled into the kernel, as a plain number beside an [`Expr`] is. For
    /// f16 and bf16 it has an f32's precision, and an integer type must hold it exactly.
    pub fn constant(&self, dtype: DType, value: impl Element) -> Expr<'_> {
        self.literal(dtype, value.to_scalar())
    }

    fn literal(&self, dtype: DType, value: Scalar) -> Expr<'_> {
        let bits = value.operand_bits(Parameter { dtype, is_scalar: true }.passed_as());
        self.push(Node::Constant(bits.map_err(|why| self.note(why)).unwrap_or_default()), dtype)
    }

    fn declare(&self, parameter: Parameter) -> Expr<'_> {
        let index = self.0.borrow().inputs.len();
        self.0.borrow_mut().inputs.push(parameter);
        self.push(Node::Input(index), parameter.dtype)
    }

    fn push(&self, node: Node, dtype: DType) -> Expr<'_> {
        let steps = &mut self.0.borrow_mut().steps;
        steps.push(Step { node, dtype });
        Expr { fusion: self, step: steps.len() - 1, dtype }
    }

    fn note(&self, mistake: String) {
        self.0.borrow_mut().first_mistake.get_or_insert(mistake);
    }
}

/// One value of a [`Fusion`]. It has `+`, `-`, `*` and `/`, with another `Expr` of the same type or
/// with a number, and a method for every other operation.
///
/// f16 and bf16 values are held as f32 until the result is stored, or [cast](Self::cast) to 16 bits.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Expr<'f> {
    fusion: &'f Fusion,
    step: usize,
    dtype: DType,
}

/// What can stand beside an [`Expr`]: another, or a number, which takes its type. It is sealed.
pub trait Term<'f>: sealed::Sealed<'f> {}

mod sealed {
    pub trait Sealed<'f> {
        fn beside(self, other: super::Expr<'f>) -> super::Expr<'f>;
    }
}

impl<'f> Term<'f> for Expr<'f> {}

impl<'f> sealed::Sealed<'f> for Expr<'f> {
    fn beside(self, other: Expr<'f>) -> Expr<'f> {
        let mistake = if !ptr::eq(self.fusion, other.fusion) {
            "it mixes the values of two fusions".to_owned()
        } else if self.dtype != other.dtype {
            format!("it combines {} with {}; cast one of them", other.dtype, self.dtype)
        } else {
            return self;
        };
        other.fusion.note(mistake);
        other
    }
}

impl<T: Element> Term<'_> for T {}

impl<'f, T: Element> sealed::Sealed<'f> for T {
    fn beside(self, other: Expr<'f>) -> Expr<'f> {
        other.fusion.constant(other.dtype, self)
    }
}

macro_rules! shorthands {
    (unary: $($method:ident $op:ident),*) => {$(
        #[doc = concat!("Applies [`UnaryOp::", stringify!($op), "`].")]
        pub fn $method(self) -> Self {
            self.unary(UnaryOp::$op)
        }
    )*};
    ($general:ident, $list:ident: $($method:ident $op:ident),*) => {$(
        #[doc = concat!("Applies [`", stringify!($list), "::", stringify!($op), "`].")]
        pub fn $method(self, other: impl Term<'f>) -> Self {
            self.$general($list::$op, other)
        }
    )*};
}

impl<'f> Expr<'f> {
    /// Returns the value's type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Applies any function of one element.
    pub fn unary(self, op: UnaryOp) -> Self {
        if op == UnaryOp::Copy {
            return self;
        } else if !op.supports(self.dtype) {
            self.fusion.note(format!("{} has no {op}; cast it to a float first", self.dtype));
        }
        self.fusion.push(Node::Unary(op, [self.step]), self.dtype)
    }

    /// Applies any function of two elements.
    pub fn binary(self, op: BinaryOp, other: impl Term<'f>) -> Self {
        self.fusion.push(Node::Binary(op, [self.step, other.beside(self).step]), self.dtype)
    }

    /// Compares, to give a `u8` of 1 or 0.
    pub fn compare(self, op: CompareOp, other: impl Term<'f>) -> Self {
        self.fusion.push(Node::Compare(op, [self.step, other.beside(self).step]), DType::U8)
    }

    /// Gives `if_true` where this `u8` is not 0, and `if_false` elsewhere.
    #[doc(alias = "where")]
    pub fn select(self, if_true: Self, if_false: impl Term<'f>) -> Self {
        if self.dtype != DType::U8 {
            self.fusion.note(format!("a mask is u8, and not {}; compare it first", self.dtype));
        }
        let if_true = sealed::Sealed::beside(if_true, Self { dtype: if_true.dtype, ..self });
        let if_false = if_false.beside(if_true);
        self.fusion.push(Node::Select([self.step, if_true.step, if_false.step]), if_true.dtype)
    }

    /// Converts to another type: to a float by rounding once, to an integer by dropping the
    /// fraction and saturating. NaN gives the integer 0.
    pub fn cast(self, dtype: DType) -> Self {
        let is_input = matches!(self.fusion.0.borrow().steps[self.step].node, Node::Input(_));
        let is_rounded = !dtype.is_half() || (is_input && !self.is_scalar());
        if dtype == self.dtype && is_rounded {
            return self;
        }
        self.fusion.push(Node::Cast([self.step]), dtype)
    }

    fn is_scalar(self) -> bool {
        let record = self.fusion.0.borrow();
        matches!(record.steps[self.step].node, Node::Input(index) if record.inputs[index].is_scalar)
    }

    /// Gives `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
    pub fn elu(self, alpha: impl Term<'f>) -> Self {
        self.gt(0).select(self, self.unary(UnaryOp::Elu) * alpha)
    }

    shorthands!(unary: recip Recip, abs Abs, sign Sign, sqr Sqr, sqrt Sqrt, exp Exp, log Log, sin Sin,
        cos Cos, tan Tan, tanh Tanh, erf Erf, ceil Ceil, floor Floor, round Round, normcdf NormCdf,
        relu Relu, gelu_tanh GeluTanh, gelu_erf GeluErf, silu Silu, sigmoid Sigmoid);
    shorthands!(binary, BinaryOp: minimum Minimum, maximum Maximum, pow Pow);
    shorthands!(compare, CompareOp: eq Eq, ne Ne, lt Lt, le Le, gt Gt, ge Ge);

    pub(crate) fn is_built_in(self) -> bool {
        self.fusion.0.borrow().is_built_in
    }

    pub(crate) fn program(self, reduce: Option<ReduceOp>) -> Result<Program> {
        let record = self.fusion.0.borrow();
        let program = Program::new(record.inputs.clone(), &record.steps[..=self.step], reduce);
        let (inputs, steps) = (program.inputs.len(), program.steps.len());
        let mistake = if let Some(mistake) = &record.first_mistake {
            mistake.clone()
        } else if inputs >= MAX_OPERANDS {
            format!("it has {inputs} inputs, and the limit is {}", MAX_OPERANDS - 1)
        } else if steps > MAX_STEPS {
            format!("it has {steps} steps, and the limit is {MAX_STEPS}")
        } else {
            return Ok(program);
        };
        Err(Error::invalid_argument(format!("make the operation {}", program.describe()), mistake))
    }
}

impl ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(UnaryOp::Neg)
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<'f, T: Term<'f>> ops::$op<T> for Expr<'f> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        // One float and one integer type, so that the type of `1.0 - x` can be inferred.
        operators!(@left $op $method f64);
        operators!(@left $op $method i64);
    )*};
    (@left $op:ident $method:ident $number:ty) => {
        impl<'f> ops::$op<Expr<'f>> for $number {
            type Output = Expr<'f>;

            fn $method(self, other: Expr<'f>) -> Expr<'f> {
                other.fusion.constant(other.dtype, self).binary(BinaryOp::$op, other)
            }
        }
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);
