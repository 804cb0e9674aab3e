//! A kernel's descriptor, which says what a new wave finds in its registers. The fields are those
//! of "Kernel Descriptor" and "Initial Kernel Execution State" in LLVM's guide to AMDGPU.

use crate::dispatch::Dispatch;
use crate::memory::BUFFER_IS_SCRATCH;
use crate::space::Global;
use crate::wave::{ACCUMULATORS, EXEC, NULL, TTMP, Wave};
use crate::{Result, Target};

pub(crate) struct Descriptor {
    target: Target,
    entry: u64,
    resources: [u32; 3],
    properties: u32,
    /// The scalar registers that are the same in every wave.
    user_registers: Vec<u32>,
}

/// Which wave of a dispatch to start.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub block: [u32; 3],
    /// The threads of this block, which may be fewer at the grid's edge.
    pub threads: [u32; 3],
    pub wave: usize,
}

fn field(word: u32, first: u32, bits: u32) -> u32 {
    word >> first & ((1 << bits) - 1)
}

impl Descriptor {
    pub fn read(dispatch: &Dispatch, global: &mut Global) -> Result<Self> {
        let (packet, target) = (&dispatch.packet, dispatch.program.target);
        let mut words = [0; 16];
        global.reach(packet.descriptor, 64)?.load(&mut words);
        let entry = packet.descriptor.wrapping_add(u64::from(words[4]) | u64::from(words[5]) << 32);
        let (resources, properties) = ([words[12], words[13], words[11]], words[14]);
        if target.major() < 12 && field(resources[0], 21, 3) & 0b101 != 0b101 {
            return Err("only IEEE mode, with NaN clamped to 0, is modelled".into());
        }

        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        let offered = [
            vec![0, 0, u32::MAX, BUFFER_IS_SCRATCH],
            pair(dispatch.packet_address),
            pair(dispatch.queue_address),
            pair(packet.kernarg),
            pair(dispatch.id),
            // The base of flat scratch memory, which a wave here does not need.
            pair(0),
            vec![packet.private_bytes],
        ];
        let wanted = offered.into_iter().enumerate().filter(|(bit, _)| properties >> bit & 1 != 0);
        let mut user_registers: Vec<_> = wanted.flat_map(|(_, words)| words).collect();
        let mut preloaded = vec![0; field(properties, 16, 7) as usize];
        if !preloaded.is_empty() {
            let address = packet.kernarg + 4 * u64::from(field(properties, 23, 9));
            global.reach(address, 4 * preloaded.len())?.load(&mut preloaded);
        }
        // Hardware that preloads arguments skips the code that loads them for older firmware.
        let entry = if preloaded.is_empty() { entry } else { entry + 256 };
        user_registers.extend(preloaded);
        Ok(Self { target, entry, resources, properties, user_registers })
    }

    pub fn wave_size(&self) -> usize {
        if field(self.properties, 10, 1) == 1 { 32 } else { 64 }
    }

    pub fn vector_registers(&self) -> usize {
        let is_unified = self.target.has_unified_registers();
        let granule = if is_unified || self.wave_size() == 32 { 8 } else { 4 };
        let count = (field(self.resources[0], 0, 6) as usize + 1) * granule;
        let ordinary = (field(self.resources[2], 0, 6) as usize + 1) * 4;
        match self.target {
            _ if is_unified && count > ordinary => ACCUMULATORS + count - ordinary,
            Target(90_008) => ACCUMULATORS + count,
            _ => count,
        }
    }

    /// Sets what the hardware sets, and leaves the other registers as they are.
    pub fn start(&self, wave: &mut Wave, Position { block, threads, wave: index }: Position) {
        let [first, second, _] = self.resources;
        (wave.pc, wave.mode) =
            (self.entry, field(first, 12, 8) | field(first, 21, 1) << 8 | field(first, 23, 1) << 9);
        wave.scalars[NULL..].fill(0);
        wave.scalars[..self.user_registers.len()].copy_from_slice(&self.user_registers);

        let total = threads.iter().product::<u32>() as usize;
        let information =
            u32::from(index == 0) << 31 | (index as u32) << 20 | total.div_ceil(wave.size) as u32;
        if self.target.major() >= 12 {
            let ids = [block[1] | block[2] << 16, (index as u32) << 25, block[0]];
            wave.scalars[TTMP + 7..][..3].copy_from_slice(&ids);
        } else {
            let has_offset = second & 1 != 0 && !self.target.finds_scratch_itself();
            let offered = block.into_iter().chain([information]).enumerate();
            let wanted = offered.filter(|(bit, _)| second >> (7 + bit) & 1 != 0);
            let values = wanted.map(|(_, value)| value).chain(has_offset.then_some(0));
            let registers = &mut wave.scalars[field(second, 1, 5) as usize..];
            registers.iter_mut().zip(values).for_each(|(register, value)| *register = value);
        }

        let lanes = wave.size.min(total - index * wave.size);
        wave.set_scalars(EXEC, 2, u64::MAX >> (64 - lanes));
        let axes = field(second, 11, 2) as usize + 1;
        for lane in 0..lanes {
            let rank = (index * wave.size + lane) as u32;
            let ids =
                [rank % threads[0], rank / threads[0] % threads[1], rank / threads[0] / threads[1]];
            if self.target.packs_thread_ids() {
                wave.vectors[0][lane] = (0..axes).map(|axis| ids[axis] << (10 * axis)).sum();
            } else {
                (0..axes).for_each(|axis| wave.vectors[axis][lane] = ids[axis]);
            }
        }
    }
}
