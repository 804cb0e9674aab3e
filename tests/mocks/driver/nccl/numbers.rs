//! Reductions, by the header's numbers for types and operations. They go through `f64`, so they are
//! exact only for small values.

use half::{bf16, f16};

#[derive(Clone, Copy)]
pub struct Reduction {
    pub number: i32,
    pub op: i32,
}

struct Codec {
    size: usize,
    read: fn(&[u8]) -> f64,
    write: fn(f64) -> Vec<u8>,
}

fn codec(number: i32) -> Codec {
    macro_rules! codec {
        ($type:ty) => {
            codec!($type, |value| value as f64, |value| value as $type)
        };
        ($type:ty, $widen:expr, $narrow:expr) => {
            Codec {
                size: size_of::<$type>(),
                read: |bytes| {
                    $widen(<$type>::from_ne_bytes(bytes.try_into().expect("one element")))
                },
                write: |value| $narrow(value).to_ne_bytes().to_vec(),
            }
        };
    }
    match number {
        0 => codec!(i8),
        1 => codec!(u8),
        2 => codec!(i32),
        3 => codec!(u32),
        4 => codec!(i64),
        5 => codec!(u64),
        6 => codec!(f16, f16::to_f64, f16::from_f64),
        7 => codec!(f32),
        8 => codec!(f64),
        9 => codec!(bf16, bf16::to_f64, bf16::from_f64),
        _ => panic!("there is no type {number}"),
    }
}

pub fn size(number: i32) -> usize {
    codec(number).size
}

impl Reduction {
    pub fn apply(self, inputs: &[Vec<u8>]) -> Vec<u8> {
        let Codec { size, read, write } = codec(self.number);
        let element = |start: usize| {
            let values = inputs.iter().map(|input| read(&input[start..start + size]));
            write(match self.op {
                0 => values.sum(),
                1 => values.product(),
                2 => values.fold(f64::NEG_INFINITY, f64::max),
                3 => values.fold(f64::INFINITY, f64::min),
                4 => values.sum::<f64>() / inputs.len() as f64,
                op => panic!("there is no operation {op}"),
            })
        };
        (0..inputs[0].len()).step_by(size).flat_map(element).collect()
    }
}
