//! Finds NCCL or RCCL, and translates calls and statuses. It holds no policy.

use std::ffi::{CStr, c_char};
use std::ptr;
use std::sync::OnceLock;

use simt::{ComputeApi, PhysicalGpu, Result};
use simt_loader::Constant;
use simt_types::{Address, DriverResult, StreamHandle};

use super::sys::*;
use crate::CollectiveErrorKind::{RankLost, Refused, TimedOut, Unavailable};
use crate::ReduceOp;
use crate::call::{Kind, Reduction, Transfer};
use crate::element::Number;

/// 2.10 brought `bf16` and averages.
const OLDEST: i32 = 21000;
/// The first release in which an abort inside a group frees nothing until the group's end.
const DEFERS_ABORTS: i32 = 22200;

#[derive(Debug)]
pub(super) struct Library {
    symbols: Symbols,
    name: &'static str,
    version: i32,
}

/// Makes a call of the table, and words its failure.
macro_rules! call {
    ($library:ident.$function:ident($($argument:expr),*)) => {
        $library.check(stringify!($function), $library.symbols.$function($($argument),*))
    };
}

impl Library {
    /// Returns the library for a GPU back end, which is looked for once.
    pub fn of(api: ComputeApi) -> Result<&'static Self> {
        static FOUND: [OnceLock<Result<Library, String>>; 2] = [const { OnceLock::new() }; 2];

        let (slot, name, search) = match api {
            ComputeApi::Hip => (&FOUND[1], "RCCL", simt_loader::RCCL),
            ComputeApi::Cuda => (&FOUND[0], "NCCL", simt_loader::NCCL),
            _ => return Err(Unavailable.error(&[], format!("{api} has no library of collectives"))),
        };
        let found = slot.get_or_init(|| {
            // RCCL must be of the same release as the runtime, or it would load a second one.
            let runtime = PhysicalGpu::driver_report(api).library.as_deref();
            let sibling = runtime.filter(|_| api == ComputeApi::Hip);
            search.find_beside(sibling, |file| Self::load(file, name)).found
        });
        found
            .as_ref()
            .map_err(|why| Unavailable.error(&[], format!("{name} is not available: {why}")))
    }

    fn load(file: &simt_loader::Library, name: &'static str) -> Result<Self, String> {
        // SAFETY: the table is compared with the header, and these signatures have never changed.
        let library = Self { symbols: unsafe { Symbols::load(file) }?, name, version: 0 };
        let mut version = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(library.ncclGetVersion(&mut version)) }.map_err(|e| e.to_string())?;
        if version < OLDEST {
            return Err(format!("it has version code {version}, and 2.10 or later is needed"));
        }
        Ok(Self { version, ..library })
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    #[inline]
    fn check(&self, function: &str, status: DriverResult<i32>) -> Result<()> {
        // Only an optional function can be missing, and none comes through here.
        match status.unwrap_or(ncclInternalError) {
            status if status == ncclSuccess => Ok(()),
            status => Err(self.error(function, status)),
        }
    }

    #[cold]
    fn error(&self, function: &str, status: i32) -> simt::Error {
        let text = |text: DriverResult<*const c_char>| {
            let text = text.ok().filter(|text| !text.is_null())?;
            // SAFETY: the library returns static strings.
            let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
            Some(format!(": {}", text.trim())).filter(|_| !text.trim().is_empty())
        };
        // SAFETY: any status is allowed, and so is a null communicator.
        let (meaning, last) = unsafe {
            let last = self.symbols.ncclGetLastError(Comm(ptr::null_mut()));
            (text(self.symbols.ncclGetErrorString(status)), text(last))
        };
        let code = Constant::name_of(&[STATUSES, LATER_STATUSES].concat(), status);
        let code = code.unwrap_or("an unknown status");
        let (name, detail) = (self.name, [meaning, last].into_iter().flatten().collect::<String>());
        let kind = match status {
            _ if status == ncclRemoteError => RankLost,
            _ if status == ncclTimeout => TimedOut,
            _ => Refused,
        };
        kind.error(&[], format!("{name}'s {function} gave {code} ({status}){detail}"))
    }

    pub fn unique_id(&self) -> Result<[u8; 128]> {
        let mut id = ncclUniqueId::default();
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.ncclGetUniqueId(&mut id)) }.map(|()| id.internal)
    }

    /// Joins on the current device, and waits without end for the other ranks.
    pub fn join(&self, id: [u8; 128], rank: usize, size: usize) -> Result<Comm> {
        let (mut comm, id) = (Comm(ptr::null_mut()), ncclUniqueId { internal: id });
        // SAFETY: the pointer is to a local.
        let joined =
            unsafe { call!(self.ncclCommInitRank(&mut comm, size as i32, id, rank as i32)) };
        joined.map(|()| comm)
    }

    /// # Safety
    ///
    /// `comm` must be alive.
    pub unsafe fn health(&self, comm: Comm) -> Result<()> {
        let mut status = ncclSuccess;
        // SAFETY: the caller's promise, and the pointer is to a local.
        unsafe { call!(self.ncclCommGetAsyncError(comm, &mut status)) }?;
        self.check("ncclCommGetAsyncError", Ok(status))
    }

    /// # Safety
    ///
    /// `comm` must be alive and idle, and is never used again.
    pub unsafe fn destroy(&self, comm: Comm) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { call!(self.ncclCommDestroy(comm)) }
    }

    /// Stops `comm`'s kernels and calls, and frees it once `wait_for_calls` has returned.
    ///
    /// Inside a group, NCCL 2.22 and later only raise a flag, and free at the group's end. Older
    /// releases free at once, so there a call that is stuck cannot be stopped.
    ///
    /// # Safety
    ///
    /// `comm` must be alive, and no call on it may begin from now on.
    pub unsafe fn abort(&self, comm: Comm, wait_for_calls: impl FnOnce()) -> Result<()> {
        if self.version < DEFERS_ABORTS {
            wait_for_calls();
            // SAFETY: the caller's promise, and no call is under way.
            return unsafe { call!(self.ncclCommAbort(comm)) };
        }
        self.grouped(|| {
            // SAFETY: the caller's promise.
            let aborted = unsafe { call!(self.ncclCommAbort(comm)) };
            wait_for_calls();
            aborted
        })
    }

    pub fn grouped(&self, calls: impl FnOnce() -> Result<()>) -> Result<()> {
        // SAFETY: a group only touches this thread's state, and the work of the calls inside it.
        unsafe {
            call!(self.ncclGroupStart())?;
            let result = calls();
            result.and(call!(self.ncclGroupEnd()))
        }
    }

    /// # Safety
    ///
    /// `comm` must be alive with no other thread enqueuing on it, and the stream must have been lent
    /// the buffers until this call, or the group around it, has ended.
    pub unsafe fn enqueue(&self, comm: Comm, on: StreamHandle, transfer: &Transfer) -> Result<()> {
        let Transfer { call, src, dst } = *transfer;
        let (src, dst, len, bytes) = (Address(src), Address(dst), call.len, call.bytes());
        // SAFETY: the lengths and ranks were checked when the transfer was made.
        unsafe {
            match call.kind {
                Kind::AllReduce(how) => {
                    call!(self.ncclAllReduce(src, dst, len, number(how), op(how), comm, on))
                }
                Kind::Reduce(how, root) => {
                    call!(self.ncclReduce(
                        src,
                        dst,
                        len,
                        number(how),
                        op(how),
                        root as i32,
                        comm,
                        on
                    ))
                }
                Kind::ReduceScatter(how) => {
                    call!(self.ncclReduceScatter(src, dst, len, number(how), op(how), comm, on))
                }
                Kind::Broadcast(root) => {
                    call!(self.ncclBroadcast(src, dst, bytes, ncclUint8, root as i32, comm, on))
                }
                Kind::AllGather => call!(self.ncclAllGather(src, dst, bytes, ncclUint8, comm, on)),
                Kind::Send(to) => call!(self.ncclSend(src, bytes, ncclUint8, to as i32, comm, on)),
                Kind::Recv(from) => {
                    call!(self.ncclRecv(dst, bytes, ncclUint8, from as i32, comm, on))
                }
            }
        }
    }
}

fn number(reduction: Reduction) -> i32 {
    match reduction.number {
        Number::I8 => ncclInt8,
        Number::U8 => ncclUint8,
        Number::I32 => ncclInt32,
        Number::U32 => ncclUint32,
        Number::I64 => ncclInt64,
        Number::U64 => ncclUint64,
        Number::F16 => ncclFloat16,
        Number::Bf16 => ncclBfloat16,
        Number::F32 => ncclFloat32,
        Number::F64 => ncclFloat64,
    }
}

fn op(reduction: Reduction) -> i32 {
    match reduction.op {
        ReduceOp::Sum => ncclSum,
        ReduceOp::Product => ncclProd,
        ReduceOp::Min => ncclMin,
        ReduceOp::Max => ncclMax,
        ReduceOp::Average => ncclAvg,
    }
}
