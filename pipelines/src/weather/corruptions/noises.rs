//! Gaussian, shot and impulse noise, drawn anew for each channel of each pixel.

use std::{f64::consts::TAU, sync::LazyLock};

use super::{Severity, plane::byte};
use crate::{Frame, dice::Dice};

/// A distribution is drawn from by looking up this many random bits.
const BITS: u32 = 12;

/// Equally likely values, from ascending values and their probabilities.
fn quantiles<T: Copy>(distribution: impl Iterator<Item = (T, f64)>) -> Vec<T> {
    let (mut table, mut total) = (Vec::with_capacity(1 << BITS), 0.0);
    for (value, probability) in distribution {
        total += probability;
        table.resize(((total * f64::from(1 << BITS)).round() as usize).min(1 << BITS), value);
    }
    table
}

#[inline]
fn draw<T: Copy>(quantiles: &[T], dice: &mut Dice) -> T {
    quantiles[(dice.bits() >> (64 - BITS)) as usize]
}

/// Draws numbers of mean 0 and deviation 1.
pub fn normal(dice: &mut Dice) -> impl FnMut() -> f32 {
    static NORMAL: LazyLock<Vec<f32>> = LazyLock::new(|| {
        let values = (-6000..=6000).map(|thousandths| 1e-3 * f64::from(thousandths));
        quantiles(values.map(|value| (value as f32, 1e-3 * (-0.5 * value * value).exp() / TAU.sqrt())))
    });
    let table = &NORMAL[..];
    move || draw(table, dice)
}

pub fn gaussian(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    let (deviation, mut normal) = (255.0 * severity.pick([0.08, 0.12, 0.18, 0.26, 0.38]), normal(dice));
    frame.rgb.iter_mut().for_each(|level| *level = byte(f32::from(*level) + deviation * normal()));
}

/// As if white were only so many photons, which arrive by Poisson's law.
pub fn shot(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    let white = severity.pick([60.0, 25.0, 12.0, 5.0, 3.0]);
    let table = |level: u8| {
        let mean = white * f64::from(level) / 255.0;
        let counts = std::iter::successors(Some((0.0, (-mean).exp())), |&(count, probability)| {
            Some((count + 1.0, probability * mean / (count + 1.0)))
        });
        quantiles(counts.take(128).map(|(count, probability)| (byte((255.0 * count / white) as f32), probability)))
    };
    let tables: Vec<_> = (0..=u8::MAX).map(table).collect();
    frame.rgb.iter_mut().for_each(|level| *level = draw(&tables[usize::from(*level)], dice));
}

pub fn impulse(frame: &mut Frame, severity: Severity, dice: &mut Dice) {
    let share = severity.pick([0.03, 0.06, 0.09, 0.17, 0.27]);
    for level in &mut frame.rgb {
        let throw = dice.share();
        *level = if throw < share { 255 * u8::from(throw < 0.5 * share) } else { *level };
    }
}
