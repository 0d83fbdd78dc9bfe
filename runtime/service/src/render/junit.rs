//! The report for CI: a suite for each run, with a case for each expectation, or else for each leg or the whole.

use maud::{Markup, PreEscaped, html};

use super::Dossier;
use crate::{Judged, LegReport, Report};

struct Case<'a> {
    name: String,
    failure: Option<&'a Judged>,
    output: String,
}

pub fn render(&Dossier { title, runs, .. }: &Dossier<'_>) -> Markup {
    let suites: Vec<_> = runs.iter().map(|run| (run, cases(run))).collect();
    let tests: usize = suites.iter().map(|(_, cases)| cases.len()).sum();
    let (failures, seconds) = (runs.iter().flat_map(Report::failures).count(), runs.iter().map(|run| run.seconds));
    html! {
        (PreEscaped(r#"<?xml version="1.0" encoding="UTF-8"?>"#))
        testsuites name=(title) tests=(tests) failures=(failures) errors="0" time=(format!("{:.2}", seconds.sum::<f64>())) {
            @for (run, cases) in &suites { (suite(&format!("{title}: {}", run.name()), run, cases)) }
        }
    }
}

fn suite(name: &str, run: &Report, cases: &[Case<'_>]) -> Markup {
    html! {
        testsuite name=(name) tests=(cases.len()) failures=(run.failures().count()) errors="0" time=(run.seconds) {
            properties { @for (key, value) in figures(run) { property name=(key) value=(value) {} } }
            @for case in cases {
                testcase name=(case.name) classname=(name) {
                    @if let Some(judged) = case.failure {
                        failure type="expectation" message=(judged.message) { (case.output) }
                    } @else {
                        system-out { (case.output) }
                    }
                }
            }
        }
    }
}

fn cases(run: &Report) -> Vec<Case<'_>> {
    match (&run.expectations[..], &run.legs[..]) {
        ([], []) => vec![Case { name: "run".into(), failure: None, output: lines(figures(run)) }],
        ([], legs) => legs.iter().map(of_leg).collect(),
        (expectations, _) => expectations.iter().map(of_expectation).collect(),
    }
}

fn of_leg(leg: &LegReport) -> Case<'_> {
    let figures = [
        ("frames", Some(leg.frames as f64)),
        ("miou", leg.miou),
        ("frozen_miou", leg.frozen_miou),
        ("error", leg.errors.error),
    ];
    Case { name: format!("round {}: {}", leg.round, leg.leg), failure: None, output: lines(known(figures)) }
}

fn of_expectation(judged: &Judged) -> Case<'_> {
    let frame = judged.frame.map(|frame| ("frame", frame.to_string()));
    let values = [("expected", judged.expected.clone()), ("found", judged.found.clone())];
    let output = lines(values.into_iter().chain(frame));
    Case { name: judged.name.clone(), failure: (!judged.passed).then_some(judged), output }
}

/// Under their names in the JSON.
fn figures(run: &Report) -> impl Iterator<Item = (&'static str, String)> {
    let texts = [("method", run.method), ("engine", &run.engine), ("size", &run.size), ("pace", run.pace)];
    let counts = [("frames", run.frames), ("dropped", run.dropped), ("rollbacks", run.rollbacks)];
    let scores = [
        ("miou", run.miou),
        ("frozen_miou", run.frozen_miou),
        ("error", run.errors.error),
        ("latency_ms.p99", Some(run.latency_ms.p99)),
    ];
    let troubles =
        [("interrupted", run.interrupted.then(|| "true".into())), ("guard.latched", run.guard.latched.clone())];
    let texts = texts.map(|(key, text)| (key, text.to_string())).into_iter();
    texts.chain(counts.map(|(key, count)| (key, count.to_string()))).chain(known(scores)).chain(known(troubles))
}

fn known<const N: usize>(figures: [(&str, Option<impl ToString>); N]) -> impl Iterator<Item = (&str, String)> {
    figures.into_iter().filter_map(|(key, value)| Some((key, value?.to_string())))
}

fn lines(figures: impl Iterator<Item = (&'static str, String)>) -> String {
    figures.map(|(key, value)| format!("{key}: {value}\n")).collect()
}
