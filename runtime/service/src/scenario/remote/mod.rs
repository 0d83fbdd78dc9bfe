//! Plays a scenario to a service on another machine, as its camera, and scores the masks that come back.
//!
//! One thread sends, one listens, and the caller's scores. Each event has the time at which it happened, by this machine's
//! clock alone, so a scorer that lags changes no figure.

mod frozen;
mod jury;
mod link;
mod sender;
mod settings;

use std::{
    collections::VecDeque,
    sync::{
        atomic::Ordering::Relaxed,
        mpsc::{Receiver, sync_channel},
    },
    thread,
    time::{Duration, Instant},
};

use acclimate_pipelines::{Coding, Frame, MaskInfo};
pub use settings::BoxSettings;

use self::{
    frozen::Frozen,
    jury::Jury,
    link::Link,
    sender::{Brake, Flight, MOST_FLIGHTS, Sender},
};
use super::{
    Scenario,
    expectation::{Counted, Measure},
    fault::Kind,
};
use crate::{
    Error, Observer, Options, Pace, Paths, Rate, Report,
    live::{CameraStatus, tcp::Hello},
    outputs::Outputs,
    report::BoxReport,
};

const NAP: Duration = Duration::from_millis(50);
/// Room for every frame that may wait, its mask, and the statuses between them.
const EVENTS: usize = 8 * MOST_FLIGHTS;

pub enum Event {
    Sent(Box<Flight>),
    Ended(Result<(), Error>),
    /// With the PNG file.
    Mask(Instant, MaskInfo, Vec<u8>),
    Status(Instant, Box<CameraStatus>),
    /// Again for each attempt to connect.
    CutOff(Instant, String),
    Back(Hello),
}

/// Refuses what only a service in this process can be made to do.
fn check(scenario: &Scenario, options: &Options, paths: &Paths) -> Result<(), Error> {
    let is_of_camera = |kind| {
        matches!(
            kind,
            Kind::Drop | Kind::Repeat | Kind::Corrupt | Kind::Black | Kind::Stall | Kind::Resize | Kind::ClockJump
        )
    };
    if let Some(fault) = scenario.faults.iter().find(|fault| !is_of_camera(fault.kind)) {
        return Err(Error::BadInput(format!(
            "a {} fault cannot be injected from outside a box; those of its camera can: drop, repeat, corrupt, black, \
             stall, resize and clock_jump",
            fault.kind
        )));
    }
    let counts_losses = scenario.expectations.iter().any(|own| own.measure == Measure::Count(Counted::LostUpdates));
    let has_runs = !scenario.runs.is_empty() || scenario.expectations.iter().any(|own| own.run.is_some());
    let mistakes = [
        (
            [&options.asked.sweep, &scenario.sweep]
                .into_iter()
                .chain(scenario.runs.iter().map(|run| &run.sweep))
                .any(|sweep| !sweep.is_empty()),
            "a box has its own settings, so they cannot be swept",
        ),
        (options.asked.methods.len() > 1, "a box runs its own method, so it cannot compare several"),
        (
            has_runs && options.asked.methods.is_empty(),
            "a box runs its own method and settings; name its --method, to play that in place of the runs",
        ),
        (
            options.asked.pace && options.pace == Pace::Lockstep,
            "a box does not wait for learning, so it has no lockstep",
        ),
        (paths.state.is_some(), "a box keeps its own state, so give no --state"),
        (paths.view.is_some(), "--view cannot show a box; use --overlay, or an HTML report"),
        (counts_losses, "lost_updates cannot be seen from outside a box"),
        (
            paths.compare && options.model.is_none(),
            "to compare with frozen, give the bench the box's model with --model",
        ),
    ];
    mistakes.iter().find(|(is_made, _)| *is_made).map_or(Ok(()), |(_, mistake)| Err(Error::BadInput((*mistake).into())))
}

pub fn play(
    scenario: &mut Scenario,
    options: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Report, Error> {
    let settings = &options.site.remote;
    check(scenario, options, paths)?;
    let (route, [rtp, tcp]) = (scenario.route()?, settings.addresses()?);
    let rate = options.pace.rate(scenario.rate).unwrap_or(Rate::or_usual(scenario.rate));
    let compares = options.model.is_some() && (paths.compare || (route.is_labelled && paths.wants_page()));
    let (quantizer, key_interval) = (settings.quantizer, settings.key_interval.get());
    let coding = Coding { rate: rate.period().as_secs_f64().recip(), quantizer, key_interval, decode: compares };
    let mut sender = Sender::new(rtp, coding)?;

    let patience = Duration::from_secs_f64(settings.patience_seconds);
    let link = Link::open(tcp, patience, observer)?;
    let (hello, (tell, events)) = (link.hello.clone(), sync_channel(EVENTS));
    link.listen(tell.clone());
    if hello.rotate != 0 {
        return Err(Error::BadInput(format!(
            "the box has rotate = {}, but a scenario's frames are upright",
            hello.rotate
        )));
    }
    if let Some(asked) = options.asked.methods.first().filter(|asked| asked.name() != hello.method) {
        return Err(Error::BadInput(format!("--method is {asked}, but the box runs {}", hello.method)));
    }
    crate::classify::suit(scenario.parts.iter_mut().map(|part| &mut part.leg), &hello.classes, false)?;
    scenario.check_labels(&hello.classes, || !observer.wants_stop())?;
    let scenario = &*scenario;
    let frozen = compares.then(|| Frozen::new(&hello, options, &route, observer)).transpose()?;
    let outputs = Outputs::open(paths, &route, &hello.classes)?;
    let mut jury = Jury::new(scenario, &hello, paths, outputs, frozen)?;

    let name = format!("the box at {}", tcp.ip());
    let mut watch = Watch { name, hello: &hello, events, status: None, cut: None };
    let [width, height] = route.size.map_or([64; 2], |size| [size.width as u32, size.height as u32]);
    let black = Frame { width, height, rgb: vec![0; 3 * width as usize * height as usize], time: None };
    let status = watch.lead_in(&mut sender, &black, rate.period(), patience, observer)?;
    let description = format!("{} at {} on {}, {}, at {rate}", hello.method, hello.size, watch.name, status.engine);
    observer.started(&description, route.frames.into_iter().chain(options.frames).min());
    jury.start(status);

    let (brake, started) = (&Brake::default(), Instant::now());
    let limits =
        (Duration::from_secs_f64(settings.mask_seconds), patience.div_duration_f64(rate.period()).ceil() as u64);
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            let played = scenario.with_shots(options, |shots| sender.play(shots, &scenario.faults, &tell, brake));
            _ = tell.send(Event::Ended(played));
        });
        let outcome = watch.follow(&mut jury, limits, brake, observer);
        brake.stop.store(true, Relaxed);
        outcome
    });
    // A box that breaks down has a verdict too.
    let failure = match outcome {
        Err(Error::Failed(cause)) if !scenario.faults.is_empty() || !scenario.expectations.is_empty() => Some(cause),
        other => other.map(|()| None)?,
    };
    let sent = sender.sent;
    if sent.slip > started.elapsed() / 20 {
        let slip = sent.slip.as_secs_f64();
        log::warn!("this machine fell {slip:.1} s behind {rate}, so the box had fewer frames a second than that");
    }
    let link = BoxReport {
        address: tcp.to_string(),
        slip_seconds: crate::score::rounded(sent.slip.as_secs_f64()),
        sent_bytes: sent.bytes,
        ..BoxReport::default()
    };
    jury.finish(
        Report { rate: Some(rate), remote: Some(link), ..Report::default() },
        started,
        failure.as_deref(),
        observer,
    )
}

/// What has been heard of the box.
struct Watch<'a> {
    name: String,
    hello: &'a Hello,
    events: Receiver<Event>,
    status: Option<CameraStatus>,
    /// Why there is no connection.
    cut: Option<String>,
}

impl Watch<'_> {
    /// Waits up to so long for an event, and notes what it says of the box.
    fn next(&mut self, wait: Duration) -> Result<Option<Event>, Error> {
        let event = self.events.recv_timeout(wait).ok();
        match &event {
            Some(Event::Status(_, status)) => self.status = Some(*status.clone()),
            Some(Event::CutOff(_, cause)) => self.cut = Some(cause.clone()),
            Some(Event::Back(hello)) if hello != self.hello => {
                return Err(Error::Failed(format!(
                    "{} has come back with another model, method or framing",
                    self.name
                )));
            }
            Some(Event::Back(_)) => self.cut = None,
            _ => {}
        }
        Ok(event)
    }

    fn silence(&self, what: &str) -> Error {
        let cause = match (&self.cut, &self.status) {
            (Some(cause), _) => format!("it cannot be reached: {cause}"),
            (None, None) => "it says nothing".into(),
            (None, Some(status)) => {
                let problem = status.problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
                format!("its camera is {}{problem}, and has the source {}", status.summary(), status.camera.source)
            }
        };
        Error::Failed(format!("{} {what}: {cause}", self.name))
    }

    /// Sends `frame` until its masks come, so that no frame of the scenario is lost to a decoder's start. Returns the
    /// status that follows the first.
    fn lead_in(
        &mut self,
        sender: &mut Sender,
        frame: &Frame,
        period: Duration,
        patience: Duration,
        observer: &dyn Observer,
    ) -> Result<CameraStatus, Error> {
        let (start, mut due, mut is_up) = (Instant::now(), Instant::now(), false);
        while start.elapsed() < patience * (1 + u32::from(is_up)) && !observer.wants_stop() {
            match self.next(due.saturating_duration_since(Instant::now()).min(NAP))? {
                Some(Event::Mask(_, info, _)) => is_up |= info.rtp.is_some_and(|stamp| stamp.ssrc == sender.ssrc()),
                Some(Event::Status(_, status)) if is_up => return Ok(*status),
                _ => {}
            }
            if Instant::now() >= due {
                due = Instant::now() + period;
                sender.lead_in(frame)?;
            }
        }
        let unsent = sender.sent.problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
        Err(self.silence(&format!("gives no mask of the frames that are sent to rtp://{}{unsent}", sender.to)))
    }

    /// Matches masks to frames, and passes each frame on in its order. A frame waits `wait` for its mask, and so many
    /// that were sent in a row may go without one.
    fn follow(
        mut self,
        jury: &mut Jury<'_>,
        (wait, patience): (Duration, u64),
        brake: &Brake,
        observer: &mut dyn Observer,
    ) -> Result<(), Error> {
        let (mut flights, mut has_ended, mut unanswered) = (VecDeque::<Flight>::new(), false, 0);
        while !has_ended || !flights.is_empty() {
            brake.stop.fetch_or(observer.wants_stop(), Relaxed);
            // The box serves in order, so a mask settles every frame up to its own. They are scored with the next status.
            let mut settled = 0;
            let now = match self.next(NAP)? {
                None => Instant::now(),
                Some(Event::Sent(flight)) => {
                    flights.push_back(*flight);
                    continue;
                }
                Some(Event::Ended(outcome)) => {
                    has_ended = outcome.map(|()| true)?;
                    continue;
                }
                Some(Event::Mask(at, info, png)) => {
                    let own = flights.iter_mut().find(|flight| flight.stamp.is_some() && flight.stamp == info.rtp);
                    match own.filter(|flight| flight.answer.is_none() && at <= flight.due + wait) {
                        Some(flight) => flight.answer = Some((at, info, png)),
                        None => jury.stray(),
                    }
                    at
                }
                Some(Event::Status(at, status)) => {
                    jury.hear(*status);
                    settled = flights.iter().rposition(|flight| flight.answer.is_some()).map_or(0, |last| last + 1);
                    at
                }
                Some(Event::CutOff(at, _)) => at,
                Some(Event::Back(_)) => {
                    jury.reconnected();
                    continue;
                }
            };
            let expired = flights.iter().take_while(|flight| flight.due + wait < now).count();
            for flight in flights.drain(..settled.max(expired)) {
                brake.unscored_bytes.fetch_sub(flight.bytes(), Relaxed);
                unanswered = if flight.answer.is_some() { 0 } else { unanswered + u64::from(flight.stamp.is_some()) };
                if unanswered > patience {
                    let first = flight.shot.number + 1 - unanswered;
                    return Err(self.silence(&format!("has given no mask in time since about frame {first}")));
                }
                jury.see(flight, observer)?;
            }
        }
        if self.cut.is_some() && unanswered > 0 {
            return Err(self.silence("gave no mask of the last frames"));
        }
        Ok(())
    }
}
