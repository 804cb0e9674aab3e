//! How long a graph takes to replay, beside a raw graph in one line; and to capture and update.

use std::ptr::null_mut;

use simt::{GpuGraph, GpuStream, LaunchParams};

use crate::harness::{Bench, BenchResult, Group, Needs, medians, time};
use crate::launch::{LEN, Saxpy};
use crate::raw::check;
use crate::rust::kernels::saxpy;

pub const GROUPS: &[Group] = &[
    Group { name: "graph_replay", needs: Needs::Cuda, run: replay },
    Group { name: "graph_chain", needs: Needs::Cuda, run: |b| chains(b, "graph_chain", 1) },
    Group { name: "graph_branches", needs: Needs::Cuda, run: |b| chains(b, "graph_branches", 4) },
    Group { name: "graph_update", needs: Needs::Nothing, run: update },
    Group { name: "graph_capture", needs: Needs::Nothing, run: capture },
];

const KERNELS: u32 = 1000;
const ROUNDS: usize = 200;

/// A C++ kernel, which keeps program order.
fn replay(bench: &Bench) -> BenchResult {
    let saxpy = Saxpy::new(&bench.gpu)?;
    let graph = bench.gpu.try_capture(|stream| saxpy.launch(KERNELS, Some(stream)))?;
    beside_raw_line(bench, "graph_replay", &graph)
}

/// A safe Rust kernel, which takes turns among this many outputs.
fn chains(bench: &Bench, name: &str, count: u32) -> BenchResult {
    let (gpu, saxpy) = (&bench.gpu, saxpy::load()?);
    let x = gpu.buffer_from_slice(&[1.0; LEN as usize])?;
    let mut ys = (0..count).map(|_| gpu.zeroed(x.len())).collect::<simt::Result<Vec<_>>>()?;
    let graph = gpu.capture(|stream| {
        let params = LaunchParams::new(1, LEN).on(stream);
        (0..KERNELS)
            .try_for_each(|i| saxpy.launch(params, (1.0, &x, &mut ys[(i % count) as usize])))
    })?;
    beside_raw_line(bench, name, &graph)?;
    let sum = ((ROUNDS + 1) * (KERNELS / count) as usize) as f32;
    for y in ys {
        if y.to_vec()? != [sum; LEN as usize] {
            return Err(format!("{name} lost some of its additions").into());
        }
    }
    Ok(())
}

/// Reports the time from a replay to the end of the wait for it.
fn beside_raw_line(bench: &Bench, name: &str, graph: &GpuGraph) -> BenchResult {
    const THREAD_LOCAL_CAPTURE: i32 = 1;
    let (saxpy, stream) = (Saxpy::new(&bench.gpu)?, bench.gpu.stream()?);
    let (raw, handle) = (&saxpy.raw, stream.as_raw());
    let (mut recording, mut executable) = (null_mut(), null_mut());
    bench.gpu.sync()?;
    // SAFETY: the stream is alive, and idle until the capture ends.
    unsafe {
        check((raw.cuStreamBeginCapture_v2)(handle, THREAD_LOCAL_CAPTURE))?;
        saxpy.launch_raw(KERNELS, handle)?;
        check((raw.cuStreamEndCapture)(handle, &mut recording))?;
        check((raw.cuGraphInstantiateWithFlags)(&mut executable, recording, 0))?;
        check((raw.cuGraphDestroy)(recording))?;
    }
    // SAFETY: the graph and its buffers outlive the wait.
    let replay_raw = || unsafe {
        check((raw.cuGraphLaunch)(executable, handle))?;
        check((raw.cuStreamSynchronize)(handle))
    };
    let replay = || Ok(graph.replay_on(&stream).and_then(|()| stream.sync())?);
    let [simt, bare] = medians(ROUNDS, [&mut || time(replay), &mut || time(replay_raw)])?;
    bench.report(name, "us", simt * 1e6, "cuGraphLaunch", bare * 1e6);
    // SAFETY: the graph is idle, and not used again.
    check(unsafe { (raw.cuGraphExecDestroy)(executable) })
}

/// Changes the scalar of one launch of a chain.
fn update(bench: &Bench) -> BenchResult {
    let (gpu, saxpy, params) = (&bench.gpu, saxpy::load()?, LaunchParams::new(1, LEN));
    let (x, mut y) = (gpu.zeroed(LEN as usize)?, gpu.zeroed(LEN as usize)?);
    let mut last = y.owned_slice(..)?;
    let mut chain = |stream: &GpuStream| {
        (1..KERNELS).try_for_each(|_| saxpy.launch(params, (1.0, &x, &mut y)))?;
        stream.label("last", || saxpy.launch(params, (1.0, &x, &mut y)))
    };
    let mut graph = gpu.capture(&mut chain)?;
    let mut update = || Ok(graph.update("last", || saxpy.launch(params, (2.0, &x, &mut last)))?);
    let mut capture = || Ok(gpu.capture(&mut chain).map(drop)?);
    let [simt, again] = medians(20, [&mut || time(&mut update), &mut || time(&mut capture)])?;
    bench.report("graph_update", "us", simt * 1e6, "capturing again", again * 1e6);
    Ok(())
}

/// Captures fills of different buffers. In linear time the ratio is 1.
fn capture(bench: &Bench) -> BenchResult {
    let gpu = &bench.gpu;
    let of_fills = |count| -> BenchResult<_> {
        let mut buffers =
            (0..count).map(|_| gpu.zeroed::<u32>(1)).collect::<simt::Result<Vec<_>>>()?;
        Ok(move || {
            let mut graph = None;
            let fill_all =
                |stream: &GpuStream| buffers.iter_mut().try_for_each(|b| stream.fill(b, 1));
            let seconds = time(|| Ok(gpu.capture(fill_all).map(|made| graph = Some(made))?))?;
            // The next capture must not wait while this graph is destroyed.
            drop(graph);
            gpu.trim()?;
            Ok(seconds / f64::from(count) * 1e9)
        })
    };
    let [many, few] = medians(3, [&mut of_fills(100_000)?, &mut of_fills(10_000)?])?;
    bench.report("graph_capture", "ns", many, "each of 10,000 fills", few);
    Ok(())
}
