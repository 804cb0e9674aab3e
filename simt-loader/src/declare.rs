//! Declares a C interface once, both as Rust items and as data to compare with its header.

use std::ffi::c_void;

use simt_types::{
    Address, Callback, ContextHandle, DriverResult, EventHandle, Failure, FunctionHandle,
    GraphHandle, ModuleHandle, NodeHandle, RecordingHandle, StreamHandle, Version,
};

/// Everything that simt assumes of one header.
#[derive(Clone, Copy, Debug)]
pub struct Declarations {
    /// From [`symbols!`](crate::symbols).
    pub functions: &'static [FunctionDecl],
    /// From each use of [`constants!`](super::constants).
    pub constants: &'static [&'static [Constant]],
    /// From [`structs!`](super::structs).
    pub structs: &'static [Struct],
}

/// A function that is looked up in a library.
#[derive(Clone, Copy, Debug)]
pub struct FunctionDecl {
    /// The exported name, which a header may hide behind a macro.
    pub name: &'static str,
    /// The function's parameters.
    pub params: &'static [Shape],
    /// The function's result.
    pub returns: Shape,
    /// Whether a library may lack it.
    pub need: Need,
}

/// A function of a loaded library, as a pointer of the type `F`.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<F> {
    /// The exported name.
    pub name: &'static str,
    /// Whether a library may lack it.
    pub need: Need,
    /// The function, unless the library lacks it.
    pub function: Option<F>,
}

impl<F: Copy> Symbol<F> {
    /// Returns the function, or a failure that names the version which brought it.
    #[inline]
    pub fn get(&self) -> DriverResult<F> {
        self.function.ok_or_else(|| missing(self.name, self.need))
    }
}

#[cold]
fn missing(name: &'static str, need: Need) -> Box<Failure> {
    let since = if let Need::Optional(since) = need { since } else { None };
    Failure::missing_symbol(name, since)
}

/// Whether a library may lack a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A library without it is passed over.
    Required,
    /// Only the calls to it fail. It came with this version, if that is known.
    Optional(Option<Version>),
}

impl Need {
    /// What `#[since(major, minor)]` means.
    pub const fn since(major: u32, minor: u32) -> Self {
        Self::Optional(Some(Version { major, minor }))
    }

    /// What `#[optional]` means.
    pub const fn optional() -> Self {
        Self::Optional(None)
    }
}

/// An enumerator, or a macro that stands for a number.
#[derive(Clone, Copy, Debug)]
pub struct Constant {
    /// The name in the header.
    pub name: &'static str,
    /// The constant's value.
    pub value: i64,
}

impl Constant {
    /// Returns the name of the first of `constants` that has this value.
    pub fn name_of(constants: &[Self], value: i32) -> Option<&'static str> {
        constants.iter().find(|constant| constant.value == i64::from(value)).map(|found| found.name)
    }
}

/// A C struct.
#[derive(Clone, Copy, Debug)]
pub struct Struct {
    /// The name in the header.
    pub name: &'static str,
    /// The field's size.
    pub bytes: usize,
    /// The struct's alignment.
    pub align: usize,
    /// The struct's fields. One whose name starts with `_` stands for any that simt does not use.
    pub fields: &'static [Field],
}

/// A field of a C struct.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// The name in the header.
    pub name: &'static str,
    /// Where the field starts.
    pub offset: usize,
    /// The field's size.
    pub bytes: usize,
}

/// A C type, as far as a call depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// `void`, or whatever an untyped pointer points to.
    Void,
    /// An integer or an enum of this many bytes.
    Integer(usize),
    /// A floating-point number of this many bytes.
    Float(usize),
    /// A pointer that simt never follows: a handle, or a function.
    Opaque,
    /// An address on a device: a pointer, or an integer of that size.
    Address,
    /// A pointer to this.
    Pointer(&'static Shape),
    /// The struct of this name.
    Struct(&'static str),
}

/// A type that may appear in a declared function.
pub trait CType {
    /// The type's counterpart in C.
    const SHAPE: Shape;
}

macro_rules! c_types {
    ($($($type:ty),* => $shape:expr;)*) => {$($(
        impl CType for $type {
            const SHAPE: Shape = $shape;
        }
    )*)*};
}

c_types! {
    (), c_void => Shape::Void;
    i8, u8, i16, u16, i32, u32, i64, u64, usize => Shape::Integer(size_of::<Self>());
    f32, f64 => Shape::Float(size_of::<Self>());
    ContextHandle, StreamHandle, EventHandle, ModuleHandle, FunctionHandle => Shape::Opaque;
    RecordingHandle, NodeHandle, GraphHandle, Callback => Shape::Opaque;
    Address => Shape::Address;
}

impl<T: CType> CType for *const T {
    const SHAPE: Shape = Shape::Pointer(&T::SHAPE);
}

impl<T: CType> CType for *mut T {
    const SHAPE: Shape = Shape::Pointer(&T::SHAPE);
}

/// Declares a table of a library's functions.
///
/// A function returns `i32` unless it says otherwise, and is required unless it is marked
/// `#[since(major, minor)]` or `#[optional]`. The table has `load`, `FUNCTIONS`, and for each
/// function a [`Symbol`] and an unsafe method, which fails only if the library lacks the function.
///
/// ```
/// simt_loader::symbols! {
///     /// NVIDIA's driver.
///     struct Symbols;
///     fn cuInit(flags: u32);
///     #[since(12, 3)]
///     fn cuFuncGetName(name: *mut *const std::ffi::c_char, function: *mut std::ffi::c_void);
/// }
///
/// // SAFETY: a library of this name has these signatures.
/// let outcome = simt_loader::CUDA.find(|library| unsafe { Symbols::load(library) });
/// match outcome.found {
///     Ok(symbols) => println!("has names: {}", symbols.cuFuncGetName.function.is_some()),
///     Err(problem) => println!("{problem}"),
/// }
/// ```
#[macro_export]
macro_rules! symbols {
    (
        $(#[$doc:meta])* $vis:vis struct $table:ident;
        $(
            $(#[$need:ident $(($major:literal, $minor:literal))?])?
            fn $name:ident($($param:ident: $type:ty),* $(,)?) $(-> $returns:ty)?;
        )*
    ) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        $vis struct $table {$(
            $vis $name: $crate::Symbol<
                unsafe extern "C" fn($($type),*) -> $crate::symbols!(@returns $($returns)?)
            >,
        )*}

        #[allow(non_snake_case, clippy::too_many_arguments, clippy::missing_transmute_annotations)]
        impl $table {
            /// What the table assumes.
            $vis const FUNCTIONS: &[$crate::FunctionDecl] = &[$($crate::FunctionDecl {
                name: stringify!($name),
                params: &[$(<$type as $crate::CType>::SHAPE),*],
                returns: <$crate::symbols!(@returns $($returns)?) as $crate::CType>::SHAPE,
                need: $crate::symbols!(@need $($need $($major $minor)?)?),
            }),*];

            /// Looks every function up, or says which required ones are missing.
            ///
            /// # Safety
            ///
            /// The library's functions of these names have these signatures.
            $vis unsafe fn load(library: &$crate::Library) -> Result<Self, String> {
                library.require(Self::FUNCTIONS)?;
                Ok(Self {$(
                    $name: $crate::Symbol {
                        name: stringify!($name),
                        need: $crate::symbols!(@need $($need $($major $minor)?)?),
                        // SAFETY: the caller vouches for the signature, and null becomes `None`.
                        function: unsafe { ::std::mem::transmute(library.symbol(stringify!($name))) },
                    },
                )*})
            }

            $(
                #[inline]
                $vis unsafe fn $name(
                    &self,
                    $($param: $type),*
                ) -> ::simt_types::DriverResult<$crate::symbols!(@returns $($returns)?)> {
                    let function = self.$name.get()?;
                    // SAFETY: the caller keeps the C function's contract, and no library is ever
                    // unloaded.
                    Ok(unsafe { function($($param),*) })
                }
            )*
        }

        impl ::std::fmt::Debug for $table {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_struct(stringify!($table)).finish_non_exhaustive()
            }
        }
    };
    (@returns) => { i32 };
    (@returns $returns:ty) => { $returns };
    (@need) => { $crate::Need::Required };
    (@need $need:ident $($version:literal)*) => { $crate::Need::$need($($version),*) };
}

/// Declares constants under the header's names, and a list of them.
///
/// ```
/// simt_loader::constants! {
///     const FLAGS;
///     hipStreamNonBlocking: u32 = 1;
/// }
/// assert_eq!(FLAGS[0].value, i64::from(hipStreamNonBlocking));
/// ```
#[macro_export]
macro_rules! constants {
    ($(#[$doc:meta])* $vis:vis const $list:ident; $($name:ident: $type:ty = $value:expr;)*) => {
        $(
            #[allow(non_upper_case_globals)]
            $vis const $name: $type = $value;
        )*
        $(#[$doc])*
        $vis const $list: &[$crate::Constant] =
            &[$($crate::Constant { name: stringify!($name), value: $name as i64 }),*];
    };
}

/// Declares C structs under the header's names, and a list of them. Fields are numbers, pointers
/// and arrays of them, and `Default` gives zeroes.
///
/// ```
/// simt_loader::structs! {
///     const STRUCTS;
///     struct CUuuid { bytes: [u8; 16] }
/// }
/// assert_eq!(STRUCTS[0].bytes, CUuuid::default().bytes.len());
/// ```
#[macro_export]
macro_rules! structs {
    (
        $vis:vis const $list:ident;
        $($(#[$doc:meta])* struct $name:ident { $($field:ident: $type:ty),* $(,)? })*
    ) => {
        $(
            #[derive(Clone, Copy, Debug)]
            #[repr(C)]
            $(#[$doc])*
            #[allow(non_snake_case, non_camel_case_types)]
            $vis struct $name { $($vis $field: $type),* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: zero is a value of every number and raw pointer.
                    unsafe { ::std::mem::zeroed() }
                }
            }

            impl $crate::CType for $name {
                const SHAPE: $crate::Shape =
                    $crate::Shape::Struct(stringify!($name));
            }
        )*
        /// The layouts that simt assumes.
        $vis const $list: &[$crate::Struct] = &[$($crate::Struct {
            name: stringify!($name),
            bytes: size_of::<$name>(),
            align: align_of::<$name>(),
            fields: &[$($crate::Field {
                name: stringify!($field),
                offset: ::std::mem::offset_of!($name, $field),
                bytes: size_of::<$type>(),
            }),*],
        }),*];
    };
}
