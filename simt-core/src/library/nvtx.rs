//! Lets one of NVIDIA's profilers attach, as NVTX's headers do.
//!
//! NVTX has no library to load: a profiler names its own in a variable, and that fills in the
//! program's tables of functions. The numbers are those of `nvtxTypes.h`.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::ranges::Profiler;
use super::{Search, Vendor, symbols};

const INJECTION: Search = Search {
    variable: "NVTX_INJECTION64_PATH",
    vendor: Vendor::Nvidia,
    names: &[],
    advice: "run the program under `nsys` or `ncu`",
};

const NVTX_VERSION: u32 = 3;
const NVTX_ETID_CALLBACKS: u32 = 1;
const NVTX_ETID_VERSIONINFO: u32 = 3;
const NVTX_CBID_CORE_RANGE_PUSH_A: usize = 9;
const NVTX_CBID_CORE_RANGE_POP: usize = 11;

/// The length of the table of each module, from the core one, whose number is 1.
const TABLE_LENGTHS: [u32; 6] = [16, 9, 15, 7, 16, 7];
const SLOTS: usize = 16;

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

#[repr(C)]
struct Callbacks {
    bytes: usize,
    module_table: extern "C" fn(u32, Option<&mut *const Table>, Option<&mut u32>) -> i32,
}

#[repr(C)]
struct VersionInfo {
    bytes: usize,
    version: u32,
    reserved: u32,
    set_profiler_version: extern "C" fn(u32),
}

extern "C" fn module_table(
    module: u32,
    table: Option<&mut *const Table>,
    length: Option<&mut u32>,
) -> i32 {
    let index = module.wrapping_sub(1) as usize;
    let Some(&known) = TABLE_LENGTHS.get(index) else { return 0 };
    table.into_iter().for_each(|table| *table = &TABLES[index.min(1)]);
    length.into_iter().for_each(|length| *length = known);
    1
}

extern "C" fn export_table(id: u32) -> *const c_void {
    extern "C" fn set_profiler_version(_version: u32) {}

    static CALLBACKS: Callbacks = Callbacks { bytes: size_of::<Callbacks>(), module_table };
    static VERSION: VersionInfo = VersionInfo {
        bytes: size_of::<VersionInfo>(),
        version: NVTX_VERSION,
        reserved: 0,
        set_profiler_version,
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

/// The profiler that started this process, if there is one and it wants ranges.
pub(super) fn attach() -> Option<Profiler> {
    std::env::var_os(INJECTION.variable).filter(|path| !path.is_empty())?;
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
    unsafe { Profiler::new(slot(NVTX_CBID_CORE_RANGE_PUSH_A), slot(NVTX_CBID_CORE_RANGE_POP)) }
}
