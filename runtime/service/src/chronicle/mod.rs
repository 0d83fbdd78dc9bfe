//! What a page shows of a run, collected frame by frame in constant memory. It knows nothing of who serves.

mod series;
mod worst;

use std::{borrow::Cow, time::Duration};

use acclimate_adapt::{Grounds, Logits, Unfit, Update};
use acclimate_pipelines::{Frame, Mask};
use hdrhistogram::Histogram;
use series::Series;
pub use series::{Mean, Merge};
pub use worst::{Badness, Exhibit};

use crate::{Error, score::Confusion, session::Session};

/// Of a chart.
const POINTS: usize = 320;
/// The run is cut into at most this many parts, each of which keeps its worst frame, so that they are not all alike.
const PARTS: usize = 16;
const MOST_EVENTS: usize = 200;

/// One frame, and what became of it.
#[derive(Clone, Copy)]
pub struct Sight<'a> {
    /// It may skip.
    pub number: u64,
    pub frame: &'a Frame,
    pub mask: &'a Mask,
    pub label: Option<&'a Mask>,
    pub frozen: Option<&'a Mask>,
    pub latency: Option<Duration>,
    pub shift: Option<f32>,
    pub unfit: Option<Unfit>,
    /// The updates that have been heard of since the frame before. They are shown at this frame.
    pub learnt: &'a [(u64, Option<Update>)],
    pub grounds: &'a [Grounds],
    pub remarks: &'a [String],
    /// Fetches what `mask` was made from. Called only if the frame is among the worst.
    pub logits: Option<Fetch<'a>>,
}

type Fetch<'a> = &'a dyn Fn() -> Result<Option<Logits>, Error>;

impl<'a> Sight<'a> {
    /// With nothing but a mask known.
    pub fn new(number: u64, frame: &'a Frame, mask: &'a Mask) -> Self {
        Self {
            number,
            frame,
            mask,
            label: None,
            frozen: None,
            latency: None,
            shift: None,
            unfit: None,
            learnt: &[],
            grounds: &[],
            remarks: &[],
            logits: None,
        }
    }

    /// Of the frame that `session` has just served and learnt from.
    pub(crate) fn served(number: u64, frame: &'a Frame, session: &'a Session) -> Self {
        let last = &session.last;
        Self {
            latency: Some(last.latency),
            shift: last.shift,
            unfit: last.unfit,
            learnt: &last.learnt,
            grounds: &last.grounds,
            remarks: &last.remarks,
            ..Self::new(number, frame, session.mask())
        }
    }
}

/// Means over the frames of one point of a chart.
#[derive(Debug, Default)]
pub struct Stretch {
    pub miou: Mean,
    pub frozen_miou: Mean,
    pub shift: Mean,
    /// Per frame.
    pub full: Mean,
    pub adapter: Mean,
    pub unfit: Mean,
    pub loss: Mean,
    pub tau: Mean,
    pub thresholds: Vec<Mean>,
}

impl Stretch {
    fn means(&mut self, classes: usize) -> impl Iterator<Item = &mut Mean> {
        let Self { miou, frozen_miou, shift, full, adapter, unfit, loss, tau, thresholds } = self;
        thresholds.resize(classes, Mean::default());
        [miou, frozen_miou, shift, full, adapter, unfit, loss, tau].into_iter().chain(thresholds)
    }
}

impl Merge for Stretch {
    fn merge(&mut self, mut later: Self) {
        let classes = self.thresholds.len().max(later.thresholds.len());
        self.means(classes).zip(later.means(classes)).for_each(|(own, later)| own.merge(*later));
    }
}

#[derive(Debug)]
pub struct Event {
    pub frame: u64,
    pub text: String,
}

#[derive(Debug)]
pub struct Chronicle {
    classes: usize,
    pub(crate) shift_threshold: Option<f32>,
    /// The number after the highest.
    pub(crate) end: u64,
    pub(crate) series: Series<Stretch, POINTS>,
    /// In microseconds.
    pub(crate) latencies: Histogram<u64>,
    /// The first, and the count of the rest.
    pub(crate) events: Vec<Event>,
    pub(crate) more_events: u64,
    /// Of the frame before.
    unfit: Option<Unfit>,
    worst: Series<Option<Exhibit>, PARTS>,
}

impl Chronicle {
    pub fn new(classes: usize, shift_threshold: Option<f32>) -> Self {
        Self {
            classes,
            shift_threshold,
            end: 0,
            series: Series::default(),
            latencies: Histogram::new(3).expect("three digits are allowed"),
            events: Vec::new(),
            more_events: 0,
            unfit: None,
            worst: Series::default(),
        }
    }

    pub fn see(&mut self, sight: Sight<'_>) -> Result<(), Error> {
        let number = sight.number;
        sight.latency.iter().for_each(|latency| self.latencies += latency.as_micros() as u64);
        if let Some(kind) = sight.unfit.filter(|_| sight.unfit != self.unfit) {
            self.note(number, &format!("frames are {kind} from here, so they are served but not learnt from"));
        }
        self.unfit = sight.unfit;
        sight.remarks.iter().for_each(|remark| self.note(number, remark));

        let [served, frozen] = [Some(sight.mask), sight.frozen].map(|mask| Some(self.confusion(sight.label?, mask?)));
        let scores = [&served, &frozen].map(|confusion| confusion.as_ref()?.miou());
        let updates = |kind| sight.learnt.iter().filter(|(_, update)| *update == Some(kind)).count() as f64;
        let stretch = self.score(number, scores);
        stretch.shift.add(sight.shift);
        stretch.full.add(Some(updates(Update::Full)));
        stretch.adapter.add(Some(updates(Update::Adapter)));
        stretch.unfit.add(Some(sight.unfit.is_some()));
        for Grounds { loss, tau, thresholds } in sight.grounds {
            stretch.loss.add(Some(*loss));
            stretch.tau.add(Some(*tau));
            stretch.thresholds.resize(thresholds.len(), Mean::default());
            stretch.thresholds.iter_mut().zip(thresholds).for_each(|(mean, &threshold)| mean.add(Some(threshold)));
        }

        let badness = Badness::of(&sight, served.and_then(|confusion| confusion.pixel_accuracy()));
        let worst = self.worst.at(number);
        if worst.as_ref().is_none_or(|worst| badness > worst.badness) {
            *worst = Some(Exhibit::new(&sight, badness, scores)?);
        }
        Ok(())
    }

    /// Takes a frame that got no mask, with the mIoU of what stood in for it and the frozen model's.
    pub fn miss(&mut self, number: u64, scores: [Option<f64>; 2]) {
        self.score(number, scores);
    }

    fn score(&mut self, number: u64, [served, frozen]: [Option<f64>; 2]) -> &mut Stretch {
        self.end = self.end.max(number.saturating_add(1));
        let stretch = self.series.at(number);
        stretch.miou.add(served);
        stretch.frozen_miou.add(frozen);
        stretch
    }

    /// Lists something among the guard's events.
    pub fn note(&mut self, frame: u64, text: &str) {
        if self.events.len() < MOST_EVENTS {
            self.events.push(Event { frame, text: text.into() });
        } else {
            self.more_events += 1;
        }
    }

    fn confusion(&self, label: &Mask, mask: &Mask) -> Confusion {
        let fits = (mask.width, mask.height) == (label.width, label.height);
        let mask = if fits { Cow::Borrowed(mask) } else { Cow::Owned(mask.resized(label.width, label.height)) };
        let mut confusion = Confusion::new(self.classes);
        confusion.add(label, &mask);
        confusion
    }

    /// The worst frame of each part of the run, the worst of them first.
    pub(crate) fn worst(&self) -> Vec<&Exhibit> {
        let mut worst: Vec<&Exhibit> = self.worst.iter().filter_map(|(_, worst)| worst.as_ref()).collect();
        worst.sort_by(|a, b| b.badness.partial_cmp(&a.badness).expect("badness is finite"));
        worst
    }
}
