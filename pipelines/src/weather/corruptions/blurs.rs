//! Defocus, frosted glass, motion and zoom.

use super::{
    Severity,
    plane::{Plane, Tap, bell, each_channel, size_of},
};
use crate::{Frame, dice::Dice};

/// The mean over a disc with a soft rim. The disc is summed by its chords, each grown from the last.
pub fn defocus(frame: &mut Frame, severity: Severity, _: &mut Dice) {
    let (radius, softness) = severity.pick([(3isize, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5)]);
    let reach = |down: isize| (radius * radius - down * down).isqrt();
    let area: isize = (-radius..=radius).map(|down| 2 * reach(down) + 1).sum();
    each_channel(frame, |plane| {
        let (mut chords, mut discs) = (plane.clone(), Plane::zeros(plane.size));
        for half in 0..=radius {
            if half > 0 {
                chords.add(&plane, &[([-half, 0], 1.0), ([half, 0], 1.0)]);
            }
            let rows = (-radius..=radius).filter(|&down| reach(down) == half);
            discs.add(&chords, &rows.map(|down| ([0, down], 1.0 / area as f32)).collect::<Vec<_>>());
        }
        discs.blurred([softness; 2])
    });
}

/// Between two blurs, each pixel takes the colour of one nearby. The published code calls that a swap, but on colour
/// pictures it copies, and the benchmarks were made so.
pub fn glass(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    let (deviation, reach, passes) = severity.pick([(0.7, 1, 2), (0.9, 2, 1), (1.0, 2, 3), (1.1, 3, 2), (1.5, 4, 2)]);
    let [width, height] = size_of(frame);
    each_channel(frame, |plane| plane.blurred([deviation; 2]));
    let pixels = frame.rgb.as_chunks_mut::<3>().0;
    let inner = |length: usize| (reach + 1..(length + 1).saturating_sub(reach)).rev();
    let mut near = |at: usize| at - reach + (((dice.bits() >> 48) as usize * 2 * reach) >> 16);
    for y in (0..passes).flat_map(|_| inner(height)) {
        inner(width).for_each(|x| pixels[y * width + x] = pixels[near(y) * width + near(x)]);
    }
    each_channel(frame, |plane| plane.blurred([deviation; 2]));
}

/// A trail that fades with distance, in one direction only.
pub fn trail(radius: isize, deviation: f32, degrees: f32) -> Vec<Tap> {
    let (down, across) = degrees.to_radians().sin_cos();
    bell(0..=2 * radius, deviation, [across, down])
}

pub fn motion(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    let (radius, deviation) = severity.pick([(10, 3.0), (15, 5.0), (15, 8.0), (15, 12.0), (20, 15.0)]);
    let taps = trail(radius, deviation, dice.within(-45.0..45.0));
    each_channel(frame, |plane| plane.filtered(&taps));
}

/// The mean of the frame and of ever closer views of its middle, each cut at whole pixels.
pub fn zoom(frame: &mut Frame, severity: Severity, _: &mut Dice) {
    let (views, closer) = severity.pick([(12u8, 0.01), (16, 0.01), (11, 0.02), (13, 0.02), (11, 0.03)]);
    each_channel(frame, |plane| {
        let mut sum = plane.clone();
        for factor in (0..views).map(|view| 1.0 + closer * f64::from(view)) {
            let seen = plane.size.map(|side| (side as f64 / factor).ceil());
            let start = [0, 1].map(|axis| ((plane.size[axis] - seen[axis] as usize) / 2) as f32);
            let step = seen.map(|seen| ((seen - 1.0) / ((seen * factor).round() - 1.0).max(1.0)) as f32);
            sum.add(&plane.sampled(plane.size, start, step), &[([0, 0], 1.0)]);
        }
        sum.map(|sum| sum / f32::from(views + 1))
    });
}
