//! A buffer, and beside it the values that it should hold.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use simt::{Gpu, GpuBuffer, GpuSlice, GpuSliceMut, ManagedBuffer, PinnedBuffer};

use crate::AnyResult;

/// A graph keeps the models of its buffers, as it keeps the buffers.
pub type Model = Arc<Mutex<Vec<u32>>>;

pub struct Slot {
    pub memory: Memory,
    pub model: Model,
}

pub enum Memory {
    Device(GpuBuffer<u32>),
    Pinned(PinnedBuffer<u32>),
    Managed(ManagedBuffer<u32>),
}

pub fn values(rng: &mut Rng, len: usize) -> Vec<u32> {
    let first = rng.u32(..);
    (0..len as u32).map(|index| first.wrapping_add(index)).collect()
}

impl Slot {
    pub fn new(gpu: &Gpu, rng: &mut Rng, len: usize) -> AnyResult<Self> {
        let zeroed = rng.bool();
        let model = if zeroed { vec![0; len] } else { values(rng, len) };
        let memory = match (rng.u8(..16), zeroed) {
            (0, _) if gpu.properties().managed_memory => {
                Memory::Managed(gpu.managed_from_slice(&model)?)
            }
            (..4, true) => Memory::Pinned(gpu.pinned_zeroed(len)?),
            (..4, false) => Memory::Pinned(gpu.pinned_from_slice(&model)?),
            (_, true) => Memory::Device(gpu.zeroed(len)?),
            (_, false) => Memory::Device(gpu.buffer_from_slice(&model)?),
        };
        Ok(Self { memory, model: Arc::new(Mutex::new(model)) })
    }

    /// The halves of one allocation, which two threads can write at once.
    pub fn halves(gpu: &Gpu, len: usize) -> AnyResult<[Self; 2]> {
        let whole = gpu.zeroed(2 * len)?;
        Ok([whole.owned_slice(..len)?, whole.owned_slice(len..)?].map(|half| Self {
            memory: Memory::Device(half),
            model: Arc::new(Mutex::new(vec![0; len])),
        }))
    }

    pub fn view(&self, range: Range<usize>) -> simt::Result<GpuSlice<'_, u32>> {
        match &self.memory {
            Memory::Device(buffer) => buffer.slice(range),
            Memory::Pinned(buffer) => buffer.slice(range),
            Memory::Managed(buffer) => buffer.slice(range),
        }
    }

    pub fn view_mut(&mut self, range: Range<usize>) -> simt::Result<GpuSliceMut<'_, u32>> {
        match &mut self.memory {
            Memory::Device(buffer) => buffer.slice_mut(range),
            Memory::Pinned(buffer) => buffer.slice_mut(range),
            Memory::Managed(buffer) => buffer.slice_mut(range),
        }
    }

    /// Writes from the host: by a copy, or if `directly` and the memory allows, through a guard.
    pub fn write(&mut self, range: Range<usize>, values: &[u32], directly: bool) -> AnyResult {
        self.model.lock().unwrap()[range.clone()].copy_from_slice(values);
        match (&mut self.memory, directly) {
            (Memory::Pinned(buffer), true) => buffer.write()?[range].copy_from_slice(values),
            (Memory::Managed(buffer), true) => buffer.write()?[range].copy_from_slice(values),
            _ => self.view_mut(range)?.upload(values)?,
        }
        Ok(())
    }

    /// Reads it all from the host, in the same two ways, and compares it with the model.
    pub fn check(&self, directly: bool) -> AnyResult {
        let expected = self.model.lock().unwrap().clone();
        let found = match (&self.memory, directly) {
            (Memory::Pinned(buffer), true) => buffer.read()?.to_vec(),
            (Memory::Managed(buffer), true) => buffer.read()?.to_vec(),
            _ => self.view(0..expected.len())?.to_vec()?,
        };
        if found == expected {
            return Ok(());
        }
        let at = found.iter().zip(&expected).take_while(|(a, b)| a == b).count();
        Err(format!("element {at} is {:#x}, and the model has {:#x}", found[at], expected[at])
            .into())
    }
}
