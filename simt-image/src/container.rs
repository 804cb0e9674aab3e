//! Lists the images in a fatbin, an offload bundle or a compressed bundle.
//!
//! Drivers get the plain image and never the container: HIP reads past the end of a short bundle,
//! and some versions crash on a compressed one.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use simt_types::{ComputeApi, Version};

use super::decompress::{Budget, Compressed, HEAD_BYTES, Method};
use super::error::{Read, ReadError, invalid, quoted, range, require, span};
use super::fields::Fields;
use super::plain::{self, FormatVersion, Parsed};
use super::target::{Kind, Nvidia, Reach};
use super::{ImageFormat, Target, hsaco};

const FATBIN_MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();
const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE_MAGIC: &[u8] = b"CCOB";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Fatbin,
    Bundle,
    CompressedBundle,
}

/// The contents of a container.
#[derive(Default)]
pub(super) struct Listing<'a> {
    pub entries: Vec<Entry<'a>>,
    /// What it holds besides images that a driver can load, such as IR for a linker.
    pub others: Vec<String>,
}

/// A plain image under a label, not yet unpacked or read.
pub(super) struct Entry<'a> {
    /// The target that the label claims.
    pub target: Target,
    pub version: Option<FormatVersion>,
    packing: Packing<'a>,
}

enum Packing<'a> {
    Plain(&'a [u8]),
    Compressed(Compressed<'a>),
    Within(Rc<CompressedBundle<'a>>, Range<usize>),
    Unknown,
}

/// A compressed bundle, which is unpacked once, when the first of its entries is needed.
struct CompressedBundle<'a> {
    data: Compressed<'a>,
    head: Vec<u8>,
    plain: OnceCell<Read<Vec<u8>>>,
}

impl Container {
    pub fn recognize(bytes: &[u8]) -> Option<Self> {
        let magics = [
            (FATBIN_MAGIC, Self::Fatbin),
            (BUNDLE_MAGIC, Self::Bundle),
            (COMPRESSED_BUNDLE_MAGIC, Self::CompressedBundle),
        ];
        magics.into_iter().find(|(magic, _)| bytes.starts_with(magic)).map(|(_, found)| found)
    }

    pub fn api(self) -> ComputeApi {
        if self == Self::Fatbin { ComputeApi::Cuda } else { ComputeApi::Hip }
    }

    pub fn list(self, bytes: &[u8]) -> Read<Listing<'_>> {
        let listing = match self {
            Self::Fatbin => fatbin(bytes),
            Self::Bundle => {
                bundle(bytes, bytes.len(), &|target, at| Entry::new(target, &bytes[at]))
            }
            Self::CompressedBundle => compressed_bundle(bytes),
        };
        listing.map_err(|error| error.within(self))
    }
}

impl std::fmt::Display for Container {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Fatbin => "fatbin",
            Self::Bundle => "offload bundle",
            Self::CompressedBundle => "compressed offload bundle",
        })
    }
}

impl<'a> Entry<'a> {
    /// Makes a plain image under the name of a target.
    pub fn new(mut target: Target, bytes: &'a [u8]) -> Self {
        let version = FormatVersion::peek(bytes);
        // PTX says `.target sm_80` of itself, and often goes by that name.
        if let (Kind::Nvidia(nvidia), Some(FormatVersion::Ptx(_))) = (&mut target.0, version) {
            nvidia.ptx = true;
        }
        Self { target, version, packing: Packing::Plain(bytes) }
    }

    /// What does not begin like an image is refused before the rest is unpacked.
    pub fn unpack(&self, budget: &mut Budget) -> Read<Cow<'_, [u8]>> {
        match &self.packing {
            Packing::Plain(bytes) => Ok(Cow::Borrowed(bytes)),
            Packing::Compressed(data) => {
                if data.size > HEAD_BYTES as u64 {
                    plain::format(&data.head()?)?;
                }
                data.unpack(budget).map(Cow::Owned)
            }
            Packing::Within(bundle, at) => {
                bundle.start_of(at).map(plain::format).transpose()?;
                let plain = bundle.plain.get_or_init(|| bundle.data.unpack(budget));
                Ok(Cow::Borrowed(&plain.as_ref().map_err(ReadError::clone)?[at.clone()]))
            }
            Packing::Unknown => {
                Err(ReadError::Unknown("it is compressed in an unknown way".into()))
            }
        }
    }

    /// Reads what `unpack` gave, and checks that it is what the label says.
    pub fn read(&self, bytes: &[u8]) -> Read<Parsed> {
        let mut parsed = plain::read(bytes)?;
        let agrees = match (&self.target.0, &parsed.target.0) {
            (Kind::Nvidia(label), Kind::Nvidia(real)) => {
                (label.ptx, label.sm) == (real.ptx, real.sm)
            }
            (Kind::Amd(label), Kind::Amd(real)) => label.processor == real.processor,
            _ => false,
        };
        require!(agrees, "it is labelled {}, and holds code for {}", self.target, parsed.target);
        // Only the label can tell that a cubin is for a family.
        if let (Kind::Nvidia(label), Kind::Nvidia(real)) = (&self.target.0, &mut parsed.target.0)
            && parsed.format == ImageFormat::Cubin
            && label.reach == Reach::Family
        {
            real.reach = real.reach.max(Reach::Family);
        }
        Ok(parsed)
    }

    /// Prefixes the error with the entry's place in a container.
    pub fn blame(&self, container: Container, error: ReadError) -> ReadError {
        error.within(format_args!("{container} entry {}", self.target))
    }
}

impl CompressedBundle<'_> {
    /// Returns the first bytes of an entry, if the head has enough of them to tell what it is.
    fn start_of(&self, entry: &Range<usize>) -> Option<&[u8]> {
        const ELF_HEADER_BYTES: usize = 64;
        self.head.get(entry.start..entry.end.min(entry.start + ELF_HEADER_BYTES))
    }
}

fn fatbin(bytes: &[u8]) -> Read<Listing<'_>> {
    const PTX: u16 = 1;
    const CUBIN: u16 = 2;
    const LZ4: u64 = 0x2000;
    const ZSTD: u64 = 0x8000;
    const EXACT: u64 = 0x10_0000;
    const FAMILY: u64 = 0x20_0000;

    let header = Fields::<16>::at(bytes, 0, "the header")?;
    require!(header.u16::<6>() >= 16, "its header is too short");
    let mut rest = span(bytes, header.u16::<6>().into(), header.u64::<8>(), "the list of entries")?;
    if header.u16::<4>() != 1 {
        return Err(ReadError::Unknown(format!("it has version {}", header.u16::<4>())));
    }

    let mut listing = Listing::default();
    while !rest.is_empty() {
        let fields = Fields::<64>::at(rest, 0, "an entry's header")?;
        let (kind, start, flags) = (fields.u16::<0>(), fields.u32::<4>(), fields.u64::<40>());
        require!(start >= 64, "an entry's header is too short");
        let payload = span(rest, start.into(), fields.u64::<8>(), "an entry")?;
        rest = &rest[start as usize + payload.len()..];

        let sm = u16::try_from(fields.u32::<28>()).ok().filter(|sm| Nvidia::SMS.contains(sm));
        if !matches!(kind, PTX | CUBIN) {
            listing.others.push(format!("an entry of kind {kind}"));
            continue;
        }
        let sm = sm.ok_or_else(|| invalid!("an entry names no architecture"))?;
        let reach = match flags & (EXACT | FAMILY) {
            0 => Reach::Portable,
            FAMILY => Reach::Family,
            _ => Reach::Exact,
        };
        let (packed_size, size) = (fields.u32::<16>(), fields.u64::<56>());
        let bytes = span(payload, 0, packed_size.into(), "an entry's compressed data")?;
        let compressed = |method| Packing::Compressed(Compressed { method, bytes, size });
        let packing = match flags & (LZ4 | ZSTD) {
            0 if packed_size == 0 => Packing::Plain(payload),
            LZ4 => compressed(Method::Lz4Block),
            ZSTD => compressed(Method::Zstd),
            _ => Packing::Unknown,
        };
        let version =
            Version { major: fields.u16::<26>().into(), minor: fields.u16::<24>().into() };
        listing.entries.push(Entry {
            target: Target(Kind::Nvidia(Nvidia { ptx: kind == PTX, sm, reach })),
            version: (kind == PTX).then_some(FormatVersion::Ptx(version)),
            packing,
        });
    }
    Ok(listing)
}

/// Reads the table at the start of a bundle of `size` bytes.
fn bundle<'a>(
    bytes: &[u8],
    size: usize,
    entry: &dyn Fn(Target, Range<usize>) -> Entry<'a>,
) -> Read<Listing<'a>> {
    let count = Fields::<32>::at(bytes, 0, "the header")?.u64::<24>();
    let (mut listing, mut at, mut total) = (Listing::default(), 32, 0);
    for _ in 0..count {
        let fields = Fields::<24>::at(bytes, at, "an entry's header")?;
        let id = span(bytes, at + 24, fields.u64::<16>(), "an entry's name")?;
        at += 24 + id.len() as u64;
        let code = range(size, fields.u64::<0>(), fields.u64::<8>(), "an entry")?;
        total += code.len();
        require!(total <= size, "its entries overlap each other");
        if id.starts_with(b"host-") {
            continue;
        }
        match str::from_utf8(id).ok().and_then(hsaco::target_in) {
            Some(target) => listing.entries.push(entry(target, code)),
            None => listing.others.push(quoted(id)),
        }
    }
    Ok(listing)
}

fn compressed_bundle(bytes: &[u8]) -> Read<Listing<'_>> {
    const HEADER: &str = "the header";
    let short = Fields::<20>::at(bytes, 0, HEADER)?;
    // Each version ends its header with eight bytes of an MD5 hash, which loaders do not check.
    let (start, total, size) = match short.u16::<4>() {
        1 => (20, bytes.len() as u64, short.u32::<8>().into()),
        2 => (24, short.u32::<8>().into(), short.u32::<12>().into()),
        3 => (32, short.u64::<8>(), Fields::<32>::at(bytes, 0, HEADER)?.u64::<16>()),
        other => return Err(invalid!("it has version {other}, and simt reads 1 to 3")),
    };
    let method = match short.u16::<6>() {
        0 => Method::Zlib,
        1 => Method::Zstd,
        other => return Err(invalid!("it has the unknown compression method {other}")),
    };
    let bytes = span(bytes, start, total.saturating_sub(start), "the compressed data")?;
    let data = Compressed { method, bytes, size };
    let shared = Rc::new(CompressedBundle { data, head: data.head()?, plain: OnceCell::new() });
    require!(shared.head.starts_with(BUNDLE_MAGIC), "what it holds is not a bundle");
    bundle(&shared.head, size as usize, &|target, at| Entry {
        target,
        version: shared.start_of(&at).and_then(FormatVersion::peek),
        packing: Packing::Within(Rc::clone(&shared), at),
    })
}
