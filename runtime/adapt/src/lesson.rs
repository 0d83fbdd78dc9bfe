//! What serving a frame leaves for the learner.

use acclimate_graph::{Buffer, EngineError, Labels, Shape, Size};

use crate::{Answer, Job, Settings};

/// All that passes from server to learner. It stays on the engine's device.
pub struct Lesson {
    pub(crate) frame: Box<dyn Buffer>,
    pub(crate) opinion: Box<dyn Buffer>,
    pub(crate) presence: Box<dyn Buffer>,
    /// The running ones, after this frame. The server's own lesson is where they run on.
    pub(crate) statistics: Box<dyn Buffer>,
}

impl Lesson {
    pub fn new(job: &Job) -> Result<Self, EngineError> {
        let opinion = job.settings.as_ref().map_or(0, |settings| Self::opinion_shape(job, settings).byte_size());
        Ok(Self {
            frame: job.engine.buffer(3 * job.size.area())?,
            statistics: job.engine.buffer(job.statistics() * size_of::<f32>())?,
            opinion: job.engine.buffer(opinion)?,
            presence: job.engine.buffer(Shape::new(2, job.network.config.classes()).byte_size())?,
        })
    }

    /// Copies it to the host, for another process.
    pub fn pack(&self, into: &mut Vec<u8>) -> Result<(), EngineError> {
        let parts = [&self.frame, &self.opinion, &self.presence, &self.statistics];
        into.resize(parts.iter().map(|part| part.bytes()).sum(), 0);
        parts
            .into_iter()
            .try_fold(0, |at, part| part.read(&mut into[at..][..part.bytes()]).map(|()| at + part.bytes()))?;
        Ok(())
    }

    pub fn unpack(&mut self, mut bytes: &[u8]) -> Result<(), EngineError> {
        [&mut self.frame, &mut self.opinion, &mut self.presence, &mut self.statistics]
            .into_iter()
            .try_for_each(|part| part.write(bytes.split_off(..part.bytes()).ok_or(EngineError::PastTheEnd)?))
    }

    /// The logits that the opinion holds one after another, unless it holds labels, and whether each is mirrored.
    pub(crate) fn grids(job: &Job, settings: &Settings) -> Vec<(Size, bool)> {
        let served = settings.views.of(&job.network, job.size).into_iter().take(settings.served_views());
        served.map(|view| (job.network.grid(view.to), view.mirrored)).collect()
    }

    pub(crate) fn opinion_shape(job: &Job, settings: &Settings) -> Shape {
        let classes = job.network.config.classes();
        match (settings.answer, settings.labels) {
            (Answer::Teacher | Answer::Views, _) => {
                Shape::new(Self::grids(job, settings).iter().map(|(grid, _)| grid.area()).sum(), classes)
            }
            (Answer::Labels, _) if job.classifies() => Shape::new(1, classes),
            (Answer::Labels, Labels::Hard) => Shape::bytes(job.size.area(), 1),
            (Answer::Labels, Labels::Soft) => Shape::new(job.size.area(), classes),
        }
    }
}
