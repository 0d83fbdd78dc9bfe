//! Cameras and video files, through GStreamer.

mod camera;
mod caption;
mod colour;
mod container;
mod decoder;
mod encoder;
mod launch;
mod live;
mod orientation;
mod overlay;
mod pipeline;
mod plugins;
mod rtp;
mod sample;
mod source;
mod track;

pub use camera::Camera;
pub use live::LiveOverlay;
pub use overlay::Overlay;
pub use plugins::video_support;
pub use rtp::RtpEncoder;
pub use sample::frame_from_sample;
pub use source::open;
