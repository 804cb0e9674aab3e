//! Opens one shared library, for good: vendor libraries own threads and exit handlers, so none is
//! ever unloaded, not even one that is passed over.

use std::ffi::c_void;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::{LittleEndian as LE, elf};

use super::{FunctionDecl, Need};

#[cfg(unix)]
use libloading::os::unix as os;
#[cfg(windows)]
use libloading::os::windows as os;

/// A loaded library. Its symbols are private to it, since NCCL's and RCCL's have the same names.
#[derive(Clone, Debug)]
pub struct Library {
    handle: &'static os::Library,
    path: PathBuf,
}

impl Library {
    /// Loads a file, or a bare name through the system's loader, and runs its initialisers.
    ///
    /// # Errors
    ///
    /// The reason, as a clause about "it".
    pub fn open(place: &Path) -> Result<Self, String> {
        if place.is_absolute() {
            check_file(place)?;
        }
        match load(place) {
            Ok(handle) => Ok(Self::keep(handle, place)),
            Err(error) => {
                // Windows keeps the reason in the source.
                let text = std::error::Error::source(&error).unwrap_or(&error).to_string();
                let prefix = format!("{}: ", place.display());
                Err(format!("it cannot be loaded: {}", text.strip_prefix(&prefix).unwrap_or(&text)))
            }
        }
    }

    /// Returns the library of this name that the process has loaded already.
    pub(super) fn already_loaded(name: &str) -> Option<Self> {
        #[cfg(unix)]
        // SAFETY: with RTLD_NOLOAD no code is loaded or run.
        let handle = unsafe { os::Library::open(Some(name), os::RTLD_LAZY | libc::RTLD_NOLOAD) };
        #[cfg(windows)]
        let handle = os::Library::open_already_loaded(name);
        handle.ok().map(|handle| Self::keep(handle, Path::new(name)))
    }

    /// Keeps a library that was loaded from `place` in some other way.
    pub fn adopt(handle: libloading::Library, place: &Path) -> Self {
        Self::keep(handle.into(), place)
    }

    fn keep(handle: os::Library, place: &Path) -> Self {
        let (handle, path) = locate(handle);
        Self { handle: Box::leak(Box::new(handle)), path: path.unwrap_or_else(|| place.to_owned()) }
    }

    /// Returns the library's file; or its bare name, where the system does not say which file it
    /// chose.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the address of a symbol, or null.
    pub fn symbol(&self, name: &str) -> *mut c_void {
        // SAFETY: the address is only handed on.
        let symbol = unsafe { self.handle.get::<*mut c_void>(name.as_bytes()) };
        symbol.map_or(std::ptr::null_mut(), |symbol| *symbol)
    }

    /// Checks that the required ones of `functions` are there.
    ///
    /// # Errors
    ///
    /// The missing ones, as a clause about "it".
    pub fn require(&self, functions: &[FunctionDecl]) -> Result<(), String> {
        let mut missing = functions
            .iter()
            .filter(|function| function.need == Need::Required)
            .filter(|function| self.symbol(function.name).is_null());
        match (missing.next(), missing.count()) {
            (None, _) => Ok(()),
            (Some(first), 0) => Err(format!("it lacks {}", first.name)),
            (Some(first), more) => Err(format!("it lacks {} and {more} more", first.name)),
        }
    }
}

#[cfg(unix)]
fn load(place: &Path) -> Result<os::Library, libloading::Error> {
    // Binding now turns a missing dependency into an error here; later it would end the process.
    // SAFETY: the libraries that a machine is set up with are trusted, as they are by the loader.
    unsafe { os::Library::open(Some(place), os::RTLD_NOW | os::RTLD_LOCAL) }
}

#[cfg(windows)]
fn load(place: &Path) -> Result<os::Library, libloading::Error> {
    // These flags keep the working directory out of the search.
    let beside = if place.is_absolute() { os::LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR } else { 0 };
    // SAFETY: the libraries that a machine is set up with are trusted, as they are by the loader.
    unsafe { os::Library::load_with_flags(place, os::LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | beside) }
}

/// Asks the loader which file it chose.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn locate(handle: os::Library) -> (os::Library, Option<PathBuf>) {
    use std::ffi::{CStr, OsStr, c_char};
    use std::os::unix::ffi::OsStrExt;

    /// The start of `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        base: usize,
        name: *const c_char,
    }

    let raw = handle.into_raw();
    let mut map = std::ptr::null::<LinkMap>();
    // SAFETY: `raw` is an open handle, and the loader keeps its map and name while it is open.
    unsafe {
        let known = libc::dlinfo(raw, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
        let path = known.then(|| OsStr::from_bytes(CStr::from_ptr((*map).name).to_bytes()).into());
        (os::Library::from_raw(raw), path)
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn locate(handle: os::Library) -> (os::Library, Option<PathBuf>) {
    (handle, None)
}

/// The reason for refusing a file that must not reach the loader.
pub(super) const CUT_SHORT: &str = "it is cut short";

/// Refuses what the system's loader would crash on, wait on or misreport: it maps a file that is
/// cut short and then dies of SIGBUS, and it calls a library for another processor missing.
pub(super) fn check_file(path: &Path) -> Result<(), String> {
    /// Far more than the headers of any library take.
    const HEADER_BYTES: u64 = 16 << 10;

    let unreadable = |error| format!("it cannot be read: {error}");
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err("it is not a file".to_owned());
    }
    let machine = match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => elf::EM_X86_64,
        ("linux", "aarch64") if cfg!(target_endian = "little") => elf::EM_AARCH64,
        _ => return Ok(()),
    };
    let mut start = Vec::new();
    File::open(path)
        .and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut start))
        .map_err(unreadable)?;
    if !start.starts_with(&elf::ELFMAG) {
        return Err("it is not a library".to_owned());
    }
    let (header, _) = object::from_bytes::<elf::FileHeader64<LE>>(&start).or(Err(CUT_SHORT))?;
    let elf::Ident { class, data, version, .. } = header.e_ident;
    let expected = (elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT, machine);
    if (class, data, version, header.e_machine.get(LE)) != expected {
        return Err(format!("it is for another architecture than {}", std::env::consts::ARCH));
    }
    // Headers that lie further on, where patchelf may put them, are left to the loader.
    let table =
        start.get(header.e_phoff.get(LE) as usize..).filter(|_| header.e_phentsize.get(LE) == 56);
    let table = object::slice_from_bytes(table.unwrap_or_default(), header.e_phnum.get(LE).into());
    let is_cut = |segment: &elf::ProgramHeader64<LE>| {
        segment.p_offset.get(LE).saturating_add(segment.p_filesz.get(LE)) > metadata.len()
    };
    if table.is_ok_and(|(segments, _)| segments.iter().any(is_cut)) {
        return Err(CUT_SHORT.to_owned());
    }
    Ok(())
}
