//! Contrast, elastic distortion, pixelation and JPEG.

use fast_image_resize::{FilterType, ResizeAlg};
use image::ExtendedColorType;

use super::{
    Severity,
    plane::{Plane, byte, each_channel, luma, paint, size_of},
};
use crate::{Frame, Scaler, dice::Dice, weather::camera::through_jpeg};

const BOX: ResizeAlg = ResizeAlg::Convolution(FilterType::Box);

fn scaled(frame: &Frame, [width, height]: [u32; 2], how: ResizeAlg) -> Frame {
    let mut scaler = Scaler::default();
    let rgb = scaler.scale_by(how, frame, width, height).expect("both sizes are those of frames").to_vec();
    Frame { width, height, rgb, time: frame.time }
}

pub fn contrast(frame: &mut Frame, severity: Severity, _: &mut Dice) {
    let kept = severity.pick([0.4, 0.3, 0.2, 0.1, 0.05]);
    each_channel(frame, |plane| {
        let mean = plane.mean();
        plane.map(|level| mean + kept * (level - mean))
    });
}

/// Moves pixels by noise that is smoothed over a hundredth of each side.
pub fn elastic(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    /// The smoothing is then two cells wide, so finer noise would not show.
    const CELLS: usize = 200;
    let size @ [width, height] = size_of(frame);
    let coarse = size.map(|side| side.min(CELLS));
    let pixels_to_a_cell = (width * height) as f32 / (coarse[0] * coarse[1]) as f32;
    let reach = severity.pick([12.5, 16.25, 21.25, 25.0, 30.0]) * 0.005 * height as f32 / pixels_to_a_cell.sqrt();
    let [across, down] = [(); 2].map(|()| {
        let noise = Plane::drawn(coarse, || dice.within(-reach..reach));
        noise.blurred(coarse.map(|side| 0.01 * side as f32)).stretched(size).values
    });
    each_channel(frame, |plane| {
        let mut values = Vec::with_capacity(width * height);
        for (y, (across, down)) in (0u16..).zip(across.chunks_exact(width).zip(down.chunks_exact(width))) {
            let moves = (0u16..).zip(across.iter().zip(down));
            values.extend(moves.map(|(x, (across, down))| plane.at(f32::from(x) + across, f32::from(y) + down)));
        }
        Plane { size, values }
    });
}

pub fn pixelate(frame: &mut Frame, severity: Severity, _: &mut Dice) {
    let (percent, size) = (severity.pick([60, 50, 40, 30, 25]), [frame.width, frame.height]);
    *frame = scaled(&scaled(frame, size.map(|side| (side * percent / 100).max(1)), BOX), size, ResizeAlg::Nearest);
}

/// The benchmarks' JPEG keeps colour at half size. Our encoder cannot, so colour and brightness pass through it apart.
pub fn jpeg(frame: &mut Frame, severity: Severity, _: &mut Dice) {
    let (quality, size) = (severity.pick([25, 18, 15, 10, 7]), [frame.width, frame.height]);
    let grey: Vec<_> = frame.rgb.as_chunks().0.iter().map(|&pixel| byte(luma(pixel))).collect();
    let mut colour = scaled(frame, size.map(|side| side.div_ceil(2)), BOX);
    colour.rgb = through_jpeg(&colour.rgb, [colour.width, colour.height], ExtendedColorType::Rgb8, quality);
    *frame = scaled(&colour, size, ResizeAlg::Convolution(FilterType::Bilinear));
    paint(frame, through_jpeg(&grey, size, ExtendedColorType::L8, quality), |pixel, grey| {
        let change = f32::from(grey) - luma(pixel);
        pixel.map(|level| f32::from(level) + change)
    });
}
