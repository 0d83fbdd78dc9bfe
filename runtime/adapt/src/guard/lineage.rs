//! The generations that are kept in memory, and the count of failures.
//!
//! There are three: the one that is served, the oldest that is on probation, and the last good one. When the one on
//! probation has lasted its term it is good, and the one that is then served takes its place.

use std::sync::Arc;

use acclimate_graph::EngineError;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Rules, Screen};
use crate::{Error, Factory, Generation, Job, Notes, Payload};

const RECORD: &str = "guard/record";
const SETBACKS: &str = "guard/setbacks";
const SERVED: &str = "guard/served";
const TRIAL: &str = "guard/trial";
const GOOD: &str = "guard/good";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Setback {
    /// The weights failed a check.
    Rollback,
    /// The learner crashed or hung, which says nothing against the weights.
    Restart,
}

/// The recent ones, each with the fit frames since.
type Setbacks = Vec<(Setback, u64)>;

/// A generation whose weights may be on the device alone.
#[derive(Clone)]
pub struct Served {
    pub number: u64,
    pub notes: Notes,
    pub weights: Option<Arc<Vec<f32>>>,
}

impl From<Generation> for Served {
    fn from(Generation { number, weights, notes }: Generation) -> Self {
        Self { number, notes, weights: Some(weights) }
    }
}

/// What must outlast a power cut. Without the setbacks, a vehicle that fails twice on every trip would never latch.
#[derive(Clone)]
pub struct Keepsake {
    pub generation: Generation,
    pub is_good: bool,
    /// `None` with no guard.
    setbacks: Option<Setbacks>,
}

impl From<Generation> for Keepsake {
    fn from(generation: Generation) -> Self {
        Self { generation, is_good: false, setbacks: None }
    }
}

impl Keepsake {
    pub fn save(&self, job: &Job) -> Result<Vec<u8>, Error> {
        let payload = self.generation.save(job)?;
        match &self.setbacks {
            Some(setbacks) => Payload::open(&payload)?.attach(&[(SETBACKS, json(setbacks))]),
            None => Ok(payload),
        }
    }
}

/// Reads the served weights from the device.
type Fetch<'a> = &'a dyn Fn() -> Result<Vec<f32>, EngineError>;

pub struct Lineage {
    rules: Rules,
    pub screen: Screen,
    served: Served,
    trial: Option<Generation>,
    good: Generation,
    counts: Counts,
    setbacks: Setbacks,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Counts {
    /// The frames that adapted weights have served since the trial began.
    lasted: u64,
    /// The fit frames for which learning still rests.
    resting: u64,
    /// Whether the served weights came from a run with no guard. They never become good.
    unexamined: bool,
}

/// What a whole learner's checkpoint holds of a lineage, besides weights and setbacks.
#[derive(Serialize, Deserialize)]
struct Record {
    served: u64,
    trial: Option<u64>,
    good: u64,
    last_frame: u64,
    #[serde(flatten)]
    counts: Counts,
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}

fn attached<T: DeserializeOwned>(payload: &Payload<'_>, name: &str) -> Result<Option<T>, Error> {
    let read = payload.attachment(name).map(serde_json::from_slice).transpose();
    read.map_err(|error| Error::State(format!("its {name} is unreadable ({error})")))
}

impl Lineage {
    pub fn new(rules: &Rules, good: Generation) -> Self {
        let (served, screen) = (good.clone().into(), Screen::default());
        Self {
            rules: rules.clone(),
            screen,
            served,
            trial: None,
            good,
            counts: Counts::default(),
            setbacks: Vec::new(),
        }
    }

    /// Goes on from the checkpoint of generation `number`. `self` is a new one, with the pinned generation as its good.
    ///
    /// Weights that no guard has seen are the learner's next candidate. Until then they go on serving, as they did, if
    /// they are near the factory's and there are no canaries to wait for.
    pub fn resume(
        &mut self,
        job: &Job,
        factory: &Factory,
        number: u64,
        is_good: bool,
        payload: &Payload<'_>,
    ) -> Result<(), Error> {
        payload.check(job)?;
        let setbacks = attached(payload, SETBACKS)?.unwrap_or_default();
        let Some(record) = attached::<Record>(payload, RECORD)?.filter(|_| self.rules.enabled) else {
            let teacher = Generation::read(job, factory, number, payload)?;
            if is_good || !self.rules.enabled {
                *self = Self { setbacks, ..Self::new(&self.rules, teacher) };
            } else if Self::is_guarded(payload) {
                (self.served, self.setbacks) = (teacher.into(), setbacks);
            } else if !job.has_canaries() && factory.distance_to(&teacher.weights) <= self.rules.distance {
                (self.served, self.counts.unexamined) = (teacher.into(), true);
            }
            return Ok(());
        };
        let read = |name: &str, number: u64| {
            payload
                .attachment(name)
                .map(|bytes| Generation::read(job, factory, number, &Payload::open(bytes)?))
                .transpose()
        };
        let good = read(GOOD, record.good)?.unwrap_or_else(|| Generation::factory(job, factory, payload.seed()));
        let trial = record.trial.map(|number| read(TRIAL, number)).transpose()?.flatten();
        let served = read(SERVED, record.served)?.or_else(|| trial.clone()).unwrap_or_else(|| good.clone()).into();
        let screen = Screen { last: record.last_frame };
        *self = Self { screen, served, trial, counts: record.counts, setbacks, ..Self::new(&self.rules, good) };
        Ok(())
    }

    /// Adds itself to a whole learner's checkpoint. Each generation is stored once, and the factory's not at all.
    pub fn save(&self, job: &Job, learner: &[u8], fetch: Fetch<'_>) -> Result<Vec<u8>, Error> {
        let (served, trial, good) =
            (self.served.number, self.trial.as_ref().map(|trial| trial.number), self.good.number);
        let record = Record { served, trial, good, last_frame: self.screen.last, counts: self.counts };
        let newest = (served != trial.unwrap_or(good)).then(|| self.served_generation(fetch)).transpose()?;
        let mut parts = vec![(RECORD, json(&record)), (SETBACKS, json(&self.setbacks))];
        for (name, generation) in
            [(SERVED, newest.as_ref()), (TRIAL, self.trial.as_ref()), (GOOD, Some(&self.good).filter(|_| good > 0))]
        {
            parts.extend(generation.map(|generation| generation.save(job)).transpose()?.map(|bytes| (name, bytes)));
        }
        Payload::open(learner)?.attach(&parts)
    }

    /// Whether `payload` holds a lineage.
    pub fn is_in(payload: &Payload<'_>) -> bool {
        payload.attachment(RECORD).is_some()
    }

    /// Whether a guard saved `payload`.
    pub fn is_guarded(payload: &Payload<'_>) -> bool {
        payload.attachment(SETBACKS).is_some()
    }

    pub fn served(&self) -> &Served {
        &self.served
    }

    pub fn good(&self) -> &Generation {
        &self.good
    }

    /// Of the last good generation.
    pub fn keepsake(&self) -> Keepsake {
        Keepsake {
            generation: self.good.clone(),
            is_good: self.rules.enabled,
            setbacks: self.rules.enabled.then(|| self.setbacks.clone()),
        }
    }

    /// The generation that a save at an interval holds. Until one is good, one on probation is better than none.
    pub fn number_to_keep(&self) -> u64 {
        if self.good.number > 0 || self.counts.unexamined { self.good.number } else { self.served.number }
    }

    pub fn to_keep(&self, fetch: Fetch<'_>) -> Result<Keepsake, EngineError> {
        if self.number_to_keep() == self.good.number {
            return Ok(self.keepsake());
        }
        Ok(Keepsake { generation: self.served_generation(fetch)?, is_good: false, ..self.keepsake() })
    }

    pub fn is_on_probation(&self) -> bool {
        self.served.number != self.good.number
    }

    fn served_generation(&self, fetch: Fetch<'_>) -> Result<Generation, EngineError> {
        let Served { number, notes, weights } = self.served.clone();
        Ok(Generation { number, notes, weights: weights.map_or_else(|| fetch().map(Arc::new), Ok)? })
    }

    /// `served` has passed its checks. With no guard there is no probation, where its weights are at hand.
    pub fn promote(&mut self, served: Served) {
        if let Some(weights) = served.weights.clone().filter(|_| !self.rules.enabled) {
            self.good = Generation { number: served.number, weights, notes: served.notes.clone() };
        }
        (self.served, self.counts.unexamined) = (served, false);
    }

    /// Counts a fit frame that was served with no failure, by `adapted` weights or by the factory's. Returns whether
    /// that made a generation good.
    pub fn frame_passed(&mut self, adapted: bool, fetch: Fetch<'_>) -> Result<bool, EngineError> {
        self.counts.resting = self.counts.resting.saturating_sub(1);
        self.setbacks.iter_mut().for_each(|(_, age)| *age = age.saturating_add(1));
        self.setbacks.retain(|&(_, age)| age <= self.rules.window);
        if self.trial.is_none() && self.is_on_probation() && !self.counts.unexamined {
            // It was promoted after this frame was served, or at best just before.
            (self.trial, self.counts.lasted) = (Some(self.served_generation(fetch)?), 0);
            return Ok(false);
        }
        self.counts.lasted = self.counts.lasted.saturating_add(adapted.into());
        let passed = self.trial.take_if(|_| self.counts.lasted >= self.rules.probation);
        Ok(passed.map(|trial| self.good = trial).is_some())
    }

    /// Has learning rest until the scene has changed, so that one hard scene is one rollback.
    pub fn rest(&mut self) {
        self.counts.resting = self.rules.probation;
    }

    pub fn is_resting(&self) -> bool {
        self.counts.resting > 0
    }

    pub fn return_to_good(&mut self) {
        (self.served, self.trial, self.counts.unexamined) = (self.good.clone().into(), None, false);
    }

    /// Makes `first` the only generation. The count of failures goes on.
    pub fn start_over(&mut self, first: Generation) {
        self.good = first;
        self.return_to_good();
    }

    /// Returns to the last good generation. Says why adapting must end, if this was one failure too many.
    pub fn roll_back(&mut self, setback: Setback) -> Option<String> {
        self.return_to_good();
        self.setbacks.push((setback, 0));
        let count = self.setbacks.iter().filter(|(kind, _)| *kind == setback).count();
        let (most, kind) = match setback {
            Setback::Rollback => (self.rules.rollbacks, "rollbacks"),
            Setback::Restart => (self.rules.restarts, "restarts of the learner"),
        };
        // Whoever lifts the latch starts with a clean slate.
        (count >= most).then(|| {
            self.setbacks.clear();
            format!("{count} {kind} within {} frames", self.rules.window)
        })
    }
}
