//! Compares the heap with a model that only lists the state of each byte.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

const SPACE: usize = 96;

#[derive(Clone, Debug)]
enum Step {
    Add(Range<usize>, Backing),
    Fit(usize, Backing),
    Take(Range<usize>),
    Put(Index, bool),
    ReleaseOldest(usize),
    ReleaseOutgrown(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let backing = || prop_oneof![Just(Backing::Plain), Just(Backing::Mapped)];
    // Segments are multiples of four bytes, so that many touch.
    let segment = (0..SPACE / 4 - 3, 1..4_usize).prop_map(|(at, len)| 4 * at..4 * (at + len));
    prop_oneof![
        4 => (segment, backing()).prop_map(|(range, backing)| Step::Add(range, backing)),
        4 => (1..14_usize, backing()).prop_map(|(bytes, backing)| Step::Fit(bytes, backing)),
        1 => (0..SPACE - 8, 1..8_usize).prop_map(|(at, len)| Step::Take(at..at + len)),
        4 => any::<(Index, bool)>().prop_map(|(which, first)| Step::Put(which, first)),
        1 => (1..20_usize).prop_map(Step::ReleaseOldest),
        1 => (1..20_usize).prop_map(Step::ReleaseOutgrown),
    ]
}

#[derive(Clone)]
struct Byte {
    segment: Range<usize>,
    backing: Backing,
    is_idle: bool,
    owner: Option<usize>,
}

struct Model {
    bytes: Vec<Option<Byte>>,
    live: Vec<Range<usize>>,
}

impl Model {
    /// Returns each run, with its first byte.
    fn runs(&self) -> Vec<(Range<usize>, Byte)> {
        let mut runs: Vec<(Range<usize>, Byte)> = Vec::new();
        for (at, byte) in self.bytes.iter().enumerate() {
            let Some(byte) = byte.clone().filter(|byte| byte.is_idle) else { continue };
            let joins = |first: &Byte| {
                first.segment == byte.segment
                    || [first.backing, byte.backing] == [Backing::Mapped; 2]
            };
            match runs.last_mut() {
                Some((run, first)) if run.end == at && joins(first) => run.end += 1,
                _ => runs.push((at..at + 1, byte)),
            }
        }
        runs
    }

    fn idle_segments(&self) -> impl Iterator<Item = &Byte> {
        let all = self.bytes.iter().flatten();
        all.filter(|byte| self.bytes[byte.segment.clone()].iter().flatten().all(|b| b.is_idle))
    }

    /// Checks that the range is idle and has exactly these owners, and marks it as taken.
    fn take(&mut self, range: Range<usize>, owners: &[usize]) {
        let mut expected = BTreeSet::new();
        for byte in &mut self.bytes[range] {
            let byte = byte.as_mut().unwrap();
            assert!(std::mem::take(&mut byte.is_idle));
            expected.extend(byte.owner);
        }
        assert_eq!(BTreeSet::from_iter(owners.iter().copied()), expected);
    }

    fn release(&mut self, released: &Released<usize>) {
        let Released { backing, segments, owners } = released;
        self.take(segments.last().unwrap().start..segments[0].end, owners);
        for segment in segments {
            for byte in &mut self.bytes[segment.clone()] {
                let byte = byte.take().unwrap();
                assert_eq!((&byte.segment, &byte.backing), (segment, backing));
            }
        }
    }

    fn step(&mut self, heap: &mut Heap<usize>, step: Step, time: usize) {
        match step {
            Step::Add(segment, backing) => {
                if self.bytes[segment.clone()].iter().all(Option::is_none) {
                    heap.add(segment.clone(), backing);
                    let byte = Byte { segment, backing, is_idle: true, owner: None };
                    self.bytes[byte.segment.clone()].fill(Some(byte));
                }
            }
            Step::Fit(bytes, backing) => {
                let mut fits = self.runs();
                fits.retain(|(run, first)| {
                    let pins = backing == Backing::Plain && first.segment.len() > MAX_PARTS * bytes;
                    first.backing == backing && run.len() >= bytes && !pins
                });
                let start = heap.best_fit(bytes, backing);
                let chosen = start.map(|at| fits.iter().find(|fit| fit.0.start == at).unwrap());
                let rank = |(run, _): &(Range<usize>, Byte)| {
                    (backing == Backing::Mapped && self.bytes[run.end].is_none(), run.len())
                };
                assert_eq!(chosen.map(rank), fits.iter().map(rank).min());
                if let Some(start) = start {
                    self.step(heap, Step::Take(start..start + bytes), time);
                }
            }
            Step::Take(range) => {
                let holds = |run: &Range<usize>| run.start <= range.start && range.end <= run.end;
                let owners = heap.take(range.clone());
                assert_eq!(owners.is_some(), self.runs().iter().any(|run| holds(&run.0)));
                if let Some(owners) = owners {
                    self.take(range.clone(), &owners);
                    self.live.push(range);
                }
            }
            Step::Put(..) if self.live.is_empty() => {}
            Step::Put(which, goes_first) => {
                let range = self.live.swap_remove(which.index(self.live.len()));
                heap.put(range.clone(), time, goes_first);
                for byte in self.bytes[range].iter_mut().flatten() {
                    (byte.is_idle, byte.owner) = (true, Some(time));
                }
            }
            Step::ReleaseOldest(bytes) => match heap.release_oldest(bytes) {
                Some(released) => {
                    assert!(released.bytes() - released.segments.last().unwrap().len() < bytes);
                    self.release(&released);
                }
                None => assert_eq!(self.idle_segments().count(), 0),
            },
            Step::ReleaseOutgrown(bytes) => {
                let plain = self.idle_segments().filter(|byte| byte.backing == Backing::Plain);
                let lengths = plain.map(|byte| byte.segment.len());
                let largest = lengths.filter(|len| (bytes / MAX_PARTS..bytes).contains(len)).max();
                let released = heap.release_outgrown(bytes);
                assert_eq!(released.as_ref().map(Released::bytes), largest);
                released.inspect(|released| self.release(released));
            }
        }
    }
}

proptest! {
    #[test]
    fn the_heap_agrees_with_a_list_of_bytes(steps in vec(step(), 0..150)) {
        let mut heap = Heap::default();
        let mut model = Model { bytes: vec![None; SPACE], live: Vec::new() };
        for (time, step) in steps.into_iter().enumerate() {
            model.step(&mut heap, step, time);
            let runs = heap.runs.values().map(|run| run.start..run.end);
            prop_assert!(runs.eq(model.runs().into_iter().map(|run| run.0)));
        }
        for range in model.live {
            heap.put(range, 0, false);
        }
        while heap.release_oldest(usize::MAX).is_some() {}
        prop_assert_eq!([heap.segments.len(), heap.pieces.len(), heap.by_length.len()], [0; 3]);
    }
}

#[test]
fn what_has_been_idle_longest_goes_first() {
    let mut heap = Heap::default();
    for (range, goes_first) in [(8..12, false), (0..8, false), (20..21, true), (12..16, false)] {
        heap.add(range.clone(), Backing::Plain);
        heap.take(range.clone()).unwrap();
        heap.put(range, (), goes_first);
    }
    let order = std::iter::from_fn(|| Some(heap.release_oldest(1)?.segments[0].start));
    assert_eq!(Vec::from_iter(order), [20, 8, 0, 12]);
}
