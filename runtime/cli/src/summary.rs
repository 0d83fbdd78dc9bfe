//! What each command prints when it is done.

use std::path::Path;

use acclimate_service::{Check, Error, FaultReport, Health, Judged, Paths, Report, Trained, hide_passwords};
use clap::CommandFactory;

use crate::{
    arguments::Command,
    console::{Console, cell, headings},
};

pub fn of_drive(console: &Console, report: &Report, paths: &Paths) {
    console.end_progress();
    let Report { frames, seconds, updates, latency_ms, generation, guard, method, .. } = report;
    console.mean_row(report);
    if let Some(camera) = &report.camera {
        console.print(&format!(
            "{}: {} frames came, and {} were dropped. A mask was out {:.1} ms after its frame (p99 {:.1} ms).",
            camera.name, camera.received, camera.dropped, camera.delay_ms.p50, camera.delay_ms.p99
        ));
    }
    if let Some(remote) = &report.remote {
        console.print(&format!(
            "{} frames were sent to the box at {}, and it had no time for {}. Masks are timed end to end.",
            remote.sent, remote.address, remote.overtaken
        ));
    }
    let (done, answer) = if report.answers.is_some() { ("Classified", "An answer") } else { ("Segmented", "A mask") };
    let ending = if report.interrupted { "Stopped after" } else { done };
    let (plural, rate) = (if *frames == 1 { "" } else { "s" }, *frames as f64 / seconds.max(0.01));
    console.print(&format!(
        "{ending} {frames} frame{plural} in {seconds:.1} s ({rate:.1} frames/s). {answer} took {:.1} ms (p99 {:.1} ms).",
        latency_ms.p50, latency_ms.p99
    ));
    if let Some(rate) = report.rate.filter(|_| report.remote.is_none()) {
        let (late, learnt) = (report.late, updates.full + updates.adapter);
        console
            .print(&format!("In real time at {rate}: {late} late, {learnt} learnt from, {} skipped.", updates.skipped));
    }
    if report.dropped > 0 && report.camera.is_none() {
        console.print(&format!("{} more frames got no mask.", report.dropped));
    }
    if generation.end > generation.start {
        let kept = paths.state.as_ref().map(|state| format!(", saved in {}", state.display())).unwrap_or(
            if report.camera.is_some() || report.remote.is_some() { "" } else { ", not saved (see --state)" }.into(),
        );
        let (full, adapter, start, end) = (updates.full, updates.adapter, generation.start, generation.end);
        console.print(&format!("Made {full} full and {adapter} adapter updates: generation {start} to {end}{kept}."));
    }
    if guard.promotions + guard.rollbacks + guard.restarts > 0 {
        let restarts =
            if guard.restarts > 0 { format!(", restarts of the learner: {}", guard.restarts) } else { String::new() };
        console.print(&format!("Guard: promotions: {}, rollbacks: {}{restarts}.", guard.promotions, guard.rollbacks));
    }
    if !guard.unfit.is_empty() {
        let counts: Vec<String> = guard.unfit.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
        console.print(&format!("Served, but unfit to learn from: {}.", counts.join(", ")));
    }
    guard.latched.iter().for_each(|reason| console.print(&format!("LATCHED to the factory model, after {reason}.")));
    if let Some(agreement) = guard.shadow_agreement {
        let score = report.shadow_miou.map(|miou| format!(", and score {miou:.2} mIoU")).unwrap_or_default();
        let score = report.errors.shadow_error.map_or(score, |error| format!(", with an error of {error:.2}%"));
        let (answers, of) = if report.answers.is_some() { ("classes", "frames") } else { ("masks", "pixels") };
        console.print(&format!(
            "The factory model served. In its shadow, the adapted {answers} agree on {agreement:.1}% of the {of}{score}."
        ));
    }
    if let Some((frozen, adapted)) = report.frozen_miou.zip(report.shadow_miou.or(report.miou)) {
        console.print(&format!("mIoU: {frozen:.2} frozen, {adapted:.2} with {method} ({:+.2}).", adapted - frozen));
    }
    if let Some((frozen, adapted)) = report.errors.frozen_error.zip(report.errors.shadow_error.or(report.errors.error))
    {
        console.print(&format!("Error: {frozen:.2}% frozen, {adapted:.2}% with {method} ({:+.2}).", adapted - frozen));
    }
    for FaultReport { kind, first, recovery_ms, recovery_frames, .. } in &report.faults {
        let after = |(frames, ms)| format!("recovery took {frames} frames and {ms:.0} ms");
        let ending = recovery_frames.zip(*recovery_ms).map_or("no recovery by the last frame".into(), after);
        console.print(&format!("Fault at frame {first}, {kind}: {ending}."));
    }
    for Judged { passed, message, .. } in &report.expectations {
        console.print(&format!("{}  {message}", if *passed { "pass" } else { "FAIL" }));
    }
}

/// Fails if any expectation has.
pub fn of_runs(console: &Console, reports: &[Report], paths: &Paths) -> Result<(), Error> {
    if reports.len() > 1 && reports[0].camera.is_none() {
        let width = reports.iter().map(|report| report.name().chars().count()).max().unwrap_or(0).max(3);
        let row = |name: &str, cells: [String; 5]| {
            console.print(&cells.iter().fold(format!("{name:<width$}"), |row, cell| format!("{row}  {cell:>8}")));
        };
        console.print("");
        row(
            "run",
            [headings(reports[0].answers.is_some())[0], "gain", "p99 ms", "dropped", "updates"].map(String::from),
        );
        for report in reports {
            let counts = [report.dropped, report.updates.full + report.updates.adapter].map(|count| count.to_string());
            let ([dropped, updates], p99) = (counts, cell(Some(report.latency_ms.p99)));
            row(report.name(), [cell(report.miou.or(report.errors.error)), cell(report.gain()), p99, dropped, updates]);
        }
    }
    console.tables.iter().for_each(|table| console.print(&format!("\n{table}")));
    let written = paths.masks.iter().chain(&paths.overlay).chain(&paths.record).chain(&paths.reports);
    let written: Vec<String> = written.map(|path| hide_passwords(&path.to_string_lossy())).collect();
    if !written.is_empty() {
        console.print(&format!("Wrote {}.", written.join(", ")));
    }
    let mut failures = reports.iter().flat_map(|report| report.failures().map(move |failure| (report, failure)));
    let Some((report, first)) = failures.next() else { return Ok(()) };
    let (failed, all) = (1 + failures.count(), reports.iter().map(|report| report.expectations.len()).sum::<usize>());
    let run = report.name.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
    Err(Error::Failed(format!("{failed} of {all} expectations failed; the first: {run}{}", first.message)))
}

pub fn of_training(console: &Console, trained: &Trained, out: &Path) {
    console.end_progress();
    if let Some(last) = trained.last.as_ref().filter(|last| last.miou.is_some()) {
        let scores: Vec<String> =
            trained.classes.iter().zip(&last.class_iou).map(|(name, iou)| format!("{name} {}", cell(*iou))).collect();
        console.print(&format!("IoU: {}.", scores.join(", ")));
    }
    let model = if trained.calibrated { "a calibrated model" } else { "a model" };
    console.print(&format!("Wrote {model}. Use it with --model {}.", out.display()));
}

pub fn of_checks(console: &Console, checks: &[Check]) {
    for Check { subject, health, found, fix } in checks {
        let mark = match health {
            Health::Sound => "ok",
            Health::Note => "note",
            Health::Broken => "FAIL",
        };
        console.print(&format!("{mark:<5} {subject:<10} {found}"));
        fix.iter().for_each(|fix| console.print(&format!("{:<16} fix: {fix}", "")));
    }
}

/// Prints the main page, or writes one for each command to a folder.
pub fn manual(console: &Console, out: Option<&Path>) -> Result<(), Error> {
    let command = Command::command().disable_help_subcommand(true);
    let Some(out) = out else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page).expect("memory can be written");
        console.print(&String::from_utf8_lossy(&page));
        return Ok(());
    };
    let written = std::fs::create_dir_all(out).and_then(|()| clap_mangen::generate_to(command, out));
    written.map_err(|error| Error::BadInput(format!("{}: cannot write in this folder: {error}", out.display())))
}
