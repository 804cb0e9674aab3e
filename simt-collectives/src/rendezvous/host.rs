//! Rank 0's side of the meeting. One thread serves every connection in turn and blocks on none, so
//! one that is silent, slow or not a rank at all holds up nobody.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::thread;

use simt::Result;

use super::{HELLO, Meeting, POLL, encode_ranks, store};
use crate::lifeline::{Lifeline, Line};
use crate::{CollectiveErrorKind, UniqueId};

/// How many connections may be open that have not greeted. A rank that is dropped comes again.
const MAX_STRANGERS: usize = 256;

/// Waits for every other rank, and gives each the id.
pub(super) fn gather(meeting: &Meeting<'_>, id: &UniqueId) -> Result<Lifeline> {
    if meeting.place.world_size == 1 {
        return Ok(Lifeline::default());
    }
    let listener = listen(meeting)?;
    let mut room = Room { meeting, strangers: VecDeque::new(), ranks: BTreeMap::new(), hint: None };
    loop {
        room.accept(&listener);
        room.serve_ranks();
        room.greet_strangers();
        if room.ranks.len() + 1 == meeting.place.world_size || meeting.is_over() {
            break;
        }
        thread::sleep(POLL);
    }
    // Before any rank has its answer, so that none can come to a next meeting and find this one.
    drop(listener);
    if let Some(key) = &meeting.place.store_key {
        // A port that is left there only costs the next meeting's ranks a refused connection.
        let _ = store::publish(meeting, key, None);
    }
    let missing = room.missing();
    let answer = match missing.as_slice() {
        [] => format!("id {id}"),
        _ => format!("missing {}", encode_ranks(&missing)),
    };
    room.ranks.values_mut().for_each(|line| line.send(&answer));
    if missing.is_empty() {
        Ok(Lifeline::to(room.ranks))
    } else {
        Err(meeting.time_out(&missing, room.hint.as_deref()))
    }
}

fn listen(meeting: &Meeting<'_>) -> Result<TcpListener> {
    let (place, address) = (meeting.place, meeting.place.address());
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
            listener.local_addr().and_then(|own| store::publish(meeting, key, Some(own.port())));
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

struct Room<'a> {
    meeting: &'a Meeting<'a>,
    /// Oldest first.
    strangers: VecDeque<Line>,
    ranks: BTreeMap<usize, Line>,
    /// The last trouble, which may be why ranks are missing.
    hint: Option<String>,
}

impl Room<'_> {
    fn missing(&self) -> Vec<usize> {
        (1..self.meeting.place.world_size).filter(|rank| !self.ranks.contains_key(rank)).collect()
    }

    fn accept(&mut self, listener: &TcpListener) {
        // At most so many at once that each is listened to before it can be pushed out.
        for _ in 0..MAX_STRANGERS / 4 {
            match listener.accept().and_then(|(socket, _)| Line::new(socket)) {
                Ok(line) => self.strangers.push_back(line),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => {
                    // It may be out of descriptors, and a stranger's can be spared.
                    self.strangers.pop_front();
                    self.hint = Some(format!("a connection could not be accepted: {error}"));
                }
            }
        }
        self.strangers.drain(..self.strangers.len().saturating_sub(MAX_STRANGERS));
    }

    /// Answers ranks whose time is up, and frees the place of any that has gone.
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

    fn greet_strangers(&mut self) {
        for mut line in std::mem::take(&mut self.strangers) {
            match line.receive() {
                Ok(None) => self.strangers.push_back(line),
                // A rank that tired of waiting has hung up and called again, and that call counts.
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

    /// The rank that a greeting claims, or why it cannot have it.
    fn check(&self, greeting: &str) -> Result<usize, String> {
        let (rank, terms) = greeting.split_once(' ').unwrap_or_default();
        let Meeting { place, api, .. } = self.meeting;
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
            Ok(rank) if (1..self.meeting.place.world_size).contains(&rank) => Ok(rank),
            _ => Err("it has no such rank to give".to_owned()),
        }
    }
}
