//! The files that a compiler finds by itself, such as the system's headers. They are not in the
//! unit, so a cache entry lists them, and is good only while they stay as they were.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::key::Key;

/// Returns whether this option may make a compiler read a file, or search a folder.
pub fn reads_files(option: &str) -> bool {
    let flags = ["-I", "-i", "-B", "@", "--include", "--pre-include", "-Wp,"];
    flags.iter().any(|flag| option.starts_with(flag))
        || option.split(['=', ',', ' ']).any(|part| Path::new(part).exists())
}

/// Returns the files that a rule written by `-MD` lists, apart from those in the compilation's own
/// folder, which `own_folder` works out from the path of the source.
pub fn listed_in(rule: &Path, own_folder: fn(&Path) -> Option<&Path>) -> Option<Vec<PathBuf>> {
    let rule = fs::read_to_string(rule).ok()?;
    let rule = rule.replace("\\\r\n", " ").replace("\\\n", " ").replace("\\ ", "\0");
    let names = rule.split_once(": ")?.1.lines().next()?.split_ascii_whitespace();
    let unescape = |name: &str| name.replace('\0', " ").replace("\\#", "#").replace("$$", "$");
    let mut files = names.map(unescape).map(PathBuf::from);
    let source = files.next()?;
    let own_folder = own_folder(&source)?;
    // A name that leads nowhere was misread.
    files.filter(|file| !file.starts_with(own_folder)).map(|f| f.is_file().then_some(f)).collect()
}

/// Returns the files that were `read`, and each place where a new one would be found before them,
/// or in answer to one of the `names`. The compiler searches `dirs` in order.
pub fn with_places_tried(read: &[PathBuf], names: &[String], dirs: &[PathBuf]) -> Vec<PathBuf> {
    let spellings = read.iter().flat_map(|file| dirs.iter().flat_map(|dir| file.strip_prefix(dir)));
    let mut files = BTreeSet::from_iter(read.iter().cloned());
    for name in BTreeSet::from_iter(names.iter().map(Path::new).chain(spellings)) {
        for file in dirs.iter().map(|dir| dir.join(name)) {
            let is_found = file.is_file();
            files.insert(file);
            if is_found {
                break;
            }
        }
    }
    files.into_iter().collect()
}

/// Returns a hash of what the files hold now, and of which are missing.
pub(super) fn state(files: &[PathBuf]) -> u128 {
    let mut key = Key::default();
    for file in files {
        key.add_all(file.is_file().then(|| fs::read(file).ok()).flatten());
    }
    key.finish()
}

/// Returns whether any was written after `start`, and so perhaps after the compiler had read it.
pub(super) fn changed_since(files: &[PathBuf], start: SystemTime) -> bool {
    let mut times = files.iter().filter_map(|file| file.metadata().ok()?.modified().ok());
    times.any(|time| (start..=SystemTime::now()).contains(&time))
}
