//! Choosing and loading images, good and bad.

use simt::*;
use simt_test_conformance::{KERNELS, Kernels};

use crate::fixture::{Fixture, Gate, SLOW, fixture, not_applicable, refused};

fn images() -> Vec<(&'static str, &'static [u8])> {
    KERNELS.images().iter().map(|image| (image.target(), image.bytes())).collect()
}

fn image(target: &str) -> &'static [u8] {
    images().into_iter().find(|(name, _)| target.starts_with(name)).unwrap().1
}

fn assert_works(module: GpuModule) {
    let (gpu, kernels) = (module.gpu(), Kernels::new(&module).unwrap());
    let data = gpu.buffer_from_slice(&[2.0]).unwrap();
    unsafe { kernels.saxpy(LaunchParams::new(1, 1), 1, 3.0, &data, &data) }.unwrap();
    assert!(module.is_checked());
    assert_eq!(data.to_vec().unwrap(), [8.0]);
}

/// The device, unless it is the CPU, which takes no images.
fn gpu_fixture() -> Option<Fixture> {
    let gpu = Some(fixture()).filter(|gpu| gpu.api() != ComputeApi::Cpu);
    gpu.is_none().then(|| not_applicable("the CPU runs host code, not images"));
    gpu
}

#[test]
fn find_takes_the_best_image_in_any_order() {
    let gpu = fixture();
    let (capability, mut images) = (gpu.physical().capability().unwrap(), images());
    refused!(gpu.find_module(capability, &[]), NoCompatibleKernel, "none was offered");
    refused!(gpu.find_module(capability + 10_000, &images), InvalidArgument, "older");
    if gpu.api() == ComputeApi::Cpu {
        return refused!(
            gpu.find_module(0, &images),
            NoCompatibleKernel,
            "cpu",
            "sm_90",
            "gfx1100"
        );
    }
    for _ in 0..images.len() {
        images.rotate_left(1);
        assert_eq!(gpu.find_module(capability, &images).unwrap().target(), gpu.module.target());
    }
    images.retain(|(name, _)| name.parse::<Target>().unwrap().api() != gpu.api());
    let target = gpu.properties().target.to_string();
    refused!(
        gpu.find_module(capability, &images),
        NoCompatibleKernel,
        target,
        images[0].0,
        images[1].0
    );
}

#[test]
fn a_damaged_image_is_an_error_and_the_device_stays_usable() {
    let gpu = fixture();
    let _scope = gpu.lock().unwrap();
    refused!(unsafe { GpuModule::new(&[]) }, InvalidImage, "empty");
    refused!(unsafe { GpuModule::new(b"not an image") }, InvalidImage);
    for (name, bytes) in images() {
        let cut = &bytes[..bytes.len() / 2];
        refused!(unsafe { GpuModule::new(cut) }, InvalidImage);
        refused!(
            GpuModule::find(gpu.physical().capability().unwrap(), &[(name, cut)]),
            NoCompatibleKernel,
            name
        );
    }
    refused!(unsafe { GpuModule::from_path("no/such.ptx") }, Io, "no/such.ptx");
    assert_works(GpuModule::load(&KERNELS).unwrap());
}

#[test]
fn an_image_loads_at_any_alignment_and_from_a_path() {
    let Some(gpu) = gpu_fixture() else { return };
    let (_scope, bytes) = (gpu.lock().unwrap(), image(gpu.module.target()));
    assert_works(unsafe { GpuModule::new(&[&[0], bytes].concat()[1..]) }.unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    assert_works(unsafe { GpuModule::from_path(&file) }.unwrap());
}

#[test]
fn a_bundles_checksum_finds_damage_inside_instructions() {
    let Some(gpu) = gpu_fixture() else { return };
    let own = KERNELS
        .images()
        .iter()
        .find(|image| gpu.module.target().starts_with(image.target()))
        .unwrap();
    let wrong =
        BundleImage::new(own.target(), own.bytes()).with_checksum(own.checksum().unwrap() ^ 1);
    refused!(
        gpu.load(&unsafe { Bundle::new(vec![wrong].leak(), &[]) }),
        NoCompatibleKernel,
        "checksum"
    );
}

#[test]
fn ptx_loads_however_it_was_saved() {
    let gpu = fixture();
    let ptx = str::from_utf8(image("compute_75")).unwrap().trim_end_matches('\0');
    let load = |text: &str, options| unsafe { gpu.load_image(text.as_bytes(), &options) };
    if gpu.api() != ComputeApi::Cuda {
        refused!(load(ptx, JitOptions::default()), InvalidImage, "is for NVIDIA GPUs");
        return not_applicable("only NVIDIA's driver takes PTX");
    }
    for text in
        [ptx.to_owned(), format!("{ptx}\0"), format!("\u{feff}{}", ptx.replace('\n', "\r\n"))]
    {
        assert_works(load(&text, JitOptions::default()).unwrap());
    }
    let older = gpu.find_module(75, &images()).unwrap();
    assert_eq!(older.target(), "compute_75");
    assert_works(older);

    let registers = |options| {
        let module = load(ptx, options).unwrap();
        Kernel::<Untyped>::new(&module, "longest_tuple").unwrap().attributes().unwrap().registers
    };
    let mut thrifty = JitOptions::default();
    thrifty.max_registers = Some(24);
    assert!(registers(thrifty) <= 24 && registers(JitOptions::default()) > 24);
    refused!(load(&ptx.replace("fma.rn", "fna.rn"), JitOptions::default()), Cuda, "fna");
}

#[test]
fn a_global_is_ordered_with_the_kernels_that_use_it() {
    let gpu = fixture();
    let multiply = gpu.kernel::<(*mut u32,)>("multiply_by_factor");
    let ([stream], value) = (gpu.streams(), gpu.words(&[1]));
    let mut factor = gpu.module.global::<u32>("factor").unwrap();
    assert_eq!(factor.to_vec().unwrap(), [3]);
    for next in [5, 3] {
        gpu.add(&stream, SLOW, 0, &value, &value);
        unsafe { launch!(multiply, 1, 1, 0, &stream, &value) }.unwrap();
        factor.upload(&[next]).unwrap();
    }
    assert_eq!(value.to_vec().unwrap(), [15]);
    refused!(gpu.module.global::<u64>("factor"), InvalidArgument, "4 bytes");
    refused!(gpu.module.global::<u8>("factory"), InvalidGlobalName, "factory");
    refused!(gpu.module.global::<u8>("factor\0"), InvalidGlobalName, "NUL");
}

#[test]
fn host_code_that_is_loaded_again_starts_from_its_initial_globals() {
    static mut VALUE: u32 = 5;
    static HOST: [HostKernel; 1] = [host_kernel!("nothing", |_thread| {})];
    static GLOBALS: [HostGlobal; 1] =
        [unsafe { HostGlobal::from_raw("value", (&raw mut VALUE).cast(), 4) }];
    static BUNDLE: Bundle = unsafe { Bundle::new(&[], &HOST) }.with_host_globals(&GLOBALS);
    let (_turn, cpu) = (fixture(), Gpu::isolated_cpu().unwrap());
    for _ in 0..100 {
        let mut value = cpu.load(&BUNDLE).unwrap().global::<u32>("value").unwrap();
        assert_eq!(value.to_vec().unwrap(), [5]);
        value.upload(&[9]).unwrap();
        cpu.sync().unwrap();
    }

    // A trim that waits for another device's work keeps the unloading of modules waiting too.
    let busy = Gpu::isolated_cpu().unwrap();
    let gate = Gate::close(&busy.default_stream());
    drop(busy.zeroed::<u8>(1).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| busy.trim().unwrap());
        while busy.pool_stats().cached_bytes > 0 {
            std::thread::yield_now();
        }
        (0..2).for_each(|_| drop(cpu.load(&BUNDLE).unwrap()));
        gate.open();
    });
}

#[test]
fn every_handle_to_a_global_sees_its_uses_in_order() {
    let gpu = fixture();
    let ([first, second], seen) = (gpu.streams(), gpu.words(&[0]));
    let factor = || gpu.module.global::<u32>("factor").unwrap();
    let kept = factor();
    gpu.add(&first, SLOW, 1, &kept, &kept);
    gpu.add(&second, 0, 0, &factor(), &seen);
    assert_eq!(seen.to_vec().unwrap(), [4]);

    gpu.add(&first, SLOW, u32::MAX, &kept, &kept);
    drop(kept);
    gpu.add(&second, 0, 0, &factor(), &seen);
    assert_eq!(seen.to_vec().unwrap(), [3]);
}
