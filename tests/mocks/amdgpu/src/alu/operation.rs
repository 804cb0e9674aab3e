//! An operation: a function of one lane's typed values, wrapped to run over a whole wave.

use half::f16;

use crate::machine::Frame;

/// The type of an operand, which decides how it is read and written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Type {
    /// A lane's bit of a mask, or `SCC` in a scalar instruction.
    Flag,
    Unsigned(u32),
    Signed(u32),
    Float(u32),
}

impl Type {
    pub const fn bits(self) -> u32 {
        match self {
            Self::Flag => 1,
            Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits) => bits,
        }
    }
}

pub(crate) trait Value: Copy + PartialOrd + Send + Sync + 'static {
    const TYPE: Type;
    /// Ignores the bits above its own.
    fn from_raw(bits: u64) -> Self;
    fn raw(self) -> u64;
}

macro_rules! values {
    ($($type:ty: $kind:expr, $from:expr, $to:expr;)*) => {$(
        impl Value for $type {
            const TYPE: Type = $kind;
            fn from_raw(bits: u64) -> Self {
                $from(bits)
            }
            fn raw(self) -> u64 {
                $to(self).into()
            }
        }
    )*};
}

values! {
    bool: Type::Flag, |bits| bits != 0, u8::from;
    u16: Type::Unsigned(16), |bits| bits as u16, u64::from;
    u32: Type::Unsigned(32), |bits| bits as u32, u64::from;
    u64: Type::Unsigned(64), u64::from, u64::from;
    i16: Type::Signed(16), |bits| bits as i16, i16::cast_unsigned;
    i32: Type::Signed(32), |bits| bits as i32, i32::cast_unsigned;
    i64: Type::Signed(64), u64::cast_signed, i64::cast_unsigned;
    f16: Type::Float(16), |bits| f16::from_bits(bits as u16), f16::to_bits;
    f32: Type::Float(32), |bits| f32::from_bits(bits as u32), f32::to_bits;
    f64: Type::Float(64), f64::from_bits, f64::to_bits;
}

/// What an operation returns: a value, a flag, or both.
pub(crate) trait Output {
    const VALUE: Option<Type>;
    const HAS_FLAG: bool;
    fn split(self) -> (u64, bool);
}

impl<T: Value> Output for T {
    const VALUE: Option<Type> = if Self::HAS_FLAG { None } else { Some(T::TYPE) };
    const HAS_FLAG: bool = matches!(T::TYPE, Type::Flag);
    fn split(self) -> (u64, bool) {
        (self.raw(), self.raw() != 0)
    }
}

impl<T: Value> Output for (T, bool) {
    const VALUE: Option<Type> = Some(T::TYPE);
    const HAS_FLAG: bool = true;
    fn split(self) -> (u64, bool) {
        (self.0.raw(), self.1)
    }
}

pub(crate) struct Operation {
    pub inputs: Vec<Type>,
    pub value: Option<Type>,
    pub has_flag: bool,
    pub function: Box<dyn LaneFunction>,
}

/// The loop over the lanes is a method, so that the function is compiled into it.
pub(crate) trait LaneFunction: Send + Sync {
    fn one_lane(&self, lane: usize, inputs: [u64; 4]) -> (u64, bool);
    fn every_lane(&self, frame: &mut Frame);
}

impl<R: Output, F: Fn(usize, [u64; 4]) -> R + Send + Sync> LaneFunction for F {
    fn one_lane(&self, lane: usize, inputs: [u64; 4]) -> (u64, bool) {
        self(lane, inputs).split()
    }

    fn every_lane(&self, frame: &mut Frame) {
        let [a, b, c, d] = &frame.inputs;
        let mut flags = 0;
        for lane in 0..frame.lanes.min(64) {
            let (value, flag) = self(lane, [a[lane], b[lane], c[lane], d[lane]]).split();
            frame.values[lane] = value;
            flags |= u64::from(R::HAS_FLAG && flag) << lane;
        }
        frame.flags = flags;
    }
}

impl Operation {
    /// An operation from a function of the lane's number and its raw inputs.
    pub fn new<R: Output>(
        inputs: &[Type],
        function: impl Fn(usize, [u64; 4]) -> R + Send + Sync + 'static,
    ) -> Self {
        let function = Box::new(function);
        Self { inputs: inputs.into(), value: R::VALUE, has_flag: R::HAS_FLAG, function }
    }
}

/// A function of one to four [`Value`]s.
pub(crate) trait Arithmetic<Inputs> {
    fn operation(self) -> Operation;
}

macro_rules! functions {
    ($(($($input:ident $index:tt),*))*) => {$(
        impl<$($input: Value,)* R: Output, F> Arithmetic<($($input,)*)> for F
        where
            F: Fn($($input),*) -> R + Send + Sync + 'static,
        {
            fn operation(self) -> Operation {
                Operation::new(&[$($input::TYPE),*], move |_, raw| {
                    self($($input::from_raw(raw[$index])),*)
                })
            }
        }
    )*};
}

functions!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// The operation that applies `function` in every lane.
pub(crate) fn op<Inputs>(function: impl Arithmetic<Inputs>) -> Option<Operation> {
    Some(function.operation())
}
