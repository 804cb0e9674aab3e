//! The cache's folder, which many processes share without locks: an entry appears whole, by a
//! rename, and a reader checks what it gets.
//!
//! Entries are code that will be run, so the folder must be the user's own and closed to others.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use super::entry::{Entry, MARK};

/// The size counter is a file with one byte for each 4 KiB of entries. Appending is atomic, so any
/// process can tell when the limit is passed without listing the entries.
const SIZE_COUNTER: &str = "simt-tally";
/// The extension of an entry that is still being written.
const PARTIAL: &str = "simt-draft";
const UNIT_BYTES: u64 = 4096;
/// An entry's time of last use is kept to within this, so that most hits write nothing.
const USE_INTERVAL: Duration = Duration::from_secs(600);

/// A folder of compiled kernels, which evicts the least recently used.
#[derive(Clone, Debug)]
pub struct DiskCache {
    dir: PathBuf,
    limit_bytes: u64,
}

/// How much a [`DiskCache`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// The number of entries.
    pub entries: usize,
    /// Their total length.
    pub bytes: u64,
}

impl DiskCache {
    /// Makes the cache in the `kernels` folder of `root`, which is made when there is something to
    /// keep.
    pub fn new(root: &Path, limit_bytes: u64) -> Self {
        Self { dir: root.join("kernels"), limit_bytes }
    }

    /// Returns the folder of its entries.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Returns the most that it keeps.
    pub fn limit_bytes(&self) -> u64 {
        self.limit_bytes
    }

    /// Counts the entries.
    pub fn usage(&self) -> io::Result<Usage> {
        Ok(usage_of(&self.entries()?))
    }

    /// Removes the entries, and no file that simt did not make. Returns what there was.
    pub fn clear(&self) -> io::Result<Usage> {
        let entries = self.entries()?;
        for (path, _) in &entries {
            remove(path)?;
        }
        remove(&self.dir.join(SIZE_COUNTER))?;
        Ok(usage_of(&entries))
    }

    pub(super) fn get(&self, key: u128) -> io::Result<Entry> {
        check_private(&self.dir.metadata()?)?;
        let mut file = File::open(self.path(key))?;
        let metadata = file.metadata()?;
        check_private(&metadata)?;
        let mut bytes = Vec::with_capacity(metadata.len().min(self.limit_bytes) as usize + 1);
        (&mut file).take(self.limit_bytes).read_to_end(&mut bytes)?;
        let entry =
            Entry::decode(key, &bytes).ok_or_else(|| io::Error::other("the entry is damaged"))?;
        if metadata.modified()?.elapsed().is_ok_and(|age| age > USE_INTERVAL) {
            let file = OpenOptions::new().write(true).open(self.path(key));
            // A read-only cache still works.
            let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        }
        Ok(entry)
    }

    pub(super) fn put(&self, key: u128, entry: &Entry) -> io::Result<()> {
        let Some(bytes) = entry.encode(key) else { return Ok(()) };
        let units = units(bytes.len() as u64);
        if units > self.limit_bytes / UNIT_BYTES {
            return Err(io::Error::other("the entry is larger than the cache's limit"));
        }
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.dir)?;
        check_private(&self.dir.metadata()?)?;

        let mut partial = NamedTempFile::with_suffix_in(format!(".{PARTIAL}"), &self.dir)?;
        // No sync: the checksum finds an entry that a crash has cut short.
        partial.write_all(&bytes)?;
        partial.persist(self.path(key))?;

        let mut counter =
            private_file().create(true).append(true).open(self.dir.join(SIZE_COUNTER))?;
        counter.write_all(&vec![0; units as usize])?;
        let total = counter.metadata()?.len();
        // A new counter does not include the entries that are already there.
        if total == units || total > self.limit_bytes / UNIT_BYTES {
            self.evict(&self.path(key))?;
        }
        Ok(())
    }

    /// Evicts down to three quarters of the limit, so that the next few entries need no eviction.
    fn evict(&self, newest: &Path) -> io::Result<()> {
        let mut entries = self.entries()?;
        entries.sort_by_key(|(_, metadata)| metadata.modified().ok());
        let mut total: u64 = entries.iter().map(|(_, metadata)| units(metadata.len())).sum();
        let limit = self.limit_bytes / UNIT_BYTES;
        let goal = if total > limit { limit * 3 / 4 } else { limit };
        for (path, metadata) in entries.iter().filter(|(path, _)| path != newest) {
            if total > goal && remove(path).is_ok() {
                total -= units(metadata.len());
            }
        }
        private_file().open(self.dir.join(SIZE_COUNTER))?.set_len(total)
    }

    fn path(&self, key: u128) -> PathBuf {
        self.dir.join(format!("{key:032x}"))
    }

    /// Lists the entries, and the partial files of writers that died.
    fn entries(&self) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let files = match self.dir.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?,
        };
        let files = files.flatten().filter_map(|file| Some((file.path(), file.metadata().ok()?)));
        Ok(files.filter(|(path, metadata)| metadata.is_file() && is_ours(path)).collect())
    }
}

/// A user's file may be named like a hash too, so an entry must also start as one.
fn is_ours(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let mut start = [0; MARK.len()];
    path.extension().is_some_and(|extension| extension == PARTIAL)
        || name.len() == 32
            && name.iter().all(u8::is_ascii_hexdigit)
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *MARK
}

fn units(bytes: u64) -> u64 {
    bytes.div_ceil(UNIT_BYTES)
}

fn usage_of(entries: &[(PathBuf, Metadata)]) -> Usage {
    Usage {
        entries: entries.len(),
        bytes: entries.iter().map(|(_, metadata)| metadata.len()).sum(),
    }
}

/// Another process may have removed the file first.
fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

#[cfg(unix)]
fn check_private(metadata: &Metadata) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: it takes nothing and cannot fail.
    if metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0 {
        return Ok(());
    }
    Err(io::Error::other("another user could write to it"))
}

/// On Windows the default folder inherits the access list of the user's profile.
#[cfg(not(unix))]
fn check_private(_: &Metadata) -> io::Result<()> {
    Ok(())
}
