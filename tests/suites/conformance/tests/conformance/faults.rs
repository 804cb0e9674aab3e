//! A kernel fault. It ends a device for its whole process, so the test runs in a child.

use std::time::Duration;

use simt::*;
use simt_test_support::{is_child, run, this_test};

use crate::fixture::{fixture, not_applicable};

#[test]
fn a_fault_poisons_the_device_and_drops_stay_quiet() {
    let gpu = fixture();
    if gpu.api() == ComputeApi::Hip {
        return not_applicable("ROCm before 7 aborts the process on a fault");
    } else if !is_child() {
        run(&mut this_test(), Duration::from_secs(60)).success();
        return;
    }
    let (stream, mut data) = (gpu.stream().unwrap(), gpu.words(&[0]));
    let write = gpu.kernel::<(*mut u32,)>("write_through");
    gpu.add(&stream, 10 * crate::fixture::SLOW, 0, &data, &data);
    unsafe { launch!(write, 1, 1, 0, &stream, None) }.unwrap();
    let never = stream.callback(|| std::process::abort()).unwrap();

    let fault = pollster::block_on(never).unwrap_err();
    assert!(fault.is_fault() && fault.to_string().contains("write_through"), "{fault}");
    let later = [
        stream.sync(),
        data.fill(1),
        data.to_vec().map(drop),
        gpu.zeroed::<u8>(1).map(drop),
        gpu.lock().map(drop),
    ];
    for result in later {
        assert_eq!(result.unwrap_err().to_string(), fault.to_string());
    }
}
