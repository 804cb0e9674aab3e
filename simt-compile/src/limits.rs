//! Refuses text that a compiler would misread, or that would exhaust its memory or its stack.
//! NVRTC and hiprtc run inside the process, so either of the last two would end the program.

use simt_types::{CompileError, compile_error};

use super::includes::File;
use super::lexer::{Token, TokenKind, directive, lex, runs};

/// The limits on a source and its headers together. Only the first counts comments and spaces.
pub(super) const MAX_TEXT_BYTES: usize = 256 << 20;
pub(super) const MAX_CODE_BYTES: usize = 32 << 20;
pub(super) const MAX_TOKENS: usize = 4_000_000;

/// How deeply brackets may nest.
pub const MAX_BRACKET_DEPTH: usize = 1000;
/// The operators of one expression, and the branches of one `if`, each cost the compiler a frame.
const MAX_CHAIN: usize = 20_000;

/// How much of the limits the files of one source have used.
#[derive(Debug, Default)]
pub(super) struct Budget {
    text_bytes: usize,
    code_bytes: usize,
    tokens: usize,
}

impl Budget {
    /// Returns the tokens of one more file, if it may be compiled. `text` is the file's own.
    pub fn admit<'a>(
        &mut self,
        file: &File,
        text: &'a str,
    ) -> Result<Vec<Token<'a>>, CompileError> {
        let too_large = |limit: String| {
            Err(compile_error::invalid_input(format!(
                "`{}` takes the source and its headers past the limit of {limit}; split the \
                 source, or pass large tables in a buffer",
                file.name
            )))
        };
        self.text_bytes += text.len();
        if self.text_bytes > MAX_TEXT_BYTES {
            return too_large(format!("{} MiB", MAX_TEXT_BYTES >> 20));
        }
        let tokens = Vec::from_iter(lex(text).take(MAX_TOKENS + 1 - self.tokens));
        self.tokens += tokens.len();
        self.code_bytes += tokens.iter().map(|token| token.text.len()).sum::<usize>();
        if self.tokens > MAX_TOKENS {
            return too_large(format!("{MAX_TOKENS} tokens"));
        } else if self.code_bytes > MAX_CODE_BYTES {
            return too_large(format!("{} MiB outside comments", MAX_CODE_BYTES >> 20));
        }
        check_tokens(&tokens, file.text.malformed.is_some()).map_err(|(offset, why)| {
            let line = 1 + text[..offset].matches('\n').count();
            compile_error::at(
                compile_error::invalid_input(format!("{}:{line}: {why}", file.name)),
                &file.name,
                line,
            )
        })?;
        Ok(tokens)
    }
}

/// An offset in the text, and what is wrong there.
type LimitError = (usize, String);

fn check_tokens(tokens: &[Token<'_>], is_malformed: bool) -> Result<(), LimitError> {
    let mut nesting = Nesting::default();
    // Each open condition, with the brackets that were open before it and whether it is `#if 0`.
    let mut conditions: Vec<(usize, bool)> = Vec::new();
    for run in runs(tokens) {
        let is_dead = conditions.last().is_some_and(|&(_, is_dead)| is_dead);
        let argument = run.get(2).map_or("", |token| token.text);
        match (directive(run), argument) {
            ("if" | "ifdef" | "ifndef", _) => {
                let is_false = run.len() == 3 && argument == "0";
                conditions.push((nesting.open.len(), is_dead || is_false));
            }
            ("else" | "elif", _) => {
                // Every branch may open the same bracket.
                let Some((depth, _)) = conditions.pop() else { continue };
                nesting.open.truncate(depth);
                conditions.push((depth, conditions.last().is_some_and(|&(_, is_dead)| is_dead)));
            }
            ("endif", _) => drop(conditions.pop()),
            // The rest of these lines is prose.
            ("error" | "warning", _) | ("pragma", "region" | "endregion" | "message") => continue,
            _ => {}
        }
        if is_dead && directive(run) != "elif" {
            continue;
        }
        let undecoded = |token: &Token<'_>| Some(token.start + token.text.find('\u{FFFD}')?);
        if is_malformed && let Some(offset) = run.iter().find_map(undecoded) {
            let why = "outside its comments, this line has bytes that cannot be decoded; save the \
                       file as UTF-8, or spell them as escapes such as \\xE9";
            return Err((offset, why.to_owned()));
        }
        if run[0].in_directive { Nesting::default().follow(run) } else { nesting.follow(run) }?;
    }
    Ok(())
}

/// An estimate of how deeply a compiler recurses at some place in the code.
#[derive(Default)]
pub(super) struct Nesting {
    /// For each open bracket, the chain before it and whether a comma is an operator in it.
    open: Vec<(usize, bool)>,
    /// The operators and branches that the place is under.
    chain: usize,
    /// Whether the last token ended a statement, unless an `else` follows.
    may_have_ended: bool,
}

impl Nesting {
    fn follow(&mut self, run: &[Token<'_>]) -> Result<(), LimitError> {
        run.iter().try_for_each(|token| {
            self.add(token.text, token.kind).map_err(|why| (token.start, why))
        })
    }

    /// Moves past one token. The error says which limit that passes.
    pub fn add(&mut self, text: &str, kind: TokenKind) -> Result<(), String> {
        let (outer_chain, has_comma_operator) = self.open.last().copied().unwrap_or_default();
        if std::mem::replace(&mut self.may_have_ended, matches!(text, ";" | "}")) && text != "else"
        {
            self.chain = outer_chain;
        }
        match text {
            "(" | "[" | "{" => self.open.push((self.chain, text == "(")),
            ")" | "]" | "}" => {
                self.open.pop();
                self.chain = outer_chain + usize::from(text == "]");
            }
            ";" => {}
            "," if !has_comma_operator => self.chain = outer_chain,
            "if" | "for" | "while" | "do" | "sizeof" => self.chain += 1,
            _ => self.chain += usize::from(kind == TokenKind::Punct),
        }
        let why = if self.open.len() > MAX_BRACKET_DEPTH {
            format!("brackets nest more deeply than the limit of {MAX_BRACKET_DEPTH}")
        } else if self.chain > MAX_CHAIN {
            format!("a statement has more than the limit of {MAX_CHAIN} operators and branches")
        } else {
            return Ok(());
        };
        Err(why + "; split it into several statements")
    }
}
