//! What each release of a driver is asked to do with a graph. The mock aborts on a missing dependency.

use simt::{Gpu, GpuBuffer, GpuGraph, Kernel};

use crate::machine::*;
use crate::program::{IMAGES, Saxpy, add, assert_says, saxpy_on};

fn tracked_saxpy(gpu: &Gpu) -> Saxpy {
    // SAFETY: saxpy touches only its arguments.
    unsafe { saxpy_on(gpu).unwrap().assume_tracked() }
}

fn ones<const N: usize>(gpu: &Gpu) -> [GpuBuffer<f32>; N] {
    [(); N].map(|()| gpu.buffer_from_slice(&[1.0; 4]).unwrap())
}

/// Captures `y += x` for each `y`, labelled with its index.
fn side_by_side(saxpy: &Saxpy, x: &GpuBuffer<f32>, ys: &mut [GpuBuffer<f32>]) -> GpuGraph {
    let graph = saxpy.gpu().capture(|stream| {
        let mut numbered = ys.iter_mut().enumerate();
        numbered.try_for_each(|(i, y)| stream.label(&i.to_string(), || add(saxpy, None, x, y)))
    });
    graph.unwrap()
}

#[test]
fn a_graph_branches_and_is_updated_in_place_as_far_as_the_driver_can_be_trusted() {
    // A version, the branches that it gets for 40 launches, and whether an update is in place.
    let cases = [
        (Cuda, "13.0", 32, true),
        (Hip, "6.3", 4, true),
        (Hip, "6.2", 1, false),
        (Hip, "7.2", 1, true),
    ];
    let machine = |(vendor, version, _, _)| Machine::with(vendor, &format!("version={version}"));
    check_cases(&cases, machine, |(vendor, _, branches, in_place)| {
        let gpu = vendor.open(0);
        let (saxpy, [x, mut z], mut ys) = (tracked_saxpy(&gpu), ones(&gpu), ones::<40>(&gpu));
        let mut graph = side_by_side(&saxpy, &x, &mut ys);
        assert_eq!(graph.branches(), branches);
        graph.update("7", || add(&saxpy, None, &x, &mut z)).unwrap();
        assert_eq!(vendor.calls("Instantiate"), if in_place { 1 } else { 2 });
        graph.replay().unwrap();
        // This ties two branches together.
        graph.update("9", || add(&saxpy, None, &ys[2], &mut z)).unwrap();
        graph.replay().unwrap();
        assert_eq!([&z, &ys[2], &ys[7]].map(|y| y.to_vec().unwrap()[0]), [6.0, 3.0, 1.0]);
    });
}

#[test]
fn a_dependency_that_an_update_adds_reaches_the_first_node_of_a_copy_of_rows() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (saxpy, [x, mut y, mut from, mut to]) = (tracked_saxpy(&gpu), ones(&gpu));
        let rows = simt::Copy2d { width: 1, height: 4, dst_pitch: 1, src_pitch: 1 };
        let graph = gpu.capture(|stream| {
            stream.label("add", || add(&saxpy, None, &x, &mut y))?;
            stream.copy_2d(&mut to, &from, rows)
        });
        let mut graph = graph.unwrap();
        graph.update("add", || add(&saxpy, None, &x, &mut from)).unwrap();
        graph.replay().unwrap();
        assert_eq!(to.to_vec().unwrap(), [2.0; 4]);
    });
}

#[test]
fn a_launch_starts_early_only_after_a_launch_and_where_its_image_and_the_driver_allow() {
    const EDGES: &str = "cuStreamUpdateCaptureDependencies_v2";
    let old: &[_] = &[EDGES, "cuStreamGetCaptureInfo_v3"];
    // An image, whether the caller asks for it, what the driver lacks, and the early starts.
    let cases: [(_, _, &[_], _); 4] = [
        ("sm_90", true, &[], 2),
        ("sm_90", false, &[], 0),
        ("compute_75", true, &[], 0),
        ("sm_90", true, old, 0),
    ];
    let machine = |(_, _, lacking, _)| Machine::bare().install(Cuda, "devices=sm_90", lacking);
    check_cases(&cases, machine, |(image, asks, _, early_starts)| {
        let gpu = Cuda.open(0);
        let image = IMAGES.iter().find(|(name, _)| *name == image).unwrap();
        let saxpy: Saxpy = Kernel::new(&gpu.find_module(90, &[*image]).unwrap(), "saxpy").unwrap();
        // SAFETY: the mock runs a graph's nodes one at a time.
        let saxpy = if asks { unsafe { saxpy.with_dependent_launch() } } else { saxpy };
        let [x, mut y] = ones(&gpu);
        let graph = gpu.capture(|stream| {
            stream.fill(&mut y, 5.0)?;
            (0..3).try_for_each(|_| add(&saxpy, None, &x, &mut y))
        });
        graph.unwrap().replay().unwrap();
        assert_eq!((Cuda.calls(EDGES), y.to_vec().unwrap()[0]), (early_starts, 8.0));
    });
}

#[test]
fn a_graph_whose_driver_failed_halfway_is_never_replayed() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (saxpy, [x, mut y, mut z]) = (tracked_saxpy(&gpu), ones(&gpu));
        let fail =
            |call: &str| vendor.apply(&format!("fail={}{call}:999", vendor.pick("cu", "hip")));

        let mut graph = side_by_side(&saxpy, &x, std::slice::from_mut(&mut y));
        fail("GraphExecKernelNodeSetParams");
        assert_says(graph.update("0", || add(&saxpy, None, &x, &mut z)).unwrap_err(), &["(999)"]);
        assert_says(graph.replay().unwrap_err(), &["update a graph", "(999)"]);

        let ignoring_the_failure = gpu.capture(|_| {
            add(&saxpy, None, &x, &mut y)?;
            fail("StreamUpdateCaptureDependencies");
            add(&saxpy, None, &x, &mut z).or(Ok(()))
        });
        assert_says(ignoring_the_failure.unwrap_err(), &["dependencies", "(999)"]);
    });
}
