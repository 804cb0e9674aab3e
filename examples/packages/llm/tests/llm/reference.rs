//! A tiny model with random weights, and what it computes, from the papers' formulas in `f64`.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::fs;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use simt::{bf16, f16};

pub const VOCAB: usize = 53;
const HIDDEN: usize = 40;
const INNER: usize = 56;
const LAYERS: usize = 2;
const HEADS: usize = 4;
const KV_HEADS: usize = 2;

pub struct Tiny {
    pub config: Value,
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f64>)>,
}

impl Tiny {
    /// It has all that Llama 3 has: grouped heads, scaled rotations and a head of its own.
    pub fn new() -> Self {
        Self::with_heads_of(8)
    }

    pub fn with_heads_of(head: usize) -> Self {
        let config = json!({
            "model_type": "llama", "hidden_act": "silu", "vocab_size": VOCAB, "hidden_size": HIDDEN,
            "intermediate_size": INNER, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS, "head_dim": head, "max_position_embeddings": 2048,
            "rms_norm_eps": 1e-5, "rope_theta": 500.0,
            "rope_scaling": {
                "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
                "original_max_position_embeddings": 64,
            },
        });
        let mut shapes = vec![
            ("model.embed_tokens".to_owned(), vec![VOCAB, HIDDEN]),
            ("model.norm".to_owned(), vec![HIDDEN]),
            ("lm_head".to_owned(), vec![VOCAB, HIDDEN]),
        ];
        let of_a_layer: [(_, &[usize]); 9] = [
            ("input_layernorm", &[HIDDEN]),
            ("self_attn.q_proj", &[HEADS * head, HIDDEN]),
            ("self_attn.k_proj", &[KV_HEADS * head, HIDDEN]),
            ("self_attn.v_proj", &[KV_HEADS * head, HIDDEN]),
            ("self_attn.o_proj", &[HIDDEN, HEADS * head]),
            ("post_attention_layernorm", &[HIDDEN]),
            ("mlp.gate_proj", &[INNER, HIDDEN]),
            ("mlp.up_proj", &[INNER, HIDDEN]),
            ("mlp.down_proj", &[HIDDEN, INNER]),
        ];
        for layer in 0..LAYERS {
            shapes.extend(
                of_a_layer
                    .map(|(name, shape)| (format!("model.layers.{layer}.{name}"), shape.to_vec())),
            );
        }
        // Every float type holds these exactly.
        let mut state = 1_u64;
        let mut random = |shape: &[usize]| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            f64::from((state >> 56) as i8 / 2) / 256.0 * if shape.len() == 1 { 2.0 } else { 1.25 }
                + f64::from(shape.len() == 1)
        };
        let fill = |(name, shape): (String, Vec<usize>)| {
            let values = (0..shape.iter().product())
                .map(|_| bf16::from_f64(random(&shape)).to_f64())
                .collect();
            (name + ".weight", (shape, values))
        };
        Self { config, tensors: shapes.into_iter().map(fill).collect() }
    }

    /// Writes it as a model's folder, with these types for its shards. Token `n` is the word `wn`.
    pub fn save(&self, folder: &Path, shards: &[Dtype]) {
        let file = |shard| {
            if shards.len() == 1 {
                "model.safetensors".to_owned()
            } else {
                format!("part-{shard}.safetensors")
            }
        };
        let mut index = json!({});
        for (shard, &dtype) in shards.iter().enumerate() {
            let encode = |&x: &f64| match dtype {
                Dtype::F32 => (x as f32).to_le_bytes().to_vec(),
                Dtype::F16 => f16::from_f64(x).to_le_bytes().to_vec(),
                _ => bf16::from_f64(x).to_le_bytes().to_vec(),
            };
            let own = self.tensors.iter().skip(shard).step_by(shards.len());
            let own = Vec::from_iter(own.map(|(name, (shape, values))| {
                (name, shape, Vec::from_iter(values.iter().flat_map(encode)))
            }));
            own.iter().for_each(|(name, ..)| index["weight_map"][name] = file(shard).into());
            let views = own.iter().map(|(name, shape, bytes)| {
                (name, TensorView::new(dtype, shape.to_vec(), bytes).unwrap())
            });
            safetensors::serialize_to_file(views, None, &folder.join(file(shard))).unwrap();
        }
        if shards.len() > 1 {
            fs::write(folder.join("model.safetensors.index.json"), index.to_string()).unwrap();
        }
        let words = BTreeMap::from_iter((0..VOCAB + 1).map(|token| (format!("w{token}"), token)));
        let tokenizer = json!({
            "pre_tokenizer": { "type": "Whitespace" },
            "model": { "type": "WordLevel", "vocab": words, "unk_token": "w0" },
        });
        fs::write(folder.join("tokenizer.json"), tokenizer.to_string()).unwrap();
        fs::write(folder.join("config.json"), self.config.to_string()).unwrap();
    }

    fn weights(&self, name: &str) -> &[f64] {
        &self.tensors[&format!("{name}.weight")].1
    }

    fn project(&self, name: &str, x: &[f64]) -> Vec<f64> {
        self.weights(name).chunks(x.len()).map(|row| dot(row, x)).collect()
    }

    fn normalize(&self, name: &str, x: &[f64]) -> Vec<f64> {
        let root = (dot(x, x) / x.len() as f64 + 1e-5).sqrt();
        x.iter().zip(self.weights(name)).map(|(x, weight)| x / root * weight).collect()
    }

    /// Returns the logits after each token.
    pub fn logits(&self, tokens: &[u32]) -> Vec<Vec<f64>> {
        let mut seen = vec![Vec::<[Vec<f64>; 2]>::new(); LAYERS];
        let head = self.config["head_dim"].as_u64().unwrap() as usize;
        let step = |(position, &token): (usize, &u32)| {
            let mut x =
                self.weights("model.embed_tokens")[token as usize * HIDDEN..][..HIDDEN].to_vec();
            for (layer, seen) in seen.iter_mut().enumerate() {
                let name = |part: &str| format!("model.layers.{layer}.{part}");
                let normed = self.normalize(&name("input_layernorm"), &x);
                let [q, k, v] = ["q", "k", "v"]
                    .map(|part| self.project(&name(&format!("self_attn.{part}_proj")), &normed));
                seen.push([rotate(&k, head, position), v]);
                let found = attend(&rotate(&q, head, position), head, seen);
                add(&mut x, &self.project(&name("self_attn.o_proj"), &found));

                let normed = self.normalize(&name("post_attention_layernorm"), &x);
                let [gate, up] =
                    ["mlp.gate_proj", "mlp.up_proj"].map(|part| self.project(&name(part), &normed));
                let gated = Vec::from_iter(
                    gate.iter().zip(up).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up),
                );
                add(&mut x, &self.project(&name("mlp.down_proj"), &gated));
            }
            let head = if self.config["tie_word_embeddings"] == true {
                "model.embed_tokens"
            } else {
                "lm_head"
            };
            self.project(head, &self.normalize("model.norm", &x))
        };
        tokens.iter().enumerate().map(step).collect()
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(x: &mut [f64], other: &[f64]) {
    x.iter_mut().zip(other).for_each(|(x, other)| *x += other);
}

fn rotate(heads: &[f64], len: usize, position: usize) -> Vec<f64> {
    let turn = |i: usize| {
        let frequency = 500_f64.powf(-((i % (len / 2) * 2) as f64) / len as f64);
        let frequency = match TAU / frequency {
            ..16.0 => frequency,
            64.0.. => frequency / 8.0,
            wavelength => {
                let smooth = (64.0 / wavelength - 1.0) / 3.0;
                (1.0 - smooth) * frequency / 8.0 + smooth * frequency
            }
        };
        let twin = if i % len < len / 2 { -heads[i + len / 2] } else { heads[i - len / 2] };
        heads[i] * (position as f64 * frequency).cos() + twin * (position as f64 * frequency).sin()
    };
    (0..heads.len()).map(turn).collect()
}

fn attend(queries: &[f64], len: usize, seen: &[[Vec<f64>; 2]]) -> Vec<f64> {
    let mut found = vec![0.0; queries.len()];
    for (head, (query, found)) in queries.chunks(len).zip(found.chunks_mut(len)).enumerate() {
        let first = head / (HEADS / KV_HEADS) * len;
        let weights = Vec::from_iter(
            seen.iter().map(|[keys, _]| (dot(query, &keys[first..]) / (len as f64).sqrt()).exp()),
        );
        let total: f64 = weights.iter().sum();
        for (weight, [_, values]) in weights.iter().zip(seen) {
            found
                .iter_mut()
                .zip(&values[first..])
                .for_each(|(sum, value)| *sum += weight / total * value);
        }
    }
    found
}
