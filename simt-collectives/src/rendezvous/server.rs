//! Rank 0's side of the handshake. One thread polls every connection and blocks on none, so one
//! that is silent, slow or not a rank at all holds up nobody.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use simt::Result;

use super::{HELLO, Handshake, POLL, encode_ranks, store};
use crate::control::{ControlChannel, Line};
use crate::{CollectiveErrorKind, UniqueId};

/// How many connections may be open that have sent no greeting. A rank that is dropped reconnects.
const MAX_UNIDENTIFIED: usize = 256;

/// Waits for every other rank, and gives each the id.
pub(super) fn gather(handshake: &Handshake<'_>, id: &UniqueId) -> Result<ControlChannel> {
    if handshake.place.world_size == 1 {
        return Ok(ControlChannel::default());
    }
    let listener = listen(handshake)?;
    let mut server =
        Server { handshake, unidentified: VecDeque::new(), ranks: BTreeMap::new(), hint: None };
    loop {
        server.accept(&listener);
        server.serve_ranks();
        server.read_greetings();
        if server.ranks.len() + 1 == handshake.place.world_size || handshake.is_over() {
            break;
        }
        thread::sleep(POLL);
    }
    // The listener closes before any rank has its answer, so that a next handshake cannot reach it.
    drop(listener);
    if let Some(key) = &handshake.place.store_key {
        // A stale port only costs the next handshake's ranks a refused connection.
        let _ = store::publish(handshake, key, None);
    }
    let missing = server.missing();
    let answer = match missing.as_slice() {
        [] => format!("id {id}"),
        _ => format!("missing {}", encode_ranks(&missing)),
    };
    server.ranks.values_mut().for_each(|line| line.send(&answer));
    if missing.is_empty() {
        Ok(ControlChannel::to(server.ranks))
    } else {
        Err(handshake.time_out(&missing, server.hint.as_deref()))
    }
}

fn listen(handshake: &Handshake<'_>) -> Result<TcpListener> {
    let (place, address) = (handshake.place, handshake.place.address());
    let refusal = |message: String| CollectiveErrorKind::Rendezvous.error(&[], message);
    let port = if place.store_key.is_some() { 0 } else { place.port };
    let listener = place.addresses().and_then(|addresses| bind(&addresses, port));
    let listener = listener.map_err(|cause| {
        let advice = match cause.kind() {
            ErrorKind::AddrInUse => "choose another port (MASTER_PORT, or SIMT_RENDEZVOUS_PORT)",
            _ => "the host (MASTER_ADDR) must be rank 0's own machine",
        };
        refusal(format!("rank 0 cannot listen on {address}: {cause}; {advice}"))
    })?;
    if let Some(key) = &place.store_key {
        let published =
            listener.local_addr().and_then(|own| store::publish(handshake, key, Some(own.port())));
        published.map_err(|cause| {
            refusal(format!(
                "cannot use torchrun's store at {address}: {cause}; PyTorch 2.2 or later is \
                 needed, or else set SIMT_RENDEZVOUS_PORT to a free port"
            ))
        })?;
    }
    Ok(listener)
}

/// Listens on the first of a name's addresses that this machine has.
fn bind(addresses: &[SocketAddr], port: u16) -> io::Result<TcpListener> {
    let mut outcome = Err(io::Error::other("the name has no address"));
    for mut address in addresses.iter().copied() {
        address.set_port(port);
        outcome = TcpListener::bind(address);
        // The others try the addresses in this order too, and would find whoever holds this one.
        if !outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::AddrInUse) {
            break;
        }
    }
    outcome.and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
}

struct Server<'a> {
    handshake: &'a Handshake<'a>,
    /// Oldest first.
    unidentified: VecDeque<Line>,
    ranks: BTreeMap<usize, Line>,
    /// The last problem, which may be why ranks are missing.
    hint: Option<String>,
}

impl Server<'_> {
    fn missing(&self) -> Vec<usize> {
        (1..self.handshake.place.world_size).filter(|rank| !self.ranks.contains_key(rank)).collect()
    }

    fn accept(&mut self, listener: &TcpListener) {
        // This accepts few enough at once that each is read before it can be evicted.
        for _ in 0..MAX_UNIDENTIFIED / 4 {
            match listener.accept().and_then(|(socket, _)| Line::new(socket)) {
                Ok(line) => self.unidentified.push_back(line),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => {
                    // The process may be out of descriptors, and an unidentified connection can be
                    // spared.
                    self.unidentified.pop_front();
                    self.hint = Some(format!("a connection could not be accepted: {error}"));
                }
            }
        }
        self.unidentified.drain(..self.unidentified.len().saturating_sub(MAX_UNIDENTIFIED));
    }

    /// Answers ranks that have timed out, and frees the slot of any that has disconnected.
    fn serve_ranks(&mut self) {
        let mut leaving = Vec::new();
        for (&rank, line) in &mut self.ranks {
            if !matches!(line.receive(), Ok(None)) {
                leaving.push(rank);
            }
        }
        if let Some(rank) = leaving.last() {
            self.hint = Some(format!("rank {rank} came, and left again"));
            let answer = format!("missing {}", encode_ranks(&self.missing()));
            let lines = leaving.iter().filter_map(|rank| self.ranks.remove(rank));
            lines.for_each(|mut line| line.send(&answer));
        }
    }

    fn read_greetings(&mut self) {
        for mut line in std::mem::take(&mut self.unidentified) {
            match line.receive() {
                Ok(None) => self.unidentified.push_back(line),
                // A rank that timed out has reconnected, and the new connection counts.
                Ok(Some(_)) if !matches!(line.receive(), Ok(None)) => {}
                Ok(Some((word, greeting))) if word == HELLO => match self.check(&greeting) {
                    Ok(rank) => {
                        line.send("welcome");
                        self.ranks.insert(rank, line);
                    }
                    Err(reason) => {
                        line.send(&format!("refused {reason}"));
                        self.hint = Some(format!("one was turned away: {reason}"));
                    }
                },
                _ => {}
            }
        }
    }

    /// Returns the rank that a greeting claims, or why it cannot have it.
    fn check(&self, greeting: &str) -> Result<usize, String> {
        let (rank, terms) = greeting.split_once(' ').unwrap_or_default();
        let Handshake { place, api, .. } = self.handshake;
        let mut terms = terms.splitn(3, ' ');
        let [size, back_end, job] = [(); 3].map(|()| terms.next().unwrap_or_default());
        let advice = "; give each job its own port, or the ranks of one job the same SIMT_JOB_ID";
        for (name, ours, theirs, advice) in [
            ("job", place.job.clone(), job, advice),
            ("world size", place.world_size.to_string(), size, ""),
            ("back end", api.to_string(), back_end, ""),
        ] {
            if ours != theirs {
                let theirs = theirs.escape_debug().to_string();
                return Err(format!("its {name} is {theirs:.100}, and rank 0's is {ours}{advice}"));
            }
        }
        match rank.parse() {
            Ok(rank) if self.ranks.contains_key(&rank) => Err(format!("rank {rank} is taken")),
            Ok(rank) if (1..self.handshake.place.world_size).contains(&rank) => Ok(rank),
            _ => Err("it has no such rank to give".to_owned()),
        }
    }
}
