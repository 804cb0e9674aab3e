//! A private temporary folder, removed when it is dropped.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// A folder that only this user can read.
#[derive(Debug)]
pub struct ScratchFolder(PathBuf);

impl ScratchFolder {
    /// Makes one in the system's temporary folder. The error is a sentence.
    pub fn new() -> Result<Self, String> {
        let name = format!("simt-{:016x}", RandomState::new().hash_one(std::process::id()));
        let folder = env::temp_dir().join(name);
        let builder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        match builder.create(&folder) {
            Ok(()) => Ok(Self(folder)),
            Err(error) => Err(format!(
                "cannot make the folder {}: {error}; set TMPDIR to one that can be written",
                folder.display()
            )),
        }
    }

    /// Returns where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
