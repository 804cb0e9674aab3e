//! Draws the Mandelbrot set on the best device, and writes it to `mandelbrot.png` or the path given.

mod kernel;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use kernel::{View, mandelbrot};
use simt::{Gpu, LaunchParams, PhysicalGpu};

const WIDTH: u32 = 1200;
const HEIGHT: u32 = 900;

fn main() -> ExitCode {
    let path = std::env::args_os().nth(1).map_or_else(|| "mandelbrot.png".into(), PathBuf::from);
    if let Err(error) = run(&path) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run(path: &Path) -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let kernel = mandelbrot::load_on(&gpu)?;
    let start = Instant::now();
    let pixels = draw(&gpu, &kernel, WIDTH, HEIGHT)?;
    let elapsed = start.elapsed();

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, WIDTH, HEIGHT);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(pixels.as_flattened())?;
    let (device, shown) = (&gpu.properties().name, path.display());
    std::fs::write(path, file).map_err(|error| format!("cannot write {shown}: {error}"))?;
    println!("drew {WIDTH}x{HEIGHT} pixels on {device} in {elapsed:.1?}, and wrote {shown}");
    Ok(())
}

fn draw(gpu: &Gpu, kernel: &mandelbrot, width: u32, height: u32) -> simt::Result<Vec<[u8; 3]>> {
    let pixel_size = 3.2 / width as f32;
    let view =
        View { left: -2.3, top: pixel_size * height as f32 / 2.0, pixel_size, max_steps: 400 };
    let mut image = gpu.zeroed(width as usize * height as usize)?;
    let params = LaunchParams::new((width.div_ceil(16), height.div_ceil(16)), (16, 16));
    kernel.launch(params, (view, (&mut image, width as usize)))?;
    image.to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_points_outside_the_set_escape() {
        assert_eq!(kernel::escape_time((-1.0, 0.0), 100), None);
        assert!(kernel::escape_time((0.26, 0.0), 100) > kernel::escape_time((1.0, 0.0), 100));
    }

    #[test]
    fn the_black_part_has_the_area_of_the_set() -> simt::Result<()> {
        let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
        let pixels = draw(&gpu, &mandelbrot::load_on(&gpu)?, 200, 150)?;
        let black = pixels.iter().filter(|&&pixel| pixel == [0; 3]).count();
        let area = black as f32 * (3.2_f32 / 200.0).powi(2);
        assert!((area - 1.507).abs() < 0.05, "{area}");
        Ok(())
    }
}
