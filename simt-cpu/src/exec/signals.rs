//! Signal handlers, which name the cause when a kernel overflows its stack, divides by zero or
//! spins for long, and catch its reads of shared memory that it was not given.
//!
//! The handlers are installed at the first launch, and pass on whatever is not a kernel's doing.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Once, OnceLock};
use std::{fmt, mem, ptr};

use simt_abi::Dim3;
use simt_abi::host::HostBlock;

use super::context::Context;
use super::{Call, spin, stack, volume};

/// The timer's signal. It is ignored by default, and debuggers do not stop for it.
const TICK: c_int = libc::SIGURG;
const SIGNALS: [c_int; 3] = [libc::SIGSEGV, libc::SIGFPE, TICK];
const HANDLER_STACK_BYTES: usize = 64 << 10;

/// What the process did with each of `SIGNALS` before.
static EARLIER: [OnceLock<libc::sigaction>; 3] = [const { OnceLock::new() }; 3];
/// Whether each earlier handler has been called, which is the end of one with `SA_RESETHAND`.
static WAS_CALLED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// The launch that a host thread is running.
#[derive(Clone, Copy)]
struct Running {
    call: *const Call,
    block: *const HostBlock,
    context: *const Context,
    spins: *mut spin::Detector,
}

thread_local! {
    static RUNNING: Cell<Option<Running>> = const { Cell::new(None) };
    static SIGNAL_STATE: SignalState = SignalState::new();
}

/// The signal handlers watch this host thread until this guard is dropped.
pub struct Watch {
    outer: Option<Running>,
}

impl Watch {
    /// # Safety
    ///
    /// All three must stay where they are until the watch is dropped, on this thread.
    pub unsafe fn start(call: &Call, block: &Cell<HostBlock>, context: &Context) -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(install);
        let spins = SIGNAL_STATE.with(|equipment| equipment.spins.as_ptr());
        context.has_switched.set(true);
        let running = Running { call, block: block.as_ptr(), context, spins };
        Self { outer: RUNNING.replace(Some(running)) }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        RUNNING.set(self.outer);
    }
}

/// A host thread's signal stack and timer, which last as long as the thread.
struct SignalState {
    /// The handlers cannot run on a stack that has overflowed.
    stack: Box<[mem::MaybeUninit<u8>]>,
    /// It counts the thread's processor time, so an idle thread is never woken.
    timer: Option<libc::timer_t>,
    spins: Box<Cell<spin::Detector>>,
}

impl SignalState {
    fn new() -> Self {
        let mut stack = Box::new_uninit_slice(HANDLER_STACK_BYTES);
        let place =
            libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
        let period = libc::timespec { tv_sec: 0, tv_nsec: spin::PERIOD.as_nanos() as _ };
        let schedule = libc::itimerspec { it_interval: period, it_value: period };
        // SAFETY: the drop withdraws the stack, zeros are a valid event, and each call writes only
        // its output.
        let timer = unsafe {
            libc::sigaltstack(&place, ptr::null_mut());
            let (mut event, mut timer) = (mem::zeroed::<libc::sigevent>(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, TICK);
            event.sigev_notify_thread_id = libc::syscall(libc::SYS_gettid) as c_int;
            event.sigev_value.sival_ptr = timer_mark();
            (libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut timer) == 0).then(
                || {
                    libc::timer_settime(timer, 0, &schedule, ptr::null_mut());
                    timer
                },
            )
        };
        Self { stack, timer, spins: Box::default() }
    }
}

impl Drop for SignalState {
    fn drop(&mut self) {
        // SAFETY: the timer is this thread's own, and no handler is running on the stack.
        unsafe {
            if let Some(timer) = self.timer {
                libc::timer_delete(timer);
            }
            let mut place = mem::zeroed::<libc::stack_t>();
            libc::sigaltstack(ptr::null(), &mut place);
            if place.ss_sp == self.stack.as_mut_ptr().cast() {
                place.ss_flags = libc::SS_DISABLE;
                libc::sigaltstack(&place, ptr::null_mut());
            }
        }
    }
}

/// Tells the signals of our timers from those of any other.
fn timer_mark() -> *mut c_void {
    (&raw const EARLIER).cast_mut().cast()
}

fn install() {
    for (signal, earlier) in SIGNALS.into_iter().zip(&EARLIER) {
        // SAFETY: zeros are a valid action, and `handle` has the signature that `SA_SIGINFO` asks for.
        unsafe {
            let mut action = mem::zeroed::<libc::sigaction>();
            libc::sigaction(signal, ptr::null(), &mut action);
            earlier.get_or_init(|| action);
            action.sa_sigaction = handle as *const () as usize;
            // A handler that jumps out needs its signal left unblocked. Samples must not nest.
            action.sa_flags &= if signal == TICK { 0 } else { libc::SA_NODEFER };
            action.sa_flags |= libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
}

/// It takes no lock and allocates nothing, since the thread may be anywhere.
unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, state: *mut c_void) {
    // SAFETY: the system passes the details of this signal and the thread's state. What `RUNNING`
    // points to is alive, and belongs to this thread, which the signal has stopped.
    unsafe {
        let (code, running) = ((*info).si_code, RUNNING.get());
        if signal == TICK && code == libc::SI_TIMER && (*info).si_value().sival_ptr == timer_mark()
        {
            return running.into_iter().for_each(|running| running.sample(&*state.cast()));
        }
        // A signal that another process sent has a code of 0 or less.
        if let Some(running) = running.filter(|_| code > 0) {
            let (context, address) = (&*running.context, (*info).si_addr().addr());
            match signal {
                libc::SIGSEGV if context.shared.absorb_fault(address) => return,
                libc::SIGSEGV if context.fibers.is_guard(address) => {
                    running.report("failed", &stack::Overflow);
                }
                libc::SIGFPE => running.report(
                    "failed",
                    &"a thread divided an integer by zero, or the least one by -1, which on a GPU \
                      gives an arbitrary value; test the divisor first",
                ),
                _ => {}
            }
        }
        pass_on(signal, info, state);
    }
}

/// Does what the process would have done without our handler.
unsafe fn pass_on(signal: c_int, info: *mut libc::siginfo_t, state: *mut c_void) {
    type Plain = unsafe extern "C" fn(c_int);
    type Detailed = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let Some(at) = SIGNALS.iter().position(|&known| known == signal) else { return };
    let Some(earlier) = EARLIER[at].get() else { return };
    let is_spent = earlier.sa_flags & libc::SA_RESETHAND != 0 && WAS_CALLED[at].swap(true, Relaxed);
    // SAFETY: `info` is this signal's, and an action's flags say which signature its handler has.
    unsafe {
        match if is_spent { libc::SIG_DFL } else { earlier.sa_sigaction } {
            libc::SIG_DFL | libc::SIG_IGN if signal == TICK => {}
            // A signal that was sent can be ignored, but a fault cannot.
            libc::SIG_IGN if (*info).si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if earlier.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Detailed>(handler)(signal, info, state);
            }
            handler => mem::transmute::<usize, Plain>(handler)(signal),
        }
    }
}

impl Running {
    /// Warns, once in a launch, if the kernel's thread may be waiting for one that cannot run. It
    /// may as well be waiting for the host or another block, so it goes on.
    unsafe fn sample(self, state: &libc::ucontext_t) {
        // SAFETY: as in `handle`. Only this handler uses the detector, and it does not nest.
        unsafe {
            let (context, spins) = (&*self.context, &mut *self.spins);
            let HostBlock { block_idx, block_dim, .. } = self.block.read_volatile();
            if context.has_switched.replace(false) || volume(block_dim) == 1 {
                spins.restart();
            } else if let Some(hash) = spin::hash(state, context.fibers.stack_top(), block_idx)
                && spins.is_stuck_after(hash)
                && !(*self.call).has_warned_of_spin.swap(true, Relaxed)
            {
                self.report("may be stuck", &spin::Stuck);
            }
        }
    }

    unsafe fn report(self, verdict: &str, problem: &dyn fmt::Display) {
        let mut line = [0; 2048];
        let mut rest = &mut line[..];
        // SAFETY: as in `handle`, and the bytes to write are those that were filled.
        unsafe {
            let (call, Dim3 { x, y, z }) = (&*self.call, self.block.read_volatile().block_idx);
            let name = &call.function.name;
            let _ = writeln!(
                rest,
                "simt: kernel `{name:.1024}` {verdict} in block ({x}, {y}, {z}): {problem}"
            );
            let unused = rest.len();
            libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len() - unused);
        }
    }
}

#[cfg(test)]
#[expect(clippy::undocumented_unsafe_blocks, reason = "each call gets valid arguments")]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    extern "C" fn say_whether_blocked(signal: c_int) {
        unsafe {
            let mut mask = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
            let word = if libc::sigismember(&mask, signal) == 1 { "blocked " } else { "open " };
            libc::write(libc::STDERR_FILENO, word.as_ptr().cast(), word.len());
        }
    }

    #[test]
    fn an_earlier_handler_keeps_its_flags() {
        const CASE: &str = "SIGNAL_AND_FLAGS";
        if let Ok(case) = std::env::var(CASE) {
            let (signal, flags) = case.split_once(' ').unwrap();
            let signal = signal.parse().unwrap();
            unsafe {
                let mut action = mem::zeroed::<libc::sigaction>();
                action.sa_sigaction = say_whether_blocked as *const () as usize;
                action.sa_flags = flags.parse().unwrap();
                libc::sigaction(signal, &action, ptr::null_mut());
                install();
                libc::raise(signal);
                libc::raise(signal);
            }
            return;
        }
        // A core file would go to the working folder.
        let dir = tempfile::tempdir().unwrap();
        for signal in SIGNALS {
            let is_fault = signal != TICK;
            for (flags, said, death) in [
                (0, "blocked blocked ", None),
                (libc::SA_NODEFER, if is_fault { "open open " } else { "blocked blocked " }, None),
                (libc::SA_RESETHAND, "blocked ", is_fault.then_some(signal)),
            ] {
                // Under an emulator, the child needs it too.
                let mut child = Command::new("env");
                child.args(std::env::var_os("SIMT_TEST_RUNNER"));
                child.arg(std::env::current_exe().unwrap());
                child.arg("an_earlier_handler_keeps_its_flags").current_dir(&dir);
                let child = child.env(CASE, format!("{signal} {flags}")).output().unwrap();
                // qemu adds a line of its own about a fatal signal.
                let words = str::from_utf8(&child.stderr).unwrap().split("qemu: ").next().unwrap();
                let seen = (words, child.status.signal());
                assert_eq!(seen, (said, death), "signal {signal} with flags {flags:#x}");
            }
        }
    }
}
