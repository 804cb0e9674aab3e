//! Which image a device gets.

use simt_image::{ImageFormat, Wanted, choose, inspect, prepare};

use crate::{assert_refused, bundle, patched, sample, wanted};

const CUDA: (u32, u32) = (13, 0);
const ROCM: (u32, u32) = (6, 4);

type List = Vec<(&'static str, Vec<u8>)>;

fn ptx(version: &str, target: &str) -> Vec<u8> {
    format!(".version {version}\n.target {target}\n.address_size 64\n.entry k() {{ ret; }}").into()
}

/// A cubin whose header names this architecture.
fn cubin(sm: u8) -> Vec<u8> {
    patched(&sample("signatures.sm_80.cubin"), 49, &[sm])
}

/// What comes up, as `name=target` or `name: error`, and what does not. Checks that no other order
/// of the list gives another answer.
fn outcome(wanted: &Wanted, list: &List) -> (Vec<String>, Vec<String>) {
    let outcome_of = |list: &[(&str, &[u8])]| {
        let choice = choose(wanted, list);
        let unfit =
            choice.unfit().iter().map(|(name, reason)| format!("{name} {reason}")).collect();
        let chosen = choice.map(|(name, loadable)| match loadable {
            Ok(loadable) => (format!("{name}={}", loadable.target()), loadable.bytes().to_vec()),
            Err(error) => (format!("{name}: {error}"), Vec::new()),
        });
        (chosen.collect::<Vec<_>>(), unfit)
    };
    let mut list: Vec<_> = list.iter().map(|(name, bytes)| (*name, &bytes[..])).collect();
    let first = outcome_of(&list);
    for _ in 0..2 {
        list.reverse();
        for _ in 0..list.len() {
            list.rotate_left(1);
            assert!(outcome_of(&list) == first, "the order of the list mattered");
        }
    }
    (first.0.into_iter().map(|(line, _)| line).collect(), first.1)
}

fn chosen(device: &str, driver: (u32, u32), list: &List) -> String {
    outcome(&wanted(device, driver), list).0.join(" ")
}

#[test]
fn nvidia_gets_the_nearest_cubin_and_then_the_newest_ptx() {
    let list = vec![
        ("compute_75", ptx("6.3", "sm_75")),
        ("compute_86", ptx("7.1", "sm_86")),
        ("compute_90a", ptx("8.0", "sm_90a")),
        ("compute_100f", ptx("8.8", "sm_100f")),
        ("sm_80", cubin(80)),
        ("sm_86", cubin(86)),
        ("sm_90", cubin(90)),
        ("sm_90a", sample("signatures.sm_90a.cubin")),
        ("sm_100f", cubin(100)),
        ("gfx942", sample("signatures.gfx942.hsaco")),
    ];
    for (device, expected) in [
        ("sm_70", ""),
        ("sm_80", "sm_80 compute_75"),
        ("sm_89", "sm_86 sm_80 compute_86 compute_75"),
        ("sm_90", "sm_90a sm_90 compute_90a compute_86 compute_75"),
        ("sm_103", "sm_100f compute_100f compute_86 compute_75"),
        ("sm_120", "compute_86 compute_75"),
        ("cpu", ""),
    ] {
        let expected = expected.split_whitespace().map(|name| format!("{name}={name}"));
        assert_eq!(chosen(device, CUDA, &list), expected.collect::<Vec<_>>().join(" "));
    }
}

#[test]
fn amd_gets_pinned_features_then_the_processor_then_its_family() {
    let any_xnack = patched(&sample("signatures.gfx90a-noxnack.hsaco"), 49, &[0x5]);
    let list = vec![
        ("gfx90a", any_xnack),
        ("gfx90a:xnack-", sample("signatures.gfx90a-noxnack.hsaco")),
        ("gfx90a:xnack+:sramecc+", sample("corners.gfx90a.hsaco")),
        ("gfx1100", sample("signatures.gfx1100.hsaco")),
        ("gfx11-generic", sample("no_params.gfx11-generic.hsaco")),
    ];
    for (device, expected) in [
        ("gfx90a:sramecc+:xnack-", "gfx90a:xnack-=gfx90a:xnack- gfx90a=gfx90a"),
        ("gfx90a:sramecc+:xnack+", "gfx90a:xnack+:sramecc+=gfx90a:sramecc+:xnack+ gfx90a=gfx90a"),
        ("gfx90a:sramecc-:xnack+", "gfx90a=gfx90a"),
        ("gfx1100", "gfx1100=gfx1100 gfx11-generic=gfx11-generic"),
        ("gfx1151", "gfx11-generic=gfx11-generic"),
        ("gfx1400", ""),
    ] {
        assert_eq!(chosen(device, ROCM, &list), expected);
    }
}

#[test]
fn each_unfit_image_has_its_reason() {
    let list = vec![
        ("compute_100", ptx("8.6", "sm_100")),
        ("cpu", b"\x7fELF".to_vec()),
        ("gfx942", Vec::new()),
        ("kernels", sample("signatures.ccob")),
        ("sm_80", cubin(80)),
        ("sm_100a", cubin(100)),
    ];
    let expected = [
        "compute_100 needs capability 10.0 or later",
        "cpu is host code, which only a `Bundle` can carry",
        "gfx942 is for AMD GPUs",
        "kernels is for AMD GPUs",
        "sm_100a runs only on capability 10.0",
        "sm_80 runs only on capability 8.0 or a later 8.x",
    ];
    assert_eq!(
        outcome(&wanted("sm_90", (12, 4)), &list),
        (vec![], expected.map(String::from).into())
    );
    assert_eq!(chosen("cpu", (0, 0), &list), "");
}

#[test]
fn a_driver_gets_the_versions_that_it_knows_first() {
    for (version, too_old, enough) in [
        ("7.8", (11, 7), (11, 8)),
        ("8.5", (12, 4), (12, 5)),
        ("8.6", (12, 6), (12, 7)),
        ("8.8", (12, 8), (12, 9)),
        ("9.2", (13, 1), (13, 2)),
        ("10.1", (13, 9), (14, 0)),
    ] {
        let (old, new) = (ptx("6.3", "sm_75"), ptx(version, "sm_80"));
        let list = [("compute_75", &old[..]), ("compute_80", &new)];
        let order = |driver| -> Vec<_> {
            let wanted = wanted("sm_90", driver);
            choose(&wanted, &list)
                .map(|(name, image)| (name, image.unwrap().mismatch().map(String::from)))
                .collect()
        };
        let mismatch = format!(
            "compute_80 is PTX {version}, which needs a driver for CUDA {}.{}, and this one is for {}.{}; update the driver, or ship a cubin",
            enough.0, enough.1, too_old.0, too_old.1
        );
        assert_eq!(
            order(too_old),
            [("compute_75".into(), None), ("compute_80".into(), Some(mismatch))]
        );
        assert_eq!(order(enough), [("compute_80".into(), None), ("compute_75".into(), None)]);
    }
    let version_6 = patched(&sample("signatures.gfx1100.hsaco"), 8, &[4]);
    assert_eq!(
        outcome(&wanted("gfx1100", (6, 2)), &vec![("gfx1100", version_6)]).1,
        ["gfx1100 has code object version 6, which needs ROCm 6.3, and this is 6.2"]
    );
}

#[test]
fn a_generic_image_names_the_cards_processor_for_a_runtime_that_has_no_generic_targets() {
    let image = sample("no_params.gfx11-generic.hsaco");
    let loaded = |driver| prepare(&wanted("gfx1151", driver), &image).unwrap()[0].bytes().to_vec();
    assert_eq!(loaded((6, 4)), image);
    assert_eq!(loaded((6, 3)), patched(&patched(&image, 8, &[3]), 48, &[0x4a, 0, 0, 0]));
    assert_eq!(simt_image::inspect(&loaded((5, 3))).unwrap()[0].target, "gfx1151");
    assert_eq!(
        outcome(&wanted("gfx1151", (5, 2)), &vec![("gfx11-generic", image.clone())]).1,
        ["gfx11-generic is for a generic target, which needs ROCm 5.3, and this is 5.2"]
    );
}

#[test]
fn a_hidden_argument_that_crashes_an_older_runtime_is_renamed_for_it() {
    let path = "../../../../simt-cli/kernels/images/selftest.gfx1100.hsaco";
    let (image, kind) = (sample(path), b"hidden_dynamic_lds_size");
    let loaded = |driver| prepare(&wanted("gfx1100", driver), &image).unwrap()[0].bytes().to_vec();
    let has_kind = |image: &[u8]| image.windows(kind.len()).any(|bytes| bytes == kind);
    assert!(has_kind(&image) && loaded((6, 1)) == image && !has_kind(&loaded((6, 0))));
    let inspect = |image| simt_image::inspect(image).unwrap();
    assert_eq!(inspect(&loaded((6, 0))), inspect(&image));
}

#[test]
fn images_of_one_name_come_by_version_and_once_each() {
    let list = ["7.0", "8.8", "8.0", "9.2", "8.0"].map(|version| ptx(version, "sm_80"));
    let list = list.each_ref().map(|text| ("compute_80", &text[..]));
    let wanted = wanted("sm_90", CUDA);
    let versions = choose(&wanted, &list).map(|(_, image)| image.unwrap().bytes()[9..12].to_vec());
    assert_eq!(versions.collect::<Vec<_>>(), [b"8.8", b"8.0", b"7.0", b"9.2"]);

    let twins = vec![("sm_80", cubin(80)), ("sm_80", patched(&cubin(80), 15, &[1]))];
    assert_eq!(chosen("sm_80", CUDA, &twins), "sm_80=sm_80 sm_80=sm_80");
}

#[test]
fn ptx_containers_and_file_names_go_by_their_content() {
    let list = vec![
        ("sm_75", sample("signatures.sm_75.ptx")),
        ("sm_80", sample("signatures.fatbin")),
        ("kernels.cubin", sample("signatures.sm_90a.cubin")),
        ("hip", sample("signatures.v3.ccob")),
    ];
    assert_eq!(
        chosen("sm_90", CUDA, &list),
        "kernels.cubin=sm_90a sm_80=sm_90 sm_80=compute_80 sm_75=compute_75"
    );
    assert_eq!(chosen("gfx1201", ROCM, &list), "hip=gfx1201");
}

#[test]
fn a_bad_image_is_an_error_and_the_next_one_follows() {
    for (name, bytes, cause) in [
        ("sm_90", Vec::new(), "it is empty"),
        ("sm_90", cubin(90)[..1000].to_vec(), "truncated"),
        ("sm_90", cubin(80), "it is labelled sm_90, and holds code for sm_80"),
        ("sm_90", sample("signatures.gfx942.hsaco"), "holds code for gfx942"),
        ("sm_90", patched(&cubin(90), 18, &[62]), "it is host code"),
        ("sm_90", patched(&cubin(90), 8, &[9]), "unknown ABI version 9, so simt cannot check it"),
        ("compute_90", cubin(90), "it is labelled compute_90, and holds code for sm_90"),
        ("compute_89", ptx("8.0", "sm_89a"), "which runs only on capability 8.9"),
        (
            "compute_90",
            [&ptx("8.0", "sm_90"), &b".entry nvptx$device$init() {}"[..]].concat(),
            "constructor",
        ),
    ] {
        let list = vec![(name, bytes), ("compute_75", ptx("6.3", "sm_75"))];
        let (chosen, _) = outcome(&wanted("sm_90", CUDA), &list);
        assert!(
            chosen[0].starts_with(&format!("{name}: ")) && chosen[0].contains(cause),
            "{chosen:?}"
        );
        assert_eq!(chosen[1..], ["compute_75=compute_75"]);
    }
}

#[test]
fn only_an_unsafe_load_takes_a_constructor() {
    let (wanted, image) = (wanted("gfx1030", ROCM), sample("constructor.gfx1030.hsaco"));
    let refusal = choose(&wanted, &[("gfx1030", &image)]).next().unwrap().1;
    assert_refused(refusal, "loading must run no code");
    assert_eq!(prepare(&wanted, &image).unwrap()[0].bytes(), image);
}

#[test]
fn a_prepared_image_is_an_aligned_copy_with_a_nul_after_it() {
    for (device, file) in [
        ("sm_90", "signatures.sm_90.cubin"),
        ("gfx942", "signatures.gfx942.hsaco"),
        ("gfx1100", "signatures.gfx1100.hsaco"),
    ] {
        let image = sample(file);
        for shift in 0..8 {
            let shifted = [&vec![0; shift], &image[..]].concat();
            let loadable = prepare(&wanted(device, CUDA), &shifted[shift..]).unwrap().remove(0);
            assert_eq!(loadable.bytes(), image);
            assert_eq!(loadable.bytes().as_ptr().addr() % 8, 0);
            // SAFETY: `Loadable` promises this byte, and the test is of that promise.
            assert_eq!(unsafe { loadable.bytes().as_ptr().add(image.len()).read() }, 0);
            assert_eq!(loadable.kernels().unwrap(), inspect(&image).unwrap()[0].kernels);
            assert_eq!(loadable.mismatch(), None);
        }
    }
}

#[test]
fn a_container_is_prepared_as_the_plain_images_that_fit() {
    let images = prepare(&wanted("sm_90", CUDA), &sample("corners.fatbin")).unwrap();
    assert_eq!(
        images.iter().map(|image| image.target()).collect::<Vec<_>>(),
        ["sm_90a", "compute_80"]
    );
    let images = prepare(&wanted("gfx1201", ROCM), &sample("signatures.v1.ccob")).unwrap();
    assert_eq!(images[0].bytes(), sample("signatures.gfx1201.hsaco"));

    assert_refused(
        prepare(&wanted("gfx1030", ROCM), &sample("signatures.bundle")),
        "the device is gfx1030, and this offload bundle holds only gfx942 (runs only on gfx942), \
         gfx1100 (runs only on gfx1100)",
    );
    let mislabelled = bundle(&[("hipv4-amdgcn-amd-amdhsa--gfx1030", images[0].bytes())]);
    assert_refused(prepare(&wanted("gfx1030", ROCM), &mislabelled), "holds code for gfx1201");
}

#[test]
fn the_driver_judges_its_own_vendors_images_and_sees_no_others() {
    let new_ptx = prepare(&wanted("sm_90", (12, 4)), &ptx("9.2", "sm_75")).unwrap().remove(0);
    assert_eq!(
        new_ptx.mismatch().unwrap(),
        "compute_75 is PTX 9.2, which needs a driver for CUDA 13.2, and this one is for 12.4; \
         update the driver, or ship a cubin"
    );
    for (device, file, cause) in [
        ("gfx942", "signatures.sm_75.ptx", "is for NVIDIA GPUs"),
        ("gfx942", "signatures.fatbin", "is for NVIDIA GPUs"),
        ("sm_90", "signatures.gfx942.hsaco", "is for AMD GPUs"),
        ("cpu", "signatures.sm_90.cubin", "the device is cpu"),
    ] {
        assert_refused(prepare(&wanted(device, CUDA), &sample(file)), cause);
    }
}

#[test]
fn a_well_formed_image_of_an_unknown_version_is_prepared_unchecked() {
    let (fatbin, hsaco) = (sample("signatures.fatbin"), sample("signatures.gfx942.hsaco"));
    let new_type = b".version 9.9 .target sm_80 .entry k(.param .b256 x) {}".to_vec();
    for (device, image, format) in [
        ("sm_80", patched(&cubin(80), 8, &[9]), ImageFormat::Cubin),
        ("sm_80", patched(&fatbin, 4, &[2]), ImageFormat::Fatbin),
        ("sm_80", patched(&fatbin, 57, &[0x40]), ImageFormat::Fatbin),
        ("sm_80", new_type, ImageFormat::Ptx),
        ("gfx942", patched(&hsaco, 8, &[5]), ImageFormat::Hsaco),
    ] {
        let wanted = wanted(device, CUDA);
        let last = prepare(&wanted, &image).unwrap().pop().unwrap();
        assert_eq!((last.bytes(), last.format(), last.kernels()), (&image[..], format, None));
        assert_refused(inspect(&image), "so simt cannot check it");
        if format != ImageFormat::Ptx {
            assert_refused(prepare(&wanted, &image[..image.len() - 1]), "truncated");
        }
    }
}
