//! Loads, stores and atomic operations.

mod access;
mod addressing;
mod atomic;

use std::sync::atomic::{Ordering, fence};

use self::access::Access;
pub(crate) use self::addressing::BUFFER_IS_SCRATCH;
use crate::Target;
use crate::machine::{Decoded, Flow, action};
use crate::syntax::Syntax;
use crate::waits::Counter;

/// These choose how caches are used, and there are none.
const CACHE_POLICIES: [&str; 9] = ["glc", "slc", "dlc", "scc", "sc0", "sc1", "nt", "scope", "th"];

/// Whether the first operand is filled by a load, rather than read.
pub(crate) fn returns_data(syntax: &Syntax) -> bool {
    let (name, operands) = (syntax.name, syntax.operands.len());
    match name.split('_').next() {
        Some("flat") if name.contains("atomic") => operands == 3,
        Some("global") if name.contains("atomic") => operands == 4,
        Some("ds") if name.contains("permute") || name.contains("swizzle") => true,
        Some("v") => false,
        _ => ["_load_", "_read", "_rtn_"].iter().any(|verb| name.contains(verb)),
    }
}

pub(crate) fn decode(syntax: &mut Syntax, target: Target) -> Decoded {
    let Some((family, verb)) = syntax.name.split_once('_') else { return Ok(None) };
    let decoded = match (family, verb.split('_').next().unwrap_or_default()) {
        ("s", "load") => scalar_load(syntax),
        ("s", "dcache") | ("buffer", "gl0" | "gl1") | ("global", "wb") => flush(None),
        ("buffer", "inv" | "invl2" | "wbinvl1" | "wbl2") | ("global", "inv" | "wbinv") => {
            flush(Some(Counter::Vector))
        }
        // It prepares the barrier of a whole grid, which here each dispatch has to itself.
        ("ds", _) if verb == "gws_init" && syntax.flag("gds") => flush(Some(Counter::Shared)),
        ("ds", _) if verb == "gws_barrier" && syntax.flag("gds") => grid_barrier(syntax),
        ("ds" | "flat" | "global" | "scratch" | "buffer", _) => {
            match Access::decode(syntax, target)? {
                Some(access) => action(move |machine| access.run(machine)),
                None => Ok(None),
            }
        }
        _ => return Ok(None),
    };
    syntax.modifiers.retain(|(key, _)| !CACHE_POLICIES.contains(key));
    decoded
}

fn grid_barrier(syntax: &Syntax) -> Decoded {
    let count = syntax.operand(0)?.kind;
    Ok(Some(Box::new(move |machine| {
        let first_lane = machine.wave.exec().trailing_zeros() as usize % machine.wave.size;
        machine.wave.waits.issue(Counter::Shared, None, 0);
        Ok(Flow::GridBarrier { others: machine.wave.read(count, first_lane) as u32 })
    })))
}

fn flush(counter: Option<Counter>) -> Decoded {
    action(move |machine| {
        fence(Ordering::SeqCst);
        counter.inspect(|counter| machine.wave.waits.issue(*counter, None, 0));
        Ok(())
    })
}

/// What one lane moves.
#[derive(Clone, Copy)]
struct Width {
    bytes: usize,
    signed: bool,
    /// The half of a register that a `d16` instruction uses.
    half: Option<u32>,
}

impl Width {
    fn of(name: &str) -> Option<Self> {
        let has = |wanted: &str| name.split('_').any(|word| word == wanted);
        let (bytes, signed) = name.split('_').find_map(|word| match word {
            "byte" | "ubyte" | "u8" => Some((1, false)),
            "sbyte" | "i8" => Some((1, true)),
            "short" | "ushort" | "u16" => Some((2, false)),
            "sshort" | "i16" => Some((2, true)),
            "dword" => Some((4, false)),
            _ => match word.strip_prefix("dwordx") {
                Some(words) => Some((4 * words.parse::<usize>().ok()?, false)),
                None => Some((word.strip_prefix('b')?.parse::<usize>().ok()? / 8, false)),
            },
        })?;
        let is_plain = !has("addtid") && !has("lds") && !has("tr");
        is_plain.then_some(Self { bytes, signed, half: has("d16").then_some(has("hi").into()) })
    }

    fn words(self) -> usize {
        self.bytes.div_ceil(4)
    }

    /// A register's value after a load of `word`.
    #[inline]
    fn extend(self, word: u32, old: u32) -> u32 {
        let unused = 32 - 8 * self.bytes.min(4);
        let word = if self.signed { ((word as i32) << unused >> unused) as u32 } else { word };
        match self.half {
            None => word,
            Some(half) => old & !(0xffff << (16 * half)) | (word & 0xffff) << (16 * half),
        }
    }
}

fn scalar_load(syntax: &mut Syntax) -> Decoded {
    let Some(width) = Width::of(syntax.name) else { return Ok(None) };
    let (first, base, loaded) = (syntax.scalar(0)?, syntax.scalar(1)?, syntax.operand(0)?.kind);
    let (distance, offset) = (syntax.operand(2)?.kind, syntax.number("offset").unwrap_or(0));
    action(move |machine| {
        let wave = &mut *machine.wave;
        let address = wave.scalar_pair(base).wrapping_add(wave.read(distance, 0));
        // The hardware ignores the bits of the address that would misalign it.
        let address = address.wrapping_add_signed(offset) & !(width.bytes.min(4) as u64 - 1);
        let words = &mut wave.scalars[first..][..width.words()];
        machine.global.reach(address, width.bytes)?.load(words);
        words[0] = width.extend(words[0], 0);
        wave.waits.issue(Counter::Scalar, Some(loaded), wave.pc);
        Ok(())
    })
}
