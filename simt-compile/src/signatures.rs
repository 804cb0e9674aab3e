//! Which parameters an `extern "C"` kernel may write through, which only its source says.
//!
//! Macros and typedefs are not followed. A parameter counts as written unless it is spelled as a
//! pointer to `const`, since ordering a read as a write can only cost speed.

use simt_image::KernelInfo;
use simt_image::written::written_mask;

use super::lexer::{Token, TokenKind, tokens};

/// Words that a parenthesis follows in a kernel's head, other than the kernel's name.
const NOT_NAMES: [&str; 4] =
    ["__attribute__", "__launch_bounds__", "__cluster_dims__", "__maxnreg__"];

struct Declaration<'a> {
    name: &'a str,
    /// For each parameter, whether it may be written through.
    params: Vec<bool>,
}

pub(super) fn written_params<'a>(
    texts: impl Iterator<Item = &'a str>,
    kernels: &[KernelInfo],
) -> Vec<(String, u64)> {
    let mut declarations = Vec::new();
    for tokens in texts.filter(|text| text.contains("__global__")).map(tokens) {
        let markers = (0..tokens.len()).filter(|&at| tokens[at].text == "__global__");
        declarations.extend(markers.filter_map(|at| declaration(&tokens[at..])));
    }
    let is_kernel = |name: &str| kernels.iter().any(|kernel| kernel.name == name);
    let written = |KernelInfo { name: symbol, params, .. }: &KernelInfo| {
        let mut own = Vec::from_iter(declarations.iter().filter(|found| found.name == symbol));
        if own.is_empty() {
            // A macro made its name, so it may come from any declaration that names no kernel.
            own.extend(declarations.iter().filter(|found| !is_kernel(found.name)));
        }
        own.retain(|found| found.params.len() == params.len());
        let masks = own.iter().map(|found| written_mask(&found.params));
        (symbol.clone(), masks.reduce(|all, mask| all | mask).unwrap_or(u64::MAX))
    };
    kernels.iter().filter(|kernel| !kernel.name.starts_with("_Z")).map(written).collect()
}

/// Reads the head of the kernel that `tokens` starts with. Its last parentheses hold its parameters.
fn declaration<'a>(tokens: &[Token<'a>]) -> Option<Declaration<'a>> {
    let ends_head =
        |token: &Token<'_>| matches!(token.text, "{" | ";") || token.kind == TokenKind::Directive;
    let head = &tokens[..tokens.iter().position(ends_head).unwrap_or(tokens.len())];
    let (mut depth, mut open, mut list) = (0, 0, None);
    for (at, token) in head.iter().enumerate() {
        match (token.text, depth) {
            ("(", 0) => open = at,
            (")", 1) if !NOT_NAMES.contains(&head[open - 1].text) => list = Some((open, at)),
            _ => {}
        }
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
    }
    let (open, close) = list?;
    let mut depth = 0;
    let outermost = head[open + 1..close].iter().map(|token| token.text).filter(|&text| {
        let was_outside = depth == 0;
        depth +=
            i32::from(matches!(text, "(" | "<" | "[")) - i32::from(matches!(text, ")" | ">" | "]"));
        was_outside
    });
    let params = Vec::from_iter(outermost);
    let params = params.split(|&text| text == ",").map(|param| !points_to_const(param)).collect();
    Some(Declaration { name: head[open - 1].text, params })
}

/// Returns whether `const` comes between the last `*` or `[` and the one before it.
fn points_to_const(param: &[&str]) -> bool {
    let pointee = param.rsplit(|&text| matches!(text, "*" | "[")).nth(1);
    pointee.is_some_and(|pointee| pointee.contains(&"const"))
}

#[cfg(test)]
mod tests {
    fn written(text: &str, count: usize) -> u64 {
        let kernel = simt_image::kernel_info("k".to_owned(), vec![Default::default(); count]);
        super::written_params([text].into_iter(), &[kernel])[0].1
    }

    #[test]
    fn only_a_pointer_to_const_is_known_to_be_read() {
        for (param, is_written) in [
            ("const float* __restrict__ x", false),
            ("Pair<int, float*> const *", false),
            ("const int x[]", false),
            ("float* const* x", false),
            ("float* const x", true),
            ("const float** x", true),
            ("Pair<const int, int>* x", true),
            ("const Pointer x", true),
        ] {
            let text = format!("__global__ void __launch_bounds__(64) k(int n, {param}) {{}}");
            assert_eq!(written(&text, 2) & 2 != 0, is_written, "{param}");
        }
    }

    #[test]
    fn what_macros_or_conditions_hide_counts_as_written() {
        let by_macro = "#define K(N, T) __global__ void N(const T* x, T* y) {}\nK(k, int)";
        assert_eq!(written(by_macro, 2), 0b10);
        assert_eq!(written("KERNEL k(const int* x) {}", 1), u64::MAX);
        assert_eq!(written("__global__ void k(const int* x, MORE) {}", 3), u64::MAX);
        assert_eq!(written("__global__ void k(\n#if A\nconst\n#endif\nint* x) {}", 1), u64::MAX);
        let either =
            "#if A\n__global__ void k(const int* x);\n#else\n__global__ void k(int* x);\n#endif";
        assert_eq!(written(either, 1), 1);
    }
}
