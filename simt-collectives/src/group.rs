//! The one way that operations reach their streams: together, with their buffers lent.

use std::ptr;

use simt::{BufferUse, ComputeApi, Error, Result};
use smallvec::SmallVec;

use crate::operation::Operation;
use crate::{cpu, nccl};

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
    /// An empty group.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn add(&mut self, operation: Operation<'a>) -> Result<()> {
        let api = |operation: &Operation<'_>| operation.place.comm.gpu().api();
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
        submit(&self.operations)
    }
}

pub(crate) type Few<T> = SmallVec<[T; 2]>;

/// The different values of `items`, by `key` and in its order.
pub(crate) fn distinct<T, K: Ord>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Few<T> {
    let mut items: Few<T> = items.collect();
    items.sort_unstable_by_key(&key);
    items.dedup_by_key(|item| key(item));
    items
}

pub(crate) fn submit(operations: &[Operation<'_>]) -> Result<()> {
    let streams = distinct(operations.iter(), |operation| operation.place.stream_key());
    lend(operations, &streams)
}

/// Lends each of these operations' streams all of its buffers, and then enqueues.
fn lend(operations: &[Operation<'_>], streams: &[&Operation<'_>]) -> Result<()> {
    let Some((next, rest)) = streams.split_first() else { return enqueue(operations) };
    let key = next.place.stream_key();
    let on_stream = operations.iter().filter(|operation| operation.place.stream_key() == key);
    let uses: Few<BufferUse<'_>> =
        on_stream.flat_map(Operation::operands).map(|operand| operand.used).collect();
    next.place.stream.with_uses(&uses, || lend(operations, rest))?
}

fn enqueue(operations: &[Operation<'_>]) -> Result<()> {
    let comms = operations.iter().map(|operation| operation.place.comm);
    let comms = distinct(comms, |comm| ptr::from_ref(&*comm.member).addr());
    let _turns: Few<_> = comms.iter().map(|comm| comm.member.turn.lock()).collect();
    for operation in operations {
        operation.place.comm.check_takes(operation.place.stream)?;
    }
    let operations: Few<_> = operations.iter().filter(|op| op.transfer.call.len > 0).collect();
    let Some(first) = operations.first() else { return Ok(()) };

    // From here on the other ranks count on these calls, so an error fails the communicators.
    let admit = |op: &&Operation<'_>| op.place.comm.member.admit(op.transfer.call);
    let result =
        operations.iter().try_for_each(admit).and_then(|()| match first.place.comm.gpu().api() {
            ComputeApi::Cpu => cpu::enqueue(&operations),
            _ => nccl::enqueue(&operations),
        });
    result.inspect_err(|error| comms.iter().for_each(|comm| comm.member.world.fail(error.clone())))
}
