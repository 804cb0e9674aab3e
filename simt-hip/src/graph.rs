//! Translates the calls about graphs.

use std::ops::Range;

use simt_core::driver::*;
use simt_core::vendor::{GraphCalls, VendorApi, VendorGraphs};

use crate::driver::Hip;
use crate::sys::*;

/// Older releases run a launch on a capturing stream at once, and leave it out of the graph.
const CAPTURES_LAUNCHES: Version = Version { major: 5, minor: 5 };
/// Older releases can lose a dependency as they share a graph's nodes out among streams. Newer ones
/// have another scheduler, in versions of which a branch can miss its stream's earlier work.
const KEEPS_DEPENDENCIES: Range<Version> =
    Version { major: 6, minor: 3 }..Version { major: 7, minor: 2 };

// SAFETY: each method makes the call that AMD documents to do what the contract says.
unsafe impl VendorGraphs for Hip {
    const SET_TAILS: u32 = hipStreamSetCaptureDependencies;
    type NodeParams = hipKernelNodeParams;

    fn graph_calls(&self) -> GraphCalls<Self::NodeParams> {
        let symbols = &self.symbols;
        GraphCalls {
            capture_info: symbols.hipStreamGetCaptureInfo_v2,
            set_tails: symbols.hipStreamUpdateCaptureDependencies,
            end_capture: symbols.hipStreamEndCapture,
            nodes: symbols.hipGraphGetNodes,
            dependencies: symbols.hipGraphNodeGetDependencies,
            add_dependencies: symbols.hipGraphAddDependencies,
            set_launch: symbols.hipGraphKernelNodeSetParams,
            instantiate: symbols.hipGraphInstantiateWithFlags,
            destroy_recording: symbols.hipGraphDestroy,
            update_launch: symbols.hipGraphExecKernelNodeSetParams,
            launch_graph: symbols.hipGraphLaunch,
            destroy_graph: symbols.hipGraphExecDestroy,
        }
    }

    fn node_params(launch: &Launch) -> Self::NodeParams {
        let Launch { function, blocks, threads, shared_bytes, args, .. } = *launch;
        hipKernelNodeParams {
            blockDim: [threads.x, threads.y, threads.z],
            extra: std::ptr::null_mut(),
            func: function,
            gridDim: [blocks.x, blocks.y, blocks.z],
            kernelParams: args,
            sharedMemBytes: shared_bytes,
        }
    }

    fn graph_limits(&self) -> GraphLimits {
        GraphLimits {
            // The runtime has four streams for a graph, and leaves out the wait of a node's sixth
            // successor.
            branches: if KEEPS_DEPENDENCIES.contains(&self.version) { 4 } else { 1 },
            // It looks for each new tail among all the nodes.
            branching_steps: 8192,
            // Each update takes new room for the arguments, which only the graph's end gives back.
            // Older releases are not known to leave a launch that is under way as it was.
            updates: if self.version < KEEPS_DEPENDENCIES.start { 0 } else { 16384 },
            // It follows a graph's edges by recursion.
            stack_bytes_per_node: 1024,
            has_dependent_launch: false,
        }
    }

    unsafe fn begin_capture(&self, stream: StreamHandle) -> DriverResult {
        if self.version < CAPTURES_LAUNCHES {
            let what = "the capture of hipModuleLaunchKernel";
            return Err(Failure::missing_symbol(what, Some(CAPTURES_LAUNCHES)));
        }
        // SAFETY: the caller's stream is alive.
        unsafe {
            self.call(&self.symbols.hipStreamBeginCapture, |f| {
                f(stream, hipStreamCaptureModeRelaxed)
            })
        }
    }
}
