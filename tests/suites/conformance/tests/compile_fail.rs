//! Misuse that must not compile, and what the compiler says about it. `TRYBUILD=overwrite` records
//! that anew.

use simt::{GpuBuffer, Kernel, LaunchParams, launch};

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/*.rs");
}

#[expect(dead_code, reason = "it only has to compile")]
unsafe fn bare_literals(scale: Kernel<(f32, *mut f32)>, mut x: GpuBuffer<f32>) -> simt::Result<()> {
    // SAFETY: nothing calls this.
    unsafe {
        scale.launch(LaunchParams::new(1, 1), (2.0, &mut x))?;
        launch!(scale, 1, (8, 8), 0, None, 2.0, None)
    }
}
