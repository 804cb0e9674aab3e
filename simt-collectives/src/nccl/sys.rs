//! What simt assumes of `nccl.h`. RCCL's header has the same names, values and signatures.

use std::ffi::{c_char, c_void};

use simt_loader::{CType, Declarations, Shape, constants, structs, symbols};
use simt_types::{Address, StreamHandle};

/// What the tests compare with the header. They include this file.
#[allow(dead_code)]
pub const DECLARATIONS: Declarations = Declarations {
    functions: Symbols::FUNCTIONS,
    constants: &[STATUSES, VALUES],
    structs: STRUCTS,
};

/// An `ncclComm_t`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub(super) struct Comm(pub *mut c_void);

// SAFETY: NCCL lets any thread use a communicator.
unsafe impl Send for Comm {}
// SAFETY: enqueues take the rank's enqueue lock. Only querying its error and aborting it overlap
// them, which NCCL allows; `Library::abort` waits where a release does not.
unsafe impl Sync for Comm {}

impl CType for Comm {
    const SHAPE: Shape = Shape::Opaque;
}

structs! {
    pub(super) const STRUCTS;
    struct ncclUniqueId { internal: [u8; 128] }
}

constants! {
    pub(super) const STATUSES;
    ncclSuccess: i32 = 0;
    ncclUnhandledCudaError: i32 = 1;
    ncclSystemError: i32 = 2;
    ncclInternalError: i32 = 3;
    ncclInvalidArgument: i32 = 4;
    ncclInvalidUsage: i32 = 5;
    ncclRemoteError: i32 = 6;
    ncclInProgress: i32 = 7;
}

constants! {
    /// Statuses from after the release whose header the tests have.
    pub(super) const LATER_STATUSES;
    ncclTimeout: i32 = 8;
}

constants! {
    pub(super) const VALUES;
    ncclInt8: i32 = 0;
    ncclUint8: i32 = 1;
    ncclInt32: i32 = 2;
    ncclUint32: i32 = 3;
    ncclInt64: i32 = 4;
    ncclUint64: i32 = 5;
    ncclFloat16: i32 = 6;
    ncclFloat32: i32 = 7;
    ncclFloat64: i32 = 8;
    ncclBfloat16: i32 = 9;
    ncclSum: i32 = 0;
    ncclProd: i32 = 1;
    ncclMax: i32 = 2;
    ncclMin: i32 = 3;
    ncclAvg: i32 = 4;
}

symbols! {
    pub(super) struct Symbols;
    fn ncclGetVersion(version: *mut i32);
    fn ncclGetErrorString(status: i32) -> *const c_char;
    #[since(2, 13)]
    fn ncclGetLastError(comm: Comm) -> *const c_char;
    fn ncclGetUniqueId(id: *mut ncclUniqueId);
    fn ncclCommInitRank(comm: *mut Comm, ranks: i32, id: ncclUniqueId, rank: i32);
    fn ncclCommDestroy(comm: Comm);
    fn ncclCommAbort(comm: Comm);
    fn ncclCommGetAsyncError(comm: Comm, status: *mut i32);
    fn ncclGroupStart();
    fn ncclGroupEnd();
    fn ncclAllReduce(
        src: Address, dst: Address, len: usize, number: i32, op: i32, comm: Comm, on: StreamHandle,
    );
    fn ncclReduce(
        src: Address, dst: Address, len: usize, number: i32, op: i32, root: i32, comm: Comm,
        on: StreamHandle,
    );
    fn ncclReduceScatter(
        src: Address, dst: Address, len: usize, number: i32, op: i32, comm: Comm, on: StreamHandle,
    );
    fn ncclBroadcast(
        src: Address, dst: Address, len: usize, number: i32, root: i32, comm: Comm, on: StreamHandle,
    );
    fn ncclAllGather(
        src: Address, dst: Address, len: usize, number: i32, comm: Comm, on: StreamHandle,
    );
    fn ncclSend(src: Address, len: usize, number: i32, peer: i32, comm: Comm, on: StreamHandle);
    fn ncclRecv(dst: Address, len: usize, number: i32, peer: i32, comm: Comm, on: StreamHandle);
}
