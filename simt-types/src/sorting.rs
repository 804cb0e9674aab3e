//! Sorting for everything but the hot paths.
//!
//! The standard library compiles its sort anew for each closure, and every copy lengthens every
//! user's first build. This one is compiled once, and costs an indirect call for each comparison.

use std::cmp::Ordering;

/// As [`slice::sort_by`], which keeps equal items in their order.
pub fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    for (from, to) in sorting_swaps(items.len(), &|a, b| compare(&items[a], &items[b])) {
        items.swap(from, to);
    }
}

/// As [`slice::sort_by_key`], which keeps equal items in their order.
pub fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    sort_by(items, |a, b| key(a).cmp(&key(b)));
}

fn sorting_swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let mut swaps = Vec::new();
    if (1..len).all(|at| compare(at - 1, at).is_le()) {
        return swaps;
    }
    // For each place, where the item that belongs there is.
    let mut sources = Vec::from_iter(0..len);
    merge_sort(&mut sources, &mut vec![0; len], compare);
    swaps.reserve(len);
    for start in 0..len {
        // Each swap fills one place, and hands the item from `start` on along the cycle.
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut sources[place], place);
            if source == start {
                break;
            }
            swaps.push((place, source));
            place = source;
        }
    }
    swaps
}

fn merge_sort(
    indices: &mut [usize],
    scratch: &mut [usize],
    compare: &dyn Fn(usize, usize) -> Ordering,
) {
    let (len, middle) = (indices.len(), indices.len() / 2);
    if len < 2 {
        return;
    }
    merge_sort(&mut indices[..middle], scratch, compare);
    merge_sort(&mut indices[middle..], scratch, compare);
    scratch[..len].copy_from_slice(indices);
    let (mut left, mut right) = (0, middle);
    for index in indices {
        let is_left =
            right == len || left < middle && compare(scratch[left], scratch[right]).is_le();
        let next = if is_left { &mut left } else { &mut right };
        *index = scratch[*next];
        *next += 1;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn sorts_as_the_standard_library_does(mut items: Vec<(u8, u32)>) {
            let mut expected = items.clone();
            expected.sort_by_key(|(key, _)| key % 8);
            super::sort_by_key(&mut items, |(key, _)| key % 8);
            prop_assert_eq!(items, expected);
        }
    }
}
