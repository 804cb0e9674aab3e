//! Where each inlined function was called, from the comments that `-dA` puts in the debug information.

use std::collections::HashMap;

/// The number of a file, and a line of it.
pub type Place = (u32, u32);

/// Starts the label before a stretch of a function's code. A number follows.
pub const BEGIN: &str = ".LBB";
/// Starts the label after it, which has the same number.
pub const END: &str = ".LBE";

/// Returns the places of the calls whose code is in the stretch with each number, outermost first.
pub fn calls(assembly: &str) -> HashMap<&str, Vec<Place>> {
    let (words, mut calls) = (range_words(assembly), HashMap::<_, Vec<_>>::new());
    let (mut stretches, mut file) = (Vec::new(), None);
    for line in assembly.lines().filter(|line| line.contains(" DW_AT_")) {
        // A directive, its value, the comment's mark and the attribute.
        let [_, value, _, attribute, ..] = Vec::from_iter(line.split_whitespace())[..] else {
            continue;
        };
        match attribute {
            "DW_AT_abstract_origin" => stretches.clear(),
            "DW_AT_low_pc" => stretches = Vec::from_iter(value.strip_prefix(BEGIN)),
            "DW_AT_ranges" => {
                let offset = value.split_once('+').and_then(|(_, offset)| hexadecimal(offset));
                let list =
                    offset.and_then(|offset| words.get(offset as usize / size_of::<u64>()..));
                let starts = list.unwrap_or_default().iter().step_by(2);
                stretches = starts.map_while(|start| start.strip_prefix(BEGIN)).collect();
            }
            "DW_AT_call_file" => file = hexadecimal(value),
            "DW_AT_call_line" => {
                for stretch in stretches.drain(..) {
                    calls.entry(stretch).or_default().extend(file.zip(hexadecimal(value)));
                }
            }
            _ => {}
        }
    }
    calls
}

/// Returns the lists of stretches, as each one's start and end in turn. A 0 ends a list.
fn range_words(assembly: &str) -> Vec<&str> {
    let (_, section) = assembly.split_once(".Ldebug_ranges0:\n").unwrap_or_default();
    let lines = section.lines().take_while(|line| !line.contains(".section"));
    lines.filter_map(|line| line.split_whitespace().nth(1)).collect()
}

fn hexadecimal(value: &str) -> Option<u32> {
    u32::from_str_radix(value.trim_start_matches("0x"), 16).ok()
}
