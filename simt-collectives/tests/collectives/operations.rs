//! What one rank does to check every operation, on any back end and with any number of ranks.

use std::fmt::Debug;

use simt::{GpuBuffer, GpuStream, Result, bf16, f16};
use simt_collectives::{Communicator, Element, Group, ReduceOp};

const LEN: usize = 5;

pub fn check_all(comm: &Communicator) -> Result<()> {
    let rank =
        Rank { comm, stream: comm.gpu().stream()?, me: comm.rank(), size: comm.world_size() };
    rank.reductions(|value| value as i8, -1)?;
    rank.reductions(|value| value as u8, 1)?;
    rank.reductions(|value| value as i32, -1)?;
    rank.reductions(|value| value as u32, 1)?;
    rank.reductions(|value| value as i64, -1)?;
    rank.reductions(|value| value as u64, 1)?;
    rank.reductions(f16::from_f64, -1)?;
    rank.reductions(bf16::from_f64, -1)?;
    rank.reductions(|value| value as f32, -1)?;
    rank.reductions(|value| value, -1)?;
    rank.rooted()?;
    rank.shares()?;
    rank.messages()?;
    rank.other_streams()
}

struct Rank<'a> {
    comm: &'a Communicator,
    stream: GpuStream,
    me: usize,
    size: usize,
}

/// A rank's data, which differs from every other's at each place.
fn data(rank: usize, len: usize) -> Vec<u32> {
    (0..len).map(|index| (1000 * (rank + 1) + index) as u32).collect()
}

impl Rank<'_> {
    fn own(&self, len: usize) -> Result<GpuBuffer<u32>> {
        self.comm.gpu().buffer_from_slice(&data(self.me, len))
    }

    fn zeroed(&self, len: usize) -> Result<GpuBuffer<u32>> {
        self.comm.gpu().zeroed(len)
    }

    fn sums(&self, len: usize) -> Vec<u32> {
        (0..len).map(|index| (0..self.size).map(|rank| data(rank, len)[index]).sum()).collect()
    }

    /// Every way to reduce one type, on values that each type holds exactly.
    fn reductions<T: Element + PartialEq + Debug>(
        &self,
        from: fn(f64) -> T,
        sign: i8,
    ) -> Result<()> {
        let value = |rank: usize, index: usize| {
            f64::from(if index == rank { sign } else { 1 }) * ((rank + index) % 3 + 1) as f64
        };
        let own = Vec::from_iter((0..LEN).map(|index| from(value(self.me, index))));
        let src = self.comm.gpu().buffer_from_slice(&own)?;
        let mut dst = self.comm.gpu().zeroed(LEN)?;
        for op in
            [ReduceOp::Sum, ReduceOp::Product, ReduceOp::Min, ReduceOp::Max, ReduceOp::Average]
        {
            // A third has no exact float.
            if op == ReduceOp::Average && !self.size.is_power_of_two() {
                continue;
            }
            let expected = Vec::from_iter((0..LEN).map(|index| {
                let values = (0..self.size).map(|rank| value(rank, index));
                from(match op {
                    ReduceOp::Sum => values.sum(),
                    ReduceOp::Product => values.product(),
                    ReduceOp::Min => values.fold(f64::MAX, f64::min),
                    ReduceOp::Max => values.fold(f64::MIN, f64::max),
                    _ => values.sum::<f64>() / self.size as f64,
                })
            }));
            self.comm.all_reduce(&self.stream, &mut dst, &src, op)?;
            assert_eq!(dst.to_vec()?, expected, "{op:?} of {}", std::any::type_name::<T>());
        }
        assert_eq!(src.to_vec()?, own);
        Ok(())
    }

    fn rooted(&self) -> Result<()> {
        let Self { comm, stream, me, size } = self;
        for root in [0, size - 1] {
            let mut shared = self.own(LEN)?;
            comm.broadcast(stream, &mut shared, root)?;
            assert_eq!(shared.to_vec()?, data(root, LEN));

            let (mut dst, mut own) =
                (self.zeroed(if root == *me { LEN } else { 0 })?, self.own(LEN)?);
            comm.reduce(stream, &mut dst, &own, ReduceOp::Sum, root)?;
            comm.reduce_in_place(stream, &mut own, ReduceOp::Sum, root)?;
            let expected = if root == *me {
                (self.sums(LEN), self.sums(LEN))
            } else {
                (Vec::new(), data(*me, LEN))
            };
            assert_eq!((dst.to_vec()?, own.to_vec()?), expected);
        }
        Ok(())
    }

    fn shares(&self) -> Result<()> {
        let Self { comm, stream, me, size } = self;
        let (whole, share) = (LEN * size, LEN * me..LEN * (me + 1));
        let gathered: Vec<_> = (0..*size).flat_map(|rank| data(rank, LEN)).collect();

        let mut all = self.zeroed(whole)?;
        comm.all_gather(stream, &mut all, &self.own(LEN)?)?;
        assert_eq!(all.to_vec()?, gathered);
        all.fill(0)?;
        all.slice_mut(share.clone())?.upload(&data(*me, LEN))?;
        comm.all_gather_in_place(stream, &mut all)?;
        assert_eq!(all.to_vec()?, gathered);

        // The result goes into a view, and must not stray from it.
        let (mut padded, mut own) = (self.zeroed(LEN + 2)?, self.own(whole)?);
        comm.reduce_scatter(stream, padded.slice_mut(1..=LEN)?, &own, ReduceOp::Sum)?;
        let sums = &self.sums(whole)[share.clone()];
        assert_eq!(padded.to_vec()?, [&[0], sums, &[0]].concat());
        comm.reduce_scatter_in_place(stream, &mut own, ReduceOp::Sum)?;
        let mut expected = data(*me, whole);
        expected[share].copy_from_slice(sums);
        assert_eq!(own.to_vec()?, expected);

        comm.all_gather_in_place(stream, &mut self.zeroed(0)?)
    }

    fn messages(&self) -> Result<()> {
        let Self { comm, stream, me, size } = self;
        // Along a chain, in a type that NCCL does not know.
        let mut relay = comm.gpu().buffer_from_slice(&[[*me as u16 + 7; 3]])?;
        if *me > 0 {
            comm.recv(stream, &mut relay, me - 1)?;
        }
        if me + 1 < *size {
            comm.send(stream, &relay, me + 1)?;
        }
        assert_eq!(relay.to_vec()?, [[7; 3]]);

        // From each to all, itself included, beside a collective.
        let (src, mut total) = (self.own(*size)?, self.own(LEN)?);
        let mut inbox = (0..*size).map(|_| self.zeroed(1)).collect::<Result<Vec<_>>>()?;
        let mut group = Group::new();
        group.all_reduce_in_place(comm, stream, &mut total, ReduceOp::Sum)?;
        for (peer, slot) in inbox.iter_mut().enumerate() {
            group.send(comm, stream, src.slice(peer..=peer)?, peer)?;
            group.recv(comm, stream, slot, peer)?;
        }
        group.submit()?;
        for (peer, slot) in inbox.iter().enumerate() {
            assert_eq!(slot.to_vec()?, [data(peer, *size)[*me]]);
        }
        assert_eq!(total.to_vec()?, self.sums(LEN));
        Ok(())
    }

    /// Producers and consumers on other streams, with nothing but the tracking to order them.
    fn other_streams(&self) -> Result<()> {
        const LARGE: usize = 1 << 14;
        let Self { comm, stream, size, .. } = self;
        let (before, after, beside) =
            (comm.gpu().stream()?, comm.gpu().stream()?, comm.gpu().stream()?);
        let (mut src, mut dst) = (self.zeroed(LARGE)?, self.zeroed(LARGE)?);
        let (mut other, mut history) = (self.zeroed(1)?, self.zeroed(8)?);
        for round in 0..4 {
            before.callback(|| std::thread::sleep(std::time::Duration::from_millis(3)))?;
            before.fill(&mut src, round as u32 + 1)?;
            before.fill(&mut other, round as u32 + 10)?;
            let mut group = Group::new();
            group.all_reduce(comm, stream, &mut dst, &src, ReduceOp::Sum)?;
            group.all_reduce_in_place(comm, &beside, &mut other, ReduceOp::Sum)?;
            group.submit()?;
            after.copy(history.slice_mut(round..=round)?, dst.slice(LARGE - 1..)?)?;
            after.copy(history.slice_mut(round + 4..=round + 4)?, &other)?;
        }
        assert_eq!(history.to_vec()?, [1, 2, 3, 4, 10, 11, 12, 13].map(|n| n * *size as u32));
        Ok(())
    }
}
