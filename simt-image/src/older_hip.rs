//! Rewrites the copy of a code object that is loaded, where a HIP is older than its compiler. The
//! instructions stay as they are.

use simt_types::Version;

use super::Wanted;
use super::hsaco::processor_number;
use super::plain::FormatVersion;

/// `image` has been checked, has this version, and runs on the wanted device.
pub(super) fn adapt(image: &mut [u8], version: FormatVersion, wanted: &Wanted) {
    let is_before = |major, minor| wanted.driver < Version { major, minor };
    if version == FormatVersion::GenericCodeObject && is_before(6, 4) {
        name_processor(image, wanted);
    }
    if !matches!(version, FormatVersion::Ptx(_)) && is_before(6, 1) {
        hide_dynamic_lds_size(image);
    }
}

/// HIP refuses generic targets before 6.4. Version 6 adds nothing else to version 5, and the code
/// runs on the whole family, so the header can name version 5 and the device's own processor.
fn name_processor(image: &mut [u8], wanted: &Wanted) {
    const ABI_VERSION: usize = 8;
    const FLAGS: usize = 48;
    if let Some(number) = processor_number(&wanted.target) {
        (image[ABI_VERSION], image[FLAGS], image[FLAGS + 3]) = (3, number, 0);
    }
}

/// Before 6.1, HIP crashes at the launch of a kernel with this hidden argument. LLVM declares it
/// for each kernel with dynamic shared memory, and only its address sanitizer reads it. So it gets
/// a kind that HIP knows, which a longer form of MessagePack's string pads to the same length.
fn hide_dynamic_lds_size(image: &mut [u8]) {
    const UNKNOWN: &[u8; 36] = b"\xab.value_kind\xb7hidden_dynamic_lds_size";
    const KNOWN: &[u8; 36] = b"\xab.value_kind\xdb\0\0\0\x13hidden_group_size_z";
    let mut rest = image;
    while let Some(at) = rest.windows(UNKNOWN.len()).position(|bytes| bytes == UNKNOWN) {
        rest = &mut rest[at..];
        rest[..KNOWN.len()].copy_from_slice(KNOWN);
    }
}
