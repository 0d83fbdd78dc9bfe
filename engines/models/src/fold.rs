//! Folds adapters into the feed-forward layers beside them, which leaves a plain transformer with the same output.
//!
//! Both read the same input and add to the same sum, and `up(gelu(down(x)))` is what their hidden channels compute. In
//! a Mix-FFN, those get the identity for a depthwise kernel.

use crate::parameters::Values;

const IDENTITY: [f32; 9] = [0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0];

/// Of a block's feed-forward layers, from within it.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub first: &'static str,
    pub mix: Option<&'static str>,
    pub second: &'static str,
}

/// Takes the adapters of `blocks` out of `values`. Returns their `hidden` channels, raised to a multiple of `grain` if
/// there was no room.
pub(crate) fn fold_adapters(
    values: &mut Values,
    blocks: impl Iterator<Item = String>,
    names: Names,
    hidden: usize,
    grain: usize,
) -> usize {
    let blocks: Vec<FeedForward> = blocks.map(|block| FeedForward::take(values, block, names)).collect();
    let needed = blocks.iter().map(|block| block.channels.len()).fold(hidden, usize::max);
    let hidden = if needed > hidden { needed.next_multiple_of(grain) } else { hidden };
    blocks.into_iter().for_each(|block| block.put(values, names, hidden));
    hidden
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

struct FeedForward {
    block: String,
    channels: Vec<Channel>,
    bias: Vec<f32>,
}

impl FeedForward {
    /// That of `block`, with its adapter if it has one.
    fn take(values: &mut Values, block: String, names: Names) -> Self {
        let mut layer = |name| tensors(&block, name).map(|name| values.remove(&name).expect("each block has one"));
        let ([first, biases], [second, bias]) = (layer(names.first), layer(names.second));
        let [kernels, kernel_biases] = names.mix.map(layer).unwrap_or_default();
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
    fn put(mut self, values: &mut Values, names: Names, hidden: usize) {
        let width = self.bias.len();
        self.channels.resize(hidden, Channel::dead(width));
        let each = || self.channels.iter();
        let mut layer = |name, weight, bias| values.extend(tensors(&self.block, name).into_iter().zip([weight, bias]));
        let inputs = each().flat_map(|channel| &channel.inputs).copied().collect();
        layer(names.first, inputs, each().map(|channel| channel.bias).collect());
        if let Some(mix) = names.mix {
            let kernels = each().flat_map(|channel| channel.kernel).collect();
            layer(mix, kernels, each().map(|channel| channel.kernel_bias).collect());
        }
        let outputs = (0..width).flat_map(|output| each().map(move |channel| channel.outputs[output])).collect();
        layer(names.second, outputs, self.bias);
    }
}

fn tensors(block: &str, layer: &str) -> [String; 2] {
    ["weight", "bias"].map(|kind| format!("{block}.{layer}.{kind}"))
}
