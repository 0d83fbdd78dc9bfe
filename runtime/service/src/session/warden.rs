//! Decides what is served and what is learnt from: promotes, rolls back and latches, as the guard's checks tell.

use std::{ops::Range, sync::Arc};

use acclimate_adapt::{
    Error as AdaptError, Fault, Generation, Grounds, Keepsake, Lineage, Notes, Outcome, Rules, Served, Setback, Unfit,
    Update, Verdict, commonest_share,
};
use acclimate_graph::Size;

use super::{
    Inhibit,
    journal::{Entry, Event, Journal},
    period::Period,
    team::{Learning, Team},
};
use crate::{Error, learner::News, recording::Origin};

/// A mask is collapsed only if no class has this share of the factory model's: a wall is rightly all one class.
const VARIED: f64 = 0.8;

pub struct Warden {
    pub rules: Rules,
    pub lineage: Lineage,
    pub journal: Journal,
    /// The updates that have been made, over all runs. A rollback does not take it back, so no number comes twice in a run.
    pub updates: u64,
    /// What `updates` was when the weights were last set to the factory's.
    pub reset_at: u64,
    pub period: Period,
    /// As of the last fit frame.
    pub statistics: Vec<f32>,
    /// Whether the last frame was served with what was learnt.
    pub adapted: bool,
    /// Collapsed masks in a row.
    pub collapses: u64,
    pub latch: Option<String>,
    pub inhibit: Inhibit,
    /// What ended an unguarded learner, for the job to fail with at its end.
    pub failure: Option<Error>,
    /// What was learnt from which frame, until the session takes it.
    pub learnt: Vec<(u64, Option<Update>)>,
    pub grounds: Vec<Grounds>,
    /// Set once no learner is to be started any more.
    pub closing: bool,
    /// If it is `Some` when a state is resumed, it gets the parts of the weights that then differ from the factory's or
    /// may come to.
    pub strayed: Option<Vec<Range<usize>>>,
    /// If it is `Some` when a state is resumed, it gets that state.
    pub origin: Option<Origin>,
}

impl Warden {
    pub fn is_learning(&self) -> bool {
        self.latch.is_none() && self.failure.is_none()
    }

    /// Of the weights that the server is lent. With no guard, in lockstep, they are the learner's own.
    pub fn generation(&self, team: &Team) -> u64 {
        match &team.served {
            Some(_) => self.lineage.served().number,
            None if self.updates == self.reset_at => 0,
            None => self.updates,
        }
    }

    /// Makes the adapted mask, and keeps the frame's statistics only if both pass. Says why not, if not.
    pub fn serve(&mut self, team: &mut Team, rgb: &[u8], size: Size, mask: &mut [u8]) -> Result<Option<Unfit>, Error> {
        self.adapted = team.server.wants_teacher();
        team.serve(rgb, size, mask)?;
        if !self.rules.enabled {
            return Ok(None);
        }
        let mut unfit = self.lineage.screen.look(rgb, team.server.job().size).filter(|_| self.rules.screen);
        let statistics = team.server.statistics()?;
        let is_finite = statistics.iter().all(|value| value.is_finite());
        let may_collapse = !team.server.job().classifies();
        if unfit.is_none() && (!is_finite || (may_collapse && commonest_share(mask, size) > self.rules.collapse)) {
            let mut plain = vec![0; mask.len()];
            team.serve_plain(rgb, size, &mut plain)?;
            if !is_finite || commonest_share(&plain, size) < VARIED {
                mask.copy_from_slice(&plain);
                unfit = Some(Unfit::Collapsed);
            }
        }
        self.journal.saw(unfit);
        self.keep_for_incident(team, rgb, (size, mask), unfit == Some(Unfit::Collapsed))?;
        self.collapses = if unfit == Some(Unfit::Collapsed) { self.collapses + 1 } else { 0 };
        let on_trial = self.adapted && self.lineage.is_on_probation();
        match unfit {
            None => self.statistics = statistics,
            Some(Unfit::Collapsed) if on_trial || self.collapses >= self.rules.probation => {
                self.collapses = 0;
                self.lineage.rest();
                self.roll_back(team, Setback::Rollback, "its mask collapsed to one class")?;
            }
            Some(_) => team.server.resume(&self.statistics)?,
        }
        Ok(unfit)
    }

    fn keep_for_incident(&mut self, team: &Team, rgb: &[u8], mask: (Size, &[u8]), is_plain: bool) -> Result<(), Error> {
        let (excerpt, Served { number, notes, weights }) = (&mut self.journal.excerpt, self.lineage.served());
        if excerpt.room > 0 {
            let number = if self.adapted && !is_plain { *number } else { 0 };
            if !excerpt.holds(number) {
                let weights = weights.clone().map_or_else(|| team.served_weights().map(Arc::new), Ok)?;
                excerpt.hold(Generation { number, weights, notes: notes.clone() });
            }
            excerpt.push(self.journal.frame, rgb, mask, (number, &self.statistics, is_plain));
        }
        Ok(())
    }

    /// Learns from the frame that was served last, if it is `fit`, or in real time offers it to the learner.
    pub fn learn(&mut self, team: &mut Team, frame: u64, fit: bool) -> Result<(), Error> {
        if !fit || !self.is_learning() || self.inhibit != Inhibit::None {
            return Ok(());
        }
        let has_time = if let Learning::InTurn(drilled, _) = &mut team.learning { drilled.has_time() } else { true };
        match &mut team.learning {
            Learning::InTurn(drilled, _) if self.lineage.is_resting() || !has_time => {
                drilled.pupil.learner.follow(team.server.lesson())?
            }
            Learning::InTurn(drilled, _) => match drilled.take(team.server.lesson()) {
                Ok(outcome) => self.hear(team, frame, outcome?, None)?,
                Err(panic) if self.rules.enabled => self.roll_back(team, Setback::Restart, &panic)?,
                Err(panic) => return Err(self.failure.insert(Error::Failed(panic)).clone()),
            },
            Learning::Apart(supervisor) if !self.lineage.is_resting() => {
                supervisor.offer(frame, team.server.lesson())?
            }
            Learning::Acted(understudy) if !self.lineage.is_resting() => {
                understudy.offer(frame, team.server.lesson())?
            }
            _ => {}
        }
        if self.lineage.frame_passed(self.adapted, &|| team.served_weights())? {
            self.journal.record(Entry::new(Event::Good, self.lineage.good().number));
        }
        Ok(())
    }

    /// Acts on what a learner in its own process has sent. Returns the whole of it, if that is what came.
    pub fn take_news(&mut self, team: &mut Team, news: News) -> Result<Option<Vec<u8>>, Error> {
        match news {
            News::Ready | News::Saving => {}
            News::Saved(payload) => return Ok(Some(payload)),
            News::Learnt { frame, outcome, teacher } => {
                let is_wanted = self.inhibit == Inhibit::None && frame >= self.period.began;
                self.hear(team, frame, *outcome, teacher.filter(|_| is_wanted))?
            }
            News::Diverged if self.rules.enabled => self.reject(team, Verdict::not_finite())?,
            News::Diverged => self.give_up(team, AdaptError::Diverged.into()),
            News::Lost(error) => self.roll_back(team, Setback::Restart, &error.to_string())?,
        }
        Ok(None)
    }

    fn hear(
        &mut self,
        team: &mut Team,
        frame: u64,
        outcome: Outcome,
        teacher: Option<(Arc<Vec<f32>>, Notes)>,
    ) -> Result<(), Error> {
        self.learnt.push((frame, outcome.update));
        self.grounds.extend(outcome.grounds);
        self.updates = self.updates.saturating_add(outcome.update.is_some().into());
        if let Some(verdict) = outcome.verdict.clone().filter(|verdict| verdict.fault.is_some()) {
            return self.reject(team, verdict);
        }
        let promoted = match (&mut team.learning, &mut team.served, teacher) {
            (Learning::InTurn(drilled, Some(copier)), Some(served), _) if outcome.verdict.is_some() => {
                copier.copy(drilled.pupil.learner.teacher(), &mut **served)?;
                Some((None, drilled.pupil.learner.notes()?))
            }
            (Learning::Apart(supervisor), Some(served), Some((weights, notes))) => {
                supervisor.swap_in(&weights, served).then_some((Some(weights), notes))
            }
            (Learning::Acted(_), Some(served), Some((weights, notes))) => {
                served.write(&weights).map(|()| Some((Some(weights), notes)))?
            }
            _ => None,
        };
        if let Some((weights, notes)) = promoted {
            self.lineage.promote(Served { number: self.updates, notes, weights });
            if let Some(Verdict { figures, .. }) = outcome.verdict {
                self.journal.record(Entry { figures: Some(figures), ..Entry::new(Event::Promotion, self.updates) });
            }
        }
        Ok(())
    }

    pub fn reject(&mut self, team: &mut Team, Verdict { figures, fault }: Verdict) -> Result<(), Error> {
        let Some(Fault { cause, of_scene }) = fault else { return Ok(()) };
        let remark = format!("generation {} was rejected: {cause}", self.updates);
        self.journal.record(Entry {
            figures: Some(figures),
            cause: Some(cause),
            ..Entry::new(Event::Rejection, self.updates)
        });
        if of_scene {
            self.lineage.rest();
        }
        self.roll_back(team, Setback::Rollback, &remark)
    }

    /// Has the last good generation serve, once the lineage has returned to it.
    pub fn put_back(&mut self, team: &mut Team) -> Result<Keepsake, Error> {
        let good = self.lineage.keepsake();
        self.statistics = good.generation.notes.statistics().to_vec();
        team.put_back(self.lineage.served(), &self.statistics)?;
        Ok(good)
    }

    /// The next mask comes from the last good generation, and so does all further learning.
    fn roll_back(&mut self, team: &mut Team, setback: Setback, cause: &str) -> Result<(), Error> {
        let from = self.lineage.served().number;
        let too_many = self.lineage.roll_back(setback).map(|count| format!("{count}; the last because {cause}"));
        let good = self.put_back(team)?;
        self.latch = too_many.clone().filter(|_| self.rules.enabled);
        self.journal.setback(setback, from, &good, cause, self.latch.as_deref());

        if too_many.is_some() || (self.closing && team.supervisor().is_some()) {
            team.stop();
        } else if let Err(error) = team.restart(&good.generation) {
            self.give_up(team, error);
        }
        too_many
            .filter(|_| !self.rules.enabled)
            .into_iter()
            .for_each(|reason| self.give_up(team, Error::Failed(reason)));
        Ok(())
    }

    fn give_up(&mut self, team: &mut Team, error: Error) {
        team.stop();
        if !self.closing {
            log::warn!("learning has stopped, and masks now come from the last weights that it published: {error}");
        }
        self.failure = Some(error);
    }
}
