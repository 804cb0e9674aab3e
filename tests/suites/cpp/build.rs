//! Builds each source for the host. That gives the tests their typed handles, and gives the mock of
//! AMD's kernel driver a twin to run for each kernel that hiprtc compiles.

use simt_build::{CppKernels, Source};

#[path = "src/sources.rs"]
mod sources;

fn main() {
    for source in [sources::conformance(), sources::dialect(), sources::halves(), sources::bare()] {
        CppKernels::from_source(source).targets(["cpu"]).build();
    }
}
