//! The vector that all kernels are written for, and the functions that they share.
//!
//! It has 16 lanes on every instruction set: one AVX-512 register, two of AVX2 or four of NEON. So the kernels' index
//! arithmetic is the same everywhere, and a test on one processor covers it for all.

use fearless_simd::{f32x16, prelude::*};

pub const LANES: usize = 16;
pub type Vector<S> = f32x16<S>;
/// A vector at rest.
pub type Block = [f32; LANES];

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Vector<S> {
    Vector::splat(simd, value)
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, block: &Block) -> Vector<S> {
    Vector::load_array_ref(simd, block)
}

/// Up to [`LANES`] neighbouring positions of a row.
#[derive(Clone, Copy)]
pub struct Span<S> {
    pub simd: S,
    pub start: usize,
    pub len: usize,
}

impl<S: Simd> Span<S> {
    /// Lanes past the end of the row are zero.
    #[inline(always)]
    pub fn load(self, row: &[f32]) -> Vector<S> {
        self.load_or(row, 0.0)
    }

    #[inline(always)]
    pub fn load_or(self, row: &[f32], padding: f32) -> Vector<S> {
        let mut block = [padding; LANES];
        block[..self.len].copy_from_slice(&row[self.start..self.start + self.len]);
        load(self.simd, &block)
    }

    #[inline(always)]
    pub fn store(self, row: &mut [f32], vector: Vector<S>) {
        row[self.start..self.start + self.len].copy_from_slice(&vector.to_array()[..self.len]);
    }
}

/// Runs the body for each [`Span`] of a row. It is compiled twice, so that full spans pay nothing for the last.
macro_rules! spans {
    ($simd:expr, $len:expr, |$span:ident| $body:expr) => {{
        use $crate::kernels::lanes::{LANES, Span};
        let len: usize = $len;
        let mut start = 0;
        while start + LANES <= len {
            let $span = Span { simd: $simd, start, len: LANES };
            $body;
            start += LANES;
        }
        if start < len {
            let $span = Span { simd: $simd, start, len: len - start };
            $body;
        }
    }};
}
pub(crate) use spans;

/// Horner's rule, highest power first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Vector<S>, coefficients: [f32; N]) -> Vector<S> {
    let mut sum = splat(x.simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// `2^x` for `x ≤ 0`, within 3e-7 of its value.
///
/// It stops at 2⁻⁶⁰, which no softmax can tell from zero, so that later products stay clear of subnormal numbers:
/// some processors take a hundred times longer over those.
#[inline(always)]
pub fn exp2<S: Simd>(x: Vector<S>) -> Vector<S> {
    // Adding 1.5 × 2²³ rounds to a whole number, and leaves that number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let x = splat(x.simd, -60.0).max(x);
    let rounded = x + ROUNDER;
    let fraction = polynomial(x - (rounded - ROUNDER), EXP2_COEFFICIENTS);
    Vector::from_bits(fraction.to_bits() + (rounded.to_bits() << 23))
}

/// A minimax fit of `2^x` on [−½, ½], exact at zero.
#[expect(clippy::approx_constant, reason = "the fitted slope is near ln 2, but is not it")]
const EXP2_COEFFICIENTS: [f32; 6] = [1.3264727e-3, 9.671513e-3, 5.5507336e-2, 2.4022242e-1, 6.93147e-1, 1.0];

/// Abramowitz and Stegun 7.1.28, rescaled to the normal distribution: `Φ(−a) = P(a)⁻¹⁶` within 2e-7.
const TAIL: [f32; 7] = [5.6213e-6, 5.105521e-5, 3.9686136e-5, 3.4227392e-3, 2.2076998e-2, 5.2075163e-2, 1.0442737];
/// Past this the tail is below 1e-9.
const TAIL_END: f32 = 8.0;

/// `P(a)` and `P(a)¹⁶`.
#[inline(always)]
fn tail_powers<S: Simd>(a: Vector<S>) -> (Vector<S>, Vector<S>) {
    let p = polynomial(a, TAIL);
    let p2 = p * p;
    let p4 = p2 * p2;
    let p8 = p4 * p4;
    (p, p8 * p8)
}

#[inline(always)]
pub fn gelu<S: Simd>(x: Vector<S>) -> Vector<S> {
    let a = x.abs().min(TAIL_END);
    splat(x.simd, 0.0).max(x) - a / tail_powers(a).1
}

/// `Φ(x) + x φ(x)`, with the density taken as the slope of the fitted tail.
#[inline(always)]
pub fn gelu_slope<S: Simd>(x: Vector<S>) -> Vector<S> {
    const SLOPE: [f32; 6] = {
        let (mut slope, mut i) = ([0.0; 6], 0);
        while i < 6 {
            slope[i] = -16.0 * (6 - i) as f32 * TAIL[i];
            i += 1;
        }
        slope
    };
    let a = x.abs().min(TAIL_END);
    let (p, p16) = tail_powers(a);
    let at_negative = polynomial(a, SLOPE).mul_add(a, p) / (p16 * p);
    x.simd_lt(0.0).select(at_negative, splat(x.simd, 1.0) - at_negative)
}
