//! What a user asks to have compiled.

use std::path::{Path, PathBuf};

use simt_types::{CompileError, compile_error};

use super::text::{self, Text};

/// CUDA or HIP C++ source, with everything else that its compilation depends on.
///
/// ```
/// # use simt_compile::Source;
/// let source = Source::new("fill.cu", r#"
///     #include "value.h"
///     template <class T> __global__ void fill(T* out) { out[threadIdx.x] = VALUE * SCALE; }
/// "#)
/// .header("value.h", "#define VALUE 7")
/// .define("SCALE", 2)
/// .instantiate("fill<float>");
/// ```
///
/// Text is UTF-8, or UTF-16 with a byte order mark. It may have any line endings, and comments in
/// any encoding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Source {
    pub(super) name: String,
    pub(super) text: Text,
    /// The file that the text came from.
    pub(super) path: Option<PathBuf>,
    pub(super) headers: Vec<(String, Text)>,
    pub(super) include_dirs: Vec<PathBuf>,
    pub(super) defines: Vec<(String, String)>,
    pub(super) instantiations: Vec<String>,
    pub(super) options: Vec<String>,
    has_native_warps: bool,
}

impl Source {
    /// Makes a source from text in memory. Messages and `__FILE__` call it `name`.
    pub fn new(name: impl Into<String>, text: impl AsRef<[u8]>) -> Self {
        let name = name.into();
        Self {
            has_native_warps: Path::new(&name).extension().is_some_and(|end| end == "hip"),
            name,
            text: Text::decode(text.as_ref()),
            path: None,
            headers: Vec::new(),
            include_dirs: Vec::new(),
            defines: Vec::new(),
            instantiations: Vec::new(),
            options: Vec::new(),
        }
    }

    /// Reads a file, whatever its extension. `#include "..."` finds the files beside it.
    ///
    /// # Errors
    ///
    /// [`Error::Compile`](simt_types::Error::Compile) if it cannot be read, or is over 256 MiB.
    pub fn from_file(path: impl AsRef<Path>) -> simt_types::Result<Self> {
        let path = path.as_ref();
        let mut source = Self::new(text::display_path(path), "");
        source.text = Text::read(path).map_err(|error| {
            let error = compile_error::invalid_input(format!("the file cannot be read: {error}"));
            compile_error::about(error, &source.name, "")
        })?;
        source.path = Some(path.to_owned());
        Ok(source)
    }

    /// Adds a header in memory, which `#include` finds before any file. It replaces an earlier
    /// one of that name.
    pub fn header(mut self, name: impl Into<String>, text: impl AsRef<[u8]>) -> Self {
        let name = text::simplify(&name.into());
        self.headers.retain(|(earlier, _)| *earlier != name);
        self.headers.push((name, Text::decode(text.as_ref())));
        self
    }

    /// Adds a folder for `#include` to search, after those added before it.
    pub fn include_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.include_dirs.push(dir.into());
        self
    }

    /// Defines a macro. It replaces an earlier definition.
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        let name = name.into();
        self.defines.retain(|(earlier, _)| *earlier != name);
        self.defines.push((name, value.to_string()));
        self
    }

    /// Compiles one instance of a kernel template, such as `fill<float>`. `Kernel::new` then takes
    /// that expression as the kernel's name.
    pub fn instantiate(mut self, expression: impl Into<String>) -> Self {
        let expression = expression.into();
        if !self.instantiations.contains(&expression) {
            self.instantiations.push(expression);
        }
        self
    }

    /// Passes one argument to the compiler, which is trusted with it. `-D`, `-I`, `-O3`, `-std=`
    /// and `--use_fast_math` work with every compiler; others belong to one.
    pub fn option(mut self, text: impl Into<String>) -> Self {
        let text = text.into();
        // A flag that came without its value takes this argument as the value.
        let flag = self.options.pop_if(|last| matches!(last.as_str(), "-D" | "-I" | "-isystem"));
        let text = flag.unwrap_or_default() + &text;
        let value = |flags: &[&str]| {
            let value = flags.iter().find_map(|flag| text.strip_prefix(flag))?.trim();
            (!value.is_empty()).then_some(value)
        };
        if let Some(dir) = value(&["-I", "-isystem", "--include-path="]) {
            return self.include_dir(dir);
        }
        if let Some(define) = value(&["-D", "--define-macro="]) {
            let (name, value) = define.split_once('=').unwrap_or((define, "1"));
            return self.define(name, value);
        }
        self.options.push(text);
        self
    }

    /// Says whether a warp is as wide as the device's own, which is 64 lanes on AMD's Instinct
    /// cards, or has 32 lanes on every device, as CUDA code expects. By default, only a source
    /// whose name ends with `.hip` has native warps.
    #[doc(alias("warpSize", "wavefront"))]
    pub fn native_warps(self, has_native_warps: bool) -> Self {
        Self { has_native_warps, ..self }
    }

    /// Returns whether the source has [native warps](Self::native_warps).
    pub fn has_native_warps(&self) -> bool {
        self.has_native_warps
    }

    /// Returns the name that messages call the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the directive that tells the preludes how wide a warp is.
    pub(super) fn warp_line(&self) -> &'static str {
        if self.has_native_warps { "" } else { "#define SIMT_WARP_SIZE 32\n" }
    }

    /// Returns the defines, as directives.
    pub(super) fn define_lines(&self) -> String {
        let mut text = String::new();
        for (name, value) in &self.defines {
            let bare = name.split('(').next().unwrap_or_default();
            let value = value.trim_end_matches(['\\', '\n', '\r']).replace(['\n', '\r'], " ");
            text +=
                &format!("#line 1 \"<define {bare}>\"\n#undef {bare}\n#define {name} {value}\n");
        }
        text
    }

    /// Refuses what would reach the compiler as something else than was meant.
    pub(super) fn check(&self) -> Result<(), CompileError> {
        let refuse = |why: String| Err(compile_error::invalid_input(why));
        for (name, _) in &self.defines {
            let bare = name.split('(').next().unwrap_or_default();
            if !super::lexer::is_identifier(bare) {
                return refuse(format!("{name:?} is not a name that a macro can have"));
            }
        }
        if self.instantiations.iter().any(|expression| expression.trim().is_empty()) {
            return refuse("an expression to instantiate is empty".into());
        }
        let defines = self.defines.iter().flat_map(|(name, value)| [name, value]);
        let mut arguments = defines.chain(&self.instantiations).chain(&self.options);
        if let Some(argument) = arguments.find(|argument| argument.contains('\0')) {
            return refuse(format!("{argument:?} holds a NUL character"));
        }
        if let Some(option) = self.options.iter().find(|option| names_a_target(option)) {
            return refuse(format!(
                "the option `{option}` names a target, which comes from the device or the list \
                 of targets; remove it"
            ));
        }
        Ok(())
    }
}

fn names_a_target(option: &str) -> bool {
    let flag = option.trim_start_matches('-').split(['=', ' ']).next().unwrap_or_default();
    let flags = ["arch", "gpu-architecture", "offload-arch", "cuda-gpu-arch", "amdgpu-target"];
    flags.contains(&flag) || option.starts_with("-mcpu=gfx")
}

/// Returns the same source with more text at its end.
pub fn followed_by(mut source: Source, text: &str) -> Source {
    source.text.plain = format!("{}\n{text}", source.text.plain).into();
    source
}
