//! What a person at the terminal sees: progress and warnings on standard error, results on standard output.

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use acclimate_service::{Epoch, Error, LegReport, Observer, Paths, Report};
use indicatif::{DecimalBytes, ProgressBar, ProgressDrawTarget, ProgressStyle};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::{logging, summary};

pub struct Console {
    bar: ProgressBar,
    stop: Arc<AtomicBool>,
    is_journal: bool,
    in_table: bool,
    /// Whether the table of legs has a column for the frozen model.
    compares: bool,
    /// Whether a classifier's answers get a line each.
    pub lists_classes: bool,
    /// Whether the model has turned out to be a classifier.
    classifies: bool,
    /// A scenario's, which wait for the end.
    pub tables: Vec<String>,
}

impl Console {
    /// Takes over the log, and the signals that ask for a stop.
    pub fn new(is_service: bool) -> Result<Self, Error> {
        let (bar, stop) = (ProgressBar::hidden(), Arc::new(AtomicBool::new(false)));
        let is_journal = logging::start(&bar, is_service);
        // A closed terminal is a stop too. Under `nohup` there is no terminal, and the signal must stay ignored.
        let on_terminal = io::stdout().is_terminal() || io::stderr().is_terminal();
        for signal in [SIGINT, SIGTERM].into_iter().chain(on_terminal.then_some(SIGHUP)) {
            let handled = signal_hook::flag::register(signal, stop.clone());
            handled.map_err(|error| Error::Failed(format!("cannot handle signal {signal}: {error}")))?;
        }
        Ok(Self {
            bar,
            stop,
            is_journal,
            in_table: false,
            compares: false,
            lists_classes: false,
            classifies: false,
            tables: Vec::new(),
        })
    }

    /// A reader that has gone, as `head` does, is no reason to lose what was learnt.
    pub fn print(&self, line: &str) {
        let _ = self.bar.suspend(|| writeln!(io::stdout(), "{line}"));
    }

    pub fn end_progress(&self) {
        self.bar.finish_and_clear();
    }

    /// `scores` are the mIoU, the frozen model's if it is compared, the pixel accuracy and the share of full updates.
    fn row(
        &self,
        round: &str,
        leg: &str,
        frames: &str,
        (miou, frozen, accuracy, full): (&str, Option<&str>, &str, &str),
    ) {
        let frozen = frozen.map(|frozen| format!("  {frozen:>6}")).unwrap_or_default();
        self.print(
            format!("{round:>5}  {leg:<16} {frames:>6}  {miou:>6}{frozen}  {accuracy:>9}  {full:>12}").trim_end(),
        );
    }

    fn scores(&self, round: &str, leg: &str, frames: u64, [miou, frozen, accuracy, full]: [Option<f64>; 4]) {
        let (frozen, full) =
            (self.compares.then(|| cell(frozen)), full.map_or("-".into(), |share| format!("{share:.0}%")));
        self.row(round, leg, &frames.to_string(), (&cell(miou), frozen.as_deref(), &cell(accuracy), &full));
    }

    /// Ends the table of legs, if there is one.
    pub fn mean_row(&self, report: &Report) {
        if self.in_table {
            let errors = report.errors;
            self.scores(
                "",
                "mean",
                report.frames + report.dropped,
                [
                    report.miou.or(errors.error),
                    report.frozen_miou.or(errors.frozen_error),
                    report.pixel_accuracy.or(errors.top5_error),
                    report.updates.full_share(),
                ],
            );
        }
    }

    fn show_progress(&self, template: &str, length: Option<u64>) {
        self.bar.set_style(ProgressStyle::with_template(template).expect("the templates are sound"));
        length.inspect(|&length| self.bar.set_length(length));
        self.bar.reset();
        self.bar.set_draw_target(ProgressDrawTarget::stderr());
    }
}

/// Of the two scores.
pub fn headings(classifies: bool) -> [&'static str; 2] {
    if classifies { ["error", "top-5 err"] } else { ["mIoU", "pixel acc"] }
}

pub fn cell(value: Option<f64>) -> String {
    value.map_or("-".into(), |value| format!("{value:.2}"))
}

impl Observer for Console {
    fn note(&mut self, text: &str) {
        if self.is_journal {
            return log::info!(target: logging::NOTES, "{text}");
        }
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{text}"));
    }

    fn downloading(&mut self, file: &str, done: u64, total: Option<u64>) {
        if done == 0 {
            self.note(&format!(
                "Downloading {file}{}",
                total.map(|bytes| format!(", {}", DecimalBytes(bytes))).unwrap_or_default()
            ));
            let known = "{bar:40} {decimal_bytes}/{decimal_total_bytes}, {decimal_bytes_per_sec}, {eta} left";
            self.show_progress(if total.is_some() { known } else { "{spinner} {decimal_bytes}" }, total);
        }
        self.bar.set_position(done);
    }

    fn started(&mut self, description: &str, frames: Option<u64>) {
        self.note(&format!("Running {description}"));
        let template = match frames {
            Some(_) => "{bar:40} {pos}/{len} frames, {per_sec:1}, {eta} left",
            None => "{spinner} {pos} frames, {per_sec:1}",
        };
        self.show_progress(template, frames);
    }

    fn next_run(&mut self, name: Option<&str>, compares: bool) {
        (self.in_table, self.compares) = (false, compares);
        name.into_iter().for_each(|name| self.print(&format!("\n== {name} ==")));
    }

    fn run_done(&mut self, report: &Report, paths: &Paths) {
        summary::of_drive(self, report, paths);
    }

    fn table_done(&mut self, table: &str) {
        self.tables.push(table.into());
    }

    fn frame_done(&mut self) {
        self.bar.inc(1);
    }

    fn classified(&mut self, frame: u64, best: &[(&str, f32)], _: bool) {
        self.classifies = true;
        if self.lists_classes {
            let each = best
                .iter()
                .map(|(name, probability)| format!("\t{probability:.3} {}", name.replace(char::is_control, " ")));
            self.print(&format!("{frame}{}", each.collect::<String>()));
        }
    }

    fn leg_done(&mut self, leg: &LegReport) {
        if !std::mem::replace(&mut self.in_table, true) {
            let [first, second] = headings(self.classifies);
            self.row("round", "leg", "frames", (first, self.compares.then_some("frozen"), second, "full updates"));
        }
        let scores = [
            leg.miou.or(leg.errors.error),
            leg.frozen_miou.or(leg.errors.frozen_error),
            leg.pixel_accuracy.or(leg.errors.top5_error),
            leg.updates.full_share(),
        ];
        self.scores(&leg.round.to_string(), &leg.leg, leg.frames, scores);
    }

    fn epoch_done(&mut self, Epoch { epoch, epochs, loss, miou, pixel_accuracy, errors, ms_per_step, .. }: &Epoch) {
        let row = |[epoch, loss, miou, accuracy, time]: [String; 5]| {
            format!("{epoch:>9}  {loss:>7}  {miou:>6}  {accuracy:>9}  {time:>9}")
        };
        if !std::mem::replace(&mut self.in_table, true) {
            let [first, second] = headings(errors.is_some());
            self.print(&row(["epoch", "loss", first, second, "ms a step"].map(String::from)));
        }
        let loss = loss.map_or("-".into(), |loss| format!("{loss:.4}"));
        self.print(&row([
            format!("{epoch}/{epochs}"),
            loss,
            cell(errors.map_or(*miou, |errors| errors.error)),
            cell(errors.map_or(*pixel_accuracy, |errors| errors.top5_error)),
            format!("{ms_per_step:.1}"),
        ]));
    }

    fn wants_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
