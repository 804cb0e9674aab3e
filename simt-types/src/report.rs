//! The result of looking for a back end's driver.

use std::fmt;
use std::path::PathBuf;

use crate::ComputeApi;

/// Where a back end's driver was found, or why it was not. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DriverReport {
    /// The back end.
    pub api: ComputeApi,
    /// The library in use, or the real one that found no device.
    pub library: Option<PathBuf>,
    /// That library's version, such as `13.0`.
    pub version: Option<String>,
    /// Why the back end has no devices, in one line that says what to do.
    pub problem: Option<String>,
    /// Each place that was tried and not used, in order.
    pub passed_over: Vec<PassedOver>,
    /// The `*_VISIBLE_DEVICES` variables that are set and that this driver obeys, with their values.
    pub visibility: Vec<(String, String)>,
}

/// A place where a library was looked for in vain.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PassedOver {
    /// A path, or a bare name that the system's loader was asked for.
    pub place: PathBuf,
    /// Why it would not do.
    pub reason: String,
}

/// Makes the entry of a report for a place that would not do.
pub fn passed_over(place: PathBuf, reason: String) -> PassedOver {
    PassedOver { place, reason }
}

impl fmt::Display for DriverReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.problem, &self.library) {
            (Some(problem), _) => f.write_str(problem)?,
            (None, Some(library)) => write!(f, "{}", library.display())?,
            (None, None) => f.write_str("built in")?,
        }
        if let (None, Some(version)) = (&self.problem, &self.version) {
            write!(f, ", version {version}")?;
        }
        self.visibility.iter().try_for_each(|(name, value)| write!(f, "; {name} is {value:?}"))
    }
}

/// Makes a report with nothing in it yet.
pub fn new(api: ComputeApi) -> DriverReport {
    let (passed_over, visibility) = Default::default();
    DriverReport { api, library: None, version: None, problem: None, passed_over, visibility }
}
