//! A connection that carries short lines of text, and never blocks.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;

/// This has room for a list of many missing ranks. A peer that sends a longer line is not a rank.
const MAX_LINE: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct Line {
    socket: TcpStream,
    received: Vec<u8>,
}

impl Line {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        Ok(Self { socket, received: Vec::new() })
    }

    /// A connection carries too little to fill its buffer. One that is broken shows when it is read.
    pub fn send(&mut self, message: &str) {
        let _ = self.socket.write_all(format!("{}\n", message.replace('\n', " ")).as_bytes());
    }

    /// Returns the next line as its first word and the rest, if it has come. An error ends the
    /// connection.
    pub fn receive(&mut self) -> io::Result<Option<(String, String)>> {
        loop {
            if let Some(end) = self.received.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.received.drain(..=end).collect();
                let line = String::from_utf8_lossy(&line[..end]);
                let (word, rest) = line.split_once(' ').unwrap_or((&line, ""));
                return Ok(Some((word.to_owned(), rest.to_owned())));
            }
            if self.received.len() > MAX_LINE {
                return Err(io::Error::other("the other end is not a rank"));
            }
            let mut chunk = [0; 4096];
            match self.socket.read(&mut chunk) {
                Ok(0) => return Err(io::Error::other("the connection was closed")),
                Ok(count) => self.received.extend_from_slice(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}
