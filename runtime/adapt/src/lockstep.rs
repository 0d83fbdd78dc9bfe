//! A server and a learner taking turns, so that every frame is served and then learnt from.

use std::sync::Arc;

use acclimate_graph::{Engine, Size};
use acclimate_models::{Model, Segformer};

use crate::{Error, Job, Learner, Lesson, Server, Settings, Step, state};

const SIDES: std::ops::RangeInclusive<usize> = 64..=4096;
const LARGEST: Size = Size::new(2048, 2048);

pub struct Lockstep {
    job: Job,
    fingerprint: u64,
    /// Made for the first mask, and again whenever the masks' size changes.
    server: Option<Server>,
    lesson: Lesson,
    learner: Option<Learner>,
}

impl Lockstep {
    /// With no `settings`, the model stays frozen. The model must have the extras that they ask for.
    pub fn new(
        engine: Arc<dyn Engine>,
        model: Model,
        size: Size,
        settings: Option<Settings>,
        seed: u64,
    ) -> Result<Self, Error> {
        let Model { network, weights, fingerprint } = model;
        check(&network, size, settings.as_ref()).map_err(Error::Settings)?;
        let needs_source = settings.as_ref().is_none_or(Settings::judges_by_source);
        let source = needs_source.then(|| engine.upload(&weights).map(Arc::from)).transpose()?;
        let job = Job { engine, network: Arc::new(network), size, settings, source };
        let learner = job.settings.as_ref().map(|settings| Learner::new(&job, settings, &weights, seed)).transpose()?;
        Ok(Self { fingerprint, server: None, lesson: Lesson::new(&job)?, learner, job })
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Gets ready for masks of this size, which [`serve`](Self::serve) would otherwise do when it meets them.
    pub fn prepare(&mut self, mask_size: Size) -> Result<(), Error> {
        self.server.take_if(|server| server.mask_size() != mask_size);
        if self.server.is_none() {
            self.server = Some(Server::new(&self.job, mask_size)?);
        }
        Ok(())
    }

    /// Fills `mask` with the class of each of its pixels, from RGB bytes at the network's size.
    pub fn serve(&mut self, rgb: &[u8], mask_size: Size, mask: &mut [u8]) -> Result<(), Error> {
        assert_eq!((rgb.len(), mask.len()), (3 * self.job.size.area(), mask_size.area()));
        self.prepare(mask_size)?;
        let (server, teacher) =
            (self.server.as_mut().expect("just prepared"), self.learner.as_ref().map(Learner::teacher));
        Ok(server.serve(teacher, rgb, mask, &mut self.lesson)?)
    }

    /// Learns from the frame that was served last. `None` when frozen.
    pub fn learn(&mut self) -> Result<Option<Step>, Error> {
        self.learner.as_mut().map(|learner| learner.learn(&self.lesson)).transpose()
    }

    /// The learner and what it would learn next. `None` when frozen.
    pub fn learner(&mut self) -> Option<(&mut Learner, &Lesson)> {
        self.learner.as_mut().map(|learner| (learner, &self.lesson))
    }

    /// The whole learner as bytes. `None` when frozen.
    pub fn save(&self) -> Result<Option<Vec<u8>>, Error> {
        self.learner.as_ref().map(|learner| state::save(learner, self.fingerprint)).transpose()
    }

    /// Goes on from where [`save`](Self::save) was called. A frozen model ignores it.
    pub fn restore(&mut self, payload: &[u8]) -> Result<(), Error> {
        self.learner.as_mut().map_or(Ok(()), |learner| state::restore(learner, self.fingerprint, payload))
    }
}

fn check(network: &Segformer, size: Size, settings: Option<&Settings>) -> Result<(), String> {
    if !SIDES.contains(&size.width) || !SIDES.contains(&size.height) || size.area() > LARGEST.area() {
        let (least, most) = (SIDES.start(), SIDES.end());
        return Err(format!(
            "the input size is {size}, but sides must be from {least} to {most}, with at most the pixels of {LARGEST}; \
             choose another with --size"
        ));
    }
    let views = settings.map_or(crate::Views::None, |settings| settings.views).list();
    if let Some(view) = views.iter().map(|&(scale, _)| size.scaled(scale)).find(|&view| !network.accepts(view)) {
        return Err(format!("a {view} view is too small for this model's strides; choose a larger --size"));
    }
    let Some(settings) = settings else { return Ok(()) };
    settings.check()?;
    if settings.mima && !settings.mask_patch.is_multiple_of(network.stride()) {
        let (patch, stride) = (settings.mask_patch, network.stride());
        return Err(format!(
            "adapt.mask_patch is {patch}, but must be a multiple of the model's first stride, {stride}"
        ));
    }
    Ok(())
}
