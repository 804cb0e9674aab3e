//! Real RCCL, as far as it gets on interpreted cards: up to its first kernel. `scripts/test rccl`
//! runs these.

use simt::{ComputeApi, Gpu, PhysicalGpu, Result};
use simt_collectives::{Communicator, ReduceOp};

use crate::PATIENT;

fn connect(cards: i32) -> Result<Vec<Communicator>> {
    let gpus = (0..cards).map(|index| Gpu::new(PhysicalGpu::get(ComputeApi::Hip, index)?));
    Communicator::for_gpus(&gpus.collect::<Result<Vec<_>>>()?, PATIENT * 5)
}

/// RCCL makes copies of these, so they need no kernel.
#[test]
#[ignore = "needs RCCL and an AMD card"]
fn one_rank_reduces_and_gathers() -> Result<()> {
    let comm = connect(1)?.remove(0);
    let (gpu, stream) = (comm.gpu(), comm.gpu().stream()?);
    let values = gpu.buffer_from_slice(&[1u32, 2, 3])?;
    let (mut sums, mut gathered) = (gpu.zeroed(3)?, gpu.zeroed(3)?);
    comm.all_reduce(&stream, &mut sums, &values, ReduceOp::Sum)?;
    comm.all_gather(&stream, &mut gathered, &sums)?;
    assert_eq!(gathered.to_vec()?, [1, 2, 3]);
    Ok(())
}

#[test]
#[ignore = "needs RCCL and two AMD cards"]
fn two_ranks_connect() -> Result<()> {
    let ranks = Vec::from_iter(connect(2)?.iter().map(|comm| (comm.rank(), comm.world_size())));
    assert_eq!(ranks, [(0, 2), (1, 2)]);
    Ok(())
}
