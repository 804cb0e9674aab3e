//! Finds the system's C++ compiler, and runs it.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs};

use simt_types::{CompileError, compile_error};

use super::object::{self, Linkable};
use super::rewrite;
use crate::{Unit, file_stamp, outside};

const USUAL_NAMES: [&str; 3] = ["c++", "g++", "clang++"];

/// The variables by which GCC and Clang find headers, libraries and their own parts.
const SEARCH_VARIABLES: [&str; 5] =
    ["CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"];

/// Kernels pun types freely, and need neither `errno` nor floating-point traps. Products are not
/// fused, so that a result is the same on every processor.
const FLAGS: &str = "-std=c++17 -O3 -fno-strict-aliasing -fno-math-errno -fno-trapping-math \
    -ffp-contract=off -fno-exceptions -fno-rtti -fvisibility=hidden -Wno-narrowing -Wno-register \
    -Wno-unused-parameter -Wno-unknown-pragmas -fdiagnostics-color=never";
/// Reading the object depends on these, so they come after the user's options. The last makes a large
/// frame touch each of its pages, so that it cannot jump the guard into another thread's stack.
const FIXED_FLAGS: &str = "-fPIC -ffunction-sections -fdata-sections -fno-lto -fno-common \
    -fstack-clash-protection";
/// No start-up code, and no C++ library: loading the system's can break a vendor's newer one.
const LINK_FLAGS: &str = "-shared -nostdlib -Wl,-z,defs,--gc-sections -lm -lc -lgcc";

/// Options that only tune a GPU's code, without their dashes and values. One source serves all back
/// ends, so they mean nothing here.
const GPU_OPTIONS: &str = "use_fast_math ffast-math fmad ftz prec-div prec-sqrt maxrregcount lineinfo \
    generate-line-info device-debug G dopt extra-device-vectorization restrict default-device \
    device-as-default-execution-space expt-relaxed-constexpr ptxas-options Xptxas diag-suppress \
    device-int128 munsafe-fp-atomics mwavefrontsize64 mno-wavefrontsize64 mcumode";

/// After this much output only an error is kept, and that ends the compiler's run.
const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// The compiler's program, with the arguments that `CXX` gives it.
#[derive(Debug)]
pub struct SystemCompiler {
    program: PathBuf,
    args: Vec<String>,
}

impl SystemCompiler {
    /// Looks for it by `CXX` and `PATH`.
    pub fn find() -> Result<Self, CompileError> {
        let variable = |name| env::var_os(name).unwrap_or_default();
        Self::find_with(&variable("CXX").to_string_lossy(), &variable("PATH"))
    }

    pub(super) fn find_with(cxx: &str, path: &OsString) -> Result<Self, CompileError> {
        let locate = |name: &str| {
            let name = Path::new(name);
            let folders = env::split_paths(path).filter(|folder| folder.is_absolute());
            let program = match name.components().count() {
                1 => folders.map(|folder| folder.join(name)).find(|file| file.is_file()),
                _ => std::path::absolute(name).ok().filter(|file| file.is_file()),
            };
            Some(Self { program: program?, args: Vec::new() })
        };
        let mut words = cxx.split_whitespace();
        let Some(first) = words.next() else {
            return USUAL_NAMES.into_iter().find_map(locate).ok_or_else(|| {
                compile_error::unavailable(
                    "there is no C++ compiler on PATH as c++, g++ or clang++; install g++ or \
                     clang, or name one in CXX",
                )
            });
        };
        let args = words.map(str::to_owned).collect();
        locate(cxx.trim()).or_else(|| Some(Self { args, ..locate(first)? })).ok_or_else(|| {
            compile_error::unavailable(format!(
                "CXX is {cxx:?}, and there is no such program; name a C++ compiler, or unset it"
            ))
        })
    }

    /// Returns a command that starts it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args);
        command
    }

    /// Returns text that changes when the compiler or its search paths do.
    pub fn identity(&self) -> String {
        let variables = SEARCH_VARIABLES.map(env::var_os);
        // An argument may be a file of options, or the compiler that a wrapper such as ccache runs.
        let path = env::var_os("PATH").unwrap_or_default();
        let files = self.args.iter().filter(|arg| !arg.starts_with('-')).flat_map(|arg| {
            let dirs = env::split_paths(&path).chain([PathBuf::new()]);
            dirs.map(|dir| dir.join(arg.trim_start_matches('@'))).filter(|file| file.is_file())
        });
        let stamps =
            Vec::from_iter(files.chain([self.program.clone()]).map(|file| file_stamp(&file)));
        format!("{self:?} {stamps:?} {variables:?}")
    }
}

/// One compilation, in a folder of its own.
pub struct Build<'a> {
    compiler: &'a dyn Fn() -> Command,
    folder: &'a Path,
    /// Whether the code is for a checked device.
    pub is_checked: bool,
    /// The compiler's messages so far.
    pub log: String,
    /// The files that the preprocessor read or looked for by itself, if it told.
    pub outside_files: Option<Vec<PathBuf>>,
    /// The folders that the preprocessor said that it would search.
    searched_dirs: Vec<PathBuf>,
}

impl<'a> Build<'a> {
    pub fn new(compiler: &'a dyn Fn() -> Command, folder: &'a Path) -> Self {
        Self {
            compiler,
            folder,
            is_checked: false,
            log: String::new(),
            outside_files: None,
            searched_dirs: Vec::new(),
        }
    }

    /// Compiles the unit to an object in which every symbol has `prefix`.
    pub fn compile(&mut self, unit: &Unit, prefix: &str) -> Result<Linkable, CompileError> {
        let mut flags: Vec<OsString> = FLAGS.split(' ').map(Into::into).collect();
        flags.extend(unit.options.iter().filter_map(|option| host_option(option)).map(Into::into));
        flags.extend(FIXED_FLAGS.split(' ').map(Into::into));

        let source = unit.text.clone() + &object::instantiations(unit);
        let source = self.write("unit.cpp", source.as_bytes())?;
        for header in &unit.headers {
            self.write(&format!("include/{}", header.name), header.text.as_bytes())?;
        }
        let mut preprocess = (self.compiler)();
        preprocess.args(&flags).arg("-E").arg(source).arg("-I").arg(self.folder.join("include"));
        preprocess.args(unit.include_dirs.iter().flat_map(|dir| [Path::new("-I"), dir]));
        let rule = self.folder.join("rule.d");
        preprocess.args(["-Wp,-v", "-MD", "-MF"]).arg(&rule);
        let text = self.run(preprocess, "cuda.ii")?;
        self.searched_dirs.retain(|dir| !dir.starts_with(self.folder));
        self.outside_files = outside::listed_in(&rule, Path::parent)
            .map(|read| outside::with_places_tried(&read, &unit.unresolved, &self.searched_dirs));

        let text = rewrite::to_plain_cpp(&String::from_utf8_lossy(&text));
        if self.is_checked {
            return self.instrument(unit, &flags, &text, prefix);
        }
        let mut compile = (self.compiler)();
        compile.args(&flags).arg("-c").arg(self.write("plain.ii", text.as_bytes())?);
        object::prepare(unit, &self.run(compile, "plain.o")?, prefix)
    }

    /// Links the object of `source` into a shared library.
    pub fn link(&mut self, source: &str, object: &[u8]) -> Result<Vec<u8>, CompileError> {
        let mut link = (self.compiler)();
        if self.is_checked {
            link.args(self.runtime_args()?);
        }
        link.arg(self.write("kernels.o", object)?).args(LINK_FLAGS.split(' '));
        self.run(link, "kernels.so").map_err(|error| {
            // The rest of such a message names only generated code.
            let undefined = |line: &str| {
                let at = line.find("undefined reference").or(line.find("undefined symbol"))?;
                Some(format!("{source}: error: {}\n", &line[at..]))
            };
            let mut lines: Vec<_> = error.log().lines().filter_map(undefined).collect();
            lines.sort_unstable();
            lines.dedup();
            if lines.is_empty() { error } else { compile_error::rejected(String::from_iter(lines)) }
        })
    }

    /// Returns a command that starts the compiler.
    pub fn command(&self) -> Command {
        (self.compiler)()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<PathBuf, CompileError> {
        let file = self.folder.join(name);
        let folder = file.parent().unwrap_or(self.folder);
        match fs::create_dir_all(folder).and_then(|()| fs::write(&file, bytes)) {
            Ok(()) => Ok(file),
            Err(error) => {
                Err(compile_error::unavailable(format!("cannot write {}: {error}", file.display())))
            }
        }
    }

    /// Runs one step, and returns the file that it wrote.
    pub fn run(&mut self, mut command: Command, output: &str) -> Result<Vec<u8>, CompileError> {
        let (program, output) =
            (command.get_program().display().to_string(), self.folder.join(output));
        let broken = |why| compile_error::unavailable(format!("the C++ compiler {program} {why}"));
        // Callers look for the English word "error".
        command.arg("-o").arg(&output).env("LC_ALL", "C").stdin(Stdio::null());
        let (status, said) =
            listen(command).map_err(|error| broken(format!("cannot be run: {error}")))?;
        let (search_list, messages) =
            said.split_once("End of search list.\n").unwrap_or(("", &said));
        self.searched_dirs.extend(searched_dirs(search_list));
        let include = format!("{}/", self.folder.join("include").display());
        self.log += &messages.replace(&include, "");
        if status.is_some_and(|status| status.success()) {
            fs::read(&output).map_err(|error| broken(format!("wrote no output: {error}")))
        } else if let Some(status) =
            status.filter(|status| messages.trim().is_empty() || status.code().is_none())
        {
            Err(broken(format!("failed with {status}")))
        } else {
            Err(compile_error::rejected(std::mem::take(&mut self.log)))
        }
    }
}

/// Runs a compiler for its status and its messages. There is no status if it had to be stopped: GCC
/// goes on after an error, and without end when headers include each other.
fn listen(mut command: Command) -> io::Result<(Option<ExitStatus>, String)> {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (mut messages, mut has_failed) = (String::new(), false);
    let mut lines =
        child.stderr.take().into_iter().flat_map(|pipe| BufReader::new(pipe).split(b'\n'));
    while !(has_failed && messages.len() > MAX_MESSAGE_BYTES) {
        let Some(Ok(line)) = lines.next() else { return Ok((Some(child.wait()?), messages)) };
        let line = String::from_utf8_lossy(&line);
        // GCC and Clang indent the lines that they quote.
        let is_error = line.contains(": error: ") && !line.starts_with(' ');
        has_failed |= is_error;
        if is_error || messages.len() <= MAX_MESSAGE_BYTES {
            messages.extend([&line, "\n"]);
        }
    }
    // The closed pipe ends the programs that the compiler has started.
    drop(lines);
    child.kill().and_then(|()| child.wait())?;
    Ok((None, messages))
}

/// Returns the folders in what `-v` prints. Those that do not exist yet come first.
fn searched_dirs(search_list: &str) -> impl Iterator<Item = PathBuf> {
    let dirs = search_list.lines().filter_map(|line| {
        let missing = || line.strip_prefix("ignoring nonexistent directory \"")?.strip_suffix('"');
        line.strip_prefix(' ').or_else(missing)
    });
    dirs.map(PathBuf::from)
}

/// Returns what one of the user's options becomes for the host's compiler.
fn host_option(option: &str) -> Option<String> {
    let bare = option.trim().trim_start_matches('-');
    match bare.split_once(['=', ' ']).unwrap_or((bare, "")) {
        // The prelude needs C++17.
        ("std", "c++03" | "c++11" | "c++14") => None,
        ("std", standard) => Some(format!("-std={standard}")),
        ("disable-warnings", _) => Some("-w".to_owned()),
        (name, _) if GPU_OPTIONS.split(' ').any(|known| known == name) => None,
        _ => Some(option.to_owned()),
    }
}
