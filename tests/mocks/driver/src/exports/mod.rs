//! The library's symbols. Each trusts its pointers as far as the vendor's function does.

#![allow(non_snake_case, clippy::too_many_arguments)]

/// Exports a body under each of its names, as `Cuda name, Hip name: (parameters) => |machine| body`.
macro_rules! exports {
    ($($($vendor:ident $name:ident),+: $params:tt => |$machine:tt| $body:expr;)*) => {
        $($(exports!(@one $vendor $name $params $machine $body);)+)*
    };
    (@one $vendor:ident $name:ident ($($param:ident: $type:ty),*) $machine:tt $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($param: $type),*) -> i32 {
            let vendor = $crate::call::Vendor::$vendor;
            if const { $crate::exports::is_launch(stringify!($name)) } && vendor.is_idle() {
                return 0;
            }
            // SAFETY: the caller keeps the contract of the vendor's function.
            #[allow(unused_unsafe)]
            vendor.call(stringify!($name), &mut |$machine| unsafe { $body })
        }
    };
}

mod control;
mod cuda;
mod graphs;
mod hip;
mod mapping;
mod profiler;
mod shared;

use crate::status::Status;

const fn is_launch(name: &str) -> bool {
    matches!(name.as_bytes(), b"cuLaunchKernel" | b"hipModuleLaunchKernel")
}

/// Writes a call's output.
unsafe fn put<T>(out: *mut T, value: T) -> Status {
    // SAFETY: the caller of the exported function vouches for `out`.
    unsafe { out.write(value) };
    Ok(())
}

/// Writes as much of a text as fits, and a NUL.
unsafe fn put_text(out: *mut u8, room: usize, text: &str) -> Status {
    let len = text.len().min(room - 1);
    // SAFETY: the caller of the exported function vouches for `out` and `room`.
    unsafe {
        out.copy_from(text.as_ptr(), len);
        put(out.add(len), 0)
    }
}

/// Whether an image is an ELF file for this machine.
unsafe fn is_elf(image: *const u8, machine: u16) -> bool {
    // SAFETY: every image has four bytes, and an ELF file has its header.
    unsafe {
        *image.cast::<[u8; 4]>() == *b"\x7fELF"
            && image.add(18).cast::<u16>().read_unaligned() == machine
    }
}
