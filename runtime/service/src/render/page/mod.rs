//! The report for people: one file with no script, and nothing to fetch.

mod charts;
mod pictures;
mod plot;
mod tables;

use std::fmt::Display;

use acclimate_pipelines::Palette;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::charts::Road;
use super::Dossier;
use crate::{Chronicle, Report};

/// Even if some text got past the escaping, it could neither run nor fetch anything.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";
/// Of the runs, in turn. They stay apart for the colour-blind.
const COLOURS: [&str; 8] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f42c1", "#7a5230"];
const FROZEN: &str = "#7d8794";

pub fn render(dossier: &Dossier<'_>) -> Markup {
    let (&Dossier { title, runs, .. }, road) = (dossier, Road::of(dossier.runs));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) " · acclimate" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    p { "acclimate " (env!("CARGO_PKG_VERSION")) " report" }
                    h1 { (title) }
                    @if let [run] = runs { (setup(run)) }
                }
                (verdict(runs))
                @if let [run] = runs { (tiles(run)) } @else { (tables::comparison(dossier)) }
                (charts::accuracy(runs, &road).unwrap_or_default())
                (tables::faults(runs).unwrap_or_default())
                div.pair { (tables::legs(runs).unwrap_or_default()) (tables::classes(runs).unwrap_or_default()) }
                (charts::latency(runs).unwrap_or_default())
                @for (index, run) in runs.iter().enumerate() {
                    article id={ "run-" (index) } {
                        @if runs.len() > 1 { header { h2 { (key(colour(index), run.name())) } (setup(run)) } }
                        @if let Some(chronicle) = &run.chronicle { (details(run, chronicle, &road)) }
                    }
                }
            }
        }
    }
}

fn details(run: &Report, chronicle: &Chronicle, road: &Road<'_>) -> Markup {
    let palette = Palette::for_classes(&run.classes);
    html! {
        (charts::gate(run, chronicle, road).unwrap_or_default())
        (charts::thresholds(run, chronicle, &palette, road).unwrap_or_default())
        (tables::classes_by_leg(run).unwrap_or_default())
        (tables::guard(run, chronicle))
        (pictures::worst(run, chronicle, &palette, road).unwrap_or_default())
    }
}

fn setup(run: &Report) -> Markup {
    html! {
        p {
            (run.method) " at " (run.size) " on " (run.engine) " · " (run.pace)
            @if let Some(rate) = run.rate { " at " (rate) }
            " · " (run.frames) " frames in " (format!("{:.1}", run.seconds)) " s"
            " · generation " (run.generation.start) " to " (run.generation.end)
            @if let Some(camera) = &run.camera { " · from " (camera.source) }
            @if let Some(remote) = &run.remote { " · on the box at " (remote.address) ", timed end to end" }
        }
    }
}

fn verdict(runs: &[Report]) -> Markup {
    let count: usize = runs.iter().map(|run| run.expectations.len()).sum();
    let (class, word, reason) = match runs.iter().flat_map(Report::failures).count() {
        _ if count == 0 => ("open", "Not judged", "No expectations were set.".into()),
        0 => ("passed", "Passed", format!("Expectations that held: {count} of {count}.")),
        failed => ("failed", "Failed", format!("Expectations that failed: {failed} of {count}.")),
    };
    html! {
        section #verdict .(class) {
            p.ruling { strong { (word) } (reason) }
            @for run in runs {
                @for caveat in caveats(run) { p.caveat { b { (run.name()) } " " (caveat) } }
            }
            @if count > 0 { (tables::expectations(runs)) }
        }
    }
}

/// What changes the meaning of a run's figures.
fn caveats(run: &Report) -> impl Iterator<Item = String> {
    let shadow = run.shadow_miou.map(|miou| format!(" The adapted masks would have scored {miou:.2} mIoU."));
    [
        (run.interrupted && run.camera.is_none()).then(|| "was stopped before its end.".into()),
        run.fallback.map(|_| "learnt less than was asked, as memory was short.".into()),
        run.guard.latched.as_ref().map(|reason| format!("is latched to the factory model, after {reason}.")),
        run.guard
            .shadow
            .then(|| format!("ran in shadow mode: the factory model served.{}", shadow.unwrap_or_default())),
    ]
    .into_iter()
    .flatten()
}

fn tiles(run: &Report) -> Markup {
    let tile = |name: &str, value: Markup, more: String| html! { div { dt { (name) } dd { (value) } dd { (more) } } };
    let (updates, guard, latency) = (run.updates, &run.guard, run.latency_ms);
    html! {
        dl #figures {
            @if let Some(accuracy) = run.pixel_accuracy {
                (tile("mIoU", score(run.miou), format!("{accuracy:.2}% of pixels right")))
            }
            @if let Some(frozen) = run.frozen_miou {
                (tile("Gain over frozen", gain(run.gain()), format!("frozen scores {frozen:.2}")))
            }
            (tile("Latency, p99", html! { (format!("{:.1} ms", latency.p99)) }, format!("median {:.1} ms", latency.p50)))
            (tile("Frames served", html! { (run.frames) }, format!("{} dropped, {} late", run.dropped, run.late)))
            (tile("Updates", html! { (updates.full + updates.adapter) }, format!("{} full, {} adapter", updates.full, updates.adapter)))
            (tile("Rollbacks", html! { (run.rollbacks) }, format!("{} promotions", guard.promotions)))
        }
    }
}

fn card(kind: &str, heading: &str, explanation: impl Display, content: Markup) -> Markup {
    html! { section.(kind) { h3 { (heading) } p { (explanation) } (content) } }
}

fn colour(run: usize) -> &'static str {
    COLOURS[run % COLOURS.len()]
}

fn class_colour(palette: &Palette, class: usize) -> String {
    let [red, green, blue] = palette.colours().get(class).copied().unwrap_or_default();
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn key(colour: &str, name: &str) -> Markup {
    html! { span.key { i style={ "background:" (colour) } {} (name) } }
}

fn score(value: Option<f64>) -> Markup {
    html! { @if let Some(value) = value { (format!("{value:.2}")) } @else { "–" } }
}

fn gain(points: Option<f64>) -> Markup {
    html! {
        @if let Some(points) = points.map(|points| crate::score::rounded(points) + 0.0) {
            span.up[points > 0.0].down[points < 0.0] { (format!("{points:+.2}")) }
        } @else { "–" }
    }
}
