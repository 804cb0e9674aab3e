//! Recognises what no dialect can carry to another back end, so that it gets one short error.

use std::ops::Range;

use simt_types::ComputeApi;

use super::lexer::Token;

/// The function whose call stands where assembly was. A compiler refuses it only if it is used, so
/// a header may have helpers for another vendor.
pub(super) const ASSEMBLY_MARK: &str = "simt_assembly";

/// How AMD's instructions start, and its comments and directives.
const AMD_STARTS: [&str; 10] =
    ["s_", "v_", "ds_", "global_", "buffer_", "flat_", "scratch_", "image_", ";", ".p2align"];
const AMD_BUILT_INS: [&str; 6] =
    ["__builtin_amdgcn_", "__ockl_", "__ocml_", "__hip_atomic_", "rocwmma", "ext_vector_type"];
const NVIDIA_BUILT_INS: [&str; 4] = ["__nvvm_", "__hmma_", "__imma_", "__cvta_"];
const TEXTURE_CALLS: [&str; 6] = ["tex1D", "tex2D", "tex3D", "surf1D", "surf2D", "surf3D"];
/// What follows `cuda` or `hip` in the names of the runtimes' functions.
const RUNTIME_CALLS: &str = "Malloc Free Mem Host Device StreamC StreamS StreamD EventC EventR Get Set Peek Launch Func Occupancy";
const HOST_LIBRARY: &str = "vector string cout cerr map unordered_map set chrono runtime_error \
    unique_ptr shared_ptr ostream stringstream ifstream ofstream mt19937";

/// A kind of code that cannot be compiled for some back end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unportable {
    Assembly,
    BuiltIn,
    Texture,
    HostCode,
}

impl Unportable {
    /// Returns what `api` cannot have among the tokens that start in `line`.
    pub fn find(tokens: &[Token<'_>], line: Range<usize>, api: ComputeApi) -> Option<Self> {
        let first = tokens.partition_point(|token| token.start < line.start);
        let places = first..tokens.partition_point(|token| token.start < line.end);
        places.into_iter().find_map(|at| Self::starting(&tokens[at..], api))
    }

    fn starting(tokens: &[Token<'_>], api: ComputeApi) -> Option<Self> {
        let words = Vec::from_iter(tokens.iter().take(4).map(|token| token.text));
        let starts = |starts: &[&str]| starts.iter().any(|start| words[0].starts_with(start));
        let (vendor, rest) = match (words[0].strip_prefix("cuda"), words[0].strip_prefix("hip")) {
            (Some(rest), _) => (ComputeApi::Cuda, rest),
            (_, rest) => (ComputeApi::Hip, rest.unwrap_or_default()),
        };
        Some(match words[..] {
            _ if foreign_assembly(tokens, api).is_some() => Self::Assembly,
            _ if api != ComputeApi::Hip && starts(&AMD_BUILT_INS) => Self::BuiltIn,
            _ if api != ComputeApi::Cuda && starts(&NVIDIA_BUILT_INS) => Self::BuiltIn,
            _ if api != vendor && matches!(rest, "TextureObject_t" | "SurfaceObject_t") => {
                Self::Texture
            }
            _ if api == ComputeApi::Cpu && starts(&TEXTURE_CALLS) => Self::Texture,
            ["CUtexObject" | "CUsurfObject", ..] if api != ComputeApi::Cuda => Self::Texture,
            ["texture" | "surface", "<", ..] => Self::Texture,
            ["<", "<", "<", ..] | ["int", "main", "(", ..] => Self::HostCode,
            [_, "(", ..] if RUNTIME_CALLS.split(' ').any(|call| rest.starts_with(call)) => {
                Self::HostCode
            }
            ["std", ":", ":", name] if HOST_LIBRARY.split(' ').any(|known| known == name) => {
                Self::HostCode
            }
            _ => return None,
        })
    }

    /// Returns why it is refused, and what to do.
    pub fn advice(self) -> String {
        let own_vendor = "compiles only for its own vendor's cards; put it under `#if SIMT_CUDA` or \
            `#if SIMT_HIP`, with portable code after `#else`";
        match self {
            Self::Assembly => format!("inline assembly {own_vendor}"),
            Self::BuiltIn => format!("a compiler's own built-in function or type {own_vendor}"),
            Self::Texture => "textures and surfaces are not portable; pass a pointer to a buffer, \
                and index it"
                .to_owned(),
            Self::HostCode => {
                "this is host code, and a source holds only device code; remove it or \
                put it under `#ifndef __CUDACC_RTC__`, and launch the kernels from Rust"
                    .to_owned()
            }
        }
    }
}

/// If the tokens start with an assembly statement that is not for `api`, returns the offset of its
/// bracket. An empty one is only a hint to the compiler, and suits them all.
pub(super) fn foreign_assembly(tokens: &[Token<'_>], api: ComputeApi) -> Option<usize> {
    if !matches!(tokens.first()?.text, "asm" | "__asm" | "__asm__") {
        return None;
    }
    let open = tokens.iter().take(4).position(|token| token.text == "(")?;
    let mut depth = 0;
    let inside = tokens[open..].iter().map(|token| token.text).take_while(|&text| {
        depth += i32::from(text == "(") - i32::from(text == ")");
        depth > 0
    });
    let inside = Vec::from_iter(inside);
    let (code, operands) = inside.split_at(inside.iter().take_while(|&&text| text != ":").count());
    let code = code.iter().filter_map(|text| text.strip_prefix('"')?.strip_suffix('"'));
    let code = String::from_iter(code).replace("\\n", " ").replace("\\t", " ");

    let first = code.split_whitespace().next()?;
    let is_amds = AMD_STARTS.iter().any(|start| first.starts_with(start)) && !first.ends_with(':')
        || operands.iter().any(|text| text.ends_with("v\"") || text.ends_with("s\""));
    let vendor = if is_amds { ComputeApi::Hip } else { ComputeApi::Cuda };
    (vendor != api).then_some(tokens[open].start)
}
