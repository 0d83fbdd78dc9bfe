//! A Vision Transformer's shape, as `config.json` gives it.

use acclimate_graph::Size;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{BLOCKS, Vit};
use crate::{
    Extras, Input,
    architecture::{Architecture, Design, require},
    fold::{Names, fold_adapters},
    layers::Scope,
    network::Layers,
    parameters::Values,
};

pub(super) const MLP: Names = Names { first: "intermediate.dense", mix: None, second: "output.dense" };

/// The fields of `config.json` that shape the network. Missing ones are ViT-B/16's, as in `transformers`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Shape {
    model_type: String,
    hidden_act: String,
    num_channels: usize,
    qkv_bias: bool,
    pub hidden_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub intermediate_size: usize,
    pub patch_size: usize,
    pub image_size: usize,
    pub layer_norm_eps: f64,
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            model_type: "vit".into(),
            hidden_act: "gelu".into(),
            num_channels: 3,
            qkv_bias: true,
            hidden_size: 768,
            num_hidden_layers: 12,
            num_attention_heads: 12,
            intermediate_size: 3072,
            patch_size: 16,
            image_size: 224,
            layer_norm_eps: 1e-12,
        }
    }
}

impl Shape {
    /// The grid that has a position embedding for each patch.
    pub(super) fn patches(&self) -> Size {
        Size::new(self.image_size / self.patch_size, self.image_size / self.patch_size)
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = String> + use<> {
        (0..self.num_hidden_layers).map(|index| format!("{BLOCKS}{index}"))
    }
}

impl Design for Shape {
    /// The limits are several times ViT-L's.
    fn check(&self) -> Result<(), String> {
        require(self.hidden_act == "gelu", format!("hidden_act is `{}`, but only gelu is known", self.hidden_act))?;
        require(self.num_channels == 3, format!("num_channels is {}, but frames have 3", self.num_channels))?;
        require(self.qkv_bias, "qkv_bias is false, but only attention with biases is known".into())?;
        for (name, value, least, most) in [
            ("hidden_size", self.hidden_size, 1, 4096),
            ("num_hidden_layers", self.num_hidden_layers, 1, 256),
            ("num_attention_heads", self.num_attention_heads, 1, 128),
            ("intermediate_size", self.intermediate_size, 1, 32768),
            ("patch_size", self.patch_size, 4, 64),
            ("image_size", self.image_size, self.patch_size, 1024),
        ] {
            require((least..=most).contains(&value), format!("{name} is {value}, but must be from {least} to {most}"))?;
        }
        let (heads, epsilon) = (self.num_attention_heads, self.layer_norm_eps);
        let divides = self.hidden_size.is_multiple_of(heads);
        require(divides, format!("num_attention_heads {heads} does not divide hidden_size"))?;
        let within = (1e-12..=1e-2).contains(&epsilon);
        require(within, format!("layer_norm_eps is {epsilon}, but must be from 1e-12 to 0.01"))
    }

    fn classifies(&self) -> bool {
        true
    }

    fn input(&self) -> Input {
        Input::centred(Size::new(self.image_size, self.image_size))
    }

    fn to_json(&self) -> Value {
        let mut file = json!(self);
        file["architectures"] = json!(["ViTForImageClassification"]);
        file
    }

    fn processor(&self) -> &'static str {
        "ViTImageProcessor"
    }

    fn head_and_classifier(&self) -> [&'static str; 2] {
        ["classifier."; 2]
    }

    fn declare(&self, root: Scope<'_>, classes: usize, extras: Extras) -> Box<dyn Layers> {
        Box::new(Vit::declare(root, self, classes, extras))
    }

    fn fold(&self, values: &mut Values) -> Architecture {
        // Whole vectors, on any engine.
        let intermediate_size = fold_adapters(values, self.blocks(), MLP, self.intermediate_size, 16);
        Architecture::Vit(Self { intermediate_size, ..self.clone() })
    }
}
