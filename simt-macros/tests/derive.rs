//! What the derive accepts, under the names that users reach it by.

#![forbid(unsafe_code)]

/// Stands for `simt` or `simt-kernel` under another name.
mod renamed {
    pub use simt_abi::KernelParam;
    pub use simt_macros::KernelParam;
}

fn size_as_param<T: simt_abi::KernelParam>() -> usize {
    size_of::<T>()
}

#[derive(Clone, Copy, renamed::KernelParam)]
#[repr(C)]
struct Padded {
    flag: bool,
    next: *const Self,
}

#[test]
fn a_qualified_derive_needs_no_import() {
    assert_eq!(size_as_param::<Padded>(), 16);
}

#[test]
fn generic_nested_and_transparent_structs_are_params() {
    use renamed::KernelParam;

    #[derive(Clone, Copy, KernelParam)]
    #[repr(C, align(16))]
    struct Row<T, const N: usize = 3>
    where
        T: Default,
    {
        cells: [T; N],
        padded: Padded,
    }

    #[derive(Clone, Copy, KernelParam)]
    #[repr(transparent)]
    struct Metres(f32);

    assert_eq!(size_as_param::<Row<u16>>(), 32);
    assert_eq!(size_as_param::<Metres>(), 4);
}
