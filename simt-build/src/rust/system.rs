//! Processes, files and folders of this machine, with errors that name what failed.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use crate::Error;

/// Runs a command, and returns its output, or its error text if it fails.
pub(super) fn run(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let log = String::from_utf8_lossy(&output.stderr);
    Err(match output.status.code() {
        Some(_) => log.trim().to_owned(),
        None => format!("{program} crashed ({})\n{}", output.status, log.trim()),
    })
}

/// Creates a folder, and keeps other builds out of it until the file is dropped.
pub(super) fn lock(folder: &Path) -> Result<File, Error> {
    let locked = fs::create_dir_all(folder).and_then(|()| {
        let file = File::create(folder.join("lock"))?;
        file.lock().map(|()| file)
    });
    locked.map_err(|error| Error::io("lock", folder, error))
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(|error| Error::io("read", path, error))
}

pub(super) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Error> {
    fs::write(path, contents).map_err(|error| Error::io("write", path, error))
}

/// Returns the relative path from a folder to `to`, or an absolute one if they are on different
/// drives.
pub(super) fn relative(from: &Path, to: &Path) -> Option<PathBuf> {
    let (from, to) = (from.canonicalize().ok()?, to.canonicalize().ok()?);
    let Some(common) = from.ancestors().find(|folder| to.starts_with(folder)) else {
        return Some(to);
    };
    let (up, down) = (from.strip_prefix(common).ok()?, to.strip_prefix(common).ok()?);
    Some(up.components().map(|_| Component::ParentDir).chain(down.components()).collect())
}

/// Hashes a value for the name of a local folder. The hash may differ between compilers.
pub(super) fn short_hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:012x}", hasher.finish() >> 16)
}
