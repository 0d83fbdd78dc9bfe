//! Goes on from a state folder, and decides what goes back into it.

use std::{path::Path, time::Instant};

use acclimate_adapt::{Error as AdaptError, Factory, Generation, Lineage, Payload, Verdict};
use acclimate_models::Parameter;
use acclimate_store::{Checkpoint, Ring};

use super::{
    period::Period,
    team::{Learning, Team},
    warden::Warden,
};
use crate::{
    Error,
    config::Config,
    learner::News,
    recording::Origin,
    state::{Keeper, open_for},
};

impl Warden {
    pub fn new(team: &Team, factory: &Factory, config: &Config, seed: u64) -> Self {
        let first = Generation::factory(team.server.job(), factory, seed);
        let mut warden = Self {
            rules: config.guard.clone(),
            statistics: first.notes.statistics().to_vec(),
            period: Period::new(team.server.job(), first.clone()),
            lineage: Lineage::new(&config.guard, first),
            journal: Default::default(),
            updates: 0,
            reset_at: 0,
            adapted: false,
            collapses: 0,
            latch: None,
            inhibit: Default::default(),
            failure: None,
            learnt: Vec::new(),
            grounds: Vec::new(),
            closing: false,
            strayed: None,
            origin: None,
        };
        (warden.journal.excerpt.room, warden.journal.hazards) = (config.guard.frames, config.hazards.clone());
        warden
    }

    /// Goes on from the newest checkpoint that can be used, and saves to the folder from now on. Changes no slot.
    pub fn resume(&mut self, team: &mut Team, factory: &Factory, folder: &Path, config: &Config) -> Result<(), Error> {
        let Some((mut ring, latest)) = open_for(folder, config, &factory.fingerprint())? else { return Ok(()) };
        self.take_newest(team, factory, &mut ring, latest).map_err(|refusal| refusal.of(folder))?;
        self.latch = ring.latched();
        self.origin.iter_mut().for_each(|origin| origin.latch = self.latch.clone());
        if let Some(reason) = &self.latch {
            log::warn!(
                "latched to the factory model until `acclimate state reset --state {}` or `ctl reset`, after {reason}",
                folder.display()
            );
            team.stop();
            team.add_plain(factory)?;
        }
        self.journal.keeper = Some(Keeper::start(ring, config, team.server.job(), self.updates)?);
        Ok(())
    }

    /// Starts from where a recording did.
    pub fn start_from(&mut self, team: &mut Team, factory: &Factory, origin: &Origin) -> Result<(), Error> {
        origin.pin.iter().for_each(|pin| self.take_pin(team, factory, pin));
        let refused = |refusal: Refusal| refusal.of("the recording".as_ref());
        match &origin.taken {
            Some(taken) if self.try_taking(team, factory, taken).map_err(refused)? => {}
            Some(_) => return Err(Error::BadInput("the state that the recording started from is damaged".into())),
            None if origin.pin.is_some() => team.restart(self.lineage.good())?,
            None => {}
        }
        self.latch = origin.latch.clone();
        self.latch.iter().try_for_each(|_| team.add_plain(factory))
    }

    fn take_pin(&mut self, team: &Team, factory: &Factory, pin: &Checkpoint) {
        let good = Payload::open(&pin.payload)
            .and_then(|payload| Generation::read(team.server.job(), factory, pin.generation, &payload));
        good.into_iter().for_each(|good| self.lineage = Lineage::new(&self.rules, good));
    }

    fn take_newest(
        &mut self,
        team: &mut Team,
        factory: &Factory,
        ring: &mut Ring,
        latest: Option<Checkpoint>,
    ) -> Result<(), Refusal> {
        let Some(latest) = latest else { return Ok(()) };
        // A run with no guard came after the last good generation, which its checkpoint knows nothing of.
        let is_unguarded =
            !latest.good && Payload::open(&latest.payload).is_ok_and(|payload| !Lineage::is_in(&payload));
        if self.rules.enabled
            && is_unguarded
            && let Some(pin) = ring.good().map_err(Error::from)?
        {
            self.take_pin(team, factory, &pin);
            self.origin.as_mut().into_iter().zip([pin]).for_each(|(origin, pin)| origin.pin = Some(pin));
        }
        if self.try_taking(team, factory, &latest)? {
            return Ok(());
        }
        for checkpoint in ring.checkpoints().map_err(Error::from)?.skip(1) {
            if self.try_taking(team, factory, &checkpoint.map_err(Error::from)?)? {
                return Ok(());
            }
        }
        Ok(team.restart(self.lineage.good())?)
    }

    fn try_taking(&mut self, team: &mut Team, factory: &Factory, checkpoint: &Checkpoint) -> Result<bool, Refusal> {
        let (job, Checkpoint { generation, payload: bytes, good }) = (team.server.job().clone(), checkpoint);
        let taken = Payload::open(bytes).and_then(|payload| {
            let mut lineage = Lineage::new(&self.rules, self.lineage.good().clone());
            lineage.resume(&job, factory, *generation, *good, &payload)?;
            let statistics = payload.notes(&job)?.statistics().to_vec();
            team.restore(bytes)?;
            if let Some(strayed) = &mut self.strayed {
                let others = [lineage.served().weights.as_deref(), Some(&lineage.good().weights)];
                let differs = |parameter: &Parameter| {
                    let own = &factory.weights()[parameter.range()];
                    others.iter().flatten().any(|weights| weights[parameter.range()] != *own)
                        || payload.differs(parameter, factory.weights())
                };
                *strayed = job.changing(differs);
            }
            team.put_back(lineage.served(), &statistics)?;
            (self.lineage, self.statistics, self.updates) = (lineage, statistics, *generation);
            self.period.age = payload.since_reset();
            Ok(())
        });
        match taken {
            Ok(()) => {
                self.origin.iter_mut().for_each(|origin| origin.taken = Some(checkpoint.clone()));
                Ok(true)
            }
            Err(AdaptError::State(problem)) => {
                log::warn!("the checkpoint of generation {generation} is skipped: {problem}");
                Ok(false)
            }
            Err(AdaptError::Mismatch(problem)) => Err(Refusal::Mismatch(problem)),
            Err(error) => Err(Error::from(error).into()),
        }
    }

    /// Hands the last good generation to the keeper when a save is due. With no guard, that is the newest.
    pub fn save_if_due(&mut self, team: &Team) -> Result<(), Error> {
        let Some(keeper) = &mut self.journal.keeper else { return Ok(()) };
        match &team.learning {
            Learning::InTurn(drilled, None) if keeper.wants(self.updates) => {
                let (weights, notes) = (team.served_weights()?.into(), drilled.pupil.learner.notes()?);
                keeper.offer(Generation { number: self.updates, weights, notes }.into());
            }
            _ if keeper.wants(self.lineage.number_to_keep()) => {
                keeper.offer(self.lineage.to_keep(&|| team.served_weights())?)
            }
            _ => return Ok(()),
        }
        if team.supervisor().is_none() {
            keeper.wait_if_eager();
        }
        Ok(())
    }

    /// Ends learning. Returns the whole learner, unless `wanted` is false or it is in no state to be saved. A
    /// learner that is still in an update at `until` is given up.
    fn finish(&mut self, team: &mut Team, wanted: bool, mut until: Option<Instant>) -> Result<Option<Vec<u8>>, Error> {
        self.closing = true;
        if let Learning::InTurn(drilled, _) = &team.learning {
            return match (wanted && self.is_learning()).then(|| drilled.pupil.learner.save()).transpose() {
                Err(AdaptError::Diverged) if self.rules.enabled => {
                    self.reject(team, Verdict::not_finite()).map(|()| None)
                }
                saved => Ok(saved?),
            };
        }
        team.supervisor().inspect(|supervisor| supervisor.finish());
        while let Some(news) = team.supervisor().and_then(|supervisor| supervisor.await_news(until)) {
            until = until.filter(|_| !matches!(news, News::Saving));
            if let Some(payload) = self.take_news(team, news)? {
                team.stop();
                return Ok(Some(payload));
            }
        }
        team.stop();
        Ok(None)
    }

    /// Ends learning, and saves what was learnt if `save` allows. Returns how each of the two went.
    pub fn close(&mut self, team: &mut Team, save: bool, until: Option<Instant>) -> [Result<(), Error>; 2] {
        let save = save && self.journal.keeper.is_some();
        let whole = self.finish(team, save, until).and_then(|whole| match whole.filter(|_| save) {
            Some(whole) if self.rules.enabled => {
                Ok(Some(self.lineage.save(team.server.job(), &whole, &|| team.served_weights())?))
            }
            whole => Ok(whole),
        });
        let whole = whole.and_then(|whole| whole.map(|whole| self.period.record(whole)).transpose());
        let (whole, learnt) = match whole {
            Ok(whole) => (whole, self.failure.take().map_or(Ok(()), Err)),
            Err(error) => (None, Err(error)),
        };
        // With no guard, the last weights of a learner that has failed are likely to be on their way to failing.
        let kept = whole.is_none().then(|| self.lineage.to_keep(&|| team.served_weights()).ok()).flatten();
        let good = Some(kept.unwrap_or_else(|| self.lineage.keepsake()))
            .filter(|_| save && (self.rules.enabled || (learnt.is_ok() && whole.is_none())));
        let whole = whole.map(|payload| (self.updates, payload));
        [learnt, self.journal.keeper.take().map_or(Ok(()), |keeper| keeper.close(good, whole))]
    }
}

enum Refusal {
    Mismatch(String),
    Other(Error),
}

impl Refusal {
    fn of(self, state: &Path) -> Error {
        match self {
            Self::Mismatch(problem) => Error::bad_input(state, format!("cannot resume: {problem}")),
            Self::Other(error) => error,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
