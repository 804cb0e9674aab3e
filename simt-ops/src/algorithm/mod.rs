//! How an operation with hand-written kernels describes them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::DType;
use crate::program::Parameter;

/// A launch of up to this many blocks lets the next one start early. Thousands of short blocks would
/// lose more time in saying so than that saves.
const EARLY_BLOCKS: usize = 2048;

/// A header's name in `#include`, and its text.
pub(crate) type Header = (&'static str, &'static str);

/// An operation whose kernels are written by hand, for one choice of types.
#[derive(Debug)]
pub(crate) struct Algorithm {
    /// Ids count from 0, so that a launcher finds its kernels with no hashing.
    pub id: usize,
    /// Its name in messages and kernels' names, such as `softmax_bf16`. No other has the same.
    pub name: String,
    pub inputs: Vec<Parameter>,
    pub output: DType,
    /// Each is included once, in this order, so none includes another.
    headers: &'static [Header],
    /// A call names one by its index. The first is never optional.
    pub kernels: Vec<Entry>,
    /// The other operations that its calls launch, which are prepared with it.
    pub helpers: Vec<&'static Self>,
}

/// A kernel's entry point.
#[derive(Debug)]
pub(crate) struct Entry {
    /// The word that tells it from the algorithm's other kernels.
    pub name: String,
    pub threads: usize,
    /// The blocks that a multiprocessor should have registers for.
    pub resident: usize,
    /// The C++ type of its one parameter.
    pub args: &'static str,
    /// The C++ function that it passes the parameter to.
    pub function: String,
    /// Whether calls can do without it, so that `Coverage::Contiguous` leaves it out.
    pub is_optional: bool,
    /// Whether it has a second parameter, a `simt::Status`, which it passes on too.
    pub has_status: bool,
    /// Whether the function calls `wait_for_inputs` itself, after work that reads no input.
    pub waits_itself: bool,
}

impl Entry {
    pub fn new(
        name: impl Into<String>,
        threads: usize,
        args: &'static str,
        function: String,
    ) -> Self {
        Self {
            name: name.into(),
            threads,
            resident: 1,
            args,
            function,
            is_optional: false,
            has_status: false,
            waits_itself: false,
        }
    }

    pub fn text(&self, name: &str) -> String {
        let Self { threads, resident, args, function, .. } = self;
        let (parameter, status) =
            if self.has_status { (", simt::Status status", ", status") } else { ("", "") };
        let wait = match self.waits_itself {
            true => String::new(),
            false => format!("wait_for_inputs(gridDim.x <= {EARLY_BLOCKS});"),
        };
        format!(
            "
extern \"C\" __global__ void OPS_BOUNDS({threads}, {resident}) {name}(OPS_PARAMETER {args} args{parameter}) {{
    {wait}
    {function}(args{status});
}}
"
        )
    }
}

impl Algorithm {
    pub fn new(
        name: String,
        (inputs, output): (&[DType], DType),
        headers: &'static [Header],
        kernels: Vec<Entry>,
    ) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let inputs = inputs.iter().map(|&dtype| Parameter { dtype, is_scalar: false }).collect();
        Self {
            id: COUNT.fetch_add(1, Ordering::Relaxed),
            name,
            inputs,
            output,
            headers,
            kernels,
            helpers: Vec::new(),
        }
    }

    pub fn all_headers(&self) -> impl Iterator<Item = Header> {
        let own = self.headers.iter().copied();
        std::iter::once(("ops/algorithm.h", include_str!("algorithm.h"))).chain(own)
    }
}

/// A family's algorithms, with a place for each of `N` variants in each type.
pub(crate) struct Family<const N: usize>([[OnceLock<Box<Algorithm>>; DType::ALL.len()]; N]);

impl<const N: usize> Family<N> {
    pub const fn new() -> Self {
        Self([const { [const { OnceLock::new() }; _] }; N])
    }

    /// Returns one of them, which is made the first time.
    #[inline]
    pub fn get(
        &self,
        variant: usize,
        dtype: DType,
        make: impl FnOnce() -> Algorithm,
    ) -> &Algorithm {
        self.0[variant][dtype as usize].get_or_init(|| Box::new(make()))
    }
}
