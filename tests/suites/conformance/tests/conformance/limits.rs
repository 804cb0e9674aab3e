//! Launch limits, and the launches that go up to them.

use simt::*;

use crate::fixture::{fixture, not_applicable, refused};

#[test]
fn a_launch_beyond_the_limits_is_refused_with_the_limit() {
    let gpu = fixture();
    let (limits, launch) = (gpu.properties(), |params| unsafe { gpu.kernels.nothing(params) });
    assert_eq!(
        launch(LaunchParams::new(1, (32, 32, 2))).unwrap_err().to_string(),
        format!(
            "cannot launch `nothing` on {}: a 32x32x2 block has 2048 threads and the limit is 1024; use a smaller block",
            gpu.gpu
        )
    );
    refused!(launch(LaunchParams::default()), InvalidLaunch, "no threads");
    refused!(launch(LaunchParams::new(1, (u32::MAX, u32::MAX, u32::MAX))), InvalidLaunch);
    refused!(
        launch(LaunchParams::new((1, limits.max_grid.y + 1), 1)),
        InvalidLaunch,
        limits.max_grid.y.to_string()
    );
    refused!(launch(LaunchParams::new(u32::MAX, 1)), InvalidLaunch, "along x");
    refused!(launch(LaunchParams::for_elements(usize::MAX)), InvalidLaunch, "along x");
    refused!(launch(LaunchParams::for_elements((1 << 40) + 256)), InvalidLaunch, "along x");
    let too_much = LaunchParams::new(1, 1).with_shared_mem(limits.max_shared_bytes + 1);
    refused!(launch(too_much), InvalidLaunch, limits.max_shared_bytes.to_string());
    launch(LaunchParams::new(1, 1024)).unwrap();
    gpu.sync().unwrap();
}

#[test]
fn a_grid_takes_any_usual_integer_and_refuses_one_that_does_not_fit() {
    let gpu = fixture();
    let (data, rows) = (gpu.words(&[0; 6]), 2_u32);
    let params = LaunchParams::new(data.len(), (data.len() / 2, rows, 1));
    assert_eq!((params.blocks, params.threads), ((6, 1, 1), (3, 2, 1)));
    let launch = |params| unsafe { gpu.kernels.nothing(params) };
    launch(params).unwrap();
    // A cast would make 1 of this.
    let wraps = (1_usize << 32) + 1;
    refused!(launch(LaunchParams::new(wraps, 1)), InvalidLaunch, "blocks along x");
    refused!(launch(LaunchParams::new((0, 1, wraps), 1)), InvalidLaunch, "blocks along z");
    refused!(launch(LaunchParams::new(1, (1, wraps))), InvalidLaunch, "threads along y");
    refused!(launch(LaunchParams::new(-1, 1)), InvalidLaunch, "is negative");
}

#[test]
fn a_kernels_own_bound_is_a_limit_too() {
    let gpu = fixture();
    let (bounded, mut out) = (gpu.kernel::<(*mut u32,)>("bounded"), gpu.words(&[0; 129]));
    assert_eq!(bounded.attributes().unwrap().max_threads_per_block, 128);
    refused!(
        unsafe { launch!(bounded, 1, 129, 0, None, &mut out) },
        InvalidLaunch,
        "this kernel's limit is 128"
    );
    unsafe { launch!(bounded, (0, 1, 1), 128, 0, None, &mut out) }.unwrap();
    assert_eq!(out.to_vec().unwrap(), [0; 129], "an empty grid does nothing");
    unsafe { launch!(bounded, 1, 128, 0, None, &mut out) }.unwrap();
    assert_eq!(out.to_vec().unwrap()[127..], [128, 0]);
}

#[test]
fn occupancy_chooses_a_block_that_can_run() {
    let gpu = fixture();
    let (bounded, limits) = (gpu.kernel::<(*mut u32,)>("bounded"), gpu.properties());
    let LaunchParams { blocks, threads, .. } = bounded.params_for_elements(1000).unwrap();
    assert!(threads.0 <= 128 && threads.0.is_multiple_of(limits.warp_size));
    assert_eq!(blocks.0, 1000u32.div_ceil(threads.0));
    let plain = bounded.occupancy(128, 0).unwrap();
    assert!((1..=plain).contains(&bounded.occupancy(128, limits.max_shared_bytes).unwrap()));
    assert_eq!(
        [bounded.occupancy(129, 0).unwrap(), bounded.occupancy(1, u32::MAX).unwrap()],
        [0, 0]
    );
}

#[test]
fn a_block_gets_all_the_shared_memory_with_no_further_call() {
    let gpu = fixture();
    let bytes = gpu.properties().max_shared_bytes;
    assert!(bytes > 48 << 10);
    let words: Vec<u32> = (0..bytes / 4).collect();
    let (reverse, mut data) = (gpu.kernel::<(u32, *mut u32)>("reverse"), gpu.words(&words));
    unsafe { launch!(reverse, 1, 64, bytes, None, bytes / 4, &mut data) }.unwrap();
    assert!(data.to_vec().unwrap().iter().eq(words.iter().rev()));
}

#[test]
fn cooperative_blocks_all_run_at_once() {
    let gpu = fixture();
    let rendezvous = gpu.kernel::<(*mut u32, *mut u32)>("rendezvous").cooperative();
    let fit = rendezvous.occupancy(1, 0).unwrap() * gpu.properties().multiprocessors;
    let (mut arrived, mut seen) = (gpu.words(&[0]), gpu.zeroed::<u32>(fit as usize + 1).unwrap());
    let mut launch =
        |blocks| unsafe { launch!(rendezvous, blocks, 1, 0, None, &mut arrived, &mut seen) };
    match launch(fit) {
        Err(error @ Error::Unsupported { .. }) if gpu.api() == ComputeApi::Hip => {
            return not_applicable(&error.to_string());
        }
        launched => launched.unwrap(),
    }
    refused!(launch(fit + 1), InvalidLaunch, format!("only {fit} fit"));
    assert_eq!(seen.slice(..fit as usize).unwrap().to_vec().unwrap(), vec![fit; fit as usize]);
}

#[test]
fn clusters_group_blocks_where_the_device_has_them() {
    let gpu = fixture();
    let (rank, mut out) =
        (gpu.kernel::<(*mut u32,)>("cluster_rank").in_clusters(4), gpu.words(&[9; 8]));
    let mut launch = |blocks| unsafe { launch!(rank, blocks, 1, 0, None, &mut out) };
    if !gpu.properties().cluster_launch {
        refused!(launch(8), Unsupported, "clusters");
        return not_applicable("the device has no clusters");
    }
    refused!(launch(6), InvalidLaunch, "whole 4x1x1 clusters");
    launch(8).unwrap();
    assert_eq!(out.to_vec().unwrap(), [0, 1, 2, 3, 0, 1, 2, 3]);
}
