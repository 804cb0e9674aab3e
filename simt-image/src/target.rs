//! The names of architectures, and the vendors' rules for which code runs on which device.

use std::fmt;
use std::str::FromStr;

use simt_types::{ComputeApi, ParseTargetError, errors};

/// An architecture that a device has, or that kernels are compiled for.
///
/// | Spelling | Meaning |
/// |---|---|
/// | `sm_86` | NVIDIA machine code, for 8.6 and later devices of major version 8 |
/// | `compute_75` | PTX, for 7.5 and every later device |
/// | `sm_90a`, `compute_90a` | For 9.0 alone |
/// | `sm_100f`, `compute_100f` | For 10.0 and later devices of major version 10 |
/// | `gfx90a` | That AMD processor |
/// | `gfx90a:sramecc+:xnack-` | The same, with these features on and off |
/// | `gfx1250-strict` | The first silicon of that processor, which runs only its own code |
/// | `gfx11-generic` | A family of AMD processors |
/// | `cpu` | The host |
///
/// Names are read by their form, so architectures newer than this crate parse too.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target(pub(super) Kind);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Nvidia(Nvidia),
    Amd(Amd),
    Cpu,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Nvidia {
    pub ptx: bool,
    /// 10 × major + minor.
    pub sm: u16,
    pub reach: Reach,
}

/// Which later devices NVIDIA code is meant for. The narrowest sorts last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Reach {
    Portable,
    Family,
    Exact,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Amd {
    pub processor: Processor,
    /// Each feature that is pinned on or off, sorted by name.
    pub features: Vec<(String, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Processor {
    Chip { major: u8, minor: u8, stepping: u8, strict: bool },
    Generic { major: u8, minor: Option<u8> },
}

impl Target {
    /// Returns the back end that runs code for this target.
    pub fn api(&self) -> ComputeApi {
        match self.0 {
            Kind::Nvidia(_) => ComputeApi::Cuda,
            Kind::Amd(_) => ComputeApi::Hip,
            Kind::Cpu => ComputeApi::Cpu,
        }
    }

    /// Returns the architecture as a number: 10 × major + minor for NVIDIA (`sm_90` is 90), 10000 ×
    /// major + 100 × minor + stepping for AMD (`gfx90a` is 90010), and 0 for the CPU. A generic AMD
    /// target has the number that its family starts at.
    pub fn capability(&self) -> i32 {
        let (major, minor, stepping) = match &self.0 {
            Kind::Cpu => return 0,
            Kind::Nvidia(nvidia) => return nvidia.sm.into(),
            Kind::Amd(amd) => match amd.processor {
                Processor::Chip { major, minor, stepping, .. } => (major, minor, stepping),
                Processor::Generic { major, minor } => (major, minor.unwrap_or(0), 0),
            },
        };
        10_000 * i32::from(major) + 100 * i32::from(minor) + i32::from(stepping)
    }

    /// Returns whether this is a `compute_` target, whose code the driver finishes as it loads.
    pub fn is_ptx(&self) -> bool {
        matches!(self.0, Kind::Nvidia(Nvidia { ptx: true, .. }))
    }

    /// Returns whether code for this target runs on a device that has the target `device`.
    pub fn runs_on(&self, device: &Self) -> bool {
        self.mismatch(device).is_none()
    }

    /// Returns why code for this target does not run on `device`, as the end of a sentence about an
    /// image.
    pub(super) fn mismatch(&self, device: &Self) -> Option<String> {
        match (&self.0, &device.0) {
            (Kind::Nvidia(code), Kind::Nvidia(device)) => code.mismatch(device.sm),
            (Kind::Amd(code), Kind::Amd(device)) => code.mismatch(device),
            (Kind::Cpu, Kind::Cpu) => None,
            _ => Some(is_for(self.api())),
        }
    }
}

impl Nvidia {
    pub const SMS: std::ops::Range<u16> = 10..1000;

    /// Reads the `90a` of `sm_90a`.
    fn parse(text: &str, ptx: bool) -> Option<Self> {
        let (digits, reach) = match (text.strip_suffix('a'), text.strip_suffix('f')) {
            (Some(digits), _) => (digits, Reach::Exact),
            (_, Some(digits)) => (digits, Reach::Family),
            _ => (text, Reach::Portable),
        };
        Some(Self { ptx, sm: decimal(digits).filter(|sm| Self::SMS.contains(sm))?, reach })
    }

    fn mismatch(self, device: u16) -> Option<String> {
        let (major, minor) = (self.sm / 10, self.sm % 10);
        if self.reach == Reach::Exact {
            (device != self.sm).then(|| format!("runs only on capability {major}.{minor}"))
        } else if self.ptx && self.reach == Reach::Portable {
            (device < self.sm).then(|| format!("needs capability {major}.{minor} or later"))
        } else {
            (device < self.sm || device / 10 != major)
                .then(|| format!("runs only on capability {major}.{minor} or a later {major}.x"))
        }
    }
}

impl Amd {
    /// Reads the `90a:xnack-` of `gfx90a:xnack-`.
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(':');
        let processor = Processor::parse(parts.next()?)?;
        let mut features = Vec::new();
        for part in parts {
            let name = part.strip_suffix(['+', '-'])?;
            let in_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
            if !name.starts_with(char::is_alphabetic) || !name.chars().all(in_name) {
                return None;
            }
            let at = features.binary_search_by(|(other, _): &(String, _)| other.as_str().cmp(name));
            features.insert(at.err()?, (name.to_owned(), part.ends_with('+')));
        }
        Some(Self { processor, features })
    }

    fn mismatch(&self, device: &Self) -> Option<String> {
        if !self.processor.covers(device.processor) {
            return Some(match self.processor {
                Processor::Chip { .. } => format!("runs only on {}", self.processor),
                Processor::Generic { .. } => format!("does not cover {}", device.processor),
            });
        }
        let (name, on) = self.features.iter().find(|&pinned| !device.features.contains(pinned))?;
        Some(format!("needs a device with {name}{}", sign(*on)))
    }
}

impl Processor {
    fn parse(text: &str) -> Option<Self> {
        let major = |text| decimal(text).filter(|&major| major < 100).map(|major| major as u8);
        let digit = |text: &str| u8::from_str_radix(text, 16).ok().filter(|_| text.len() == 1);
        if let Some(family) = text.strip_suffix("-generic") {
            return Some(match family.split_once('-') {
                Some((high, low)) => {
                    Self::Generic { major: major(high)?, minor: Some(digit(low)?) }
                }
                None => Self::Generic { major: major(family)?, minor: None },
            });
        }
        let (text, strict) =
            text.strip_suffix("-strict").map_or((text, false), |chip| (chip, true));
        let (high, low) = text.split_at_checked(text.len().checked_sub(2)?)?;
        let (minor, stepping) = low.split_at_checked(1)?;
        Some(Self::Chip {
            major: major(high)?,
            minor: digit(minor)?,
            stepping: digit(stepping)?,
            strict,
        })
    }

    /// A family takes in later steppings of its minor versions, as LLVM's have so far.
    pub fn covers(self, device: Self) -> bool {
        let (
            Self::Generic { major, minor: family },
            Self::Chip { major: chip, minor, stepping, strict: false },
        ) = (self, device)
        else {
            return self == device;
        };
        major == chip
            && match (major, family) {
                (9, None) => minor == 0 && matches!(stepping, 0 | 2 | 4 | 6 | 9 | 0xc),
                (9, Some(4)) => matches!(minor, 4 | 5),
                (11, None) => matches!(minor, 0 | 5),
                _ => minor == family.unwrap_or(0),
            }
    }
}

/// Returns the end of a sentence about an image for another kind of device.
pub(super) fn is_for(api: ComputeApi) -> String {
    String::from(match api {
        ComputeApi::Cuda => "is for NVIDIA GPUs",
        ComputeApi::Hip => "is for AMD GPUs",
        _ => "is for the CPU",
    })
}

/// Returns a positive number without a sign or leading zeros.
fn decimal(text: &str) -> Option<u16> {
    text.parse().ok().filter(|_| !text.starts_with(['0', '+']))
}

fn sign(on: bool) -> char {
    if on { '+' } else { '-' }
}

impl FromStr for Target {
    type Err = ParseTargetError;

    /// Reads a name in any letter case, with spaces around it trimmed.
    fn from_str(text: &str) -> Result<Self, ParseTargetError> {
        const LONGEST: usize = 255;
        let name = text.trim().to_ascii_lowercase();
        let kind = if name.len() > LONGEST {
            None
        } else if let Some(rest) = name.strip_prefix("sm_") {
            Nvidia::parse(rest, false).map(Kind::Nvidia)
        } else if let Some(rest) = name.strip_prefix("compute_") {
            Nvidia::parse(rest, true).map(Kind::Nvidia)
        } else if let Some(rest) = name.strip_prefix("gfx") {
            Amd::parse(rest).map(Kind::Amd)
        } else {
            (name == "cpu").then_some(Kind::Cpu)
        };
        kind.map(Self).ok_or_else(|| errors::parse_target(text.chars().take(LONGEST).collect()))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match &self.0 {
            Kind::Cpu => "cpu".into(),
            Kind::Nvidia(Nvidia { ptx, sm, reach }) => {
                let suffix = match reach {
                    Reach::Portable => "",
                    Reach::Family => "f",
                    Reach::Exact => "a",
                };
                format!("{}_{sm}{suffix}", if *ptx { "compute" } else { "sm" })
            }
            Kind::Amd(Amd { processor, features }) => {
                features.iter().fold(processor.to_string(), |text, (name, on)| {
                    format!("{text}:{name}{}", sign(*on))
                })
            }
        })
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chip { major, minor, stepping, strict } => {
                write!(f, "gfx{major}{minor:x}{stepping:x}{}", if *strict { "-strict" } else { "" })
            }
            Self::Generic { major, minor: Some(minor) } => {
                write!(f, "gfx{major}-{minor:x}-generic")
            }
            Self::Generic { major, minor: None } => write!(f, "gfx{major}-generic"),
        }
    }
}

/// Returns whether code for this target can wait for a launch that it started before the end of,
/// as programmatic dependent launch needs.
pub fn has_dependent_launch(target: &Target) -> bool {
    matches!(target.0, Kind::Nvidia(Nvidia { sm: 90.., .. }))
}

/// Returns the same vendor's target with another [`capability`](Target::capability), keeping AMD's
/// features. `None` if no architecture could have that number.
pub fn with_capability(target: &Target, capability: i32) -> Option<Target> {
    if capability == target.capability() {
        return Some(target.clone());
    }
    match &target.0 {
        Kind::Cpu => None,
        Kind::Nvidia(nvidia) => {
            let sm = u16::try_from(capability).ok().filter(|sm| Nvidia::SMS.contains(sm))?;
            Some(Target(Kind::Nvidia(Nvidia { sm, reach: Reach::Portable, ..*nvidia })))
        }
        Kind::Amd(amd) => {
            let below = |number, end| u8::try_from(number).ok().filter(|&number| number < end);
            let processor = Processor::Chip {
                major: below(capability / 10_000, 100).filter(|&major| major > 0)?,
                minor: below(capability / 100 % 100, 16)?,
                stepping: below(capability % 100, 16)?,
                strict: false,
            };
            Some(Target(Kind::Amd(Amd { processor, features: amd.features.clone() })))
        }
    }
}
