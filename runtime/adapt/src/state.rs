//! What a learner can go on from: the whole of it as bytes, or one generation of its teacher.

use std::{ops::Range, sync::Arc};

use acclimate_graph::EngineError;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Factory, Job, Learner, Payload,
    ddsd::Detector,
    mima::Dice,
    payload::{self, TEACHER_ALONE, WHOLE},
};

const TEACHER: &str = "teacher";
const COPIES: [&str; 4] = ["student", TEACHER, "adam_mean", "adam_variance"];

/// All that a learner knows besides its weights and Adam's moments.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notes {
    pub(crate) detector: Detector,
    pub(crate) shortfall: Vec<f32>,
    pub(crate) statistics: Vec<f32>,
    pub(crate) dice: Dice,
}

/// A teacher, in host memory. It holds no student: that has never been served, so nothing vouches for it.
#[derive(Clone)]
pub struct Generation {
    /// The updates that had been made by then, over all runs.
    pub number: u64,
    pub weights: Arc<Vec<f32>>,
    pub notes: Notes,
}

impl Notes {
    /// Of a learner that has seen nothing.
    pub(crate) fn new(job: &Job, seed: u64) -> Self {
        let (shortfall, statistics) = (vec![0.0; job.network.config.classes()], job.first_statistics());
        Self { detector: Detector::default(), shortfall, statistics, dice: Dice { seed, draws: 0 } }
    }

    pub fn statistics(&self) -> &[f32] {
        &self.statistics
    }

    pub(crate) fn are_finite(&self) -> bool {
        self.shortfall.iter().chain(&self.statistics).chain([&self.detector.tau]).all(|value| value.is_finite())
    }
}

impl Generation {
    pub fn factory(job: &Job, factory: &Factory, seed: u64) -> Self {
        Self { number: 0, weights: factory.weights.clone(), notes: Notes::new(job, seed) }
    }

    /// The teacher of a checkpoint of either version.
    pub fn read(job: &Job, factory: &Factory, number: u64, payload: &Payload<'_>) -> Result<Self, Error> {
        payload.check(job)?;
        let weights = Arc::new(payload.weights(TEACHER, &job.network, factory.weights.to_vec())?);
        Ok(Self { number, weights, notes: payload.notes(job)? })
    }

    pub fn save(&self, job: &Job) -> Result<Vec<u8>, Error> {
        let read = |range: Range<usize>| Ok(self.weights[range].to_vec());
        payload::write(job, TEACHER_ALONE, [0; 2], &self.notes, &[(TEACHER, &read)])
    }
}

impl Learner {
    pub fn notes(&self) -> Result<Notes, EngineError> {
        Ok(Notes {
            detector: self.detector.clone(),
            shortfall: self.shortfall.download()?,
            statistics: self.statistics.clone(),
            dice: self.dice,
        })
    }

    /// The whole learner as bytes.
    pub fn save(&self) -> Result<Vec<u8>, Error> {
        let optimiser = &self.optimiser;
        if self.diverged || optimiser.torn {
            return Err(if self.diverged { Error::Diverged } else { Error::Torn });
        }
        let buffers = [&optimiser.student, &optimiser.teacher, &optimiser.mean, &optimiser.variance];
        let readers = buffers.map(|buffer| move |range| buffer.read(range));
        let copies: Vec<_> = COPIES.into_iter().zip(readers.iter().map(|read| read as payload::Flat<'_>)).collect();
        payload::write(&self.job, WHOLE, optimiser.steps, &self.notes()?, &copies)
    }

    /// Goes on from a checkpoint of either version. After an error, only [`restart`](Self::restart) makes it sound.
    pub fn restore(&mut self, payload: &[u8]) -> Result<(), Error> {
        let payload = Payload::open(payload)?;
        payload.check(&self.job)?;
        let (notes, network, optimiser) = (payload.notes(&self.job)?, &self.job.network, &mut self.optimiser);
        if payload.header.version == TEACHER_ALONE {
            let weights = payload.weights(TEACHER, network, optimiser.teacher.device.download()?)?;
            return Ok(self.restart(&weights, &notes)?);
        }
        let buffers = [&mut optimiser.student, &mut optimiser.teacher, &mut optimiser.mean, &mut optimiser.variance];
        for (copy, buffer) in COPIES.iter().zip(buffers) {
            buffer.write(&payload.weights(copy, network, buffer.device.download()?)?)?;
        }
        Ok(self.take_up(&notes, [payload.header.light_steps, payload.header.heavy_steps])?)
    }

    /// Forgets everything, and starts again with `weights` as both student and teacher.
    pub fn restart(&mut self, weights: &[f32], notes: &Notes) -> Result<(), EngineError> {
        let optimiser = &mut self.optimiser;
        [&mut optimiser.student, &mut optimiser.teacher].into_iter().try_for_each(|buffer| buffer.write(weights))?;
        [&mut optimiser.mean, &mut optimiser.variance].into_iter().try_for_each(|buffer| buffer.clear())?;
        // Updates write only the gradients that they need, so a NaN anywhere else would stay.
        optimiser.gradient.write(&vec![0u8; optimiser.gradient.bytes()])?;
        self.take_up(notes, [0; 2])
    }

    fn take_up(&mut self, notes: &Notes, steps: [u64; 2]) -> Result<(), EngineError> {
        self.shortfall.write(&notes.shortfall)?;
        self.statistics.copy_from_slice(&notes.statistics);
        self.optimiser.reseed(self.dice.seed, notes.dice.seed)?;
        (self.detector, self.dice, self.optimiser.steps) = (notes.detector.clone(), notes.dice, steps);
        (self.diverged, self.optimiser.torn) = (false, false);
        Ok(())
    }
}
