//! Plays frames that are all at hand as a camera would send them: one each period.

use std::time::{Duration, Instant};

use crate::Rate;

/// The longest sleep before looking for a stop signal.
const NAP: Duration = Duration::from_millis(50);

pub struct Playback {
    pub rate: Rate,
    /// Frames whose masks were not ready when the next frame was due.
    pub late: u64,
    /// The frames after the last that a newer one has overtaken, if those are dropped.
    pub overtaken: u64,
    drops: bool,
    /// Of the present frame. The first is due as soon as it is there.
    due: Option<Instant>,
    /// How long it has had to wait for the serving of the one before.
    waited: Duration,
}

impl Playback {
    /// With `drops`, the newest frame wins.
    pub fn new(rate: Rate, drops: bool) -> Self {
        Self { rate, late: 0, overtaken: 0, drops, due: None, waited: Duration::ZERO }
    }

    /// Sleeps until the next frame is due, or until `stop` says so, and returns when it was due.
    pub fn wait(&mut self, stop: impl Fn() -> bool) -> Instant {
        let due = *self.due.get_or_insert_with(Instant::now);
        while let Some(left) = due.checked_duration_since(Instant::now()).filter(|_| !stop()) {
            std::thread::sleep(left.min(NAP));
        }
        // A camera costs the service no time, so neither do reading and scoring frames: its clock stops for those.
        if self.drops { *self.due.insert(Instant::now()) } else { due }
    }

    /// Lets the next frame's time go by.
    pub fn pass(&mut self, stop: impl Fn() -> bool) {
        let due = self.wait(stop);
        self.due = Some(due + self.rate.period().saturating_sub(std::mem::take(&mut self.waited)));
    }

    /// The frame's mask is ready. Returns the time until the next is due.
    pub fn served(&mut self) -> Duration {
        let now = Instant::now();
        let next = self.due.unwrap_or(now) + self.rate.period().saturating_sub(self.waited);
        if self.drops {
            let (behind, period) = (now.saturating_duration_since(next), self.rate.period());
            self.overtaken = behind.div_duration_f64(period) as u64;
            self.waited = behind.saturating_sub(period.mul_f64(self.overtaken as f64));
        }
        if now > next {
            self.late += 1;
            if self.late == 1 && !self.drops {
                log::warn!(
                    "serving has fallen behind {}; every frame still gets its mask, but learning gets only the time \
                     that is left",
                    self.rate
                );
            }
        }
        // Lost time is not made up: after one stall, a rush of frames would leave the learner nothing.
        let next = next.max(now);
        self.due = Some(next);
        next - now
    }
}
