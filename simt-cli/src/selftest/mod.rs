//! `simt selftest`: a short real check of each device, for a new machine or the start of a CI job.

mod checks;
mod host;
mod kernels {
    include!(concat!(env!("OUT_DIR"), "/selftest.rs"));
}

use std::io::Write;

use simt::{ComputeApi, Error, Gpu, GpuModule, PhysicalGpu, Source};

use crate::CommandResult;

/// Run copies and kernels on each device, and check the results
///
/// If SIMT_DEVICE is set, only that device is tested, and it is a failure if it is not there.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: &Args, out: &mut dyn Write) -> CommandResult {
    let one_is_named = std::env::var_os("SIMT_DEVICE")
        .is_some_and(|name| !name.to_string_lossy().trim().is_empty());
    // The exit status is the result, so output that nobody reads must not end the test.
    let mut say = |line: String| drop(writeln!(out, "{line}"));
    let devices = if one_is_named {
        vec![PhysicalGpu::any_or_cpu()?]
    } else {
        let reports = ComputeApi::ALL.iter().map(|&api| PhysicalGpu::driver_report(api));
        let absent = reports.filter(|report| report.problem.is_some());
        absent.for_each(|report| say(format!("{}: not tested: {report}", report.api)));
        PhysicalGpu::all()
    };
    if devices.is_empty() {
        return Err("there is no device to test".into());
    }

    let mut failed = Vec::new();
    for device in devices {
        let outcome = test(device);
        failed.extend(outcome.is_err().then(|| device.to_string()));
        say(outcome.unwrap_or_else(|failure| failure));
    }
    if failed.is_empty() {
        Ok(())
    } else {
        Err(format!("the test failed on {}", failed.join(", ")).into())
    }
}

/// Tests a device. Both results hold the text to print about it.
fn test(device: PhysicalGpu) -> Result<String, String> {
    let module = load(device).map_err(|error| format!("{device}: FAILED: {error}"))?;
    let subject = format!("{} with the {} image", module.gpu(), module.target());
    let failures = checks::ALL.iter().filter_map(|(name, check)| {
        check(&module).err().map(|error| format!("\n  {name}: {error}"))
    });
    match failures.collect::<String>() {
        none if none.is_empty() => Ok(format!("{subject}: ok")),
        failures => Err(format!("{subject}: FAILED{failures}")),
    }
}

/// A card that none of the embedded images fits gets the kernels from its vendor's compiler.
fn load(device: PhysicalGpu) -> Result<GpuModule, Box<dyn std::error::Error>> {
    let gpu = Gpu::new(device)?;
    match gpu.load(&kernels::BUNDLE) {
        Err(unfit @ Error::NoCompatibleKernel { .. }) => {
            let source = Source::new("selftest.cu", include_str!("../../kernels/selftest.cu"));
            Ok(gpu.compile(&source).map_err(|error| format!("{unfit}\nand {error}"))?)
        }
        loaded => Ok(loaded?),
    }
}
