//! Walks the MessagePack of AMD's metadata in place, with no allocation and no recursion.

use super::flaw::{Read, invalid, require};

pub(super) struct Reader<'a>(pub &'a [u8]);

/// A value without its children.
enum Head<'a> {
    Unsigned(u64),
    Text(&'a [u8]),
    Array(u64),
    Map(u64),
    Other,
}

impl<'a> Reader<'a> {
    pub fn unsigned(&mut self) -> Read<u32> {
        match self.head()? {
            Head::Unsigned(value) if value <= u32::MAX.into() => Ok(value as u32),
            _ => Err(invalid!("a 32-bit number was expected")),
        }
    }

    pub fn text(&mut self) -> Read<&'a str> {
        match self.head()? {
            Head::Text(text) => str::from_utf8(text).map_err(|_| invalid!("a string is not UTF-8")),
            _ => Err(invalid!("a string was expected")),
        }
    }

    /// Calls `element` to read each element of an array.
    pub fn array(&mut self, element: &mut dyn FnMut(&mut Self) -> Read<()>) -> Read<()> {
        let Head::Array(len) = self.head()? else { return Err(invalid!("an array was expected")) };
        (0..len).try_for_each(|_| element(self))
    }

    /// Calls `value` with each key of a map, to read or skip the value that follows.
    pub fn map(&mut self, value: &mut dyn FnMut(&'a [u8], &mut Self) -> Read<()>) -> Read<()> {
        let Head::Map(len) = self.head()? else { return Err(invalid!("a map was expected")) };
        (0..len).try_for_each(|_| match self.head()? {
            Head::Text(key) => value(key, self),
            _ => Err(invalid!("a key is not a string")),
        })
    }

    pub fn skip(&mut self) -> Read<()> {
        let mut values = 1;
        while values > 0 {
            values -= 1;
            match self.head()? {
                Head::Array(len) => values += len,
                Head::Map(len) => values += 2 * len,
                _ => {}
            }
            require!(values <= self.0.len() as u64, "it ends too early");
        }
        Ok(())
    }

    fn head(&mut self) -> Read<Head<'a>> {
        let marker = self.take(1)?[0];
        let other = |_| Head::Other;
        Ok(match marker {
            0x00..=0x7f => Head::Unsigned(marker.into()),
            0x80..=0x8f => Head::Map((marker & 0xf).into()),
            0x90..=0x9f => Head::Array((marker & 0xf).into()),
            0xa0..=0xbf => Head::Text(self.take((marker & 0x1f).into())?),
            0xc1 => return Err(invalid!("it is not MessagePack")),
            0xc0 | 0xc2 | 0xc3 | 0xe0..=0xff => Head::Other,
            0xc4..=0xc6 => other(self.sized(marker - 0xc4, 0)?),
            0xc7..=0xc9 => other(self.sized(marker - 0xc7, 1)?),
            0xca | 0xcb => other(self.take(4 << (marker - 0xca))?),
            0xcc..=0xcf => Head::Unsigned(self.number(marker - 0xcc)?),
            0xd0..=0xd3 => {
                let (log_size, bits) = (marker - 0xd0, 8 << (marker - 0xd0));
                let value = self.number(log_size)?;
                if value >> (bits - 1) == 0 { Head::Unsigned(value) } else { Head::Other }
            }
            0xd4..=0xd8 => other(self.take(1 + (1 << (marker - 0xd4)))?),
            0xd9..=0xdb => Head::Text(self.sized(marker - 0xd9, 0)?),
            0xdc | 0xdd => Head::Array(self.number(marker - 0xdc + 1)?),
            0xde | 0xdf => Head::Map(self.number(marker - 0xde + 1)?),
        })
    }

    /// A big-endian number of 2^`log_size` bytes.
    fn number(&mut self, log_size: u8) -> Read<u64> {
        Ok(self.take(1 << log_size)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// A length, then that many bytes and `extra` more.
    fn sized(&mut self, log_size: u8, extra: u64) -> Read<&'a [u8]> {
        let len = self.number(log_size)?;
        self.take(len + extra)
    }

    fn take(&mut self, len: u64) -> Read<&'a [u8]> {
        require!(len <= self.0.len() as u64, "it ends too early");
        let taken;
        (taken, self.0) = self.0.split_at(len as usize);
        Ok(taken)
    }
}
