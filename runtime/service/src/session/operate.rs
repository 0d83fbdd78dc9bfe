//! What an operator can have a running session do.

use std::{fmt, sync::mpsc::Sender};

use acclimate_adapt::{Generation, Lineage, Setback};
use serde::{Deserialize, Serialize};

use super::{
    Session,
    journal::{Entry, Event},
};
use crate::Error;

const CAUSE: &str = "an operator asked for it";

/// How much of adapting is held back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Inhibit {
    /// Nothing.
    #[default]
    None,
    /// No weight changes. What has been learnt goes on serving, and alignment goes on following the scene.
    Paused,
    /// The factory model serves as it is, and nothing changes.
    Frozen,
}

impl fmt::Display for Inhibit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What an operator has had done.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Pause,
    Freeze,
    Resume,
    Rollback,
    Reset,
}

impl Session {
    pub fn operate(&mut self, operation: Operation) -> Result<(), Error> {
        match operation {
            Operation::Pause => self.inhibit(Inhibit::Paused),
            Operation::Freeze => self.inhibit(Inhibit::Frozen),
            Operation::Resume => self.inhibit(Inhibit::None),
            Operation::Rollback => self.roll_back(),
            Operation::Reset => self.reset(),
        }
    }

    /// From the next frame on.
    pub fn inhibit(&mut self, inhibit: Inhibit) -> Result<(), Error> {
        let Some(warden) = self.warden.as_mut().filter(|warden| warden.inhibit != inhibit) else { return Ok(()) };
        if inhibit == Inhibit::Frozen {
            self.rig.team.add_plain(&self.rig.factory)?;
        }
        warden.inhibit = inhibit;
        let (event, operation) = match inhibit {
            Inhibit::None => (Event::Resume, Operation::Resume),
            Inhibit::Paused => (Event::Pause, Operation::Pause),
            Inhibit::Frozen => (Event::Freeze, Operation::Freeze),
        };
        self.commands.push(operation);
        warden.journal.record(Entry::new(event, warden.lineage.served().number));
        Ok(())
    }

    /// Returns to the last good generation. It is no failure, so it does not count toward the latch.
    pub fn roll_back(&mut self) -> Result<(), Error> {
        let warden = self.warden.as_mut().ok_or_else(unlearning)?;
        if warden.latch.is_some() {
            return Err(Error::BadInput("it is latched to the factory model; use reset".into()));
        }
        if !warden.rules.enabled {
            return Err(Error::BadInput("with no guard, no generation is known to be good; use reset".into()));
        }
        self.commands.push(Operation::Rollback);
        let from = warden.lineage.served().number;
        warden.lineage.return_to_good();
        let good = warden.put_back(&mut self.rig.team)?;
        warden.journal.setback(Setback::Rollback, from, &good, CAUSE, None);
        self.rig.team.restart(&good.generation)
    }

    /// Starts again from the factory model, lifts any latch, and sets what was saved aside.
    pub fn reset(&mut self) -> Result<(), Error> {
        let warden = self.warden.as_mut().ok_or_else(unlearning)?;
        self.commands.push(Operation::Reset);
        (warden.reset_at, warden.period.age) = (warden.updates, 0);
        let first = Generation::factory(self.rig.team.server.job(), &self.rig.factory, self.seed);
        (warden.lineage, warden.latch, warden.failure) = (Lineage::new(&warden.rules, first), None, None);
        let good = warden.put_back(&mut self.rig.team)?;
        warden.journal.record(Entry { cause: Some(CAUSE.into()), ..Entry::new(Event::Reset, 0) });
        warden.journal.keeper.iter_mut().for_each(|keeper| keeper.reset(warden.updates));
        self.rig.team.restart(&good.generation)
    }

    /// Tells `waiter` once what has been done so far is in the state folder, if there is one.
    pub fn confirm(&self, waiter: Sender<Result<(), Error>>) {
        match self.warden.as_ref().and_then(|warden| warden.journal.keeper.as_ref()) {
            Some(keeper) => keeper.flush(waiter),
            None => drop(waiter.send(Ok(()))),
        }
    }

    /// What has ended learning for good, unless that is a latch.
    pub fn failure(&self) -> Option<String> {
        Some(format!("learning has stopped: {}", self.warden.as_ref()?.failure.as_ref()?))
    }
}

fn unlearning() -> Error {
    Error::BadInput("it runs a method that does not learn, and so has no state open".into())
}
