//! LLVM's bitstream container: nested blocks of records, packed bit by bit.

use super::bitreader::Entry;

/// The width of an entry's id inside every block written here; at the top level it is 2.
const ID_BITS: u32 = 3;
pub(super) const END_BLOCK: u64 = 0;
pub(super) const ENTER_BLOCK: u64 = 1;
pub(super) const DEFINE_ABBREVIATION: u64 = 2;
pub(super) const RECORD: u64 = 3;
pub(super) const FIRST_ABBREVIATION: u64 = 4;

pub(super) struct Bitstream {
    bytes: Vec<u8>,
    bits: usize,
    id_bits: u32,
}

impl Bitstream {
    pub fn new(magic: [u8; 4]) -> Self {
        Self { bytes: magic.to_vec(), bits: 32, id_bits: 2 }
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }

    pub fn block<R>(&mut self, id: u64, contents: impl FnOnce(&mut Self) -> R) -> R {
        self.enter(id, ID_BITS, 0);
        let (start, outer) = (self.bytes.len(), std::mem::replace(&mut self.id_bits, ID_BITS));
        let result = contents(self);
        self.fixed(END_BLOCK, ID_BITS);
        self.align();
        self.id_bits = outer;
        let words = (self.bytes.len() - start) as u32 / 4;
        self.bytes[start - 4..start].copy_from_slice(&words.to_le_bytes());
        result
    }

    /// Writes what was read. Records are written in full, so they need no abbreviations.
    pub fn copy(&mut self, entry: &Entry<'_>) {
        match entry {
            Entry::BitcodeBlock(block) => {
                self.enter(block.id, block.id_bits, block.bytes.len() / 4);
                self.bytes.extend(block.bytes);
                self.align();
            }
            Entry::Record { code, operands } => self.record(*code, operands),
            Entry::Abbreviation(_) => {}
        }
    }

    fn enter(&mut self, id: u64, id_bits: u32, words: usize) {
        self.fixed(ENTER_BLOCK, self.id_bits);
        self.variable(id, 8);
        self.variable(id_bits.into(), 4);
        self.align();
        self.fixed(words as u64, 32);
    }

    pub fn record(&mut self, code: u64, operands: &[u64]) {
        self.fixed(RECORD, self.id_bits);
        for &number in [code, operands.len() as u64].iter().chain(operands) {
            self.variable(number, 6);
        }
    }

    pub fn text(&mut self, code: u64, text: &str) {
        self.record(code, &text.bytes().map(u64::from).collect::<Vec<_>>());
    }

    /// Writes a record of raw bytes, as the first in its block. Only an abbreviation can describe
    /// one.
    pub fn blob(&mut self, code: u64, bytes: &[u8]) {
        const BLOB: u64 = 5;
        self.fixed(DEFINE_ABBREVIATION, self.id_bits);
        self.variable(2, 5);
        self.fixed(1, 1); // The first operand is a literal,
        self.variable(code, 8);
        self.fixed(0, 1); // and the second has an encoding.
        self.fixed(BLOB, 3);

        self.fixed(FIRST_ABBREVIATION, self.id_bits);
        self.variable(bytes.len() as u64, 6);
        self.align();
        self.bytes.extend(bytes);
        self.align();
    }

    fn fixed(&mut self, value: u64, width: u32) {
        for bit in 0..width {
            if self.bits.is_multiple_of(8) {
                self.bytes.push(0);
            }
            self.bytes[self.bits / 8] |= ((value >> bit) as u8 & 1) << (self.bits % 8);
            self.bits += 1;
        }
    }

    /// In pieces of `width` bits, whose top bit says that another follows.
    fn variable(&mut self, mut value: u64, width: u32) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value % more + more, width);
            value /= more;
        }
        self.fixed(value, width);
    }

    fn align(&mut self) {
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        self.bits = self.bytes.len() * 8;
    }
}
