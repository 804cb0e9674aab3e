//! All-reduce, broadcast and their kin for [`simt`]: NCCL on NVIDIA, RCCL on AMD, and threads of one
//! process on the CPU. The vendor's library is found at run time.
//!
//! ```
//! use std::time::Duration;
//! use simt_collectives::{Communicator, ReduceOp};
//!
//! fn sum_of_ranks(comm: Communicator) -> simt::Result<Vec<u32>> {
//!     let stream = comm.gpu().stream()?;
//!     let mut data = comm.gpu().buffer_from_slice(&[1, comm.rank() as u32])?;
//!     comm.all_reduce_in_place(&stream, &mut data, ReduceOp::Sum)?;
//!     data.to_vec() // Waits for the all-reduce.
//! }
//!
//! // Under a launcher, each process has one rank: see `Rendezvous`.
//! let ranks = Communicator::on_cpu(4, Duration::from_secs(60))?;
//! let threads = ranks.into_iter().map(|comm| std::thread::spawn(|| sum_of_ranks(comm)));
//! for thread in threads.collect::<Vec<_>>() {
//!     assert_eq!(thread.join().unwrap()?, [4, 6]);
//! }
//! # Ok::<(), simt::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Start under torchrun or Slurm | [`Rendezvous`] |
//! | Drive several devices from one process | [`Communicator::for_gpus`], [`Group`] |
//! | Start from an id that you pass round yourself | [`UniqueId`], [`Communicator::new`] |
//! | Test without a GPU | [`Communicator::on_cpu`] |
//! | Tell failures apart | [`CollectiveError`] |
//!
//! `SIMT_NCCL_LIBRARY` names NCCL's or RCCL's file, in place of the search.
//!
//! # Source layout
//!
//! `methods` checks a call into an `operation`, and `group` lends its buffers and hands it to
//! `nccl` or `cpu`. `world` is what the ranks of one process share. `rendezvous` connects
//! processes, and `control` keeps those connections open to report a rank that fails.

mod call;
mod communicator;
mod control;
mod cpu;
mod element;
mod error;
mod group;
mod id;
mod methods;
mod nccl;
mod operation;
mod rendezvous;
mod world;

pub use communicator::Communicator;
pub use element::{Element, ReduceOp};
pub use error::{CollectiveError, CollectiveErrorKind};
pub use group::Group;
pub use id::UniqueId;
pub use rendezvous::Rendezvous;
