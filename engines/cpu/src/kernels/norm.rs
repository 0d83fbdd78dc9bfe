//! Layer normalisation and its gradient.

use acclimate_graph::{Node, Shape};
use fearless_simd::prelude::*;

use super::lanes::{spans, splat};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// Rows whose statistics are found together. A row alone would wait for its sums, its root and its division in turn.
const GROUP: usize = 16;

/// The mean and the inverse standard deviation of up to [`GROUP`] rows.
#[inline(always)]
fn statistics<S: Simd>(simd: S, rows: &[f32], cols: usize, epsilon: f32) -> ([f32; GROUP], [f32; GROUP]) {
    let (mut means, mut squares, share) = ([0.0; GROUP], [0.0; GROUP], 1.0 / cols as f32);
    for (x, mean) in rows.chunks_exact(cols).zip(&mut means) {
        let mut sum = splat(simd, 0.0);
        spans!(simd, cols, |at| sum += at.load(x));
        *mean = sum.reduce_sum() * share;
    }
    for ((x, &mean), square) in rows.chunks_exact(cols).zip(&means).zip(&mut squares) {
        let mut sum = splat(simd, 0.0);
        spans!(simd, cols, |at| {
            let centred = at.load_or(x, mean) - mean;
            sum = centred.mul_add(centred, sum)
        });
        *square = sum.reduce_sum();
    }
    (means, (splat(simd, 1.0) / super::lanes::load(simd, &squares).mul_add(share, epsilon).sqrt()).to_array())
}

pub fn forward(steps: &mut Steps, node: &Node, epsilon: f32) {
    let (x, Shape { rows, cols, .. }) = (&node.inputs, steps.shape(node.outputs[0]));
    let inputs = [(x[0], Rows), (x[1], Whole), (x[2], Whole)];
    steps.push(Norm { epsilon }, rows, &inputs, &[(node.outputs[0], Rows)]).row_cycles(cols);
}

struct Norm {
    epsilon: f32,
}

impl Kernel for Norm {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (x, gain): (&[f32], &[f32]) = (tile.input(0), tile.input(1));
        let cols = gain.len();
        let bias = &tile.input(2)[..cols];
        for (x, y) in x.chunks(GROUP * cols).zip(tile.output(0).chunks_mut(GROUP * cols)) {
            let (means, scales) = statistics(simd, x, cols, self.epsilon);
            for ((x, y), (&mean, &scale)) in
                x.chunks_exact(cols).zip(y.chunks_exact_mut(cols)).zip(means.iter().zip(&scales))
            {
                spans!(simd, cols, |at| at
                    .store(y, ((at.load(x) - mean) * scale).mul_add(at.load(gain), at.load(bias))));
            }
        }
    }
}

pub fn backward(steps: &mut Steps, node: &Node, epsilon: f32) {
    let (x, y, Shape { rows, cols, .. }) = (&node.inputs, &node.outputs, steps.shape(node.outputs[0]));
    let inputs = [(x[0], Rows), (x[1], Whole), (x[2], Rows)];
    steps.push(NormGrad { epsilon }, rows, &inputs, &[(y[0], Rows), (y[1], Whole)]).row_cycles(2 * cols);
}

struct NormGrad {
    epsilon: f32,
}

impl Kernel for NormGrad {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (x, gain, dy): (&[f32], &[f32], &[f32]) = (tile.input(0), tile.input(1), tile.input(2));
        let (cols, share) = (gain.len(), 1.0 / gain.len() as f32);
        let (dx, dgain) = (tile.output::<f32>(0), &mut tile.output(1)[..cols]);
        for ((x, dy), dx) in x.chunks(GROUP * cols).zip(dy.chunks(GROUP * cols)).zip(dx.chunks_mut(GROUP * cols)) {
            let (means, scales) = statistics(simd, x, cols, self.epsilon);
            // The parts of each row's gradient that would move its mean and its variance, and so have no effect.
            let mut idle = [(0.0, 0.0); GROUP];
            for (row, (x, dy)) in x.chunks_exact(cols).zip(dy.chunks_exact(cols)).enumerate() {
                let (mut sum, mut moment) = (splat(simd, 0.0), splat(simd, 0.0));
                spans!(simd, cols, |at| {
                    let (normal, dy) = ((at.load(x) - means[row]) * scales[row], at.load(dy));
                    let dnormal = dy * at.load(gain);
                    (sum, moment) = (sum + dnormal, dnormal.mul_add(normal, moment));
                    at.store(dgain, dy.mul_add(normal, at.load(dgain)))
                });
                idle[row] = (sum.reduce_sum() * share, moment.reduce_sum() * share);
            }
            let rows = x.chunks_exact(cols).zip(dy.chunks_exact(cols)).zip(dx.chunks_exact_mut(cols));
            for (row, ((x, dy), dx)) in rows.enumerate() {
                let (mean, scale, (shift, stretch)) = (means[row], scales[row], idle[row]);
                spans!(simd, cols, |at| {
                    let idle = (at.load(x) - mean).mul_add(scale * stretch, shift);
                    at.store(dx, at.load(dy).mul_sub(at.load(gain), idle) * scale)
                });
            }
        }
    }
}
