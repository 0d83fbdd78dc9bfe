//! What a scenario expects, as its file says it.

use std::{
    fs::File,
    io::{BufReader, Read},
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use toml::Table;

use super::{
    Scenario,
    fault::Kind,
    file::{find_name, strictly},
};
use crate::{Method, site::parsed};

/// As a leg or a class: each of them by itself.
pub const EACH: &str = "*";
const MOST_BASELINE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Miou,
    /// A classifier's.
    Error,
    Gain,
    P99,
    RecoveryFrames,
    RecoveryMs,
    Count(Counted),
}

/// In the order of [`Counts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    Dropped,
    Unfit,
    Updates,
    LostUpdates,
    Rollbacks,
    Restarts,
}

pub type Counts = [u64; 6];

/// What follows `min_` or `max_`, and what people are told.
const MEASURES: [(Measure, &str, &str); 12] = [
    (Measure::Miou, "miou", "mIoU"),
    (Measure::Error, "error", "error rate"),
    (Measure::Gain, "gain", "gain over frozen"),
    (Measure::P99, "p99_ms", "p99 latency in ms"),
    (Measure::RecoveryFrames, "recovery_frames", "recovery in frames"),
    (Measure::RecoveryMs, "recovery_ms", "recovery in ms"),
    (Measure::Count(Counted::Dropped), "dropped", "dropped frames"),
    (Measure::Count(Counted::Unfit), "unfit", "unfit frames"),
    (Measure::Count(Counted::Updates), "updates", "updates"),
    (Measure::Count(Counted::LostUpdates), "lost_updates", "updates lost to kills"),
    (Measure::Count(Counted::Rollbacks), "rollbacks", "rollbacks"),
    (Measure::Count(Counted::Restarts), "restarts", "restarts of the learner"),
];

#[derive(Clone)]
pub enum Bound {
    Least(f64),
    Most(f64),
    /// Each leg within so many points of an earlier report's.
    Near(f64, PathBuf, Arc<Baseline>),
}

#[derive(Clone)]
pub struct Expectation {
    pub measure: Measure,
    pub bound: Bound,
    pub part: Option<usize>,
    pub round: Option<u32>,
    pub class: Option<String>,
    pub run: Option<String>,
    pub fault: Option<Kind>,
}

/// What is read of a JSON report, of one run or of several.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Baseline {
    name: Option<String>,
    pub classes: Vec<String>,
    pub legs: Vec<BaselineLeg>,
    runs: Vec<Baseline>,
}

#[derive(Deserialize)]
pub struct BaselineLeg {
    pub round: u32,
    pub leg: String,
    pub miou: Option<f64>,
    pub class_iou: Vec<Option<f64>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExpectTable {
    leg: Option<String>,
    round: Option<NonZeroU32>,
    class: Option<String>,
    run: Option<String>,
    #[serde(deserialize_with = "parsed")]
    fault: Option<Kind>,
    baseline: Option<PathBuf>,
    tolerance: Option<f64>,
}

impl Measure {
    pub fn words(self) -> &'static str {
        MEASURES.iter().find(|(measure, ..)| *measure == self).map_or("", |(.., words)| words)
    }

    pub fn is_accuracy(self) -> bool {
        matches!(self, Self::Miou | Self::Error | Self::Gain)
    }

    pub fn is_recovery(self) -> bool {
        matches!(self, Self::RecoveryFrames | Self::RecoveryMs)
    }
}

impl Expectation {
    /// One for each bound in the table, and for each leg that it stands for.
    pub fn read(table: &Table, scenario: &Scenario, folder: &Path) -> Result<Vec<Self>, String> {
        let keys = MEASURES.map(|(_, key, _)| [format!("min_{key}"), format!("max_{key}")]);
        let known: Vec<&str> = keys.iter().flatten().map(String::as_str).collect();
        let ExpectTable { leg, round, class, run, fault, baseline, tolerance } = strictly(table, &known)?;

        let mut bounds = Vec::new();
        for ((measure, ..), keys) in MEASURES.iter().zip(&keys) {
            for (key, bound) in keys.iter().zip([Bound::Least, Bound::Most]) {
                let Some(value) = table.get(key) else { continue };
                let number = value.clone().try_into().ok().filter(|number: &f64| number.is_finite());
                bounds.push((*measure, bound(number.ok_or(format!("{key} must be a number"))?)));
            }
        }
        match (baseline.map(|file| folder.join(file)), tolerance) {
            (Some(_), Some(tolerance)) if !(0.0..=100.0).contains(&tolerance) => {
                return Err("tolerance must be from 0 to 100 points".into());
            }
            (Some(file), _) => {
                let baseline = Baseline::read(&file).map_err(|problem| format!("{}: {problem}", file.display()))?;
                bounds.push((Measure::Miou, Bound::Near(tolerance.unwrap_or(0.5), file, baseline.into())));
            }
            (None, Some(_)) => return Err("tolerance needs a baseline".into()),
            (None, None) if bounds.is_empty() => return Err("it expects nothing; add a key such as min_miou".into()),
            (None, None) => {}
        }

        let measures = || bounds.iter().map(|&(measure, _)| measure);
        let round = round.map(u32::from);
        let runs = scenario.runs.iter().flat_map(|run| run.name.as_deref());
        let runs: Vec<&str> = runs.chain(Method::ALL.map(Method::name)).collect();
        let mistakes = [
            (class.is_some() && !measures().all(Measure::is_accuracy), "only accuracy has a class"),
            (class.is_some() && measures().any(|measure| measure == Measure::Error), "an error rate has no class"),
            (fault.is_some() && !measures().all(Measure::is_recovery), "only recovery has a fault"),
            (
                measures().any(Measure::is_recovery)
                    && !scenario.faults.iter().any(|own| fault.is_none_or(|kind| kind == own.kind)),
                "the scenario has no such fault to recover from",
            ),
            (round > Some(scenario.rounds), "the scenario has no such round"),
            (run.as_ref().is_some_and(|run| find_name(run, &runs).is_none()), "`run` names no run and no method"),
        ];
        mistakes.iter().find(|(is_made, _)| *is_made).map_or(Ok(()), |(_, mistake)| Err(*mistake))?;

        let parts: Vec<Option<usize>> = match leg.as_deref() {
            None => vec![None],
            Some(EACH) => (0..scenario.parts.len()).map(Some).collect(),
            Some(name) => vec![Some(scenario.part_named(name)?)],
        };
        let is_labelled = |part: Option<usize>| {
            scenario
                .parts
                .iter()
                .enumerate()
                .any(|(at, own)| part.is_none_or(|part| part == at) && own.leg.is_labelled())
        };
        let mut all = Vec::new();
        for (measure, bound) in bounds {
            let parts = parts.iter().filter(|&&part| !measure.is_accuracy() || is_labelled(part));
            let (class, run, before) = (class.clone(), run.clone(), all.len());
            let expectation = Self { measure, bound, part: None, round, class, run, fault };
            all.extend(parts.map(|&part| Self { part, ..expectation.clone() }));
            if all.len() == before {
                return Err(format!("{} needs labels, and there are none", measure.words()));
            }
        }
        Ok(all)
    }

    pub fn needs_frozen(&self) -> bool {
        self.measure == Measure::Gain
    }

    pub fn baseline(&self) -> Option<&Path> {
        if let Bound::Near(_, file, _) = &self.bound { Some(file) } else { None }
    }

    /// Whether it is about this leg of this round.
    pub fn covers(&self, round: u32, part: usize) -> bool {
        self.round.is_none_or(|own| own == round) && self.part.is_none_or(|own| own == part)
    }
}

impl Baseline {
    fn read(path: &Path) -> Result<Self, String> {
        let file = File::open(path).map_err(|error| error.to_string())?;
        let baseline: Self = serde_json::from_reader(BufReader::new(file.take(MOST_BASELINE_BYTES)))
            .map_err(|error| format!("not a JSON report of `replay` ({error})"))?;
        let has_legs = !baseline.legs.is_empty() || !baseline.runs.is_empty();
        has_legs.then_some(baseline).ok_or("it has no legs; give a JSON report of `replay`".into())
    }

    /// Of a comparison, the run of this name.
    pub fn of(&self, run: &str) -> Option<&Self> {
        if self.runs.is_empty() { Some(self) } else { self.runs.iter().find(|own| own.name.as_deref() == Some(run)) }
    }
}
