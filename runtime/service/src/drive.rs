//! The loop that `run` and `replay` share: serve, write, learn; and at the end, close everything in a safe order.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use acclimate_graph::Size;
use acclimate_pipelines::{Frame, FrameRate, Mask, Weather};

use crate::{
    Chronicle, Error, GuardReport, LegReport, Observer, Options, Paths, Report, Sight,
    model::Footage,
    outputs::Outputs,
    rig::{Order, Rig},
    score::{mean, percent, rounded},
    session::Session,
    watch::Watch,
};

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
}

/// Of one frame.
pub struct Masks<'a> {
    pub served: &'a Mask,
    /// When comparing.
    pub frozen: Option<&'a Mask>,
    /// In shadow mode, what would have been served.
    pub shadow: Option<&'a Mask>,
}

pub struct Drive<'a> {
    options: &'a Options,
    observer: &'a mut dyn Observer,
    pub session: Session,
    pub outputs: Outputs,
    /// If a page is asked for. It ends up in the report.
    pub chronicle: Option<Chronicle>,
    /// That the next frame has in the chronicle. It counts up from 0, unless it is set.
    pub number: u64,
    watch: Option<Watch>,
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
        let mut order =
            Order { mask_size: route.size, rate: options.pace.rate(route.rate), may_fall_back: true, ..order };
        route.inputs.extend(order.model.trained()?.files().into_iter().chain(options.layers.file.clone()));
        let rig = place(&mut order)?;
        let outputs = Outputs::open(paths, &route, &rig.job().network.config.class_names())?;
        let watch = Watch::open(paths, &route, &order, &rig)?;
        // Last, so that no other mistake even creates the state folder.
        let session = Session::start(rig, &order, paths.state.as_deref())?;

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
            (Footage::Real, false) => {}
        }
        if let Some(url) = watch.as_ref().and_then(|watch| watch.describe(&session, &route)) {
            observer.note(&format!("The live view is at {url}"));
        }
        observer.started(&description, route.frames.into_iter().chain(options.frames).min());
        Ok(Self {
            options,
            observer,
            chronicle: paths
                .wants_page()
                .then(|| Chronicle::new(session.class_names().len(), session.job().shift_threshold())),
            number: 0,
            session,
            outputs,
            watch,
            agreement: [0; 2],
            legs: Vec::new(),
            started: Instant::now(),
        })
    }

    pub fn wants_frame(&self) -> bool {
        !self.observer.wants_stop() && self.options.frames.is_none_or(|limit| self.session.frames() < limit)
    }

    /// Lays `own` weather and then the job's over the next frame, which is number `index` of the `count` in its leg.
    pub fn weather(&self, mut frame: Frame, own: &Weather, index: u64, count: u64) -> Result<Frame, Error> {
        let progress = index as f32 / count.saturating_sub(1).max(1) as f32;
        own.then(&self.options.weather).apply(&mut frame, self.options.seed, self.session.frames(), progress)?;
        Ok(frame)
    }

    /// Serves `frame`, writes its mask as `name`, and only then learns from it. `caption` says where it is from.
    pub fn take(
        &mut self,
        frame: &Frame,
        label: Option<&Mask>,
        name: &Path,
        caption: &str,
    ) -> Result<Masks<'_>, Error> {
        self.serve(frame)?;
        self.outputs.write_mask(name, self.session.mask())?;
        self.learn(frame, label, caption)
    }

    pub fn serve(&mut self, frame: &Frame) -> Result<(), Error> {
        self.session.serve(frame, self.observer).map(drop)
    }

    /// Learns from `frame`, whose mask has been served, and shows it to those who watch. Only they see `label`.
    pub fn learn(&mut self, frame: &Frame, label: Option<&Mask>, caption: &str) -> Result<Masks<'_>, Error> {
        self.session.learn(frame)?;
        self.watch.iter_mut().try_for_each(|watch| watch.see(frame, label.is_some(), &self.session))?;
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
        self.number += 1;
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
        Ok(Masks { served: session.mask(), frozen, shadow: session.shadow_mask() })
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
    pub fn finish(mut self, outcome: Result<(), Error>) -> Result<Report, Error> {
        let seconds = self.started.elapsed().as_secs_f64();
        let [learnt, saved] = self.session.close(!matches!(outcome, Err(Error::BadInput(_))));
        self.report_legs();
        let closed = self.outputs.finish_overlay();
        let mut errors = [outcome, learnt, saved, closed].into_iter().filter_map(Result::err);
        if let Some(first) = errors.next() {
            errors.filter(|other| other.to_string() != first.to_string()).for_each(|other| log::warn!("{other}"));
            return Err(first);
        }

        let mean = |score: fn(&LegReport) -> Option<f64>| mean(&self.legs.iter().filter_map(score).collect::<Vec<_>>());
        let shadow_agreement = percent(self.agreement[0], self.agreement[1]).map(rounded);
        let guard = GuardReport { shadow_agreement, ..self.session.guard_report() };
        let report = Report {
            method: self.session.rig.method.name(),
            fallback: self.session.rig.fallback,
            engine: self.session.engine(),
            engine_reason: self.session.engine_reason(),
            tensorrt: self.session.tensorrt_report(),
            pace: self.options.pace.name(),
            rate: self.session.rate(),
            size: self.session.job().size.to_string(),
            classes: self.session.class_names(),
            frames: self.session.frames(),
            late: self.session.late(),
            seconds: rounded(seconds),
            interrupted: self.observer.wants_stop(),
            miou: mean(|leg| leg.miou),
            pixel_accuracy: mean(|leg| leg.pixel_accuracy),
            frozen_miou: mean(|leg| leg.frozen_miou),
            shadow_miou: mean(|leg| leg.shadow_miou),
            legs: self.legs,
            updates: self.session.ledger.total(),
            rollbacks: guard.rollbacks,
            guard,
            latency_ms: self.session.latency(),
            generation: self.session.generation(),
            chronicle: self.chronicle,
            ..Report::default()
        };
        self.outputs.write_report(&report)?;
        Ok(report)
    }
}
