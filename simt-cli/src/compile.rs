//! `simt compile`: a C++ source to an image for each named target, with no device.

use std::io::{self, Write};
use std::path::PathBuf;
use std::{fs, thread};

use simt_compile::{Goal, Source, compile, compiler, file_name, parallel};
use simt_image::Target;

use crate::CommandResult;

/// Compile a CUDA or HIP C++ source for named targets; no GPU is needed
#[derive(clap::Args)]
pub struct Args {
    /// The source, whatever its extension
    file: PathBuf,
    /// What to compile for, such as sm_90,compute_75,gfx1100,cpu
    #[arg(short, long, value_delimiter = ',', value_name = "TARGETS")]
    target: Vec<String>,
    /// The folder for the images, which is created
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// Search this folder for headers
    #[arg(short = 'I', long, value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]")]
    define: Vec<String>,
    /// Compile this instance of a kernel template, such as 'fill<float>'
    #[arg(long, value_name = "EXPRESSION")]
    instantiate: Vec<String>,
    /// Make a warp as wide as the device's own, and not 32 lanes [default: true for FILE.hip]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    native_warps: Option<bool>,
    /// Pass this argument to the compilers
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    option: Vec<String>,
}

pub fn run(args: &Args, out: &mut dyn Write) -> CommandResult {
    let mut targets = Vec::new();
    for name in &args.target {
        let target: Target = name.parse()?;
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    if targets.is_empty() {
        return Err("no target is named; add one, as in --target sm_90,gfx1100,cpu".into());
    }
    let source = Source::from_file(&args.file)?;
    let source = args.include.iter().fold(source, Source::include_dir);
    let source =
        args.define.iter().map(|define| format!("-D{define}")).fold(source, Source::option);
    let source = args.instantiate.iter().fold(source, Source::instantiate);
    let source = args.native_warps.into_iter().fold(source, Source::native_warps);
    let source = args.option.iter().fold(source, Source::option);

    let jobs = thread::available_parallelism().map_or(1, usize::from);
    let outputs = parallel(jobs, &targets, |target| {
        compile(compiler(target.api()), &source, Goal { target: &target.to_string(), driver: None })
    });
    // Nothing is written unless every target compiles.
    let outputs = outputs.into_iter().collect::<Result<Vec<_>, _>>()?;

    let dir = &args.output;
    fs::create_dir_all(dir).map_err(|error| format!("cannot create {}: {error}", dir.display()))?;
    let stem = args.file.file_stem().unwrap_or_default().to_string_lossy();
    let mut report = String::new();
    for (target, output) in targets.iter().zip(outputs) {
        let path = dir.join(file_name(&stem, target));
        fs::write(&path, &output.code)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        if !output.log.is_empty() {
            // Warnings that nobody reads must not keep the other images from being written.
            let _ = writeln!(io::stderr(), "for {target}:\n{}", output.log);
        }
        report += &format!("{}\n", path.display());
        for (name, symbol) in output.lowered_names.iter().filter(|(name, symbol)| name != symbol) {
            report += &format!("  {name} is {symbol}\n");
        }
    }
    Ok(out.write_all(report.as_bytes())?)
}
