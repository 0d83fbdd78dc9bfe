//! Scores a run's masks leg by leg, and holds it to its expectations. It knows nothing of who serves.

use std::time::{Duration, Instant};

use acclimate_pipelines::Mask;

use super::{
    Scenario,
    expectation::{Counted, Counts},
    file::find_name,
    gauge::{Gauge, Reading},
    recovery::Recovery,
    shots::Shot,
};
use crate::{
    Error, ErrorRates, LegReport, Report,
    report::Judged,
    score::{Confusion, IGNORED},
};

/// What the service made of a shot.
#[derive(Default)]
pub struct Answer<'a> {
    /// `None` if the frame was dropped.
    pub mask: Option<&'a Mask>,
    pub frozen: Option<&'a Mask>,
    pub shadow: Option<&'a Mask>,
    /// A classifier's, on this frame alone.
    pub graded: Option<ErrorRates>,
    pub latency: Option<Duration>,
    /// When the mask was out, if that was not just now.
    pub done: Option<Instant>,
    pub is_unfit: bool,
    /// Whether the learner has finished with a frame since the shot before.
    pub has_learnt: bool,
    /// Since the run began. Dropped and unfit frames are counted here.
    pub totals: Counts,
}

pub struct Scorer<'a> {
    scenario: &'a Scenario,
    run: &'a str,
    classes: usize,
    gauges: Vec<Gauge<'a>>,
    /// One for each fault.
    pub recoveries: Vec<Recovery<'a>>,
    leg: Option<OpenLeg>,
    /// The newest of the method's, the frozen model's and the shadow's masks. A frame that gets none is scored on
    /// these, as they are all that a planner would have.
    held: [Option<Mask>; 3],
    /// The last shot's own mIoU, and the frozen model's.
    pub scores: [Option<f64>; 2],
    totals: Counts,
}

struct OpenLeg {
    round: u32,
    part: usize,
    first_frame: u64,
    frames: u64,
    confusions: [Confusion; 3],
    graded: Vec<ErrorRates>,
}

impl<'a> Scorer<'a> {
    /// `run` is its name, or else its method's, and `kind` the same without its drive and its swept values.
    pub fn new(
        scenario: &'a Scenario,
        [run, kind]: [&'a str; 2],
        classes: &'a [String],
        learns: bool,
    ) -> Result<Self, Error> {
        let is_own = |name: &String| find_name(name, &[run, kind]).is_some();
        let own = scenario.expectations.iter().filter(|expectation| expectation.run.as_ref().is_none_or(is_own));
        let gauges: Vec<_> = own.map(|expectation| Gauge::all(expectation, classes)).collect::<Result<_, _>>()?;
        Ok(Self {
            scenario,
            run,
            classes: classes.len(),
            gauges: gauges.into_iter().flatten().collect(),
            recoveries: scenario.faults.iter().map(|fault| Recovery::new(fault, learns)).collect(),
            leg: None,
            held: Default::default(),
            scores: [None; 2],
            totals: Counts::default(),
        })
    }

    /// `shot` is offered `at` this time, and any stall before it is over.
    pub fn begin(&mut self, shot: &Shot, at: Instant) {
        self.recoveries.iter_mut().for_each(|recovery| recovery.begin(shot, at));
    }

    /// Takes every shot in its order. Returns the leg that it ends, if it does.
    pub fn see(&mut self, shot: &Shot, answer: &Answer<'_>) -> Option<LegReport> {
        let &Shot { number, round, part, .. } = shot;
        let mut counts: Counts = std::array::from_fn(|at| answer.totals[at].saturating_sub(self.totals[at]));
        counts[Counted::Dropped as usize] = answer.mask.is_none().into();
        counts[Counted::Unfit as usize] = answer.is_unfit.into();
        self.totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        self.recoveries.iter_mut().for_each(|recovery| recovery.see(number, answer, &counts));

        for (held, mask) in self.held.iter_mut().zip([answer.mask, answer.frozen, answer.shadow]) {
            mask.into_iter().for_each(|mask| held.get_or_insert_default().clone_from(mask));
        }
        let has_class = |class| self.scenario.parts[part].leg.has_class(class);
        let [served, frozen, shadow] =
            [0, 1, 2].map(|at| Some(self.confusion(shot.label.as_ref()?, at)?.of(has_class)));
        self.scores = [&served, &frozen].map(|confusion| confusion.as_ref()?.miou());
        let reading = Reading {
            number,
            confusions: [served.as_ref(), frozen.as_ref()],
            errors: answer.graded.unwrap_or_default(),
            latency: answer.latency,
            counts,
        };
        self.gauges.iter_mut().filter(|gauge| gauge.covers(round, part)).for_each(|gauge| gauge.see(&reading));

        // A classifier has no pixels to count.
        let classes = if self.classes > usize::from(IGNORED) || answer.graded.is_some() { 0 } else { self.classes };
        let confusions = || [(); 3].map(|()| Confusion::new(classes));
        let leg = self.leg.get_or_insert_with(|| OpenLeg {
            round,
            part,
            first_frame: number,
            frames: 0,
            confusions: confusions(),
            graded: Vec::new(),
        });
        leg.frames += 1;
        leg.graded.extend(answer.graded);
        for (total, own) in leg.confusions.iter_mut().zip([served, frozen, shadow]) {
            own.iter().for_each(|own| total.merge(own));
        }
        if leg.frames == self.scenario.parts[part].frames { self.end_leg() } else { None }
    }

    /// Of the held mask with this index. Before the method's first, it has every pixel wrong.
    fn confusion(&self, label: &Mask, index: usize) -> Option<Confusion> {
        let mut confusion = Confusion::new(self.classes);
        let Some(mask) = &self.held[index] else {
            return (index == 0).then(|| {
                confusion.miss(label);
                confusion
            });
        };
        if (mask.width, mask.height) == (label.width, label.height) {
            confusion.add(label, mask);
        } else {
            confusion.add(label, &mask.resized(label.width, label.height));
        }
        Some(confusion)
    }

    /// Ends a leg that was cut short, if there is one.
    pub fn end_leg(&mut self) -> Option<LegReport> {
        let OpenLeg { round, part, first_frame, frames, confusions: [served, frozen, shadow], graded } =
            self.leg.take()?;
        let leg = LegReport {
            round,
            leg: self.scenario.parts[part].leg.name.clone(),
            first_frame,
            frames,
            miou: served.miou(),
            pixel_accuracy: served.pixel_accuracy(),
            class_accuracy: served.class_accuracy(),
            class_iou: served.class_iou(),
            frozen_class_iou: frozen.class_iou(),
            frozen_miou: frozen.miou(),
            shadow_miou: shadow.miou(),
            errors: ErrorRates::mean(&graded),
            ..LegReport::default()
        };
        self.gauges.iter_mut().filter(|gauge| gauge.covers(round, part)).for_each(|gauge| gauge.end_leg(&leg));
        Some(leg)
    }

    /// Adds the dropped frames, the faults and the verdicts. `failure` is what ended the run, if anything did.
    pub fn judge(self, report: Report, failure: Option<&str>) -> Report {
        let judged = self.gauges.iter().filter_map(|gauge| gauge.judge(self.scenario, self.run, &self.recoveries));
        let idle = self.recoveries.iter().filter(|_| failure.is_none()).filter_map(Recovery::failure);
        let mut expectations: Vec<Judged> = judged.chain(idle).collect();
        let dropped = self.totals[Counted::Dropped as usize];
        let stopped = (report.interrupted && !expectations.is_empty()).then_some("it was stopped by a signal");
        if let Some(cause) = failure.or(stopped) {
            let (frame, all) = ((report.frames + dropped).saturating_sub(1), self.scenario.frames());
            expectations.push(Judged {
                name: "the scenario runs to its end".into(),
                passed: false,
                frame: Some(frame),
                expected: format!("{all} frames, and no failure"),
                found: cause.into(),
                message: format!("frame {frame}: of {all} frames, this was the last: {cause}"),
            });
        }
        let begun = self.recoveries.iter().filter(|recovery| recovery.place.is_some());
        Report { dropped, faults: begun.map(Recovery::report).collect(), expectations, ..report }
    }
}
