//! Ranks images for a device, from their labels and headers alone. An image is unpacked and checked
//! only when it is tried.

use std::cmp::Reverse;
use std::fmt;

use simt_types::{ComputeApi, Result, Version};

use super::container::{Container, Entry, Listing};
use super::decompress::Budget;
use super::error::{Read, ReadError, invalid, require};
use super::plain::{self, FormatVersion, Parsed};
use super::target::{Kind, Processor};
use super::{ImageFormat, Loadable, Target, older_hip};

/// The device and the driver that an image must suit.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// The device's architecture, or an older one.
    pub target: Target,
    /// The version of CUDA or HIP that the driver implements.
    pub driver: Version,
}

impl Wanted {
    /// Returns why such an image is not offered to the driver, as the end of a sentence about it.
    fn mismatch(&self, target: &Target, version: Option<FormatVersion>) -> Option<String> {
        if target.api() == ComputeApi::Cpu {
            return Some("is host code, which only a `Bundle` can carry".into());
        }
        // PTX that seems too new is offered last, so that the error has the driver's own log.
        let version = version.filter(|_| !target.is_ptx());
        target.mismatch(&self.target).or_else(|| version?.mismatch(self.driver))
    }

    fn loadable(&self, bytes: &[u8], parsed: Parsed) -> Loadable {
        let mismatch =
            parsed.target.mismatch(&self.target).or_else(|| parsed.version?.mismatch(self.driver));
        let mismatch = mismatch.map(|mismatch| format!("{} {mismatch}", parsed.target));
        let fitting = parsed.version.filter(|_| mismatch.is_none());
        let mut loadable = Loadable::checked(bytes, parsed, mismatch);
        if let Some(version) = fitting {
            older_hip::adapt(loadable.bytes_mut(), version, self);
        }
        loadable
    }

    /// Returns a sort key, by which the better of two images that fit the device comes first.
    fn order(&self, entry: &Entry) -> (bool, Reverse<Rank>) {
        let too_new = entry.version.and_then(|version| version.mismatch(self.driver)).is_some();
        (too_new, Reverse(rank(entry)))
    }

    fn vendor_misfit(&self, api: ComputeApi) -> Option<String> {
        (api != self.target.api()).then(|| super::target::is_for(api))
    }

    /// Returns the entries that fit, best first, or what the container holds instead.
    fn fitting<'a>(&self, listing: Listing<'a>) -> Result<Vec<Entry<'a>>, String> {
        const MOST_NAMED: usize = 32;
        let (mut fitting, mut held) = (Vec::new(), Vec::new());
        for entry in listing.entries {
            match self.mismatch(&entry.target, entry.version) {
                Some(mismatch) => held.push(format!("{} ({mismatch})", entry.target)),
                None => fitting.push(entry),
            }
        }
        if !fitting.is_empty() {
            fitting.sort_by_key(|entry| self.order(entry));
            return Ok(fitting);
        }
        held.extend(listing.others);
        Err(match held.len() {
            0 => "holds no image".into(),
            1..=MOST_NAMED => format!("holds only {}", held.join(", ")),
            count => {
                format!(
                    "holds only {} and {} more",
                    held[..MOST_NAMED].join(", "),
                    count - MOST_NAMED
                )
            }
        })
    }
}

/// A higher rank is better.
type Rank = (u8, u32, u32, u32);

fn rank(entry: &Entry) -> Rank {
    let version = match entry.version {
        Some(FormatVersion::Ptx(version)) => version.major << 16 | version.minor,
        // Newer code objects run no faster, and more runtimes load the older.
        Some(FormatVersion::CodeObject(version)) => u32::MAX - version,
        Some(FormatVersion::GenericCodeObject) | None => 0,
    };
    match &entry.target.0 {
        Kind::Nvidia(code) => (2 - u8::from(code.ptx), code.sm.into(), code.reach as u32, version),
        Kind::Amd(code) => {
            let tier = match code.processor {
                Processor::Chip { .. } => 3,
                Processor::Generic { minor: Some(_), .. } => 2,
                Processor::Generic { minor: None, .. } => 1,
            };
            (tier, 0, code.features.len() as u32, version)
        }
        Kind::Cpu => Rank::default(),
    }
}

/// The images of a list that suit a device, best first, each with its name in the list.
///
/// An `Ok` image has been checked in full, holds what its name says, and runs no code as it loads.
/// PTX that is newer than the driver comes last, with a [`Loadable::mismatch`].
pub struct Choice<'a> {
    wanted: &'a Wanted,
    candidates: std::vec::IntoIter<Candidate<'a>>,
    unfit: Vec<(String, String)>,
    budget: Budget,
}

struct Candidate<'a> {
    name: &'a str,
    container: Option<Container>,
    /// The error is that of an image too damaged to say what it is for. Such an image comes last.
    entry: Read<Entry<'a>>,
}

/// Ranks `images`, whose order makes no difference. A plain image goes by its name; a container,
/// or an image whose name is no target, goes by what it holds.
pub fn choose<'a>(wanted: &'a Wanted, images: &'a [(&'a str, &'a [u8])]) -> Choice<'a> {
    let mut images = images.to_vec();
    images.sort_unstable();
    images.dedup();

    let (mut candidates, mut unfit) = (Vec::new(), Vec::new());
    for (name, bytes) in images {
        let container = Container::recognize(bytes);
        let mut add = |entry| candidates.push(Candidate { name, container, entry });
        match offers(wanted, name, bytes, container) {
            Ok(Ok(entries)) => entries.into_iter().map(Ok).for_each(add),
            Ok(Err(mismatch)) => unfit.push((name.to_owned(), mismatch)),
            Err(error) => add(Err(error)),
        }
    }
    candidates
        .sort_by_key(|next| next.entry.as_ref().map(|entry| wanted.order(entry)).map_err(drop));
    Choice { wanted, candidates: candidates.into_iter(), unfit, budget: Budget::default() }
}

/// Returns what one item of a list offers the device, or why it offers nothing.
fn offers<'a>(
    wanted: &Wanted,
    name: &str,
    bytes: &'a [u8],
    container: Option<Container>,
) -> Read<Result<Vec<Entry<'a>>, String>> {
    let Some(container) = container else {
        let target = name.parse().or_else(|_| plain::read(bytes).map(|parsed| parsed.target))?;
        let entry = Entry::new(target, bytes);
        return Ok(wanted.mismatch(&entry.target, entry.version).map_or(Ok(vec![entry]), Err));
    };
    Ok(match wanted.vendor_misfit(container.api()) {
        Some(mismatch) => Err(mismatch),
        None => wanted.fitting(container.list(bytes)?),
    })
}

impl Choice<'_> {
    /// Returns the names that will not come up, sorted, each with the rest of a sentence that says
    /// why.
    pub fn unfit(&self) -> Vec<(String, String)> {
        self.unfit.clone()
    }

    fn open(&mut self, entry: &Entry) -> Read<Loadable> {
        let bytes = entry.unpack(&mut self.budget)?;
        let parsed = entry.read(&bytes)?;
        if let Some(mismatch) = self.wanted.mismatch(&parsed.target, parsed.version) {
            return Err(invalid!("it holds code for {}, which {mismatch}", parsed.target));
        }
        require!(
            !parsed.has_constructors,
            "it has a constructor, a destructor or a global with a dynamic initialiser, and \
             loading must run no code; set such globals from a kernel"
        );
        Ok(self.wanted.loadable(&bytes, parsed))
    }
}

impl Iterator for Choice<'_> {
    type Item = (String, Result<Loadable>);

    fn next(&mut self) -> Option<Self::Item> {
        let Candidate { name, container, entry } = self.candidates.next()?;
        let loadable = entry.and_then(|entry| {
            self.open(&entry).map_err(|error| match container {
                Some(container) => entry.blame(container, error),
                None => error,
            })
        });
        Some((name.to_owned(), loadable.map_err(Into::into)))
    }
}

impl fmt::Debug for Choice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left: Vec<_> = self.candidates.as_slice().iter().map(|next| next.name).collect();
        f.debug_struct("Choice").field("left", &left).field("unfit", &self.unfit).finish()
    }
}

/// Returns the images in `bytes` to offer the driver, best first, and at least one.
///
/// A plain image of the right vendor is offered even if it seems not to fit, since the driver has
/// the last word; [`Loadable::mismatch`] then says why it is likely to fail.
///
/// # Errors
///
/// [`InvalidImage`](simt_types::Error::InvalidImage) for structural damage in what would be offered, for
/// another vendor's image, and for a container that holds nothing for the device.
pub fn prepare(wanted: &Wanted, bytes: &[u8]) -> Result<Vec<Loadable>> {
    Ok(match Container::recognize(bytes) {
        Some(container) => prepare_container(wanted, container, bytes)?,
        None => vec![prepare_plain(wanted, bytes)?],
    })
}

fn prepare_plain(wanted: &Wanted, bytes: &[u8]) -> Read<Loadable> {
    let format = plain::format(bytes)?;
    let loadable = match plain::read(bytes) {
        Ok(parsed) => wanted.loadable(bytes, parsed),
        Err(ReadError::Unknown(_)) => Loadable::unchecked(bytes, format),
        Err(error) => return Err(error),
    };
    let api = if format == ImageFormat::Hsaco { ComputeApi::Hip } else { ComputeApi::Cuda };
    require_vendor(wanted, api, &format_args!("{format} ({})", loadable.target()))?;
    Ok(loadable)
}

fn prepare_container(wanted: &Wanted, container: Container, bytes: &[u8]) -> Read<Vec<Loadable>> {
    let budget = &mut Budget::default();
    // Only a fatbin can have a version or a packing that is unknown, and its driver may know it.
    let whole = || Loadable::unchecked(bytes, ImageFormat::Fatbin);
    let listing = match container.list(bytes) {
        Err(ReadError::Unknown(_)) => {
            return require_vendor(wanted, container.api(), &container).map(|()| vec![whole()]);
        }
        listing => listing?,
    };
    let entries = wanted
        .fitting(listing)
        .map_err(|held| invalid!("the device is {}, and this {container} {held}", wanted.target))?;

    let (mut loadables, mut offer_whole) = (Vec::new(), false);
    for entry in entries {
        let mut open = || {
            let bytes = entry.unpack(budget)?;
            match entry.read(&bytes) {
                Err(ReadError::Unknown(_)) => {
                    Ok(Loadable::unchecked(&bytes, plain::format(&bytes)?))
                }
                parsed => Ok(wanted.loadable(&bytes, parsed?)),
            }
        };
        match open() {
            Ok(loadable) => loadables.push(loadable),
            Err(ReadError::Unknown(_)) => offer_whole = true,
            Err(error) => return Err(entry.blame(container, error)),
        }
    }
    loadables.extend(offer_whole.then(whole));
    Ok(loadables)
}

/// One vendor's loader must never be given another's format.
fn require_vendor(wanted: &Wanted, api: ComputeApi, what: &dyn fmt::Display) -> Read<()> {
    match wanted.vendor_misfit(api) {
        Some(mismatch) => {
            Err(invalid!("the device is {}, and this {what} {mismatch}", wanted.target))
        }
        None => Ok(()),
    }
}
