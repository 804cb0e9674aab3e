//! Finds a kernel's twin among the bundles of the program under test.
//!
//! A [`Bundle`] already holds the host's build of each kernel, for the CPU back end. The program
//! does not export it, and must not change for a test, so the mock searches the program's static
//! data for values of that shape, as a conservative garbage collector would. Both are built by one
//! compiler from one `simt-abi`, so they agree on layouts.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::LazyLock;
use std::{ptr, slice};

use simt_abi::{Bundle, BundleImage, HostGlobal, HostKernel, host_kernel};

use crate::code_object::LoadedKernel;
use crate::fail;

const WORD: usize = size_of::<usize>();

static BUNDLES: LazyLock<Vec<&'static Bundle>> = LazyLock::new(|| Program::running().bundles());

/// The twin and its bundle's globals: from the bundle that the code object came from, or else the
/// program's only host kernel with that name and those parameter sizes.
pub(crate) fn find(kernel: &LoadedKernel) -> (&'static HostKernel, &'static [HostGlobal]) {
    let name = &kernel.info.name;
    let sizes = || kernel.info.params.iter().map(|param| param.size);
    let fits = |twin: &&HostKernel| {
        twin.name() == name && twin.params().iter().map(|param| param.size).eq(sizes())
    };
    let with_twin =
        |bundle: &&'static Bundle| Some((bundle.host_kernels().iter().find(fits)?, *bundle));
    let mut found: Vec<_> = BUNDLES.iter().filter_map(with_twin).collect();
    let is_origin =
        |bundle: &Bundle| bundle.images().iter().any(|image| image.bytes() == kernel.object.file);
    if let Some(origin) = found.iter().find(|(_, bundle)| is_origin(bundle)) {
        found = vec![*origin];
    }
    found.dedup_by_key(|(twin, _)| twin.entry() as usize);
    match found[..] {
        [(twin, bundle)] => (twin, bundle.host_globals()),
        [] => fail(format_args!(
            "unknown kernel `{name}`: none of the program's {} static bundles has a host kernel \
             of that name with parameters of {:?} bytes",
            BUNDLES.len(),
            sizes().collect::<Vec<_>>(),
        )),
        _ => fail(format_args!("`{name}` has different twins in {} bundles", found.len())),
    }
}

/// Where a struct keeps a slice, and what the slice's elements must look like.
struct SliceField {
    pointer_offset: usize,
    len_offset: usize,
    element: std::alloc::Layout,
    within: Vec<SliceField>,
}

impl SliceField {
    /// Learns from a sample whose slices all differ in length. The two words lie side by side.
    fn locate<S, T>(sample: &S, field: &[T], within: Vec<Self>) -> Self {
        let start = ptr::from_ref(sample) as usize;
        // SAFETY: the offsets are those of whole words in `sample`.
        let holds = |offset, value| unsafe { word(start + offset) } == value;
        let mut pairs =
            (WORD..size_of::<S>()).step_by(WORD).flat_map(|at| [(at - WORD, at), (at, at - WORD)]);
        let (pointer_offset, len_offset) = pairs
            .find(|&(at, len_at)| holds(at, field.as_ptr() as usize) && holds(len_at, field.len()))
            .unwrap_or_else(|| fail("a bundle no longer holds plain slices"));
        Self { pointer_offset, len_offset, element: std::alloc::Layout::new::<T>(), within }
    }

    /// The slices of a [`Bundle`].
    fn of_bundle() -> Vec<Self> {
        static IMAGES: [BundleImage; 1] = [BundleImage::new("gfx90a", b"code")];
        static KERNELS: [HostKernel; 2] = [host_kernel!("sample", |_, _: u8| ()); 2];
        // SAFETY: it has no bytes.
        static GLOBALS: [HostGlobal; 3] =
            [unsafe { HostGlobal::from_raw("sample", ptr::dangling_mut(), 0) }; 3];
        // SAFETY: it is never loaded.
        static BUNDLE: Bundle =
            unsafe { Bundle::new(&IMAGES, &KERNELS) }.with_host_globals(&GLOBALS);

        let (image, kernel, global) = (&IMAGES[0], &KERNELS[0], &GLOBALS[0]);
        let of_image = vec![
            Self::locate(image, image.target().as_bytes(), vec![]),
            Self::locate(image, image.bytes(), vec![]),
        ];
        let of_kernel = vec![
            Self::locate(kernel, kernel.name().as_bytes(), vec![]),
            Self::locate(kernel, kernel.params(), vec![]),
        ];
        let of_global = vec![Self::locate(global, global.name().as_bytes(), vec![])];
        vec![
            Self::locate(&BUNDLE, BUNDLE.host_kernels(), of_kernel),
            Self::locate(&BUNDLE, BUNDLE.images(), of_image),
            Self::locate(&BUNDLE, BUNDLE.host_globals(), of_global),
            Self::locate(&BUNDLE, BUNDLE.aliases(), vec![]),
        ]
    }
}

/// # Safety
///
/// `address` is aligned and readable.
unsafe fn word(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (address as *const usize).read_volatile() }
}

/// The initialised memory of the executable, with whether each part was ever writable. Whatever
/// holds a pointer was, for the loader to relocate it.
struct Program(Vec<(Range<usize>, bool)>);

impl Program {
    fn running() -> Self {
        unsafe extern "C" fn first(
            info: *mut libc::dl_phdr_info,
            _: usize,
            out: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes an object, and `out` is the `Program` below.
            let (info, program) = unsafe { (&*info, &mut *out.cast::<Program>()) };
            // SAFETY: that many headers lie there.
            let headers = unsafe { slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
            for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
                let start = (info.dlpi_addr + header.p_vaddr) as usize;
                let is_writable = header.p_flags & libc::PF_W != 0;
                program.0.push((start..start + header.p_filesz as usize, is_writable));
            }
            1
        }
        let mut program = Self(Vec::new());
        // SAFETY: `first` stops after the first object, which is the executable.
        unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut program).cast()) };
        program
    }

    fn bundles(&self) -> Vec<&'static Bundle> {
        let fields = SliceField::of_bundle();
        let data = self.0.iter().filter(|(_, is_writable)| *is_writable);
        let places = data.flat_map(|(range, _)| {
            (range.start.next_multiple_of(WORD)..=range.end - size_of::<Bundle>()).step_by(WORD)
        });
        let found = places.filter(|place| self.has_shape(*place, &fields));
        // SAFETY: every slice in it, and in their elements, lies in the program's static data.
        let found = found.map(|place| unsafe { &*(place as *const Bundle) });
        found.filter(|bundle| !bundle.host_kernels().is_empty()).collect()
    }

    /// Whether each of `fields` is a valid slice in the struct at `place`, which is in the program.
    fn has_shape(&self, place: usize, fields: &[SliceField]) -> bool {
        fields.iter().all(|SliceField { pointer_offset, len_offset, element, within }| {
            // SAFETY: both words lie in the struct.
            let (start, len) = unsafe { (word(place + pointer_offset), word(place + len_offset)) };
            let end = start.saturating_add(len.saturating_mul(element.size()));
            let holds_all =
                |(range, _): &(Range<usize>, _)| range.start <= start && end <= range.end;
            let mut elements = (start..end).step_by(element.size());
            start != 0
                && start.is_multiple_of(element.align())
                && (len == 0 || self.0.iter().any(holds_all))
                && (within.is_empty() || elements.all(|element| self.has_shape(element, within)))
        })
    }
}
