//! The cases. Each draws its own shapes, so that seeds cover widths around a vector's, and one tile as well as many.

use std::ops::RangeInclusive;

use acclimate_graph::{
    AdamRule, Labels, Op, Presence, Resampling, Shape, Size, Tensor, ThresholdRule, Transposed, Window,
};

use crate::Case;

type Build = fn(&mut Case);

pub const ALL: &[(&str, Build)] = &[
    ("normalise", normalise),
    ("unary", unary),
    ("binary", binary),
    ("sums", sums),
    ("rows and their softmax", rows),
    ("tall product", |c| product(c, 700, 40)),
    ("wide product", |c| product(c, 30, 420)),
    ("transposed products", transposed_products),
    ("layer norm", |c| layer_norm(c, 900, 70)),
    ("wide layer norm", |c| layer_norm(c, 40, 700)),
    ("gradients of parameters alone", parameters_alone),
    ("patches", patches),
    ("dilated convolutions", dilated),
    ("max pool", max_pool),
    ("depthwise", depthwise),
    ("attention over few keys", |c| attention(c, 1..=70, 1..=36)),
    ("attention over many keys", |c| attention(c, 150..=330, 1..=36)),
    ("attention with wide heads", |c| attention(c, 30..=90, 57..=72)),
    ("resize", resize),
    ("best class", best_class),
    ("thresholds", thresholds),
    ("blend", blend),
    ("hard cross-entropy", |c| cross_entropy(c, Labels::Hard)),
    ("soft cross-entropy", |c| cross_entropy(c, Labels::Soft)),
    ("entropy", entropy),
    ("many classes", many_classes),
    ("squares L1", squares_l1),
    ("adam and follow", optimise),
    ("a random network", network),
];

fn size(c: &mut Case, least: usize, most: usize) -> Size {
    Size::new(c.between(least, most), c.between(least, most))
}

fn resampling(c: &mut Case, to: Size) -> Resampling {
    Resampling { from: size(c, 1, 24), to, mirrored: c.between(0, 1) == 1 }
}

fn normalise(c: &mut Case) {
    let rows = c.between(1, 3000);
    let bytes = c.constant(Shape::bytes(rows, 3), 0.0, 256.0);
    let y = c.g.op(Op::Normalise { scale: [0.01, 0.02, 0.03], shift: [-1.0, -2.0, -3.0] }, &[bytes]);
    c.expect(y);
    c.expect(bytes);
}

fn unary(c: &mut Case) {
    let (rows, cols) = (c.between(1, 200), c.channels(1, 70));
    let (x, positive) = (c.variable_within(rows, cols, -10.0, 10.0), c.variable_within(rows, cols, 0.5, 2.0));
    for y in [
        c.g.gelu(x),
        c.g.relu(x),
        c.g.affine(x, 0.3, -1.0),
        c.g.power(positive, -0.5),
        c.g.exp(positive),
        c.g.log(positive),
    ] {
        c.expect_gradients(y);
    }
    // The logarithm of a negative number is a NaN.
    for x in [x, c.g.log(x)] {
        let clamped = c.g.clamp(x, -1.0, 2.0);
        c.expect(clamped);
    }
}

fn binary(c: &mut Case) {
    let (rows, cols) = (c.between(1, 150), c.channels(1, 70));
    let a = c.variable(rows, cols);
    for (rows, cols) in [(rows, cols), (1, cols), (rows, 1), (1, 1)] {
        let b = c.variable(rows, cols);
        let product = c.g.mul(a, b);
        let sum = c.g.add(product, b);
        c.expect_gradients(sum);
    }
}

fn sums(c: &mut Case) {
    let (rows, cols) = (c.between(1, 5000), c.channels(1, 70));
    let x = c.variable(rows, cols);
    for op in [Op::ColumnSums, Op::RowSums] {
        let y = c.g.op(op, &[x]);
        c.expect(y);
    }
}

/// Padded at both ends, then cut at both.
fn rows(c: &mut Case) {
    let (rows, cols) = (c.between(3, 60), c.channels(2, 300));
    let (x, skipped) = (c.variable_within(rows, cols, -4.0, 4.0), c.between(2, rows - 1));
    let padded = c.g.rows(x, -1, rows + 3);
    let cut = c.g.rows(padded, skipped as isize, rows + 2 - skipped);
    let (highest, y) = (c.g.op(Op::RowMaxima, &[padded]), c.g.log_softmax(cut));
    c.expect(highest);
    c.expect_gradients(y);
}

fn product(c: &mut Case, most_rows: usize, most_cols: usize) {
    let (rows, depth, cols) = (c.between(1, most_rows), c.channels(1, most_cols), c.channels(1, most_cols));
    let [x, weights, bias, residual] =
        [(rows, depth), (depth, cols), (1, cols), (rows, cols)].map(|(r, k)| c.variable(r, k));
    let product = c.g.linear(x, weights, bias);
    let y = c.g.add(residual, product);
    c.expect_gradients(y);
}

fn transposed_products(c: &mut Case) {
    let (rows, depth, cols) = (c.channels(1, 400), c.between(200, 600), c.channels(1, 50));
    let [a, b, bias] = [(depth, rows), (depth, cols), (1, cols)].map(|(rows, cols)| c.variable(rows, cols));
    let left = c.g.op(Op::MatMul(Transposed::Left), &[a, b, bias]);
    let right = c.g.op(Op::MatMul(Transposed::Right), &[left, b]);
    c.expect(left);
    c.expect(right);
}

fn layer_norm(c: &mut Case, most_rows: usize, most_cols: usize) {
    let (rows, cols) = (c.between(1, most_rows), c.channels(4, most_cols));
    let inputs = [c.variable_within(rows, cols, 1.0, 7.0), c.variable(1, cols), c.variable(1, cols)];
    let y = c.g.op(Op::LayerNorm { epsilon: 1e-5 }, &inputs);
    c.expect_gradients(y);
}

/// Backward operations with several outputs, of which only a later one is wanted.
fn parameters_alone(c: &mut Case) {
    let (rows, cols) = (c.between(2, 90), c.channels(4, 40));
    let x = c.constant(Shape::new(rows, cols), -2.0, 2.0);
    let inputs = [x, c.variable(1, cols), c.variable(1, cols)];
    let normal = c.g.op(Op::LayerNorm { epsilon: 1e-5 }, &inputs);
    let y = c.g.op(Op::Attention { heads: 1 }, &[x, x, normal]);
    c.expect_gradients(y);
}

fn patches(c: &mut Case) {
    for (kernel, stride, padding, most_channels) in [(7, 4, 3, 3), (3, 2, 1, 20), (4, 4, 0, 20)] {
        let (input, channels) = (size(c, 4, 40), c.channels(1, most_channels));
        let x = c.variable(input.area(), channels);
        let y = c.g.op(Op::Patches(Window::new(input, kernel, stride, padding)), &[x]);
        c.expect_gradients(y);
    }
}

/// Some taps reach past the whole map. An engine may treat whole vectors of channels apart.
fn dilated(c: &mut Case) {
    for (stride, channels, most_side) in [(1, 16, 24), (1, 48, 9), (c.between(1, 2), c.channels(1, 9), 12)] {
        let (input, dilation, cols) = (size(c, 1, most_side), c.between(1, 7), c.channels(1, 20));
        let [x, weights, bias] =
            [(input.area(), channels), (9 * channels, cols), (1, cols)].map(|(r, k)| c.variable(r, k));
        let window = Window { dilation, ..Window::new(input, 3, stride, dilation) };
        let (patches, residual) =
            (c.g.op(Op::Patches(window), &[x]), c.constant(Shape::new(window.output().area(), cols), -2.0, 2.0));
        let product = c.g.linear(patches, weights, bias);
        let y = c.g.add(product, residual);
        c.expect_gradients(y);
    }
}

fn max_pool(c: &mut Case) {
    let (input, channels) = (size(c, 1, 24), c.channels(1, 20));
    let x = c.variable(input.area(), channels);
    let y = c.g.op(Op::MaxPool(Window::new(input, 3, 2, 1)), &[x]);
    c.expect_gradients(y);
}

fn depthwise(c: &mut Case) {
    let (size, channels) = (size(c, 1, 45), c.channels(1, 50));
    let inputs = [size.area(), 9, 1].map(|rows| c.variable(rows, channels));
    let y = c.g.op(Op::Depthwise { size, flipped: false }, &inputs);
    c.expect_gradients(y);
}

fn attention(c: &mut Case, keys: RangeInclusive<usize>, head: RangeInclusive<usize>) {
    let (heads, queries, keys) = (c.between(1, 3), c.between(1, 260), c.between(*keys.start(), *keys.end()));
    let channels = heads * c.channels(*head.start(), *head.end());
    let inputs = [queries, keys, keys].map(|rows| c.variable(rows, channels));
    let y = c.g.op(Op::Attention { heads }, &inputs);
    c.expect_gradients(y);
}

fn resize(c: &mut Case) {
    let (to, channels) = (size(c, 1, 50), c.channels(1, 40));
    let resampling = resampling(c, to);
    let (x, addend) = (c.variable(resampling.from.area(), channels), c.variable(to.area(), channels));
    let resized = c.g.resize(x, resampling);
    let y = c.g.add(resized, addend);
    c.expect_gradients(y);
}

fn logits(c: &mut Case, to: Size, classes: usize) -> (Tensor, Resampling) {
    let resampling = resampling(c, to);
    (c.variable_within(resampling.from.area(), classes, -4.0, 4.0), resampling)
}

fn best_class(c: &mut Case) {
    let (to, classes) = (size(c, 1, 90), c.between(1, 21));
    let (x, resampling) = logits(c, to, classes);
    let [class, probability] = c.g.apply(Op::Confidence(resampling), &[x]);
    let mask = c.g.op(Op::Argmax(resampling), &[x]);
    [class, probability, mask].into_iter().for_each(|y| c.expect(y));
}

fn judged(c: &mut Case, pixels: usize, classes: usize) -> [Tensor; 2] {
    [c.constant(Shape::bytes(pixels, 1), 0.0, classes as f32), c.constant(Shape::new(pixels, 1), 0.0, 1.0)]
}

fn thresholds(c: &mut Case) {
    let (pixels, present) = (c.between(1, 3000), c.between(1, 20));
    let inputs = judged(c, pixels, present);
    for (alpha, gamma) in [(0.2, None), (0.05, Some(2))] {
        let rule = ThresholdRule { classes: present + 1, tau0: 0.99, alpha, beta: 0.5, gamma };
        let y = c.g.op(Op::Thresholds(rule), &inputs);
        c.expect(y);
    }
}

fn blend(c: &mut Case) {
    let (to, classes, count) = (size(c, 1, 80), c.between(2, 12), c.between(1, 14));
    let (logits, views): (Vec<Tensor>, Vec<Resampling>) = (0..count).map(|_| logits(c, to, classes)).unzip();
    let inputs =
        [&judged(c, to.area(), classes)[..], &[c.constant(Shape::new(1, classes), 0.2, 0.8)], &logits].concat();
    for (labels, presence) in [(Labels::Hard, Presence::Mass), (Labels::Soft, Presence::Confidence)] {
        let outputs = c.g.apply::<3>(Op::Blend { views: views.clone(), labels, presence }, &inputs);
        outputs.into_iter().for_each(|y| c.expect(y));
    }
}

fn cross_entropy(c: &mut Case, labels: Labels) {
    let (to, classes) = (size(c, 4, 80), c.between(2, 21));
    let (x, resampling) = logits(c, to, classes);
    let target = match labels {
        // One class more than there are, which must weigh nothing.
        Labels::Hard => c.constant(Shape::bytes(to.area(), 1), 0.0, classes as f32 + 1.0),
        Labels::Soft => c.constant(Shape::new(to.area(), classes), 0.0, 1.0),
    };
    let weights = c.constant(Shape::new(1, classes), 0.1, 2.0);
    let mean = c.g.cross_entropy(x, resampling, target, weights);
    // Back to the size of a sum, so that each pixel's gradient stands well above the tolerance.
    let y = c.g.affine(mean, to.area() as f32, 0.0);
    c.expect_gradients(y);
}

fn entropy(c: &mut Case) {
    let (to, classes) = (size(c, 4, 80), c.between(2, 21));
    let (x, resampling) = logits(c, to, classes);
    let [sum, _] = c.g.apply(Op::Entropy(resampling), &[x]);
    c.expect_gradients(sum);
}

/// As in ADE20K: more than an engine keeps in registers, or counts in one go.
fn many_classes(c: &mut Case) {
    let (to, classes) = (size(c, 4, 20), c.between(100, 255));
    let (x, resampling) = logits(c, to, classes);
    let judged = c.g.apply::<2>(Op::Confidence(resampling), &[x]);
    let thresholds =
        c.g.op(Op::Thresholds(ThresholdRule { classes, tau0: 0.9, alpha: 0.5, beta: 0.5, gamma: None }), &judged);
    let blend = Op::Blend { views: vec![resampling], labels: Labels::Hard, presence: Presence::Mass };
    let [target, totals, _] = c.g.apply(blend, &[judged[0], judged[1], thresholds, x]);
    [thresholds, target, totals].into_iter().for_each(|y| c.expect(y));
    let [labels, _] = self::judged(c, to.area(), classes);
    let weights = c.constant(Shape::new(1, classes), 0.1, 2.0);
    let [sum, ..] = c.g.apply::<3>(Op::CrossEntropy(resampling), &[x, labels, weights]);
    c.expect_gradients(sum);
}

fn squares_l1(c: &mut Case) {
    let (image, side) = (size(c, 1, 90), c.between(1, 4));
    let squares = image.cells(side).area();
    let x = c.variable(squares, 3 * side * side);
    let inputs = [x, c.constant(Shape::new(image.area(), 3), -2.0, 2.0), c.constant(Shape::new(squares, 1), 0.0, 1.0)];
    let [y, _] = c.g.apply(Op::SquaresL1 { image, side }, &inputs);
    c.expect_gradients(y);
}

fn optimise(c: &mut Case) {
    let (rows, cols) = (c.between(1, 3000), c.channels(1, 20));
    let inputs = [c.variable(rows, cols), c.constant(Shape::new(1, 2), 0.1, 1.0)];
    let [weights, mean, variance] = c.g.apply(Op::Adam(AdamRule { beta1: 0.9, beta2: 0.8, epsilon: 0.01 }), &inputs);
    let average = c.g.op(Op::Follow { rate: 0.3 }, &[weights]);
    let key = c.constant(Shape::new(1, 1), 0.0, 16e6);
    let restored = c.g.op(Op::Restore { chance: 0.3 }, &[inputs[0], key]);
    [weights, mean, variance, average, restored].into_iter().for_each(|y| c.expect(y));
}

/// Layers wired at random, to try fusion and the memory plan on graphs that nobody designed.
fn network(c: &mut Case) {
    let (size, channels) = (size(c, 10, 30), c.channels(8, 20));
    let mut maps = vec![c.variable(size.area(), channels)];
    for _ in 0..10 {
        let (x, other) = (maps[maps.len() - 1], maps[c.between(0, maps.len() - 1)]);
        let small = |c: &mut Case, rows| c.variable_within(rows, channels, -0.4, 0.4);
        let layer = match c.between(0, 4) {
            0 => {
                let (weights, bias) = (small(c, channels), small(c, 1));
                c.g.linear(x, weights, bias)
            }
            1 => {
                let inputs = [x, small(c, 1), small(c, 1)];
                c.g.op(Op::LayerNorm { epsilon: 1e-5 }, &inputs)
            }
            2 => {
                let weights = small(c, 9);
                c.g.op(Op::Depthwise { size, flipped: false }, &[x, weights])
            }
            3 => {
                let keys = c.g.resize(other, Resampling::new(size, Size::new(3, 2)));
                let keys = c.g.affine(keys, 0.1, 0.0);
                c.g.op(Op::Attention { heads: 1 }, &[x, keys, keys])
            }
            _ => c.g.gelu(x),
        };
        maps.push(c.g.add(layer, other));
    }
    c.expect_gradients(maps[maps.len() - 1]);
}
