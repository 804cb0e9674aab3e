//! Reads a model's files, from a folder or from Hugging Face.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hf_hub::api::sync::{ApiBuilder, ApiRepo};
use indicatif::{ProgressBar, ProgressStyle};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};
use simt::{Gpu, bf16, f16};
use simt_example_llm::{Config, Model};
use tokenizers::Tokenizer;

/// Where a model's files are.
pub enum Files {
    Folder(PathBuf),
    /// Each is downloaded once, with a progress bar, into the cache that other programs use too.
    Hub(Box<ApiRepo>),
}

impl Files {
    /// Takes a folder, or else a name such as `owner/model`.
    pub fn find(model: &str) -> Result<Self> {
        if Path::new(model).is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        let is_name = model.split('/').count() == 2 && model.starts_with(char::is_alphanumeric);
        ensure!(
            is_name,
            "it is neither a folder nor a name on Hugging Face, such as `owner/model`"
        );
        Ok(Self::Hub(ApiBuilder::from_env().build()?.model(model.into()).into()))
    }

    fn path(&self, file: &str) -> Result<PathBuf> {
        match self {
            Self::Folder(folder) => Some(folder.join(file))
                .filter(|path| path.exists())
                .with_context(|| format!("it has no {file}")),
            Self::Hub(repo) => repo.get(file).map_err(|error| {
                anyhow!("it is no folder, and its {file} cannot be downloaded: {error}")
            }),
        }
    }

    pub fn config(&self) -> Result<Config> {
        Config::parse(&fs::read_to_string(self.path("config.json")?)?)
            .context("config.json is of no use")
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let text = fs::read_to_string(self.path("tokenizer.json")?)?;
        let mut tokenizer: Tokenizer = text
            .trim_start_matches('\u{feff}')
            .parse()
            .map_err(|error| anyhow!("tokenizer.json is damaged: {error}"))?;
        // One that was saved after training may still cut or pad every text.
        tokenizer.with_padding(None).with_truncation(None).map_err(anyhow::Error::from_boxed)?;
        Ok(tokenizer)
    }

    /// Returns the files of weights: one, or those that an index lists.
    fn shards(&self) -> Result<Vec<PathBuf>> {
        let missing = match self.path("model.safetensors") {
            Ok(whole) => return Ok(vec![whole]),
            Err(missing) => missing,
        };
        let index = fs::read(self.path("model.safetensors.index.json").map_err(|_| missing)?)?;
        let index: serde_json::Value =
            serde_json::from_slice(&index).context("the index of its weights is damaged")?;
        let files = index["weight_map"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, file)| file.as_str());
        BTreeSet::from_iter(files).into_iter().map(|file| self.path(file)).collect()
    }

    /// Uploads the weights, as bf16.
    pub fn load(&self, gpu: &Gpu, config: Config) -> Result<Model> {
        let shards = self.shards()?;
        // SAFETY: nothing changes a model's files while it loads.
        let maps = shards
            .iter()
            .map(|path| unsafe { Mmap::map(&File::open(path)?) })
            .collect::<Result<Vec<_>, _>>()?;
        let mut tensors = HashMap::new();
        for (path, map) in shards.iter().zip(&maps) {
            let file = SafeTensors::deserialize(map)
                .with_context(|| format!("{} is cut short or damaged", path.display()))?;
            tensors.extend(file.tensors());
        }

        let bar = ProgressBar::new(maps.iter().map(|map| map.len() as u64).sum())
            .with_style(ProgressStyle::with_template("loading {wide_bar} {bytes}/{total_bytes}")?);
        Model::load(gpu, config, |name, shape| {
            let tensor =
                tensors.get(name).with_context(|| format!("its weights have no {name}"))?;
            ensure!(
                tensor.shape() == shape,
                "{name} is {:?}, and config.json makes it {shape:?}",
                tensor.shape()
            );
            bar.inc(tensor.data().len() as u64);
            let (pairs, words) =
                (tensor.data().as_chunks().0.iter(), tensor.data().as_chunks().0.iter());
            Ok(match tensor.dtype() {
                Dtype::BF16 => pairs.map(|&bytes| bf16::from_le_bytes(bytes)).collect(),
                Dtype::F16 => {
                    pairs.map(|&bytes| bf16::from_f32(f16::from_le_bytes(bytes).into())).collect()
                }
                Dtype::F32 => {
                    words.map(|&bytes| bf16::from_f32(f32::from_le_bytes(bytes))).collect()
                }
                other => bail!("{name} is {other}, and only BF16, F16 and F32 are supported"),
            })
        })
    }
}
