//! Keeps recursive and indirect calls within a thread's stack, which no GPU guards.
//!
//! The vendors' compilers size the stack for any other call. A function that leads to one of these
//! is *unbounded*. It starts with a check, and panics if the calls so far have taken more than the
//! limit. The stack is longer than that by a margin, for whatever can come before the next check.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::ir;

/// The bytes that calls may take, unless the build script says otherwise.
pub(super) const DEFAULT_LIMIT: u32 = 8 << 10;
/// What it may say. A thread of AMD's has 128 KiB at most.
pub(super) const LIMITS: RangeInclusive<u32> = 1 << 10..=96 << 10;

/// What a frame holds besides its variables, at most: every register, and as many spilled values.
const REGISTER_BYTES: u32 = 2048;

pub(super) struct Stack<'a> {
    pub limit: u32,
    pub margin: u32,
    /// The unbounded functions, kernels among them.
    pub unbounded: BTreeSet<&'a str>,
}

impl<'a> Stack<'a> {
    pub fn new(ir: &'a str, limit: u32) -> Self {
        let bodies = BTreeMap::from_iter(ir::functions(ir));
        let mut depths = Depths { bodies: &bodies, known: BTreeMap::new() };
        let (mut margin, mut unbounded) = (0, BTreeSet::new());
        for &name in bodies.keys() {
            let depth = depths.of(name);
            unbounded.extend((!depth.is_bounded).then_some(name));
            // A kernel's own frame is added to the stack apart from this.
            if !ir::is_kernel(ir, name) {
                margin = margin.max(depth.bytes);
            }
        }
        // A check that fails calls the function that reports a panic.
        Self { limit, margin: margin + depths.of("__simt_report").bytes, unbounded }
    }

    /// Returns what an unbounded kernel needs, beyond its own frame.
    pub fn bytes(&self) -> u32 {
        (self.limit + self.margin).next_multiple_of(16)
    }
}

#[derive(Clone, Copy)]
struct Depth {
    /// The function's frame, and the deepest chain of bounded calls below it.
    bytes: u32,
    is_bounded: bool,
}

struct Depths<'a, 'b> {
    bodies: &'b BTreeMap<&'a str, &'a str>,
    known: BTreeMap<&'a str, Depth>,
}

impl<'a> Depths<'a, '_> {
    fn of(&mut self, name: &'a str) -> Depth {
        // What the module does not define is an intrinsic, or the glue.
        let Some(&body) = self.bodies.get(name) else {
            return Depth { bytes: 0, is_bounded: true };
        };
        if let Some(&known) = self.known.get(name) {
            return known;
        }
        // A call that comes back here before the end is a recursion.
        let unknown = Depth { bytes: 0, is_bounded: false };
        self.known.insert(name, unknown);
        let callees = ir::callees(body).map(|callee| callee.map_or(unknown, |name| self.of(name)));
        let (bounded, unbounded): (Vec<_>, Vec<_>) = callees.partition(|callee| callee.is_bounded);
        let below = bounded.iter().map(|callee| callee.bytes).max().unwrap_or(0);
        let depth = Depth { bytes: frame_bytes(body) + below, is_bounded: unbounded.is_empty() };
        self.known.insert(name, depth);
        depth
    }
}

/// A short function has few values to keep: one of 16 bytes for each line, at most.
fn frame_bytes(body: &str) -> u32 {
    let registers = (16 * body.lines().count() as u32).min(REGISTER_BYTES);
    registers + body.lines().map(variable_bytes).sum::<u32>()
}

/// Returns the room that a line of IR takes in a frame. rustc makes arrays of bytes, and what LLVM
/// splits off them is an array or a vector of scalars, or one alone.
fn variable_bytes(line: &str) -> u32 {
    let Some((_, rest)) = line.split_once(" = alloca ") else { return 0 };
    let (ty, align) = rest.split_once(", align ").unwrap_or((rest, ""));
    let number = |text: &str| text.split([' ', ',']).next()?.parse::<u32>().ok();
    let count = number(ty.trim_start_matches(['[', '<'])).unwrap_or(1);
    count * if ty.ends_with(" i8]") { 1 } else { 16 } + number(align).unwrap_or(16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cycles_and_pointers_are_unbounded_and_the_margin_covers_the_calls_between_checks() {
        let define = |head: &str, lines: &[&str]| {
            format!("\ndefine {head}() {{\n  {}\n}}", lines.join("\n  "))
        };
        let ir = [
            define(
                "ptx_kernel void @plain",
                &["%a = alloca [90000 x i8], align 8", "call void @leaf()"],
            ),
            define(
                "ptx_kernel void @deep",
                &["%r = tail call noundef range(i32 0, 2) i32 @even(ptr @leaf)"],
            ),
            define(
                "i32 @even",
                &["%a = alloca [5000 x i8], align 8", "call void @odd()", "call void @leaf()"],
            ),
            define("void @odd", &["%r = call i32 @even(ptr null)"]),
            define(
                "void @leaf",
                &["%a = alloca i64, align 8, addrspace(5)", r#"call void asm "f(%x)", ""()"#],
            ),
            define("void @through", &["call void %way.1(ptr @leaf)"]),
        ]
        .concat();
        let stack = Stack::new(&ir, 0);
        assert_eq!(Vec::from_iter(stack.unbounded), ["deep", "even", "odd", "through"]);
        assert_eq!(stack.margin, (5008 + 4 * 16) + (24 + 3 * 16));
    }
}
