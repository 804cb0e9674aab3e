//! One rank's part in one operation, with every length, rank and device checked.

use std::ops::Range;

use simt::{BufferUse, Error, GpuSlice, GpuSliceMut, GpuStream, Pod, Result};

use crate::call::{Call, Kind, Reduction, Transfer};
use crate::world::Step;
use crate::{Communicator, Element, ReduceOp};

/// A buffer of an operation.
#[derive(Clone, Debug)]
pub(crate) struct Operand<'a> {
    pub used: BufferUse<'a>,
    pub addresses: Range<usize>,
    pub is_written: bool,
}

impl<'a> Operand<'a> {
    fn read<T: Pod>(view: GpuSlice<'a, T>) -> Self {
        Self::new(BufferUse::read(view), view.len() * size_of::<T>(), false)
    }

    fn write<T: Pod>(view: GpuSliceMut<'a, T>) -> Self {
        let bytes = view.len() * size_of::<T>();
        Self::new(BufferUse::write(view), bytes, true)
    }

    #[inline]
    fn new(used: BufferUse<'a>, bytes: usize, is_written: bool) -> Self {
        let start = used.as_ptr().expose_provenance();
        Self { used, addresses: start..start + bytes, is_written }
    }
}

#[derive(Debug)]
pub(crate) struct Operation<'a> {
    pub endpoint: Endpoint<'a>,
    pub transfer: Transfer,
    pub first: Operand<'a>,
    pub second: Option<Operand<'a>>,
}

impl<'a> Operation<'a> {
    pub fn step(&self) -> Step<'_> {
        Step {
            member: &self.endpoint.comm.member,
            stream: self.endpoint.stream,
            transfer: &self.transfer,
        }
    }

    pub fn operands(&self) -> impl Iterator<Item = &Operand<'a>> {
        std::iter::once(&self.first).chain(&self.second)
    }
}

/// The communicator and the stream that an operation goes to. It has a constructor for each public
/// method.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Endpoint<'a> {
    pub comm: &'a Communicator,
    pub stream: &'a GpuStream,
}

type Checked<'a> = Result<Operation<'a>>;

impl<'a> Endpoint<'a> {
    pub fn stream_key(self) -> (usize, usize) {
        self.comm.member.stream_key(self.stream)
    }

    pub fn all_reduce<T: Element>(
        self,
        dst: GpuSliceMut<'a, T>,
        src: GpuSlice<'a, T>,
        op: ReduceOp,
    ) -> Checked<'a> {
        let call = Call::of::<T>(Kind::AllReduce(Reduction::of::<T>(op)), src.len());
        self.check_len(&call, "dst", dst.len(), 1)?;
        self.between(call, Operand::write(dst), Operand::read(src))
    }

    pub fn all_reduce_in_place<T: Element>(
        self,
        data: GpuSliceMut<'a, T>,
        op: ReduceOp,
    ) -> Checked<'a> {
        let call = Call::of::<T>(Kind::AllReduce(Reduction::of::<T>(op)), data.len());
        self.within(call, Operand::write(data))
    }

    pub fn reduce<T: Element>(
        self,
        dst: GpuSliceMut<'a, T>,
        src: GpuSlice<'a, T>,
        op: ReduceOp,
        root: usize,
    ) -> Checked<'a> {
        let call = Call::of::<T>(Kind::Reduce(Reduction::of::<T>(op), root), src.len());
        if root != self.comm.rank() {
            return self.within(call, Operand::read(src));
        }
        self.check_len(&call, "dst", dst.len(), 1)?;
        self.between(call, Operand::write(dst), Operand::read(src))
    }

    pub fn reduce_in_place<T: Element>(
        self,
        data: GpuSliceMut<'a, T>,
        op: ReduceOp,
        root: usize,
    ) -> Checked<'a> {
        let call = Call::of::<T>(Kind::Reduce(Reduction::of::<T>(op), root), data.len());
        let is_root = root == self.comm.rank();
        self.within(call, if is_root { Operand::write(data) } else { Operand::read(data.into()) })
    }

    pub fn broadcast<T: Pod>(self, data: GpuSliceMut<'a, T>, root: usize) -> Checked<'a> {
        let call = Call::of::<T>(Kind::Broadcast(root), data.len());
        let is_root = root == self.comm.rank();
        self.within(call, if is_root { Operand::read(data.into()) } else { Operand::write(data) })
    }

    pub fn all_gather<T: Pod>(self, dst: GpuSliceMut<'a, T>, src: GpuSlice<'a, T>) -> Checked<'a> {
        let call = Call::of::<T>(Kind::AllGather, src.len());
        self.check_len(&call, "dst", dst.len(), self.comm.world_size())?;
        self.between(call, Operand::write(dst), Operand::read(src))
    }

    pub fn all_gather_in_place<T: Pod>(self, data: GpuSliceMut<'a, T>) -> Checked<'a> {
        let call = Call::of::<T>(Kind::AllGather, self.share(Kind::AllGather, data.len())?);
        let mut operation = self.within(call, Operand::write(data))?;
        operation.transfer.src += self.comm.rank() * call.bytes();
        Ok(operation)
    }

    pub fn reduce_scatter<T: Element>(
        self,
        dst: GpuSliceMut<'a, T>,
        src: GpuSlice<'a, T>,
        op: ReduceOp,
    ) -> Checked<'a> {
        let call = Call::of::<T>(Kind::ReduceScatter(Reduction::of::<T>(op)), dst.len());
        self.check_len(&call, "src", src.len(), self.comm.world_size())?;
        self.between(call, Operand::write(dst), Operand::read(src))
    }

    pub fn reduce_scatter_in_place<T: Element>(
        self,
        data: GpuSliceMut<'a, T>,
        op: ReduceOp,
    ) -> Checked<'a> {
        let kind = Kind::ReduceScatter(Reduction::of::<T>(op));
        let call = Call::of::<T>(kind, self.share(kind, data.len())?);
        let mut operation = self.within(call, Operand::write(data))?;
        operation.transfer.dst += self.comm.rank() * call.bytes();
        Ok(operation)
    }

    pub fn send<T: Pod>(self, src: GpuSlice<'a, T>, peer: usize) -> Checked<'a> {
        self.within(Call::of::<T>(Kind::Send(peer), src.len()), Operand::read(src))
    }

    pub fn recv<T: Pod>(self, dst: GpuSliceMut<'a, T>, peer: usize) -> Checked<'a> {
        self.within(Call::of::<T>(Kind::Recv(peer), dst.len()), Operand::write(dst))
    }

    /// Makes an operation from one buffer to another.
    #[inline]
    fn between(self, call: Call, dst: Operand<'a>, src: Operand<'a>) -> Checked<'a> {
        let (to, from) = (&dst.addresses, &src.addresses);
        if to.start < from.end && from.start < to.end {
            let name = call.kind.name();
            let reason = format!("dst and src overlap; use {name}_in_place");
            return Err(Error::invalid_argument(name, reason));
        }
        let transfer = Transfer { call, src: from.start, dst: to.start };
        self.finish(transfer, dst, Some(src))
    }

    /// Makes an operation on one buffer.
    #[inline]
    fn within(self, call: Call, data: Operand<'a>) -> Checked<'a> {
        let address = data.addresses.start;
        self.finish(Transfer { call, src: address, dst: address }, data, None)
    }

    #[inline]
    fn finish(
        self,
        transfer: Transfer,
        first: Operand<'a>,
        second: Option<Operand<'a>>,
    ) -> Checked<'a> {
        let (kind, size) = (transfer.call.kind, self.comm.world_size());
        if let Kind::Reduce(_, rank) | Kind::Broadcast(rank) | Kind::Send(rank) | Kind::Recv(rank) =
            kind
            && rank >= size
        {
            let reason = format!("there is no rank {rank} among {size}, counted from 0");
            return Err(Error::invalid_argument(kind.name(), reason));
        }
        // The buffers are compared with the stream when they are lent to it.
        if self.stream.gpu() != *self.comm.gpu() {
            let (rank, gpu) = (self.comm.rank(), self.comm.gpu());
            let reason = format!("the stream does not belong to rank {rank}'s device, {gpu}");
            return Err(Error::invalid_argument(kind.name(), reason));
        }
        Ok(Operation { endpoint: self, transfer, first, second })
    }

    /// Checks that a buffer holds so many times the call's length.
    #[inline]
    fn check_len(self, call: &Call, buffer: &str, len: usize, times: usize) -> Result<()> {
        if call.len.checked_mul(times) == Some(len) {
            return Ok(());
        }
        let each = if times == 1 { String::new() } else { format!(" for each of {times} ranks") };
        let reason = format!("{buffer} has {len} elements, and needs {}{each}", call.len);
        Err(Error::invalid_argument(call.kind.name(), reason))
    }

    /// Returns one rank's part of a buffer.
    fn share(self, kind: Kind, len: usize) -> Result<usize> {
        let size = self.comm.world_size();
        if len.is_multiple_of(size) {
            return Ok(len / size);
        }
        let reason = format!("{len} elements cannot be shared evenly among {size} ranks");
        Err(Error::invalid_argument(kind.name(), reason))
    }
}
