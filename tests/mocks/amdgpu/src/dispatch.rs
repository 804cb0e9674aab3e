//! Runs a grid: a few blocks at a time, whose waves take turns of random length.

use std::{fmt, thread};

use fastrand::Rng;

use crate::descriptor::{Descriptor, Position};
use crate::machine::{Flow, Frame, Machine};
use crate::space::Global;
use crate::waits::Waits;
use crate::wave::Wave;
use crate::{Card, Program, Result};

/// How many blocks of an ordinary dispatch run at once.
const RESIDENT_BLOCKS: usize = 3;
/// A turn has up to 2 to this power instructions, so a wave may fall far behind the others.
const LONGEST_TURN: u32 = 11;

/// `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Packet {
    /// The packet's type and fences.
    pub header: u32,
    /// The threads of a block.
    pub block: [u16; 3],
    /// The threads of the grid, not its blocks.
    pub grid: [u32; 3],
    /// The scratch memory of each thread.
    pub private_bytes: u32,
    /// Static and dynamic shared memory together.
    pub shared_bytes: u32,
    /// The address of the kernel's descriptor.
    pub descriptor: u64,
    /// The address of its arguments.
    pub kernarg: u64,
    /// A reserved word, and the signal to lower at the end.
    pub completion: [u64; 2],
}

/// One launch of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch<'a> {
    /// The kernel's name, for faults.
    pub kernel: &'a str,
    /// The code object that holds it.
    pub program: &'a Program,
    /// Where that is loaded.
    pub base: u64,
    /// What the runtime asked for.
    pub packet: Packet,
    /// Where the packet lies, since a kernel may read it.
    pub packet_address: u64,
    /// Where its `amd_queue_t` lies.
    pub queue_address: u64,
    /// The packet's number in its queue.
    pub id: u64,
    /// Whether all the blocks must run at once.
    pub cooperative: bool,
    /// Decides the order of the waves, and the garbage that they start with.
    pub seed: u64,
}

/// Why a dispatch stopped, with the kernel, the address and the instruction.
#[derive(Debug)]
pub struct Fault(String);

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Fault {}

#[derive(Default)]
struct Block {
    index: [u32; 3],
    shared: Vec<u8>,
    /// The waves that have not ended, and then those that have, whose registers are used again.
    waves: Vec<Resident>,
    live: usize,
    /// How many barriers every live wave has reached.
    barriers_open: u64,
}

struct Resident {
    wave: Wave,
    index: usize,
    barriers_reached: u64,
    /// The wave can run once this many barriers are open.
    awaited: u64,
    /// The same for the barriers of the whole grid.
    grid_awaited: u64,
}

impl Dispatch<'_> {
    /// Runs every block to its end, or to the first fault.
    pub fn run(&self, card: &dyn Card) -> std::result::Result<(), Fault> {
        let fault = |problem| Fault(format!("kernel `{}`: {problem}", self.kernel));
        let mut global = Global::new(card);
        let descriptor = Descriptor::read(self, &mut global).map_err(fault)?;
        let (rng, frames) = (Rng::with_seed(self.seed), Default::default());
        let (grid_barriers_open, at_grid_barrier) = (0, 0);
        let mut run = Run {
            dispatch: self,
            descriptor,
            global,
            rng,
            frames,
            grid_barriers_open,
            at_grid_barrier,
        };
        run.all_blocks().map_err(fault)
    }

    fn blocks(&self) -> impl Iterator<Item = [u32; 3]> + use<> {
        let Packet { grid, block, .. } = self.packet;
        let [x, y, z] = [0, 1, 2].map(|axis| grid[axis].div_ceil(block[axis].into()));
        (0..z).flat_map(move |z| (0..y).flat_map(move |y| (0..x).map(move |x| [x, y, z])))
    }
}

struct Run<'a> {
    dispatch: &'a Dispatch<'a>,
    descriptor: Descriptor,
    global: Global<'a>,
    rng: Rng,
    frames: [Frame; 2],
    grid_barriers_open: u64,
    /// The waves at the next one.
    at_grid_barrier: u32,
}

impl Run<'_> {
    fn all_blocks(&mut self) -> Result {
        let mut waiting = self.dispatch.blocks();
        let at_once = if self.dispatch.cooperative { usize::MAX } else { RESIDENT_BLOCKS };
        let mut blocks = Vec::new();
        for index in waiting.by_ref().take(at_once) {
            self.start(blocks.push_mut(Block::default()), index);
        }
        while !blocks.is_empty() {
            let chosen = self.rng.usize(..blocks.len());
            match self.ready_wave(&blocks[chosen]) {
                Some(wave) => self.turn(&mut blocks[chosen], wave)?,
                None if blocks.iter().any(|block| self.ready_wave(block).is_some()) => {}
                None => return Err("every wave waits at a barrier that cannot open".into()),
            }
            if blocks[chosen].live == 0 {
                match waiting.next() {
                    Some(index) => self.start(&mut blocks[chosen], index),
                    None => drop(blocks.swap_remove(chosen)),
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, block: &mut Block, index: [u32; 3]) {
        let Packet { grid, block: most, shared_bytes, private_bytes, .. } = self.dispatch.packet;
        let most = most.map(u32::from);
        let threads = [0, 1, 2].map(|axis| most[axis].min(grid[axis] - index[axis] * most[axis]));
        let (size, vectors) = (self.descriptor.wave_size(), self.descriptor.vector_registers());
        block.live = (threads.iter().product::<u32>() as usize).div_ceil(size);
        (block.index, block.barriers_open) = (index, 0);
        block.shared.resize(shared_bytes as usize, 0);
        self.rng.fill(&mut block.shared);
        block.waves.resize_with(block.live, || {
            let wave = Wave::new(size, vectors, private_bytes as usize);
            Resident { wave, index: 0, barriers_reached: 0, awaited: 0, grid_awaited: 0 }
        });
        for (number, resident) in block.waves.iter_mut().enumerate() {
            (resident.index, resident.barriers_reached, resident.awaited) = (number, 0, 0);
            let wave = &mut resident.wave;
            wave.waits = Waits::default();
            // Garbage need not be good, and drawing each word would cost more than a short wave.
            let words = wave.vectors.as_flattened_mut().iter_mut().chain(&mut wave.scalars);
            let step = self.rng.u32(..) | 1;
            words.fold(self.rng.u32(..), |garbage, word| {
                *word = garbage;
                garbage.wrapping_add(step)
            });
            self.rng.fill(&mut wave.scratch);
            self.descriptor.start(wave, Position { block: index, threads, wave: number });
        }
    }

    /// Picks a wave of the block that waits at no barrier.
    fn ready_wave(&mut self, block: &Block) -> Option<usize> {
        let first = self.rng.usize(..block.live);
        (first..block.live).chain(0..first).find(|index| {
            let Resident { awaited, grid_awaited, .. } = block.waves[*index];
            awaited <= block.barriers_open && grid_awaited <= self.grid_barriers_open
        })
    }

    /// Runs one wave of the block for a while.
    fn turn(&mut self, block: &mut Block, chosen: usize) -> Result {
        let resident = &mut block.waves[chosen];

        self.global.refresh();
        let (global, frames) = (&mut self.global, &mut self.frames);
        let mut machine =
            Machine { wave: &mut resident.wave, shared: &mut block.shared, global, frames };
        let mut flow = Flow::Continue;
        for _ in 0..1 << self.rng.u32(..=LONGEST_TURN) {
            let address = machine.wave.pc.wrapping_sub(self.dispatch.base);
            flow = self.dispatch.step(&mut machine, address).map_err(|problem| {
                let place = self.dispatch.describe(address);
                format!("{place}: {problem} (block {:?}, wave {})", block.index, resident.index)
            })?;
            if flow != Flow::Continue {
                break;
            }
        }

        match flow {
            Flow::Continue => return Ok(()),
            Flow::Sleep => thread::yield_now(),
            Flow::Barrier { arrives, waits } => {
                resident.barriers_reached += u64::from(arrives);
                if waits {
                    resident.awaited = resident.barriers_reached;
                }
            }
            Flow::GridBarrier { others } => {
                resident.grid_awaited = self.grid_barriers_open + 1;
                self.at_grid_barrier += 1;
                if self.at_grid_barrier > others {
                    (self.grid_barriers_open, self.at_grid_barrier) = (resident.grid_awaited, 0);
                }
            }
            Flow::End => {
                block.live -= 1;
                block.waves.swap(chosen, block.live);
            }
        }
        let reached = block.waves[..block.live].iter().map(|resident| resident.barriers_reached);
        block.barriers_open = reached.min().unwrap_or(0);
        Ok(())
    }
}

impl Dispatch<'_> {
    #[inline]
    fn step(&self, machine: &mut Machine, address: u64) -> Result<Flow> {
        let line = self.program.line(address).ok_or("there is no instruction")?;
        let instruction = line.instruction(self.program.target)?;
        if instruction.vectors > machine.wave.vectors.len() {
            return Err("the kernel's descriptor asks for fewer registers".into());
        }
        if let Some(after_load) = machine.wave.waits.conflict(&instruction.uses) {
            let mut before = (1..=3).map(|words| after_load - self.base - 4 * words);
            let load = before.find(|address| self.program.line(*address).is_some()).unwrap_or(0);
            return Err(format!(
                "a register is used before the wait for the load {}",
                self.describe(load)
            ));
        }
        machine.wave.pc += line.bytes;
        (instruction.run)(machine)
    }

    fn describe(&self, address: u64) -> String {
        let (function, offset) = self.program.function(address).unwrap_or(("?", 0));
        let text = self.program.line(address).map_or("", |line| &line.text);
        format!("at {address:#x} ({function}+{offset:#x}), `{text}`")
    }
}
