//! What NVRTC and hiprtc have in common: one interface under two prefixes, in a library that must
//! not be loaded until the cache has missed.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::OnceLock;

use super::{CompileError, Unit, file_stamp};
use crate::library::Search;

/// An `nvrtcProgram` or a `hiprtcProgram`.
pub type Handle = *mut c_void;
/// A list of C strings.
pub type Strings = *const *const c_char;
/// The pair of calls that give the size and the bytes of one of a program's products.
pub type Getter =
    (unsafe extern "C" fn(Handle, *mut usize) -> i32, unsafe extern "C" fn(Handle, *mut u8) -> i32);

/// Compilers recurse as deeply as the source nests, and expect more than a Rust thread's stack.
pub const STACK_BYTES: usize = 64 << 20;

/// The calls that both libraries have.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "each is the vendors' call of that name")]
pub struct Calls {
    pub create_program: unsafe extern "C" fn(
        *mut Handle,
        *const c_char,
        *const c_char,
        i32,
        Strings,
        Strings,
    ) -> i32,
    pub destroy_program: unsafe extern "C" fn(*mut Handle) -> i32,
    pub add_name_expression: unsafe extern "C" fn(Handle, *const c_char) -> i32,
    pub compile_program: unsafe extern "C" fn(Handle, i32, Strings) -> i32,
    pub get_lowered_name: unsafe extern "C" fn(Handle, *const c_char, *mut *const c_char) -> i32,
    pub get_error_string: unsafe extern "C" fn(i32) -> *const c_char,
    pub get_program_log: Getter,
}

impl Calls {
    /// Compiles `unit` with `options`, and reads the product that `code` gives. The output's target
    /// is left empty.
    ///
    /// # Safety
    ///
    /// The calls and `code` must be those of one library.
    pub unsafe fn compile(
        &self,
        unit: &Unit,
        mut options: Vec<String>,
        code: Getter,
    ) -> Result<super::Output, CompileError> {
        if !options.iter().any(|option| option.trim_start_matches('-').starts_with("std")) {
            options.push("-std=c++17".into());
        }
        options.extend(unit.include_dirs.iter().map(|dir| format!("-I{}", dir.display())));
        let text = CStrings::new([&unit.text])?;
        let names = CStrings::new(unit.headers.iter().map(|header| &header.name))?;
        let texts = CStrings::new(unit.headers.iter().map(|header| &header.text))?;
        let (options, expressions) =
            (CStrings::new(&options)?, CStrings::new(&unit.instantiations)?);

        let mut program = Program { calls: self, handle: ptr::null_mut() };
        // SAFETY: every string outlives the program, each list has the length given, and a lowered
        // name is copied while the program is alive.
        unsafe {
            self.check((self.create_program)(
                &raw mut program.handle,
                text.pointers[0],
                c"source.cu".as_ptr(),
                names.len(),
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            ))?;
            for &expression in &expressions.pointers {
                self.check((self.add_name_expression)(program.handle, expression))?;
            }
            let status =
                (self.compile_program)(program.handle, options.len(), options.pointers.as_ptr());
            let log = program.read(self.get_program_log).unwrap_or_default();
            let log = String::from_utf8_lossy(&log)
                .trim_end_matches('\0')
                .replace("\"source.cu\"", &format!("\"{}\"", unit.name));
            if let Err(error) = self.check(status) {
                return Err(if log.trim().is_empty() {
                    error
                } else {
                    CompileError::rejected(log)
                });
            }
            let mut lowered_names = Vec::new();
            for (&pointer, expression) in expressions.pointers.iter().zip(&unit.instantiations) {
                let mut symbol = ptr::null();
                if (self.get_lowered_name)(program.handle, pointer, &raw mut symbol) != 0
                    || symbol.is_null()
                {
                    return Err(CompileError::rejected(format!(
                        "`{expression}` names no kernel or variable"
                    )));
                }
                lowered_names.push((
                    expression.clone(),
                    CStr::from_ptr(symbol).to_string_lossy().into_owned(),
                ));
            }
            Ok(super::Output {
                code: program.read(code)?,
                target: String::new(),
                log,
                lowered_names,
            })
        }
    }

    fn check(&self, status: i32) -> Result<(), CompileError> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it takes any status, and gives a static string or null.
        let name =
            unsafe { (self.get_error_string)(status).as_ref().map(|name| CStr::from_ptr(name)) };
        let name = name.unwrap_or(c"an unknown status").to_string_lossy();
        Err(CompileError::rejected(format!("the compiler gave {name} ({status}) and no message")))
    }
}

struct Program<'a> {
    calls: &'a Calls,
    handle: Handle,
}

impl Program<'_> {
    unsafe fn read(&self, (size, bytes): Getter) -> Result<Vec<u8>, CompileError> {
        let mut len = 0;
        // SAFETY: the caller vouches for the getter.
        self.calls.check(unsafe { size(self.handle, &raw mut len) })?;
        // One more, for a library that writes a NUL which it did not count.
        let mut product = vec![0; len + 1];
        if len > 0 {
            // SAFETY: as above, and there is room for what it writes.
            self.calls.check(unsafe { bytes(self.handle, product.as_mut_ptr()) })?;
        }
        product.truncate(len);
        Ok(product)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is a live program of this library.
            unsafe { (self.calls.destroy_program)(&raw mut self.handle) };
        }
    }
}

struct CStrings {
    _owner: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl CStrings {
    fn new<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Self, CompileError> {
        let owner: Result<Vec<_>, _> =
            texts.into_iter().map(|text| CString::new(&**text)).collect();
        let owner = owner.map_err(|_| CompileError::invalid_input("it holds a NUL character"))?;
        Ok(Self { pointers: owner.iter().map(|text| text.as_ptr()).collect(), _owner: owner })
    }

    fn len(&self) -> i32 {
        self.pointers.len().try_into().unwrap_or(i32::MAX)
    }
}

/// The copies of a compiler library on this machine, best first, each loaded on first use.
#[derive(Debug)]
pub struct Installed<T> {
    search: Search,
    copies: Vec<(PathBuf, OnceLock<Result<T, String>>)>,
    identity: String,
}

impl<T> Installed<T> {
    /// Looks for the files, first beside `sibling`. `variables` are those that the library obeys.
    pub fn find(
        search: Search,
        sibling: Option<&Path>,
        variables: &[&str],
    ) -> Result<Self, CompileError> {
        let mut files = search.files(sibling);
        if files.is_empty() {
            // The loader may know of another folder; if not, this says what to install.
            let found = search.find(|library| Ok(library.path().to_owned())).found;
            files.push(found.map_err(CompileError::unavailable)?);
        }
        let (mut copies, mut stamps) = (Vec::new(), Vec::new());
        for file in files {
            let stamp = file_stamp(&file).unwrap_or_else(|| file.display().to_string());
            if !stamps.contains(&stamp) {
                stamps.push(stamp);
                copies.push((file, OnceLock::new()));
            }
        }
        stamps.extend(variables.iter().map(|name| format!("{:?}", std::env::var_os(name))));
        Ok(Self { search, copies, identity: stamps.join("\n") })
    }

    /// Changes when any copy does, since which one compiles is not known until they are loaded.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// The copies' files.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.copies.iter().map(|(path, _)| path.as_path())
    }

    /// The first answer that `choose` gives for a copy. It and `load` refuse with a clause about "it".
    pub fn choose<'a, R>(
        &'a self,
        load: fn(&Path) -> Result<T, String>,
        choose: impl Fn(&'a T) -> Result<R, String>,
    ) -> Result<R, CompileError> {
        let (mut reasons, mut any_loaded) = (Vec::new(), false);
        for (path, copy) in &self.copies {
            let copy = copy
                .get_or_init(|| load(path).inspect(|_| crate::note!("using {}", path.display())));
            any_loaded |= copy.is_ok();
            match copy.as_ref().map_err(String::clone).and_then(&choose) {
                Ok(chosen) => return Ok(chosen),
                Err(reason) => reasons.push(format!("{} will not do: {reason}", path.display())),
            }
        }
        let (reasons, Search { variable, advice, .. }) = (reasons.join("; "), self.search);
        Err(if any_loaded {
            CompileError::unsupported_target(format!(
                "{reasons}; correct the target, or name another version in {variable}"
            ))
        } else {
            CompileError::unavailable(format!(
                "{reasons}; {advice}, or name the file in {variable}"
            ))
        })
    }
}
