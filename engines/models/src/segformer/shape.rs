//! SegFormer's shape, as `config.json` gives it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Segformer;
use crate::{
    Extras, Parameter,
    architecture::{Architecture, Design, require},
    fold::{Names, fold_adapters},
    layers::{EPSILON, SQRT_3, Scope},
    network::Layers,
    parameters::Values,
};

const CLASSIFIER: &str = "decode_head.classifier.";
const MIX_FFN: Names = Names { first: "mlp.dense1", mix: Some("mlp.dwconv.dwconv"), second: "mlp.dense2" };

/// The fields of `config.json` that shape the network. Missing ones are B0's, as in `transformers`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shape {
    model_type: String,
    hidden_act: String,
    num_channels: usize,
    pub depths: Vec<usize>,
    pub hidden_sizes: Vec<usize>,
    pub num_attention_heads: Vec<usize>,
    pub sr_ratios: Vec<usize>,
    pub patch_sizes: Vec<usize>,
    pub strides: Vec<usize>,
    pub mlp_ratios: Vec<usize>,
    pub decoder_hidden_size: usize,
    /// A key of our own, as `transformers` ignores its `layer_norm_eps`, and many files have a wrong one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acclimate_block_norm_eps: Option<f64>,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            model_type: "segformer".into(),
            hidden_act: "gelu".into(),
            num_channels: 3,
            depths: vec![2; 4],
            hidden_sizes: vec![32, 64, 160, 256],
            num_attention_heads: vec![1, 2, 5, 8],
            sr_ratios: vec![8, 4, 2, 1],
            patch_sizes: vec![7, 3, 3, 3],
            strides: vec![4, 2, 2, 2],
            mlp_ratios: vec![4; 4],
            decoder_hidden_size: 256,
            acclimate_block_norm_eps: None,
        }
    }
}

impl Shape {
    /// From B0 to B5.
    pub fn published(size: usize) -> Self {
        let (depths, decoder_hidden_size) = match size {
            0 => return Self::default(),
            1 => (vec![2, 2, 2, 2], 256),
            2 => (vec![3, 4, 6, 3], 768),
            3 => (vec![3, 4, 18, 3], 768),
            4 => (vec![3, 8, 27, 3], 768),
            _ => (vec![3, 6, 40, 3], 768),
        };
        Self { depths, decoder_hidden_size, hidden_sizes: vec![64, 128, 320, 512], ..Self::default() }
    }

    /// Of the norms in the blocks and after the stages.
    pub fn block_epsilon(&self) -> f32 {
        self.acclimate_block_norm_eps.map_or(EPSILON, |epsilon| epsilon as f32)
    }
}

impl Design for Shape {
    /// The limits are several times B5's.
    fn check(&self) -> Result<(), String> {
        require(self.hidden_act == "gelu", format!("hidden_act is `{}`, but only gelu is known", self.hidden_act))?;
        require(self.num_channels == 3, format!("num_channels is {}, but frames have 3", self.num_channels))?;
        let stages = self.depths.len();
        require((1..=8).contains(&stages), format!("depths has {stages} entries, but must have 1 to 8"))?;
        for (name, values, len, most) in [
            ("depths", &self.depths[..], stages, 256),
            ("hidden_sizes", &self.hidden_sizes, stages, 4096),
            ("num_attention_heads", &self.num_attention_heads, stages, 128),
            ("sr_ratios", &self.sr_ratios, stages, 32),
            ("patch_sizes", &self.patch_sizes, stages, 31),
            ("strides", &self.strides, stages, 16),
            ("mlp_ratios", &self.mlp_ratios, stages, 256),
            ("decoder_hidden_size", &[self.decoder_hidden_size], 1, 4096),
        ] {
            require(values.len() == len, format!("{name} has {} entries, but depths has {len}", values.len()))?;
            let within = values.iter().all(|value| (1..=most).contains(value));
            require(within, format!("{name} is {values:?}, but must be from 1 to {most}"))?;
        }
        let odd = self.patch_sizes.iter().all(|side| side % 2 == 1);
        require(odd, format!("patch_sizes is {:?}, but must be odd", self.patch_sizes))?;
        let divides = self.hidden_sizes.iter().zip(&self.num_attention_heads).all(|(width, heads)| width % heads == 0);
        require(divides, format!("num_attention_heads {:?} does not divide hidden_sizes", self.num_attention_heads))?;
        let epsilon = self.block_epsilon();
        let within = (1e-12..=1e-2).contains(&epsilon);
        require(within, format!("acclimate_block_norm_eps is {epsilon}, but must be from 1e-12 to 0.01"))
    }

    fn to_json(&self) -> Value {
        let mut file = json!(self);
        file["architectures"] = json!(["SegformerForSemanticSegmentation"]);
        file["num_encoder_blocks"] = json!(self.depths.len());
        file
    }

    fn processor(&self) -> &'static str {
        "SegformerImageProcessor"
    }

    fn head_and_classifier(&self) -> [&'static str; 2] {
        ["decode_head.", CLASSIFIER]
    }

    fn declare(&self, root: Scope<'_>, classes: usize, extras: Extras) -> Box<dyn Layers> {
        Box::new(Segformer::declare(root, self, classes, extras))
    }

    /// A factory convolution's first values, with the deviation that SegFormer's authors give it. At the 0.02 of the
    /// linear layers, a depthwise one would all but silence its Mix-FFN.
    fn untrained(&self, parameter: &Parameter, seed: u64) -> Option<Vec<f32>> {
        let (&[outputs, _, height, width], false) = (&parameter.dims[..], parameter.extra) else { return None };
        let deviation = if parameter.name.starts_with(CLASSIFIER) {
            // Its fan-out is the few classes, by which it would start out sure of nonsense.
            0.01
        } else {
            let reached = if parameter.name.contains("dwconv") { 1 } else { outputs };
            (2.0 / (reached * height * width) as f32).sqrt()
        };
        Some(parameter.drawn_within(deviation * SQRT_3, seed))
    }

    fn fold(&self, values: &mut Values) -> Architecture {
        let mut plain = self.clone();
        for (stage, (ratio, &width)) in plain.mlp_ratios.iter_mut().zip(&self.hidden_sizes).enumerate() {
            let blocks = (0..self.depths[stage]).map(|block| format!("segformer.encoder.block.{stage}.{block}"));
            *ratio = fold_adapters(values, blocks, MIX_FFN, *ratio * width, width) / width;
        }
        Architecture::Segformer(plain)
    }
}
