//! The model and its command, on whatever `SIMT_DEVICE` names.

mod reference;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use safetensors::Dtype::{BF16, F16, F32, I16};
use serde_json::json;
use simt::{Gpu, PhysicalGpu, bf16};
use simt_example_llm::{Config, Model, Sequence};
use simt_test_support::{Finished, run};

use reference::{Tiny, VOCAB};

/// The logits spread over about ±4, and each step before them is rounded to 8 bits.
const TOLERANCE: f64 = 0.15;

/// Feeds a used sequence a text in parts of these lengths, and checks the logits after each.
fn check_parts(tiny: &Tiny, parts: &[usize]) -> anyhow::Result<()> {
    let (gpu, config) =
        (Gpu::new(PhysicalGpu::any_or_cpu()?)?, Config::parse(&tiny.config.to_string())?);
    let model = Model::load(&gpu, config, |name, _| {
        Ok(tiny.tensors[name].1.iter().map(|&x| bf16::from_f64(x)).collect())
    })?;
    let text = Vec::from_iter(
        (0..parts.iter().sum()).map(|i: usize| ((i * i + 7 * i + 3) % VOCAB) as u32),
    );
    let (expected, mut sequence, mut end) =
        (tiny.logits(&text), Sequence::new(&model, text.len())?, 0);
    sequence.extend(&vec![1; parts[0]])?;
    sequence.clear();
    for len in parts {
        let next = sequence.extend(&text[end..end + len])? as usize;
        end += len;
        let logits = sequence.logits()?;
        assert!(logits.iter().all(|&other| other <= logits[next]));
        for (got, expected) in logits.iter().zip(&expected[end - 1]) {
            assert!(
                (got.to_f64() - expected).abs() < TOLERANCE,
                "after {end} tokens: {got} for {expected}"
            );
        }
    }
    assert!(sequence.extend(&[1]).is_err_and(|error| error.to_string().contains("has room for")));
    Ok(())
}

#[test]
fn on_each_card_a_prompt_and_single_tokens_give_the_references_logits() -> anyhow::Result<()> {
    check_parts(&Tiny::new(), &[19, 1, 1, 3, 1])
}

#[test]
fn one_graph_serves_a_long_text() -> anyhow::Result<()> {
    let mut tiny = Tiny::new();
    tiny.config["tie_word_embeddings"] = true.into();
    check_parts(&tiny, &[254, 1, 1, 1, 1])
}

#[test]
fn heads_that_are_not_aligned_give_the_references_logits() -> anyhow::Result<()> {
    check_parts(&Tiny::with_heads_of(12), &[5, 1, 2])
}

#[test]
#[ignore = "is slow without optimisation"]
fn a_long_prompt_goes_in_chunks() -> anyhow::Result<()> {
    check_parts(&Tiny::new(), &[1025, 1, 1022])
}

fn command(model: impl AsRef<Path>, prompt: &str, tokens: usize) -> Finished {
    command_with(&[], model, prompt, tokens)
}

fn command_with(
    variables: &[(&str, &str)],
    model: impl AsRef<Path>,
    prompt: &str,
    tokens: usize,
) -> Finished {
    let mut command = Command::new(env!("CARGO_BIN_EXE_simt-example-llm"));
    command.arg("--model").arg(model.as_ref()).args([
        "--prompt",
        prompt,
        "--tokens",
        &tokens.to_string(),
    ]);
    // With no compiler to be found, only the embedded images can run.
    command
        .envs(["SIMT_NVRTC_LIBRARY", "SIMT_HIPRTC_LIBRARY", "CXX"].map(|name| (name, "/nowhere")));
    if variables.iter().any(|(name, _)| *name == "HF_ENDPOINT") {
        for proxy in ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY"] {
            command.env_remove(proxy).env_remove(proxy.to_lowercase());
        }
    }
    run(command.envs(variables.iter().copied()), Duration::from_secs(600))
}

#[test]
fn the_command_takes_the_most_likely_tokens_however_the_model_is_saved() {
    let (mut tiny, folder) = (Tiny::new(), tempfile::tempdir().unwrap());
    tiny.save(folder.path(), &[BF16]);
    let whole = command(&folder, "w5 w17 w2", 6).success();
    assert!(
        whole.stderr.contains("read 3 tokens at ") && whole.stdout.starts_with(" w"),
        "{whole}"
    );
    let added = Vec::from_iter(
        whole.stdout.split_whitespace().map(|word| word[1..].parse::<u32>().unwrap()),
    );
    assert_eq!(added.len(), 6);
    for (logits, &token) in tiny.logits(&[&[5, 17, 2], &added[..]].concat())[2..].iter().zip(&added)
    {
        assert!(
            logits.iter().all(|other| other - logits[token as usize] < 2.0 * TOLERANCE),
            "{whole}"
        );
    }

    // The same in shards of other types, with an end, with newer names, and from a Windows editor.
    let folder = tempfile::tempdir().unwrap();
    let last = added.iter().position(|&token| token == added[4]).unwrap();
    tiny.config["eos_token_id"] = json!([99, added[last]]);
    tiny.config["rope_parameters"] = tiny.config["rope_scaling"].take();
    tiny.config["rope_parameters"]["rope_theta"] = tiny.config["rope_theta"].take();
    tiny.save(folder.path(), &[F32, F16]);
    fs::write(
        folder.path().join("config.json"),
        format!("\u{feff}{:#}", tiny.config).replace('\n', "\r\n"),
    )
    .unwrap();
    let expected = String::from_iter(added[..last].iter().map(|token| format!(" w{token}")));
    assert_eq!(command(&folder, "w5 w17 w2", 6).success().stdout, expected + "\n");
}

#[track_caller]
fn says(finished: Finished, words: &str) {
    assert!(finished.status.code() == Some(1) && finished.stderr.contains(words), "{finished}");
}

#[test]
fn a_missing_cut_or_unsupported_model_gets_a_clear_error() {
    let folder = tempfile::tempdir().unwrap();
    let with = |change: &dyn Fn(&mut Tiny)| {
        let mut tiny = Tiny::new();
        change(&mut tiny);
        tiny.save(folder.path(), &[BF16]);
        command(&folder, "w1", 2)
    };
    says(
        command(folder.path().join("absent"), "w1", 2),
        "absent: it is neither a folder nor a name",
    );
    says(command(&folder, "w1", 2), "it has no config.json");
    for (key, value, words) in [
        (
            "model_type",
            json!("gpt2"),
            "`model_type` is \"gpt2\", and only llama or mistral is supported",
        ),
        ("attention_bias", json!(true), "`attention_bias` is true"),
        (
            "rope_scaling",
            json!({ "rope_type": "yarn", "factor": 4.0 }),
            "`rope_scaling/rope_type` is \"yarn\"",
        ),
        ("num_key_value_heads", json!(3), "4 heads cannot share 3"),
        ("head_dim", json!(6), "`head_dim` is 6, and must be a positive multiple of 4"),
        (
            "num_hidden_layers",
            json!(3),
            "its weights have no model.layers.2.input_layernorm.weight",
        ),
        (
            "intermediate_size",
            json!(64),
            "gate_proj.weight is [56, 40], and config.json makes it [64, 40]",
        ),
        ("sliding_window", json!(2), "would have 3 tokens, and the model takes 2"),
    ] {
        says(with(&|tiny| tiny.config[key] = value.clone()), words);
    }
    with(&|_| ()).success();
    says(command(&folder, "", 2), "the prompt is empty");
    says(command(&folder, &format!("w{VOCAB} w1"), 2), "53");

    let weights = folder.path().join("model.safetensors");
    let bytes = fs::read(&weights).unwrap();
    for len in [0, 100, bytes.len() - 1] {
        fs::write(&weights, &bytes[..len]).unwrap();
        says(command(&folder, "w1", 2), "model.safetensors is cut short or damaged");
    }
    Tiny::new().save(folder.path(), &[I16]);
    says(command(&folder, "w1", 2), "is I16, and only BF16, F16 and F32 are supported");
    fs::remove_file(&weights).unwrap();
    says(command(&folder, "w1", 2), "it has no model.safetensors");
    fs::write(folder.path().join("tokenizer.json"), "{\"model\":").unwrap();
    says(command(&folder, "w1", 2), "tokenizer.json is damaged");
}

#[test]
fn a_name_is_downloaded_once_and_a_broken_download_is_not_kept() {
    let (served, home) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    Tiny::new().save(served.path(), &[BF16, BF16]);
    let (hub, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), served.path().to_owned());
    let endpoint = format!("http://{}", hub.local_addr().unwrap());
    thread::spawn(move || {
        let mut is_first = true;
        for mut client in hub.incoming().flatten() {
            let request = Vec::from_iter(
                BufReader::new(&client)
                    .lines()
                    .map_while(|line| line.ok().filter(|line| !line.is_empty())),
            );
            let file =
                request[0].split(' ').nth(1).unwrap().strip_prefix("/owner/tiny/resolve/main/");
            let (status, body) = file
                .and_then(|file| fs::read(folder.join(file)).ok())
                .map_or((404, vec![]), |body| (200, body));
            let is_cut = file == Some("part-1.safetensors") && std::mem::take(&mut is_first);
            write!(
                client,
                "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            )
            .unwrap();
            client.write_all(&body[..body.len() - usize::from(is_cut)]).unwrap();
        }
    });
    let variables = [
        ("HF_ENDPOINT", &*endpoint),
        ("HF_HOME", home.path().to_str().unwrap()),
        ("HF_TOKEN", "test"),
    ];
    let by_name = |name| command_with(&variables, name, "w3 w4", 2);

    says(by_name("owner/other"), "has no such model or file");
    says(by_name("owner/tiny"), "its part-1.safetensors cannot be downloaded");
    let expected = command(&served, "w3 w4", 2).success().stdout;
    assert_eq!(by_name("owner/tiny").success().stdout, expected);
    drop(served);
    assert_eq!(by_name("owner/tiny").success().stdout, expected);
}

#[test]
#[ignore = "downloads 270 MB, and needs --release"]
fn the_default_model_knows_the_days_of_the_week() {
    let finished = command(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "The days of the week are Monday, Tuesday,",
        8,
    );
    assert_eq!(finished.success().stdout, " Wednesday, Thursday, Friday, Saturday,\n");
}
