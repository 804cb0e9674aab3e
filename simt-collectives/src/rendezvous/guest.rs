//! The other ranks' side of the meeting: trying until rank 0 is there, and waiting for its answer.

use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};
use std::{io, thread};

use simt::Result;

use super::{HELLO, Meeting, POLL, decode_ranks, store};
use crate::lifeline::{Lifeline, Line};
use crate::{CollectiveErrorKind, UniqueId};

/// The longest pause between tries. They start short, and grow so that a large job does not flood.
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// How long rank 0 has to say who is missing, once this rank's time is up.
const LAST_WORD: Duration = Duration::from_secs(1);

/// What rank 0 had to say. An [`io::Error`] around it means that it is worth another try.
type Answer = Result<(UniqueId, Lifeline)>;

pub(super) fn attend(meeting: &Meeting<'_>) -> Answer {
    loop {
        let trouble = match try_once(meeting) {
            Ok(answer) => return answer,
            Err(trouble) => trouble,
        };
        if meeting.is_over() {
            return Err(meeting.time_out(&[0], Some(&trouble.to_string())));
        }
        thread::sleep((meeting.started.elapsed() / 10).clamp(POLL, MAX_PAUSE));
    }
}

fn try_once(meeting: &Meeting<'_>) -> io::Result<Answer> {
    let mut addresses = meeting.place.addresses()?;
    if let Some(key) = &meeting.place.store_key {
        let port = store::look_up(meeting, key)?;
        addresses.iter_mut().for_each(|address| address.set_port(port));
    }
    let mut outcome = Err(io::Error::other("the name has no address"));
    for address in addresses {
        outcome = outcome.or_else(|_| visit(meeting, address));
    }
    outcome
}

fn visit(meeting: &Meeting<'_>, address: SocketAddr) -> io::Result<Answer> {
    let (place, patience) = (meeting.place, meeting.patience());
    let mut line = Line::new(TcpStream::connect_timeout(&address, patience)?)?;
    line.send(&format!("{HELLO} {} {}", place.rank, meeting.terms()));

    let stranger = || io::Error::other("what listens there is not rank 0");
    let greeted = Instant::now();
    match next(&mut line, || greeted.elapsed() > patience)? {
        Some((word, _)) if word == "welcome" => {}
        Some((word, reason)) if word == "refused" => {
            let (rank, address) = (place.rank, place.address());
            let message = format!("rank 0 at {address} turned rank {rank} away: {reason}");
            return Ok(Err(CollectiveErrorKind::Rendezvous.error(&[rank], message)));
        }
        _ => return Err(stranger()),
    }

    let mut answer = next(&mut line, || meeting.is_over())?;
    if answer.is_none() {
        line.send("who");
        let asked = Instant::now();
        answer = next(&mut line, || asked.elapsed() > LAST_WORD)?;
    }
    match answer {
        Some((word, id)) if word == "id" => {
            Ok(id.parse().map(|id| (id, Lifeline::to([(0, line)]))))
        }
        Some((word, ranks)) if word == "missing" => {
            Ok(Err(meeting.time_out(&decode_ranks(&ranks, place.world_size), None)))
        }
        Some(_) => Err(stranger()),
        None => Err(io::Error::other("it stopped answering")),
    }
}

/// The next line, unless it gets too late first.
fn next(line: &mut Line, is_late: impl Fn() -> bool) -> io::Result<Option<(String, String)>> {
    loop {
        match line.receive()? {
            None if !is_late() => thread::sleep(POLL),
            received => return Ok(received),
        }
    }
}
