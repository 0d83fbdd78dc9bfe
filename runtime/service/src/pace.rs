//! Whether frames wait for learning, and how fast they come if they do not.

use std::{fmt, str::FromStr, time::Duration};

use acclimate_pipelines::FrameRate;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Every frame is learnt from before the next is served.
    Lockstep,
    /// Frames come at this rate, or else at the source's own, and learning takes the time that is left.
    Realtime(Option<Rate>),
    /// As that, and the frames that serving has no time for are dropped, as a camera's are.
    Camera(Option<Rate>),
}

impl Pace {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lockstep => "lockstep",
            Self::Realtime(_) => "realtime",
            Self::Camera(_) => "camera",
        }
    }

    /// The rate at which to play a source that declares `own`. `None` in lockstep.
    pub(crate) fn rate(self, own: Option<FrameRate>) -> Option<Rate> {
        let (Self::Realtime(asked) | Self::Camera(asked)) = self else { return None };
        Some(asked.unwrap_or(Rate::or_usual(own)))
    }
}

impl FromStr for Pace {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let all = [Self::Lockstep, Self::Realtime(None), Self::Camera(None)];
        all.into_iter().find(|pace| pace.name().eq_ignore_ascii_case(name)).ok_or("choose lockstep, realtime or camera")
    }
}

/// Frames a second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Rate(f64);

impl Rate {
    /// That of a source that declares `own`.
    pub(crate) fn or_usual(own: Option<FrameRate>) -> Self {
        own.and_then(|own| (f64::from(own.frames) / f64::from(own.seconds)).try_into().ok()).unwrap_or(Self(30.0))
    }

    pub(crate) fn period(self) -> Duration {
        Duration::from_secs_f64(self.0.recip())
    }
}

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(hertz: f64) -> Result<Self, Self::Error> {
        (0.01..=1000.0).contains(&hertz).then_some(Self(hertz)).ok_or("give frames a second, from 0.01 to 1000")
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().unwrap_or(f64::NAN).try_into()
    }
}

impl From<Rate> for FrameRate {
    fn from(rate: Rate) -> Self {
        Self { frames: (1000.0 * rate.0).round() as u32, seconds: 1000 }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} Hz", (self.0 * 100.0).round() / 100.0)
    }
}
