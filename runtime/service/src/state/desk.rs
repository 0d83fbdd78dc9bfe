//! What is written to the state folder, in which order, and what waits for the budget or for a disk that has failed.

use acclimate_adapt::{Job, Keepsake};
use acclimate_store::Ring;

use super::Incident;
use crate::{Error, config::Config, hazards::Hazards};

/// Rollbacks in one run that are written whatever the budget says. By default, the third latches.
const FREE_ROLLBACKS: usize = 3;
/// Of the audit log: how many are worth a write while all is well, and how many may wait.
const BATCH: usize = 16;
pub const MOST_LINES: usize = 10_000;

#[derive(Default)]
pub struct Chores {
    pub reset: bool,
    pub latch: Option<String>,
    pub save: Option<Keepsake>,
    pub lines: Vec<String>,
    pub incidents: Vec<Incident>,
}

pub struct Desk {
    ring: Ring,
    job: Job,
    hazards: Hazards,
    waiting: Chores,
    rollbacks: usize,
    /// Whether the ring's newest checkpoint may hold what has since been rolled back.
    owes_rollback: bool,
    /// Whether the user has asked for every generation to be saved, and has yet to hear that one was not.
    eager: bool,
    /// The last failure, which is not logged again.
    complaint: Option<String>,
}

impl Desk {
    pub fn new(ring: Ring, config: &Config, job: &Job) -> Self {
        let (eager, waiting) = (config.state.interval == 0, Chores::default());
        Self {
            ring,
            job: job.clone(),
            hazards: config.hazards.clone(),
            waiting,
            rollbacks: 0,
            owes_rollback: false,
            eager,
            complaint: None,
        }
    }

    /// The smallest and gravest first, as the power may go at any moment. What an operator has `asked` for is free.
    pub fn round(
        &mut self,
        Chores { reset, latch, save, lines, incidents }: Chores,
        is_last: bool,
        asked: bool,
    ) -> Result<(), Error> {
        let waiting = &mut self.waiting;
        if reset {
            (waiting.reset, waiting.save, waiting.latch, self.owes_rollback) = (true, None, None, false);
        }
        (waiting.save, waiting.latch) = (save.or(waiting.save.take()), latch.or(waiting.latch.take()));
        waiting.lines.extend(lines.into_iter().take(MOST_LINES.saturating_sub(waiting.lines.len())));
        self.rollbacks += incidents.len();
        self.owes_rollback |= !incidents.is_empty();
        let free = asked || self.rollbacks <= FREE_ROLLBACKS;

        let mut outcomes = vec![self.latch()];
        // Asked in every round, as that is also how the budget learns of the time that has passed.
        let bytes = self.waiting.save.as_ref().map_or(0, |good| size_of_val(&good.generation.weights[..]));
        let allowed = self.ring.may_write(bytes as u64, self.hazards.now());
        if allowed || (self.owes_rollback && free) {
            outcomes.push(self.save());
        } else if bytes > 0 && std::mem::take(&mut self.eager) {
            log::warn!("state.interval is 0, but saves now wait for room in state.budget");
        }
        let lines = &self.waiting.lines;
        if !lines.is_empty()
            && (is_last || asked || reset || !incidents.is_empty() || (allowed && lines.len() >= BATCH))
        {
            outcomes.push(self.ring.audit(lines).map(|()| self.waiting.lines.clear()).map_err(Error::from));
        }
        for incident in incidents {
            if free || self.ring.may_write(incident.bytes(), self.hazards.now()) {
                outcomes.push(incident.write(&mut self.ring, &self.job).map(drop));
            } else {
                log::warn!("state.budget has no room for this incident's bundle");
            }
        }
        let complaint = outcomes.into_iter().find_map(Result::err).map(|error| error.to_string());
        if let Some(complaint) = complaint.as_ref().filter(|_| complaint != self.complaint && !is_last) {
            log::warn!("{complaint}; masks go on, and it will be tried again");
        }
        self.complaint = complaint.clone();
        complaint.map_or(Ok(()), |complaint| Err(Error::Failed(format!("it holds, but is not saved yet: {complaint}"))))
    }

    /// After any reset that is owed, which would lift it.
    fn latch(&mut self) -> Result<(), Error> {
        self.reset()?;
        self.waiting.latch.iter().try_for_each(|reason| self.ring.latch(reason))?;
        self.waiting.latch = None;
        Ok(())
    }

    fn reset(&mut self) -> Result<(), Error> {
        if self.waiting.reset {
            self.ring.set_aside("reset").and_then(|_| self.ring.unlatch())?;
        }
        self.waiting.reset = false;
        Ok(())
    }

    fn save(&mut self) -> Result<(), Error> {
        self.reset()?;
        let Some(good) = &self.waiting.save else { return Ok(()) };
        let (number, save) = (good.generation.number, if good.is_good { Ring::save_good } else { Ring::save });
        if let Err(error) = save(&mut self.ring, number, &good.save(&self.job)?) {
            // On a full disk this removes what is newer than the pin, which is at worst an older good generation.
            self.owes_rollback = self.owes_rollback && !(good.is_good && self.ring.roll_back(None).is_ok());
            return Err(error.into());
        }
        log::info!("saved generation {number}");
        (self.waiting.save, self.owes_rollback) = (None, false);
        Ok(())
    }

    /// `good` comes with whether it is newer than any that was handed in. With none, nothing more is to be saved.
    pub fn close(mut self, good: Option<(bool, Keepsake)>, whole: Option<(u64, Vec<u8>)>) -> Result<(), Error> {
        let latched = self.latch();
        self.waiting.save = good.filter(|(is_new, _)| *is_new || self.waiting.save.is_some()).map(|(_, good)| good);
        let pinned = self.save();
        let saved = whole.map_or(Ok(()), |(generation, payload)| self.ring.save(generation, &payload));
        latched.and(saved.map_err(Error::from)).and(pinned)
    }
}
