//! What the builder accepts and refuses before any compiler runs.

use tempfile::TempDir;

use super::*;

/// As the first release writes it, but for the checksum. Every later one must accept it.
const MANIFEST: &str = "simt-images\t1\n\
                        abi\t1\n\
                        inputs\t0000000000000000e8e927cd78a2c328\n\
                        source\tea6a1cb97ecd3aa9\tk.rs\n\
                        feature\tbig\n\
                        image\tcompute_70\t6fd9dcba80c73ff3\n";

/// Builds a package that has this manifest committed, with these features on.
fn build(manifest: &str, features: &[&str]) -> Result<()> {
    build_in(&TempDir::new().unwrap(), manifest, features)
}

fn build_in(package: &TempDir, manifest: &str, features: &[&str]) -> Result<()> {
    let manifest = format!("{manifest}checksum\t{:016x}\n", checksum(manifest.as_bytes()));
    for (file, text) in [
        ("k.rs", r#"#[cfg(feature = "big")]"#),
        ("images/k-rs.compute_70.ptx", "code"),
        ("images/k-rs.manifest", &manifest),
    ] {
        write_if_changed(&package.path().join(file), text.as_bytes())?;
    }
    let cargo = Cargo {
        out_dir: package.path().join("out"),
        manifest_dir: package.path().into(),
        docs_host: false,
        features: features.iter().map(|&name| name.into()).collect(),
    };
    let kernels = RustKernels::module("k.rs").dependency("libm");
    kernels.targets(["sm_90"]).committed("images").write_images(&cargo, "k-rs")
}

#[test]
fn images_outlive_the_release_that_made_them() {
    build(MANIFEST, &["big", "unrelated"]).unwrap();
}

#[test]
fn a_published_package_does_without_the_sources_of_a_path_dependency() {
    let package = TempDir::new().unwrap();
    let manifest = format!("{MANIFEST}source\t0\t../shapes/src/lib.rs\n");
    let error = build_in(&package, &manifest, &["big"]).unwrap_err().to_string();
    assert!(error.contains("../shapes/src/lib.rs has changed"), "{error}");
    fs::write(package.path().join("Cargo.toml.orig"), "").unwrap();
    build_in(&package, &manifest, &["big"]).unwrap();
}

#[test]
fn another_abi_or_other_features_are_named() {
    for (manifest, features, cause) in [
        (&*MANIFEST.replace("abi\t1", "abi\t3"), &["big"][..], "version 3 of the kernel ABI"),
        (MANIFEST, &[], r#"need the features ["big"], and [] are on"#),
    ] {
        let error = build(manifest, features).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_stack_must_fit_every_card() {
    let error = RustKernels::package().stack_bytes(1 << 20).try_build().unwrap_err().to_string();
    assert_eq!(error, "`stack_bytes` takes 1024 to 98304, not 1048576");
}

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
