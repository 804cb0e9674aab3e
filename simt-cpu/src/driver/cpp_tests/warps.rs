//! Where the lanes of a warp meet, and the calls that have no meaning.

use super::*;

const KERNELS: [&str; 9] = [
    "branches",
    "loops",
    "functions",
    "conditionals",
    "jumps",
    "spins",
    "locks",
    "spellings",
    "full_masks",
];

fn loaded(source: &Source) -> Module {
    let output = compile(source).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(output.log, "");
    unsafe { load(&output.code) }.unwrap()
}

fn rejoins(source: fn(Source) -> Source, kernels: &[&str]) {
    let module =
        loaded(&source(Source::new("rejoin.cu", include_str!("rejoin.cu"))).option("-Wall"));
    for warp_size in [32, 64] {
        for name in kernels {
            let outcome = run(&module, name, Grid { warp_size, ..grid(2, 128) }, &[]);
            assert_eq!(outcome, Ok(()), "on a device with warps of {warp_size}");
        }
    }
}

#[test]
fn lanes_meet_again_where_their_branch_joins() {
    rejoins(|source| source, &KERNELS);
}

#[test]
fn lanes_meet_again_in_native_warps_and_through_calls_with_no_name() {
    let kernels = [&KERNELS[..], &["indirect"]].concat();
    rejoins(|source| source.native_warps(true).define("INDIRECT", 1), &kernels);
}

#[test]
fn lanes_meet_again_around_rare_spellings() {
    let system = "#pragma GCC system_header\n#define SYSTEM_LANES __popcll(__activemask())\n\
        inline int system_lanes() { int some = 3; if (threadIdx.x % warpSize < 3) some = SYSTEM_LANES; \
        return some + SYSTEM_LANES; }";
    for only in 0..=10 {
        let source = Source::new("spellings.cu", include_str!("spellings.cu"));
        let output = compile(&source.header("system.h", system).define("ONLY", only));
        let module =
            unsafe { load(&output.unwrap_or_else(|error| panic!("{error}")).code) }.unwrap();
        assert_eq!(run(&module, "k", grid(1, 64), &[]), Ok(()), "in part {only}");
    }
}

#[test]
fn a_spelling_whose_lanes_are_in_doubt_is_an_error() {
    for (text, cause) in [
        (
            "template <class T> T size(T); struct Row { int size; }; int f(int, int = 0);\n\
             int g(Row row) { return f(row.size < 2, 3 > (1) && __any(1)); }",
            "`size <` may start a comparison or a template's arguments; put the comparison",
        ),
        (
            "template <class T> T size(T); struct Row { int size; };\n\
             int g(Row row) { return row.size < 2 && __ballot(1) > (1); }",
            "`size <` may start a comparison",
        ),
        (
            "struct Row { int a, b;\nRow(bool c) : a(c ? __any(1) : 0), b(__all(1)) {} };",
            "a branch is in an initialiser or a default argument; move it into a function",
        ),
        (
            "void g(int n) { { again: n--; }\nif (__any(n)) goto again; }",
            "a `goto` leads back into a block; write it as a loop",
        ),
    ] {
        let error = compile(&Source::new("k.cu", text)).unwrap_err().to_string();
        let first = error.lines().find(|line| line.contains("error:")).unwrap();
        assert!(first.contains("k.cu:2:") && first.contains(cause), "{error}");
    }
}

#[test]
fn a_call_with_no_meaning_is_a_fault() {
    let text = r#"extern "C" __global__ void k(int how) {
        int lane = threadIdx.x, value = 0;
        if (how == 0) __ballot_sync(0xffff, 1);
        if (how == 1) __shfl_sync(~0u, 1, 0, 24 + how - 1);
        if (how == 2 && lane < 16) value = __shfl_xor_sync(~0u, value, 1);
        if (how == 2) __shfl_down_sync(~0u, value, 1);
        if (how == 3) __syncwarp(lane < 16 ? ~0u : 0xffff0001);
        if (how < 4) return;
        // These have one, since they are of one kind.
        if (lane % 2) value = __shfl_sync(~0u, lane, 2);
        else value = __shfl_sync(~0u, lane, 3);
        assert(value == 3 - lane % 2);
    }"#;
    let module = loaded(&Source::new("k.cu", text));
    let outcome = |how: i32| run(&module, "k", grid(1, 32), &how.to_ne_bytes());
    for (how, cause) in [
        (0, "thread (16, 0, 0): k.cu:3: the mask 0xffff leaves out lane 16, which passed it"),
        (1, "k.cu:4: the width of a shuffle must be a power of two"),
        (2, "wait at k.cu:5 for the lanes 0xffffffff; thread 16 and 15 more wait at k.cu:6"),
        (3, "thread 16 and 15 more wait at k.cu:7 for the lanes 0xffff0001"),
    ] {
        let fault = outcome(how).unwrap_err();
        assert!(fault.contains(cause), "{fault}");
    }
    assert_eq!(outcome(4), Ok(()));
}
