//! How each family of memory instructions forms its lanes' addresses.

use crate::Result;
use crate::space::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::syntax::Kind;
use crate::wave::{Lanes, Wave};

/// In the last word of a buffer's descriptor, the bit that gives each lane memory of its own.
pub(crate) const BUFFER_IS_SCRATCH: u32 = 1 << 23;

/// The operands of an address. Those that an instruction leaves out are [`Kind::Off`].
#[derive(Clone, Copy)]
pub(super) enum Addressing {
    Flat(Kind),
    Global(Kind, Kind),
    Scratch(Kind, Kind),
    Shared(Kind),
    Buffer { lane_offset: Kind, descriptor: usize, wave_offset: Kind },
}

impl Addressing {
    /// Each lane's flat address.
    pub fn addresses(self, wave: &Wave, offset: i64, addresses: &mut Lanes<u64>) -> Result {
        let (vector, base, aperture) = match self {
            Self::Flat(address) => (address, 0, 0),
            Self::Global(vector, scalar) => (vector, wave.read(scalar, 0), 0),
            Self::Scratch(vector, scalar) => (vector, wave.read(scalar, 0), PRIVATE_APERTURE),
            Self::Shared(address) => (address, 0, SHARED_APERTURE),
            Self::Buffer { lane_offset, descriptor, wave_offset } => {
                if wave.scalars[descriptor + 3] & BUFFER_IS_SCRATCH == 0 {
                    return Err("the only buffer that is modelled is scratch memory".into());
                }
                // The stack pointer counts the bytes of all the lanes together.
                let stack = wave.scalar_pair(descriptor) + wave.read(wave_offset, 0);
                (lane_offset, stack / wave.size as u64, PRIVATE_APERTURE)
            }
        };
        let base = base.wrapping_add_signed(offset);
        // An address within an aperture has 32 bits, and wraps around.
        let mask = if aperture == 0 { u64::MAX } else { u32::MAX.into() };
        let addresses = &mut addresses[..wave.size];
        wave.read_lanes(vector, addresses);
        addresses.iter_mut().for_each(|it| *it = it.wrapping_add(base) & mask | aperture);
        Ok(())
    }
}
