//! The one way that operations reach their streams: together, with their buffers lent.

use std::slice;
use std::sync::Arc;

use simt::{Error, Result};

use crate::operation::{Endpoint, Operation};
use crate::world::distinct;
use crate::{Communicator, cpu, nccl};

/// A capture refuses this, since a graph's replays could not be watched.
const ACTION: &str = "enqueue a collective";

/// Operations that go ahead together, so that none waits for another: sends with their receives, or
/// one thread's calls for several ranks.
///
/// Nothing reaches a stream before [`submit`](Self::submit), so the group follows all work that was
/// enqueued until then. A group that is dropped does nothing.
///
/// ```
/// # use simt_collectives::{Communicator, Group};
/// let ranks = Communicator::on_cpu(2, std::time::Duration::from_secs(60))?;
/// let [first, second] = [ranks[0].gpu(), ranks[1].gpu()];
/// let streams = [first.stream()?, second.stream()?];
/// let (src, mut dst) = (first.buffer_from_slice(&[7u16, 8])?, second.zeroed::<u16>(2)?);
///
/// let mut group = Group::new();
/// group.send(&ranks[0], &streams[0], &src, 1)?;
/// group.recv(&ranks[1], &streams[1], &mut dst, 0)?;
/// group.submit()?;
/// assert_eq!(dst.to_vec()?, [7, 8]);
/// # Ok::<(), simt::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use = "a group does nothing until it is submitted"]
#[doc(alias("ncclGroupStart", "ncclGroupEnd"))]
pub struct Group<'a> {
    operations: Vec<Operation<'a>>,
}

impl<'a> Group<'a> {
    /// Makes an empty group.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn add(&mut self, operation: Operation<'a>) -> Result<()> {
        let api = |operation: &Operation<'_>| operation.endpoint.comm.gpu().api();
        if let Some(first) = self.operations.first().filter(|first| api(first) != api(&operation)) {
            let reason = format!("the group is on {}, and not on {}", api(first), api(&operation));
            return Err(Error::invalid_argument(operation.transfer.call.kind.name(), reason));
        }
        self.operations.push(operation);
        Ok(())
    }

    /// Enqueues every operation.
    ///
    /// # Errors
    ///
    /// If one operation writes what another uses, as owned views allow, or a communicator has failed.
    pub fn submit(self) -> Result<()> {
        let mut operands: Vec<_> = self.operations.iter().flat_map(Operation::operands).collect();
        operands.retain(|operand| !operand.addresses.is_empty());
        operands.sort_unstable_by_key(|operand| operand.addresses.start);
        let (mut used_until, mut written_until) = (0, 0);
        for operand in operands {
            let (start, end) = (operand.addresses.start, operand.addresses.end);
            if start < if operand.is_written { used_until } else { written_until } {
                let reason = "one of its operations writes memory that another uses";
                return Err(Error::invalid_argument("submit a group", reason));
            }
            used_until = used_until.max(end);
            written_until = written_until.max(if operand.is_written { end } else { 0 });
        }
        let places = || self.operations.iter().map(|operation| operation.endpoint);
        let comms =
            distinct(places().map(|endpoint| endpoint.comm), |comm| Arc::as_ptr(&comm.member));
        self.lend(&distinct(places(), |endpoint| endpoint.stream_key()), &comms)
    }

    /// Lends each device's buffers to the first of its streams, and then enqueues. One allocation may
    /// be on several of them, so the others start after that stream, and it ends after them.
    fn lend(&self, streams: &[Endpoint<'_>], comms: &[&Communicator]) -> Result<()> {
        let Some(first) = streams.first() else { return enqueue(&self.operations, comms) };
        let is_here = |endpoint: &Endpoint<'_>| endpoint.comm.gpu() == first.comm.gpu();
        let (others, rest) = streams[1..].split_at(streams[1..].partition_point(is_here));
        let here = self.operations.iter().filter(|operation| is_here(&operation.endpoint));
        let uses = Vec::from_iter(here.flat_map(Operation::operands).map(|operand| operand.used));
        let follow = |later: &Endpoint<'_>, earlier: &Endpoint<'_>| {
            later.stream.wait_for(&earlier.stream.record()?)
        };
        first.stream.with_uses_held(&uses, ACTION, &mut || {
            others.iter().try_for_each(|other| follow(other, first))?;
            let result = self.lend(rest, comms);
            others.iter().map(|other| follow(first, other)).fold(result, Result::and)
        })
    }
}

/// Submits one operation as a group of one would, with nothing to sort or allocate.
pub(crate) fn submit(operation: &Operation<'_>) -> Result<()> {
    let Operation { endpoint, first, second, .. } = operation;
    let uses = [first.used, second.as_ref().unwrap_or(first).used];
    let mut enqueue = || enqueue(slice::from_ref(operation), &[endpoint.comm]);
    endpoint.stream.with_uses_held(&uses, ACTION, &mut enqueue)
}

/// Takes each communicator's enqueue lock, in the order given, and then calls the back end.
fn enqueue(operations: &[Operation<'_>], comms: &[&Communicator]) -> Result<()> {
    if let Some((next, rest)) = comms.split_first() {
        let _guard = next.member.enqueue_lock.lock();
        return enqueue(operations, rest);
    }
    let Some(first) = operations.first() else { return Ok(()) };
    operations.iter().try_for_each(|op| op.endpoint.comm.check())?;

    // From here on the other ranks count on these calls, so an error fails the communicators.
    // Empty ones are compared too, though the back ends skip them.
    let admit = |op: &Operation<'_>| op.endpoint.comm.member.admit(&op.transfer.call);
    let steps = operations.iter().map(|op| (op.endpoint.comm.link.as_deref(), op.step()));
    // SAFETY: the enqueue locks were taken above, and both callers run this inside
    // `with_uses_held`.
    let result = operations.iter().try_for_each(admit).and_then(|()| unsafe {
        match first.endpoint.comm.link {
            Some(_) => nccl::enqueue(steps),
            None => cpu::enqueue(steps.map(|(_, step)| step)),
        }
    });
    let fail =
        |op: &Operation<'_>, error: &Error| op.endpoint.comm.member.world.fail(error.clone());
    result.inspect_err(|error| operations.iter().for_each(|op| fail(op, error)))
}
