//! An operation on its stream: a download, a callback that posts it, a callback that waits for the
//! peers' messages, and an upload. So the mock driver checks that its buffers are properly ordered.

use std::slice;
use std::sync::atomic::Ordering::SeqCst;

use crate::comm::Comm;
use crate::driver;
use crate::numbers::Reduction;

const GARBAGE: u8 = 0x5a;

#[derive(Clone, Copy)]
pub enum Shape {
    AllReduce(Reduction),
    Reduce(Reduction, usize),
    ReduceScatter(Reduction),
    Broadcast(usize),
    AllGather,
    Send(usize),
    Recv(usize),
}

#[derive(Clone)]
pub struct Operation {
    comm: &'static Comm,
    stream: usize,
    shape: Shape,
    src: usize,
    dst: usize,
    /// The size of each rank's message.
    message_bytes: usize,
    result_bytes: usize,
    /// The message that it posts, and those that it waits for.
    sent: Option<String>,
    awaited: Vec<String>,
}

impl Operation {
    pub fn new(
        comm: &'static Comm,
        stream: usize,
        shape: Shape,
        (src, dst): (usize, usize),
        bytes: usize,
    ) -> Self {
        comm.assert_alive();
        comm.in_calls.fetch_add(1, SeqCst);
        let (rank, size) = (comm.rank, comm.size);
        let (message_bytes, result_bytes) = match shape {
            Shape::ReduceScatter(_) => (bytes * size, bytes),
            Shape::AllGather => (bytes, bytes * size),
            Shape::Reduce(_, root) if root != rank => (bytes, 0),
            Shape::Broadcast(root) if root == rank && src == dst => (bytes, 0),
            Shape::Send(_) => (bytes, 0),
            _ => (bytes, bytes),
        };
        let (sent, awaited) = match shape {
            Shape::Send(to) => (Some(comm.next_name(format!("sent.{rank}.{to}"))), Vec::new()),
            Shape::Recv(from) => (None, vec![comm.next_name(format!("received.{from}.{rank}"))]),
            _ => {
                let name = comm.next_name("collective".to_owned());
                let of = |rank| format!("{name}.{rank}");
                (Some(of(rank)), (0..size).map(of).collect())
            }
        };
        // The two ends of a channel count apart, since one rank may be both.
        let awaited = awaited.iter().map(|name| name.replace("received", "sent")).collect();
        Self { comm, stream, shape, src, dst, message_bytes, result_bytes, sent, awaited }
    }

    fn is_collective(&self) -> bool {
        !matches!(self.shape, Shape::Send(_) | Shape::Recv(_))
    }

    fn post(&self) {
        let (Some(name), comm, bytes) = (self.sent.clone(), self.comm, self.message_bytes) else {
            return;
        };
        let staged = driver::pinned(bytes);
        driver::download(staged, self.src, bytes, self.stream);
        // SAFETY: the download has filled it, and nothing else uses it.
        let staged = move || unsafe { slice::from_raw_parts(staged as *const u8, bytes) };
        driver::then(self.stream, move || comm.post(&name, staged()));
    }

    fn collect(&self) {
        let (operation, bytes) = (self.clone(), self.result_bytes);
        let staged = driver::pinned(bytes.max(1));
        driver::then(self.stream, move || {
            // SAFETY: nothing else uses it until the upload.
            let staged = unsafe { slice::from_raw_parts_mut(staged as *mut u8, bytes) };
            staged.copy_from_slice(&operation.result()[..bytes]);
            operation.comm.pending.fetch_sub(1, SeqCst);
        });
        if bytes > 0 {
            driver::upload(self.dst, staged, bytes, self.stream);
        }
    }

    fn result(&self) -> Vec<u8> {
        let message = |name: &String| {
            let message = self.comm.fetch(name).unwrap_or_else(|| {
                let garbage = vec![GARBAGE; self.message_bytes];
                self.comm.post(name, &garbage);
                garbage
            });
            assert_eq!(message.len(), self.message_bytes, "the ranks' lengths differ");
            message
        };
        let mut messages: Vec<_> = self.awaited.iter().map(message).collect();
        match self.shape {
            Shape::AllReduce(how) | Shape::Reduce(how, _) => how.apply(&messages),
            Shape::ReduceScatter(how) => {
                how.apply(&messages).split_off(self.comm.rank * self.result_bytes)
            }
            Shape::Broadcast(root) => messages.swap_remove(root),
            Shape::AllGather | Shape::Send(_) | Shape::Recv(_) => messages.concat(),
        }
    }
}

/// Puts a group on its streams. Returns false if it was aborted while it connected.
pub fn launch(group: Vec<Operation>) -> bool {
    let collectives = || group.iter().filter(|op| op.is_collective()).map(|op| op.comm);
    collectives().for_each(|comm| comm.post(&format!("connected.{}", comm.rank), &[]));
    let is_connected = collectives().all(|comm| comm.wait_for_all("connected"));
    if is_connected {
        group.iter().for_each(|operation| _ = operation.comm.pending.fetch_add(1, SeqCst));
        for step in [Operation::post, Operation::collect] {
            group.iter().for_each(|op| driver::with_device(op.comm.device, || step(op)));
        }
    }
    group.iter().for_each(|operation| _ = operation.comm.in_calls.fetch_sub(1, SeqCst));
    is_connected
}
