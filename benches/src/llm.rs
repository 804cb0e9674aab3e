//! The language model of `examples/packages/llm` beside `torch.compile` with CUDA graphs.
//!
//! Both have random weights in the shape of SmolLM2-135M. They read a prompt and then add tokens to
//! it, and the host waits for each token, as it must to print it.
//!
//! Beforehand, both compile their kernels, allocate their cache, and capture one graph for the prompt
//! and one for a token. simt does the last in the round that warms up.

use std::cell::RefCell;
use std::process::Command;

use simt::bf16;
use simt_example_llm::{Config, Model, Sequence};

use crate::harness::{Bench, BenchResult, Group, Needs, Peer, medians, time};

pub const GROUPS: &[Group] = &[Group { name: "llm", needs: Needs::Torch, run }];

const CONFIG: &str = r#"{
    "model_type": "llama", "vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536,
    "num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3,
    "max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "rope_theta": 100000,
    "tie_word_embeddings": true
}"#;
const PROMPT: usize = 1024;
const ADDED: usize = 255;
const ROUNDS: usize = 7;

fn run(bench: &Bench) -> BenchResult {
    let folder = tempfile::tempdir()?;
    // The compiler reads the source of what it traces.
    let script = folder.path().join("llm_torch.py");
    std::fs::write(&script, include_str!("llm_torch.py"))?;
    let sizes = [PROMPT, ADDED].map(|len| len.to_string());
    let torch = Peer::start(Command::new("python3").arg(&script).arg(CONFIG).args(sizes))?;

    let mut state = 1_u32;
    let model = Model::load(&bench.gpu, Config::parse(CONFIG)?, |_, shape| {
        let weight = |_| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            bf16::from_f32(if shape.len() == 1 {
                1.0
            } else {
                state as i32 as f32 / 2_f32.powi(36)
            })
        };
        Ok((0..shape.iter().product::<usize>()).map(weight).collect())
    })?;
    let prompt = Vec::from_iter(0..PROMPT as u32);
    let sequence = RefCell::new(Sequence::new(&model, PROMPT + 1 + ADDED)?);
    let mut prefill = || {
        let mut sequence = sequence.borrow_mut();
        sequence.clear();
        time(|| Ok(sequence.extend(&prompt).map(drop)?))
    };
    let mut decode = || {
        let mut sequence = sequence.borrow_mut();
        sequence.clear();
        let token = sequence.extend(&prompt).and_then(|token| sequence.extend(&[token]))?;
        let seconds = time(|| {
            Ok((0..ADDED).try_fold(token, |token, _| sequence.extend(&[token])).map(drop)?)
        });
        match sequence.logits()?.iter().all(|logit| logit.is_finite()) {
            true => seconds,
            false => Err("the logits are not finite".into()),
        }
    };
    let times = medians(
        ROUNDS,
        [&mut prefill, &mut || torch.seconds("prefill"), &mut decode, &mut || {
            torch.seconds("decode")
        }],
    )?;
    for (name, tokens, times) in
        [("llm_prefill", PROMPT, &times[..2]), ("llm_decode", ADDED, &times[2..])]
    {
        bench.report(
            name,
            "tokens/s",
            tokens as f64 / times[0],
            "torch.compile",
            tokens as f64 / times[1],
        );
    }
    Ok(())
}
