//! The serving side of the thread that writes the state folder. It only fills a tray, so a slow disk delays no mask.

use std::{
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc::Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use acclimate_adapt::{Job, Keepsake};
use acclimate_store::Ring;

use super::{
    Incident,
    desk::{Chores, Desk, MOST_LINES},
};
use crate::{Error, config::Config};

/// How often what was put off, or has failed, is tried again.
const ROUND: Duration = Duration::from_secs(10);
/// What the tray holds while the disk is stuck.
const MOST_INCIDENTS: usize = 3;

#[derive(Default)]
struct Tray {
    chores: Chores,
    /// Those who wait to hear whether the chores so far were done.
    waiters: Vec<Sender<Result<(), Error>>>,
    /// Whether it holds something that should not wait for the next round.
    urgent: bool,
    busy: bool,
    closed: bool,
    is_abandoned: bool,
}

#[derive(Default)]
struct Shared {
    tray: Mutex<Tray>,
    changed: Condvar,
}

impl Shared {
    fn tray(&self) -> MutexGuard<'_, Tray> {
        self.tray.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn urge(&self, change: impl FnOnce(&mut Tray)) {
        let mut tray = self.tray();
        change(&mut tray);
        tray.urgent = true;
        self.changed.notify_all();
    }

    fn work(&self, mut desk: Desk) -> Desk {
        loop {
            let waited = self.changed.wait_timeout_while(self.tray(), ROUND, |tray| !tray.urgent);
            let emptied = Tray { busy: true, ..Tray::default() };
            let taken = std::mem::replace(&mut *waited.unwrap_or_else(PoisonError::into_inner).0, emptied);
            if taken.is_abandoned {
                return desk;
            }
            let outcome = desk.round(taken.chores, taken.closed, !taken.waiters.is_empty());
            taken.waiters.iter().for_each(|waiter| drop(waiter.send(outcome.clone())));
            self.tray().busy = false;
            self.changed.notify_all();
            if taken.closed {
                return desk;
            }
        }
    }
}

pub struct Keeper {
    shared: Arc<Shared>,
    /// Until it is closed.
    thread: Option<JoinHandle<Desk>>,
    interval: Duration,
    /// The generation that was handed in last, and when.
    offered: (u64, Instant),
}

impl Keeper {
    /// `newest` is the generation that the ring holds.
    pub fn start(ring: Ring, config: &Config, job: &Job, newest: u64) -> Result<Self, Error> {
        let (shared, interval) = (Arc::<Shared>::default(), Duration::from_secs(config.state.interval.into()));
        let (theirs, desk) = (shared.clone(), Desk::new(ring, config, job));
        let thread = thread::Builder::new().name("keeper".into()).spawn(move || theirs.work(desk));
        let thread = thread.map_err(|error| Error::Failed(format!("cannot start the thread that saves: {error}")))?;
        Ok(Self { shared, thread: Some(thread), interval, offered: (newest, Instant::now()) })
    }

    /// Whether a save is due. An older generation than the last would hide that one, so it is never wanted.
    pub fn wants(&self, generation: u64) -> bool {
        generation > self.offered.0 && self.offered.1.elapsed() >= self.interval
    }

    /// It is saved when the budget allows, unless a newer one comes first.
    pub fn offer(&mut self, good: Keepsake) {
        self.offered = (good.generation.number, Instant::now());
        self.shared.urge(|tray| tray.chores.save = Some(good));
    }

    /// With an interval of 0 every generation is to be saved, so none may be overtaken.
    pub fn wait_if_eager(&self) {
        drop(
            self.shared
                .changed
                .wait_while(self.shared.tray(), |tray| self.interval.is_zero() && (tray.urgent || tray.busy)),
        );
    }

    pub fn audit(&self, line: String) {
        let lines = &mut self.shared.tray().chores.lines;
        lines.extend((lines.len() < MOST_LINES).then_some(line));
    }

    /// Makes `good` the newest, so that a restart does not undo the rollback.
    pub fn rolled_back(&mut self, good: Keepsake, latch: Option<&str>, incident: Incident) {
        self.offered = (good.generation.number, Instant::now());
        self.shared.urge(|Tray { chores, .. }| {
            (chores.save, chores.latch) = (Some(good), latch.map(Into::into));
            chores.incidents.extend((chores.incidents.len() < MOST_INCIDENTS).then_some(incident));
        });
    }

    /// Sets all that was saved aside, with the latch. Generations up to `newest` are then of the past.
    pub fn reset(&mut self, newest: u64) {
        self.offered = (newest, Instant::now());
        self.shared.urge(|Tray { chores, .. }| (chores.reset, chores.save, chores.latch) = (true, None, None));
    }

    /// Has all that was handed in written now, whatever the budget says, and tells `waiter` how that went.
    pub fn flush(&self, waiter: Sender<Result<(), Error>>) {
        self.shared.urge(|tray| tray.waiters.push(waiter));
    }

    /// Empties the tray. Then, whatever the budget says, saves `good` if it is new, and after it the `whole` learner.
    pub fn close(mut self, good: Option<Keepsake>, whole: Option<(u64, Vec<u8>)>) -> Result<(), Error> {
        let desk = self.end().ok_or(Error::Failed("the thread that saves has crashed".into()))?;
        desk.close(good.map(|good| (good.generation.number > self.offered.0, good)), whole)
    }

    /// Writes no more than it is writing, as after a kill.
    pub fn abandon(self) {
        self.shared.urge(|tray| tray.is_abandoned = true);
    }

    fn end(&mut self) -> Option<Desk> {
        self.shared.urge(|tray| tray.closed = true);
        self.thread.take()?.join().ok()
    }
}

impl Drop for Keeper {
    /// Its thread holds the ring's lock, which a camera that is started again needs.
    fn drop(&mut self) {
        self.end();
    }
}
