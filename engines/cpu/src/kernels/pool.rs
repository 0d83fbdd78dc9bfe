//! Max pooling, and its gradient.

use acclimate_graph::{Node, Window};
use fearless_simd::prelude::*;

use super::{
    lanes::{Span, Vector, spans, splat},
    patches::positions,
};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// Lowers the gradient too, which has a second input.
pub fn max(steps: &mut Steps, node: &Node, window: Window) {
    let inputs: Vec<_> = node.inputs.iter().copied().zip([Whole, Rows]).collect();
    let kernel = MaxPool { window, channels: steps.shape(node.inputs[0]).cols };
    steps.push(kernel, window.output().area(), &inputs, &[(node.outputs[0], Rows)]);
}

struct MaxPool {
    window: Window,
    channels: usize,
}

impl MaxPool {
    /// The largest value of the window at `(x, y)`, and the first tap that has it.
    #[inline(always)]
    fn best<S: Simd>(&self, map: &[f32], (x, y): (usize, usize), at: Span<S>) -> [Vector<S>; 2] {
        let (mut most, mut winner) = (splat(at.simd, f32::NEG_INFINITY), splat(at.simd, 0.0));
        for down in 0..self.window.kernel {
            for across in 0..self.window.kernel {
                let Some(pixel) = self.window.pixel(x, y, across, down) else { continue };
                let (value, tap) = (at.load(&map[pixel * self.channels..]), down * self.window.kernel + across);
                let wins = value.simd_gt(most);
                (most, winner) = (wins.select(value, most), wins.select(splat(at.simd, tap as f32), winner));
            }
        }
        [most, winner]
    }
}

impl Kernel for MaxPool {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (map, y, channels): (&[f32], &mut [f32], _) = (tile.input(0), tile.output(0), self.channels);
        let rows = y.chunks_exact_mut(y.len() / tile.rows.len());
        for (row, (position, y)) in positions(tile.rows.clone(), self.window.output()).zip(rows).enumerate() {
            spans!(simd, channels, |at| {
                let [most, winner] = self.best(map, position, at);
                if tile.inputs.len() == 1 {
                    at.store(y, most);
                } else {
                    let dy = at.load(&tile.input(1)[row * channels..]);
                    for (tap, y) in y.chunks_exact_mut(channels).enumerate() {
                        at.store(y, winner.simd_eq(splat(simd, tap as f32)).select(dy, splat(simd, 0.0)));
                    }
                }
            });
        }
    }
}
