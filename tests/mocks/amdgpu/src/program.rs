//! The instructions of one code object, as `llvm-objdump` prints them.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{fmt, thread};

use crate::instruction::Instruction;
use crate::{Result, Target};

/// The disassembly of a code object. Addresses count from where the object is loaded.
pub struct Program {
    pub(crate) target: Target,
    /// The line that starts at each 4-byte word from `start`.
    lines: Vec<Option<Line>>,
    start: u64,
    /// Each function's address and name, in order.
    functions: Vec<(u64, String)>,
}

pub(crate) struct Line {
    pub text: Box<str>,
    pub bytes: u64,
    instruction: OnceLock<Result<Instruction>>,
}

impl Program {
    /// Disassembles a code object for a card of this target, with LLVM 22's `llvm-objdump`.
    pub fn disassemble(objdump: &Path, code_object: &[u8], target: Target) -> io::Result<Self> {
        let mut command = Command::new(objdump);
        // The calling program's libraries, the mock among them, are not for LLVM.
        command.env_clear().args(["--disassemble", "--disassemble-zeroes", "-"]);
        if target.major() >= 11 {
            // Without this, LLVM does not say which half of a register an operand is.
            command.arg("--mattr=+real-true16");
        }
        let pipes = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = pipes.spawn()?;
        let mut input = child.stdin.take().expect("the input is a pipe");
        let output = thread::scope(|scope| {
            scope.spawn(move || input.write_all(code_object));
            child.wait_with_output()
        })?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        Ok(Self::from_listing(&String::from_utf8_lossy(&output.stdout), target))
    }

    pub(crate) fn from_listing(listing: &str, target: Target) -> Self {
        let mut program = Self { target, lines: Vec::new(), start: 0, functions: Vec::new() };
        for line in listing.lines() {
            // A line is `ADDRESS <NAME>:`, `TEXT // ADDRESS: WORD...`, or a heading.
            if let Some((address, name)) = line.strip_suffix(">:").and_then(|l| l.split_once(" <"))
            {
                program.functions.extend(hexadecimal(address).map(|at| (at, name.to_owned())));
            } else if let Some((text, comment)) = line.split_once("//")
                && let Some((address, words)) = comment.split_once(':')
                && let Some(address) = hexadecimal(address.trim())
            {
                let words = words.split_whitespace().take_while(|word| hexadecimal(word).is_some());
                program.add(address, text.trim(), 4 * words.count() as u64);
            }
        }
        program
    }

    fn add(&mut self, address: u64, text: &str, bytes: u64) {
        if self.lines.is_empty() {
            self.start = address;
        }
        self.lines.resize_with((address - self.start) as usize / 4, || None);
        self.lines.push(Some(Line { text: text.into(), bytes, instruction: OnceLock::new() }));
    }

    pub(crate) fn line(&self, address: u64) -> Option<&Line> {
        self.lines.get(address.wrapping_sub(self.start) as usize / 4)?.as_ref()
    }

    /// The function that holds an address, and how far into it that is.
    pub(crate) fn function(&self, address: u64) -> Option<(&str, u64)> {
        let (start, name) = self.functions.iter().rfind(|(start, _)| *start <= address)?;
        Some((name, address - start))
    }
}

impl Line {
    pub fn instruction(&self, target: Target) -> Result<&Instruction> {
        let decoded = self.instruction.get_or_init(|| Instruction::decode(&self.text, target));
        decoded.as_ref().map_err(String::clone)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("functions", &self.functions).finish_non_exhaustive()
    }
}

fn hexadecimal(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}
