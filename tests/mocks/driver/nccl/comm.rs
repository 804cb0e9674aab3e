//! A communicator: a temporary folder, in which each message is a file.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use crate::driver;

/// The folder's name, padded with NULs.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Id([u8; 128]);

impl Id {
    pub fn new() -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        let name = format!("mock-nccl-{}-{}", process::id(), MADE.fetch_add(1, SeqCst));
        let id = Self(std::array::from_fn(|index| *name.as_bytes().get(index).unwrap_or(&0)));
        fs::create_dir(id.folder()).expect("a temporary folder");
        id
    }

    fn folder(&self) -> PathBuf {
        env::temp_dir().join(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

/// Its memory is never really freed, so that a later use shows.
#[derive(Default)]
pub struct Comm {
    pub rank: usize,
    pub size: usize,
    pub device: usize,
    /// Operations that a call has been given and has not launched yet.
    pub in_calls: AtomicUsize,
    /// Operations that are on their streams.
    pub pending: AtomicUsize,
    pub is_aborted: AtomicBool,
    pub is_slow: AtomicBool,
    is_freed: AtomicBool,
    folder: PathBuf,
    counts: Mutex<HashMap<String, u64>>,
}

impl Comm {
    pub fn join(id: Id, rank: usize, size: usize) -> &'static Self {
        assert!(rank < size, "there is no rank {rank} among {size}");
        let (folder, device) = (id.folder(), driver::current());
        let comm = Box::leak(Box::new(Self { rank, size, device, folder, ..Self::default() }));
        comm.post(&format!("joined.{rank}"), &[]);
        comm.wait_for_all("joined");
        comm
    }

    pub fn assert_alive(&self) {
        assert!(!self.is_freed.load(SeqCst), "a communicator was used after it was freed");
    }

    pub fn free(&self, how: &str) {
        self.assert_alive();
        assert_eq!(self.in_calls.load(SeqCst), 0, "a communicator was freed during a call");
        self.is_freed.store(true, SeqCst);
        eprintln!("mock nccl: rank {} was {how}", self.rank);
    }

    /// The name of the next message on a channel.
    pub fn next_name(&self, channel: String) -> String {
        let mut counts = self.counts.lock().expect("a panic in the mock aborts");
        let count = counts.entry(channel.clone()).or_default();
        *count += 1;
        format!("{channel}.{count}")
    }

    pub fn post(&self, name: &str, bytes: &[u8]) {
        let draft = self.folder.join(format!("{name}.draft{}", self.rank));
        let posted =
            fs::write(&draft, bytes).and_then(|()| fs::rename(draft, self.folder.join(name)));
        posted.expect("the communicator's folder");
    }

    /// Waits for a message, or for an abort.
    pub fn fetch(&self, name: &str) -> Option<Vec<u8>> {
        let started = Instant::now();
        while !self.is_aborted.load(SeqCst) {
            if let Ok(bytes) = fs::read(self.folder.join(name)) {
                return Some(bytes);
            }
            self.is_slow.fetch_or(started.elapsed() > Duration::from_secs(1), SeqCst);
            thread::sleep(Duration::from_millis(1));
        }
        None
    }

    pub fn wait_for_all(&self, name: &str) -> bool {
        (0..self.size).all(|rank| self.fetch(&format!("{name}.{rank}")).is_some())
    }
}
