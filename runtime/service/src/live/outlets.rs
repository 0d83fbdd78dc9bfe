//! Where a camera's masks go. None of these makes serving wait, and none that fails ends it.

use std::{
    fs,
    path::Path,
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use acclimate_pipelines::{LiveOverlay, Mask, MaskInfo, MaskRecorder, OutputStatus, Palette};

use super::{CameraStatus, Plan, tcp};
use crate::{Error, outputs::folder_of, session::Session};

/// Before a recording that could not be opened is tried again.
const RETRY: Duration = Duration::from_secs(2);

/// A recording, which is empty until its disk allows it.
struct Late<T>(Arc<OnceLock<T>>);

impl<T: Send + Sync + 'static> Late<T> {
    /// One that a person has just asked for fails at once instead.
    fn open(
        plan: &Plan,
        target: &Path,
        open: fn(&Path, Palette, u64) -> Result<T, acclimate_pipelines::Error>,
        palette: Palette,
    ) -> Result<Self, Error> {
        let (target, bytes, late) = (target.to_owned(), plan.disk_bytes, Arc::new(OnceLock::new()));
        let (attempt, wanted) = (move || open(&target, palette.clone(), bytes), Arc::downgrade(&late));
        match attempt() {
            Ok(recording) => drop(late.set(recording)),
            Err(error) if plan.is_by_hand => return Err(error.into()),
            Err(error) => {
                log::error!("{error}; masks go on, and it will be tried again");
                thread::spawn(move || {
                    thread::sleep(RETRY);
                    while wanted.upgrade().is_some_and(|late| attempt().map(|recording| late.set(recording)).is_err()) {
                        thread::sleep(RETRY);
                    }
                });
            }
        }
        Ok(Self(late))
    }

    fn finish(self, finish: fn(T) -> OutputStatus) -> u64 {
        Arc::into_inner(self.0).and_then(OnceLock::into_inner).map_or(0, |recording| finish(recording).dropped)
    }
}

fn open_overlay(target: &Path, palette: Palette, bytes: u64) -> Result<LiveOverlay, acclimate_pipelines::Error> {
    if !target.to_string_lossy().starts_with("gst:") {
        let _ = fs::create_dir_all(folder_of(target));
    }
    LiveOverlay::create(target, None, palette, bytes)
}

pub struct Outlets {
    shm: Option<acclimate_shm::Publisher>,
    ros: Option<acclimate_ros::Publisher>,
    tcp: Option<tcp::Publisher>,
    recorder: Option<Late<MaskRecorder>>,
    overlay: Option<Late<LiveOverlay>>,
    refused: u64,
    /// The last failure, which is not logged again.
    complaint: Option<String>,
}

impl Outlets {
    pub fn open(plan: &Plan, session: &Session, ros: Option<&acclimate_ros::Node>) -> Result<Self, Error> {
        if session.job().classifies() {
            let routes = &plan.routes;
            crate::classify::refuse_masks([
                ("shm", routes.shm),
                ("ros", routes.ros.is_some()),
                ("tcp", routes.tcp.is_some()),
                ("masks", routes.masks.is_some()),
                ("overlay", routes.overlay.is_some()),
            ])?;
        }
        let classes = &session.class_names();
        let hello = tcp::Hello {
            protocol: tcp::PROTOCOL,
            camera: plan.name.clone(),
            classes: classes.clone(),
            method: session.rig.method.name().into(),
            size: session.job().size.to_string(),
            guarded: session.guard_report().enabled,
            rotate: plan.capture.rotate,
            framing: plan.framing.clone(),
        };
        let (routes, palette) = (&plan.routes, || Palette::for_classes(classes));
        Ok(Self {
            shm: routes.shm.then(|| acclimate_shm::Publisher::create(&plan.name, classes)).transpose()?,
            ros: routes.ros.as_ref().zip(ros).map(|(prefix, node)| node.publisher(prefix)).transpose()?,
            tcp: routes.tcp.map(|address| tcp::Publisher::open(address, hello)).transpose()?,
            recorder: routes
                .masks
                .as_ref()
                .map(|folder| Late::open(plan, folder, MaskRecorder::create, palette()))
                .transpose()?,
            overlay: routes
                .overlay
                .as_ref()
                .map(|target| Late::open(plan, target, open_overlay, palette()))
                .transpose()?,
            refused: 0,
            complaint: None,
        })
    }

    pub fn overlay(&self) -> Option<&LiveOverlay> {
        self.overlay.as_ref()?.0.get()
    }

    fn recorder(&self) -> Option<&MaskRecorder> {
        self.recorder.as_ref()?.0.get()
    }

    /// To all but the overlay, the quickest first.
    pub fn publish(&mut self, mask: &Mask, info: &MaskInfo, frame_id: Option<&str>) {
        let shared = self.shm.as_mut().and_then(|shm| shm.publish(mask, info).err()).map(|error| error.to_string());
        let sent = self.ros.as_ref().and_then(|ros| ros.publish(mask, info, frame_id.unwrap_or(&info.camera)).err());
        self.refused += self.tcp.as_ref().map_or(0, |tcp| tcp.publish(mask, info));
        self.recorder().inspect(|recorder| recorder.push(mask, info));
        self.refused += u64::from(self.recorder.is_some() && self.recorder().is_none());
        self.refused += u64::from(self.overlay.is_some() && self.overlay().is_none());
        let complaint = shared.or(sent.map(|error| error.to_string()));
        self.refused += u64::from(complaint.is_some());
        complaint.iter().filter(|_| complaint != self.complaint).for_each(|complaint| log::error!("{complaint}"));
        self.complaint = complaint;
    }

    /// To those who read the masks from afar, and so have no `ctl`.
    pub fn tell(&self, status: &CameraStatus) {
        self.tcp.iter().for_each(|tcp| tcp.tell(status));
    }

    /// The masks that an output did not take, summed over the outputs.
    pub fn dropped(&self) -> u64 {
        let recorded = [self.recorder().map(MaskRecorder::status), self.overlay().map(LiveOverlay::status)];
        self.unsent() + recorded.iter().flatten().map(|status| status.dropped).sum::<u64>()
    }

    fn unsent(&self) -> u64 {
        self.refused + self.ros.as_ref().map_or(0, |ros| ros.dropped())
    }

    /// Returns the last count of [`dropped`](Self::dropped).
    pub fn finish(self) -> u64 {
        let unsent = self.unsent();
        thread::scope(|scope| {
            let overlay = scope.spawn(|| self.overlay.map_or(0, |overlay| overlay.finish(LiveOverlay::finish)));
            let recorder = self.recorder.map_or(0, |recorder| recorder.finish(MaskRecorder::finish));
            unsent + recorder + overlay.join().unwrap_or_default()
        })
    }
}
