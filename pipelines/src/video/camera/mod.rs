//! A live source, kept connected by a thread of its own.

mod direct;
mod feed;
mod gaps;
mod inbox;
mod stamps;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use image::metadata::Orientation;

use super::{orientation, sample};
use crate::{Address, CameraSettings, Error, Frame, Next, Shot, Status, Surface};
use direct::Direct;
use feed::Recipe;
use inbox::{Arrival, Inbox};

/// How long a source may take to stop, before its thread is left behind.
const FAREWELL: Duration = Duration::from_millis(400);

/// A camera or a stream. It holds one frame, the newest, and is retried for as long as it is kept.
pub struct Camera {
    label: PathBuf,
    rotation: Orientation,
    direct: Option<Arc<Direct>>,
    inbox: Arc<Inbox>,
    /// Disconnects when the thread is done.
    done: Receiver<()>,
}

impl Camera {
    /// Finds what retrying cannot mend: bad settings, a pipeline that does not parse, a missing plugin. Touches no
    /// device and no network.
    pub fn check(address: &Address, settings: &CameraSettings) -> Result<(), Error> {
        Recipe::new(address, settings).map(drop)
    }

    /// Fails only as `check` does, and does not wait for the camera. With `every_frame`, a source that can wait, such
    /// as a file, does so until each frame is taken. Without, it plays at its own rate.
    pub fn open(name: &str, address: &Address, settings: &CameraSettings, every_frame: bool) -> Result<Camera, Error> {
        Self::open_direct(name, address, settings, every_frame, Err("they are read on the host"))
    }

    /// As `open`, but frames that are in a Jetson's NVMM are scaled to `size` there, for `next_direct`. In place of a
    /// size, the log is told why they are not.
    pub fn open_direct(
        name: &str,
        address: &Address,
        settings: &CameraSettings,
        every_frame: bool,
        size: Result<[u32; 2], &str>,
    ) -> Result<Camera, Error> {
        let (mut recipe, title) = (Recipe::new(address, settings)?, format!("camera {name} ({address})"));
        recipe.direct = Direct::new(&title, settings, size);
        let (label, rotation, direct) = (recipe.label.clone(), recipe.rotation, recipe.direct.clone());
        let inbox = Arc::new(Inbox::new(title, watch::patience(recipe.stall)));
        let ((working, done), shared) = (mpsc::channel(), inbox.clone());
        let work = move || {
            watch::keep_connected(&recipe, &shared, every_frame);
            drop(working);
        };
        std::thread::Builder::new().name("camera".into()).spawn(work).map_err(Error::Thread)?;
        Ok(Camera { label, rotation, direct, inbox, done })
    }

    /// Takes the newest frame, waiting for one if need be. Only now is it converted to RGB, on the calling thread.
    pub fn next(&mut self, wait: Duration) -> Next {
        self.next_direct(wait, |_| Err("they are read on the host".into()))
    }

    /// As `next`, with `read` to give the RGB bytes of a frame that is in NVMM. If it fails, that frame is dropped, and
    /// the camera is opened again for frames in system memory.
    pub fn next_direct(&mut self, wait: Duration, read: impl FnOnce(&Surface) -> Result<Vec<u8>, String>) -> Next {
        let shot = self.inbox.take(wait).map(|arrival| match self.direct.as_ref().zip(arrival.origin.as_ref()) {
            Some((direct, origin)) => direct.develop(&arrival, origin, read).ok_or(None),
            None => develop(arrival, self.rotation, &self.label).map_err(|error| Some(error.to_string())),
        });
        match shot {
            Some(Ok(shot)) => Next::Shot(shot),
            Some(Err(problem)) => {
                self.inbox.reject(problem);
                Next::Waiting
            }
            None if self.inbox.is_spent() => Next::Ended,
            None => Next::Waiting,
        }
    }

    pub fn status(&self) -> Status {
        self.inbox.status()
    }
}

impl Drop for Camera {
    fn drop(&mut self) {
        self.inbox.close();
        let _ = self.done.recv_timeout(FAREWELL);
    }
}

fn develop(arrival: Arrival, rotation: Orientation, label: &Path) -> Result<Shot, Error> {
    let Arrival { sample, tagged, sequence, captured, rtp, arrived, time, .. } = arrival;
    let sent = sample::picture(&sample, label)?;
    let source = [sent.width(), sent.height()];
    let level = orientation::turn(sent, tagged);
    let transform =
        orientation::undo(rotation, [level.width(), level.height()]).then(orientation::undo(tagged, source));
    Ok(Shot { frame: Frame::upright(level, rotation, time), sequence, captured, rtp, arrived, source, transform })
}
