//! One copy of hiprtc compiles one program at a time, so a build for many targets loads several.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::load::Worker;

/// glibc keeps thread-local storage for four namespaces.
const MAX_COPIES: usize = 4;

static ARE_ALLOWED: AtomicBool = AtomicBool::new(false);

/// Lets this process load hiprtc again for a thread that would otherwise wait for it. A copy keeps
/// its memory until the process ends, which suits a build and not a program that runs for long.
pub fn allow_copies() {
    ARE_ALLOWED.store(true, Ordering::Relaxed);
}

/// The copies of one library.
pub(super) struct Copies {
    path: PathBuf,
    first: Worker,
    /// `None` for one that could not be loaded.
    others: [OnceLock<Option<Worker>>; MAX_COPIES - 1],
    /// How many requests each copy has yet to finish.
    pending: Mutex<[usize; MAX_COPIES]>,
}

impl Copies {
    pub fn start(path: &Path) -> Result<Self, String> {
        let (others, pending) = Default::default();
        Ok(Self { path: path.to_owned(), first: Worker::start(path)?, others, pending })
    }

    /// Gives work to the copy that has the least to do.
    pub fn with_idlest<R>(&self, work: impl FnOnce(&Worker) -> R) -> R {
        let count = if ARE_ALLOWED.load(Ordering::Relaxed) { MAX_COPIES } else { 1 };
        let mut pending = self.pending.lock();
        let index = (0..count).min_by_key(|&index| pending[index]).unwrap_or(0);
        pending[index] += 1;
        drop(pending);
        let load = || Worker::start_apart(&self.path).ok();
        let other = index.checked_sub(1).and_then(|at| self.others[at].get_or_init(load).as_ref());
        let result = work(other.unwrap_or(&self.first));
        self.pending.lock()[index] -= 1;
        result
    }
}
