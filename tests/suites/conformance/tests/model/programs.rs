//! The programs: a start that puts the tracker in one of its states, then threads that race.

use std::rc::Rc;

use crate::device::{Device, Failed, Stream, Use};
use crate::order::Access::{Initialize, Read, Write};
use crate::order::{Held, Record, Timeline, submit};
use crate::sync::Arc;
use Step::{CopyAndWait, FailedCopy, Host, Launch, Settle, StagedCopy, Sync};

/// One of the ways in which the safe layer calls the tracker. A number is that of a stream.
#[derive(Clone, Copy, Debug)]
enum Step {
    Launch(usize, &'static [Use]),
    /// An upload, which may block and still leaves work in the stream.
    StagedCopy(usize, &'static [Use]),
    /// An upload that fails with a part of it in the stream.
    FailedCopy(usize, &'static [Use]),
    /// A download.
    CopyAndWait(usize, &'static [Use]),
    /// The host touches pinned memory.
    Host(&'static [Use]),
    /// Waits for the uses so far, and keeps out no new ones.
    Settle(&'static [Use]),
    Sync(usize),
}

const READ: &[Use] = &[(0, Read)];
const WRITE: &[Use] = &[(0, Write)];
const IN_PLACE: &[Use] = &[(0, Read), (0, Write)];
const FORTH: &[Use] = &[(0, Read), (1, Write)];
const BACK: &[Use] = &[(1, Read), (0, Write)];
const BOTH: &[Use] = &[(0, Write), (1, Write)];

struct World {
    device: Rc<Device>,
    timelines: Vec<Arc<Timeline<Stream>>>,
    /// In one array, so that their lock order is the same in each run.
    records: [Record<Stream>; 2],
}

impl World {
    #[expect(clippy::arc_with_non_send_sync, reason = "loom's threads share one real thread")]
    fn new(streams: usize) -> Self {
        let device = Device::new(streams);
        let stream = |index| Arc::new(Timeline::new(Stream { device: Rc::clone(&device), index }));
        Self { timelines: (0..streams).map(stream).collect(), records: Default::default(), device }
    }

    fn run(&self, steps: &[Step]) {
        let tracked = |uses: &'static [Use]| uses.iter().map(|&(at, how)| (&self.records[at], how));
        let enqueue = |stream: usize, uses| {
            self.timelines[stream].raw_stream().enqueue(uses);
            Ok(())
        };
        for &step in steps {
            let result = match step {
                Launch(on, uses) => {
                    submit(&self.timelines[on], tracked(uses), || enqueue(on, uses))
                }
                StagedCopy(on, uses) => Held::new(tracked(uses))
                    .enqueue_blocking(&self.timelines[on], || enqueue(on, uses)),
                FailedCopy(on, uses) => Held::new(tracked(uses))
                    .enqueue_blocking(&self.timelines[on], || enqueue(on, uses).and(Err(Failed))),
                CopyAndWait(on, uses) => Held::new(tracked(uses))
                    .run_to_end(&self.timelines[on], || {
                        enqueue(on, uses).map(|()| self.timelines[on].raw_stream().sync())
                    }),
                Host(uses) => {
                    let held = Held::new(tracked(uses));
                    held.wait().map(|()| self.device.touch_from_host(uses))
                }
                Settle(uses) => Held::new(tracked(uses)).release_and_wait(),
                Sync(on) => {
                    let tail = self.timelines[on].tail();
                    self.timelines[on].raw_stream().sync();
                    self.timelines[on].set_finished(tail);
                    Ok(())
                }
            };
            assert_eq!(result.err(), matches!(step, FailedCopy(..)).then_some(Failed));
        }
    }
}

/// Runs `start`, then the threads in every interleaving with at most three preemptions (or as many
/// as `LOOM_MAX_PREEMPTIONS` says), then a read and a write on the last stream, which show whether
/// the records lost anything.
fn check(streams: usize, start: &[Step], threads: &[&[Step]]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.max_branches = 10_000;
    let start = start.to_vec();
    let threads: Vec<_> = threads.iter().map(|steps| steps.to_vec()).collect();
    model.check(move || {
        let world = Rc::new(World::new(streams));
        world.run(&start);
        let spawn = |steps: &Vec<Step>| {
            let (world, steps) = (Rc::clone(&world), steps.clone());
            loom::thread::spawn(move || world.run(&steps))
        };
        let others: Vec<_> = threads[1..].iter().map(spawn).collect();
        world.run(&threads[0]);
        others.into_iter().for_each(|thread| thread.join().unwrap());
        world.run(&[Launch(streams - 1, READ), Launch(streams - 1, BOTH)]);
        if let Some(race) = world.device.race() {
            panic!("{race}\n  after {start:?}\n  with the threads {threads:?}");
        }
    });
}

/// Every pair of steps, each on a thread of its own.
fn check_all_pairs(start: &[Step]) {
    const STEPS: &[Step] = &[
        Launch(0, READ),
        Launch(0, IN_PLACE),
        Launch(0, FORTH),
        Launch(1, READ),
        Launch(1, WRITE),
        Launch(1, BACK),
        StagedCopy(0, WRITE),
        CopyAndWait(0, READ),
        CopyAndWait(1, READ),
        Host(READ),
        Host(WRITE),
        Settle(WRITE),
        Sync(0),
    ];
    for (index, &first) in STEPS.iter().enumerate() {
        for &second in &STEPS[index..] {
            check(3, start, &[&[first], &[second]]);
        }
    }
}

#[test]
fn any_two_steps_on_a_new_allocation() {
    check_all_pairs(&[Launch(0, &[(0, Initialize)])]);
}

#[test]
fn any_two_steps_on_an_allocation_with_affinity() {
    check_all_pairs(&[Launch(0, BOTH), Launch(0, BOTH)]);
}

#[test]
fn any_two_steps_on_an_allocation_with_several_readers() {
    check_all_pairs(&[Launch(2, READ), Launch(0, READ), Launch(0, READ)]);
}

#[test]
fn any_two_steps_on_an_allocation_that_crosses_streams() {
    check_all_pairs(&[Launch(1, BOTH), Launch(0, WRITE)]);
}

#[test]
fn affinity_is_gained_and_lost_while_another_thread_works() {
    let cooling =
        [Launch(1, WRITE), Launch(0, WRITE), Launch(0, READ), Launch(0, READ), Launch(0, READ)];
    let settling = [Launch(0, READ), Launch(0, WRITE), Launch(0, READ)];
    for other in [
        [Launch(1, READ), Launch(1, WRITE)],
        [Sync(0), Host(READ)],
        [StagedCopy(0, WRITE), Sync(0)],
    ] {
        check(3, &cooling, &[&settling, &other]);
    }
}

#[test]
fn three_threads_on_two_allocations() {
    let threads = [&[Launch(0, FORTH)][..], &[Launch(1, BACK)], &[CopyAndWait(0, READ)]];
    check(3, &[Launch(0, BOTH)], &threads);
}

#[test]
fn reads_beside_the_affinity_race_with_every_other_use() {
    const READ_BOTH: &[Use] = &[(0, Read), (1, Read)];
    let start = [Launch(1, READ_BOTH), Launch(0, READ_BOTH), Launch(1, READ_BOTH)];
    for other in [Launch(0, BOTH), Launch(0, FORTH), Launch(1, BACK), Launch(2, READ), Host(BOTH)] {
        check(3, &start, &[&[Launch(1, READ_BOTH), Launch(1, READ_BOTH)], &[other]]);
    }
}

#[test]
fn only_finished_readers_are_forgotten_among_many() {
    let start: Vec<_> = (0..16).map(|stream| Launch(stream, READ)).collect();
    check(18, &start, &[&[Launch(16, READ)], &[Launch(2, READ)]]);
}

#[test]
fn an_event_is_recorded_anew_while_another_thread_waits_for_it() {
    // Each first write is followed by an event, until the stream has all that it may keep.
    let start =
        [vec![Launch(0, &[(0, Initialize)])], vec![Launch(0, &[(1, Initialize)]); 63]].concat();
    for waiter in [Launch(1, READ), Host(READ)] {
        check(3, &start, &[&[waiter], &[Launch(0, &[(1, Initialize)])]]);
    }
}

#[test]
fn an_upload_that_fails_is_still_waited_for() {
    check(3, &[], &[&[FailedCopy(0, WRITE)], &[Launch(1, READ)]]);
}

#[test]
fn a_write_is_fast_only_if_no_other_stream_or_host_wrote_since_the_last() {
    for (between, expected) in
        [(Launch(0, READ), true), (Launch(1, WRITE), false), (Host(WRITE), false)]
    {
        loom::model(move || {
            let world = World::new(2);
            world.run(&[Launch(0, WRITE), Launch(0, WRITE), between]);
            let (timeline, record) = (&world.timelines[0], &world.records[0]);
            let write = || {
                assert_eq!(record.was_fast_write(timeline.latest()), expected, "{between:?}");
                Ok(())
            };
            submit(timeline, [(record, Write)].into_iter(), write).unwrap();
        });
    }
}
