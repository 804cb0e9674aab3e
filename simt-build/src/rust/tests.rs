//! What the builder accepts and refuses before any compiler runs.

use super::*;

#[test]
fn a_package_takes_no_module_and_no_dependency() {
    let package = RustKernels::package;
    for (kernels, call) in
        [(package().and_module("a.rs"), "and_module"), (package().dependency("a"), "dependency")]
    {
        let error = kernels.try_build().unwrap_err().to_string();
        assert!(error.starts_with(&format!("`{call}` cannot follow")), "{error}");
    }
}
