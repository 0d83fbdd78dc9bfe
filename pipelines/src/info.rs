//! What every output says of a mask, beside its pixels.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::RtpStamp;

/// As JSON, it is what recordings and the TCP output carry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MaskInfo {
    #[serde(serialize_with = "write_name", deserialize_with = "read_name")]
    pub camera: Arc<str>,
    /// Counts the camera's frames from 0, those that were dropped too.
    pub sequence: u64,
    #[serde(rename = "captured_ns", serialize_with = "write_time", deserialize_with = "read_time")]
    pub captured: SystemTime,
    /// Which of an RTP or RTSP sender's frames it is, if that is certain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rtp: Option<RtpStamp>,
    /// The width and height of the frame as the camera sent it.
    pub source: [u32; 2],
    pub transform: Transform,
    /// Of the weights that made the mask. The factory model's is 0.
    pub generation: u64,
    /// 1 is as far from the calibration as its own frames go. `None` without alignment.
    pub shift: Option<f32>,
    pub validity: Validity,
}

fn write_name<S: Serializer>(name: &str, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(name)
}

fn read_name<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<str>, D::Error> {
    String::deserialize(from).map(Into::into)
}

fn write_time<S: Serializer>(time: &SystemTime, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u64(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX))
}

fn read_time<'de, D: Deserializer<'de>>(from: D) -> Result<SystemTime, D::Error> {
    u64::deserialize(from).map(|nanoseconds| UNIX_EPOCH + Duration::from_nanos(nanoseconds))
}

/// Takes a point of a mask to the frame as the camera sent it: `[a x + b y + c, d x + e y + f]`. In both, a pixel's
/// corner has whole coordinates, so the first pixel's centre is at 0.5, 0.5.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transform(pub [f32; 6]);

impl Transform {
    pub const IDENTITY: Self = Self([1.0, 0.0, 0.0, 0.0, 1.0, 0.0]);

    pub fn apply(self, [x, y]: [f32; 2]) -> [f32; 2] {
        let [a, b, c, d, e, f] = self.0;
        [a * x + b * y + c, d * x + e * y + f]
    }

    /// The way back. One that flattens the plane gives no numbers.
    pub fn inverse(self) -> Self {
        let [a, b, c, d, e, f] = self.0;
        Self([e, -b, b * f - c * e, -d, a, c * d - a * f].map(|term| term / (a * e - b * d)))
    }

    /// This, and then `next`.
    pub fn then(self, next: Self) -> Self {
        let ([a, b, c, d, e, f], [p, q, r, s, t, u]) = (self.0, next.0);
        Self([p * a + q * d, p * b + q * e, p * c + q * f + r, s * a + t * d, s * b + t * e, s * c + t * f + u])
    }
}

/// Whether a mask may be acted on, and if not, what was wrong with its frame. Readers see the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Validity {
    Valid = 0,
    Black = 1,
    #[serde(rename = "blown out")]
    BlownOut = 2,
    Frozen = 3,
    Corrupt = 4,
    Blank = 5,
}

impl Validity {
    pub fn name(self) -> &'static str {
        ["valid", "black", "blown out", "frozen", "corrupt", "blank"][self as usize]
    }
}
