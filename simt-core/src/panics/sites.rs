//! How the host words a panic of a kernel that is not Rust's, which stores only a number.

use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::Arc;

use simt_abi::report::KERNEL_SHIFT;
use simt_types::KernelPanic;
use smallvec::SmallVec;

/// Where a program made a launch with a status, and what its code means.
#[derive(Clone)]
pub(crate) struct Site {
    pub kernel: &'static str,
    pub place: &'static Location<'static>,
    pub message: Arc<dyn Fn(u64) -> String + Send + Sync>,
}

/// The sites of one launch or replay. A report has its site's index where a Rust kernel's has that
/// kernel's number, but counted down from the greatest.
#[derive(Clone, Default)]
pub(crate) struct Sites(SmallVec<[Option<Site>; 1]>);

impl Sites {
    /// The other half of the numbers is left to Rust kernels.
    pub const LIMIT: usize = 1 << 15;

    pub fn of(site: Site) -> Self {
        Self([Some(site)].into())
    }

    /// Returns the bits that tell a kernel which site it is.
    pub fn number(index: usize) -> u64 {
        !(index as u64) << KERNEL_SHIFT
    }

    /// Returns the site's index, unless there are too many.
    pub fn add(&mut self, site: Site) -> Option<usize> {
        let index = self.0.iter().position(Option::is_none).unwrap_or(self.0.len());
        (index < Self::LIMIT).then(|| {
            self.0.resize(self.0.len().max(index + 1), None);
            self.0[index] = Some(site);
            index
        })
    }

    pub fn remove(&mut self, index: usize) {
        self.0[index] = None;
    }

    /// Returns what a word says, if it is from one of these.
    pub fn read(&self, word: u64) -> Option<KernelPanic> {
        let Site { kernel, place, message } =
            self.0.get((!word >> KERNEL_SHIFT) as usize)?.as_ref()?;
        // The ledger is half way through its reports, and must not lose the others.
        let code = word & ((1 << KERNEL_SHIFT) - 1);
        let message = catch_unwind(AssertUnwindSafe(|| message(code)));
        let message = message.unwrap_or_else(|_| format!("its code is {code}"));
        let (kernel, file) = ((*kernel).into(), place.file().into());
        Some(simt_types::kernel_panic::new(kernel, file, place.line(), Some(message)))
    }
}
