//! Operations on each element by itself, and plain sums.

use acclimate_graph::{Binary, Node, Shape, Unary};
use fearless_simd::prelude::*;

use super::lanes::{LANES, Vector, gelu, gelu_slope, spans, splat};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

pub fn fill(steps: &mut Steps, node: &Node, value: f32) {
    steps.push(Fill(value), 1, &[], &[(node.outputs[0], Rows)]);
}

struct Fill(f32);

impl Kernel for Fill {
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, mut tile: Tile<'_>) {
        tile.output(0).fill(self.0);
    }
}

pub fn copy(steps: &mut Steps, node: &Node) {
    let rows = steps.shape(node.inputs[0]).rows;
    steps.push(Duplicate, rows, &[(node.inputs[0], Rows)], &[(node.outputs[0], Rows)]);
}

struct Duplicate;

impl Kernel for Duplicate {
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, mut tile: Tile<'_>) {
        tile.output::<u8>(0).copy_from_slice(tile.input(0));
    }
}

pub fn normalise(steps: &mut Steps, node: &Node, scale: [f32; 3], shift: [f32; 3]) {
    let repeated = |channels: [f32; 3]| std::array::from_fn(|i| channels[i % 3]);
    let (kernel, rows) =
        (Normalise { scale: repeated(scale), shift: repeated(shift) }, steps.shape(node.inputs[0]).rows);
    steps.push(kernel, rows, &[(node.inputs[0], Rows)], &[(node.outputs[0], Rows)]);
}

/// The three channels' factors, repeated until they fill whole vectors.
struct Normalise {
    scale: [f32; 3 * LANES],
    shift: [f32; 3 * LANES],
}

impl Kernel for Normalise {
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, mut tile: Tile<'_>) {
        for (x, y) in tile.input::<u8>(0).chunks(3 * LANES).zip(tile.output::<f32>(0).chunks_mut(3 * LANES)) {
            for ((&x, y), (scale, shift)) in x.iter().zip(y).zip(self.scale.iter().zip(&self.shift)) {
                *y = f32::from(x) * scale + shift;
            }
        }
    }
}

pub fn unary(steps: &mut Steps, node: &Node, function: Unary) {
    let rows = steps.shape(node.inputs[0]).rows;
    steps.push(Map(function), rows, &[(node.inputs[0], Rows)], &[(node.outputs[0], Rows)]);
}

struct Map(Unary);

impl Kernel for Map {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let x: &[f32] = tile.input(0);
        let y = &mut tile.output(0)[..x.len()];
        match self.0 {
            Unary::Affine { scale, shift } => spans!(simd, x.len(), |at| at.store(y, at.load(x).mul_add(scale, shift))),
            Unary::Gelu => spans!(simd, x.len(), |at| at.store(y, gelu(at.load(x)))),
            Unary::Relu => spans!(simd, x.len(), |at| at.store(y, splat(simd, 0.0).max(at.load(x)))),
            Unary::Clamp { least, most } => y.iter_mut().zip(x).for_each(|(y, x)| *y = x.max(least).min(most)),
            Unary::Exp => y.iter_mut().zip(x).for_each(|(y, x)| *y = x.exp()),
            Unary::Log => y.iter_mut().zip(x).for_each(|(y, x)| *y = x.ln()),
            Unary::Power(exponent) => y.iter_mut().zip(x).for_each(|(y, x)| *y = x.powf(exponent)),
        }
    }
}

pub fn binary(steps: &mut Steps, node: &Node, function: Binary) {
    let (a, b) = (steps.shape(node.inputs[0]), steps.shape(node.inputs[1]));
    let inputs = [(node.inputs[0], Rows), (node.inputs[1], if b.rows == a.rows { Rows } else { Whole })];
    steps.push(Zip { function, a, b }, a.rows, &inputs, &[(node.outputs[0], Rows)]);
}

struct Zip {
    function: Binary,
    a: Shape,
    b: Shape,
}

impl Zip {
    #[inline(always)]
    fn each<S: Simd>(&self, simd: S, mut tile: Tile<'_>, f: impl Fn(Vector<S>, Vector<S>) -> Vector<S>) {
        let (a, b, y): (&[f32], &[f32], &mut [f32]) = (tile.input(0), tile.input(1), tile.output(0));
        let (repeats_down, repeats_across) = (self.b.rows < self.a.rows, self.b.cols < self.a.cols);
        // Where rows make no difference, the tile is one long row.
        let len = if repeats_down == repeats_across { a.len() } else { self.a.cols };
        for (row, (a, y)) in a.chunks_exact(len).zip(y.chunks_exact_mut(len)).enumerate() {
            if repeats_across {
                let b = splat(simd, b[row]);
                spans!(simd, len, |at| at.store(y, f(at.load(a), b)));
            } else {
                let b = &b[..len];
                spans!(simd, len, |at| at.store(y, f(at.load(a), at.load(b))));
            }
        }
    }
}

impl Kernel for Zip {
    #[inline(always)]
    #[rustfmt::skip]
    fn run<S: Simd>(&self, simd: S, tile: Tile<'_>) {
        let zero = splat(simd, 0.0);
        match self.function {
            Binary::Add => self.each(simd, tile, #[inline(always)] |a, b| a + b),
            Binary::Mul => self.each(simd, tile, #[inline(always)] |a, b| a * b),
            Binary::GeluGrad => self.each(simd, tile, #[inline(always)] |a, b| a * gelu_slope(b)),
            Binary::ReluGrad => self.each(simd, tile, #[inline(always)] |a, b| b.simd_gt(zero).select(a, zero)),
        }
    }
}

pub fn column_sums(steps: &mut Steps, node: &Node) {
    let rows = steps.shape(node.inputs[0]).rows;
    steps.push(ColumnSums, rows, &[(node.inputs[0], Rows)], &[(node.outputs[0], Whole)]);
}

struct ColumnSums;

impl Kernel for ColumnSums {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (x, sums): (&[f32], &mut [f32]) = (tile.input(0), tile.output(0));
        let cols = sums.len();
        if cols < LANES {
            return x.chunks_exact(cols).for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += x));
        }
        for rows in x.chunks(8 * cols) {
            spans!(simd, cols, |at| {
                let (mut sum, mut rest) = (at.load(sums), rows);
                while let Some((row, later)) = rest.split_at_checked(cols) {
                    (sum, rest) = (sum + at.load(row), later);
                }
                at.store(sums, sum)
            });
        }
    }
}

/// Makes one number of each row.
pub fn along_rows(steps: &mut Steps, node: &Node, reduce: fn(&[f32]) -> f32) {
    let Shape { rows, cols, .. } = steps.shape(node.inputs[0]);
    steps.push(AlongRows { cols, reduce }, rows, &[(node.inputs[0], Rows)], &[(node.outputs[0], Rows)]);
}

struct AlongRows {
    cols: usize,
    reduce: fn(&[f32]) -> f32,
}

impl Kernel for AlongRows {
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, mut tile: Tile<'_>) {
        for (row, result) in tile.input::<f32>(0).chunks_exact(self.cols).zip(tile.output::<f32>(0)) {
            *result = (self.reduce)(row);
        }
    }
}

pub fn rows(steps: &mut Steps, node: &Node, from: isize) {
    let Shape { rows, cols, .. } = steps.shape(node.outputs[0]);
    steps.push(TakeRows { cols, from }, rows, &[(node.inputs[0], Whole)], &[(node.outputs[0], Rows)]);
}

struct TakeRows {
    cols: usize,
    from: isize,
}

impl Kernel for TakeRows {
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, mut tile: Tile<'_>) {
        let (x, y): (&[f32], &mut [f32]) = (tile.input(0), tile.output(0));
        for (row, y) in tile.rows.zip(y.chunks_exact_mut(self.cols)) {
            match row.checked_add_signed(self.from).and_then(|row| x.chunks_exact(self.cols).nth(row)) {
                Some(x) => y.copy_from_slice(x),
                None => y.fill(0.0),
            }
        }
    }
}
