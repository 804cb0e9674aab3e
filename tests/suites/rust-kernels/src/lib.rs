//! The kernels under test, in a package of their own with a `no_std` dependency.

#![no_std]

pub mod conformance;
pub mod device_api;
pub mod language;
pub mod model;
pub mod ordinary;
pub mod sweep;
pub mod together;
pub mod views;
