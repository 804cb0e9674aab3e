//! What simt's test suites share: the tools that `scripts/tools` installs, the workspace's mocks
//! and programs, and child processes with a time limit.

#![forbid(unsafe_code)]

mod artifact;
mod child;
mod rocm;
pub mod sweep;
mod tool;

pub use artifact::{binary, cdylib, example, mock_nccl, test_binary, workspace_root};
pub use child::{Finished, is_child, run, this_test};
pub use rocm::Rocm;
pub use tool::{Tool, skip};
