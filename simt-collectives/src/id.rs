//! The id that the ranks of one communicator share.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use simt::{ComputeApi, Error, Result};

pub(crate) const ONE_PROCESS: &str = "ranks on the CPU must be threads of one process";

const BYTES: usize = 128;
/// What an id for the CPU starts with. NCCL's start with a random number.
const CPU_TAG: &[u8; 8] = b"simt-cpu";

/// What follows the tag, to tell this process's ids from another's.
static PROCESS: LazyLock<[u8; 8]> =
    LazyLock::new(|| RandomState::new().hash_one(std::process::id()).to_le_bytes());

/// Names one communicator before it exists. One rank makes it, and passes it to the others in any
/// way, as bytes or as text; then all call [`Communicator::new`](crate::Communicator::new).
///
/// The process that made it must live until they have, and it serves only once.
///
/// ```
/// use simt_collectives::UniqueId;
///
/// # let gpu = simt::Gpu::isolated_cpu()?;
/// let id = UniqueId::new(&gpu)?;
/// let received: UniqueId = id.to_string().parse()?;
/// assert_eq!(received.to_bytes(), id.to_bytes());
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[doc(alias = "ncclUniqueId")]
pub struct UniqueId([u8; BYTES]);

impl UniqueId {
    /// Makes a new id for ranks on the CPU.
    pub(crate) fn for_cpu() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);

        let start = [*CPU_TAG, *PROCESS, MADE.fetch_add(1, Ordering::Relaxed).to_le_bytes()];
        let mut bytes = [0; BYTES];
        bytes[..size_of_val(&start)].copy_from_slice(start.as_flattened());
        Self(bytes)
    }

    /// Returns the bytes of the `ncclUniqueId`, which programs in other languages can use too.
    pub fn to_bytes(&self) -> [u8; 128] {
        self.0
    }

    /// Returns the id with these bytes.
    pub fn from_bytes(bytes: [u8; 128]) -> Self {
        Self(bytes)
    }

    /// Returns why ranks on this back end cannot use the id here, if they cannot.
    pub(crate) fn mismatch(&self, api: ComputeApi) -> Option<&'static str> {
        match (api == ComputeApi::Cpu, self.0.strip_prefix(CPU_TAG)) {
            (true, Some(rest)) if rest.starts_with(&*PROCESS) => None,
            (true, Some(_)) => Some(ONE_PROCESS),
            (true, None) => Some("the id was not made for the CPU"),
            (false, Some(_)) => Some("the id was made for the CPU"),
            (false, None) => None,
        }
    }
}

/// Prints as 256 hexadecimal digits, which `parse` takes back.
impl fmt::Display for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UniqueId({:.48}..)", self.to_string())
    }
}

impl FromStr for UniqueId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits: Option<Vec<u32>> = text.trim().chars().map(|c| c.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len() == 2 * BYTES).ok_or_else(|| {
            Error::invalid_argument("read a unique id", "it must be 256 hexadecimal digits")
        })?;
        Ok(Self(std::array::from_fn(|i| (digits[2 * i] << 4 | digits[2 * i + 1]) as u8)))
    }
}
