//! Takes each frame with what the box made of it, for the scorer, the outputs and the report.

use std::{mem, time::Instant};

use acclimate_adapt::{Unfit, Update};
use acclimate_pipelines::{Validity, decode_mask};
use hdrhistogram::Histogram;

use super::{frozen::Frozen, sender::Flight};
use crate::{
    Chronicle, Error, GuardReport, LegReport, Method, Observer, Paths, Report, Sight, Updates,
    live::{CameraStatus, tcp::Hello},
    outputs::Outputs,
    report::{BoxReport, Generations, Latency},
    scenario::{
        Scenario,
        expectation::{Counted, Counts},
        scorer::{Answer, Scorer},
    },
    score::{IGNORED, percent, rounded},
};

/// More updates than a box makes between two statuses.
const MOST_LEARNT: u64 = 1000;

/// What the box has counted since the scenario began, over any restarts.
#[derive(Default)]
struct Tally {
    full: u64,
    adapter: u64,
    promotions: u64,
    rollbacks: u64,
    restarts: u64,
    overtaken: u64,
}

pub struct Jury<'a> {
    scenario: &'a Scenario,
    hello: &'a Hello,
    scorer: Scorer<'a>,
    outputs: Outputs,
    chronicle: Option<Chronicle>,
    frozen: Option<Frozen>,
    status: CameraStatus,
    tally: Tally,
    first_generation: u64,
    /// Since the frame before.
    learnt: Vec<(u64, Option<Update>)>,
    remarks: Vec<String>,
    /// The tally's full and adapter updates when the leg began.
    before_leg: [u64; 2],
    legs: Vec<LegReport>,
    /// In microseconds.
    latencies: Histogram<u64>,
    /// Of the masks' pixels, those that have a class, and all.
    coverage: [u64; 2],
    guard: GuardReport,
    link: BoxReport,
}

impl<'a> Jury<'a> {
    pub fn new(
        scenario: &'a Scenario,
        hello: &'a Hello,
        paths: &Paths,
        outputs: Outputs,
        frozen: Option<Frozen>,
    ) -> Result<Self, Error> {
        Ok(Self {
            // No fault that can be injected here fells a learner, so none is waited for.
            scorer: Scorer::new(scenario, [&hello.method; 2].map(String::as_str), &hello.classes, false)?,
            chronicle: paths.wants_page().then(|| Chronicle::new(hello.classes.len(), None)),
            scenario,
            hello,
            outputs,
            frozen,
            status: CameraStatus::default(),
            tally: Tally::default(),
            first_generation: 0,
            learnt: Vec::new(),
            remarks: Vec::new(),
            before_leg: [0; 2],
            legs: Vec::new(),
            latencies: Histogram::new(3).expect("three digits are allowed"),
            coverage: [0; 2],
            guard: GuardReport { enabled: hello.guarded, ..GuardReport::default() },
            link: BoxReport::default(),
        })
    }

    /// Counts begin at this.
    pub fn start(&mut self, status: CameraStatus) {
        (self.first_generation, self.status) = (status.generation, status);
    }

    pub fn hear(&mut self, status: CameraStatus) {
        let has_restarted = status.masks < self.status.masks;
        let (before, tally) = (mem::replace(&mut self.status, status), &mut self.tally);
        let (before, now) = (if has_restarted { CameraStatus::default() } else { before }, &self.status);
        let more = |total: &mut u64, count: fn(&CameraStatus) -> u64| {
            let more = count(now).saturating_sub(count(&before));
            *total = total.saturating_add(more);
            more
        };
        let full = more(&mut tally.full, |status| status.updates.full);
        let adapter = more(&mut tally.adapter, |status| status.updates.adapter);
        for (count, update) in [(full, Update::Full), (adapter, Update::Adapter)] {
            self.learnt.extend((0..count.min(MOST_LEARNT)).map(|_| (0, Some(update))));
        }
        more(&mut tally.promotions, |status| status.promotions);
        more(&mut tally.overtaken, |status| status.camera.dropped);
        let remarks = [
            (has_restarted, "the box has been started again"),
            (more(&mut tally.rollbacks, |status| status.rollbacks) > 0, "the box has rolled back"),
            (more(&mut tally.restarts, |status| status.restarts) > 0, "the box has started its learner again"),
            (now.latched.is_some() && before.latched.is_none(), "the box is latched to the factory model"),
        ];
        self.remarks.extend(remarks.iter().filter(|(is_news, _)| *is_news).map(|(_, remark)| (*remark).into()));
    }

    /// A mask has come that is of no frame which waits for one. The lead-in's last are not counted.
    pub fn stray(&mut self) {
        self.link.stray_masks += u64::from(self.link.sent > 0);
    }

    pub fn reconnected(&mut self) {
        self.link.reconnections += 1;
    }

    pub fn see(&mut self, flight: Flight, observer: &mut dyn Observer) -> Result<(), Error> {
        let Flight { shot, due, stamp, decoded, answer } = flight;
        let (part, width, height) = (&self.scenario.parts[shot.part], shot.frame.width, shot.frame.height);
        self.link.sent += u64::from(stamp.is_some());
        let mut placed = None;
        if let Some((_, info, png)) = &answer {
            let mask = decode_mask(png, "the box's mask".as_ref()).map_err(|error| Error::Failed(error.to_string()))?;
            let mask = placed.insert(mask.placed(info.transform, width, height));
            self.outputs.write_mask(&part.mask_folder(shot.round).join(&shot.mask_name), mask)?;
            self.coverage[0] += mask.classes.iter().filter(|&&class| class != IGNORED).count() as u64;
            self.coverage[1] += mask.classes.len() as u64;
        }
        let frozen = self.frozen.as_mut().zip(decoded).map(|(frozen, decoded)| frozen.mask(&decoded, width, height));
        let (frozen, mask) = (frozen.transpose()?, placed.as_ref());

        let (done, info) = answer.map(|(done, info, _)| (done, info)).unzip();
        let (latency, unfit) = (done.map(|done| done - due), info.as_ref().and_then(|info| unfit(info.validity)));
        latency.iter().for_each(|latency| self.latencies += latency.as_micros() as u64);
        unfit.iter().for_each(|&kind| *self.guard.unfit.entry(kind).or_default() += 1);
        if let Some((overlay, mask)) = self.outputs.overlay().zip(mask) {
            match &frozen {
                None => overlay.push(&shot.frame, mask)?,
                Some(frozen) => {
                    let panes = [(&*part.leg.name, None), ("frozen", Some(frozen)), (&*self.hello.method, Some(mask))];
                    overlay.push_panes(&shot.frame, &panes)?;
                }
            }
        }

        let mut totals = Counts::default();
        totals[Counted::Updates as usize] = self.tally.full.saturating_add(self.tally.adapter);
        totals[Counted::Rollbacks as usize] = self.tally.rollbacks;
        totals[Counted::Restarts as usize] = self.tally.restarts;
        let answer = Answer {
            mask,
            frozen: frozen.as_ref(),
            latency,
            done,
            is_unfit: unfit.is_some(),
            totals,
            ..Answer::default()
        };
        self.scorer.begin(&shot, due);
        let leg = self.scorer.see(&shot, &answer);
        match (&mut self.chronicle, mask.zip(info)) {
            (Some(chronicle), Some((mask, info))) => {
                let (label, frozen, learnt, remarks) =
                    (shot.label.as_ref(), frozen.as_ref(), &self.learnt, &self.remarks);
                let sight = Sight::new(shot.number, &shot.frame, mask);
                chronicle.see(Sight { label, frozen, latency, shift: info.shift, unfit, learnt, remarks, ..sight })?;
            }
            (Some(chronicle), None) => {
                self.remarks.iter().for_each(|remark| chronicle.note(shot.number, remark));
                chronicle.miss(shot.number, self.scorer.scores);
            }
            (None, _) => {}
        }
        self.learnt.clear();
        self.remarks.clear();
        observer.frame_done();
        self.end_leg(leg, observer);
        Ok(())
    }

    fn end_leg(&mut self, leg: Option<LegReport>, observer: &mut dyn Observer) {
        let Some(mut leg) = leg else { return };
        let [full, adapter] = mem::replace(&mut self.before_leg, [self.tally.full, self.tally.adapter]);
        leg.updates = updates(self.tally.full - full, self.tally.adapter - adapter, leg.frames);
        observer.leg_done(&leg);
        self.legs.push(leg);
    }

    /// `sender`'s is what only it knows.
    pub fn finish(
        mut self,
        sender: Report,
        started: Instant,
        failure: Option<&str>,
        observer: &mut dyn Observer,
    ) -> Result<Report, Error> {
        let leg = self.scorer.end_leg();
        self.end_leg(leg, observer);
        self.outputs.finish_overlay()?;
        let Self { hello, tally, status, link, .. } = self;
        let Tally { full, adapter, promotions, rollbacks, restarts, overtaken } = tally;
        let (frames, BoxReport { sent, stray_masks, reconnections, .. }) = (self.latencies.len(), link);
        let coverage = percent(self.coverage[0], self.coverage[1]).map(rounded);
        let report = Report {
            method: hello.method.parse().map_or("unknown", Method::name),
            engine: status.engine,
            pace: "camera",
            size: hello.size.clone(),
            classes: hello.classes.clone(),
            frames,
            seconds: rounded(started.elapsed().as_secs_f64()),
            interrupted: observer.wants_stop(),
            updates: updates(full, adapter, frames),
            rollbacks,
            guard: GuardReport { promotions, rollbacks, restarts, latched: status.latched, ..self.guard },
            latency_ms: Latency::of(&self.latencies),
            generation: Generations { start: self.first_generation, end: status.generation },
            chronicle: self.chronicle,
            remote: sender.remote.map(|own| BoxReport { sent, overtaken, stray_masks, reconnections, coverage, ..own }),
            ..sender
        };
        Ok(self.scorer.judge(report.with_legs(self.legs), failure))
    }
}

fn updates(full: u64, adapter: u64, frames: u64) -> Updates {
    Updates { full, adapter, skipped: frames.saturating_sub(full).saturating_sub(adapter) }
}

fn unfit(validity: Validity) -> Option<Unfit> {
    match validity {
        Validity::Valid => None,
        Validity::Black => Some(Unfit::Black),
        Validity::BlownOut => Some(Unfit::BlownOut),
        Validity::Frozen => Some(Unfit::Frozen),
        Validity::Corrupt => Some(Unfit::Corrupt),
        Validity::Blank => Some(Unfit::Blank),
    }
}
