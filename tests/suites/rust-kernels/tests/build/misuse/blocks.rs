use simt_kernel::mma::{Fragment, Sums};
use simt_kernel::prelude::*;

type Array<'a> = Phased<'a, [u32; 4]>;

fn keeps_reading(mut block: ThreadBlock, mut array: Array) -> u32 { let first = &array[0]; block.write(&mut array, |_| ()); *first }
fn reads_while_writing(mut block: ThreadBlock, mut array: Array) { block.write(&mut array, |to| to.set(0, array[1])) }
fn writes_outside(mut array: Array) { array[0] = 1; }
fn keeps_writing(mut block: ThreadBlock, mut array: Array) { block.write(&mut array, |to| to).set(0, 1) }
fn keeps_atomics(mut block: ThreadBlock, mut array: Array) { block.write(&mut array, |to| to.atomics())[0].store(1) }
fn keeps_the_spent<'a>(mut block: ThreadBlock, mut now: Array<'a>, mut next: Array<'a>) { block.double_buffer(&mut now, &mut next, |now, _| now); }
fn waits_inside(mut block: ThreadBlock, mut array: Array) { block.write(&mut array, |_| block.count(true)); }
fn waits_while_combining(mut block: ThreadBlock) { block.reduce(1, |a, _| block.broadcast(a, 0)); }
fn lends_its_stack(mut block: ThreadBlock) { let own = 1; block.broadcast(&own, 0); }
fn lends_its_stack_to_a_lane() { let own = 1; warp::shuffle(&own, 0); }
fn owns_twice(mut rows: OutRows<u32, ByWarp>) { let first = rows.iter_mut().next(); rows.iter_mut().next(); drop(first); }
fn changes_owner(rows: OutRows<u32, ByWarp>) -> OutRows<u32, ByBlock> { rows }
fn reads_a_scatter(scatter: Scatter<u32>) -> u32 { scatter[0] }
fn mixes_elements(a: InMatrix<f16>, b: InMatrix<bf16>) { Sums::<1, 1>::zero().add_product(&Fragment::from_rows(a, 0, 0), &Fragment::from_rows(b, 0, 0)) }

#[kernel] fn keeps_the_block(_: ThreadBlock<'static>) {}
#[kernel] fn two_blocks(_: ThreadBlock, _: ThreadBlock) {}
#[kernel] fn no_block(_: Phased<[u32; 4]>) {}

fn main() {}
