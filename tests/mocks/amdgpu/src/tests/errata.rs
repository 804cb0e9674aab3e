//! Where AMD's pseudocode cannot be taken as it is printed. Each entry's comment is its evidence,
//! and an entry that no instruction needs fails the test.

pub struct Erratum {
    /// Parts of the names of the instructions.
    pub instructions: &'static str,
    /// Text to replace, where `#` is the instruction's format and an empty text is the end. With
    /// none, a test of its own checks the instruction.
    pub mend: Option<(&'static str, &'static str)>,
}

impl Erratum {
    pub fn covers(&self, name: &str) -> bool {
        self.instructions.split(' ').any(|part| name.contains(part))
    }

    pub fn mended(&self, name: &str, text: &str) -> String {
        let format = name.rsplit('_').next().unwrap();
        match self.mend.map(|texts| <[_; 2]>::from(texts).map(|it| it.replace('#', format))) {
            Some([from, to]) if from.is_empty() => format!("{text}\n;{to}"),
            Some([from, to]) => text.replace(&from, &to),
            None => text.into(),
        }
    }
}

const fn mend(instructions: &'static str, from: &'static str, to: &'static str) -> Erratum {
    Erratum { instructions, mend: Some((from, to)) }
}

pub const ERRATA: &[Erratum] = &[
    // As printed, `v_div_scale` leaves its result unset for ordinary operands, and overflows a
    // large denominator. `v_div_fmas` always scales up, by half of what `v_div_scale` took. The
    // compiler's sequence could then not divide; see `division_rounds_correctly`.
    Erratum { instructions: "v_div_scale v_div_fmas v_div_fixup_f32 v_div_fixup_f64", mend: None },
    // As printed, it takes the last 53 bits of 2/π after a shift to the left, which are zeros. The
    // corner inputs of `sin` and `cos` in the dialect's tests depend on the first ones.
    Erratum { instructions: "v_trig_preop", mend: None },
    // The sum `x + 0.5` rounds, so that 0.49976 in 16 bits would become 1, and -0.25 loses its
    // sign. The prose beside it says "round to nearest even", and LLVM uses it for `rint`.
    mend("rndne", "", "D0.# = rint(S0.#)"),
    // The power of two overflows by itself, though the product need not. The prose names C's
    // `ldexp`, and LLVM uses it for that.
    mend("v_ldexp_f32 v_ldexp_f64", "", "D0.# = ldexp(S0.#, S1.i32)"),
    mend("v_ldexp_f16", "", "D0.# = ldexp(S0.#, S1.i16)"),
    // The text gives 0 the exponent -126, and reads a denormal's biased exponent. The prose names
    // C's `frexp`, and LLVM uses it for that.
    mend("v_frexp_exp", "exponent(S0.#)", "frexp_exponent(S0.#)"),
    // The prose adds that the result is clamped below 1, which LLVM's pattern for it relies on.
    mend("v_fract", "", "if D0.# == 1.0 then D0.u64 -= 1 endif"),
    // The prose adds that denormals are flushed, and LLVM scales their operands for that reason.
    mend(
        "rcp_f32 rcp_iflag rsq_f32 sqrt_f32 v_exp_f32 v_s_exp_f32 log_f32",
        "S0.f32",
        "flush(S0.f32)",
    ),
    mend("rcp_f32 rcp_iflag v_exp_f32 v_s_exp_f32", "", "D0.f32 = flush(D0.f32)"),
    // The text tests 64 bits of a result that has 32.
    mend("s_bcnt0_i32_b64 s_bcnt1_i32_b64", "D0.u64 != 0ULL", "D0.u32 != 0U"),
    // CDNA's text tells zeros apart with `== +0.0` and `== -0.0`, which both hold for either. The
    // other manuals spell out that -0 is the lesser.
    mend("v_max_f16 v_max_f64", "", "if S0.# == 0.0 && S1.# == 0.0 then D0.# = S0.# + S1.# endif"),
    mend(
        "v_min_f16 v_min_f64",
        "",
        "if S0.# == 0.0 && S1.# == 0.0 then D0.# = -(-S0.# - S1.#) endif",
    ),
    // The product with 2π rounds, which would lose a large angle. The prose promises full range.
    mend("v_sin", "", "D0.# = sin(fract(64'F(S0.#)) * PI * 2.0)"),
    mend("v_cos", "", "D0.# = cos(fract(64'F(S0.#)) * PI * 2.0)"),
];
