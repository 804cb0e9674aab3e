//! Builds kernels for programmatic dependent launch. In a graph they start before the launch that
//! they depend on has ended, so each waits for that before it touches memory.
//!
//! Users' committed images depend on this; see `KERNEL_ABI`.

/// After the wait, a grid of up to 32 blocks lets the next launch start at once. A larger one does so
/// as its blocks end, since the instruction slows a kernel of many short blocks by a third.
const PROLOGUE: &str = "
\tgriddepcontrol.wait;
\t{
\t.reg .b32 %blocks, %side;
\t.reg .pred %few;
\tmov.u32 %blocks, %nctaid.x;
\tmov.u32 %side, %nctaid.y;
\tmul.lo.u32 %blocks, %blocks, %side;
\tmov.u32 %side, %nctaid.z;
\tmul.lo.u32 %blocks, %blocks, %side;
\tsetp.le.u32 %few, %blocks, 32;
\t@%few griddepcontrol.launch_dependents;
\t}";

/// Returns the PTX, which has no comments, with the wait at the start of each kernel. In the source,
/// LLVM could move a load of an input above it.
pub(super) fn add_waits(ptx: &str) -> String {
    let mut parts = ptx.split(".entry ");
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // A kernel whose address is taken is declared before it is defined.
        let (head, rest) = part.split_at(part.find(['{', ';']).map_or(0, |end| end + 1));
        text.extend([".entry ", head, if head.ends_with('{') { PROLOGUE } else { "" }, rest]);
    }
    text
}
