use simt_kernel::prelude::*;

const STEP: u32 = if cfg!(feature = "double") { 2 * step::STEP } else { step::STEP };

#[kernel]
pub fn add_step(input: &[u32], mut output: Out<u32>) {
    for (i, element) in output.iter_mut() {
        *element = input[i] + STEP;
    }
}

#[kernel(instances(<u32>))]
pub fn sum<T: AtomicValue>(values: &[T], total: &[Atomic<T>], own: Shared<[T; 1]>) {
    if thread_rank() == 0 {
        own[0].set(T::zeroed());
    }
    sync_threads();
    if let Some(&value) = values.get(global_index()) {
        Atomic::from_cell(&own[0]).fetch_add(value);
    }
    sync_threads();
    if thread_rank() == 0 {
        total[0].fetch_add(own[0].get());
    }
}
