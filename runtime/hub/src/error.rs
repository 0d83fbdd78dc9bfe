//! Why a model could not be fetched, and whether the fault is the user's.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct Error {
    pub(crate) name: String,
    pub(crate) problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("this is no name on the hub, which reads owner/name or owner/name@revision")]
    Name,
    #[error("{0}")]
    Setting(&'static str),
    #[error("it is not in the cache at {}, and this run is offline; run once with the network", .0.display())]
    NotCached(PathBuf),
    #[error("there is no such folder here, and the hub has no such public model (401); if it is private, set HF_TOKEN")]
    Anonymous,
    #[error("the hub does not accept HF_TOKEN for it (401); check the name and the token")]
    Token,
    #[error("the hub denies access to it (403); if it is gated, accept its terms there and set HF_TOKEN")]
    Denied,
    #[error("there is no such folder here, and the hub has no such model, revision or config.json (404)")]
    NotFound,
    #[error("it has neither model.safetensors nor pytorch_model.bin; download its weights, and give their path")]
    NoWeights,
    #[error("config.json: {0}")]
    Unsuitable(String),
    #[error("{file} has more than {} MiB, which no model here needs", most >> 20)]
    TooLarge { file: &'static str, most: u64 },
    #[error("cannot reach {host}: {cause}; check the network and HTTPS_PROXY, or give a model's folder")]
    Unreachable { host: String, cause: String },
    #[error("{host} answers with status {status}; try again later")]
    Status { host: String, status: u16 },
    #[error("the hub's answer {0}; check HF_ENDPOINT and any proxy")]
    Answer(&'static str),
    #[error("the download of {file} {how}; try again")]
    Broken { file: &'static str, how: String },
    #[error("cannot write to {}: {cause}; make room there, or set HF_HUB_CACHE to another folder", path.display())]
    Cache { path: PathBuf, cause: io::Error },
    #[error("stopped before the download was done")]
    Stopped,
}

impl Error {
    /// Whether the name or the settings are at fault, so that trying again would not help.
    pub fn is_bad_input(&self) -> bool {
        use Problem::*;
        !matches!(self.problem, Unreachable { .. } | Status { .. } | Answer(_) | Broken { .. } | Cache { .. } | Stopped)
    }

    /// Whether [`Progress::wants_stop`](crate::Progress::wants_stop) ended it.
    pub fn is_stop(&self) -> bool {
        matches!(self.problem, Problem::Stopped)
    }
}
