//! What the host has: its processor, its cores and its memory.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

/// Returns the threads that this process can run at once.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Returns whether kernels may take their AVX2 path.
pub fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("f16c")
        && is_x86_feature_detected!("fma");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Returns whether AVX2's masked loads and stores beat scalar code. On an AMD Zen 5 they stream
/// memory at two thirds of its speed, so only Intel's processors count.
pub fn has_fast_masks() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        static IS_INTEL: OnceLock<bool> = OnceLock::new();
        // The vendor's name starts in this register: "GenuineIntel".
        *IS_INTEL.get_or_init(|| std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu")
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Returns the processor's product name, where the system tells it.
pub fn processor_name() -> String {
    field(Path::new("/proc/cpuinfo"), "model name")
        .unwrap_or_else(|| format!("{} processor", std::env::consts::ARCH))
}

/// The host's memory in bytes, within the limits of this process's control groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostMemory {
    pub total: usize,
    /// What can still be touched without swapping or waking the out-of-memory killer.
    pub available: usize,
}

impl HostMemory {
    pub fn now() -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        physical_memory().within_groups(Path::new("/sys/fs/cgroup"), &groups)
    }

    /// Applies the limit of each group that `groups` lists, and of each one above it.
    fn within_groups(mut self, root: &Path, groups: &str) -> Self {
        const V1: [&str; 3] =
            ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"];
        const V2: [&str; 3] = ["memory.max", "memory.current", "inactive_file"];
        for line in groups.lines() {
            let (group, mount, [limit, usage, reclaimable]) =
                match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                    [_, "", group] => (group, "", V2),
                    [_, "memory", group] => (group, "memory", V1),
                    _ => continue,
                };
            for group in Path::new(group.trim_start_matches('/')).ancestors() {
                let folder = root.join(mount).join(group);
                let number = |file, name| field(&folder.join(file), name)?.parse::<usize>().ok();
                let Some(limit) = number(limit, "") else { continue };
                let cache = number("memory.stat", reclaimable).unwrap_or(0);
                let used = number(usage, "").unwrap_or(0).saturating_sub(cache);
                self.total = self.total.min(limit);
                self.available = self.available.min(limit.saturating_sub(used));
            }
        }
        self
    }
}

/// Returns the memory that this process has touched, where the system tells it.
pub fn resident_bytes() -> Option<usize> {
    kibibytes("/proc/self/status", "RssAnon")
}

#[cfg(unix)]
fn physical_memory() -> HostMemory {
    // SAFETY: `sysconf` only reads settings, and answers -1 for one that it lacks.
    let setting = |name| usize::try_from(unsafe { libc::sysconf(name) }).unwrap_or(usize::MAX);
    let total = setting(libc::_SC_PHYS_PAGES).saturating_mul(setting(libc::_SC_PAGESIZE));
    HostMemory { total, available: kibibytes("/proc/meminfo", "MemAvailable").unwrap_or(total) }
}

#[cfg(windows)]
fn physical_memory() -> HostMemory {
    /// `MEMORYSTATUSEX`.
    #[derive(Default)]
    #[repr(C)]
    struct Status {
        length: u32,
        load: u32,
        total: u64,
        available: u64,
        virtual_memory: [u64; 5],
    }
    #[link(name = "kernel32")]
    unsafe extern "system" {
        safe fn GlobalMemoryStatusEx(status: &mut Status) -> i32;
    }
    let mut status = Status { length: size_of::<Status>() as u32, ..Status::default() };
    // It fails only for a wrong length.
    GlobalMemoryStatusEx(&mut status);
    HostMemory { total: status.total as usize, available: status.available as usize }
}

fn kibibytes(file: &str, name: &str) -> Option<usize> {
    field(Path::new(file), name)?.strip_suffix(" kB")?.parse::<usize>().ok()?.checked_mul(1024)
}

/// Returns what follows `name` on the first line that starts with it.
fn field(file: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let rest = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(rest.trim_start_matches([' ', '\t', ':']).trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_control_group_bounds_the_memory() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "700\n"),
            ("pod/memory.stat", "anon 500\ninactive_file 200\n"),
            ("pod/job/memory.max", "max\n"),
            ("memory/old/memory.limit_in_bytes", "800\n"),
            ("memory/old/memory.usage_in_bytes", "100\n"),
        ] {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        let host = HostMemory { total: 4000, available: 3000 };
        let within = |groups| host.within_groups(root.path(), groups);
        assert_eq!(within("0::/pod/job\n"), HostMemory { total: 1000, available: 500 });
        assert_eq!(within("3:cpu:/pod\n2:memory:/old"), HostMemory { total: 800, available: 700 });
        assert_eq!(within("0::/\n"), host);
    }
}
