//! A model's shape and classes, as `config.json` gives them.

use std::collections::BTreeMap;

use acclimate_graph::Size;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Input, Variant,
    architecture::{Architecture, Design, parse, require},
};

const CITYSCAPES: &str = "road,sidewalk,building,wall,fence,pole,traffic light,traffic sign,vegetation,terrain,sky,\
    person,rider,car,truck,bus,train,motorcycle,bicycle";

#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) architecture: Architecture,
    classes: Classes,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
struct Classes {
    id2label: BTreeMap<usize, String>,
    num_labels: usize,
}

/// As in `transformers`.
impl Default for Classes {
    fn default() -> Self {
        Self { id2label: BTreeMap::new(), num_labels: 2 }
    }
}

impl Config {
    pub(crate) fn new(architecture: Architecture, classes: usize) -> Self {
        Self { architecture, classes: Classes { num_labels: classes, ..Classes::default() } }
    }

    pub fn published(variant: Variant, classes: usize) -> Self {
        Self::new(Architecture::published(variant), classes)
    }

    /// With its shape checked, but not its classes.
    pub(crate) fn described(model_type: Option<&str>, file: &Value) -> Result<Self, String> {
        let architecture = Architecture::described(model_type, file)?;
        architecture.design().check()?;
        Ok(Self { architecture, classes: parse(file)? })
    }

    pub(crate) fn design(&self) -> &dyn Design {
        self.architecture.design()
    }

    /// The same classes, on another shape.
    pub(crate) fn with_architecture(self, architecture: Architecture) -> Self {
        Self { architecture, ..self }
    }

    /// Whether it gives a whole frame one class, rather than each pixel.
    pub fn classifies(&self) -> bool {
        self.design().classifies()
    }

    /// For a model that starts from random weights.
    pub fn first_input(&self) -> Input {
        if self.classifies() { self.design().input() } else { Input::sized(Size::new(320, 240)) }
    }

    pub fn classes(&self) -> usize {
        let Classes { id2label, num_labels } = &self.classes;
        if id2label.is_empty() { *num_labels } else { id2label.len() }
    }

    /// Whether it gives its classes, rather than leaving them at the two of `transformers`' default.
    pub fn names_classes(&self) -> bool {
        !self.classes.id2label.is_empty() || self.classes.num_labels != Classes::default().num_labels
    }

    pub fn class_names(&self) -> Vec<String> {
        let name = |id| self.classes.id2label.get(&id).cloned().unwrap_or_else(|| format!("class {id}"));
        (0..self.classes()).map(name).collect()
    }

    /// The same shape, for these classes in order of their ids.
    pub fn with_classes(self, names: Vec<String>) -> Result<Self, String> {
        let classes = Classes { num_labels: names.len(), id2label: names.into_iter().enumerate().collect() };
        let config = Self { classes, ..self };
        config.check_classes().map(|()| config)
    }

    /// With the names that were `saved` with the weights, or Cityscapes' if the `file`'s name says so, as published
    /// ones do. The count alone does not tell: faces are parsed into 19 classes too.
    pub(crate) fn with_likely_classes(self, saved: Option<Vec<String>>, file: &str) -> Result<Self, String> {
        let cityscapes = file.contains("city").then(|| CITYSCAPES.split(',').map(Into::into).collect());
        match saved.into_iter().chain(cityscapes).find(|names| names.len() == self.classes()) {
            Some(names) => self.with_classes(names),
            None => self.check_classes().map(|()| self),
        }
    }

    /// As `transformers` reads it.
    pub fn to_json(&self) -> Value {
        let (mut file, names) = (self.design().to_json(), self.class_names());
        file["id2label"] = names.iter().enumerate().map(|(id, name)| (id.to_string(), name.as_str())).collect();
        file["label2id"] = names.iter().zip(0..).collect();
        file
    }

    /// Apart from the shape, as an encoder comes with ImageNet's thousand classes, which are never used.
    pub(crate) fn check_classes(&self) -> Result<(), String> {
        let (classes, most, named) = (self.classes(), self.design().most_classes(), &self.classes.id2label);
        let within = (1..=most).contains(&classes);
        require(within, format!("the number of classes is {classes}, but must be from 1 to {most}"))?;
        require(named.keys().copied().eq(0..named.len()), "id2label does not count up from 0".into())
    }
}
