//! The lists of built-in operations.

use std::fmt;

use crate::DType;

/// Declares an enum of operations, each with the name that messages and kernels know it by.
macro_rules! operations {
    ($(#[$doc:meta])* $list:ident { $($(#[$each:meta])* $variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $list {
            $($(#[$each])* $variant,)*
        }

        impl $list {
            /// Every one of them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        /// Prints in snake case.
        impl fmt::Display for $list {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $name,)*
                })
            }
        }
    };
}

operations! {
    /// A function of one element. Integers have only those that [`supports`](Self::supports) names.
    UnaryOp {
        /// The same bits.
        Copy = "copy",
        /// `-x`. Integers wrap, unsigned ones too.
        Neg = "neg",
        /// `1 / x`.
        Recip = "recip",
        /// `|x|`. The least signed integer stays as it is.
        Abs = "abs",
        /// 1 or -1. A zero or a NaN stays as it is.
        Sign = "sign",
        /// `x * x`.
        Sqr = "sqr",
        /// The square root.
        Sqrt = "sqrt",
        /// `e` to the power `x`.
        Exp = "exp",
        /// The natural logarithm.
        Log = "log",
        /// The sine, of radians.
        Sin = "sin",
        /// The cosine, of radians.
        Cos = "cos",
        /// The tangent, of radians.
        Tan = "tan",
        /// The hyperbolic tangent.
        Tanh = "tanh",
        /// The error function.
        Erf = "erf",
        /// Rounds up.
        Ceil = "ceil",
        /// Rounds down.
        Floor = "floor",
        /// Rounds to the nearest whole number, and halves to the even one.
        Round = "round",
        /// The standard normal distribution's cumulative function.
        NormCdf = "normcdf",
        /// `maximum(x, 0)`.
        Relu = "relu",
        /// `x` if it is positive, else `exp(x) - 1`. For another α there is
        /// [`launch_elu`](crate::OpLauncher::launch_elu).
        Elu = "elu",
        /// `x / 2 * (1 + tanh(sqrt(2 / π) * (x + 0.044715 * x³)))`.
        #[doc(alias = "gelu")]
        GeluTanh = "gelu_tanh",
        /// `x * normcdf(x)`, which is PyTorch's default.
        #[doc(alias = "gelu")]
        GeluErf = "gelu_erf",
        /// `x * sigmoid(x)`.
        Silu = "silu",
        /// `1 / (1 + exp(-x))`.
        Sigmoid = "sigmoid",
    }
}

impl UnaryOp {
    /// Returns whether the type has it. Floats have all; integers have `Copy`, `Neg`, `Abs`,
    /// `Sign`, `Sqr`, `Ceil`, `Floor`, `Round` and `Relu`.
    pub const fn supports(self, dtype: DType) -> bool {
        use UnaryOp::{Abs, Ceil, Copy, Floor, Neg, Relu, Round, Sign, Sqr};
        dtype.is_float()
            || matches!(self, Copy | Neg | Abs | Sign | Sqr | Ceil | Floor | Round | Relu)
    }
}

operations! {
    /// A function of two elements of one type. Every type has all of them, and integers wrap.
    BinaryOp {
        /// `a + b`.
        Add = "add",
        /// `a - b`.
        Sub = "sub",
        /// `a * b`.
        Mul = "mul",
        /// `a / b`. Integers round towards zero, and give 0 where `b` is 0.
        Div = "div",
        /// The lesser, where -0 is less than +0; NaN if either is.
        Minimum = "minimum",
        /// The greater, where +0 is greater than -0; NaN if either is.
        Maximum = "maximum",
        /// `a` to the power `b`. For integers, a negative power of anything but 1 and -1 is 0.
        Pow = "pow",
    }
}

operations! {
    /// A comparison, which gives a `u8` of 1 or 0. With a NaN only `Ne` holds.
    CompareOp {
        /// `a == b`.
        Eq = "eq",
        /// `a != b`.
        Ne = "ne",
        /// `a < b`.
        Lt = "lt",
        /// `a <= b`.
        Le = "le",
        /// `a > b`.
        Gt = "gt",
        /// `a >= b`.
        Ge = "ge",
    }
}

operations! {
    /// A way to fold many elements into one.
    ReduceOp {
        /// The sum, which for no elements is 0. Integers wrap.
        Sum = "sum",
        /// The least, as [`BinaryOp::Minimum`] has it.
        Min = "min",
        /// The greatest, as [`BinaryOp::Maximum`] has it.
        Max = "max",
    }
}

impl ReduceOp {
    pub(crate) fn combiner(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Min => BinaryOp::Minimum,
            Self::Max => BinaryOp::Maximum,
        }
    }
}
