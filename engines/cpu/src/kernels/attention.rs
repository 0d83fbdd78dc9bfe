//! Attention and its gradient.
//!
//! Scores exist for one block of queries at a time, with a row per key and a lane per query. So the softmax runs down
//! the lanes, whatever the number of keys. The forward pass takes the keys in runs that stay in cache, and carries the
//! softmax along. The backward pass computes the scores again rather than keep them.

use std::{f32::consts::LOG2_E, ops::Range};

use acclimate_graph::Node;
use fearless_simd::prelude::*;

use super::{
    gemm::{Matrix, Onto, Output, Panels, multiply, pack, packed_len},
    lanes::{Block, LANES, Vector, exp2, load, spans, splat},
};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

/// Queries per block: whole panels for the products that give scores, and whole strips for those that use them.
const QUERIES: usize = 48;
const PANELS: usize = QUERIES / LANES;
/// The most keys in a run.
const KEYS: usize = 144;
/// Blocks of queries that share each run of keys while it is in cache.
const GROUP: usize = 4;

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

    /// The blocks that pack a head of one block of queries, either way round.
    fn packed_queries(self) -> usize {
        packed_len(self.width, QUERIES).max(packed_len(QUERIES, self.width))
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

/// The softmax of a block of queries, over the keys so far.
#[derive(Clone, Copy)]
struct Softmax {
    /// What is taken from each query's scores, in powers of two: the highest of them.
    offsets: [Block; PANELS],
    sums: [Block; PANELS],
}

impl Softmax {
    const EMPTY: Self = Self { offsets: [[f32::MIN; LANES]; PANELS], sums: [[0.0; LANES]; PANELS] };

    /// Turns `scores` into weights that lack only their division. Returns what each query's earlier weights must be
    /// multiplied by to agree with them.
    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, scores: &mut Scores<'_>, scale: f32) -> [Block; PANELS] {
        let (mut corrections, scale) = ([[1.0; LANES]; PANELS], scale * LOG2_E);
        let mut highest = [splat(simd, f32::MIN); PANELS];
        for key in scores.blocks.iter() {
            for (highest, block) in highest.iter_mut().zip(key) {
                *highest = highest.max(load(simd, block));
            }
        }
        for (panel, highest) in highest.into_iter().enumerate().take(scores.queries.div_ceil(LANES)) {
            let earlier = load(simd, &self.offsets[panel]);
            let offset = earlier.max(highest * scale);
            let correction = exp2(earlier - offset);
            let mut sum = load(simd, &self.sums[panel]) * correction;
            for key in scores.blocks.iter_mut() {
                let weight = exp2(load(simd, &key[panel]).mul_sub(scale, offset));
                sum += weight;
                key[panel] = weight.to_array();
            }
            (self.offsets[panel], self.sums[panel]) = (offset.to_array(), sum.to_array());
            corrections[panel] = correction.to_array();
        }
        corrections
    }

    /// What each query's weights must be multiplied by to add up to 1.
    #[inline(always)]
    fn shares<S: Simd>(&self, simd: S) -> [Block; PANELS] {
        let mut shares = self.sums;
        for share in &mut shares {
            *share = (splat(simd, 1.0) / load(simd, share)).to_array();
        }
        shares
    }
}

impl<'a> Scores<'a> {
    /// `keys·queriesᵀ`, from the queries packed transposed.
    #[inline(always)]
    fn new<S: Simd>(simd: S, keys: Matrix<'_>, queries: Panels<'_>, room: &'a mut [[Block; PANELS]]) -> Self {
        let blocks = &mut room[..keys.rows];
        multiply(simd, keys, queries.padded(), Output::new(bytemuck::cast_slice_mut(blocks), QUERIES, Onto::Nothing));
        Self { blocks, queries: queries.cols }
    }

    /// A row per key.
    #[inline(always)]
    fn matrix(&self) -> Matrix<'_> {
        Matrix::new(bytemuck::cast_slice(self.blocks), QUERIES).cols(0..self.queries)
    }
}

/// `all` in pieces of `len`, the last maybe shorter.
#[inline(always)]
fn pieces(all: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    all.clone().step_by(len).map(move |start| start..all.end.min(start + len))
}

pub fn forward(steps: &mut Steps, node: &Node, heads: usize) {
    let (x, heads, rows) = (&node.inputs, Heads::new(steps, node, heads), steps.shape(node.outputs[0]).rows);
    steps
        .push(Attention(heads), rows, &[(x[0], Rows), (x[1], Whole), (x[2], Whole)], &[(node.outputs[0], Rows)])
        .scratch((packed_len(KEYS, heads.width) + GROUP * heads.packed_queries() + KEYS * PANELS) * LANES)
        .least_rows(if heads.keys > KEYS { GROUP } else { 2 } * QUERIES)
        .row_cycles(heads.keys * heads.channels() / 8);
}

struct Attention(Heads);

impl Attention {
    /// Multiplies one head of each of `rows` by its query's factor.
    #[inline(always)]
    fn scale_rows<S: Simd>(&self, simd: S, y: &mut [f32], head: usize, rows: Range<usize>, factors: &[Block; PANELS]) {
        let Heads { width, .. } = self.0;
        for (row, &factor) in rows.zip(factors.as_flattened()).filter(|&(_, &factor)| factor != 1.0) {
            let y = &mut y[row * self.0.channels() + head * width..][..width];
            spans!(simd, width, |at| at.store(y, at.load(y) * factor));
        }
    }
}

impl Kernel for Attention {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let heads = self.0;
        let (q, k, v, y) = (tile.input(0), tile.input(1), tile.input(2), tile.output(0));
        let packed_values = tile.borrow(packed_len(KEYS, heads.width));
        let (packed_queries, room) = (tile.borrow(GROUP * heads.packed_queries()), tile.borrow(KEYS));
        // Even runs, of whole strips.
        let run = heads.keys.div_ceil(heads.keys.div_ceil(KEYS)).next_multiple_of(6);
        for head in 0..heads.count {
            for group in pieces(0..tile.rows.len(), GROUP * QUERIES) {
                let queries = pack(simd, heads.of(q, head).rows(group.clone()).transposed(), packed_queries);
                let mut softmaxes = [Softmax::EMPTY; GROUP];
                for keys in pieces(0..heads.keys, run) {
                    let values = pack(simd, heads.of(v, head).rows(keys.clone()), packed_values);
                    for (rows, softmax) in pieces(group.clone(), QUERIES).zip(&mut softmaxes) {
                        let queries = queries.columns(rows.start - group.start..rows.end - group.start);
                        let mut scores = Scores::new(simd, heads.of(k, head).rows(keys.clone()), queries, room);
                        let corrections = softmax.take(simd, &mut scores, heads.scale());
                        if keys.start > 0 {
                            self.scale_rows(simd, y, head, rows.clone(), &corrections);
                        }
                        let onto = if keys.start > 0 { Onto::Output } else { Onto::Nothing };
                        multiply(simd, scores.matrix().transposed(), values, heads.output(y, rows.start, head, onto));
                    }
                }
                for (rows, softmax) in pieces(group, QUERIES).zip(&softmaxes) {
                    self.scale_rows(simd, y, head, rows, &softmax.shares(simd));
                }
            }
        }
    }
}

pub fn backward(steps: &mut Steps, node: &Node, heads: usize) {
    let (x, y, heads) = (&node.inputs, &node.outputs, Heads::new(steps, node, heads));
    let rows = steps.shape(y[0]).rows;
    let inputs = [(x[0], Rows), (x[1], Whole), (x[2], Whole), (x[3], Rows)];
    steps
        .push(AttentionGrad(heads), rows, &inputs, &[(y[0], Rows), (y[1], Whole), (y[2], Whole)])
        .scratch((packed_len(heads.keys, heads.width) + heads.packed_queries() + 2 * heads.keys * PANELS) * LANES)
        .least_rows(2 * QUERIES)
        .row_cycles(heads.keys * heads.channels() / 3);
}

struct AttentionGrad(Heads);

impl Kernel for AttentionGrad {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let heads = self.0;
        let (q, k, v, dy) = (tile.input(0), tile.input(1), tile.input(2), tile.input(3));
        let (dq, dk, dv) = (tile.output(0), tile.output(1), tile.output(2));
        let (packed_keys, spare) =
            (tile.borrow(packed_len(heads.keys, heads.width)), tile.borrow(heads.packed_queries()));
        let (weight_room, slope_room) = (tile.borrow(heads.keys), tile.borrow(heads.keys));
        for head in 0..heads.count {
            let keys = pack(simd, heads.of(k, head), packed_keys);
            for rows in pieces(0..tile.rows.len(), QUERIES) {
                let (q, dy) = (heads.of(q, head).rows(rows.clone()), heads.of(dy, head).rows(rows.clone()));
                let mut weights = Scores::new(simd, heads.of(k, head), pack(simd, q.transposed(), spare), weight_room);
                let mut softmax = Softmax::EMPTY;
                softmax.take(simd, &mut weights, heads.scale());
                let mut slopes = Scores::new(simd, heads.of(v, head), pack(simd, dy.transposed(), spare), slope_room);
                for (panel, share) in softmax.shares(simd).iter().enumerate().take(rows.len().div_ceil(LANES)) {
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
