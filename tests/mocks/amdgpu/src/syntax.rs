//! LLVM's text of one instruction, split into its name, operands and modifiers.

use crate::wave::{ACCUMULATORS, EXEC, FLAT_SCRATCH, M0, NULL, TTMP, VCC};
use crate::{PRIVATE_APERTURE, Result, SHARED_APERTURE};

/// A decoder takes each modifier that it honours, so whatever is left over is unknown.
pub(crate) struct Syntax<'a> {
    /// The mnemonic without its encoding.
    pub name: &'a str,
    /// `e32`, `e64`, `sdwa`, `dpp`, or empty for an instruction that has only one encoding.
    pub encoding: &'a str,
    pub operands: Vec<Operand>,
    /// Each `key`, `key:value` or `key(value)`.
    pub modifiers: Vec<(&'a str, &'a str)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub kind: Kind,
    pub neg: bool,
    pub abs: bool,
    pub sext: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Scalar {
        first: usize,
        count: usize,
    },
    /// `half` is 0 for `v1.l` and 1 for `v1.h`.
    Vector {
        first: usize,
        count: usize,
        half: Option<u32>,
    },
    /// An inline constant, which has every operand's full width.
    Integer(i64),
    /// An inline constant, which takes the operand's format.
    Float(f64),
    /// The 32 bits that follow the instruction.
    Literal(i64),
    /// A part of an address that is left out.
    Off,
}

impl<'a> Syntax<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut depth = 0;
        let mut words = text.split(move |letter| {
            depth +=
                i32::from(matches!(letter, '[' | '(')) - i32::from(matches!(letter, ']' | ')'));
            depth == 0 && matches!(letter, ' ' | ',')
        });
        let mnemonic = words.next().unwrap_or_default();
        let (name, encoding) = ["_e64_dpp", "_dpp", "_sdwa", "_e32", "_e64"]
            .into_iter()
            .find_map(|end| Some((mnemonic.strip_suffix(end)?, end.rsplit('_').next()?)))
            .unwrap_or((mnemonic, ""));
        let mut syntax = Self { name, encoding, operands: Vec::new(), modifiers: Vec::new() };
        for word in words.filter(|word| !word.is_empty()) {
            match Operand::parse(word) {
                Some(operand) => syntax.operands.push(operand),
                None => {
                    let (key, value) = word.split_once([':', '(']).unwrap_or((word, ""));
                    syntax.modifiers.push((key, value.trim_matches(['[', ']', ')'])));
                }
            }
        }
        syntax
    }

    pub fn take(&mut self, key: &str) -> Option<&'a str> {
        let index = self.modifiers.iter().position(|(found, _)| *found == key)?;
        Some(self.modifiers.remove(index).1)
    }

    pub fn flag(&mut self, key: &str) -> bool {
        self.take(key).is_some()
    }

    pub fn number(&mut self, key: &str) -> Option<i64> {
        integer(self.take(key)?)
    }

    /// The numbers of a modifier such as `op_sel:[1,0]`.
    pub fn list(&mut self, key: &str) -> Option<Vec<u32>> {
        self.take(key)?.split(',').map(|item| item.parse().ok()).collect()
    }

    pub fn operand(&self, index: usize) -> Result<Operand> {
        self.operands.get(index).copied().ok_or_else(|| format!("operand {index} is unknown"))
    }

    pub fn vector(&self, index: usize) -> Result<usize> {
        match self.operand(index)?.kind {
            Kind::Vector { first, .. } => Ok(first),
            _ => Err(format!("operand {index} is not a vector register")),
        }
    }

    pub fn scalar(&self, index: usize) -> Result<usize> {
        match self.operand(index)?.kind {
            Kind::Scalar { first, .. } => Ok(first),
            _ => Err(format!("operand {index} is not a scalar register")),
        }
    }

    pub fn constant(&self, index: usize) -> Result<i64> {
        match self.operand(index)?.kind {
            Kind::Integer(value) | Kind::Literal(value) => Ok(value),
            _ => Err(format!("operand {index} is not a number")),
        }
    }
}

impl Operand {
    pub fn plain(kind: Kind) -> Self {
        Self { kind, neg: false, abs: false, sext: false }
    }

    fn parse(word: &str) -> Option<Self> {
        let within = |start, end| word.strip_prefix(start)?.strip_suffix(end);
        if let Some(kind) = Kind::parse(within("lit(", ")").unwrap_or(word)) {
            Some(Self::plain(kind))
        } else if let Some(rest) = within("-", "").or_else(|| within("neg(", ")")) {
            Some(Self { neg: true, ..Self::parse(rest)? })
        } else if let Some(rest) = within("|", "|") {
            Some(Self { abs: true, ..Self::parse(rest)? })
        } else {
            Some(Self { sext: true, ..Self::parse(within("sext(", ")")?)? })
        }
    }
}

impl Kind {
    fn parse(word: &str) -> Option<Self> {
        match word {
            "off" => return Some(Self::Off),
            "src_shared_base" => return Some(Self::Integer(SHARED_APERTURE as i64)),
            "src_private_base" => return Some(Self::Integer(PRIVATE_APERTURE as i64)),
            "m0" => return Some(Self::Scalar { first: M0, count: 1 }),
            "null" => return Some(Self::Scalar { first: NULL, count: 1 }),
            _ => {}
        }
        if word.trim_start_matches('-').starts_with(|letter: char| letter.is_ascii_digit()) {
            return match integer(word) {
                Some(value) if word.contains('x') => Some(Self::Literal(value)),
                Some(value) => Some(Self::Integer(value)),
                None => word.parse().ok().map(Self::Float),
            };
        }
        for (name, first) in [("vcc", VCC), ("exec", EXEC), ("flat_scratch", FLAT_SCRATCH)] {
            match word.strip_prefix(name) {
                Some("") => return Some(Self::Scalar { first, count: 2 }),
                Some("_lo") => return Some(Self::Scalar { first, count: 1 }),
                Some("_hi") => return Some(Self::Scalar { first: first + 1, count: 1 }),
                _ => {}
            }
        }
        Self::register(word)
    }

    fn register(word: &str) -> Option<Self> {
        let (word, half) = match word.split_once('.') {
            Some((word, half)) => (word, Some(u32::from(half == "h"))),
            None => (word, None),
        };
        let (file, numbers) = word.split_at(word.find(|letter: char| !letter.is_alphabetic())?);
        let numbers = numbers.trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let (first, last): (usize, usize) = (first.parse().ok()?, last.parse().ok()?);
        let count = last + 1 - first;
        match file {
            "s" => Some(Self::Scalar { first, count }),
            "ttmp" => Some(Self::Scalar { first: TTMP + first, count }),
            "v" => Some(Self::Vector { first, count, half }),
            "a" => Some(Self::Vector { first: ACCUMULATORS + first, count, half }),
            _ => None,
        }
    }
}

pub(crate) fn integer(word: &str) -> Option<i64> {
    if let Some(rest) = word.strip_prefix('-') {
        return integer(rest).map(i64::wrapping_neg);
    }
    match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(|bits| bits as i64),
        None => word.parse().ok(),
    }
}
