//! Unpacks compressed images within a fixed budget.

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::flaw::{Read, invalid, require};

/// The most that one call into this module's parent decompresses, over all of its images.
const LIMIT: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Lz4Block,
    Zlib,
    Zstd,
}

/// What has been decompressed so far.
#[derive(Default)]
pub(super) struct Budget {
    spent: u64,
}

impl Budget {
    /// Unpacks data that claims to make `size` bytes.
    pub fn decompress(&mut self, method: Method, packed: &[u8], size: u64) -> Read<Vec<u8>> {
        require!(
            size <= LIMIT - self.spent,
            "it claims to unpack to {size} bytes, and simt unpacks at most 1 GiB in all"
        );
        // Two of the decoders want their buffer first, so the claim must be one the data can meet.
        let (name, best_ratio) = match method {
            Method::Lz4Block => ("LZ4", 255),
            Method::Zlib => ("zlib", 1032),
            Method::Zstd => ("zstd", 32768),
        };
        require!(
            size <= (packed.len() as u64).saturating_mul(best_ratio),
            "{} bytes of {name} data cannot unpack to {size}",
            packed.len()
        );
        self.spent += size;
        let size = size as usize;
        let plain = match method {
            Method::Lz4Block => lz4_flex::block::decompress(packed, size).ok(),
            Method::Zlib => zlib(packed, size),
            Method::Zstd => zstd(packed, size),
        };
        plain.filter(|plain| plain.len() == size).ok_or_else(|| {
            invalid!("truncated or damaged: its {name} data does not unpack to {size} bytes")
        })
    }
}

fn zlib(packed: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut plain = vec![0; size];
    let input = std::iter::once(packed);
    let len = miniz_oxide::inflate::decompress_slice_iter_to_slice(&mut plain, input, true, false);
    plain.truncate(len.ok()?);
    Some(plain)
}

fn zstd(mut packed: &[u8], size: usize) -> Option<Vec<u8>> {
    let mut decoder = FrameDecoder::new();
    // LLVM asks for a window as large as the data. A new decoder allocates only what it fills.
    decoder.set_max_window_size(2 * LIMIT);
    decoder.init(&mut packed).ok()?;
    let finished = decoder.decode_blocks(&mut packed, BlockDecodingStrategy::UptoBytes(size + 1));
    let plain = finished.ok()?.then(|| decoder.collect())??;
    let stored = decoder.get_checksum_from_data();
    stored.is_none_or(|stored| stored == super::checksum(&plain) as u32).then_some(plain)
}
