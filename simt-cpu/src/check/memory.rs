//! The memory that a launch may touch, as named areas, and the stamps that accesses have left on it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use simt_core::driver::EscapedBuffers;

use super::trial::{Claims, Trial};
use super::unwritten::{self, Unwritten};
use super::watch::{Access, Cell, Reach, Window};
use super::zeroed::Table;
use super::{CheckedCall, CheckedCode};

/// A cell is for at most 16 bytes, which is the widest access of a card.
const MAX_SHIFT: u32 = 4;

/// What an area is to the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Parameter(usize),
    /// A buffer that the launch declared, and that no parameter points to.
    Declared,
    /// A buffer outside tracking.
    Escaped,
    /// The variable with this index in the library's layout.
    Global(usize),
    Shared(usize),
    DynamicShared,
    Heap,
    Constants,
    /// The back end's own, such as `threadIdx`.
    BuiltIn,
}

/// The cells of some memory. There are none until it is used, and they get finer when they must.
#[derive(Debug)]
pub struct Shadow {
    range: Range<usize>,
    shift: u32,
    cells: Table<Cell>,
}

impl Shadow {
    fn new(range: &Range<usize>) -> Rc<RefCell<Self>> {
        let range = range.start >> MAX_SHIFT << MAX_SHIFT..range.end;
        Rc::new(RefCell::new(Self { range, shift: MAX_SHIFT, cells: Table::default() }))
    }

    /// Makes the access cover whole cells, and returns whether that moved them.
    fn fit(&mut self, access: &Access) -> Result<bool, String> {
        let shift = (access.address | access.bytes).trailing_zeros().min(self.shift);
        let has_moved = shift < self.shift && !self.cells.is_empty();
        if has_moved || self.cells.is_empty() {
            let mut cells = Table::<Cell>::new(self.range.len().div_ceil(1 << shift))?;
            let parts = cells.chunks_mut(1 << (self.shift - shift)).zip(self.cells.iter());
            parts
                .filter(|(_, whole)| **whole != [0; 3])
                .for_each(|(parts, &whole)| parts.fill(whole));
            (self.cells, self.shift) = (cells, shift);
        }
        Ok(has_moved)
    }
}

/// A buffer, a view or a variable.
#[derive(Clone, Debug)]
pub struct Area {
    pub name: Name,
    pub range: Range<usize>,
    pub is_writable: bool,
    pub is_freed: bool,
    /// Areas that overlap have the same. It is `None` where there can be no race.
    shadow: Option<Rc<RefCell<Shadow>>>,
    /// What a trial has in its place.
    claims: Option<Arc<Claims>>,
    pub unwritten: Option<Arc<Unwritten>>,
}

impl Area {
    pub fn new(name: Name, range: Range<usize>) -> Self {
        let is_writable = name != Name::Constants;
        let shadow = (is_writable && name != Name::BuiltIn).then(|| Shadow::new(&range));
        Self { name, range, is_writable, is_freed: false, shadow, claims: None, unwritten: None }
    }

    pub fn with_flags(self, unwritten: Option<Arc<Unwritten>>) -> Self {
        Self { unwritten, ..self }
    }

    pub fn freed_if(self, is_freed: bool) -> Self {
        Self { is_freed, ..self }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.name, Name::Shared(_) | Name::DynamicShared)
    }

    pub fn holds(&self, access: &Access) -> bool {
        self.range.contains(&access.address) && access.bytes <= self.range.end - access.address
    }

    /// Returns how far outside it an address is.
    pub fn distance(&self, address: usize) -> usize {
        self.range.start.saturating_sub(address).max((address + 1).saturating_sub(self.range.end))
    }

    /// Returns a window that the access fits, and whether earlier ones are now stale.
    pub fn window(&self, access: &Access) -> Result<(Window, bool), String> {
        let Range { start, end } = self.range;
        let (mut base, mut cells, mut shift, mut has_moved) = (0, ptr::null_mut(), 0, false);
        if let Some(shadow) = &self.shadow {
            let mut shadow = shadow.borrow_mut();
            has_moved = shadow.fit(access)?;
            (base, cells, shift) = (shadow.range.start, shadow.cells.as_mut_ptr(), shadow.shift);
        }
        let (mut claims, mut claim_shift) = (ptr::null(), 0);
        if let Some(all) = &self.claims {
            (claim_shift, claims) = all.table(access)?;
            base = all.range.start;
        }
        let written = self.unwritten.as_ref().map_or(ptr::null_mut(), |all| all.flags_from(start));
        let (is_writable, is_shared) = (self.is_writable, self.is_shared());
        let window = Window {
            start,
            end,
            base,
            cells,
            claims,
            written,
            shift,
            claim_shift,
            is_writable,
            is_shared,
        };
        Ok((window, has_moved))
    }

    /// Makes shared memory as a new block finds it.
    ///
    /// # Safety
    ///
    /// The memory must be this host thread's own, between two blocks.
    pub unsafe fn renew(&self) {
        if let (Some(shadow), Some(flags)) = (&self.shadow, &self.unwritten) {
            let cells = &mut shadow.borrow_mut().cells;
            // SAFETY: the caller vouches for the memory. This zeroes cells fast in any build.
            unsafe {
                unwritten::poison(self.range.clone());
                cells.as_mut_ptr().write_bytes(0, cells.len());
            }
            flags.set(self.range.clone(), false);
        }
    }
}

/// Areas that do not overlap, by address.
#[derive(Debug, Default)]
pub struct Areas(pub BTreeMap<usize, Area>);

impl Areas {
    pub fn add(&mut self, area: Area) {
        self.0.insert(area.range.start, area);
    }

    /// Returns the areas on either side of an address. The first may hold it.
    pub fn around(&self, address: usize) -> impl Iterator<Item = &Area> {
        let (before, after) =
            (self.0.range(..=address).next_back(), self.0.range(address..).next());
        before.into_iter().chain(after).map(|(_, area)| area)
    }
}

/// The memory that all blocks of a launch have in common.
#[derive(Debug)]
pub struct GlobalMemory {
    /// What the host passed, with the writable areas first. They may overlap.
    pub arguments: Vec<Area>,
    /// The library's variables, and whatever else the kernel has reached so far.
    pub others: Areas,
}

impl GlobalMemory {
    pub fn new(launch: &CheckedCall, code: &CheckedCode, trial: Option<&Trial>) -> Self {
        let mut arguments = arguments(launch);
        arguments.iter_mut().for_each(|area| area.shadow = None);
        for (index, whole) in contested(&arguments).iter().enumerate() {
            let shadow = trial.is_none().then(|| Shadow::new(whole));
            for area in arguments.iter_mut().filter(|area| whole.contains(&area.range.start)) {
                area.shadow = shadow.clone();
                area.claims = trial.map(|trial| Arc::clone(&trial.claims[index]));
            }
        }
        arguments.sort_by_key(|area| (!area.is_writable, area.range.start));

        let mut others = Areas::default();
        let loaded = |range: &Range<usize>| code.base() + range.start..code.base() + range.end;
        for range in &code.layout.constants {
            others.add(Area::new(Name::Constants, loaded(range)));
        }
        for (index, variable) in code.layout.globals.iter().enumerate() {
            let area = Area::new(Name::Global(index), loaded(&variable.range));
            // A trial only reads them.
            let read_only = |_| Area { is_writable: false, shadow: None, ..area.clone() };
            others.add(trial.map(read_only).unwrap_or(area));
        }
        Self { arguments, others }
    }

    /// Returns a reach for each parameter: all the arguments that hold the start of its own.
    pub fn reaches(&self, parameters: usize) -> Vec<Reach> {
        let mut reaches = vec![Reach { base: 0, start: 0, end: usize::MAX }; parameters];
        for own in &self.arguments {
            let (Name::Parameter(index), Range { start, end }) = (own.name, own.range.clone())
            else {
                continue;
            };
            let holders = self
                .arguments
                .iter()
                .map(|area| &area.range)
                .filter(|range| range.contains(&start));
            reaches[index] =
                holders.fold(Reach { base: start, start, end }, |reach, range| Reach {
                    start: reach.start.min(range.start),
                    end: reach.end.max(range.end),
                    ..reach
                });
        }
        reaches
    }

    /// Adds the memory at an address that came from elsewhere than the arguments, if there is any.
    /// Just outside other memory it is an overrun, whatever buffer once lay there.
    pub fn reach(&mut self, escaped: &EscapedBuffers, address: usize, is_near_other: bool) {
        let is_passed = |area: &Area| {
            let overlaps = |other: &Area| {
                other.range.start < area.range.end && area.range.start < other.range.end
            };
            self.arguments.iter().any(overlaps)
        };
        let on_heap = super::heap::near(address).map(|(memory, is_freed)| {
            Area::new(Name::Heap, memory.range.clone()).with_flags(Some(memory)).freed_if(is_freed)
        });
        let area = on_heap.or_else(|| {
            // A pointer that was given out since may have come through memory that the host shares.
            let live = |all| escaped_at(all, address).filter(|area| !area.is_freed);
            let now = EscapedBuffers::now();
            live(escaped)
                .or_else(|| live(&now))
                .or_else(|| escaped_at(escaped, address))
                .filter(|area| !(is_passed(area) || area.is_freed && is_near_other))
        });
        let is_new = |area: &Area| {
            let known = self.others.0.get(&area.range.start);
            known.is_none_or(|known| (&known.range, known.is_freed) != (&area.range, area.is_freed))
        };
        if let Some(area) = area.filter(is_new) {
            self.others.add(area);
        }
    }
}

/// Returns the buffer that holds an address, or ends there.
fn escaped_at(escaped: &EscapedBuffers, address: usize) -> Option<Area> {
    let around = address.saturating_sub(1)..address.saturating_add(1);
    let (start, buffer) = escaped.overlapping(around).next()?;
    let flags = unwritten::of_buffer(&(start..buffer.end));
    Some(Area::new(Name::Escaped, start..buffer.end).with_flags(flags).freed_if(buffer.is_freed))
}

/// Returns an area for each extent in turn, and then for each raw pointer among the arguments.
pub fn arguments(launch: &CheckedCall) -> Vec<Area> {
    let (mut pointers, mut areas) = (launch.call.argument_words(), Vec::new());
    for extent in &launch.bounds.extents {
        let range = extent.range.clone();
        let pointer = pointers.iter().position(|&(_, word)| word == range.start);
        let name = pointer.map_or(Name::Declared, |at| Name::Parameter(pointers.remove(at).0));
        let area = Area::new(name, range).with_flags(unwritten::of_buffer(&extent.range));
        areas.push(Area { is_writable: !extent.is_const, ..area });
    }
    let is_passed = |word: &usize| launch.bounds.extents.iter().any(|e| e.range.contains(word));
    for (index, word) in pointers.into_iter().filter(|(_, word)| !is_passed(word)) {
        let area = escaped_at(&launch.escaped, word);
        areas.extend(area.map(|area| Area { name: Name::Parameter(index), ..area }));
    }
    areas
}

/// Returns each stretch of areas that overlap, if any of them is writable.
pub fn contested(areas: &[Area]) -> Vec<Range<usize>> {
    let mut areas = Vec::from_iter(areas.iter().filter(|area| !area.range.is_empty()));
    areas.sort_by_key(|area| area.range.start);
    let mut stretches = Vec::<(Range<usize>, bool)>::new();
    for Area { range, is_writable, .. } in areas {
        match stretches.last_mut().filter(|(whole, _)| range.start < whole.end) {
            Some(last) => *last = (last.0.start..last.0.end.max(range.end), last.1 | is_writable),
            None => stretches.push((range.clone(), *is_writable)),
        }
    }
    stretches.into_iter().filter_map(|(whole, is_writable)| is_writable.then_some(whole)).collect()
}
