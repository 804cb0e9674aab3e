//! The bytes of one cache entry: a version mark, a checksum, the key, then fields that each start
//! with their length.

use crate::compile::Output;
use crate::compile::key::hash;

/// Changes with the format.
const MAGIC: &[u8; 8] = b"simt-k1\n";

pub(super) fn encode(key: u128, output: &Output) -> Vec<u8> {
    let mut body = key.to_le_bytes().to_vec();
    let names = output.lowered_names.iter().flat_map(|(name, symbol)| [name, symbol]);
    let texts = [&output.target, &output.log].into_iter().chain(names);
    for field in [&output.code[..]].into_iter().chain(texts.map(String::as_bytes)) {
        body.extend_from_slice(&(field.len() as u64).to_le_bytes());
        body.extend_from_slice(field);
    }
    [MAGIC, &hash(&body).to_le_bytes()[..], &body].concat()
}

/// `None` if the entry is damaged, of another version, or was written for another key.
pub(super) fn decode(key: u128, bytes: &[u8]) -> Option<Output> {
    let (checksum, body) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
    let mut rest = body.strip_prefix(&key.to_le_bytes())?;
    if hash(body) != u128::from_le_bytes(*checksum) {
        return None;
    }
    let mut fields = std::iter::from_fn(|| {
        let (len, after) = rest.split_first_chunk()?;
        let (field, after) = after.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        rest = after;
        Some(field.to_vec())
    });
    let code = fields.next()?;
    let mut text = || String::from_utf8(fields.next()?).ok();
    let (target, log) = (text()?, text()?);
    let lowered_names = std::iter::from_fn(|| Some((text()?, text()?))).collect();
    Some(Output { code, target, log, lowered_names })
}
