//! Loaded host code: its kernels and its global variables, by name.

use std::slice;
use std::sync::Arc;

use libloading::Library;
use parking_lot::Mutex;
use simt_abi::{HostGlobal, HostKernel};
use simt_core::driver::Address;

use crate::exec::HostFunction;

/// A variable's symbol, address and size.
type Global = (String, Address, usize);

/// Each variable of the program's own that has been loaded, by address. There is only one copy, so
/// modules that are loaded at the same time share it; the first of them finds its initial value.
static LINKED_GLOBALS: Mutex<Vec<LinkedGlobal>> = Mutex::new(Vec::new());

struct LinkedGlobal {
    address: usize,
    /// The initial value, without its trailing zeros.
    initial: Box<[u8]>,
    modules: usize,
}

#[derive(Debug)]
pub struct Module {
    functions: Vec<Arc<HostFunction>>,
    globals: Vec<Global>,
    /// Holds the code and the variables, unless they are part of the program.
    library: Option<Library>,
}

impl Module {
    /// Makes a module of code that is linked into the program.
    pub fn linked(kernels: &[HostKernel], globals: &[HostGlobal]) -> Result<Self, String> {
        let functions = kernels.iter().map(|kernel| HostFunction::new(kernel).map(Arc::new));
        let functions = functions.collect::<Result<_, _>>()?;
        Ok(Self { functions, globals: globals.iter().map(share).collect(), library: None })
    }

    /// Makes a module of code in a shared library.
    pub fn loaded(library: Library, functions: Vec<HostFunction>, globals: Vec<Global>) -> Self {
        let functions = functions.into_iter().map(Arc::new).collect();
        Self { functions, globals, library: Some(library) }
    }

    pub fn function(&self, name: &str) -> Option<&Arc<HostFunction>> {
        self.functions.iter().find(|function| function.name == name)
    }

    pub fn global(&self, name: &str) -> Option<(Address, usize)> {
        self.globals.iter().find(|(other, ..)| other == name).map(|&(_, at, bytes)| (at, bytes))
    }
}

fn position(linked: &[LinkedGlobal], address: Address) -> Result<usize, usize> {
    linked.binary_search_by_key(&address.0, |global| global.address)
}

fn share(global: &HostGlobal) -> Global {
    let address = Address::from_ptr(global.address().cast());
    // SAFETY: `HostGlobal` vouches for the range. This is called only under the lock, and while no
    // module has the variable, so no kernel or copy touches it.
    let value = || unsafe { slice::from_raw_parts_mut(global.address(), global.bytes()) };
    let mut linked = LINKED_GLOBALS.lock();
    let index = position(&linked, address).unwrap_or_else(|index| {
        let value = value();
        let len = value.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let initial = value[..len].into();
        linked.insert(index, LinkedGlobal { address: address.0, initial, modules: 0 });
        index
    });
    let entry = &mut linked[index];
    if entry.modules == 0 {
        let (start, zeros) = value().split_at_mut(entry.initial.len().min(global.bytes()));
        start.copy_from_slice(&entry.initial[..start.len()]);
        zeros.fill(0);
    }
    entry.modules += 1;
    (global.name().to_owned(), address, global.bytes())
}

impl Drop for Module {
    fn drop(&mut self) {
        for (_, address, _) in self.globals.iter().filter(|_| self.library.is_none()) {
            let mut linked = LINKED_GLOBALS.lock();
            if let Ok(index) = position(&linked, *address) {
                linked[index].modules -= 1;
            }
        }
    }
}
