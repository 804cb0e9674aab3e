//! Compiles kernels from a build script, into a `Bundle` that the program embeds.

mod rust;
