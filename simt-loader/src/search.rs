//! Tries the places where a library may be, in order, and keeps why each one would not do.

use std::path::{Path, PathBuf};

use simt_types::PassedOver;

use super::file::{CUT_SHORT, check_file};
use super::{Library, folders};

const STATIC: &str = "this program is linked statically, so it cannot load drivers; build it for a \
    dynamically linked target, such as x86_64-unknown-linux-gnu";

/// Whose folders a library lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// CUDA's.
    Nvidia,
    /// ROCm's.
    Amd,
}

/// How to find one library.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// The variable that names its file, by a path or a bare name. If it is set, nothing else is tried.
    pub variable: &'static str,
    /// The vendor whose folders are searched.
    pub vendor: Vendor,
    /// The library's names on this system, best first. A `*` stands for any version.
    pub names: &'static [&'static str],
    /// What a user should do to get it, as in "install ROCm".
    pub advice: &'static str,
}

/// The result of a search.
#[derive(Clone, Debug)]
pub struct SearchResult<T> {
    /// What the check made of the library that it took; or one line that says why there is none,
    /// and what to do.
    pub found: Result<T, String>,
    /// Each place that was tried in vain, in order.
    pub passed_over: Vec<PassedOver>,
}

impl Search {
    /// Offers each candidate to `check` until it takes one. To pass one over, `check` gives the
    /// reason as a clause about "it", such as "it is too old".
    ///
    /// The order is: a copy that the process has loaded, the toolkits that variables name, the
    /// system's loader, and then the usual folders of drivers, toolkits, conda and pip.
    pub fn find<T>(&self, check: impl FnMut(&Library) -> Result<T, String>) -> SearchResult<T> {
        self.find_beside(None, check)
    }

    /// As [`find`](Self::find), but first beside `sibling`, a library of the same release.
    pub fn find_beside<T>(
        &self,
        sibling: Option<&Path>,
        mut check: impl FnMut(&Library) -> Result<T, String>,
    ) -> SearchResult<T> {
        let mut taken = None;
        let mut check = |library: &Library| check(library).map(|value| taken = Some(value));
        let (problem, passed_over) = self.run(sibling, &mut check);
        SearchResult { found: taken.ok_or(problem), passed_over }
    }

    /// Returns the files that [`find_beside`](Self::find_beside) would try, in order, with none
    /// loaded. It may also find one that only the system's loader knows of.
    pub fn files(&self, sibling: Option<&Path>) -> Vec<PathBuf> {
        let mut files = match self.named() {
            Some(file) if file.is_absolute() => vec![file],
            Some(name) => loader_folders().iter().map(|folder| folder.join(&name)).collect(),
            None => {
                let copies = self.exact_names().filter_map(Library::already_loaded);
                let copies: Vec<_> = copies.map(|copy| copy.path().to_owned()).collect();
                let folders = [folders::beside(sibling), self.vendor.folders()].concat();
                [copies, folders::below(&folders, self.names)].concat()
            }
        };
        files.retain(|file| file.is_file());
        files
    }

    /// Returns what to say if nothing was taken, and the places passed over.
    fn run(&self, sibling: Option<&Path>, check: Check<'_>) -> (String, Vec<PassedOver>) {
        if cfg!(all(target_os = "linux", target_feature = "crt-static")) {
            return (STATIC.to_owned(), Vec::new());
        }
        let (seen, passed_over, refusals) = Default::default();
        let mut trail = Trail { search: self, check, seen, passed_over, refusals };
        let Self { variable, advice, .. } = self;
        if let Some(file) = self.named() {
            trail.file(&file);
            let refusal = trail.refusals.concat();
            return (format!("{refusal}; correct or unset {variable}"), trail.passed_over);
        }
        trail.everywhere(sibling);
        let what = match &trail.refusals[..] {
            [] => format!("{} was not found", self.title()),
            refusals => refusals.join("; "),
        };
        (format!("{what}; {advice}, or name the file in {variable}"), trail.passed_over)
    }

    /// Returns what the variable names: a file; or a bare name for the system's loader, if no file
    /// in the working directory has it.
    pub(super) fn named(&self) -> Option<PathBuf> {
        let file = folders::path_in(self.variable)?;
        let value = PathBuf::from(std::env::var_os(self.variable)?);
        Some(if value.components().count() == 1 && !file.exists() { value } else { file })
    }

    /// Returns the names that hold no `*`.
    pub(super) fn exact_names(&self) -> impl Iterator<Item = &'static str> {
        self.names.iter().copied().filter(|name| !name.contains('*'))
    }

    /// Returns the name that messages use for the library.
    fn title(&self) -> &'static str {
        let pattern = self.names.iter().find(|name| name.contains('*'));
        pattern.or(self.names.first()).unwrap_or(&"a library for this system")
    }
}

/// Returns where the system's loader looks for a bare name, as far as that can be told from
/// outside.
fn loader_folders() -> Vec<PathBuf> {
    [folders::loader_path(), folders::system_folders()].concat()
}

type Check<'a> = &'a mut dyn FnMut(&Library) -> Result<(), String>;

/// A search under way. Its methods return whether a library was taken.
struct Trail<'a> {
    search: &'a Search,
    check: Check<'a>,
    /// The files and folders tried, with links resolved, so that none is tried twice.
    seen: Vec<PathBuf>,
    passed_over: Vec<PassedOver>,
    /// The files that exist and were refused. These explain more than missing ones do.
    refusals: Vec<String>,
}

impl Trail<'_> {
    fn everywhere(&mut self, sibling: Option<&Path>) -> bool {
        let search = self.search;
        // Two copies of a runtime share no state, so one that is in the process comes first.
        search.exact_names().filter_map(Library::already_loaded).any(|copy| self.loaded(&copy))
            || self.folders(folders::beside(sibling))
            || self.folders(search.vendor.chosen_folders())
            || search.exact_names().any(|name| self.bare_name(name))
            || self.folders(search.vendor.usual_folders())
    }

    fn folders(&mut self, folders: Vec<PathBuf>) -> bool {
        folders.iter().any(|folder| self.folder(folder))
    }

    fn folder(&mut self, folder: &Path) -> bool {
        if !self.is_new(folder) {
            return false;
        }
        if !folder.is_dir() {
            return self.pass_over(folder, "there is no such folder".to_owned());
        }
        let mut files = folders::below(&[folder.to_owned()], self.search.names);
        files.retain(|file| file.symlink_metadata().is_ok());
        if files.is_empty() {
            return self.pass_over(folder, format!("it has no {}", self.search.title()));
        }
        files.iter().any(|file| self.file(file))
    }

    fn file(&mut self, file: &Path) -> bool {
        self.is_new(file)
            && match Library::open(file) {
                Ok(library) => self.offer(&library),
                Err(reason) => self.refuse(file, reason),
            }
    }

    fn bare_name(&mut self, name: &str) -> bool {
        // The loader might crash on a damaged file of this name. The folders are tried without it.
        let files = folders::below(&loader_folders(), &[name]);
        if files.iter().any(|file| check_file(file).is_err_and(|reason| reason == CUT_SHORT)) {
            return false;
        }
        match Library::open(Path::new(name)) {
            Ok(library) => self.loaded(&library),
            Err(reason) => self.pass_over(Path::new(name), reason),
        }
    }

    fn loaded(&mut self, library: &Library) -> bool {
        self.is_new(library.path()) && self.offer(library)
    }

    fn offer(&mut self, library: &Library) -> bool {
        match (self.check)(library) {
            Ok(()) => {
                simt_types::note!("using {}", library.path().display());
                true
            }
            Err(reason) => self.refuse(library.path(), reason),
        }
    }

    fn is_new(&mut self, path: &Path) -> bool {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let new = !self.seen.contains(&path);
        self.seen.push(path);
        new
    }

    fn refuse(&mut self, file: &Path, reason: String) -> bool {
        self.refusals.push(format!("{} will not do: {reason}", file.display()));
        self.pass_over(file, reason)
    }

    fn pass_over(&mut self, place: &Path, reason: String) -> bool {
        simt_types::note!("passed over {}: {reason}", place.display());
        self.passed_over.push(simt_types::report::passed_over(place.to_owned(), reason));
        false
    }
}
