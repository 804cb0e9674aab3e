//! The checker finds each planted bug at its line, and nothing in kernels that are correct.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};

use simt::{
    BugKind, Bundle, Error, Gpu, GpuModule, HostKernel, Kernel, KernelBug, LaunchParams,
    PhysicalGpu, Result, Source, host_kernel,
};
use simt_test_support::{is_child, run, this_test};

use crate::support::LIMIT;

const BUGS: &str = include_str!("../../kernels/check/bugs.cu");
const CALLS: &str = include_str!("../../kernels/check/calls.cu");
const SOUND: &str = include_str!("../../kernels/check/sound.cu");

fn compile(gpu: &Gpu, name: &str, text: &str) -> Result<GpuModule> {
    gpu.compile(
        &Source::new(name, text).header("kernel.h", include_str!("../../kernels/check/kernel.h")),
    )
}

/// Launches a kernel as `kernel.h` says, and returns `out`.
fn launch(module: &GpuModule, name: &str) -> Result<Vec<i32>> {
    type Params = (*const i32, *mut i32, *mut i32, *mut i32, *mut i32, i32);
    let (gpu, kernel) = (module.gpu(), Kernel::<Params>::new(module, name)?);
    let input = gpu.buffer_from_slice(&Vec::from_iter(0..128))?;
    let (out, part) = (gpu.zeroed::<i32>(128)?, gpu.zeroed::<i32>(128)?);
    // SAFETY: the checker stops the kernel before any access that is wrong.
    unsafe {
        let fresh = gpu.uninit::<i32>(128)?;
        let freed = gpu.zeroed::<i32>(128)?.as_mut_ptr();
        let params = LaunchParams::new(2, 64).with_shared_mem(256);
        kernel.launch(params, (&input, &out, &fresh, part.slice(..100)?, freed, 100))?;
    }
    out.to_vec()
}

#[track_caller]
fn bug_of<T: std::fmt::Debug>(outcome: Result<T>, name: &str) -> KernelBug {
    match outcome {
        Err(Error::KernelBug(bug)) => *bug,
        other => panic!("{name} gave {other:?}"),
    }
}

fn planted(name: &str) -> KernelBug {
    planted_in("bugs.cu", BUGS, name)
}

fn planted_in(file: &str, text: &str, name: &str) -> KernelBug {
    let run = || launch(&compile(&Gpu::checked_cpu()?, file, text)?, name);
    bug_of(run(), name)
}

/// Returns each kernel's name, and the comments at the ends of its lines with their numbers.
fn kernels(text: &str) -> Vec<(&str, Vec<(u32, &str)>)> {
    let mut kernels = Vec::<(_, Vec<_>)>::new();
    for (number, line) in (1..).zip(text.lines()) {
        kernels.extend(
            line.strip_prefix("KERNEL(").map(|rest| (rest.trim_end_matches(") {"), vec![])),
        );
        if let Some(((_, comment), (_, marks))) = line.split_once("  // ").zip(kernels.last_mut()) {
            marks.extend(comment.split(", ").map(|mark| (number, mark)));
        }
    }
    kernels
}

/// Returns the kind of each bug in a file, once it has been found twice where it is marked.
fn find_marked(file: &str, text: &str) -> Vec<BugKind> {
    let mut kinds = Vec::new();
    for (name, mut marks) in kernels(text) {
        let bug = planted_in(file, text, name);
        println!("{bug}");
        let (kind, site) = (format!("{:?}", bug.kind), bug.site.as_ref().unwrap());
        let mut found = vec![(site.line, &*kind)];
        found.extend(bug.other_site.as_ref().map(|other| (other.line, "other")));
        found.sort_unstable();
        marks.sort_unstable();
        assert_eq!((found, &*site.file, &*bug.kernel), (marks, file, name), "{bug}");
        assert_eq!(planted_in(file, text, name), bug);
        kinds.push(bug.kind);
    }
    kinds
}

#[test]
fn each_planted_bug_is_found_at_its_line_on_every_run() {
    let kinds = find_marked("bugs.cu", BUGS);
    assert_eq!((kinds.len(), HashSet::<_>::from_iter(&kinds).len()), (44, 9));
}

#[test]
fn what_a_call_takes_and_returns_is_checked() {
    assert_eq!(find_marked("calls.cu", CALLS).len(), 10);
}

#[test]
fn a_number_must_be_written_whole() {
    let text = include_str!("../../kernels/check/numbers.cu");
    assert_eq!(find_marked("numbers.cu", text).len(), 4);
    let report = planted_in("numbers.cu", text, "flag_stored_as_a_bool").to_string();
    assert!(report.ends_with("(parameter 2), and nothing has written 3 of them"), "{report}");
}

/// Each value comes in each place of a word, so some equal what unwritten memory holds there.
#[test]
fn any_bytes_that_a_rust_kernel_wrote_count_as_written() -> Result<()> {
    static KERNELS: [HostKernel; 1] = [host_kernel!("write", |thread, bytes: *mut u8| {
        // SAFETY: the launch has a thread for each byte.
        unsafe { bytes.add(thread.global_x()).write((thread.global_x() / 16) as u8) }
    })];
    // SAFETY: there are no images for the host kernel to differ from.
    static BUNDLE: Bundle = unsafe { Bundle::new(&[], &KERNELS) };
    let gpu = Gpu::checked_cpu()?;
    let text = "__global__ void add(char* bytes) { bytes[blockIdx.x * 256 + threadIdx.x]++; }";
    // SAFETY: the first kernel writes each byte, and each thread has one.
    unsafe {
        let bytes = gpu.uninit::<u8>(16 * 256)?;
        for (module, name) in
            [(gpu.load(&BUNDLE)?, "write"), (compile(&gpu, "add.cu", text)?, "add")]
        {
            Kernel::<(*mut u8,)>::new(&module, name)?
                .launch(LaunchParams::new(16, 256), (&bytes,))?;
        }
        assert!(bytes.to_vec()?.into_iter().eq((0..16 * 256).map(|at| (at / 16 + 1) as u8)));
    }
    Ok(())
}

#[test]
fn a_report_names_the_threads_and_the_memory() {
    let bug = planted("stencil_left_edge");
    assert_eq!((bug.parameter, bug.offset), (Some(0), Some(-4)));
    assert_eq!(
        planted("guard_off_by_one").to_string(),
        "access out of bounds in kernel `guard_off_by_one`: at bugs.cu:9, thread (36, 0, 0) of block \
         (1, 0, 0) writes 4 bytes at offset 400 of `part` (parameter 3), which has 400 bytes"
    );
    assert_eq!(
        planted("no_barrier_after_load").to_string(),
        "data race in kernel `no_barrier_after_load`: at bugs.cu:100, thread (32, 0, 0) of block \
         (0, 0, 0) reads 4 bytes at offset 0 of the shared variable `tile`; at bugs.cu:99, thread \
         (0, 0, 0) of block (0, 0, 0) wrote there, and no `__syncthreads()` lies between"
    );
}

#[test]
fn correct_kernels_get_no_report() -> Result<()> {
    let module = compile(&Gpu::checked_cpu()?, "sound.cu", SOUND)?;
    for (name, _) in kernels(SOUND) {
        assert_eq!(launch(&module, name)?[0], 8128, "{name}");
    }
    Ok(())
}

#[test]
fn a_subscript_may_not_leave_its_view_for_the_next() -> Result<()> {
    let (text, mut overruns) = (include_str!("../../kernels/check/views.cu"), 0);
    for (name, rest) in
        text.lines().filter_map(|line| line.strip_prefix("KERNEL(")?.split_once(')'))
    {
        let gpu = Gpu::checked_cpu()?;
        let kernel =
            Kernel::<(*mut i32, *mut i32, i32)>::new(&compile(&gpu, "views.cu", text)?, name)?;
        let both = gpu.zeroed::<i32>(16)?;
        // SAFETY: the checker stops the kernel before any access that is wrong.
        unsafe { kernel.launch(LaunchParams::new(1, 1), (both.slice(..8)?, both.slice(8..)?, 8)) }?;
        let Some((_, expected)) = rest.split_once("  // ") else {
            gpu.sync()?;
            continue;
        };
        let bug = bug_of(gpu.sync(), name);
        let place = format!("{}, {}", bug.parameter.unwrap(), bug.offset.unwrap());
        assert_eq!((bug.kind, &*place), (BugKind::OutOfBounds, expected), "{bug}");
        overruns += 1;
    }
    assert_eq!(overruns, 4);
    Ok(())
}

#[test]
fn a_graph_is_checked_with_its_latest_arguments() -> Result<()> {
    let gpu = Gpu::checked_cpu()?;
    let module = gpu.load(&simt_test_cpp::checked::BUNDLE)?;
    let (fill, out) = (simt_test_cpp::checked::fill(&module)?, gpu.zeroed::<i32>(8)?);
    // SAFETY: the checker stops the kernel before any access that is wrong.
    let fill = |len| unsafe { fill.launch(LaunchParams::new(1, 8), (out.slice(..len)?,)) };
    let mut graph = gpu.capture(|stream| stream.label("fill", || fill(8)))?;
    graph.replay()?;
    assert_eq!(out.to_vec()?, [1; 8]);
    graph.update("fill", || fill(7))?;
    graph.replay()?;
    let bug = bug_of(gpu.sync(), "fill");
    assert_eq!((bug.kind, bug.offset, bug.site.unwrap().line), (BugKind::OutOfBounds, Some(28), 3));
    assert!(gpu.sync().unwrap_err().is_fault());
    Ok(())
}

/// Stores 7 through the pointer in `table`, once there is one.
const THROUGH_A_TABLE: &str = r#"extern "C" __global__ void store(int* volatile* table) {
    while (!*table) {}
    **table = 7;
}"#;

#[test]
fn a_graph_may_use_what_is_live_at_its_replay() -> Result<()> {
    let gpu = Gpu::checked_cpu()?;
    let store = Kernel::<(*mut u64,)>::new(&compile(&gpu, "table.cu", THROUGH_A_TABLE)?, "store")?;
    let mut table = gpu.zeroed::<u64>(1)?;
    // SAFETY: the table holds a live buffer's address, or else the checker stops the kernel.
    let graph = gpu.capture(|_| unsafe { store.launch(LaunchParams::new(1, 1), (&table,)) })?;
    let mut late = gpu.zeroed::<i32>(1)?;
    table.upload(&[late.as_mut_ptr() as u64])?;
    graph.replay()?;
    assert_eq!(late.to_vec()?, [7]);
    // A drop that follows a replay is in order, however late that replay runs.
    graph.replay()?;
    drop(late);
    gpu.sync()?;
    graph.replay()?;
    assert_eq!(bug_of(gpu.sync(), "store").kind, BugKind::UseAfterFree);
    Ok(())
}

#[test]
fn a_kernel_may_use_a_pointer_that_is_given_out_while_it_runs() -> Result<()> {
    let gpu = Gpu::checked_cpu()?;
    let store = Kernel::<(*mut u64,)>::new(&compile(&gpu, "table.cu", THROUGH_A_TABLE)?, "store")?;
    let (mut table, mut late) = (gpu.zeroed::<u64>(1)?, gpu.zeroed::<i32>(1)?);
    let slot = table.as_mut_ptr();
    gpu.sync()?;
    // SAFETY: the CPU's device memory is the host's, and the kernel waits for a live buffer's address.
    unsafe {
        store.launch(LaunchParams::new(1, 1), (slot,))?;
        AtomicU64::from_ptr(slot).store(late.as_mut_ptr() as u64, Ordering::Release);
    }
    assert_eq!(late.to_vec()?, [7]);
    Ok(())
}

#[test]
fn the_variable_checks_a_program_as_it_is() -> Result<()> {
    if !is_child() {
        run(this_test().env("SIMT_CHECK", "1").env_remove("SIMT_DEVICE"), LIMIT).success();
        return Ok(());
    }
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    // A bundle has the hooks only if the variable was set for its build too.
    if option_env!("SIMT_CHECK").is_none() {
        let error = gpu.load(&simt_test_cpp::bare::BUNDLE).unwrap_err();
        assert!(error.to_string().contains("build the program with SIMT_CHECK=1"), "{error}");
    }
    let outcome = launch(&compile(&gpu, "bugs.cu", BUGS)?, "sum_without_atomics");
    assert_eq!(bug_of(outcome, "sum_without_atomics").kind, BugKind::Race);
    Ok(())
}

#[test]
fn a_rust_kernel_is_caught_writing_where_it_must_not() -> Result<()> {
    static KERNELS: [HostKernel; 1] =
        [host_kernel!("poke", |_, a: *const u8, b: *mut u8, is_b: u32, at: i32| {
            // SAFETY: the launches stay within a buffer and its red zone.
            unsafe { (if is_b == 1 { b } else { a.cast_mut() }).offset(at as isize).write(0) }
        })];
    // SAFETY: there are no images for the host kernel to differ from.
    static BUNDLE: Bundle = unsafe { Bundle::new(&[], &KERNELS) };
    let poke = |is_b, at| {
        let gpu = Gpu::checked_cpu()?;
        let kernel = Kernel::<(*const u8, *mut u8, u32, i32)>::new(&gpu.load(&BUNDLE)?, "poke")?;
        let (a, b) = (gpu.buffer_from_slice(&[1; 8])?, gpu.buffer_from_slice(&[1; 8])?);
        // SAFETY: as above.
        unsafe { kernel.launch(LaunchParams::new(1, 1), (&a, b.slice(2..)?, is_b, at)) }?;
        gpu.sync()
    };
    poke(1, 5)?;
    for (index, at, kind) in
        [(1, 6, BugKind::OutOfBounds), (1, -1, BugKind::OutOfBounds), (0, 3, BugKind::WriteToConst)]
    {
        let bug = bug_of(poke(index, at), "poke");
        assert_eq!(
            (bug.kind, bug.parameter, bug.offset),
            (kind, Some(index as usize), Some(at as isize))
        );
    }
    Ok(())
}
