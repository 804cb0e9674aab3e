//! Keeps what compilers made, in memory and on disk. Trouble with the disk only costs speed.

mod disk;
mod entry;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use simt_types::{CompileError, CompileErrorKind, compile_error};

use self::entry::Entry;
use super::key::Key;
use super::names::plain_names;
use super::unit::with_toolkit;
use super::{CODE_HASH, Compiler, Goal, Inputs, Output, Source, Unit, outside, own_names};

pub use disk::{DiskCache, Usage};

const DEFAULT_DISK_MIB: u64 = 1024;
const MEMORY_BYTES: usize = 64 << 20;

type CompileResult = Result<Entry, CompileError>;
/// Threads that want the same kernel wait on one slot.
type Slot = Arc<OnceLock<CompileResult>>;

/// Compiled kernels by the hash of everything that went into them.
#[derive(Debug)]
pub struct Cache {
    disk: Option<DiskCache>,
    memory: Mutex<Memory>,
}

#[derive(Debug, Default)]
struct Memory {
    slots: HashMap<u128, Slot>,
    bytes: usize,
}

/// Returns the folder for all that simt caches: `SIMT_CACHE_DIR`, else `simt` in the user's cache
/// folder.
pub fn cache_root() -> Option<PathBuf> {
    let path =
        |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = || match cfg!(windows) {
        true => path("LOCALAPPDATA"),
        false => path("XDG_CACHE_HOME")
            .filter(|dir| dir.is_absolute())
            .or_else(|| Some(path("HOME")?.join(".cache"))),
    };
    std::path::absolute(path("SIMT_CACHE_DIR").or_else(|| Some(usual()?.join("simt")))?).ok()
}

fn limit_from_env() -> u64 {
    let text = env::var("SIMT_CACHE_MAX_MIB").unwrap_or_default();
    let mib = text.trim().parse().unwrap_or_else(|_| {
        if !text.trim().is_empty() {
            simt_types::note!(
                "SIMT_CACHE_MAX_MIB is {text:?}, not a whole number; using {DEFAULT_DISK_MIB}"
            );
        }
        DEFAULT_DISK_MIB
    });
    mib.saturating_mul(1 << 20)
}

impl Cache {
    /// Makes an empty cache in memory, over `disk`.
    pub fn new(disk: Option<DiskCache>) -> Self {
        Self { disk, memory: Mutex::default() }
    }

    /// Returns the process's cache, as the environment describes it on first use.
    pub fn global() -> &'static Self {
        static GLOBAL: OnceLock<Cache> = OnceLock::new();
        GLOBAL.get_or_init(|| {
            Self::new(cache_root().map(|root| DiskCache::new(&root, limit_from_env())))
        })
    }

    /// Returns the disk cache, unless the user has no folder for one.
    pub fn disk(&self) -> Option<&DiskCache> {
        self.disk.as_ref()
    }

    /// Returns what `compiler` makes of `source`, and compiles only on a cache miss.
    pub fn compile(
        &self,
        compiler: &dyn Compiler,
        source: &Source,
        goal: Goal<'_>,
    ) -> Result<Arc<Output>, CompileError> {
        let about = |error: CompileError| compile_error::about(error, source.name(), goal.target);
        let (unit, inputs) = Unit::unexpanded(source, compiler).map_err(about)?;
        let compile = || {
            simt_types::note!("compiling {} for {}", unit.name, goal.target);
            crate::expansion::check(source, &inputs, compiler.api()).map_err(about)?;
            let mut output = run(compiler, source, (&unit, &inputs), goal).map_err(about)?;
            output.log = own_names::tidy_log(&output.log);
            let kernels = compiler.kernels(&output.code);
            let symbols = Vec::from_iter(kernels.iter().map(|kernel| kernel.name.clone()));
            output.lowered_names.extend(plain_names(&symbols));
            output.written_params = inputs.written_params(&kernels);
            Ok(Arc::new(output))
        };
        if unit.is_open(&inputs) {
            simt_types::note!(
                "{} is not cached, because it may read files that simt cannot list",
                unit.name
            );
            return compile();
        }

        let mut key = Key::default();
        key.add(env!("CARGO_PKG_VERSION"));
        key.add(CODE_HASH.to_le_bytes());
        let identity = compiler.identity().map_err(about)?;
        key.add(&identity);
        key.add(format!("{} {:?}", goal.target, goal.driver.map(|driver| driver.to_string())));
        unit.add_to(&mut key);
        let key = key.finish();

        let make_entry = || {
            let start = SystemTime::now();
            let output = compile()?;
            let files = output.outside_files.as_deref();
            let state = files.map(outside::state).filter(|_| {
                // Compiling may bring in a copy of the compiler that the key knows nothing of.
                compiler.identity().is_ok_and(|now| now == identity)
                    && !outside::changed_since(files.unwrap_or_default(), start)
            });
            Ok(Entry { output, state })
        };
        loop {
            let slot = self.memory.lock().slots.entry(key).or_default().clone();
            let mut filled = false;
            let outcome = slot.get_or_init(|| {
                filled = true;
                self.through_disk(key, &unit.name, &make_entry)
            });
            if filled {
                self.memory.lock().settle(key, outcome);
            }
            match outcome {
                Ok(entry) if !filled && !entry.is_fresh() => self.memory.lock().forget(key, &slot),
                _ => return outcome.clone().map(|entry| entry.output),
            }
        }
    }

    fn through_disk(
        &self,
        key: u128,
        name: &str,
        compile: &dyn Fn() -> CompileResult,
    ) -> CompileResult {
        let Some(disk) = self.disk.as_ref().filter(|disk| disk.limit_bytes() > 0) else {
            return compile();
        };
        let dir = disk.dir().display();
        match disk.get(key) {
            Ok(entry) if entry.is_fresh() => {
                simt_types::note!("cache hit: {name} for {} is in {dir}", entry.output.target);
                return Ok(entry);
            }
            Ok(_) => simt_types::note!("a header that the compiler found for {name} has changed"),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => simt_types::note!("cannot read {name} from the cache in {dir}: {error}"),
        }
        let entry = compile()?;
        if let Err(error) = disk.put(key, &entry) {
            simt_types::note!("cannot keep {name} in the cache in {dir}: {error}");
        }
        Ok(entry)
    }
}

/// The stand-ins for NVIDIA's headers compile fast and need no toolkit, but have only the
/// dialect. A source that needs more gets a second try with the toolkit's own.
fn run(
    compiler: &dyn Compiler,
    source: &Source,
    (unit, inputs): (&Unit, &Inputs),
    goal: Goal<'_>,
) -> Result<Output, CompileError> {
    let error = match compiler.compile(unit, goal) {
        Ok(output) => return Ok(output),
        Err(error) => inputs.explain(error, compiler.api()),
    };
    if error.kind() == CompileErrorKind::Rejected
        && inputs.could_use_toolkit()
        && let Some(source) = with_toolkit(source, compiler)
    {
        let (unit, inputs) = Unit::new(&source, compiler)?;
        let mut output =
            compiler.compile(&unit, goal).map_err(|error| inputs.explain(error, compiler.api()))?;
        if let Some(files) = &mut output.outside_files {
            // The key is that of the first try, which lacks the toolkit's headers.
            files.extend(inputs.paths().map(PathBuf::from));
        }
        return Ok(output);
    }
    Err(error)
}

impl Memory {
    /// Drops a stale slot, unless another thread has replaced it already.
    fn forget(&mut self, key: u128, stale: &Slot) {
        if self.slots.get(&key).is_some_and(|slot| Arc::ptr_eq(slot, stale)) {
            self.slots.remove(&key);
        }
    }

    fn settle(&mut self, key: u128, outcome: &CompileResult) {
        // A failure may not recur: the disk was full, or the compiler was killed.
        let Ok(Entry { output, state: Some(_) }) = outcome else {
            return drop(self.slots.remove(&key));
        };
        let bytes = output.code.len() + output.log.len();
        self.bytes += bytes;
        if self.bytes > MEMORY_BYTES {
            // The disk has them all, so starting afresh is cheap.
            self.slots.retain(|other, slot| *other == key || slot.get().is_none());
            self.bytes = bytes;
        }
    }
}
