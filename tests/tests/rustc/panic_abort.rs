//! A program in which no panic can be caught.

use std::process::Command;
use std::time::Duration;

use simt_test_support::run;

const PROGRAM: &str = "fn main() {
    let look = || (0..100).for_each(|_| assert_eq!(simt::PhysicalGpu::any(), None));
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(look))));
    let cpu = simt::Gpu::new(simt::PhysicalGpu::any_or_cpu().unwrap()).unwrap();
    assert_eq!(cpu.zeroed::<u8>(2).unwrap().to_vec().unwrap(), [0, 0]);
}";

#[test]
fn a_missing_driver_is_quiet_under_panic_abort() {
    let folder = tempfile::tempdir().unwrap();
    crate::compile(PROGRAM, &["-Cpanic=abort"], folder.path()).success();
    let mut program = Command::new(folder.path().join("case"));
    program.env_remove("SIMT_DEVICE").env_remove("SIMT_LOG");
    for variable in ["SIMT_CUDA_LIBRARY", "SIMT_HIP_LIBRARY"] {
        program.env(variable, folder.path().join("absent"));
    }
    let finished = run(&mut program, Duration::from_secs(60)).success();
    assert_eq!((&*finished.stdout, &*finished.stderr), ("", ""));
}
