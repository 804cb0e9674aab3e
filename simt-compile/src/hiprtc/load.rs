//! Loads hiprtc and comgr, the compiler behind it, on a thread that then makes every call to them.
//!
//! hiprtc compiles one program at a time anyway. The thread gives clang the stack that it expects,
//! and lets the two live in a namespace of their own, whose C library is set up for no other thread.

use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::{mem, ptr};

use parking_lot::Mutex;
use simt_loader::{Declarations, Library, below, structs, symbols};
use simt_types::{CompileError, compile_error};

use crate::rtc::{Calls, Getter, Handle, STACK_BYTES, Strings};
use crate::{Output, Unit};

symbols! {
    struct Symbols;
    fn hiprtcGetErrorString(status: i32) -> *const c_char;
    fn hiprtcCreateProgram(
        program: *mut Handle, text: *const c_char, name: *const c_char,
        count: i32, headers: Strings, names: Strings,
    );
    fn hiprtcDestroyProgram(program: *mut Handle);
    fn hiprtcAddNameExpression(program: Handle, expression: *const c_char);
    fn hiprtcCompileProgram(program: Handle, count: i32, options: Strings);
    fn hiprtcGetLoweredName(program: Handle, expression: *const c_char, symbol: *mut *const c_char);
    fn hiprtcGetProgramLogSize(program: Handle, bytes: *mut usize);
    fn hiprtcGetProgramLog(program: Handle, log: *mut u8);
    fn hiprtcGetCodeSize(program: Handle, bytes: *mut usize);
    fn hiprtcGetCode(program: Handle, code: *mut u8);
}

structs! {
    const STRUCTS;
    struct amd_comgr_metadata_node_t { handle: u64 }
}

symbols! {
    struct Comgr;
    fn amd_comgr_get_isa_count(count: *mut usize);
    fn amd_comgr_get_isa_name(index: usize, name: *mut *const c_char);
    fn amd_comgr_get_isa_metadata(name: *const c_char, node: *mut amd_comgr_metadata_node_t);
    fn amd_comgr_destroy_metadata(node: amd_comgr_metadata_node_t);
}

/// What simt assumes of `hiprtc.h`.
pub const DECLARATIONS: Declarations =
    Declarations { functions: Symbols::FUNCTIONS, constants: &[], structs: &[] };

/// What simt assumes of `amd_comgr.h`.
pub const COMGR_DECLARATIONS: Declarations =
    Declarations { functions: Comgr::FUNCTIONS, constants: &[], structs: STRUCTS };

const TRIPLE: &str = "amdgcn-amd-amdhsa--";
const OTHER_COMGR: &str = "the process has loaded the comgr of another ROCm";
const PANICKED: &str = "its thread has panicked";

type Open<'a> = &'a mut dyn FnMut(&Path) -> Result<Library, String>;
type Request = Box<dyn FnOnce(&Loaded) + Send>;

/// The thread of one copy of hiprtc. Like the library, it lasts as long as the process.
pub(super) struct Worker {
    requests: Arc<Mutex<Vec<Request>>>,
    thread: Thread,
}

impl Worker {
    pub fn start(path: &Path) -> Result<Self, String> {
        Self::start_with(path, Loaded::open)
    }

    /// Starts a copy that shares nothing with any other, so that the two can compile at once.
    pub fn start_apart(path: &Path) -> Result<Self, String> {
        Self::start_with(path, Loaded::open_apart)
    }

    fn start_with(path: &Path, open: fn(&Path) -> Result<Loaded, String>) -> Result<Self, String> {
        let (requests, started) = (Arc::new(Mutex::new(Vec::new())), Arc::new(OnceLock::new()));
        let (path, queue, report) = (path.to_owned(), Arc::clone(&requests), Arc::clone(&started));
        let work = move || {
            let loaded = catch_unwind(|| open(&path));
            let loaded = loaded.unwrap_or_else(|_| Err(PANICKED.to_owned()));
            let _ = report.set(loaded.as_ref().map(drop).map_err(String::clone));
            if let Ok(loaded) = loaded {
                loaded.serve(&queue);
            }
        };
        let thread = thread::Builder::new().name("simt-hiprtc".into()).stack_size(STACK_BYTES);
        let thread = thread
            .spawn(work)
            .map(|handle| handle.thread().clone())
            .map_err(|error| format!("no thread can be started for it: {error}"))?;
        started.wait().clone()?;
        Ok(Self { requests, thread })
    }

    /// Refuses a target that hiprtc would crash on, with a clause about "it".
    pub fn check_target(&self, target: &str) -> Result<(), String> {
        let target = target.to_owned();
        self.run(move |loaded| loaded.check_target(&target)).ok_or(PANICKED)?
    }

    /// The options must name a target that passed [`check_target`](Self::check_target).
    pub fn compile(&self, unit: Unit, options: Vec<String>) -> Result<Output, CompileError> {
        // SAFETY: `open` took the calls and the getter from one library.
        let output =
            self.run(move |loaded| unsafe { loaded.calls.compile(&unit, options, loaded.code) });
        output
            .ok_or_else(|| compile_error::unavailable(format!("hiprtc will not do: {PANICKED}")))?
    }

    fn run<R: Clone + Send + Sync + 'static>(
        &self,
        request: impl FnOnce(&Loaded) -> R + Send + 'static,
    ) -> Option<R> {
        let result = Arc::new(OnceLock::new());
        let reply = Arc::clone(&result);
        self.requests.lock().push(Box::new(move |loaded| {
            let _ = reply.set(catch_unwind(AssertUnwindSafe(|| request(loaded))).ok());
        }));
        self.thread.unpark();
        result.wait().clone()
    }
}

struct Loaded {
    calls: Calls,
    code: Getter,
    comgr: Comgr,
    /// The processors that it compiles for.
    processors: Vec<String>,
}

impl Loaded {
    fn open(path: &Path) -> Result<Self, String> {
        let loaded = Self::open_with(path, &mut Library::open);
        // The process may have an older libstdc++ than conda's build needs, or another ROCm's comgr.
        if loaded.as_ref().is_err_and(|why| why.contains("libstdc++") || why == OTHER_COMGR) {
            return Self::open_apart(path).or(loaded);
        }
        loaded
    }

    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn open_apart(path: &Path) -> Result<Self, String> {
        let mut namespace = libc::LM_ID_NEWLM;
        Self::open_with(path, &mut |path| open_in(&mut namespace, path))
    }

    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    fn open_apart(_: &Path) -> Result<Self, String> {
        Err("this system cannot load a library twice".to_owned())
    }

    fn open_with(path: &Path, open: Open<'_>) -> Result<Self, String> {
        // SAFETY: libraries with these symbols have AMD's signatures.
        let (symbols, comgr) =
            unsafe { (Symbols::load(&open(path)?)?, Comgr::load(&open_comgr(path, open)?)?) };
        Self::new(&symbols, comgr).ok_or_else(|| "it does not list its targets".to_owned())
    }

    fn new(symbols: &Symbols, comgr: Comgr) -> Option<Self> {
        let mut count = 0;
        let mut processors = Vec::new();
        // SAFETY: each call writes to the variables that it is given, and names are static strings.
        unsafe {
            comgr.amd_comgr_get_isa_count(&raw mut count).ok()?;
            for index in 0..count {
                let mut name = ptr::null();
                comgr.amd_comgr_get_isa_name(index, &raw mut name).ok()?;
                let name = CStr::from_ptr(name.as_ref()?).to_str().ok()?;
                processors.extend(name.strip_prefix(TRIPLE).map(str::to_owned));
            }
        }
        let calls = Calls {
            create_program: symbols.hiprtcCreateProgram.function?,
            destroy_program: symbols.hiprtcDestroyProgram.function?,
            add_name_expression: symbols.hiprtcAddNameExpression.function?,
            compile_program: symbols.hiprtcCompileProgram.function?,
            get_lowered_name: symbols.hiprtcGetLoweredName.function?,
            get_error_string: symbols.hiprtcGetErrorString.function?,
            get_program_log: (
                symbols.hiprtcGetProgramLogSize.function?,
                symbols.hiprtcGetProgramLog.function?,
            ),
        };
        Some(Self {
            calls,
            code: (symbols.hiprtcGetCodeSize.function?, symbols.hiprtcGetCode.function?),
            comgr,
            processors,
        })
    }

    fn serve(&self, queue: &Mutex<Vec<Request>>) -> ! {
        loop {
            let requests = mem::take(&mut *queue.lock());
            if requests.is_empty() {
                thread::park();
            }
            requests.into_iter().for_each(|request| request(self));
        }
    }

    fn check_target(&self, target: &str) -> Result<(), String> {
        let (processor, features) = target.split_once(':').unwrap_or((target, ""));
        if !self.processors.iter().any(|known| known == processor) {
            return Err(format!(
                "it does not know {processor}, only {}",
                self.processors.join(", ")
            ));
        }
        let name = CString::new(format!("{TRIPLE}{target}")).unwrap_or_default();
        let mut node = amd_comgr_metadata_node_t::default();
        // SAFETY: the name is a C string, and the node is destroyed only if it was made.
        unsafe {
            if self.comgr.amd_comgr_get_isa_metadata(name.as_ptr(), &raw mut node) != Ok(0) {
                return Err(format!("its {processor} cannot have the features {features}"));
            }
            let _ = self.comgr.amd_comgr_destroy_metadata(node);
        }
        Ok(())
    }
}

/// Returns the newest comgr beside hiprtc, or else one that the system's loader knows.
fn open_comgr(hiprtc: &Path, open: Open<'_>) -> Result<Library, String> {
    let (patterns, names): (&[_], _) = match cfg!(windows) {
        true => (
            &["amd_comgr_*.dll", "amd_comgr*.dll", "amd_comgr.dll"],
            ["amd_comgr_3.dll", "amd_comgr_2.dll"],
        ),
        false => (&["libamd_comgr.so.*"], ["libamd_comgr.so.3", "libamd_comgr.so.2"]),
    };
    let hiprtc = hiprtc.canonicalize().unwrap_or_default();
    let files = hiprtc.parent().map(|dir| below(&[dir.to_owned()], patterns)).unwrap_or_default();
    let mut files = files.iter().filter(|file| file.is_file());
    let Some(file) = files.find_map(|file| file.file_name()?.to_str()) else {
        let library = names.iter().find_map(|name| open(Path::new(name)).ok());
        return library.ok_or_else(|| format!("it needs ROCm's comgr, such as {}", names[0]));
    };
    let library =
        open(&hiprtc.with_file_name(file)).map_err(|why| format!("it needs {file}, and {why}"))?;
    // hiprtc asks for it by name, and gets whichever copy was loaded first.
    let by_name = names
        .iter()
        .find(|name| file.starts_with(*name))
        .and_then(|name| open(Path::new(name)).ok());
    let address = |library: &Library| library.symbol("amd_comgr_get_version");
    match by_name {
        Some(other) if address(&other) != address(&library) => Err(OTHER_COMGR.to_owned()),
        _ => Ok(library),
    }
}

/// Loads a library, and its own copies of what it needs, apart from the rest of the process.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn open_in(namespace: &mut libc::Lmid_t, path: &Path) -> Result<Library, String> {
    let name = CString::new(path.as_os_str().as_encoded_bytes()).unwrap_or_default();
    // SAFETY: the library is trusted as it is in `Library::open`, and the handle is checked.
    unsafe {
        let handle = libc::dlmopen(*namespace, name.as_ptr(), libc::RTLD_NOW);
        if handle.is_null()
            || libc::dlinfo(handle, libc::RTLD_DI_LMID, ptr::from_mut(namespace).cast()) != 0
        {
            return Err("it cannot be loaded in a namespace of its own".to_owned());
        }
        Ok(Library::adopt(libloading::os::unix::Library::from_raw(handle).into(), path))
    }
}
