//! Compares the public API of the crates that users import with `recorded/`, or rewrites that.
//! `scripts/checks/public-api.sh` runs it, on a folder of rustdoc's JSON.

mod listing;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use listing::{AnyResult, Crate};

const PROMISED: [&str; 5] = ["simt", "simt_build", "simt_collectives", "simt_kernel", "simt_ops"];
/// The crates whose items count only where a promised one exports them.
const INNER: [&str; 9] = [
    "simt_abi",
    "simt_compile",
    "simt_image",
    "simt_types",
    "simt_loader",
    "simt_core",
    "simt_cpu",
    "simt_cuda",
    "simt_hip",
];

fn main() -> AnyResult<ExitCode> {
    let (json, bless) = match &Vec::from_iter(env::args().skip(1))[..] {
        [json] => (json.clone(), false),
        [json, flag] if flag == "--bless" => (json.clone(), true),
        _ => return Err("usage: scripts/checks/public-api.sh [--bless]".into()),
    };
    let read = |name| Crate::read(Path::new(&json), name);
    let inner = INNER.into_iter().map(read).collect::<AnyResult<Vec<_>>>()?;
    let mut is_recorded = true;
    for name in PROMISED {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("recorded/{name}.txt"));
        let now = read(name)?.listing(&inner);
        if bless {
            fs::write(&file, &now)?;
        }
        let recorded = fs::read_to_string(&file).map_err(|e| format!("{}: {e}", file.display()))?;
        match differences(&recorded, &now) {
            None => println!("{name}: {} lines, as recorded", now.lines().count()),
            Some(report) => {
                println!("{name}: {report}");
                is_recorded = false;
            }
        }
    }
    if !is_recorded {
        println!("if this is meant, run `scripts/checks/public-api.sh --bless`");
    }
    Ok(if is_recorded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Additions count too: a new variant or required method can break users, and an item that is not
/// recorded could later go unnoticed.
fn differences(recorded: &str, now: &str) -> Option<String> {
    let [recorded, now] = [recorded, now].map(|text| BTreeSet::from_iter(text.lines()));
    let removed = String::from_iter(recorded.difference(&now).map(|line| format!("\n- {line}")));
    let added = String::from_iter(now.difference(&recorded).map(|line| format!("\n+ {line}")));
    match (removed.is_empty(), added.is_empty()) {
        (true, true) => None,
        (true, false) => Some(format!("additions that are not recorded{added}")),
        (false, _) => Some(format!("BREAK: items were removed or changed{removed}{added}")),
    }
}

#[cfg(test)]
mod tests {
    use super::differences;

    #[test]
    fn a_changed_line_is_a_break_and_a_new_one_is_not() {
        assert_eq!(differences("a\nb\n", "b\na\n"), None);
        assert_eq!(differences("a\n", "a\nb\n").unwrap(), "additions that are not recorded\n+ b");
        let changed = differences("a\nb\n", "a\nc\n").unwrap();
        assert_eq!(changed, "BREAK: items were removed or changed\n- b\n+ c");
    }
}
