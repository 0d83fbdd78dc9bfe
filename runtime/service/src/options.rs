//! What every job is asked to do.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use acclimate_adapt::Method;
use acclimate_graph::Size;

use crate::{EngineChoice, Error, Layers, Pace, Sweep, Weather, config::layers::Layer, render::Format, site::Site};

#[derive(Clone, Debug)]
pub struct Options {
    /// By default, one that suits the footage.
    pub model: Option<PathBuf>,
    /// Whether a model on the hub must be in the cache already.
    pub offline: bool,
    pub method: Method,
    pub engine: EngineChoice,
    pub pace: Pace,
    /// Of the network's input; by default the model's own.
    pub size: Option<Size>,
    /// Stop after this many.
    pub frames: Option<u64>,
    pub seed: u64,
    /// By default, one per processor.
    pub threads: Option<NonZeroUsize>,
    pub layers: Layers,
    /// Whether the defaults are a camera's. A configuration that has one is always taken so, even to replay with.
    pub(crate) is_for_camera: bool,
    pub(crate) site: Site,
    /// Laid over every frame.
    pub weather: Weather,
    pub asked: Asked,
}

/// What the command line itself has said, and so goes over a scenario or a recording.
#[derive(Clone, Debug, Default)]
pub struct Asked {
    /// Several are compared.
    pub methods: Vec<Method>,
    pub pace: bool,
    pub seed: bool,
    pub sweep: Sweep,
    /// Where a scenario's paths start, in place of its own folder.
    pub data: Option<PathBuf>,
}

/// Where a job keeps its state, and what it shows of its results.
#[derive(Clone, Debug, Default)]
pub struct Paths {
    pub state: Option<PathBuf>,
    pub masks: Option<PathBuf>,
    pub overlay: Option<PathBuf>,
    /// Where the frames go, with all that decided their masks.
    pub record: Option<PathBuf>,
    /// Each is written in the format of its extension.
    pub reports: Vec<PathBuf>,
    /// Whether to collect for a page even if `reports` names none, as the caller will write it.
    pub chronicle: bool,
    /// Whether the frozen model runs too, to be scored and shown beside the method.
    pub compare: bool,
    /// How many of a classifier's best classes are listed for each frame.
    pub top: Option<NonZeroUsize>,
    /// The live view's port, which may be left open.
    pub view: Option<Option<u16>>,
}

impl Paths {
    pub fn wants_page(&self) -> bool {
        self.chronicle || self.reports.iter().any(|path| Format::of(path) == Some(Format::Html))
    }

    /// For a part of a job: it collects what the reports need, and leaves writing them to its caller.
    pub fn unreported(&self) -> Self {
        Self { reports: Vec::new(), chronicle: self.wants_page(), ..self.clone() }
    }
}

impl Options {
    /// What the configuration asks for, in lockstep.
    pub fn new(layers: Layers) -> Result<Self, Error> {
        let site = Site::load(&layers)?;
        let job = site.job.clone();
        Ok(Self {
            model: job.model,
            offline: job.offline,
            method: job.method.unwrap_or_default(),
            engine: job.engine.unwrap_or(EngineChoice::Auto),
            pace: Pace::Lockstep,
            size: job.size,
            frames: None,
            seed: 0,
            threads: job.threads.map(Into::into),
            weather: Weather::default(),
            asked: Asked::default(),
            is_for_camera: !site.cameras.is_empty(),
            layers,
            site,
        })
    }

    /// These options, with `lower` for all that they leave open.
    pub(crate) fn over(&self, lower: impl IntoIterator<Item = Layer>) -> Result<Self, Error> {
        let base = Self::new(self.layers.over(lower))?;
        Ok(Self {
            model: self.model.clone().or(base.model),
            offline: self.offline || base.offline,
            method: if self.asked.methods.is_empty() && self.method == Method::default() {
                base.method
            } else {
                self.method
            },
            engine: if self.engine == EngineChoice::Auto { base.engine } else { self.engine },
            size: self.size.or(base.size),
            threads: self.threads.or(base.threads),
            is_for_camera: self.is_for_camera || base.is_for_camera,
            layers: base.layers,
            site: base.site,
            ..self.clone()
        })
    }

    /// The control socket that the configuration names.
    pub fn socket(&self) -> Option<&Path> {
        self.site.service.socket.as_deref()
    }

    pub(crate) fn threads(&self) -> NonZeroUsize {
        self.threads.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }
}
