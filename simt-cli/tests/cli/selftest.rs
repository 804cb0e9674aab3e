//! `simt selftest`.

use simt_test_support::Rocm;

use crate::{assert_has, finish, simt, simt_on_mock};

#[test]
fn with_no_gpu_it_tests_the_cpu_and_says_so() {
    let text = finish(&mut simt(&["selftest"])).success().stdout;
    assert_has(&text, &["cuda: not tested: ", "hip: not tested: ", "with the cpu image: ok"]);
}

#[test]
fn a_named_device_is_tested_alone_and_must_be_there() {
    let text = finish(simt_on_mock(&["selftest"], "").env("SIMT_DEVICE", "cpu")).success().stdout;
    assert!(text.starts_with("cpu:0") && text.lines().count() == 1, "{text}");

    let finished = finish(simt(&["selftest"]).env("SIMT_DEVICE", "cuda"));
    assert_eq!((finished.status.code(), &*finished.stdout), (Some(1), ""), "{finished}");
    assert_has(&finished.stderr, &["SIMT_DEVICE", "CUDA is not available"]);
}

#[test]
fn a_wrong_result_fails_it_and_the_other_devices_are_still_tested() {
    // The mock copies and fills, and runs none of these kernels.
    let finished = finish(&mut simt_on_mock(&["selftest"], ""));
    assert_eq!(finished.status.code(), Some(1), "{finished}");
    assert_eq!(finished.stderr, "simt: the test failed on cuda:0\n");
    assert!(!finished.stdout.contains("copies:"), "{finished}");
    let expected = [
        "with the sm_90 image: FAILED\n  kernel arguments: element 0 is 0.0, and should be 3.0",
        "shared memory and atomics: element 0",
        "order across streams: element 0",
        "with the cpu image: ok",
    ];
    assert_has(&finished.stdout, &expected);
}

#[test]
fn a_card_with_no_embedded_image_gets_a_compiled_one() {
    let Some(mut command) = Rocm::V6.command(simt(&["selftest"]), "gfx1012") else { return };
    let cache = tempfile::tempdir().unwrap();
    let text = finish(command.env("SIMT_CACHE_DIR", cache.path())).success().stdout;
    assert_has(&text, &["with the gfx1012:xnack- image: ok"]);
}

#[test]
fn with_no_device_at_all_it_fails_and_says_why() {
    let finished = finish(simt(&["selftest"]).env("SIMT_CPU_WARP_SIZE", "7"));
    assert_eq!(finished.status.code(), Some(1), "{finished}");
    assert_eq!(finished.stderr, "simt: there is no device to test\n");
    assert_has(
        &finished.stdout,
        &["cuda: not tested: ", "cpu: not tested: ", "SIMT_CPU_WARP_SIZE"],
    );
}
