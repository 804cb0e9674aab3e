//! The names of targets, and which runs on which.

use simt_image::Target;
use simt_types::ComputeApi::{Cpu, Cuda, Hip};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

#[test]
fn names_parse_and_print_back() {
    for (name, api, capability) in [
        ("sm_90", Cuda, 90),
        ("sm_90a", Cuda, 90),
        ("sm_100f", Cuda, 100),
        ("compute_75", Cuda, 75),
        ("sm_250a", Cuda, 250),
        ("gfx90a:sramecc+:xnack-", Hip, 90010),
        ("gfx1151", Hip, 110501),
        ("gfx14b2:newer+", Hip, 141102),
        ("gfx1250-strict", Hip, 120500),
        ("gfx11-generic", Hip, 110000),
        ("gfx10-3-generic", Hip, 100300),
        ("cpu", Cpu, 0),
    ] {
        let parsed = target(name);
        assert_eq!(
            (&*parsed.to_string(), parsed.api(), parsed.capability()),
            (name, api, capability)
        );
    }
    assert_eq!(target(" GFX90A:xnack-:sramecc+\n"), target("gfx90a:sramecc+:xnack-"));
}

#[test]
fn other_text_is_refused_with_examples() {
    let names = "sm_ sm90 sm_9 sm_090 sm_+90 sm_90b sm_90af sm_99999 gfx gfx9 gfx90 gfx90g gfx9é \
                 gfxé00 gfx90a: gfx90a:xnack gfx90a:+ gfx90a:xnack+:xnack- gfx-generic cuda";
    for name in names.split(' ').chain([""]) {
        let error = name.parse::<Target>().expect_err(name).to_string();
        assert!(error.starts_with(&format!("{name:?} is not a target; targets look like sm_90")));
    }
}

#[test]
fn another_capability_keeps_the_vendor_and_features() {
    let with = |name, capability| {
        simt_image::with_capability(&target(name), capability).map(|new| new.to_string())
    };
    assert_eq!(with("sm_90", 75).unwrap(), "sm_75");
    assert_eq!(with("gfx942:sramecc+:xnack-", 90010).unwrap(), "gfx90a:sramecc+:xnack-");
    assert_eq!(with("cpu", 0).unwrap(), "cpu");
    for (name, capability) in [
        ("cpu", 90),
        ("sm_90", 0),
        ("sm_90", -90),
        ("sm_90", 90010),
        ("gfx942", 90),
        ("gfx942", 90016),
        ("gfx942", i32::MIN),
        ("gfx942", i32::MAX),
    ] {
        assert_eq!(with(name, capability), None, "{name} with {capability}");
    }
}

#[test]
fn code_runs_where_the_vendors_say() {
    for (code, runs_on, not_on) in [
        ("sm_86", "sm_86 sm_89", "sm_80 sm_90 gfx90a cpu"),
        ("compute_75", "sm_75 sm_90 sm_250", "sm_70 gfx90a"),
        ("sm_100a", "sm_100", "sm_103 sm_120"),
        ("compute_90a", "sm_90", "sm_89 sm_100"),
        ("sm_100f", "sm_100 sm_103", "sm_90 sm_110"),
        ("compute_120f", "sm_120 sm_121", "sm_103 sm_130"),
        ("gfx90a", "gfx90a gfx90a:sramecc+:xnack-", "gfx908 gfx942 sm_90"),
        ("gfx90a:xnack-", "gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack+ gfx90a"),
        ("gfx9-generic", "gfx900 gfx906:xnack- gfx90c", "gfx908 gfx90a gfx942"),
        ("gfx9-4-generic", "gfx942 gfx950", "gfx90a"),
        ("gfx10-3-generic", "gfx1030 gfx1036", "gfx1010"),
        ("gfx11-generic", "gfx1100 gfx1151 gfx1154", "gfx1170 gfx1200"),
        ("gfx12-generic", "gfx1201", "gfx1250"),
        ("gfx12-5-generic", "gfx1251", "gfx1201"),
        ("gfx1250-strict", "gfx1250-strict:sramecc+", "gfx1250"),
        ("gfx1250", "gfx1250", "gfx1250-strict"),
        ("gfx1400", "gfx1400:newer+", "gfx1401"),
    ] {
        for (devices, expected) in [(runs_on, true), (not_on, false)] {
            for device in devices.split(' ') {
                assert_eq!(target(code).runs_on(&target(device)), expected, "{code} on {device}");
            }
        }
    }
}
