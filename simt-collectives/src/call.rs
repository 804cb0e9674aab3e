//! What a rank asks for, apart from its buffers: the part that all ranks must agree on.

use std::fmt;

use crate::element::{Element, Number, ReduceOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reduction {
    pub number: Number,
    pub op: ReduceOp,
}

impl Reduction {
    pub fn of<T: Element>(op: ReduceOp) -> Self {
        Self { number: T::NUMBER, op }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    AllReduce(Reduction),
    Reduce(Reduction, usize),
    ReduceScatter(Reduction),
    Broadcast(usize),
    AllGather,
    /// To this peer.
    Send(usize),
    /// From this peer.
    Recv(usize),
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce(_) => "all_reduce",
            Self::Reduce(..) => "reduce",
            Self::ReduceScatter(_) => "reduce_scatter",
            Self::Broadcast(_) => "broadcast",
            Self::AllGather => "all_gather",
            Self::Send(_) => "send",
            Self::Recv(_) => "recv",
        }
    }

    /// Returns the one other rank that takes part, unless all do.
    pub fn peer(self) -> Option<usize> {
        match self {
            Self::Send(peer) | Self::Recv(peer) => Some(peer),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Call {
    pub kind: Kind,
    /// In elements. For a gather or a scatter, one rank's share.
    pub len: usize,
    pub element_bytes: usize,
    pub element_name: &'static str,
}

impl Call {
    pub fn of<T>(kind: Kind, len: usize) -> Self {
        Self { kind, len, element_bytes: size_of::<T>(), element_name: std::any::type_name::<T>() }
    }

    pub fn bytes(&self) -> usize {
        self.len * self.element_bytes
    }

    /// Returns what the other side must ask for, where `rank` asks for this.
    pub fn counterpart(self, rank: usize) -> Self {
        let kind = match self.kind {
            Kind::Send(_) => Kind::Recv(rank),
            Kind::Recv(_) => Kind::Send(rank),
            collective => collective,
        };
        Self { kind, ..self }
    }
}

/// Prints as `reduce (Sum of 4 x f32, to rank 0)`.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (", self.kind.name())?;
        if let Kind::AllReduce(how) | Kind::Reduce(how, _) | Kind::ReduceScatter(how) = self.kind {
            write!(f, "{:?} of ", how.op)?;
        }
        write!(f, "{} x {}", self.len, self.element_name)?;
        match self.kind {
            Kind::Reduce(_, rank) | Kind::Send(rank) => write!(f, ", to rank {rank})"),
            Kind::Broadcast(rank) | Kind::Recv(rank) => write!(f, ", from rank {rank})"),
            Kind::AllGather | Kind::ReduceScatter(_) => f.write_str(" for each rank)"),
            Kind::AllReduce(_) => f.write_str(")"),
        }
    }
}

/// A call with its addresses, which are equal or nested only in the ways that NCCL calls in place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub call: Call,
    pub src: usize,
    pub dst: usize,
}
