//! Unpacks compressed images within a fixed budget.

use std::io::Read as _;

use lz4_flex::block::DecompressError;
use miniz_oxide::inflate::{TINFLStatus, decompress_slice_iter_to_slice};
use ruzstd::decoding::BlockDecodingStrategy::UptoBytes;
use ruzstd::decoding::FrameDecoder;

use super::error::{Read, ReadError, invalid, require};

/// The most that one call into this module's parent decompresses, over all of its images.
const LIMIT: u64 = 1 << 30;

/// How much is unpacked to see what data begins like. A bundle's table must lie within it.
pub(super) const HEAD_BYTES: usize = 64 << 10;

/// The most that zstd's decoder keeps beside the result. No level of its encoder needs more.
const MAX_ZSTD_WINDOW: u64 = 128 << 20;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Lz4Block,
    Zlib,
    Zstd,
}

impl Method {
    /// Returns the method's name, and the most bytes that one byte of input can unpack to.
    fn facts(self) -> (&'static str, u64) {
        match self {
            Self::Lz4Block => ("LZ4", 255),
            Self::Zlib => ("zlib", 1032),
            Self::Zstd => ("zstd", 32768),
        }
    }
}

/// Data that claims to unpack to `size` bytes.
#[derive(Clone, Copy)]
pub(super) struct Compressed<'a> {
    pub method: Method,
    pub bytes: &'a [u8],
    pub size: u64,
}

/// What has been decompressed so far.
#[derive(Default)]
pub(super) struct Budget {
    spent: u64,
}

impl Compressed<'_> {
    /// Unpacks the first [`HEAD_BYTES`], or all if it is shorter. LZ4's may end in zeros instead.
    pub fn head(self) -> Read<Vec<u8>> {
        self.check_size(LIMIT)?;
        if self.size <= HEAD_BYTES as u64 {
            return self.unpack(&mut Budget::default());
        }
        let mut head = vec![0; HEAD_BYTES];
        // The first two decoders fill what room they have before they say that it is too little.
        let is_filled = match self.method {
            Method::Lz4Block => matches!(
                lz4_flex::block::decompress_into(self.bytes, &mut head),
                Err(DecompressError::OutputTooSmall { .. })
            ),
            Method::Zlib => zlib(self.bytes, &mut head) == Err(TINFLStatus::HasMoreOutput),
            Method::Zstd => self.zstd_head(&mut head).is_some(),
        };
        is_filled.then_some(head).ok_or_else(|| self.damaged())
    }

    pub fn unpack(self, budget: &mut Budget) -> Read<Vec<u8>> {
        self.check_size(LIMIT - budget.spent)?;
        budget.spent += self.size;
        let size = self.size as usize;
        let plain = match self.method {
            Method::Lz4Block => lz4_flex::block::decompress(self.bytes, size).ok(),
            Method::Zlib => {
                let mut plain = vec![0; size];
                (zlib(self.bytes, &mut plain) == Ok(size)).then_some(plain)
            }
            Method::Zstd => self.zstd(),
        };
        plain.filter(|plain| plain.len() == size).ok_or_else(|| self.damaged())
    }

    /// The result's buffer is allocated first, so this refuses a size that the data cannot unpack
    /// to.
    fn check_size(self, allowed: u64) -> Read<()> {
        let (Self { bytes, size, .. }, (name, best_ratio)) = (self, self.method.facts());
        require!(
            size <= allowed,
            "it claims to unpack to {size} bytes, and simt unpacks at most 1 GiB in all"
        );
        require!(
            size <= (bytes.len() as u64).saturating_mul(best_ratio),
            "{} bytes of {name} data cannot unpack to {size}",
            bytes.len()
        );
        Ok(())
    }

    fn damaged(self) -> ReadError {
        let (size, (name, _)) = (self.size, self.method.facts());
        invalid!("truncated or damaged: its {name} data does not unpack to {size} bytes")
    }

    /// Makes a decoder that has read the frame's header from `input`. It allocates only what it
    /// fills.
    fn zstd_decoder(self, input: &mut &[u8]) -> Option<FrameDecoder> {
        let mut decoder = FrameDecoder::new();
        let is_small = self.size <= MAX_ZSTD_WINDOW;
        decoder.set_max_window_size(if is_small { 2 * LIMIT } else { MAX_ZSTD_WINDOW });
        decoder.init(input).ok().map(|()| decoder)
    }

    fn zstd_head(self, head: &mut [u8]) -> Option<()> {
        /// An empty last block, and room for a checksum.
        const END: &[u8] = &[1, 0, 0, 0, 0, 0, 0];
        let mut input = self.bytes;
        let mut decoder = self.zstd_decoder(&mut input)?;
        // The decoder holds a whole window back until its frame ends, so the frame is ended early.
        if !decoder.decode_blocks(input, UptoBytes(head.len())).ok()? {
            decoder.decode_blocks(END, UptoBytes(0)).ok()?;
        }
        decoder.read_exact(head).ok()
    }

    fn zstd(self) -> Option<Vec<u8>> {
        let (mut input, size) = (self.bytes, self.size as usize);
        let mut decoder = self.zstd_decoder(&mut input)?;
        let (mut plain, mut len) = (vec![0; size], 0);
        // Each step but the last makes at least this much, so their number bounds the work.
        const STEP: usize = 128 << 10;
        for _ in 0..=size / STEP {
            let is_finished = decoder.decode_blocks(&mut input, UptoBytes(STEP)).ok()?;
            len += decoder.read(&mut plain[len..]).ok()?;
            if is_finished {
                let stored = decoder.get_checksum_from_data();
                let is_intact = stored.is_none_or(|sum| sum == super::checksum(&plain) as u32);
                return (len == size && decoder.can_collect() == 0 && is_intact).then_some(plain);
            }
        }
        None
    }
}

fn zlib(packed: &[u8], plain: &mut [u8]) -> Result<usize, TINFLStatus> {
    decompress_slice_iter_to_slice(plain, std::iter::once(packed), true, false)
}
