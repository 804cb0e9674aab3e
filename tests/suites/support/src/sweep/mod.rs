//! The corner sweep: every function on corner cases, held to the answers of an NVIDIA card.
//!
//! A file of answers has a line that starts with `for` for each set of [`Inputs`], and below it a line
//! for each function: `function -> type: answers`. `NaN*3` stands for three in a row, and `as other`
//! for the answers of an earlier function. With `SIMT_RECORD_ANSWERS=FOLDER`, a sweep on an NVIDIA
//! card writes its file there and compares nothing.

mod inputs;
mod number;

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::{env, fs, iter};

pub use inputs::Inputs;
use inputs::{show_input, sign};
pub use number::Type;

const RECORD: &str = "SIMT_RECORD_ANSWERS";

/// How far a float may be from the recorded answer. Whatever the bound, a NaN must be a NaN, and a
/// zero, a one or an infinity that comes of a zero, an infinity or a NaN must be exact.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bound {
    /// In steps from one float to the next.
    pub ulps: u64,
    /// A difference that is always allowed.
    pub absolute: f64,
}

impl Bound {
    /// The same bits, sign of zero and all.
    pub const EXACT: Self = Self { ulps: 0, absolute: 0.0 };

    fn allows(self, ty: Type, found: u64, answer: u64, arguments: &[f64]) -> bool {
        let (x, y) = (ty.value(found), ty.value(answer));
        if found == answer || !ty.is_float() || x.is_nan() || y.is_nan() {
            return found == answer || (x.is_nan() && y.is_nan());
        }
        let is_special = |value: &f64| *value == 0.0 || !value.is_finite();
        if arguments.iter().any(is_special) && (is_special(&y) || y.abs() == 1.0) {
            return false;
        }
        let is_near = (found ^ answer) & sign(ty) == 0 && found.abs_diff(answer) <= self.ulps;
        is_near || (x - y).abs() < self.absolute
    }
}

/// One device's results, which are compared with the answers as they come in.
#[derive(Debug)]
pub struct Sweep {
    name: &'static str,
    /// The type and the answers that are not yet compared, by inputs and function.
    answers: BTreeMap<(&'static str, &'static str), (&'static str, &'static str)>,
    /// The inputs, the function, its type and its results, as a file of answers has them.
    results: Vec<[String; 4]>,
    differences: Vec<String>,
}

impl Sweep {
    /// `answers` is the text of the file `name`.
    pub fn new(name: &'static str, answers: &'static str) -> Self {
        let (mut parsed, mut inputs) = (BTreeMap::new(), "");
        for line in answers.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let Some((function, rest)) = line.rsplit_once(" -> ") else {
                inputs = line;
                continue;
            };
            let (ty, list) = rest.split_once(": ").unwrap();
            let earlier = list.strip_prefix("as ").map(|other| parsed[&(inputs, other)]);
            parsed.insert((inputs, function), earlier.unwrap_or((ty, list)));
        }
        Self { name, answers: parsed, results: Vec::new(), differences: Vec::new() }
    }

    /// Whether this run writes the answers.
    pub fn is_recording() -> bool {
        env::var_os(RECORD).is_some()
    }

    /// Takes the bits that a function gave in each case. `bound` is given the arguments of one.
    pub fn add(
        &mut self,
        function: &str,
        inputs: &Inputs,
        (ty, results): (Type, &[u64]),
        bound: impl Fn(&[f64]) -> Bound,
    ) {
        assert_eq!(results.len(), inputs.cases(), "{function}");
        let heading = inputs.to_string();
        let types = Vec::from_iter(inputs.arguments(0).iter().map(|(ty, _)| ty.to_string()));
        // The spaces of `stringify!` vary with rustc's version.
        let is_same = |other: &str| other.replace(' ', "") == function.replace(' ', "");
        let key = self.answers.keys().copied().find(|key| key.0 == heading && is_same(key.1));
        let difference = match key.and_then(|key| self.answers.remove(&key)) {
            None => Some("has no answers for these inputs".to_owned()),
            Some((other, _)) if other != ty.to_string() => Some(format!("gives {ty}, not {other}")),
            Some((_, list)) => compare(inputs, ty, results, &expand(ty, list), bound),
        };
        let types = types.join(", ");
        self.differences.extend(difference.map(|what| format!("{function} of ({types}) {what}")));
        self.results.push([heading, function.to_owned(), ty.to_string(), compress(ty, results)]);
    }

    /// Fails with every difference, or else records the answers. `device` is the device's name.
    pub fn finish(mut self, device: &str) {
        if let Some(folder) = env::var_os(RECORD) {
            assert!(device.contains("NVIDIA"), "{RECORD} needs an NVIDIA card, and not {device}");
            return fs::write(PathBuf::from(folder).join(self.name), self.file(device)).unwrap();
        }
        let unused = self.answers.keys().map(|(_, function)| format!("{function} was not run"));
        self.differences.extend(unused);
        assert!(
            self.differences.is_empty(),
            "{device} differs from {} in {} of {} functions:\n{}\n\
             For new functions or inputs, record the answers again as docs/architecture.md says.",
            self.name,
            self.differences.len(),
            self.results.len(),
            self.differences.join("\n")
        );
    }

    fn file(&self, device: &str) -> String {
        let mut text = format!("# Recorded on {device} with {RECORD}; see docs/architecture.md.\n");
        for group in self.results.chunk_by(|[a, ..], [b, ..]| a == b) {
            _ = writeln!(text, "\n{}", group[0][0]);
            for (index, [_, function, ty, list]) in group.iter().enumerate() {
                let earlier =
                    group[..index].iter().find(|other| [ty, list] == [&other[2], &other[3]]);
                let list = earlier.map_or(list.clone(), |[_, other, ..]| format!("as {other}"));
                _ = writeln!(text, "{function} -> {ty}: {list}");
            }
        }
        text
    }
}

/// The first few cases that are out of bounds, if there are any.
fn compare(
    inputs: &Inputs,
    ty: Type,
    results: &[u64],
    answers: &[u64],
    bound: impl Fn(&[f64]) -> Bound,
) -> Option<String> {
    assert_eq!(answers.len(), results.len(), "the file of answers is damaged");
    let describe = |(case, (&found, &answer))| {
        let arguments = inputs.arguments(case);
        let values = Vec::from_iter(arguments.iter().map(|&(ty, bits)| ty.value(bits)));
        (!bound(&values).allows(ty, found, answer, &values)).then(|| {
            let shown = Vec::from_iter(arguments.iter().map(|&(ty, bits)| show_input(ty, bits)));
            format!("{} for {} at ({})", ty.show(found), ty.show(answer), shown.join(", "))
        })
    };
    let wrong = Vec::from_iter(results.iter().zip(answers).enumerate().filter_map(describe));
    let first = wrong[..wrong.len().min(4)].join("; ");
    (!wrong.is_empty()).then(|| format!("is wrong in {} cases: {first}", wrong.len()))
}

fn compress(ty: Type, results: &[u64]) -> String {
    let words = Vec::from_iter(results.iter().map(|&bits| ty.show(bits)));
    let run = |run: &[String]| match run.len() {
        1 => run[0].clone(),
        len => format!("{}*{len}", run[0]),
    };
    Vec::from_iter(words.chunk_by(PartialEq::eq).map(run)).join(" ")
}

fn expand(ty: Type, list: &str) -> Vec<u64> {
    let runs = list.split(' ').map(|run| run.split_once('*').unwrap_or((run, "1")));
    runs.flat_map(|(word, len)| iter::repeat_n(ty.read(word), len.parse().unwrap())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_forgives_last_places_and_no_special_value() {
        let ty = Type::Float(32);
        let allows = |found: f32, answer: f32, x| {
            let [found, answer] = [found, answer].map(|value| value.to_bits().into());
            Bound { ulps: 1, absolute: 0.0 }.allows(ty, found, answer, &[x])
        };
        assert!(allows(2_f32.next_up(), 2.0, 0.7) && allows(-f32::NAN, f32::NAN, 0.7));
        assert!(!allows(2_f32.next_up().next_up(), 2.0, 0.7));
        assert!(!allows(0.0, -0.0, 0.7) && !allows(f32::INFINITY, f32::NAN, 0.7));
        assert!(!allows(1_f32.next_up(), 1.0, 0.0) && !allows(f32::MAX, f32::INFINITY, 0.0));
    }

    #[test]
    fn a_recorded_file_accepts_its_own_results_and_no_others() {
        for name in ["f16", "bf16", "f32", "f64", "i32", "u64"] {
            let ty = name.parse().unwrap();
            let inputs = Inputs::new(&[ty]);
            let run = |answers, second: &[u64]| {
                let mut sweep = Sweep::new("test.txt", answers);
                sweep.add("x", &inputs, (ty, &inputs.column(0)), |_| Bound::EXACT);
                sweep.add("+x", &inputs, (ty, second), |_| Bound::EXACT);
                sweep
            };
            let mut results = inputs.column(0);
            let answers = &*run("", &results).file("a test").leak();
            assert_eq!(run(answers, &results).differences, [""; 0]);
            results[0] = sign(ty);
            assert!(run(answers, &results).differences[0].contains("is wrong in 1 cases"));
        }
    }
}
