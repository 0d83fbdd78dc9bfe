//! Reads the JSON files that describe a model, and tells other kinds of model from ours.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::{Files, INPUT, ModelError, at};
use crate::{Config, Input, architecture::Architecture};

pub(super) const ONLY_AN_ENCODER: &str = "this is an encoder with no segmentation head; \
    give a model that was trained to segment, or train this one with `acclimate train`";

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
        if !self.folder.has(&self.config) {
            return Ok(None);
        }
        let (kind, file): (Kind, Value) = (self.folder.json(&self.config)?, self.folder.json(&self.config)?);
        Config::described(kind.model_type.as_deref(), &file).map(Some).map_err(at(&self.folder.path(&self.config)))
    }

    pub fn read_input(&self) -> Result<Input, ModelError> {
        let input: Input = if self.folder.has(INPUT) { self.folder.json(INPUT)? } else { Input::default() };
        input.check().map(|()| input).map_err(at(&self.folder.path(INPUT)))
    }
}

/// Stricter than loading, which has the tensors to go by.
pub(super) fn check_alone(path: &Path, encoder_will_do: bool) -> Result<(), String> {
    let read = Files::of_config(path);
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
