//! A learner with its examiner, if it is guarded: all that runs on the learning side.

use serde::{Deserialize, Serialize};

use crate::{Error, Examiner, Factory, Job, Learner, Lesson, Rules, Update, Verdict};

pub struct Pupil {
    pub learner: Learner,
    examiner: Option<Examiner>,
}

/// What came of one lesson.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub update: Option<Update>,
    /// On the teacher, if it was a candidate. After a failure the learner must be restarted.
    pub verdict: Option<Verdict>,
    /// Of an update.
    pub grounds: Option<Grounds>,
}

/// What an update went by, for reports. All of it is finite.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grounds {
    /// The loss that the gate saw, and the running mean that it was held against.
    pub loss: f32,
    pub tau: f32,
    /// ICAT's for each class, if the method has them.
    pub thresholds: Vec<f32>,
}

impl Pupil {
    /// `job` learns. The pupil is made ready for the buffers of `lesson`, but has run nothing.
    pub fn new(job: &Job, factory: &Factory, rules: &Rules, seed: u64, lesson: &Lesson) -> Result<Self, Error> {
        let learner =
            Learner::new(job, job.settings.as_ref().expect("the job learns"), &factory.weights, seed, lesson)?;
        let examiner = rules.enabled.then(|| Examiner::new(&learner, factory, rules, lesson)).transpose()?;
        Ok(Self { learner, examiner })
    }

    /// To be called before the first lesson.
    pub fn ready(&mut self) -> Result<(), Error> {
        self.examiner.as_mut().map_or(Ok(()), Examiner::ready)
    }

    pub fn take(&mut self, lesson: &Lesson) -> Result<Outcome, Error> {
        let tau = self.learner.detector.tau;
        let step = match (self.learner.learn(lesson), &self.examiner) {
            (Err(Error::Diverged), Some(_)) => {
                return Ok(Outcome { verdict: Some(Verdict::not_finite()), ..Outcome::default() });
            }
            (step, _) => step?,
        };
        let (update, thresholds) = (step.map(|step| step.update), self.learner.thresholds());
        let grounds = step.filter(|_| thresholds.iter().chain([&tau]).all(|value| value.is_finite()));
        let grounds = grounds.map(|step| Grounds { loss: step.segmentation_loss, tau, thresholds: thresholds.into() });
        let examiner = self.examiner.as_mut().filter(|examiner| update.is_some() && examiner.is_due(&self.learner));
        let verdict = examiner.map(|examiner| examiner.examine(&self.learner, lesson)).transpose()?;
        Ok(Outcome { update, verdict, grounds })
    }
}
