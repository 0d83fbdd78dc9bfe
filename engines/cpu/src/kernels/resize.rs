//! Bilinear resizing of feature maps, and its gradient.

use acclimate_graph::{Node, Resampling};
use fearless_simd::prelude::*;

use super::{
    lanes::{LANES, spans, splat},
    patches::positions,
};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// The two source positions that an output position lies between, and the weight of the second.
#[derive(Clone, Copy)]
pub struct Tap {
    pub low: usize,
    pub high: usize,
    pub weight: f32,
}

/// The taps of each output column and of each output row.
pub fn taps(Resampling { from, to, mirrored }: Resampling) -> (Vec<Tap>, Vec<Tap>) {
    let along = |from: usize, to: usize| -> Vec<Tap> {
        let tap = |at: usize| {
            let source = (from as f32 / to as f32 * (at as f32 + 0.5) - 0.5).max(0.0);
            let low = (source as usize).min(from - 1);
            Tap { low, high: (low + 1).min(from - 1), weight: source - low as f32 }
        };
        (0..to).map(tap).collect()
    };
    let mut across = along(from.width, to.width);
    if mirrored {
        across.reverse();
    }
    (across, along(from.height, to.height))
}

pub fn forward(steps: &mut Steps, node: &Node, resampling: Resampling) {
    let ((across, down), channels) = (taps(resampling), steps.shape(node.inputs[0]).cols);
    let inputs: Vec<_> = [(node.inputs[0], Whole)].into_iter().chain(node.addend.map(|x| (x, Rows))).collect();
    let kernel = Resize { resampling, channels, across, down };
    steps.push(kernel, resampling.to.area(), &inputs, &[(node.outputs[0], Rows)]).row_cycles(10 + channels / 2);
}

struct Resize {
    resampling: Resampling,
    channels: usize,
    across: Vec<Tap>,
    down: Vec<Tap>,
}

impl Kernel for Resize {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, tile: Tile<'_>) {
        // Images get a copy of the loop in which their three channels are a constant.
        if self.channels == 3 { self.pixels(simd, tile, 3) } else { self.pixels(simd, tile, self.channels) }
    }
}

impl Resize {
    #[inline(always)]
    fn pixels<S: Simd>(&self, simd: S, mut tile: Tile<'_>, channels: usize) {
        let map: &[f32] = tile.input(0);
        let mut addends = (tile.inputs.len() > 1).then(|| tile.input::<f32>(1).chunks_exact(channels));
        let output = tile.output::<f32>(0).chunks_exact_mut(channels);
        for ((x, y), into) in positions(tile.rows, self.resampling.to).zip(output) {
            let (x, y, addend) = (self.across[x], self.down[y], addends.as_mut().and_then(Iterator::next));
            let pixel = |x: usize, y: usize| &map[(y * self.resampling.from.width + x) * channels..][..channels];
            let [a, b, c, d] = [pixel(x.low, y.low), pixel(x.high, y.low), pixel(x.low, y.high), pixel(x.high, y.high)];
            let (left, top) = (1.0 - x.weight, 1.0 - y.weight);
            let [wa, wb, wc, wd] = [left * top, x.weight * top, left * y.weight, x.weight * y.weight];
            if channels < LANES {
                for (i, into) in into.iter_mut().enumerate() {
                    *into = a[i] * wa + b[i] * wb + c[i] * wc + d[i] * wd + addend.map_or(0.0, |addend| addend[i]);
                }
                continue;
            }
            spans!(simd, channels, |at| {
                let start = if let Some(addend) = addend { at.load(addend) } else { splat(simd, 0.0) };
                let upper = at.load(b).mul_add(wb, at.load(a).mul_add(wa, start));
                at.store(into, at.load(d).mul_add(wd, at.load(c).mul_add(wc, upper)))
            });
        }
    }
}

pub fn backward(steps: &mut Steps, node: &Node, resampling: Resampling) {
    let ((across, down), channels) = (taps(resampling), steps.shape(node.inputs[0]).cols);
    let mut readers = vec![Vec::new(); resampling.from.height];
    for (y, tap) in down.iter().enumerate() {
        readers[tap.low].push((y, 1.0 - tap.weight));
        readers[tap.high].push((y, tap.weight));
    }
    let line = resampling.to.width * channels;
    let kernel = ResizeGrad { channels, across, readers };
    steps
        .push(kernel, resampling.from.height, &[(node.inputs[0], Whole)], &[(node.outputs[0], Rows)])
        .scratch(PIECE * channels)
        .row_cycles(line * resampling.to.height / resampling.from.height / 2);
}

/// Pixels of a row that are summed down at a time, so that the sums stay in L1.
const PIECE: usize = 8;

/// Its rows are those of the smaller map's grid.
struct ResizeGrad {
    channels: usize,
    across: Vec<Tap>,
    /// For each source row, the output rows that read it, with their weights.
    readers: Vec<Vec<(usize, f32)>>,
}

impl Kernel for ResizeGrad {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (dy, dx, channels): (&[f32], &mut [f32], _) = (tile.input(0), tile.output(0), self.channels);
        dx.fill(0.0);
        let line = dx.len() / tile.rows.len();
        for (readers, dx) in self.readers[tile.rows].iter().zip(dx.chunks_exact_mut(line)) {
            for (piece, taps) in self.across.chunks(PIECE).enumerate() {
                let sums = &mut tile.scratch[..taps.len() * channels];
                sums.fill(0.0);
                for &(y, weight) in readers {
                    add_scaled(simd, sums, &dy[(y * self.across.len() + piece * PIECE) * channels..], weight);
                }
                for (tap, sum) in taps.iter().zip(sums.chunks_exact(channels)) {
                    add_scaled(simd, &mut dx[tap.low * channels..][..channels], sum, 1.0 - tap.weight);
                    add_scaled(simd, &mut dx[tap.high * channels..][..channels], sum, tap.weight);
                }
            }
        }
    }
}

#[inline(always)]
fn add_scaled<S: Simd>(simd: S, sums: &mut [f32], values: &[f32], weight: f32) {
    let values = &values[..sums.len()];
    spans!(simd, sums.len(), |at| at.store(sums, at.load(values).mul_add(weight, at.load(sums))));
}
