//! The folders where vendors, package managers and Python wheels put GPU libraries.

use std::env;
use std::path::{Path, PathBuf};

use super::Vendor;

/// Where one vendor's libraries lie. A `*` in a path stands for a version.
struct Layout {
    /// Variables that name a toolkit.
    variables: &'static [&'static str],
    /// Toolkits that no variable names.
    toolkits: &'static [&'static str],
    /// Folders of drivers that the loader may not know.
    drivers: &'static [&'static str],
    /// Folders under `site-packages`.
    wheels: &'static [&'static str],
}

const NVIDIA: Layout = Layout {
    variables: &["CUDA_PATH", "CUDA_HOME"],
    toolkits: if cfg!(windows) {
        &["C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA/v*"]
    } else {
        &["/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda"]
    },
    drivers: if cfg!(windows) {
        &[]
    } else {
        // WSL, containers, NixOS, and Jetson's two.
        &[
            "/usr/lib/wsl/lib",
            "/usr/local/nvidia/lib64",
            "/run/opengl-driver/lib",
            "/usr/lib/aarch64-linux-gnu/nvidia",
            "/usr/lib/aarch64-linux-gnu/tegra",
        ]
    },
    wheels: if cfg!(windows) {
        &["nvidia/cu*/bin/x86_64", "nvidia/cuda_nvrtc/bin", "torch/lib"]
    } else {
        &["nvidia/cu*/lib", "nvidia/cuda_nvrtc/lib", "nvidia/nccl/lib"]
    },
};

const AMD: Layout = Layout {
    variables: &["ROCM_PATH", "HIP_PATH"],
    toolkits: if cfg!(windows) {
        &["C:/Program Files/AMD/ROCm/*"]
    } else {
        &["/opt/rocm", "/opt/rocm-*"]
    },
    drivers: &[],
    wheels: if cfg!(windows) {
        &["_rocm_sdk_core/bin", "torch/lib"]
    } else {
        &[ROCM_CORE_WHEEL, ROCM_LIBRARY_WHEELS[0], ROCM_LIBRARY_WHEELS[1], "torch/lib"]
    },
};

/// AMD splits a release between wheels. This one has the runtime and the compiler.
const ROCM_CORE_WHEEL: &str = "_rocm_sdk_core/lib";
/// These have RCCL: for every card, or for one family.
const ROCM_LIBRARY_WHEELS: [&str; 2] = ["_rocm_sdk_libraries/lib", "_rocm_sdk_libraries_gfx*/lib"];

/// The folders of libraries in a toolkit.
const IN_TOOLKIT: &[&str] = if cfg!(windows) { &["bin/x64", "bin"] } else { &["lib64", "lib"] };

/// The folders of Python's packages under a prefix.
const IN_PREFIX: &[&str] = if cfg!(windows) {
    &["Lib/site-packages"]
} else {
    &["lib/python*/site-packages", "lib/python*/dist-packages"]
};

impl Vendor {
    fn layout(self) -> &'static Layout {
        match self {
            Self::Nvidia => &NVIDIA,
            Self::Amd => &AMD,
        }
    }

    /// Returns every folder where its libraries are looked for, in order. Some may not exist.
    pub fn folders(self) -> Vec<PathBuf> {
        [self.chosen_folders(), self.usual_folders()].concat()
    }

    /// Returns the folders that the user points to: a toolkit's, and the loader's path.
    pub(super) fn chosen_folders(self) -> Vec<PathBuf> {
        let toolkits: Vec<_> = self.layout().variables.iter().filter_map(|v| path_in(v)).collect();
        [below(&toolkits, IN_TOOLKIT), loader_path()].concat()
    }

    /// Returns the folders of the system, drivers, toolkits, conda and wheels.
    pub(super) fn usual_folders(self) -> Vec<PathBuf> {
        let (layout, root) = (self.layout(), [PathBuf::new()]);
        let conda = Vec::from_iter(path_in("CONDA_PREFIX"));
        let mut prefixes = Vec::from_iter(path_in("VIRTUAL_ENV"));
        prefixes.extend_from_slice(&conda);
        if cfg!(unix) {
            prefixes.extend(path_in("HOME").map(|home| home.join(".local")));
            prefixes.push("/usr/local".into());
        }
        let mut packages = paths_in("PYTHONPATH");
        packages.extend(below(&prefixes, IN_PREFIX));
        packages.retain(|folder| folder.is_dir());
        [
            system_folders(),
            below(&root, layout.drivers),
            below(&below(&root, layout.toolkits), IN_TOOLKIT),
            below(&conda, &[if cfg!(windows) { "Library/bin" } else { "lib" }]),
            below(&packages, layout.wheels),
        ]
        .concat()
    }
}

/// Returns the folders of the release that a library belongs to, from its own on.
pub(super) fn beside(library: Option<&Path>) -> Vec<PathBuf> {
    let Some(folder) = library.and_then(Path::parent).filter(|folder| folder.is_absolute()) else {
        return Vec::new();
    };
    let packages = folder.ancestors().nth(2).filter(|_| folder.ends_with(ROCM_CORE_WHEEL));
    let packages = Vec::from_iter(packages.map(Path::to_owned));
    [vec![folder.to_owned()], below(&packages, &ROCM_LIBRARY_WHEELS)].concat()
}

/// Returns the folders that the user has told the system's loader to try first.
pub(super) fn loader_path() -> Vec<PathBuf> {
    if cfg!(windows) { Vec::new() } else { paths_in("LD_LIBRARY_PATH") }
}

/// Returns the system's own folders. The loader tries them too, but stops at the first file with a
/// name, and cannot find a version whose number we do not know.
pub(super) fn system_folders() -> Vec<PathBuf> {
    if cfg!(windows) {
        let mut folders = Vec::from_iter(path_in("SystemRoot").map(|root| root.join("System32")));
        folders.extend(paths_in("PATH"));
        return folders;
    }
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"].map(PathBuf::from).into()
}

/// Returns the path in a variable. An empty variable counts as unset.
pub(super) fn path_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(variable)?).ok()
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter_map(|path| std::path::absolute(path).ok()).collect()
}

/// Returns each pattern under each folder, with every version that is there in place of its `*`.
pub fn below(folders: &[PathBuf], patterns: &[&str]) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for folder in folders {
        for pattern in patterns {
            let Some((before, after)) = pattern.split_once('*') else {
                paths.push(folder.join(pattern));
                continue;
            };
            let (parent, prefix) = before.rsplit_once('/').unwrap_or(("", before));
            let (suffix, rest) = after.split_once('/').unwrap_or((after, ""));
            for mut path in versions(&folder.join(parent), prefix, suffix) {
                path.extend(Path::new(rest));
                paths.push(path);
            }
        }
    }
    paths
}

/// Returns the folder's entries that have a version between `prefix` and `suffix`, newest first.
fn versions(folder: &Path, prefix: &str, suffix: &str) -> Vec<PathBuf> {
    let mut found: Vec<(Vec<u64>, PathBuf)> = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        let version = name.to_str().and_then(|n| n.strip_prefix(prefix)?.strip_suffix(suffix));
        if let Some(version) = version.filter(|v| v.starts_with(|c: char| c.is_ascii_digit())) {
            let numbers = version.split(['.', '_', '-']).map_while(|part| part.parse().ok());
            let numbers: Vec<u64> = numbers.collect();
            let newer = found.partition_point(|(other, _)| *other > numbers);
            found.insert(newer, (numbers, entry.path()));
        }
    }
    found.into_iter().map(|(_, path)| path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_versions_newest_first() {
        let root = tempfile::tempdir().unwrap();
        for name in ["rocm-6.2.4", "rocm-10.0", "rocm-6.10.0", "rocm-docs", "cuda-12"] {
            std::fs::create_dir(root.path().join(name)).unwrap();
        }
        let expected = ["rocm-10.0/lib", "rocm-6.10.0/lib", "rocm-6.2.4/lib", "plain"];
        assert_eq!(
            below(&[root.path().to_owned()], &["rocm-*/lib", "absent/*", "plain"]),
            expected.map(|path| root.path().join(path))
        );
    }
}
