//! Every operation, on whatever `PhysicalGpu::any_or_cpu` gives; and the GPU's C++ with no GPU.

mod aliases;
mod attention;
mod indexing;
mod large;
mod launcher;
mod layouts;
mod matmul;
mod offline;
mod primitives;
mod pytorch;
mod random;
mod reductions;
mod reference;
mod refusals;
mod rows;
mod sweep;
mod tensors;
mod values;

use std::sync::LazyLock;
use std::thread;

use simt::{Gpu, GpuBuffer, GpuStream, PhysicalGpu};
use simt_ops::{Coverage, DType, Input, Layout, OpLauncher, Operation, Output};

use reference::Value;

/// A launcher with a stream, and the helpers for tensors whose type is chosen at run time.
struct Bench {
    gpu: Gpu,
    ops: OpLauncher,
    stream: GpuStream,
}

static BENCH: LazyLock<Bench> = LazyLock::new(Bench::fresh);

impl Bench {
    fn fresh() -> Self {
        Self::of(OpLauncher::new(&Gpu::new(PhysicalGpu::any_or_cpu().unwrap()).unwrap()).unwrap())
    }

    fn of(ops: OpLauncher) -> Self {
        Self { gpu: ops.gpu(), stream: ops.gpu().stream().unwrap(), ops }
    }

    /// Compiles in one source what these operations need for rows, which is much the quickest way.
    fn warm(&self, operations: impl IntoIterator<Item = simt::Result<Operation>>) {
        let operations = Vec::from_iter(operations.into_iter().map(Result::unwrap));
        self.ops.warm(&operations, Coverage::Contiguous).unwrap();
    }

    fn upload(&self, dtype: DType, values: impl IntoIterator<Item = Value>) -> GpuBuffer<u8> {
        let mut bytes = Vec::new();
        for value in values {
            bytes.extend_from_slice(&value.encode(dtype).to_le_bytes()[..dtype.size()]);
        }
        self.gpu.buffer_from_slice(&bytes).unwrap()
    }

    fn download(dtype: DType, buffer: &GpuBuffer<u8>) -> Vec<Value> {
        let decode = |element: &[u8]| {
            let mut bits = [0; 8];
            bits[..element.len()].copy_from_slice(element);
            Value::decode(dtype, u64::from_le_bytes(bits))
        };
        buffer.to_vec().unwrap().chunks(dtype.size()).map(decode).collect()
    }

    fn launch(
        &self,
        operation: Operation,
        (buffer, layout): (&mut GpuBuffer<u8>, &Layout),
        inputs: &[(GpuBuffer<u8>, Layout)],
    ) {
        let typed = inputs.iter().zip(operation.input_types());
        let inputs: Vec<_> = typed
            .map(|((buffer, layout), dtype)| Input::from_bytes(buffer, dtype, layout).unwrap())
            .collect();
        let output = Output::from_bytes(buffer, operation.output_type(), layout).unwrap();
        self.ops.launch(&self.stream, operation, output, &inputs).unwrap();
    }

    /// The results of an elementwise operation, for a list of values for each input.
    fn apply(&self, operation: Operation, columns: &[Vec<Value>]) -> Vec<Value> {
        let (row, dtype) = (shaped(&[columns[0].len()]), operation.output_type());
        let upload =
            |(dtype, column): (_, &Vec<_>)| (self.upload(dtype, column.clone()), row.clone());
        let inputs: Vec<_> = operation.input_types().zip(columns).map(upload).collect();
        let mut output = self.gpu.zeroed(row.len() * dtype.size()).unwrap();
        self.launch(operation, (&mut output, &row), &inputs);
        Self::download(dtype, &output)
    }

    /// Returns whether it has used a kernel with these words before the hash in its name.
    fn has_used(&self, variant: &str) -> bool {
        let kernels = self.ops.cached_kernels();
        kernels.iter().any(|kernel| kernel.name.rsplit_once('_').unwrap().0.ends_with(variant))
    }
}

fn shaped(shape: &[usize]) -> Layout {
    Layout::contiguous(shape).unwrap()
}

/// Checks each item on a thread of its own, so that a GPU's kernels compile side by side.
fn in_parallel<T: Copy + Send>(items: &[T], check: impl Fn(T) + Sync) {
    thread::scope(|scope| {
        for &item in items {
            let check = &check;
            scope.spawn(move || check(item));
        }
    });
}

/// Bits that look random, and are the same on every run.
fn scramble(seed: u64) -> u64 {
    let mixed = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed ^ (mixed >> 32)
}
