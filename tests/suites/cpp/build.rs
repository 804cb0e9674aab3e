//! Builds each source for the host, which gives the tests their typed handles.

use simt_build::{CppKernels, Source};

#[path = "src/sources.rs"]
mod sources;

fn main() {
    for source in [sources::conformance(), sources::dialect(), sources::halves(), sources::bare()] {
        CppKernels::from_source(source).targets(["cpu"]).build();
    }
}
