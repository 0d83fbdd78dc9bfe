//! Builds a job on an engine, whole and before the first frame, and with less learning if memory is short.

use std::sync::Arc;

use acclimate_adapt::{Factory, Gate, Job, Method, Settings, Views};
use acclimate_graph::{Engine, Size};
use serde::Serialize;

use crate::{
    Error, Observer, Options, Rate,
    census::Census,
    config::Config,
    engines::{Placed, Placement},
    learner::{self, Brief},
    model::{Calibrated, Footage, Found, Hub},
    process::{Launcher, launcher},
    recording::Origin,
    scheduler::Scheduler,
    session::Team,
    tensorrt::{self, Offer},
};

const MIB: usize = 1 << 20;
/// Of logits. DeepLabV3's is 8 or 16, and SegFormer's 4.
const COARSE_STRIDE: usize = 8;

/// What to build, on whichever engine.
pub struct Order<'a> {
    pub options: &'a Options,
    pub config: Config,
    pub model: Found,
    /// Of the first frame. `None` for the network's own.
    pub mask_size: Option<Size>,
    /// `None` in lockstep.
    pub rate: Option<Rate>,
    /// For frames that come when they come, and not at `rate`.
    pub scheduler: Option<Scheduler>,
    /// Whether less learning than was asked for is better than an error.
    pub may_fall_back: bool,
    /// Whether the first frame waits for TensorRT, even if that was not asked for by name.
    pub is_patient: bool,
    /// Whether the state that it starts from is to be kept for a recording.
    pub records: bool,
    /// If a recording is played as it happened: what that started from.
    pub origin: Option<Origin>,
    pub launcher: Launcher,
    pub builder: Launcher,
}

/// What ran in place of a method that did not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fallback {
    Adapter,
    Frozen,
}

/// A job that has all its memory. No file has been written for it, and no learning has begun.
pub struct Rig {
    pub team: Team,
    pub factory: Factory,
    pub method: Method,
    pub fallback: Option<Fallback>,
    /// Why `auto` chose this engine.
    pub reason: Option<String>,
    pub offer: Option<Offer>,
    /// `None` on the CPU.
    pub cuda: Option<acclimate_cuda::Cuda>,
}

impl Rig {
    pub fn job(&self) -> &Job {
        self.team.server.job()
    }
}

impl<'a> Order<'a> {
    /// For exactly what was asked, in lockstep. Mistakes in the settings are found before any download.
    pub fn new(options: &'a Options, footage: Footage, observer: &mut dyn Observer) -> Result<Self, Error> {
        Self::with(options, Config::load(options)?, footage, observer)
    }

    pub fn with(
        options: &'a Options,
        config: Config,
        footage: Footage,
        observer: &mut dyn Observer,
    ) -> Result<Self, Error> {
        let model = Found::or_default(options.model.as_deref(), footage, Hub::for_serving(options.offline, observer))?;
        Ok(Self::of(options, config, model))
    }

    pub fn of(options: &'a Options, config: Config, model: Found) -> Self {
        Self {
            options,
            config,
            model,
            mask_size: None,
            rate: None,
            scheduler: None,
            may_fall_back: false,
            is_patient: false,
            records: false,
            origin: None,
            launcher: launcher(None, learner::COMMAND),
            builder: launcher(None, tensorrt::COMMAND),
        }
    }

    /// The model with what the method needs, and the size of its input.
    pub fn factory(&self) -> Result<(Factory, Size), Error> {
        let settings = self.config.adapt.as_ref();
        let calibrated = Calibrated::of(settings.is_some_and(|settings| settings.align), self.config.guard.enabled);
        let factory = self.model.factory(self.options.method.extras(settings), calibrated, self.options.seed)?;
        let size = self.model.size(&factory, self.options.size)?;
        factory.check(size, settings)?;
        if self.options.method == Method::Bn && factory.network().batch_norms().is_empty() {
            return Err(Error::BadInput("--method bn needs batch norm, and this model has none".into()));
        }
        Ok((factory, size))
    }

    /// Without the parts that only learning needs, so that it is `frozen` to the bit.
    pub fn frozen_factory(&self) -> Result<Factory, Error> {
        self.model.factory(Default::default(), Calibrated::No, self.options.seed)
    }

    /// Builds the job on the engine that the options choose.
    pub fn place(&self) -> Result<Rig, Error> {
        let ((factory, size), learns) = (&self.factory()?, self.config.adapt.is_some());
        let placement = Placement { options: self.options, cuda: self.config.cuda, factory, size: *size, learns };
        let build =
            |placed: &Placed| Ok((self.build(placed, factory.clone(), *size)?, placed.offer(self.options.engine)));
        let ((rig, offer), mut reason) = placement.place(build)?;
        if let (Some(reason), Err(problem)) = (&mut reason, &offer) {
            *reason += &format!(" (TensorRT is not used: {problem})");
        }
        Ok(Rig { reason, offer: offer.ok().flatten(), ..rig })
    }

    /// On failure nothing stays on the engine and no file has changed, so another engine may be tried.
    pub fn build(&self, placed: &Placed, mut factory: Factory, size: Size) -> Result<Rig, Error> {
        let (asked, method, engine) = (&self.settings(&factory, size), self.options.method, &placed.engine);
        let mut attempts = vec![(None, asked.clone())];
        if let Some(asked) = asked.as_ref().filter(|_| self.may_fall_back) {
            if asked.gate != Gate::Adapter && factory.has_adapters() {
                let settings = Settings { gate: Gate::Adapter, adapters: Some(true), ..asked.clone() };
                attempts.push((Some(Fallback::Adapter), Some(settings)));
            }
            attempts.push((Some(Fallback::Frozen), None));
        }

        let mut shortage = Shortage::default();
        for (fallback, settings) in attempts {
            if fallback == Some(Fallback::Frozen) {
                factory = self.frozen_factory()?;
            }
            let brief = settings.map(|settings| self.brief(placed, &factory, size, settings));
            let sizes = [size, self.mask_size.unwrap_or(size)];
            let launcher = self.rate.filter(|_| self.origin.is_none()).map(|_| &self.launcher);
            let count = || {
                let census = Census::of(engine.clone());
                Team::count(Arc::new(census.clone()), &factory, sizes, brief.as_ref()).map(|()| census.bytes())
            };
            let assemble = || Team::new(engine.clone(), &factory, sizes, brief.as_ref(), launcher);
            let Some(team) = shortage.attempt(&**engine, fallback, count, assemble)? else { continue };
            if let Some(fallback) = fallback {
                let instead = match fallback {
                    Fallback::Adapter => "learning by adapter updates alone (adapt.gate=adapter)",
                    Fallback::Frozen => "serving the factory model frozen, and learning nothing",
                };
                log::warn!("{}; {instead}", shortage.describe(method, size, &**engine));
            }
            let method = if fallback == Some(Fallback::Frozen) { Method::Frozen } else { method };
            let cuda = placed.cuda.as_ref().map(|(_, cuda)| cuda.clone());
            return Ok(Rig { team, factory, method, fallback, reason: None, offer: None, cuda });
        }
        let shortage = shortage.describe(method, size, &**engine);
        Err(Error::OutOfMemory(format!("{shortage}; try a smaller --size or model")))
    }

    /// Where a logit stands for many pixels, another view's grid falls between the first's, and blurs the mask.
    fn settings(&self, factory: &Factory, size: Size) -> Option<Settings> {
        let (network, mut settings) = (factory.network(), self.config.adapt.clone()?);
        let is_coarse = !network.config.classifies() && network.grid(size).width <= size.width.div_ceil(COARSE_STRIDE);
        if is_coarse && self.config.leaves_views {
            settings.views = Views::None;
        }
        Some(settings)
    }

    fn brief(&self, placed: &Placed, factory: &Factory, size: Size, settings: Settings) -> Brief {
        Brief {
            model: self.model.name.clone().into(),
            fingerprint: factory.fingerprint(),
            size: [size.width, size.height],
            cuda: placed.cuda.as_ref().map(|&(settings, _)| settings),
            threads: self.options.threads(),
            seed: self.options.seed,
            period: self.rate.map(Rate::period),
            drill: self.config.drill,
            settings,
            rules: self.config.guard.clone(),
        }
    }
}

/// The attempts that did not fit.
#[derive(Default)]
struct Shortage {
    /// The bytes that each needs in all.
    needs: Vec<(Option<Fallback>, usize)>,
    /// Before the last attempt that failed.
    free: Option<usize>,
}

impl Shortage {
    /// `None`, and a note of the figures, if what `assemble` builds does not fit.
    fn attempt(
        &mut self,
        engine: &dyn Engine,
        fallback: Option<Fallback>,
        count: impl Fn() -> Result<usize, Error>,
        assemble: impl FnOnce() -> Result<Team, Error>,
    ) -> Result<Option<Team>, Error> {
        // Count first where that can tell: a device that shares the host's memory may kill rather than refuse.
        let free = engine.free_memory();
        let counted = free.map(|_| count()).transpose()?;
        if counted <= free {
            match assemble() {
                Err(Error::OutOfMemory(_)) => {}
                other => return Ok(Some(other?)),
            }
        }
        self.needs.push((fallback, counted.map_or_else(count, Ok)?));
        self.free = free;
        Ok(None)
    }

    fn describe(&self, method: Method, size: Size, engine: &dyn Engine) -> String {
        let needs = self.needs.iter().map(|&(fallback, bytes)| {
            let mib = bytes.div_ceil(MIB);
            match fallback {
                None => format!("{method} at {size} needs {mib} MiB"),
                Some(Fallback::Adapter) => format!("adapter updates alone {mib} MiB"),
                Some(Fallback::Frozen) => format!("frozen serving {mib} MiB"),
            }
        });
        let free = match self.free {
            None => "could not provide that".into(),
            Some(free) if self.needs.iter().all(|&(_, bytes)| bytes > free) => format!("has {} MiB free", free / MIB),
            Some(free) => format!("has {} MiB free, which leaves too little for its own overheads", free / MIB),
        };
        format!("out of memory: {}, but {} {free}", needs.collect::<Vec<_>>().join(", "), engine.describe())
    }
}
