//! The page's tables. Most have a column, or a row, for each run.

use std::collections::HashMap;

use acclimate_pipelines::Palette;
use maud::{Markup, html};

use super::{Dossier, FROZEN, card, class_colour, colour, gain, key, score};
use crate::{Chronicle, LegReport, Report, score::mean};

/// The run whose frozen model is shown beside all, unless `frozen` is itself among those compared.
pub fn baseline(runs: &[Report]) -> Option<&Report> {
    runs.iter().find(|run| run.frozen_miou.is_some()).filter(|_| runs.iter().all(|run| run.name() != "frozen"))
}

fn table(head: Markup, body: Markup) -> Markup {
    html! { div.scroll { table { thead { tr { (head) } } tbody { (body) } } } }
}

fn mark(passed: bool) -> Markup {
    html! { @if passed { span.mark.passed { "pass" } } @else { span.mark.failed { "FAIL" } } }
}

/// Failures come first.
pub fn expectations(runs: &[Report]) -> Markup {
    let mut rows: Vec<_> =
        runs.iter().flat_map(|run| run.expectations.iter().map(move |judged| (run, judged))).collect();
    rows.sort_by_key(|(_, judged)| judged.passed);
    let head = html! {
        th.text { "Result" } @if runs.len() > 1 { th.text { "Run" } } th.text { "Expectation" }
        th { "Expected" } th { "Found" } th { "Frame" }
    };
    let body = html! {
        @for (run, judged) in rows {
            tr {
                td.text { (mark(judged.passed)) }
                @if runs.len() > 1 { td.text { (run.name()) } }
                td.text { (judged.name) @if !judged.passed { small { (judged.message) } } }
                td { (judged.expected) } td { (judged.found) } td { (count(judged.frame)) }
            }
        }
    };
    table(head, body)
}

fn count(value: Option<u64>) -> String {
    value.map_or("–".into(), |value| value.to_string())
}

pub fn comparison(&Dossier { runs, are_cameras, .. }: &Dossier<'_>) -> Markup {
    let is_judged = runs.iter().any(|run| !run.expectations.is_empty());
    let is_scored = runs.iter().any(|run| run.miou.is_some());
    let head = html! {
        th.text { @if are_cameras { "Camera" } @else { "Method" } }
        @if is_judged { th { "Result" } }
        @if is_scored { th { "mIoU" } th { "Gain over frozen" } th { "Pixels right" } }
        @for name in ["Served", "Dropped", "Late", "Median ms", "p99 ms", "Updates", "Rollbacks"] { th { (name) } }
    };
    let body = html! {
        @for (index, run) in runs.iter().enumerate() {
            tr {
                td.text { a href={ "#run-" (index) } { (key(colour(index), run.name())) } }
                @if is_judged { td { (mark(run.failures().next().is_none())) } }
                @if is_scored { td { b { (score(run.miou)) } } td { (gain(run.gain())) } td { (score(run.pixel_accuracy)) } }
                td { (run.frames) } td { (run.dropped) } td { (run.late) }
                @for ms in [run.latency_ms.p50, run.latency_ms.p99] { td { (format!("{ms:.1}")) } }
                td { (run.updates.full + run.updates.adapter) } td { (run.rollbacks) }
            }
        }
    };
    card("comparison", "Side by side", "Each has its own details further down.", table(head, body))
}

pub fn faults(runs: &[Report]) -> Option<Markup> {
    runs.iter().find(|run| !run.faults.is_empty())?;
    let head = html! {
        th.text { "Fault" } @if runs.len() > 1 { th.text { "Run" } }
        th { "First frame" } th { "Last frame" } th { "Recovery, frames" } th { "Recovery, ms" }
    };
    let mut rows: Vec<_> =
        runs.iter().flat_map(|run| run.faults.iter().enumerate().map(move |fault| (fault, run))).collect();
    rows.sort_by_key(|((index, _), _)| *index);
    let body = html! {
        @for ((index, fault), run) in rows {
            tr {
                td.text { b.down { "F" (index + 1) } " " (fault.kind) }
                @if runs.len() > 1 { td.text { (run.name()) } }
                td { (fault.first) } td { (fault.last) } td { (count(fault.recovery_frames)) }
                td { (count(fault.recovery_ms.map(|ms| ms.round() as u64))) }
            }
        }
    };
    Some(card("faults", "Injected faults", "The charts mark them by these numbers.", table(head, body)))
}

/// The heads of the columns that [`scores`] fills.
fn contenders(runs: &[Report]) -> Markup {
    html! {
        @if baseline(runs).is_some() { th { (key(FROZEN, "frozen")) } }
        @for (index, run) in runs.iter().enumerate() {
            th { (key(colour(index), run.name())) }
            @if has_gain(run) { th.gain { "gain" } }
        }
    }
}

fn has_gain(run: &Report) -> bool {
    run.frozen_miou.is_some() && run.name() != "frozen"
}

/// `of` gives a run's score and its frozen model's. A gain's bar is whole at 25 points.
fn scores<'a>(runs: &'a [Report], of: impl Fn(&'a Report) -> [Option<f64>; 2]) -> Markup {
    html! {
        @if let Some(run) = baseline(runs) { td { (score(of(run)[1])) } }
        @for run in runs {
            @let [own, frozen] = of(run);
            @let points = own.zip(frozen).map(|(own, frozen)| own - frozen);
            td { b { (score(own)) } }
            @if has_gain(run) {
                @let length = points.map_or(0.0, |points| (2.0 * points).clamp(-50.0, 50.0));
                td.gain {
                    (gain(points))
                    span.track { i.down[length < 0.0] style=(format!("left:{:.1}%;width:{:.1}%", 50.0 + length.min(0.0), length.abs())) {} }
                }
            }
        }
    }
}

pub fn legs(runs: &[Report]) -> Option<Markup> {
    runs.iter().find(|run| run.miou.is_some())?;
    let all = runs.iter().flat_map(|run| run.legs.iter().map(move |leg| ((&raw const *run, leg.round, &leg.leg), leg)));
    let all: HashMap<_, &LegReport> = all.collect();
    let legs = runs.iter().rev().map(|run| &run.legs).max_by_key(|legs| legs.len())?;
    let head = html! { th.text { "Leg" } th { "Round" } th { "From" } (contenders(runs)) };
    let body = html! {
        @for leg in legs {
            @let own = |run: &Report| all.get(&(&raw const *run, leg.round, &leg.leg)).copied();
            tr {
                td.text { (leg.leg) } td { (leg.round) } td { (leg.first_frame) }
                (scores(runs, |run| own(run).map_or([None; 2], |leg| [leg.miou, leg.frozen_miou])))
            }
        }
        tr.total { td.text colspan="3" { "mean" } (scores(runs, |run| [run.miou, run.frozen_miou])) }
    };
    Some(card("legs", "Legs", "The first frame of each, and its mIoU in percent.", table(head, body)))
}

pub fn classes(runs: &[Report]) -> Option<Markup> {
    let names = &runs.iter().find(|run| run.miou.is_some())?.classes;
    let of = |run: &Report, class: usize| {
        let over_legs = |scores: fn(&LegReport) -> &[Option<f64>]| {
            mean(&run.legs.iter().filter_map(|leg| *scores(leg).get(class)?).collect::<Vec<_>>())
        };
        [over_legs(|leg| &leg.class_iou), over_legs(|leg| &leg.frozen_class_iou)]
    };
    let palette = Palette::for_classes(names);
    let body = html! {
        @for (class, name) in names.iter().enumerate() {
            @if runs.iter().any(|run| of(run, class) != [None; 2]) {
                tr { td.text { (key(&class_colour(&palette, class), name)) } (scores(runs, |run| of(run, class))) }
            }
        }
    };
    let explanation = "The IoU of each, in percent: the mean over the legs in whose labels or masks it occurs.";
    Some(card("classes", "Classes", explanation, table(html! { th.text { "Class" } (contenders(runs)) }, body)))
}

pub fn classes_by_leg(run: &Report) -> Option<Markup> {
    let legs: Vec<&LegReport> = run.legs.iter().filter(|leg| leg.miou.is_some()).collect();
    let head = html! { th.text { "Leg" } th { "Round" } @for name in &run.classes { th { (name) } } };
    let body = html! {
        @for leg in &legs {
            tr {
                td.text { (leg.leg) } td { (leg.round) }
                @for (class, &own) in leg.class_iou.iter().enumerate() {
                    @let both = own.zip(leg.frozen_class_iou.get(class).copied().flatten()).filter(|_| has_gain(run));
                    td { (score(own)) @if let Some((own, frozen)) = both { small { (gain(Some(own - frozen))) } } }
                }
            }
        }
    };
    let summary =
        html! { summary { "Each class's IoU in each leg" @if has_gain(run) { ", with its gain over frozen" } } };
    (legs.len() > 1).then(|| html! { section { details { (summary) (table(head, body)) } } })
}

pub fn guard(run: &Report, chronicle: &Chronicle) -> Markup {
    let guard = &run.guard;
    let unfit: Vec<String> = guard.unfit.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let counts = format!(
        "Promotions: {}. Rejections: {}. Rollbacks: {}. Restarts of the learner: {}. Unfit frames: {}.",
        guard.promotions,
        guard.rejections,
        guard.rollbacks,
        guard.restarts,
        if unfit.is_empty() { "0".into() } else { unfit.join(", ") },
    );
    let body = html! {
        @for event in &chronicle.events { tr { td.text { (event.frame) } td.text.wide { (event.text) } } }
        @if chronicle.more_events > 0 { tr { td {} td.text { "and " (chronicle.more_events) " more" } } }
    };
    let content =
        html! { @if !chronicle.events.is_empty() { (table(html! { th.text { "Frame" } th.text { "Event" } }, body)) } };
    card("guard", "Guard events", if guard.enabled { &counts } else { "No guard ran." }, content)
}
