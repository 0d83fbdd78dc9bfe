//! A model's shape and the input that it expects, as `config.json` and `preprocessor_config.json` give them.

use std::{collections::BTreeMap, str::FromStr};

use acclimate_graph::Size;
use serde::{Deserialize, de::IgnoredAny};

/// Masks are bytes, and labels keep 255 for "ignore".
const MAX_CLASSES: usize = 255;

/// The published sizes of SegFormer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    B0,
    B1,
    B2,
    B3,
    B4,
    B5,
}

impl FromStr for Variant {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        let all = [Self::B0, Self::B1, Self::B2, Self::B3, Self::B4, Self::B5];
        all.into_iter().find(|variant| format!("{variant:?}").eq_ignore_ascii_case(name)).ok_or(())
    }
}

/// The fields of `config.json` that shape the network. Missing ones are B0's, as in `transformers`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Config {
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
    id2label: BTreeMap<usize, String>,
    num_labels: usize,
}

impl Default for Config {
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
            id2label: BTreeMap::new(),
            num_labels: 2,
        }
    }
}

impl Config {
    pub fn published(variant: Variant, classes: usize) -> Self {
        let b0 = Self { num_labels: classes, ..Self::default() };
        let (depths, decoder_hidden_size) = match variant {
            Variant::B0 => return b0,
            Variant::B1 => (vec![2, 2, 2, 2], 256),
            Variant::B2 => (vec![3, 4, 6, 3], 768),
            Variant::B3 => (vec![3, 4, 18, 3], 768),
            Variant::B4 => (vec![3, 8, 27, 3], 768),
            Variant::B5 => (vec![3, 6, 40, 3], 768),
        };
        Self { depths, decoder_hidden_size, hidden_sizes: vec![64, 128, 320, 512], ..b0 }
    }

    pub fn classes(&self) -> usize {
        if self.id2label.is_empty() { self.num_labels } else { self.id2label.len() }
    }

    pub fn class_names(&self) -> Vec<String> {
        (0..self.classes()).map(|id| self.id2label.get(&id).cloned().unwrap_or_else(|| format!("class {id}"))).collect()
    }

    /// Says why the network cannot be built, if so. The limits are several times B5's.
    pub(crate) fn check(&self) -> Result<(), String> {
        let require = |holds: bool, problem: String| if holds { Ok(()) } else { Err(problem) };
        require(
            self.model_type == "segformer",
            format!("model_type is `{}`, but only segformer is known", self.model_type),
        )?;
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
            ("mlp_ratios", &self.mlp_ratios, stages, 16),
            ("decoder_hidden_size", &[self.decoder_hidden_size], 1, 4096),
            ("the number of classes", &[self.classes()], 1, MAX_CLASSES),
        ] {
            require(values.len() == len, format!("{name} has {} entries, but depths has {len}", values.len()))?;
            let within = values.iter().all(|value| (1..=most).contains(value));
            require(within, format!("{name} is {values:?}, but must be from 1 to {most}"))?;
        }
        let odd = self.patch_sizes.iter().all(|side| side % 2 == 1);
        require(odd, format!("patch_sizes is {:?}, but must be odd", self.patch_sizes))?;
        let divides = self.hidden_sizes.iter().zip(&self.num_attention_heads).all(|(width, heads)| width % heads == 0);
        require(divides, format!("num_attention_heads {:?} does not divide hidden_sizes", self.num_attention_heads))?;
        require(self.id2label.keys().copied().eq(0..self.id2label.len()), "id2label does not count up from 0".into())
    }
}

/// What `preprocessor_config.json` says of the input. Missing fields are as in `transformers`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Input {
    size: InputSize,
    do_rescale: bool,
    rescale_factor: f64,
    do_normalize: bool,
    image_mean: PerChannel,
    image_std: PerChannel,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged, expecting = "image_mean and image_std must each be one number or three")]
enum PerChannel {
    Same(f64),
    Each([f64; 3]),
}

impl PerChannel {
    fn values(self) -> [f64; 3] {
        match self {
            Self::Same(value) => [value; 3],
            Self::Each(values) => values,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(untagged)]
enum InputSize {
    Square(usize),
    /// Also as the list `[height, width]`.
    Sides(Sides),
    /// Such as a shortest edge, which leaves the size to each image.
    Open(IgnoredAny),
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Sides {
    height: usize,
    width: usize,
}

impl Default for Input {
    fn default() -> Self {
        Self {
            size: InputSize::Square(512),
            do_rescale: true,
            rescale_factor: 1.0 / 255.0,
            do_normalize: true,
            image_mean: PerChannel::Each([0.485, 0.456, 0.406]),
            image_std: PerChannel::Each([0.229, 0.224, 0.225]),
        }
    }
}

impl Input {
    pub(crate) fn sized(Size { width, height }: Size) -> Self {
        Self { size: InputSize::Sides(Sides { width, height }), ..Self::default() }
    }

    /// The size that the model was made for, if it names one.
    pub fn size(&self) -> Option<Size> {
        match self.size {
            InputSize::Square(side) => Some(Size::new(side, side)),
            InputSize::Sides(Sides { width, height }) => Some(Size::new(width, height)),
            InputSize::Open(_) => None,
        }
    }

    /// What each channel's bytes are multiplied by, and what is then added.
    pub(crate) fn factors(&self) -> ([f32; 3], [f32; 3]) {
        let (mean, std) =
            if self.do_normalize { (self.image_mean.values(), self.image_std.values()) } else { ([0.0; 3], [1.0; 3]) };
        let unit = if self.do_rescale { self.rescale_factor } else { 1.0 };
        (std.map(|std| (unit / std) as f32), [0, 1, 2].map(|channel| (-mean[channel] / std[channel]) as f32))
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let sound = self.factors().0.iter().all(|scale| scale.is_finite() && *scale > 0.0);
        if sound { Ok(()) } else { Err("image_std and rescale_factor must be above zero".into()) }
    }
}
