//! Logits at full size, a vector of pixels at a time, without ever holding them all.
//!
//! The two source rows around an output row are stretched to full width once, and kept as `[span][class]` blocks with
//! a lane per pixel. Each output row is then a blend of the two, and work across classes runs down the lanes.

use std::f32::consts::LOG2_E;

use acclimate_graph::Resampling;
use fearless_simd::prelude::*;

use super::{
    lanes::{Block, LANES, Vector, exp2, load, splat},
    resize::{Tap, taps},
};

/// Fewer output rows in a tile would stretch the same source rows too often.
pub const LEAST_ROWS: usize = 32;

pub struct Upsampler {
    across: Vec<Tap>,
    down: Vec<Tap>,
    source_width: usize,
    pub classes: usize,
}

/// Room for two stretched rows: an even source row, then an odd one.
pub struct Lines<'a> {
    blocks: &'a mut [Block],
    held: [Option<usize>; 2],
}

impl<'a> Lines<'a> {
    #[inline(always)]
    pub fn new(blocks: &'a mut [Block]) -> Self {
        Self { blocks, held: [None; 2] }
    }

    #[inline(always)]
    fn line(&mut self, row: usize) -> &mut [Block] {
        let len = self.blocks.len() / 2;
        &mut self.blocks[row % 2 * len..][..len]
    }
}

impl Upsampler {
    pub fn new(resampling: Resampling, classes: usize) -> Self {
        let (across, down) = taps(resampling);
        Self { across, down, source_width: resampling.from.width, classes }
    }

    pub fn width(&self) -> usize {
        self.across.len()
    }

    /// The blocks that [`Lines`] needs.
    pub fn lines_len(&self) -> usize {
        2 * self.width().div_ceil(LANES) * self.classes
    }

    /// Makes `lines` hold what output row `y` needs. Lanes past the right edge repeat the last pixel.
    #[inline(always)]
    pub fn prepare(&self, logits: &[f32], y: usize, lines: &mut Lines<'_>) {
        for row in [self.down[y].low, self.down[y].high] {
            if lines.held[row % 2].replace(row) != Some(row) {
                self.stretch(&logits[row * self.source_width * self.classes..], lines.line(row));
            }
        }
    }

    #[inline(never)]
    fn stretch(&self, source: &[f32], line: &mut [Block]) {
        for (taps, blocks) in self.across.chunks(LANES).zip(line.chunks_exact_mut(self.classes)) {
            for lane in 0..LANES {
                let tap = taps[lane.min(taps.len() - 1)];
                let pairs = source[tap.low * self.classes..].iter().zip(&source[tap.high * self.classes..]);
                for (block, (low, high)) in blocks.iter_mut().zip(pairs) {
                    block[lane] = low + (high - low) * tap.weight;
                }
            }
        }
    }

    /// The pixels from column `x` of the prepared row `y`.
    #[inline(always)]
    pub fn pixels<'a>(&self, lines: &'a Lines<'_>, x: usize, y: usize) -> Pixels<'a> {
        let (tap, len) = (self.down[y], lines.blocks.len() / 2);
        let blocks = |row: usize| &lines.blocks[row % 2 * len + x / LANES * self.classes..][..self.classes];
        Pixels { upper: blocks(tap.low), lower: blocks(tap.high), weight: tap.weight }
    }

    /// Makes `lines` gather the gradient of output row `y`. A source row that they held before goes to `gradient`.
    #[inline(always)]
    pub fn prepare_gradient(&self, gradient: &mut [f32], y: usize, lines: &mut Lines<'_>) {
        for row in [self.down[y].low, self.down[y].high] {
            if lines.held[row % 2] != Some(row) {
                self.spill(gradient, row % 2, lines);
                lines.held[row % 2] = Some(row);
                lines.line(row).fill([0.0; LANES]);
            }
        }
    }

    /// Adds the gradient at the pixels from column `x` of the prepared row `y`, one block per class.
    #[inline(always)]
    pub fn gather<S: Simd>(&self, simd: S, lines: &mut Lines<'_>, x: usize, y: usize, slopes: &[Block]) {
        let tap = self.down[y];
        for (row, weight) in [(tap.low, 1.0 - tap.weight), (tap.high, tap.weight)] {
            for (sum, slope) in lines.line(row)[x / LANES * self.classes..].iter_mut().zip(slopes) {
                *sum = load(simd, slope).mul_add(weight, load(simd, sum)).to_array();
            }
        }
    }

    /// Adds what one of the two lines has gathered to `gradient`.
    #[inline(never)]
    pub fn spill(&self, gradient: &mut [f32], parity: usize, lines: &mut Lines<'_>) {
        let Some(row) = lines.held[parity].take() else { return };
        let gradient = &mut gradient[row * self.source_width * self.classes..];
        for (taps, blocks) in self.across.chunks(LANES).zip(lines.line(row).chunks_exact(self.classes)) {
            for (lane, tap) in (0..LANES).zip(taps) {
                for (x, weight) in [(tap.low, 1.0 - tap.weight), (tap.high, tap.weight)] {
                    let sums = gradient[x * self.classes..].iter_mut();
                    sums.zip(blocks).for_each(|(sum, block)| *sum += block[lane] * weight);
                }
            }
        }
    }
}

/// The logits of [`LANES`] neighbouring pixels.
pub struct Pixels<'a> {
    upper: &'a [Block],
    lower: &'a [Block],
    weight: f32,
}

/// The highest score so far in each lane, and its class. The first class wins a tie.
#[derive(Clone, Copy)]
pub struct Best<S: Simd> {
    pub score: Vector<S>,
    pub class: Vector<S>,
    next: Vector<S>,
}

impl<S: Simd> Best<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { score: splat(simd, f32::NEG_INFINITY), class: splat(simd, 0.0), next: splat(simd, 0.0) }
    }

    /// Classes are offered in order.
    #[inline(always)]
    pub fn offer(&mut self, score: Vector<S>) {
        self.class = score.simd_gt(self.score).select(self.next, self.class);
        self.score = score.max(self.score);
        self.next += 1.0;
    }
}

impl Pixels<'_> {
    #[inline(always)]
    pub fn logit<S: Simd>(&self, simd: S, class: usize) -> Vector<S> {
        let upper = load(simd, &self.upper[class]);
        (load(simd, &self.lower[class]) - upper).mul_add(self.weight, upper)
    }

    #[inline(always)]
    pub fn best<S: Simd>(&self, simd: S) -> Best<S> {
        let mut best = Best::new(simd);
        for class in 0..self.upper.len() {
            best.offer(self.logit(simd, class));
        }
        best
    }

    /// Fills `powers` with `exp(logit − highest)` for each class. Returns the best class and their sum.
    #[inline(always)]
    pub fn exponentiate<S: Simd>(&self, simd: S, powers: &mut [Block]) -> (Best<S>, Vector<S>) {
        let (best, mut sum) = (self.best(simd), splat(simd, 0.0));
        for (class, block) in powers.iter_mut().enumerate() {
            let power = exp2((self.logit(simd, class) - best.score) * LOG2_E);
            sum += power;
            *block = power.to_array();
        }
        (best, sum)
    }
}
