//! Runs tokens through a model, and remembers their keys and values.

use anyhow::{Result, ensure};
use simt::{GpuBuffer, GpuGraph, GpuStream, LaunchParams, PinnedBuffer, bf16};
use simt_ops::{Attention, Indices, Input, Layout, Matmul, Norm, Output, UnaryOp};

use crate::{Config, Model};

/// A prompt goes through in chunks of this many tokens, which bounds the memory for their states.
const CHUNK: usize = 1024;

type Numbers = GpuBuffer<bf16>;

/// One text, as far as the model has seen it.
#[allow(missing_debug_implementations, reason = "it is millions of numbers")]
pub struct Sequence<'a> {
    model: &'a Model,
    stream: GpuStream,
    len: usize,
    max_len: usize,
    /// A pass of one token, and the latest of several, each with how many it takes.
    graphs: [Option<(GpuGraph, usize)>; 2],
    /// The length after a pass, and then its tokens. A graph's first step takes them from the host,
    /// and its last leaves the most likely next token there.
    mailbox: PinnedBuffer<u32>,
    inputs: GpuBuffer<u32>,
    angles: GpuBuffer<[f32; 2]>,
    /// For each layer, a row of keys and values for each position.
    cache: Vec<Numbers>,
    /// Each token's state, which every layer adds to.
    x: Numbers,
    /// What lies between two steps. Products with `x` go to the second.
    narrow: Numbers,
    wide: Numbers,
    logits: Numbers,
}

impl<'a> Sequence<'a> {
    /// Makes an empty sequence, with room for this many tokens.
    pub fn new(model: &'a Model, max_len: usize) -> Result<Self> {
        let (config, gpu) = (&model.config, model.ops.gpu());
        let limit = config.max_tokens();
        ensure!(
            max_len <= limit,
            "the text would have {max_len} tokens, and the model takes {limit}"
        );
        let (rows, [query_len, kv_len]) = (max_len.min(CHUNK), config.query_and_kv_len());
        let room = rows * config.hidden_size.max(query_len + kv_len).max(config.intermediate_size);

        let pairs = config.head_len() / 2;
        let angle = |i: usize| (i / pairs) as f64 * config.frequency(i % pairs);
        let angles = (0..max_len * pairs).map(|i| [angle(i).cos() as f32, angle(i).sin() as f32]);
        let cache = model.layers.iter().map(|_| gpu.zeroed(max_len * 2 * kv_len));
        Ok(Self {
            model,
            stream: gpu.stream()?,
            len: 0,
            max_len,
            graphs: [None, None],
            mailbox: gpu.pinned_zeroed(1 + rows)?,
            inputs: gpu.zeroed(1 + rows)?,
            angles: gpu.buffer_from_slice(&Vec::from_iter(angles))?,
            cache: cache.collect::<simt::Result<_>>()?,
            x: gpu.zeroed(rows * config.hidden_size)?,
            narrow: gpu.zeroed(room)?,
            wide: gpu.zeroed(2 * room)?,
            logits: gpu.zeroed(config.vocab_size)?,
        })
    }

    /// Forgets the text, and keeps the memory and the graphs for another.
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Appends tokens, and returns the most likely one to follow them.
    pub fn extend(&mut self, tokens: &[u32]) -> Result<u32> {
        ensure!(!tokens.is_empty(), "there are no tokens to go on from");
        ensure!(
            self.len + tokens.len() <= self.max_len,
            "the sequence has room for {} tokens",
            self.max_len
        );
        for chunk in tokens.chunks(CHUNK) {
            let (rows, slot) = (chunk.len(), usize::from(chunk.len() > 1));
            // The kernels are so short that launching them one by one would take longer.
            let graph = match self.graphs[slot].take() {
                Some((graph, captured)) if captured == rows => graph,
                _ => self.stream.gpu().capture(|stream| self.forward(stream, rows))?,
            };
            let len = [u32::try_from(self.len + rows)?];
            self.mailbox.write()?[..=rows].copy_from_slice(&[&len, chunk].concat());
            self.graphs[slot].insert((graph, rows)).0.replay_on(&self.stream)?;
            self.len += rows;
        }
        Ok(self.mailbox.read()?[0])
    }

    /// Returns how likely each token is to come next, before a softmax.
    pub fn logits(&self) -> Result<Vec<bf16>> {
        Ok(self.logits.to_vec()?)
    }

    /// Enqueues a pass of `rows` tokens.
    fn forward(&mut self, stream: &GpuStream, rows: usize) -> simt::Result<()> {
        let model @ Model { config, ops, .. } = self.model;
        let Config { vocab_size: vocab, hidden_size: hidden, intermediate_size: inner, .. } =
            *config;
        let [query_len, _] = config.query_and_kv_len();
        let (plain, added) = (Matmul::new(), Matmul::new().residual(Input::IN_PLACE));
        // `y = x · weightsᵀ`, for rows of this length.
        let linear = |how, y: &mut Numbers, x: &Numbers, weights: &Numbers, from| {
            let (to, states) = (weights.len() / from, Layout::contiguous(&[rows, from])?);
            let columns = Layout::contiguous(&[to, from])?.transpose(0, 1)?;
            let (x, weights) = (Input::new(x, &states), Input::new(weights, &columns));
            ops.launch_matmul_with(stream, how, y.slice_mut(..rows * to)?, x, weights)
        };

        let (inputs, mail) = (self.inputs.slice_mut(..=rows)?, self.mailbox.slice(..=rows)?);
        ops.launch_unary(stream, UnaryOp::Copy, inputs, mail)?;
        let table = Layout::contiguous(&[vocab, hidden])?;
        let tokens = Indices::slices(0, self.inputs.slice(1..=rows)?);
        let x = self.x.slice_mut(..rows * hidden)?;
        ops.launch_gather(stream, x, Input::new(&model.embedding, &table), tokens)?;

        for (index, layer) in model.layers.iter().enumerate() {
            linear(plain, &mut self.wide, &self.x, &layer.query_key_value, hidden)?;
            self.attend(stream, index, rows)?;
            linear(added, &mut self.x, &self.wide, &layer.attention_out, query_len)?;

            linear(plain, &mut self.wide, &self.x, &layer.gate_up, hidden)?;
            let operands = (
                self.wide.slice(..rows * 2 * inner)?.cast()?,
                (self.narrow.slice_mut(..rows * inner)?.cast()?, inner / 4),
                (self.x.as_slice().cast()?, hidden / 4),
                config.rms_norm_eps as f32,
            );
            model.swiglu.launch(block_for_each(rows, stream), operands)?;
            linear(added, &mut self.x, &self.narrow, &layer.down, inner)?;
        }

        let last = self.x.slice((rows - 1) * hidden..rows * hidden)?;
        let norm = Norm::new(config.rms_norm_eps).weight(&model.norm);
        ops.launch_rms_norm(stream, self.narrow.slice_mut(..hidden)?, last, norm)?;
        let head = Input::new(model.head.as_ref().unwrap_or(&model.embedding), &table);
        ops.launch_matmul(stream, &mut self.logits, head, self.narrow.slice(..hidden)?)?;
        ops.launch_argmax(stream, self.mailbox.slice_mut(..1)?, &self.logits)
    }

    /// Takes the queries, keys and values in `wide`, and leaves there what the queries found.
    fn attend(&mut self, stream: &GpuStream, layer: usize, rows: usize) -> simt::Result<()> {
        let (model @ Model { config, ops, .. }, cache) = (self.model, &mut self.cache[layer]);
        let (heads, shared, head) =
            (config.num_attention_heads, config.kv_heads(), config.head_len());
        let (len, width) = (self.inputs.slice(..1)?, (heads + 2 * shared) * head);
        let operands = (
            len,
            (self.wide.slice(..rows * width)?.cast()?, width / 4),
            (self.angles.as_slice().cast()?, head / 4),
            self.narrow.as_slice_mut().cast()?,
            cache.as_slice_mut().cast()?,
            shared * head / 4,
            (self.x.as_slice().cast()?, config.hidden_size / 4),
            config.rms_norm_eps as f32,
        );
        model.rotate.launch(block_for_each(rows, stream), operands)?;

        let queries = Layout::contiguous(&[rows, heads, head])?.transpose(0, 1)?;
        let both = Layout::contiguous(&[self.max_len, 2 * shared, head])?.transpose(0, 1)?;
        ops.launch_attention(
            stream,
            Output::new(&mut self.wide, &queries),
            Input::new(&self.narrow, &queries),
            Input::new(&*cache, &both.narrow(0, 0..shared)?),
            Input::new(&*cache, &both.narrow(0, shared..2 * shared)?),
            Attention::new().causal().lengths(len),
        )
    }
}

/// A token that has the device to itself gets more threads.
fn block_for_each(tokens: usize, stream: &GpuStream) -> LaunchParams<'_> {
    LaunchParams::new(tokens, if tokens == 1 { 384 } else { 128 }).on(stream)
}
