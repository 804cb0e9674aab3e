//! Modules' global variables. Every handle to one shares one record, as a buffer's views do.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Allocation, Region};
use crate::Result;
use crate::driver::Address;
use crate::kernel::Module;

/// How many variables are remembered after their last handle has gone.
const MAX_DROPPED: usize = 1024;

/// The variables of one device that have had a handle, by address.
#[derive(Default)]
pub(crate) struct Globals(Mutex<BTreeMap<usize, Weak<Allocation>>>);

impl Region {
    /// The variable that a module has at this address.
    pub(crate) fn global(module: &Arc<Module>, address: Address, bytes: usize) -> Result<Self> {
        let device = module.device();
        let mut known = device.globals.0.lock();
        if let Some(allocation) = known.get(&address.0).and_then(Weak::upgrade) {
            return Ok(Self::whole(allocation, bytes));
        }
        let dropped: Vec<_> =
            known.iter().filter(|(_, weak)| weak.strong_count() == 0).map(|(&at, _)| at).collect();
        if known.contains_key(&address.0) || dropped.len() >= MAX_DROPPED {
            // A record went with its last handle, and the work that it knew of may be pending.
            device.streams.sync_known()?;
            dropped.iter().for_each(|at| drop(known.remove(at)));
        }
        let allocation = Arc::new(Allocation::global(module, address, bytes));
        known.insert(address.0, Arc::downgrade(&allocation));
        Ok(Self::whole(allocation, bytes))
    }
}
