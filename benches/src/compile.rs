//! What compiling at run time costs: from the disk cache in a new process, and with no cache.
//!
//! Each measure runs in children, which have a cache folder of their own.

use std::env;
use std::ffi::{CString, c_char, c_void};
use std::path::Path;
use std::process::Command;
use std::ptr::{null, null_mut};

use cudarc::driver::CudaContext;
use libloading::Library;
use simt::{Kernel, Source};

use crate::harness::{Bench, BenchResult, Group, Needs, medians, time};
use crate::raw::check;

pub const GROUPS: &[Group] = &[
    Group { name: "compile_cached", needs: Needs::Cuda, run: cached },
    Group { name: "compile_cold", needs: Needs::Cuda, run: cold },
];

/// Tells a child what to time.
const ROLE: &str = "SIMT_BENCH_ROLE";

/// About the least that can be compiled, which shows simt's own share at its largest.
fn saxpy(serial: u64) -> String {
    format!(
        r#"extern "C" __global__ void saxpy(unsigned n, float a, const float* x, float* y) {{
            unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n && n != {}u) y[i] = a * x[i] + y[i];
        }}"#,
        serial as u32
    )
}

fn with_simt(bench: &Bench, text: &str) -> BenchResult {
    let module = bench.gpu.compile(&Source::new("saxpy.cu", text))?;
    Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
    Ok(())
}

/// Runs `group` in a new process, and returns what it printed.
fn child(group: &str, role: &str, cache: &Path) -> BenchResult<String> {
    let mut command = Command::new(env::current_exe()?);
    let output = command.arg(group).env(ROLE, role).env("SIMT_CACHE_DIR", cache).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn cached(bench: &Bench) -> BenchResult {
    let text = saxpy(0);
    let seconds = match env::var(ROLE).as_deref() {
        Ok("simt") => time(|| with_simt(bench, &text))?,
        Ok("cudarc") => {
            let context = CudaContext::new(bench.gpu.physical().index().try_into()?)?;
            time(|| {
                let module = context.load_module(cudarc::nvrtc::compile_ptx(&text)?)?;
                Ok(module.load_function("saxpy").map(drop)?)
            })?
        }
        _ => {
            // The round that warms up fills the cache.
            let cache = tempfile::tempdir()?;
            let timed = |role| Ok(child("compile_cached", role, cache.path())?.trim().parse()?);
            let [simt, cudarc] = medians(5, [&mut || timed("simt"), &mut || timed("cudarc")])?;
            bench.report("compile_cached", "ms", simt * 1e3, "cudarc", cudarc * 1e3);
            return Ok(());
        }
    };
    println!("{seconds}");
    Ok(())
}

/// simt also writes its cache and loads the module; NVRTC alone only makes the cubin.
fn cold(bench: &Bench) -> BenchResult {
    if env::var_os(ROLE).is_none() {
        print!("{}", child("compile_cold", "both", tempfile::tempdir()?.path())?);
        return Ok(());
    }
    // NVRTC has a cache of its own, so no text may have been compiled before, by any process.
    let fresh = || {
        Ok::<_, std::time::SystemTimeError>(saxpy(
            std::time::UNIX_EPOCH.elapsed()?.as_micros() as u64
        ))
    };
    with_simt(bench, &fresh()?)?;
    let nvrtc = loaded_nvrtc()?;
    let arch = CString::new(format!("-arch={}", bench.gpu.properties().target))?;
    let [simt, alone] = medians(
        41,
        [&mut || time(|| with_simt(bench, &fresh()?)), &mut || {
            time(|| with_nvrtc(&nvrtc, &CString::new(fresh()?)?, &arch))
        }],
    )?;
    bench.report("compile_cold", "ms", simt * 1e3, "NVRTC alone", alone * 1e3);
    Ok(())
}

/// The copy that simt chose.
fn loaded_nvrtc() -> BenchResult<Library> {
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let mut files = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let file = files.find(|file| file.contains("/libnvrtc.so")).ok_or("NVRTC is not loaded")?;
    // SAFETY: it is loaded already, so nothing runs.
    Ok(unsafe { Library::new(file) }?)
}

fn with_nvrtc(nvrtc: &Library, text: &CString, arch: &CString) -> BenchResult {
    type Program = *mut c_void;
    type Strings = *const *const c_char;
    type Create = unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        i32,
        Strings,
        Strings,
    ) -> i32;
    type Compile = unsafe extern "C" fn(Program, i32, Strings) -> i32;
    type Get = unsafe extern "C" fn(Program, *mut c_void) -> i32;
    type Destroy = unsafe extern "C" fn(*mut Program) -> i32;

    let (mut program, mut bytes) = (null_mut(), 0_usize);
    // SAFETY: these are NVRTC's signatures, and the cubin has the room that NVRTC asked for.
    unsafe {
        let create = nvrtc.get::<Create>(b"nvrtcCreateProgram")?;
        check(create(&raw mut program, text.as_ptr(), c"saxpy.cu".as_ptr(), 0, null(), null()))?;
        check(nvrtc.get::<Compile>(b"nvrtcCompileProgram")?(program, 1, &arch.as_ptr()))?;
        check(nvrtc.get::<Get>(b"nvrtcGetCUBINSize")?(program, (&raw mut bytes).cast()))?;
        let mut cubin = vec![0_u8; bytes];
        check(nvrtc.get::<Get>(b"nvrtcGetCUBIN")?(program, cubin.as_mut_ptr().cast()))?;
        check(nvrtc.get::<Destroy>(b"nvrtcDestroyProgram")?(&raw mut program))
    }
}
