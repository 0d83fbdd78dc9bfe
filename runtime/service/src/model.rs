//! Finds the model that `--model` names, or the right one where it names none.

use std::path::{Path, PathBuf};

use acclimate_adapt::Factory;
use acclimate_graph::Size;
use acclimate_models::{Checkpoint, Extras, Model, Variant};

use crate::{Error, Observer};

/// What real footage gets when no model is named.
pub const STANDARD: &str = "nvidia/segformer-b0-finetuned-cityscapes-1024-1024";
/// The name of the model that is compiled in.
pub const BUNDLED: &str = "sim:";

macro_rules! bundled {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../bundled/model/", $name)))),*] };
}
const BUNDLED_FILES: &[(&str, &[u8])] =
    bundled!["config.json", "preprocessor_config.json", "model.safetensors", "acclimate-calibration.json"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Footage {
    #[default]
    Real,
    Simulated,
    /// Whichever it was: a recording names its own model.
    Recorded,
}

/// What a model's calibration is read for, if it has one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Calibrated {
    No,
    /// An exported model keeps the corrections in its norms, as nothing else will make them.
    ForCanaries,
    ForAlignment,
}

impl Calibrated {
    pub fn of(aligns: bool, is_guarded: bool) -> Self {
        if aligns {
            Self::ForAlignment
        } else if is_guarded {
            Self::ForCanaries
        } else {
            Self::No
        }
    }
}

#[derive(Clone, Debug)]
pub enum Origin {
    Random(Variant),
    Stored(Checkpoint),
}

#[derive(Clone, Debug)]
pub struct Found {
    /// What `--model` takes to find it again, from any folder.
    pub name: PathBuf,
    pub origin: Origin,
}

/// How a model on the hub may be had.
pub struct Hub<'a> {
    pub offline: bool,
    /// Refuses its `config.json` before its weights are fetched.
    pub check: fn(&Path) -> Result<(), String>,
    pub observer: &'a mut dyn Observer,
}

impl<'a> Hub<'a> {
    pub fn for_serving(offline: bool, observer: &'a mut dyn Observer) -> Self {
        Self { offline, check: Checkpoint::check_config, observer }
    }
}

impl acclimate_hub::Progress for Hub<'_> {
    fn downloading(&mut self, file: &str, done: u64, total: Option<u64>) {
        self.observer.downloading(file, done, total);
    }

    fn wants_stop(&self) -> bool {
        self.observer.wants_stop()
    }
}

impl Found {
    /// A model trained on the simulator is of no use on a real street, so it is never the default there.
    pub fn or_default(given: Option<&Path>, footage: Footage, hub: Hub<'_>) -> Result<Self, Error> {
        match (given, footage) {
            (Some(given), _) => Self::named(given, hub),
            (None, Footage::Simulated) => Self::named(BUNDLED.as_ref(), hub),
            (None, Footage::Real | Footage::Recorded) => {
                let Hub { offline, check, observer } = hub;
                let found = Self::on_hub(STANDARD, Hub { offline, check, observer });
                let found = found.map_err(|error| {
                    error.amended(|text| {
                        format!("no --model was given, and the default cannot be had: {text}; or give --model")
                    })
                })?;
                observer.note(&format!(
                    "No --model was given, so this is {STANDARD}. NVIDIA licenses it for non-commercial use only: \
                     https://github.com/NVlabs/SegFormer/blob/master/LICENSE"
                ));
                Ok(found)
            }
        }
    }

    /// A file or folder of that name comes first. A path into a folder that exists is never sent to the hub.
    pub fn named(given: &Path, hub: Hub<'_>) -> Result<Self, Error> {
        let text = given.to_str().filter(|_| !given.exists()).unwrap_or_default();
        let origin = if let Ok(variant) = text.parse() {
            Origin::Random(variant)
        } else if text.eq_ignore_ascii_case(BUNDLED) {
            Origin::Stored(Checkpoint::embedded("the bundled model", BUNDLED_FILES))
        } else if Self::is_on_hub(given) {
            return Self::on_hub(text, hub);
        } else {
            let origin = Origin::Stored(Checkpoint::open(given)?);
            return Ok(Self { name: std::path::absolute(given).unwrap_or(given.into()), origin });
        };
        Ok(Self { name: given.into(), origin })
    }

    pub fn is_on_hub(given: &Path) -> bool {
        given.to_str().is_some_and(acclimate_hub::is_name) && !given.parent().is_some_and(Path::exists)
    }

    fn on_hub(name: &str, mut hub: Hub<'_>) -> Result<Self, Error> {
        let (offline, check) = (hub.offline, hub.check);
        let folder = acclimate_hub::fetch(name, offline, &mut hub, &check)?;
        Ok(Self { origin: Origin::Stored(Checkpoint::open(&folder)?), name: folder })
    }

    pub fn is_bundled(&self) -> bool {
        self.name.as_os_str().eq_ignore_ascii_case(BUNDLED)
    }

    /// Its files, unless its weights are random.
    pub fn trained(&self) -> Result<&Checkpoint, Error> {
        match &self.origin {
            Origin::Stored(checkpoint) => Ok(checkpoint),
            Origin::Random(_) => {
                Err(Error::bad_input(&self.name, "random weights are for `bench` and `train`; give a trained model"))
            }
        }
    }

    pub fn factory(&self, extras: Extras, calibration: Calibrated, seed: u64) -> Result<Factory, Error> {
        let mut model = match &self.origin {
            Origin::Random(variant) => Model::random(*variant, extras, seed),
            Origin::Stored(checkpoint) if calibration == Calibrated::No => checkpoint.model(extras, seed)?,
            Origin::Stored(checkpoint) => checkpoint.calibrated(checkpoint.model(extras, seed)?)?,
        };
        model
            .calibration
            .iter_mut()
            .filter(|_| calibration == Calibrated::ForCanaries)
            .for_each(|found| found.carried.clear());
        let mut factory = Factory::from(model);
        factory.name = Some(self.name.to_string_lossy().into());
        Ok(factory)
    }

    /// The size that was `asked` for, or else the model's own.
    pub fn size(&self, factory: &Factory, asked: Option<Size>) -> Result<Size, Error> {
        let no_size =
            || Error::bad_input(&self.name, "preprocessor_config.json gives no width and height; give --size");
        asked.or(factory.network().input.size()).ok_or_else(no_size)
    }
}
