//! `simt inspect`: the targets, kernels and parameter layouts in an image.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use simt::KernelInfo;

use crate::CommandResult;

/// Stops a file without an end, such as a device, from using up all memory.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// Show the targets, kernels and parameter layouts in an image
#[derive(clap::Args)]
pub struct Args {
    /// PTX, a cubin, a fatbin, an AMD code object or an offload bundle; - is standard input
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Image {
    format: String,
    target: String,
    kernels: Vec<KernelInfo>,
}

pub fn run(args: &Args, out: &mut dyn Write) -> CommandResult {
    let name = args.file.display();
    let bytes = read(&args.file).map_err(|error| format!("cannot read {name}: {error}"))?;
    let images = images(&bytes).map_err(|error| format!("{name}: {error}"))?;
    if args.json {
        let images: Vec<_> = images.iter().map(image_json).collect();
        writeln!(out, "{}", json!({ "images": images }))?;
        return Ok(());
    }
    for Image { format, target, kernels } in &images {
        let plural = if kernels.len() == 1 { "" } else { "s" };
        writeln!(out, "{target} ({format}), {} kernel{plural}", kernels.len())?;
        for kernel in kernels {
            writeln!(out, "  {}", describe(kernel))?;
        }
    }
    Ok(())
}

/// Returns the GPU images in a file, or the host code that `simt compile --target cpu` wrote.
fn images(bytes: &[u8]) -> simt::Result<Vec<Image>> {
    match simt::inspect(bytes) {
        Ok(images) => Ok(images
            .into_iter()
            .map(|image| Image {
                format: image.format.to_string(),
                target: image.target,
                kernels: image.kernels,
            })
            .collect()),
        Err(error) => match simt_image::host::library_kernels(bytes) {
            kernels if kernels.is_empty() => Err(error),
            kernels => Ok(vec![Image { format: "host".into(), target: "cpu".into(), kernels }]),
        },
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 GiB"));
    }
    Ok(bytes)
}

/// Returns a line such as `saxpy(4 bytes at 0, 8 at 8), at most 256 threads`.
fn describe(kernel: &KernelInfo) -> String {
    let params = kernel.params.iter().enumerate().map(|(index, param)| {
        let unit = match (index, param.size) {
            (0, 1) => " byte",
            (0, _) => " bytes",
            _ => "",
        };
        format!("{}{unit} at {}", param.size, param.offset)
    });
    let limit = match (kernel.required_block, kernel.max_threads_per_block) {
        (Some(block), _) => format!(", exactly {}x{}x{} threads", block.x, block.y, block.z),
        (None, Some(threads)) => format!(", at most {threads} threads"),
        (None, None) => String::new(),
    };
    format!("{}({}){limit}", kernel.name.escape_debug(), params.collect::<Vec<_>>().join(", "))
}

fn image_json(image: &Image) -> Value {
    let kernel_json = |kernel: &KernelInfo| {
        let params = kernel.params.iter();
        let params = params.map(|param| json!({ "offset": param.offset, "size": param.size }));
        json!({ "name": kernel.name, "params": Value::from_iter(params) })
    };
    json!({
        "format": image.format,
        "target": image.target,
        "kernels": Value::from_iter(image.kernels.iter().map(kernel_json)),
    })
}
