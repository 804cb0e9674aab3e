//! The stack of devices that a thread has made current.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::sync::Arc;

use simt_types::errors;

use super::Device;
use crate::driver::ContextHandle;
use crate::{Error, Result};

thread_local! {
    static STACK: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
    static LAST_ID: Cell<u64> = const { Cell::new(0) };
}

/// The stack owns the device, so a forgotten guard leaves nothing dangling.
struct Entry {
    id: u64,
    device: Arc<Device>,
    /// What the driver had current before.
    previous: ContextHandle,
}

/// Keeps a device on this thread's stack.
#[derive(Debug)]
pub struct Scope {
    id: u64,
    _on_this_thread: PhantomData<*const ()>,
}

impl Scope {
    /// Makes the device current, both for simt's constructors and in the driver.
    pub fn enter(device: &Arc<Device>) -> Result<Self> {
        let context = &device.context;
        context.check()?;
        let enter = |stack: &RefCell<Vec<Entry>>| {
            let failed = |failure| context.error(&"make the device current", failure);
            let previous = context.driver().current().map_err(failed)?;
            // SAFETY: the entry keeps the context open for as long as it is current.
            unsafe { context.driver().set_current(context.handle) }.map_err(failed)?;
            let id = LAST_ID.get() + 1;
            LAST_ID.set(id);
            stack.borrow_mut().push(Entry { id, device: Arc::clone(device), previous });
            Ok(Self { id, _on_this_thread: PhantomData })
        };
        STACK.try_with(enter).unwrap_or(Err(errors::not_allowed(
            "make a device current",
            "while the thread ends; call the constructors on `Gpu`, which need no scope",
        )))
    }

    /// Returns the device of the innermost scope.
    #[inline]
    pub fn current() -> Result<Arc<Device>> {
        let top = STACK.try_with(|stack| stack.borrow().last().map(|top| Arc::clone(&top.device)));
        let Ok(Some(device)) = top else { return Err(Error::NoCurrentDevice) };
        Ok(device)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        let Ok(Some(left)) = STACK.try_with(|stack| leave(&mut stack.borrow_mut(), self.id)) else {
            return;
        };
        if crate::process::is_running() {
            // SAFETY: the handle was current when the scope began. If it is another entry's, that
            // entry is still on the stack, or it would have handed its own `previous` up.
            drop(unsafe { left.device.context.driver().set_current(left.previous) });
        }
    }
}

/// Removes an entry, and returns it if the driver's current context must now be restored.
fn leave(stack: &mut Vec<Entry>, id: u64) -> Option<Entry> {
    let index = stack.iter().rposition(|entry| entry.id == id)?;
    let left = stack.remove(index);
    match stack[index..].iter_mut().find(|inner| inner.device.api() == left.device.api()) {
        Some(inner) => {
            inner.previous = left.previous;
            None
        }
        None => Some(left),
    }
}
