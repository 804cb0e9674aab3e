//! Reads the header and the kernel signatures of PTX. Instructions are left to the driver, whose
//! compiler is made for text that may be wrong.

mod lexer;

use simt_abi::{Dim3, ParamLayout};
use simt_types::Version;

use super::error::{Read, ReadError, quoted, require};
use super::plain::{FormatVersion, Parsed};
use super::target::{Kind, Nvidia};
use super::{ImageFormat, KernelInfo, Target};
use lexer::{Lexer, Token};

/// The newest PTX whose types of parameter are all known here.
const NEWEST_KNOWN: Version = Version { major: 9, minor: 2 };

/// Returns the text without a byte order mark before it or NULs after it.
pub(super) fn trim(bytes: &[u8]) -> &[u8] {
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// Returns whether the text opens as PTX must.
pub(super) fn recognize(bytes: &[u8]) -> bool {
    matches!(Lexer::new(trim(bytes)).next(), Ok(Token::Directive("version")))
}

/// Returns the PTX version, read without the rest.
pub(super) fn peek_version(bytes: &[u8]) -> Option<Version> {
    version(&mut Lexer::new(trim(bytes))).ok()
}

/// Reads each line such as `.visible .global .align 8 .b8 name[8] = {1, 2};` whose name begins with
/// `prefix`. The bytes that a list leaves out are zeros.
pub(super) fn initial_words(bytes: &[u8], prefix: &str) -> impl Iterator<Item = (String, u64)> {
    str::from_utf8(bytes).unwrap_or_default().split(prefix).skip(1).filter_map(|rest| {
        let (name, list) = rest.lines().next()?.strip_suffix("};")?.split_once("[8] = {")?;
        let push =
            |word: u64, byte: &str| Some(word << 8 | u64::from(byte.trim().parse::<u8>().ok()?));
        Some((name.to_owned(), list.rsplit(',').try_fold(0, push)?))
    })
}

/// A `.texref`, `.samplerref` or `.surfref` takes no room, yet aligns what follows it.
pub(super) fn opaque_param(end: usize) -> ParamLayout {
    ParamLayout { offset: end.next_multiple_of(4), size: 0 }
}

pub(super) fn read(bytes: &[u8]) -> Read<Parsed> {
    let text = trim(bytes);
    require!(!text.contains(&0), "it has a NUL inside, where the driver would stop reading");
    let lexer = &mut Lexer::new(text);
    let version = version(lexer)?;
    let target = target(lexer)?;

    let mut kernels = Vec::new();
    loop {
        match lexer.next()? {
            Token::End => break,
            Token::Mark(b';') => {}
            Token::Directive("address_size") => drop(lexer.integer()?),
            Token::Directive("file" | "loc") => {
                // These end with their line, and the next statement starts with a directive.
                while !matches!(lexer.peek()?, Token::Directive(_) | Token::End) {
                    lexer.next()?;
                }
            }
            first @ Token::Directive(_) => kernels.extend(statement(lexer, first, version)?),
            other => return Err(lexer.unexpected(other, "a directive")),
        }
    }
    let parsed = Parsed::new(ImageFormat::Ptx, target, kernels, false)?;
    Ok(Parsed { version: Some(FormatVersion::Ptx(version)), ..parsed })
}

fn version(lexer: &mut Lexer) -> Read<Version> {
    expect(lexer, Token::Directive("version"), "`.version`")?;
    let token = lexer.next()?;
    if let Token::Word(word) = token
        && let Some((major, minor)) = word.split_once('.')
        && let (Ok(major), Ok(minor)) = (major.parse::<u8>(), minor.parse::<u8>())
    {
        return Ok(Version { major: major.into(), minor: minor.into() });
    }
    Err(lexer.unexpected(token, "a version such as 8.0"))
}

fn target(lexer: &mut Lexer) -> Read<Target> {
    expect(lexer, Token::Directive("target"), "`.target`")?;
    let mut target = None;
    loop {
        let token = lexer.next()?;
        let Token::Word(word) = token else { return Err(lexer.unexpected(token, "a target")) };
        if let Ok(Target(Kind::Nvidia(nvidia))) = word.parse() {
            target = Some(Target(Kind::Nvidia(Nvidia { ptx: true, ..nvidia })));
        }
        if !lexer.eat(b',')? {
            return target.ok_or_else(|| lexer.error("`.target` names no architecture"));
        }
    }
}

/// Reads on to the `;` or the block that ends a statement, and returns the kernel if it defines one.
fn statement<'a>(
    lexer: &mut Lexer<'a>,
    mut token: Token<'a>,
    version: Version,
) -> Read<Option<KernelInfo>> {
    let mut kernel = None;
    loop {
        match (token, &mut kernel) {
            (Token::Directive("entry"), None) => kernel = Some(signature(lexer, version)?),
            (Token::Directive("maxntid"), Some(kernel)) => kernel.limit_block(block(lexer)?),
            (Token::Directive("reqntid"), Some(kernel)) => kernel.require_block(block(lexer)?),
            // Before a body, a pragma has a `;` of its own.
            (Token::Directive("pragma"), Some(_)) => {
                while matches!(lexer.peek()?, Token::Text | Token::Mark(b',')) {
                    lexer.next()?;
                }
                expect(lexer, Token::Mark(b';'), "`;`")?;
            }
            (Token::Mark(b';'), _) => return Ok(None),
            (Token::Mark(b'{'), _) => {
                lexer.skip_block()?;
                // An initial value may be followed by the next variable of the same statement.
                if kernel.is_some() || !lexer.eat(b',')? {
                    return Ok(kernel);
                }
            }
            (Token::End | Token::Mark(b'}') | Token::Directive("entry"), _) => {
                return Err(lexer.unexpected(token, "the end of a statement"));
            }
            _ => {}
        }
        token = lexer.next()?;
    }
}

fn signature(lexer: &mut Lexer, version: Version) -> Read<KernelInfo> {
    let token = lexer.next()?;
    let Token::Word(name) = token else { return Err(lexer.unexpected(token, "a kernel's name")) };
    let mut params: Vec<ParamLayout> = Vec::new();
    if lexer.eat(b'(')? && !lexer.eat(b')')? {
        loop {
            params.push(param(lexer, params.last().map_or(0, |last| last.end()), version)?);
            if !lexer.eat(b',')? {
                break;
            }
        }
        expect(lexer, Token::Mark(b')'), "`,` or `)`")?;
    }
    Ok(crate::kernel_info(name.to_owned(), params))
}

/// Reads a declaration such as `.param .align 8 .b8 name[40]`, and lays it out after `end`.
fn param(lexer: &mut Lexer, end: usize, version: Version) -> Read<ParamLayout> {
    expect(lexer, Token::Directive("param"), "`.param`")?;
    let (mut align, mut lanes, mut scalar) = (1, 1, None);
    let name = loop {
        let Token::Directive(word) = lexer.peek()? else { break lexer.next()? };
        let token = lexer.next()?;
        match word {
            // After the type, an alignment is that of what a pointer points to.
            "align" if scalar.is_some() => drop(lexer.integer()?),
            "align" => align = lexer.integer()?.into(),
            "ptr" | "const" | "global" | "local" | "shared" => {}
            "v2" => lanes = 2,
            "v4" => lanes = 4,
            "v8" => lanes = 8,
            _ => match scalar_size(word) {
                Some(size) if scalar.is_none() => scalar = Some(size),
                None if version > NEWEST_KNOWN => {
                    return Err(ReadError::Unknown(format!("a parameter is a {}", quoted(word))));
                }
                _ => return Err(lexer.unexpected(token, "a parameter's type or name")),
            },
        }
    };
    let (Token::Word(_), Some(scalar)) = (name, scalar) else {
        return Err(lexer.unexpected(name, "a parameter's type and name"));
    };
    if scalar == 0 {
        return Ok(opaque_param(end));
    }
    let mut size = lanes * scalar;
    if !u64::is_power_of_two(align) {
        return Err(lexer.error(format_args!("an alignment of {align} is not a power of two")));
    }
    let offset = (end as u64).next_multiple_of(align.max(size));
    if lexer.eat(b'[')? {
        size *= u64::from(lexer.integer()?);
        expect(lexer, Token::Mark(b']'), "`]`")?;
    }
    if size == 0 || offset + size > i32::MAX as u64 {
        return Err(lexer.error(format_args!("a parameter cannot have {size} bytes at {offset}")));
    }
    Ok(ParamLayout { offset: offset as usize, size: size as usize })
}

fn scalar_size(name: &str) -> Option<u64> {
    Some(match name {
        "texref" | "samplerref" | "surfref" => 0,
        "b8" | "u8" | "s8" => 1,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 2,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" => 4,
        "b64" | "u64" | "s64" | "f64" => 8,
        "b128" => 16,
        _ => return None,
    })
}

/// Reads one to three numbers.
fn block(lexer: &mut Lexer) -> Read<Dim3> {
    let x = lexer.integer()?;
    let mut side = || if lexer.eat(b',')? { lexer.integer() } else { Ok(1) };
    Ok(Dim3::new(x, side()?, side()?))
}

fn expect(lexer: &mut Lexer, wanted: Token, spelled: &str) -> Read<()> {
    match lexer.next()? {
        token if token == wanted => Ok(()),
        token => Err(lexer.unexpected(token, spelled)),
    }
}
