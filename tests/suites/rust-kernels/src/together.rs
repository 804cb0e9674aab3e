//! Kernels that try what warps and blocks do together, and each way to misuse it.

use simt_kernel::mma::{Element, Fragment, Left, Sums};
use simt_kernel::prelude::*;
use simt_kernel::{Owner, Writer};

/// A value with padding, a tag and a reference, so that most bits are none.
#[derive(Clone, Copy, Debug)]
pub struct Ranked(pub u8, pub Option<u32>, pub &'static str);

impl Ranked {
    /// Returns the value of a thread.
    pub fn of(rank: u32) -> Self {
        let name = ["one", "three", "seventeen"][rank as usize % 3];
        Self((rank * 37 % 251) as u8, (!rank.is_multiple_of(4)).then_some(rank), name)
    }

    /// Returns the greater of two.
    pub fn max(self, other: Self) -> Self {
        let key = |value: Self| (value.0, value.1, value.2.len());
        if key(other) > key(self) { other } else { self }
    }

    /// Returns a number that depends on every field.
    pub fn digest(self) -> u32 {
        let letters = self.2.bytes().map(u32::from).sum::<u32>();
        u32::from(self.0) + 256 * letters + 1_000_000 * self.1.map_or(0, |rank| rank + 1)
    }
}

/// Composes two maps `x * m + a`, which is associative and not commutative.
pub fn then((m, a): (u32, u32), (n, b): (u32, u32)) -> (u32, u32) {
    (m.wrapping_mul(n), a.wrapping_mul(n).wrapping_add(b))
}

/// Returns the map of a thread.
pub fn map_of(rank: u32) -> (u32, u32) {
    (2 * rank + 3, rank + 1)
}

/// What each call of a block gives a thread.
#[kernel(launch_bounds(1024))]
pub fn block_calls(mut block: ThreadBlock, source: usize, mut output: Out<[u32; 10]>) {
    let rank = thread_rank() as u32;
    let large = [1, 2, 3, 4, 5, 6, 7, 8, 9].map(|factor| factor * rank);
    output[global_index()] = [
        block.reduce(rank + block_idx().x, |a, b| a + b),
        block.reduce(Ranked::of(rank), Ranked::max).digest(),
        block.reduce(large, |a, b| core::array::from_fn(|i| a[i] + b[i])).iter().sum(),
        block.scan(map_of(rank), then).1,
        block.exclusive_scan(map_of(rank), (5, 7), then).1,
        block.broadcast(Ranked::of(rank), source).digest(),
        block.count(rank.is_multiple_of(3)) as u32,
        block.any(rank == 70).into(),
        block.all(rank != 70).into(),
        block.reduce(1.0 / (rank + 1) as f32, |a, b| a + b).to_bits(),
    ];
}

/// What each call of a warp gives where only the lanes in the block's mask are left.
#[kernel]
pub fn warp_calls(live: &[u64], mut output: Out<[u32; 4]>) {
    let lane = warp::lane();
    if live[block_idx().x as usize] >> lane & 1 == 0 {
        return;
    }
    output[global_index()] = [
        warp::scan(map_of(lane), then).1,
        warp::exclusive_scan(lane, 1000, |a, b| a + b),
        warp::reduce(Ranked::of(lane), Ranked::max).digest(),
        warp::shuffle(Ranked::of(lane), 5).digest(),
    ];
}

/// Adds to each element what tells its place, so that one that is visited twice or never shows.
#[kernel(instances(<ByWarp>, <ByBlock>, <ByGrid>))]
pub fn owned_parts<O: Owner>(
    mut rows: OutRows<u32, O>,
    tiles: OutTiles<u16, O, 5, 12>,
    mut values: OutValue<[u32; 2], O>,
) {
    for (index, mut row) in rows.iter_mut() {
        row.iter_mut().for_each(|(column, element)| *element += (1000 * index + column) as u32);
    }
    for tile in tiles.iter() {
        let place = |row, column| (100 * (tile.top() + row) + tile.left() + column) as u16;
        tile.fill(|row, column| tile.get(row, column).unwrap() + place(row, column));
    }
    values.set([values.index() as u32, global_index() as u32]);
}

/// Counts each index of `warp::stride`.
#[kernel]
pub fn warp_strides(visits: &[Atomic<u32>]) {
    warp::stride(visits.len()).for_each(|i| _ = visits[i].fetch_add(1));
}

/// All threads set the same few elements.
#[kernel]
pub fn collide(bytes: Scatter<u8>, pairs: Scatter<[u64; 2]>) {
    let own = global_index() as u64;
    bytes.set(global_index() % 3, own as u8);
    pairs.set(1, [own << 32 | own; 2]);
}

/// Adds each element's left neighbour to it `steps` times, between two shared arrays.
#[kernel]
pub fn ping_pong(
    mut block: ThreadBlock,
    steps: u32,
    mut output: OutRows<u32, ByBlock>,
    old: Phased<[[u32; 50]; 2]>,
    new: Phased<[[u32; 50]; 2]>,
) {
    let (mut old, mut new) = (old, new);
    block.write(&mut old, |old| old.row(0).set(0, 1));
    for _ in 0..steps {
        block.write(&mut new, |new| {
            for i in block_stride(100) {
                let old = old.as_flattened();
                new.row(i / 50).set(i % 50, old[i] + old[(i + 99) % 100]);
            }
        });
        core::mem::swap(&mut old, &mut new);
    }
    output.iter_mut().for_each(|(_, mut row)| row.fill(|i| old.as_flattened()[i]));
}

/// As [`ping_pong()`], with one barrier for each step. The two cases after the first are mistakes.
#[kernel]
pub fn double_buffered(
    mut block: ThreadBlock,
    case: u32,
    mut output: OutRows<u32, ByBlock>,
    even: Phased<[u32; 100]>,
    odd: Phased<[u32; 100]>,
    spare: Phased<[u32; 100]>,
) {
    let (mut now, mut next, mut spare) = (even, odd, spare);
    block.write((&mut now, &mut spare), |(now, _)| now.set(0, 1));
    for _ in 0..6 {
        let now = if case == 1 && thread_rank() >= 64 { &mut spare } else { &mut now };
        let add = |now: &Phased<[u32; 100]>, next: Writer<u32>| {
            next.fill(|i| now[i] + now[(i + 99) % 100]);
        };
        block.double_buffer(now, &mut next, add); // Double buffer 1.
    }
    let last = if case == 2 { &*next } else { &*now }; // Double buffer 2.
    output.iter_mut().for_each(|(_, mut row)| row.fill(|i| last[i]));
}

/// Each block reads what its shared memory starts with, and leaves ones for the next.
#[kernel]
pub fn fresh_memory(
    mut bytes: Phased<[u8]>,
    mut block: ThreadBlock,
    mut sums: OutValue<[u32; 2], ByBlock>,
) {
    block.write(&mut bytes, |_| ());
    sums.set([bytes.len() as u32, bytes.iter().copied().map(u32::from).sum()]);
    block.write(&mut bytes, |bytes| bytes.fill(|_| 1));
}

/// `c = a * b` through shared memory, in blocks of two warps.
#[kernel(instances(<f16>, <bf16>), launch_bounds(128, 4))]
pub fn tensor_matmul<T: Element>(
    mut block: ThreadBlock,
    a: InMatrix<T>,
    b: InMatrix<T>,
    c: OutTiles<f32, ByBlock, 32, 32>,
    mut left: Phased<[[T; 40]; 32]>,
    mut right: Phased<[[T; 40]; 32]>,
) {
    let top = 16 * warp::index();
    for tile in c.iter() {
        let mut sums = Sums::<1, 2>::zero();
        for k in (0..a.width()).step_by(32) {
            block.write((&mut left, &mut right), |(left, right)| {
                left.load(a, tile.top(), k..k + 32);
                right.load(b, k, tile.left()..tile.left() + 32);
            });
            for k in (0..32).step_by(16) {
                let rows = Fragment::from_rows(&left, top, k);
                sums.add_product(&rows, &Fragment::from_columns(&right, k, 0));
            }
        }
        sums.store(&tile, top, 0);
    }
}

/// `c = a * b + 100 * row + column`, straight from matrices that are both stored transposed.
#[kernel]
pub fn transposed_product(a: InMatrix<f16>, b: InMatrix<f16>, c: OutTiles<f32, ByWarp, 32, 16>) {
    for tile in c.iter() {
        let mut sums = Sums::<2, 1>::zero();
        sums.for_each(|row, column, sum| {
            *sum = (100 * (tile.top() + row) + tile.left() + column) as f32;
        });
        for k in (0..a.height()).step_by(16) {
            let rows = Fragment::from_columns(a, k, tile.top());
            sums.add_product(&rows, &Fragment::from_rows(b, tile.left(), k));
        }
        sums.store(&tile, 0, 0);
    }
}

/// Ways for a block's threads to part, each on a line that its comment marks. Those of rank `split`
/// and above do otherwise than the rest.
#[kernel]
pub fn parting(
    mut block: ThreadBlock,
    case: u32,
    split: usize,
    mut output: Out<u32>,
    first: Phased<[u32; 4]>,
    second: Phased<[u32; 4]>,
) {
    let (mut first, mut second, is_low) = (first, second, thread_rank() < split);
    let either = if is_low { &mut first } else { &mut second };
    output[global_index()] = match case {
        0 if is_low => return,
        0 => block.reduce(1, |a, b| a + b), // Parting 0.
        1 if is_low => block.write(&mut first, |_| 1), // Parting 1.
        1 => 0,
        2 if is_low => block.count(true) as u32, // Parting 2.
        2 => block.count(false) as u32,          // Parting 2.
        3 => block.write(either, |_| 1),         // Parting 3.
        4 => block.broadcast(1, usize::from(is_low)), // Parting 4.
        5 if is_low => *pass(&mut block, &1),
        5 => pass(&mut block, 8_usize) as u32,
        6 => (0..2 + u32::from(is_low)).map(|_| block.scan(1, u32::max)).sum(), // Parting 6.
        7 => {
            // The others then miss these threads, but this is the panic to report.
            let index = 4 * usize::from(!is_low);
            block.write(&mut first, |first| {
                first.set(index, 1); // Parting 7.
            });
            first[0]
        }
        _ => unreachable!(),
    };
}

/// Some lanes panic, in ways that the compiler lays out differently, and the others then miss them.
#[kernel]
pub fn first_cause(mut block: ThreadBlock, case: u32, input: &[u32], mut output: Out<u32>) {
    let own = input[thread_rank()];
    let value = match case {
        0 => input[own as usize],                           // Cause 0.
        1 => 100 / (64 - own),                              // Cause 1.
        2 => own.checked_mul(1 << 26).unwrap(),             // Cause 2.
        3 => (0..own).map(|i| input[i as usize + 1]).sum(), // Cause 3.
        _ => own,
    };
    let total = block.reduce(value, u32::max);
    assert!(total == 0 || own != 64); // Cause 4.
    output[global_index()] = block.scan(total, u32::max);
}

/// Doubles each element and adds its column and its row's sum, with the row held in registers.
#[kernel]
pub fn held_rows(x: &[[u32; 4]], mut y: OutRows<[u32; 4], ByWarp>) {
    for (_, mut row) in y.iter_mut() {
        let own: [_; 3] = row.read_array(x, [0; 4]); // Too long.
        let sum = warp::reduce(own.as_flattened().iter().sum::<u32>(), |a, b| a + b);
        row.fill_from(own, |column, x| x.map(|x| 2 * x + sum + column as u32));
    }
}

/// One line, at which threads pass different types.
fn pass<T: Copy + 'static>(block: &mut ThreadBlock, value: T) -> T {
    block.reduce(value, |first, _| first) // Parting 5.
}

/// Lane 0 asks lane 1 for a reference, while that offers a number.
#[kernel]
pub fn forged_reference(mut output: Out<u32>) {
    fn from_lane_1<T: Copy + 'static>(value: T) -> T {
        warp::shuffle(value, 1) // Forgery.
    }
    let is_first = warp::lane() == 0;
    output[global_index()] = if is_first { *from_lane_1(&7) } else { from_lane_1(8_usize) as u32 };
}

/// Other mistakes, each on a line that its comment marks.
#[kernel]
#[expect(clippy::too_many_arguments, reason = "it takes each kind of view")]
pub fn mistakes(
    mut block: ThreadBlock,
    case: usize,
    input: InMatrix<f16>,
    scatter: Scatter<u32>,
    tiles: OutTiles<f32, ByBlock, 16, 16>,
    mut rows: OutRows<u32, ByWarp>,
    mut values: OutValue<u32, ByBlock>,
    mut shared: Phased<[[f16; 8]; 2]>,
) {
    let (tile, (_, row)) = (tiles.iter().next().unwrap(), rows.iter_mut().next().unwrap());
    match case {
        0 => scatter.set(scatter.len(), 1),                 // Mistake 0.
        1 => tile.set(15, 15 + case, 1.0),                  // Mistake 1.
        2 => scatter.set(0, row.read(&[1, 2]).sum()),       // Mistake 2.
        3 => values.set(1),                                 // Mistake 3.
        4 => scatter.set(0, shared[0][0].to_bits().into()), // Mistake 4.
        5 => scatter.set(0, input[case].len() as u32),      // Mistake 5.
        6 => scatter.set(0, block.broadcast(1, 64)),        // Mistake 6.
        7 => block.write(&mut shared, |to| to.load(input, 0, 0..9)), // Mistake 7.
        8 => block.write(&mut shared, |to| to.row(2).set(0, f16::ONE)), // Mistake 8.
        9 => Sums::<1, 1>::zero().store(&tile, 0, 1),       // Mistake 9.
        10 if warp::lane() > 0 => _ = Fragment::<_, Left, 1>::from_rows(input, 0, 0), // Mistake 10.
        11 if warp::lane() > 0 => Sums::<1, 1>::zero().store(&tile, 0, 0), // Mistake 11.
        12 => {
            let (a, b) = (Fragment::from_rows(input, 0, 0), Fragment::from_rows(input, 0, 0));
            if warp::lane() > 0 {
                Sums::<1, 1>::zero().add_product(&a, &b); // Mistake 12.
            }
        }
        _ => {}
    }
}

/// For one thread: copies its four elements to `copy` through a tile, and clears them meanwhile.
#[kernel]
pub fn clear_while_copying(
    mut block: ThreadBlock,
    mut data: OutChunks<u32>,
    copy: Scatter<u32>,
    mut tile: Phased<[[u32; 4]; 1]>,
) {
    let chunk = data.get_mut().unwrap();
    block.write(&mut tile, |to| {
        to.load(InMatrix::new(chunk, 4), 0, 0..4);
        chunk.fill(0);
    });
    (0..4).for_each(|index| copy.set(index, tile[0][index]));
}

/// The lanes from 16 on name another fragment or place than the rest.
#[kernel]
pub fn two_places(
    mut block: ThreadBlock,
    case: u32,
    input: InMatrix<f16>,
    out: OutTiles<f32, ByGrid, 16, 32>,
    mut tile: Phased<[[f16; 32]; 16]>,
) {
    block.write(&mut tile, |to| to.fill(|_| [f16::ONE; 32]));
    let (tile, half) = (InMatrix::from(&tile), usize::from(warp::lane() >= 16));
    let (a, b) = (Fragment::from_rows(tile, 0, 0), Fragment::from_rows(tile, 0, 0));
    let (mut sums, either) = (Sums::<1, 1>::zero(), [a, Fragment::from_rows(tile, 0, 16)][half]);
    // Only one of the first pair suits `ldmatrix`, and the last pair has one address.
    let (top, left) = [(0, half), (0, 8 * half), (half, 32 - 32 * half)][case.min(2) as usize];
    match case {
        0..3 => sums.add_product(&Fragment::from_rows(tile, top, left), &b), // Two places 0.
        3 => sums.add_product(&a, &Fragment::from_columns(input, half, 0)),  // Two places 1.
        4 => sums.add_product(&either, &b),                                  // Two places 2.
        _ => {}
    }
    let mut tiles = out.iter();
    let tiles = [tiles.next().unwrap(), tiles.next().unwrap()];
    let (tile, left) = if case == 5 { (tiles[half], 0) } else { (tiles[0], 16 * half) };
    sums.store(&tile, 0, left); // Two places 3.
}

/// Some lanes make a `warp` call that the others pass by. In cases 5 and 6 those then end.
#[kernel]
pub fn branching(case: u32, mut output: Out<u32>) {
    #[inline(never)]
    fn count(depth: u32) -> u32 {
        let below = if depth > 0 { core::hint::black_box(count(depth - 1)) } else { 0 };
        below + warp::reduce(1, |a, b| a + b) // Branch 4.
    }
    let (is_low, add) = (warp::lane() < 5, |a, b| a + b);
    let mut own = 1;
    match case {
        0 if is_low => own = warp::shuffle(own, 7),  // Branch 0.
        0 => own = warp::shuffle(2, 1),              // Branch 0.
        1 if is_low => own = warp::reduce(own, add), // Branch 1.
        2 if is_low => own = warp::any(!is_low).into(), // Branch 2.
        2 => own = warp::ballot(is_low) as u32,      // Branch 2.
        3 if is_low => warp::sync(),                 // Branch 3.
        4 if is_low => own = count(2),
        5 if is_low => own = warp::reduce(own, add),
        6 => own = (0..1 + u32::from(is_low)).map(|_| count(1)).sum(),
        7 => own = if is_low { warp::any(true).into() } else { warp::reduce(1, add) }, // Branch 7.
        8 if is_low => own = warp::shuffle(own, 7),                                    // Branch 8.
        _ => {}
    }
    match case {
        1 => own = warp::scan(own, add),  // Branch 1.
        4 => own = warp::shuffle(own, 0), // Branch 4.
        3 => warp::sync(),                // Branch 3.
        8 => sync_threads(),
        _ => {}
    }
    output[global_index()] = own;
}
