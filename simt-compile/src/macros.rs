//! Expands macros as a preprocessor does, within limits.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use super::lexer::{Token, TokenKind};

/// The tokens that macros may take and give in all, counting each level of their expansion.
const MAX_WORK: usize = 16_000_000;
/// How deeply calls of macros may nest in each other's arguments.
const MAX_ARGUMENT_DEPTH: usize = 256;
/// How many macros may be under way, each from the text of the one before.
const MAX_MACRO_DEPTH: usize = 20_000;

/// A token that a macro may have made.
#[derive(Clone, Debug)]
pub(super) struct Piece<'a> {
    pub text: Cow<'a, str>,
    pub kind: TokenKind,
    follows_space: bool,
    /// Whether it came up in the expansion of its own macro, and so is never expanded.
    is_final: bool,
}

impl<'a> Piece<'a> {
    pub fn new(text: impl Into<Cow<'a, str>>, kind: TokenKind) -> Self {
        Self { text: text.into(), kind, follows_space: false, is_final: false }
    }
}

pub(super) fn pieces<'a>(tokens: &[Token<'a>]) -> impl Iterator<Item = Piece<'a>> {
    tokens.iter().enumerate().map(|(at, token)| Piece {
        follows_space: at > 0 && tokens[at - 1].end() < token.start,
        ..Piece::new(token.text, token.kind)
    })
}

pub(super) fn spell(pieces: &[Piece<'_>]) -> String {
    let space = |at: usize| if at > 0 && pieces[at].follows_space { " " } else { "" };
    (0..pieces.len()).flat_map(|at| [space(at), &pieces[at].text]).collect()
}

#[derive(Debug)]
pub(super) struct Macro<'a> {
    /// `None` if it takes no brackets.
    params: Option<Vec<&'a str>>,
    is_variadic: bool,
    body: Vec<Piece<'a>>,
    is_under_way: Cell<bool>,
}

impl<'a> Macro<'a> {
    /// Returns the name and the macro that the tokens of a `#define` give.
    pub fn parse(directive: &[Token<'a>]) -> Option<(&'a str, Rc<Self>)> {
        let [_, _, name, rest @ ..] = directive else { return None };
        let (mut params, mut is_variadic, mut body) = (None, false, rest);
        if rest.first().is_some_and(|open| open.text == "(" && open.start == name.end()) {
            let close = rest.iter().position(|token| token.text == ")")?;
            let names = rest[1..close].split(|token| token.text == ",").filter_map(<[_]>::first);
            let names =
                names.map(|first| if first.text == "." { "__VA_ARGS__" } else { first.text });
            (params, is_variadic) = (Some(names.collect()), rest[close - 1].text == ".");
            body = &rest[close + 1..];
        }
        let body = pieces(body).collect();
        Some((name.text, Rc::new(Self { params, is_variadic, body, is_under_way: false.into() })))
    }
}

/// Finds the macro of a name.
pub(super) type Lookup<'l, 'a> = &'l mut dyn FnMut(&str) -> Option<Rc<Macro<'a>>>;
/// The error says which limit was passed.
pub(super) type ExpandResult<T = ()> = Result<T, String>;

/// How much of the limits the expansions of one source have used.
#[derive(Debug, Default)]
pub(super) struct Expander {
    work: usize,
    argument_depth: usize,
    macro_depth: usize,
}

/// Tokens that are read before the rest of the input.
enum Pending<'a> {
    Piece(Piece<'a>),
    EndOf(Rc<Macro<'a>>),
}

struct Reader<'r, 'a> {
    /// This is a stack: the next token comes last.
    pending: Vec<Pending<'a>>,
    input: &'r mut dyn Iterator<Item = Piece<'a>>,
    lookup: Lookup<'r, 'a>,
}

impl Expander {
    /// Passes each token of the expanded input to `output`.
    pub fn expand<'a>(
        &mut self,
        input: &mut dyn Iterator<Item = Piece<'a>>,
        lookup: Lookup<'_, 'a>,
        output: &mut dyn FnMut(Piece<'a>) -> ExpandResult,
    ) -> ExpandResult {
        let mut reader = Reader { pending: Vec::new(), input, lookup };
        while let Some((name, found)) = self.read(&mut reader) {
            let arguments = match &found {
                Some(found) => self.arguments(found, &mut reader)?,
                None => None,
            };
            let Some((found, arguments)) = found.zip(arguments) else {
                output(name)?;
                continue;
            };
            let mut body = self.substitute(&found, &arguments, reader.lookup)?;
            body.iter_mut().take(1).for_each(|first| first.follows_space = name.follows_space);
            self.macro_depth += 1;
            if self.macro_depth > MAX_MACRO_DEPTH {
                return Err(format!("macros name each other more than {MAX_MACRO_DEPTH} deep"));
            }
            found.is_under_way.set(true);
            reader.pending.push(Pending::EndOf(found));
            reader.pending.extend(body.into_iter().rev().map(Pending::Piece));
        }
        Ok(())
    }

    pub fn expanded<'a>(
        &mut self,
        mut input: impl Iterator<Item = Piece<'a>>,
        lookup: Lookup<'_, 'a>,
    ) -> ExpandResult<Vec<Piece<'a>>> {
        let mut all = Vec::new();
        let mut keep = |piece| {
            all.push(piece);
            Ok(())
        };
        self.expand(&mut input, lookup, &mut keep).map(|()| all)
    }

    /// Returns the next token, with its macro if that may be expanded.
    fn read<'a>(
        &mut self,
        reader: &mut Reader<'_, 'a>,
    ) -> Option<(Piece<'a>, Option<Rc<Macro<'a>>>)> {
        let mut piece = loop {
            match reader.pending.pop() {
                Some(Pending::EndOf(ended)) => {
                    ended.is_under_way.set(false);
                    self.macro_depth -= 1;
                }
                Some(Pending::Piece(piece)) => break piece,
                None => break reader.input.next()?,
            }
        };
        let may_expand = piece.kind == TokenKind::Word && !piece.is_final;
        let found = may_expand.then(|| (reader.lookup)(&piece.text)).flatten();
        piece.is_final |= found.as_ref().is_some_and(|found| found.is_under_way.get());
        Some((piece, found.filter(|found| !found.is_under_way.get())))
    }

    /// Reads a macro's arguments. There is no call if it needs brackets and none follow, or if they
    /// do not close within the input.
    fn arguments<'a>(
        &mut self,
        called: &Macro<'a>,
        reader: &mut Reader<'_, 'a>,
    ) -> ExpandResult<Option<Vec<Vec<Piece<'a>>>>> {
        let Some(params) = &called.params else { return Ok(Some(Vec::new())) };
        let (mut call, mut depth) = (Vec::new(), 0);
        while let Some((piece, _)) = self.read(reader) {
            self.charge(1)?;
            depth += depth_change(&piece);
            call.push(piece);
            if depth <= 0 {
                break;
            }
        }
        if depth != 0 || call.len() < 2 {
            reader.pending.extend(call.into_iter().rev().map(Pending::Piece));
            return Ok(None);
        }
        call.pop();
        let (mut arguments, mut last) = (Vec::new(), Vec::new());
        for piece in call.into_iter().skip(1) {
            depth += depth_change(&piece);
            let takes_the_rest = called.is_variadic && arguments.len() + 1 == params.len();
            if depth == 0 && piece.text == "," && !takes_the_rest {
                arguments.push(std::mem::take(&mut last));
            } else {
                last.push(piece);
            }
        }
        arguments.push(last);
        arguments.resize(params.len(), Vec::new());
        Ok(Some(arguments))
    }

    /// Returns a macro's body, with the arguments in place and `#` and `##` applied.
    fn substitute<'a>(
        &mut self,
        called: &Macro<'a>,
        arguments: &[Vec<Piece<'a>>],
        lookup: Lookup<'_, 'a>,
    ) -> ExpandResult<Vec<Piece<'a>>> {
        let body = &called.body;
        let text = |at: usize| body.get(at).map_or("", |piece| &piece.text);
        let param = |at| called.params.as_ref()?.iter().position(|&name| name == text(at));
        let is_paste = |at: usize| text(at) == "#" && text(at + 1) == "#";
        let has_rest = arguments.last().is_some_and(|rest| !rest.is_empty());
        let mut expanded = vec![None; arguments.len()];
        let (mut result, mut at) = (Vec::<Piece<'a>>::new(), 0);
        // `left` is where the operand before a `##` starts in the result.
        let (mut left, mut is_pasted, mut option_end) = (0, false, None);
        while at < body.len() {
            let start = result.len();
            let follows_space = body[at].follows_space;
            if is_paste(at) {
                (at, is_pasted) = (at + 2, true);
                continue;
            } else if text(at) == "__VA_OPT__" {
                let end = at + 1 + bracket_len(&body[at + 1..]);
                (at, option_end) = (if has_rest { at + 1 } else { end - 1 }, Some(end - 1));
            } else if option_end == Some(at) {
            } else if let Some(index) = param(at + 1).filter(|_| text(at) == "#") {
                let quoted = format!("\"{}\"", spell(&arguments[index]).replace('"', "\\\""));
                self.charge(quoted.len() / 8)?;
                result.push(Piece::new(quoted, TokenKind::Literal));
                at += 1;
            } else if let Some(index) = param(at) {
                if is_pasted || is_paste(at + 1) {
                    result.extend_from_slice(&arguments[index]);
                } else if let Some(known) = &expanded[index] {
                    result.extend_from_slice(Vec::as_slice(known));
                } else {
                    let argument = self.expand_argument(&arguments[index], lookup)?;
                    result.extend_from_slice(expanded[index].insert(argument));
                }
            } else {
                result.push(body[at].clone());
            }
            let made = result[start..].iter().filter(|piece| matches!(piece.text, Cow::Owned(_)));
            self.charge(
                result.len() - start + made.map(|piece| piece.text.len() / 8).sum::<usize>(),
            )?;
            if let Some(first) = result.get_mut(start) {
                first.follows_space = follows_space && !is_pasted;
            }
            if !std::mem::take(&mut is_pasted) {
                left = start;
            } else if left < start {
                paste(&mut result, start);
            }
            at += 1;
        }
        self.charge(1).map(|()| result)
    }

    fn expand_argument<'a>(
        &mut self,
        argument: &[Piece<'a>],
        lookup: Lookup<'_, 'a>,
    ) -> ExpandResult<Vec<Piece<'a>>> {
        if self.argument_depth == MAX_ARGUMENT_DEPTH {
            return Err(format!("calls of macros nest more than {MAX_ARGUMENT_DEPTH} deep"));
        }
        self.argument_depth += 1;
        let expanded = self.expanded(argument.iter().cloned(), lookup);
        self.argument_depth -= 1;
        expanded
    }

    fn charge(&mut self, tokens: usize) -> ExpandResult {
        self.work += tokens;
        if self.work > MAX_WORK {
            return Err(format!("macros handle more than the limit of {MAX_WORK} tokens"));
        }
        Ok(())
    }
}

/// Joins the token at `right`, if there is one, to the one before it.
fn paste(pieces: &mut Vec<Piece<'_>>, right: usize) {
    match &mut pieces[right - 1..] {
        // In `, ## __VA_ARGS__` the comma goes if there are no arguments.
        [comma] if comma.text == "," => drop(pieces.pop()),
        [left, next, ..] if left.kind != TokenKind::Punct && next.kind != TokenKind::Punct => {
            (left.text, left.is_final) = (format!("{}{}", left.text, next.text).into(), false);
            pieces.remove(right);
        }
        _ => {}
    }
}

fn depth_change(piece: &Piece<'_>) -> i32 {
    i32::from(piece.text == "(") - i32::from(piece.text == ")")
}

/// Returns the tokens up to the match of the parenthesis that `pieces` starts with, or 0 without
/// one.
pub(super) fn bracket_len(pieces: &[Piece<'_>]) -> usize {
    let mut depth = 0;
    let close = pieces.iter().position(|piece| {
        depth += depth_change(piece);
        depth <= 0
    });
    close.filter(|&close| close > 0).map_or(0, |close| close + 1)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::super::lexer::{runs, tokens};
    use super::*;

    /// Returns the last line of `text`, expanded with the macros of those before it.
    fn expand(text: &str) -> ExpandResult<String> {
        let tokens = tokens(text);
        let mut lines = Vec::from_iter(runs(&tokens));
        let code = lines.pop().unwrap();
        let macros = HashMap::<_, _>::from_iter(lines.into_iter().filter_map(Macro::parse));
        let all = Expander::default().expanded(pieces(code), &mut |name| macros.get(name).cloned());
        Ok(spell(&all?))
    }

    #[test]
    fn macros_expand_as_in_cpp() {
        let definitions = "#define S(x) #x\n#define STR(x) S(x)\n#define C(a, b) a##b\n\
            #define CAT(a, b) C(a, b)\n#define T f32\n#define SELF SELF + OTHER\n#define OTHER SELF\n\
            #define ID(x) x\n#define NAME ID\n#define LOG(f, ...) p(f, ##__VA_ARGS__)\n\
            #define OPT(...) g(0 __VA_OPT__(,) __VA_ARGS__)\n#define SPACED (x) x\n";
        for (code, expected) in [
            ("S(T) STR(T)", r#""T" "f32""#),
            ("STR(dir/CAT(k_, T).h)", r#""dir/k_f32.h""#),
            ("C(, T) C(T,) C(S, TR)(T)", r#"f32 f32 "f32""#),
            ("ID(SELF)", "SELF + SELF"),
            ("NAME(ID((1, 2))) ID + ID(", "(1, 2) ID + ID("),
            ("LOG(a) LOG(a, b, c)", "p(a) p(a,b, c)"),
            ("OPT() OPT(1)", "g(0) g(0, 1)"),
            ("SPACED(1)", "(x) x(1)"),
        ] {
            assert_eq!(expand(&format!("{definitions}{code}")).unwrap(), expected);
        }
    }

    #[test]
    fn each_limit_ends_an_expansion() {
        let nested = |depth: usize| format!("{}x{}", "F(".repeat(depth), ")".repeat(depth));
        let chain = String::from_iter((0..20_001).map(|n| format!("#define M{n} M{}\n", n + 1)));
        assert_eq!(expand(&format!("#define F(a) a\n{}", nested(256))).unwrap(), "x");
        for (text, limit) in [
            (format!("#define F(a) a\n{}", nested(257)), "more than 256 deep"),
            (chain + "M0", "more than 20000 deep"),
            (format!("#define G(a) a##a\n#define F(a) G(a)\n{}", nested(60)), "16000000 tokens"),
        ] {
            assert!(expand(&text).unwrap_err().contains(limit));
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_expands_or_is_refused(text in r"(#define [AB](\((a|a, b|\.\.\.)\))? (([ABab(),]|##?|__VA_OPT__|__VA_ARGS__) ){0,8}\n){2}x([AB(),] ){0,10}") {
            let _ = expand(&text);
        }
    }
}
