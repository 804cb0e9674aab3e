//! Just enough of PyTorch's `TCPStore` to pass one port number through it.
//!
//! Under torchrun, the agent's store is what listens on `MASTER_PORT`. So rank 0 takes a free port
//! of the same address, and the others learn it there. The protocol is as in PyTorch 2.2 and later:
//! a byte for the query, then strings that each have a 64-bit length, in the machine's byte order.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use super::Handshake;

const VALIDATE: u8 = 0;
const SET: u8 = 1;
const GET: u8 = 3;
const CHECK: u8 = 5;
const MAGIC: u32 = 0x3C85_F7CE;
const READY: u8 = 0;
const NOT_READY: u8 = 1;

/// Sets the port, or withdraws it.
pub(super) fn publish(handshake: &Handshake<'_>, key: &str, port: Option<u16>) -> io::Result<()> {
    let mut store = connect(handshake)?;
    let value = port.map_or("closed".to_owned(), |port| port.to_string());
    store.write_all(&[&[SET][..], &string(key), &string(&value)].concat())?;
    // Setting has no answer, so only this shows that the store has understood.
    if has(&mut store, key)? { Ok(()) } else { Err(not_a_store()) }
}

pub(super) fn look_up(handshake: &Handshake<'_>, key: &str) -> io::Result<u16> {
    let unpublished = || io::Error::other("it has put no port in torchrun's store");
    let mut store = connect(handshake)?;
    // Getting a key that is not there is a fault to the store.
    if !has(&mut store, key)? {
        return Err(unpublished());
    }
    store.write_all(&[&[GET][..], &string(key)].concat())?;
    let (mut len, mut value) = ([0; 8], String::new());
    store.read_exact(&mut len)?;
    store.take(u64::from_ne_bytes(len).min(16)).read_to_string(&mut value)?;
    value.parse().map_err(|_| unpublished())
}

fn connect(handshake: &Handshake<'_>) -> io::Result<TcpStream> {
    let step_timeout = handshake.step_timeout();
    let mut store = Err(io::Error::other("the name has no address"));
    for address in handshake.place.addresses()? {
        store = store.or_else(|_| TcpStream::connect_timeout(&address, step_timeout));
    }
    let mut store = store?;
    store.set_nodelay(true)?;
    store.set_read_timeout(Some(step_timeout))?;
    store.write_all(&[&[VALIDATE][..], &MAGIC.to_ne_bytes()].concat())?;
    Ok(store)
}

fn has(store: &mut TcpStream, key: &str) -> io::Result<bool> {
    store.write_all(&[&[CHECK][..], &1u64.to_ne_bytes(), &string(key)].concat())?;
    let mut answer = [0];
    match store.read_exact(&mut answer).map(|()| answer[0]) {
        Ok(READY) => Ok(true),
        Ok(NOT_READY) => Ok(false),
        _ => Err(not_a_store()),
    }
}

fn not_a_store() -> io::Error {
    io::Error::other("the store did not answer as expected")
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_ne_bytes(), text.as_bytes()].concat()
}
