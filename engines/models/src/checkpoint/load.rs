//! Makes a model of a checkpoint's files, which must hold exactly the network that they describe.

use std::{borrow::Cow, collections::HashSet, fs, path::PathBuf};

use super::{
    Files, Folder, MIMA, ModelError, at,
    describe::ONLY_AN_ENCODER,
    locate::lower_case,
    tensors::{self, Tensors},
};
use crate::{Config, Extras, Model, Network, Parameter, architecture::Architecture};

/// The most parameters that are made up rather than read: six times B5.
const MOST_FRESH: usize = 500_000_000;
/// PyTorch can repeat one stored value over any shape. No trained model has this many for each byte of its file.
const MOST_VALUES_PER_BYTE: u64 = 4;

/// What starts at random in a model to train.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fresh {
    Nothing,
    Classifier,
    Head,
    Everything,
}

impl Fresh {
    fn covers(self, config: &Config, name: &str) -> bool {
        let [head, classifier] = config.design().head_and_classifier();
        match self {
            Self::Nothing => false,
            Self::Classifier => name.starts_with(classifier),
            Self::Head => name.starts_with(head),
            Self::Everything => true,
        }
    }
}

pub(super) enum Purpose {
    Serving,
    Training { classes: Option<Vec<String>> },
}

/// The tensors of one file, by the hub's names.
#[derive(Default)]
struct Weights<'a> {
    path: PathBuf,
    tensors: Tensors<'a>,
}

impl Files<'_> {
    pub fn load(&self, purpose: Purpose, extras: Extras, seed: u64) -> Result<(Model, Fresh), ModelError> {
        let described = self.read_config()?;
        let source = if described.is_some() { self.config.to_string_lossy() } else { "the rest of the file".into() };
        let bytes;
        let (mut weights, config) = match (&self.weights, &purpose, described) {
            (None, Purpose::Training { .. }, Some(config)) => (Weights::default(), config),
            (.., described) => {
                bytes = self.safetensors()?;
                self.read_weights(bytes.as_deref(), described)?
            }
        };
        let (config, fresh) = self.suit(config, &weights, purpose)?;
        weights.tensors.retain(|name, _| !fresh.covers(&config, name));

        let holds = |part: &str| weights.tensors.keys().any(|name| name.contains(part));
        let wants_mima = extras.mima && matches!(fresh, Fresh::Nothing | Fresh::Classifier) && self.folder.has(MIMA);
        let extras =
            Extras { adapters: extras.adapters || holds(".adapter."), mima: extras.mima || holds("mima."), ..extras };
        let network = Network::new(config.clone(), self.read_input(&config)?, extras);
        weights.check(&network, &source, |parameter| !parameter.extra && !fresh.covers(&config, &parameter.name))?;
        let made_up = network.parameters.iter().filter(|parameter| fresh.covers(&config, &parameter.name));
        let made_up = made_up.map(Parameter::elements).sum::<usize>();
        if made_up > MOST_FRESH {
            return Err(at(&self.given)(format!("it describes {made_up} parameters, but may have {MOST_FRESH}")));
        }

        let mima_bytes = wants_mima.then(|| self.folder.read(MIMA)).transpose()?;
        let mima = mima_bytes.as_deref().map(|bytes| self.read_mima(bytes, &network, &source)).transpose()?;
        let read = |parameter: &Parameter| {
            let stored = mima.iter().chain([&weights]).find_map(|file| file.floats(&parameter.name));
            stored.or_else(|| config.design().untrained(parameter, seed).map(Ok))
        };
        Ok((Model::fill(network, seed, read)?, fresh))
    }

    /// The bytes of the weights, unless they are PyTorch's, which are read from the disk one tensor at a time.
    fn safetensors(&self) -> Result<Option<Cow<'_, [u8]>>, ModelError> {
        let name = self.weights()?;
        let whole = matches!(self.folder, Folder::Memory { .. }) || tensors::is_safetensors(&self.folder.peek(name)?);
        whole.then(|| self.folder.read(name)).transpose()
    }

    fn read_weights<'a>(
        &self,
        safetensors: Option<&'a [u8]>,
        described: Option<Config>,
    ) -> Result<(Weights<'a>, Config), ModelError> {
        let name = self.weights()?;
        let path = self.folder.path(name);
        let refuse = at(&path);
        let mut stored =
            safetensors.map_or_else(|| tensors::of_torch(&path), tensors::of_safetensors).map_err(&refuse)?;
        if safetensors.is_none() {
            let bytes = fs::metadata(&path).map_err(at(&path))?.len();
            let values = stored.iter().fold(0u64, |sum, tensor| sum.saturating_add(tensor.elements() as u64));
            if values > bytes * MOST_VALUES_PER_BYTE {
                return Err(refuse(format!("it declares {values} values in {bytes} bytes, so it is no trained model")));
            }
        }
        stored.sort_by(|one, other| one.name.cmp(&other.name));
        let shape = described.as_ref().map(|config| config.architecture.clone());
        let (architecture, tensors) = Architecture::read(stored, shape).map_err(&refuse)?;
        let config = match described {
            Some(config) => config.with_architecture(architecture),
            None => {
                let [_, classifier] = architecture.design().head_and_classifier();
                let classes = tensors.get(&format!("{classifier}weight")).and_then(|last| last.dims.first().copied());
                let saved = safetensors.is_none().then(|| tensors::classes_of_torch(&path)).flatten();
                let config = Config::new(architecture, classes.unwrap_or(1));
                config.with_likely_classes(saved, &lower_case(name)).map_err(refuse)?
            }
        };
        Ok((Weights { path, tensors }, config))
    }

    fn read_mima<'a>(&self, bytes: &'a [u8], network: &Network, source: &str) -> Result<Weights<'a>, ModelError> {
        let path = self.folder.path(MIMA);
        let stored = tensors::of_safetensors(bytes).map_err(at(&path))?;
        if let Some(other) = stored.iter().map(|tensor| &tensor.name).filter(|name| !name.starts_with("mima.")).min() {
            return Err(at(&path)(format!("{other} has no place here, as it is no tensor of MIMA")));
        }
        let mima = Weights { path, tensors: stored.into_iter().map(|tensor| (tensor.name.clone(), tensor)).collect() };
        mima.check(network, source, |parameter| parameter.name.starts_with("mima.")).map(|()| mima)
    }

    /// Settles the classes, and what the weights cannot give.
    fn suit(&self, config: Config, weights: &Weights<'_>, purpose: Purpose) -> Result<(Config, Fresh), ModelError> {
        let lacking = match weights.tensors.keys().any(|name| Fresh::Head.covers(&config, name)) {
            true => Fresh::Nothing,
            false if weights.tensors.is_empty() => Fresh::Everything,
            false => Fresh::Head,
        };
        match (purpose, lacking) {
            (Purpose::Serving, Fresh::Head) => Err(at(&weights.path)(ONLY_AN_ENCODER)),
            // Whatever classes an encoder names are those of another task. Its caller is to ask again, with its own.
            (Purpose::Training { classes: None }, Fresh::Head) => {
                Ok((config.with_classes(vec!["unnamed".into()]).map_err(at(&self.given))?, Fresh::Head))
            }
            (Purpose::Training { classes: Some(names) }, _) => {
                let same = config.classes() == names.len() && config.class_names() == names;
                let fresh = if lacking == Fresh::Nothing && !same { Fresh::Classifier } else { lacking };
                Ok((config.with_classes(names).map_err(at(&self.given))?, fresh))
            }
            _ => config.check_classes().map(|()| (config, lacking)).map_err(at(&self.folder.path(&self.config))),
        }
    }
}

impl Weights<'_> {
    fn floats(&self, name: &str) -> Option<Result<Vec<f32>, ModelError>> {
        Some(self.tensors.get(name)?.floats().map_err(at(&self.path)))
    }

    /// Each tensor must have its place in the network that `source` describes: a spare block would be a silent error.
    fn check(&self, network: &Network, source: &str, needed: impl Fn(&Parameter) -> bool) -> Result<(), ModelError> {
        let misfit = network.parameters.iter().find_map(|parameter @ Parameter { name, dims, .. }| {
            let Some(tensor) = self.tensors.get(name) else {
                return needed(parameter).then(|| format!("{name} is missing, but {source} needs it"));
            };
            match &tensor.dims[..] {
                found if found == dims => None,
                &[classes, _, ..] if Fresh::Classifier.covers(&network.config, name) && classes != dims[0] => {
                    Some(format!("{classes} classes, but {source} names {}", dims[0]))
                }
                found => Some(format!("{} has shape {found:?}, but {source} needs {dims:?}", tensor.name)),
            }
        });
        let known: HashSet<&str> = network.parameters.iter().map(|parameter| parameter.name.as_str()).collect();
        let spare = self.tensors.iter().find(|(name, _)| !known.contains(name.as_str()));
        let spare =
            spare.map(|(_, tensor)| format!("{} has no place in the network that {source} describes", tensor.name));
        misfit.or(spare).map_or(Ok(()), |problem| Err(at(&self.path)(problem)))
    }
}
