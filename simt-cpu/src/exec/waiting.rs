//! The rules for when a block's waiting threads may go on, and the report for when none may.

use std::ffi::CStr;
use std::ptr;

use simt_abi::host::{Claim, Site, Votes, WarpValues};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Ended,
    Barrier { vote: bool },
    Exchange { mask: u64, value: u64, claim: Claim },
    Pause,
}

/// A thread that is not running. Unless it has ended, its site is one that a kernel passed.
#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub rank: u32,
    pub site: Site,
    pub wait: Wait,
}

impl Waiter {
    pub const ENDED: Self = Self { rank: 0, site: Site::caller(), wait: Wait::Ended };

    fn is_live(&self) -> bool {
        !matches!(self.wait, Wait::Ended)
    }

    fn mask(&self) -> Option<u64> {
        if let Wait::Exchange { mask, .. } = self.wait { Some(mask) } else { None }
    }

    /// Returns the thread's claim, if it waits at an exchange with no mask.
    fn claim(&self) -> Option<Claim> {
        if let Wait::Exchange { mask: 0, claim, .. } = self.wait { Some(claim) } else { None }
    }

    #[inline]
    fn is_at(&self, site: Site) -> bool {
        let Site { file, line } = self.site;
        // SAFETY: a site's file name ends with a NUL, and its kernel is still loaded.
        let same_name = || unsafe { CStr::from_ptr(file) == CStr::from_ptr(site.file) };
        line == site.line && (ptr::eq(file, site.file) || same_name())
    }
}

/// Formats a site as `file:line`.
///
/// # Safety
///
/// The site's kernel must still be loaded.
pub unsafe fn place(site: Site) -> String {
    // SAFETY: the file's name ends with a NUL, and lives as long as the kernel.
    format!("{}:{}", unsafe { CStr::from_ptr(site.file) }.to_string_lossy(), site.line)
}

/// Returns the positions of the bits that are set.
pub fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

fn lanes_where(warp: &[Waiter], test: impl Fn(&Waiter) -> bool) -> u64 {
    warp.iter().enumerate().fold(0, |set, (lane, waiter)| set | u64::from(test(waiter)) << lane)
}

/// Finds lanes of `warp` whose exchange is complete, and leaves what they offered in `values`.
pub fn complete_exchange(warp: &[Waiter], values: &mut WarpValues) -> Option<u64> {
    let lanes = masked_group(warp).or_else(|| converged_group(warp))?;
    (values.lanes, values.ballot) = (lanes, 0);
    for lane in bits(lanes) {
        if let Wait::Exchange { value, .. } = warp[lane].wait {
            values.values[lane] = value;
            values.ballot |= u64::from(value != 0) << lane;
        }
    }
    Some(lanes)
}

/// Returns the lanes that passed one mask, once each live lane of that mask is among them.
fn masked_group(warp: &[Waiter]) -> Option<u64> {
    let live = lanes_where(warp, Waiter::is_live);
    let mut seen = 0;
    for (lane, waiter) in warp.iter().enumerate() {
        let Some(mask @ 1..) = waiter.mask().filter(|_| seen >> lane & 1 == 0) else { continue };
        let group = lanes_where(warp, |other| other.mask() == Some(mask));
        if mask & live & !group == 0 {
            return Some(group);
        }
        seen |= group;
    }
    None
}

/// Returns the lanes without a mask that seem furthest behind. As on a GPU, lanes that left a
/// branch or a loop wait for those still in it, spinning ones included. The claim ranks before the
/// line number, since a function's lines may lie above those of a branch that runs before the call.
fn converged_group(warp: &[Waiter]) -> Option<u64> {
    if warp.iter().any(|waiter| waiter.wait == Wait::Pause) {
        return None;
    }
    let unmasked = warp.iter().filter_map(|waiter| Some((waiter.claim()?, waiter.site)));
    let (claim, site) = unmasked.min_by_key(|&(claim, site)| (claim, site.line))?;
    Some(lanes_where(warp, |waiter| waiter.claim() == Some(claim) && waiter.is_at(site)))
}

/// Returns the votes, if all live threads of the block are at one barrier.
pub fn complete_barrier(block: &[Waiter]) -> Option<Votes> {
    let site = block.iter().find(|waiter| waiter.is_live())?.site;
    let mut votes = Votes::default();
    for waiter in block {
        match waiter.wait {
            Wait::Ended => {}
            Wait::Barrier { vote } if waiter.is_at(site) => {
                votes.yes += u32::from(vote);
                votes.no += u32::from(!vote);
            }
            _ => return None,
        }
    }
    Some(votes)
}

/// Says where the threads of a block are when none of them can go on.
pub fn describe_deadlock(block: &[Waiter]) -> String {
    const MAX_PLACES: usize = 4;
    let mut groups: Vec<(&Waiter, usize)> = Vec::new();
    for waiter in block.iter().filter(|waiter| waiter.is_live()) {
        let is_alike = |other: &Waiter| other.mask() == waiter.mask() && other.is_at(waiter.site);
        match groups.iter_mut().find(|(other, _)| is_alike(other)) {
            Some((_, count)) => *count += 1,
            None => groups.push((waiter, 1)),
        }
    }
    let describe = |&(first, count): &(&Waiter, usize)| {
        let who = match count {
            1 => format!("thread {} waits", first.rank),
            _ => format!("thread {} and {} more wait", first.rank, count - 1),
        };
        // SAFETY: the kernel is still running.
        let place = unsafe { place(first.site) };
        match first.mask() {
            Some(mask) => format!("{who} at {place} for the lanes {mask:#x}"),
            None => format!("{who} at the barrier at {place}"),
        }
    };
    let mut places: Vec<_> = groups.iter().take(MAX_PLACES).map(describe).collect();
    if groups.len() > MAX_PLACES {
        places.push("others wait elsewhere".to_owned());
    }
    format!("a barrier or shuffle is never reached by some live threads: {}", places.join("; "))
}
