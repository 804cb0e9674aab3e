//! What needs no executor. `simt-cpu` tests the code that this compiler makes.

use super::*;
use simt_types::CompileErrorKind;

#[test]
fn any_prefix_of_a_source_is_rewritten_line_for_line() {
    let text = "# 1 \"a\"\n__launch_bounds__(1,\n2) __global__ void k(int\na) { extern \"C\" \
                __shared__ T<a, b> s[][2], t[];\n#pragma unroll 2\nextern __shared__; asm (\"x\"\n); }";
    for text in (0..=text.len()).flat_map(|end| [&text[..end], &text[end..]]) {
        assert_eq!(rewrite::to_plain_cpp(text).matches('\n').count(), text.matches('\n').count());
    }
}

#[test]
fn a_missing_compiler_says_what_to_do() {
    let nowhere = "/no/such/folder".into();
    for (cxx, advice) in [("", "install g++ or clang"), ("gone++ -m64", "CXX is \"gone++ -m64\"")] {
        let error = SystemCompiler::find_with(cxx, &nowhere).unwrap_err();
        assert_eq!(error.kind(), CompileErrorKind::Unavailable);
        assert!(error.log().contains(advice), "{error}");
    }
}

#[test]
fn loops_that_cannot_spin_are_left_alone() {
    for text in [
        "void f(int n) { while (n) n--; }",
        "void f(volatile int* p) { for (int i = 0; i < 9; i++) p[i] = 0; for (int x : xs); }",
        "void f(volatile int* p) { do *p = 0; while (0); for (auto xs = g(); int x : xs); }",
        "void forced(volatile int* p) { while (*p); }\n# 1 \"<simt CPU>\"\nvoid note_turn();",
        "# 1 \"<simt CPU>\"\nvolatile int x;\n# 1 \"k.cu\"\nvoid f(int n) { while (n) n--; }",
    ] {
        assert_eq!(rewrite::to_plain_cpp(text), text);
    }
}
