//! Which captured work may run side by side.

use simt::*;

use crate::fixture::{Fixture, SLOW, capturing_fixture};

type Add = Kernel<(u32, u32, u32, *const u32, *mut u32)>;

fn tracked_add(gpu: &Fixture) -> Add {
    unsafe { gpu.kernels.slow_add.clone().assume_tracked() }
}

/// Launches `dst = src + 1`, after a delay of `rounds`.
fn add(kernel: &Add, rounds: u32, src: GpuSlice<'_, u32>, dst: GpuSlice<'_, u32>) -> Result<()> {
    unsafe { kernel.launch(LaunchParams::new(1, 1), (1, rounds, 1, src, dst)) }
}

#[test]
fn work_branches_only_where_its_memory_is_known_and_apart() {
    let Some(gpu) = capturing_fixture() else { return };
    let (tracked, mut words) = (tracked_add(&gpu), gpu.words(&[0; 4]));
    // Each launch is by the words that it reads and writes.
    let branches = |kernel: &Add, launches: &[(usize, usize)]| {
        let launch = |&(a, b)| add(kernel, 0, words.slice(a..=a)?, words.slice(b..=b)?);
        gpu.capture(|_| launches.iter().try_for_each(launch)).unwrap().branches()
    };
    assert_eq!(branches(&tracked, &[(0, 1), (0, 2), (0, 3)]), 3, "reads do not conflict");
    assert_eq!(branches(&tracked, &[(0, 0), (1, 1), (0, 0), (1, 1)]), 2);
    assert_eq!(branches(&tracked, &[(0, 1), (1, 2)]), 1, "a read after a write");
    assert_eq!(branches(&tracked, &[(0, 1), (2, 0)]), 1, "a write after a read");
    assert_eq!(branches(&tracked, &[(0, 1), (2, 1)]), 1, "a write after a write");
    assert_eq!(branches(&gpu.kernels.slow_add, &[(0, 1), (2, 3)]), 1, "it may follow any pointer");

    let mut other = gpu.words(&[0]);
    let graph = gpu.capture(|stream| {
        stream.fill(words.slice_mut(..1)?, 1)?;
        stream.copy(&mut other, words.slice(1..2)?)
    });
    assert_eq!(graph.unwrap().branches(), 2);
}

#[test]
fn a_launch_through_raw_pointers_follows_every_branch_and_every_branch_follows_it() {
    let Some(gpu) = capturing_fixture() else { return };
    let (tracked, [a, b, c, d]) = (tracked_add(&gpu), [0; 4].map(|word| gpu.words(&[word])));
    let [from, to] = [&a, &c].map(|buffer| BufferUse::read(buffer).as_ptr().cast::<u32>());
    let graph = gpu.capture(|_| {
        add(&tracked, SLOW, a.as_slice(), a.as_slice())?;
        add(&tracked, 0, b.as_slice(), b.as_slice())?;
        unsafe { gpu.kernels.slow_add(LaunchParams::new(1, 1), 1, SLOW / 4, 10, from, to) }?;
        add(&tracked, 0, c.as_slice(), d.as_slice())
    });
    graph.unwrap().replay().unwrap();
    assert_eq!(d.to_vec().unwrap(), [12]);
}

#[test]
fn an_update_that_ties_two_branches_together_orders_them() {
    let Some(gpu) = capturing_fixture() else { return };
    let (tracked, [a, b, c]) = (tracked_add(&gpu), [10, 20, 0].map(|word| gpu.words(&[word])));
    let graph = gpu.capture(|stream| {
        add(&tracked, SLOW, a.as_slice(), a.as_slice())?;
        stream.label("second", || add(&tracked, 0, b.as_slice(), c.as_slice()))
    });
    let mut graph = graph.unwrap();
    graph.update("second", || add(&tracked, 0, a.as_slice(), c.as_slice())).unwrap();
    graph.replay().unwrap();
    assert_eq!(c.to_vec().unwrap(), [12]);
}

#[test]
fn a_long_graph_needs_no_more_stack_than_a_short_one() {
    let Some(fixture) = capturing_fixture() else { return };
    let (gpu, mut a) = (&fixture.gpu, fixture.words(&[0]));
    // A driver fills a word at a time, so each of these steps is 16 of its nodes.
    let (mut b, value) =
        (gpu.zeroed(1).unwrap(), |first| std::array::from_fn::<u32, 16, _>(|i| first + i as u32));
    let fill = |_: &GpuStream| a.fill(1).and((1..=320).try_for_each(|first| b.fill(value(first))));
    let replay = || gpu.capture(fill).unwrap().replay().unwrap();
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(384 << 10).spawn_scoped(scope, replay).unwrap();
    });
    assert_eq!((a.to_vec().unwrap()[0], b.to_vec().unwrap()[0]), (1, value(320)));
}
