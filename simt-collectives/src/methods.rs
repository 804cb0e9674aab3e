//! The operations as users call them: each is a method of a communicator and of a group.

use simt::{GpuSlice, GpuSliceMut, GpuStream, Pod, Result};

use crate::group::submit;
use crate::operation::Endpoint;
use crate::{Communicator, Element, Group, ReduceOp};

macro_rules! operations {
    ($(
        $(#[$doc:meta])*
        fn $name:ident<T: $bound:ident>($($buffer:ident: $view:ident),*; $($arg:ident: $type:ty),*);
    )*) => {
        /// Each operation is enqueued on `stream`, and is ordered with all other uses of its buffers
        /// as a kernel would be. One on no elements moves no data, but every rank must still make it.
        ///
        /// A wrong length, rank or device is an error that leaves the communicator as it was.
        impl Communicator {$(
            $(#[$doc])*
            pub fn $name<'a, T: $bound>(
                &self,
                stream: &GpuStream,
                $($buffer: impl Into<$view<'a, T>>,)*
                $($arg: $type,)*
            ) -> Result<()> {
                submit(&Endpoint { comm: self, stream }.$name($($buffer.into(),)* $($arg),*)?)
            }
        )*}

        impl<'a> Group<'a> {$(
            #[doc = concat!("Adds a [`Communicator::", stringify!($name), "`].")]
            pub fn $name<T: $bound>(
                &mut self,
                comm: &'a Communicator,
                stream: &'a GpuStream,
                $($buffer: impl Into<$view<'a, T>>,)*
                $($arg: $type,)*
            ) -> Result<()> {
                self.add(Endpoint { comm, stream }.$name($($buffer.into(),)* $($arg),*)?)
            }
        )*}
    };
}

operations! {
    /// Combines all ranks' `src` into each rank's `dst`, which is as long.
    #[doc(alias = "ncclAllReduce")]
    fn all_reduce<T: Element>(dst: GpuSliceMut, src: GpuSlice; op: ReduceOp);

    /// Replaces each rank's `data` with the combination of all ranks'.
    fn all_reduce_in_place<T: Element>(data: GpuSliceMut; op: ReduceOp);

    /// Combines all ranks' `src` into the root's `dst`, which is as long. The other ranks' `dst` is
    /// left alone, and may be empty.
    #[doc(alias = "ncclReduce")]
    fn reduce<T: Element>(dst: GpuSliceMut, src: GpuSlice; op: ReduceOp, root: usize);

    /// Replaces the root's `data` with the combination of all ranks'.
    fn reduce_in_place<T: Element>(data: GpuSliceMut; op: ReduceOp, root: usize);

    /// Copies the root's `data` over the other ranks'.
    #[doc(alias = "ncclBroadcast")]
    fn broadcast<T: Pod>(data: GpuSliceMut; root: usize);

    /// Lays all ranks' `src` end to end, in the order of the ranks, in each rank's `dst`.
    #[doc(alias = "ncclAllGather")]
    fn all_gather<T: Pod>(dst: GpuSliceMut, src: GpuSlice;);

    /// `data` has one share for each rank. Each rank gives its own share, and gets the others.
    fn all_gather_in_place<T: Pod>(data: GpuSliceMut;);

    /// Combines all ranks' `src`, which has one share for each rank, and puts each rank's share of
    /// the result in its `dst`.
    #[doc(alias = "ncclReduceScatter")]
    fn reduce_scatter<T: Element>(dst: GpuSliceMut, src: GpuSlice; op: ReduceOp);

    /// `data` has one share for each rank. Each rank's own share is replaced with the combination
    /// of that share on all ranks.
    fn reduce_scatter_in_place<T: Element>(data: GpuSliceMut; op: ReduceOp);

    /// Sends to a peer's [`recv`](Self::recv) of the same type and length. The stream may wait for
    /// that, so ranks that send to each other, or to themselves, need a [`Group`].
    #[doc(alias = "ncclSend")]
    fn send<T: Pod>(src: GpuSlice; peer: usize);

    /// Receives from a peer's [`send`](Self::send).
    #[doc(alias = "ncclRecv")]
    fn recv<T: Pod>(dst: GpuSliceMut; peer: usize);
}
