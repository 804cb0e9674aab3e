//! Old and minimal drivers, and the ways in which each vendor's calls are its own.

use simt::{Copy2d, Error, JitOptions, Kernel, LaunchParams};
use simt_core::driver::FailureKind;
use simt_loader::Need;

use crate::machine::*;
use crate::program::*;

fn optional_symbols(vendor: Vendor) -> Vec<&'static str> {
    let declared = vendor.pick(simt_cuda::DECLARATIONS, simt_hip::DECLARATIONS).functions;
    declared.iter().filter(|function| function.need != Need::Required).map(|f| f.name).collect()
}

/// Nor does the mock have a compiler or stream-ordered pools.
#[test]
fn a_driver_with_only_the_required_symbols_runs_ready_images() {
    let machine = |vendor| {
        let mut lacking = optional_symbols(vendor);
        lacking.retain(|&symbol| symbol != "hipGetDeviceProperties");
        Machine::bare().install(vendor, vendor.pick("version=12.0", "version=5.3"), &lacking)
    };
    let program = |vendor: Vendor| {
        let gpu = vendor.open(0);
        assert_eq!((gpu.properties().uuid, &gpu.properties().pci_id), (None, &None));
        run_saxpy(&gpu);
        assert!(matches!(gpu.stream(), Err(Error::Unsupported { .. })));
    };
    for (vendor, child) in run_cases(&BOTH, machine, program) {
        // Such a driver has no call to give a context back.
        assert_eq!(child.success().stderr, vendor.pick("mock cuda leaked: a context\n", ""));
    }
}

#[test]
fn a_missing_symbol_disables_one_feature_and_names_the_version_needed() {
    let cases = [
        (Cuda, "cuGraphInstantiateWithFlags", "11.4"),
        (Cuda, "cuLaunchCooperativeKernel", "9.0"),
        (Hip, "hipGraphInstantiateWithFlags", "4.5"),
        (Hip, "hipModuleLaunchCooperativeKernel", "5.5"),
    ];
    let machine = |(vendor, symbol, _)| Machine::bare().install(vendor, "", &[symbol]);
    check_cases(&cases, machine, |(vendor, symbol, version)| {
        let gpu = vendor.open(0);
        let (saxpy, x, mut y) =
            (saxpy_on(&gpu).unwrap(), gpu.zeroed(4).unwrap(), gpu.zeroed(4).unwrap());
        let captured = gpu.capture(|stream| add(&saxpy, Some(stream), &x, &mut y)).map(drop);
        let launched = add(&saxpy.cooperative(), None, &x, &mut y);
        let ((Err(error), Ok(())) | (Ok(()), Err(error))) = (captured, launched) else {
            panic!("exactly one feature must fail")
        };
        assert!(matches!(error, Error::Unsupported { .. }), "{error:?}");
        assert_says(error, &[symbol, &format!("version {version} or later")]);
        run_saxpy(&gpu);
    });
}

#[test]
fn a_launch_that_old_hip_would_leave_out_of_a_graph_is_refused() {
    // A version, whether the launch is cooperative, and the version needed to capture it.
    let cases = [
        ("5.4", false, Some("5.5")),
        ("5.5", false, None),
        ("6.3", true, Some("7.0")),
        ("7.0", true, None),
    ];
    let machine = |(version, _, _)| Machine::with(Hip, &format!("version={version}"));
    check_cases(&cases, machine, |(_, cooperative, needed)| {
        let gpu = Hip.open(0);
        let (saxpy, x, mut y) =
            (saxpy_on(&gpu).unwrap(), gpu.zeroed(4).unwrap(), gpu.zeroed(4).unwrap());
        let saxpy = if cooperative { saxpy.cooperative() } else { saxpy };
        match (gpu.capture(|stream| add(&saxpy, Some(stream), &x, &mut y)), needed) {
            (Ok(_), None) => {}
            (Err(error @ Error::Unsupported { .. }), Some(needed)) => {
                assert_says(error, &["capture of", needed])
            }
            other => panic!("{other:?}"),
        }
        add(&saxpy, Some(&gpu.stream().unwrap()), &x, &mut y).unwrap();
    });
}

#[test]
fn either_layout_of_hips_properties_gives_the_target() {
    let machine = |lacking| Machine::bare().install(Hip, "devices=gfx90a:xnack-", &[lacking]);
    check_cases(&["hipGetDeviceProperties", "hipGetDevicePropertiesR0600"], machine, |_| {
        assert_eq!(Hip.open(0).properties().target.to_string(), "gfx90a:xnack-");
    });
}

#[test]
fn constant_bytes_on_amd_are_the_read_only_variables() {
    // The first has a string of 12 bytes, and each has writable variables.
    let images: [(&[u8], u32); 2] = [
        (include_bytes!("../../../../stored/format-1/cpp/kernels/images/scale.gfx90a.hsaco"), 12),
        (include_bytes!("../../../../../simt-image/tests/images/samples/corners.gfx90a.hsaco"), 0),
    ];
    check_cases(
        &images,
        |_| Machine::with(Hip, "devices=gfx90a:sramecc+:xnack+"),
        |(image, bytes)| {
            let gpu = Hip.open(0);
            let module = gpu
                .find_module(gpu.properties().target.capability(), &[("gfx90a", image)])
                .unwrap();
            let kernel = Kernel::<simt::Untyped>::new(&module, &module.kernels()[0].name).unwrap();
            assert_eq!(kernel.attributes().unwrap().constant_bytes, bytes);
        },
    );
}

#[test]
fn ptx_newer_than_the_driver_gives_way_or_is_explained() {
    check_cases(
        &[Cuda],
        |vendor| Machine::with(vendor, "version=12.4"),
        |vendor| {
            let gpu = vendor.open(0);
            let text = String::from_utf8_lossy(PTX);
            let old = text.replace(".version 9.0", ".version 7.0");
            let new = text.replace(".target sm_75", ".target sm_90");
            let images = [("compute_90", new.as_bytes()), ("compute_75", old.as_bytes())];
            assert_eq!(gpu.find_module(90, &images).unwrap().target(), "compute_75");

            let error = gpu.find_module(90, &images[..1]).unwrap_err();
            let log = "Unsupported .version 9.0; current version is '8.4'";
            let advice = "is PTX 9.0, which needs a driver for CUDA 13.0, and this one is for 12.4; \
                          update the driver, or ship a cubin";
            // SAFETY: it has no constructors.
            let alone = unsafe { gpu.load_image(new.as_bytes(), &JitOptions::default()) };
            for error in [error, alone.unwrap_err()] {
                assert_says(error, &[advice, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION (222)", log]);
            }
        },
    );
}

#[test]
fn the_jit_log_reaches_the_error_whatever_the_options() {
    check_cases(
        &[Cuda],
        |vendor| Machine::with(vendor, ""),
        |vendor| {
            let ptx = String::from_utf8_lossy(PTX).replacen("ret;", "not_an_instruction;", 1);
            let mut options = JitOptions::default();
            (options.max_registers, options.line_info) = (Some(32), true);
            // SAFETY: it has no constructors.
            let error = unsafe { vendor.open(0).load_image(ptx.as_bytes(), &options) }.unwrap_err();
            assert_says(error, &["CUDA_ERROR_INVALID_PTX (218)", "Unknown instruction"]);
        },
    );
}

#[test]
fn an_image_that_the_driver_refuses_gives_way_to_the_next() {
    check_cases(
        &[Cuda],
        |vendor| Machine::with(vendor, "fail=cuModuleLoadDataEx:209"),
        |vendor| {
            assert_eq!(vendor.open(0).find_module(90, IMAGES).unwrap().target(), "compute_75");
        },
    );
}

/// The mock aborts if such a grid reaches it.
#[test]
fn a_grid_of_2_to_the_32_threads_is_refused_on_amd_alone() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let module = gpu.find_module(gpu.physical().capability().unwrap(), IMAGES).unwrap();
        let kernel = Kernel::<()>::new(&module, "no_params").unwrap();
        // SAFETY: the kernel does nothing.
        let launch = |blocks: u32| unsafe { kernel.launch(LaunchParams::new(blocks, 1024), ()) };
        launch((1 << 22) - 1).unwrap();
        match (vendor, launch(1 << 22)) {
            (Cuda, Ok(())) => {}
            (Hip, Err(error @ Error::InvalidLaunch { .. })) => assert_says(error, &["4294967295"]),
            other => panic!("{other:?}"),
        }
        assert_eq!(vendor.calls("LaunchKernel"), vendor.pick(2, 1));
    });
}

#[test]
fn status_719_from_a_launch_is_a_fault_on_cuda_alone() {
    on_both(
        |vendor| vendor.pick("fail=cuLaunchKernel:719", "fail=hipModuleLaunchKernel:719"),
        |vendor| {
            let gpu = vendor.open(0);
            let (x, mut y) = (gpu.zeroed(4).unwrap(), gpu.zeroed(4).unwrap());
            let error = add(&saxpy_on(&gpu).unwrap(), None, &x, &mut y).unwrap_err();
            assert_says(&error, &["(719)"]);
            assert_eq!(error.is_fault(), vendor == Cuda);
            assert_eq!(
                gpu.sync().map_err(|later| later.is_fault()),
                vendor.pick(Err(true), Ok(()))
            );
            assert_eq!(vendor.driver().failure("StreamSynchronize", 719).kind, FailureKind::Fault);
        },
    );
}

#[test]
fn hips_last_error_is_not_left_for_another_library() {
    check_cases(
        &[Hip],
        |vendor| Machine::with(vendor, ""),
        |vendor| {
            let gpu = vendor.open(0);
            // SAFETY: that is its type.
            let last_error: extern "C" fn() -> i32 = unsafe { vendor.function("hipGetLastError") };
            let (stream, mut buffer) = (gpu.stream().unwrap(), gpu.zeroed::<u8>(4).unwrap());
            stream.fill(&mut buffer, 1).unwrap();
            assert_eq!((stream.is_done().unwrap(), last_error()), (false, 0));
            vendor.apply("fail=hipStreamSynchronize:1");
            assert_says(stream.sync().unwrap_err(), &["hipStreamSynchronize", "(1)"]);
            assert_eq!(last_error(), 0);
        },
    );
}

#[test]
fn clusters_and_large_shared_memory_reach_the_driver_where_it_has_them() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (saxpy, x) = (saxpy_on(&gpu).unwrap(), gpu.buffer_from_slice(&[1.0; 512]).unwrap());
        let mut y = gpu.zeroed(512).unwrap();
        let params = LaunchParams::new(16, 32).with_shared_mem(60 << 10);
        // SAFETY: both buffers have 512 elements.
        let mut launch = |kernel: Saxpy| unsafe { kernel.launch(params, (512, 1.0, &x, &mut y)) };
        launch(saxpy.clone()).unwrap();
        assert_eq!(launch(saxpy.in_clusters(16)).is_ok(), vendor == Cuda);
        assert_eq!(vendor.calls("LaunchKernelEx"), vendor.pick(1, 0));
        assert_eq!(y.to_vec().unwrap(), [vendor.pick(2.0, 1.0); 512]);
    });
}

#[test]
fn strided_copies_keep_both_pitches() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (src, mut dst) = (gpu.pinned_from_slice(b"abcdef").unwrap(), gpu.zeroed(8).unwrap());
        let shape = Copy2d { width: 2, height: 2, dst_pitch: 4, src_pitch: 3 };
        gpu.stream().unwrap().copy_2d(&mut dst, &src, shape).unwrap();
        assert_eq!(dst.to_vec().unwrap(), b"ab\0\0de\0\0");
    });
}

#[test]
fn a_tensor_map_is_made_for_nvidia_alone_and_a_broken_rule_is_named() {
    use simt::{BufferUse, Error, Swizzle, TensorTiles};
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let matrix = gpu.zeroed::<f32>(100 * 48).unwrap();
        let start = BufferUse::read(&matrix).as_ptr().cast::<f32>();
        let good = TensorTiles {
            shape: [100, 45],
            strides: [48, 1],
            tile: [64, 32],
            swizzle: Swizzle::Bytes128,
        };
        match gpu.tensor_map(start, &good) {
            Err(Error::Unsupported { .. }) => assert_eq!(vendor, Hip),
            made => assert!(made.is_ok() && vendor == Cuda, "{made:?}"),
        }
        for (start, tiles, words) in [
            (start.wrapping_add(1), good, "its address is not a multiple of 16"),
            (start, TensorTiles { shape: [0, 45], ..good }, "an extent is 0"),
            (start, TensorTiles { strides: [45, 1], ..good }, "a stride is not a multiple of 16"),
            (start, TensorTiles { strides: [48, 4], ..good }, "its last stride is not 1"),
            (start, TensorTiles { tile: [257, 32], ..good }, "or over 256"),
            (start, TensorTiles { tile: [64, 6], ..good }, "rows are not a multiple of 16"),
            (start, TensorTiles { swizzle: Swizzle::Bytes64, ..good }, "longer than the swizzle"),
        ] {
            let error = gpu.tensor_map(start, &tiles).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    });
}
