//! Fits the learner's slices into the gaps between frames.

use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use acclimate_graph::Pacer;

/// Kept free before a frame, for a slice that takes longer than it did.
const MARGIN: Duration = Duration::from_millis(1);

pub struct Gaps {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    period: Duration,
    serving: Serving,
    /// Frames served.
    frames: u64,
    /// How long each slice of a step may take. Slices differ a hundredfold, but come in much the same order each step.
    lengths: Vec<Duration>,
    /// The place in its step of the slice that is running, or is next.
    slice: usize,
    running_since: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Serving {
    NotBegun,
    Busy,
    IdleUntil(Instant),
    Over,
}

impl Gaps {
    pub fn new(period: Duration) -> Self {
        let state =
            State { period, serving: Serving::NotBegun, frames: 0, lengths: Vec::new(), slice: 0, running_since: None };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn frame_arrived(&self) {
        self.state().serving = Serving::Busy;
    }

    pub fn frame_served(&self, next_due: Instant) {
        let mut state = self.state();
        (state.serving, state.frames) = (Serving::IdleUntil(next_due), state.frames + 1);
        drop(state);
        self.changed.notify_all();
    }

    /// No more frames will come, so nothing is held back any longer.
    pub fn end(&self) {
        self.state().serving = Serving::Over;
        self.changed.notify_all();
    }

    /// The learner has run the last slice of a step. What it does until the next is no part of any slice.
    pub fn step_done(&self) {
        let mut state = self.state();
        state.slice_done(Instant::now());
        state.slice = 0;
    }

    /// Waits for so long, unless the frames end.
    pub fn idle(&self, time: Duration) {
        drop(self.changed.wait_timeout_while(self.state(), time, |state| state.serving != Serving::Over));
    }

    /// Nothing that can panic runs under the lock, and the server must outlive the learner in any case.
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pacer for Gaps {
    fn wait_turn(&self) {
        let mut state = self.state();
        state.slice_done(Instant::now());
        let asked_at = state.frames;
        let held = |state: &mut State| !state.allows(Instant::now(), state.frames > asked_at);
        let mut state = self.changed.wait_while(state, held).unwrap_or_else(PoisonError::into_inner);
        state.running_since = Some(Instant::now());
    }
}

impl State {
    fn slice_done(&mut self, now: Instant) {
        let Some(start) = self.running_since.take() else { return };
        let took = now - start;
        match self.lengths.get_mut(self.slice) {
            // Up at once and down slowly, as guessing short delays a mask and guessing long only a step.
            Some(length) => *length = took.max((*length * 3 + took) / 4),
            None => self.lengths.push(took),
        }
        self.slice += 1;
    }

    /// A slice that has `waited` for a frame is at the start of a gap. No better time will come, however long it is.
    fn allows(&self, now: Instant, waited: bool) -> bool {
        match self.serving {
            Serving::NotBegun | Serving::Over => true,
            Serving::Busy => false,
            Serving::IdleUntil(due) if waited => now < due,
            Serving::IdleUntil(due) => {
                // A slice never seen before is taken to be like its neighbour. A cautious guess that fits no gap would
                // make the first step take a frame for each of its slices.
                let length = self.lengths.get(self.slice).or(self.lengths.last()).copied().unwrap_or_default();
                now + length + length / 4 + MARGIN.min(self.period / 8) < due
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_starts_if_it_fits_or_has_waited_for_a_gap() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let gaps = Gaps::new(ms(40));
        let mut state = gaps.state();
        for length in [2, 100, 1] {
            state.running_since = Some(start);
            state.slice_done(start + ms(length));
        }
        let idle = Serving::IdleUntil(start + ms(30));
        for (serving, slice, now, waited, allowed) in [
            (idle, 0, 20, false, true),
            (idle, 0, 28, false, false),
            (idle, 1, 0, false, false),
            (idle, 1, 0, true, true),
            (idle, 3, 25, false, true),
            (idle, 0, 30, true, false),
            (Serving::Busy, 0, 0, true, false),
            (Serving::Over, 1, 50, false, true),
        ] {
            (state.serving, state.slice) = (serving, slice);
            assert_eq!(state.allows(start + ms(now), waited), allowed, "slice {slice} at {now} ms");
        }
    }
}
