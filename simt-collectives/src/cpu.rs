//! Ranks on the CPU back end. An operation is a host callback that holds its stream until the
//! other ranks' streams have arrived, as NCCL's kernel would.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use simt::Result;

use crate::CollectiveErrorKind::{Rendezvous, TimedOut};
use crate::control::ControlChannel;
use crate::error::{Ranks, lost};
use crate::id::ONE_PROCESS;
use crate::world::{Member, Step, distinct};

pub(crate) fn wait_for_all(member: &Member, mut control: ControlChannel) -> Result<()> {
    let (started, timeout) = (Instant::now(), *member.timeout.lock());
    loop {
        // A rank of this process closes its connection only once all have joined, so this is
        // checked first.
        let has_hung_up = control.has_hung_up();
        let absent = member.world.absent();
        if absent.is_empty() {
            return Ok(());
        }
        member.world.check()?;
        if has_hung_up {
            let message = format!("{} did not join: {ONE_PROCESS}", Ranks(&absent));
            return Err(Rendezvous.error(&absent, message));
        }
        if started.elapsed() > timeout {
            let message = format!("{} did not join within {timeout:?}", Ranks(&absent));
            return Err(TimedOut.error(&absent, message));
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Makes one batch of each rank's operations, and has each stream wait for its ranks' batches.
///
/// # Safety
///
/// As for `nccl::enqueue`, and the operations must have been admitted.
pub(crate) unsafe fn enqueue<'a>(steps: impl Iterator<Item = Step<'a>>) -> Result<()> {
    let steps = Vec::from_iter(steps.filter(|step| !step.is_empty()));
    let mut batches = Vec::new();
    for member in distinct(steps.iter().map(|step| step.member), |member| Arc::as_ptr(member)) {
        let own = || steps.iter().filter(|step| Arc::ptr_eq(step.member, member));
        let streams = distinct(own().map(Step::stream_key), |key| *key);
        let transfers = own().map(|step| *step.transfer).collect();
        let ticket = member.world.exchange.push(member.rank, transfers, streams.len());
        batches.push((member, ticket, streams));
    }
    for step in distinct(steps.iter(), |step| step.stream_key()) {
        let here = batches.iter().filter(|(.., streams)| streams.contains(&step.stream_key()));
        let stop = Stop(here.map(|&(member, ticket, _)| (Arc::clone(member), ticket)).collect());
        step.stream.callback(|| stop.run())?;
    }
    Ok(())
}

/// The batches that one stream stops for, each as its rank and its ticket.
struct Stop(Vec<(Arc<Member>, u64)>);

impl Stop {
    fn run(mut self) {
        let batches = std::mem::take(&mut self.0);
        for (member, ticket) in &batches {
            // SAFETY: the stream has been lent the batch's buffers, and stays here until the wait
            // below has seen the batch end or the world fail.
            unsafe { member.world.exchange.arrive(member, *ticket) };
        }
        for (member, ticket) in &batches {
            if let Err(error) = member.world.exchange.wait(member, *ticket) {
                member.fail_neighbours(&error);
                member.gpu.report_failure(error);
            }
        }
    }
}

/// A device that has faulted drops its callbacks unrun.
impl Drop for Stop {
    fn drop(&mut self) {
        for (member, _) in &self.0 {
            member.world.fail(lost(member.rank, "its device faulted"));
        }
    }
}
