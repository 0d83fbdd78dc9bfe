//! The 3×3 depthwise convolution and the gradient of its weights.

use std::ops::Range;

use acclimate_graph::{Node, Size};
use fearless_simd::prelude::*;

use super::lanes::{spans, splat};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// Pixels of a row that are done together, so that they share loads of weights and neighbours.
const RUN: usize = 4;

/// Cuts `pixels` into runs that stay within one row: the column, row and length of each.
#[inline(always)]
fn runs(pixels: Range<usize>, size: Size) -> impl Iterator<Item = (usize, usize, usize)> {
    let (mut x, mut y, mut left) = (pixels.start % size.width, pixels.start / size.width, pixels.len());
    std::iter::from_fn(move || {
        let run = (x, y, RUN.min(size.width - x).min(left));
        left -= run.2;
        (x, y) = if x + run.2 == size.width { (0, y + 1) } else { (x + run.2, y) };
        (run.2 > 0).then_some(run)
    })
}

/// The pixels around a run that starts at `x, y`. Those outside the map are `zeros`, which is one pixel long.
#[inline(always)]
fn neighbours<'a>(map: &'a [f32], size: Size, x: usize, y: usize, zeros: &'a [f32]) -> [[&'a [f32]; RUN + 2]; 3] {
    let mut pixels = [[zeros; RUN + 2]; 3];
    for (row, pixels) in pixels.iter_mut().enumerate() {
        for (col, pixel) in pixels.iter_mut().enumerate() {
            let (x, y) = ((x + col).wrapping_sub(1), (y + row).wrapping_sub(1));
            if x < size.width && y < size.height {
                *pixel = &map[(y * size.width + x) * zeros.len()..][..zeros.len()];
            }
        }
    }
    pixels
}

pub fn convolve(steps: &mut Steps, node: &Node, size: Size, flipped: bool) {
    let channels = steps.shape(node.outputs[0]).cols;
    let inputs: Vec<_> = node.inputs.iter().map(|&x| (x, Whole)).collect();
    let kernel = Depthwise { size, flipped, zeros: vec![0.0; channels] };
    steps.push(kernel, size.area(), &inputs, &[(node.outputs[0], Rows)]).scratch(RUN * channels).row_cycles(channels);
}

struct Depthwise {
    size: Size,
    flipped: bool,
    zeros: Vec<f32>,
}

impl Kernel for Depthwise {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (map, weights, channels): (&[f32], &[f32], _) = (tile.input(0), tile.input(1), self.zeros.len());
        let bias = if tile.inputs.len() > 2 { &tile.input(2)[..channels] } else { &self.zeros };
        let mut taps = [bias; 9];
        for (tap, slice) in taps.iter_mut().enumerate() {
            *slice = &weights[if self.flipped { 8 - tap } else { tap } * channels..][..channels];
        }
        let (mut output, spare): (&mut [f32], &mut [f32]) = (tile.output(0), tile.borrow(RUN * channels));
        for (x, y, len) in runs(tile.rows, self.size) {
            let around = neighbours(map, self.size, x, y, &self.zeros);
            let (done, rest) = output.split_at_mut(len * channels);
            let into = &mut (if len == RUN { &mut *done } else { &mut *spare })[..RUN * channels];
            spans!(simd, channels, |at| {
                let mut sums = [at.load(bias); RUN];
                for row in 0..3 {
                    let weights = [at.load(taps[3 * row]), at.load(taps[3 * row + 1]), at.load(taps[3 * row + 2])];
                    for (col, pixel) in around[row].iter().enumerate() {
                        let value = at.load(&pixel[..channels]);
                        for (tap, weight) in weights.iter().enumerate() {
                            if let Some(sum) = sums.get_mut(col.wrapping_sub(tap)) {
                                *sum = value.mul_add(*weight, *sum);
                            }
                        }
                    }
                }
                for (pixel, sum) in sums.into_iter().enumerate() {
                    at.store(&mut into[pixel * channels..][..channels], sum);
                }
            });
            if len < RUN {
                done.copy_from_slice(&spare[..len * channels]);
            }
            output = rest;
        }
    }
}

pub fn weight_gradient(steps: &mut Steps, node: &Node, size: Size) {
    let channels = steps.shape(node.outputs[0]).cols;
    let (kernel, inputs) = (DepthwiseWeightGrad { size, zeros: vec![0.0; channels] }, &node.inputs);
    steps
        .push(kernel, size.area(), &[(inputs[0], Whole), (inputs[1], Rows)], &[(node.outputs[0], Whole)])
        .row_cycles(channels);
}

struct DepthwiseWeightGrad {
    size: Size,
    zeros: Vec<f32>,
}

impl Kernel for DepthwiseWeightGrad {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (map, channels): (&[f32], _) = (tile.input(0), self.zeros.len());
        let (mut dy, dweights) = (tile.input::<f32>(1).chunks_exact(channels), tile.output::<f32>(0));
        for (x, y, len) in runs(tile.rows, self.size) {
            let around = neighbours(map, self.size, x, y, &self.zeros);
            let mut run = [&self.zeros[..]; RUN];
            run[..len].iter_mut().zip(&mut dy).for_each(|(slot, pixel)| *slot = pixel);
            spans!(simd, channels, |at| {
                let mut slopes = [splat(simd, 0.0); RUN];
                for (slope, pixel) in slopes.iter_mut().zip(run) {
                    *slope = at.load(&pixel[..channels]);
                }
                for (row, pixels) in around.iter().enumerate() {
                    let dweights = &mut dweights[3 * row * channels..][..3 * channels];
                    let mut sums = [splat(simd, 0.0); 3];
                    for (tap, sum) in sums.iter_mut().enumerate() {
                        *sum = at.load(&dweights[tap * channels..]);
                    }
                    for (col, pixel) in pixels.iter().enumerate() {
                        let value = at.load(&pixel[..channels]);
                        for (tap, sum) in sums.iter_mut().enumerate() {
                            if let Some(slope) = slopes.get(col.wrapping_sub(tap)) {
                                *sum = value.mul_add(*slope, *sum);
                            }
                        }
                    }
                    for (tap, sum) in sums.into_iter().enumerate() {
                        at.store(&mut dweights[tap * channels..], sum);
                    }
                }
            });
        }
    }
}
