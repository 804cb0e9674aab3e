//! A source that is too large, too deep or in the wrong encoding gets a short refusal from each of
//! the three compilers, and one at the limit compiles.

use std::fs;

use simt_test_support::run;

use crate::support::{LIMIT, simt};

/// The first file is the source. It must compile, or be refused with `refusal` in the message.
#[track_caller]
fn check(files: &[(&str, &[u8])], refusal: Option<&str>) {
    let dir = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    for target in ["sm_90", "gfx90a", "cpu"] {
        let args = ["compile", files[0].0, "--target", target];
        let Some(mut command) = simt(dir.path(), &args) else { return };
        let finished = run(&mut command, LIMIT);
        assert!(finished.stderr.len() < 40_000, "{target} said {} bytes", finished.stderr.len());
        assert_eq!(finished.status.code(), Some(refusal.is_some().into()), "{target}: {finished}");
        assert!(finished.stderr.contains(refusal.unwrap_or_default()), "{target}: {finished}");
    }
}

fn check_statement(statement: &str, refusal: Option<&str>) {
    let text = format!("__global__ void k(int* out, int x) {{\n{statement};\n}}");
    check(&[("k.cu", text.as_bytes())], refusal);
}

#[test]
fn headers_that_include_each_other() {
    for (guard, end, refusal) in [
        ("", "", Some("give each header `#pragma once`")),
        // These guards do nothing.
        ("#ifndef NAME_H\n#define NAME_HH\n", "#endif", Some("give each header `#pragma once`")),
        ("#ifndef NAME_H\n#define NAME_H\n", "#endif", None),
        ("#pragma once\n", "", None),
        ("_Pragma(\"once\")\n", "", None),
    ] {
        let [a, b, c] =
            [["a", "b", "c"], ["b", "c", "a"], ["c", "a", "b"]].map(|[own, one, two]| {
                format!(
                    "{}#include \"{one}.h\"\n#include \"{two}.h\"\n{end}",
                    guard.replace("NAME", own)
                )
            });
        let headers = [("a.h", a.as_bytes()), ("b.h", b.as_bytes()), ("c.h", c.as_bytes())];
        check(&[&[("k.cu", &b"#include \"a.h\""[..])], &headers[..]].concat(), refusal);
    }
}

#[test]
fn deep_statements() {
    let nested = |depth| format!("*out = {}x{}", "(".repeat(depth), ")".repeat(depth));
    check_statement(&nested(999), None);
    check_statement(&nested(100_000), Some("k.cu:2: brackets nest more deeply"));
    check_statement(&format!("*out = {}x", "~".repeat(19_990)), None);
    for link in ["~", "x + ", "if (x) {} else "] {
        check_statement(&(link.repeat(20_001) + "x"), Some("limit of 20000 operators"));
    }
}

/// Defines `{name}{levels}`, which is `2^levels` times `text`.
fn doubling(name: &str, text: &str, levels: u32) -> String {
    let level = |n| format!("#define {name}{} {name}{n} {name}{n}\n", n + 1);
    format!("#define {name}0 {text}\n{}", String::from_iter((0..levels).map(level)))
}

#[test]
fn what_macros_make_is_held_to_the_limits() {
    let brackets = doubling("L", "(", 17) + &doubling("R", ")", 17);
    let deep = "once its macros are expanded, brackets nest more deeply";
    for (statement, refusal) in [
        (format!("{brackets}*out = L9 x R9"), None),
        (format!("{brackets}*out = L17 x R17"), Some(&*format!("k.cu:38: {deep}"))),
        (format!("{brackets}#if L17 1 R17\n#endif\n"), Some(deep)),
        (doubling("N", "~", 60) + "*out = N60 x", Some("limit of 20000 operators")),
        (doubling("S", &format!("\"{}\"", "x".repeat(9999)), 60) + "S60", Some("or 32 MiB")),
        (format!("{brackets}#if defined(L0) && 2 > 1\n#else\nL17\n#endif\n"), None),
    ] {
        check_statement(&statement, refusal);
    }
    let source = b"#define H \"a.h\"\n#include H\nint x = L17 1 R17;";
    check(&[("k.cu", source), ("a.h", brackets.as_bytes())], Some(deep));
}

#[test]
fn a_macro_that_expands_without_end_to_nothing() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("k.cu"), doubling("E", "", 60) + "E60").unwrap();
    let Some(mut command) = simt(dir.path(), &["compile", "k.cu", "--target", "sm_90"]) else {
        return;
    };
    let finished = run(&mut command, LIMIT);
    assert!(finished.stderr.contains("limit of 16000000 tokens"), "{finished}");
}

#[test]
fn large_sources() {
    check_statement(&format!("/*{}*/ *out = x", "a comment\n".repeat(8 << 20)), None);
    check_statement(&"*out += 1;".repeat(8 << 20), Some("limit of 4000000 tokens"));
}

#[test]
fn bytes_that_cannot_be_decoded_are_refused_only_where_they_matter() {
    let prose = b"// \xE9\n#if 0\nd'\xE9t\xE9\n#endif\n#pragma region \xE9\n#pragma endregion\n";
    check(&[("k.cu", prose)], None);
    let literal = b"/* \xE9 */\n#if 0\n#else\n__device__ char name[] = \"caf\xE9\";\n#endif";
    check(&[("k.cu", b"#include \"a.h\""), ("a.h", literal)], Some("a.h:4: outside its comments"));
}
