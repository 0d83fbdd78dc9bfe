//! Follows one expectation through a run, in constant memory, and judges it.

use std::time::Duration;

use hdrhistogram::Histogram;

use super::{
    Scenario,
    expectation::{Baseline, Bound, Counts, EACH, Expectation, Measure},
    file::find_name,
    recovery::Recovery,
};
use crate::{
    Error, ErrorRates, LegReport,
    report::{Judged, Latency},
    score::{Confusion, mean, rounded},
};

pub struct Gauge<'a> {
    expectation: &'a Expectation,
    /// Its id, and its name.
    class: Option<(usize, &'a str)>,
    /// The last frame that it covered.
    last: Option<u64>,
    /// Of the present leg, or of the whole for other measures than accuracy: the worst frame's value, and that frame.
    worst: Option<(f64, u64)>,
    count: u64,
    latencies: Option<Histogram<u64>>,
    legs: Vec<Scored>,
}

/// One leg's accuracy.
struct Scored {
    round: u32,
    name: String,
    value: f64,
    worst: (f64, u64),
}

/// What became of one frame.
pub struct Reading<'a> {
    pub number: u64,
    /// Of the mask and of the frozen model's, if there is a label.
    pub confusions: [Option<&'a Confusion>; 2],
    pub errors: ErrorRates,
    pub latency: Option<Duration>,
    /// Of this frame alone.
    pub counts: Counts,
}

/// What was found, at which frame, and a remark on that frame.
type Finding = (Result<f64, String>, Option<u64>, String);

impl<'a> Gauge<'a> {
    /// One for each class that the expectation stands for.
    pub fn all(expectation: &'a Expectation, classes: &'a [String]) -> Result<Vec<Self>, Error> {
        let unknown = |name| format!("a class `{name}` is expected of, but the model's are {}", classes.join(", "));
        let ids: Vec<Option<usize>> = match expectation.class.as_deref() {
            None => vec![None],
            Some(EACH) => (0..classes.len()).map(Some).collect(),
            Some(name) => vec![Some(find_name(name, classes).ok_or_else(|| Error::BadInput(unknown(name)))?)],
        };
        let gauge = |id: Option<usize>| Self {
            expectation,
            class: id.map(|id| (id, classes[id].as_str())),
            last: None,
            worst: None,
            count: 0,
            latencies: (expectation.measure == Measure::P99).then(|| Histogram::new(3).expect("digits are allowed")),
            legs: Vec::new(),
        };
        Ok(ids.into_iter().map(gauge).collect())
    }

    pub fn covers(&self, round: u32, part: usize) -> bool {
        self.expectation.covers(round, part)
    }

    /// Whether `value` is further than `other` on the side that fails.
    fn is_worse(&self, value: f64, other: f64) -> bool {
        if matches!(self.expectation.bound, Bound::Most(_)) { value > other } else { value < other }
    }

    /// The measure, from the method's score and the frozen model's.
    fn accuracy(&self, [own, frozen]: [Option<f64>; 2]) -> Option<f64> {
        // A class that only one of the two finds, and that is not there, scores 0 for that one alone.
        let is_gain = self.expectation.measure == Measure::Gain;
        if is_gain { own.or(frozen).map(|_| rounded(own.unwrap_or(0.0) - frozen.unwrap_or(0.0))) } else { own }
    }

    /// The measure, for a classifier.
    fn of_errors(&self, errors: ErrorRates) -> Option<f64> {
        match self.expectation.measure {
            Measure::Error => errors.error,
            Measure::Gain if self.class.is_none() => errors.gain(),
            _ => None,
        }
    }

    pub fn see(&mut self, reading: &Reading<'_>) {
        self.last = Some(reading.number);
        let value = match self.expectation.measure {
            Measure::Miou | Measure::Gain => self.accuracy(
                reading
                    .confusions
                    .map(|confusion| self.class.map_or(confusion?.miou(), |(class, _)| confusion?.iou(class))),
            ),
            Measure::P99 => reading.latency.zip(self.latencies.as_mut()).map(|(latency, latencies)| {
                *latencies += latency.as_micros() as u64;
                1e3 * latency.as_secs_f64()
            }),
            Measure::Count(counted) => {
                self.count += reading.counts[counted as usize];
                let is_over = matches!(self.expectation.bound, Bound::Most(most) if self.count as f64 > most);
                (is_over && self.worst.is_none()).then_some(self.count as f64)
            }
            Measure::Error | Measure::RecoveryFrames | Measure::RecoveryMs => None,
        };
        let value = value.or(self.of_errors(reading.errors));
        if let Some(value) = value.filter(|&value| self.worst.is_none_or(|(worst, _)| self.is_worse(value, worst))) {
            self.worst = Some((value, reading.number));
        }
    }

    pub fn end_leg(&mut self, leg: &LegReport) {
        if !self.expectation.measure.is_accuracy() {
            return;
        }
        let of_class =
            |(class, _)| [&leg.class_iou, &leg.frozen_class_iou].map(|scores| *scores.get::<usize>(class)?);
        let value = self.accuracy(self.class.map_or([leg.miou, leg.frozen_miou], of_class));
        let value = value.or(self.of_errors(leg.errors));
        let scored = |(value, worst)| Scored { round: leg.round, name: leg.leg.clone(), value, worst };
        self.legs.extend(value.zip(self.worst.take()).map(scored));
    }

    /// `None` for one of each class, where that class does not occur.
    pub fn judge(&self, scenario: &Scenario, run: &str, recoveries: &[Recovery<'_>]) -> Option<Judged> {
        let Expectation { measure, bound, part, round, class, fault, .. } = self.expectation;
        if class.as_deref() == Some(EACH) && self.legs.is_empty() && self.last.is_some() {
            return None;
        }
        let words = if class.is_some() && *measure == Measure::Miou { "IoU" } else { measure.words() };
        let scope = [
            self.class.map(|(_, name)| format!(" of {name}")),
            fault.map(|kind| format!(" from {kind}")),
            part.map(|part| format!(" on {}", scenario.parts[part].leg.name)),
            round.map(|round| format!(" in round {round}")),
        ];
        let subject = scope.into_iter().flatten().fold(words.to_owned(), |subject, part| subject + &part);

        let (range, name, expected, (found, frame, remark)) = match bound {
            Bound::Least(least) => {
                let expected = format!("at least {least}");
                (*least..=f64::MAX, format!("{subject}: {expected}"), expected, self.find(recoveries))
            }
            Bound::Most(most) => {
                let expected = format!("at most {most}");
                (f64::MIN..=*most, format!("{subject}: {expected}"), expected, self.find(recoveries))
            }
            Bound::Near(tolerance, file, baseline) => {
                let (before, finding) = self.furthest_from(baseline.of(run));
                let name = format!("{subject}: within {tolerance} of {}", file.file_name()?.display());
                let expected = before.map_or("a baseline".into(), |before| format!("{before:.2} ± {tolerance}"));
                // Scores have two decimals, which floats do not hold exactly.
                let (middle, slack) = (before.unwrap_or(f64::NAN), tolerance + 1e-9);
                (middle - slack..=middle + slack, name, expected, finding)
            }
        };
        let passed = found.as_ref().is_ok_and(|found| range.contains(found));
        let found = found.map_or_else(|lack| lack, |found| rounded(found).to_string());
        let place = frame.map(|frame| format!("frame {frame}: ")).unwrap_or_default();
        let message = format!("{place}{subject}: found {found}, expected {expected}{remark}");
        Some(Judged { name, passed, frame, expected, found, message })
    }

    fn nothing(&self) -> Finding {
        let lack = if self.last.is_some() { "nothing to measure" } else { "no frames" };
        (Err(lack.into()), self.last, String::new())
    }

    /// The item whose value is the worst.
    fn worst_of<T>(&self, items: impl Iterator<Item = T>, value: impl Fn(&T) -> f64) -> Option<T> {
        items.reduce(|worst, other| if self.is_worse(value(&other), value(&worst)) { other } else { worst })
    }

    fn find(&self, recoveries: &[Recovery<'_>]) -> Finding {
        let Expectation { measure, part, fault, .. } = self.expectation;
        let frame = self.worst.map(|(_, frame)| frame).or(self.last);
        let finding = match measure {
            // A leg must hold in each round. The whole is the mean of its legs.
            Measure::Miou | Measure::Error | Measure::Gain if part.is_some() => {
                self.worst_of(self.legs.iter(), |leg| leg.value).map(|leg| leg.finding(leg.value))
            }
            Measure::Miou | Measure::Error | Measure::Gain => {
                let value = mean(&self.legs.iter().map(|leg| leg.value).collect::<Vec<_>>());
                self.worst_of(self.legs.iter(), |leg| leg.worst.0).zip(value).map(|(leg, value)| leg.finding(value))
            }
            Measure::P99 => self.latencies.as_ref().zip(self.worst).map(|(latencies, (worst, _))| {
                (Ok(Latency::of(latencies).p99), frame, format!(" (this frame took {worst:.2} ms)"))
            }),
            Measure::Count(_) => self.last.map(|_| (Ok(self.count as f64), frame, String::new())),
            Measure::RecoveryFrames | Measure::RecoveryMs => {
                let own = recoveries.iter().filter(|recovery| {
                    fault.is_none_or(|kind| kind == recovery.fault.kind)
                        && recovery.place.is_some_and(|(round, part)| self.covers(round, part))
                });
                let value = |recovery: &Recovery<'_>| {
                    let report = recovery.report();
                    if *measure == Measure::RecoveryMs {
                        report.recovery_ms
                    } else {
                        report.recovery_frames.map(|n| n as f64)
                    }
                };
                let never = own.clone().find(|recovery| value(recovery).is_none());
                never.or_else(|| self.worst_of(own, |recovery| value(recovery).unwrap_or_default())).map(|recovery| {
                    let remark = format!(" (from the {} fault)", recovery.fault.kind);
                    (value(recovery).ok_or("no recovery".into()), Some(recovery.fault.span.start), remark)
                })
            }
        };
        finding.unwrap_or_else(|| self.nothing())
    }

    /// The baseline's score of the leg that is furthest from it, or that it lacks.
    fn furthest_from(&self, baseline: Option<&Baseline>) -> (Option<f64>, Finding) {
        let before = |leg: &Scored| {
            let earlier =
                baseline?.legs.iter().find(|earlier| (earlier.round, &earlier.leg) == (leg.round, &leg.name))?;
            self.class.map_or(earlier.miou, |(_, name)| *earlier.class_iou.get(find_name(name, &baseline?.classes)?)?)
        };
        let distance = |leg: &&Scored| before(leg).map_or(f64::MAX, |before| (leg.value - before).abs());
        let furthest = self.legs.iter().max_by(|a, b| distance(a).total_cmp(&distance(b)));
        furthest.map_or_else(|| (None, self.nothing()), |leg| (before(leg), leg.finding(leg.value)))
    }
}

impl Scored {
    fn finding(&self, value: f64) -> Finding {
        let Self { round, name, worst: (worst, frame), .. } = self;
        (Ok(value), Some(*frame), format!(" (the worst frame, at {worst:.2}, in {name} of round {round})"))
    }
}
