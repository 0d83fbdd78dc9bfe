//! The faults that a scenario can inject, and when each does.

use std::{
    num::{NonZeroU32, NonZeroU64},
    ops::Range,
    time::Duration,
};

use acclimate_graph::Size;
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use toml::Table;

use super::{Scenario, file::strictly};
use crate::{Error, Pace, Rate, site::parsed};

const LONGEST_STALL: f64 = 3600.0;
/// A century.
const FURTHEST_JUMP: f64 = 3.2e9;
const MOST_SIDE: usize = 8192;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Drop,
    Repeat,
    Corrupt,
    Black,
    Stall,
    Resize,
    ClockJump,
    SlowLearner,
    DeadLearner,
    HungLearner,
    Nan,
    FullDisk,
    CorruptSlot,
    Kill,
}

pub struct Fault {
    pub kind: Kind,
    /// Empty for one that happens at once, before the frame that this starts at.
    pub span: Range<u64>,
    /// How long a stall lasts, or how far the clock jumps.
    pub seconds: f64,
    pub size: Size,
    /// How many times slower the learner is.
    pub factor: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FaultTable {
    #[serde(deserialize_with = "parsed")]
    kind: Option<Kind>,
    frame: Option<u64>,
    time: Option<f64>,
    leg: Option<String>,
    round: Option<NonZeroU32>,
    frames: Option<NonZeroU64>,
    seconds: Option<f64>,
    #[serde(deserialize_with = "parsed")]
    size: Option<Size>,
    by: Option<f64>,
    factor: Option<u32>,
}

impl std::str::FromStr for Kind {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(text.to_lowercase().replace([' ', '-'], "_").into_deserializer())
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Kind {
    /// Whether it is over once the learner has been set back and works again.
    pub fn fells_learner(self) -> bool {
        matches!(self, Self::DeadLearner | Self::HungLearner | Self::Nan)
    }

    fn is_lasting(self) -> bool {
        matches!(self, Self::Resize | Self::SlowLearner | Self::FullDisk)
    }

    pub fn needs_state(self) -> bool {
        matches!(self, Self::ClockJump | Self::FullDisk | Self::CorruptSlot | Self::Kill)
    }

    /// Its keys, besides those that say when it begins.
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Resize => &["size", "frames", "seconds"],
            Self::SlowLearner => &["factor", "frames", "seconds"],
            Self::ClockJump => &["by"],
            Self::DeadLearner | Self::HungLearner | Self::Nan | Self::CorruptSlot => &[],
            _ => &["frames", "seconds"],
        }
    }
}

impl Fault {
    pub fn read(table: &Table, scenario: &Scenario) -> Result<Self, String> {
        let FaultTable { kind, frame, time, leg, round, frames, seconds, size, by, factor } = strictly(table, &[])?;
        let (kind, period) = (kind.ok_or("it has no kind")?, Rate::or_usual(scenario.rate).period().as_secs_f64());
        let is_stray = |key: &&&str| table.contains_key(**key) && !kind.keys().contains(key);
        if let Some(key) = ["frames", "seconds", "size", "by", "factor"].iter().find(is_stray) {
            return Err(format!("a {kind} fault has no `{key}`"));
        }
        let count = |key: &str, frames: Option<u64>, seconds: Option<f64>| match (frames, seconds) {
            (Some(_), Some(_)) => Err(format!("give `{key}` in frames or in seconds, and not in both")),
            (None, Some(seconds)) if !(0.0..1e15).contains(&seconds) => Err(format!("{seconds} s is no time")),
            _ => Ok(frames.or(seconds.map(|seconds| (seconds / period).round() as u64))),
        };

        let part = leg.as_deref().map(|name| scenario.part_named(name)).transpose()?;
        let earlier_rounds =
            scenario.round_frames().saturating_mul(round.map_or(0, |round| u64::from(round.get()) - 1));
        let before = scenario.parts[..part.unwrap_or(0)].iter().map(|part| part.frames);
        let at = count("frame", frame, time)?.or(part.map(|_| 0)).ok_or("give its frame, its time or its leg")?;
        let (first, total) = (before.chain([earlier_rounds]).fold(at, u64::saturating_add), scenario.frames());
        if first >= total {
            return Err(format!("it is at frame {first}, but the scenario's frames are 0 to {}", total - 1));
        }

        let within = part.map(|part| scenario.parts[part].frames).or(round.map(|_| scenario.round_frames()));
        if let Some(frames) = within.filter(|&frames| at >= frames) {
            return Err(format!("it is at frame {at} of a leg or round that has {frames}"));
        }
        if kind == Kind::Repeat && first == 0 {
            return Err("there is no frame before frame 0 to repeat".into());
        }

        let length = count("frames", frames.map(Into::into), seconds)?.map(|length| length.max(1));
        let (length, seconds) = match kind {
            Kind::Stall => {
                let seconds = seconds.or(length.map(|length| length as f64 * period));
                (0, seconds.filter(|&seconds| seconds <= LONGEST_STALL).ok_or("give its seconds, up to 3600")?)
            }
            Kind::ClockJump => (0, by.filter(|by| by.abs() <= FURTHEST_JUMP).ok_or("give `by`, in seconds")?),
            Kind::Drop | Kind::Repeat | Kind::Corrupt | Kind::Black => (length.unwrap_or(1), 0.0),
            _ if kind.is_lasting() => (length.unwrap_or(total), 0.0),
            _ => (length.unwrap_or(0), 0.0),
        };
        let fits = |size: &Size| [size.width, size.height].iter().all(|side| (1..=MOST_SIDE).contains(side));
        let size = size.or((kind != Kind::Resize).then_some(Size::new(1, 1))).filter(fits);
        let size = size.ok_or(format!("give its size, such as \"640x360\", with sides up to {MOST_SIDE}"))?;
        let factor = Some(factor.unwrap_or(4)).filter(|factor| (2..=1000).contains(factor));
        let span = first..first.saturating_add(length).min(total);
        Ok(Self { kind, span, seconds, size, factor: factor.ok_or("its factor must be from 2 to 1000")? })
    }

    pub fn check(&self, pace: Pace) -> Result<(), Error> {
        if self.kind == Kind::HungLearner && pace == Pace::Lockstep {
            let problem =
                "a hung_learner fault needs pace realtime or camera; in lockstep, frames wait for the learner";
            return Err(Error::BadInput(problem.into()));
        }
        Ok(())
    }

    pub fn covers(&self, kind: Kind, frame: u64) -> bool {
        self.kind == kind && self.span.contains(&frame)
    }

    /// The frame from which its recovery is counted. Some faults the service must simply live with.
    pub fn recovers_from(&self) -> u64 {
        if self.kind.is_lasting() { self.span.start } else { self.span.end }
    }

    pub fn stall(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }
}
