//! Stands in for the rest of the service, whose CUDA engine, HTTP client and decoders its parsers do not need.
#![allow(dead_code, reason = "each target uses a part")]

use std::{fmt::Display, path::Path};

use acclimate_adapt::Method;
use acclimate_graph::EngineError;
use serde::{Deserialize, Serialize};

#[path = "../../../runtime/service/src/config/mod.rs"]
pub mod config;

#[path = "../../../runtime/service/src/hazards.rs"]
pub mod hazards;

#[path = "../../../runtime/service/src/wire.rs"]
pub mod wire;

#[path = "../../../runtime/service/src/learner"]
pub mod learner {
    mod drill;
    pub mod messages;

    pub use drill::{Drill, Fault};
    use messages::{Brief, Injected};
}

/// The `cuda` table.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Settings {}

pub struct Options {
    pub method: Method,
    pub pace: Pace,
    pub layers: config::Layers,
    pub is_for_camera: bool,
}

#[derive(PartialEq)]
pub enum Pace {
    Lockstep,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Error {
    BadInput(String),
}

impl Error {
    pub fn bad_input(_: &Path, problem: impl Display) -> Self {
        Self::BadInput(problem.to_string())
    }
}

impl From<acclimate_adapt::Error> for Error {
    fn from(error: acclimate_adapt::Error) -> Self {
        Self::BadInput(error.to_string())
    }
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        Self::BadInput(error.to_string())
    }
}
