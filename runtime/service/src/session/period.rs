//! `adapt.reset`: back to the factory model after every so many frames, as in RDumb (Press et al.).

use acclimate_adapt::{Generation, Job, Payload};

use super::{
    Inhibit,
    journal::{Entry, Event},
    team::Team,
    warden::Warden,
};
use crate::Error;

pub struct Period {
    /// 0 is for ever.
    frames: u64,
    /// The frames since the last reset, over all runs.
    pub age: u64,
    /// The number of the first of them in this run. In real time, what was learnt before it may still be on its way.
    pub began: u64,
    factory: Generation,
}

impl Period {
    pub fn new(job: &Job, factory: Generation) -> Self {
        Self { frames: job.settings.as_ref().map_or(0, |settings| settings.reset), age: 0, began: 0, factory }
    }

    /// Adds the count to a whole learner's checkpoint.
    pub fn record(&self, whole: Vec<u8>) -> Result<Vec<u8>, Error> {
        if self.frames == 0 { Ok(whole) } else { Ok(Payload::open(&whole)?.with_since_reset(self.age)?) }
    }
}

impl Warden {
    /// Counts the frame that was served last, and resets if it ended a period.
    pub fn count_period(&mut self, team: &mut Team, frame: u64) -> Result<(), Error> {
        if self.period.frames == 0 || !self.is_learning() || self.inhibit != Inhibit::None {
            return Ok(());
        }
        self.period.age = self.period.age.saturating_add(1);
        if self.period.age >= self.period.frames {
            (self.period.age, self.period.began, self.reset_at) = (0, frame + 1, self.updates);
            self.lineage.start_over(self.period.factory.clone());
            self.put_back(team)?;
            let cause = Some(format!("adapt.reset is {}", self.period.frames));
            self.journal.record(Entry { cause, ..Entry::new(Event::Reset, 0) });
            team.start_over(&self.period.factory, frame + 1)?;
        }
        Ok(())
    }
}
