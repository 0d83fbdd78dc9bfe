//! The report for programs.

use serde::Serialize;

use super::Dossier;
use crate::{Report, report::Latency};

#[derive(Serialize)]
#[serde(untagged)]
enum Whole<'a> {
    One(&'a Report),
    Cameras { cameras: &'a [Report] },
    Compared { title: &'a str, comparison: Vec<Row<'a>>, runs: &'a [Report] },
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    /// `None` with no expectations.
    passed: Option<bool>,
    miou: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<f64>,
    gain: Option<f64>,
    frames: u64,
    dropped: u64,
    latency_ms: Latency,
    rollbacks: u64,
}

impl<'a> Row<'a> {
    fn of(run: &'a Report) -> Self {
        let &Report { miou, frames, dropped, latency_ms, rollbacks, .. } = run;
        let passed = (!run.expectations.is_empty()).then(|| run.failures().next().is_none());
        Self {
            name: run.name(),
            passed,
            miou,
            error: run.errors.error,
            gain: run.gain(),
            frames,
            dropped,
            latency_ms,
            rollbacks,
        }
    }
}

pub fn render(&Dossier { title, runs, are_cameras }: &Dossier<'_>) -> String {
    let whole = match runs {
        cameras if are_cameras => Whole::Cameras { cameras },
        [run] => Whole::One(run),
        runs => Whole::Compared { title, comparison: runs.iter().map(Row::of).collect(), runs },
    };
    serde_json::to_string_pretty(&whole).expect("a report is plain data")
}
