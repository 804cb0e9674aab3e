//! Truncated, changed and oversized images: an error, and never a panic or a large allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use simt_image::{checksum, choose, first_difference, inspect, prepare};

use crate::{assert_refused, bundle, ccob, find, patched, sample, samples, wanted};

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Watching;

#[global_allocator]
static ALLOCATOR: Watching = Watching;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Runs `read`, which must never ask for more than 8 MiB at once.
#[track_caller]
fn frugally<T>(read: impl FnOnce() -> T) -> T {
    LARGEST_ALLOCATION.set(0);
    let result = read();
    assert!(LARGEST_ALLOCATION.get() <= 8 << 20, "{} bytes", LARGEST_ALLOCATION.get());
    result
}

fn sample_names(extensions: &[&str]) -> Vec<String> {
    let names = samples().read_dir().unwrap().map(|file| file.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.retain(|name| extensions.iter().any(|extension| name.ends_with(extension)));
    names.sort();
    assert!(names.len() >= extensions.len());
    names
}

fn number(image: &[u8], offset: usize) -> usize {
    u32::from_le_bytes(image[offset..][..4].try_into().unwrap()) as usize
}

#[test]
fn a_binary_image_cut_at_any_length_is_refused() {
    for name in sample_names(&["cubin", "fatbin", "hsaco", "bundle", "ccob"]) {
        let image = sample(&name);
        // With no size in its header, each length of this one has to be decompressed.
        let step = if name.ends_with("v1.ccob") { 37 } else { 1 };
        let magic_bytes = if name.ends_with("bundle") { 24 } else { 4 };
        for len in (0..image.len()).rev().step_by(step) {
            let cause = match len {
                0 => "it is empty",
                _ if len < magic_bytes => "it is not PTX, a cubin",
                _ => "truncated",
            };
            assert_refused(inspect(&image[..len]), cause);
        }
    }
}

#[test]
fn ptx_cut_at_any_length_is_refused_or_has_whole_kernels() {
    let text = sample("signatures.sm_100.ptx");
    let whole = inspect(&text).unwrap().remove(0).kernels;
    for len in 0..text.len() {
        let Ok(images) = inspect(&text[..len]) else { continue };
        let begun = text[..len].windows(8).filter(|window| window == b".visible").count();
        assert_eq!(images[0].kernels.len(), begun, "cut to {len} bytes");
        assert!(
            images[0].kernels.iter().all(|kernel| whole.contains(kernel)),
            "cut to {len} bytes"
        );
    }
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make this a longer or another run.
#[test]
fn changed_bytes_give_an_error_or_a_sane_layout() {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let extremes = [0, 1, 0x7f, 0xffff, 0x7fff_ffff, 0xffff_ffff, 1 << 63, u64::MAX - 7, u64::MAX];
    let value = prop_oneof![any::<u64>(), select(extremes.to_vec())];
    // Headers and tables are at the two ends of a file, so those get most of the changes.
    let change = (any::<Index>(), 0..3, select(vec![1, 1, 2, 4, 8]), value);
    for name in sample_names(&["ptx", "cubin", "fatbin", "hsaco", "bundle", "ccob"]) {
        let original = sample(&name);
        let target = inspect(&original).unwrap().remove(0).target.replace("compute", "sm");
        let wanted = wanted(&target, (13, 0));
        let test = |changes: Vec<(Index, i32, usize, u64)>| {
            let mut image = original.clone();
            for (index, region, width, value) in changes {
                let last = image.len() - width;
                let offset = match region {
                    0 => index.index(640),
                    1 => last - index.index(2500),
                    _ => index.index(last),
                };
                image = patched(&image, offset / width * width, &value.to_le_bytes()[..width]);
            }
            let images = frugally(|| inspect(&image));
            for kernel in images.iter().flatten().flat_map(|image| &image.kernels) {
                prop_assert!(kernel.params.is_sorted_by(|a, b| a.end() <= b.offset));
                prop_assert_eq!(first_difference(kernel, &kernel.params), None);
            }
            if let Err(error) = &images {
                prop_assert!(!error.to_string().contains(char::is_control), "{}", error);
            }
            // What is safe to load is always fit for an unsafe load.
            if let Some((_, Ok(chosen))) = choose(&wanted, &[(&target, &image)]).next() {
                prop_assert!(
                    chosen.kernels().is_some() && prepare(&wanted, chosen.bytes()).is_ok()
                );
            }
            Ok(())
        };
        let outcome = TestRunner::new(config.clone()).run(&vec(change.clone(), 1..4), test);
        outcome.unwrap_or_else(|failure| panic!("{name}: {failure}"));
    }
}

#[test]
fn every_offset_in_an_elf_header_is_checked() {
    const CUT: &str = "truncated or damaged";
    const FAR: &[u8] = &[0xff, 0xff, 0xff, 0x7f];
    for name in ["signatures.sm_90.cubin", "corners.gfx90a.hsaco"] {
        let image = sample(name);
        let sections = (0..usize::from(image[60])).map(|index| number(&image, 40) + 64 * index);
        let segments = (0..usize::from(image[56])).map(|index| number(&image, 32) + 56 * index);
        let mut fields =
            vec![(32, CUT), (40, CUT), (52, "wrong size"), (56, "wrong size"), (60, CUT)];
        fields.extend(segments.flat_map(|at| [(at + 8, CUT), (at + 32, CUT)]));
        for at in sections.skip(1) {
            let (kind, data) = (number(&image, at + 4), number(&image, at + 24));
            fields.extend([(at, "the name of section"), (at + 24, CUT), (at + 40, "it links to")]);
            fields.extend((kind != 8).then_some((at + 32, CUT)));
            let entries = (data..data + number(&image, at + 32)).step_by(24);
            let relocation = |at| [(at, "outside what it patches"), (at + 12, "names no symbol")];
            match kind {
                2 | 11 => fields.extend(entries.skip(1).map(|at| (at, "the name of symbol"))),
                4 => fields.extend(entries.flat_map(relocation)),
                7 => fields.extend([(data, "a note's owner needs"), (data + 4, "a note needs")]),
                _ => {}
            }
        }
        for (field, cause) in fields {
            assert_refused(inspect(&patched(&image, field, FAR)), cause);
        }
    }
}

#[test]
fn a_header_that_no_linker_writes_is_named() {
    let hsaco = sample("signatures.gfx942.hsaco");
    const DYNSYM: usize = 2;
    const RODATA: usize = 6;
    const SYMTAB: usize = 12;
    let section = |index: usize| number(&hsaco, 40) + 64 * index;
    let [data, code] = [1, 2].map(|index| number(&hsaco, 32) + 56 * index);
    for (offset, byte, cause) in [
        (4, 1, "not 64-bit little-endian"),
        (7, 0, "not built for the amdhsa system"),
        (16, 4, "ELF type 4 is not code"),
        (54, 55, "the program headers have the wrong size"),
        (58, 63, "the ELF headers have the wrong size"),
        (data + 40, 0, "segment 1 has an impossible address, size or alignment"),
        (data + 48, 3, "segment 1 has an impossible address, size or alignment"),
        (code + 4, 4, "points outside the code"),
        (code + 17, 0x10, "segment 2 overlaps the one before it"),
        (section(RODATA) + 48, 3, "section `.rodata` has an impossible address"),
        (section(SYMTAB) + 40, 1, "it has no string table"),
    ] {
        assert_refused(inspect(&patched(&hsaco, offset, &[byte])), cause);
    }
    // The symbols of a shared object would be out of place in any other type of file.
    let bare = [DYNSYM, SYMTAB]
        .iter()
        .fold(hsaco.clone(), |image, &table| patched(&image, section(table) + 4, &[1]));
    assert_refused(inspect(&patched(&bare, 16, &[1])), "it is not linked");
    assert_refused(inspect(&patched(&bare, 16, &[2])), "it is not a shared object");

    let fatbin = sample("signatures.fatbin");
    assert_refused(inspect(&patched(&fatbin, 6, &[15])), "its header is too short");
    assert_refused(inspect(&patched(&fatbin, 20, &[63])), "an entry's header is too short");
}

#[test]
fn damage_to_a_cubins_tables_is_named() {
    let cubin = sample("signatures.sm_90.cubin");
    const STRTAB: usize = 2;
    const SYMTAB: usize = 3;
    const BOUNDED_INFO: usize = 10;
    const RELOCATIONS: usize = 17;
    const SAXPY_CODE: usize = 23;
    let section = |index: usize| number(&cubin, 40) + 64 * index;
    let [strings, symbols, info] =
        [STRTAB, SYMTAB, BOUNDED_INFO].map(|at| number(&cubin, section(at) + 24));
    let last_nul = strings + number(&cubin, section(STRTAB) + 32) - 1;
    let only_param = info + find(&cubin[info..], &[0x04, 0x17, 0x0c, 0]);
    for (offset, bytes, cause) in [
        (48, &[0, 0][..], "its header names no architecture"),
        (section(BOUNDED_INFO) + 44, &[cubin[60]], "it belongs to a section that does not exist"),
        (section(RELOCATIONS) + 40, &[2], "it has no symbol table"),
        (section(SAXPY_CODE) + 4, &[8], "kernel `saxpy` has no code"),
        // This makes the kernel one byte longer than its section.
        (symbols + 19 * 24 + 16, &[1], "symbol `saxpy` lies outside its section"),
        (last_nul, b"x", "the name of symbol 0 is outside its table"),
        (only_param + 1, &[0x7f], "its parameters are described in an unknown way"),
    ] {
        assert_refused(inspect(&patched(&cubin, offset, bytes)), cause);
    }
}

#[test]
fn metadata_that_would_misplace_a_launchs_arguments_is_named() {
    let hsaco = sample("signatures.gfx942.hsaco");
    let first_size = find(&hsaco, b"\xa5.size") + 6;
    let its_room = first_size + find(&hsaco[first_size..], b".kernarg_segment_size");
    // This entry is as long as the one that it replaces.
    let huge_room = b"\xda\0\x15.kernarg_segment_size\xce\0\x10\0\x01";
    for (offset, bytes, cause) in [
        (first_size, &[5][..], "an argument overlaps the one before it"),
        (its_room, b"x", "the arguments of `saxpy` take"),
        (find(&hsaco, b"\xbb.private_segment_fixed_size"), huge_room, "claims 1048577 bytes"),
        (find(&hsaco, b".name"), b"x", "a kernel has no usable name"),
    ] {
        assert_refused(inspect(&patched(&hsaco, offset, bytes)), cause);
    }
}

#[test]
fn damage_behind_the_elf_headers_is_named() {
    let cubin = sample("signatures.sm_90.cubin");
    let param = find(&cubin, &[0x04, 0x17, 0x0c, 0]);
    for (offset, bytes, cause) in [
        (param, &[9][..], "has no valid format"),
        (param + 2, &[0xff, 0xff], "a record needs 65535 bytes"),
        (param + 8, &[7], "parameter 1 is missing or repeated"),
        (param + 10, &[0], "parameter 1 overlaps the one before it"),
        (param + 11, &[1], "its parameters take 266 bytes, and it claims 10"),
        (find(&cubin, &[0x04, 0x0a, 0x08, 0]) + 4, &[200], "names no symbol"),
        (find(&cubin, b".nv.info.saxpy"), b"x", "kernel `saxpy` has no .nv.info section"),
    ] {
        assert_refused(inspect(&patched(&cubin, offset, bytes)), cause);
    }

    let hsaco = sample("signatures.gfx942.hsaco");
    const RODATA: usize = 6;
    const COMMENT: usize = 11;
    const SYMTAB: usize = 12;
    let section = |index: usize| number(&hsaco, 40) + 64 * index;
    let [first_descriptor, symbols] = [RODATA, SYMTAB].map(|at| number(&hsaco, section(at) + 24));
    for (offset, bytes, cause) in [
        (find(&hsaco, b"AMDGPU"), &b"x"[..], "no metadata note"),
        (find(&hsaco, b"amdhsa.kernels") + 14, &[0xdd], "in the metadata"),
        (find(&hsaco, b".offset"), b"x", "an argument lacks its offset"),
        (find(&hsaco, b"saxpy.kd"), b"x", "kernel `saxpy` has no descriptor"),
        (first_descriptor + 19, &[1], "points outside the code"),
        (section(RODATA) + 25, &[0], "no segment loads it at its address"),
        // Damage of these kinds crashes AMD's loader.
        (find(&hsaco, b"\0.strtab") + 1, b"x", "its string table is not called .strtab"),
        (section(SYMTAB) + 4, &[1], "it has been stripped"),
        (section(SYMTAB) + 4, &[0], "only the first section may be of no type"),
        (section(COMMENT) + 25, &[0x28], "starts inside the table of section headers"),
        (symbols + 4, &[1], "its first symbol is not the null one"),
        (symbols + 16 * 24 + 6, &[0], "variable `__hip_cuid_a75606a81dc83816` is not defined"),
    ] {
        assert_refused(inspect(&patched(&hsaco, offset, bytes)), cause);
    }
}

#[test]
fn a_claimed_size_allocates_nothing() {
    let (lz4, zstd) = (sample("corners.fatbin"), sample("signatures.ccob").split_off(24));
    let lz4_claiming = |size: u64| patched(&lz4, 72, &size.to_le_bytes());
    for (image, cause) in [
        (lz4_claiming(u64::MAX), "at most 1 GiB"),
        (lz4_claiming(1 << 30), "cannot unpack to 1073741824"),
        (lz4_claiming(100), "does not unpack to 100 bytes"),
        (ccob(0, 1 << 30, &zstd), "cannot unpack to 1073741824"),
        (ccob(1, 1 << 26, &zstd), "does not unpack to 67108864 bytes"),
        (ccob(1, (1 << 30) + 1, &zstd), "at most 1 GiB"),
        (patched(&bundle(&[]), 24, &[0xff; 8]), "truncated"),
    ] {
        assert_refused(frugally(|| inspect(&image)), cause);
    }
}

#[test]
fn decompression_stops_at_the_claimed_size() {
    // A frame with a window of 1 GiB, whose blocks each repeat one byte 128 Ki times: 4 GiB in all.
    let bomb =
        [&[0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3][..], &[2, 0, 0x10, 0].repeat(1 << 15)].concat();
    assert_refused(frugally(|| inspect(&ccob(1, 1000, &bomb))), "does not unpack to 1000 bytes");
}

/// A zstd frame with a window of 1 MiB, of `start` and then zeros, up to `size` bytes.
fn zstd_padded(start: &[u8], size: usize) -> Vec<u8> {
    let header = |len: usize, kind: usize| (len << 3 | kind).to_le_bytes()[..3].to_vec();
    let mut frame =
        [&[0x28, 0xb5, 0x2f, 0xfd, 0, 10 << 3], &header(start.len(), 0)[..], start].concat();
    for at in (start.len()..size).step_by(1 << 17) {
        frame.extend(header((size - at).min(1 << 17), 2).into_iter().chain([0]));
    }
    [frame, header(0, 1)].concat()
}

/// The same as an LZ4 block.
fn lz4_padded(start: &[u8], size: usize) -> Vec<u8> {
    let count = |count: usize| [vec![255; count / 255], vec![(count % 255) as u8]].concat();
    let (literals, repeats) = (count(start.len() + 1 - 15), count(size - start.len() - 2 - 19));
    [&[0xff], &literals[..], start, &[0, 1, 0], &repeats, &[0x10, 0]].concat()
}

/// `image` with zeros after it, as the one entry of each kind of container that has about `size` bytes.
fn padded_containers(images: [&[u8]; 2], size: usize) -> [Vec<u8>; 3] {
    let fatbin = |flags: u64, packed: Vec<u8>| {
        let words = [0x10_0001_ba55_ed50, 64 + packed.len(), 2 | 64 << 32, packed.len()];
        let more = [packed.len(), 90 << 32, 0, flags as usize, 0, size];
        let header = words.into_iter().chain(more).flat_map(usize::to_le_bytes);
        Vec::from_iter(header.chain(packed))
    };
    let start = bundle(&[("hip-gfx942", images[1])]);
    let start = patched(&start, 40, &(size - 66).to_le_bytes());
    [
        fatbin(0x2000, lz4_padded(images[0], size)),
        fatbin(0x8000, zstd_padded(images[0], size)),
        ccob(1, size, &zstd_padded(&start, size)),
    ]
}

#[test]
fn unpacked_data_must_have_its_checksum_and_its_size() {
    let plain = sample("signatures.bundle");
    let frame = patched(&zstd_padded(&plain, plain.len()), 4, &[4]);
    let with =
        |sum: u32| inspect(&ccob(1, plain.len(), &[&frame, &sum.to_le_bytes()[..]].concat()));
    let sum = checksum(&plain) as u32;
    assert_eq!(with(sum).unwrap(), inspect(&plain).unwrap());
    assert_refused(with(sum ^ 1), "its zstd data does not unpack");

    let lz4 = sample("corners.fatbin");
    let longer = patched(&lz4, 72, &(number(&lz4, 72) + 1).to_le_bytes());
    assert_refused(inspect(&longer), "its LZ4 data does not unpack");
}

#[test]
fn what_does_not_begin_like_an_image_is_refused_before_the_rest_is_unpacked() {
    const SIZE: usize = 1020 << 20;
    for bomb in padded_containers([&[b'x'; 20]; 2], SIZE) {
        assert_refused(frugally(|| inspect(&bomb)), "it starts with `xxx");
    }
    let zeros = ccob(1, SIZE, &zstd_padded(&[], SIZE));
    assert!(zeros.len() < 32 << 10);
    assert_refused(frugally(|| inspect(&zeros)), "what it holds is not a bundle");
}

#[test]
fn a_compressed_image_is_held_once() {
    const SIZE: usize = 32 << 20;
    let images = [sample("signatures.sm_90.cubin"), sample("signatures.gfx942.hsaco")];
    let kernels = images.each_ref().map(|image| inspect(image).unwrap());
    let containers = padded_containers([&images[0], &images[1]], SIZE);
    for (container, expected) in containers.iter().zip([0, 0, 1]) {
        ALLOCATED.set(0);
        assert_eq!(inspect(container).unwrap(), kernels[expected]);
        assert!(ALLOCATED.get() < SIZE * 5 / 4, "{} bytes", ALLOCATED.get());
    }
}

#[test]
fn the_limit_on_decompression_is_for_a_whole_list() {
    let images = ["signatures.sm_90.cubin", "signatures.gfx942.hsaco"].map(sample);
    let [_, _, mut cut] = padded_containers([&images[0], &images[1]], 600 << 20);
    // A block of a kind that does not exist, just after the head.
    let second_run = find(&cut, &[2, 0, 0x10, 0]) + 4;
    cut[second_run] = 6;
    let (wanted, list) = (wanted("gfx942", (6, 3)), [("a", &cut[..]), ("b", &cut)]);
    let mut choice = choose(&wanted, &list);
    assert_refused(choice.next().unwrap().1, "does not unpack");
    assert_refused(choice.next().unwrap().1, "at most 1 GiB in all");
}

#[test]
fn tables_that_share_their_bytes_are_not_read_over_and_over() {
    let mut image = sample("signatures.gfx942.hsaco");
    let note_header = image[number(&image, 40) + 64..][..64].to_vec();
    image.extend(note_header.repeat(200));
    image[60] += 200;
    assert_refused(inspect(&image), "the ELF tables overlap");

    let code = sample("signatures.gfx942.hsaco");
    let twice = bundle(&[("a-gfx942", &code), ("b-gfx942", &[])]);
    let first_place = twice[32..48].to_vec();
    assert_refused(inspect(&patched(&twice, 64, &first_place)), "its entries overlap");
}

#[test]
fn metadata_that_simt_has_no_use_for_may_be_of_any_type() {
    let hsaco = sample("signatures.gfx942.hsaco");
    // Each of these starts a value of nine bytes, as long as the string that it replaces.
    let with = |value: &[u8]| inspect(&patched(&hsaco, find(&hsaco, b"\xa8OpenCL C"), value));
    for value in [
        &b"\xc4\x07"[..],
        b"\xc7\x06",
        b"\xcb",
        b"\xd3",
        b"\x92\xd6.....\xcc",
        b"\x82\xc0\xff\xd0.\xa3",
    ] {
        assert_eq!(with(value).unwrap(), inspect(&hsaco).unwrap(), "{value:x?}");
    }
    assert_refused(with(b"\xc1"), "it is not MessagePack");
    assert_refused(with(b"\xdd\xff"), "it ends too early");
    assert_refused(with(b"\xc9\xff"), "it ends too early");
}
