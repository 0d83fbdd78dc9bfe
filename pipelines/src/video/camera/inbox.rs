//! Where a camera's threads meet: its newest frame, its counts and its condition.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use image::metadata::Orientation;

use super::direct::Origin;
use crate::lock::lock;
use crate::video::sample;
use crate::{RtpStamp, Status};

/// The measured period follows about so many frames.
const SMOOTHING: u32 = 16;

/// A decoded picture that has not been converted yet.
pub struct Arrival {
    pub sample: gst::Sample,
    pub tagged: Orientation,
    /// Only if it is still in NVMM.
    pub origin: Option<Origin>,
    pub sequence: u64,
    pub captured: SystemTime,
    pub rtp: Option<RtpStamp>,
    pub arrived: Instant,
    pub time: Option<Duration>,
}

/// What becomes of the frames of the present connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intake {
    /// There is no connection, or it is being closed.
    Refuse,
    Newest,
    /// The source waits until each is taken.
    Every,
}

pub struct Inbox {
    label: String,
    opened: Instant,
    /// The watching thread is taken to hang if it has not looked in for so long.
    patience: Duration,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    newest: Option<Arrival>,
    status: Status,
    intake: Intake,
    ended: bool,
    closed: bool,
    /// The last frame's arrival and capture.
    last: Option<(Instant, SystemTime)>,
    /// When the source last sent a frame, or was last kept from it.
    active: Instant,
    watched: Instant,
    /// The problem that was last logged, until frames come again.
    told: Option<String>,
}

impl Inbox {
    pub fn new(label: String, patience: Duration) -> Self {
        let opened = Instant::now();
        let state = State {
            newest: None,
            status: Status::default(),
            intake: Intake::Refuse,
            ended: false,
            closed: false,
            last: None,
            active: opened,
            watched: opened,
            told: None,
        };
        Self { label, opened, patience, state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn status(&self) -> Status {
        lock(&self.state).status.clone()
    }

    /// Leaves a picture that was captured `age` ago.
    pub fn put(
        &self,
        sample: gst::Sample,
        tagged: Orientation,
        origin: Option<Origin>,
        rtp: Option<RtpStamp>,
        age: Duration,
    ) {
        let is_held = |state: &mut State| state.is_holding() && !state.closed;
        let mut state = self.changed.wait_while(lock(&self.state), is_held).unwrap_or_else(PoisonError::into_inner);
        if state.intake == Intake::Refuse {
            return;
        }
        let (arrived, now, is_live) = (Instant::now(), SystemTime::now(), state.intake == Intake::Newest);
        let age = if is_live { age } else { Duration::ZERO };
        // A last capture that lies in the future means that the wall clock has been set back.
        let floor = state.last.map(|(_, last)| last).filter(|&last| last <= now);
        let captured = floor.map_or(now - age, |last| (now - age).max(last + Duration::from_micros(1)).min(now));
        let gap = state.last.replace((arrived, captured)).map(|(last, _)| arrived - last);

        let status = &mut state.status;
        let is_first = !std::mem::replace(&mut status.connected, true);
        status.period = match (status.period, gap.filter(|_| is_live)) {
            _ if is_first => sample::period(&sample),
            (Some(period), Some(gap)) => Some((period * (SMOOTHING - 1) + gap) / SMOOTHING),
            (period, gap) => period.or(gap),
        };
        status.reconnections += u64::from(is_first && status.received > 0);
        let sequence = status.received;
        status.received += 1;

        let time = if is_live { Some(arrived - self.opened) } else { sample::time(&sample) };
        let unread = state.newest.replace(Arrival { sample, tagged, origin, sequence, captured, rtp, arrived, time });
        state.status.dropped += u64::from(unread.is_some());
        state.active = arrived;
        state.told.take_if(|_| is_first);
        drop(state);
        self.changed.notify_all();
        if is_first {
            log::info!("{}: frames are coming", self.label);
        }
    }

    pub fn take(&self, wait: Duration) -> Option<Arrival> {
        let mut state = self.wait(wait, |state| state.newest.is_none() && !state.ended);
        if state.is_holding() {
            state.active = Instant::now();
            self.changed.notify_all();
        }
        let arrival = state.newest.take();
        if arrival.is_none() && !state.ended && state.watched.elapsed() > self.patience {
            self.tell(state, "the source hangs while it is being opened or closed".to_owned());
        }
        arrival
    }

    /// Whether the last frame there will ever be has been taken.
    pub fn is_spent(&self) -> bool {
        let state = lock(&self.state);
        state.ended && state.newest.is_none()
    }

    /// Counts a picture that was taken and could not be read, and says why unless that has been said.
    pub fn reject(&self, problem: Option<String>) {
        let mut state = lock(&self.state);
        state.status.dropped += 1;
        if let Some(problem) = problem {
            self.tell(state, problem);
        }
    }

    pub fn admit(&self, intake: Intake) {
        lock(&self.state).intake = intake;
    }

    /// How long a connected source has been silent of its own accord, and its period.
    pub fn silence(&self) -> Option<(Duration, Duration)> {
        let state = lock(&self.state);
        let silence = if state.is_holding() { Duration::ZERO } else { state.active.elapsed() };
        state.status.connected.then(|| (silence, state.status.period.unwrap_or_default()))
    }

    /// Refuses any more frames of this connection, and says why unless it ended well.
    pub fn disconnect(&self, problem: Option<String>) {
        let mut state = lock(&self.state);
        (state.intake, state.status.connected) = (Intake::Refuse, false);
        self.changed.notify_all();
        if let Some(problem) = problem {
            self.tell(state, problem);
        }
    }

    /// Drops a frame that was not taken, whose buffer could keep the device from being opened again.
    pub fn discard(&self) {
        let mut state = lock(&self.state);
        state.status.dropped += u64::from(state.newest.take().is_some());
    }

    pub fn end(&self) {
        lock(&self.state).ended = true;
        self.changed.notify_all();
    }

    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.changed.notify_all();
    }

    /// For the watching thread: whether the camera has been dropped, now or within `wait`.
    pub fn is_closed(&self, wait: Duration) -> bool {
        let mut state = self.wait(wait, |state| !state.closed);
        state.watched = Instant::now();
        state.closed
    }

    fn wait(&self, wait: Duration, condition: impl FnMut(&mut State) -> bool) -> MutexGuard<'_, State> {
        self.changed.wait_timeout_while(lock(&self.state), wait, condition).unwrap_or_else(PoisonError::into_inner).0
    }

    fn tell(&self, mut state: MutexGuard<State>, problem: String) {
        state.status.problem = Some(problem.clone());
        if state.told.replace(problem.clone()).as_ref() != Some(&problem) {
            drop(state);
            log::warn!("{}: {problem}", self.label);
        }
    }
}

impl State {
    fn is_holding(&self) -> bool {
        self.intake == Intake::Every && self.newest.is_some()
    }
}
