//! Continues a text with a language model, on whatever device the machine has.

mod files;
mod hub;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Error, Result, ensure};
use clap::Parser;
use simt::{Gpu, PhysicalGpu};
use simt_example_llm::Sequence;

use files::Files;

/// Continues a text with a Llama-family model, by taking the most likely token each time.
#[derive(Parser)]
struct Options {
    /// A folder with config.json, tokenizer.json and safetensors, or a name on Hugging Face
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// The text to continue
    #[arg(long, allow_hyphen_values = true)]
    prompt: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
}

fn main() -> ExitCode {
    let Err(error) = run(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(Options { model, prompt, tokens }: Options) -> Result<()> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let open = || {
        let files = Files::find(&model)?;
        let config = files.config()?;
        anyhow::Ok((files.tokenizer()?, files.load(&gpu, config.clone())?, config))
    };
    let (tokenizer, model, config) =
        open().with_context(|| format!("cannot load the model {model}"))?;
    let prompt = tokenizer.encode(prompt, true).map_err(Error::from_boxed)?.get_ids().to_vec();
    ensure!(!prompt.is_empty(), "the prompt is empty");
    let mut sequence = Sequence::new(&model, prompt.len() + tokens as usize)?;

    // A token's text depends on those before it, such as whether it starts with a space.
    let mut decoder = tokenizer.decode_stream(true);
    prompt
        .iter()
        .try_for_each(|&token| decoder.step(token).map(drop))
        .map_err(Error::from_boxed)?;

    let start = Instant::now();
    let mut token = sequence.extend(&prompt)?;
    let (read, start, mut steps) = (start.elapsed(), Instant::now(), 0);
    let mut out = io::stdout().lock();
    while !config.is_end(token) {
        write!(out, "{}", decoder.step(token).map_err(Error::from_boxed)?.unwrap_or_default())?;
        out.flush()?;
        if steps + 1 == tokens {
            break;
        }
        (token, steps) = (sequence.extend(&[token])?, steps + 1);
    }
    writeln!(out)?;
    let rates = [
        prompt.len() as f64 / read.as_secs_f64(),
        f64::from(steps) / start.elapsed().as_secs_f64(),
    ];
    eprintln!(
        "{gpu}: read {} tokens at {:.0} a second, and went on at {:.0} a second",
        prompt.len(),
        rates[0],
        rates[1]
    );
    Ok(())
}
