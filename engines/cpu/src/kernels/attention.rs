//! Attention over few keys, and its gradient.
//!
//! Scores exist for one block of queries at a time, with a row per key and a lane per query. So the softmax runs down
//! the lanes, whatever the number of keys. The backward pass computes them again rather than keep them.

use std::{f32::consts::LOG2_E, ops::Range};

use acclimate_graph::Node;
use fearless_simd::prelude::*;

use super::{
    gemm::{Matrix, Onto, Output, multiply, pack, packed_len},
    lanes::{Block, LANES, Vector, exp2, load, spans, splat},
};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// Queries per block: whole panels for the products that give scores, and whole strips for those that use them.
const QUERIES: usize = 48;
const PANELS: usize = QUERIES / LANES;

#[derive(Clone, Copy)]
struct Heads {
    count: usize,
    width: usize,
    keys: usize,
}

impl Heads {
    fn new(steps: &Steps, node: &Node, count: usize) -> Self {
        let keys = steps.shape(node.inputs[1]);
        Self { count, width: keys.cols / count, keys: keys.rows }
    }

    fn channels(self) -> usize {
        self.count * self.width
    }

    fn scale(self) -> f32 {
        (self.width as f32).sqrt().recip()
    }

    /// The blocks that pack a head of all keys, a head of one block of queries either way round, and a block's scores.
    fn scratch(self) -> (usize, usize, usize) {
        let queries = packed_len(self.width, QUERIES).max(packed_len(QUERIES, self.width));
        (packed_len(self.keys, self.width), queries, self.keys * PANELS)
    }

    #[inline(always)]
    fn of(self, data: &[f32], head: usize) -> Matrix<'_> {
        Matrix::new(data, self.channels()).cols(head * self.width..(head + 1) * self.width)
    }

    /// One head's columns of the rows from `row` on.
    #[inline(always)]
    fn output<'a>(self, data: &'a mut [f32], row: usize, head: usize, onto: Onto<'a>) -> Output<'a> {
        Output::new(&mut data[row * self.channels() + head * self.width..], self.channels(), onto)
    }
}

/// One number for each key and each query of a block.
struct Scores<'a> {
    blocks: &'a mut [[Block; PANELS]],
    queries: usize,
}

impl Scores<'_> {
    /// Sets them to `keys·queriesᵀ`.
    #[inline(always)]
    fn fill<S: Simd>(&mut self, simd: S, keys: Matrix<'_>, queries: Matrix<'_>, spare: &mut [Block]) {
        self.queries = queries.rows;
        let panels = pack(simd, queries.transposed(), spare).padded();
        multiply(simd, keys, panels, Output::new(bytemuck::cast_slice_mut(self.blocks), QUERIES, Onto::Nothing));
    }

    /// Makes them a softmax but for its division, and returns what each query's must be multiplied by.
    #[inline(always)]
    fn exponentiate<S: Simd>(&mut self, simd: S, scale: f32) -> [Block; PANELS] {
        let (mut shares, scale) = ([[0.0; LANES]; PANELS], scale * LOG2_E);
        let mut highest = [splat(simd, f32::NEG_INFINITY); PANELS];
        for key in self.blocks.iter() {
            for (highest, block) in highest.iter_mut().zip(key) {
                *highest = highest.max(load(simd, block));
            }
        }
        for (panel, (share, highest)) in shares.iter_mut().zip(highest).enumerate().take(self.queries.div_ceil(LANES)) {
            let (offset, mut sum) = (highest * scale, splat(simd, 0.0));
            for key in self.blocks.iter_mut() {
                let weight = exp2(load(simd, &key[panel]).mul_sub(scale, offset));
                sum += weight;
                key[panel] = weight.to_array();
            }
            *share = (splat(simd, 1.0) / sum).to_array();
        }
        shares
    }

    /// A row per key.
    #[inline(always)]
    fn matrix(&self) -> Matrix<'_> {
        Matrix::new(bytemuck::cast_slice(self.blocks), QUERIES).cols(0..self.queries)
    }
}

#[inline(always)]
fn blocks(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(QUERIES).map(move |start| start..rows.min(start + QUERIES))
}

pub fn forward(steps: &mut Steps, node: &Node, heads: usize) {
    let (x, heads, rows) = (&node.inputs, Heads::new(steps, node, heads), steps.shape(node.outputs[0]).rows);
    let (keys, queries, scores) = heads.scratch();
    steps
        .push(Attention(heads), rows, &[(x[0], Rows), (x[1], Whole), (x[2], Whole)], &[(node.outputs[0], Rows)])
        .scratch((keys + queries + scores) * LANES)
        .least_rows(2 * QUERIES)
        .row_cycles(heads.keys * heads.channels() / 8);
}

struct Attention(Heads);

impl Kernel for Attention {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (heads, (keys, queries, _)) = (self.0, self.0.scratch());
        let (q, k, v, y) = (tile.input(0), tile.input(1), tile.input(2), tile.output(0));
        let (packed_values, spare) = (tile.borrow(keys), tile.borrow(queries));
        let mut scores = Scores { blocks: tile.borrow(heads.keys), queries: 0 };
        for head in 0..heads.count {
            let values = pack(simd, heads.of(v, head), packed_values);
            for rows in blocks(tile.rows.len()) {
                scores.fill(simd, heads.of(k, head), heads.of(q, head).rows(rows.clone()), spare);
                let shares = scores.exponentiate(simd, heads.scale());
                multiply(simd, scores.matrix().transposed(), values, heads.output(y, rows.start, head, Onto::Nothing));
                for (row, &share) in rows.zip(shares.as_flattened()) {
                    let y = &mut y[row * heads.channels() + head * heads.width..][..heads.width];
                    spans!(simd, heads.width, |at| at.store(y, at.load(y) * share));
                }
            }
        }
    }
}

pub fn backward(steps: &mut Steps, node: &Node, heads: usize) {
    let (x, y, heads) = (&node.inputs, &node.outputs, Heads::new(steps, node, heads));
    let ((keys, queries, scores), rows) = (heads.scratch(), steps.shape(y[0]).rows);
    let inputs = [(x[0], Rows), (x[1], Whole), (x[2], Whole), (x[3], Rows)];
    steps
        .push(AttentionGrad(heads), rows, &inputs, &[(y[0], Rows), (y[1], Whole), (y[2], Whole)])
        .scratch((keys + queries + 2 * scores) * LANES)
        .least_rows(2 * QUERIES)
        .row_cycles(heads.keys * heads.channels() / 3);
}

struct AttentionGrad(Heads);

impl Kernel for AttentionGrad {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (heads, (keys, queries, _)) = (self.0, self.0.scratch());
        let (q, k, v, dy) = (tile.input(0), tile.input(1), tile.input(2), tile.input(3));
        let (dq, dk, dv) = (tile.output(0), tile.output(1), tile.output(2));
        let (packed_keys, spare) = (tile.borrow(keys), tile.borrow(queries));
        let mut weights = Scores { blocks: tile.borrow(heads.keys), queries: 0 };
        let mut slopes = Scores { blocks: tile.borrow(heads.keys), queries: 0 };
        for head in 0..heads.count {
            let keys = pack(simd, heads.of(k, head), packed_keys);
            for rows in blocks(tile.rows.len()) {
                let (q, dy) = (heads.of(q, head).rows(rows.clone()), heads.of(dy, head).rows(rows.clone()));
                weights.fill(simd, heads.of(k, head), q, spare);
                let shares = weights.exponentiate(simd, heads.scale());
                slopes.fill(simd, heads.of(v, head), dy, spare);
                for (panel, share) in shares.iter().enumerate().take(rows.len().div_ceil(LANES)) {
                    through_softmax(load(simd, share), heads.scale(), panel, &mut weights, &mut slopes);
                }
                multiply(simd, weights.matrix(), pack(simd, dy, spare), heads.output(dv, 0, head, Onto::Output));
                multiply(simd, slopes.matrix(), pack(simd, q, spare), heads.output(dk, 0, head, Onto::Output));
                multiply(simd, slopes.matrix().transposed(), keys, heads.output(dq, rows.start, head, Onto::Nothing));
            }
        }
    }
}

/// Finishes one panel of the softmax in `weights`, and turns the gradient at it into that at the scores.
#[inline(always)]
fn through_softmax<S: Simd>(share: Vector<S>, scale: f32, panel: usize, weights: &mut Scores, slopes: &mut Scores) {
    let simd = share.simd;
    let mut sum = splat(simd, 0.0);
    for (weight, slope) in weights.blocks.iter().zip(slopes.blocks.iter()) {
        sum = load(simd, &weight[panel]).mul_add(load(simd, &slope[panel]), sum);
    }
    let mean = sum * share * scale;
    for (weight, slope) in weights.blocks.iter_mut().zip(slopes.blocks.iter_mut()) {
        let probability = load(simd, &weight[panel]) * share;
        weight[panel] = probability.to_array();
        slope[panel] = (probability * load(simd, &slope[panel]).mul_sub(scale, mean)).to_array();
    }
}
