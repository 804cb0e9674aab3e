//! The report for when no thread of a block can go on.

use std::ffi::CStr;

use simt_abi::host::Site;

use super::schedule::Stuck;

const MAX_PLACES: usize = 4;

/// Formats a site as `file:line`.
///
/// # Safety
///
/// The site's kernel must still be loaded.
pub unsafe fn place(site: Site) -> String {
    // SAFETY: the file's name ends with a NUL, and lives as long as the kernel.
    format!("{}:{}", unsafe { CStr::from_ptr(site.file) }.to_string_lossy(), site.line)
}

/// Says where the threads are. If it is the doing of one, this also returns its rank.
#[cold]
pub fn describe<'a>(threads: impl Iterator<Item = Stuck<'a>>) -> (Option<u32>, String) {
    // Each place, with the first thread there and the number of others.
    let mut groups: Vec<(String, u32, usize)> = Vec::new();
    for Stuck { rank, lane, site, exchange } in threads {
        // SAFETY: a kernel is loaded while its threads wait.
        let place = unsafe { place(site) };
        let at = match exchange.map(|exchange| exchange.mask) {
            None => format!("the barrier at {place}"),
            Some(mask) if mask >> lane & 1 == 1 => format!("{place} for the lanes {mask:#x}"),
            Some(mask) => {
                let why = format!("the mask {mask:#x} leaves out lane {lane}, which passed it");
                return (Some(rank), format!("{place}: {why}"));
            }
        };
        match groups.iter_mut().find(|(other, ..)| *other == at) {
            Some((.., others)) => *others += 1,
            None => groups.push((at, rank, 0)),
        }
    }
    let describe = |(at, first, others): &(String, u32, usize)| match others {
        0 => format!("thread {first} waits at {at}"),
        _ => format!("thread {first} and {others} more wait at {at}"),
    };
    let mut places: Vec<_> = groups.iter().take(MAX_PLACES).map(describe).collect();
    if groups.len() > MAX_PLACES {
        places.push("others wait elsewhere".to_owned());
    }
    let places = places.join("; ");
    (None, format!("a barrier or shuffle is never reached by some live threads: {places}"))
}
