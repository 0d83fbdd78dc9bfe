//! Gathers a convolution's windows into rows, which makes it a matrix product, and the gradient of that.

use std::ops::Range;

use acclimate_graph::{Node, Size, Window};
use fearless_simd::Simd;

use super::lanes::spans;
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// The column and the row of each of a run of pixels.
#[inline(always)]
pub fn positions(pixels: Range<usize>, size: Size) -> impl Iterator<Item = (usize, usize)> {
    let mut next = (pixels.start % size.width, pixels.start / size.width);
    pixels.map(move |_| {
        let (x, y) = next;
        next = if x + 1 == size.width { (0, y + 1) } else { (x + 1, y) };
        (x, y)
    })
}

pub fn forward(steps: &mut Steps, node: &Node, window: Window) {
    let kernel = Patches { window, channels: steps.shape(node.inputs[0]).cols };
    steps.push(kernel, window.output().area(), &[(node.inputs[0], Whole)], &[(node.outputs[0], Rows)]);
}

struct Patches {
    window: Window,
    channels: usize,
}

impl Kernel for Patches {
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, mut tile: Tile<'_>) {
        let (Window { input, kernel, stride, padding, dilation }, channels) = (self.window, self.channels);
        let (map, line): (&[f32], _) = (tile.input(0), kernel * channels);
        let patches = tile.output::<f32>(0).chunks_exact_mut(kernel * line);
        for ((x, y), patch) in positions(tile.rows, self.window.output()).zip(patches) {
            if dilation > 1 {
                for (tap, into) in patch.chunks_exact_mut(channels).enumerate() {
                    match self.window.pixel(x, y, tap % kernel, tap / kernel) {
                        Some(pixel) => into.copy_from_slice(&map[pixel * channels..][..channels]),
                        None => into.fill(0.0),
                    }
                }
                continue;
            }
            // The window's offsets that fall inside the map, when it starts at `start` of the padded one.
            let inside = |start: usize, side: usize| {
                padding.saturating_sub(start)..kernel.min((side + padding).saturating_sub(start))
            };
            let (across, down) = (inside(x * stride, input.width), inside(y * stride, input.height));
            if across.len() < kernel || down.len() < kernel {
                patch.fill(0.0);
            }
            for row in down.filter(|_| !across.is_empty()) {
                let pixel = (y * stride + row - padding) * input.width + x * stride + across.start - padding;
                let into = &mut patch[row * line..][across.start * channels..across.end * channels];
                into.copy_from_slice(&map[pixel * channels..][..into.len()]);
            }
        }
    }
}

pub fn backward(steps: &mut Steps, node: &Node, window: Window) {
    let Window { input, kernel, stride, padding, dilation } = window;
    let covering = |side: usize, windows: usize| -> Vec<Vec<[usize; 2]>> {
        let cover = |at: usize| {
            let starts = (0..kernel).rev().filter_map(|tap| Some((at.checked_sub(tap * dilation)?, tap)));
            let whole = starts.filter(|(start, _)| start % stride == 0 && start / stride < windows);
            whole.map(|(start, tap)| [start / stride, tap]).collect()
        };
        (padding..side + padding).map(cover).collect()
    };
    let kernel = PatchesGrad {
        window,
        channels: steps.shape(node.outputs[0]).cols,
        across: covering(input.width, window.output().width),
        down: covering(input.height, window.output().height),
    };
    steps.push(kernel, input.area(), &[(node.inputs[0], Whole)], &[(node.outputs[0], Rows)]);
}

struct PatchesGrad {
    window: Window,
    channels: usize,
    /// The windows that cover each column, and each row, each with the tap that does.
    across: Vec<Vec<[usize; 2]>>,
    down: Vec<Vec<[usize; 2]>>,
}

impl Kernel for PatchesGrad {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (Window { input, kernel, .. }, channels) = (self.window, self.channels);
        let (dy, dx, width): (&[f32], &mut [f32], _) = (tile.input(0), tile.output(0), self.window.output().width);
        dx.fill(0.0);
        for ((x, y), dx) in positions(tile.rows, input).zip(dx.chunks_exact_mut(channels)) {
            for [row, down] in &self.down[y] {
                for [col, across] in &self.across[x] {
                    let offset = down * kernel + across;
                    let part = &dy[((row * width + col) * kernel * kernel + offset) * channels..][..channels];
                    spans!(simd, channels, |at| at.store(dx, at.load(dx) + at.load(part)));
                }
            }
        }
    }
}
