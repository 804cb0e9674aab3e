//! The cache's promises, with a compiler that counts its runs.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use simt_image::Target;
use simt_types::{ComputeApi, Version, compile_error};

use super::*;

const GOAL: Goal<'_> = Goal { target: "sm_90", driver: None };

/// Its code is the unit's own text.
#[derive(Debug, Default)]
struct Echo {
    version: &'static str,
    /// Whether compiling brings in a copy that its identity did not cover before.
    strays: bool,
    /// A file that it reads by itself.
    reads: Option<PathBuf>,
    runs: AtomicUsize,
}

impl Compiler for Echo {
    fn api(&self) -> ComputeApi {
        ComputeApi::Cuda
    }

    fn extension(&self, _: &Target) -> &'static str {
        "bin"
    }

    fn prelude(&self) -> &'static str {
        ""
    }

    fn identity(&self) -> Result<String, CompileError> {
        Ok(format!("{} {}", self.version, self.strays && self.runs.load(Ordering::SeqCst) > 0))
    }

    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError> {
        self.runs.fetch_add(1, Ordering::SeqCst);
        if unit.text.contains("slow") {
            std::thread::sleep(Duration::from_millis(100));
        }
        if unit.text.contains("wrong") {
            return Err(compile_error::rejected("error: wrong"));
        }
        let headers = unit.headers.iter().filter(|header| header.name.contains("header"));
        let code = headers.fold(unit.text.clone(), |code, header| code + &header.text).into_bytes();
        let lowered_names = vec![("fill<int>".into(), "_Z4fill".into())];
        let outside_files = Some(Vec::from_iter(self.reads.clone()));
        let (target, log) = (goal.target.into(), "a warning".into());
        Ok(Output { code, target, log, lowered_names, outside_files, ..Output::default() })
    }
}

impl Echo {
    /// Returns whether a process that has nothing in memory yet would run the compiler.
    fn runs_for(&self, root: &Path, source: &Source, goal: Goal<'_>) -> bool {
        let before = self.runs.load(Ordering::SeqCst);
        new_process(root).compile(self, source, goal).unwrap();
        self.runs.load(Ordering::SeqCst) > before
    }
}

fn new_process(root: &Path) -> Cache {
    Cache::new(Some(DiskCache::new(root, 128 << 10)))
}

fn source(text: &str) -> Source {
    Source::new("k.cu", text)
}

fn entries(root: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(root.join("kernels")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| !path.ends_with("simt-tally")).collect()
}

#[test]
fn a_hit_gives_all_that_the_compiler_gave() {
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    let [cold, warm] =
        [(); 2].map(|()| new_process(root.path()).compile(&echo, &source("a"), GOAL).unwrap());
    assert_eq!((cold, echo.runs.into_inner()), (warm, 1));
}

#[test]
fn everything_that_changes_the_result_changes_the_key() {
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    let base = || source("#include \"a.h\"").header("a.h", "1");
    for changed in [
        base(),
        source("#include \"a.h\"\n;").header("a.h", "1"),
        base().header("a.h", "2"),
        base().define("A", 1),
        base().define("A", 2),
        base().option("-x").option("-y"),
        base().option("-x-y"),
        base().instantiate("-x-y"),
    ] {
        assert!(echo.runs_for(root.path(), &changed, GOAL), "{changed:?}");
        assert!(!echo.runs_for(root.path(), &changed, GOAL), "{changed:?}");
    }
    assert!(echo.runs_for(root.path(), &base(), Goal { target: "sm_80", ..GOAL }));
    assert!(echo.runs_for(root.path(), &base(), Goal { driver: Some(Version::default()), ..GOAL }));
    assert!(Echo { version: "2", ..Echo::default() }.runs_for(root.path(), &base(), GOAL));
    assert!(!echo.runs_for(root.path(), &base().header("unused.h", "3"), GOAL));
}

#[test]
fn headers_on_disk_and_those_that_newly_shadow_them_are_in_the_key() {
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    let write = |name: &str, text: &str| {
        fs::create_dir_all(root.path().join(name).parent().unwrap()).unwrap();
        fs::write(root.path().join(name), text).unwrap();
    };
    let source = source("#include <outer.h>\n#if __has_include(<maybe.h>)\n#endif");
    let source = source
        .include_dir(root.path().join("first"))
        .option("-I")
        .option(root.path().join("second").to_str().unwrap());
    let cache = new_process(root.path());
    let code =
        || String::from_utf8(cache.compile(&echo, &source, GOAL).unwrap().code.clone()).unwrap();

    write("second/outer.h", "#include \"sub/inner.h\"");
    for (name, text) in [
        ("second/sub/inner.h", "one!"),
        ("second/sub/inner.h", "two!"),
        ("first/outer.h", "three!"),
    ] {
        write(name, text);
        assert!(code().contains(text));
    }
    write("second/maybe.h", "");
    assert!(code().contains("#if (1)"));
}

#[test]
fn output_is_not_kept_under_a_key_that_leaves_out_its_compiler() {
    let root = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        assert!(Echo { strays: true, ..Echo::default() }.runs_for(root.path(), &source(""), GOAL));
    }
}

#[test]
fn a_source_whose_headers_cannot_be_known_is_always_compiled() {
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    for source in [
        source("#include WHICH"),
        source("#include_next <a.h>"),
        source("#if __has_include(WHICH)\n#endif"),
        source("").option("--pre-include=a.h"),
        source("").option(format!("--sysroot={}", root.path().display())),
    ] {
        assert!((0..2).all(|_| echo.runs_for(root.path(), &source, GOAL)));
    }
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    echo.runs_for(root.path(), &source("other"), GOAL);
    let other = entries(root.path()).remove(0);
    echo.runs_for(root.path(), &source("a"), GOAL);
    let path = entries(root.path()).into_iter().find(|path| *path != other).unwrap();
    let good = fs::read(&path).unwrap();
    let flipped = |at: usize| [&good[..at], &[!good[at]], &good[at + 1..]].concat();
    let cut = [0, 7, 30, good.len() - 1].map(|len| good[..len].to_vec());
    let flips = [6, 10, 30, 42, 500, good.len() - 1].map(flipped);
    for damaged in cut.into_iter().chain(flips).chain([fs::read(other).unwrap()]) {
        fs::write(&path, damaged).unwrap();
        assert!(echo.runs_for(root.path(), &source("a"), GOAL));
        assert_eq!(fs::read(&path).unwrap(), good);
    }
}

#[test]
fn an_unwritable_folder_only_costs_speed() {
    let (file, echo) = (tempfile::NamedTempFile::new().unwrap(), Echo::default());
    let cache = new_process(file.path());
    for _ in 0..2 {
        assert_eq!(cache.compile(&echo, &source("a"), GOAL).unwrap().log, "a warning");
    }
    assert_eq!(echo.runs.into_inner(), 1);
}

#[cfg(unix)]
#[test]
fn the_folder_is_private_and_one_that_is_not_is_left_alone() {
    use std::os::unix::fs::PermissionsExt;
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    echo.runs_for(root.path(), &source("a"), GOAL);
    let (dir, entry) = (root.path().join("kernels"), entries(root.path()).remove(0));
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&dir), mode(&entry)), (0o700, 0o600));

    for path in [entry, dir] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(echo.runs_for(root.path(), &source("a"), GOAL));
    }
    echo.runs_for(root.path(), &source("b"), GOAL);
    assert_eq!(entries(root.path()).len(), 1);
}

#[test]
fn the_limit_holds_and_entries_in_use_stay() {
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    let disk = new_process(root.path()).disk.unwrap();
    for index in 0..100 {
        assert_eq!(echo.runs_for(root.path(), &source("favourite"), GOAL), index == 0);
        assert!(echo.runs_for(root.path(), &source(&index.to_string()), GOAL));
        assert!(disk.usage().unwrap().bytes <= disk.limit_bytes());
        for file in entries(root.path())
            .iter()
            .map(|path| fs::File::options().write(true).open(path).unwrap())
        {
            let used: SystemTime = file.metadata().unwrap().modified().unwrap();
            file.set_modified(used - Duration::from_secs(3600)).unwrap();
        }
    }
    assert!(echo.runs_for(root.path(), &source("0"), GOAL));
    assert!(!echo.runs_for(root.path(), &source("99"), GOAL));
}

#[test]
fn memory_is_limited_too() {
    let mut memory = Memory::default();
    let output = Arc::new(Output { code: vec![0; MEMORY_BYTES / 4], ..Output::default() });
    let outcome = Ok(Entry { output, state: Some(0) });
    for key in 0..10 {
        memory.slots.insert(key, Arc::new(outcome.clone().into()));
        memory.settle(key, &outcome);
        assert!(memory.slots.len() <= 4 && memory.slots.contains_key(&key));
    }
}

#[test]
fn threads_that_want_one_kernel_compile_it_once() {
    let (cache, echo) = (Cache::new(None), Echo::default());
    let outputs =
        crate::parallel(8, &[(); 8], |()| cache.compile(&echo, &source("slow"), GOAL).unwrap());
    assert!(outputs.iter().all(|output| Arc::ptr_eq(output, &outputs[0])));
    assert_eq!(echo.runs.into_inner(), 1);
}

#[test]
fn a_failure_is_not_kept() {
    let (cache, echo) = (Cache::new(None), Echo::default());
    for _ in 0..2 {
        let error = cache.compile(&echo, &source("wrong"), GOAL).unwrap_err();
        assert_eq!(error.log().trim_end(), "error: wrong");
    }
    assert_eq!(echo.runs.into_inner(), 2);
}

#[test]
fn writers_readers_and_clearing_can_share_a_folder() {
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    crate::parallel(8, &Vec::from_iter(0..400), |index| {
        let (cache, text) = (new_process(root.path()), format!("kernel {}!", index % 50));
        let output = cache.compile(&echo, &source(&text), GOAL).unwrap();
        assert!(str::from_utf8(&output.code).unwrap().contains(&text));
        if index % 97 == 0 {
            cache.disk().unwrap().clear().unwrap();
        }
    });
    assert!(entries(root.path()).iter().all(|path| path.extension().is_none()));
}

#[test]
fn clearing_removes_entries_and_nothing_else() {
    let (root, echo) = (tempfile::tempdir().unwrap(), Echo::default());
    echo.runs_for(root.path(), &source("a"), GOAL);
    let hash = "d41d8cd98f00b204e9800998ecf8427e";
    let mine = [hash, &format!("{hash}.cu"), "notes.txt", "tally"];
    let mine = mine.map(|name| root.path().join("kernels").join(name));
    mine.iter().for_each(|file| fs::write(file, "my own file").unwrap());
    assert_eq!(new_process(root.path()).disk().unwrap().clear().unwrap().entries, 1);
    // Eviction spares them too.
    (0..40)
        .for_each(|index| assert!(echo.runs_for(root.path(), &source(&index.to_string()), GOAL)));
    new_process(root.path()).disk().unwrap().clear().unwrap();
    let mut left = entries(root.path());
    left.sort();
    assert_eq!(left, mine);
}

#[test]
fn a_file_that_the_compiler_found_makes_a_hit_stale_in_memory_and_on_disk() {
    let root = tempfile::tempdir().unwrap();
    let file = root.path().join("found.h");
    let (echo, cache) = (Echo { reads: Some(file.clone()), ..Echo::default() }, Cache::new(None));
    for (round, text) in [None, Some(""), Some("1"), Some("2")].into_iter().enumerate() {
        text.inspect(|text| fs::write(&file, text).unwrap());
        assert!(echo.runs_for(root.path(), &source("a"), GOAL));
        assert!(!echo.runs_for(root.path(), &source("a"), GOAL));
        (0..2).for_each(|_| drop(cache.compile(&echo, &source("a"), GOAL).unwrap()));
        assert_eq!(echo.runs.load(Ordering::SeqCst), 2 * (round + 1));
    }
}
