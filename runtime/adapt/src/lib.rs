//! Test-time adaptation methods, written once against the graph, for any engine. No I/O and no clock.
//!
//! A [`Server`] makes masks with whatever weights it is lent, and leaves a [`Lesson`]. A [`Learner`] takes lessons and
//! moves its teacher. Nothing else that changes passes between them, so they may be in two processes. [`Lockstep`] runs
//! them in turn, unguarded. A [`Pupil`] is a learner whose teacher is examined before it may serve.

mod align;
mod calibrator;
mod classify;
mod ddsd;
mod export;
mod forward;
mod guard;
mod icat;
mod icwl;
mod job;
mod learner;
mod lesson;
mod lockstep;
mod loss;
mod method;
mod mima;
mod optimiser;
mod payload;
mod probe;
mod pupil;
mod server;
mod settings;
mod slots;
mod state;
mod thresholds;
mod trainer;
mod trial;
mod views;
mod weights;

use acclimate_graph::EngineError;
pub use calibrator::Calibrator;
pub use classify::{Guess, top};
pub use ddsd::Update;
pub use export::Exported;
pub use forward::WEIGHTS;
pub use guard::{
    CanaryPicker, Examiner, Fault, Figures, Keepsake, Lineage, Rules, Screen, Served, Setback, Unfit, Verdict,
    commonest_share,
};
pub use job::{Factory, Job};
pub use learner::{Learner, Step};
pub use lesson::Lesson;
pub use lockstep::Lockstep;
pub use method::Method;
pub use payload::Payload;
pub use probe::{Probe, distance};
pub use pupil::{Grounds, Outcome, Pupil};
pub use server::{Logits, Server};
pub use settings::{Answer, Gate, Judge, Loss, Settings, Thresholding, Trained, Views};
pub use state::{Generation, Notes};
pub use trainer::{Recipe, Trainer};
pub use trial::{Parity, Trial};
pub use weights::WeightCopier;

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
    /// An update failed part of the way through, so the weights belong to no generation.
    #[error("the last update was cut short, so what was learnt since the last save is lost")]
    Torn,
    /// A checkpoint may be sound, but is of another model, method or release.
    #[error("{0}")]
    Mismatch(String),
    /// A checkpoint makes no sense.
    #[error("{0}")]
    State(String),
}
