//! Modules' global variables. Every handle to one shares one record, as a buffer's views do. That
//! holds across modules and devices too, since on the CPU linked code has one copy of its variables.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::PoolEntry;
use crate::ComputeApi;
use crate::driver::Address;

/// The variables that have been looked up. The modules that have them keep them alive.
static KNOWN: Mutex<Vec<(ComputeApi, Address, Weak<PoolEntry>)>> = Mutex::new(Vec::new());

impl PoolEntry {
    /// Returns the variable at this address.
    pub fn global(api: ComputeApi, address: Address, bytes: usize) -> Arc<Self> {
        let mut known = KNOWN.lock();
        known.retain(|(.., entry)| entry.strong_count() > 0);
        let mut there = known.iter().filter(|entry| (entry.0, entry.1) == (api, address));
        there.find_map(|(.., entry)| entry.upgrade()).unwrap_or_else(|| {
            let entry = Self::foreign(address, bytes);
            known.push((api, address, Arc::downgrade(&entry)));
            entry
        })
    }
}
