//! Walks the MessagePack of AMD's metadata in place, with no allocation and no recursion.

use rmp::{Marker, decode};

use super::error::{Read, invalid, require};

pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn unsigned(&mut self) -> Read<u32> {
        decode::read_int(&mut self.0).map_err(|_| invalid!("a 32-bit number was expected"))
    }

    pub fn text(&mut self) -> Read<&'a str> {
        str::from_utf8(self.string()?).map_err(|_| invalid!("a string is not UTF-8"))
    }

    /// Calls `element` to read each element of an array.
    pub fn array(&mut self, element: &mut dyn FnMut(&mut Self) -> Read<()>) -> Read<()> {
        let len = decode::read_array_len(&mut self.0);
        (0..len.map_err(|_| invalid!("an array was expected"))?).try_for_each(|_| element(self))
    }

    /// Calls `value` with each key of a map, to read or skip the value that follows.
    pub fn map(&mut self, value: &mut dyn FnMut(&'a [u8], &mut Self) -> Read<()>) -> Read<()> {
        let len = decode::read_map_len(&mut self.0).map_err(|_| invalid!("a map was expected"))?;
        (0..len).try_for_each(|_| value(self.string()?, self))
    }

    /// Passes over a value. rmp's own `MessageLen` would panic at an extension type.
    pub fn skip(&mut self) -> Read<()> {
        use Marker::*;
        let mut values = 1;
        while values > 0 {
            let marker = self.0.first().map_or(Reserved, |&byte| Marker::from_u8(byte));
            let rest = &mut self.0;
            let size = match marker {
                FixArray(_) | Array16 | Array32 => {
                    decode::read_array_len(rest).map(|len| (len.into(), 0))
                }
                FixMap(_) | Map16 | Map32 => {
                    decode::read_map_len(rest).map(|len| (2 * u64::from(len), 0))
                }
                FixStr(_) | Str8 | Str16 | Str32 => decode::read_str_len(rest).map(|len| (0, len)),
                Bin8 | Bin16 | Bin32 => decode::read_bin_len(rest).map(|len| (0, len)),
                FixPos(_) | FixNeg(_) | Null | True | False => Ok((0, 1)),
                U8 | I8 => Ok((0, 2)),
                U16 | I16 => Ok((0, 3)),
                U32 | I32 | F32 => Ok((0, 5)),
                U64 | I64 | F64 => Ok((0, 9)),
                _ => decode::read_ext_meta(rest).map(|extension| (0, extension.size)),
            };
            let (children, bytes) =
                size.map_err(|_| invalid!("it is not MessagePack, or ends too early"))?;
            self.take(bytes)?;
            values = values - 1 + children;
            require!(values <= self.0.len() as u64, "it ends too early");
        }
        Ok(())
    }

    fn string(&mut self) -> Read<&'a [u8]> {
        let len = decode::read_str_len(&mut self.0);
        self.take(len.map_err(|_| invalid!("a string was expected"))?)
    }

    fn take(&mut self, len: u32) -> Read<&'a [u8]> {
        self.0.split_off(..len as usize).ok_or_else(|| invalid!("it ends too early"))
    }
}
