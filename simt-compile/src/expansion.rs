//! Applies the limits to a source as its compiler will see it: with its headers included and its
//! macros expanded.
//!
//! Of the compiler's own macros only the usual few are known here, so a condition on another may go
//! the other way than it will. What is checked is then the source for some other compiler.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use simt_types::{CompileError, ComputeApi, compile_error};

use super::includes::header_name;
use super::lexer::{Token, TokenKind, directive, runs, tokens};
use super::limits::{MAX_CODE_BYTES, MAX_TOKENS, Nesting};
use super::macros::{ExpandResult, Expander, Macro, Piece, pieces, spell};
use super::{Inputs, Source, condition};

/// GCC and Clang stop at this depth too.
const MAX_INCLUDE_DEPTH: usize = 200;
const MAX_INCLUSIONS: usize = 100_000;

pub(super) fn check(source: &Source, inputs: &Inputs, api: ComputeApi) -> Result<(), CompileError> {
    let with_hidden = inputs.hides_files(source).then(|| inputs.with_hidden(source, api));
    let with_hidden = with_hidden.transpose()?;
    let inputs = with_hidden.as_ref().unwrap_or(inputs);

    let own = match api {
        ComputeApi::Cuda => "SIMT_CUDA __CUDACC__ __CUDACC_RTC__",
        ComputeApi::Hip => {
            "SIMT_HIP __HIP__ __HIPCC__ __HIPCC_RTC__ __HIP_DEVICE_COMPILE__ __clang__"
        }
        _ => "SIMT_CPU __GNUC__",
    };
    let mut front = String::from_iter(own.split(' ').map(|name| format!("#define {name} 1\n")));
    front += "#define __cplusplus 201703L\n";
    if api == ComputeApi::Cuda {
        front += "#define __CUDA_ARCH__ 800\n";
    }
    let front = front + &source.define_lines();
    let front = tokens(&front);
    let files = Vec::from_iter(inputs.texts().map(|(_, text)| tokens(text)));
    let lines = Vec::from_iter(files.iter().map(|file| Vec::from_iter(runs(file))));
    let definitions = runs(&front).filter(|run| directive(run) == "define");
    let mut walk = Walk {
        inputs,
        lines: &lines,
        macros: definitions.filter_map(Macro::parse).collect(),
        expander: Expander::default(),
        code: Code::default(),
        open_files: Vec::new(),
        is_included: vec![false; files.len()],
        inclusions: 0,
    };
    inputs.forced.iter().chain(&[0]).try_for_each(|&file| walk.include(file))
}

struct Walk<'w, 'a> {
    inputs: &'a Inputs,
    /// Each file's directives, and the runs of code between them.
    lines: &'w [Vec<&'w [Token<'a>]>],
    macros: HashMap<&'a str, Rc<Macro<'a>>>,
    expander: Expander,
    code: Code,
    open_files: Vec<usize>,
    is_included: Vec<bool>,
    inclusions: usize,
}

/// The expanded code so far.
#[derive(Default)]
struct Code {
    nesting: Nesting,
    tokens: usize,
    bytes: usize,
}

impl Code {
    fn add(&mut self, piece: &Piece<'_>) -> ExpandResult {
        (self.tokens, self.bytes) = (self.tokens + 1, self.bytes + piece.text.len());
        if self.tokens > MAX_TOKENS || self.bytes > MAX_CODE_BYTES {
            let mib = MAX_CODE_BYTES >> 20;
            return Err(format!("the code is past the limit of {MAX_TOKENS} tokens or {mib} MiB"));
        }
        self.nesting.add(&piece.text, piece.kind)
    }
}

/// Where the walk is within one `#if`.
#[derive(Clone, Copy, PartialEq)]
enum Branch {
    Taken,
    NoneYet,
    NoneMore,
}

impl<'a> Walk<'_, 'a> {
    fn include(&mut self, index: usize) -> Result<(), CompileError> {
        let file = &self.inputs.files[index];
        if std::mem::replace(&mut self.is_included[index], true) && file.has_pragma_once {
            return Ok(());
        }
        self.open_files.push(index);
        self.count_inclusion()?;
        let mut branches = Vec::new();
        for &line in &self.lines[index] {
            let offset = Cell::new(line[0].start);
            let included = self.follow(line, index, &mut branches, &offset).map_err(|why| {
                let line = 1 + file.text.plain[..offset.get()].matches('\n').count();
                let message = format!("{}:{line}: once its macros are expanded, {why}", file.name);
                compile_error::at(compile_error::invalid_input(message), &file.name, line)
            })?;
            included.map_or(Ok(()), |header| self.include(header))?;
        }
        self.open_files.pop();
        Ok(())
    }

    fn count_inclusion(&mut self) -> Result<(), CompileError> {
        self.inclusions += 1;
        let excess = if self.open_files.len() > MAX_INCLUDE_DEPTH {
            format!("includes nest more deeply than the limit of {MAX_INCLUDE_DEPTH}")
        } else if self.inclusions > MAX_INCLUSIONS {
            format!("headers are included more often than the limit of {MAX_INCLUSIONS} times")
        } else {
            return Ok(());
        };
        let last = self.open_files[self.open_files.len().saturating_sub(4)..].iter();
        let last = Vec::from_iter(last.map(|&file| format!("`{}`", self.inputs.files[file].name)));
        Err(compile_error::invalid_input(format!(
            "{excess}, as {}; give each header `#pragma once` or an include guard",
            last.join(" includes ")
        )))
    }

    /// Obeys one directive or run of code, and returns the file that it includes. `offset` follows
    /// the tokens as they are read.
    fn follow(
        &mut self,
        line: &[Token<'a>],
        file: usize,
        branches: &mut Vec<Branch>,
        offset: &Cell<usize>,
    ) -> ExpandResult<Option<usize>> {
        let is_live = branches.last().is_none_or(|&branch| branch == Branch::Taken);
        match directive(line) {
            "if" | "ifdef" | "ifndef" if is_live => branches.push(self.branch(line)?),
            "if" | "ifdef" | "ifndef" => branches.push(Branch::NoneMore),
            "else" | "elif" | "elifdef" | "elifndef" => match branches.last_mut() {
                Some(last @ Branch::NoneYet) => *last = self.branch(line)?,
                Some(last) => *last = Branch::NoneMore,
                None => {}
            },
            "endif" => drop(branches.pop()),
            _ if !is_live => {}
            "define" => self.macros.extend(Macro::parse(line)),
            "undef" => drop(line.get(2).and_then(|name| self.macros.remove(name.text))),
            "include" if line.len() > 2 => return self.header(&line[2..], file),
            _ if line[0].in_directive => {}
            _ => {
                let read = pieces(line).zip(line).inspect(|(_, token)| offset.set(token.start));
                self.expander.expand(
                    &mut read.map(|(piece, _)| piece),
                    &mut |name| self.macros.get(name).cloned(),
                    &mut |piece| self.code.add(&piece),
                )?;
            }
        }
        Ok(None)
    }

    fn branch(&mut self, line: &[Token<'a>]) -> ExpandResult<Branch> {
        let is_defined =
            |name: Option<&Token<'_>>| name.is_some_and(|name| self.macros.contains_key(name.text));
        let holds = match directive(line) {
            "else" => true,
            "ifdef" | "elifdef" => is_defined(line.get(2)),
            "ifndef" | "elifndef" => !is_defined(line.get(2)),
            _ => {
                let (mut rest, mut condition) = (line[2..].iter(), Vec::new());
                while let Some(token) = rest.next() {
                    if token.text != "defined" {
                        condition.push(Piece::new(token.text, token.kind));
                        continue;
                    }
                    let mut name = rest.next();
                    if name.is_some_and(|open| open.text == "(") {
                        (name, _) = (rest.next(), rest.next());
                    }
                    condition.push(Piece::new(
                        if is_defined(name) { "1" } else { "0" },
                        TokenKind::Literal,
                    ));
                }
                let lookup = &mut |name: &str| self.macros.get(name).cloned();
                let condition = self.expander.expanded(condition.into_iter(), lookup)?;
                let mut code = Code::default();
                condition.iter().try_for_each(|piece| code.add(piece))?;
                condition::holds(&condition)
            }
        };
        Ok(if holds { Branch::Taken } else { Branch::NoneYet })
    }

    /// Returns the header that the tokens after an `#include` lead to, if it is among the inputs.
    fn header(&mut self, name: &[Token<'a>], file: usize) -> ExpandResult<Option<usize>> {
        let file = &self.inputs.files[file];
        let spelled = match header_name(&file.text.plain, name[0].start) {
            Some((_, place)) => file.text.plain[place].to_owned(),
            None => {
                let lookup = &mut |name: &str| self.macros.get(name).cloned();
                spell(&self.expander.expanded(pieces(name), lookup)?)
            }
        };
        let name = header_name(&spelled, 0).map(|(name, _)| name);
        let found = file.includes.iter().find(|(known, _)| Some(&**known) == name);
        Ok(found.map(|&(_, header)| header))
    }
}
