//! The loop that `run` and `replay` share: serve, write, learn; and at the end, close everything in a safe order.

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use acclimate_graph::Size;
use acclimate_pipelines::{Frame, FrameRate, Framing, Mask};

use crate::{
    Chronicle, Error, GuardReport, LegReport, Observer, Options, Pace, Paths, Report, Sight,
    classify::Tally,
    hazards::Hazards,
    model::Footage,
    outputs::Outputs,
    recording::{Header, Recorder, Taken},
    rig::{Order, Rig},
    score::{percent, rounded},
    session::Session,
    watch::Watch,
};

/// The longest sleep before looking for a stop signal.
const NAP: Duration = Duration::from_millis(50);

/// What is known of the frames before the first is read.
#[derive(Default)]
pub struct Route {
    pub title: String,
    pub footage: Footage,
    pub frames: Option<u64>,
    pub rate: Option<FrameRate>,
    /// Of the first frame, as memory is found for its mask before any is served.
    pub size: Option<Size>,
    /// Whether any frame comes with a label. A page then has the frozen model score on it too.
    pub is_labelled: bool,
    /// Files and folders that are read.
    pub inputs: Vec<PathBuf>,
    /// Where the first masks go, within the folder of masks.
    pub mask_folders: Vec<PathBuf>,
    /// If they come from one: its name, and what the network is shown of them.
    pub camera: Option<(String, Framing)>,
}

pub struct Drive<'a> {
    order: Order<'a>,
    state: Option<PathBuf>,
    observer: &'a mut dyn Observer,
    pub session: Session,
    pub outputs: Outputs,
    /// If a page is asked for. It ends up in the report.
    pub chronicle: Option<Chronicle>,
    /// Of the next frame. It counts up from 0, the frames that get no mask too.
    pub number: u64,
    /// For a classifier.
    pub tally: Option<Tally>,
    watch: Option<Watch>,
    recorder: Option<Recorder>,
    /// In shadow mode, the pixels on which the two masks agree, and all of them.
    agreement: [u64; 2],
    legs: Vec<LegReport>,
    started: Instant,
}

impl<'a> Drive<'a> {
    pub fn start(
        options: &'a Options,
        paths: &Paths,
        route: Route,
        observer: &'a mut dyn Observer,
    ) -> Result<Self, Error> {
        Self::of(Order::new(options, route.footage, observer)?, paths, route, observer, |order| order.place())
    }

    /// As [`start`](Self::start), with `place` to choose the engine.
    pub fn of(
        order: Order<'a>,
        paths: &Paths,
        mut route: Route,
        observer: &'a mut dyn Observer,
        place: impl FnOnce(&mut Order<'_>) -> Result<Rig, Error>,
    ) -> Result<Self, Error> {
        let options = order.options;
        let (rate, may_fall_back, records) =
            (options.pace.rate(route.rate), order.origin.is_none(), paths.record.is_some());
        let mut order = Order { mask_size: route.size, rate, may_fall_back, records, ..order };
        route.inputs.extend(order.model.trained()?.files().into_iter().chain(options.layers.file.clone()));
        let rig = place(&mut order)?;
        let (names, is_endless) =
            (rig.job().network.config.class_names(), order.scheduler.is_some() && options.frames.is_none());
        let tally = rig.job().classifies().then(|| Tally::new(paths, names.clone(), is_endless)).transpose()?;
        if tally.is_none() && paths.top.is_some() {
            return Err(Error::BadInput("--top is for a classifier, and this model makes masks".into()));
        }
        let outputs = Outputs::open(paths, &route, &names)?;
        let watch = Watch::open(paths, &route, &order, &rig)?;
        // Last, so that no other mistake even creates the state folder.
        let mut session = Session::start(rig, &order, paths.state.as_deref())?;
        let recorder = paths.record.as_ref().map(|path| {
            let is_patient = route.camera.is_none() || options.pace == Pace::Lockstep;
            let (camera, framing) = route.camera.take().unwrap_or(("camera".into(), Framing::default()));
            let header = Header { framing, ..Header::of(&order, &session.rig.team, session.rig.method) };
            Recorder::start(path, header, session.take_origin(), &camera, is_patient)
        });
        let recorder = recorder.transpose()?;

        let mut description = session.describe();
        if session.generation().start > 0 {
            description += &format!(", resuming from generation {}", session.generation().start);
        } else if paths.state.is_some() {
            description += ", starting from the factory model";
        }
        match (route.footage, order.model.is_bundled()) {
            (Footage::Simulated, true) => observer
                .note("The scene and its weather are simulated, and the bundled model was trained on its clear days."),
            (Footage::Simulated, false) => observer.note("The scene and its weather are simulated."),
            (Footage::Real, true) => {
                log::warn!("the bundled model has seen only the simulator, so its masks of real footage mean little")
            }
            (Footage::Real, false) | (Footage::Recorded, _) => {}
        }
        if let Some(url) = watch.as_ref().and_then(|watch| watch.describe(&session, &route)) {
            observer.note(&format!("The live view is at {url}"));
        }
        observer.started(&description, route.frames.into_iter().chain(options.frames).min());
        Ok(Self {
            order,
            state: paths.state.clone(),
            recorder,
            observer,
            chronicle: paths
                .wants_page()
                .then(|| Chronicle::new(session.class_names().len(), session.job().shift_threshold())),
            number: 0,
            tally,
            session,
            outputs,
            watch,
            agreement: [0; 2],
            legs: Vec::new(),
            started: Instant::now(),
        })
    }

    /// Drops the session, as a kill would, and starts another from the state folder. The counts go on.
    pub fn restarted(mut self) -> Result<Self, Error> {
        self.session.die();
        let estate = self.session.into_estate();
        self.session = Session::start(self.order.place()?, &self.order, self.state.as_deref())?;
        let text = format!("started again, from generation {}", self.session.generation().start);
        self.observer.note(&format!("Frame {}: {text}.", self.number));
        self.chronicle.iter_mut().for_each(|chronicle| chronicle.note(self.number, &text));
        self.session.inherit(estate);
        Ok(self)
    }

    pub fn hazards(&self) -> &Hazards {
        &self.order.config.hazards
    }

    pub fn wants_frame(&self) -> bool {
        !self.observer.wants_stop() && self.order.options.frames.is_none_or(|limit| self.session.frames() < limit)
    }

    /// Lays the job's weather over the next frame, which is one of `count`.
    pub fn weather(&self, mut frame: Frame, count: u64) -> Result<Frame, Error> {
        let (options, progress) = (self.order.options, self.number as f32 / count.saturating_sub(1).max(1) as f32);
        options.weather.apply(&mut frame, options.seed, self.number, progress)?;
        Ok(frame)
    }

    /// Serves `frame`, writes its mask as `name`, and only then learns from it. `caption` says where it is from.
    pub fn take(&mut self, frame: &Frame, label: Option<&Mask>, name: &Path, caption: &str) -> Result<(), Error> {
        self.serve(frame)?;
        self.outputs.write_mask(name, self.session.mask())?;
        self.learn(frame, label, caption)
    }

    pub fn serve(&mut self, frame: &Frame) -> Result<(), Error> {
        self.session.unserved = self.number.saturating_sub(self.session.frames());
        self.session.serve(frame, self.observer).map(drop)
    }

    /// The next frame gets no mask. The frozen model still sees `frame`, if the camera sent one. With `waits`, its
    /// time has yet to pass.
    pub fn skip(&mut self, frame: Option<&Frame>, label: Option<&Mask>, waits: bool) -> Result<(), Error> {
        if waits {
            self.session.pass(|| self.observer.wants_stop());
        }
        self.watch.iter_mut().try_for_each(|watch| watch.glance(frame, label.is_some()))?;
        self.tally
            .iter_mut()
            .for_each(|tally| tally.skip(self.watch.as_ref().map_or(&[], Watch::frozen_probabilities)));
        self.observer.frame_done();
        self.number += 1;
        self.session.idle()
    }

    /// No frame comes for so long.
    pub fn stall(&mut self, time: Duration) -> Result<(), Error> {
        let until = Instant::now() + time;
        while let Some(left) = until.checked_duration_since(Instant::now()).filter(|_| !self.observer.wants_stop()) {
            thread::sleep(left.min(NAP));
            self.session.idle()?;
        }
        Ok(())
    }

    /// Of the last frame, if it is compared.
    pub fn frozen_mask(&self) -> Option<&Mask> {
        self.watch.as_ref()?.frozen_mask()
    }

    pub fn is_recording(&self) -> bool {
        self.recorder.is_some()
    }

    /// Adds the frame that was learnt from last to the recording.
    pub fn record(&mut self, taken: Option<Taken<'_>>) {
        let both = self.recorder.iter_mut().zip(taken);
        both.for_each(|(recorder, taken)| recorder.frame(self.number - 1, taken, &self.session.last));
    }

    /// Learns from `frame`, whose mask has been served, and shows it to those who watch. Only they see `label`.
    pub fn learn(&mut self, frame: &Frame, label: Option<&Mask>, caption: &str) -> Result<(), Error> {
        self.session.learn(frame)?;
        self.watch.iter_mut().try_for_each(|watch| watch.see(frame, label.is_some(), &self.session))?;
        if let Some(tally) = &mut self.tally {
            let frozen = self.watch.as_ref().map_or(&[][..], Watch::frozen_probabilities);
            tally.see(self.number, &self.session, frozen, self.observer);
        }
        self.observer.frame_done();
        self.report_legs();

        let (session, frozen) = (&self.session, self.watch.as_ref().and_then(Watch::frozen_mask));
        if let Some(chronicle) = &mut self.chronicle {
            let logits = || session.logits();
            chronicle.see(Sight {
                label,
                frozen,
                logits: Some(&logits),
                ..Sight::served(self.number, frame, session)
            })?;
        }
        self.number = self.number.saturating_add(1);
        match (self.outputs.overlay(), self.watch.as_ref().is_some_and(|watch| watch.compare)) {
            (Some(overlay), true) => {
                let adapted = (session.rig.method.name(), Some(session.adapted_mask()));
                overlay.push_panes(frame, &[(caption, None), ("frozen", frozen), adapted])?;
            }
            (Some(overlay), false) => overlay.push(frame, session.mask())?,
            (None, _) => {}
        }
        if let Some(shadow) = session.shadow_mask() {
            let same = shadow.classes.iter().zip(&session.mask().classes).filter(|(a, b)| a == b).count();
            self.agreement = [self.agreement[0] + same as u64, self.agreement[1] + shadow.classes.len() as u64];
        }
        Ok(())
    }

    pub fn end_leg(&mut self, leg: LegReport) {
        self.session.ledger.end_leg(leg);
        self.report_legs();
    }

    fn report_legs(&mut self) {
        while let Some(leg) = self.session.ledger.settled_leg() {
            self.observer.leg_done(&leg);
            self.legs.push(leg);
        }
    }

    /// Closes a drive that ended with `outcome`. What was learnt is saved, unless the input turned out to be bad.
    pub fn finish(self, outcome: Result<(), Error>) -> Result<Report, Error> {
        self.finish_with(outcome, |report, failure| failure.map_or(Ok(report), Err))
    }

    /// As [`finish`](Self::finish). `settle` has the report and any failure, and says which of them stands.
    pub fn finish_with(
        mut self,
        outcome: Result<(), Error>,
        settle: impl FnOnce(Report, Option<Error>) -> Result<Report, Error>,
    ) -> Result<Report, Error> {
        let seconds = self.started.elapsed().as_secs_f64();
        let [learnt, saved] = self.session.close(!matches!(outcome, Err(Error::BadInput(_))));
        self.report_legs();
        let closed = self.outputs.finish_overlay();
        let recorded = self.recorder.take().map_or(Ok(()), |recorder| {
            recorder.commands(&self.session.commands);
            recorder.finish()
        });
        let mut errors = [outcome, learnt, saved, closed, recorded].into_iter().filter_map(Result::err);
        let failure = errors.next();
        let is_other = |other: &Error| Some(other.to_string()) != failure.as_ref().map(Error::to_string);
        errors.filter(is_other).for_each(|other| log::warn!("{other}"));

        let [same, all] = self.tally.as_ref().map_or(self.agreement, |tally| tally.agreement);
        let shadow_agreement = percent(same, all).map(rounded);
        let guard = GuardReport { shadow_agreement, ..self.session.guard_report() };
        let report = Report {
            method: self.session.rig.method.name(),
            fallback: self.session.rig.fallback,
            engine: self.session.engine(),
            engine_reason: self.session.engine_reason(),
            tensorrt: self.session.tensorrt_report(),
            pace: self.order.options.pace.name(),
            rate: self.session.rate(),
            size: self.session.job().size.to_string(),
            classes: self.session.class_names(),
            frames: self.session.frames(),
            late: self.session.late(),
            seconds: rounded(seconds),
            interrupted: self.observer.wants_stop(),
            answers: self.tally.map(|tally| tally.answers.unwrap_or_default()),
            updates: self.session.ledger.total(),
            rollbacks: guard.rollbacks,
            guard,
            latency_ms: self.session.latency(),
            generation: self.session.generation(),
            chronicle: self.chronicle,
            ..Report::default()
        };
        let report = settle(report.with_legs(self.legs), failure)?;
        self.outputs.write_report(&report)?;
        Ok(report)
    }
}
