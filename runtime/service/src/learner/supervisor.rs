//! Keeps a learner running beside the server, and takes over the weights that it sends.

use std::{
    cell::Cell,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use acclimate_adapt::Lesson;
use acclimate_graph::Buffer;

use super::{Brief, Injected, News, Start, Ticker, link::Link, spare::Spare};
use crate::{Error, lock, process::Launcher};

/// Between two starts, so that a learner that dies at once does not take the processor from serving.
const LEAST_LIFE: Duration = Duration::from_secs(1);

pub struct Supervisor {
    brief: Brief,
    launcher: Launcher,
    link: Option<Link>,
    pub ticker: Ticker,
    started: Instant,
    spare: Arc<Mutex<Spare>>,
    packed: Vec<u8>,
    /// The frames whose lessons have been withdrawn, until the session takes them.
    pub shed: Vec<u64>,
    /// What a scenario has made of its speed, for the next learner too.
    slowness: u32,
    /// Why the first learner did not start, until that has been taken as news.
    stillborn: Cell<Option<Error>>,
}

impl Supervisor {
    /// Returns once the first learner has all its memory, or has crashed. `spare` is a second buffer for the served weights.
    pub fn start(launcher: &Launcher, brief: &Brief, spare: Box<dyn Buffer>) -> Result<Self, Error> {
        let spare = Arc::new(Mutex::new(Spare::new(spare)));
        let mut supervisor = Self {
            brief: brief.clone(),
            launcher: launcher.clone(),
            link: None,
            ticker: Ticker::default(),
            started: Instant::now(),
            spare,
            packed: Vec::new(),
            shed: Vec::new(),
            slowness: 1,
            stillborn: Cell::new(None),
        };
        supervisor.launch(Duration::ZERO)?;
        match supervisor.await_news(None) {
            // A learner that crashes is no reason to make no masks, even now.
            Some(News::Lost(crash @ Error::Failed(_))) => supervisor.stillborn.set(Some(crash)),
            Some(News::Lost(error)) => return Err(error),
            _ => {}
        }
        Ok(supervisor)
    }

    fn launch(&mut self, delay: Duration) -> Result<(), Error> {
        self.stop();
        let link = Link::open(&self.launcher, &self.brief, &self.spare, delay);
        self.link = Some(link.map_err(|error| Error::Failed(format!("cannot start the learner: {error}")))?);
        self.link.iter().for_each(|link| self.ticker.connect(link));
        self.started = Instant::now() + delay;
        Ok(())
    }

    /// Tells the learner what to go on from, once it has ended any update that it is in. No older lesson follows.
    pub fn resume(&mut self, start: Start) {
        if let Some(link) = &self.link {
            let withdrawn = link.post(|outbox| {
                outbox.start = Some(start);
                outbox.lesson.take()
            });
            self.shed.extend(withdrawn.map(|(frame, _)| frame));
        }
    }

    /// Kills the learner, and starts another without waiting for it. No more is heard of the old one.
    pub fn restart(&mut self, start: Start) -> Result<(), Error> {
        self.launch(LEAST_LIFE.saturating_sub(self.started.elapsed()))?;
        self.resume(start);
        self.inject(Injected::Slow(self.slowness));
        Ok(())
    }

    pub fn inject(&mut self, injected: Injected) {
        if let Injected::Slow(factor) = injected {
            self.slowness = factor;
        }
        let is_done = |link: &&Link| matches!(injected, Injected::Death) && link.kill();
        self.link
            .iter()
            .filter(|link| !is_done(link))
            .for_each(|link| link.post(|outbox| outbox.injected.push(injected)));
    }

    pub fn stop(&mut self) {
        self.link = None;
    }

    pub fn spare(&self) -> MutexGuard<'_, Spare> {
        lock(&self.spare)
    }

    /// Posts the lesson of the frame of this number, in place of any that the learner has had no time for.
    pub fn offer(&mut self, frame: u64, lesson: &Lesson) -> Result<(), Error> {
        let Some(link) = &self.link else { return Ok(()) };
        lesson.pack(&mut self.packed)?;
        let replaced = link.post(|outbox| outbox.lesson.replace((frame, std::mem::take(&mut self.packed))));
        self.shed.extend(replaced.as_ref().map(|&(frame, _)| frame));
        self.packed = replaced.map(|(_, bytes)| bytes).unwrap_or_default();
        Ok(())
    }

    /// Has the learner end the update that it is in, and send the whole of itself.
    pub fn finish(&self) {
        self.link.iter().for_each(|link| link.post(|outbox| outbox.finish = true));
    }

    pub fn news(&self) -> Option<News> {
        let link = self.link.as_ref()?;
        self.stillborn.take().map(News::Lost).or_else(|| link.news.try_recv().ok())
    }

    /// A learner that hangs is given up in time, so this always returns.
    pub fn await_news(&self, until: Option<Instant>) -> Option<News> {
        let left = until.map_or(Duration::MAX, |until| until.saturating_duration_since(Instant::now()));
        self.link.as_ref()?.news.recv_timeout(left).ok()
    }

    /// Swaps `served` for the buffer that holds `weights`. Returns false if newer ones are taking their place.
    pub fn swap_in(&self, weights: &Arc<Vec<f32>>, served: &mut Box<dyn Buffer>) -> bool {
        self.spare.try_lock().is_ok_and(|mut spare| spare.swap(weights, served))
    }
}
