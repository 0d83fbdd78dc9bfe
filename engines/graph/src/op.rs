//! The operations: what each computes, and the shapes that it takes and gives.
//!
//! A feature map is a matrix with one row per pixel, in reading order, and one column per channel.

use crate::{Dtype, Resampling, Shape, Size, Window};

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// `[] -> 1×cols`, all of one value.
    Fill { value: f32, cols: usize },
    /// `[x] -> x`.
    Copy,
    /// `[rgb bytes] -> rgb × scale + shift`, per channel.
    Normalise { scale: [f32; 3], shift: [f32; 3] },
    /// `[x] -> f(x)`, per element.
    Unary(Unary),
    /// `[a, b] -> f(a, b)`, per element. `b` may be one row, one column or one number, and is then repeated.
    Binary(Binary),
    /// `[x] -> 1×cols`: the sum of the rows.
    ColumnSums,
    /// `[x] -> rows×1`: the sum of the columns.
    RowSums,
    /// `[x] -> rows×1`: the highest of the columns. Gradients take it for a constant, as a softmax may.
    RowMaxima,
    /// `[x] -> count×cols`: the rows of `x` that start at `from`, and zeros wherever it has none.
    Rows { from: isize, count: usize },
    /// `[a, b, bias?] -> a·b + bias`.
    MatMul(Transposed),
    /// `[x, gain, bias] -> y`: each row to zero mean and unit variance, then scaled and shifted.
    LayerNorm { epsilon: f32 },
    /// `[x, gain, dy] -> [dx, dgain]`.
    LayerNormGrad { epsilon: f32 },
    /// `[map] -> one row per window position`, holding the window's pixels in reading order.
    Patches(Window),
    /// `[dy] -> dmap`.
    PatchesGrad(Window),
    /// `[map] -> map`: each channel's largest value in each window. The padding takes no part.
    MaxPool(Window),
    /// `[map, dy] -> dpatches`: `dy` at the first tap that has the largest value, and zero at the others.
    MaxPoolGrad(Window),
    /// `[map, 9×cols weights, bias?] -> map`: a padded 3×3 convolution of each channel on its own.
    /// With the kernel `flipped` it is its own gradient.
    Depthwise { size: Size, flipped: bool },
    /// `[map, dy] -> dweights`.
    DepthwiseWeightGrad { size: Size },
    /// `[q, k, v] -> softmax(q·kᵀ / √d)·v`, for each of `heads` equal groups of `d` columns.
    Attention { heads: usize },
    /// `[q, k, v, dy] -> [dq, dk, dv]`.
    AttentionGrad { heads: usize },
    /// `[map] -> map`.
    Resize(Resampling),
    /// `[dy] -> dmap`.
    ResizeGrad(Resampling),
    /// `[logits] -> class bytes`: the best class after resizing. The lowest class wins a tie.
    Argmax(Resampling),
    /// `[logits] -> [class bytes, probability]`: the best class after resizing, and its softmax.
    Confidence(Resampling),
    /// `[class bytes, probability] -> 1×classes`: ICAT's thresholds.
    Thresholds(ThresholdRule),
    /// `[class bytes, probability, thresholds, logits of each view...] -> [target, totals, counts]`.
    ///
    /// The target is the first view's softmax where the probability reaches its class's threshold, and elsewhere
    /// the mean softmax of all views. `totals / counts` is each class's [`Presence`] in that mean.
    Blend { views: Vec<Resampling>, labels: Labels, presence: Presence },
    /// `[logits, target, class weights] -> [Σ weight × loss, Σ weight, gradient of the first sum]`, over the pixels
    /// of the resized logits. The target is class bytes, of which unknown ones weigh nothing, or probabilities.
    CrossEntropy(Resampling),
    /// `[logits] -> [Σ entropy, its gradient]`, over the pixels of the resized logits.
    Entropy(Resampling),
    /// `[squares, image, weight per square] -> [Σ weight × |squares − image|, its gradient]`. A row of `squares`
    /// holds `side × side` pixels of the image, channel first, as PyTorch's `pixel_shuffle` reads them.
    SquaresL1 { image: Size, side: usize },
    /// `[gradient, rates] -> [weights, mean, variance]`, each updated where it is stored. `rates` holds this step's
    /// `lr / (1 − β₁ᵗ)` and `1 / √(1 − β₂ᵗ)`.
    Adam(AdamRule),
    /// `[goal] -> average + rate × (goal − average)`, updated where it is stored.
    Follow { rate: f32 },
    /// `[original, key] -> weights`, updated where they are stored: those whose [`lot`] is below `chance` return to the
    /// original. The key is one whole number below 2²⁴.
    Restore { chance: f32 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Affine {
        scale: f32,
        shift: f32,
    },
    Power(f32),
    Exp,
    /// Even a NaN comes out within the bounds, as `least`. It has no gradient.
    Clamp {
        least: f32,
        most: f32,
    },
    Log,
    /// The exact form, `x × Φ(x)`.
    Gelu,
    Relu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Add,
    Mul,
    /// `a × gelu′(b)`.
    GeluGrad,
    /// `a` where `b > 0`, else zero.
    ReluGrad,
}

/// Which factor of a product is read transposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transposed {
    Neither,
    Left,
    Right,
}

/// CoTICA's Algorithm 1, lines 5 to 9: `β τ₀ + (1 − β) φ`, where φ is the confidence at rank `α τ₀ n` among a
/// class's `n` pixels, most confident first. An absent class gets τ₀.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThresholdRule {
    pub classes: usize,
    pub tau0: f64,
    pub alpha: f64,
    pub beta: f64,
    /// With it the rule is IAST's: a class's last threshold τ takes the place of τ₀, and the rank is `α τ^γ n`. The
    /// output is then `τ − τ₀`, updated where it is stored.
    pub gamma: Option<u8>,
}

/// The form of a pseudo label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Labels {
    /// One class byte per pixel.
    Hard,
    /// A probability per pixel and class.
    Soft,
}

/// The two readings of CoTICA's Equation 7.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// A class's share of the probability mass.
    Mass,
    /// The mean confidence of the pixels that a class wins.
    Confidence,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamRule {
    pub beta1: f64,
    pub beta2: f64,
    pub epsilon: f64,
}

/// The random number in [0, 1) that the element at `index` draws under `key`, the same on every engine.
#[inline(always)]
pub fn lot(index: u32, key: u32) -> f32 {
    let stir = |bits: u32| (bits ^ bits >> 16).wrapping_mul(0x9e37_79b1);
    (stir(stir(stir(index) ^ key).wrapping_add(key)) >> 8) as f32 / (1 << 24) as f32
}

impl Op {
    /// Whether the outputs start from what their storage already holds.
    pub fn updates_in_place(&self) -> bool {
        matches!(self, Self::Adam(_) | Self::Follow { .. } | Self::Restore { .. })
            || matches!(self, Self::Thresholds(rule) if rule.gamma.is_some())
    }

    /// The shapes of the outputs, or `None` when the inputs do not suit the operation.
    pub(crate) fn outputs(&self, inputs: &[Shape]) -> Option<Vec<Shape>> {
        let (floats, bytes) = (Shape::new, Shape::bytes);
        let scalar = floats(1, 1);
        let row = |x: Shape| floats(1, x.cols);
        let is_map = |x: Shape, size: Size| x == floats(size.area(), x.cols);
        let is_bias = |bias: &[Shape], cols: usize| bias.is_empty() || bias == [floats(1, cols)];
        let is_attention =
            |heads: usize, q: Shape, k: Shape, v: Shape| k == v && q.cols == k.cols && q.cols.is_multiple_of(heads);

        let takes_bytes = matches!(
            self,
            Self::Copy | Self::Normalise { .. } | Self::Thresholds(_) | Self::Blend { .. } | Self::CrossEntropy(_)
        );
        if !takes_bytes && inputs.iter().any(|x| x.dtype != Dtype::F32) {
            return None;
        }
        Some(match (self, inputs) {
            (Self::Fill { cols, .. }, []) => vec![floats(1, *cols)],
            (Self::Normalise { .. }, &[x]) if x == bytes(x.rows, 3) => vec![floats(x.rows, 3)],
            (Self::Copy | Self::Unary(_) | Self::Follow { .. }, &[x]) => vec![x],
            (Self::Binary(_), &[a, b]) if [1, a.rows].contains(&b.rows) && [1, a.cols].contains(&b.cols) => vec![a],
            (Self::ColumnSums, &[x]) => vec![row(x)],
            (Self::RowSums | Self::RowMaxima, &[x]) => vec![floats(x.rows, 1)],
            (Self::Rows { count, .. }, &[x]) => vec![floats(*count, x.cols)],
            (Self::MatMul(transposed), &[a, b, ref bias @ ..]) => {
                let (rows, depth) = if *transposed == Transposed::Left { (a.cols, a.rows) } else { (a.rows, a.cols) };
                let (inner, cols) = if *transposed == Transposed::Right { (b.cols, b.rows) } else { (b.rows, b.cols) };
                (depth == inner && is_bias(bias, cols)).then(|| vec![floats(rows, cols)])?
            }
            (Self::LayerNorm { .. }, &[x, gain, bias]) if gain == row(x) && bias == gain => vec![x],
            (Self::LayerNormGrad { .. }, &[x, gain, dy]) if gain == row(x) && dy == x => vec![x, gain],
            (Self::Patches(window), &[x]) if is_map(x, window.input) => {
                vec![floats(window.output().area(), window.kernel.pow(2) * x.cols)]
            }
            (Self::MaxPool(window), &[x]) if is_map(x, window.input) => vec![floats(window.output().area(), x.cols)],
            (Self::MaxPoolGrad(window), &[x, dy])
                if is_map(x, window.input) && dy == floats(window.output().area(), x.cols) =>
            {
                vec![floats(dy.rows, window.kernel.pow(2) * x.cols)]
            }
            (Self::PatchesGrad(window), &[dy]) if is_map(dy, window.output()) => {
                vec![floats(window.input.area(), dy.cols / window.kernel.pow(2))]
            }
            (Self::Depthwise { size, .. }, &[x, weights, ref bias @ ..])
                if is_map(x, *size) && weights == floats(9, x.cols) && is_bias(bias, x.cols) =>
            {
                vec![x]
            }
            (Self::DepthwiseWeightGrad { size }, &[x, dy]) if is_map(x, *size) && dy == x => vec![floats(9, x.cols)],
            (Self::Attention { heads }, &[q, k, v]) if is_attention(*heads, q, k, v) => vec![q],
            (Self::AttentionGrad { heads }, &[q, k, v, dy]) if is_attention(*heads, q, k, v) && dy == q => {
                vec![q, k, v]
            }
            (Self::Resize(resampling), &[x]) if is_map(x, resampling.from) => {
                vec![floats(resampling.to.area(), x.cols)]
            }
            (Self::ResizeGrad(resampling), &[dy]) if is_map(dy, resampling.to) => {
                vec![floats(resampling.from.area(), dy.cols)]
            }
            (Self::Argmax(resampling), &[x]) if is_map(x, resampling.from) => vec![bytes(resampling.to.area(), 1)],
            (Self::Confidence(resampling), &[x]) if is_map(x, resampling.from) => {
                vec![bytes(resampling.to.area(), 1), floats(resampling.to.area(), 1)]
            }
            (Self::Thresholds(rule), &[class, probability])
                if class == bytes(class.rows, 1) && probability == floats(class.rows, 1) =>
            {
                vec![floats(1, rule.classes)]
            }
            (Self::Blend { views, labels, .. }, &[class, probability, thresholds, ref logits @ ..]) => {
                let (size, classes) = (views.first()?.to, thresholds.cols);
                let suits =
                    |(view, &x): (&Resampling, &Shape)| view.to == size && x == floats(view.from.area(), classes);
                let target = if *labels == Labels::Hard { class } else { floats(size.area(), classes) };
                let pixels = class == bytes(size.area(), 1) && probability == floats(size.area(), 1);
                let each = logits.len() == views.len() && views.iter().zip(logits).all(suits);
                (pixels && each && thresholds == floats(1, classes)).then(|| vec![target, thresholds, thresholds])?
            }
            (Self::CrossEntropy(Resampling { from, to, .. }), &[x, target, weights])
                if is_map(x, *from)
                    && [bytes(to.area(), 1), floats(to.area(), x.cols)].contains(&target)
                    && weights == row(x) =>
            {
                vec![scalar, scalar, x]
            }
            (Self::SquaresL1 { image, side }, &[squares, pixels, weights])
                if is_map(pixels, *image)
                    && squares == floats(image.cells(*side).area(), pixels.cols * side * side)
                    && weights == floats(squares.rows, 1) =>
            {
                vec![scalar, squares]
            }
            (Self::Entropy(resampling), &[x]) if is_map(x, resampling.from) => vec![scalar, x],
            (Self::Restore { .. }, &[original, key]) if key == scalar => vec![original],
            (Self::Adam(_), &[gradient, rates]) if rates == floats(1, 2) => vec![gradient; 3],
            _ => return None,
        })
    }
}
