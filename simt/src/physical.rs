//! Finding devices, and choosing one.

use std::fmt;

use simt_core::context::PhysicalDevice;

use crate::back_ends::runtime;
use crate::variants::variants;
use crate::{ComputeApi, DriverReport, Error, Properties, Result, Target};

const VARIABLE: &str = "SIMT_DEVICE";

variants! {
    /// A device that need not be open. It prints as `SIMT_DEVICE` names it: `cuda:0`.
    ///
    /// ```
    /// # use simt::PhysicalGpu;
    /// for gpu in PhysicalGpu::all() {
    ///     println!("{gpu}: {} ({})", gpu.name()?, gpu.target()?);
    /// }
    /// let best = PhysicalGpu::any_or_cpu()?;
    /// assert!(best.properties()?.max_threads_per_block >= 256);
    /// # Ok::<(), simt::Error>(())
    /// ```
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    pub enum PhysicalGpu(PhysicalDevice);
}

impl PhysicalGpu {
    /// Returns the device that `SIMT_DEVICE` names, or else the best GPU: discrete before
    /// integrated, then CUDA before HIP. It is the CPU only if the variable says so.
    ///
    /// It returns `None` if there is no GPU, or the variable cannot be honoured.
    /// [`driver_report`](Self::driver_report) and [`any_or_cpu`](Self::any_or_cpu) say why.
    pub fn any() -> Option<Self> {
        Self::named().ok()?.or_else(Self::best)
    }

    /// As [`any`](Self::any), but the CPU where there is no GPU, or where `SIMT_CHECK` is set.
    ///
    /// # Errors
    ///
    /// If `SIMT_DEVICE` is malformed, or names a device that is not there. It is never overruled.
    pub fn any_or_cpu() -> Result<Self> {
        let best = || if simt_types::diagnostics::wants_checks() { None } else { Self::best() };
        Self::named()?.or_else(best).map_or_else(|| Self::get(ComputeApi::Cpu, 0), Ok)
    }

    /// Returns every device of every back end that works, whatever `SIMT_DEVICE` says. The CPU is
    /// last.
    pub fn all() -> Vec<Self> {
        ComputeApi::ALL.iter().flat_map(|&api| Self::of(api)).collect()
    }

    /// Returns the number of devices that a back end has.
    ///
    /// # Errors
    ///
    /// [`Error::InitializeCuda`] or [`Error::InitializeHip`] if its driver is missing or broken, or
    /// has no device.
    #[doc(alias("cuDeviceGetCount", "hipGetDeviceCount"))]
    pub fn count(api: ComputeApi) -> Result<i32> {
        PhysicalDevice::count(runtime(api))
    }

    /// Returns a back end's device with this index.
    ///
    /// # Errors
    ///
    /// As for [`count`](Self::count), or [`Error::NoSuchDevice`].
    pub fn get(api: ComputeApi, index: i32) -> Result<Self> {
        PhysicalDevice::get(runtime(api), index).map(|device| Self::wrap(api, device))
    }

    /// Returns where a back end's driver was found, or each place that was tried and why it failed.
    pub fn driver_report(api: ComputeApi) -> &'static DriverReport {
        &runtime(api).report
    }

    /// Returns the device's back end.
    pub fn api(&self) -> ComputeApi {
        self.core().api()
    }

    /// Returns the device's index within its back end.
    pub fn index(&self) -> i32 {
        self.core().index()
    }

    /// Returns the device's product name.
    pub fn name(&self) -> Result<String> {
        Ok(self.properties()?.name)
    }

    /// Returns the device's architecture as a number: 90 for `sm_90`, 90010 for `gfx90a` (10000 ×
    /// major + 100 × minor + stepping), and 0 for the CPU.
    pub fn capability(&self) -> Result<i32> {
        Ok(self.target()?.capability())
    }

    /// Returns the device's architecture, such as `sm_90` or `gfx90a:sramecc+:xnack-`.
    pub fn target(&self) -> Result<Target> {
        Ok(self.properties()?.target)
    }

    /// Returns the device's limits, warp size, memory and identity.
    #[doc(alias("cuDeviceGetAttribute", "hipGetDeviceProperties"))]
    pub fn properties(&self) -> Result<Properties> {
        self.core().properties()
    }

    fn of(api: ComputeApi) -> impl Iterator<Item = Self> {
        (0..Self::count(api).unwrap_or(0)).filter_map(move |index| Self::get(api, index).ok())
    }

    fn best() -> Option<Self> {
        let mut integrated = None;
        let vendors = ComputeApi::ALL.iter().copied().filter(|&api| api != ComputeApi::Cpu);
        // This is lazy, so a machine with a discrete NVIDIA card never starts AMD's runtime.
        for gpu in vendors.flat_map(Self::of) {
            match gpu.properties() {
                Ok(properties) if !properties.integrated => return Some(gpu),
                Ok(_) => integrated = integrated.or(Some(gpu)),
                Err(error) => simt_types::note!("passed over {gpu}: {error}"),
            }
        }
        integrated
    }

    /// Returns the device that `SIMT_DEVICE` names, if it is set.
    fn named() -> Result<Option<Self>> {
        let Some(value) = std::env::var_os(VARIABLE) else { return Ok(None) };
        let value = value.to_string_lossy();
        if value.trim().is_empty() {
            return Ok(None);
        }
        let invalid = |reason| Error::invalid_variable(VARIABLE, &value, reason);
        let forms = "it must be cuda, hip or cpu, with an optional index as in hip:1";
        let (api, index) = parse(&value).ok_or_else(|| invalid(forms.to_owned()))?;
        match Self::get(api, index) {
            Err(Error::Forked) => Err(Error::Forked),
            other => other.map(Some).map_err(|error| invalid(error.to_string())),
        }
    }
}

fn parse(text: &str) -> Option<(ComputeApi, i32)> {
    let (name, index) = text.split_once(':').unwrap_or((text, "0"));
    let api = ComputeApi::ALL.iter().find(|api| api.name().eq_ignore_ascii_case(name.trim()))?;
    let index = Some(index.trim()).filter(|index| index.bytes().all(|b| b.is_ascii_digit()))?;
    Some((*api, index.parse().ok()?))
}

impl fmt::Display for PhysicalGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.core().to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_name_is_an_api_and_an_optional_index() {
        assert_eq!(parse("cuda"), Some((ComputeApi::Cuda, 0)));
        assert_eq!(parse(" HIP : 12\n"), Some((ComputeApi::Hip, 12)));
        for bad in ["gpu", "cuda:", "cuda:-1", "cuda:+1", "cuda:1:2", ":0", "cpu:99999999999"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
