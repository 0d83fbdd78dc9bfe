//! What a classifier does in place of pixels' labels and losses. Its logits, and its label, are one row of floats.
//!
//! ICAT ranks the pixels of a class, so one fixed threshold takes its place. ICWL weighs the pixels of a frame against
//! one another, so it has nothing to do.

use acclimate_graph::{Graph, Labels, Op, Tensor};
use acclimate_models::Map;

use crate::icat::PseudoLabels;

pub fn probabilities(g: &mut Graph, logits: Tensor) -> Tensor {
    let logarithms = g.log_softmax(logits);
    g.exp(logarithms)
}

/// 1 where `x` is not below zero, and 0 elsewhere.
fn reached(g: &mut Graph, x: Tensor) -> Tensor {
    let steep = g.affine(x, 1e30, 1.0);
    g.clamp(steep, 0.0, 1.0)
}

/// The first view's opinion if the `judge`'s confidence reaches the `threshold`, and else the mean of all `views`.
pub fn label(g: &mut Graph, views: &[(Map, bool)], judge: Map, threshold: f64, labels: Labels) -> PseudoLabels {
    let opinions: Vec<Tensor> = views.iter().map(|(view, _)| probabilities(g, view.tensor)).collect();
    let sum = opinions[1..].iter().fold(opinions[0], |sum, &opinion| g.add(sum, opinion));
    let mean = g.affine(sum, 1.0 / views.len() as f32, 0.0);

    let judged = probabilities(g, judge.tensor);
    let confidence = g.op(Op::RowMaxima, &[judged]);
    let margin = g.affine(confidence, 1.0, -threshold as f32);
    let sure = reached(g, margin);
    let unsure = g.affine(sure, -1.0, 1.0);
    let (first, second) = (g.mul(opinions[0], sure), g.mul(mean, unsure));
    let mut target = g.add(first, second);
    if labels == Labels::Hard {
        let best = g.op(Op::RowMaxima, &[target]);
        let behind = g.sub(target, best);
        target = reached(g, behind);
    }
    let thresholds = g.op(Op::Fill { value: threshold as f32, cols: g.shape(mean).cols }, &[]);
    PseudoLabels { target, presence: mean, thresholds }
}

/// The cross-entropy with `target` or, with none, the entropy.
pub fn loss(g: &mut Graph, logits: Tensor, target: Option<Tensor>) -> Tensor {
    let logarithms = g.log_softmax(logits);
    let wanted = target.unwrap_or_else(|| g.exp(logarithms));
    let terms = g.mul(logarithms, wanted);
    let sum = g.op(Op::RowSums, &[terms]);
    g.affine(sum, -1.0, 0.0)
}

/// A class, and the probability that a classifier gives it.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Guess {
    pub class: usize,
    pub probability: f32,
}

/// The `count` likeliest classes, in order. The lowest class wins a tie.
pub fn top(probabilities: &[f32], count: usize) -> Vec<Guess> {
    let mut all: Vec<Guess> =
        probabilities.iter().enumerate().map(|(class, &probability)| Guess { class, probability }).collect();
    all.sort_by(|one, other| other.probability.total_cmp(&one.probability));
    all[..count.min(all.len())].into()
}
