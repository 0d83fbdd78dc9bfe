//! The page's charts. Those over time share one axis, with the legs and the faults behind them.

use acclimate_pipelines::Palette;
use maud::{Markup, html};

use super::{
    FROZEN, card, class_colour, colour, key,
    plot::{Axis, Plot, TOP, extent},
    tables::baseline,
};
use crate::{
    Chronicle, FaultReport, Report,
    chronicle::{Mean, Merge, Stretch},
};

/// The classes whose thresholds are drawn.
const MOST_CLASSES: usize = 20;
/// Thresholds jump from frame to frame, so their lines have no more points than this.
const COARSE: usize = 48;
/// Of the latency histogram.
const BINS: usize = 90;
/// About the width of a letter on a chart.
const LETTER: f64 = 7.0;
const FAULT: &str = "#f0b4b4";

/// The frames that the runs went over.
pub struct Road<'a> {
    end: f64,
    /// Each with its first frame.
    legs: Vec<(u64, String)>,
    faults: &'a [FaultReport],
}

/// A line's name, colour and points.
type Line<'a> = (&'a str, String, Vec<[f64; 2]>);

impl<'a> Road<'a> {
    /// A run that was stopped, or is slow, may lack some of it.
    pub fn of(runs: &'a [Report]) -> Self {
        let legs = runs.iter().rev().map(|run| &run.legs[..]).max_by_key(|legs| legs.len()).unwrap_or_default();
        let has_rounds = legs.iter().any(|leg| leg.round > 1);
        let round = |round| if has_rounds { format!("{round} · ") } else { String::new() };
        Self {
            end: runs.iter().flat_map(|run| &run.chronicle).map(|chronicle| chronicle.end).max().unwrap_or(1) as f64,
            legs: legs.iter().map(|leg| (leg.first_frame, round(leg.round) + &leg.leg)).collect(),
            faults: runs.iter().rev().map(|run| &run.faults[..]).max_by_key(|faults| faults.len()).unwrap_or_default(),
        }
    }

    pub fn leg_at(&self, frame: u64) -> Option<&str> {
        self.legs.iter().rfind(|(first, _)| *first <= frame).map(|(_, name)| name.as_str())
    }

    fn chart(&self, name: &str, up: Axis, height: f64, content: impl Fn(&Plot) -> Markup) -> Markup {
        let plot = Plot { across: Axis::linear(0.0, self.end), up, height };
        let ends = self.legs.iter().skip(1).map(|(first, _)| *first as f64).chain([self.end]);
        let behind = html! {
            @for (index, ((first, name), end)) in self.legs.iter().zip(ends).enumerate() {
                @let (left, right) = (plot.x(*first as f64), plot.x(end));
                @if right - left >= 2.0 {
                    g.leg.odd[index % 2 == 1] {
                        title { (name) }
                        rect x=(left) y="0" width=(right - left) height=(TOP + height) {}
                        text x=(left + 6.0) y="16" { (shortened(name, right - left - 8.0)) }
                    }
                }
            }
            @for (index, fault) in self.faults.iter().enumerate() {
                @let (left, right) = (plot.x(fault.first as f64), plot.x(fault.last as f64 + 1.0));
                g.fault {
                    title { (fault.kind) ", frames " (fault.first) " to " (fault.last) }
                    rect x=(left) y=(TOP) width=((right - left).max(2.0)) height=(height) fill=(FAULT) {}
                    text x=(left + 4.0) y=(TOP + 13.0) { "F" (index + 1) }
                }
            }
        };
        plot.draw(name, ("frame", 1.0), behind, content(&plot))
    }

    fn lines(&self, plot: &Plot, lines: &[Line<'_>]) -> Markup {
        html! { @for (name, colour, points) in lines { (plot.line(name, colour, points, (self.end / 20.0).max(1.0))) } }
    }

    fn keys(&self, lines: &[Line<'_>]) -> Markup {
        html! {
            p.keys {
                @for (name, colour, _) in lines { (key(colour, name)) }
                @if !self.faults.is_empty() { (key(FAULT, "injected fault")) }
            }
        }
    }

    /// Nothing, if there are no points.
    fn line_chart(&self, name: &str, height: f64, lines: &[Line<'_>]) -> Option<Markup> {
        let up = Axis::around(lines.iter().flat_map(|(_, _, points)| heights(points)))?;
        Some(html! { (self.keys(lines)) (self.chart(name, up, height, |plot| self.lines(plot, lines))) })
    }
}

fn shortened(name: &str, room: f64) -> String {
    match (room / LETTER) as usize {
        letters if name.chars().count() <= letters => name.into(),
        0..3 => String::new(),
        letters => name.chars().take(letters - 1).chain(['…']).collect(),
    }
}

/// The frames of each stretch, from and to.
fn spans(chronicle: &Chronicle) -> impl Iterator<Item = ([f64; 2], &Stretch)> {
    let end = |first: u64| first.saturating_add(chronicle.series.width()).min(chronicle.end);
    chronicle.series.iter().map(move |(first, stretch)| ([first as f64, end(first) as f64], stretch))
}

fn points(chronicle: &Chronicle, mean: impl Fn(&Stretch) -> Mean) -> Vec<[f64; 2]> {
    pooled(chronicle, 1, mean)
}

/// A point for each `pool` stretches.
fn pooled(chronicle: &Chronicle, pool: usize, mean: impl Fn(&Stretch) -> Mean) -> Vec<[f64; 2]> {
    let point = |spans: &[([f64; 2], &Stretch)]| {
        let mut whole = Mean::default();
        spans.iter().for_each(|(_, stretch)| whole.merge(mean(stretch)));
        Some([spans.first()?.0[0].midpoint(spans.last()?.0[1]), whole.get()?])
    };
    spans(chronicle).collect::<Vec<_>>().chunks(pool).filter_map(point).collect()
}

fn heights(points: &[[f64; 2]]) -> impl Iterator<Item = f64> {
    points.iter().map(|point| point[1])
}

fn resolution(chronicle: &Chronicle, pool: usize) -> String {
    match chronicle.series.width().saturating_mul(pool as u64) {
        1 => String::new(),
        width => format!(" A point is the mean of {width} frames."),
    }
}

fn chronicles(runs: &[Report]) -> impl Iterator<Item = (&str, String, &Chronicle)> {
    runs.iter().enumerate().filter_map(|(index, run)| Some((run.name(), colour(index).into(), run.chronicle.as_ref()?)))
}

pub fn accuracy(runs: &[Report], road: &Road<'_>) -> Option<Markup> {
    let frozen = baseline(runs).and_then(|run| run.chronicle.as_ref());
    let frozen = frozen.map(|chronicle| ("frozen", FROZEN.into(), points(chronicle, |at| at.frozen_miou)));
    let own = chronicles(runs).map(|(name, colour, chronicle)| (name, colour, points(chronicle, |at| at.miou)));
    let chart = road.line_chart("Accuracy over time", 260.0, &frozen.into_iter().chain(own).collect::<Vec<_>>())?;
    let resolution = resolution(chronicles(runs).next()?.2, 1);
    let explanation = format!(
        "The mIoU of each frame by itself, in percent.{resolution} A leg's score pools its pixels, and so differs."
    );
    Some(card("accuracy", "Accuracy over time", explanation, chart))
}

pub fn gate(run: &Report, chronicle: &Chronicle, road: &Road<'_>) -> Option<Markup> {
    let shift = [("shift", colour(6).into(), points(chronicle, |at| at.shift))];
    let threshold = chronicle.shift_threshold.filter(|&threshold| threshold > 0.0);
    // How far below its threshold it lies is of no interest.
    let floor = f64::from(threshold.unwrap_or(1.0)) / 10.0;
    let shifts = heights(&shift[0].2).map(|shift| shift.max(floor)).chain(threshold.map(f64::from));
    let up = Axis::log_around(shifts).filter(|_| !shift[0].2.is_empty());
    let losses = [
        ("loss", colour(0).into(), points(chronicle, |at| at.loss)),
        ("its running mean", FROZEN.into(), points(chronicle, |at| at.tau)),
    ];
    let updates = run.updates;
    if up.is_none() && updates.full + updates.adapter == 0 {
        return None;
    }
    let kinds = [("full", colour(4)), ("adapter", colour(2)), ("unfit", "#c62f3e")];
    let stack = |plot: &Plot, kind: usize| -> String {
        let blocks = spans(chronicle).filter_map(|(span, at)| {
            let shares = [at.full, at.adapter, at.unfit].map(|share| 100.0 * share.get().unwrap_or(0.0));
            let below: f64 = shares[..kind].iter().sum();
            (shares[kind] > 0.0).then(|| plot.block(span, [below, below + shares[kind]]))
        });
        blocks.collect()
    };
    let content = html! {
        @if let Some(up) = up {
            h4 {
                "Shift: how far the frames are from those of calibration"
                @if let Some(threshold) = threshold { span { "Those above the dashed line, at " (threshold) ", are learnt from." } }
            }
            (road.chart("Shift", up, 130.0, |plot| html! {
                (road.lines(plot, &shift))
                @if let Some(threshold) = threshold { (plot.rule(threshold.into())) }
            }))
        }
        h4 { "Decisions, in percent of the frames served" }
        p.keys {
            @for (name, colour) in kinds { (key(colour, name)) }
            @if !chronicle.events.is_empty() { span { "▲ guard event" } }
        }
        (road.chart("Gate decisions", Axis::linear(0.0, 100.0), 56.0, |plot| html! {
            @for (kind, (name, colour)) in kinds.iter().enumerate() { path.(name) fill=(colour) d=(stack(plot, kind)) {} }
            @for event in &chronicle.events {
                path.event d={ "M" (plot.x(event.frame as f64 + 0.5)) " " (plot.y(0.0)) "m0 -5l6 11h-12z" } {
                    title { "Frame " (event.frame) ": " (event.text) }
                }
            }
        }))
        @if let Some(chart) = road.line_chart("The gate's loss", 110.0, &losses) {
            h4 { "The loss that the gate sees: under DDSD, one above its running mean earns a full update" }
            (chart)
        }
    };
    let counts = format!("{} full updates, {} adapter updates", updates.full, updates.adapter);
    let explanation = format!("{counts}, and {} frames skipped.{}", updates.skipped, resolution(chronicle, 1));
    Some(card("gate", "Shift signal and gate decisions", explanation, content))
}

pub fn thresholds(run: &Report, chronicle: &Chronicle, palette: &Palette, road: &Road<'_>) -> Option<Markup> {
    let pool = spans(chronicle).count().div_ceil(COARSE).max(1);
    let of_class = |class| pooled(chronicle, pool, |at| at.thresholds.get(class).copied().unwrap_or_default());
    let classes = run.classes.iter().enumerate();
    let mut lines: Vec<Line<'_>> =
        classes.map(|(class, name)| (name.as_str(), class_colour(palette, class), of_class(class))).collect();
    let mut choice = String::new();
    if lines.len() > MOST_CLASSES {
        let lowest = |(_, _, points): &Line<'_>| extent(heights(points)).unwrap_or_default().0;
        lines.sort_by(|a, b| lowest(a).total_cmp(&lowest(b)));
        lines.truncate(MOST_CLASSES);
        choice = format!(" These are the {MOST_CLASSES} classes whose thresholds fall lowest.");
    }
    let explanation = format!(
        "The confidence that a pixel of each class needs to keep the plain view's label, in the frames that were \
         learnt from. It falls where the teacher is unsure.{}{choice}",
        resolution(chronicle, pool)
    );
    Some(card("thresholds", "ICAT thresholds", explanation, road.line_chart("ICAT thresholds", 220.0, &lines)?))
}

pub fn latency(runs: &[Report]) -> Option<Markup> {
    let timed: Vec<_> = chronicles(runs).filter(|(_, _, chronicle)| !chronicle.latencies.is_empty()).collect();
    let ms = |micros: u64| micros.max(1) as f64 / 1e3;
    let across =
        Axis::log_around(timed.iter().flat_map(|(.., run)| [run.latencies.min(), run.latencies.max()].map(ms)))?;
    let shares = |Chronicle { latencies, .. }: &Chronicle| {
        latencies.iter_recorded().fold([0.0; BINS], |mut shares, step| {
            let bin = (across.share(ms(step.value_iterated_to())) * BINS as f64) as usize;
            shares[bin.min(BINS - 1)] += 100.0 * step.count_at_value() as f64 / latencies.len() as f64;
            shares
        })
    };
    let bars: Vec<_> = timed.iter().map(|(_, colour, chronicle)| (colour, shares(chronicle))).collect();
    let up = Axis::around(bars.iter().flat_map(|(_, shares)| *shares).chain([0.0]))?;
    let (plot, edge) = (Plot { across, up, height: 150.0 }, |bin| {
        across.low * (across.high / across.low).powf(bin as f64 / BINS as f64)
    });
    // One slow frame in a million still shows.
    let bar = |(bin, share): (usize, &f64)| {
        (*share > 0.0).then(|| plot.block([edge(bin), edge(bin + 1)], [0.0, share.max(up.high / 60.0)]))
    };
    let content = html! {
        p.keys {
            @for (name, colour, Chronicle { latencies, .. }) in &timed {
                @let [p50, p99, most] = [0.5, 0.99, 1.0].map(|quantile| ms(latencies.value_at_quantile(quantile)));
                (key(colour, &format!("{name}: median {p50:.1}, p99 {p99:.1}, slowest {most:.1} ms")))
            }
        }
        (plot.draw("Latency histogram", ("milliseconds, on a logarithmic scale", 0.0), html! {}, html! {
            @for (colour, shares) in &bars { path.bars fill=(colour) d=(shares.iter().enumerate().filter_map(bar).collect::<String>()) {} }
        }))
    };
    Some(card("latency", "Latency", "The time from a frame to its mask, in percent of the frames.", content))
}
