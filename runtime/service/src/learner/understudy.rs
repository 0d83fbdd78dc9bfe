//! Stands in for a learner's process in a replay: it learns from the lessons that the process took, when it did.

use std::{collections::VecDeque, sync::Arc};

use acclimate_adapt::{Error as AdaptError, Factory, Generation, Job, Lesson};

use super::{Brief, Drilled, News};
use crate::{Error, recording::Heard};

/// A learner has one lesson in hand and one waiting, and its news is heard at the next frame.
const MOST_OFFERED: usize = 8;

pub struct Understudy {
    pub drilled: Drilled,
    lesson: Lesson,
    /// Packed, each with its frame.
    pub offered: VecDeque<(u64, Vec<u8>)>,
    /// What it starts over from, once it comes to the lessons from each frame on.
    pub starts: VecDeque<(u64, Generation)>,
}

impl Understudy {
    pub fn new(job: &Job, factory: &Factory, brief: &Brief) -> Result<Self, Error> {
        let (drilled, lesson) = Drilled::apart(job, factory, brief)?;
        Ok(Self { drilled, lesson, offered: VecDeque::new(), starts: VecDeque::new() })
    }

    /// As a new process.
    pub fn restart(&mut self, generation: &Generation) -> Result<(), Error> {
        (self.offered, self.starts) = Default::default();
        self.drilled.restart(&generation.weights, &generation.notes)
    }

    pub fn offer(&mut self, frame: u64, lesson: &Lesson) -> Result<(), Error> {
        let mut packed = Vec::new();
        lesson.pack(&mut packed)?;
        self.offered.push_back((frame, packed));
        self.offered.drain(..self.offered.len().saturating_sub(MOST_OFFERED));
        Ok(())
    }

    /// `None` for a lesson that was never offered, as when another engine has taken another course.
    pub fn act(&mut self, heard: Heard) -> Result<Option<News>, Error> {
        let (frame, promoted) = match heard {
            Heard::Diverged => return Ok(Some(News::Diverged)),
            Heard::Lost(cause) => return Ok(Some(News::Lost(Error::Failed(cause)))),
            Heard::Learnt { frame, promoted } => (frame, promoted),
        };
        self.offered.retain(|&(offered, _)| offered >= frame);
        let at = self.offered.iter().position(|&(offered, _)| offered == frame);
        let Some((_, packed)) = at.and_then(|at| self.offered.remove(at)) else { return Ok(None) };
        let due = self.starts.partition_point(|&(from, _)| from <= frame);
        if let Some((_, start)) = self.starts.drain(..due).next_back() {
            self.drilled.restart(&start.weights, &start.notes)?;
        }
        self.lesson.unpack(&packed)?;
        let outcome = match self.drilled.take(&self.lesson) {
            Err(panic) => return Ok(Some(News::Lost(Error::Failed(panic)))),
            Ok(Err(AdaptError::Diverged)) => return Ok(Some(News::Diverged)),
            Ok(outcome) => Box::new(outcome?),
        };
        let learner = &self.drilled.pupil.learner;
        let teacher = if promoted { Some((Arc::new(learner.teacher().download()?), learner.notes()?)) } else { None };
        Ok(Some(News::Learnt { frame, outcome, teacher }))
    }
}
