//! Declares the enums with a variant for each back end. Every payload wraps the same type of the
//! safe layer, so a method only has to unwrap it.

/// Declares an enum with `core()` and `into_core()` to unwrap it, `wrap()` to make one, and a
/// `From` for each payload.
macro_rules! variants {
    ($(#[$meta:meta])* pub enum $name:ident $(<$param:ident $(= $default:ty)?>)? ($core:ty);) => {
        $crate::back_ends::back_ends!(
            variants $name [$($param)?] [$(#[$meta])*] [$(<$param $(= $default)?>)?] $core;
        );
    };
    // The same, with the rows of the table of back ends. `$of` holds the type parameter, if any.
    (
        $name:ident $of:tt [$($meta:tt)*] [$($generics:tt)*] $core:ty;
        $($(#[$doc:meta])* $variant:ident in $krate:ident $row:tt)*
    ) => {
        $($meta)*
        #[non_exhaustive]
        pub enum $name $($generics)* {
            $($(#[$doc])* $variant($crate::variants::payload!($name $krate $row $of)),)*
        }

        variants!(@methods $name $of $core; $($variant $krate $row)*);
        $(variants!(@from $name $of $variant $crate::variants::payload!($name $krate $row $of));)*
    };
    (@methods $name:ident [$($param:ident)?] $core:ty; $($variant:ident $krate:ident $row:tt)*) => {
        #[allow(dead_code, reason = "not every enum is unwrapped both ways")]
        impl $(<$param>)? $name $(<$param>)? {
            #[inline]
            pub(crate) fn core(&self) -> &$core {
                match self {
                    $(Self::$variant(payload) => &payload.0,)*
                }
            }

            pub(crate) fn into_core(self) -> $core {
                match self {
                    $(Self::$variant(payload) => payload.0,)*
                }
            }

            #[inline]
            pub(crate) fn wrap(api: $crate::ComputeApi, core: $core) -> Self {
                match api {
                    $($crate::ComputeApi::$variant => {
                        Self::$variant(variants!(@wrap $name core $crate::variants::payload!($name $krate $row [])))
                    })*
                    _ => unreachable!("the table has every back end"),
                }
            }
        }

        impl $(<$param>)? std::fmt::Debug for $name $(<$param>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(self.core()).finish()
            }
        }
    };
    (@wrap GpuBuffer $core:ident $payload:expr) => { $payload($core, std::marker::PhantomData) };
    (@wrap Kernel $core:ident $payload:expr) => { $payload($core, std::marker::PhantomData) };
    (@wrap $name:ident $core:ident $payload:expr) => { $payload($core) };
    (@from $name:ident [$($param:ident)?] $variant:ident $payload:ty) => {
        impl $(<$param>)? From<$payload> for $name $(<$param>)? {
            fn from(payload: $payload) -> Self {
                Self::$variant(payload)
            }
        }
    };
}

/// Picks an enum's payload from a row of the table.
macro_rules! payload {
    (PhysicalGpu $krate:ident [$it:tt $($rest:tt)*] []) => { $krate::$it };
    (Gpu $krate:ident [$a:tt $it:tt $($rest:tt)*] []) => { $krate::$it };
    (ScopedGpu $krate:ident [$a:tt $b:tt $it:tt $($rest:tt)*] []) => { $krate::$it };
    (GpuBuffer $krate:ident [$a:tt $b:tt $c:tt $it:tt $($rest:tt)*] [$($of:tt)?]) => {
        $krate::$it $(<$of>)?
    };
    (GpuModule $krate:ident [$a:tt $b:tt $c:tt $d:tt $it:tt $($rest:tt)*] []) => { $krate::$it };
    (GpuStream $krate:ident [$a:tt $b:tt $c:tt $d:tt $e:tt $it:tt $($rest:tt)*] []) => { $krate::$it };
    (Kernel $krate:ident [$a:tt $b:tt $c:tt $d:tt $e:tt $f:tt $it:tt] [$($of:tt)?]) => {
        $krate::$it $(<$of>)?
    };
}

pub(crate) use {payload, variants};
