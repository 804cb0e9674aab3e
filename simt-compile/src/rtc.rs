//! What NVRTC and hiprtc have in common: one interface under two prefixes.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use simt_types::{CompileError, compile_error};

use super::Unit;

/// An `nvrtcProgram` or a `hiprtcProgram`.
pub type Handle = *mut c_void;
/// A list of C strings.
pub type Strings = *const *const c_char;
/// The pair of calls that give the size and the bytes of one of a program's products.
pub type Getter =
    (unsafe extern "C" fn(Handle, *mut usize) -> i32, unsafe extern "C" fn(Handle, *mut u8) -> i32);

/// Compilers recurse as deeply as the source nests. This holds the deepest statement that simt
/// admits, and only the pages that are used take memory.
pub const STACK_BYTES: usize = 256 << 20;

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
    /// and outside files are left for the caller to fill in.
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
        let text = CStrings::new(&mut std::iter::once(&unit.text))?;
        let names = CStrings::new(&mut unit.headers.iter().map(|header| &header.name))?;
        let texts = CStrings::new(&mut unit.headers.iter().map(|header| &header.text))?;
        let (options, expressions) =
            (CStrings::new(&mut options.iter())?, CStrings::new(&mut unit.instantiations.iter())?);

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
                    compile_error::rejected(log)
                });
            }
            let mut lowered_names = Vec::new();
            for (&pointer, expression) in expressions.pointers.iter().zip(&unit.instantiations) {
                let mut symbol = ptr::null();
                if (self.get_lowered_name)(program.handle, pointer, &raw mut symbol) != 0
                    || symbol.is_null()
                {
                    return Err(compile_error::rejected(format!(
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
                log,
                lowered_names,
                ..Default::default()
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
        Err(compile_error::rejected(format!("the compiler gave {name} ({status}) and no message")))
    }
}

struct Program<'a> {
    calls: &'a Calls,
    handle: Handle,
}

impl Program<'_> {
    /// # Safety
    ///
    /// The getter must be a pair of calls from the program's own library.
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
    fn new(texts: &mut dyn Iterator<Item = &String>) -> Result<Self, CompileError> {
        let owner: Result<Vec<_>, _> = texts.map(|text| CString::new(&**text)).collect();
        let owner = owner.map_err(|_| compile_error::invalid_input("it holds a NUL character"))?;
        Ok(Self { pointers: owner.iter().map(|text| text.as_ptr()).collect(), _owner: owner })
    }

    fn len(&self) -> i32 {
        self.pointers.len().try_into().unwrap_or(i32::MAX)
    }
}
