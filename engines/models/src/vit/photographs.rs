//! What a patch embedding makes of photographs, worked out without any.
//!
//! The embedding is linear, and in a cosine basis the parts of a photograph's patches are all but uncorrelated. So a
//! channel's variance is the sum, over that basis, of its filter's power times that of photographs. The constants were
//! fitted to the middles of 200 pictures of ImageNet, at 224×224 and with shades from 0 to 1.

use std::f32::consts::PI;

use crate::{Input, Moments, Usual};

const MEAN: [f32; 3] = [0.497, 0.464, 0.419];
/// Brightness, red against blue, and green against both, with the power of each in a patch's mean.
const COLOURS: [([f32; 3], f32); 3] =
    [([0.577, 0.577, 0.577], 26.7), ([0.707, 0.0, -0.707], 2.12), ([0.408, -0.816, 0.408], 0.42)];
/// Of the patches that were measured.
const SIDE: f32 = 16.0;
/// Nine in ten of those pictures lie within this divergence.
const DIVERGENCE: f32 = 0.45;

/// Of the wave with these half periods down and across a patch, as a share of the power in the mean.
fn power(down: usize, across: usize, side: usize) -> f32 {
    let scale = (side as f32 / SIDE).powi(2);
    match (down * down + across * across) as f32 / scale {
        0.0 => scale,
        square => 0.075 * square.powf(-1.12) * (-0.0048 * square).exp(),
    }
}

/// `filters` are in PyTorch's order, for patches of this `side`.
pub(super) fn usual(filters: &[f32], biases: &[f32], side: usize, input: &Input) -> Usual {
    let ((scale, shift), area) = (input.factors(), side * side);
    let wave = |at: usize| {
        let (halves, place) = ((at / side) as f32, (at % side) as f32);
        (PI * halves * (place + 0.5) / side as f32).cos() * (if halves == 0.0 { 1.0 } else { 2.0 } / side as f32).sqrt()
    };
    let waves: Vec<f32> = (0..area).map(wave).collect();
    let powers: Vec<f32> = (0..area).map(|at| power(at / side, at % side, side)).collect();
    // Transforms each row and turns the result, so twice is the whole transform.
    let transform = |square: &[f32]| -> Vec<f32> {
        let dot = |wave: &[f32], row: &[f32]| wave.iter().zip(row).map(|(a, b)| a * b).sum();
        waves.chunks(side).flat_map(|wave| square.chunks(side).map(move |row| dot(wave, row))).collect()
    };
    let moments = filters.chunks(3 * area).zip(biases).map(|(filter, bias)| {
        let level = |at: usize| 255.0 * scale[at / area] * MEAN[at / area] + shift[at / area];
        let variances = COLOURS.map(|(colour, power)| {
            let seen = |at: usize| (0..3).map(|c| 255.0 * scale[c] * colour[c] * filter[c * area + at]).sum();
            let spectrum = transform(&transform(&(0..area).map(seen).collect::<Vec<f32>>()));
            power * spectrum.iter().zip(&powers).map(|(part, share)| part * part * share).sum::<f32>()
        });
        (
            bias + filter.iter().enumerate().map(|(at, weight)| weight * level(at)).sum::<f32>(),
            variances.iter().sum::<f32>(),
        )
    });
    let (mean, variance) = moments.unzip();
    Usual { moments: Moments { mean, variance }, divergence: DIVERGENCE }
}

#[cfg(test)]
mod tests {
    use acclimate_graph::Size;

    use super::*;

    #[test]
    fn a_filter_that_is_one_wave_has_that_waves_power() {
        // Of unit length in brightness: a patch's mean, and three half periods across.
        let wave = |at: usize| (PI * 3.0 * ((at % 16) as f32 + 0.5) / 16.0).cos() / 384f32.sqrt();
        let filters: Vec<f32> = [768f32.sqrt().recip(); 768].into_iter().chain((0..768).map(wave)).collect();
        let Moments { mean, variance } = usual(&filters, &[1.0, 2.0], 16, &Input::centred(Size::new(16, 16))).moments;
        let expected = [1.0 - 0.08 * 768f32.sqrt(), 2.0, 4.0 * 26.7, 4.0 * 26.7 * power(0, 3, 16)];
        for (found, expected) in [mean, variance].concat().into_iter().zip(expected) {
            assert!((found / expected - 1.0).abs() < 1e-2, "{found}, not {expected}");
        }
    }
}
