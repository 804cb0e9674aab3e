//! The cache never serves a kernel that the compiler would no longer make.

use std::fs;
use std::path::Path;

use simt_test_support::run;

use crate::support::{LIMIT, simt};

/// Compiles `include` and a kernel that the macro `NAME` names, after each of `headers` is written
/// in turn. Returns whether a further run was a hit, or `None` after a skip.
#[track_caller]
fn follows(include: &str, target: &str, env: &[(&str, &str)], headers: &[&str]) -> Option<bool> {
    let dir = tempfile::tempdir().unwrap();
    let text =
        format!("{include}\n#ifndef NAME\n#define NAME none\n#endif\n__global__ void NAME() {{}}");
    for folder in ["src", "first", "se cond"] {
        fs::create_dir(dir.path().join(folder)).unwrap();
    }
    fs::write(dir.path().join("src/k.cu"), text.replace("$DIR", dir.path().to_str()?)).unwrap();
    let compile = || {
        let mut command = simt(dir.path(), &["compile", "src/k.cu", "--target", target])?;
        Some(run(command.envs(env.iter().copied()).env("SIMT_LOG", "1"), LIMIT).success())
    };
    for (index, header) in headers.iter().enumerate() {
        let name = if header.is_empty() { "none".to_owned() } else { format!("kernel{index}") };
        if !header.is_empty() {
            fs::write(dir.path().join(header), format!("#define NAME {name}\n")).unwrap();
        }
        let finished = compile()?;
        assert!(finished.stdout.contains(&name), "{target}, {header}: {finished}");
    }
    Some(compile()?.stderr.contains("cache hit"))
}

const OPTIONAL: &str = "#if __has_include(\"mine.h\")\n#include \"mine.h\"\n#endif";

#[test]
fn a_header_that_nvrtc_finds_in_the_working_folder() {
    follows(OPTIONAL, "sm_90", &[], &["", "mine.h", "mine.h"]);
    assert_ne!(follows(OPTIONAL, "sm_90", &[], &[""]), Some(false));
}

#[test]
fn a_header_that_a_macro_names_by_its_absolute_path() {
    for target in ["sm_90", "gfx90a", "cpu"] {
        follows("#define H \"$DIR/mine.h\"\n#include H", target, &[], &["mine.h"; 2]);
    }
}

#[test]
fn a_source_that_may_read_unknown_files_is_never_cached() {
    let unused = [
        "include H",
        "include_next <a.h>",
        "import <a.h>",
        "embed <a.bin>",
        "if __has_include(H)\n#endif",
    ];
    for directive in unused {
        assert_ne!(
            follows(&format!("#if 0\n#{directive}\n#endif"), "sm_90", &[], &[""]),
            Some(true)
        );
    }
}

#[test]
fn a_header_in_a_folder_that_only_the_compiler_searches() {
    // The header appears, changes, and is then shadowed.
    let headers = ["", "se cond/mine.h", "se cond/mine.h", "first/mine.h"];
    let both = [("CXX", "c++ -Ifirst"), ("CPATH", "se cond")];
    assert_ne!(follows(OPTIONAL, "cpu", &both, &headers), Some(false));
    assert_ne!(follows(OPTIONAL, "gfx90a", &[("CPATH", "first:se cond")], &headers), Some(false));
    let appended = [("HIPRTC_COMPILE_OPTIONS_APPEND", "-Ifirst")];
    follows("#include <mine.h>", "gfx90a", &appended, &["first/mine.h"; 2]);
    follows("", "cpu", &[("CXX", "c++ -include mine.h")], &["mine.h"; 2]);
}

/// A back end's `CODE_HASH` is in the key, and must not leave out a file that was added later.
#[test]
fn the_key_covers_all_of_each_back_ends_compiler_module() {
    for back_end in ["host", "nvrtc", "hiprtc"] {
        let dir =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../simt-compile/src").join(back_end);
        let module = fs::read_to_string(dir.join("mod.rs")).unwrap();
        for name in
            dir.read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap())
        {
            let is_code = name.ends_with(".rs") && name != "tests.rs";
            assert!(
                !is_code || module.contains(&format!("{name:?}")),
                "{back_end} leaves out {name}"
            );
        }
    }
}
