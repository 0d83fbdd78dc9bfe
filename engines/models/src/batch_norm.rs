//! Batch norm: a scale and a shift of each channel, from stored statistics or from the frame's own.

use acclimate_graph::Tensor;

use crate::{
    Group, Moments, Parameters, Usual,
    layers::{EPSILON, Layer, ONE, Pass, Scope, ZERO},
    parameters::{ParameterId, Start},
};

#[derive(Clone, Copy)]
pub(crate) struct BatchNorm {
    pub channels: usize,
    pub affine: Layer,
    pub mean: ParameterId,
    variance: ParameterId,
}

impl BatchNorm {
    pub fn declare(scope: &mut Scope<'_>, name: &str, channels: usize, first_gain: f32) -> Self {
        let affine = scope.layer(name, &[channels], Start::Constant(first_gain), ZERO);
        let mut fixed = scope.child(name).in_group(Group::Fixed);
        let (mean, variance) =
            (fixed.parameter("running_mean", &[channels], ZERO), fixed.parameter("running_var", &[channels], ONE));
        Self { channels, affine, mean, variance }
    }

    /// Batch norm's output has its bias for a mean and, but for ε, its gain for a deviation.
    pub fn usual(&self, parameters: &Parameters, weights: &[f32]) -> Usual {
        let [gain, bias, variance] =
            [self.affine.weight, self.affine.bias, self.variance].map(|id| parameters.values(id, weights));
        let variance = gain.iter().zip(variance).map(|(gain, stored)| gain * gain * stored / (stored + EPSILON));
        Usual::assumed(Moments { mean: bias.to_vec(), variance: variance.collect() })
    }

    /// Has batch norm store the true statistics of its input, given those `seen` of its output. Its gain and bias make
    /// up for the change, so the output stays as it was.
    pub fn restate(&self, parameters: &Parameters, weights: &mut [f32], seen: &Moments) {
        let starts = [self.affine.weight, self.affine.bias, self.mean, self.variance].map(|id| parameters.start(id));
        for (channel, (&seen_mean, &seen_variance)) in seen.mean.iter().zip(&seen.variance).enumerate() {
            let [gain, bias, mean, variance] = starts.map(|start| weights[start + channel]);
            let scale = gain / (variance + EPSILON).sqrt();
            // What a channel that is all but switched off was given cannot be told from its output.
            if scale.abs() > 1e-4 {
                let variance = seen_variance / (scale * scale);
                let restated =
                    [scale * (variance + EPSILON).sqrt(), seen_mean, mean + (seen_mean - bias) / scale, variance];
                starts.into_iter().zip(restated).for_each(|(start, value)| weights[start + channel] = value);
            }
        }
    }

    /// With the stored statistics.
    pub fn normalise(&self, p: &mut Pass<'_>, x: Tensor) -> Tensor {
        let ([bias, mean], scale) = ([self.affine.bias, self.mean].map(|id| p.get(id)), self.scale(p));
        let offset = p.g.mul(mean, scale);
        let (shift, scaled) = (p.g.sub(bias, offset), p.g.mul(x, scale));
        p.g.add(scaled, shift)
    }

    /// With the frame's own statistics.
    pub fn normalise_frame(&self, p: &mut Pass<'_>, x: Tensor) -> Tensor {
        let ([gain, bias], mean) = ([self.affine.weight, self.affine.bias].map(|id| p.get(id)), p.g.column_means(x));
        let centred = p.g.sub(x, mean);
        let squares = p.g.mul(centred, centred);
        let variance = p.g.column_means(squares);
        let scale = scale_of(p, gain, variance);
        let scaled = p.g.mul(centred, scale);
        p.g.add(scaled, bias)
    }

    /// What the stored statistics have each channel multiplied by.
    pub fn scale(&self, p: &mut Pass<'_>) -> Tensor {
        let [gain, variance] = [self.affine.weight, self.variance].map(|id| p.get(id));
        scale_of(p, gain, variance)
    }
}

fn scale_of(p: &mut Pass<'_>, gain: Tensor, variance: Tensor) -> Tensor {
    let padded = p.g.affine(variance, 1.0, EPSILON);
    let inverse = p.g.power(padded, -0.5);
    p.g.mul(gain, inverse)
}
