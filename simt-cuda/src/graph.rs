//! Translates the calls about graphs.

use std::ptr;

use simt_core::driver::*;
use simt_core::vendor::{GraphCalls, VendorApi, VendorGraphs, if_available};

use crate::driver::Cuda;
use crate::sys::*;

// SAFETY: each method makes the call that NVIDIA documents to do what the contract says.
unsafe impl VendorGraphs for Cuda {
    const SET_TAILS: u32 = CU_STREAM_SET_CAPTURE_DEPENDENCIES;
    type NodeParams = CUDA_KERNEL_NODE_PARAMS_v1;

    fn graph_calls(&self) -> GraphCalls<Self::NodeParams> {
        let symbols = &self.symbols;
        GraphCalls {
            capture_info: symbols.cuStreamGetCaptureInfo_v2,
            set_tails: symbols.cuStreamUpdateCaptureDependencies,
            end_capture: symbols.cuStreamEndCapture,
            nodes: symbols.cuGraphGetNodes,
            dependencies: symbols.cuGraphNodeGetDependencies,
            add_dependencies: symbols.cuGraphAddDependencies,
            set_launch: symbols.cuGraphKernelNodeSetParams,
            instantiate: symbols.cuGraphInstantiateWithFlags,
            destroy_recording: symbols.cuGraphDestroy,
            update_launch: symbols.cuGraphExecKernelNodeSetParams,
            launch_graph: symbols.cuGraphLaunch,
            destroy_graph: symbols.cuGraphExecDestroy,
        }
    }

    fn node_params(launch: &Launch) -> Self::NodeParams {
        let Launch { function, blocks, threads, shared_bytes, args, .. } = *launch;
        CUDA_KERNEL_NODE_PARAMS_v1 {
            func: function,
            gridDimX: blocks.x,
            gridDimY: blocks.y,
            gridDimZ: blocks.z,
            blockDimX: threads.x,
            blockDimY: threads.y,
            blockDimZ: threads.z,
            sharedMemBytes: shared_bytes,
            kernelParams: args,
            extra: ptr::null_mut(),
        }
    }

    fn graph_limits(&self) -> GraphLimits {
        let has_edge_data = self.symbols.cuStreamUpdateCaptureDependencies_v2.function.is_some();
        GraphLimits { has_dependent_launch: has_edge_data, ..GraphLimits::NONE }
    }

    unsafe fn begin_capture(&self, stream: StreamHandle) -> DriverResult {
        // SAFETY: the caller's stream is alive.
        unsafe {
            self.call(&self.symbols.cuStreamBeginCapture_v2, |f| {
                f(stream, CU_STREAM_CAPTURE_MODE_RELAXED)
            })
        }
    }

    /// The older call fails while a tail is programmatic.
    unsafe fn tails_instead(
        &self,
        stream: StreamHandle,
        list: &mut *const NodeHandle,
        len: &mut usize,
    ) -> DriverResult<bool> {
        let mut edges = ptr::null();
        // SAFETY: the caller's stream is alive, and the call only writes its outputs.
        if_available(unsafe {
            self.call(&self.symbols.cuStreamGetCaptureInfo_v3, |f| {
                f(stream, &mut 0, ptr::null_mut(), ptr::null_mut(), list, &mut edges, len)
            })
        })
    }

    unsafe fn set_programmatic_tails(
        &self,
        stream: StreamHandle,
        tails: &[NodeHandle],
        programmatic: NodeHandle,
    ) -> DriverResult {
        let early = CUgraphEdgeData {
            from_port: CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
            _type: CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
            ..Default::default()
        };
        let edge = |&tail| if tail == programmatic { early } else { Default::default() };
        let edges: Vec<_> = tails.iter().map(edge).collect();
        // SAFETY: the caller's stream is capturing, and the call only reads the two lists.
        unsafe {
            self.call(&self.symbols.cuStreamUpdateCaptureDependencies_v2, |f| {
                f(stream, tails.as_ptr(), edges.as_ptr(), tails.len(), Self::SET_TAILS)
            })
        }
    }
}
