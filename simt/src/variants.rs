//! Declares the enums with a variant for each back end. Every payload wraps the same type of the
//! safe layer, so a method only has to unwrap it.

/// Declares an enum with `core()` and `into_core()` to unwrap it, `wrap()` to make one, and a
/// `From` for each payload.
macro_rules! variants {
    (
        $(#[$meta:meta])*
        pub enum $name:ident $(<$param:ident $(= $default:ty)?>)? ($core:ty) {
            $cuda:ident, $hip:ident, $cpu:ident
        }
    ) => {
        $(#[$meta])*
        #[non_exhaustive]
        pub enum $name $(<$param $(= $default)?>)? {
            /// On NVIDIA's driver.
            Cuda(simt_cuda::$cuda $(<$param>)?),
            /// On AMD's runtime.
            Hip(simt_hip::$hip $(<$param>)?),
            /// On the host.
            Cpu(simt_cpu::$cpu $(<$param>)?),
        }

        #[allow(dead_code, reason = "not every enum is unwrapped both ways")]
        impl $(<$param>)? $name $(<$param>)? {
            #[inline]
            pub(crate) fn core(&self) -> &$core {
                match self {
                    Self::Cuda(payload) => &payload.0,
                    Self::Hip(payload) => &payload.0,
                    Self::Cpu(payload) => &payload.0,
                }
            }

            pub(crate) fn into_core(self) -> $core {
                match self {
                    Self::Cuda(payload) => payload.0,
                    Self::Hip(payload) => payload.0,
                    Self::Cpu(payload) => payload.0,
                }
            }

            #[inline]
            pub(crate) fn wrap(api: $crate::ComputeApi, core: $core) -> Self {
                use $crate::ComputeApi::{Cuda, Hip};
                match api {
                    Cuda => Self::Cuda(simt_cuda::$cuda(core $(, variants!(@marker $param))?)),
                    Hip => Self::Hip(simt_hip::$hip(core $(, variants!(@marker $param))?)),
                    _ => Self::Cpu(simt_cpu::$cpu(core $(, variants!(@marker $param))?)),
                }
            }
        }

        variants!(@from $name, Cuda, simt_cuda::$cuda $(<$param>)? $(, $param)?);
        variants!(@from $name, Hip, simt_hip::$hip $(<$param>)? $(, $param)?);
        variants!(@from $name, Cpu, simt_cpu::$cpu $(<$param>)? $(, $param)?);

        impl $(<$param>)? std::fmt::Debug for $name $(<$param>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($name)).field(self.core()).finish()
            }
        }
    };
    (@marker $param:ident) => { std::marker::PhantomData };
    (@from $name:ident, $variant:ident, $payload:ty $(, $param:ident)?) => {
        impl $(<$param>)? From<$payload> for $name $(<$param>)? {
            fn from(payload: $payload) -> Self {
                Self::$variant(payload)
            }
        }
    };
}

pub(crate) use variants;
