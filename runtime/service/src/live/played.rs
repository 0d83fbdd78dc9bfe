//! Plays a file, a folder or the simulator as a camera would send it, over and over: the newest frame wins.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread,
    time::{Duration, Instant, SystemTime},
};

use acclimate_pipelines::{Next, Shot, Status, Transform};

use crate::{Error, Pace, lock};

/// Before a recording that has become unreadable is tried again.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Shared {
    tray: Mutex<Tray>,
    changed: Condvar,
}

#[derive(Default)]
struct Tray {
    shot: Option<Shot>,
    status: Status,
    closed: bool,
}

pub struct Played(Arc<Shared>);

impl Played {
    pub fn start(path: &Path, pace: Pace) -> Result<Self, Error> {
        let (shared, path) = (Arc::<Shared>::default(), PathBuf::from(path));
        let theirs = shared.clone();
        let play = move || {
            while !lock(&theirs.tray).closed {
                let Err(error) = theirs.play(&path, pace) else { continue };
                let mut tray = lock(&theirs.tray);
                tray.status.connected = false;
                if tray.status.problem.replace(error.to_string()) != Some(error.to_string()) {
                    log::warn!("{error}");
                }
                drop(tray);
                thread::sleep(RETRY);
            }
        };
        let spawned = thread::Builder::new().name("player".into()).spawn(play);
        spawned.map(|_| Self(shared)).map_err(|error| Error::Failed(format!("cannot start a thread: {error}")))
    }

    pub fn next(&self, wait: Duration) -> Next {
        let waited = self.0.changed.wait_timeout_while(lock(&self.0.tray), wait, |tray| tray.shot.is_none());
        let shot = waited.unwrap_or_else(PoisonError::into_inner).0.shot.take();
        self.0.changed.notify_all();
        shot.map_or(Next::Waiting, Next::Shot)
    }

    pub fn status(&self) -> Status {
        lock(&self.0.tray).status.clone()
    }
}

impl Drop for Played {
    fn drop(&mut self) {
        lock(&self.0.tray).closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    /// Once through. In lockstep each frame waits to be taken.
    fn play(&self, path: &Path, pace: Pace) -> Result<(), Error> {
        let mut source = crate::recording::open_source(path)?;
        let (period, mut due) = (pace.rate(source.frame_rate()).map(|rate| rate.period()), Instant::now());
        while let Some(frame) = source.next_frame()? {
            due = (due + period.unwrap_or_default()).max(Instant::now());
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let is_full = |tray: &mut Tray| period.is_none() && tray.shot.is_some() && !tray.closed;
            let mut tray = self.changed.wait_while(lock(&self.tray), is_full).unwrap_or_else(PoisonError::into_inner);
            if tray.closed {
                break;
            }
            let (sequence, source, transform) =
                (tray.status.received, [frame.width, frame.height], Transform::IDENTITY);
            let shot = Shot {
                frame,
                sequence,
                captured: SystemTime::now(),
                rtp: None,
                arrived: Instant::now(),
                source,
                transform,
            };
            tray.status.dropped += u64::from(tray.shot.replace(shot).is_some());
            (tray.status.received, tray.status.connected) = (sequence + 1, true);
            self.changed.notify_all();
        }
        Ok(())
    }
}
