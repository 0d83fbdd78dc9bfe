//! One model serving and learning from a stream of frames, at either pace, with its counts.

mod clock;
mod cue;
mod handover;
mod journal;
mod mishap;
mod operate;
mod period;
mod saving;
mod team;
mod warden;

use std::{
    path::Path,
    time::{Duration, Instant, SystemTime},
};

use acclimate_adapt::{Grounds, Job, Logits, Screen, Unfit, Update};
use acclimate_graph::Size;
use acclimate_pipelines::{Frame, Mask, MaskInfo, Scaler, Transform, Validity};
use clock::Clock;
pub use cue::Cue;
use handover::Handover;
use hdrhistogram::Histogram;
pub use operate::{Inhibit, Operation};
use team::Learning;
pub use team::Team;
use warden::Warden;

use crate::{
    Error, Observer, Pace, Rate,
    ledger::Ledger,
    playback::Playback,
    recording::{Decisions, Header, Origin},
    report::{Generations, GuardReport, Latency},
    rig::{Fallback, Order, Rig},
    scheduler::Cadence,
    tensorrt::Candidate,
};

/// How long a camera's learner may take to end its update when the service stops.
const LAST_UPDATE: Duration = Duration::from_millis(1200);

pub struct Session {
    pub rig: Rig,
    /// `None` when nothing learns.
    warden: Option<Warden>,
    handover: Option<Handover>,
    /// In a recording, TensorRT waits for the frame at which it took over. With whether it is for the plain server.
    deferred: Option<(Candidate, bool)>,
    pub cue: Option<Cue>,
    /// Since the last frame.
    pub commands: Vec<Operation>,
    /// The frames so far that it was never given. They count in the numbers that people are told.
    pub unserved: u64,
    clock: Clock,
    /// For a camera, whose masks say whether they are valid even where nothing learns.
    screen: Option<Screen>,
    seed: u64,
    scaler: Scaler,
    mask: Mask,
    /// In shadow mode, what would have been served.
    shadow: Option<Mask>,
    /// Microseconds from frame to mask. A histogram, so that memory stays flat however long the job runs.
    latencies: Histogram<u64>,
    first_generation: u64,
    pub ledger: Ledger,
    pub last: Provenance,
}

/// Of the frame that was served last.
#[derive(Default)]
pub struct Provenance {
    pub latency: Duration,
    pub shift: Option<f32>,
    /// Of the weights that made its mask.
    pub generation: u64,
    /// Whether the guard's copy of the factory model made it.
    pub is_plain: bool,
    pub unfit: Option<Unfit>,
    /// What a camera's frame showed, if no scene.
    pub invalid: Option<Unfit>,
    /// What has been learnt, and from which frames, since the frame before.
    pub learnt: Vec<(u64, Option<Update>)>,
    pub grounds: Vec<Grounds>,
    pub remarks: Vec<String>,
    /// That came before it.
    pub commands: Vec<Operation>,
    pub decisions: Decisions,
}

pub fn size_of_frame(frame: &Frame) -> Size {
    Size::new(frame.width as usize, frame.height as usize)
}

/// Gives `mask` the size of `frame`.
pub fn fit<'a>(mask: &'a mut Mask, frame: &Frame) -> &'a mut [u8] {
    (mask.width, mask.height) = (frame.width, frame.height);
    mask.classes.resize(size_of_frame(frame).area(), 0);
    &mut mask.classes
}

impl Session {
    /// With a `state`, goes on from the ring in that folder and saves there. A frozen model leaves the folder alone.
    pub fn start(mut rig: Rig, order: &Order<'_>, state: Option<&Path>) -> Result<Self, Error> {
        let config = &order.config;
        let mut warden =
            rig.job().settings.as_ref().map(|_| Warden::new(&rig.team, &rig.factory, config, order.options.seed));
        if let Some(warden) = &mut warden {
            (warden.strayed, warden.origin) =
                (rig.offer.as_ref().map(|_| Vec::new()), order.records.then(Origin::default));
            let header = Header::of(order, &rig.team, rig.method);
            (warden.journal.settings, warden.journal.excerpt.header) = (header.settings.clone(), header);
            order.origin.iter().try_for_each(|origin| warden.start_from(&mut rig.team, &rig.factory, origin))?;
        }
        match (state, &mut warden) {
            (Some(folder), Some(warden)) => warden.resume(&mut rig.team, &rig.factory, folder, config)?,
            (Some(folder), None) => log::warn!("a frozen model neither reads nor writes {}", folder.display()),
            (None, _) => {}
        }
        let strayed = warden.as_mut().and_then(|warden| warden.strayed.take()).unwrap_or_default();
        let ticker = rig.team.supervisor().map(|supervisor| supervisor.ticker.clone());
        let seat = || order.scheduler.clone().unwrap_or_default().seat(ticker);
        let mut session = Self {
            handover: None,
            deferred: None,
            cue: None,
            commands: Vec::new(),
            unserved: 0,
            clock: match order.rate.filter(|_| order.origin.is_none()) {
                None => Clock::Lockstep,
                Some(_) if order.scheduler.is_some() => Clock::Live(Cadence::default(), seat()),
                Some(rate) => Clock::Played(Playback::new(rate, matches!(order.options.pace, Pace::Camera(_))), seat()),
            },
            screen: order.scheduler.as_ref().map(|_| Screen::default()),
            seed: order.options.seed,
            scaler: Scaler::default(),
            mask: Mask::default(),
            shadow: (config.guard.shadow && warden.is_some()).then(Mask::default),
            latencies: Histogram::new(3).expect("three digits are allowed"),
            first_generation: warden.as_ref().map_or(0, |warden| warden.updates),
            ledger: Ledger::default(),
            last: Provenance::default(),
            warden,
            rig,
        };
        session.offer_to_tensorrt(order, &strayed).map(|()| session)
    }

    /// What it started from, if it was ordered to keep that.
    pub fn take_origin(&mut self) -> Origin {
        self.warden.as_mut().and_then(|warden| warden.origin.take()).unwrap_or_default()
    }

    pub fn job(&self) -> &Job {
        self.rig.job()
    }

    pub fn describe(&self) -> String {
        let (job, Rig { method, fallback, reason, .. }) = (self.job(), &self.rig);
        let gate = if *fallback == Some(Fallback::Adapter) { " (adapter updates only)" } else { "" };
        let shadow = if self.shadow.is_some() { " in shadow mode" } else { "" };
        let hint = " (uncalibrated; it adapts far better after `acclimate calibrate FRAMES --model DIR --out DIR`)";
        let hint = if job.lacks_calibration { hint } else { "" };
        let lacks_icat = job.classifies() && job.settings.as_ref().is_some_and(|settings| settings.icat);
        let hint = if lacks_icat { " (for a classifier, adapt.threshold stands in for ICAT)" } else { hint };
        let pace = match &self.clock {
            Clock::Lockstep => String::new(),
            Clock::Played(playback, _) => format!(", in real time at {}", playback.rate),
            Clock::Live(..) => ", in real time".into(),
        };
        let reason = reason.as_ref().map(|reason| format!(" because {reason}")).unwrap_or_default();
        format!("{method}{gate}{shadow}{hint} at {} on {}{reason}{pace}", job.size, job.engine.describe())
    }

    pub fn class_names(&self) -> Vec<String> {
        self.job().network.config.class_names()
    }

    pub fn frames(&self) -> u64 {
        self.ledger.frames()
    }

    /// `None` in lockstep, and for a camera.
    pub fn rate(&self) -> Option<Rate> {
        if let Clock::Played(playback, _) = &self.clock { Some(playback.rate) } else { None }
    }

    pub fn late(&self) -> u64 {
        if let Clock::Played(playback, _) = &self.clock { playback.late } else { 0 }
    }

    /// Between a camera's frames, as measured.
    pub fn period(&self) -> Duration {
        if let Clock::Live(cadence, _) = &self.clock { cadence.period } else { Duration::ZERO }
    }

    /// A camera's frame came at this time, and is about to be served. `number` counts those that were dropped too.
    pub fn arrived(&mut self, at: Instant, number: u64) {
        if let Clock::Live(cadence, _) = &mut self.clock {
            cadence.arrived(at, number);
        }
    }

    /// Whether the factory model serves, with no alignment, in place of a method that learns.
    fn is_plain(&self) -> bool {
        let is_held = |warden: &Warden| warden.latch.is_some() || warden.inhibit == Inhibit::Frozen;
        self.shadow.is_some() || self.warden.as_ref().is_some_and(is_held)
    }

    /// The number of updates that have been made, over all runs.
    pub fn generation(&self) -> Generations {
        Generations { start: self.first_generation, end: self.warden.as_ref().map_or(0, |warden| warden.updates) }
    }

    pub fn latency(&self) -> Latency {
        Latency::of(&self.latencies)
    }

    /// The counts alone.
    pub fn guard_counts(&self) -> Option<&GuardReport> {
        Some(&self.warden.as_ref()?.journal.counts)
    }

    pub fn guard_report(&self) -> GuardReport {
        self.warden.as_ref().map_or_else(GuardReport::default, |warden| GuardReport {
            enabled: warden.rules.enabled,
            shadow: warden.rules.shadow,
            latched: warden.latch.clone(),
            served: warden.rules.enabled.then(|| warden.lineage.served().number),
            good: warden.rules.enabled.then(|| warden.lineage.good().number),
            ..warden.journal.counts.clone()
        })
    }

    /// Leaves the frames so far out of [`latency`](Self::latency).
    pub fn end_warm_up(&mut self) {
        self.latencies.reset();
    }

    /// Makes the mask of `frame`, at its size, and returns when the frame was due. In real time it first waits for
    /// that moment, unless `observer` wants a stop.
    pub fn serve(&mut self, frame: &Frame, observer: &mut dyn Observer) -> Result<Instant, Error> {
        let (mask_size, size, number) = (size_of_frame(frame), self.job().size, self.frames());
        self.rig.team.prepare(mask_size)?;
        self.await_lockstep_update()?;
        self.attend_tensorrt(frame, observer)?;
        let due = self.clock.begin_frame(|| observer.wants_stop());

        let tensorrt = self.tensorrt_report().is_some_and(|report| report.from_frame == Some(number));
        let (start, team) = (Instant::now(), &mut self.rig.team);
        let (rgb, mask) =
            (self.scaler.scale(frame, size.width as u32, size.height as u32)?, fit(&mut self.mask, frame));
        self.last = Provenance {
            invalid: self.screen.as_mut().and_then(|screen| screen.look(rgb, size)),
            commands: std::mem::take(&mut self.commands),
            decisions: Decisions { tensorrt, ..Decisions::default() },
            ..Default::default()
        };
        match (&mut self.warden, self.cue.as_ref().and_then(|cue| cue.staged.as_ref())) {
            (None, _) => team.serve(rgb, mask_size, mask)?,
            (Some(_), Some((rgb, generation, is_plain))) => {
                (self.last.generation, self.last.is_plain) = (*generation, *is_plain);
                (if *is_plain { Team::serve_plain } else { Team::serve })(team, rgb, mask_size, mask)?;
                self.last.shift = team.server.shift();
            }
            (Some(warden), None) => {
                warden.journal.frame = number.saturating_add(self.unserved);
                if warden.latch.is_some() || warden.inhibit == Inhibit::Frozen || self.shadow.is_some() {
                    team.serve_plain(rgb, mask_size, mask)?;
                    self.last.is_plain = true;
                } else {
                    self.last.generation = if team.server.wants_teacher() { warden.generation(team) } else { 0 };
                    self.last.unfit = warden.serve(team, rgb, mask_size, mask)?;
                    self.last.shift = team.server.shift();
                    if self.last.unfit == Some(Unfit::Collapsed) {
                        (self.last.generation, self.last.is_plain) = (0, true);
                    }
                }
            }
        }
        self.last.latency = start.elapsed();
        self.latencies += self.last.latency.as_micros() as u64;
        self.ledger.served();
        Ok(due)
    }

    /// Of the mask that was served last, for a frame that is as its camera sent it.
    pub fn info(&self, camera: &str, sequence: u64, captured: SystemTime) -> MaskInfo {
        let validity = match self.last.invalid {
            None | Some(Unfit::Collapsed) => Validity::Valid,
            Some(Unfit::Black) => Validity::Black,
            Some(Unfit::BlownOut) => Validity::BlownOut,
            Some(Unfit::Blank) => Validity::Blank,
            Some(Unfit::Frozen) => Validity::Frozen,
            Some(Unfit::Corrupt) => Validity::Corrupt,
        };
        let (&Provenance { generation, shift, .. }, source) = (&self.last, [self.mask.width, self.mask.height]);
        MaskInfo {
            camera: camera.into(),
            sequence,
            captured,
            rtp: None,
            source,
            transform: Transform::IDENTITY,
            generation,
            shift,
            validity,
        }
    }

    /// The mask that was served last.
    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// What that was made from. They are fetched from the device.
    pub fn logits(&self) -> Result<Option<Logits>, Error> {
        let team = &self.rig.team;
        Ok(team.plain.as_ref().filter(|_| self.last.is_plain).unwrap_or(&team.server).logits()?)
    }

    /// What a classifier served in place of a mask: a probability for each class.
    pub fn probabilities(&self) -> &[f32] {
        let team = &self.rig.team;
        team.plain.as_ref().filter(|_| self.last.is_plain).unwrap_or(&team.server).probabilities()
    }

    /// In shadow mode, those that would have been served. Otherwise none.
    pub fn shadow_probabilities(&self) -> &[f32] {
        let is_held = |warden: &Warden| warden.latch.is_some() || warden.inhibit == Inhibit::Frozen;
        match self.shadow {
            None => &[],
            Some(_) if self.warden.as_ref().is_some_and(is_held) => self.probabilities(),
            Some(_) => self.rig.team.server.probabilities(),
        }
    }

    /// In shadow mode, the mask that would have been served. [`learn`](Self::learn) makes it.
    pub fn shadow_mask(&self) -> Option<&Mask> {
        self.shadow.as_ref()
    }

    /// The method's own, whether it was served or not.
    pub fn adapted_mask(&self) -> &Mask {
        self.shadow.as_ref().unwrap_or(&self.mask)
    }

    /// Learns from `frame`, which was served last, or in real time offers it to the learner.
    pub fn learn(&mut self, frame: &Frame) -> Result<(), Error> {
        let (number, size) = (self.frames() - 1, self.job().size);
        let Cue { decisions, staged } = self.cue.take().unwrap_or_default();
        if let Some((warden, shadow)) = self.warden.as_mut().zip(self.shadow.as_mut()) {
            if staged.is_some() || warden.latch.is_some() || warden.inhibit == Inhibit::Frozen {
                shadow.clone_from(&self.mask);
            } else {
                let rgb = self.scaler.scale(frame, size.width as u32, size.height as u32)?;
                self.last.unfit = warden.serve(&mut self.rig.team, rgb, size_of_frame(frame), fit(shadow, frame))?;
                self.last.shift = self.rig.team.server.shift();
            }
        }
        if staged.is_none() {
            let fit = self.last.unfit.is_none();
            self.warden.iter_mut().try_for_each(|warden| warden.learn(&mut self.rig.team, number, fit))?;
            self.hear_learner(decisions)?;
            self.warden.iter_mut().try_for_each(|warden| warden.count_period(&mut self.rig.team, number))?;
            self.rig.team.anticipate()?;
        }
        self.clock.end_frame();
        self.count();
        self.idle()
    }

    /// Does what is due whether frames come or not.
    pub fn idle(&mut self) -> Result<(), Error> {
        self.warden.iter_mut().try_for_each(|warden| warden.save_if_due(&self.rig.team))
    }

    fn count(&mut self) {
        if let Some(warden) = &mut self.warden {
            warden.learnt.iter().for_each(|&(frame, update)| self.ledger.learnt(frame, update));
            self.last.learnt.append(&mut warden.learnt);
            self.last.grounds.append(&mut warden.grounds);
            self.last.remarks.append(&mut warden.journal.remarks);
        }
        let is_learning = self.warden.as_ref().is_some_and(|warden| warden.is_learning() && !warden.closing);
        if !is_learning || matches!(self.rig.team.learning, Learning::InTurn(..)) {
            self.ledger.settle();
        }
    }

    /// A GPU may still be busy with an update when [`learn`](Self::learn) returns. Clocks need to know.
    pub fn await_lockstep_update(&self) -> Result<(), Error> {
        Ok(self.job().engine.finish()?)
    }

    /// Ends learning, and saves what was learnt if `save` allows. Returns how each of the two went.
    pub fn close(&mut self, save: bool) -> [Result<(), Error>; 2] {
        let save = save && self.frames() > 0;
        let until = matches!(self.clock, Clock::Live(..)).then(|| Instant::now() + LAST_UPDATE);
        self.handover.iter_mut().for_each(|handover| handover.relay.close());
        let outcomes =
            self.warden.as_mut().map_or([Ok(()), Ok(())], |warden| warden.close(&mut self.rig.team, save, until));
        self.count();
        outcomes
    }
}
