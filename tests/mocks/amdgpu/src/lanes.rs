//! The instructions that move values between lanes, and DPP, which lets any operation do so.

use std::array;

use crate::machine::{Decoded, action};
use crate::syntax::{Syntax, integer};
use crate::waits::Counter;
use crate::wave::{Lanes, has_lane, lanes_of};
use crate::{Result, Target};

pub(crate) fn decode(syntax: &mut Syntax, target: Target) -> Decoded {
    match syntax.name {
        "v_readlane_b32" | "v_readfirstlane_b32" => {
            let (destination, source) = (syntax.scalar(0)?, syntax.vector(1)?);
            let chosen = syntax.operands.get(2).map(|lane| lane.kind);
            action(move |machine| {
                let wave = &mut *machine.wave;
                let first = wave.exec().trailing_zeros().into();
                let lane = chosen.map_or(first, |lane| wave.read(lane, 0)) as usize % wave.size;
                wave.set_scalars(destination, 1, wave.vectors[source][lane].into());
                Ok(())
            })
        }
        "v_writelane_b32" => {
            let (destination, value, lane) =
                (syntax.vector(0)?, syntax.operand(1)?.kind, syntax.operand(2)?.kind);
            action(move |machine| {
                let wave = &mut *machine.wave;
                let lane = wave.read(lane, 0) as usize % wave.size;
                wave.vectors[destination][lane] = wave.read(value, 0) as u32;
                Ok(())
            })
        }
        "v_permlane64_b32" => {
            let (destination, source) = (syntax.vector(0)?, syntax.vector(1)?);
            action(move |machine| {
                let wave = &mut *machine.wave;
                if wave.size == 64 {
                    let swapped = array::from_fn(|lane| wave.vectors[source][lane ^ 32]);
                    wave.set_vector(destination, &swapped);
                }
                Ok(())
            })
        }
        "v_permlane16_b32" | "v_permlanex16_b32" => permute_rows(syntax),
        "v_permlane16_var_b32" | "v_permlanex16_var_b32" => permute_rows(syntax),
        "ds_bpermute_b32" | "ds_permute_b32" => permute(syntax, target),
        "ds_swizzle_b32" => swizzle(syntax),
        _ => Ok(None),
    }
}

/// Each lane reads a lane of its own row of 16, or of the row beside it.
fn permute_rows(syntax: &mut Syntax) -> Decoded {
    let (destination, source) = (syntax.vector(0)?, syntax.vector(1)?);
    let selectors: Vec<_> = syntax.operands[2..].iter().map(|operand| operand.kind).collect();
    let other_row = if syntax.name.contains('x') { 16 } else { 0 };
    let options = syntax.list("op_sel").unwrap_or(vec![0, 0]);
    let (reads_inactive, zeroes) = (options[0] != 0, options[1] != 0);
    action(move |machine| {
        let wave = &mut *machine.wave;
        let mut values = wave.vectors[destination];
        for lane in lanes_of(wave.exec()) {
            let selector = match selectors[..] {
                [low, high] => wave.read([low, high][lane / 8 % 2], 0) >> (lane % 8 * 4),
                _ => wave.read(selectors[0], lane),
            };
            let from = (lane & !15 ^ other_row) + selector as usize % 16;
            if reads_inactive || has_lane(wave.exec(), from) {
                values[lane] = wave.vectors[source][from];
            } else if zeroes {
                values[lane] = 0;
            }
        }
        wave.set_vector(destination, &values);
        Ok(())
    })
}

fn permute(syntax: &mut Syntax, target: Target) -> Decoded {
    let [destination, address, source] = [syntax.vector(0)?, syntax.vector(1)?, syntax.vector(2)?];
    let (offset, loaded) = (syntax.number("offset").unwrap_or(0) as u32, syntax.operand(0)?.kind);
    let pulls = syntax.name == "ds_bpermute_b32";
    action(move |machine| {
        let wave = &mut *machine.wave;
        // On gfx10 and gfx11, a wave of 64 permutes as two halves.
        let group = if matches!(target.major(), 10 | 11) { 32 } else { wave.size };
        let mut values = [0; 64];
        for lane in lanes_of(wave.exec()) {
            let named = wave.vectors[address][lane].wrapping_add(offset) as usize / 4;
            let other = lane / group * group + named % group;
            if !pulls {
                values[other] = wave.vectors[source][lane];
            } else if has_lane(wave.exec(), other) {
                values[lane] = wave.vectors[source][other];
            }
        }
        wave.set_vector(destination, &values);
        wave.waits.issue(Counter::Shared, Some(loaded), wave.pc);
        Ok(())
    })
}

fn swizzle(syntax: &mut Syntax) -> Decoded {
    let (destination, source) = (syntax.vector(0)?, syntax.vector(1)?);
    let loaded = syntax.operand(0)?.kind;
    let pattern = syntax.take("offset").unwrap_or("swizzle(BROADCAST,32,0");
    let sources = swizzle_sources(pattern).ok_or("the swizzle is unknown")?;
    action(move |machine| {
        let wave = &mut *machine.wave;
        let read = |from| if has_lane(wave.exec(), from) { wave.vectors[source][from] } else { 0 };
        wave.set_vector(destination, &sources.map(read));
        wave.waits.issue(Counter::Shared, Some(loaded), wave.pc);
        Ok(())
    })
}

fn swizzle_sources(pattern: &str) -> Option<Lanes<usize>> {
    let (mode, rest) = pattern.strip_prefix("swizzle(")?.split_once(',')?;
    let numbers: Vec<_> = rest.split(',').filter_map(integer).map(|n| n as usize).collect();
    let (keep, flip) = match (mode, &numbers[..]) {
        ("QUAD_PERM", [_, _, _, _]) => {
            return Some(array::from_fn(|lane| lane & !3 | numbers[lane % 4]));
        }
        ("SWAP", &[size]) => (31, size),
        ("REVERSE", &[size]) => (31, size - 1),
        ("BROADCAST", &[size, lane]) => (32 - size, lane),
        // Each bit of the lane is set to 0 or 1, preserved, or inverted.
        ("BITMASK_PERM", _) => {
            let bits = |letters: [char; 2]| {
                let found = rest.trim_matches('"').chars().map(|bit| letters.contains(&bit));
                found.fold(0, |mask, bit| mask << 1 | usize::from(bit))
            };
            (bits(['p', 'i']), bits(['1', 'i']))
        }
        _ => return None,
    };
    Some(array::from_fn(|lane| lane & (32 | keep) ^ flip))
}

/// Where each lane of an operation takes its first source from.
pub(crate) struct Dpp {
    sources: Lanes<Option<usize>>,
    /// The lanes that the masks of rows and banks let write.
    writers: u64,
    reads_inactive: bool,
    /// Whether a lane with no source reads 0, rather than leaving its destination alone.
    zeroes: bool,
}

impl Dpp {
    pub fn decode(syntax: &mut Syntax) -> Result<Self> {
        let [rows, banks] = ["row_mask", "bank_mask"].map(|key| syntax.number(key).unwrap_or(15));
        let writes = |lane: &usize| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 != 0;
        let writers = (0..64).filter(writes).fold(0, |mask, lane| mask | 1 << lane);
        let (reads_inactive, zeroes) = (syntax.flag("fi"), syntax.flag("bound_ctrl"));
        let is_dpp8 = syntax.modifiers.iter().any(|(key, _)| *key == "dpp8");
        let sources = Self::sources(syntax).ok_or("the DPP control is unknown")?;
        Ok(Self { sources, writers, reads_inactive, zeroes: zeroes || is_dpp8 })
    }

    fn sources(syntax: &mut Syntax) -> Option<Lanes<Option<usize>>> {
        if let Some(picks) = syntax.list("quad_perm").or_else(|| syntax.list("dpp8")) {
            let group = picks.len();
            return Some(array::from_fn(|l| Some(l / group * group + picks[l % group] as usize)));
        }
        let is_control = |key: &&str| key.starts_with("row_") || key.starts_with("wave_");
        let control = syntax.modifiers.iter().map(|(key, _)| *key).find(is_control)?;
        let source: fn(usize, usize) -> Option<usize> = match control {
            "row_shl" => |lane, n| (lane % 16 + n < 16).then_some(lane + n),
            "row_shr" => |lane, n| (lane % 16 >= n).then(|| lane - n),
            "row_ror" => |lane, n| Some(lane & !15 | ((lane + 16 - n) % 16)),
            "row_mirror" => |lane, _| Some(lane ^ 15),
            "row_half_mirror" => |lane, _| Some(lane ^ 7),
            "row_share" | "row_newbcast" => |lane, n| Some(lane & !15 | n),
            "row_xmask" => |lane, n| Some(lane ^ n),
            "row_bcast" => |lane, n| (lane & !n).checked_sub(1),
            "wave_shl" => |lane, _| (lane < 63).then_some(lane + 1),
            "wave_shr" => |lane, _| lane.checked_sub(1),
            "wave_rol" => |lane, _| Some((lane + 1) % 64),
            "wave_ror" => |lane, _| Some((lane + 63) % 64),
            _ => return None,
        };
        let amount = syntax.number(control).unwrap_or(0) as usize;
        Some(array::from_fn(|lane| source(lane, amount)))
    }

    /// Moves `values` between lanes, and returns the lanes that write a result.
    pub fn apply(&self, values: &mut Lanes<u64>, exec: u64) -> u64 {
        let (before, mut writers) = (*values, exec & self.writers);
        for lane in lanes_of(writers) {
            match self.sources[lane].filter(|from| self.reads_inactive || has_lane(exec, *from)) {
                Some(from) => values[lane] = before[from],
                None if self.zeroes => values[lane] = 0,
                None => writers &= !(1 << lane),
            }
        }
        writers
    }
}
