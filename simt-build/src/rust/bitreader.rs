//! Reads LLVM's bitstream container, one block at a time. Blocks inside that one stay as bytes, so
//! that they can be written again untouched.

use super::bitstream::{DEFINE_ABBREVIATION, END_BLOCK, ENTER_BLOCK, FIRST_ABBREVIATION, RECORD};

/// The id of a module's block.
pub(super) const MODULE: u64 = 8;
/// The id of the block that repeats a module's symbols for linkers, which make it if it is missing.
pub(super) const SYMBOLS: u64 = 25;

/// A block that is not yet read.
#[derive(Clone, Copy)]
pub(super) struct BitcodeBlock<'a> {
    pub id: u64,
    /// The width of the id of each of its entries.
    pub id_bits: u32,
    pub bytes: &'a [u8],
}

pub(super) enum Entry<'a> {
    BitcodeBlock(BitcodeBlock<'a>),
    Record { code: u64, operands: Vec<u64> },
    Abbreviation(Abbreviation),
}

/// How the numbers of a record are packed.
pub(super) type Abbreviation = Vec<Field>;

#[derive(Clone, Copy)]
pub(super) enum Field {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    /// Any number of the field that follows.
    Array,
    Character,
}

impl Entry<'_> {
    /// Returns whether an entry of a module says where its functions' bodies are. They move when it
    /// is written again, and LLVM finds them without.
    pub fn is_index_of_bodies(&self) -> bool {
        matches!(
            self,
            Self::Record { code: 13, .. } | Self::BitcodeBlock(BitcodeBlock { id: 14, .. })
        )
    }
}

impl<'a> BitcodeBlock<'a> {
    /// Returns a whole file, after its magic number.
    pub fn of_file(file: &'a [u8]) -> Option<Self> {
        Some(Self { id: 0, id_bits: 2, bytes: file.strip_prefix(b"BC\xC0\xDE")? })
    }

    /// `shared` has the abbreviations that the module gives blocks of this id. `None` if it is
    /// damaged, or has a record of raw bytes.
    pub fn entries(self, shared: &[Abbreviation]) -> Option<Vec<Entry<'a>>> {
        let mut reader = Reader { bytes: self.bytes, bit: 0 };
        let (mut abbreviations, mut entries) = (shared.to_vec(), Vec::new());
        while reader.bit < 8 * self.bytes.len() {
            entries.push(match reader.fixed(self.id_bits)? {
                END_BLOCK => break,
                ENTER_BLOCK => Entry::BitcodeBlock(reader.block()?),
                DEFINE_ABBREVIATION => {
                    let fields = (0..reader.variable(5)?).map(|_| reader.field());
                    abbreviations.push(fields.collect::<Option<_>>()?);
                    Entry::Abbreviation(abbreviations.last()?.clone())
                }
                RECORD => {
                    let code = reader.variable(6)?;
                    let operands = (0..reader.variable(6)?).map(|_| reader.variable(6));
                    Entry::Record { code, operands: operands.collect::<Option<_>>()? }
                }
                id => {
                    let numbers =
                        reader.record(abbreviations.get((id - FIRST_ABBREVIATION) as usize)?)?;
                    Entry::Record { code: *numbers.first()?, operands: numbers[1..].to_vec() }
                }
            });
        }
        Some(entries)
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    bit: usize,
}

impl<'a> Reader<'a> {
    fn block(&mut self) -> Option<BitcodeBlock<'a>> {
        let (id, id_bits) = (self.variable(8)?, self.variable(4)? as u32);
        self.bit = self.bit.next_multiple_of(32);
        let len = 4 * self.fixed(32)? as usize;
        let bytes = self.bytes.get(self.bit / 8..)?.get(..len)?;
        self.bit += 8 * len;
        Some(BitcodeBlock { id, id_bits, bytes })
    }

    fn field(&mut self) -> Option<Field> {
        if self.fixed(1)? == 1 {
            return self.variable(8).map(Field::Literal);
        }
        match self.fixed(3)? {
            1 => Some(Field::Fixed(self.variable(5)? as u32)),
            2 => Some(Field::Variable(self.variable(5)? as u32)),
            3 => Some(Field::Array),
            4 => Some(Field::Character),
            _ => None,
        }
    }

    fn record(&mut self, fields: &[Field]) -> Option<Vec<u64>> {
        let (mut fields, mut numbers) = (fields.iter(), Vec::new());
        while let Some(&field) = fields.next() {
            let (field, count) = match field {
                Field::Array => (*fields.next()?, self.variable(6)?),
                _ => (field, 1),
            };
            for _ in 0..count {
                numbers.push(self.number(field)?);
            }
        }
        Some(numbers)
    }

    fn number(&mut self, field: Field) -> Option<u64> {
        const CHARACTERS: &[u8] =
            b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match field {
            Field::Literal(value) => Some(value),
            Field::Fixed(width) => self.fixed(width),
            Field::Variable(width) => self.variable(width),
            Field::Character => Some(CHARACTERS[self.fixed(6)? as usize].into()),
            Field::Array => None,
        }
    }

    fn fixed(&mut self, width: u32) -> Option<u64> {
        let mut value = 0;
        for place in 0..width {
            value |= u64::from(self.bytes.get(self.bit / 8)? >> (self.bit % 8) & 1) << place;
            self.bit += 1;
        }
        Some(value)
    }

    /// In pieces of `width` bits, whose top bit says that another follows.
    fn variable(&mut self, width: u32) -> Option<u64> {
        let (mut value, mut place) = (0, 0);
        loop {
            value |= self.fixed(width.checked_sub(1)?)?.checked_shl(place)?;
            place += width - 1;
            if self.fixed(1)? == 0 {
                return Some(value);
            }
        }
    }
}
