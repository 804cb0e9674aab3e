//! What `config.json` says of a model.

use std::f64::consts::TAU;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

/// A model's sizes, under the names that Hugging Face gives them.
#[derive(Clone, Debug, Deserialize)]
#[allow(missing_docs, reason = "each field is the key of that name")]
pub struct Config {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f64,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    sliding_window: Option<usize>,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    /// Newer files have this in place of the two above, or beside them.
    rope_parameters: Option<Rope>,
    /// One token, or a list.
    #[serde(default)]
    eos_token_id: Value,
}

/// How Llama 3 slows the slowest rotations down, to reach further than it was first trained to.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Rope {
    rope_type: Option<String>,
    rope_theta: Option<f64>,
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: f64,
}

impl Config {
    /// Reads the text of `config.json`, and refuses a model that computes something else.
    pub fn parse(json: &str) -> Result<Self> {
        let all: Value = serde_json::from_str(json.trim_start_matches('\u{feff}'))?;
        ensure!(all["model_type"].is_string(), "it has no `model_type`");
        let supported: [(&str, &[&str]); 8] = [
            ("/model_type", &["llama", "mistral"]),
            ("/hidden_act", &["silu"]),
            ("/attention_bias", &["false"]),
            ("/mlp_bias", &["false"]),
            ("/quantization_config", &["null"]),
            ("/rope_scaling/type", &["default", "llama3"]),
            ("/rope_scaling/rope_type", &["default", "llama3"]),
            ("/rope_parameters/rope_type", &["default", "llama3"]),
        ];
        for (key, values) in supported {
            let Some(value) = all.pointer(key).map(Value::to_string) else { continue };
            if !values.contains(&value.trim_matches('"')) {
                bail!(
                    "its `{}` is {value}, and only {} is supported",
                    &key[1..],
                    values.join(" or ")
                );
            }
        }
        let config = Self::deserialize(all)?;
        let (heads, shared) = (config.num_attention_heads, config.kv_heads());
        ensure!(
            heads > 0 && heads.is_multiple_of(shared),
            "{heads} heads cannot share {shared} of keys"
        );
        // The kernels take four numbers at a time.
        for (name, len) in [
            ("hidden_size", config.hidden_size),
            ("intermediate_size", config.intermediate_size),
            ("head_dim", config.head_len()),
        ] {
            ensure!(
                len > 0 && len % 4 == 0,
                "its `{name}` is {len}, and must be a positive multiple of 4"
            );
        }
        Ok(config)
    }

    /// Returns the heads of keys and values, each of which a group of the queries' heads shares.
    pub fn kv_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    /// Returns the numbers in one head.
    pub fn head_len(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// Returns the numbers in one token's queries, and in its keys or its values.
    pub(crate) fn query_and_kv_len(&self) -> [usize; 2] {
        [self.num_attention_heads, self.kv_heads()].map(|heads| heads * self.head_len())
    }

    /// Returns the most tokens that a sequence may have.
    pub fn max_tokens(&self) -> usize {
        self.max_position_embeddings.min(self.sliding_window.unwrap_or(usize::MAX))
    }

    /// Returns whether a token ends the text.
    pub fn is_end(&self, token: u32) -> bool {
        self.eos_token_id == token
            || self.eos_token_id.as_array().is_some_and(|all| all.contains(&token.into()))
    }

    /// Returns the angle by which each position turns one pair of a head's numbers.
    pub(crate) fn frequency(&self, pair: usize) -> f64 {
        let rope = self.rope_parameters.as_ref().or(self.rope_scaling.as_ref());
        let theta = rope.and_then(|rope| rope.rope_theta).or(self.rope_theta).unwrap_or(10_000.0);
        let frequency = theta.powf(-2.0 * pair as f64 / self.head_len() as f64);
        let Some(rope) =
            rope.filter(|rope| rope.factor > 0.0 && rope.rope_type.as_deref() != Some("default"))
        else {
            return frequency;
        };
        let turns = rope.original_max_position_embeddings * frequency / TAU;
        let kept = ((turns - rope.low_freq_factor)
            / (rope.high_freq_factor - rope.low_freq_factor))
            .clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / rope.factor)
    }
}
