//! Finds the edges in a PNG file, or in a test card, and writes them to `edges.png` or the path given:
//! `edges [INPUT [OUTPUT]]`. The four steps are four kernels, and none is written by hand.

use std::error::Error;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use simt::{Gpu, PhysicalGpu};
use simt_ops::{DType, Fusion, Input, Layout, OpLauncher, Operation, Output, ReduceOp};

/// Rows of pixels, each of which is grey or RGB, perhaps with an alpha after it.
struct Picture {
    /// The height, the width and the channels.
    shape: [usize; 3],
    bytes: Vec<u8>,
}

fn main() -> ExitCode {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let (input, output) = (paths.next(), paths.next().unwrap_or_else(|| "edges.png".into()));
    if let Err(error) = run(input.as_deref(), &output) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(input: Option<&Path>, output: &Path) -> Result<(), Box<dyn Error>> {
    let read =
        |path: &Path| read_png(path).map_err(|e| format!("cannot read {}: {e}", path.display()));
    let picture = input.map_or_else(|| Ok(test_card(600, 800)), read)?;
    let [height, width, _] = picture.shape;
    if height.min(width) < 3 {
        return Err(
            format!("a picture of {width}x{height} pixels is too small to have edges").into()
        );
    }
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let edges = find_edges(&gpu, &picture)?;

    let mut file = Vec::new();
    let encoder = png::Encoder::new(&mut file, width as u32 - 2, height as u32 - 2);
    encoder.write_header()?.write_image_data(&edges)?;
    let shown = output.display();
    std::fs::write(output, file).map_err(|error| format!("cannot write {shown}: {error}"))?;
    println!("found the edges in {width}x{height} pixels on {gpu}, and wrote {shown}");
    Ok(())
}

/// The strength of the edge at each pixel but those of the border, where the strongest is 255.
fn find_edges(gpu: &Gpu, picture: &Picture) -> simt::Result<Vec<u8>> {
    let (ops, stream) = (OpLauncher::new(gpu)?, gpu.stream()?);
    let [height, width, channels] = picture.shape;

    // Brightness is a weighted sum over the colours. The weights are broadcast to every pixel.
    let weights =
        gpu.buffer_from_slice::<f32>(if channels < 3 { &[1.0] } else { &[0.299, 0.587, 0.114] })?;
    let colours = Layout::contiguous(&picture.shape)?.narrow(2, 0..weights.len())?;
    let (pixels, mut grey) =
        (gpu.buffer_from_slice(&picture.bytes)?, gpu.zeroed::<f32>(height * width)?);
    let inputs = [Input::new(&pixels, &colours), Input::from(&weights)];
    let one_for_each_pixel = Layout::contiguous(&[height, width, 1])?;
    ops.launch(&stream, weighted_sum()?, Output::new(&mut grey, &one_for_each_pixel), &inputs)?;

    // A pixel's neighbours are the same picture, seen through windows that are shifted by one.
    let plane = Layout::contiguous(&[height, width])?;
    let window = |at: usize| {
        plane.narrow(0, at / 3..at / 3 + height - 2)?.narrow(1, at % 3..at % 3 + width - 2)
    };
    let windows =
        [0, 1, 2, 3, 5, 6, 7, 8].into_iter().map(window).collect::<simt::Result<Vec<_>>>()?;
    let neighbours: Vec<_> = windows.iter().map(|window| Input::new(&grey, window)).collect();
    let mut strength = gpu.zeroed::<f32>(windows[0].len())?;
    ops.launch(&stream, sobel()?, &mut strength, &neighbours)?;

    // The greatest strength stays on the device, so the host waits only for the result.
    let (mut strongest, mut edges) = (gpu.zeroed::<f32>(1)?, gpu.zeroed::<u8>(strength.len())?);
    ops.launch_reduce_all(&stream, ReduceOp::Max, &mut strongest, &strength)?;
    ops.launch(&stream, to_grey_level()?, &mut edges, &[(&strength).into(), (&strongest).into()])?;
    edges.to_vec()
}

fn weighted_sum() -> simt::Result<Operation> {
    let fusion = Fusion::new();
    let (colour, weight) = (fusion.input(DType::U8), fusion.input(DType::F32));
    Operation::fused_reduce(ReduceOp::Sum, colour.cast(DType::F32) * weight)
}

fn sobel() -> simt::Result<Operation> {
    let fusion = Fusion::new();
    let [nw, n, ne, w, e, sw, s, se] = fusion.inputs(DType::F32);
    let across = (ne + 2.0 * e + se) - (nw + 2.0 * w + sw);
    let down = (sw + 2.0 * s + se) - (nw + 2.0 * n + ne);
    Operation::fused((across.sqr() + down.sqr()).sqrt())
}

/// The square root brings out faint edges. A blank picture gives 0 / 0, which the cast makes 0.
fn to_grey_level() -> simt::Result<Operation> {
    let fusion = Fusion::new();
    let [strength, strongest] = fusion.inputs(DType::F32);
    Operation::fused(((strength / strongest).sqrt() * 255.0).round().cast(DType::U8))
}

fn read_png(path: &Path) -> Result<Picture, Box<dyn Error>> {
    let mut decoder = png::Decoder::new(Cursor::new(std::fs::read(path)?));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let mut bytes = vec![0; reader.output_buffer_size().ok_or("it is too large")?];
    let frame = reader.next_frame(&mut bytes)?;
    Ok(Picture {
        shape: [frame.height as usize, frame.width as usize, frame.color_type.samples()],
        bytes,
    })
}

/// Red rings, green squares and blue stripes.
fn test_card(height: usize, width: usize) -> Picture {
    let pixel = |(y, x): (usize, usize)| {
        let radius = (y.abs_diff(height / 2).pow(2) + x.abs_diff(width / 2).pow(2)).isqrt();
        [radius / 40, y / 100 + x / 100, (x + y) / 25].map(|band| band as u8 % 2 * 255)
    };
    let bytes = (0..height * width).flat_map(|index| pixel((index / width, index % width)));
    Picture { shape: [height, width, 3], bytes: bytes.collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_in_green_is_stronger_than_one_in_blue() -> simt::Result<()> {
        let (black, green, cyan) = ([0, 0, 0, 7], [0, 255, 0, 99], [0, 255, 255, 0]);
        let row = [black, black, black, green, green, green, cyan, cyan];
        let picture = Picture { shape: [4, 8, 4], bytes: row.as_flattened().repeat(4) };
        let edges = find_edges(&Gpu::new(PhysicalGpu::any_or_cpu()?)?, &picture)?;
        // 112 is 255 * sqrt(0.114 / 0.587).
        assert_eq!(edges, [0, 255, 255, 0, 112, 112].repeat(2));
        Ok(())
    }
}
