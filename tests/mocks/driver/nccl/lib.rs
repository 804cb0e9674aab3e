//! A stand-in for NCCL, or with `SIMT_DEVICE=hip` for RCCL. It works through the driver that
//! `SIMT_CUDA_LIBRARY` or `SIMT_HIP_LIBRARY` names, and shares no declaration with simt.
//!
//! It has the real library's awkward habits:
//!
//! - Joining, and a communicator's first collective, block until all ranks have come.
//! - Work reaches its stream only at the outermost group's end, and waits there for ever.
//! - An abort ends that work successfully, with garbage, which the peers then get too.
//!
//! It aborts the process on misuse, and says on standard error how each communicator ended.
//! `SIMT_MOCK_NCCL` holds words: `old` is version 2.9, `hasty` is 2.21, whose abort frees at once,
//! `fail=SYMBOL` makes that call fail, `late` makes joining time out, and
//! `broken` is an asynchronous error for work that has waited for a second; giving it leaves the
//! file `alarm` in the temporary folder.

#![cfg(target_os = "linux")]

mod comm;
mod driver;
mod numbers;
mod work;

use std::cell::{Cell, RefCell};
use std::ffi::c_char;
use std::sync::atomic::Ordering::SeqCst;

use comm::{Comm, Id};
use numbers::Reduction;
use work::{Operation, Shape};

const SYSTEM_ERROR: i32 = 2;
const REMOTE_ERROR: i32 = 6;
const TIMEOUT: i32 = 8;

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static GROUPED: RefCell<Vec<Operation>> = const { RefCell::new(Vec::new()) };
    static ABORTED: RefCell<Vec<&'static Comm>> = const { RefCell::new(Vec::new()) };
}

fn is_set(word: &str) -> bool {
    std::env::var("SIMT_MOCK_NCCL").is_ok_and(|words| words.split(' ').any(|given| given == word))
}

fn fails(symbol: &str) -> bool {
    is_set(&format!("fail={symbol}"))
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetVersion(version: &mut i32) -> i32 {
    *version = if is_set("old") {
        20909
    } else if is_set("hasty") {
        22105
    } else {
        22809
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(_status: i32) -> *const c_char {
    c"the mock was told to fail".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetUniqueId(id: &mut Id) -> i32 {
    *id = Id::new();
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommInitRank(out: &mut Option<&Comm>, size: i32, id: Id, rank: i32) -> i32 {
    if fails("ncclCommInitRank") {
        return SYSTEM_ERROR;
    } else if is_set("late") {
        return TIMEOUT;
    }
    *out = Some(Comm::join(id, rank as usize, size as usize));
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommGetAsyncError(comm: &Comm, status: &mut i32) -> i32 {
    comm.assert_alive();
    *status = 0;
    if comm.is_slow.load(SeqCst) && is_set("broken") {
        *status = REMOTE_ERROR;
        std::fs::write(std::env::temp_dir().join("alarm"), "").expect("a temporary folder");
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommDestroy(comm: &Comm) -> i32 {
    assert_eq!(comm.pending.load(SeqCst), 0, "a communicator was destroyed under its work");
    comm.free("destroyed");
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclCommAbort(comm: &'static Comm) -> i32 {
    if is_set("hasty") {
        comm.free("aborted");
        comm.is_aborted.store(true, SeqCst);
        return 0;
    }
    ncclGroupStart();
    comm.is_aborted.store(true, SeqCst);
    ABORTED.with_borrow_mut(|aborted| aborted.push(comm));
    ncclGroupEnd()
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupStart() -> i32 {
    DEPTH.set(DEPTH.get() + 1);
    0
}

#[unsafe(no_mangle)]
extern "C" fn ncclGroupEnd() -> i32 {
    DEPTH.set(DEPTH.get().checked_sub(1).expect("a group ended that had not started"));
    if DEPTH.get() > 0 {
        return 0;
    }
    ABORTED.take().iter().for_each(|comm| comm.free("aborted"));
    if work::launch(GROUPED.take()) { 0 } else { SYSTEM_ERROR }
}

macro_rules! operations {
    ($($name:ident($($param:ident: $type:ty),*) => $len:ident $number:ident, $ends:expr, $shape:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($param: $type,)* comm: &'static Comm, stream: usize) -> i32 {
            if fails(stringify!($name)) {
                return SYSTEM_ERROR;
            }
            ncclGroupStart();
            let bytes = $len * numbers::size($number);
            let operation = Operation::new(comm, stream, $shape, $ends, bytes);
            GROUPED.with_borrow_mut(|grouped| grouped.push(operation));
            ncclGroupEnd()
        }
    )*};
}

operations! {
    ncclAllReduce(src: usize, dst: usize, len: usize, number: i32, op: i32)
        => len number, (src, dst), Shape::AllReduce(Reduction { number, op });
    ncclReduce(src: usize, dst: usize, len: usize, number: i32, op: i32, root: i32)
        => len number, (src, dst), Shape::Reduce(Reduction { number, op }, root as usize);
    ncclReduceScatter(src: usize, dst: usize, len: usize, number: i32, op: i32)
        => len number, (src, dst), Shape::ReduceScatter(Reduction { number, op });
    ncclBroadcast(src: usize, dst: usize, len: usize, number: i32, root: i32)
        => len number, (src, dst), Shape::Broadcast(root as usize);
    ncclAllGather(src: usize, dst: usize, len: usize, number: i32)
        => len number, (src, dst), Shape::AllGather;
    ncclSend(src: usize, len: usize, number: i32, peer: i32)
        => len number, (src, 0), Shape::Send(peer as usize);
    ncclRecv(dst: usize, len: usize, number: i32, peer: i32)
        => len number, (0, dst), Shape::Recv(peer as usize);
}
