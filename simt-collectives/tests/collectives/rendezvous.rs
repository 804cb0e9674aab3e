//! The handshake itself, between threads on the CPU back end, over loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use simt::{Gpu, Result};
use simt_collectives::{CollectiveErrorKind as Kind, Communicator, ReduceOp, Rendezvous};

use crate::{PATIENT, assert_says, failure};

/// A free port. On Linux it is on a loopback address of this call's own, so nothing else takes it.
pub fn free_address() -> SocketAddr {
    static CALLS: AtomicU8 = AtomicU8::new(2);
    let [.., high, low] = std::process::id().to_be_bytes();
    let own = Ipv4Addr::new(127, high, low, CALLS.fetch_add(1, Ordering::Relaxed));
    let host = if cfg!(target_os = "linux") { own } else { Ipv4Addr::LOCALHOST };
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}

type Joining = JoinHandle<Result<Communicator>>;

fn start(address: SocketAddr, rank: usize, size: usize, timeout: Duration) -> Joining {
    let rendezvous =
        Rendezvous::new(&address.ip().to_string(), address.port(), rank, size).unwrap();
    thread::spawn(move || rendezvous.connect(&Gpu::isolated_cpu()?, timeout))
}

/// Connects as soon as rank 0 listens.
fn visit(address: SocketAddr) -> TcpStream {
    let started = Instant::now();
    loop {
        match TcpStream::connect(address) {
            Ok(socket) => return socket,
            Err(error) => assert!(started.elapsed() < PATIENT, "{error}"),
        }
        thread::sleep(Duration::from_millis(2));
    }
}

/// Claims a rank by hand, a byte at a time, and returns rank 0's answer.
fn claim(address: SocketAddr, rank: usize, size: usize) -> (TcpStream, String) {
    let (mut socket, mut answer) = (visit(address), String::new());
    socket.set_nodelay(true).unwrap();
    for byte in format!("simt-collectives/1 {rank} {size} cpu -\n").bytes() {
        socket.write_all(&[byte]).unwrap();
        thread::sleep(Duration::from_millis(1));
    }
    BufReader::new(&socket).read_line(&mut answer).unwrap();
    (socket, answer)
}

/// Checks that these are all the ranks of one communicator.
fn assert_connected<const N: usize>(ranks: [Joining; N]) {
    let comms = ranks.map(|rank| rank.join().unwrap().unwrap());
    let sums = comms.each_ref().map(|comm| {
        let mut data = comm.gpu().buffer_from_slice(&[1u32 << comm.rank()]).unwrap();
        comm.all_reduce_in_place(&comm.gpu().default_stream(), &mut data, ReduceOp::Sum).unwrap();
        data
    });
    assert_eq!(sums.map(|sum| sum.to_vec().unwrap()[0]), [(1 << N) - 1; N]);
}

#[test]
fn ranks_start_in_any_order_and_may_meet_again() {
    let address = free_address();
    for _ in 0..2 {
        let early = start(address, 2, 3, PATIENT);
        thread::sleep(Duration::from_millis(30));
        assert_connected([early, start(address, 0, 3, PATIENT), start(address, 1, 3, PATIENT)]);
    }
}

#[test]
fn other_connections_hold_up_nobody() {
    let address = free_address();
    let host = start(address, 0, 2, PATIENT);
    let mut unidentified = Vec::from_iter((0..300).map(|_| visit(address)));
    drop(visit(address));
    let flood = vec![b'x'; 100_000];
    for speech in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"simt-collectives/1 1 2", b"\xff\0\n", &flood] {
        unidentified.push(visit(address));
        // Rank 0 may hang up before it has heard everything.
        let _ = unidentified.last().unwrap().write_all(speech);
    }
    assert_eq!(claim(address, 2, 2).1, "refused it has no such rank to give\n");
    assert_connected([host, start(address, 1, 2, PATIENT)]);
}

#[test]
fn a_rank_that_is_taken_or_of_another_job_is_turned_away() {
    let address = free_address();
    let host = start(address, 0, 3, PATIENT);
    let (slow, answer) = claim(address, 1, 3);
    assert_eq!(answer, "welcome\n");
    let refusal = |rank, size| {
        failure(start(address, rank, size, PATIENT).join().unwrap(), Kind::Rendezvous, &[rank])
    };
    assert_says(refusal(1, 3), "turned rank 1 away: rank 1 is taken");
    assert_says(refusal(2, 4), "its world size is 4, and rank 0's is 3");
    let second_host = failure(start(address, 0, 3, PATIENT).join().unwrap(), Kind::Rendezvous, &[]);
    assert_says(second_host, "choose another port (MASTER_PORT, or SIMT_RENDEZVOUS_PORT)");

    // Its place is free again once it has gone.
    drop(slow);
    assert_connected([host, start(address, 1, 3, PATIENT), start(address, 2, 3, PATIENT)]);
}

#[test]
fn whoever_times_out_first_names_the_missing_ranks() {
    let brief = Duration::from_secs(1);
    let (address, missing) = (free_address(), [1, 3, 4, 5]);
    for rank in [start(address, 0, 6, brief), start(address, 2, 6, PATIENT)] {
        let message = failure(rank.join().unwrap(), Kind::TimedOut, &missing);
        assert_says(message, &format!("ranks 1, 3-5 of 6 did not come to {address} within"));
    }

    let address = free_address();
    let host = start(address, 0, 3, PATIENT);
    drop(visit(address));
    failure(start(address, 1, 3, brief / 10).join().unwrap(), Kind::TimedOut, &[2]);
    assert_connected([host, start(address, 1, 3, PATIENT), start(address, 2, 3, PATIENT)]);
}

#[test]
fn an_absent_or_silent_rank_0_is_named() {
    let (address, brief) = (free_address(), Duration::from_millis(50));
    let message = || failure(start(address, 1, 2, brief).join().unwrap(), Kind::TimedOut, &[0]);
    assert_says(message(), "refused");
    let _silent = TcpListener::bind(address).unwrap();
    assert_says(message(), "what listens there is not rank 0");
}

#[test]
#[cfg(target_os = "linux")]
fn rank_0_listens_only_on_the_address_given() {
    let address = free_address();
    // With this held, listening on all addresses would fail.
    let _neighbour = TcpListener::bind((free_address().ip(), address.port())).unwrap();
    assert_connected([start(address, 0, 2, PATIENT), start(address, 1, 2, PATIENT)]);
}
