//! Where a model's files are, and the ways to open them.

mod describe;
mod folder;
mod load;
mod locate;
mod tensors;
pub(crate) mod wrapper;
mod write;

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
    sync::Arc,
};

use folder::Folder;
pub use load::Fresh;
use load::Purpose;
use locate::Files;
pub use tensors::floats;
pub(crate) use tensors::{Stored, Tensors};

use crate::{Calibration, Extras, Model};

const CONFIG: &str = "config.json";
const INPUT: &str = "preprocessor_config.json";
const SAFETENSORS: &str = "model.safetensors";
const TORCH: &str = "pytorch_model.bin";
const MIMA: &str = "acclimate-mima.safetensors";

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct ModelError {
    path: PathBuf,
    problem: String,
}

fn at<E: ToString>(path: &Path) -> impl Fn(E) -> ModelError + use<E> {
    let path = path.to_owned();
    move |problem| ModelError { path: path.clone(), problem: problem.to_string() }
}

/// A file's name and bytes.
type Copied = (String, Cow<'static, [u8]>);

#[derive(Clone, Debug)]
pub struct Checkpoint(Arc<Files<'static>>);

impl Checkpoint {
    /// Takes a folder or a file of weights, or for [training](Self::for_training) a `.json` file. Reads none of them.
    pub fn open(path: &Path) -> Result<Self, ModelError> {
        Ok(Self(Arc::new(Files::on_disk(path)?)))
    }

    /// A file in `folder` that may be a model's weights. There may be more.
    pub fn weights_in(folder: &Path) -> Option<PathBuf> {
        let entries = std::fs::read_dir(folder).ok()?.flatten();
        entries
            .filter(|entry| locate::may_be_weights(&locate::lower_case(entry.file_name())))
            .map(|entry| entry.path())
            .min()
    }

    /// A folder that is compiled in, with its weights in `model.safetensors`. Errors call it `name`.
    pub fn embedded(name: &'static str, files: &'static [(&'static str, &'static [u8])]) -> Self {
        Self(Arc::new(Files::in_memory(name, files.into())))
    }

    /// The files on disk that it reads, with the optional ones whether they are there or not.
    pub fn files(&self) -> Vec<PathBuf> {
        let Files { folder, config, weights, .. } = &*self.0;
        let names = weights.iter().chain([config]).map(|name| folder.path(name));
        let all = names.chain([INPUT, MIMA, Calibration::FILE].map(|name| folder.path(name)));
        if matches!(folder, Folder::Disk(_)) { all.collect() } else { Vec::new() }
    }

    /// Names and bytes for a folder that opens as the same model, but for its calibration.
    pub fn copies(&self) -> Result<Vec<Copied>, ModelError> {
        let (files, weights) = (&self.0, self.0.weights()?);
        let bytes = files.folder.read(weights)?;
        let mut copies = vec![(files.name_for_copy(weights, &bytes), bytes)];
        for name in [CONFIG, INPUT, MIMA].into_iter().filter(|name| files.folder.has(name)) {
            copies.push((name.into(), files.folder.read(name)?));
        }
        Ok(copies)
    }

    /// Extras that the files lack start from `seed`. Those among the weights are used, whether asked for or not.
    pub fn model(&self, extras: Extras, seed: u64) -> Result<Model, ModelError> {
        Ok(self.0.load(Purpose::Serving, extras, seed)?.0)
    }

    /// As [`model`](Self::model), but what the files lack, or hold for other `classes`, starts at random.
    pub fn for_training(
        &self,
        classes: Option<Vec<String>>,
        extras: Extras,
        seed: u64,
    ) -> Result<(Model, Fresh), ModelError> {
        self.0.load(Purpose::Training { classes }, extras, seed)
    }

    /// Adds its calibration, if it has one.
    pub fn calibrated(&self, model: Model) -> Result<Model, ModelError> {
        let folder = &self.0.folder;
        if !folder.has(Calibration::FILE) {
            return Ok(model);
        }
        let read = folder.json::<Calibration>(Calibration::FILE).map_err(|error| error.problem);
        let checked = read.and_then(|calibration| calibration.check(&model).map(|()| calibration));
        let remedy = |problem| format!("{problem}; run `acclimate calibrate` again");
        let calibration = checked.map_err(remedy).map_err(at(&folder.path(Calibration::FILE)))?;
        Ok(Model { calibration: Some(calibration), ..model })
    }

    /// Says why the `config.json` at `path` is not that of a model to serve, so that its weights need not be fetched.
    pub fn check_config(path: &Path) -> Result<(), String> {
        describe::check_alone(path, false)
    }

    /// As [`check_config`](Self::check_config), but an encoder without a head will do.
    pub fn check_config_for_training(path: &Path) -> Result<(), String> {
        describe::check_alone(path, true)
    }
}

impl Model {
    /// Opens what [`to_files`](Self::to_files) gave.
    pub fn from_files(files: &[(String, Vec<u8>)], extras: Extras, seed: u64) -> Result<Self, ModelError> {
        let files = files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())).collect();
        Ok(Files::in_memory("the model to write", files).load(Purpose::Serving, extras, seed)?.0)
    }
}
