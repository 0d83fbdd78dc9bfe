//! What a recording holds besides its frames. `docs/recording.md` describes it.

use std::io::{self, Seek, Write};

use acclimate_pipelines::{Framing, Mask};
use acclimate_store::Checkpoint;
use acclimate_tape::Writer;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::{Pace, config::Config, rig::Order, session::Team};

pub const VERSION: u32 = 1;
pub const HEADER: &str = "acclimate.json";
pub const STEPS: &str = "/acclimate/step";
pub const COMMANDS: &str = "/acclimate/command";
/// The names of the checkpoints of an [`Origin`].
pub const CHECKPOINTS: [&str; 2] = ["pin.ckpt", "start.ckpt"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub release: String,
    pub model: String,
    pub fingerprint: String,
    pub method: String,
    pub size: String,
    pub seed: u64,
    pub engine: String,
    pub threads: usize,
    /// Whether the learner had a process of its own.
    pub realtime: bool,
    /// As a configuration file.
    pub settings: String,
    pub framing: Framing,
    pub latch: Option<String>,
    /// For each of [`CHECKPOINTS`]: its generation, and whether it is good.
    pub checkpoints: [Option<(u64, bool)>; 2],
}

/// What a session started from.
#[derive(Clone, Default)]
pub struct Origin {
    /// The last good generation, where that came from another checkpoint than the one that was taken.
    pub pin: Option<Checkpoint>,
    pub taken: Option<Checkpoint>,
    pub latch: Option<String>,
}

/// Follows each frame.
#[derive(Default, Serialize, Deserialize)]
pub struct Step {
    pub frame: u64,
    /// The camera's count.
    pub sequence: u64,
    pub mask: Digest,
    pub generation: u64,
    pub latency_ms: f64,
    #[serde(flatten)]
    pub decisions: Decisions,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged: Option<Staged>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub width: u32,
    pub height: u32,
    pub hash: String,
}

/// What timing decided during one frame.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Decisions {
    /// Whether TensorRT took over before it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tensorrt: bool,
    /// Earlier frames whose lessons the learner will now never take.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shed: Vec<u64>,
    /// From the learner, after its mask was out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub heard: Vec<Heard>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Heard {
    /// `promoted` if its teacher serves from then on.
    Learnt {
        frame: u64,
        promoted: bool,
    },
    Diverged,
    Lost(String),
}

/// In an incident, which has no learner: what made the mask.
#[derive(Clone, Serialize, Deserialize)]
pub struct Staged {
    /// The attachment with the weights. `None` for the factory's.
    pub weights: Option<String>,
    /// Alignment's, before the frame, as bits.
    pub statistics: Vec<u32>,
    /// Whether the factory model stood in, with no alignment.
    pub plain: bool,
}

impl Digest {
    pub fn of(mask: &Mask) -> Self {
        Self::of_classes(mask.width, mask.height, &mask.classes)
    }

    pub fn of_classes(width: u32, height: u32, classes: &[u8]) -> Self {
        Self { width, height, hash: format!("{:016x}", XxHash3_64::oneshot(classes)) }
    }
}

impl Header {
    /// Of what runs, which may be less than was ordered.
    pub fn of(order: &Order<'_>, team: &Team, method: crate::Method) -> Self {
        let job = team.server.job();
        let guard = acclimate_adapt::Rules {
            enabled: order.config.guard.enabled && job.settings.is_some(),
            ..order.config.guard.clone()
        };
        Self {
            version: VERSION,
            release: env!("CARGO_PKG_VERSION").into(),
            model: order.model.name.to_string_lossy().into(),
            fingerprint: job.fingerprint(),
            method: method.name().into(),
            size: job.size.to_string(),
            seed: order.options.seed,
            engine: job.engine.describe(),
            threads: order.options.threads().get(),
            realtime: order.options.pace != Pace::Lockstep,
            settings: Config { adapt: job.settings.clone(), guard, ..order.config.clone() }.to_toml(),
            ..Self::default()
        }
    }

    pub fn write<W: Write + Seek>(&self, to: W) -> io::Result<Writer<W>> {
        let mut writer = Writer::new(to)?;
        writer.attach(HEADER, "application/json", &json(self)).map(|()| writer)
    }
}

pub fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it is plain data")
}
