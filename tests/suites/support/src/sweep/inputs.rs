//! The corner cases of each type, and their combinations.

use std::f64::consts::PI;
use std::fmt;

use super::Type;

/// The arguments that a function is tried on: every combination of some values of each type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inputs(Vec<(Type, Vec<u64>)>);

impl Inputs {
    /// The more arguments there are, the fewer values each one has.
    pub fn new(types: &[Type]) -> Self {
        let values = |ty: Type| match (ty.is_float(), types.len()) {
            (true, 1) => many_floats(ty),
            (false, 1) => many_integers(ty),
            (true, 2) => few_floats(ty),
            (false, 2) => few_integers(ty),
            (true, _) => few_floats(ty)[..6].into(),
            (false, _) => few_integers(ty)[..6].into(),
        };
        Self(types.iter().map(|&ty| (ty, values(ty))).collect())
    }

    /// One value for each of 32 lanes. A warp of 64 gets them twice, and so gives the same answers.
    pub fn lanes(ty: Type) -> Self {
        let values = if ty.is_float() { few_floats(ty) } else { many_integers(ty) };
        Self(vec![(ty, values.into_iter().cycle().take(32).collect())])
    }

    /// The number of combinations.
    pub fn cases(&self) -> usize {
        self.0.iter().map(|(_, values)| values.len()).product()
    }

    /// The bits of one argument in each case. The last argument changes fastest.
    pub fn column(&self, argument: usize) -> Vec<u64> {
        (0..self.cases()).map(|case| self.arguments(case)[argument].1).collect()
    }

    /// The arguments of `threads` threads, four words each. They start again after the last case.
    pub fn for_threads(&self, threads: usize) -> Vec<[u64; 4]> {
        let words = |arguments: Vec<(Type, u64)>| {
            std::array::from_fn(|index| arguments.get(index).map_or(0, |&(_, bits)| bits))
        };
        (0..threads).map(|thread| words(self.arguments(thread))).collect()
    }

    pub(super) fn arguments(&self, mut case: usize) -> Vec<(Type, u64)> {
        let mut arguments = Vec::new();
        for (ty, values) in self.0.iter().rev() {
            arguments.insert(0, (*ty, values[case % values.len()]));
            case /= values.len();
        }
        arguments
    }
}

impl fmt::Display for Inputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "for")?;
        for ((ty, values), name) in self.0.iter().zip(["x", "y", "z"]) {
            let values = Vec::from_iter(values.iter().map(|&bits| show_input(*ty, bits)));
            write!(f, " {name}: {ty} in [{}]", values.join(" "))?;
        }
        Ok(())
    }
}

pub(super) fn show_input(ty: Type, bits: u64) -> String {
    let is_negative_nan = ty.value(bits).is_nan() && bits & sign(ty) != 0;
    if is_negative_nan { "-NaN".to_owned() } else { ty.show(bits) }
}

pub(super) fn sign(ty: Type) -> u64 {
    1 << (ty.bits() - 1)
}

/// The bits of the least normal number, the greatest number, infinity and a quiet NaN.
fn limits(ty: Type) -> [u64; 4] {
    let infinity = ty.round(f64::INFINITY);
    let least = 1 << infinity.trailing_zeros();
    [least, infinity - 1, infinity, infinity | least >> 1]
}

fn many_floats(ty: Type) -> Vec<u64> {
    let [half, one] = [0.5, 1.0].map(|value| ty.round(value));
    let two_to = |power: i32| f64::from_bits(((1023 + power) as u64) << 52);
    // Roundings, the poles and zeros of functions, and where `exp` overflows or is subnormal.
    let ordinary = [0.1, 1.5, 2.0, 2.5, PI, 12.3, 100.0, 720.0];
    // Ties of f16 and bf16, and numbers just past them, which going through f32 would make ties.
    let ties = [two_to(-25), 1.0 + two_to(-11) + 1e-12, 1.0 + two_to(-8) + 1e-12, 65520.0];
    let integers = [two_to(23) + 1.0, two_to(31), two_to(32), two_to(63), two_to(64)];
    let rounded = ordinary.into_iter().chain(ties).chain(integers).map(|value| ty.round(value));
    let near = [0, 1, half - 1, half, one - 1, one];
    let mut sizes = Vec::from_iter(rounded.chain(near).chain(limits(ty)));
    sizes.sort_unstable();
    sizes.dedup();
    sizes.into_iter().flat_map(|size| [size, size | sign(ty)]).collect()
}

fn few_floats(ty: Type) -> Vec<u64> {
    let [_, greatest, infinity, nan] = limits(ty);
    let [third, minus_one, one, other, odd] =
        [1.0 / 3.0, -1.0, 1.0, 2.5, -3.0].map(|x| ty.round(x));
    let [minus_zero, minus_infinity] = [0, infinity].map(|size| size | sign(ty));
    vec![
        0,
        minus_zero,
        third,
        odd,
        infinity,
        nan,
        1,
        one,
        minus_one,
        other,
        greatest,
        minus_infinity,
    ]
}

fn many_integers(ty: Type) -> Vec<u64> {
    let top = i128::from(sign(ty));
    let small = [0, 1, -1, 2, -2, 3, -7, 31, 32, 255, 256, 2049, 65519, 65520];
    // Going through f32, or through f64, would make a tie of bf16 of each of the first two.
    let large = [(1 << 30) + (1 << 22) + 1, (1 << 62) + (1 << 54) + 1, (1 << 24) + 1, 0x1234_5678];
    let limits = [-large[1], 1 << 32, top - 1, top, top + 1];
    let mut values = Vec::new();
    for bits in small.into_iter().chain(large).chain(limits).map(|value| ty.wrap(value)) {
        values.extend((!values.contains(&bits)).then_some(bits));
    }
    values
}

fn few_integers(ty: Type) -> Vec<u64> {
    let top = i128::from(sign(ty));
    [0, -1, 33, top - 1, top, 0x9abc_def0_1284_5678, 1, 2, -7].map(|value| ty.wrap(value)).into()
}
