//! What the tests of rows, indexing and random numbers share: tensors at odd places in their buffers.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use simt::{ComputeApi, Gpu, GpuBuffer, PhysicalGpu};
use simt_ops::{Coverage, DType, Input, Layout, OpLauncher, Operation, Output, source};

use crate::Bench;
use crate::reference::Value;

/// It runs the Rust, whatever the default device is.
pub static CPU: LazyLock<Bench> = LazyLock::new(|| {
    let cpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0).unwrap()).unwrap();
    Bench::of(OpLauncher::new(&cpu).unwrap())
});

/// How a tensor lies in its buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placing {
    Dense,
    /// Contiguous, from the buffer's second element.
    Shifted,
    /// With 16 elements between rows.
    Padded,
    /// The first axis is the contiguous one.
    Transposed,
    /// Every axis runs backwards, and the last skips every other element.
    Reversed,
}

pub fn placings() -> impl Strategy<Value = Placing> + Clone {
    use Placing::*;
    prop::sample::select(&[Dense, Dense, Shifted, Padded, Transposed, Reversed][..])
}

impl Placing {
    pub fn layout(self, shape: &[usize]) -> Layout {
        let (mut strides, mut offset) = (vec![0; shape.len()], usize::from(self == Self::Shifted));
        let mut step = if self == Self::Reversed { 2 } else { 1 };
        for turn in 0..shape.len() {
            let axis = if self == Self::Transposed { turn } else { shape.len() - 1 - turn };
            strides[axis] = step as isize;
            if self == Self::Reversed {
                strides[axis] *= -1;
                offset += shape[axis].saturating_sub(1) * step;
            }
            step = step * shape[axis].max(1) + if self == Self::Padded { 16 } else { 0 };
        }
        Layout::new(shape, &strides, offset).unwrap()
    }
}

/// A tensor on a device. The rest of its buffer must keep the bytes that it was given.
pub struct Placed {
    pub dtype: DType,
    pub layout: Layout,
    pub buffer: GpuBuffer<u8>,
    /// Where each element starts, in row-major order.
    places: Vec<usize>,
}

const UNTOUCHED: u8 = 0x5a;

impl Placed {
    /// With no values, its elements are as the rest of the buffer.
    pub fn new(bench: &Bench, dtype: DType, layout: Layout, values: &[Value]) -> Self {
        let mut places = vec![layout.offset() * dtype.size()];
        for (&extent, &stride) in layout.shape().iter().zip(layout.strides()) {
            let step = stride * dtype.size() as isize;
            let along =
                |at: usize| (0..extent).map(move |i| at.wrapping_add_signed(i as isize * step));
            places = places.into_iter().flat_map(along).collect();
        }
        let mut bytes = vec![UNTOUCHED; places.iter().max().map_or(0, |last| last + dtype.size())];
        for (&place, value) in places.iter().zip(values) {
            bytes[place..][..dtype.size()]
                .copy_from_slice(&value.encode(dtype).to_le_bytes()[..dtype.size()]);
        }
        Self { dtype, layout, buffer: bench.gpu.buffer_from_slice(&bytes).unwrap(), places }
    }

    pub fn input(&self) -> Input<'_> {
        Input::from_bytes(&self.buffer, self.dtype, &self.layout).unwrap()
    }

    pub fn output(&mut self) -> Output<'_> {
        Output::from_bytes(&mut self.buffer, self.dtype, &self.layout).unwrap()
    }

    pub fn values(&self) -> Vec<Value> {
        let (mut bytes, size) = (self.buffer.to_vec().unwrap(), self.dtype.size());
        let take = |&place: &usize| {
            let mut bits = [0; 8];
            bits[..size].copy_from_slice(&bytes[place..][..size]);
            bytes[place..][..size].fill(UNTOUCHED);
            Value::decode(self.dtype, u64::from_le_bytes(bits))
        };
        let values = self.places.iter().map(take).collect();
        assert!(bytes == vec![UNTOUCHED; bytes.len()], "it wrote outside {}", self.layout);
        values
    }
}

/// Checks cases that are the same on every run.
pub fn for_cases<S: Strategy>(cases: u32, strategy: S, check: impl Fn(S::Value)) {
    let config =
        Config { cases, failure_persistence: None, max_shrink_iters: 20, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let passes = |case| {
        check(case);
        Ok(())
    };
    runner.run(&strategy, passes).unwrap();
}

/// A launcher that runs these operations' C++ as host code, with its module.
pub fn on_host_code(is_checked: bool, operations: &[Operation]) -> (Bench, simt::GpuModule) {
    let plain = || Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?);
    let cpu = if is_checked { Gpu::checked_cpu() } else { plain() }.unwrap();
    let module = cpu.compile(&source(operations, Coverage::AnyLayout).option("-O0")).unwrap();
    // SAFETY: the module is that source's, and optimisation does not change its meaning.
    (Bench::of(unsafe { OpLauncher::with_module(&module) }.unwrap()), module)
}

/// Runs `check` on these operations' C++ as host code, and fails unless it uses each of their own kernels.
pub fn as_host_code(is_checked: bool, operations: &[Operation], check: impl Fn(&Bench)) {
    let (bench, module) = on_host_code(is_checked, operations);
    check(&bench);
    let used = bench.ops.cached_kernels();
    let is_own = |name: &str| operations.iter().any(|own| name.starts_with(&own.to_string()));
    for kernel in module.kernels().iter().filter(|kernel| is_own(&kernel.name)) {
        assert!(used.iter().any(|used| used.name == kernel.name), "{} is unused", kernel.name);
    }
}

#[track_caller]
pub fn assert_refused(outcome: simt::Result<()>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, simt::Error::InvalidArgument { .. }), "{error:?}");
    assert!(error.to_string().contains(words), "{error}");
}
