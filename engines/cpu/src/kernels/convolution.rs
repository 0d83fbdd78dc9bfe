//! Convolutions that keep their map's size, and both their gradients, with no matrix of patches.
//!
//! Each tap of the window is a product of its own, over the pixels for which it falls inside the map. Under the wide
//! dilations of ASPP, that is a third of them or fewer.

use std::{collections::HashMap, ops::Range};

use acclimate_graph::{Node, Op, Plan, Tensor, Transposed, Window};
use fearless_simd::Simd;

use super::{
    gemm::{self, Matrix, Onto, Output, Panels},
    lanes::{LANES, spans},
    matmul::{LEAST_ROWS, PIECE, Packed, by_pieces, panels},
    patches::positions,
};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// The pixels that are multiplied at a time, where the weights are too many to stay in cache between tiles.
const BATCH: usize = 384;
const CACHED_WEIGHTS: usize = 128 << 10;

/// The patches, and gradients of patches, that are never made, each with the node that would make it.
pub struct Unmade<'a>(HashMap<Tensor, &'a Node>);

impl<'a> Unmade<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut readers: HashMap<Tensor, Vec<&Node>> = HashMap::new();
        plan.nodes().iter().for_each(|node| node.reads().for_each(|x| readers.entry(x).or_default().push(node)));
        let suits = |window: Window, map: Tensor| {
            let is_centred = window.kernel % 2 == 1 && window.stride == 1 && window.output() == window.input;
            is_centred && plan.values()[map.0].shape.cols.is_multiple_of(LANES)
        };
        let is_unmade = |node: &&Node| {
            let y = node.outputs[0];
            let Some(readers) = readers.get(&y).filter(|_| plan.values()[y.0].place.is_none()) else { return false };
            readers.iter().all(|reader| match (&node.op, &reader.op) {
                (&Op::Patches(window), &Op::MatMul(transposed)) => {
                    let is_known = transposed == Transposed::Neither
                        || (transposed == Transposed::Left && reader.inputs.len() == 2);
                    is_known && reader.reads().skip(1).all(|x| x != y) && suits(window, node.inputs[0])
                }
                (Op::MatMul(Transposed::Right), &Op::PatchesGrad(window)) => {
                    node.reads().count() == 2 && suits(window, reader.outputs[0])
                }
                _ => false,
            })
        };
        Self(plan.nodes().iter().filter(is_unmade).map(|node| (node.outputs[0], node)).collect())
    }

    /// Lowers `node` if it is part of such a convolution, and says whether it was.
    pub fn lower(&self, steps: &mut Steps, packed: &mut Packed, node: &Node) -> bool {
        let Some(first) = node.inputs.first().and_then(|x| self.0.get(x)) else {
            return self.0.contains_key(&node.outputs[0]);
        };
        let (map, y) = (first.inputs[0], node.outputs[0]);
        let (channels, cols) = (steps.shape(map).cols, steps.shape(y).cols);
        let (window, weights, backward) = match (&first.op, &node.op) {
            (&Op::Patches(window), Op::MatMul(Transposed::Left)) => {
                let (dy, rows) = (panels(steps, packed, node.inputs[1], false), steps.shape(y).rows);
                steps
                    .push(
                        ConvolutionWeightGrad { window, channels, cols },
                        rows,
                        &[(map, Whole), (dy, Whole)],
                        &[(y, Rows)],
                    )
                    .scratch(PIECE.0 * PIECE.1)
                    .least_rows(LEAST_ROWS)
                    .row_cycles(window.input.area() * cols.div_ceil(LANES));
                return true;
            }
            (&Op::Patches(window), _) => (window, node.inputs[1], false),
            (_, &Op::PatchesGrad(window)) => (window, first.inputs[1], true),
            _ => unreachable!("nothing else is left unmade"),
        };
        let (floats, bias) = (steps.shape(weights).elements(), node.inputs.get(2));
        let mut inputs = vec![(map, Whole), (panels(steps, packed, weights, backward), Whole)];
        inputs.extend(bias.map(|&bias| (bias, Whole)).into_iter().chain(node.addend.map(|addend| (addend, Rows))));
        let kernel =
            Convolution { window, channels, cols, backward, bias: bias.is_some(), addend: node.addend.is_some() };
        steps
            .push(kernel, window.input.area(), &inputs, &[(y, Rows)])
            .scratch(BATCH * (channels + cols))
            .least_rows(if floats > CACHED_WEIGHTS { BATCH } else { LEAST_ROWS })
            .row_cycles(floats / LANES);
        true
    }
}

/// The pixel that `tap` reads when the window's centre is on `(x, y)`, if it is inside the map.
#[inline(always)]
fn neighbour(window: Window, tap: usize, (x, y): (usize, usize)) -> Option<usize> {
    window.pixel(x, y, tap % window.kernel, tap / window.kernel)
}

struct Convolution {
    window: Window,
    channels: usize,
    cols: usize,
    /// The gradient at the map is a convolution too, with each tap transposed and in its opposite's place.
    backward: bool,
    bias: bool,
    addend: bool,
}

impl Kernel for Convolution {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let Self { window, channels, cols, backward, .. } = *self;
        let (map, blocks, y): (&[f32], _, &mut [f32]) = (tile.input(0), tile.input(1), tile.output(0));
        let (taps, rows) = (window.kernel.pow(2), tile.rows.clone());
        let weights = |tap: usize| match backward {
            false => Panels::new(blocks, taps * channels, cols).levels(tap * channels..(tap + 1) * channels),
            true => Panels::new(blocks, channels, taps * cols).columns((taps - 1 - tap) * cols..(taps - tap) * cols),
        };
        let bias = self.bias.then(|| tile.input(2));
        let onto = if self.addend { Onto::Addend(tile.input(tile.inputs.len() - 1)) } else { Onto::Nothing };
        let own = Matrix::new(map, channels).rows(rows.clone());
        gemm::multiply(simd, own, weights(taps / 2), Output { data: y, row_step: cols, bias, onto });

        let (gathered, products) = (tile.borrow::<f32>(BATCH * channels), tile.borrow::<f32>(BATCH * cols));
        for tap in (0..taps).filter(|&tap| tap != taps / 2) {
            let reads = positions(rows.clone(), window.input).map(|at| neighbour(window, tap, at));
            let mut inside = reads.enumerate().filter_map(|(row, pixel)| Some((row, pixel?))).peekable();
            while inside.peek().is_some() {
                let (mut targets, mut count) = ([0; BATCH], 0);
                for (into, (row, pixel)) in gathered.chunks_exact_mut(channels).zip(&mut inside) {
                    into.copy_from_slice(&map[pixel * channels..][..channels]);
                    (targets[count], count) = (row, count + 1);
                }
                let left = Matrix::new(&gathered[..count * channels], channels);
                gemm::multiply(simd, left, weights(tap), Output::new(products, cols, Onto::Nothing));
                for (&row, product) in targets[..count].iter().zip(products.chunks_exact(cols)) {
                    let y = &mut y[row * cols..][..cols];
                    spans!(simd, cols, |at| at.store(y, at.load(y) + at.load(product)));
                }
            }
        }
    }
}

/// Its rows are the weights': one for each tap and channel.
struct ConvolutionWeightGrad {
    window: Window,
    channels: usize,
    cols: usize,
}

impl ConvolutionWeightGrad {
    /// From the first pixel for which `tap` is inside the map, to the last.
    #[inline(always)]
    fn reach(&self, tap: usize) -> Range<usize> {
        let Window { input, kernel, padding, dilation, .. } = self.window;
        let inside = |offset: usize, side: usize| {
            padding.saturating_sub(offset * dilation)..side.min((side + padding).saturating_sub(offset * dilation))
        };
        let (across, down) = (inside(tap % kernel, input.width), inside(tap / kernel, input.height));
        match across.is_empty() || down.is_empty() {
            true => 0..0,
            false => down.start * input.width + across.start..(down.end - 1) * input.width + across.end,
        }
    }
}

impl Kernel for ConvolutionWeightGrad {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (&Self { window, channels, cols }, rows) = (self, tile.rows.clone());
        let (map, y, width): (&[f32], &mut [f32], _) = (tile.input(0), tile.output(0), window.input.width);
        let dy = Panels::new(tile.input(1), window.input.area(), cols);
        for tap in rows.start / channels..rows.end.div_ceil(channels) {
            let own = rows.start.max(tap * channels)..rows.end.min((tap + 1) * channels);
            let y = &mut y[(own.start - rows.start) * cols..][..own.len() * cols];
            let read = |pixel: usize| {
                let found = neighbour(window, tap, (pixel % width, pixel / width))?;
                Some(&map[found * channels + own.start % channels..])
            };
            by_pieces(simd, tile.scratch, (self.reach(tap), read), dy, None, y);
        }
    }
}
