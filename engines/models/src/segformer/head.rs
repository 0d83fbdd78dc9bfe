//! SegFormer's all-MLP head, folded.
//!
//! As published it projects each stage, resizes, concatenates, fuses and normalises. All of that is linear, so here
//! each stage is multiplied by one combined matrix at its own size, and the results are resized and summed. The
//! combining is part of the graph, so gradients still reach every factor.

use acclimate_graph::{Op, Resampling, Tensor};

use super::Shape;
use crate::{
    Site,
    batch_norm::BatchNorm,
    layers::{Layer, Map, Pass, RANDOM, Scope},
    parameters::ParameterId,
};

pub(crate) struct Head {
    projections: Vec<Layer>,
    /// One part per stage, the last stage first.
    fuse: ParameterId,
    pub norm: BatchNorm,
    classifier: Layer,
    /// Whether batch norm takes the frame's own statistics, rather than those stored.
    frame_norm: bool,
}

impl Head {
    pub fn declare(mut scope: Scope<'_>, shape: &Shape, classifier: Layer) -> Self {
        let (width, stages) = (shape.decoder_hidden_size, shape.hidden_sizes.len());
        let project =
            |(stage, &inputs): (usize, &usize)| scope.dense(&format!("linear_c.{stage}.proj"), &[width, inputs]);
        let projections = shape.hidden_sizes.iter().enumerate().map(project).collect();
        let fuse = scope.in_parts("linear_fuse.weight", &[width, stages * width, 1, 1], RANDOM, stages);
        let norm = BatchNorm::declare(&mut scope, "batch_norm", width, 1.0);
        Self { projections, fuse, norm, classifier, frame_norm: false }
    }

    pub fn with_frame_norm(self, frame_norm: bool) -> Self {
        Self { frame_norm, ..self }
    }

    /// A map of the first stage's size.
    pub fn forward(&self, p: &mut Pass<'_>, features: &[Map]) -> Map {
        let fuse: Vec<Tensor> =
            (0..features.len()).rev().map(|part| p.parameters.load(p.g, p.slot, self.fuse, part)).collect();
        let cols = p.g.shape(fuse[0]).cols;
        let (scale, shift) = match self.frame_norm {
            true => (p.g.op(Op::Fill { value: 1.0, cols }, &[]), p.g.op(Op::Fill { value: 0.0, cols }, &[])),
            false => self.scale_and_shift(p, &fuse),
        };
        let size = features[0].size;
        let mut sum: Option<Tensor> = None;
        for ((feature, projection), &fuse) in features.iter().zip(&self.projections).zip(&fuse) {
            let weight = p.get(projection.weight);
            // Combining costs as much as fusing one pixel per input channel, unless it is kept from frame to frame.
            let combine = sum.is_none() || p.slot.steady || feature.size.area() > p.g.shape(weight).rows;
            let first = if combine { weight } else { p.g.matmul(feature.tensor, weight) };
            let fused = p.g.matmul(first, fuse);
            let scaled = p.g.mul(fused, scale);
            sum = Some(match sum {
                None => p.g.linear(feature.tensor, scaled, shift),
                Some(sum) => {
                    let small = if combine { p.g.matmul(feature.tensor, scaled) } else { scaled };
                    let resized = p.g.resize(small, Resampling::new(feature.size, size));
                    p.g.add(resized, sum)
                }
            });
        }
        let sum = sum.expect("a network has a stage");
        let normal = if self.frame_norm { self.norm.normalise_frame(p, sum) } else { sum };
        let tapped = p.tap(Site::Head, normal);
        let active = p.g.relu(tapped);
        Map { tensor: self.classifier.linear(p, active), size }
    }

    /// Batch norm with its stored statistics, as a scale and a shift. The shift takes in the projections' biases.
    fn scale_and_shift(&self, p: &mut Pass<'_>, fuse: &[Tensor]) -> (Tensor, Tensor) {
        let ([bias, mean], scale) = ([self.norm.affine.bias, self.norm.mean].map(|id| p.get(id)), self.norm.scale(p));
        let mut offset = p.g.affine(mean, -1.0, 0.0);
        for (projection, &fuse) in self.projections.iter().zip(fuse) {
            let bias = p.get(projection.bias);
            offset = p.g.linear(bias, fuse, offset);
        }
        let scaled = p.g.mul(offset, scale);
        (scale, p.g.add(scaled, bias))
    }
}
