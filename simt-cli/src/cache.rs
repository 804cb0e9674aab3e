//! `simt cache`: where compiled kernels are kept, and how much of them.

use std::io::Write;

use serde_json::json;
use simt_compile::{Cache, Usage};

use crate::CommandResult;

/// Show or clear the cache of compiled kernels
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value_t = Action::Show)]
    action: Action,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Print its folder, its size and its limit
    Show,
    /// Remove every compiled kernel, and print what was removed
    Clear,
}

pub fn run(args: &Args, out: &mut dyn Write) -> CommandResult {
    let cache =
        Cache::global().disk().ok_or("this user has no cache folder; set SIMT_CACHE_DIR")?;
    let (dir, limit) = (cache.dir().display().to_string(), cache.limit_bytes());
    let clear = args.action == Action::Clear;
    let (verb, usage) = if clear { ("clear", cache.clear()) } else { ("read", cache.usage()) };
    let Usage { entries, bytes } =
        usage.map_err(|error| format!("cannot {verb} {dir}: {error}"))?;

    let size = format!(
        "{entries} {}, {} KiB",
        if entries == 1 { "entry" } else { "entries" },
        bytes.div_ceil(1024)
    );
    if args.json {
        writeln!(
            out,
            "{}",
            json!({ "dir": dir, "entries": entries, "bytes": bytes, "limit_bytes": limit })
        )?;
    } else if clear {
        writeln!(out, "{dir}: removed {size}")?;
    } else {
        writeln!(out, "{dir}: {size} of at most {} MiB", limit >> 20)?;
    }
    Ok(())
}
