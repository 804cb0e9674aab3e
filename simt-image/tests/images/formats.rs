//! What the readers find in compilers' output.

use std::alloc::Layout;
use std::collections::BTreeMap;

use simt_abi::{Dim3, ParamLayout};
use simt_image::{KernelInfo, checksum, first_difference, inspect};

use crate::{assert_refused, bundle, ccob, find, layout, patched, sample};

fn kernel(image: &[u8], name: &str) -> KernelInfo {
    inspect(image)
        .unwrap()
        .remove(0)
        .kernels
        .into_iter()
        .find(|kernel| kernel.name == name)
        .unwrap()
}

#[test]
fn layouts_are_those_that_the_drivers_report() {
    type Layouts = BTreeMap<String, Vec<[usize; 2]>>;
    let expected: BTreeMap<String, Layouts> =
        serde_json::from_slice(&sample("expected.json")).unwrap();
    assert_eq!(expected.len(), 13);
    for (file, expected) in expected {
        for image in inspect(&sample(&file)).unwrap() {
            let found = image.kernels.iter().map(|kernel| (kernel.name.clone(), layout(kernel)));
            assert_eq!(found.collect::<Layouts>(), expected, "{file}, {}", image.target);
            assert_eq!(image.kernels[1].name, "bounded");
            assert_eq!(image.kernels[1].max_threads_per_block, Some(128), "{file}");
        }
    }
}

#[test]
fn each_image_names_its_format_and_target() {
    for (file, expected) in [
        ("signatures.sm_75.ptx", "ptx compute_75"),
        ("signatures.sm_90.cubin", "cubin sm_90"),
        ("signatures.sm_90a.cubin", "cubin sm_90a"),
        ("signatures.sm_120.cubin", "cubin sm_120"),
        ("signatures.fatbin", "cubin sm_80, ptx compute_80, cubin sm_90"),
        (
            "corners.fatbin",
            "cubin sm_75, cubin sm_90a, cubin sm_100f, cubin sm_120a, ptx compute_80",
        ),
        ("corners.gfx90a.hsaco", "hsaco gfx90a:sramecc+:xnack+"),
        ("no_params.gfx11-generic.hsaco", "hsaco gfx11-generic"),
        ("signatures.bundle", "hsaco gfx942, hsaco gfx1100"),
        ("signatures.ccob", "hsaco gfx942, hsaco gfx1100"),
        ("signatures.v1.ccob", "hsaco gfx90a:xnack-, hsaco gfx1201"),
        ("signatures.v3.ccob", "hsaco gfx90a:xnack-, hsaco gfx1201"),
    ] {
        let images = inspect(&sample(file)).unwrap();
        let found: Vec<_> =
            images.iter().map(|one| format!("{} {}", one.format, one.target)).collect();
        assert_eq!(found.join(", "), expected, "{file}");
    }
}

#[test]
fn a_bundle_may_be_compressed_with_zlib() {
    let plain = sample("signatures.bundle");
    let (low, high) = plain.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % 65521;
        (low, (high + low) % 65521)
    });
    let len = u16::try_from(plain.len()).unwrap();
    let stored_block = [&[0x78, 1, 1][..], &len.to_le_bytes(), &(!len).to_le_bytes()].concat();
    let packed = [&stored_block, &plain, &(high << 16 | low).to_be_bytes()[..]].concat();
    assert_eq!(inspect(&ccob(0, plain.len(), &packed)).unwrap(), inspect(&plain).unwrap());
    let damaged = patched(&packed, 2000, b"x");
    assert_refused(inspect(&ccob(0, plain.len(), &damaged)), "zlib data does not unpack");
}

#[test]
fn a_bundle_may_hold_entries_for_other_tools() {
    let code = sample("signatures.gfx942.hsaco");
    let spirv = ("hip-spirv64-amd-amdhsa--amdgcnspirv", &b"\x03\x02\x23\x07"[..]);
    let images = inspect(&bundle(&[spirv, ("hip-amdgcn-amd-amdhsa-gfx942", &code)])).unwrap();
    assert_eq!(images, inspect(&code).unwrap());
    assert_refused(inspect(&bundle(&[spirv])), "holds no PTX, cubin or AMD code object");
}

#[test]
fn an_amd_target_comes_from_the_header_or_the_metadata() {
    let image = sample("signatures.gfx1201.hsaco");
    let target = |image: &[u8]| inspect(image).map(|mut images| images.remove(0).target);
    let unnamed = patched(&image, find(&image, b"amdhsa.target"), b"x");
    assert_eq!(target(&unnamed).unwrap(), "gfx1201");
    let renamed = patched(&image, find(&image, b"gfx1201"), b"gfx1400");
    assert_eq!(target(&patched(&renamed, 48, &[0xee])).unwrap(), "gfx1400");
    assert_refused(target(&renamed), "its header says gfx1201 and its metadata says gfx1400");
    assert_refused(target(&patched(&unnamed, 48, &[0xee])), "processor 0xee");
}

#[test]
fn an_amd_kernel_requires_a_block_unless_its_sides_are_zero() {
    let image = sample("signatures.gfx942.hsaco");
    let required = |sides: [u8; 3]| {
        // This entry is as long as the one that it replaces.
        let entry = [&b"\xb4.reqd_workgroup_size\xdd\0\0\0\x03"[..], &sides].concat();
        let unused = find(&image, b"\xbb.private_segment_fixed_size");
        kernel(&patched(&image, unused, &entry), "no_params").required_block
    };
    assert_eq!([[4, 8, 2], [0; 3]].map(required), [Some(Dim3::new(4, 8, 2)), None]);
}

#[test]
fn large_alignments_and_long_lists_match_on_every_target() {
    let of = |size, align| Layout::from_size_align(size, align).unwrap();
    let (pointer, wide, half, byte) = (of(8, 8), of(64, 64), of(32, 32), of(1, 1));
    let mut images = inspect(&sample("corners.fatbin")).unwrap();
    let wide_offsets: Vec<_> =
        images.iter().map(|image| image.kernels[0].params[1].offset).collect();
    assert_eq!(wide_offsets, [32, 48, 64, 64, 64]);
    images.extend(inspect(&sample("corners.gfx90a.hsaco")).unwrap());
    for image in images {
        let [aligned, aligned_first, huge] = &image.kernels[..] else { panic!("{image:?}") };
        let differences = [
            first_difference(aligned, &ParamLayout::list([pointer, wide, byte, half, of(4, 4)])),
            first_difference(aligned_first, &ParamLayout::list([wide, pointer])),
            first_difference(huge, &ParamLayout::list([byte, of(4800, 4), pointer])),
            first_difference(
                aligned,
                &ParamLayout::list([pointer, of(64, 4), byte, half, of(4, 4)]),
            ),
            first_difference(aligned, &ParamLayout::list([pointer, wide, byte, half, pointer])),
        ];
        assert_eq!(differences, [None, None, None, Some(1), Some(4)], "{}", image.target);
    }
}

#[test]
fn the_first_difference_is_in_size_offset_or_count() {
    let padded = kernel(&sample("signatures.sm_90.cubin"), "padded");
    let changed = |index: usize, offset, size| {
        let mut given = padded.params.clone();
        given[index] = ParamLayout { offset, size };
        first_difference(&padded, &given)
    };
    assert_eq!(changed(1, 8, 8), None);
    assert_eq!(changed(1, 4, 8), Some(1));
    assert_eq!(changed(3, 20, 2), Some(3));
    assert_eq!(changed(5, usize::MAX, 8), Some(5));
    assert_eq!(first_difference(&padded, &padded.params[..4]), Some(4));
    assert_eq!(first_difference(&padded, &padded.params.repeat(2)), Some(6));
}

#[test]
fn the_checksum_is_xxh64_with_seed_zero() {
    assert_eq!([checksum(b""), checksum(b"abc")], [0xef46_db37_51d8_e999, 0x44bc_2cf5_ad77_0999]);
}
