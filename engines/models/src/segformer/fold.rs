//! Folds adapters into the Mix-FFNs beside them, which leaves a plain SegFormer with the same output.
//!
//! Both read the same input and add to the same sum, and `up(gelu(down(x)))` is what hidden channels of a Mix-FFN
//! compute when their depthwise kernel is the identity.

use super::Shape;
use crate::parameters::Values;

const IDENTITY: [f32; 9] = [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0];

/// Takes the adapters out of `values`, and raises the `mlp_ratios` of the stages that have no room for theirs.
pub(super) fn fold_adapters(shape: &mut Shape, values: &mut Values) {
    for (stage, ratio) in shape.mlp_ratios.iter_mut().enumerate() {
        let take = |block| MixFfn::take(values, format!("segformer.encoder.block.{stage}.{block}"));
        let blocks: Vec<MixFfn> = (0..shape.depths[stage]).map(take).collect();
        let width = shape.hidden_sizes[stage];
        *ratio = blocks.iter().map(|block| block.channels.len().div_ceil(width)).fold(*ratio, usize::max);
        blocks.into_iter().for_each(|block| block.put(values, *ratio * width));
    }
}

/// One hidden channel.
#[derive(Clone)]
struct Channel {
    inputs: Vec<f32>,
    bias: f32,
    kernel: [f32; 9],
    kernel_bias: f32,
    outputs: Vec<f32>,
}

impl Channel {
    fn dead(width: usize) -> Self {
        Self { inputs: vec![0.0; width], bias: 0.0, kernel: [0.0; 9], kernel_bias: 0.0, outputs: vec![0.0; width] }
    }

    fn is_dead(&self) -> bool {
        self.outputs.iter().all(|&weight| weight == 0.0)
    }

    /// Those between two linear layers, with nothing else in their way.
    fn between(first: &[f32], biases: &[f32], second: &[f32]) -> Vec<Self> {
        let rows = first.chunks(first.len() / biases.len()).zip(biases).enumerate();
        let channel = |(index, (inputs, &bias)): (usize, (&[f32], &f32))| {
            let outputs = second[index..].iter().step_by(biases.len()).copied().collect();
            Self { inputs: inputs.into(), bias, kernel: IDENTITY, kernel_bias: 0.0, outputs }
        };
        rows.map(channel).collect()
    }
}

struct MixFfn {
    block: String,
    channels: Vec<Channel>,
    bias: Vec<f32>,
}

impl MixFfn {
    const TENSORS: [&str; 6] =
        ["dense1.weight", "dense1.bias", "dwconv.dwconv.weight", "dwconv.dwconv.bias", "dense2.weight", "dense2.bias"];

    /// That of `block`, with its adapter if it has one.
    fn take(values: &mut Values, block: String) -> Self {
        let [first, biases, kernels, kernel_biases, second, bias] =
            Self::TENSORS.map(|name| values.remove(&format!("{block}.mlp.{name}")).expect("a block has a Mix-FFN"));
        let adapter = ["down.weight", "down.bias", "up.weight", "up.bias", "scale"]
            .map(|name| values.remove(&format!("{block}.adapter.{name}")));
        let mut channels = Channel::between(&first, &biases, &second);
        for ((channel, kernel), bias) in channels.iter_mut().zip(kernels.as_chunks().0).zip(kernel_biases) {
            (channel.kernel, channel.kernel_bias) = (*kernel, bias);
        }
        let mut whole = Self { block, channels, bias };
        if let [Some(down), Some(down_bias), Some(mut up), Some(mut up_bias), Some(scale)] = adapter {
            up.iter_mut().chain(&mut up_bias).for_each(|value| *value *= scale[0]);
            whole.absorb(Channel::between(&down, &down_bias, &up), &up_bias);
        }
        whole
    }

    fn absorb(&mut self, channels: Vec<Channel>, bias: &[f32]) {
        for channel in channels.into_iter().filter(|channel| !channel.is_dead()) {
            match self.channels.iter_mut().find(|place| place.is_dead()) {
                Some(place) => *place = channel,
                None => self.channels.push(channel),
            }
        }
        // Adding a zero would turn -0 into +0, and so change the fingerprint of a model that has learnt nothing.
        self.bias.iter_mut().zip(bias).filter(|(_, added)| **added != 0.0).for_each(|(sum, added)| *sum += added);
    }

    /// Pads it to `hidden` channels. The padding has no gradient, so it is still free after more learning.
    fn put(mut self, values: &mut Values, hidden: usize) {
        let width = self.bias.len();
        self.channels.resize(hidden, Channel::dead(width));
        let each = || self.channels.iter();
        let tensors = [
            each().flat_map(|channel| &channel.inputs).copied().collect(),
            each().map(|channel| channel.bias).collect(),
            each().flat_map(|channel| channel.kernel).collect(),
            each().map(|channel| channel.kernel_bias).collect(),
            (0..width).flat_map(|output| each().map(move |channel| channel.outputs[output])).collect(),
            self.bias,
        ];
        values.extend(Self::TENSORS.map(|name| format!("{}.mlp.{name}", self.block)).into_iter().zip(tensors));
    }
}
