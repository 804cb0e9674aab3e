//! Modules' global variables. Every handle to one shares one record, as a buffer's views do. That
//! holds across modules and devices too, since on the CPU linked code has one copy of its variables.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Block;
use crate::ComputeApi;
use crate::driver::Address;

/// The variables that have been looked up. The modules that have them keep them alive.
static KNOWN: Mutex<Vec<(ComputeApi, Address, Weak<Block>)>> = Mutex::new(Vec::new());

impl Block {
    /// The variable at this address.
    pub fn global(api: ComputeApi, address: Address, bytes: usize) -> Arc<Self> {
        let mut known = KNOWN.lock();
        known.retain(|(.., block)| block.strong_count() > 0);
        let mut there = known.iter().filter(|entry| (entry.0, entry.1) == (api, address));
        there.find_map(|(.., block)| block.upgrade()).unwrap_or_else(|| {
            let block = Self::foreign(address, bytes);
            known.push((api, address, Arc::downgrade(&block)));
            block
        })
    }
}
