//! The kinds of network, and what each must say of itself. This is the one place that lists them.

use serde_json::Value;

use crate::{
    Extras, Input, Parameter,
    checkpoint::{Stored, Tensors},
    deeplab,
    layers::Scope,
    network::Layers,
    parameters::Values,
    segformer, vit,
};

/// A kind of network with its shape, but for its classes.
#[derive(Clone, Debug)]
pub(crate) enum Architecture {
    DeepLab(deeplab::Shape),
    Segformer(segformer::Shape),
    Vit(vit::Shape),
}

/// What follows from a shape alone. Parameters have one name each, whatever a file calls them.
pub(crate) trait Design {
    /// Says why the network cannot be built, if so.
    fn check(&self) -> Result<(), String>;

    /// Whether it gives a whole frame one class, rather than each pixel.
    fn classifies(&self) -> bool {
        false
    }

    /// Masks are bytes, and labels keep 255 for "ignore". A classifier has room for ImageNet-21k.
    fn most_classes(&self) -> usize {
        if self.classifies() { 1 << 15 } else { 255 }
    }

    /// What `transformers` assumes where `preprocessor_config.json` is silent.
    fn input(&self) -> Input {
        Input::default()
    }

    /// Its `config.json`, but for the classes.
    fn to_json(&self) -> Value;

    /// What `transformers` should prepare its input with.
    fn processor(&self) -> &'static str;

    /// What the names of all but the encoder's parameters start with, and those of the last layer.
    fn head_and_classifier(&self) -> [&'static str; 2];

    fn declare(&self, root: Scope<'_>, classes: usize, extras: Extras) -> Box<dyn Layers>;

    /// A factory parameter's first values for training, where they are not those that it was declared with.
    fn untrained(&self, _parameter: &Parameter, _seed: u64) -> Option<Vec<f32>> {
        None
    }

    /// Takes the adapters out of `values`, and gives the plain network that then has the same output.
    fn fold(&self, values: &mut Values) -> Architecture;
}

/// The names that [`Variant`] takes.
const VARIANTS: [(&str, Variant); 9] = [
    ("deeplabv3", Variant::DeepLab),
    ("deeplabv3-os16", Variant::DeepLab16),
    ("b0", Variant::B0),
    ("b1", Variant::B1),
    ("b2", Variant::B2),
    ("b3", Variant::B3),
    ("b4", Variant::B4),
    ("b5", Variant::B5),
    ("vit-b16", Variant::VitB16),
];

/// The published shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    DeepLab,
    /// At an output stride of 16, rather than 8.
    DeepLab16,
    B0,
    B1,
    B2,
    B3,
    B4,
    B5,
    VitB16,
}

impl std::str::FromStr for Variant {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        VARIANTS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, variant)| variant).ok_or(())
    }
}

impl Architecture {
    pub fn design(&self) -> &dyn Design {
        match self {
            Self::DeepLab(shape) => shape,
            Self::Segformer(shape) => shape,
            Self::Vit(shape) => shape,
        }
    }

    pub fn published(variant: Variant) -> Self {
        let segformer = |size| Self::Segformer(segformer::Shape::published(size));
        match variant {
            Variant::DeepLab => Self::DeepLab(deeplab::Shape::default()),
            Variant::DeepLab16 => Self::DeepLab(deeplab::Shape::default().at_stride(16)),
            Variant::B0 => segformer(0),
            Variant::B1 => segformer(1),
            Variant::B2 => segformer(2),
            Variant::B3 => segformer(3),
            Variant::B4 => segformer(4),
            Variant::B5 => segformer(5),
            Variant::VitB16 => Self::Vit(vit::Shape::default()),
        }
    }

    /// As the `config.json` with this `model_type` describes it.
    pub fn described(model_type: Option<&str>, file: &Value) -> Result<Self, String> {
        match model_type {
            Some("deeplabv3" | "resnet") => deeplab::Shape::described(file).map(Self::DeepLab),
            None | Some("segformer") => parse(file).map(Self::Segformer),
            Some("vit") => parse(file).map(Self::Vit),
            Some(other) => Err(format!("model_type is `{other}`, but only segformer, deeplabv3 and vit are known")),
        }
    }

    /// Whether this class of `transformers` has no head that can serve.
    pub fn is_encoder(class: &str) -> bool {
        class.starts_with("ResNet")
            || matches!(
                class,
                "SegformerForImageClassification" | "SegformerModel" | "ViTModel" | "ViTForMaskedImageModeling"
            )
    }

    /// Gives a file's tensors, sorted by name, our names. They tell the shape, unless that is `described`.
    pub fn read(stored: Vec<Stored<'_>>, described: Option<Self>) -> Result<(Self, Tensors<'_>), String> {
        match described {
            Some(Self::DeepLab(shape)) => deeplab::read(stored, Some(shape)),
            None if deeplab::is_in(&stored) => deeplab::read(stored, None),
            Some(Self::Segformer(shape)) => segformer::read(stored, Some(shape)),
            Some(Self::Vit(shape)) => vit::read(stored, Some(shape)),
            None if vit::is_in(&stored) => vit::read(stored, None),
            None => segformer::read(stored, None),
        }
    }
}

pub(crate) fn parse<T: serde::de::DeserializeOwned>(file: &Value) -> Result<T, String> {
    T::deserialize(file).map_err(|error| error.to_string())
}

pub(crate) fn require(holds: bool, problem: String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem) }
}
