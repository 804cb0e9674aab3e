//! Waits, events, callbacks and futures.

use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use simt::*;

use crate::fixture::{Gate, SLOW, fixture, refused};

#[test]
fn a_stream_and_its_event_say_when_they_are_done() {
    let gpu = fixture();
    let priorities = [Priority::Low, Priority::Normal, Priority::High];
    for stream in &priorities.map(|priority| gpu.stream_with_priority(priority).unwrap()) {
        let (data, gate) = (gpu.words(&[0]), Gate::close(stream));
        gpu.add(stream, 0, 1, &data, &data);
        let event = stream.record().unwrap();
        assert!(!stream.is_done().unwrap() && !event.is_done().unwrap());
        gate.open();
        event.sync().unwrap();
        stream.sync().unwrap();
        assert!(stream.is_done().unwrap() && event.is_done().unwrap());
    }
}

#[test]
fn an_event_orders_streams_that_share_no_buffer() {
    let gpu = fixture();
    let ([first, second], delay) = (gpu.streams(), gpu.words(&[0]));
    gpu.add(&first, SLOW, 0, &delay, &delay);
    let event = first.record().unwrap();
    second.wait_for(&event).unwrap();
    second.sync().unwrap();
    assert!(event.is_done().unwrap());
}

#[test]
fn events_time_the_work_between_them() {
    let gpu = fixture();
    let ([stream], data) = (gpu.streams(), gpu.words(&[0]));
    let start = stream.record().unwrap();
    gpu.add(&stream, SLOW, 0, &data, &data);
    let end = stream.record().unwrap();
    assert!(end.elapsed_since(&start).unwrap() > Duration::from_millis(1));
    refused!(start.elapsed_since(&end), InvalidArgument, "after the end");
}

#[test]
fn callbacks_run_in_order_with_the_work_around_them() {
    let gpu = fixture();
    let ([stream], data) = (gpu.streams(), gpu.words(&[0]));
    gpu.add(&stream, SLOW, 1, &data, &data);
    let (event, order) = (stream.record().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let push = |index| {
        let order = Arc::clone(&order);
        stream.callback(move || order.lock().unwrap().push(index)).unwrap()
    };
    drop((push(0), push(1)));
    push(2).wait().unwrap();
    assert!(event.is_done().unwrap());
    assert_eq!(*order.lock().unwrap(), [0, 1, 2]);
}

#[test]
fn a_panic_in_a_callback_is_contained() {
    let gpu = fixture();
    let ([stream], data) = (gpu.streams(), gpu.words(&[0]));
    let panicked = stream.callback(|| std::panic::resume_unwind(Box::new("out of tea"))).unwrap();
    gpu.add(&stream, 0, 1, &data, &data);
    refused!(panicked.wait(), CallbackPanicked, "out of tea");
    assert_eq!(data.to_vec().unwrap(), [1]);
}

#[test]
fn a_callback_may_drop_resources_but_not_use_them() {
    let gpu = fixture();
    let (stream, data) = (gpu.stream().unwrap(), gpu.words(&[0]));
    let owned = (
        gpu.stream().unwrap(),
        stream.record().unwrap(),
        gpu.load(&simt_test_conformance::KERNELS).unwrap(),
    );
    let callback = move || {
        refused!(data.to_vec(), NotAllowed, "host callback");
        refused!(owned.0.sync(), NotAllowed);
        drop(owned);
    };
    stream.callback(callback).unwrap().wait().unwrap();
}

#[test]
fn a_future_is_woken_once_through_its_latest_waker() {
    struct Signal(mpsc::Sender<&'static str>, &'static str);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            self.0.send(self.1).unwrap();
        }
    }
    let gpu = fixture();
    let (stream, (sender, woken)) = (gpu.stream().unwrap(), mpsc::channel());
    let gate = Gate::close(&stream);
    let mut future = pin!(stream.completion().unwrap());
    let mut poll = |name| {
        let waker = Waker::from(Arc::new(Signal(sender.clone(), name)));
        future.as_mut().poll(&mut Context::from_waker(&waker))
    };
    assert!(poll("stale").is_pending() && poll("latest").is_pending());
    assert_eq!(woken.try_recv(), Err(mpsc::TryRecvError::Empty));
    gate.open();
    assert_eq!(woken.recv_timeout(Duration::from_secs(20)), Ok("latest"));
    assert!(matches!(poll("spare"), Poll::Ready(Ok(()))));
    assert_eq!(woken.try_recv(), Err(mpsc::TryRecvError::Empty));
}

#[test]
fn an_event_can_be_awaited_or_slept_on() {
    let gpu = fixture();
    let ([stream], data) = (gpu.streams(), gpu.words(&[0]));
    for wait in [Completion::wait, pollster::block_on] {
        gpu.add(&stream, SLOW, 1, &data, &data);
        let event = stream.record().unwrap();
        wait(event.completion().unwrap()).unwrap();
        assert!(event.is_done().unwrap());
    }
}
