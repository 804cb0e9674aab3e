//! The calls that capture, change and launch graphs.

use std::ptr;

use super::put;
use super::shared::{Args, expect_flags};
use crate::graph::Graph;
use crate::machine::{Machine, Object};
use crate::misuse;
use crate::status::*;
use crate::work::Work;

const RELAXED: i32 = 2;
const SET_DEPENDENCIES: u32 = 1;
const LOSSY_QUERY: i32 = 402;
/// The data of an edge from a kernel's programmatic port.
const PROGRAMMATIC: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];

/// A launch's node, as one vendor describes it.
trait NodeParams {
    unsafe fn work(&self, machine: &mut Machine) -> Status<Work>;
}

#[repr(C)]
struct CudaNode {
    function: usize,
    shape: [[u32; 3]; 2],
    shared: u32,
    args: Args,
}

#[repr(C)]
struct HipNode {
    threads: [u32; 3],
    _extra: Args,
    function: usize,
    blocks: [u32; 3],
    args: Args,
    shared: u32,
}

impl NodeParams for CudaNode {
    unsafe fn work(&self, machine: &mut Machine) -> Status<Work> {
        // SAFETY: the caller of the exported function vouches for the arguments.
        unsafe { machine.kernel(self.function, self.shape, self.shared, self.args) }
    }
}

impl NodeParams for HipNode {
    unsafe fn work(&self, machine: &mut Machine) -> Status<Work> {
        // SAFETY: the caller of the exported function vouches for the arguments.
        unsafe {
            machine.kernel(self.function, [self.blocks, self.threads], self.shared, self.args)
        }
    }
}

fn graph(machine: &mut Machine, handle: usize, is_executable: bool) -> &mut Graph {
    match machine.object(handle) {
        Object::Graph(graph) if graph.is_executable == is_executable => graph,
        _ => misuse!("{handle:#x} is not that kind of graph"),
    }
}

fn capture(machine: &mut Machine, stream: usize) -> &mut Graph {
    machine.stream(stream).1.capture.as_mut().unwrap_or_else(|| misuse!("no capture"))
}

/// Changes a node of the executable graph with this handle, or else of its recording.
unsafe fn set_launch(
    machine: &mut Machine,
    executable: Option<usize>,
    node: usize,
    params: *const impl NodeParams,
) -> Status {
    // SAFETY: the caller of the exported function vouches for `params`.
    let work = unsafe { (*params).work(machine) }?;
    let recording = machine.recording_of(node);
    let node = graph(machine, executable.unwrap_or(recording), executable.is_some()).node(node);
    if !std::mem::replace(&mut node.work, work).is_kernel() {
        misuse!("that node is not a launch");
    }
    Ok(())
}

unsafe fn list<T>(start: *const T, len: usize) -> Vec<T> {
    // SAFETY: the caller of the exported function vouches for the list.
    (0..len).map(|index| unsafe { start.add(index).read() }).collect()
}

exports! {
    Cuda cuStreamBeginCapture_v2, Hip hipStreamBeginCapture: (stream: usize, mode: i32) => |m| {
        expect_flags(mode, RELAXED);
        m.working()?;
        if stream == 0 || m.stream(stream).1.capture.replace(Graph { stream, ..Graph::default() }).is_some() {
            misuse!("stream {stream:#x} cannot begin a capture");
        }
        Ok(())
    };
    Cuda cuStreamGetCaptureInfo_v2, Hip hipStreamGetCaptureInfo_v2: (
        stream: usize, status: *mut i32, _id: usize, _graph: usize, tails: *mut *const usize, len: *mut usize
    ) => |m| {
        let graph = capture(m, stream);
        graph.programmatic.is_empty().then_some(()).ok_or(LOSSY_QUERY)?;
        put(status, 1).and(put(tails, graph.tails.as_ptr())).and(put(len, graph.tails.len()))
    };
    Cuda cuStreamGetCaptureInfo_v3: (
        stream: usize, status: *mut i32, _id: usize, _graph: usize, tails: *mut *const usize,
        edges: *mut *const u8, len: *mut usize
    ) => |m| {
        let graph = capture(m, stream);
        put(edges, ptr::null())?;
        put(status, 1).and(put(tails, graph.tails.as_ptr())).and(put(len, graph.tails.len()))
    };
    Cuda cuStreamUpdateCaptureDependencies, Hip hipStreamUpdateCaptureDependencies:
    (stream: usize, tails: *const usize, len: usize, flags: u32) => |m| {
        expect_flags(flags, SET_DEPENDENCIES);
        let graph = capture(m, stream);
        (graph.tails, graph.programmatic) = (list(tails, len), Vec::new());
        Ok(())
    };
    Cuda cuStreamUpdateCaptureDependencies_v2:
    (stream: usize, tails: *const usize, edges: *const [u8; 8], len: usize, flags: u32) => |m| {
        expect_flags(flags, SET_DEPENDENCIES);
        let graph = capture(m, stream);
        (graph.tails, graph.programmatic) = (list(tails, len), Vec::new());
        for (&tail, edge) in graph.tails.iter().zip(list(edges, len)).filter(|(_, edge)| *edge != [0; 8]) {
            expect_flags(edge, PROGRAMMATIC);
            graph.programmatic.push(tail);
        }
        Ok(())
    };
    Cuda cuStreamEndCapture, Hip hipStreamEndCapture: (stream: usize, out: *mut usize) => |m| {
        let graph = m.stream(stream).1.capture.take().unwrap_or_else(|| misuse!("no capture"));
        if m.failing { Err(UNKNOWN) } else { put(out, m.create(Object::Graph(graph))?) }
    };

    Cuda cuGraphGetNodes, Hip hipGraphGetNodes: (recording: usize, _out: usize, len: *mut usize) => |m| {
        put(len, graph(m, recording, false).nodes.len())
    };
    Cuda cuGraphNodeGetDependencies, Hip hipGraphNodeGetDependencies:
    (node: usize, out: *mut usize, len: *mut usize) => |m| {
        let recording = m.recording_of(node);
        let found = &graph(m, recording, false).node(node).dependencies;
        let count = found.len().min(*len);
        out.copy_from(found.as_ptr(), count);
        put(len, count)
    };
    Cuda cuGraphAddDependencies, Hip hipGraphAddDependencies:
    (recording: usize, from: *const usize, to: *const usize, len: usize) => |m| {
        for (earlier, later) in list(from, len).into_iter().zip(list(to, len)) {
            graph(m, recording, false).add_dependency(earlier, later);
        }
        Ok(())
    };
    Cuda cuGraphKernelNodeSetParams: (node: usize, params: *const CudaNode) => |m| {
        set_launch(m, None, node, params)
    };
    Hip hipGraphKernelNodeSetParams: (node: usize, params: *const HipNode) => |m| {
        set_launch(m, None, node, params)
    };
    Cuda cuGraphExecKernelNodeSetParams: (handle: usize, node: usize, params: *const CudaNode) => |m| {
        set_launch(m, Some(handle), node, params)
    };
    Hip hipGraphExecKernelNodeSetParams: (handle: usize, node: usize, params: *const HipNode) => |m| {
        set_launch(m, Some(handle), node, params)
    };

    Cuda cuGraphInstantiateWithFlags, Hip hipGraphInstantiateWithFlags:
    (out: *mut usize, recording: usize, _flags: u64) => |m| {
        let copy = Graph { is_executable: true, ..graph(m, recording, false).clone() };
        copy.check_joined();
        put(out, m.create(Object::Graph(copy))?)
    };
    Cuda cuGraphLaunch, Hip hipGraphLaunch: (handle: usize, stream: usize) => |m| {
        let graph = graph(m, handle, true).clone();
        graph.check_races();
        graph.nodes.into_iter().try_for_each(|node| m.submit(stream, node.work))
    };
    Cuda cuGraphDestroy, Cuda cuGraphExecDestroy, Hip hipGraphDestroy, Hip hipGraphExecDestroy:
    (handle: usize) => |m| m.destroy(handle);
}
