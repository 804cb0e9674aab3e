//! The words of a report. They hold no address, so that they are the same on every run.

use std::ffi::CStr;

use simt_abi::host::Site;
use simt_core::driver::RED_ZONE_BYTES;
use simt_types::{BugKind, BugSite, KernelBug, kernel_bug};

use super::memory::{Area, Name};
use super::watch::{Access, Stamp};
use super::worker::Worker;
use crate::exec::position;

/// An address below this comes from a null pointer.
const NULL_BYTES: usize = 1 << 20;

/// Adds the parameter and the offset of an address to a report.
pub fn locate(mut bug: KernelBug, area: &Area, address: usize) -> Box<KernelBug> {
    bug.offset = Some(offset(area, address));
    bug.parameter = if let Name::Parameter(index) = area.name { Some(index) } else { None };
    Box::new(bug)
}

pub fn offset(area: &Area, address: usize) -> isize {
    address.wrapping_sub(area.range.start).cast_signed()
}

fn verb(stamp: Stamp, is_past: bool) -> &'static str {
    match (stamp.is_write(), stamp.is_atomic(), is_past) {
        (false, _, false) => "reads",
        (false, _, true) => "read",
        (true, false, false) => "writes",
        (true, false, true) => "wrote",
        (true, true, false) => "atomically updates",
        (true, true, true) => "atomically updated",
    }
}

fn deed(access: &Access) -> String {
    let unit = if access.bytes == 1 { "byte" } else { "bytes" };
    format!("{} {} {unit}", verb(access.stamp, false), access.bytes)
}

impl Worker {
    fn site(&self, (file, line): (String, u32), block: u64, rank: u32) -> BugSite {
        let grid = self.run.launch.call.grid();
        kernel_bug::site(
            file,
            line,
            position(block, grid.blocks),
            position(rank.into(), grid.threads),
        )
    }

    fn site_of(&self, stamp: Stamp) -> BugSite {
        let block = self.so_far().order.block_at(stamp.time());
        self.site(self.run.code.layout.lines[stamp.line()].clone(), block, stamp.rank())
    }

    fn bug(&self, kind: BugKind, site: BugSite, description: String) -> KernelBug {
        let mut bug = kernel_bug::new(kind, self.run.launch.bounds.kernel.to_owned(), description);
        bug.site = Some(site);
        bug
    }

    fn describe(&self, area: &Area) -> String {
        let layout = &self.run.code.layout;
        match area.name {
            Name::Parameter(index) => {
                // SAFETY: the names are a literal of the kernel's, which is loaded.
                let names = unsafe { CStr::from_ptr(self.watch.parameters) }.to_string_lossy();
                let names = Vec::from_iter(names.split(','));
                // A pack is one name for several parameters.
                let is_each_named = names.len() == self.run.launch.call.function().params.len();
                match names.get(index).filter(|name| is_each_named && !name.is_empty()) {
                    Some(name) => format!("`{name}` (parameter {index})"),
                    None => format!("parameter {index}"),
                }
            }
            Name::Declared => "a buffer that the launch declared".to_owned(),
            Name::Escaped => "a buffer behind a raw pointer".to_owned(),
            Name::Global(index) => format!("the variable `{}`", layout.globals[index].name),
            Name::Shared(index) => format!("the shared variable `{}`", layout.shared[index].name),
            Name::DynamicShared => "dynamic shared memory".to_owned(),
            Name::Heap => "memory from `malloc`".to_owned(),
            Name::Constants => "the module's constants".to_owned(),
            Name::BuiltIn => "a built-in variable".to_owned(),
        }
    }

    fn place(&self, area: &Area, address: usize) -> String {
        format!("at offset {} of {}", offset(area, address), self.describe(area))
    }

    /// Reports what a thread did that touched no memory.
    pub fn bug_at(&self, kind: BugKind, stamp: Stamp, deed: &str) -> Box<KernelBug> {
        Box::new(self.bug(kind, self.site_of(stamp), deed.to_owned()))
    }

    /// Reports an access to an area. `why` ends the sentence.
    pub fn bug_in(&self, kind: BugKind, access: &Access, area: &Area, why: &str) -> Box<KernelBug> {
        let description = format!("{} {}{why}", deed(access), self.place(area, access.address));
        locate(self.bug(kind, self.site_of(access.stamp), description), area, access.address)
    }

    /// Reports a wait of a thread of the running block.
    pub fn bug_waiting(
        &self,
        kind: BugKind,
        site: Site,
        rank: u32,
        deed: String,
    ) -> Box<KernelBug> {
        // SAFETY: the file's name ends with a NUL, and lives as long as the kernel.
        let file = unsafe { CStr::from_ptr(site.file) }.to_string_lossy().into_owned();
        Box::new(self.bug(kind, self.site((file, site.line), self.block, rank), deed))
    }

    /// Returns the area that an address is in, or just outside.
    pub fn area_near(&self, address: usize) -> Option<&Area> {
        let areas = self.areas_around(address).filter(|area| area.name != Name::BuiltIn);
        let nearest = areas.min_by_key(|area| area.distance(address))?;
        (nearest.distance(address) <= RED_ZONE_BYTES / 2).then_some(nearest)
    }

    /// Reports an access that was meant for an area.
    pub fn outside(&self, access: &Access, area: &Area) -> Box<KernelBug> {
        self.bug_in(
            BugKind::OutOfBounds,
            access,
            area,
            &format!(", which has {} bytes", area.range.len()),
        )
    }

    pub fn out_of_bounds(&self, access: &Access) -> Box<KernelBug> {
        let (kind, address) = (BugKind::OutOfBounds, access.address);
        if address < NULL_BYTES {
            let deed = format!(
                "{} at offset {address} of a null pointer or an empty buffer",
                deed(access)
            );
            return self.bug_at(kind, access.stamp, &deed);
        }
        // Which area is nearest to a far address differs from run to run. The one that the same call
        // used last does not.
        let meant = || {
            let window = self.windows.get(usize::from(self.watch.hint.checked_sub(1)?))?;
            self.area_of(&Access { address: window.start, bytes: 1, ..*access })
        };
        match self.area_near(address).or_else(meant) {
            Some(area) => self.outside(access, area),
            None => {
                let deed = format!(
                    "{} far from any memory that the launch passed or declared",
                    deed(access)
                );
                self.bug_at(kind, access.stamp, &deed)
            }
        }
    }

    pub fn misaligned(&self, access: &Access) -> Box<KernelBug> {
        let deed = format!("uses a type that must be aligned to {} bytes", access.bytes);
        let Some(area) = self.area_near(access.address) else {
            return self.bug_at(
                BugKind::Misaligned,
                access.stamp,
                &format!("{deed} at an address that is not"),
            );
        };
        let description = format!("{deed} {}, which is not", self.place(area, access.address));
        locate(
            self.bug(BugKind::Misaligned, self.site_of(access.stamp), description),
            area,
            access.address,
        )
    }

    pub fn race(&self, access: &Access, earlier: Stamp) -> Box<KernelBug> {
        let (site, other) = (self.site_of(access.stamp), self.site_of(earlier));
        let cure = if site.block != other.block {
            "blocks are ordered only by a `__threadfence()` and an atomic, or by another launch"
        } else if (access.stamp.0 ^ earlier.0) & self.watch.warp_mask == 0 {
            "no `__syncwarp()` lies between, without which lanes do not run in step"
        } else {
            "no `__syncthreads()` lies between"
        };
        let why = format!("; {other} {} there, and {cure}", verb(earlier, true));
        let mut bug = match self.area_of(access) {
            Some(area) => self.bug_in(BugKind::Race, access, area, &why),
            None => self.bug_at(BugKind::Race, access.stamp, &(deed(access) + &why)),
        };
        bug.other_site = Some(other);
        bug
    }
}
