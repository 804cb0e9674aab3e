//! Which device a machine offers, and what it says when it has none.

use std::thread;

use simt::{ComputeApi, Error, Gpu, PhysicalGpu, Target};

use crate::machine::*;
use crate::program::{IMAGES, assert_says, run_saxpy};

fn mixed(cuda: &str, hip: &str) -> Machine {
    Machine::with(Cuda, cuda).install(Hip, hip, &[])
}

#[test]
fn any_gives_discrete_before_integrated_and_then_cuda_before_hip() {
    let cases = [
        ("devices=", "devices=gfx942", "hip:0"),
        ("devices=sm_90", "devices=", "cuda:0"),
        ("devices=sm_80", "devices=gfx942", "cuda:0"),
        ("devices=sm_87/integrated,sm_90", "devices=", "cuda:1"),
        ("devices=", "devices=gfx1103/integrated,gfx1100", "hip:1"),
        ("devices=sm_87/integrated", "devices=gfx1100", "hip:0"),
        ("devices=sm_87/integrated", "devices=gfx1103/integrated", "cuda:0"),
        ("fail=cuInit:999", "devices=gfx942", "hip:0"),
        ("devices=sm_80,sm_90 fail=cuDeviceGetName:999", "devices=", "cuda:1"),
    ];
    check_cases(
        &cases,
        |(cuda, hip, _)| mixed(cuda, hip),
        |(_, _, expected)| {
            let best = PhysicalGpu::any().unwrap();
            assert_eq!(best.to_string(), expected);
            run_saxpy(&Gpu::new(best).unwrap());
        },
    );
}

#[test]
fn a_driver_without_a_card_says_so_and_what_to_check() {
    let cases = [
        (Cuda, "devices=", ["CUDA_ERROR_NO_DEVICE (100)", "nvidia-smi"]),
        (Cuda, "fail=cuInit:999", ["CUDA_ERROR_UNKNOWN (999)", "nvidia_uvm"]),
        (Cuda, "fail=cuInit:4242", ["an unknown status (4242)", "nvidia-smi"]),
        (Hip, "devices=", ["hipErrorNoDevice (100)", "/dev/kfd"]),
        (Hip, "devices= version=5.2", ["hipErrorInvalidDevice (101)", "/dev/kfd"]),
    ];
    check_cases(
        &cases,
        |(vendor, settings, _)| Machine::with(vendor, settings),
        |(vendor, _, parts)| {
            let report = PhysicalGpu::driver_report(vendor.api());
            assert_eq!(report.library, Some(here("lib").join(vendor.library_name())));
            assert_eq!(report.to_string().lines().count(), 1);
            assert_says(report, &parts);
            assert_eq!(PhysicalGpu::any_or_cpu().unwrap().api(), ComputeApi::Cpu);
        },
    );
}

#[test]
fn a_variable_that_hides_every_card_is_named_and_left_alone() {
    let variable = |vendor: Vendor| vendor.pick("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES");
    check_cases(
        &BOTH,
        |vendor| Machine::with(vendor, "").set(variable(vendor), "-1"),
        |vendor| {
            assert_eq!(PhysicalGpu::any(), None);
            let error = PhysicalGpu::count(vendor.api()).unwrap_err();
            assert_says(error, &[&format!("{} is \"-1\"", variable(vendor))]);
            assert_eq!(std::env::var(variable(vendor)).unwrap(), "-1");
        },
    );
}

#[test]
fn only_the_driver_interprets_a_visibility_variable() {
    let machine = |vendor| Machine::with(vendor, "").set("CUDA_VISIBLE_DEVICES", "7,GPU-f00,");
    check_cases(&BOTH, machine, |vendor| {
        assert_eq!(PhysicalGpu::count(vendor.api()).unwrap(), 1);
        assert_says(PhysicalGpu::driver_report(vendor.api()), &["CUDA_VISIBLE_DEVICES"]);
    });
}

#[test]
fn with_no_card_any_is_quietly_none_from_many_threads() {
    let machine = |drivers| if drivers { mixed("devices=", "devices=") } else { Machine::bare() };
    check_cases(&[false, true], machine, |drivers| {
        let start = std::sync::Barrier::new(16);
        let ask = || {
            start.wait();
            assert!((0..100).all(|_| PhysicalGpu::any().is_none()));
        };
        thread::scope(|scope| (0..16).for_each(|_| drop(scope.spawn(ask))));
        if drivers {
            assert_eq!(BOTH.map(|vendor| vendor.calls("Init")), [1, 1]);
        }
    });
}

#[test]
fn simt_device_is_obeyed_or_refused_but_never_overruled() {
    let cases = [
        (" HIP:1 ", Ok("hip:1")),
        ("hip", Ok("hip:0")),
        ("cpu", Ok("cpu:0")),
        ("", Ok("hip:0")),
        ("hip:2", Err("there is no device hip:2")),
        ("cuda", Err("CUDA_ERROR_NO_DEVICE")),
        ("vulkan", Err("cuda, hip or cpu")),
        ("hip:-1", Err("cuda, hip or cpu")),
    ];
    let machine = |(value, _)| mixed("devices=", Hip.two_cards()).set("SIMT_DEVICE", value);
    check_cases(&cases, machine, |(value, expected)| {
        assert_eq!(PhysicalGpu::any().map(|gpu| gpu.to_string()).as_deref(), expected.ok());
        if let Err(cause) = expected {
            assert_says(PhysicalGpu::any_or_cpu().unwrap_err(), &["SIMT_DEVICE", value, cause]);
        }
    });
}

#[test]
fn properties_are_the_drivers_own() {
    on_both(Vendor::two_cards, |vendor| {
        let card = PhysicalGpu::get(vendor.api(), 1).unwrap().properties().unwrap();
        assert_eq!(card.name, vendor.pick("Mock sm_90", "Mock gfx942"));
        assert_eq!((card.uuid, card.pci_id.as_deref()), (Some([2; 16]), Some("0000:3c:00.0")));
        assert_eq!((card.memory_bytes, card.integrated), (4 << 30, false));
        let numbers =
            (card.warp_size, card.multiprocessors, card.max_shared_bytes, card.cluster_launch);
        assert_eq!(numbers, vendor.pick((32, 132, 227 << 10, true), (64, 304, 64 << 10, false)));
        let version = PhysicalGpu::driver_report(vendor.api()).version.as_deref();
        assert_eq!(version, vendor.pick(Some("13.0"), Some("7.0")));
    });
}

#[test]
fn amd_targets_are_parsed_and_matched_by_amds_rules() {
    // A card, its capability, the image of `IMAGES` that it takes, and one more that it would.
    let cases = [
        ("gfx90a:sramecc+:xnack-", 90010, Some("gfx90a:xnack-"), "gfx90a:sramecc+"),
        ("gfx90a:sramecc+:xnack+", 90010, None, "gfx90a"),
        ("gfx942:sramecc+:xnack-", 90402, Some("gfx942"), "gfx9-4-generic"),
        ("gfx1151", 110501, None, "gfx11-generic"),
        ("gfx1410:newfeature+", 140100, None, "gfx1410"),
    ];
    let machine = |(card, _, _, _)| Machine::with(Hip, &format!("devices={card}"));
    check_cases(&cases, machine, |(card, capability, image, other)| {
        let gpu = Gpu::new(PhysicalGpu::any().unwrap()).unwrap();
        assert_eq!(gpu.physical().capability().unwrap(), capability);
        assert!(other.parse::<Target>().unwrap().runs_on(&gpu.properties().target));
        match gpu.find_module(capability, IMAGES) {
            Ok(module) => assert_eq!(Some(module.target()), image),
            Err(error @ Error::NoCompatibleKernel { .. }) if image.is_none() => {
                assert_says(error, &[card.split(':').next().unwrap(), "gfx1100"]);
            }
            Err(error) => panic!("{error}"),
        }
    });
}
