// This ends the copy of `half`'s `binary16/arch.rs`. It is no module of this crate.

type Native = f16;

#[inline]
pub(crate) fn f16_to_f32(x: u16) -> f32 {
    Native::from_bits(x) as f32
}

#[inline]
pub(crate) fn f16_to_f64(x: u16) -> f64 {
    f16_to_f32(x).into()
}

#[inline]
pub(crate) fn f32_to_f16(x: f32) -> u16 {
    // For AMD, LLVM merges this with a product before it, in an instruction that makes +0 of -0.
    let sign = if cfg!(target_arch = "amdgpu") { (x.to_bits() >> 16) as u16 & 0x8000 } else { 0 };
    (x as Native).to_bits() | sign
}

// It rounds twice, as `half` does on x86-64.
#[inline]
pub(crate) fn f64_to_f16(x: f64) -> u16 {
    f32_to_f16(x as f32)
}

#[inline]
pub(crate) fn add_f16(a: u16, b: u16) -> u16 {
    (Native::from_bits(a) + Native::from_bits(b)).to_bits()
}

#[inline]
pub(crate) fn subtract_f16(a: u16, b: u16) -> u16 {
    (Native::from_bits(a) - Native::from_bits(b)).to_bits()
}

#[inline]
pub(crate) fn multiply_f16(a: u16, b: u16) -> u16 {
    (Native::from_bits(a) * Native::from_bits(b)).to_bits()
}
