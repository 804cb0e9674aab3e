//! Named ranges for NVIDIA's and AMD's profilers. With none attached, no library is loaded.

use std::ffi::{c_char, c_void};
use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::LazyLock;

use super::{CType, Declarations, FunctionDecl, Library, Need, ROCTX, nvtx};

/// What simt assumes of `roctx.h`.
pub const ROCTX_DECLARATIONS: Declarations =
    Declarations { functions: &ROCTX_FUNCTIONS, constants: &[], structs: &[] };

const ROCTX_FUNCTIONS: [FunctionDecl; 2] = Profiler::functions("roctxRangePushA", "roctxRangePop");

type Push = unsafe extern "C" fn(*const c_char) -> i32;
type Pop = unsafe extern "C" fn() -> i32;

/// A profiler's two functions, which may be called from any thread.
pub(super) struct Profiler {
    push: Push,
    pop: Pop,
}

impl Profiler {
    /// [`Push`] and [`Pop`] under a vendor's names.
    pub const fn functions(push: &'static str, pop: &'static str) -> [FunctionDecl; 2] {
        let pop =
            FunctionDecl { name: pop, params: &[], returns: i32::SHAPE, need: Need::Required };
        [FunctionDecl { name: push, params: &[<*const c_char>::SHAPE], ..pop }, pop]
    }

    /// # Safety
    ///
    /// Each address is null, or a `RangePushA` and a `RangePop` function of NVTX or ROCTX.
    pub unsafe fn new(push: *mut c_void, pop: *mut c_void) -> Option<Self> {
        // SAFETY: the two interfaces share these signatures, and null becomes `None`.
        unsafe {
            let push = std::mem::transmute::<*mut c_void, Option<Push>>(push)?;
            Some(Self { push, pop: std::mem::transmute::<*mut c_void, Option<Pop>>(pop)? })
        }
    }
}

static PROFILERS: LazyLock<Vec<Profiler>> =
    LazyLock::new(|| nvtx::attach().into_iter().chain(attach_roctx()).collect());

/// `rocprofv3 --marker-trace` preloads ROCTX. Older profilers only name themselves in a variable.
fn attach_roctx() -> Option<Profiler> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let wanted = [ROCTX.variable, "HSA_TOOLS_LIB", "ROCP_TOOL_LIBRARIES"].into_iter().any(is_set)
        || ROCTX.exact_names().any(|name| Library::already_loaded(name).is_some());
    let load = |library: &Library| {
        let [push, pop] = ROCTX_FUNCTIONS.map(|function| library.symbol(function.name));
        // SAFETY: these are ROCTX's functions.
        unsafe { Profiler::new(push, pop) }.ok_or_else(|| "it has no ranges".to_owned())
    };
    wanted.then(|| ROCTX.find(load))?.found.ok()
}

/// Names a stretch of this thread's work in a profiler's timeline, until it is dropped.
///
/// Nsight Systems and Nsight Compute show it as an NVTX range, and `rocprofv3 --marker-trace` as a
/// ROCTX range. Ranges nest, so drop them innermost first. With no profiler attached a range does
/// nothing, and its name is not even formatted.
///
/// ```
/// # use simt_loader::ProfilerRange;
/// for step in 0..3 {
///     let _range = ProfilerRange::new(format_args!("step {step}"));
///     // Launches and copies made here belong to the range.
/// }
/// ```
#[derive(Debug)]
#[must_use = "the range ends when this is dropped"]
#[doc(alias = "nvtxRangePush", alias = "roctxRangePush")]
pub struct ProfilerRange {
    _on_this_thread: PhantomData<*const ()>,
}

impl ProfilerRange {
    /// Starts a range. A profiler reads the name up to its first NUL.
    #[inline]
    pub fn new(name: impl Display) -> Self {
        if !PROFILERS.is_empty() {
            push(&name);
        }
        Self { _on_this_thread: PhantomData }
    }
}

#[cold]
fn push(name: &dyn Display) {
    let name = format!("{name}\0");
    for profiler in PROFILERS.iter() {
        // SAFETY: the name ends in NUL, and the profiler copies it.
        unsafe { (profiler.push)(name.as_ptr().cast()) };
    }
}

impl Drop for ProfilerRange {
    #[inline]
    fn drop(&mut self) {
        for profiler in PROFILERS.iter() {
            // SAFETY: this thread pushed the range.
            unsafe { (profiler.pop)() };
        }
    }
}
