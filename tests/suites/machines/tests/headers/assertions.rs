//! Compares simt's hand-written declarations with a vendor's header, by turning each into an
//! assertion for the C++ compiler.

#![forbid(unsafe_code)]

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use simt_loader::{Declarations, FunctionDecl, Need, Shape, Struct};
use simt_test_support::{Finished, run};
use simt_types::Version;

/// One release of a header.
#[derive(Clone, Debug)]
pub struct Header {
    /// The release, as the declarations' `since` counts it.
    pub version: Version,
    /// Where to look for headers.
    pub folders: Vec<PathBuf>,
    /// The lines that include it.
    pub prelude: &'static str,
}

/// What comparing declarations with one release found.
#[derive(Debug, Default)]
pub struct Comparison {
    /// How many signatures, values, sizes and offsets were compared.
    pub assertions: usize,
    /// Each way in which the header contradicts the declarations.
    pub differences: Vec<String>,
    /// What this release does not have, and need not have.
    pub absent: BTreeSet<&'static str>,
}

/// The identifiers that a header has, after preprocessing.
#[derive(Debug, Default)]
pub struct Names {
    declared: HashSet<String>,
    macros: HashSet<String>,
}

impl Names {
    /// Whether this is a function, a type, an enumerator or a macro.
    pub fn contains(&self, name: &str) -> bool {
        self.declared.contains(name) || self.macros.contains(name)
    }
}

impl Header {
    /// The header's identifiers.
    pub fn names(&self) -> Names {
        let mut names = Names::default();
        for line in self.compile("", &["-E", "-P", "-dD"]).success().stdout.lines() {
            let words = line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let words = words.filter(|word| !word.is_empty()).map(str::to_owned);
            if line.starts_with("#define ") {
                names.macros.extend(words.skip(1).take(1));
            } else if !line.starts_with('#') {
                names.declared.extend(words);
            }
        }
        names
    }

    /// Compiles an assertion for everything in `declarations` that this release has.
    pub fn compare(&self, declarations: &Declarations) -> Comparison {
        let names = self.names();
        let mut found = Comparison::default();
        let mut source = String::from(include_str!("shapes.hpp"));
        let mut assertions = Vec::new();

        for function in declarations.functions {
            let FunctionDecl { name, need, .. } = *function;
            // A macro of this name stands for another function than the exported one.
            source += &format!("#undef {name}\n");
            let must_exist = match need {
                Need::Required => true,
                Need::Optional(since) => since.is_some_and(|since| since <= self.version),
            };
            if names.declared.contains(name) {
                assertions.push(signature(function));
            } else if must_exist {
                found.differences.push(format!("{name} is not declared"));
            } else {
                found.absent.insert(name);
            }
        }
        for constant in declarations.constants.iter().copied().flatten() {
            let (name, value) = (constant.name, constant.value);
            if names.contains(name) {
                let condition = format!("(long long)({name}) == {value}LL");
                assertions.push((condition, format!("{name} is not {value}")));
            } else {
                found.absent.insert(name);
            }
        }
        for item in declarations.structs {
            if names.contains(item.name) {
                assertions.extend(layout(item));
            } else {
                found.absent.insert(item.name);
            }
        }

        found.assertions = assertions.len();
        for (condition, otherwise) in assertions {
            source += &format!("static_assert({condition}, \"[[{otherwise}]]\");\n");
        }
        found.differences.extend(errors(&self.compile(&source, &["-fsyntax-only", "-w"])));
        found
    }

    fn compile(&self, source: &str, options: &[&str]) -> Finished {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let file = folder.path().join("check.cpp");
        fs::write(&file, format!("{}\n{source}", self.prelude)).expect("a writable folder");
        let mut compiler = Command::new(env::var_os("CXX").unwrap_or("c++".into()));
        for folder in &self.folders {
            compiler.arg("-isystem").arg(folder);
        }
        compiler.env("LC_ALL", "C").arg("-std=c++17").args(options).arg(file);
        run(&mut compiler, Duration::from_secs(300))
    }
}

/// The compiler's errors, with a failed assertion cut down to its message.
fn errors(compiler: &Finished) -> Vec<String> {
    let errors = compiler.stderr.lines().filter_map(|line| line.split_once("error: "));
    let message = |(_, error): (&str, &str)| {
        let quoted = error.split_once("[[").and_then(|(_, rest)| rest.split_once("]]"));
        quoted.map_or(error, |(message, _)| message).to_owned()
    };
    let errors: Vec<_> = errors.map(message).collect();
    assert_eq!(errors.is_empty(), compiler.status.success(), "{compiler}");
    errors
}

/// A C++ condition, and what it means if that is false.
type Assertion = (String, String);

fn signature(FunctionDecl { name, params, returns, .. }: &FunctionDecl) -> Assertion {
    let shapes: Vec<_> = [returns].into_iter().chain(*params).map(spell).collect();
    let shapes = shapes.join(", ");
    let condition =
        format!("shape::Function<{shapes}>::fits<std::remove_pointer_t<decltype({name})>>");
    (condition, format!("{name} has another signature"))
}

fn layout(&Struct { name, bytes, align, fields }: &Struct) -> Vec<Assertion> {
    let mut measures =
        vec![(format!("sizeof({name})"), bytes), (format!("alignof({name})"), align)];
    for field in fields.iter().filter(|field| !field.name.starts_with('_')) {
        measures.push((format!("offsetof({name}, {})", field.name), field.offset));
        measures.push((format!("sizeof({name}::{})", field.name), field.bytes));
    }
    let assertion =
        |(measure, value)| (format!("{measure} == {value}"), format!("{measure} is not {value}"));
    measures.into_iter().map(assertion).collect()
}

/// The type in `shapes.hpp` for a shape.
fn spell(shape: &Shape) -> String {
    match shape {
        Shape::Void => "shape::Void".into(),
        Shape::Integer(bytes) => format!("shape::Integer<{bytes}>"),
        Shape::Float(bytes) => format!("shape::Float<{bytes}>"),
        Shape::Opaque | Shape::Pointer(Shape::Void) => "shape::Opaque".into(),
        Shape::Address => "shape::Address".into(),
        Shape::Pointer(to) => format!("shape::Pointer<{}>", spell(to)),
        Shape::Struct(name) => format!("shape::Struct<{name}>"),
    }
}

/// Each difference between `declarations` and any of the releases, and each name that none of
/// them has.
pub fn differences(declarations: &Declarations, releases: &[Header]) -> Vec<String> {
    let mut all = Vec::new();
    let mut in_none: Option<BTreeSet<_>> = None;
    for header in releases {
        let Comparison { assertions, differences, absent } = header.compare(declarations);
        let version = header.version;
        println!("{version}: {assertions} assertions; this release lacks {absent:?}");
        all.extend(differences.iter().map(|difference| format!("{version}: {difference}")));
        in_none = Some(in_none.map_or(absent.clone(), |so_far| &so_far & &absent));
    }
    all.extend(in_none.into_iter().flatten().map(|name| format!("no release has {name}")));
    all
}
