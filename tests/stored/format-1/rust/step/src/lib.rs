#![no_std]

pub const STEP: u32 = 4;
