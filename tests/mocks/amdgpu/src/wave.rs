//! The state of one wave.

use std::iter;

use crate::syntax::Kind;
use crate::waits::Waits;

// The special scalar registers follow the numbered ones.
pub(crate) const VCC: usize = 106;
pub(crate) const TTMP: usize = 108;
pub(crate) const M0: usize = 124;
pub(crate) const EXEC: usize = 126;
pub(crate) const FLAT_SCRATCH: usize = 128;
pub(crate) const NULL: usize = 130;
pub(crate) const SCALARS: usize = 132;

/// The index of `a0` among the vector registers.
pub(crate) const ACCUMULATORS: usize = 256;

/// One value for each lane. A wave of 32 uses the first half.
pub(crate) type Lanes<T = u32> = [T; 64];

pub(crate) struct Wave {
    pub size: usize,
    /// The card's address of the next instruction.
    pub pc: u64,
    pub scalars: [u32; SCALARS],
    pub vectors: Vec<Lanes>,
    pub scc: bool,
    /// The `MODE` register: rounding in bits 0 to 3, and denormals in bits 4 to 7.
    pub mode: u32,
    /// After `s_set_gpr_idx_on`, what a move adds to the numbers of its source and destination.
    pub register_offsets: Option<[usize; 2]>,
    /// Each lane's scratch memory, one after another.
    pub scratch: Vec<u8>,
    pub waits: Waits,
}

impl Wave {
    pub fn new(size: usize, vectors: usize, scratch_bytes: usize) -> Self {
        Self {
            size,
            pc: 0,
            scalars: [0; SCALARS],
            vectors: vec![[0; 64]; vectors],
            scc: false,
            mode: 0,
            register_offsets: None,
            scratch: vec![0; scratch_bytes * size],
            waits: Waits::default(),
        }
    }

    pub fn scalar_pair(&self, first: usize) -> u64 {
        u64::from(self.scalars[first]) | u64::from(self.scalars[first + 1]) << 32
    }

    /// Writes the low `count` words of `value`.
    pub fn set_scalars(&mut self, first: usize, count: usize, value: u64) {
        if first != NULL {
            self.scalars[first] = value as u32;
            if count == 2 {
                self.scalars[first + 1] = (value >> 32) as u32;
            }
        }
    }

    /// The bit for each lane that starts at a scalar register.
    pub fn lane_mask(&self, first: usize) -> u64 {
        self.scalar_pair(first) & u64::MAX >> (64 - self.size)
    }

    pub fn set_lane_mask(&mut self, first: usize, mask: u64) {
        self.set_scalars(first, self.size / 32, mask);
    }

    pub fn exec(&self) -> u64 {
        self.lane_mask(EXEC)
    }

    /// An integer operand's value in one lane, from its first two registers at most.
    #[inline]
    pub fn read(&self, operand: Kind, lane: usize) -> u64 {
        match operand {
            Kind::Scalar { first, count: 1 } => self.scalars[first].into(),
            Kind::Scalar { first, .. } => self.scalar_pair(first),
            Kind::Vector { first, count: 1, .. } => self.vectors[first][lane].into(),
            Kind::Vector { first, .. } => {
                let [low, high] = [first, first + 1].map(|at| u64::from(self.vectors[at][lane]));
                low | high << 32
            }
            Kind::Integer(value) | Kind::Literal(value) => value as u64,
            Kind::Float(value) => (value as f32).to_bits().into(),
            Kind::Off => 0,
        }
    }

    /// As [`Wave::read`], for as many lanes as there are values.
    #[inline]
    pub fn read_lanes(&self, operand: Kind, values: &mut [u64]) {
        match operand {
            Kind::Vector { first, count: 1, .. } => {
                values
                    .iter_mut()
                    .zip(&self.vectors[first])
                    .for_each(|(to, word)| *to = (*word).into());
            }
            Kind::Vector { first, .. } => {
                let words = self.vectors[first].iter().zip(&self.vectors[first + 1]);
                for (to, (low, high)) in values.iter_mut().zip(words) {
                    *to = u64::from(*low) | u64::from(*high) << 32;
                }
            }
            _ => values.fill(self.read(operand, 0)),
        }
    }

    /// Writes the active lanes of a vector register.
    pub fn set_vector(&mut self, register: usize, values: &Lanes) {
        for lane in lanes_of(self.exec()) {
            self.vectors[register][lane] = values[lane];
        }
    }
}

/// The lanes whose bits are set, in order.
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(lane)
    })
}

pub(crate) fn has_lane(mask: u64, lane: usize) -> bool {
    mask >> lane & 1 != 0
}
