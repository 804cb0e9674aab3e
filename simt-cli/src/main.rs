//! The `simt` command. Each subcommand has a module with its `Args` and its `run`.

mod cache;
mod compile;
mod info;
mod inspect;
mod selftest;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The result of a subcommand. An error is printed after `simt: `, and the exit status is 1.
type CommandResult = Result<(), Box<dyn std::error::Error>>;

/// Lists and tests GPUs, and inspects and compiles their kernels.
#[derive(Parser)]
#[command(name = "simt", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Info(info::Args),
    Selftest(selftest::Args),
    Inspect(inspect::Args),
    Compile(compile::Args),
    Cache(cache::Args),
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let outcome = match Cli::parse().command {
        Command::Info(args) => info::run(&args, out),
        Command::Selftest(args) => selftest::run(&args, out),
        Command::Inspect(args) => inspect::run(&args, out),
        Command::Compile(args) => compile::run(&args, out),
        Command::Cache(args) => cache::run(&args, out),
    };
    match outcome.and_then(|()| Ok(out.flush()?)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader closed the pipe, as `head` does. So a subcommand may pass on a failure to
        // print only once its work is done.
        Err(error) if is_broken_pipe(&*error) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "simt: {error}");
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
