//! The control channel: the rendezvous's connections, kept open to report failures. NCCL itself
//! does not notice a dead rank over NVLink or shared memory, and never knows which one it was. No
//! data goes this way.
//!
//! | Line | Meaning |
//! |---|---|
//! | `left RANK COLLECTIVES` | It dropped its communicator, after so many |
//! | `lost RANK MESSAGE` | The communicator has failed because of it |
//! | `timeout RANK MESSAGE` | The communicator has failed, since it waited too long |

mod line;

use crate::CollectiveError;
use crate::CollectiveErrorKind::{RankLost, TimedOut};
use crate::error::lost;
use crate::world::Member;

pub(crate) use line::Line;

/// Rank 0 has a peer for each other rank, and forwards their status. The others have only rank 0.
#[derive(Debug, Default)]
pub(crate) struct ControlChannel {
    peers: Vec<Peer>,
    has_sent_failure: bool,
}

#[derive(Debug)]
struct Peer {
    rank: usize,
    line: Line,
    has_left: bool,
}

impl ControlChannel {
    pub fn to(peers: impl IntoIterator<Item = (usize, Line)>) -> Self {
        let peers = peers.into_iter().map(|(rank, line)| Peer { rank, line, has_left: false });
        Self { peers: peers.collect(), has_sent_failure: false }
    }

    /// Applies the messages that have come in, and tells the peers of the world's failure.
    pub fn exchange_status(&mut self, member: &Member) {
        let mut updates = Vec::new();
        self.peers.retain_mut(|peer| peer.listen(member, &mut updates));
        if member.rank != 0 {
            updates.clear();
        }
        if let Some((error, _)) = member.world.failure().filter(|_| !self.has_sent_failure) {
            self.has_sent_failure = true;
            updates.push(
                match CollectiveError::of(error).map(|cause| (cause.kind(), cause.ranks())) {
                    Some((RankLost, [rank])) => format!("lost {rank} {error}"),
                    Some((TimedOut, _)) => format!("timeout {} {error}", member.rank),
                    _ => format!("lost {0} rank {0} has failed: {error}", member.rank),
                },
            );
        }
        updates.iter().for_each(|message| self.tell_all(message));
    }

    /// Returns whether no more messages can come.
    pub fn is_closed(&self) -> bool {
        self.peers.is_empty()
    }

    /// Returns whether a peer has closed its connection. This discards messages, of which the CPU
    /// has none.
    pub fn has_hung_up(&mut self) -> bool {
        self.peers.iter_mut().any(|peer| peer.line.receive().is_err())
    }

    pub fn say_goodbye(&mut self, rank: usize, made: u64) {
        self.tell_all(&format!("left {rank} {made}"));
    }

    fn tell_all(&mut self, message: &str) {
        self.peers.iter_mut().for_each(|peer| peer.line.send(message));
    }
}

impl Peer {
    /// Returns whether the connection is still open. Departures to pass on are added to `updates`.
    fn listen(&mut self, member: &Member, updates: &mut Vec<String>) -> bool {
        let world = &member.world;
        loop {
            let (word, rest) = match self.line.receive() {
                Ok(Some(line)) => line,
                Ok(None) => return true,
                Err(_) if self.has_left => return false,
                Err(_) => {
                    world.fail(lost(self.rank, "its process has ended, or cannot be reached"));
                    return false;
                }
            };
            let Some((rank, detail)) = rest.split_once(' ') else { continue };
            let Ok(rank) = rank.parse() else { continue };
            match (word.as_str(), detail.parse()) {
                ("left", Ok(made)) => {
                    self.has_left |= rank == self.rank;
                    if world.note_departure(rank, made) {
                        updates.push(format!("left {rest}"));
                    }
                }
                ("lost", _) => world.fail(RankLost.error(&[rank], detail)),
                ("timeout", _) => world.fail(TimedOut.error(&[], detail)),
                _ => {}
            }
        }
    }
}
