//! Resumes a learner from its ring, and saves it there when it is due.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use acclimate_adapt::Lockstep;
use acclimate_store::Ring;

use crate::{Error, config::StateSettings};

pub struct Checkpoints {
    ring: Ring,
    interval: Duration,
    /// The generation that the ring holds, and since when.
    saved: (u64, Instant),
}

impl Checkpoints {
    /// Restores `lockstep` from the newest intact slot, if there is one. Changes no slot.
    pub fn resume(folder: &Path, settings: StateSettings, lockstep: &mut Lockstep) -> Result<Self, Error> {
        let mut ring = Ring::open(folder, settings.slots)?;
        let latest = ring.latest()?;
        if let Some(checkpoint) = &latest {
            lockstep.restore(&checkpoint.payload).map_err(|error| match error {
                acclimate_adapt::Error::State(problem) => Error::bad_input(folder, format!("cannot resume: {problem}")),
                other => other.into(),
            })?;
        }
        let saved = (latest.map_or(0, |checkpoint| checkpoint.generation), Instant::now());
        Ok(Self { ring, interval: Duration::from_secs(settings.interval.into()), saved })
    }

    pub fn generation(&self) -> u64 {
        self.saved.0
    }

    pub fn is_due(&self) -> bool {
        self.saved.1.elapsed() >= self.interval
    }

    /// Writes nothing if nothing was learnt since the last save.
    pub fn save(&mut self, generation: u64, lockstep: &Lockstep) -> Result<(), Error> {
        if generation != self.saved.0
            && let Some(payload) = lockstep.save()?
        {
            self.ring.save(generation, &payload)?;
            self.saved = (generation, Instant::now());
        }
        Ok(())
    }
}
