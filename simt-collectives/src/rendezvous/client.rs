//! The other ranks' side of the handshake: retrying until rank 0 is there, and waiting for its
//! answer.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};
use std::{io, thread};

use simt::Result;

use super::{HELLO, Handshake, POLL, decode_ranks, store};
use crate::control::{ControlChannel, Line};
use crate::{CollectiveErrorKind, UniqueId};

/// The longest pause between tries. They start short, and grow so that a large job does not flood.
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// How long rank 0 has to say who is missing, once this rank's time is up.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

/// Rank 0's answer. An [`io::Error`] around it means that another try may succeed.
type Answer = Result<(UniqueId, ControlChannel)>;

pub(super) fn attend(handshake: &Handshake<'_>) -> Answer {
    loop {
        let trouble = match try_once(handshake) {
            Ok(answer) => return answer,
            Err(trouble) => trouble,
        };
        if handshake.is_over() {
            return Err(handshake.time_out(&[0], Some(&trouble.to_string())));
        }
        thread::sleep((handshake.started.elapsed() / 10).clamp(POLL, MAX_PAUSE));
    }
}

fn try_once(handshake: &Handshake<'_>) -> io::Result<Answer> {
    let mut addresses = handshake.place.addresses()?;
    if let Some(key) = &handshake.place.store_key {
        let port = store::look_up(handshake, key)?;
        addresses.iter_mut().for_each(|address| address.set_port(port));
    }
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in addresses {
        outcome = outcome.or_else(|_| visit(handshake, address));
    }
    outcome
}

fn visit(handshake: &Handshake<'_>, address: SocketAddr) -> io::Result<Answer> {
    let (place, step_timeout) = (handshake.place, handshake.step_timeout());
    let mut line = Line::new(TcpStream::connect_timeout(&address, step_timeout)?)?;
    line.send(&format!("{HELLO} {} {}", place.rank, handshake.terms()));

    let not_rank_0 = || io::Error::other("what listens there is not rank 0");
    let greeted = Instant::now();
    match next(&mut line, || greeted.elapsed() > step_timeout)? {
        Some((word, _)) if word == "welcome" => {}
        Some((word, reason)) if word == "refused" => {
            let (rank, address) = (place.rank, place.address());
            let message = format!("rank 0 at {address} turned rank {rank} away: {reason}");
            return Ok(Err(CollectiveErrorKind::Rendezvous.error(&[rank], message)));
        }
        _ => return Err(not_rank_0()),
    }

    let mut answer = next(&mut line, || handshake.is_over())?;
    if answer.is_none() {
        line.send("who");
        let asked = Instant::now();
        answer = next(&mut line, || asked.elapsed() > GRACE_PERIOD)?;
    }
    match answer {
        Some((word, id)) if word == "id" => {
            Ok(id.parse().map(|id| (id, ControlChannel::to([(0, line)]))))
        }
        Some((word, ranks)) if word == "missing" => {
            Ok(Err(handshake.time_out(&decode_ranks(&ranks, place.world_size), None)))
        }
        Some(_) => Err(not_rank_0()),
        None => Err(io::Error::other("it stopped answering")),
    }
}

/// Returns the next line, unless the deadline passes first.
fn next(line: &mut Line, is_late: impl Fn() -> bool) -> io::Result<Option<(String, String)>> {
    loop {
        match line.receive()? {
            None if !is_late() => thread::sleep(POLL),
            received => return Ok(received),
        }
    }
}
