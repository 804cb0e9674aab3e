//! Makes `%` of floats exact on NVIDIA's cards.
//!
//! LLVM compiles `frem` for them as `x - trunc(x / y) * y`, and has no option for anything else. So
//! each one in the merged bitcode becomes a call. A call takes the instruction's place among the
//! values, which leaves all other records as they are. The text of the same module says what the
//! records do not: each instruction's type, and whether it has a result.

use std::collections::HashMap;

use super::bitreader::{Abbreviation, BitcodeBlock, Entry, MODULE};
use super::bitstream::Bitstream;
use super::ir;

/// How `simt-kernel` names the function for each type.
const PREFIX: &str = "__simt_remainder_";

// The ids of blocks, and the codes of records, as in `LLVMBitCodes.h`.
const BLOCK_INFO: u64 = 0;
const CONSTANTS: u64 = 11;
const BODY: u64 = 12;
const TYPES: u64 = 17;
const VARIABLE: u64 = 7;
const FUNCTION: u64 = 8;
const ALIAS: u64 = 14;

pub(super) fn is_needed(ir: &str) -> bool {
    ir.contains(" = frem ")
}

/// `bitcode` and `ir` are one module. `None` if it is not understood.
pub(super) fn rewrite(bitcode: &[u8], ir: &str) -> Option<Vec<u8>> {
    let mut stream = Bitstream::new(*b"BC\xC0\xDE");
    for entry in BitcodeBlock::of_file(bitcode)?.entries(&[])? {
        match entry {
            Entry::BitcodeBlock(block) if block.id == MODULE => {
                let entries = block.entries(&[])?;
                let module = Module::read(&entries, ir)?;
                stream.block(MODULE, |stream| module.write(stream, &entries, ir))?;
            }
            other => stream.copy(&other),
        }
    }
    Some(stream.finish())
}

#[derive(Default)]
struct Module<'a> {
    /// The abbreviations for each id of block.
    shared: HashMap<u64, Vec<Abbreviation>>,
    /// How many values come before those of a function.
    values: u64,
    /// How many parameters each defined function has.
    params: Vec<u64>,
    /// The value and the type of the function for each type of float.
    remainders: HashMap<&'a str, (u64, u64)>,
}

impl<'a> Module<'a> {
    fn read(entries: &[Entry<'_>], ir: &'a str) -> Option<Self> {
        const SET_BLOCK: u64 = 1;
        const TYPE_COUNT: u64 = 1;
        const STRUCT_NAME: u64 = 19;
        let heads =
            ir.lines().filter(|line| line.starts_with("define ") || line.starts_with("declare "));
        let mut names = heads.map(ir::symbol);
        let (mut module, mut type_lens, mut id) = (Self::default(), Vec::new(), 0);
        for entry in entries {
            match entry {
                Entry::BitcodeBlock(block) if block.id == BLOCK_INFO => {
                    for entry in block.entries(&[])? {
                        match entry {
                            Entry::Record { code: SET_BLOCK, operands } => {
                                id = *operands.first()?
                            }
                            Entry::Abbreviation(fields) => {
                                module.shared.entry(id).or_default().push(fields)
                            }
                            _ => {}
                        }
                    }
                }
                Entry::BitcodeBlock(block) if block.id == TYPES => {
                    type_lens.extend(module.entries(*block)?.iter().filter_map(
                        |entry| match entry {
                            Entry::Record { code: TYPE_COUNT | STRUCT_NAME, .. } => None,
                            Entry::Record { operands, .. } => Some(operands.len() as u64),
                            _ => None,
                        },
                    ));
                }
                Entry::BitcodeBlock(block) if block.id == CONSTANTS => {
                    module.values += module.constants(*block)?
                }
                Entry::Record { code: VARIABLE | ALIAS, .. } => module.values += 1,
                Entry::Record { code: FUNCTION, operands } => {
                    let &[_, _, ty, _, is_declaration, ..] = &operands[..] else { return None };
                    if is_declaration == 0 {
                        // A function's type starts with whether it is variadic, and its result.
                        module.params.push(type_lens.get(ty as usize)? - 2);
                    }
                    if let Some(float) = names.next()??.strip_prefix(PREFIX) {
                        module.remainders.insert(float, (module.values, ty));
                    }
                    module.values += 1;
                }
                _ => {}
            }
        }
        Some(module)
    }

    fn write(&self, stream: &mut Bitstream, entries: &[Entry<'_>], ir: &str) -> Option<()> {
        let mut functions = ir::functions(ir).zip(&self.params);
        for entry in entries {
            match entry {
                _ if entry.is_index_of_bodies() => {}
                Entry::BitcodeBlock(block) if block.id == BODY => match functions.next()? {
                    ((_, text), params) if is_needed(text) => {
                        stream
                            .block(BODY, |stream| self.write_body(stream, *block, text, *params))?;
                    }
                    _ => stream.copy(entry),
                },
                _ => stream.copy(entry),
            }
        }
        Some(())
    }

    fn write_body(
        &self,
        stream: &mut Bitstream,
        body: BitcodeBlock<'_>,
        text: &str,
        params: u64,
    ) -> Option<()> {
        const BINARY: u64 = 2;
        const CALL: u64 = 34;
        const EXPLICIT_TYPE: u64 = 1 << 15;
        // `frem` and `srem` share this opcode.
        const REMAINDER: u64 = 6;
        let results =
            text.lines().filter_map(|line| Some(line.strip_prefix("  %")?.split_once(" = ")?.1));
        let mut remainders = (0..)
            .zip(results)
            .filter(|(_, line)| line.starts_with("frem ") || line.starts_with("srem "));
        let mut first_result = self.values + params;
        for entry in self.entries(body)? {
            if let Entry::BitcodeBlock(block @ BitcodeBlock { id: CONSTANTS, .. }) = entry {
                first_result += self.constants(block)?;
            }
            // An operand is the distance back to its value. A first one that lies ahead has its type.
            if let Entry::Record { code: BINARY, operands } = &entry
                && let [left, rest @ ..] = &operands[..]
                && let &[right, REMAINDER, ..] = &rest[usize::from(*left as i32 <= 0)..]
                && let (index, line) = remainders.next()?
                && let Some(line) = line.strip_prefix("frem ")
            {
                // The type is the last word before the operands, after any flags.
                let (callee, ty) =
                    self.remainders.get(line.split(',').next()?.rsplit(' ').nth(1)?)?;
                let callee = first_result + index - callee;
                stream.record(CALL, &[0, EXPLICIT_TYPE, *ty, callee, *left, right]);
            } else {
                stream.copy(&entry);
            }
        }
        remainders.next().is_none().then_some(())
    }

    fn entries<'b>(&self, block: BitcodeBlock<'b>) -> Option<Vec<Entry<'b>>> {
        block.entries(self.shared.get(&block.id).map_or(&[], Vec::as_slice))
    }

    /// Returns how many values a block of constants has.
    fn constants(&self, block: BitcodeBlock<'_>) -> Option<u64> {
        const SET_TYPE: u64 = 1;
        let is_value =
            |entry: &&Entry<'_>| matches!(entry, Entry::Record { code, .. } if *code != SET_TYPE);
        Some(self.entries(block)?.iter().filter(is_value).count() as u64)
    }
}
