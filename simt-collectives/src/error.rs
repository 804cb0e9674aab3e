//! The failures that are this crate's own, and how lists of ranks are worded.

use std::fmt;
use std::sync::Arc;

use simt::Error;

/// Why a communicator could not be made, or has failed. It travels inside
/// [`simt::Error::Extension`], so that ordinary waits can return it too.
///
/// ```
/// # use simt_collectives::{CollectiveError, CollectiveErrorKind, Communicator};
/// # let ranks = Communicator::on_cpu(2, std::time::Duration::from_secs(60))?;
/// ranks[1].abort();
/// let error = ranks[0].check().unwrap_err();
/// let cause = CollectiveError::of(&error).unwrap();
/// assert_eq!((cause.kind(), cause.ranks()), (CollectiveErrorKind::RankLost, &[1][..]));
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CollectiveError {
    kind: CollectiveErrorKind,
    ranks: Vec<usize>,
    message: String,
}

/// What kind of failure a [`CollectiveError`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CollectiveErrorKind {
    /// NCCL or RCCL is missing, or too old.
    Unavailable,
    /// The ranks cannot meet: a launcher's variable is missing, the address cannot be used, or rank
    /// 0 turned this one away.
    Rendezvous,
    /// Ranks did not join, or an operation did not end, within the timeout.
    TimedOut,
    /// A rank died, aborted, or left while the others still needed it.
    RankLost,
    /// Ranks made calls that do not fit together.
    Mismatch,
    /// NCCL, RCCL or the system refused a call.
    Refused,
}

impl CollectiveError {
    /// Returns the `CollectiveError` inside `error`, if it has one.
    pub fn of(error: &Error) -> Option<&Self> {
        match error {
            Error::Extension(inner) => inner.downcast_ref(),
            _ => None,
        }
    }

    /// Returns the kind of failure.
    pub fn kind(&self) -> CollectiveErrorKind {
        self.kind
    }

    /// Returns the ranks that are missing, lost or mismatched, in order; none where they are not
    /// known.
    pub fn ranks(&self) -> &[usize] {
        &self.ranks
    }
}

impl fmt::Display for CollectiveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for CollectiveError {}

impl CollectiveErrorKind {
    #[cold]
    pub(crate) fn error(self, ranks: &[usize], message: impl Into<String>) -> Error {
        let mut ranks = ranks.to_vec();
        ranks.sort_unstable();
        ranks.dedup();
        Error::Extension(Arc::new(CollectiveError { kind: self, ranks, message: message.into() }))
    }
}

/// `reason` is a clause about the rank.
pub(crate) fn lost(rank: usize, reason: impl fmt::Display) -> Error {
    CollectiveErrorKind::RankLost.error(&[rank], format!("rank {rank} is lost: {reason}"))
}

/// Prints sorted ranks as `rank 3` or `ranks 1, 4-7`.
pub(crate) struct Ranks<'a>(pub &'a [usize]);

impl fmt::Display for Ranks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut before = if self.0.len() == 1 { "rank " } else { "ranks " };
        for run in self.0.chunk_by(|a, b| a + 1 == *b) {
            match run {
                [first, _, .., last] => write!(f, "{before}{first}-{last}")?,
                [first, second] => write!(f, "{before}{first}, {second}")?,
                _ => write!(f, "{before}{}", run[0])?,
            }
            before = ", ";
        }
        Ok(())
    }
}

pub(crate) fn no_thread(cause: std::io::Error) -> Error {
    CollectiveErrorKind::Refused
        .error(&[], format!("cannot start a thread for a communicator: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::Ranks;

    #[test]
    fn long_runs_of_ranks_are_ranges() {
        assert_eq!(Ranks(&[3]).to_string(), "rank 3");
        assert_eq!(Ranks(&[1, 2, 4, 6, 7, 8, 9]).to_string(), "ranks 1, 2, 4, 6-9");
    }
}
