//! Has a Jetson's `nvvidconv` scale NVMM frames for the network and leave them in NVMM, until that fails once.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once, OnceLock, Weak};

use gst::prelude::*;
use gst_app::AppSink;
use image::metadata::Orientation;

use super::feed::has_length;
use super::inbox::Arrival;
use crate::video::plugins;
use crate::{CameraSettings, Frame, Shot, Surface, Transform};

/// The allocator of `nvvidconv`. Its memory maps to an `NvBufSurface`, and owns it.
const ALLOCATOR: &str = "nvfilter";

/// For all of a camera's connections.
pub struct Direct {
    label: String,
    size: [u32; 2],
    working: Once,
    given_up: Once,
}

/// For one connection.
pub struct Converter {
    direct: Arc<Direct>,
    /// Set once the frames have turned out to be in NVMM.
    element: OnceLock<gst::Element>,
    /// Whether it has taken caps or a frame, and passed nothing on since.
    is_stuck: Arc<AtomicBool>,
}

/// Where a surface came from.
pub struct Origin {
    source: [u32; 2],
    /// It counts as open until its last frame has been read.
    connection: Arc<()>,
}

impl Direct {
    /// `size` is the network's, or the reason why its frames must come through system memory.
    pub fn new(label: &str, settings: &CameraSettings, size: Result<[u32; 2], &str>) -> Option<Arc<Self>> {
        let size = match settings {
            CameraSettings { zero_copy: false, .. } => Err("zero_copy is off"),
            CameraSettings { rotate: 1.., .. } => Err("rotate is set"),
            _ => size,
        };
        gst::ElementFactory::find("nvvidconv")?;
        let size =
            size.inspect_err(|reason| log::info!("{label}: frames go through system memory, as {reason}")).ok()?;
        Some(Arc::new(Self { label: label.into(), size, working: Once::new(), given_up: Once::new() }))
    }

    pub fn is_given_up(&self) -> bool {
        self.given_up.is_completed()
    }

    fn give_up(&self, cause: &str) {
        self.given_up.call_once(|| log::warn!("{}: frames go through system memory from now on: {cause}", self.label));
    }

    /// The shot whose RGB bytes `read` finds in a surface. `None` if this way has been given up, now or before.
    pub fn develop(
        &self,
        arrival: &Arrival,
        origin: &Origin,
        read: impl FnOnce(&Surface) -> Result<Vec<u8>, String>,
    ) -> Option<Shot> {
        if self.is_given_up() {
            return None;
        }
        let rgb = self.surface(arrival, origin).and_then(|surface| read(&surface));
        let rgb = rgb.inspect_err(|cause| self.give_up(cause)).ok()?;
        self.working.call_once(|| log::info!("{}: frames reach CUDA in NVMM, with no copy", self.label));
        let (&Arrival { sequence, captured, rtp, arrived, time, .. }, [width, height]) = (arrival, self.size);
        let ([across, down], source) = (origin.source.map(|side| side as f32), origin.source);
        let transform = Transform([across / width as f32, 0.0, 0.0, 0.0, down / height as f32, 0.0]);
        Some(Shot { frame: Frame { width, height, rgb, time }, sequence, captured, rtp, arrived, source, transform })
    }

    fn surface(&self, arrival: &Arrival, origin: &Origin) -> Result<Surface, String> {
        if arrival.tagged != Orientation::NoTransforms {
            return Err("they have a rotation tag".into());
        }
        let buffer = arrival.sample.buffer().filter(|buffer| buffer.n_memory() == 1);
        let memory = buffer.and_then(|buffer| buffer.memory(0)).filter(|memory| memory.is_type(ALLOCATOR));
        let memory = memory.ok_or("a buffer is not one of nvvidconv's")?;
        let header = memory.map_readable().map_err(|cause| cause.to_string())?.as_ptr_range();
        let header = header.start.expose_provenance()..header.end.addr();
        // The memory is kept, and not its buffer, which goes back to the pool.
        Ok(Surface {
            header,
            size: self.size,
            connection: Arc::downgrade(&origin.connection),
            _memory: Arc::new(memory),
        })
    }
}

impl Converter {
    pub fn new(direct: &Arc<Direct>) -> Arc<Self> {
        Arc::new(Self { direct: direct.clone(), element: OnceLock::new(), is_stuck: Arc::new(true.into()) })
    }

    /// Puts `nvvidconv` before the sink, and returns its entry. Not for a file, which falling back would start again.
    pub fn insert(&self, sink: &AppSink) -> Option<gst::Pad> {
        let pipeline = sink.parent()?.downcast::<gst::Pipeline>().ok().filter(|pipeline| !has_length(pipeline))?;
        let element = gst::ElementFactory::make("nvvidconv").build().ok()?;
        // Its default is the nearest pixel.
        plugins::tune(&element, &[("interpolation-method", "Smart")]);
        let pads = [element.static_pad("sink")?, element.static_pad("src")?];
        for (pad, has_entered) in pads.iter().zip([true, false]) {
            let is_stuck = self.is_stuck.clone();
            pad.add_probe(gst::PadProbeType::DATA_DOWNSTREAM, move |_, probed| {
                if probed.event().is_none_or(|event| event.type_() == gst::EventType::Caps) {
                    is_stuck.store(has_entered, Relaxed);
                }
                gst::PadProbeReturn::Ok
            });
        }
        let [width, height] = self.direct.size.map(|side| side as i32);
        let caps = gst::Caps::builder("video/x-raw").features(["memory:NVMM"]).field("format", "RGBA");
        sink.set_caps(Some(&caps.field("width", width).field("height", height).build()));
        self.element.set(element.clone()).ok()?;
        // A failure here leaves it stuck, and the pipeline posts an error.
        let _ =
            pipeline.add(&element).and_then(|()| element.link(sink)).and_then(|()| element.sync_state_with_parent());
        pads.into_iter().next()
    }

    /// Of the frame that is leaving it, if it is in use.
    pub fn origin(&self, connection: &Weak<()>) -> Option<Origin> {
        let caps = self.element.get()?.static_pad("sink")?.current_caps()?;
        let side = |name| caps.structure(0)?.get::<i32>(name).ok()?.try_into().ok();
        Some(Origin { source: [side("width")?, side("height")?], connection: connection.upgrade()? })
    }

    /// Whether it is in use, though this way has been given up.
    pub fn is_unwanted(&self) -> bool {
        self.element.get().is_some() && self.direct.is_given_up()
    }

    /// Gives this way up if the `problem` of a connection without frames lies with the converter, not the camera.
    pub fn judge(&self, problem: &str) {
        if self.element.get().is_some() && self.is_stuck.load(Relaxed) {
            self.direct.give_up(&format!("nvvidconv gives no RGBA in NVMM ({problem})"));
        }
    }
}
