//! What differs between processors.

/// A processor, as 10000·major + 100·minor + stepping: gfx90a is 90010.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target(pub u32);

impl Target {
    pub(crate) fn major(self) -> u32 {
        self.0 / 10_000
    }

    /// Whether vector and accumulation registers share one file, as from gfx90a in CDNA.
    pub(crate) fn has_unified_registers(self) -> bool {
        self.0 == 90_010 || self.is_cdna3_or_later()
    }

    /// Whether a thread's three indices all arrive in `v0`.
    pub(crate) fn packs_thread_ids(self) -> bool {
        self.has_unified_registers() || self.major() >= 11
    }

    /// Whether the hardware finds a wave's scratch memory, with no offset in a register.
    pub(crate) fn finds_scratch_itself(self) -> bool {
        self.is_cdna3_or_later() || self.major() >= 11
    }

    fn is_cdna3_or_later(self) -> bool {
        (90_400..100_000).contains(&self.0)
    }
}
