//! The loop that `run` and `replay` share: serve, write, learn; and at the end, close everything in a safe order.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use acclimate_models::Model;
use acclimate_pipelines::{Frame, FrameRate, Mask};

use crate::{
    Error, LegReport, Observer, Options, Paths, Report,
    config::Config,
    outputs::Outputs,
    score::{mean, rounded},
    session::Session,
};

/// What is known of the frames before the first is read.
pub struct Route {
    pub frames: Option<u64>,
    pub rate: Option<FrameRate>,
    /// Files and folders that are read.
    pub inputs: Vec<PathBuf>,
    /// Where the first masks go, within the folder of masks.
    pub mask_folders: Vec<PathBuf>,
}

pub struct Drive<'a> {
    options: &'a Options,
    observer: &'a mut dyn Observer,
    pub session: Session,
    outputs: Outputs,
    legs: Vec<LegReport>,
    started: Instant,
}

impl<'a> Drive<'a> {
    pub fn start(
        options: &'a Options,
        paths: &Paths,
        mut route: Route,
        observer: &'a mut dyn Observer,
    ) -> Result<Self, Error> {
        if options.variant().is_some() {
            return Err(Error::bad_input(
                &options.model,
                "random weights are for `bench`; give a trained model's folder",
            ));
        }
        let mut session = Session::new(options, Config::load(options)?)?;
        route.inputs.extend(Model::files(&options.model).into_iter().chain(options.config.clone()));
        let outputs = Outputs::open(paths, &route, &session.class_names())?;
        // Last, so that no other mistake even creates the state folder.
        paths.state.as_deref().map(|folder| session.resume(folder)).transpose()?;

        let mut description = format!("{} at {} on {}", options.method, session.size(), session.engine());
        if session.generation.start > 0 {
            description += &format!(", resuming from generation {}", session.generation.start);
        } else if paths.state.is_some() {
            description += ", starting from the factory model";
        }
        observer.started(&description, route.frames.into_iter().chain(options.frames).min());
        Ok(Self { options, observer, session, outputs, legs: Vec::new(), started: Instant::now() })
    }

    pub fn wants_frame(&self) -> bool {
        !self.observer.wants_stop() && self.options.frames.is_none_or(|limit| self.session.frames() < limit)
    }

    /// Serves `frame`, writes its mask as `name`, and only then learns from it.
    pub fn take(&mut self, frame: &Frame, name: &Path) -> Result<&Mask, Error> {
        self.outputs.write(name, frame, self.session.serve(frame)?)?;
        self.session.learn()?;
        self.observer.frame_done();
        Ok(self.session.mask())
    }

    pub fn end_leg(&mut self, leg: LegReport) {
        self.observer.leg_done(&leg);
        self.legs.push(leg);
    }

    /// Closes a drive that ended with `outcome`. What was learnt is saved, unless the input turned out to be bad.
    pub fn finish(mut self, outcome: Result<(), Error>) -> Result<Report, Error> {
        let seconds = self.started.elapsed().as_secs_f64();
        let saved = if matches!(outcome, Err(Error::BadInput(_))) { Ok(()) } else { self.session.save() };
        let closed = self.outputs.finish_overlay();
        let mut errors = [outcome, saved, closed].into_iter().filter_map(Result::err);
        if let Some(first) = errors.next() {
            errors.filter(|other| other.to_string() != first.to_string()).for_each(|other| log::warn!("{other}"));
            return Err(first);
        }

        let mean = |score: fn(&LegReport) -> Option<f64>| mean(&self.legs.iter().filter_map(score).collect::<Vec<_>>());
        let report = Report {
            method: self.options.method.name(),
            engine: self.session.engine(),
            size: self.session.size().to_string(),
            classes: self.session.class_names(),
            frames: self.session.frames(),
            seconds: rounded(seconds),
            interrupted: self.observer.wants_stop(),
            miou: mean(|leg| leg.miou),
            pixel_accuracy: mean(|leg| leg.pixel_accuracy),
            legs: self.legs,
            updates: self.session.updates,
            rollbacks: 0,
            latency_ms: self.session.latency(),
            generation: self.session.generation,
        };
        self.outputs.write_report(&report)?;
        Ok(report)
    }
}
