//! Times how long the service takes to be whole again after a fault.

use std::time::{Duration, Instant};

use super::{
    expectation::{Counted, Counts},
    fault::{Fault, Kind},
    scorer::Answer,
    shots::Shot,
};
use crate::{
    report::{FaultReport, Judged},
    score::rounded,
};

pub struct Recovery<'a> {
    pub fault: &'a Fault,
    /// The round and the leg in which it began.
    pub place: Option<(u32, usize)>,
    /// When it was over.
    since: Option<Instant>,
    /// Whether the learner has yet to be set back by it.
    is_pending: bool,
    /// Whether the learner must be heard from again.
    awaits_learner: bool,
    /// With the frame.
    whole: Option<(Duration, u64)>,
    /// Why it could not be injected.
    pub miss: Option<&'static str>,
}

impl<'a> Recovery<'a> {
    pub fn new(fault: &'a Fault, learns: bool) -> Self {
        let is_pending = learns && fault.kind.fells_learner();
        Self { fault, place: None, since: None, is_pending, awaits_learner: is_pending, whole: None, miss: None }
    }

    /// `shot` is offered `at` this time.
    pub fn begin(&mut self, shot: &Shot, at: Instant) {
        if shot.number == self.fault.span.start {
            self.place = Some((shot.round, shot.part));
        }
        if shot.number == self.fault.recovers_from() {
            self.since = Some(at);
        }
    }

    /// `counts` are of this frame alone.
    pub fn see(&mut self, number: u64, answer: &Answer<'_>, counts: &Counts) {
        let Some(since) = self.since.filter(|_| self.whole.is_none() && number >= self.fault.recovers_from()) else {
            return;
        };
        if self.is_pending {
            let setback = if self.fault.kind == Kind::Nan { Counted::Rollbacks } else { Counted::Restarts };
            self.is_pending = counts[setback as usize] == 0;
            return;
        }
        self.awaits_learner &= !answer.has_learnt;
        if !self.awaits_learner && answer.mask.is_some() && !answer.is_unfit {
            self.whole = Some((answer.done.unwrap_or_else(Instant::now).saturating_duration_since(since), number));
        }
    }

    pub fn report(&self) -> FaultReport {
        let Fault { kind, span, .. } = self.fault;
        FaultReport {
            kind: kind.to_string(),
            first: span.start,
            last: span.end.saturating_sub(1).max(span.start),
            recovery_ms: self.whole.map(|(time, _)| rounded(1e3 * time.as_secs_f64())),
            recovery_frames: self.whole.map(|(_, frame)| frame - self.fault.recovers_from()),
        }
    }

    /// A scenario whose fault never happened has shown nothing, so it must not pass.
    pub fn failure(&self) -> Option<Judged> {
        let (Fault { kind, span, .. }, idle) = (self.fault, "the learner made no update, or the run ended too soon");
        let found =
            self.place.map_or(Some("the run ended before it"), |_| self.miss.or(self.is_pending.then_some(idle)))?;
        Some(Judged {
            name: format!("the {kind} fault at frame {} takes effect", span.start),
            passed: false,
            frame: Some(span.start),
            expected: "an effect".into(),
            found: found.into(),
            message: format!("frame {}: the {kind} fault had no effect: {found}", span.start),
        })
    }
}
