//! A server and a learner taking turns, so that every frame is served and then learnt from.

use std::sync::Arc;

use acclimate_graph::{Engine, Size};

use crate::{Error, Factory, Job, Learner, Lesson, Server, Settings, Step};

pub struct Lockstep {
    server: Server,
    learner: Option<Learner>,
}

impl Lockstep {
    /// With no `settings`, the model stays frozen. The model must have the extras that they ask for.
    pub fn new(
        engine: Arc<dyn Engine>,
        model: impl Into<Factory>,
        size: Size,
        settings: Option<Settings>,
        seed: u64,
    ) -> Result<Self, Error> {
        let factory = model.into();
        let job = Job::new(engine, &factory, size, settings)?;
        let server = Server::new(&job)?;
        let learner = |settings| Learner::new(&job, settings, &factory.weights, seed, server.lesson());
        Ok(Self { learner: job.settings.as_ref().map(learner).transpose()?, server })
    }

    pub fn job(&self) -> &Job {
        self.server.job()
    }

    /// Gets ready for masks of this size, which [`serve`](Self::serve) would otherwise do when it meets them.
    pub fn prepare(&mut self, mask_size: Size) -> Result<(), Error> {
        Ok(self.server.prepare(mask_size, [self.learner.as_ref().map(Learner::teacher)])?)
    }

    /// Fills `mask` with the class of each of its pixels, from RGB bytes at the network's size.
    pub fn serve(&mut self, rgb: &[u8], mask_size: Size, mask: &mut [u8]) -> Result<(), Error> {
        Ok(self.server.serve(self.learner.as_ref().map(Learner::teacher), rgb, mask_size, mask)?)
    }

    /// What a classifier gave each class on the frame that was served last.
    pub fn probabilities(&self) -> &[f32] {
        self.server.probabilities()
    }

    /// Learns from the frame that was served last. `None` when frozen, or if the method skips it.
    pub fn learn(&mut self) -> Result<Option<Step>, Error> {
        self.learner().map_or(Ok(None), |(learner, lesson)| learner.learn(lesson))
    }

    /// The learner and what it would learn next. `None` when frozen.
    pub fn learner(&mut self) -> Option<(&mut Learner, &Lesson)> {
        self.learner.as_mut().map(|learner| (learner, self.server.lesson()))
    }

    /// The whole learner as bytes. `None` when frozen.
    pub fn save(&self) -> Result<Option<Vec<u8>>, Error> {
        self.learner.as_ref().map(Learner::save).transpose()
    }

    /// Goes on from where [`save`](Self::save) was called. A frozen model ignores it.
    pub fn restore(&mut self, payload: &[u8]) -> Result<(), Error> {
        self.learner.as_mut().map_or(Ok(()), |learner| learner.restore(payload))?;
        self.resume()
    }

    /// Has the server go on from where its learner has been restored to.
    pub fn resume(&mut self) -> Result<(), Error> {
        Ok(self.learner.as_ref().map_or(Ok(()), |learner| self.server.resume(&learner.statistics))?)
    }
}
