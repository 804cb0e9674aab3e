//! The other tests rely on the mock to notice mistakes, so this makes each kind on purpose.

use simt_core::driver::{ContextHandle, EventKind, MemoryKind, Pattern, StreamHandle};

use crate::machine::*;
use crate::program::assert_says;

#[test]
fn only_hip_minds_a_question_about_an_event_whose_stream_is_gone() {
    let cases = [(Cuda, true), (Hip, true), (Hip, false)];
    let program = |(vendor, waits): (Vendor, bool)| {
        let driver = vendor.driver();
        // SAFETY: the mock checks each call before it acts.
        unsafe {
            driver.set_current(driver.open(0).unwrap()).unwrap();
            let stream = driver.create_stream(0).unwrap();
            let event = driver.create_event(EventKind::Untimed).unwrap();
            driver.record_event(event, stream).and(driver.destroy_stream(stream)).unwrap();
            if waits { driver.sync_event(event) } else { driver.query_event(event).map(drop) }
                .unwrap();
        }
    };
    for ((vendor, _), child) in run_cases(&cases, |case| Machine::with(case.0, ""), program) {
        assert_eq!(child.status.success(), vendor == Cuda, "{child}");
        assert_eq!(child.stderr.contains("outlived its stream"), vendor == Hip, "{child}");
    }
}

#[test]
fn the_mock_notices_each_mistake() {
    let mistakes =
        ["races with", "nothing has waited", "is not live", "1 is current", "leaked: 256 bytes"];
    let cases = mistakes.map(|mistake| BOTH.map(|vendor| (vendor, mistake))).concat();
    let machine = |(vendor, _): (Vendor, _)| Machine::with(vendor, vendor.two_cards());
    let program = |(vendor, mistake): (Vendor, _)| {
        let driver = vendor.driver();
        let [first, second]: [ContextHandle; 2] = [0, 1].map(|index| driver.open(index).unwrap());
        // SAFETY: the mock checks each call before it acts.
        unsafe {
            driver.set_current(first).unwrap();
            let stream = driver.create_stream(0).unwrap();
            let memory = driver.allocate(MemoryKind::Device, 256).unwrap();
            let fill = |stream| driver.fill(memory, Pattern::U8(0), 256, stream);
            let free = || driver.free(MemoryKind::Device, memory);
            match mistake {
                "races with" => fill(stream).and(fill(StreamHandle::default())),
                "nothing has waited" => fill(stream).and(free()),
                "is not live" => free().and(free()),
                "1 is current" => driver.set_current(second).and(fill(stream)),
                _ => Ok(()),
            }
            .unwrap();
        }
    };
    for ((_, mistake), child) in run_cases(&cases, machine, program) {
        assert_eq!(child.status.success(), mistake.starts_with("leaked"), "{child}");
        assert_says(child.stderr, &[mistake]);
    }
}
