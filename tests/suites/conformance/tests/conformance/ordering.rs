//! Program order for each buffer, across streams and threads; and no more order than that.

use simt::*;
use simt_test_conformance::Indirect;

use crate::fixture::{Gate, SLOW, fixture};

#[test]
fn a_read_follows_a_write_on_another_stream() {
    let gpu = fixture();
    let ([first, second], [x, y]) = (gpu.streams(), [1, 0].map(|word| gpu.words(&[word])));
    gpu.add(&first, SLOW, 10, &x, &x);
    gpu.add(&second, 0, 100, &x, &y);
    assert_eq!(y.to_vec().unwrap(), [111]);
}

#[test]
fn a_write_follows_the_reads_on_every_other_stream() {
    let gpu = fixture();
    let ([first, second, third], [mut x, y, z]) =
        (gpu.streams(), [1, 0, 0].map(|word| gpu.words(&[word])));
    gpu.add(&first, 2 * SLOW, 0, &x, &y);
    gpu.add(&second, SLOW, 0, &x, &z);
    third.fill(&mut x, 9).unwrap();
    assert_eq!([x, y, z].map(|buffer| buffer.to_vec().unwrap()[0]), [9, 1, 1]);
}

#[test]
fn a_write_follows_a_write_through_another_view() {
    let gpu = fixture();
    let ([first, second], mut data) = (gpu.streams(), gpu.words(&[0, 0]));
    let tail = data.owned_slice(1..).unwrap();
    gpu.add(&first, SLOW, 1, &tail, &tail);
    second.fill(&mut data, 5).unwrap();
    assert_eq!(data.to_vec().unwrap(), [5, 5]);
}

#[test]
fn order_holds_after_a_long_stay_on_one_stream() {
    let gpu = fixture();
    let (streams, [x, y]) = (gpu.streams::<2>(), [0, 0].map(|word| gpu.words(&[word])));
    for stream in streams.iter().cycle().take(3) {
        (0..100).for_each(|_| gpu.add(stream, 0, 1, &x, &x));
        gpu.add(stream, SLOW, 1, &x, &x);
        (0..100).for_each(|_| gpu.add(stream, 0, 0, &x, &y));
    }
    assert_eq!(y.to_vec().unwrap(), [303]);
}

#[test]
fn the_first_use_follows_the_initial_fill() {
    let gpu = fixture();
    let ([stream], delay) = (gpu.streams(), gpu.words(&[0]));
    drop(gpu.words(&[77; 2]));
    gpu.add(&gpu.default_stream(), SLOW, 0, &delay, &delay);
    let fresh = gpu.zeroed(2).unwrap();
    gpu.add(&stream, 0, 1, &fresh, &fresh);
    assert_eq!(fresh.to_vec().unwrap(), [1, 1]);
}

#[test]
fn updates_from_many_threads_and_streams_are_never_lost() {
    let fixture = fixture();
    let (gpu, kernels, counter) = (&fixture.gpu, &fixture.kernels, fixture.words(&[0]));
    let count = || {
        let stream = gpu.stream().unwrap();
        let params = LaunchParams::new(1, 1).on(&stream);
        (0..100).for_each(|_| {
            unsafe { kernels.slow_add(params, 1, 0, 1, &counter, &counter) }.unwrap()
        });
    };
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(count))));
    assert_eq!(counter.to_vec().unwrap(), [400]);
}

#[test]
fn readers_do_not_wait_for_each_other() {
    let gpu = fixture();
    let ([held, free], [x, y, z]) = (gpu.streams(), [1, 0, 0].map(|word| gpu.words(&[word])));
    let gate = Gate::close(&held);
    gpu.add(&held, 0, 1, &x, &y);
    gpu.add(&free, 0, 2, &x, &z);
    free.sync().unwrap();
    gate.open();
    assert_eq!([y, z].map(|buffer| buffer.to_vec().unwrap()[0]), [2, 3]);
}

#[test]
fn a_buffer_that_keeps_crossing_waits_only_for_its_own_last_use() {
    let gpu = fixture();
    let ([first, second], x) = (gpu.streams(), gpu.words(&[0]));
    for stream in [&first, &second, &first] {
        gpu.add(stream, SLOW, 1, &x, &x);
    }
    let gate = Gate::close(&first);
    gpu.add(&second, 0, 1, &x, &x);
    second.sync().unwrap();
    gate.open();
    assert_eq!(x.to_vec().unwrap(), [4]);
}

#[test]
fn a_finished_use_is_not_waited_for() {
    let gpu = fixture();
    let ([first, second], x) = (gpu.streams(), gpu.words(&[0]));
    gpu.add(&first, 0, 1, &x, &x);
    first.sync().unwrap();
    let gate = Gate::close(&first);
    gpu.add(&second, 0, 1, &x, &x);
    second.sync().unwrap();
    gate.open();
    assert_eq!(x.to_vec().unwrap(), [2]);
}

#[test]
fn drops_neither_wait_nor_cancel() {
    let gpu = fixture();
    let module = gpu.load(&simt_test_conformance::KERNELS).unwrap();
    let kernels = simt_test_conformance::Kernels::new(&module).unwrap();
    let (stream, x, y) = (gpu.stream().unwrap(), gpu.words(&[1]), gpu.words(&[0]));
    let gate = Gate::close(&stream);
    unsafe { kernels.slow_add(LaunchParams::new(1, 1).on(&stream), 1, 0, 1, &x, &y) }.unwrap();
    drop((stream.record().unwrap(), stream, x, kernels, module));
    gate.open();
    assert_eq!(y.to_vec().unwrap(), [2]);
}

#[test]
fn blocking_calls_wait_for_work_on_a_raw_pointer() {
    let gpu = fixture();
    let ([stream], mut data) = (gpu.streams(), gpu.words(&[1]));
    gpu.add(&gpu.default_stream(), SLOW, 1, &data, &data);
    let (pointer, params) = (data.as_mut_ptr(), LaunchParams::new(1, 1).on(&stream));
    let add = |rounds, amount| {
        unsafe { gpu.kernels.slow_add(params, 1, rounds, amount, pointer, pointer) }.unwrap()
    };

    add(0, 10);
    add(SLOW, 100);
    assert_eq!(data.to_vec().unwrap(), [112]);
    add(SLOW, 1);
    data.upload(&[5]).unwrap();
    add(0, 1);
    assert_eq!(data.to_vec().unwrap(), [6]);
    add(SLOW, 1);
    data.fill(20).unwrap();
    add(0, 1);
    assert_eq!(data.to_vec().unwrap(), [21]);
}

#[test]
fn a_declared_use_orders_a_pointer_inside_a_struct() {
    let gpu = fixture();
    let copy = gpu.kernel::<(Indirect,)>("copy_indirect");
    let ([first, second, third], [x, mut y]) =
        (gpu.streams(), [1, 0].map(|word| gpu.words(&[word])));
    gpu.add(&first, SLOW, 1, &x, &x);
    let (src, dst) = (BufferUse::read(&x), BufferUse::write(&mut y));
    let job = Indirect { src: src.as_ptr().cast(), dst: dst.as_ptr().cast(), len: 1 };
    unsafe { copy.launch_with_uses(LaunchParams::new(1, 1).on(&second), (job,), &[src, dst]) }
        .unwrap();
    gpu.add(&third, 0, 10, &y, &y);
    assert_eq!(y.to_vec().unwrap(), [12]);
}
