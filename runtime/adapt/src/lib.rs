//! Test-time adaptation methods, written once against the graph, for any engine. No I/O and no clock.
//!
//! A [`Server`] makes masks with whatever weights it is lent, and leaves a [`Lesson`]. A [`Learner`] takes lessons and
//! moves its teacher. Nothing else that changes passes between them. [`Lockstep`] runs them in turn.

mod ddsd;
mod icat;
mod icwl;
mod learner;
mod lockstep;
mod mima;
mod optimiser;
mod server;
mod settings;
mod slots;
mod state;

use std::sync::Arc;

use acclimate_graph::{Buffer, Engine, EngineError, Size};
use acclimate_models::Segformer;
pub use ddsd::Update;
pub use learner::{Learner, Step};
pub use lockstep::Lockstep;
pub use server::{Lesson, Server};
pub use settings::{Answer, Gate, Judge, Method, Settings, Views};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The settings, the size and the model do not go together.
    #[error("{0}")]
    Settings(String),
    /// A loss or a weight is not finite. The learner is of no more use, and refuses to be saved.
    #[error("learning has diverged to numbers that are not finite; lower adapt.lr, and start from an earlier state")]
    Diverged,
    /// A checkpoint does not fit this learner.
    #[error("{0}")]
    State(String),
}

/// What a server and a learner are both built from.
#[derive(Clone)]
pub struct Job {
    pub engine: Arc<dyn Engine>,
    pub network: Arc<Segformer>,
    /// Of the network's input.
    pub size: Size,
    /// `None` when nothing learns.
    pub settings: Option<Settings>,
    /// The factory weights, where they serve or judge. They are never written.
    pub source: Option<Arc<dyn Buffer>>,
}
