//! PTX as people and other compilers write it.

use std::process::Command;
use std::time::Duration;

use simt_abi::Dim3;
use simt_image::{inspect, prepare};
use simt_test_support::{Tool, run};

use crate::{assert_refused, layout, sample, wanted};

const HEADER: &str = ".version 8.3\n.target sm_90\n.address_size 64\n";

const UNUSUAL: &str = r#"
/* .entry in_a_comment(.param .u32 x) { */
.file 1 "C:\a // b /* c {\"
#line 7 "x{.cu"
.pragma "nounroll";
.extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 args);
.extern .entry elsewhere(.param .u32 x);
.global .align 4 .u32 table[2][2] = {{1, 2}, {3, 4}}, other[1] = {5};
.weak .func (.param .b32 out) helper(.param .align 8 .b8 in[16]) { ret; }
.visible .entry declared_first(.param .u16 x);

.entry bare { ret; }
.visible .entry declared_first(.param .u16 x) { { .reg .b32 t; /* } */ } // }
    ret;
}
.entry types(.param .u8 a, .param .b128 b, .param .f16 c, .param .v2 .f32 d[0x2], .param .b8 e[010U],
             .param .align 16 .u32 f, .param .u8 g, .param .align 1 .u32 h)
.reqntid 4, 8 .pragma "nounroll"; .minnctapersm 2
{ ret; }
.entry pointers(.param .u8 a, .param.u64.ptr.global.align 16 b, .param .u32 .ptr .shared .align 64 c)
.maxntid 96
{ ret; }
.entry textures(.param .u8 a, .param .texref t, .param .u8 b) { ret; }
.entry $odd_name$1() { ret; }
.section .debug_str { $L__name: .b8 107, 0 }
"#;

#[test]
fn unusual_declarations_are_read() {
    let kernels = inspect(format!("{HEADER}{UNUSUAL}").as_bytes()).unwrap().remove(0).kernels;
    let found: Vec<_> = kernels.iter().map(|kernel| (&*kernel.name, layout(kernel))).collect();
    let types = vec![[0, 1], [16, 16], [32, 2], [40, 16], [56, 8], [64, 4], [68, 1], [72, 4]];
    let expected = [
        ("$odd_name$1", vec![]),
        ("bare", vec![]),
        ("declared_first", vec![[0, 2]]),
        ("pointers", vec![[0, 1], [8, 8], [16, 4]]),
        ("textures", vec![[0, 1], [4, 0], [4, 1]]),
        ("types", types),
    ];
    assert_eq!(found, expected);
    assert_eq!((kernels[3].max_threads_per_block, kernels[3].required_block), (Some(96), None));
    assert_eq!(kernels[5].required_block, Some(Dim3::new(4, 8, 1)));
}

#[test]
fn ptxas_lays_unusual_declarations_out_alike() {
    let Some(cuda) = Tool::Cuda12.find() else { return };
    let folder = tempfile::tempdir().unwrap();
    let ptx = format!("{HEADER}{UNUSUAL}");
    std::fs::write(folder.path().join("in.ptx"), &ptx).unwrap();
    let facts = |image: &[u8]| -> Vec<_> {
        let kernels = inspect(image).unwrap().remove(0).kernels.into_iter();
        kernels
            .map(|one| (one.name, one.params, one.max_threads_per_block, one.required_block))
            .collect()
    };
    for options in ["-arch=sm_90", "-arch=sm_90 --compile-only", "-arch=sm_90 -lineinfo -O0"] {
        let mut ptxas = Command::new(cuda.join("bin/ptxas"));
        ptxas.current_dir(&folder).args(options.split(' ')).args(["in.ptx", "-o", "out.cubin"]);
        run(&mut ptxas, Duration::from_secs(120)).success();
        let cubin = std::fs::read(folder.path().join("out.cubin")).unwrap();
        assert_eq!(facts(&cubin), facts(ptx.as_bytes()), "{options}");
    }
}

#[test]
fn any_way_of_saving_the_text_loads() {
    let text = String::from_utf8(sample("signatures.sm_75.ptx")).unwrap();
    let (text, expected) = (text.trim_end_matches('\0'), inspect(text.as_bytes()).unwrap());
    let crlf = text.replace('\n', "\r\n");
    for (saved, loaded) in [
        (format!("{text}\0\0\0"), text),
        (format!("\u{feff}{text}"), text),
        (format!("\u{feff}{crlf}\0"), &crlf),
        (text.trim_end().to_owned(), text.trim_end()),
    ] {
        assert_eq!(inspect(saved.as_bytes()).unwrap(), expected);
        let loadable = prepare(&wanted("sm_90", (13, 0)), saved.as_bytes()).unwrap().remove(0);
        assert_eq!(loadable.bytes(), loaded.as_bytes());
    }
    let utf16 = "\u{feff}.version".encode_utf16().flat_map(u16::to_le_bytes);
    assert_refused(inspect(&utf16.collect::<Vec<_>>()), "UTF-16");
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (text, cause) in [
        (".entry k() {\n ret;\n", "line 4: the text is truncated: this `{` is never closed"),
        (".entry k(.param .u32 a,\n", "line 5: the text is truncated before `.param`"),
        (".visible .ent", "line 4: the text is truncated before the end of a statement"),
        ("/* comment", "a comment is never closed"),
        (".entry k() {} }", "expected a directive, and found `}`"),
        (".entry k(.param .u33 a) {}", "expected a parameter's type or name, and found `.u33`"),
        (".entry k(.param .b8 a[]) {}", "expected a number, and found `]`"),
        (".entry k(.param .b64 a[4294967295]) {}", "a parameter cannot have 34359738360 bytes"),
        (".entry k(.param .align 0 .b8 a) {}", "an alignment of 0 is not a power of two"),
        (".entry k() {} .entry k() {}", "kernel `k` is defined twice"),
        (".entry k() {}\0.entry l() {}", "a NUL inside"),
    ] {
        assert_refused(inspect(format!("{HEADER}{text}").as_bytes()), cause);
    }
    assert_refused(inspect(b".version 8.0\n.entry k() {}"), "line 2: expected `.target`");
}

#[test]
fn initial_words_are_read_by_the_start_of_their_names() {
    let variables = ".visible .global .align 8 .b8 hash_full[8] = {1, 2, 3, 4, 5, 6, 7, 255};
        .visible .global .align 8 .b8 hash_short[8] = {0, 1};
        .global .align 4 .b8 hash_narrow[4] = {1};
        .global .align 8 .b8 other[8] = {1};\n";
    let images = prepare(&wanted("sm_90", (13, 0)), [HEADER, variables].concat().as_bytes());
    let expected = [("full".into(), 0xFF07_0605_0403_0201), ("short".into(), 256)];
    assert_eq!(images.unwrap()[0].initial_words("hash_"), expected.into());
}
