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

use parking_lot::Mutex;

pub use disk::{DiskCache, Usage};

use super::key::Key;
use super::names::plain_names;
use super::{
    CompileError, CompileErrorKind, Compiler, Goal, Inputs, Output, Source, Unit, own_names,
};

const DEFAULT_DISK_MIB: u64 = 1024;
const MEMORY_BYTES: usize = 64 << 20;

type Outcome = Result<Arc<Output>, CompileError>;

/// Compiled kernels by the hash of everything that went into them.
#[derive(Debug)]
pub struct Cache {
    disk: Option<DiskCache>,
    memory: Mutex<Memory>,
}

#[derive(Debug, Default)]
struct Memory {
    /// Threads that want the same kernel wait on one slot.
    slots: HashMap<u128, Arc<OnceLock<Outcome>>>,
    bytes: usize,
}

/// The folder for all that simt caches: `SIMT_CACHE_DIR`, else `simt` in the user's cache folder.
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
            crate::note!(
                "SIMT_CACHE_MAX_MIB is {text:?}, not a whole number; using {DEFAULT_DISK_MIB}"
            );
        }
        DEFAULT_DISK_MIB
    });
    mib.saturating_mul(1 << 20)
}

impl Cache {
    /// An empty cache in memory, over `disk`.
    pub fn new(disk: Option<DiskCache>) -> Self {
        Self { disk, memory: Mutex::default() }
    }

    /// The process's cache, as the environment describes it on first use.
    pub fn global() -> &'static Self {
        static GLOBAL: OnceLock<Cache> = OnceLock::new();
        GLOBAL.get_or_init(|| {
            Self::new(cache_root().map(|root| DiskCache::new(&root, limit_from_env())))
        })
    }

    /// Its part on disk, unless the user has no folder for one.
    pub fn disk(&self) -> Option<&DiskCache> {
        self.disk.as_ref()
    }

    /// What `compiler` makes of `source`, which it compiles only if that is not known yet.
    pub fn compile(&self, compiler: &dyn Compiler, source: &Source, goal: Goal<'_>) -> Outcome {
        let about = |error: CompileError| error.about(source.name(), goal.target);
        let (unit, inputs) = Unit::new(source, compiler).map_err(about)?;
        let compile = || {
            crate::note!("compiling {} for {}", unit.name, goal.target);
            let mut output = run(compiler, source, (&unit, &inputs), goal).map_err(about)?;
            output.log = own_names::tidy_log(&output.log);
            output.lowered_names.extend(plain_names(&compiler.kernel_symbols(&output.code)));
            Ok(output)
        };
        if unit.is_open() || inputs.has_unread_header() {
            crate::note!(
                "{} is not cached, because the compiler finds a header by itself",
                unit.name
            );
            return compile().map(Arc::new);
        }

        let mut key = Key::default();
        key.add(env!("CARGO_PKG_VERSION"));
        let identity = compiler.identity().map_err(about)?;
        key.add(&identity);
        key.add(format!("{} {:?}", goal.target, goal.driver.map(|driver| driver.to_string())));
        unit.add_to(&mut key);
        let key = key.finish();

        let slot = self.memory.lock().slots.entry(key).or_default().clone();
        let mut filled = false;
        let outcome = slot.get_or_init(|| {
            filled = true;
            // Compiling may bring in a copy of the compiler that the key knows nothing of.
            let is_key_whole = || compiler.identity().is_ok_and(|now| now == identity);
            self.through_disk(key, &unit.name, &compile, &is_key_whole).map(Arc::new)
        });
        if filled {
            self.memory.lock().settle(key, outcome);
        }
        outcome.clone()
    }

    fn through_disk(
        &self,
        key: u128,
        name: &str,
        compile: &dyn Fn() -> Result<Output, CompileError>,
        is_key_whole: &dyn Fn() -> bool,
    ) -> Result<Output, CompileError> {
        let Some(disk) = self.disk.as_ref().filter(|disk| disk.limit_bytes() > 0) else {
            return compile();
        };
        let dir = disk.dir().display();
        match disk.get(key) {
            Ok(output) => {
                crate::note!("cache hit: {name} for {} is in {dir}", output.target);
                return Ok(output);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => crate::note!("cannot read {name} from the cache in {dir}: {error}"),
        }
        let output = compile()?;
        if is_key_whole()
            && let Err(error) = disk.put(key, &output)
        {
            crate::note!("cannot keep {name} in the cache in {dir}: {error}");
        }
        Ok(output)
    }
}

/// The stand-ins for NVIDIA's 16-bit headers compile fast and need no toolkit, but have only the
/// dialect. A source that needs more gets a second try with the toolkit's own.
fn run(
    compiler: &dyn Compiler,
    source: &Source,
    (unit, inputs): (&Unit, &Inputs),
    goal: Goal<'_>,
) -> Result<Output, CompileError> {
    let error = match compiler.compile(unit, goal) {
        Ok(output) => return Ok(output),
        Err(error) => error.with_context(inputs),
    };
    if error.kind() == CompileErrorKind::Rejected
        && inputs.has_float16_stand_in()
        && let Some(dir) = compiler.toolkit_include_dirs().into_iter().next()
    {
        let (unit, inputs) = Unit::new(&source.clone().include_dir(dir), compiler)?;
        return compiler.compile(&unit, goal).map_err(|error| error.with_context(&inputs));
    }
    Err(error)
}

impl Memory {
    fn settle(&mut self, key: u128, outcome: &Outcome) {
        // A failure may not recur: the disk was full, or the compiler was killed.
        let Ok(output) = outcome else { return drop(self.slots.remove(&key)) };
        let bytes = output.code.len() + output.log.len();
        self.bytes += bytes;
        if self.bytes > MEMORY_BYTES {
            // The disk has them all, so starting afresh is cheap.
            self.slots.retain(|other, slot| *other == key || slot.get().is_none());
            self.bytes = bytes;
        }
    }
}
