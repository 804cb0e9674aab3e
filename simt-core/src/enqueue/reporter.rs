//! Gives each launch that may panic, and each replay of one, a status word to report in.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use simt_abi::report::{INDIRECT, KERNEL_SHIFT, ReadWord};

use super::Work;
use crate::context::{Record, Streams, Timeline};
use crate::device::Device;
use crate::driver::{Address, Driver, DriverResult, Pattern, StreamHandle};
use crate::memory::Use;
use crate::order::{self, Access};
use crate::panics::{self, Flow, Launch, Ledger, PoisonState, Site, Sites, with_ledger};
use crate::{Error, Result, process};

/// Memory in which a kernel finds the address of its status word, where no argument can carry it.
/// Work that relies on a cell counts as writing it, and so is serialised.
struct AddressCell {
    address: Address,
    record: Record,
    /// The value that the cell will hold once the work so far has run.
    value: AtomicU64,
    /// The device that lent the cell, if the cell is itself a status word.
    lender: Option<Arc<Streams>>,
}

impl AddressCell {
    /// Makes the cell at this address, which holds 0.
    fn new(address: Address, lender: Option<Arc<Streams>>) -> Arc<Self> {
        Arc::new(Self { address, record: Record::default(), value: AtomicU64::new(0), lender })
    }

    /// Enqueues the fills that make it hold `word`. Drivers fill four bytes at most.
    fn point_to(&self, word: Address, device: &Device, stream: StreamHandle) -> Result<()> {
        for (offset, shift) in [(0, 0), (4, 32)] {
            let value = self.value.load(Relaxed);
            let change = (value ^ word.0 as u64) & (u64::from(u32::MAX) << shift);
            if change != 0 {
                let half = Pattern::U32((word.0 as u64 >> shift) as u32);
                device.context.call(&"say where to report a panic", |driver| {
                    // SAFETY: the cell has 8 aligned bytes, and lives until the work that follows ends.
                    unsafe { driver.fill(self.address.offset(offset), half, 1, stream) }
                })?;
                self.value.store(value ^ change, Relaxed);
            }
        }
        Ok(())
    }
}

impl Drop for AddressCell {
    fn drop(&mut self) {
        if let Some(streams) = self.lender.as_ref().filter(|_| process::is_running()) {
            with_ledger(|ledger| ledger.words.give_back(streams.id(), self.address));
        }
    }
}

/// How the Rust kernels of one module report panics, or how one launch of another kernel does.
pub(crate) struct Reporter {
    read: Option<ReadWord>,
    site: Option<Site>,
    pointers: usize,
    /// Set for an image of version 1, whose kernels take no hidden argument.
    cell: Option<Arc<AddressCell>>,
    /// The bits of the hidden argument that hold the kernel's number.
    number: u64,
}

impl Reporter {
    /// Makes a reporter for kernels with at most this many pointers. `cell` is the variable of an
    /// image of version 1.
    pub fn new(read: ReadWord, pointers: usize, cell: Option<Address>) -> Self {
        Self {
            read: Some(read),
            site: None,
            pointers,
            cell: cell.map(|address| AddressCell::new(address, None)),
            number: 0,
        }
    }

    /// Makes a reporter for one launch with a status.
    pub fn at(site: Site, is_tracked: bool) -> Self {
        let pointers = if is_tracked { 0 } else { usize::MAX };
        Self { read: None, site: Some(site), pointers, cell: None, number: Sites::number(0) }
    }

    /// Makes each launch tell a GPU its kernel's number.
    pub fn numbered(self, number: u64) -> Self {
        Self { number: number << KERNEL_SHIFT, ..self }
    }

    /// Returns whether a launch with this many buffers may reach others too.
    #[inline]
    pub fn is_untracked(&self, buffers: usize) -> bool {
        buffers < self.pointers
    }

    /// Returns whether each kernel has a last parameter that only simt passes.
    pub fn has_hidden_param(&self) -> bool {
        self.cell.is_none()
    }

    /// As [`Device::enqueue`], for a launch that no capture takes. It sets `hidden` to the last
    /// argument before `call`.
    #[inline(always)]
    pub fn enqueue(
        &self,
        device: &Device,
        (work, uses): (&Work<'_>, &[Use<'_>]),
        hidden: &Cell<u64>,
        call: impl FnOnce(&dyn Driver, StreamHandle) -> DriverResult,
    ) -> Result<()> {
        device.check_buffers(uses)?;
        let (_bound, timeline) = (device.bind_for(work)?, device.timeline_of(work.stream));
        let launch = move |word: Address| {
            hidden.set(word.0 as u64 | self.number);
            call(device.context.driver(), timeline.raw_stream().handle)
                .map_err(|failure| device.context.error(work.action, failure))
        };
        let records = uses.iter().map(|used| used.tracked());
        let Some(cell) = &self.cell else {
            return order::submit(
                timeline,
                records,
                #[inline(always)]
                move || launch(self.note(device, timeline, uses)?),
            );
        };
        order::submit(timeline, records.chain([(&cell.record, Access::Write)]), move || {
            let word = self.note(device, timeline, uses)?;
            cell.point_to(word, device, timeline.raw_stream().handle)?;
            launch(word)
        })
    }

    /// As [`note_launch`], for one of its own launches.
    #[inline(never)]
    fn note(&self, device: &Device, timeline: &Arc<Timeline>, uses: &[Use<'_>]) -> Result<Address> {
        let sites = self.site.as_ref().map(|site| Arc::new(Sites::of(site.clone())));
        let flows = uses.iter().map(|used| used.flow());
        note_launch(device, timeline, flows, (self.read, &sites), self.is_untracked(uses.len()))
    }
}

/// Puts the timeline's latest work in the ledger, and returns its status word. The caller holds the
/// timeline's lock.
#[inline]
fn note_launch<'a>(
    device: &Device,
    timeline: &Arc<Timeline>,
    flows: impl Iterator<Item = (&'a PoisonState, Flow)> + Clone,
    (read, sites): (Option<ReadWord>, &Option<Arc<Sites>>),
    is_untracked: bool,
) -> Result<Address> {
    let (id, number) = (device.streams.id(), timeline.latest());
    device.pages.take_word(|ledger| {
        let share = |read| ledger.share_last(timeline, number, flows.clone(), (read, is_untracked));
        read.filter(|_| sites.is_none()).and_then(share).or_else(|| {
            let word = ledger.words.take(id)?;
            let launch = Launch { device: id, word, is_untracked, read, sites: sites.clone() };
            ledger.add(timeline, number, flows.clone(), Some(launch));
            Some(word)
        })
    })
}

/// How a graph's kernels report panics. All of one replay share a word.
#[derive(Clone, Default)]
pub(crate) struct Replays {
    /// This is `None` if the graph has no Rust kernel.
    read: Option<ReadWord>,
    /// Each replay keeps the list that it had, whatever updates follow.
    sites: Option<Arc<Sites>>,
    is_untracked: bool,
    /// The graph's own cell, and those of its modules of version 1.
    cells: Vec<Arc<AddressCell>>,
}

impl Replays {
    /// Adds a launch that is being captured with this many buffers, and returns its last argument,
    /// and the index of its site if it has one.
    pub fn add(
        &mut self,
        reporter: &Reporter,
        device: &Device,
        buffers: usize,
    ) -> Result<(u64, Option<usize>)> {
        let is_it = |cell: &&Arc<AddressCell>| match &reporter.cell {
            Some(modules) => Arc::ptr_eq(cell, modules),
            None => cell.lender.is_some(),
        };
        let address = match self.cells.iter().find(is_it) {
            Some(cell) => cell.address,
            None => {
                let take = |ledger: &mut Ledger| ledger.words.take(device.streams.id());
                let lender = Some(Arc::clone(&device.streams));
                let own =
                    || Ok::<_, Error>(AddressCell::new(device.pages.take_word(take)?, lender));
                let cell = reporter.cell.clone().map_or_else(own, Ok)?;
                self.cells.push_mut(cell).address
            }
        };
        let add = |site: &Site| {
            let reason = || format!("a graph may have {} such launches", Sites::LIMIT);
            let index = Arc::make_mut(self.sites.get_or_insert_default()).add(site.clone());
            index.ok_or_else(|| Error::invalid_argument("capture a launch with a status", reason()))
        };
        let site = reporter.site.as_ref().map(add).transpose()?;
        self.read = reporter.read.or(self.read);
        self.is_untracked |= reporter.is_untracked(buffers);
        Ok((address.0 as u64 | INDIRECT | site.map_or(reporter.number, Sites::number), site))
    }

    /// Forgets the site of a launch that an update has replaced.
    pub fn remove(&mut self, site: usize) {
        if let Some(sites) = &mut self.sites {
            Arc::make_mut(sites).remove(site);
        }
    }

    /// Returns the records that order a replay, besides those of its buffers.
    pub fn records(&self) -> impl Iterator<Item = (&Record, Access)> + Clone {
        self.cells.iter().map(|cell| (&cell.record, Access::Write))
    }

    /// Notes the timeline's latest work, a replay, before it is enqueued. The caller holds the
    /// timeline's lock.
    ///
    /// `repeats` says that nothing has touched the graph's buffers since the replay before. The two
    /// can then share a word, which spares the fill that would change it.
    pub fn note<'a>(
        &self,
        device: &Device,
        timeline: &Arc<Timeline>,
        flows: impl Iterator<Item = (&'a PoisonState, Flow)> + Clone,
        repeats: bool,
    ) -> Result<()> {
        if self.read.is_none() && self.sites.is_none() {
            if panics::is_active() {
                panics::note(timeline, timeline.latest(), flows);
            }
            return Ok(());
        }
        if repeats && with_ledger(|ledger| ledger.extend_last(timeline, timeline.latest())) {
            return Ok(());
        }
        let word =
            note_launch(device, timeline, flows, (self.read, &self.sites), self.is_untracked)?;
        self.cells
            .iter()
            .try_for_each(|cell| cell.point_to(word, device, timeline.raw_stream().handle))
    }
}
