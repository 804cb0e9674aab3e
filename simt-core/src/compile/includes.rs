//! Finds every header that a source may include, and makes the set self-contained.
//!
//! Compilers see only what was read here, so the cache key covers exactly what is compiled, and a
//! header that newly shadows another changes it. Conditions are not evaluated: a header in an
//! inactive branch is read too, and one that is missing is left for the compiler to report.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lexer::{Token, TokenKind, tokens};
use super::{CompileError, Source, dialect, own_names, text};
use crate::{ComputeApi, sorting};

/// Prefixes the names under which compilers get the headers.
const HEADER: &str = "simt_header_";

/// A source and the headers that it may include.
#[derive(Debug)]
pub struct Inputs {
    /// The source comes first.
    pub(super) files: Vec<File>,
    /// What was included or asked about, and is nowhere to be found.
    pub(super) unresolved: Vec<String>,
    /// Whether there is an `#include MACRO`, which only the compiler can follow.
    pub(super) names_headers_by_macro: bool,
    /// The folders in which a header was looked for in vain.
    missed: Vec<PathBuf>,
}

#[derive(Debug)]
pub(super) struct File {
    pub name: String,
    pub text: Arc<str>,
    pub path: Option<PathBuf>,
    /// What tells two spellings of one file apart from two files.
    real_path: Option<PathBuf>,
    edits: Vec<(Range<usize>, Edit)>,
    has_pragma_once: bool,
}

#[derive(Debug)]
enum Edit {
    /// A header's name, which leads to this file.
    Include(usize),
    /// Text to put in its place.
    Replace(String),
    /// Directives to put on lines of their own, after which the line numbers are set right again.
    Insert(String),
}

enum Found {
    File(usize),
    StandIn(&'static str),
    Nowhere,
}

impl Inputs {
    /// Reads what `source` includes when it is compiled for `api`.
    pub fn gather(source: &Source, api: ComputeApi) -> Result<Self, CompileError> {
        source.check()?;
        let files = vec![File::new(source.name.clone(), source.text.clone(), source.path.clone())];
        let (unresolved, missed) = Default::default();
        let mut inputs = Self { files, unresolved, names_headers_by_macro: false, missed };
        let mut next = 0;
        while next < inputs.files.len() {
            inputs.scan(next, source, api)?;
            next += 1;
        }
        inputs.missed.extend(inputs.open_dirs(source));
        Ok(inputs)
    }

    /// The files that were read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().filter_map(|file| file.path.as_deref())
    }

    /// The folders in which a new header would change the result.
    pub fn folders_searched(&self) -> &[PathBuf] {
        &self.missed
    }

    /// The folders that the compiler must search for itself, because a macro names a header.
    pub(super) fn open_dirs(&self, source: &Source) -> Vec<PathBuf> {
        if !self.names_headers_by_macro {
            return Vec::new();
        }
        let own_dir =
            source.path.as_deref().and_then(Path::parent).map(|dir| Path::new(".").join(dir));
        own_dir.into_iter().chain(source.include_dirs.iter().cloned()).collect()
    }

    /// Whether GCC or Clang would find, in a folder of the user's that they search by themselves, a
    /// header that was not read here.
    pub(super) fn has_unread_header(&self) -> bool {
        let lists = ["CPATH", "CPLUS_INCLUDE_PATH"].map(std::env::var_os);
        let mut dirs = lists
            .iter()
            .flatten()
            .flat_map(std::env::split_paths)
            .chain(["/usr/local/include".into()]);
        dirs.any(|dir| self.unresolved.iter().any(|name| dir.join(name).is_file()))
    }

    pub(super) fn has_float16_stand_in(&self) -> bool {
        let mut edits = self.files.iter().flat_map(|file| &file.edits);
        edits.any(|(_, edit)| matches!(edit, Edit::Replace(name) if dialect::is_float16(name.trim_matches('"'))))
    }

    /// The name and text of the source, then of each header.
    pub(super) fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|file| (file.name.as_str(), &*file.text))
    }

    fn scan(&mut self, index: usize, source: &Source, api: ComputeApi) -> Result<(), CompileError> {
        let text = self.files[index].text.clone();
        if text.contains('\0') {
            return Err(CompileError::invalid_input(format!(
                "`{}` holds a NUL byte, so it is not C++ source in UTF-8, an 8-bit encoding, or \
                 UTF-16 with a byte order mark",
                self.files[index].name
            )));
        }
        let tokens = tokens(&text);
        let insertions = own_names::insertions(&tokens).into_iter();
        let mut edits: Vec<_> =
            insertions.map(|(at, lines)| (at..at, Edit::Insert(lines))).collect();
        for at in (0..tokens.len()).filter(|&at| tokens[at].in_directive) {
            match &tokens[at..] {
                [hash, word, name, ..] if opens(hash, word, "include") => {
                    let Some((spelled, range)) = header_name(&text, name.start) else {
                        self.names_headers_by_macro = true;
                        self.offer_memory_headers(source);
                        continue;
                    };
                    match self.find(spelled, name.text != "<", index, source, api)? {
                        Found::File(file) => edits.push((range, Edit::Include(file))),
                        Found::StandIn(name) => {
                            edits.push((range, Edit::Replace(format!("\"{name}\""))))
                        }
                        Found::Nowhere => self.unresolved.push(spelled.to_owned()),
                    }
                }
                [hash, word, once, ..] if opens(hash, word, "pragma") && once.text == "once" => {
                    self.files[index].has_pragma_once = true;
                    edits.push((hash.start..once.end(), Edit::Replace(String::new())));
                }
                [word, open, name, ..] if word.text == "__has_include" && open.text == "(" => {
                    let Some((spelled, range)) = header_name(&text, name.start) else { continue };
                    match self.find(spelled, name.text != "<", index, source, api)? {
                        Found::Nowhere => self.unresolved.push(spelled.to_owned()),
                        _ => edits.push((word.start..range.end, Edit::Replace("(1".into()))),
                    }
                }
                _ => {}
            }
        }
        sorting::sort_by_key(&mut edits, |(range, _)| (range.start, range.end));
        self.files[index].edits = edits;
        Ok(())
    }

    fn offer_memory_headers(&mut self, source: &Source) {
        for (name, text) in &source.headers {
            self.add(File::new(name.clone(), text.clone(), None));
        }
    }

    /// Looks in memory, beside the including file, and in the include folders, in that order.
    fn find(
        &mut self,
        spelled: &str,
        quoted: bool,
        includer: usize,
        source: &Source,
        api: ComputeApi,
    ) -> Result<Found, CompileError> {
        let includer = &self.files[includer];
        let spelled = spelled.replace('\\', "/");
        let beside = quoted.then(|| text::simplify(&format!("{}/../{spelled}", includer.name)));
        let mut names = beside.into_iter().chain([text::simplify(&spelled)]);
        if let Some((name, text)) =
            names.find_map(|name| source.headers.iter().find(|h| h.0 == name))
        {
            return Ok(Found::File(self.add(File::new(name.clone(), text.clone(), None))));
        }

        let stand_in = dialect::stand_in(&spelled);
        let own_dir = includer.path.as_deref().and_then(Path::parent).filter(|_| quoted);
        let mut dirs: Vec<PathBuf> = own_dir.map(Path::to_owned).into_iter().collect();
        if stand_in.is_none() || dialect::yields_to_include_dirs(&spelled, api) {
            dirs.extend_from_slice(&source.include_dirs);
        }
        if Path::new(&spelled).is_absolute() {
            dirs = vec![PathBuf::new()];
        }
        let hit = dirs.iter().position(|dir| dir.join(&spelled).is_file());
        if let (None, Some(stand_in)) = (hit, stand_in) {
            return Ok(Found::StandIn(stand_in));
        }
        for dir in &dirs[..hit.unwrap_or(dirs.len())] {
            if !self.missed.contains(dir) {
                self.missed.push(dir.clone());
            }
        }
        let Some(hit) = hit else { return Ok(Found::Nowhere) };
        let path = dirs[hit].join(&spelled);
        let mut file = File::new(text::display_path(&path), Arc::default(), Some(path.clone()));
        if let Some(known) = self.position(&file) {
            return Ok(Found::File(known));
        }
        let unreadable = |error| format!("the header `{}` cannot be read: {error}", file.name);
        file.text =
            text::read(&path).map_err(|e| CompileError::invalid_input(unreadable(e)))?.into();
        Ok(Found::File(self.add(file)))
    }

    fn position(&self, file: &File) -> Option<usize> {
        // The source is no header, though it may include itself as one.
        let same = |known: &File| match (&known.real_path, &file.real_path) {
            (None, None) => known.name == file.name,
            (known, new) => known == new,
        };
        self.files.iter().skip(1).position(same).map(|at| at + 1)
    }

    fn add(&mut self, file: File) -> usize {
        self.position(&file).unwrap_or_else(|| {
            self.files.push(file);
            self.files.len() - 1
        })
    }

    /// The text of a file as the compiler gets it, with its own name and line numbers.
    pub(super) fn render(&self, index: usize) -> String {
        let File { name, text, edits, has_pragma_once, .. } = &self.files[index];
        let mut out = String::with_capacity(text.len() + 128);
        if *has_pragma_once {
            // GCC takes two files with the same text for one, and older NVRTC ignores the pragma.
            out += &format!("#ifndef SIMT_ONCE_{index}\n#define SIMT_ONCE_{index}\n");
        }
        out += &text::line_mark(1, name);
        let (mut done, mut line) = (0, 1);
        for (range, edit) in edits {
            let Some(before) = text.get(done..range.start) else { continue };
            out += before;
            line += before.matches('\n').count();
            match edit {
                // A file that the compiler may also open by itself must be one file to it.
                Edit::Include(file)
                    if self.names_headers_by_macro && self.files[*file].path.is_some() =>
                {
                    out += &text[range.clone()];
                }
                Edit::Include(file) => out += &format!("\"{}\"", header_file_name(*file)),
                Edit::Replace(new) => out += new,
                Edit::Insert(lines) => out += &format!("\n{lines}{}", text::line_mark(line, name)),
            }
            done = range.end;
        }
        out += &text[done..];
        // The blank line ends a last line that a backslash continues.
        out + if *has_pragma_once { "\n#endif\n" } else { "\n" }
    }
}

impl File {
    fn new(name: String, text: Arc<str>, path: Option<PathBuf>) -> Self {
        let real_path =
            path.as_ref().map(|path| path.canonicalize().unwrap_or_else(|_| path.clone()));
        Self { name, text, path, real_path, edits: Vec::new(), has_pragma_once: false }
    }
}

pub(super) fn header_file_name(index: usize) -> String {
    format!("{HEADER}{index}.h")
}

fn opens(hash: &Token<'_>, word: &Token<'_>, directive: &str) -> bool {
    hash.kind == TokenKind::Directive && word.in_directive && word.text == directive
}

/// The name between the quotes or angle brackets at `start`, and the place of the whole.
fn header_name(text: &str, start: usize) -> Option<(&str, Range<usize>)> {
    let line = text[start..].lines().next()?;
    let (name, _) = match line.strip_prefix('<') {
        Some(rest) => rest.split_once('>')?,
        None => line.strip_prefix('"')?.split_once('"')?,
    };
    Some((name, start..start + name.len() + 2))
}
