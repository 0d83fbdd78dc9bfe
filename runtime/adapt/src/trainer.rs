//! Supervised training: the learner, with true labels in place of the teacher's.
//!
//! A step takes one frame, which is too little for batch norm to measure. So the head's stays a fixed scale and shift
//! throughout, and is restated at the end in terms of what it really sees.

use std::sync::Arc;

use acclimate_graph::{Engine, Size};
use serde::{Deserialize, Serialize};

use crate::{Answer, Error, Factory, Gate, Job, Learner, Lesson, Settings, Views};

/// The `train` table of the configuration. `docs/training.md` explains each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    pub epochs: u32,
    /// `None` suits it to how much of the model is new.
    pub lr: Option<f64>,
    pub warmup: f64,
    pub holdout: f64,
    pub crop: f64,
    pub flip: bool,
    pub jitter: f64,
    /// DeepLabV3's. `None` keeps the model's own.
    pub output_stride: Option<usize>,
    pub mima: bool,
    pub mask_ratio: f64,
    pub mask_patch: usize,
    pub rec_weight: f64,
}

impl Default for Recipe {
    fn default() -> Self {
        let Settings { mask_ratio, mask_patch, rec_weight, .. } = Settings::default();
        let (epochs, warmup, holdout, crop, jitter) = (20, 0.05, 0.1, 0.6, 0.2);
        Self {
            epochs,
            lr: None,
            warmup,
            holdout,
            crop,
            flip: true,
            jitter,
            output_stride: None,
            mima: false,
            mask_ratio,
            mask_patch,
            rec_weight,
        }
    }
}

impl Recipe {
    /// Names the first setting that is out of its range.
    pub fn check(&self) -> Result<(), String> {
        crate::settings::within(
            "train",
            [
                ("epochs", self.epochs.into(), 1.0..=1e6),
                ("lr", self.lr.unwrap_or_default(), 0.0..=1.0),
                ("warmup", self.warmup, 0.0..=1.0),
                ("holdout", self.holdout, 0.0..=0.9),
                ("crop", self.crop, 0.1..=1.0),
                ("jitter", self.jitter, 0.0..=1.0),
            ],
        )?;
        self.settings().check().map_err(|problem| problem.replace("adapt.", "train."))
    }

    /// The share of the full rate at `step` of `steps`: up through the warm-up, then straight down to nothing.
    pub fn schedule(&self, step: u64, steps: u64) -> f64 {
        let (done, steps) = (step as f64, steps as f64);
        ((done + 1.0) / (self.warmup * steps).max(1.0)).min(1.0) * (1.0 - done / steps)
    }

    /// Under MIMA this is Hybrid-TTA's source stage: the loss of its student, on true labels.
    pub fn settings(&self) -> Settings {
        let Self { mima, mask_ratio, mask_patch, rec_weight, .. } = *self;
        Settings {
            answer: Answer::Labels,
            views: Views::None,
            mean_teacher: false,
            icwl: false,
            gate: Gate::Full,
            adapters: None,
            mima,
            mask_ratio,
            mask_patch,
            rec_weight,
            ..Settings::default()
        }
    }
}

pub struct Trainer {
    /// For saving and restoring.
    pub learner: Learner,
    lesson: Lesson,
    start: Factory,
}

impl Trainer {
    pub fn new(
        engine: Arc<dyn Engine>,
        start: &Factory,
        size: Size,
        recipe: &Recipe,
        seed: u64,
    ) -> Result<Self, Error> {
        let settings = recipe.settings();
        let job = Job::new(engine, start, size, Some(settings.clone()))?;
        let lesson = Lesson::new(&job)?;
        Ok(Self {
            learner: Learner::new(&job, &settings, &start.weights, seed, &lesson)?,
            lesson,
            start: start.clone(),
        })
    }

    pub fn job(&self) -> &Job {
        &self.learner.job
    }

    /// One step of Adam on RGB bytes and their classes, at the network's size. Returns the cross-entropy before it,
    /// or `None` if no pixel has a class, which changes nothing.
    pub fn step(&mut self, rgb: &[u8], labels: &[u8], lr: f64) -> Result<Option<f32>, Error> {
        let classes = self.job().network.config.classes();
        if labels.iter().all(|&class| usize::from(class) >= classes) {
            return Ok(None);
        }
        self.lesson.opinion.write(labels)?;
        self.learn(rgb, lr)
    }

    /// As [`step`](Self::step), for a classifier.
    pub fn step_to_class(&mut self, rgb: &[u8], class: usize, lr: f64) -> Result<Option<f32>, Error> {
        let label: Vec<f32> = (0..self.job().network.config.classes()).map(|id| f32::from(id == class)).collect();
        self.lesson.opinion.write(&label)?;
        self.learn(rgb, lr)
    }

    fn learn(&mut self, rgb: &[u8], lr: f64) -> Result<Option<f32>, Error> {
        self.lesson.frame.write(rgb)?;
        self.learner.optimiser.lr = lr;
        Ok(self.learner.learn(&self.lesson)?.map(|step| step.segmentation_loss))
    }

    /// The model as it is now.
    pub fn model(&self) -> Result<Factory, Error> {
        Ok(self.start.with_weights(self.learner.student().download()?))
    }
}
