//! Finds the files that only a compiler would: those that a macro or an option names, and those in
//! the working folder or in a folder that an option names.
//!
//! Conditions differ between compilers, so a macro counts with each of its definitions.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use simt_types::{CompileError, ComputeApi};

use super::includes::{Found, header_name};
use super::lexer::{Token, directive, lex, runs};
use super::limits::Budget;
use super::macros::{ExpandResult, Expander, Macro, pieces, spell};
use super::{Inputs, Source};

const FILE_FLAGS: [&str; 6] =
    ["-include", "--include", "-imacros", "--imacros", "--pre-include", "@"];
const FOLDER_FLAGS: [&str; 3] = ["-iquote", "-idirafter", "--include-path"];
/// The combinations of definitions that one directive is tried with.
const MAX_TRIALS: usize = 10_000;

impl Inputs {
    /// Returns whether a macro or an option names a header.
    pub(super) fn hides_files(&self, source: &Source) -> bool {
        self.names_headers_by_macro || !values_of(&FILE_FLAGS, source).is_empty()
    }

    /// Extends these inputs of `source` with the files that only a compiler would find.
    pub(super) fn with_hidden(
        &self,
        source: &Source,
        api: ComputeApi,
    ) -> Result<Self, CompileError> {
        let mut wider = source.clone();
        if self.names_headers_by_macro {
            wider.include_dirs = self.open_dirs(source);
        }
        wider.include_dirs.extend(values_of(&FOLDER_FLAGS, source).into_iter().map(PathBuf::from));
        wider.include_dirs.push(".".into());

        let mut all =
            Self::gather_within(self.budget.as_ref().map(|_| Budget::default()), &wider, api)?;
        let mut scanned = all.files.len();
        for name in values_of(&FILE_FLAGS, source) {
            // Such a file is looked for in the working folder first.
            let here = std::path::absolute(name).ok().filter(|_| Path::new(name).is_file());
            let name = here.as_deref().and_then(Path::to_str).unwrap_or(name);
            if let Found::File(file) = all.find(name, true, 0, &wider, api)? {
                all.forced.push(file);
            }
        }
        loop {
            all.scan_from(scanned, &wider, api)?;
            scanned = all.files.len();
            all.follow_names(&wider, api)?;
            if all.files.len() == scanned {
                return Ok(all);
            }
        }
    }

    /// Reads each header that a macro of the files so far may name.
    fn follow_names(&mut self, source: &Source, api: ComputeApi) -> Result<(), CompileError> {
        if !self.has_unknown_names {
            return Ok(());
        }
        let mut texts = Vec::from_iter(self.files.iter().map(|file| file.text.plain.clone()));
        texts.push(source.define_lines().into());
        let directives = |text| Vec::from_iter(lex(text).filter(|token| token.in_directive));
        let files = Vec::from_iter(texts.iter().map(|text| directives(text)));
        let mut definitions = Definitions::new();
        let lines = files.iter().flat_map(|file| runs(file));
        for (name, found) in
            lines.filter(|line| directive(line) == "define").filter_map(Macro::parse)
        {
            definitions.entry(name).or_default().push(found);
        }
        for (index, file) in files.iter().enumerate().take(self.files.len()) {
            for line in runs(file).filter(|line| line.len() > 2) {
                let is_plain = header_name(&texts[index], line[2].start).is_some();
                match directive(line) {
                    "include" if is_plain => continue,
                    "include" | "include_next" | "import" => {}
                    _ => continue,
                }
                let spellings = spellings(&line[2..], &definitions);
                let mut is_known = spellings.is_ok();
                for text in spellings.iter().flatten() {
                    let Some((name, _)) = header_name(text, 0) else { continue };
                    let found = self.find_anywhere(name, index, source, api)?;
                    // What is left of a macro that only the compiler defines.
                    is_known &= found || !name.contains("__") && !name.contains("SIMT_");
                }
                if !is_known {
                    let number = 1 + texts[index][..line[0].start].matches('\n').count();
                    self.unfollowed = Some(format!("{}:{number}", self.files[index].name));
                }
            }
        }
        Ok(())
    }

    /// Reads every file that `name` may mean, and returns whether it means anything.
    fn find_anywhere(
        &mut self,
        name: &str,
        includer: usize,
        source: &Source,
        api: ComputeApi,
    ) -> Result<bool, CompileError> {
        let first = self.find(name, true, includer, source, api)?;
        if let Found::File(file) = first {
            self.files[includer].includes.push((name.to_owned(), file));
        }
        let mut alone = source.clone();
        for dir in &source.include_dirs {
            alone.include_dirs = vec![dir.clone()];
            self.find(name, false, includer, &alone, api)?;
        }
        Ok(!matches!(first, Found::Nowhere))
    }
}

type Definitions<'a> = HashMap<&'a str, Vec<Rc<Macro<'a>>>>;

/// Returns what the tokens expand to, with each macro that they meet defined in each of its ways,
/// or not at all.
fn spellings<'a>(
    tokens: &[Token<'a>],
    definitions: &Definitions<'a>,
) -> ExpandResult<BTreeSet<String>> {
    let (mut all, mut expander) = (BTreeSet::new(), Expander::default());
    // The macros that were met, in order, each with the index of the definition that it has now.
    let mut choices: Vec<(&str, usize)> = Vec::new();
    for _ in 0..MAX_TRIALS {
        let mut lookup = |name: &str| {
            let (&name, ways) = definitions.get_key_value(name)?;
            let chosen = choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1);
            choices.extend(chosen.is_none().then_some((name, 0)));
            ways.get(chosen.unwrap_or(0)).cloned()
        };
        all.insert(spell(&expander.expanded(pieces(tokens), &mut lookup)?));
        while choices.pop_if(|(name, index)| *index == definitions[*name].len()).is_some() {}
        let Some((_, index)) = choices.last_mut() else { return Ok(all) };
        *index += 1;
    }
    Err("its macros have too many definitions".to_owned())
}

/// Returns the values that the options give these flags, within the same argument or as the next
/// one.
fn values_of<'s>(flags: &[&str], source: &'s Source) -> Vec<&'s str> {
    let options = &source.options;
    let value = |at: usize| {
        let rest = flags.iter().find_map(|flag| options[at].strip_prefix(flag))?;
        match rest.strip_prefix(['=', ' ']).unwrap_or(rest) {
            "" => options.get(at + 1).map(String::as_str),
            // This is a longer flag, such as `--include-path`.
            _ if rest.starts_with('-') => None,
            value => Some(value),
        }
    };
    (0..options.len()).filter_map(value).collect()
}
