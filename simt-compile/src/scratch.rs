//! Temporary folders for compilers and the loader.

use tempfile::TempDir;

/// Makes a temporary folder that only this user can read. The error is a sentence.
pub fn scratch_folder() -> Result<TempDir, String> {
    let builder = &mut tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("simt-").tempdir().map_err(|error| {
        format!("cannot make a temporary folder: {error}; set TMPDIR to one that can be written")
    })
}
