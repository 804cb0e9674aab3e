//! Applies the limits to a source as its compiler will see it: with its headers included and its
//! macros expanded.
//!
//! Of the compiler's own macros only the usual few are known here, so a condition on another may go
//! the other way than it will. What is checked is then the source for some other compiler.
//! Such a guess never leads back into a file that is open, since it may be what ends the recursion.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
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
const ONCE: [&str; 3] = ["_Pragma", "(", "\"once\""];

pub(super) fn check(source: &Source, inputs: &Inputs, api: ComputeApi) -> Result<(), CompileError> {
    let with_hidden = inputs.hides_files(source).then(|| inputs.with_hidden(source, api));
    let with_hidden = with_hidden.transpose()?;
    let inputs = with_hidden.as_ref().unwrap_or(inputs);

    let own = match api {
        ComputeApi::Cuda => "SIMT_CUDA",
        ComputeApi::Hip => {
            "SIMT_HIP __HIP__ __HIPCC__ __HIPCC_RTC__ __HIP_DEVICE_COMPILE__ __clang__"
        }
        _ => "SIMT_CPU __GNUC__",
    };
    let mut front = String::from_iter(own.split(' ').map(|name| format!("#define {name} 1\n")));
    front += "#define __cplusplus 201703L\n#define __CUDA_ARCH__ 800\n";
    front += "#define __CUDACC__ 1\n#define __CUDACC_RTC__ 1\n";
    let front = front + source.warp_line() + &source.define_lines();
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
        is_once: vec![false; files.len()],
        guessed: HashSet::from(["__cplusplus", "__CUDA_ARCH__", "__GNUC__"]),
        inclusions: 0,
    };
    inputs.forced.iter().chain(&[0]).try_for_each(|&file| walk.include(file, 0))
}

struct Walk<'w, 'a> {
    inputs: &'a Inputs,
    /// Each file's directives, and the runs of code between them.
    lines: &'w [Vec<&'w [Token<'a>]>],
    macros: HashMap<&'a str, Rc<Macro<'a>>>,
    expander: Expander,
    code: Code,
    open_files: Vec<usize>,
    /// Whether each file has said `#pragma once`, in either spelling.
    is_once: Vec<bool>,
    /// The names that the compiler may define otherwise than `macros` does.
    guessed: HashSet<&'a str>,
    inclusions: usize,
}

/// The expanded code so far.
#[derive(Default)]
struct Code {
    nesting: Nesting,
    tokens: usize,
    bytes: usize,
    /// How many tokens of `ONCE` it ends with.
    of_once: usize,
}

impl Code {
    fn add(&mut self, piece: &Piece<'_>) -> ExpandResult {
        (self.tokens, self.bytes) = (self.tokens + 1, self.bytes + piece.text.len());
        if self.tokens > MAX_TOKENS || self.bytes > MAX_CODE_BYTES {
            let mib = MAX_CODE_BYTES >> 20;
            return Err(format!("the code is past the limit of {MAX_TOKENS} tokens or {mib} MiB"));
        }
        let goes_on = ONCE.get(self.of_once) == Some(&&*piece.text);
        self.of_once = if goes_on { self.of_once + 1 } else { 0 };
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

/// An `#if` that is open.
#[derive(Clone, Copy)]
struct Condition {
    branch: Branch,
    /// Whether the compiler may take another branch, of this or of one around it.
    is_guess: bool,
}

impl<'a> Walk<'_, 'a> {
    /// A guess lies on the way here from each of the first `guessed_from` open files.
    fn include(&mut self, index: usize, guessed_from: usize) -> Result<(), CompileError> {
        let file = &self.inputs.files[index];
        if self.is_once[index] || self.open_files[..guessed_from].contains(&index) {
            return Ok(());
        }
        self.open_files.push(index);
        self.count_inclusion()?;
        let mut conditions = Vec::new();
        for &line in &self.lines[index] {
            let offset = Cell::new(line[0].start);
            let included = self.follow(line, index, &mut conditions, &offset).map_err(|why| {
                let line = 1 + file.text.plain[..offset.get()].matches('\n').count();
                let message = format!("{}:{line}: once its macros are expanded, {why}", file.name);
                compile_error::at(compile_error::invalid_input(message), &file.name, line)
            })?;
            let is_guess = conditions.last().is_some_and(|last| last.is_guess);
            let guessed_from = if is_guess { self.open_files.len() } else { guessed_from };
            included.map_or(Ok(()), |header| self.include(header, guessed_from))?;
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
        conditions: &mut Vec<Condition>,
        offset: &Cell<usize>,
    ) -> ExpandResult<Option<usize>> {
        let is_live = conditions.last().is_none_or(|last| last.branch == Branch::Taken);
        let is_guess = conditions.last().is_some_and(|last| last.is_guess);
        let name = line.get(2).map_or("", |name| name.text);
        if is_guess {
            self.guessed.extend(matches!(directive(line), "define" | "undef").then_some(name));
            self.is_once[file] |= line.iter().any(|token| token.text == ONCE[2]);
        }
        match directive(line) {
            // An include guard is the file's own, however it is named.
            "ifndef" if line[0].start == self.lines[file][0][0].start => {
                conditions.push(Condition { is_guess: false, ..self.condition(line, false)? });
            }
            "if" | "ifdef" | "ifndef" if is_live => {
                conditions.push(self.condition(line, is_guess)?)
            }
            "if" | "ifdef" | "ifndef" => {
                conditions.push(Condition { branch: Branch::NoneMore, is_guess });
            }
            "else" | "elif" | "elifdef" | "elifndef" => match conditions.last_mut() {
                Some(last) if last.branch == Branch::NoneYet => {
                    *last = self.condition(line, is_guess)?;
                }
                Some(last) => last.branch = Branch::NoneMore,
                None => {}
            },
            "endif" => drop(conditions.pop()),
            "pragma" if name == "once" => self.is_once[file] |= is_live || is_guess,
            _ if !is_live => {}
            "define" => self.macros.extend(Macro::parse(line)),
            "undef" => drop(self.macros.remove(name)),
            "include" if line.len() > 2 => return self.header(&line[2..], file),
            _ if line[0].in_directive => {}
            _ => {
                let read = pieces(line).zip(line).inspect(|(_, token)| offset.set(token.start));
                self.expander.expand(
                    &mut read.map(|(piece, _)| piece),
                    &mut |name| self.macros.get(name).cloned(),
                    &mut |piece| {
                        self.code.add(&piece)?;
                        self.is_once[file] |= self.code.of_once == ONCE.len();
                        Ok(())
                    },
                )?;
            }
        }
        Ok(None)
    }

    fn condition(&mut self, line: &[Token<'a>], mut is_guess: bool) -> ExpandResult<Condition> {
        let mut is_defined = |name: Option<&Token<'_>>| {
            let name = name.map_or("", |name| name.text);
            let is_defined = self.macros.contains_key(name);
            let may_be_built_in = name.starts_with('_') || name.starts_with("SIMT_");
            is_guess |= self.guessed.contains(name) || !is_defined && may_be_built_in;
            is_defined
        };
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
                let lookup = &mut |name: &str| {
                    is_guess |= self.guessed.contains(name);
                    self.macros.get(name).cloned()
                };
                let mut condition = self.expander.expanded(condition.into_iter(), lookup)?;
                for level in condition.iter_mut().filter(|piece| piece.text == "__INCLUDE_LEVEL__")
                {
                    *level =
                        Piece::new((self.open_files.len() - 1).to_string(), TokenKind::Literal);
                }
                let mut code = Code::default();
                condition.iter().try_for_each(|piece| code.add(piece))?;
                let holds = condition::holds(&condition);
                is_guess |= holds.is_none() || condition::is_guess(&condition);
                holds.unwrap_or(false)
            }
        };
        Ok(Condition { branch: if holds { Branch::Taken } else { Branch::NoneYet }, is_guess })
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

#[test]
fn only_a_recursion_that_surely_has_no_end_is_refused() {
    // `@` includes the other of two headers, which are the same but for that.
    let refusal = |header: &str| {
        let including = |name| header.replace('@', &format!("#include \"{name}\""));
        let source = Source::new("k.cu", "#define PRAGMA(x) _Pragma(#x)\n#include \"a.h\"");
        let source = source.header("a.h", including("b.h")).header("b.h", including("a.h"));
        let inputs = Inputs::to_compile(&source, ComputeApi::Cpu).unwrap();
        check(&source, &inputs, ComputeApi::Cpu).err().map(|error| error.to_string())
    };
    for header in [
        "_Pragma(\"once\")\n@",
        "PRAGMA(once)\n@",
        "#if __INCLUDE_LEVEL__ < 4\n@\n@\n#endif",
        "#if __COUNTER__ < 4\n@\n#endif",
        "#if 'a' == 97\n#else\n@\n#endif",
        "#if 0u - 1 < 0\n@\n#endif",
        "#if __has_include(<no/such.h>)\n@\n#endif",
        "#ifdef __VERSION__\n#pragma once\n#endif\n@",
        "#ifdef __VERSION__\n_Pragma(\"once\")\n#endif\n@",
        "#if __COUNTER__ > 4\n#define STOP\n#endif\n#ifndef STOP\n@\n#endif",
    ] {
        assert_eq!(refusal(header), None, "{header}");
    }
    for (header, limit) in [
        ("@", "nest more deeply"),
        ("#if 0\n#pragma once\n#endif\n@", "nest more deeply"),
        ("#ifdef __VERSION__\n#endif\n@", "nest more deeply"),
        ("#ifndef __A_H\n#define __A_HH\n@\n#endif", "nest more deeply"),
        ("#if __INCLUDE_LEVEL__ < 30\n@\n@\n#endif", "included more often"),
    ] {
        assert!(refusal(header).is_some_and(|refusal| refusal.contains(limit)), "{header}");
    }
}
