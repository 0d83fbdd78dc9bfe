//! A pupil whose panics are errors, and which fails on purpose where a drill asks it to.

use std::panic::{AssertUnwindSafe, catch_unwind};

use acclimate_adapt::{Factory, Job, Lesson, Notes, Outcome, Pupil};
use serde::{Deserialize, Serialize};

use super::{Brief, Injected};
use crate::Error;

/// The `drill` table of the configuration.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Drill {
    pub fault: Fault,
    /// Sound updates before the fault, after each start of the learner.
    pub after: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    #[default]
    None,
    Nan,
    Panic,
    Hang,
}

pub struct Drilled {
    pub pupil: Pupil,
    drill: Drill,
    updates: u64,
    /// Until the next restart.
    injected: Option<Fault>,
    /// How many times as long as it should a lesson takes.
    pub slowness: u32,
    /// The frames that it has been too slow for, since its last lesson.
    passed: u32,
}

impl Drilled {
    pub fn new(pupil: Pupil, drill: Drill) -> Self {
        Self { pupil, drill, updates: 0, injected: None, slowness: 1, passed: 0 }
    }

    /// With a lesson of its own, for those of a server to be copied into.
    pub fn apart(job: &Job, factory: &Factory, brief: &Brief) -> Result<(Self, Lesson), Error> {
        let lesson = Lesson::new(job)?;
        let mut pupil = Pupil::new(job, factory, &brief.rules, brief.seed, &lesson)?;
        pupil.ready()?;
        Ok((Self::new(pupil, brief.drill), lesson))
    }

    pub fn inject(&mut self, injected: Injected) {
        match injected {
            Injected::Nan => self.injected = Some(Fault::Nan),
            Injected::Death => self.injected = Some(Fault::Panic),
            Injected::Hang => self.injected = Some(Fault::Hang),
            Injected::Slow(factor) => self.slowness = factor.max(1),
        }
    }

    /// In lockstep a slow learner takes no longer, and misses frames instead. Asked once for each.
    pub fn has_time(&mut self) -> bool {
        self.passed = (self.passed + 1) % self.slowness;
        self.passed == 0
    }

    pub fn restart(&mut self, weights: &[f32], notes: &Notes) -> Result<(), Error> {
        (self.updates, self.injected, self.pupil.learner.spoil) = (0, None, false);
        Ok(self.pupil.learner.restart(weights, notes)?)
    }

    /// The outer error is a panic's cause. After it, nothing in the learner can be trusted until a restart.
    pub fn take(&mut self, lesson: &Lesson) -> Result<Result<Outcome, acclimate_adapt::Error>, String> {
        let taken = catch_unwind(AssertUnwindSafe(|| {
            let drilled = Some(self.drill.fault).filter(|_| self.updates >= self.drill.after);
            match self.injected.or(drilled).unwrap_or_default() {
                Fault::None => {}
                Fault::Nan => self.pupil.learner.spoil = true,
                Fault::Panic => panic!("this is a drill"),
                Fault::Hang => loop {
                    std::thread::park();
                },
            }
            self.pupil.take(lesson).inspect(|outcome| self.updates += u64::from(outcome.update.is_some()))
        }));
        taken.map_err(|panic| {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            format!("the learner panicked: {}", cause.unwrap_or("no cause was given"))
        })
    }
}
