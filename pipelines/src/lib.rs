//! Frames in, masks and overlay videos out.
//!
//! Cameras and videos need the `gstreamer` feature; images, labels, masks and framing do not. `docs/files.md` and
//! `docs/camera.md` list formats and limits.

mod address;
mod blend;
mod camera;
mod datasets;
mod dice;
mod error;
mod frame;
mod framing;
mod images;
mod info;
mod lock;
mod masks;
mod outlet;
mod palette;
mod recorder;
mod rounding;
mod rtp;
mod scaler;
mod secrets;
mod shelf;
mod sim;
mod source;
mod surface;
#[cfg_attr(not(feature = "gstreamer"), path = "no_video.rs")]
mod video;
mod weather;

pub use address::Address;
pub use blend::blend;
pub use camera::{CameraSettings, Next, Shot, Status, Transport};
pub use datasets::{DatasetLeg, Purpose};
pub use error::Error;
pub use frame::{Frame, FrameRate, Mask};
pub use framing::{Framer, Framing, Region};
pub use images::{encode_image, list_files, list_images, read_image};
pub use info::{MaskInfo, Transform, Validity};
pub use masks::{decode_mask, encode_mask, read_label, write_mask};
pub use outlet::OutputStatus;
pub use palette::{Palette, class_named};
pub use recorder::MaskRecorder;
pub use rtp::{Coded, Coding, RtpStamp};
pub use scaler::Scaler;
pub use secrets::hide_passwords;
pub use sim::Simulator;
pub use source::{Source, has_extension, open, open_file};
pub use surface::Surface;
#[cfg(feature = "gstreamer")]
pub use video::frame_from_sample;
pub use video::{Camera, LiveOverlay, Overlay, RtpEncoder, video_support};
pub use weather::Weather;
