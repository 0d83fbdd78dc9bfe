//! One camera's thread: it serves the newest frame, publishes the mask, and only then offers the frame to the learner.

use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::Ordering,
        mpsc::{Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use acclimate_pipelines::{Framer, MaskInfo, Next, Shot, Validity};
use hdrhistogram::Histogram;

use super::{
    Command, NAP, Phase, Plan,
    board::{Board, Post, Request},
    input::Input,
    outlets::Outlets,
};
use crate::{
    Error, Observer, Options, Pace, Report,
    config::Config,
    drive::{Drive, Route},
    leg::footage,
    model::{Footage, Found},
    recording::Taken,
    report::{CameraReport, Latency},
    rig::Order,
    run::mask_name,
    site::Feed,
};

/// Before a camera that has failed is started again. It doubles up to the second.
const RETRY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];
/// With no mask for this long, and for three periods, a camera is not serving.
const QUIET: Duration = Duration::from_secs(1);

thread_local! {
    static CAMERA: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// The name of the camera that this thread serves, for the log.
pub fn current_camera() -> Option<String> {
    CAMERA.try_with(|name| name.borrow().clone()).ok().flatten()
}

/// What all cameras have in common.
pub struct Common {
    options: Options,
    config: Config,
    model: Found,
    footage: Footage,
    ros: Option<acclimate_ros::Node>,
    board: Arc<Board>,
}

impl Common {
    /// This may download the model.
    pub fn new(
        plans: &[Plan],
        config: Config,
        options: &Options,
        board: Arc<Board>,
        observer: &mut dyn Observer,
    ) -> Result<Self, Error> {
        let played =
            plans.iter().map(|plan| if let Feed::Played(path) = &plan.feed { Some(path.as_path()) } else { None });
        let footage = played.collect::<Option<Vec<_>>>().map_or(Footage::Real, footage);
        let Order { config, model, .. } = Order::with(options, config, footage, observer)?;
        if options.weather.ramps() && options.frames.is_none() {
            return Err(Error::BadInput("a camera has no length for weather to ramp over; give --frames".into()));
        }
        let uses_ros = plans.iter().any(|plan| plan.routes.ros.is_some() || matches!(plan.feed, Feed::Topic(_)));
        let ros = uses_ros.then(|| acclimate_ros::Node::new(&options.site.ros)).transpose()?;
        Ok(Self { options: options.clone(), config, model, footage, ros, board })
    }
}

pub enum News {
    Note(String),
    /// Of the camera with this index. One that was stopped between two attempts has no report.
    Ended(usize, Box<Result<Option<Report>, Error>>),
}

pub struct Station {
    pub index: usize,
    pub plan: Plan,
    pub requests: Receiver<Request>,
    pub common: Arc<Common>,
    pub tell: Sender<News>,
    pub several: bool,
}

impl Observer for &Station {
    fn note(&mut self, text: &str) {
        let text = if self.several { format!("{}: {text}", self.plan.name) } else { text.into() };
        let _ = self.tell.send(News::Note(text));
    }

    fn classified(&mut self, frame: u64, best: &[(&str, f32)], is_new: bool) {
        if is_new {
            self.note(&format!("frame {frame}: {} ({:.3})", best[0].0, best[0].1));
        }
    }

    fn started(&mut self, description: &str, _: Option<u64>) {
        self.note(&format!("Running {description}"));
    }

    fn wants_stop(&self) -> bool {
        self.common.board.stop.load(Ordering::Relaxed)
    }
}

/// A camera that has been opened, with its outputs and its counts.
struct Shift {
    input: Input,
    framer: Framer,
    outlets: Outlets,
    /// Microseconds from a frame's arrival until its mask is out.
    delays: Histogram<u64>,
    last_mask: Option<Instant>,
    invalid: u64,
}

impl Station {
    fn post(&self) -> &Post {
        &self.common.board.cameras[self.index]
    }

    /// Starts the camera again whenever it fails, for as long as another works.
    pub fn work(self) {
        CAMERA.set(Some(self.plan.name.clone()));
        let mut pause = RETRY[0];
        let outcome = loop {
            let (started, crashed) = (Instant::now(), |_| Err(Error::Failed("its thread has crashed".into())));
            let error = match catch_unwind(AssertUnwindSafe(|| self.attempt())).unwrap_or_else(crashed) {
                Ok(report) => {
                    self.show(Phase::Ended, None);
                    break Ok(Some(report));
                }
                Err(error) if self.several => error.amended(|text| format!("camera {}: {text}", self.plan.name)),
                Err(error) => error,
            };
            let is_last = (&self).wants_stop() || !self.several;
            pause = if started.elapsed() > RETRY[1] { RETRY[0] } else { pause };
            self.show(Phase::Failed, Some(error.to_string()));
            if is_last {
                break Err(error);
            }
            log::error!("{error}; it is started again in {} s", pause.as_secs());
            if !self.rest(pause) {
                break if self.common.board.has_failed() { Err(error) } else { Ok(None) };
            }
            pause = RETRY[1].min(2 * pause);
        };
        let _ = self.tell.send(News::Ended(self.index, Box::new(outcome)));
    }

    /// Returns false if the service stops meanwhile.
    fn rest(&self, pause: Duration) -> bool {
        let until = Instant::now() + pause;
        while Instant::now() < until && !(&self).wants_stop() {
            self.post().beat();
            self.requests
                .try_iter()
                .for_each(|(_, reply)| drop(reply.send(Err(Error::Failed("it has failed".into())))));
            thread::sleep(NAP);
        }
        !(&self).wants_stop()
    }

    fn show(&self, phase: Phase, problem: Option<String>) {
        self.post().beat();
        let mut status = self.post().status();
        (status.phase, status.problem) = (phase, problem);
    }

    fn attempt(&self) -> Result<Report, Error> {
        let (Common { options, config, model, footage, ros, board }, plan, observer) =
            (&*self.common, &self.plan, &mut &*self);
        let problem = self.post().status().problem.take();
        self.show(Phase::Starting, problem);
        let order =
            Order { scheduler: Some(board.scheduler.clone()), ..Order::of(options, config.clone(), model.clone()) };
        let camera = Some((plan.name.clone(), plan.framing.clone()));
        let route = Route { title: plan.feed.to_string(), footage: *footage, camera, ..Route::default() };
        let mut drive = Drive::of(order, &plan.paths, route, observer, |order| order.place())?;
        let mut shift = Shift {
            outlets: Outlets::open(plan, &drive.session, ros.as_ref())?,
            input: Input::open(plan, options, &drive.session.rig, ros.as_ref())?,
            framer: Framer::new(&plan.framing)?,
            delays: Histogram::new(3).expect("three digits are allowed"),
            last_mask: None,
            invalid: 0,
        };
        let outcome = self.serve(&mut drive, &mut shift);
        self.report(&drive, &shift);
        self.show(Phase::Stopping, None);
        // A hung camera or sink takes its time to be let go of, and saving need not wait for that.
        let (report, dropped) = thread::scope(|scope| {
            let closing = scope.spawn(move || {
                let Shift { input, outlets, .. } = shift;
                drop(input);
                outlets.finish()
            });
            (drive.finish(outcome), closing.join().unwrap_or_default())
        });
        let camera = CameraReport { outputs_dropped: dropped, ..self.post().status().camera.clone() };
        let name = self.several.then(|| camera.name.clone());
        Ok(Report { name, dropped: camera.dropped, camera: Some(camera), ..report? })
    }

    fn serve(&self, drive: &mut Drive<'_>, shift: &mut Shift) -> Result<(), Error> {
        let mut reported = None;
        while drive.wants_frame() {
            let next = shift.input.next(NAP, &mut drive.session.rig.team);
            self.post().beat();
            drive.session.inhibit(self.post().status().inhibit)?;
            for (command, reply) in self.requests.try_iter() {
                let done = if command == Command::Reset { drive.session.reset() } else { drive.session.roll_back() };
                self.report(drive, shift);
                match done {
                    Ok(()) => drive.session.confirm(reply),
                    refused => drop(reply.send(refused)),
                }
            }
            match next {
                Next::Shot(shot) => self.take(drive, shift, shot)?,
                Next::Waiting => drive.session.idle()?,
                Next::Ended => break,
            }
            if reported.is_none_or(|reported: Instant| reported.elapsed() > NAP) {
                self.report(drive, shift);
                reported = Some(Instant::now());
            }
        }
        Ok(())
    }

    fn take(&self, drive: &mut Drive<'_>, shift: &mut Shift, shot: Shot) -> Result<(), Error> {
        let Shot { frame, sequence, captured, rtp, arrived, source, transform: upright } = shot;
        let (number, size, options) = (drive.session.frames(), drive.session.job().size, &self.common.options);
        drive.session.arrived(arrived, sequence);
        let frame = drive.weather(frame, options.frames.unwrap_or(0))?;
        let network = [size.width as u32, size.height as u32];
        drive.serve(shift.framer.frame(&frame, network)?)?;

        let (mask, framed) = shift.framer.mask(drive.session.mask())?;
        let info = MaskInfo {
            rtp,
            source,
            transform: framed.then(upright),
            ..drive.session.info(&self.plan.name, sequence, captured)
        };
        shift.outlets.publish(mask, &info, shift.input.frame_id());
        drive.outputs.write_mask(mask_name(number).as_ref(), mask)?;
        shift.delays += arrived.elapsed().as_micros() as u64;
        self.post().delays.observe(arrived.elapsed().as_secs_f64());
        shift.last_mask = Some(Instant::now());
        shift.invalid += u64::from(info.validity != Validity::Valid);
        let taken = drive.is_recording().then(|| Taken::new(&frame, mask, sequence, captured));
        let overlaid = shift.outlets.overlay().is_some().then(|| mask.clone());

        drive.learn(shift.framer.seen(&frame), None, &self.plan.name)?;
        drive.record(taken);
        if let Some((overlay, mask)) = shift.outlets.overlay().zip(overlaid) {
            overlay.push(frame, &mask, framed);
        }
        Ok(())
    }

    fn report(&self, drive: &Drive<'_>, shift: &Shift) {
        let (session, input) = (&drive.session, shift.input.status());
        let (guard, engine) = (session.guard_report(), session.engine());
        let quiet =
            if self.common.options.pace == Pace::Lockstep { Duration::MAX } else { QUIET.max(3 * session.period()) };
        let is_serving = input.connected && shift.last_mask.is_some_and(|at| at.elapsed() < quiet);
        let (delay_ms, dropped) = (Latency::of(&shift.delays), shift.outlets.dropped());
        let status = &mut *self.post().status();
        (status.phase, status.problem) =
            if is_serving { (Phase::Serving, session.failure()) } else { (Phase::Waiting, input.problem) };
        (status.engine, status.masks, status.invalid) = (engine, session.frames(), shift.invalid);
        (status.generation, status.shift, status.updates) =
            (session.last.generation, session.last.shift, session.ledger.total());
        (status.latched, status.promotions) = (guard.latched, guard.promotions);
        (status.rollbacks, status.restarts) = (guard.rollbacks, guard.restarts);
        let camera = &mut status.camera;
        (camera.received, camera.dropped, camera.reconnections) = (input.received, input.dropped, input.reconnections);
        (camera.delay_ms, camera.outputs_dropped) = (delay_ms, dropped);
        shift.outlets.tell(status);
    }
}
