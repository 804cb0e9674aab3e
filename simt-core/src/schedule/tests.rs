//! The schedule against a model that compares every pair of steps.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;

use super::*;

/// A step's extents, or `None` for a barrier.
type Work = Option<Vec<Extent>>;

fn extents(work: &Work) -> impl Iterator<Item = Extent> {
    work.iter().flatten().cloned()
}

fn conflict(a: &Work, b: &Work) -> bool {
    let clash = |(a, a_writes): &Extent, (b, b_writes): Extent| {
        (*a_writes || b_writes) && a.start.max(b.start) < a.end.min(b.end)
    };
    a.is_none() || b.is_none() || extents(a).any(|a| extents(b).any(|b| clash(&a, b)))
}

/// Returns the schedule, and the steps that each step waits for.
fn schedule(branches: usize, program: &[Work]) -> (Schedule, Vec<Vec<usize>>) {
    let mut schedule = Schedule::new(branches);
    let mut add = |work: &Work| {
        let place =
            if work.is_some() { schedule.place(extents(work)) } else { schedule.place_barrier() };
        let after = place.after.iter().map(|id| id.index as usize).collect();
        schedule.push(place, extents(work));
        after
    };
    let edges = program.iter().map(&mut add).collect();
    (schedule, edges)
}

/// Returns all the steps that each step follows.
fn ancestors(edges: &[Vec<usize>]) -> Vec<BTreeSet<usize>> {
    let mut all: Vec<BTreeSet<usize>> = Vec::new();
    for after in edges {
        all.push(after.iter().flat_map(|&step| all[step].iter().copied().chain([step])).collect());
    }
    all
}

/// Returns all the steps that each step must follow.
fn needed(program: &[Work]) -> Vec<BTreeSet<usize>> {
    let earlier = |step| (0..step).filter(|&e| conflict(&program[e], &program[step])).collect();
    ancestors(&Vec::from_iter((0..program.len()).map(earlier)))
}

fn keeps_order(edges: &[Vec<usize>], program: &[Work]) -> bool {
    needed(program).iter().zip(ancestors(edges)).all(|(needed, found)| needed.is_subset(&found))
}

/// Steps over `bytes` bytes, most of them with short extents.
fn programs(bytes: usize, steps: Range<usize>) -> impl Strategy<Value = Vec<Work>> {
    let extent = prop_oneof![
        20 => (0..bytes, 0..6_usize, any::<bool>()).prop_map(|(at, len, w)| (at..at + len, w)),
        1 => (0..bytes, prop::bool::weighted(0.2)).prop_map(|(end, writes)| (0..end, writes)),
    ];
    vec(weighted(0.98, vec(extent, 0..4)), steps)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..Default::default() })]

    #[test]
    fn with_enough_branches_a_step_follows_exactly_what_it_must(program in programs(50, 0..33)) {
        prop_assert_eq!(ancestors(&schedule(MAX_BRANCHES, &program).1), needed(&program));
    }

    #[test]
    fn with_few_branches_and_many_pieces_no_order_is_lost(
        branches in 1..6_usize,
        program in programs(600, 0..120),
    ) {
        let (schedule, edges) = schedule(branches, &program);
        prop_assert!(keeps_order(&edges, &program));
        for step in 0..program.len() {
            let dependents = edges.iter().filter(|after| after.contains(&step)).count();
            prop_assert!(dependents <= branches);
            let is_open = schedule.frontier().iter().any(|id| id.index as usize == step);
            prop_assert_eq!(is_open, dependents == 0);
        }
    }

    #[test]
    fn steps_that_get_other_extents_get_the_order_that_those_need(
        mut program in programs(300, 40..41),
        changes in vec((0..40_usize, programs(300, 1..2)), 0..12),
    ) {
        let (mut schedule, mut edges) = schedule(MAX_BRANCHES, &program);
        for (step, other) in changes {
            program[step] = program[step].take().map(|_| extents(&other[0]).collect());
            for linked in schedule.reorder(|step| extents(&program[step])) {
                prop_assert!(!edges[linked].contains(&(linked - 1)));
                edges[linked].push(linked - 1);
            }
            prop_assert!(keeps_order(&edges, &program));
        }
    }
}

#[test]
fn chains_that_share_only_what_they_read_get_a_branch_each_and_keep_it_when_they_move() {
    let chains = |base: usize| {
        let step = |step| Some(vec![(0..8, false), (base + step % 4..base + step % 4 + 1, true)]);
        Vec::from_iter((0..100_usize).map(step))
    };
    let (mut schedule, edges) = schedule(MAX_BRANCHES, &chains(8));
    assert_eq!(schedule.branches(), 4);
    assert!((4..100).all(|step| edges[step] == [step - 4]));
    let moved = chains(50);
    assert_eq!(schedule.reorder(|step| extents(&moved[step])), []);
}
