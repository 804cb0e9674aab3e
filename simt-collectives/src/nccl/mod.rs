//! Ranks on a GPU: making NCCL's or RCCL's communicator, and calling it.
//!
//! Communicators are blocking ones, since NCCL starts a thread for each call of a non-blocking one.
//! What would block for ever is instead ended from outside, by [`watch`].

mod exit;
mod library;
mod progress;
mod sys;
mod watch;

use std::sync::{Arc, Once, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use simt::{Error, Gpu, Result};
use simt_types::StreamHandle;

use crate::CollectiveErrorKind::TimedOut;
use crate::UniqueId;
use crate::control::ControlChannel;
use crate::error::no_thread;
use crate::world::{Member, Step};
use library::Library;
use progress::Progress;
use sys::Comm;

/// How often a communicator's threads look at it.
const TICK: Duration = Duration::from_millis(100);

pub(crate) fn check_available(gpu: &Gpu) -> Result<()> {
    Library::of(gpu.api()).map(drop)
}

pub(crate) fn unique_id(gpu: &Gpu) -> Result<[u8; 128]> {
    let _scope = gpu.lock()?;
    Library::of(gpu.api())?.unique_id()
}

/// One rank's communicator in the library. Its watcher frees it, after the world has failed or the
/// rank has closed it.
#[derive(Debug)]
pub(crate) struct Link {
    member: Arc<Member>,
    library: &'static Library,
    comm: Comm,
    progress: Arc<Progress>,
    control: Mutex<ControlChannel>,
    reported: Once,
    /// Set once the rank has dropped its communicator.
    closing: Mutex<Option<exit::Delay>>,
}

impl Link {
    pub fn open(
        member: &Arc<Member>,
        id: &UniqueId,
        mut control: ControlChannel,
    ) -> Result<Arc<Self>> {
        let library = Library::of(member.gpu.api())?;
        let comm = join(library, member, id, &mut control).inspect_err(|error| {
            member.world.fail(error.clone());
            control.exchange_status(member);
        })?;
        exit::watch();
        let (progress, closing) = Default::default();
        let (member, control) = (Arc::clone(member), Mutex::new(control));
        let reported = Once::new();
        let link = Arc::new(Self { member, library, comm, progress, control, reported, closing });
        let (watched, marked) = (Arc::clone(&link), Arc::clone(&link));
        spawn("simt-nccl-watch", move || watch::run(&watched))?;
        spawn("simt-nccl-mark", move || {
            // Work that cannot be marked would pass for finished.
            marked.progress.keep_marking(|error| drop(watch::blame(&marked, error)));
        })?;
        Ok(link)
    }

    pub fn as_raw(&self) -> *mut std::ffi::c_void {
        self.comm.0
    }

    /// Makes the device's waits fail. This does nothing once the program has taken that failure.
    fn report(&self, error: &Error) {
        self.reported.call_once(|| {
            self.member.fail_neighbours(error);
            self.member.gpu.report_failure(error.clone());
        });
    }

    /// Reads the other processes' status, and tells them of a failure. This never blocks.
    pub fn exchange_status(&self) {
        self.control.lock().exchange_status(&self.member);
    }

    /// Leaves after so many collectives. The others are told now, since the process may exit next.
    pub fn close(&self, made: u64) {
        self.exchange_status();
        self.control.lock().say_goodbye(self.member.rank, made);
        *self.closing.lock() = exit::Delay::unless_exiting();
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map(drop).map_err(no_thread)
}

/// Joins on a thread that can be abandoned, since nothing interrupts `ncclCommInitRank`.
fn join(
    library: &'static Library,
    member: &Arc<Member>,
    id: &UniqueId,
    control: &mut ControlChannel,
) -> Result<Comm> {
    let (sender, receiver) = mpsc::sync_channel(0);
    let (joiner, id) = (Arc::clone(member), id.to_bytes());
    spawn("simt-nccl-join", move || {
        // NCCL allocates outside the pool, and one rank cannot try again alone. If the trim fails,
        // so does whatever matters next.
        let _ = joiner.gpu.trim();
        let joined =
            joiner.gpu.lock().and_then(|_scope| library.join(id, joiner.rank, joiner.world.size));
        if let Err(mpsc::SendError(Ok(comm))) = sender.send(joined)
            && let Some(_delay) = exit::Delay::unless_exiting()
        {
            // SAFETY: it came too late, so no other thread has seen it.
            drop(unsafe { library.abort(comm, || ()) });
        }
    })?;
    let (started, timeout) = (Instant::now(), *member.timeout.lock());
    while started.elapsed() <= timeout {
        let joined = receiver.recv_timeout(TICK);
        // A rank that has failed is a better reason than the broken connection that it leaves.
        control.exchange_status(member);
        match joined {
            Ok(Ok(comm)) => return Ok(comm),
            Ok(Err(error)) => return member.world.check().and(Err(error)),
            Err(_) => member.world.check()?,
        }
    }
    let (rank, size, name) = (member.rank, member.world.size, library.name());
    let message = format!(
        "rank {rank} waited {timeout:?} for {name} to connect all {size} ranks; if all have \
         started, NCCL_DEBUG=INFO shows how far they came"
    );
    Err(TimedOut.error(&[], message))
}

/// # Safety
///
/// The caller must hold each rank's enqueue lock, and have lent each stream its buffers.
pub(crate) unsafe fn enqueue<'a>(
    steps: impl ExactSizeIterator<Item = (Option<&'a Link>, Step<'a>)> + Clone,
) -> Result<()> {
    let needed = || steps.clone().filter(|(_, step)| !step.is_empty());
    let links = || needed().filter_map(|(link, step)| Some((link?, step)));
    let Some((Link { library, .. }, _)) = links().next() else { return Ok(()) };
    // From here the watcher counts the work as pending. It may have looked just before, but only
    // if the world had failed, which is why that is asked afterwards.
    links().for_each(|(link, _)| link.progress.begin());
    let calls = || {
        links().try_for_each(|(link, step)| {
            let stream = StreamHandle::from_ptr(step.stream.as_raw());
            // SAFETY: the world had not failed after the enqueue lock was taken, so the
            // communicator is not freed before that lock is released. The rest is the caller's
            // promise.
            unsafe { library.enqueue(link.comm, stream, step.transfer) }
        })
    };
    let result = links().try_for_each(|(link, _)| link.member.world.check()).and_then(|()| {
        let result = if steps.len() == 1 { calls() } else { library.grouped(calls) };
        result.map_err(|error| links().fold(error, |error, (link, _)| watch::blame(link, error)))
    });
    links().for_each(|(link, step)| link.progress.enqueued(step.stream));
    result
}
