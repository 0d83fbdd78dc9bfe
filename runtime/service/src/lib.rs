//! The serve loop, with its configuration, guard, checkpoints, scoring and reports; and the other commands' jobs.

mod bench;
mod calibrate;
mod census;
mod chronicle;
mod classify;
mod compile;
mod config;
mod dataset;
mod doctor;
mod drive;
mod engines;
mod error;
mod export;
mod folder;
mod hazards;
pub mod learner;
mod ledger;
mod leg;
pub mod live;
mod model;
mod options;
mod outputs;
mod pace;
mod playback;
mod process;
mod recording;
mod render;
mod replay;
mod report;
mod rig;
mod run;
mod scenario;
mod scheduler;
mod score;
mod segmenter;
mod session;
mod site;
mod state;
pub mod tensorrt;
#[cfg(test)]
mod tests;
mod train;
mod watch;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use acclimate_adapt::Method;
pub use acclimate_graph::Size;
pub use acclimate_pipelines::{Frame, Mask, MaskInfo, Transform, Validity, Weather, hide_passwords};
pub use acclimate_store::{Condition, Survey};
pub use bench::{Timing, bench};
pub use calibrate::calibrate;
pub use chronicle::{Chronicle, Sight};
pub use classify::{Answers, ErrorRates};
pub use compile::compile;
pub use config::Layers;
pub use doctor::{Check, Health, doctor};
pub use engines::EngineChoice;
pub use error::Error;
pub use export::{OnnxOrder, export};
pub use options::{Asked, Options, Paths};
pub use outputs::{check_report, write_reports};
pub use pace::{Pace, Rate};
pub use replay::replay;
pub use report::{FaultReport, GuardReport, Judged, LegReport, Report, Updates};
pub use rig::Fallback;
pub use run::{is_live, run};
pub use scenario::{Figure, Sweep};
pub use segmenter::{Segmenter, Setup};
pub use session::Inhibit;
pub use state::{RolledBack, export_state, list_state, reset_state, roll_back_state};
pub use train::{Course, Epoch, Trained, train};

/// Whoever watches a job: told how it goes, and asked whether to go on.
pub trait Observer {
    /// Something that a person should know, and that is no warning.
    fn note(&mut self, _text: &str) {}

    /// Called with 0 bytes `done` when a file starts, and as they arrive.
    fn downloading(&mut self, _file: &str, _done: u64, _total: Option<u64>) {}

    /// All is checked and loaded. `frames` is the number to come, if known.
    fn started(&mut self, _description: &str, _frames: Option<u64>) {}

    /// A pass through some legs is about to start. It has a `name` if it is one of several.
    fn next_run(&mut self, _name: Option<&str>, _compares: bool) {}

    fn run_done(&mut self, _report: &Report, _paths: &Paths) {}

    /// A scenario's table, as lines of text.
    fn table_done(&mut self, _table: &str) {}

    fn frame_done(&mut self) {}

    /// A classifier's best classes with their probabilities, and whether the first is another than the frame's before.
    fn classified(&mut self, _frame: u64, _best: &[(&str, f32)], _is_new: bool) {}

    fn leg_done(&mut self, _leg: &LegReport) {}

    fn epoch_done(&mut self, _epoch: &Epoch) {}

    /// Asked before each frame. A job that is stopped still finishes its files and saves its state.
    fn wants_stop(&self) -> bool {
        false
    }
}

pub struct Unwatched;

impl Observer for Unwatched {}

/// What these locks guard is whole after every statement, so a panic elsewhere spoils nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
