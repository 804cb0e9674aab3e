//! Lets one of NVIDIA's profilers attach, as NVTX's headers do.
//!
//! NVTX has no library to load: a profiler names its own in a variable, and that fills in the
//! program's tables of functions.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::ranges::Profiler;
use super::{Declarations, Search, Vendor};
use crate::{constants, structs, symbols};

const INJECTION: Search = Search {
    variable: "NVTX_INJECTION64_PATH",
    vendor: Vendor::Nvidia,
    names: &[],
    advice: "run the program under `nsys` or `ncu`",
};

/// What simt assumes of NVTX's headers.
pub const NVTX_DECLARATIONS: Declarations = Declarations {
    functions: &Profiler::functions("nvtxRangePushA", "nvtxRangePop"),
    constants: &[CONSTANTS],
    structs: STRUCTS,
};

constants! {
    const CONSTANTS;
    NVTX_VERSION: u32 = 3;
    NVTX_ETID_CALLBACKS: u32 = 1;
    NVTX_ETID_VERSIONINFO: u32 = 3;
    NVTX_CB_MODULE_CORE: u32 = 1;
    NVTX_CBID_CORE_RangePushA: usize = 9;
    NVTX_CBID_CORE_RangePop: usize = 11;
    NVTX_CBID_CORE_SIZE: u32 = 16;
    NVTX_CBID_CUDA_SIZE: u32 = 9;
    NVTX_CBID_OPENCL_SIZE: u32 = 15;
    NVTX_CBID_CUDART_SIZE: u32 = 7;
    NVTX_CBID_CORE2_SIZE: u32 = 16;
    NVTX_CBID_SYNC_SIZE: u32 = 7;
}

type ModuleTable = extern "C" fn(u32, Option<&mut *const Table>, Option<&mut u32>) -> i32;

structs! {
    const STRUCTS;
    struct NvtxExportTableCallbacks { struct_size: usize, GetModuleFunctionTable: Option<ModuleTable> }
    struct NvtxExportTableVersionInfo {
        struct_size: usize,
        version: u32,
        reserved0: u32,
        SetInjectionNvtxVersion: Option<extern "C" fn(u32)>,
    }
}

/// The length of each module's table, in the order of their numbers.
const TABLE_LENGTHS: [u32; 6] = [
    NVTX_CBID_CORE_SIZE,
    NVTX_CBID_CUDA_SIZE,
    NVTX_CBID_OPENCL_SIZE,
    NVTX_CBID_CUDART_SIZE,
    NVTX_CBID_CORE2_SIZE,
    NVTX_CBID_SYNC_SIZE,
];
/// No module has more.
const SLOTS: usize = NVTX_CBID_CORE_SIZE as usize;

type Slot = AtomicPtr<c_void>;

/// The core module's functions, as the profiler sets them; and room for those of the others.
static CORE: [Slot; SLOTS] = [const { Slot::new(ptr::null_mut()) }; SLOTS];
static UNUSED: [Slot; SLOTS] = [const { Slot::new(ptr::null_mut()) }; SLOTS];

/// A pointer to each slot, and then null.
type Table = [Option<&'static Slot>; SLOTS + 1];

const fn table_of(slots: &'static [Slot; SLOTS]) -> Table {
    let (mut table, mut index) = ([None; SLOTS + 1], 1);
    while index < SLOTS {
        table[index] = Some(&slots[index]);
        index += 1;
    }
    table
}

static TABLES: [Table; 2] = [table_of(&CORE), table_of(&UNUSED)];

extern "C" fn module_table(
    module: u32,
    table: Option<&mut *const Table>,
    length: Option<&mut u32>,
) -> i32 {
    let index = module.wrapping_sub(NVTX_CB_MODULE_CORE) as usize;
    let Some(&known) = TABLE_LENGTHS.get(index) else { return 0 };
    table.into_iter().for_each(|table| *table = &TABLES[index.min(1)]);
    length.into_iter().for_each(|length| *length = known);
    1
}

extern "C" fn export_table(id: u32) -> *const c_void {
    extern "C" fn set_profiler_version(_version: u32) {}

    static CALLBACKS: NvtxExportTableCallbacks = NvtxExportTableCallbacks {
        struct_size: size_of::<NvtxExportTableCallbacks>(),
        GetModuleFunctionTable: Some(module_table),
    };
    static VERSION: NvtxExportTableVersionInfo = NvtxExportTableVersionInfo {
        struct_size: size_of::<NvtxExportTableVersionInfo>(),
        version: NVTX_VERSION,
        reserved0: 0,
        SetInjectionNvtxVersion: Some(set_profiler_version),
    };
    match id {
        NVTX_ETID_CALLBACKS => (&raw const CALLBACKS).cast(),
        NVTX_ETID_VERSIONINFO => (&raw const VERSION).cast(),
        _ => ptr::null(),
    }
}

symbols! {
    struct Injection;
    fn InitializeInjectionNvtx2(export_table: *const c_void);
}

/// Returns the profiler that started this process, if there is one and it wants ranges.
pub(super) fn attach() -> Option<Profiler> {
    INJECTION.named()?;
    let attach = INJECTION.find(|library| {
        // SAFETY: this is the entry point of `nvtxInit.h`, and the tables are static.
        match unsafe { Injection::load(library)?.InitializeInjectionNvtx2(export_table as _) } {
            Ok(0) | Err(_) => Err("it declined to attach".to_owned()),
            Ok(_) => Ok(()),
        }
    });
    attach.found.ok()?;
    let slot = |index: usize| CORE[index].load(Ordering::Acquire);
    // SAFETY: a profiler leaves each slot null, or sets it to its function for that slot.
    unsafe { Profiler::new(slot(NVTX_CBID_CORE_RangePushA), slot(NVTX_CBID_CORE_RangePop)) }
}
