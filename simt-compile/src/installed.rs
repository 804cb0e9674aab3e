//! Finds the copies of a compiler library. A cache hit has to know which they are, and must not
//! spend the time to load one, or even to list a large folder.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use simt_loader::Search;
use simt_types::{CompileError, compile_error};

/// The copies of a compiler library on this machine, best first, each loaded on first use.
#[derive(Debug)]
pub struct Installed<T> {
    search: Search,
    /// The files that the identity stands for.
    files: Vec<PathBuf>,
    identity: String,
    copies: OnceLock<Vec<Candidate<T>>>,
}

/// A file, and the result of loading it.
type Candidate<T> = (PathBuf, OnceLock<Result<T, String>>);

impl<T> Installed<T> {
    /// Looks for the files, first beside the vendor's `runtime`, which a user may have named.
    /// `variables` are those that the library obeys.
    pub fn find(
        search: Search,
        runtime: Option<Search>,
        variables: &[&str],
    ) -> Result<Self, CompileError> {
        let files = likely_files(search, runtime)?;
        let identity = identity(&files, variables);
        Ok(Self { search, files, identity, copies: OnceLock::new() })
    }

    /// Changes when any copy does, since which one compiles is not known until they are loaded. A
    /// copy that only the wider search finds is in it from when it is tried.
    pub fn identity(&self) -> String {
        let tried =
            self.copies.get().into_iter().flatten().filter(|(_, copy)| copy.get().is_some());
        let others = tried.map(|(file, _)| file).filter(|file| !self.files.contains(file));
        others.fold(self.identity.clone(), |all, file| format!("{all} {:?}", (file, stamp(file))))
    }

    /// Returns the copies' files.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(PathBuf::as_path)
    }

    fn copies(&self) -> &[Candidate<T>] {
        self.copies.get_or_init(|| {
            let files = all_files(self.search, &self.files);
            files.into_iter().map(|file| (file, OnceLock::new())).collect()
        })
    }

    /// Returns the first answer that `choose` gives for a copy. It and `load` refuse with a clause
    /// about "it".
    pub fn choose<'a, R>(
        &'a self,
        load: fn(&Path) -> Result<T, String>,
        choose: impl Fn(&'a T) -> Result<R, String>,
    ) -> Result<R, CompileError> {
        let (mut reasons, mut any_loaded) = (Vec::new(), false);
        for (path, copy) in self.copies() {
            let copy = copy.get_or_init(|| {
                load(path).inspect(|_| simt_types::note!("using {}", path.display()))
            });
            any_loaded |= copy.is_ok();
            match copy.as_ref().map_err(String::clone).and_then(&choose) {
                Ok(chosen) => return Ok(chosen),
                Err(reason) => reasons.push(format!("{} will not do: {reason}", path.display())),
            }
        }
        Err(none_will_do(self.search, &reasons, any_loaded))
    }
}

fn likely_files(search: Search, runtime: Option<Search>) -> Result<Vec<PathBuf>, CompileError> {
    let mut files = match named_file(search) {
        Some(file) => vec![file],
        None => by_exact_name(search, runtime.and_then(named_file)),
    };
    if !files.iter().any(|file| file.is_file()) {
        files = search.files(None);
    }
    if files.is_empty() {
        // The loader may know of another folder; if not, this says what to install.
        let found = search.find(|library| Ok(library.path().to_owned())).found;
        files = vec![found.map_err(compile_error::unavailable)?];
    }
    Ok(files)
}

/// Ends with the versions that simt has no name for, in case no other will do.
fn all_files(search: Search, likely: &[PathBuf]) -> Vec<PathBuf> {
    let (mut files, mut seen) = (Vec::new(), Vec::new());
    for file in likely.iter().chain(&search.files(None)) {
        let stamp = stamp(file);
        if !seen.contains(&stamp) {
            seen.push(stamp);
            files.push(file.clone());
        }
    }
    files
}

fn identity(files: &[PathBuf], variables: &[&str]) -> String {
    let stamps = Vec::from_iter(files.iter().map(|file| (file, stamp(file))));
    format!("{stamps:?} {:?}", Vec::from_iter(variables.iter().map(env::var_os)))
}

fn none_will_do(search: Search, reasons: &[String], any_loaded: bool) -> CompileError {
    let (reasons, Search { variable, advice, .. }) = (reasons.join("; "), search);
    if any_loaded {
        compile_error::unsupported_target(format!(
            "{reasons}; correct the target, or name another version in {variable}"
        ))
    } else {
        compile_error::unavailable(format!("{reasons}; {advice}, or name the file in {variable}"))
    }
}

fn named_file(search: Search) -> Option<PathBuf> {
    std::path::absolute(env::var_os(search.variable)?).ok()
}

fn by_exact_name(search: Search, sibling: Option<PathBuf>) -> Vec<PathBuf> {
    let beside = sibling.and_then(|file| file.parent().map(Path::to_owned));
    let folders =
        beside.into_iter().chain(search.vendor.folders()).filter(|folder| folder.is_dir());
    // On Windows hiprtc has no name without a version in it.
    let names = search.names.iter().take_while(|name| !cfg!(windows) || !name.contains('*'));
    let names = Vec::from_iter(names.filter(|name| !name.contains('*')));
    let files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    files.filter(|file| file.is_file()).collect()
}

/// Returns a stamp that is the same for every link to a file.
fn stamp(file: &Path) -> Option<(u64, std::time::SystemTime)> {
    let metadata = file.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}
