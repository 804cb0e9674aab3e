use simt_kernel::prelude::*;

#[kernel]
pub fn halve(input: &[f32], mut output: Out<f32>) {
    for (i, element) in output.iter_mut() {
        *element = input[i] / 2.0;
    }
}
