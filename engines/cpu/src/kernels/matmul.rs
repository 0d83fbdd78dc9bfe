//! Matrix products as steps: pack the right factor, then multiply tile by tile.

use std::{collections::HashMap, ops::Range};

use acclimate_graph::{Node, Shape, Tensor, Transposed};
use fearless_simd::Simd;

use super::{
    gemm::{self, Matrix, Onto, Output, Panels},
    lanes::LANES,
};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// Fewer rows do not repay streaming the right factor through the cache.
pub const LEAST_ROWS: usize = 96;
/// The largest weight gradient, in floats, that each thread may keep a copy of in its cache.
const SUMMED_FLOATS: usize = 64 << 10;
/// The piece of a transposed left factor that is copied together at a time. Its row is an odd number of cache lines,
/// where the original's may be a power of two, which would put a whole column into one set of the cache.
pub const PIECE: (usize, usize) = (256, 7 * LANES);

/// The right factors that a stage has packed so far, and whether each was transposed.
pub type Packed = HashMap<(Tensor, bool), Tensor>;

pub fn product(steps: &mut Steps, packed: &mut Packed, node: &Node, transposed: Transposed) {
    let (a, b, y) = (node.inputs[0], node.inputs[1], node.outputs[0]);
    let (left, Shape { rows, cols, .. }) = (steps.shape(a), steps.shape(y));
    let depth = left.elements() / rows;
    let padded = cols.next_multiple_of(LANES);
    let bias = node.inputs.get(2);

    // A small weight gradient is best summed over tiles of pixels, which are then still in cache.
    if transposed == Transposed::Left && bias.is_none() && depth >= 2 * rows && rows * cols <= SUMMED_FLOATS {
        steps
            .push(SummedProduct { rows, cols }, depth, &[(a, Rows), (b, Rows)], &[(y, Whole)])
            .scratch(PIECE.0 * padded)
            .least_rows(LEAST_ROWS)
            .row_cycles(rows * padded / LANES);
        return;
    }

    let panels = panels(steps, packed, b, transposed == Transposed::Right);
    let whole_left = transposed == Transposed::Left;
    let mut inputs = vec![(a, if whole_left { Whole } else { Rows }), (panels, Whole)];
    inputs.extend(bias.map(|&bias| (bias, Whole)).into_iter().chain(node.addend.map(|addend| (addend, Rows))));
    let kernel = Product { depth, cols, whole_left, bias: bias.is_some(), addend: node.addend.is_some() };
    steps
        .push(kernel, rows, &inputs, &[(y, Rows)])
        .scratch(if whole_left { PIECE.0 * PIECE.1 } else { 0 })
        .least_rows(LEAST_ROWS)
        .row_cycles(depth * padded / LANES);
}

/// `b`, or its transpose if it is to `flip`, packed as a right factor.
pub fn panels(steps: &mut Steps, packed: &mut Packed, b: Tensor, flip: bool) -> Tensor {
    *packed.entry((b, flip)).or_insert_with(|| {
        let Shape { rows, cols, .. } = steps.shape(b);
        let (depth, cols) = if flip { (cols, rows) } else { (rows, cols) };
        let (count, kernel) = (cols.div_ceil(LANES), Pack { depth, cols, flip });
        let panels = steps.temporary(Shape::new(count, depth * LANES));
        steps.push(kernel, count, &[(b, Whole)], &[(panels, Rows)]).least_rows(8);
        panels
    })
}

/// Its rows are panels.
struct Pack {
    depth: usize,
    cols: usize,
    flip: bool,
}

impl Kernel for Pack {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let data = tile.input(0);
        let matrix = if self.flip { Matrix::new(data, self.depth).transposed() } else { Matrix::new(data, self.cols) };
        let cols = tile.rows.start * LANES..self.cols.min(tile.rows.end * LANES);
        gemm::pack(simd, matrix.cols(cols), tile.output(0));
    }
}

struct Product {
    depth: usize,
    cols: usize,
    whole_left: bool,
    bias: bool,
    addend: bool,
}

impl Kernel for Product {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let Self { depth, cols, .. } = *self;
        let a: &[f32] = tile.input(0);
        let right = Panels::new(tile.input(1), depth, cols);
        let bias = self.bias.then(|| tile.input(2));
        let onto = if self.addend { Onto::Addend(tile.input(tile.inputs.len() - 1)) } else { Onto::Nothing };
        let y: &mut [f32] = tile.output(0);
        if !self.whole_left {
            return gemm::multiply(simd, Matrix::new(a, depth), right, Output { data: y, row_step: cols, bias, onto });
        }

        let (stride, top) = (a.len() / depth, tile.rows.start);
        by_pieces(simd, tile.scratch, (0..depth, |level| Some(&a[level * stride + top..])), right, bias, y);
    }
}

/// `y = aᵀ·right + bias`, over some `levels` of both factors. `row` gives a row of `a`, or `None` for one of zeros.
#[inline(always)]
pub fn by_pieces<'a, S: Simd>(
    simd: S,
    scratch: &mut [f32],
    (levels, row): (Range<usize>, impl Fn(usize) -> Option<&'a [f32]>),
    right: Panels<'_>,
    bias: Option<&[f32]>,
    y: &mut [f32],
) {
    if levels.is_empty() {
        return y.fill(0.0);
    }
    let (cols, piece_rows) = (right.cols, PIECE.1 / 6 * 6);
    for (top, y) in (0..).step_by(piece_rows).zip(y.chunks_mut(piece_rows * cols)) {
        let rows = y.len() / cols;
        for first in levels.clone().step_by(PIECE.0) {
            let some = first..levels.end.min(first + PIECE.0);
            let piece = &mut scratch[..some.len() * PIECE.1];
            for (copy, level) in piece.chunks_exact_mut(PIECE.1).zip(some.clone()) {
                match row(level) {
                    Some(row) => copy[..rows].copy_from_slice(&row[top..top + rows]),
                    None => copy.fill(0.0),
                }
            }
            let (bias, onto) = if first == levels.start { (bias, Onto::Nothing) } else { (None, Onto::Output) };
            let left = Matrix::new(piece, PIECE.1).cols(0..rows).transposed();
            gemm::multiply(simd, left, right.levels(some), Output { data: y, row_step: cols, bias, onto });
        }
    }
}

/// `aᵀ·b`. Its rows are those of both factors.
struct SummedProduct {
    rows: usize,
    cols: usize,
}

impl Kernel for SummedProduct {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (a, b, y): (&[f32], &[f32], _) = (tile.input(0), tile.input(1), tile.output(0));
        let blocks = tile.borrow(gemm::packed_len(PIECE.0, self.cols));
        for (a, b) in a.chunks(PIECE.0 * self.rows).zip(b.chunks(PIECE.0 * self.cols)) {
            let right = gemm::pack(simd, Matrix::new(b, self.cols), blocks);
            gemm::multiply(
                simd,
                Matrix::new(a, self.rows).transposed(),
                right,
                Output::new(y, self.cols, Onto::Output),
            );
        }
    }
}
