//! Runs tokens through a model, and remembers their keys and values.

use anyhow::{Result, ensure};
use simt::{GpuBuffer, GpuGraph, GpuStream, LaunchParams, bf16};
use simt_ops::{Indices, Input, Layout, Matmul, Norm, Output};

use crate::{Config, Model};

/// A prompt goes through in chunks of this many tokens, which bounds the memory for their scores.
const CHUNK: usize = 1024;
/// Attention covers a multiple of this many positions, so that one graph serves that many tokens.
const SPAN: usize = 256;

/// One text, as far as the model has seen it.
#[allow(missing_debug_implementations, reason = "it is millions of numbers")]
pub struct Sequence<'a> {
    model: &'a Model,
    stream: GpuStream,
    len: usize,
    max_len: usize,
    /// A pass of one token, with the positions that it attends to.
    graph: Option<(GpuGraph, usize)>,
    /// The position of a pass's first token. A graph's kernels read it on the device.
    position: GpuBuffer<u32>,
    /// A pass's tokens. Afterwards the first is the most likely next one.
    tokens: GpuBuffer<u32>,
    angles: GpuBuffer<[f32; 2]>,
    /// Each layer's keys and values.
    cache: Vec<[GpuBuffer<bf16>; 2]>,
    /// Each token's state, which every layer adds to.
    x: GpuBuffer<bf16>,
    /// Each step reads one of these two, and writes the other.
    narrow: GpuBuffer<bf16>,
    wide: GpuBuffer<bf16>,
    mask: GpuBuffer<bf16>,
    scores: GpuBuffer<bf16>,
    logits: GpuBuffer<bf16>,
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
        let (capacity, rows) = (max_len.next_multiple_of(SPAN), max_len.min(CHUNK));
        let (heads, pairs) = (config.num_attention_heads, config.head_len() / 2);
        let (query_len, kv_len) =
            (heads * config.head_len(), config.kv_heads() * config.head_len());

        let angle = |i: usize| (i / pairs) as f64 * config.frequency(i % pairs);
        let angles = (0..capacity * pairs).map(|i| [angle(i).cos() as f32, angle(i).sin() as f32]);
        let cache = |_| Ok([gpu.zeroed(capacity * kv_len)?, gpu.zeroed(capacity * kv_len)?]);
        Ok(Self {
            model,
            stream: gpu.stream()?,
            len: 0,
            max_len,
            graph: None,
            position: gpu.zeroed(1)?,
            tokens: gpu.zeroed(rows)?,
            angles: gpu.buffer_from_slice(&Vec::from_iter(angles))?,
            cache: model.layers.iter().map(cache).collect::<Result<_>>()?,
            x: gpu.zeroed(rows * config.hidden_size)?,
            narrow: gpu
                .zeroed(rows * config.hidden_size.max(query_len).max(config.intermediate_size))?,
            wide: gpu.zeroed(rows * (query_len + 2 * kv_len).max(2 * config.intermediate_size))?,
            mask: gpu.zeroed(rows * capacity)?,
            scores: gpu.zeroed(heads * rows * capacity)?,
            logits: gpu.zeroed(config.vocab_size)?,
        })
    }

    /// Appends tokens, and returns the most likely one to follow them.
    pub fn extend(&mut self, tokens: &[u32]) -> Result<u32> {
        ensure!(!tokens.is_empty(), "there are no tokens to go on from");
        ensure!(
            self.len + tokens.len() <= self.max_len,
            "the sequence has room for {} tokens",
            self.max_len
        );
        let stream = self.stream.clone();
        for chunk in tokens.chunks(CHUNK) {
            let span = (self.len + chunk.len()).next_multiple_of(SPAN);
            stream.fill(&mut self.position, self.len as u32)?;
            if let &[token] = chunk {
                stream.fill(self.tokens.slice_mut(..1)?, token)?;
                // One token's kernels are so short that launching them would take longer.
                let graph = match self.graph.take() {
                    Some((graph, covered)) if covered == span => graph,
                    _ => stream.gpu().capture(|stream| self.forward(stream, 1, span))?,
                };
                self.graph.insert((graph, span)).0.replay_on(&stream)?;
            } else {
                self.tokens.slice_mut(..chunk.len())?.upload(chunk)?;
                self.forward(&stream, chunk.len(), span)?;
            }
            self.len += chunk.len();
        }
        Ok(self.tokens.slice(..1)?.to_vec()?[0])
    }

    /// Returns how likely each token is to come next, before a softmax.
    pub fn logits(&self) -> Result<Vec<bf16>> {
        Ok(self.logits.to_vec()?)
    }

    /// Enqueues a pass of `rows` tokens, which attend to the first `span` positions.
    fn forward(&mut self, stream: &GpuStream, rows: usize, span: usize) -> simt::Result<()> {
        let model @ Model { config, ops, .. } = self.model;
        let Config { vocab_size: vocab, hidden_size: hidden, intermediate_size: inner, .. } =
            *config;
        let [query_len, kv_len] =
            [config.num_attention_heads, config.kv_heads()].map(|n| n * config.head_len());
        let (state, norm) = (Layout::contiguous(&[rows, hidden])?, Norm::new(config.rms_norm_eps));
        let (plain, added) = (Matmul::new(), Matmul::new().residual(Input::IN_PLACE));
        // `y = x · weightsᵀ`, from rows of one length to rows of another.
        let linear = |how,
                      y: &mut GpuBuffer<bf16>,
                      x: &GpuBuffer<bf16>,
                      weights: &GpuBuffer<bf16>,
                      [from, to]: [usize; 2]| {
            let (input, output) =
                (Layout::contiguous(&[rows, from])?, Layout::contiguous(&[rows, to])?);
            let columns = Layout::contiguous(&[to, from])?.transpose(0, 1)?;
            ops.launch_matmul_with(
                stream,
                how,
                Output::new(y, &output),
                Input::new(x, &input),
                Input::new(weights, &columns),
            )
        };

        let (table, tokens) =
            (Layout::contiguous(&[vocab, hidden])?, Indices::slices(0, self.tokens.slice(..rows)?));
        ops.launch_gather(
            stream,
            Output::new(&mut self.x, &state),
            Input::new(&model.embedding, &table),
            tokens,
        )?;
        let mask = (self.mask.slice_mut(..rows * span)?, span);
        model
            .causal_mask
            .launch(LaunchParams::new(rows, 256).on(stream), (&self.position, mask))?;

        for (index, layer) in model.layers.iter().enumerate() {
            let (normed, x) = (Output::new(&mut self.narrow, &state), Input::new(&self.x, &state));
            ops.launch_rms_norm(stream, normed, x, norm.weight(&layer.attention_norm))?;
            linear(
                plain,
                &mut self.wide,
                &self.narrow,
                &layer.query_key_value,
                [hidden, query_len + 2 * kv_len],
            )?;
            self.attend(stream, index, rows, span)?;
            linear(added, &mut self.x, &self.narrow, &layer.attention_out, [query_len, hidden])?;

            let (normed, x) = (Output::new(&mut self.narrow, &state), Input::new(&self.x, &state));
            ops.launch_rms_norm(stream, normed, x, norm.weight(&layer.mlp_norm))?;
            // As a batch of two, the gate and the rest each come out contiguous.
            let (both, len) =
                (Layout::contiguous(&[2, inner, hidden])?.transpose(1, 2)?, rows * inner);
            let (normed, both) =
                (Input::new(&self.narrow, &state), Input::new(&layer.gate_up, &both));
            ops.launch_matmul(stream, self.wide.slice_mut(..2 * len)?, normed, both)?;
            let operands = (
                self.wide.slice(..len)?,
                self.wide.slice(len..2 * len)?,
                self.narrow.slice_mut(..len)?,
            );
            model.swiglu.launch(LaunchParams::for_elements(len).on(stream), operands)?;
            linear(added, &mut self.x, &self.narrow, &layer.down, [inner, hidden])?;
        }

        let last = self.x.slice((rows - 1) * hidden..rows * hidden)?;
        ops.launch_rms_norm(
            stream,
            self.narrow.slice_mut(..hidden)?,
            last,
            norm.weight(&model.norm),
        )?;
        let head = Input::new(model.head.as_ref().unwrap_or(&model.embedding), &table);
        ops.launch_matmul(stream, &mut self.logits, head, self.narrow.slice(..hidden)?)?;
        ops.launch_argmax(stream, self.tokens.slice_mut(..1)?, &self.logits)
    }

    /// Takes the queries, keys and values in `wide`, and leaves what the queries found in `narrow`.
    fn attend(
        &mut self,
        stream: &GpuStream,
        layer: usize,
        rows: usize,
        span: usize,
    ) -> simt::Result<()> {
        let (model @ Model { config, ops, .. }, [keys, values]) =
            (self.model, &mut self.cache[layer]);
        let (kv_heads, head, capacity) =
            (config.kv_heads(), config.head_len(), self.max_len.next_multiple_of(SPAN));
        let group = config.num_attention_heads / kv_heads;

        let width = (group + 2) * kv_heads * head;
        let (projected, angles) =
            ((self.wide.slice(..rows * width)?, width), (&self.angles, head / 2));
        let operands =
            (&self.position, projected, angles, &mut self.narrow, &mut *keys, &mut *values);
        model.rotate.launch(LaunchParams::for_elements(rows * width / 2).on(stream), operands)?;

        // The batch of both products is the heads of keys, by the heads of queries that share each.
        let by_head = Layout::contiguous(&[rows, kv_heads, group, head])?.permute(&[1, 2, 0, 3])?;
        let of_keys = Layout::contiguous(&[span, kv_heads, 1, head])?.permute(&[1, 2, 3, 0])?;
        let of_values = Layout::contiguous(&[kv_heads, 1, head, capacity])?
            .narrow(3, 0..span)?
            .transpose(2, 3)?;
        let (of_scores, of_mask) = (
            Layout::contiguous(&[kv_heads, group, rows, span])?,
            Layout::contiguous(&[rows, span])?,
        );

        let masked = Matmul::new()
            .scale((head as f64).sqrt().recip())
            .bias(Input::new(&self.mask, &of_mask));
        let (queries, keys) = (Input::new(&self.narrow, &by_head), Input::new(&*keys, &of_keys));
        ops.launch_matmul_with(
            stream,
            masked,
            Output::new(&mut self.scores, &of_scores),
            queries,
            keys,
        )?;
        ops.launch_softmax(stream, Output::new(&mut self.scores, &of_scores), Input::IN_PLACE)?;
        let (weights, values) =
            (Input::new(&self.scores, &of_scores), Input::new(&*values, &of_values));
        ops.launch_matmul(stream, Output::new(&mut self.narrow, &by_head), weights, values)
    }
}
