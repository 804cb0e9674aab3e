// This ends the copy of `half`'s `bfloat.rs`. It is no module of this crate.

// Rust has no such type, so the glue has the operations.
#[allow(unsafe_code)]
mod gpu {
    extern "C" {
        fn __simt_bf16_from_f32(x: f32) -> u32;
        fn __simt_bf16_add(a: u32, b: u32) -> u32;
        fn __simt_bf16_sub(a: u32, b: u32) -> u32;
        fn __simt_bf16_mul(a: u32, b: u32) -> u32;
    }

    #[inline]
    pub fn from_f32(x: f32) -> super::bf16 {
        super::bf16(unsafe { __simt_bf16_from_f32(x) } as u16)
    }

    macro_rules! operations {
        ($($name:ident $glue:ident),*) => {$(
            #[inline]
            pub fn $name(a: super::bf16, b: super::bf16) -> super::bf16 {
                super::bf16(unsafe { $glue(a.0.into(), b.0.into()) } as u16)
            }
        )*};
    }
    operations!(add __simt_bf16_add, sub __simt_bf16_sub, mul __simt_bf16_mul);
}
