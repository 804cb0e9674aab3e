//! `simt inspect`, on the images of the self-test.

use std::fs::{self, File};

use serde_json::json;

use crate::{assert_has, finish, json, simt};

const CUBIN: &str = "kernels/images/selftest.sm_90.cubin";

#[test]
fn it_prints_each_kernels_layout() {
    let params = |list: &[[u32; 2]]| -> Vec<_> {
        list.iter().map(|[offset, size]| json!({ "offset": offset, "size": size })).collect()
    };
    let kernels = json!([
        { "name": "pattern", "params": params(&[[0, 1], [8, 8], [16, 4], [24, 8]]) },
        { "name": "reverse", "params": params(&[[0, 8], [8, 8], [16, 8]]) },
    ]);
    for (target, format) in [("compute_75", "ptx"), ("sm_90", "cubin"), ("gfx942", "hsaco")] {
        let file = format!("kernels/images/selftest.{target}.{format}");
        let expected =
            json!({ "images": [{ "format": format, "target": target, "kernels": kernels }] });
        assert_eq!(json(&mut simt(&["inspect", &file, "--json"])), expected);
    }

    let text = "sm_90 (cubin), 2 kernels\n  pattern(1 byte at 0, 8 at 8, 4 at 16, 8 at 24)\n  \
                reverse(8 bytes at 0, 8 at 8, 8 at 16)\n";
    assert_eq!(finish(&mut simt(&["inspect", CUBIN])).success().stdout, text);
    let piped = simt(&["inspect", "-"]).stdin(File::open(CUBIN).unwrap()).output().unwrap();
    assert_eq!(piped.stdout, text.as_bytes());
}

#[test]
fn it_reads_what_compile_writes_for_the_cpu() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out");
    let mut compile = simt(&["compile", "kernels/selftest.cu", "--target", "cpu", "-o"]);
    finish(compile.arg(&out).env("SIMT_CACHE_DIR", folder.path())).success();
    let library = out.read_dir().unwrap().next().unwrap().unwrap().path();
    let text = finish(simt(&["inspect"]).arg(&library)).success().stdout;
    assert_has(&text, &["cpu (host), 2 kernels", "pattern(1 byte at 0, 8 at 8, 4 at 16, 8 at 24)"]);
}

#[test]
fn a_bad_file_exits_with_1_and_one_line() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("empty"), b"").unwrap();
    fs::write(folder.path().join("cut"), &fs::read(CUBIN).unwrap()[..900]).unwrap();
    fs::write(folder.path().join("source"), "#include <x>\n\nint main() {}\n").unwrap();
    for (name, cause) in [
        ("empty", "it is empty"),
        ("cut", "truncated"),
        ("source", "it is not PTX"),
        ("missing", "cannot read"),
        (".", "cannot read"),
    ] {
        let finished = finish(simt(&["inspect", "--json", name]).current_dir(&folder));
        assert_eq!((finished.status.code(), &*finished.stdout), (Some(1), ""), "{finished}");
        assert_eq!(finished.stderr.lines().count(), 1, "{finished}");
        assert_has(&finished.stderr, &["simt: ", name, cause]);
    }
}
