//! Every kernel that an operation has: its name, its C++, and whether a bundle is to hold it.

use std::sync::LazyLock;

use simt::Source;

use crate::Operation;
use crate::algorithm::{Algorithm, Header};
use crate::formula::Formula;
use crate::gpu::{self, COMMON_HEADERS, FORMULA_HEADERS, Variant};
use crate::operation::Kind;
use crate::program::Program;

/// The launches that operations are prepared for ahead of time. Any other compiles its own kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Coverage {
    /// Every launch. A bundle leaves out the largest elementwise kernels, so it is slower at
    /// transposing rows that are not multiples of 16 bytes, on very short rows of small elements, and
    /// on tensors of over 2 billion elements.
    AnyLayout,
    /// For elementwise operations, launches on scalars and contiguous tensors of one shape, which
    /// start at a multiple of 16 bytes as whole buffers do, and have under 2 billion elements. That
    /// takes one small kernel. Other operations are prepared for any layout all the same, but
    /// without the kernels that only make some layouts faster.
    Contiguous,
    /// Every launch, each with its fastest kernel.
    Fastest,
}

impl Coverage {
    pub(crate) fn kernels(self, operations: &[Operation]) -> Vec<KernelId> {
        let is_wanted = |id: &KernelId| match *id {
            KernelId::Formula(formula, _) if formula.program().reduce.is_some() => true,
            KernelId::Formula(_, variant) => match self {
                Self::Contiguous => variant == Variant::Flat,
                Self::AnyLayout => !variant.is_optional(),
                Self::Fastest => variant != Variant::Scalar,
            },
            KernelId::Algorithm(..) => self != Self::Contiguous || id.fallback().is_none(),
        };
        // A helper may have helpers of its own.
        let (mut operations, mut next) = (operations.to_vec(), 0);
        while let Some(operation) = operations.get(next) {
            if let Kind::Algorithm(algorithm) = operation.0 {
                operations.extend(algorithm.helpers.iter().map(|&helper| Operation::from(helper)));
            }
            next += 1;
        }
        let is_first = |&(index, operation): &(usize, &_)| !operations[..index].contains(operation);
        let distinct = operations.iter().enumerate().filter(is_first);
        distinct.flat_map(|(_, &operation)| KernelId::all(operation)).filter(is_wanted).collect()
    }
}

/// One kernel of one operation.
#[derive(Clone, Copy, Debug)]
pub(crate) enum KernelId {
    Formula(Formula, Variant),
    Algorithm(&'static Algorithm, usize),
}

impl KernelId {
    /// Returns an operation's kernels, in the order of their indices.
    pub fn all(operation: Operation) -> Vec<Self> {
        match operation.0 {
            Kind::Formula(formula) => {
                Variant::all(formula).map(|variant| Self::Formula(formula, variant)).collect()
            }
            Kind::Algorithm(algorithm) => (0..algorithm.kernels.len())
                .map(|index| Self::Algorithm(algorithm, index))
                .collect(),
        }
    }

    pub fn operation(self) -> Operation {
        match self {
            Self::Formula(formula, _) => formula.into(),
            Self::Algorithm(algorithm, _) => algorithm.into(),
        }
    }

    /// Returns a number that is unique among its operation's kernels.
    #[inline]
    pub fn index(self) -> usize {
        match self {
            Self::Formula(_, variant) => variant.index(),
            Self::Algorithm(_, index) => index,
        }
    }

    /// If calls can do without this kernel, returns the index of one that a bundle then has.
    #[inline]
    pub fn fallback(self) -> Option<usize> {
        match self {
            Self::Formula(_, variant) => variant.is_optional().then(|| Variant::Scalar.index()),
            Self::Algorithm(algorithm, index) => algorithm.kernels[index].is_optional.then_some(0),
        }
    }

    /// The name ends in a hash of the kernel's C++, so that no other version's kernel is mistaken
    /// for it.
    pub fn name(self) -> String {
        const FNV_BASIS: u128 = 0x6c62272e_07bb0142_62b82175_6295c58d;
        static COMMON: LazyLock<u128> = LazyLock::new(|| hash_all(FNV_BASIS, &COMMON_HEADERS));
        static FORMULAS: LazyLock<u128> = LazyLock::new(|| hash_all(*COMMON, &FORMULA_HEADERS));
        let (words, of_headers) = match self {
            Self::Formula(formula, variant) => (format!("{formula}_{variant}"), *FORMULAS),
            Self::Algorithm(algorithm, index) => (
                format!("{}_{}", algorithm.name, algorithm.kernels[index].name),
                hash_all(*COMMON, &self.own_headers()),
            ),
        };
        format!("{words}_{:032x}", hash(of_headers, &self.text("")))
    }

    fn may_have_halves(self) -> bool {
        let Self::Formula(formula, _) = self else { return true };
        let Program { inputs, steps, .. } = formula.program();
        inputs.iter().any(|input| input.dtype.is_half())
            || steps.iter().any(|step| step.dtype.is_half())
    }

    fn own_headers(self) -> Vec<Header> {
        match self {
            Self::Formula(..) => FORMULA_HEADERS.to_vec(),
            Self::Algorithm(algorithm, _) => algorithm.all_headers().collect(),
        }
    }

    fn text(self, name: &str) -> String {
        match self {
            Self::Formula(formula, variant) => gpu::kernel(formula, variant, name),
            Self::Algorithm(algorithm, index) => algorithm.kernels[index].text(name),
        }
    }
}

fn hash(so_far: u128, text: &str) -> u128 {
    const FNV_PRIME: u128 = (1 << 88) + 0x13b;
    // A checkout may have changed the line endings.
    let bytes = text.bytes().filter(|&byte| byte != b'\r');
    bytes.fold(so_far, |hash, byte| (hash ^ u128::from(byte)).wrapping_mul(FNV_PRIME))
}

fn hash_all(so_far: u128, headers: &[Header]) -> u128 {
    headers.iter().fold(so_far, |so_far, (_, text)| hash(so_far, text))
}

/// Returns the C++ of these operations' kernels, named `simt_ops.cu`, for a build script to
/// compile. A program that passes the result to
/// [`OpLauncher::with_bundle`](crate::OpLauncher::with_bundle) runs them with no compiler.
pub fn source(operations: &[Operation], coverage: Coverage) -> Source {
    source_of(&coverage.kernels(operations))
}

pub(crate) fn source_of(kernels: &[KernelId]) -> Source {
    let mut headers = COMMON_HEADERS.to_vec();
    for header in kernels.iter().flat_map(|id| id.own_headers()) {
        if headers.iter().all(|(name, _)| *name != header.0) {
            headers.push(header);
        }
    }
    let has_halves = kernels.iter().any(|id| id.may_have_halves());
    let mut text = String::from(if has_halves { "" } else { "#define OPS_NO_HALVES\n" });
    text.extend(headers.iter().map(|(name, _)| format!("#include \"{name}\"\n")));
    text += "using namespace ops;\n";
    text.extend(kernels.iter().map(|id| id.text(&id.name())));
    let source = Source::new("simt_ops.cu", text);
    headers.iter().fold(source, |source, (name, text)| source.header(*name, text))
}
