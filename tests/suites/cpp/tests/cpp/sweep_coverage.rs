//! No function can join the dialect without joining the corner sweep.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use simt_test_support::{run, workspace_root};

use crate::device::sweep::groups;
use crate::support::LIMIT;

/// The starts of the names that compute no number, or span a warp, and have tests of their own.
const OTHERS: &str = "simt_ operator make_ __threadfence __syncwarp __nanosleep __trap __cxa_ \
    __match_ __reduce_ memcpy memset malloc free printf clock wall_clock __ldc __ldlu __st";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The functions that preprocessed C++ declares outside all namespaces and types.
fn global_functions(text: &str) -> BTreeSet<&str> {
    // For each open bracket, whether it hides what is in it: that of `extern "C" {` does not.
    let (mut names, mut brackets) = (BTreeSet::new(), Vec::new());
    for (at, bracket) in text.match_indices(['{', '}', '(', ')']) {
        let before = text[..at].trim_end();
        let name = before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
        let keywords =
            ["", "__attribute__", "alignas", "decltype", "static_assert", "new", "delete"];
        if bracket == "(" && !brackets.contains(&true) && !keywords.contains(&name) {
            names.insert(name);
        }
        match bracket {
            "{" | "(" => brackets.push(!before.ends_with("extern \"C\"")),
            _ => drop(brackets.pop()),
        }
    }
    names
}

/// The host's compiler has nothing built in, so what simt gives it is the whole dialect.
#[test]
fn the_sweep_has_every_function_of_the_hosts_prelude() {
    let dir = tempfile::tempdir().unwrap();
    let sources = workspace_root().join("simt-compile/src");
    // Each header and folder is where `#include "simt_PATH"` looks for it.
    for entry in fs::read_dir(sources.join("dialect")).unwrap().map(Result::unwrap) {
        symlink(entry.path(), dir.path().join(format!("simt_{}", entry.file_name().display())))
            .unwrap();
    }
    let folders = ["host/prelude", "dialect/built_in"]
        .map(|folder| fs::read_dir(sources.join(folder)).unwrap());
    let mut headers =
        Vec::from_iter(folders.into_iter().flatten().map(|entry| entry.unwrap().path()));
    // Only macros make the order matter.
    headers.sort_by_key(|path| {
        !["kernel.h", "intrinsics.h", "math.h"].iter().any(|name| path.ends_with(name))
    });
    headers.extend(["conversions.h", "fp8.h"].map(|name| sources.join("dialect").join(name)));
    let includes = headers.iter().map(|path| format!("#include \"{}\"\n", path.display()));
    let all = "#define SIMT_CPU 1\n#include \"simt_macros.h\"\n".to_owned()
        + &String::from_iter(includes);
    fs::write(dir.path().join("all.cpp"), all).unwrap();
    let mut preprocess = Command::new("c++");
    let text = run(preprocess.args(["-E", "-P", "-I.", "all.cpp"]).current_dir(dir.path()), LIMIT)
        .success()
        .stdout;

    let (declared, groups) = (global_functions(&text), groups());
    assert!(
        ["sinf", "atomicOr", "__float2ll_rd", "h2exp", "__vadd4"]
            .iter()
            .all(|name| declared.contains(name))
    );
    let swept = groups.iter().flat_map(|group| &group.functions).flat_map(|(text, _)| words(text));
    let swept = BTreeSet::from_iter(swept);
    let is_other = |name: &&&str| OTHERS.split_whitespace().any(|start| name.starts_with(start));
    let missing = Vec::from_iter(declared.difference(&swept).filter(|name| !is_other(name)));
    assert!(missing.is_empty(), "add {missing:?} to sweep/functions.txt");
}
