//! Snow, frost, fog and brightness.

use std::f32::consts::TAU;

use super::{
    Severity,
    blurs::trail,
    noises::normal,
    plane::{Plane, luma, paint, size_of},
};
use crate::{Frame, dice::Dice};

/// Flakes are the peaks of enlarged noise, smeared as they fall. They are laid twice, once upside down.
pub fn snow(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    let (mean, least) = severity.pick([(0.1, 0.5), (0.2, 0.5), (0.55, 0.9), (0.55, 0.85), (0.55, 0.85)]);
    let (flake, whitened) = severity.pick([(3.0, 0.2), (2.0, 0.3), (4.0, 0.3), (4.5, 0.35), (2.5, 0.45)]);
    let (radius, deviation) = severity.pick([(10, 4.0), (12, 4.0), (12, 8.0), (12, 8.0), (12, 12.0)]);
    let (size, fall) = (size_of(frame), trail(radius, deviation, dice.within(-135.0..-45.0)));
    let coarse = size.map(|side| (side as f32 / flake).ceil());
    let noise = Plane::drawn(coarse.map(|side| side as usize), normal(dice)).map(|noise| mean + 0.3 * noise);
    let step = coarse.map(|side| (side - 1.0) / ((side * flake).round() - 1.0));
    let peaks = noise.sampled(size, [0.0; 2], step).map(|peak| if peak < least { 0.0 } else { 255.0 * peak.min(1.0) });
    let flakes = peaks.filtered(&fall).values;
    paint(frame, flakes.iter().zip(flakes.iter().rev()), |pixel, (upright, turned)| {
        let white = 1.5 * luma(pixel) + 127.5;
        pixel.map(f32::from).map(|level| level + whitened * (white - level).max(0.0) + upright + turned)
    });
}

/// The benchmarks add one of five photographs of ice. This ice is drawn, with about their colours and contrast.
pub fn frost(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    /// The photographs are enlarged to cover any frame that is larger than they are.
    const PANE: [f32; 2] = [560.0, 360.0];
    let (kept, added) = severity.pick([(1.0, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75)]);
    let size = size_of(frame);
    let scale = 1.1 * (size[0] as f32 / PANE[0]).max(size[1] as f32 / PANE[1]).max(1.0);
    let pane = size.map(|side| (side as f32 / scale).ceil() as usize);
    let mut ice = ferns(pane, dice).blurred([0.5; 2]).standardised();
    ice.add(&plasma(pane, 1.3, dice).standardised(), &[([0, 0], 0.55)]);
    let (green, contrast) = (dice.within(115.0..210.0), dice.within(16.0..38.0));
    let colour = [green - 4.0 - 60.0 * dice.share().powi(3), green, green + 12.0];
    paint(frame, ice.standardised().stretched(size).values, |pixel, ice| {
        [0, 1, 2].map(|at| kept * f32::from(pixel[at]) + added * (colour[at] + contrast * ice).min(255.0))
    });
}

/// Crystals, some catching the light and some in shade: bent stems, with barbs that shorten toward the tip.
fn ferns(size: [usize; 2], dice: &mut Dice) -> Plane {
    const MARGIN: f32 = 30.0;
    let (mut plane, [width, height]) = (Plane::zeros(size), size.map(|side| side as f32));
    let mut line = |[x, y]: [f32; 2], angle: f32, length: f32, light: f32| {
        let (down, across) = angle.sin_cos();
        for [x, y] in (0..length as u32).map(|step| [x + across * step as f32, y + down * step as f32]) {
            if (0.0..width).contains(&x) && (0.0..height).contains(&y) {
                plane.values[y as usize * size[0] + x as usize] = light;
            }
        }
        [x + across * length, y + down * length]
    };
    for _ in 0..((width + 2.0 * MARGIN) * (height + 2.0 * MARGIN) / 80.0) as usize {
        let mut at = [width, height].map(|side| dice.within(-MARGIN..side + MARGIN));
        let (mut angle, bend, spread) = (dice.within(0.0..TAU), dice.within(-0.05..0.05), dice.within(0.3..1.0));
        let (joints, light) = (3 + (18.0 * dice.share().powi(2)) as u32, dice.within(-0.7..1.0));
        for left in (0..joints).rev() {
            for side in [-spread, spread] {
                line(at, angle + side, (2.0 + left as f32) * dice.within(0.5..1.3), light + dice.within(-0.6..0.3));
            }
            at = line(at, angle, 4.0, light);
            angle += bend;
        }
    }
    plane
}

/// The top left of a square of clouds from 0 to 1, by the diamond-square method. Each halving of the scale divides the
/// roughness by the square of `decay`.
fn plasma(size: [usize; 2], decay: f32, dice: &mut Dice) -> Plane {
    /// Finer detail changes a pixel by less than a level.
    const FINEST: usize = 512;
    let whole = size[0].max(size[1]).next_power_of_two();
    let side = whole.min(FINEST);
    let (mut map, mut half, mut roughness) = (Plane::zeros([side; 2]), side / 2, 1.0);
    while half > 0 {
        let (corners, sides) = ([[0, 0], [0, 2], [2, 0], [2, 2]], [[0, 1], [2, 1], [1, 0], [1, 2]]);
        for ([left, top], neighbours) in [([half, half], corners), ([half, 0], sides), ([0, half], sides)] {
            for y in (top..side).step_by(2 * half) {
                for x in (left..side).step_by(2 * half) {
                    let wrapped = |at: usize, halves: usize| (at + side + halves * half - half) & (side - 1);
                    let value = |[across, down]: [usize; 2]| map.values[wrapped(y, down) * side + wrapped(x, across)];
                    let sum: f32 = neighbours.into_iter().map(value).sum();
                    map.values[y * side + x] = 0.25 * sum + dice.within(-roughness..roughness);
                }
            }
        }
        (half, roughness) = (half / 2, roughness / (decay * decay));
    }
    let (low, high) = map.values.iter().fold((0f32, 0f32), |(low, high), &value| (low.min(value), high.max(value)));
    map.map(|value| (value - low) / (high - low).max(1e-6)).sampled(size, [0.0; 2], [side as f32 / whole as f32; 2])
}

/// Clouds are added, and the sum is dimmed to the frame's own brightest level.
pub fn fog(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    let (thickness, decay) = severity.pick([(1.5, 2.0), (2.0, 2.0), (2.5, 1.7), (2.5, 1.5), (3.0, 1.4)]);
    let (brightest, thickest) = (f32::from(frame.rgb.iter().copied().max().unwrap_or(0)), 255.0 * thickness);
    let (clouds, dimming) = (plasma(size_of(frame), decay, dice), brightest / (brightest + thickest));
    paint(frame, clouds.values, |pixel, cloud| pixel.map(|level| dimming * (f32::from(level) + thickest * cloud)));
}

/// Raises the value, and keeps the hue and the saturation.
pub fn brightness(frame: &mut Frame, severity: Severity, _: &mut Dice) {
    let rise = 255.0 * severity.pick([0.1, 0.2, 0.3, 0.4, 0.5]);
    paint(frame, std::iter::repeat(()), |pixel, ()| {
        let value = f32::from(pixel[0].max(pixel[1]).max(pixel[2]));
        let gain = (value + rise).min(255.0) / value;
        if value == 0.0 { [rise; 3] } else { pixel.map(|level| gain * f32::from(level)) }
    });
}
