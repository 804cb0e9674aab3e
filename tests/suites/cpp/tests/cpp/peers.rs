//! A compiled module between two devices, which only the CPU is sure to have.

use simt::{Gpu, Source};

#[test]
fn a_module_stays_loaded_under_a_peers_copy_of_its_global() {
    let [a, b] = [(); 2].map(|()| Gpu::isolated_cpu().unwrap());
    let text = "__device__ unsigned x = 7; __global__ void touch() { x++; }";
    let module = a.compile(&Source::new("global.cu", text)).unwrap();
    let (stream, mut copy) = (b.stream().unwrap(), b.zeroed::<u32>(1).unwrap());
    let (open, gate) = std::sync::mpsc::channel::<()>();
    stream.callback(move || _ = gate.recv()).unwrap();
    stream.copy(&mut copy, &module.global("x").unwrap()).unwrap();
    drop(module);
    // This gives an early unload the time to happen.
    std::thread::sleep(std::time::Duration::from_millis(100));
    drop(open);
    a.trim().unwrap();
    assert_eq!(copy.to_vec().unwrap(), [7]);
}
