//! Matrix products on one thread.
//!
//! The right factor is packed into panels, once for all tiles and views that use it. The left factor is read where it
//! lies, and bias and residual are added before the result leaves its registers.

use std::ops::Range;

use fearless_simd::{f32x4, prelude::*};

use super::lanes::{Block, LANES, Span, load, splat};

/// Rows per register tile: with one panel, 12 of AVX2's 16 registers or 24 of NEON's 32; with four, 24 of AVX-512's.
const STRIP: usize = 6;
/// The most depth per pass: a strip of the left factor then stays in L1.
const DEPTH: usize = 384;
/// Blocks of the right factor per pass (128 KiB): they then stay in L2.
const PASS_BLOCKS: usize = 2048;

/// A view of a matrix, of which either the rows or the columns are contiguous.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    data: &'a [f32],
    pub rows: usize,
    pub cols: usize,
    row_step: usize,
    col_step: usize,
}

impl<'a> Matrix<'a> {
    #[inline(always)]
    pub fn new(data: &'a [f32], cols: usize) -> Self {
        Self { data, rows: data.len() / cols, cols, row_step: cols, col_step: 1 }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { rows: self.cols, cols: self.rows, row_step: self.col_step, col_step: self.row_step, ..self }
    }

    #[inline(always)]
    pub fn rows(self, rows: Range<usize>) -> Self {
        Self { data: &self.data[rows.start * self.row_step..], rows: rows.len(), ..self }
    }

    #[inline(always)]
    pub fn cols(self, cols: Range<usize>) -> Self {
        self.transposed().rows(cols).transposed()
    }
}

/// A right factor as `[panel][depth]` blocks, each panel being [`LANES`] columns, padded with zeros.
#[derive(Clone, Copy)]
pub struct Panels<'a> {
    blocks: &'a [Block],
    depth: usize,
    pub cols: usize,
    panel_step: usize,
}

impl<'a> Panels<'a> {
    #[inline(always)]
    pub fn new(blocks: &'a [Block], depth: usize, cols: usize) -> Self {
        Self { blocks, depth, cols, panel_step: depth }
    }

    /// With the columns of zeros that fill the last panel.
    #[inline(always)]
    pub fn padded(self) -> Self {
        Self { cols: self.cols.next_multiple_of(LANES), ..self }
    }

    /// Some of the columns, from the start of a panel.
    #[inline(always)]
    pub fn columns(self, cols: Range<usize>) -> Self {
        Self { blocks: &self.blocks[cols.start / LANES * self.panel_step..], cols: cols.len(), ..self }
    }

    /// Some of the rows.
    #[inline(always)]
    pub fn levels(self, levels: Range<usize>) -> Self {
        Self { blocks: &self.blocks[levels.start..], depth: levels.len(), ..self }
    }
}

/// The blocks that a packed matrix takes.
pub const fn packed_len(depth: usize, cols: usize) -> usize {
    cols.div_ceil(LANES) * depth
}

#[inline(never)]
pub fn pack<'a, S: Simd>(simd: S, from: Matrix<'_>, into: &'a mut [Block]) -> Panels<'a> {
    let blocks = &mut into[..packed_len(from.rows, from.cols)];
    simd.vectorize(
        #[inline(always)]
        || if from.col_step == 1 { pack_rows(simd, from, blocks) } else { pack_columns(simd, from, blocks) },
    );
    Panels::new(blocks, from.rows, from.cols)
}

#[inline(always)]
fn pack_rows<S: Simd>(simd: S, from: Matrix<'_>, blocks: &mut [Block]) {
    // A few rows at a time, so that reads and writes both come in runs.
    for top in (0..from.rows).step_by(8) {
        let rows = top..from.rows.min(top + 8);
        super::lanes::spans!(simd, from.cols, |span| {
            let panel = &mut blocks[span.start / LANES * from.rows..][rows.clone()];
            for (row, block) in rows.clone().zip(panel) {
                *block = span.load(&from.data[row * from.row_step..]).to_array();
            }
        });
    }
}

#[inline(always)]
fn pack_columns<S: Simd>(simd: S, from: Matrix<'_>, blocks: &mut [Block]) {
    for (panel, blocks) in blocks.chunks_exact_mut(from.rows).enumerate() {
        let width = LANES.min(from.cols - panel * LANES);
        if width < LANES {
            blocks.fill([0.0; LANES]);
        }
        let column = |lane: usize| &from.data[(panel * LANES + lane) * from.col_step..][..from.rows];
        for lane in (0..width / 4).map(|quad| quad * 4) {
            let quads = |offset: usize| column(lane + offset).as_chunks::<4>().0;
            let sources = quads(0).iter().zip(quads(1)).zip(quads(2).iter().zip(quads(3)));
            for (blocks, ((a, b), (c, d))) in blocks.as_chunks_mut::<4>().0.iter_mut().zip(sources) {
                let (ac_low, ac_high) = f32x4::load_array_ref(simd, a).interleave(f32x4::load_array_ref(simd, c));
                let (bd_low, bd_high) = f32x4::load_array_ref(simd, b).interleave(f32x4::load_array_ref(simd, d));
                let (low, high) = (ac_low.interleave(bd_low), ac_high.interleave(bd_high));
                for (block, row) in blocks.iter_mut().zip([low.0, low.1, high.0, high.1]) {
                    row.store_slice(&mut block[lane..lane + 4]);
                }
            }
        }
        for lane in 0..width {
            let done = if lane < width / 4 * 4 { from.rows / 4 * 4 } else { 0 };
            blocks[done..].iter_mut().zip(&column(lane)[done..]).for_each(|(block, &value)| block[lane] = value);
        }
    }
}

/// What a product is added to.
#[derive(Clone, Copy)]
pub enum Onto<'a> {
    Nothing,
    /// What the output already holds.
    Output,
    /// A matrix laid out as the output is.
    Addend(&'a [f32]),
}

/// Where a product goes.
pub struct Output<'a> {
    pub data: &'a mut [f32],
    pub row_step: usize,
    pub bias: Option<&'a [f32]>,
    pub onto: Onto<'a>,
}

impl<'a> Output<'a> {
    #[inline(always)]
    pub fn new(data: &'a mut [f32], row_step: usize, onto: Onto<'a>) -> Self {
        Self { data, row_step, bias: None, onto }
    }
}

#[inline(never)]
pub fn multiply<S: Simd>(simd: S, left: Matrix<'_>, right: Panels<'_>, output: Output<'_>) {
    simd.vectorize(
        #[inline(always)]
        || {
            if S::f32s::LEN == LANES {
                passes::<S, 4>(simd, left, right, output)
            } else {
                passes::<S, 1>(simd, left, right, output)
            }
        },
    )
}

/// A register tile's corner of each operand.
#[derive(Clone, Copy)]
struct Corner {
    left: *const f32,
    left_row_step: usize,
    left_col_step: usize,
    right: *const Block,
    panel_step: usize,
    depth: usize,
    /// Null when there is none, as is `onto`.
    bias: *const f32,
    onto: *const f32,
    output: *mut f32,
    row_step: usize,
}

/// Cuts a product into passes that suit the caches, with register tiles up to `WIDE` panels wide.
#[inline(always)]
fn passes<S: Simd, const WIDE: usize>(simd: S, left: Matrix<'_>, right: Panels<'_>, output: Output<'_>) {
    let (rows, depth, cols) = (left.rows, left.cols, right.cols);
    let extent = (rows - 1) * output.row_step + cols;
    assert!(depth == right.depth && output.data.len() >= extent);
    assert!(right.blocks.len() >= (cols - 1) / LANES * right.panel_step + depth);
    assert!(left.data.len() > (rows - 1) * left.row_step + (depth - 1) * left.col_step);
    assert!(output.bias.is_none_or(|bias| bias.len() >= cols));
    let out = output.data.as_mut_ptr();
    let onto = match output.onto {
        Onto::Nothing => None,
        Onto::Output => Some(out.cast_const()),
        Onto::Addend(addend) => Some(addend[..extent].as_ptr()),
    };

    let pass_depth = depth.div_ceil(depth.div_ceil(DEPTH));
    let pass_cols = (PASS_BLOCKS / pass_depth).next_multiple_of(WIDE) * LANES;
    for start in (0..cols).step_by(pass_cols) {
        let width = pass_cols.min(cols - start);
        for level in (0..depth).step_by(pass_depth) {
            let (bias, onto) = if level == 0 { (output.bias, onto) } else { (None, Some(out.cast_const())) };
            for row in (0..rows).step_by(STRIP) {
                let at = row * output.row_step + start;
                let corner = Corner {
                    left: left.data.as_ptr().wrapping_add(row * left.row_step + level * left.col_step),
                    left_row_step: left.row_step,
                    left_col_step: left.col_step,
                    right: right.blocks.as_ptr().wrapping_add(start / LANES * right.panel_step + level),
                    panel_step: right.panel_step,
                    depth: pass_depth.min(depth - level),
                    bias: bias.map_or(std::ptr::null(), |bias| bias.as_ptr().wrapping_add(start)),
                    onto: onto.map_or(std::ptr::null(), |onto| onto.wrapping_add(at)),
                    output: out.wrapping_add(at),
                    row_step: output.row_step,
                };
                // SAFETY: the strip lies within the rows, depth and columns that were asserted above.
                unsafe {
                    match rows - row {
                        1 => strip::<S, 1, WIDE>(simd, corner, width),
                        2 => strip::<S, 2, WIDE>(simd, corner, width),
                        3 => strip::<S, 3, WIDE>(simd, corner, width),
                        4 => strip::<S, 4, WIDE>(simd, corner, width),
                        5 => strip::<S, 5, WIDE>(simd, corner, width),
                        _ => strip::<S, STRIP, WIDE>(simd, corner, width),
                    }
                }
            }
        }
    }
}

/// # Safety
/// `corner` must be valid for `ROWS` rows and `width` columns.
#[inline(always)]
unsafe fn strip<S: Simd, const ROWS: usize, const WIDE: usize>(simd: S, corner: Corner, width: usize) {
    let mut col = 0;
    while col < width {
        let panels = WIDE.min((width - col) / LANES);
        // SAFETY: each tile covers only columns below `width`.
        unsafe {
            match panels {
                0 => tile::<S, ROWS, 1>(simd, corner, col, width - col),
                1 => tile::<S, ROWS, 1>(simd, corner, col, LANES),
                2 => tile::<S, ROWS, 2>(simd, corner, col, LANES),
                3 => tile::<S, ROWS, 3>(simd, corner, col, LANES),
                _ => tile::<S, ROWS, 4>(simd, corner, col, LANES),
            }
        }
        col += panels.max(1) * LANES;
    }
}

/// # Safety
/// `at` must be valid for `ROWS` rows, and for `PANELS` panels from column `col`, of `len` columns each.
#[inline(always)]
unsafe fn tile<S: Simd, const ROWS: usize, const PANELS: usize>(simd: S, at: Corner, col: usize, len: usize) {
    let mut sums = [[splat(simd, 0.0); PANELS]; ROWS];
    let (mut left, mut right) = (at.left, at.right.wrapping_add(col / LANES * at.panel_step));
    for _ in 0..at.depth {
        let mut blocks = [splat(simd, 0.0); PANELS];
        for (panel, block) in blocks.iter_mut().enumerate() {
            // SAFETY: the caller vouches for this panel, and the loop stays within its depth.
            *block = load(simd, unsafe { &*right.add(panel * at.panel_step) });
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            // SAFETY: the caller vouches for this row, and the loop stays within its depth.
            let factor = splat(simd, unsafe { *left.add(row * at.left_row_step) });
            for (sum, block) in sums.iter_mut().zip(blocks) {
                *sum = block.mul_add(factor, *sum);
            }
        }
        (left, right) = (left.wrapping_add(at.left_col_step), right.wrapping_add(1));
    }

    let span = Span { simd, start: 0, len };
    for (base, row_step) in [(at.bias, 0), (at.onto, at.row_step)] {
        if !base.is_null() {
            for (row, sums) in sums.iter_mut().enumerate() {
                for (panel, sum) in sums.iter_mut().enumerate() {
                    let start = base.wrapping_add(row * row_step + col + panel * LANES);
                    // SAFETY: the caller vouches for these columns of this row.
                    *sum += span.load(unsafe { std::slice::from_raw_parts(start, len) });
                }
            }
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        for (panel, &sum) in sums.iter().enumerate() {
            let start = at.output.wrapping_add(row * at.row_step + col + panel * LANES);
            // SAFETY: the caller vouches for these columns of this row, and the output is borrowed exclusively.
            span.store(unsafe { std::slice::from_raw_parts_mut(start, len) }, sum);
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};
    use rand::{Rng, SeedableRng};

    use super::*;

    /// The four-panel tiles are AVX-512's. They are plain generic code, so any processor can check them.
    #[test]
    fn narrow_and_wide_tiles_give_the_exact_product() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for case in 0..200 {
            let (rows, cols) = (random.random_range(1..20), random.random_range(1..230));
            let depth = random.random_range(1..if case % 4 == 0 { 900 } else { 40 });
            // Small whole numbers, so that no order of summation rounds.
            let mut numbers = |len: usize| (0..len).map(|_| random.random_range(-4..5) as f32).collect::<Vec<f32>>();
            let (a, b, bias, addend) =
                (numbers(rows * depth), numbers(depth * cols), numbers(cols), numbers(rows * cols));
            let left = if case % 3 == 0 { Matrix::new(&a, rows).transposed() } else { Matrix::new(&a, depth) };
            let right = if case % 5 < 2 { Matrix::new(&b, depth).transposed() } else { Matrix::new(&b, cols) };
            let entry = |m: Matrix, row: usize, col: usize| m.data[row * m.row_step + col * m.col_step];
            let product =
                |i: usize| (0..depth).map(|k| entry(left, i / cols, k) * entry(right, k, i % cols)).sum::<f32>();
            let expected: Vec<f32> = (0..rows * cols).map(|i| product(i) + bias[i % cols] + addend[i]).collect();

            let mut blocks = vec![[f32::NAN; LANES]; packed_len(depth, cols)];
            let (mut narrow, mut wide) = (vec![f32::NAN; rows * cols], addend.clone());
            dispatch!(Level::new(), simd => {
                let (panels, bias) = (pack(simd, right, &mut blocks), Some(&bias[..]));
                passes::<_, 1>(simd, left, panels, Output { bias, ..Output::new(&mut narrow, cols, Onto::Addend(&addend)) });
                passes::<_, 4>(simd, left, panels, Output { bias, ..Output::new(&mut wide, cols, Onto::Output) });
            });
            assert!(narrow == expected && wide == expected, "case {case}: {rows}×{depth}×{cols}");
        }
    }
}
