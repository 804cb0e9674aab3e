//! One cache entry, and its bytes: a mark, a checksum, the key, then the fields. Each field
//! starts with its length, and a list is a field that holds fields.

use std::path::PathBuf;
use std::sync::Arc;

use crate::key::hash;
use crate::{Output, outside};

/// Starts an entry of any version.
pub(super) const MARK: &[u8; 6] = b"simt-k";

/// What a compiler made, and what it depends on besides the key.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub output: Arc<Output>,
    /// The state of the output's outside files when it was made. Without one, it is not kept.
    pub state: Option<u128>,
}

impl Entry {
    /// Returns whether compiling again would give the same.
    pub fn is_fresh(&self) -> bool {
        self.state.is_some()
            && self.state == self.output.outside_files.as_deref().map(outside::state)
    }

    /// Returns `None` if the entry is not to be kept.
    pub fn encode(&self, key: u128) -> Option<Vec<u8>> {
        let Output { code, target, log, lowered_names, outside_files, written_params } =
            &*self.output;
        let files: Option<Vec<_>> =
            outside_files.as_ref()?.iter().map(|file| file.to_str()).collect();
        let names = list(lowered_names.iter().flat_map(|(name, symbol)| [name, symbol]));
        let written = written_params.iter().map(|(symbol, mask)| format!("{mask} {symbol}"));
        let (files, written, state) = (list(files?), list(written), self.state?.to_le_bytes());
        let fields =
            [&state[..], code, target.as_bytes(), log.as_bytes(), &names, &files, &written];
        let body = [&key.to_le_bytes()[..], &list(fields)].concat();
        Some([MARK, &hash(&body).to_le_bytes()[..], &body].concat())
    }

    /// Returns `None` if the entry is damaged, or was written for another key. The key covers this
    /// code.
    pub fn decode(key: u128, bytes: &[u8]) -> Option<Self> {
        let (checksum, body) = bytes.strip_prefix(MARK)?.split_first_chunk()?;
        let rest = body.strip_prefix(&key.to_le_bytes())?;
        if hash(body) != u128::from_le_bytes(*checksum) {
            return None;
        }
        let [state, code, target, log, names, files, written] = Vec::from_iter(fields(rest))[..]
        else {
            return None;
        };
        let text = |field: &[u8]| String::from_utf8_lossy(field).into_owned();
        let mut names = fields(names).map(text);
        let mask = |field: &[u8]| {
            let (mask, symbol) = str::from_utf8(field).ok()?.split_once(' ')?;
            Some((symbol.to_owned(), mask.parse().ok()?))
        };
        let output = Output {
            code: code.to_vec(),
            target: text(target),
            log: text(log),
            lowered_names: std::iter::from_fn(|| Some((names.next()?, names.next()?))).collect(),
            outside_files: Some(fields(files).map(text).map(PathBuf::from).collect()),
            written_params: fields(written).map(mask).collect::<Option<_>>()?,
        };
        Some(Self {
            output: output.into(),
            state: Some(u128::from_le_bytes(state.try_into().ok()?)),
        })
    }
}

fn list<T: AsRef<[u8]>>(fields: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for field in fields {
        bytes.extend_from_slice(&(field.as_ref().len() as u64).to_le_bytes());
        bytes.extend_from_slice(field.as_ref());
    }
    bytes
}

fn fields(mut list: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = list.split_first_chunk()?;
        let field;
        (field, list) = rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        Some(field)
    })
}
