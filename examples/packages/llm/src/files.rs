//! Reads a model's files, from a folder or from Hugging Face.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};
use simt::{Gpu, bf16, f16};
use simt_example_llm::{Config, Model};
use tokenizers::Tokenizer;

use crate::hub;

/// Which file has each tensor, where there are several.
#[derive(serde::Deserialize)]
struct Index {
    weight_map: HashMap<String, String>,
}

/// Where a model's files are.
pub enum Files {
    Folder(PathBuf),
    Hub(String),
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
        Ok(Self::Hub(model.into()))
    }

    /// Returns a file that needs no download.
    fn at_hand(&self, file: &str) -> Option<PathBuf> {
        match self {
            Self::Folder(folder) => Some(folder.join(file)).filter(|path| path.exists()),
            Self::Hub(model) => hub::cached(model, file),
        }
    }

    fn path(&self, file: &str) -> Result<PathBuf> {
        match (self.at_hand(file), self) {
            (Some(path), _) => Ok(path),
            (None, Self::Folder(_)) => bail!("it has no {file}"),
            (None, Self::Hub(model)) => hub::download(model, file)
                .with_context(|| format!("it is no folder, and its {file} cannot be downloaded")),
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
        const INDEX: &str = "model.safetensors.index.json";
        let index = match self.at_hand(INDEX).ok_or_else(|| self.path("model.safetensors")) {
            Ok(index) => index,
            Err(Ok(whole)) => return Ok(vec![whole]),
            Err(Err(missing)) => self.path(INDEX).map_err(|_| missing)?,
        };
        let index: Index = serde_json::from_slice(&fs::read(index)?)
            .with_context(|| format!("{INDEX} is damaged"))?;
        let shard = |file: String| {
            ensure!(
                Path::new(&file).file_name() == Some(file.as_ref()),
                "{INDEX} names {file}, which is in another folder"
            );
            self.path(&file)
        };
        BTreeSet::from_iter(index.weight_map.into_values()).into_iter().map(shard).collect()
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

        let bar = hub::progress("loading", maps.iter().map(|map| map.len() as u64).sum())?;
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
