//! Builds kernels for programmatic dependent launch. In a graph they start before the launch that
//! they depend on has ended, so each waits for that before it touches memory.
//!
//! A variable in the image tells the runtime so.

use simt_abi::report::WAITS_VARIABLE;

/// No `launch_dependents` follows, so the next launch starts as this one's blocks end. That
/// instruction gains little on small grids, and slows a kernel of many short blocks by a third.
const PROLOGUE: &str = "\n\tgriddepcontrol.wait;";

/// Returns the PTX, which has no comments, with the wait at the start of each kernel. In the source,
/// LLVM could move a load of an input above it.
pub(super) fn add_waits(ptx: &str) -> String {
    // The assembler may move a load through the read-only cache above the wait too.
    let ptx = ptx.replace("ld.global.nc.", "ld.global.");
    let mut parts = ptx.split(".entry ");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // A kernel whose address is taken is declared before it is defined.
        let (head, rest) = part.split_at(part.find(['{', ';']).map_or(0, |end| end + 1));
        text.extend([".entry ", head, if head.ends_with('{') { PROLOGUE } else { "" }, rest]);
    }
    text + &format!(".visible .global .align 8 .b8 {WAITS_VARIABLE}[8];\n")
}
