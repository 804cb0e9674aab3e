//! Checks a call, and describes it as groups of rows that share a head of keys and values.

use std::f64::consts::LOG2_E;

use simt::{BufferUse, KernelParam};
use smallvec::SmallVec;

use super::Attention;
use crate::layout::Dims;
use crate::plan::{Outer, Tensor};
use crate::{DType, Input, Output};

/// The places of a call's tensors in its lists.
pub(super) const OUT: usize = 0;
pub(super) const QUERY: usize = 1;
pub(super) const KEY: usize = 2;
pub(super) const VALUE: usize = 3;
pub(super) const LENGTHS: usize = 4;
pub(super) const TENSORS: usize = 5;

/// A row's sums stay in registers, which hold no more.
pub(super) const MAX_HEAD: usize = 256;
/// Kernels count keys, rows and blocks in 32 bits.
const MAX_COUNT: usize = i32::MAX as usize;

pub(super) type Uses<'a> = SmallVec<[BufferUse<'a>; TENSORS + 1]>;

/// What lets a kernel divide a count by multiplying it, which is several times quicker.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(super) struct Divisor {
    magic: usize,
    pub value: usize,
}

impl Divisor {
    pub fn new(value: usize) -> Self {
        Self { magic: (1 << 63) / value + 1, value }
    }
}

/// A tensor's address, or 0 if the call lacks it, and its strides within a group.
#[derive(Clone, Copy, Debug, Default, KernelParam)]
#[repr(C)]
pub(super) struct Heads {
    pub start: usize,
    pub head_step: isize,
    pub token_step: isize,
    pub step: isize,
}

/// A call whose output is not empty. `job.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(super) struct Plan {
    /// There is a group for each head of keys in each sequence.
    pub batch: Outer<TENSORS>,
    pub tensors: [Heads; TENSORS],
    /// The query's heads in a group.
    pub group: Divisor,
    /// A group has a row for each of its heads in the first query, then in the second, and so on.
    pub rows: u32,
    pub queries: u32,
    pub keys: u32,
    pub key_len: u32,
    pub value_len: u32,
    pub is_causal: u32,
    /// It includes the factor that lets a kernel take powers of 2.
    pub scale: f32,
}

impl Plan {
    /// Returns what words the code of a length that is too great.
    pub fn message(&self) -> impl Fn(u64) -> String + Copy + use<> {
        let keys = self.keys;
        move |length| format!("attention was given a length of {length}, and has {keys} keys")
    }
}

/// Returns a tensor's heads, tokens and length.
fn extents(tensor: &Tensor<'_>) -> Result<[usize; 3], String> {
    match tensor.shape[..] {
        [tokens, len] => Ok([1, tokens, len]),
        [.., heads, tokens, len] => Ok([heads, tokens, len]),
        _ => Err(format!(
            "{}'s shape is {:?}, and must end with the tokens and a head's length",
            tensor.name, tensor.shape
        )),
    }
}

/// Returns the plan, unless there is nothing to compute.
pub(super) fn check<'a>(
    output: &Output<'a>,
    [query, key, value]: &[Input<'a>; 3],
    attention: &Attention<'a>,
) -> Result<(Option<Plan>, Uses<'a>), String> {
    let dtype = output.0.dtype;
    let input = |name, input| Tensor::input(name, input, dtype, output);
    let (query, key, value) =
        (input("the query", query)?, input("the key", key)?, input("the value", value)?);
    let ([heads, queries, len], [kv_heads, keys, key_len], [_, values, value_len]) =
        (extents(&query)?, extents(&key)?, extents(&value)?);
    let scale = attention.scale.unwrap_or((len.max(1) as f64).sqrt().recip());
    let longest = key_len.max(value_len);
    if len != key_len {
        return Err(format!("the query's heads have {len} numbers, and the key's {key_len}"));
    } else if keys != values {
        return Err(format!("there are {keys} keys and {values} values"));
    } else if !heads.is_multiple_of(kv_heads) {
        return Err(format!("{heads} heads cannot share {kv_heads} of keys"));
    } else if longest > MAX_HEAD {
        return Err(format!("a head has {longest} numbers, and the limit is {MAX_HEAD}"));
    } else if !((scale * LOG2_E) as f32).is_finite() {
        return Err(format!("the scale is {scale:e}, and must be finite as an f32"));
    }

    let mut shape = query.shape.clone();
    *shape.last_mut().expect("it has two axes") = value_len;
    let out = Tensor::output("the output", output, dtype, &shape)?;
    // One length is a plain buffer, which has an axis.
    let batch = if shape.len() > 3 { &shape[..shape.len() - 3] } else { &[1] };
    let shaped = |rest: &[usize]| Dims::from_iter(batch.iter().chain(rest).copied());
    let lengths = |input| {
        Tensor::input("the tensor of lengths", input, DType::U32, output)?.broadcast_to(batch)
    };
    let lengths = attention.lengths.as_ref().map(lengths).transpose()?;
    let tensors = [
        out.broadcast_to(&shaped(&[heads, queries, value_len]))?,
        query.broadcast_to(&shaped(&[heads, queries, len]))?,
        key.broadcast_to(&shaped(&[kv_heads, keys, len]))?,
        value.broadcast_to(&shaped(&[kv_heads, keys, value_len]))?,
    ];
    let all = || tensors.iter().chain(&lengths);
    all().skip(1).try_for_each(|input| tensors[OUT].check_apart(input))?;
    let uses = all().map(|tensor| tensor.used).collect();
    if tensors[OUT].is_empty() {
        return Ok((None, uses));
    }
    let count = (shape[..shape.len() - 1].iter().product::<usize>()).max(keys);
    if count > MAX_COUNT {
        return Err(format!("it has {count} keys or rows of output, and the limit is {MAX_COUNT}"));
    }

    let (group, mut heads) = (heads / kv_heads, [Heads::default(); TENSORS]);
    let mut dims = Dims::from_iter(shaped(&[kv_heads]).iter().map(|&len| (len, [0; TENSORS])));
    for (index, tensor) in all().enumerate() {
        // An empty tensor's strides may be anything.
        let used =
            |axis| tensor.strides.get(axis).filter(|_| !tensor.is_empty()).map_or(0, |&it| it);
        let [head_step, token_step, step] = [0, 1, 2].map(|axis| used(batch.len() + axis));
        heads[index] = Heads { start: tensor.address, head_step, token_step, step };
        (0..batch.len()).for_each(|axis| dims[axis].1[index] = used(axis));
        let per_group = if index <= QUERY && kv_heads > 1 { group } else { 1 };
        dims[batch.len()].1[index] = head_step * per_group as isize;
    }
    let plan = Plan {
        batch: Outer::new(dims.into_iter())?,
        tensors: heads,
        group: Divisor::new(group),
        rows: (group * queries) as u32,
        queries: queries as u32,
        keys: keys as u32,
        key_len: key_len as u32,
        value_len: value_len as u32,
        is_causal: attention.is_causal.into(),
        scale: (scale * LOG2_E) as f32,
    };
    Ok((Some(plan), uses))
}
