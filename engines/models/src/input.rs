//! The input that a model expects, as `preprocessor_config.json` gives it.

use acclimate_graph::Size;
use serde::Deserialize;
use serde_json::{Value, json};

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

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum InputSize {
    Square(usize),
    /// Also as the list `[height, width]`.
    Sides(Sides),
    /// Such as a shortest edge, which leaves the size to each image.
    Open(Value),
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
    /// With ImageNet's mean and deviation.
    pub fn sized(size: Size) -> Self {
        Self::default().with_size(size)
    }

    /// From −1 to 1.
    pub(crate) fn centred(size: Size) -> Self {
        Self { image_mean: PerChannel::Same(0.5), image_std: PerChannel::Same(0.5), ..Self::sized(size) }
    }

    pub fn with_size(self, Size { width, height }: Size) -> Self {
        Self { size: InputSize::Sides(Sides { width, height }), ..self }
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
    pub fn factors(&self) -> ([f32; 3], [f32; 3]) {
        let (mean, std) =
            if self.do_normalize { (self.image_mean.values(), self.image_std.values()) } else { ([0.0; 3], [1.0; 3]) };
        let unit = if self.do_rescale { self.rescale_factor } else { 1.0 };
        (std.map(|std| (unit / std) as f32), [0, 1, 2].map(|channel| (-mean[channel] / std[channel]) as f32))
    }

    /// As `transformers` reads it.
    pub(crate) fn to_json(&self, processor: &str) -> Value {
        let size = match &self.size {
            InputSize::Open(size) => size.clone(),
            _ => json!(self.size().map(|Size { width, height }| json!({"height": height, "width": width}))),
        };
        json!({
            "image_processor_type": processor,
            "size": size,
            "do_rescale": self.do_rescale,
            "rescale_factor": self.rescale_factor,
            "do_normalize": self.do_normalize,
            "image_mean": self.image_mean.values(),
            "image_std": self.image_std.values(),
        })
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let sound = self.factors().0.iter().all(|scale| scale.is_finite() && *scale > 0.0);
        if sound { Ok(()) } else { Err("image_std and rescale_factor must be above zero".into()) }
    }
}
