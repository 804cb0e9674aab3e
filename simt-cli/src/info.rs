//! `simt info`: the devices, and for each vendor the library in use or why there is none.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use simt::{ComputeApi, Dim3, DriverReport, PhysicalGpu, Properties};

use crate::CommandResult;

/// List the devices, and where each vendor's driver was looked for
#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// This describes a broken machine as readily as a working one, so it fails only if it cannot
/// print.
pub fn run(args: &Args, out: &mut dyn Write) -> CommandResult {
    let (devices, default) = (PhysicalGpu::all(), PhysicalGpu::any_or_cpu());
    let vendors = ComputeApi::ALL.iter().copied().filter(|&api| api != ComputeApi::Cpu);
    let vendors = vendors.map(PhysicalGpu::driver_report);
    if args.json {
        let info = json!({
            "devices": Value::from_iter(devices.into_iter().map(device_json)),
            "default": default.as_ref().ok().map(ToString::to_string),
            "default_problem": default.as_ref().err().map(ToString::to_string),
            "drivers": Value::from_iter(vendors.map(driver_json)),
        });
        return Ok(writeln!(out, "{info}")?);
    }

    writeln!(out, "Devices")?;
    for device in devices {
        let line = device.properties().map_or_else(|error| error.to_string(), |it| describe(&it));
        let mark = if default.as_ref().is_ok_and(|&default| default == device) {
            " [default]"
        } else {
            ""
        };
        writeln!(out, "  {device:7} {line}{mark}")?;
    }
    if let Err(error) = default {
        writeln!(out, "  There is no default: {error}")?;
    }
    writeln!(out, "Drivers")?;
    Ok(vendors.into_iter().try_for_each(|report| write_driver(report, out))?)
}

fn describe(device: &Properties) -> String {
    let Properties { name, target, multiprocessors, warp_size, .. } = device;
    let gib = device.memory_bytes as f64 / f64::from(1 << 30);
    let is_gpu = target.api() != ComputeApi::Cpu;
    let units = if is_gpu { "multiprocessors" } else { "threads" };
    let kind = if is_gpu && device.integrated { ", integrated" } else { "" };
    format!("{name}: {target}, {gib:.1} GiB, {multiprocessors} {units}, warps of {warp_size}{kind}")
}

fn write_driver(report: &DriverReport, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "  {:7} {report}", report.api)?;
    if let (Some(library), Some(_)) = (&report.library, &report.problem) {
        let version = report.version.as_ref().map(|version| format!(", version {version}"));
        writeln!(out, "          found {}{}", library.display(), version.unwrap_or_default())?;
    }
    for passed in &report.passed_over {
        writeln!(out, "          tried {}: {}", passed.place.display(), passed.reason)?;
    }
    Ok(())
}

fn device_json(device: PhysicalGpu) -> Value {
    let sides = |size: Dim3| [size.x, size.y, size.z];
    let mut object = match device.properties() {
        Err(error) => json!({ "problem": error.to_string() }),
        Ok(it) => json!({
            "name": it.name,
            "target": it.target.to_string(),
            "capability": it.target.capability(),
            "memory_bytes": it.memory_bytes,
            "uuid": it.uuid.map(|uuid| format!("{:032x}", u128::from_be_bytes(uuid))),
            "pci_id": it.pci_id,
            "integrated": it.integrated,
            "multiprocessors": it.multiprocessors,
            "warp_size": it.warp_size,
            "max_threads_per_block": it.max_threads_per_block,
            "max_block": sides(it.max_block),
            "max_grid": sides(it.max_grid),
            "max_shared_bytes": it.max_shared_bytes,
            "managed_memory": it.managed_memory,
            "cooperative_launch": it.cooperative_launch,
            "cluster_launch": it.cluster_launch,
        }),
    };
    object["id"] = device.to_string().into();
    object["api"] = device.api().name().into();
    object["index"] = device.index().into();
    object
}

fn driver_json(report: &DriverReport) -> Value {
    let passed_over = report.passed_over.iter();
    let passed_over =
        passed_over.map(|it| json!({ "place": it.place.to_string_lossy(), "reason": it.reason }));
    let visibility = report.visibility.iter().map(|(name, value)| (name.clone(), json!(value)));
    json!({
        "api": report.api.name(),
        "library": report.library.as_ref().map(|path| path.to_string_lossy()),
        "version": report.version,
        "problem": report.problem,
        "passed_over": Value::from_iter(passed_over),
        "visibility": Map::from_iter(visibility),
    })
}
