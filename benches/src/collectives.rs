//! `allreduce`: simt's all-reduce beside NCCL's bare one, on the same communicator and buffers.
//!
//! The ranks are two child processes. Where there is one card they share it and talk over loopback,
//! which is slow; so a lone rank is timed too, where NCCL only enqueues a copy and simt's own time
//! has nothing to hide behind.

use std::env;
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use libloading::Library;
use simt::{BufferUse, ComputeApi, PhysicalGpu};
use simt_collectives::{Communicator, ReduceOp, Rendezvous};

use crate::harness::{Bench, BenchResult, Group, Needs, medians, time};
use crate::raw::{Handle, check};

pub const GROUPS: &[Group] = &[Group { name: "allreduce", needs: Needs::Nccl, run }];

const CHILD: &str = "SIMT_BENCH_RANK";
const TIMEOUT: Duration = Duration::from_secs(60);
const FLOAT32: i32 = 7;
const SUM: i32 = 0;

type AllReduce = unsafe extern "C" fn(Handle, Handle, usize, i32, i32, Handle, Handle) -> i32;

fn run(bench: &Bench) -> BenchResult {
    if env::var_os(CHILD).is_some() { run_rank(bench) } else { start_ranks() }
}

fn start_ranks() -> BenchResult {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
    let start = |rank: &str| -> BenchResult<_> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("allreduce").envs([(CHILD, "1"), ("RANK", rank), ("LOCAL_RANK", rank)]);
        command.envs([("WORLD_SIZE", "2"), ("MASTER_ADDR", "127.0.0.1"), ("MASTER_PORT", &port)]);
        command.envs([("NCCL_SOCKET_IFNAME", "lo"), ("NCCL_IB_DISABLE", "1")]);
        let names_one_card = env::var("SIMT_DEVICE").is_ok_and(|device| device.contains(':'));
        if names_one_card || PhysicalGpu::count(ComputeApi::Cuda)? == 1 {
            // NCCL takes two ranks on one card only if it thinks that they are on two machines.
            command.env("NCCL_HOSTID", format!("rank{rank}"));
        }
        Ok(command.spawn()?)
    };
    let statuses = [start("0")?, start("1")?].map(|mut child| child.wait());
    statuses.into_iter().try_for_each(|status| match status? {
        status if status.success() => Ok(()),
        status => Err(format!("a rank ended with {status}").into()),
    })
}

fn run_rank(bench: &Bench) -> BenchResult {
    let rendezvous = Rendezvous::from_env()?;
    let gpu = rendezvous.local_gpu()?;
    let _scope = gpu.lock()?;
    let pair = rendezvous.connect(&gpu, TIMEOUT)?;
    measure(bench, &pair, "allreduce", 4 << 20, 1, 201)?;
    measure(bench, &pair, "allreduce_4kib", 1 << 10, 10, 21)?;
    if pair.rank() == 0 {
        let alone = Communicator::for_gpus(std::slice::from_ref(&gpu), TIMEOUT)?;
        measure(bench, &alone[0], "allreduce_4kib_one_rank", 1 << 10, 500, 101)?;
    }
    Ok(())
}

/// Times `calls` all-reduces of `len` floats, and the wait for them.
fn measure(
    bench: &Bench,
    comm: &Communicator,
    name: &str,
    len: usize,
    calls: u32,
    rounds: usize,
) -> BenchResult {
    let file = env::var_os("SIMT_NCCL_LIBRARY").unwrap_or_else(|| "libnccl.so.2".into());
    // SAFETY: simt has loaded this library and never unloads it, and that is the signature.
    let all_reduce: AllReduce = unsafe { *Library::new(file)?.get(b"ncclAllReduce")? };
    let (gpu, size) = (comm.gpu(), comm.world_size());
    let (stream, src) = (gpu.stream()?, gpu.buffer_from_slice(&vec![1.5f32; len])?);
    let (mut dst, mut raw_dst) = (gpu.zeroed::<f32>(len)?, gpu.zeroed::<f32>(len)?);
    gpu.sync()?;

    let mut with_simt = || {
        time(|| {
            (0..calls).try_for_each(|_| comm.all_reduce(&stream, &mut dst, &src, ReduceOp::Sum))?;
            Ok(stream.sync()?)
        })
    };
    let (from, to) = (BufferUse::read(&src).as_ptr(), BufferUse::write(&mut raw_dst).as_ptr());
    let (raw_comm, on) = (comm.as_raw(), stream.as_raw());
    let mut with_nccl = || {
        time(|| {
            // SAFETY: both buffers hold `len` floats, and nothing else uses them until the wait.
            let call = |_| check(unsafe { all_reduce(from, to, len, FLOAT32, SUM, raw_comm, on) });
            (0..calls).try_for_each(call)?;
            Ok(stream.sync()?)
        })
    };
    let seconds = medians(rounds, [&mut with_simt, &mut with_nccl])?;

    if [dst.to_vec()?, raw_dst.to_vec()?].concat().iter().any(|&sum| sum != 1.5 * size as f32) {
        return Err(format!("{name} gave wrong sums").into());
    }
    if comm.rank() == 0 {
        let [simt, nccl] = seconds.map(|seconds| seconds * 1e6 / f64::from(calls));
        bench.report(name, "us", simt, "raw NCCL", nccl);
    }
    Ok(())
}
