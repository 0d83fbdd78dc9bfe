//! MIMA, from Hybrid-TTA: the student sees the image with patches hidden, and must also rebuild them.

use acclimate_graph::{Graph, Op, Shape, Size, Tensor};
use acclimate_models::{Map, Network, Tap};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::{
    Settings,
    slots::{HIDDEN, STUDENT},
};

/// The student's logits and, under MIMA, the mean L1 error of the hidden pixels (Equations 2 and 4).
pub fn student(
    g: &mut Graph,
    network: &Network,
    settings: &Settings,
    image: Map,
    tap: Tap<'_>,
) -> (Map, Option<Tensor>) {
    let (side, positions) = (network.mask_stride(), image.size.cells(network.mask_stride()).area());
    let (hidden, share) =
        (g.load(HIDDEN.at(0), Shape::new(positions, 1)), g.load(HIDDEN.at(positions), Shape::new(1, 1)));
    match settings.mima.then(|| network.masked(g, STUDENT, image, (hidden, settings.mask_mean), tap)).flatten() {
        None => (network.tapped(g, STUDENT, image, tap), None),
        Some((logits, _)) if settings.rec_weight == 0.0 => (logits, None),
        Some((logits, rebuilt)) => {
            let [error, _] = g.apply(Op::SquaresL1 { image: image.size, side }, &[rebuilt, image.tensor, hidden]);
            (logits, Some(g.mul(error, share)))
        }
    }
}

/// The whole random state: each frame's mask comes from a stream of its own.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Dice {
    pub seed: u64,
    pub draws: u64,
}

impl Dice {
    /// Hides each of `patches` with the chance `ratio`. Returns a key for the weights' lots.
    pub fn draw(&mut self, ratio: f64, patches: &mut [bool]) -> u32 {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(self.draws);
        self.draws += 1;
        patches.fill_with(|| random.random::<f64>() < ratio);
        random.random_range(0..1 << 24)
    }
}

/// Fills `values` for the [`HIDDEN`] slot from a grid of patches of side `patch`, a multiple of `stride`.
pub fn spread(patches: &[bool], patch: usize, size: Size, stride: usize, values: &mut Vec<f32>) {
    let (across, mut pixels) = (size.cells(patch).width, 0);
    values.clear();
    for y in (0..size.height).step_by(stride) {
        for x in (0..size.width).step_by(stride) {
            let hidden = patches[y / patch * across + x / patch];
            pixels += usize::from(hidden) * stride.min(size.width - x) * stride.min(size.height - y);
            values.push(f32::from(hidden));
        }
    }
    values.push(1.0 / (3 * pixels).max(1) as f32);
}
