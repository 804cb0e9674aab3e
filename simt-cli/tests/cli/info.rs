//! `simt info`.

use serde_json::json;

use crate::{assert_has, finish, json, simt, simt_on_mock};

#[test]
fn with_no_gpu_it_succeeds_and_says_what_was_tried() {
    let text = finish(&mut simt(&["info"])).success().stdout;
    assert_has(
        &text,
        &["cpu:0", "[default]", "tried /nowhere/libcuda.so.1: ", "tried /nowhere/libamdhip64.so: "],
    );

    let info = json(&mut simt(&["info", "--json"]));
    assert_eq!((&info["default"], &info["devices"][0]["id"]), (&json!("cpu:0"), &json!("cpu:0")));
    let cuda = &info["drivers"][0];
    assert_eq!((&cuda["api"], &cuda["library"]), (&json!("cuda"), &json!(null)));
    assert_eq!(cuda["passed_over"][0]["place"], "/nowhere/libcuda.so.1");
    assert!(cuda["problem"].is_string() && cuda["passed_over"][0]["reason"].is_string());
}

#[test]
fn it_lists_each_card_and_the_library() {
    let settings = "devices=sm_87/integrated,sm_90 version=12.4 memory=1073741824";
    let text = finish(&mut simt_on_mock(&["info"], settings)).success().stdout;
    let lines: Vec<_> = text.lines().collect();
    assert_has(lines[1], &["cuda:0", "sm_87, 1.0 GiB", "integrated"]);
    assert_has(lines[2], &["cuda:1", "sm_90", "[default]"]);
    assert_has(&text, &["libsimt_test_mock_driver.so, version 12.4"]);

    let info = json(&mut simt_on_mock(&["info", "--json"], settings));
    let facts = ["api", "index", "target", "capability", "memory_bytes"]
        .map(|key| &info["devices"][1][key]);
    assert_eq!(json!(facts), json!(["cuda", 1, "sm_90", 90, 1 << 30]));
    assert_eq!(
        (&info["default"], &info["drivers"][0]["version"]),
        (&json!("cuda:1"), &json!("12.4"))
    );
}

#[test]
fn it_names_the_variables_that_are_in_the_way() {
    let variables = [("CUDA_VISIBLE_DEVICES", "-1"), ("SIMT_DEVICE", "vulkan")];
    let text = finish(simt_on_mock(&["info"], "").envs(variables)).success().stdout;
    assert_has(&text, &["CUDA_VISIBLE_DEVICES is \"-1\"", "There is no default: ", "SIMT_DEVICE"]);

    let info = json(simt_on_mock(&["info", "--json"], "").envs(variables));
    assert_eq!(info["drivers"][0]["visibility"], json!({ "CUDA_VISIBLE_DEVICES": "-1" }));
    assert!(info["default"].is_null());
    assert_has(info["default_problem"].as_str().unwrap(), &["vulkan"]);
}
