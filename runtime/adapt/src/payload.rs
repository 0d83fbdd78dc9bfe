//! The bytes of a checkpoint. `docs/state.md` defines the format.
//!
//! Tensors go by name, in PyTorch's order, so a checkpoint outlives any change to how the buffers are laid out.

use std::{borrow::Cow, cell::Cell, collections::HashMap, ops::Range};

use acclimate_graph::EngineError;
use acclimate_models::{Extras, Group, Network, Parameter, floats};
use safetensors::{Dtype, SafeTensors, View, tensor::TensorView};
use serde::{Deserialize, Serialize};

use crate::{Error, Job, Notes, ddsd::Detector, mima::Dice};

/// The whole learner.
pub const WHOLE: u32 = 1;
/// The teacher alone, which is a quarter of the bytes.
pub const TEACHER_ALONE: u32 = 2;

const HEADER_KEY: &str = "learner";
const TAU: &str = "ddsd/tau";
const EARLIER: &str = "ddsd/earlier";
const SHORTFALL: &str = "icwl/shortfall";

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    model: String,
    pub light_steps: u64,
    pub heavy_steps: u64,
    seed: u64,
    draws: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub align_slack: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    since_reset: Option<u64>,
}

/// A number for each parameter, fetched by its range in a flat buffer.
pub type Flat<'a> = &'a dyn Fn(Range<usize>) -> Result<Vec<f32>, EngineError>;

/// A tensor that is fetched only when its turn comes to be written, so that saving needs room for one copy of the
/// state rather than two.
struct Entry<'a> {
    dims: Vec<usize>,
    fetch: Box<dyn Fn() -> Result<Vec<f32>, EngineError> + 'a>,
    /// Where a failure goes, as a `View` cannot return one.
    failure: &'a Cell<Option<Error>>,
}

impl View for Entry<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        &self.dims
    }

    fn data(&self) -> Cow<'_, [u8]> {
        let failure = match (self.fetch)() {
            Ok(values) if values.iter().fold(true, |finite, value| finite & value.is_finite()) => {
                return bytemuck::cast_slice(&values).to_vec().into();
            }
            Ok(_) => Error::Diverged,
            Err(error) => error.into(),
        };
        self.failure.set(Some(failure));
        Cow::default()
    }

    fn data_len(&self) -> usize {
        self.dims.iter().product::<usize>() * size_of::<f32>()
    }
}

fn learnt(network: &Network) -> impl Iterator<Item = &Parameter> {
    network.parameters.iter().filter(|parameter| parameter.group != Group::Fixed)
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::State(format!("the checkpoint is not a learner's state ({error})"))
}

/// Refuses to write a number that is not finite.
pub fn write(
    job: &Job,
    version: u32,
    steps: [u64; 2],
    notes: &Notes,
    copies: &[(&str, Flat<'_>)],
) -> Result<Vec<u8>, Error> {
    let failure = &Cell::new(None);
    let small = |values: &[f32]| {
        let values = values.to_vec();
        Entry { dims: vec![values.len()], fetch: Box::new(move || Ok(values.clone())), failure }
    };
    let mut entries = vec![(TAU.into(), small(&[notes.detector.tau])), (SHORTFALL.into(), small(&notes.shortfall))];
    let earlier = Some(&notes.detector.earlier).filter(|losses| !losses.is_empty());
    entries.extend(earlier.map(|losses| (EARLIER.into(), small(losses))));
    entries.extend(job.running_parts().map(|(name, range)| (name, small(&notes.statistics[range]))));
    for &(copy, read) in copies {
        entries.extend(learnt(&job.network).map(|parameter| {
            let fetch = Box::new(move || Ok(parameter.reorder(&read(parameter.range())?)));
            (format!("{copy}/{}", parameter.name), Entry { dims: parameter.dims.clone(), fetch, failure })
        }));
    }
    let header = Header {
        version,
        model: job.fingerprint(),
        light_steps: steps[0],
        heavy_steps: steps[1],
        seed: notes.dice.seed,
        draws: notes.dice.draws,
        model_name: job.model_name.as_deref().map(Into::into),
        align_slack: job.settings.as_ref().filter(|settings| settings.align).map(|settings| settings.align_slack),
        since_reset: None,
    };
    let payload = header.serialise(entries)?;
    failure.take().map_or(Ok(payload), Err)
}

impl Header {
    fn serialise(&self, tensors: impl IntoIterator<Item = (String, impl View)>) -> Result<Vec<u8>, Error> {
        let metadata = HashMap::from([(HEADER_KEY.into(), serde_json::to_string(self).map_err(unreadable)?)]);
        safetensors::serialize(tensors, Some(metadata)).map_err(unreadable)
    }
}

/// A checkpoint whose outline is sound. Its numbers are checked as they are taken.
pub struct Payload<'a> {
    pub(crate) header: Header,
    tensors: SafeTensors<'a>,
}

impl<'a> Payload<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Error> {
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let text = metadata.metadata().as_ref().and_then(|map| map.get(HEADER_KEY));
        let text = text.ok_or_else(|| unreadable("no header"))?;
        match serde_json::from_str::<Versioned>(text).map_err(unreadable)?.version {
            WHOLE | TEACHER_ALONE => Ok(Self {
                header: serde_json::from_str(text).map_err(unreadable)?,
                tensors: SafeTensors::deserialize(bytes).map_err(unreadable)?,
            }),
            newer => Err(Error::Mismatch(format!(
                "its learner format is version {newer}, and this release reads up to {TEACHER_ALONE}; upgrade acclimate"
            ))),
        }
    }

    /// Of the factory model that it was learnt from, in hexadecimal.
    pub fn fingerprint(&self) -> &str {
        &self.header.model
    }

    /// What `--model` was, if that is recorded.
    pub fn model_name(&self) -> Option<&str> {
        self.header.model_name.as_deref()
    }

    /// The frames since the last periodic reset.
    pub fn since_reset(&self) -> u64 {
        self.header.since_reset.unwrap_or(0)
    }

    pub fn with_since_reset(mut self, frames: u64) -> Result<Vec<u8>, Error> {
        self.header.since_reset = Some(frames);
        self.attach(&[])
    }

    pub(crate) fn seed(&self) -> u64 {
        self.header.seed
    }

    pub fn extras(&self) -> Extras {
        let holds = |mark: &str| self.tensors.names().iter().any(|name| name.contains(mark));
        Extras { adapters: holds(".adapter."), mima: holds("mima."), frame_norm: false }
    }

    /// Whether it has alignment's running statistics.
    pub fn aligns(&self) -> bool {
        self.tensors.names().iter().any(|name| name.starts_with("align/"))
    }

    /// Whether its student or its teacher has other numbers for `parameter` than the flat buffer `weights` has.
    pub fn differs(&self, parameter: &Parameter, weights: &[f32]) -> bool {
        let expected = parameter.export(weights);
        ["student", "teacher"].into_iter().any(|copy| {
            self.floats(&format!("{copy}/{}", parameter.name), &parameter.dims).is_ok_and(|found| found != expected)
        })
    }

    /// Bytes that [`attach`](Self::attach) added.
    pub(crate) fn attachment(&self, name: &str) -> Option<&'a [u8]> {
        self.tensors.tensor(name).ok().map(|view| view.data())
    }

    pub(crate) fn attach(&self, parts: &[(&str, Vec<u8>)]) -> Result<Vec<u8>, Error> {
        let mut tensors = self.tensors.tensors();
        for (name, bytes) in parts {
            tensors.push(((*name).into(), TensorView::new(Dtype::U8, vec![bytes.len()], bytes).map_err(unreadable)?));
        }
        self.header.serialise(tensors)
    }

    /// Says why it cannot be of the network that `job` runs, if so.
    pub fn check(&self, job: &Job) -> Result<(), Error> {
        if self.fingerprint() != job.fingerprint() {
            return Err(Error::Mismatch("it was learnt from another model; give that --model".into()));
        }
        let Header { light_steps, heavy_steps, draws, .. } = self.header;
        if light_steps.max(heavy_steps).max(draws) > u64::MAX / 2 {
            return Err(unreadable("its counts are beyond any run"));
        }
        let stored = self.extras();
        for (part, mark, stored) in [("adapters", ".adapter.", stored.adapters), ("MIMA", "mima.", stored.mima)] {
            if stored != job.network.parameters.iter().any(|parameter| parameter.name.contains(mark)) {
                let (then, now) = if stored { ("with", "without") } else { ("without", "with") };
                return Err(Error::Mismatch(format!(
                    "it was learnt {then} {part}, and this run is {now}; give its method and settings, or another --state folder"
                )));
            }
        }
        Ok(())
    }

    fn floats(&self, name: &str, dims: &[usize]) -> Result<Vec<f32>, Error> {
        match self.tensors.tensor(name).map_err(unreadable)? {
            view if view.shape() == dims => floats(name, &view).map_err(unreadable),
            view => Err(unreadable(format!("{name} has shape {:?}, not {dims:?}", view.shape()))),
        }
    }

    /// `flat`, with every parameter that can be learnt replaced by that of `copy`.
    pub(crate) fn weights(&self, copy: &str, network: &Network, mut flat: Vec<f32>) -> Result<Vec<f32>, Error> {
        flat.resize(network.parameters.floats(), 0.0);
        for parameter in learnt(network) {
            parameter.import(&self.floats(&format!("{copy}/{}", parameter.name), &parameter.dims)?, &mut flat);
        }
        Ok(flat)
    }

    pub fn notes(&self, job: &Job) -> Result<Notes, Error> {
        let mut statistics = vec![0.0; job.statistics()];
        // A state from another method, or from before the model was calibrated, starts at the source's statistics.
        for (name, range) in job.running_parts() {
            if self.tensors.tensor(&name).is_ok() {
                statistics[range.clone()].copy_from_slice(&self.floats(&name, &[range.len()])?);
            }
        }
        let earlier = self.tensors.tensor(EARLIER).ok().map(|view| floats(EARLIER, &view).map_err(unreadable));
        Ok(Notes {
            detector: Detector { tau: self.floats(TAU, &[1])?[0], earlier: earlier.transpose()?.unwrap_or_default() },
            shortfall: self.floats(SHORTFALL, &[job.network.config.classes()])?,
            statistics,
            dice: Dice { seed: self.header.seed, draws: self.header.draws },
        })
    }
}
