//! The kernel, which is compiled for NVIDIA, AMD and the CPU.

use simt_kernel::prelude::*;

/// The part of the plane that a picture shows.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub struct View {
    pub left: f32,
    pub top: f32,
    pub pixel_size: f32,
    pub max_steps: u32,
}

/// Colours each pixel by how soon its point escapes.
#[kernel]
pub fn mandelbrot(view: View, mut image: Out2d<[u8; 3]>) {
    for ((x, y), pixel) in image.iter_mut() {
        let c = (view.left + x as f32 * view.pixel_size, view.top - y as f32 * view.pixel_size);
        *pixel = escape_time(c, view.max_steps).map_or([0; 3], colour);
    }
}

/// The steps until the orbit of `c` is far out, smoothed by how far it overshoots.
pub fn escape_time(c: (f32, f32), max_steps: u32) -> Option<f32> {
    let (mut re, mut im) = c;
    (1..=max_steps).find_map(|step| {
        (re, im) = (re * re - im * im + c.0, 2.0 * re * im + c.1);
        let squared = re * re + im * im;
        (squared > 65536.0).then(|| step as f32 + 4.0 - squared.log2().log2())
    })
}

fn colour(steps: f32) -> [u8; 3] {
    let turn = 2.6 + 1.5 * steps.max(1.0).ln();
    [0.0, 0.6, 1.0].map(|phase| (127.5 + 127.5 * math::fast_cos(turn + phase - 2.0)) as u8)
}
