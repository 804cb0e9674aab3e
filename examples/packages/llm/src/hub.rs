//! Downloads a model's files from Hugging Face, once.
//!
//! `hf-hub` finds what other programs have downloaded. Its own small client fails behind mirrors
//! that give a file's version only in answer to `HEAD`, so `ureq` does the rest.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Result, bail};
use hf_hub::Cache;
use indicatif::{ProgressBar, ProgressStyle};
use tempfile::NamedTempFile;

/// Returns a bar for this many bytes, which shows only in a terminal.
pub fn progress(what: &str, bytes: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
    Ok(ProgressBar::new(bytes).with_style(style).with_message(what.to_owned()))
}

fn own_path(cache: &Cache, model: &str, file: &str) -> PathBuf {
    cache.path().with_file_name("simt-llm").join(model).join(file)
}

/// Returns a file that is on this machine already.
pub fn cached(model: &str, file: &str) -> Option<PathBuf> {
    let cache = Cache::from_env();
    cache
        .model(model.into())
        .get(file)
        .or(Some(own_path(&cache, model, file)).filter(|path| path.exists()))
}

pub fn download(model: &str, file: &str) -> Result<PathBuf> {
    let cache = Cache::from_env();
    let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let agent =
        ureq::builder().try_proxy_from_env(true).timeout_read(Duration::from_secs(300)).build();
    let mut request =
        agent.get(&format!("{}/{model}/resolve/main/{file}", hub.trim_end_matches('/')));
    if let Some(token) = env::var("HF_TOKEN").ok().or_else(|| cache.token()) {
        request = request.set("Authorization", &format!("Bearer {token}"));
    }
    let response = match request.call() {
        Err(ureq::Error::Status(404, _)) => bail!("{hub} has no such model or file"),
        Err(ureq::Error::Status(401 | 403, _)) => {
            bail!("{hub} has no such model, or wants an HF_TOKEN that may read it")
        }
        response => response?,
    };
    let bar = progress(
        file,
        response.header("Content-Length").and_then(|len| len.parse().ok()).unwrap_or(0),
    )?;

    // It gets its name only when it is whole.
    let path = own_path(&cache, model, file);
    fs::create_dir_all(path.with_file_name(""))?;
    let mut part = NamedTempFile::new_in(path.with_file_name(""))?;
    io::copy(&mut bar.wrap_read(response.into_reader()), &mut part)?;
    part.persist(&path)?;
    Ok(path)
}
