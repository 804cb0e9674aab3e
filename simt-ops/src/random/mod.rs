//! Random bits, and uniform and normal numbers, from Philox4x32-10.

mod cpu;

use std::ptr;

use simt::{BufferUse, Error, GpuSliceMut, GpuStream, KernelParam, Result};
use smallvec::SmallVec;

use crate::algorithm::{Algorithm, Entry, Family, Header};
use crate::call::Call;
use crate::operand::View;
use crate::plan::{Outer, Tensor};
use crate::{DType, OpLauncher, Operation, Output};

const THREADS: usize = 256;
/// The blocks of 128 bits that one thread of the CPU makes at a time.
const CPU_BLOCKS: usize = 1 << 12;

/// A place in the random numbers of a seed.
///
/// Philox4x32-10 turns a key and a counter into a *block* of 128 bits. The seed is the key, and the
/// counter's low and high halves are the offset and the subsequence. A draw takes blocks from the
/// offset on. So the same `Philox` gives the same numbers again, unless it has a
/// [counter](Self::counter).
///
/// ```
/// # use simt_ops::{OpLauncher, Philox};
/// # let gpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu()?)?;
/// # let (ops, stream) = (OpLauncher::new(&gpu)?, gpu.stream()?);
/// let mut bits = gpu.zeroed::<u32>(2)?;
/// ops.launch_random_bits(&stream, &mut bits, Philox::new(0))?;
/// assert_eq!(bits.to_vec()?, [0x6627_e8d5, 0xe169_c58d]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
#[doc(alias("rng", "seed", "Generator", "curand"))]
pub struct Philox<'a> {
    seed: u64,
    subsequence: u64,
    offset: u64,
    counter: Option<View<'a>>,
}

impl<'a> Philox<'a> {
    /// Starts at the first block of the first subsequence.
    pub fn new(seed: u64) -> Self {
        Self { seed, subsequence: 0, offset: 0, counter: None }
    }

    /// Chooses one of the seed's independent sequences.
    pub fn subsequence(self, subsequence: u64) -> Self {
        Self { subsequence, ..self }
    }

    /// Skips this many blocks. A subsequence starts again after 2⁶⁴.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Also skips as many blocks as this one number on the device says. Each draw adds its own to it,
    /// so the next gets new numbers, and so does each replay of a graph. No two draws take the same
    /// blocks from a counter, even on different threads.
    pub fn counter(self, counter: impl Into<GpuSliceMut<'a, u64>>) -> Self {
        let counter = counter.into();
        let (buffer_len, used) = (counter.len(), BufferUse::write(counter));
        Self { counter: Some(View { used, dtype: DType::I64, buffer_len, layout: None }), ..self }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Distribution {
    Bits,
    Uniform,
    Normal,
}

const DRAW: usize = 0;
const TAKE: usize = 1;

impl Distribution {
    fn algorithm(self, dtype: DType) -> Result<&'static Algorithm> {
        static FAMILY: Family<3> = Family::new();
        const HEADERS: &[Header] = &[("ops/random.h", include_str!("random.h"))];
        let (name, choice) =
            [("random_bits", "BITS"), ("uniform", "UNIFORM"), ("normal", "NORMAL")][self as usize];
        if dtype.is_float() == (self == Self::Bits) {
            let kind = if dtype.is_float() { "an integer" } else { "a float" };
            return Err(Error::invalid_argument(
                format!("make {name}"),
                format!("it needs {kind} type, and not {dtype}"),
            ));
        }
        Ok(FAMILY.get(self as usize, dtype, || {
            let draw = format!("random::draw<{dtype}, random::{choice}, {THREADS}>");
            let kernels = vec![
                Entry::new("draw", THREADS, "random::Draw", draw),
                Entry::new("take", 1, "random::Draw", "random::take".into()),
            ];
            Algorithm::new(format!("{name}_{dtype}"), (&[], dtype), HEADERS, kernels)
        }))
    }
}

/// `random.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
struct Draw {
    output: usize,
    elements: Outer<1>,
    len: usize,
    seed: u64,
    subsequence: u64,
    offset: u64,
    /// The addresses of the counter, and of the value that this draw took from it, or both 0.
    counter: usize,
    taken: usize,
    blocks: usize,
    /// Whether the output is contiguous, from a multiple of 16 bytes.
    is_dense: u64,
}

impl OpLauncher {
    /// Fills an output of integers with the generator's bits, lowest first, in row-major order.
    ///
    /// Like the two below, it gives the same bits on every back end, and for every layout.
    #[doc(alias = "randint")]
    pub fn launch_random_bits<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        philox: Philox<'a>,
    ) -> Result<()> {
        self.draw(stream, Distribution::Bits, &output.into(), philox)
    }

    /// Fills an output of floats with numbers that are at least 0, and less than 1.
    #[doc(alias = "rand")]
    pub fn launch_uniform<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        philox: Philox<'a>,
    ) -> Result<()> {
        self.draw(stream, Distribution::Uniform, &output.into(), philox)
    }

    /// Fills an output of floats with normal numbers, of mean 0 and variance 1.
    #[doc(alias("randn", "gaussian"))]
    pub fn launch_normal<'a>(
        &self,
        stream: &GpuStream,
        output: impl Into<Output<'a>>,
        philox: Philox<'a>,
    ) -> Result<()> {
        self.draw(stream, Distribution::Normal, &output.into(), philox)
    }

    fn draw<'a>(
        &self,
        stream: &GpuStream,
        distribution: Distribution,
        output: &Output<'a>,
        philox: Philox<'a>,
    ) -> Result<()> {
        let (dtype, Philox { seed, subsequence, offset, counter }) = (output.0.dtype, philox);
        let call = Call { ops: self, stream, algorithm: distribution.algorithm(dtype)? };
        let check = || {
            let y = Tensor::output("the output", output, dtype, output.0.shape())?;
            let one = |view| Tensor::output("the counter", &Output(view), DType::I64, &[1]);
            let counter = counter.map(one).transpose()?;
            counter.iter().try_for_each(|counter| y.check_apart(counter)).map(|()| (y, counter))
        };
        let (y, counter) = check().map_err(|why| call.refuse(why))?;
        let uses: SmallVec<[_; 2]> = counter.iter().chain([&y]).map(|tensor| tensor.used).collect();
        if y.is_empty() {
            return call.nothing(&uses);
        }
        let dims = y.shape.iter().zip(&y.strides).map(|(&extent, &stride)| (extent, [stride]));
        let elements = Outer::new(dims).map_err(|why| call.refuse(why))?;
        let (len, run) = (elements.count(), 16 / dtype.size());
        let is_dense =
            elements.rank == 1 && elements.strides[0] == [1] && y.address.is_multiple_of(16);
        // SAFETY: the first launch writes it.
        let mut taken = counter.is_some().then(|| unsafe { call.scratch::<u64>(1) }).transpose()?;
        let taken = taken.as_mut().map(BufferUse::write);
        let uses: SmallVec<[_; 3]> = uses.iter().copied().chain(taken).collect();
        let draw = Draw {
            output: y.address,
            elements,
            len,
            seed,
            subsequence,
            offset,
            counter: counter.as_ref().map_or(0, |counter| counter.address),
            taken: taken.map_or(0, |taken| taken.as_ptr().expose_provenance()),
            blocks: len.div_ceil(if dtype.is_half() { 4 } else { run }),
            is_dense: is_dense.into(),
        };
        // One launch both reads and advances the counter, so that no other draw comes in between. It
        // declares the output too, so that a call which is refused takes nothing.
        // SAFETY: that launch has one thread. The next writes each element once, and only reads
        // what was taken.
        unsafe {
            let Some(host) = call.host() else {
                if counter.is_some() {
                    call.kernel(DRAW)?;
                    call.launch(TAKE, 1, draw, &uses)?;
                }
                return call.launch(DRAW, len.div_ceil(THREADS * run), draw, &uses);
            };
            if counter.is_some() {
                host.run(stream, 1, &uses, move |_| {
                    let [counter, taken] =
                        [draw.counter, draw.taken].map(ptr::with_exposed_provenance_mut::<u64>);
                    taken.write(counter.read());
                    counter.write(taken.read().wrapping_add(draw.blocks as u64));
                })?;
            }
            host.run(stream, draw.blocks.div_ceil(CPU_BLOCKS), &uses, move |part| {
                let blocks = part * CPU_BLOCKS..draw.blocks.min((part + 1) * CPU_BLOCKS);
                cpu::run(&draw, distribution, dtype, blocks);
            })
        }
    }
}

impl Operation {
    /// Returns what [`launch_random_bits`](OpLauncher::launch_random_bits) runs.
    ///
    /// # Errors
    ///
    /// If the type is a float.
    pub fn random_bits(dtype: DType) -> Result<Self> {
        Distribution::Bits.algorithm(dtype).map(Self::from)
    }

    /// Returns what [`launch_uniform`](OpLauncher::launch_uniform) runs.
    ///
    /// # Errors
    ///
    /// If the type is an integer, as for the one below.
    pub fn uniform(dtype: DType) -> Result<Self> {
        Distribution::Uniform.algorithm(dtype).map(Self::from)
    }

    /// Returns what [`launch_normal`](OpLauncher::launch_normal) runs.
    pub fn normal(dtype: DType) -> Result<Self> {
        Distribution::Normal.algorithm(dtype).map(Self::from)
    }
}
