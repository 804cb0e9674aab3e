//! Lays out a machine in a folder and an environment, and runs the calling test there.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs};

use simt::ComputeApi;
use simt_test_support::{Finished, cdylib, is_child, run, this_test};
use tempfile::TempDir;

pub use Vendor::{Cuda, Hip};

/// Which of a test's cases a child is to run.
const CASE: &str = "SIMT_TEST_CASE";

static MOCK: LazyLock<Vec<u8>> =
    LazyLock::new(|| fs::read(cdylib("simt-test-mock-driver")).unwrap());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Cuda,
    Hip,
}

pub const BOTH: [Vendor; 2] = [Cuda, Hip];

impl Vendor {
    pub fn pick<T>(self, cuda: T, hip: T) -> T {
        if self == Cuda { cuda } else { hip }
    }

    pub fn api(self) -> ComputeApi {
        self.pick(ComputeApi::Cuda, ComputeApi::Hip)
    }

    pub fn library_name(self) -> &'static str {
        self.pick("libcuda.so.1", "libamdhip64.so.7")
    }

    pub fn variable(self) -> &'static str {
        self.pick("SIMT_CUDA_LIBRARY", "SIMT_HIP_LIBRARY")
    }

    /// The mock's setting for two cards.
    pub fn two_cards(self) -> &'static str {
        self.pick("devices=sm_90,sm_90", "devices=gfx942,gfx942")
    }
}

/// The mock library, less these symbols.
pub fn mock_without(symbols: &[&str]) -> Vec<u8> {
    let mut bytes = MOCK.clone();
    for symbol in symbols {
        // The names that the loader reads come before the code, and so before any other copy.
        let name = format!("{symbol}\0").into_bytes();
        let at = bytes.windows(name.len()).position(|text| text == name).expect(symbol);
        bytes[at] = b'_';
    }
    bytes
}

pub struct Machine {
    root: TempDir,
    variables: BTreeMap<&'static str, OsString>,
}

impl Machine {
    /// A machine on which each vendor's search is shut off, whatever the real one has.
    pub fn bare() -> Self {
        let mut machine = Self { root: TempDir::new().unwrap(), variables: BTreeMap::new() };
        for vendor in BOTH {
            machine = machine.set_path(vendor.variable(), "absent");
        }
        machine.set_path("LD_LIBRARY_PATH", "first:lib").set_path("HOME", "home")
    }

    /// A machine with this vendor's driver alone.
    pub fn with(vendor: Vendor, settings: &str) -> Self {
        Self::bare().install(vendor, settings, &[])
    }

    /// Puts a driver, which lacks these symbols, on the loader's path.
    pub fn install(self, vendor: Vendor, settings: &str, lacking: &[&str]) -> Self {
        self.searching(vendor)
            .set(vendor.pick("SIMT_MOCK_CUDA", "SIMT_MOCK_HIP"), settings)
            .file(&format!("lib/{}", vendor.library_name()), &mock_without(lacking))
    }

    pub fn searching(mut self, vendor: Vendor) -> Self {
        self.variables.remove(vendor.variable());
        self
    }

    pub fn file(self, path: &str, bytes: &[u8]) -> Self {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub fn set(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(variable, value.as_ref().to_owned());
        self
    }

    /// Sets a variable to a list of paths within the machine.
    pub fn set_path(self, variable: &'static str, paths: &str) -> Self {
        let value = env::join_paths(paths.split(':').map(|path| self.root.path().join(path)));
        self.set(variable, value.unwrap())
    }

    pub fn run(&self, command: &mut Command) -> Finished {
        // What the command sets itself stays, and nothing of the real machine's.
        let own = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let own: Vec<(OsString, OsString)> = own.collect();
        command.env_clear().envs(own);
        run(command.envs(&self.variables).current_dir(self.root.path()), Duration::from_secs(60))
    }

    /// Runs one case of the calling test here.
    pub fn run_case(&self, index: usize) -> Finished {
        self.run(this_test().env(CASE, index.to_string()))
    }
}

/// In a child, the path of a file of its machine.
pub fn here(path: impl AsRef<Path>) -> PathBuf {
    env::current_dir().unwrap().join(path)
}

/// In a child, the case to run. Every panic then ends the process, caught or not and on whichever
/// thread, as under `panic = "abort"`.
pub fn child_case() -> Option<usize> {
    is_child().then(|| {
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            print(panic);
            std::process::abort()
        }));
        env::var(CASE).unwrap().parse().unwrap()
    })
}

/// Runs `program` for each case, on that case's machine, and gives what each child did. In a child
/// it gives nothing.
pub fn run_cases<C: Copy>(
    cases: &[C],
    machine: impl Fn(C) -> Machine,
    program: impl Fn(C),
) -> Vec<(C, Finished)> {
    if let Some(index) = child_case() {
        program(cases[index]);
        return Vec::new();
    }
    cases.iter().enumerate().map(|(index, &case)| (case, machine(case).run_case(index))).collect()
}

/// As [`run_cases`], and each child must pass, print no error and leak nothing.
#[track_caller]
pub fn check_cases<C: Copy>(cases: &[C], machine: impl Fn(C) -> Machine, program: impl Fn(C)) {
    for (_, child) in run_cases(cases, machine, program) {
        let passed = child.status.success() && child.stdout.contains("1 passed");
        assert!(
            passed && child.stderr.lines().all(|line| line.starts_with("mock fails")),
            "{child}"
        );
    }
}

/// As [`check_cases`], on each vendor's driver with these settings.
#[track_caller]
pub fn on_both(settings: impl Fn(Vendor) -> &'static str, program: impl Fn(Vendor)) {
    check_cases(&BOTH, |vendor| Machine::with(vendor, settings(vendor)), program);
}

/// The mock's own choice: one recent card.
pub fn one_card(_: Vendor) -> &'static str {
    ""
}
