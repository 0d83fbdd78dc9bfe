//! ICWL, CoTICA's Equations 8 and 9: class weights that favour the classes that stay unconfident.

use acclimate_graph::{Graph, Op, Tensor};

use crate::{Settings, slots::SHORTFALL};

/// Moves δ toward this frame's `presence`, and returns `(1 − δ)^λ`. What is kept is `1 − δ`, which starts at zero
/// and so holds its precision. Without ICWL, every class weighs 1.
pub fn class_weights(g: &mut Graph, settings: &Settings, presence: Tensor) -> Tensor {
    if !settings.icwl {
        return g.op(Op::Fill { value: 1.0, cols: g.shape(presence).cols }, &[]);
    }
    let absence = g.affine(presence, -1.0, 1.0);
    let shortfall = g.op(Op::Follow { rate: (1.0 - settings.sigma) as f32 }, &[absence]);
    g.store(shortfall, SHORTFALL.at(0));
    // The loss is divided by the sum of its weights, so their scale is free. A shortfall runs from about 1 − σ to 1:
    // centring that range keeps high powers of it within what a float holds.
    let rescaled = g.affine(shortfall, (1.0 - settings.sigma).powf(-0.5) as f32, 0.0);
    let positive = g.relu(rescaled);
    g.power(positive, settings.power as f32)
}
