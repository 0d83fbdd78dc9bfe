//! What a camera is told and what it gives, in every build.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{Frame, RtpStamp, Transform};

/// How to capture. `docs/camera.md` describes each key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CameraSettings {
    /// The width and height to ask of a V4L2 or CSI camera.
    pub capture_size: Option<[u32; 2]>,
    /// The frames a second to ask of a V4L2 or CSI camera.
    pub capture_rate: Option<u32>,
    /// Degrees clockwise, after any rotation tag.
    pub rotate: u32,
    /// So long without a frame, and the camera is opened again.
    pub stall_seconds: f64,
    pub rtsp_transport: Transport,
    /// How long a packet that is out of order is waited for.
    pub rtsp_latency_ms: u32,
    /// Whether a Jetson's frames may stay in NVMM on their way to CUDA.
    pub zero_copy: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Tcp,
    Udp,
}

impl Default for CameraSettings {
    fn default() -> Self {
        Self {
            capture_size: None,
            capture_rate: None,
            rotate: 0,
            stall_seconds: 2.0,
            rtsp_transport: Transport::Tcp,
            rtsp_latency_ms: 50,
            zero_copy: true,
        }
    }
}

/// What came of waiting for a frame.
#[derive(Debug)]
pub enum Next {
    Shot(Shot),
    /// No frame came in time. The camera may be slow, or away and being retried.
    Waiting,
    /// The source has an end by nature, and its last frame has been taken.
    Ended,
}

/// A frame, and where and when it came from.
#[derive(Debug)]
pub struct Shot {
    pub frame: Frame,
    /// Counts the camera's frames from 0, those that were dropped too, and across reconnections.
    pub sequence: u64,
    /// Runs backwards only if the wall clock is set back.
    pub captured: SystemTime,
    /// Which of an RTP or RTSP sender's frames it is, if that is certain.
    pub rtp: Option<RtpStamp>,
    /// When it had been decoded.
    pub arrived: Instant,
    /// The width and height of the frame as the camera sent it.
    pub source: [u32; 2],
    /// From `frame`, which is upright, to the frame as the camera sent it.
    pub transform: Transform,
}

/// How a camera has fared since it was opened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Whether frames are coming.
    pub connected: bool,
    pub received: u64,
    /// Of those received, the frames that were never given out.
    pub dropped: u64,
    /// How often frames came again after they had stopped.
    pub reconnections: u64,
    /// The last thing that went wrong, even if it has passed. It holds no password.
    pub problem: Option<String>,
    /// Between frames: at first as declared, then as measured.
    pub period: Option<Duration>,
}
