//! DeepLabV3's shape, as `config.json` gives it. The backbone's keys are those of `transformers`' ResNet.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{DeepLab, aspp::Head, resnet::fold_adapters};
use crate::{
    Extras,
    architecture::{Architecture, Design, parse, require},
    layers::Scope,
    network::Layers,
    parameters::Values,
};

const STAGES: usize = 4;
/// Keys of a `transformers` ResNet that leave no trace in its tensors, with the only values that are built.
const USUAL: [(&str, &str); 4] = [
    ("hidden_act", "\"relu\""),
    ("layer_type", "\"bottleneck\""),
    ("downsample_in_first_stage", "false"),
    ("downsample_in_bottleneck", "false"),
];

/// What neither the file nor the tensors give is as in torchvision's `deeplabv3_resnet50`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shape {
    pub deep_stem: bool,
    pub embedding_size: usize,
    pub depths: Vec<usize>,
    pub hidden_sizes: Vec<usize>,
    pub head: Head,
    pub decoder_hidden_size: usize,
    pub output_stride: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    atrous_rates: Option<Vec<usize>>,
    /// The dilation of each block of the last stage, over again if there are more blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    multi_grid: Option<Vec<usize>>,
    /// The file's own keys.
    #[serde(skip)]
    stated: Map<String, Value>,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            deep_stem: false,
            embedding_size: 64,
            depths: vec![3, 4, 6, 3],
            hidden_sizes: vec![256, 512, 1024, 2048],
            head: Head::Torchvision,
            decoder_hidden_size: 256,
            output_stride: 8,
            atrous_rates: None,
            multi_grid: None,
            stated: Map::new(),
        }
    }
}

impl Shape {
    pub fn described(file: &Value) -> Result<Self, String> {
        Ok(Self { stated: parse(file)?, ..parse(file)? })
    }

    /// With what the tensors show, for the keys that the file leaves out.
    pub fn completed(self, mut shown: Value) -> Result<Self, String> {
        self.stated.into_iter().for_each(|(key, value)| shown[key] = value);
        Self::described(&shown).and_then(|shape| shape.check().map(|()| shape))
    }

    /// Dilations that were chosen for another stride do not carry over.
    pub fn at_stride(self, output_stride: usize) -> Self {
        match output_stride == self.output_stride {
            true => self,
            false => Self { output_stride, atrous_rates: None, multi_grid: None, ..self },
        }
    }

    /// The channels that the head reads.
    pub fn features(&self) -> usize {
        self.hidden_sizes[STAGES - 1]
    }

    /// The paper's are 6, 12 and 18 at an output stride of 16, and twice that at 8.
    pub fn rates(&self) -> Vec<usize> {
        self.atrous_rates.clone().unwrap_or_else(|| [96, 192, 288].map(|pixels| pixels / self.output_stride).into())
    }

    /// Of a block's 3×3 convolution. A stage that would pass the output stride dilates instead, after its first block.
    pub fn stride_and_dilation(&self, stage: usize, block: usize) -> (usize, usize) {
        let dilation_after = |stage: usize| ((4 << stage) / self.output_stride).max(1);
        let dilation = match &self.multi_grid {
            Some(grid) if stage == STAGES - 1 => grid[block % grid.len()],
            _ => dilation_after(if block == 0 { stage.saturating_sub(1) } else { stage }),
        };
        (if block == 0 && stage > 0 && dilation_after(stage) == 1 { 2 } else { 1 }, dilation)
    }
}

impl Design for Shape {
    /// The limits are several times ResNet-152's.
    fn check(&self) -> Result<(), String> {
        for (key, usual) in USUAL {
            let found = self.stated.get(key).map_or(usual.into(), Value::to_string);
            require(found == usual, format!("{key} is {found}, but only {usual} is known"))?;
        }
        let stride = self.output_stride;
        require([8, 16].contains(&stride), format!("output_stride is {stride}, but must be 8 or 16"))?;
        for (name, values, lengths, range) in [
            ("depths", &self.depths[..], STAGES..=STAGES, 1..=128),
            ("hidden_sizes", &self.hidden_sizes, STAGES..=STAGES, 4..=8192),
            ("embedding_size", &[self.embedding_size], 1..=1, 2..=1024),
            ("decoder_hidden_size", &[self.decoder_hidden_size], 1..=1, 1..=4096),
            ("atrous_rates", &self.rates(), 1..=8, 2..=256),
            ("multi_grid", &self.multi_grid.clone().unwrap_or(vec![1]), 1..=128, 1..=256),
        ] {
            let (count, (fewest, most)) = (values.len(), lengths.clone().into_inner());
            let wanted = if fewest == most { most.to_string() } else { format!("{fewest} to {most}") };
            require(lengths.contains(&count), format!("{name} has {count} entries, but must have {wanted}"))?;
            let within = values.iter().all(|value| range.contains(value));
            require(within, format!("{name} is {values:?}, but must be from {} to {}", range.start(), range.end()))?;
        }
        Ok(())
    }

    fn to_json(&self) -> Value {
        let mut file = json!(self);
        file["model_type"] = json!("deeplabv3");
        file
    }

    /// It resizes and normalises, and no more.
    fn processor(&self) -> &'static str {
        "SegformerImageProcessor"
    }

    fn head_and_classifier(&self) -> [&'static str; 2] {
        self.head.prefixes()
    }

    fn declare(&self, root: Scope<'_>, classes: usize, extras: Extras) -> Box<dyn Layers> {
        Box::new(DeepLab::declare(root, self, classes, extras))
    }

    fn fold(&self, values: &mut Values) -> Architecture {
        fold_adapters(values);
        Architecture::DeepLab(self.clone())
    }
}
