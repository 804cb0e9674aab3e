//! Reads the few things that linking needs from the text of LLVM's IR.

use std::collections::{HashMap, HashSet};

use super::glue::Entry;

/// The name and the body of each function that is defined.
pub(super) fn functions(ir: &str) -> impl Iterator<Item = (&str, &str)> {
    ir.split("\ndefine ").skip(1).filter_map(|definition| {
        let (_, rest) = definition.split("\n}").next()?.split_once('@')?;
        rest.strip_prefix('"').map_or_else(|| rest.split_once('('), |quoted| quoted.split_once('"'))
    })
}

/// The name and the definition of each variable.
pub(super) fn variables(ir: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = ir.lines().filter(|line| line.starts_with('@'));
    lines.filter_map(|line| Some((symbol(line)?, line.split_once(" = ")?.1)))
}

/// The functions and variables that name each symbol.
pub(super) struct Users<'a>(HashMap<&'a str, Vec<&'a str>>);

impl<'a> Users<'a> {
    pub fn new(ir: &'a str) -> Self {
        let mut users = HashMap::<_, Vec<_>>::new();
        for (user, text) in functions(ir).chain(variables(ir)) {
            let used = text.match_indices('@').filter_map(|(at, _)| symbol(&text[at..]));
            used.for_each(|name| users.entry(name).or_default().push(user));
        }
        Self(users)
    }

    pub fn of(&self, name: &str) -> &[&'a str] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns these symbols, and all that lead to one of them.
    pub fn reaching(&self, names: impl IntoIterator<Item = &'a str>) -> HashSet<&'a str> {
        let (mut pending, mut reaching) = (Vec::from_iter(names), HashSet::new());
        while let Some(name) = pending.pop() {
            if reaching.insert(name) {
                pending.extend(self.of(name));
            }
        }
        reaching
    }
}

/// Returns the name of the function or variable that a line defines or declares.
pub(super) fn symbol(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once('@')?;
    rest.strip_prefix('"').map_or_else(
        || rest.split(['(', ')', ' ', ',', ']', '\n']).next(),
        |quoted| quoted.split('"').next(),
    )
}

/// Returns whether a function is an entry point of NVIDIA's, or the body of one of AMD's.
pub(super) fn is_kernel(ir: &str, name: &str) -> bool {
    name.starts_with("__simt_body.") || ir.contains(&format!(" ptx_kernel void @{name}("))
}

/// Returns the function that each call in a body names, which is `None` if it is indirect.
pub(super) fn callees(body: &str) -> impl Iterator<Item = Option<&str>> {
    body.lines().filter(|line| !line.contains(" asm ")).filter_map(|line| {
        // Only keywords and a type come before the callee, and a named type is followed by a space.
        let (_, call) = line.split_once(" call ")?;
        let callee = call.split(' ').position(|word| {
            word.starts_with('@') || word.starts_with('%') && word.contains('(')
        })?;
        let callee = call.splitn(callee + 1, ' ').last()?;
        Some(symbol(callee).filter(|_| callee.starts_with('@')))
    })
}

/// Returns a kernel, from the line of IR that defines its pairs of `u32`, as `simt-kernel` exports
/// them.
pub(super) fn parse_entry(line: &str) -> Option<Entry> {
    let (name, rest) = line.strip_prefix("@__simt_params.")?.split_once(' ')?;
    let mut text = quoted_after(rest, " c").bytes();
    let mut bytes = Vec::new();
    while let Some(byte) = text.next() {
        bytes.push(match byte {
            b'\\' => match text.next()? {
                b'\\' => b'\\',
                high => u8::from_str_radix(str::from_utf8(&[high, text.next()?]).ok()?, 16).ok()?,
            },
            plain => plain,
        });
    }
    let words: Vec<u64> =
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word).into()).collect();
    let (pairs, _) = words.as_chunks::<2>();
    let params = pairs.iter().map(|&pair| pair.into()).collect();
    Some(Entry { name: name.to_owned(), params, has_warp_calls: false })
}

pub(super) fn data_layout(ir: &str) -> &str {
    quoted_after(ir, "target datalayout =")
}

/// Returns the first text in quotes after `key`.
fn quoted_after<'a>(text: &'a str, key: &str) -> &'a str {
    text.split_once(key).and_then(|(_, rest)| rest.split('"').nth(1)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layouts_are_read_through_each_kind_of_escape() {
        let line = r#"@__simt_params.k = constant [24 x i8] c"\\\00\00\00\04\00\00\00@\01\00\00\10\00\00\00\08\00\00\00\08\00\00\00", align 4"#;
        let entry = parse_entry(line).unwrap();
        assert_eq!((&*entry.name, entry.params), ("k", vec![(92, 4), (320, 16), (8, 8)]));
    }
}
