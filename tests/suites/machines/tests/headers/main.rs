//! Every signature, constant, size and offset that simt declares by hand, against each release of
//! its vendor's header.

mod assertions;
#[path = "../../../../../simt-collectives/src/nccl/sys.rs"]
#[allow(dead_code, reason = "only the declarations are used here")]
mod nccl;

use std::ffi::c_void;

use self::assertions::{Header, differences};
use simt_loader::{CType, Constant, Declarations, Field, FunctionDecl, Need, Shape, Struct};
use simt_test_support::Tool;
use simt_types::{Callback, StreamHandle, Version};

/// The macro makes `cuda.h` declare the exported names that it has since replaced.
const CUDA: &str = "
    #define __CUDA_API_VERSION_INTERNAL
    #include <cuda.h>
    extern CUstreamCallback stream_callback;";

/// The templates that wrap some of HIP's functions would make their names ambiguous.
const HIP: &str = "
    #define __HIP_PLATFORM_AMD__
    #define __HIP_DISABLE_CPP_FUNCTIONS__
    #include <hip/hip_runtime_api.h>
    #if HIP_VERSION_MAJOR < 6
    using hipDeviceProp_tR0000 = hipDeviceProp_t;
    #else
    #include <hip/hip_deprecated.h>
    #endif
    extern hipStreamCallback_t stream_callback;";

const CUDA_12: (Tool, u32, u32) = (Tool::Cuda12, 12, 9);
const CUDA_13: (Tool, u32, u32) = (Tool::Cuda13, 13, 2);
const HIP_5: (Tool, u32, u32) = (Tool::Hip5Headers, 5, 2);
const HIP_6: (Tool, u32, u32) = (Tool::Hip6Headers, 6, 2);
const HIP_7: (Tool, u32, u32) = (Tool::Hip7Headers, 7, 1);

/// All of the releases, or a skip.
fn headers(prelude: &'static str, releases: &[(Tool, u32, u32)]) -> Option<Vec<Header>> {
    let header = |&(tool, major, minor): &(Tool, u32, u32)| {
        Some(Header { version: Version { major, minor }, folders: vec![tool.include()?], prelude })
    };
    releases.iter().map(header).collect()
}

#[track_caller]
fn assert_agree(declarations: &Declarations, headers: Option<Vec<Header>>) {
    let Some(headers) = headers else { return };
    let found = differences(declarations, &headers);
    assert!(found.is_empty(), "the headers disagree:\n{}", found.join("\n"));
}

/// Adds the signature of a [`Callback`], which the tables leave opaque.
fn with_callback(declarations: Declarations) -> Declarations {
    let _: fn(Callback) -> unsafe extern "C" fn(StreamHandle, i32, *mut c_void) = |same| same;
    let params = &[StreamHandle::SHAPE, i32::SHAPE, <*mut c_void>::SHAPE];
    let callback = FunctionDecl {
        name: "stream_callback",
        params,
        returns: Shape::Void,
        need: Need::Required,
    };
    Declarations {
        functions: [declarations.functions, &[callback]].concat().leak(),
        ..declarations
    }
}

#[test]
fn cuda_driver() {
    let declarations = with_callback(simt_cuda::DECLARATIONS);
    assert_agree(&declarations, headers(CUDA, &[CUDA_12, CUDA_13]));
}

#[test]
fn hip_runtime() {
    let declarations = with_callback(simt_hip::DECLARATIONS);
    assert_agree(&declarations, headers(HIP, &[HIP_5, HIP_6, HIP_7]));
}

#[test]
fn nvrtc() {
    let headers = headers("#include <nvrtc.h>", &[CUDA_12, CUDA_13]);
    assert_agree(&simt_compile::nvrtc::DECLARATIONS, headers);
}

/// No package has HIP 7's `hiprtc.h`.
#[test]
fn hiprtc() {
    let prelude = "#define __HIP_PLATFORM_AMD__\n#include <hip/hiprtc.h>";
    assert_agree(&simt_compile::hiprtc::DECLARATIONS, headers(prelude, &[HIP_5, HIP_6]));
}

#[test]
fn comgr() {
    let headers = headers("#include <amd_comgr/amd_comgr.h>", &[(Tool::Rocm6, 6, 3)]);
    assert_agree(&simt_compile::hiprtc::COMGR_DECLARATIONS, headers);
}

#[test]
fn nccl() {
    let mut headers = headers("#include <nccl.h>", &[(Tool::NcclHeaders, 2, 28)]);
    let Some(cuda) = Tool::Cuda12.include() else { return };
    headers.iter_mut().flatten().for_each(|header| header.folders.push(cuda.clone()));
    assert_agree(&nccl::DECLARATIONS, headers);
}

#[test]
fn nvtx() {
    let headers = headers("#include <nvtx3/nvToolsExt.h>", &[(Tool::NvtxHeaders, 3, 0)]);
    assert_agree(&simt_loader::NVTX_DECLARATIONS, headers);
}

#[test]
fn roctx() {
    let headers = headers("#include <roctracer/roctx.h>", &[HIP_6, HIP_7]);
    assert_agree(&simt_loader::ROCTX_DECLARATIONS, headers);
}

/// `cudaTypedefs.h` names a type after each version that brought or changed a function.
#[test]
fn cuda_functions_came_with_the_versions_that_errors_name() {
    let Some(headers) = headers("#include <cudaTypedefs.h>", &[CUDA_12]) else { return };
    let names = headers[0].names();
    for function in simt_cuda::DECLARATIONS.functions {
        let Need::Optional(Some(Version { major, minor })) = function.need else { continue };
        let base = function.name.split("_v").next().unwrap();
        let typedef = format!("PFN_{base}_v{}", major * 1000 + minor * 10);
        assert!(names.contains(&typedef), "{} did not come with {major}.{minor}", function.name);
    }
}

/// A copy of `items` in which `change` has been applied to each.
fn changed<T: Copy>(items: &[T], change: impl Fn(&mut T)) -> &'static [T] {
    let items = items.to_vec().leak();
    items.iter_mut().for_each(change);
    items
}

#[test]
fn planted_mistakes_are_found() {
    let Some(headers) = headers(HIP, &[HIP_5, HIP_7]) else { return };
    let real = simt_hip::DECLARATIONS;
    let plant_constant = |constant: &mut Constant| match constant.name {
        "hipDeviceAttributeWarpSize" => constant.value = 10,
        "hipErrorNotReady" => constant.name = "hipErrorNotRaedy",
        _ => {}
    };
    let plant_function = |function: &mut FunctionDecl| match function.name {
        "hipMalloc" => function.params = &[Shape::Pointer(&Shape::Address), Shape::Integer(4)],
        "hipFree" => function.params = &[Shape::Address, Shape::Integer(4)],
        "hipGetErrorName" => function.returns = Shape::Integer(4),
        "hipMemGetInfo" => function.params = &[Shape::Pointer(&Shape::Integer(4)); 2],
        "hipStreamDestroy" => function.params = &[Shape::Pointer(&Shape::Opaque)],
        "hipModuleLaunchCooperativeKernel" => function.need = Need::Required,
        _ => {}
    };
    let plant_struct = |item: &mut Struct| match item.name {
        "hipUUID" => item.bytes = 32,
        "hipDeviceProp_tR0600" => {
            item.fields = changed(item.fields, |f: &mut Field| f.offset = 396)
        }
        _ => {}
    };
    let planted = Declarations {
        functions: changed(real.functions, plant_function),
        constants: changed(real.constants, |list| *list = changed(list, plant_constant)),
        structs: changed(real.structs, plant_struct),
    };

    let in_both = [
        "hipDeviceAttributeWarpSize is not 10",
        "hipMalloc has another signature",
        "hipFree has another signature",
        "hipGetErrorName has another signature",
        "hipMemGetInfo has another signature",
        "hipStreamDestroy has another signature",
        "sizeof(hipUUID) is not 32",
    ];
    let mut expected = vec![
        "5.2: hipModuleLaunchCooperativeKernel is not declared".to_owned(),
        "7.1: offsetof(hipDeviceProp_tR0600, gcnArchName) is not 396".to_owned(),
        "no release has hipErrorNotRaedy".to_owned(),
    ];
    expected
        .extend(in_both.iter().flat_map(|line| [format!("5.2: {line}"), format!("7.1: {line}")]));
    let mut found = differences(&planted, &headers);
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}
