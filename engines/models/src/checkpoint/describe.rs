//! Reads the JSON files that describe a model, and tells other kinds of model from ours.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Files, INPUT, ModelError, at};
use crate::{
    Config, Input,
    architecture::{Architecture, parse, require},
};

pub(super) const ONLY_AN_ENCODER: &str = "this is an encoder with no segmentation head; \
    give a model that was trained to segment or to classify, or train this one with `acclimate train`";

/// Read before the rest, which another architecture may have in other types.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Kind {
    model_type: Option<String>,
    #[serde(default)]
    architectures: Value,
}

impl Files<'_> {
    /// With its shape checked, but not its classes.
    pub fn read_config(&self) -> Result<Option<Config>, ModelError> {
        if !self.folder.has(&self.config) || self.of_timm().is_some() {
            return Ok(None);
        }
        let (kind, file): (Kind, Value) = (self.folder.json(&self.config)?, self.folder.json(&self.config)?);
        Config::described(kind.model_type.as_deref(), &file).map(Some).map_err(at(&self.folder.path(&self.config)))
    }

    /// What timm says of the input of a Vision Transformer, or of a ResNet, and whether it is the latter, which
    /// cannot serve. The rest of its file is told by the tensors too.
    fn of_timm(&self) -> Option<(Value, bool)> {
        let mut file: Value = self.folder.json(&self.config).ok()?;
        let name = file.get("architecture")?.as_str()?;
        let (is_encoder, is_vit) = (matches!(name, "resnet50" | "resnet101" | "resnet152"), name.starts_with("vit_"));
        (is_encoder || is_vit).then(|| (file["pretrained_cfg"].take(), is_encoder))
    }

    /// What no file says is as usual for the architecture.
    pub fn read_input(&self, config: &Config) -> Result<Input, ModelError> {
        let (mut all, timm) = (config.design().input().to_json(""), self.of_timm().unwrap_or_default().0);
        for (key, value) in [("image_mean", "mean"), ("image_std", "std")].map(|(key, name)| (key, timm.get(name))) {
            value.into_iter().for_each(|value| all[key] = value.clone());
        }
        let given: Map<_, _> = if self.folder.has(INPUT) { self.folder.json(INPUT)? } else { Map::new() };
        given.into_iter().for_each(|(key, value)| all[key] = value);
        let checked = parse(&all).and_then(|input: Input| input.check().map(|()| input));
        checked.map_err(at(&self.folder.path(INPUT)))
    }
}

/// Stricter than loading, which has the tensors to go by.
pub(super) fn check_alone(path: &Path, encoder_will_do: bool) -> Result<(), String> {
    let read = Files::of_config(path);
    if let Some((_, is_encoder)) = read.of_timm() {
        return require(encoder_will_do || !is_encoder, ONLY_AN_ENCODER.into());
    }
    let both = read.folder.json::<Kind>(&read.config).and_then(|kind| Ok((kind, read.read_config()?)));
    let (Kind { model_type: Some(_), architectures }, Some(config)) = both.map_err(|error| error.problem)? else {
        return Err("it has no model_type, so this is no model of `transformers`".into());
    };
    match architectures[0].as_str().is_some_and(Architecture::is_encoder) {
        _ if encoder_will_do => Ok(()),
        true => Err(ONLY_AN_ENCODER.into()),
        false => config.check_classes(),
    }
}
