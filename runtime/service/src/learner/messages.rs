//! What a server and its learner say to each other.

use std::{ffi::OsString, num::NonZeroUsize, time::Duration};

use acclimate_adapt::{Notes, Outcome, Rules, Settings};
use serde::{Deserialize, Serialize};

use super::Drill;
use crate::Error;

/// All that a learner is built from.
#[derive(Clone, Serialize, Deserialize)]
pub struct Brief {
    pub model: OsString,
    /// Its files may have changed since the server read them.
    pub fingerprint: String,
    pub size: [usize; 2],
    pub cuda: Option<acclimate_cuda::Settings>,
    pub threads: NonZeroUsize,
    pub seed: u64,
    /// Between frames. `None` in lockstep.
    pub period: Option<Duration>,
    pub settings: Settings,
    pub rules: Rules,
    pub drill: Drill,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Tick {
    FrameArrived,
    /// With the time until the next is due.
    FrameServed(Duration),
}

/// What a scenario does to a learner.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Injected {
    Nan,
    Death,
    Hang,
    /// By this factor, from now on.
    Slow(u32),
}

#[derive(Serialize, Deserialize)]
pub enum Down {
    Brief(Box<Brief>),
    /// With a checkpoint.
    Restore,
    /// With weights.
    Restart(Notes),
    /// With the lesson of the frame of this number.
    Lesson(u64),
    Tick(Tick),
    Inject(Injected),
    Finish,
}

#[derive(Serialize, Deserialize)]
pub enum Up {
    Alive,
    Ready,
    /// With a piece of the teacher's weights, which starts at this one.
    Weights(usize),
    /// After all of the teacher's weights, if there are `notes`.
    Learnt {
        frame: u64,
        outcome: Box<Outcome>,
        notes: Option<Notes>,
    },
    Saving,
    /// With the whole learner.
    Saved,
    Diverged,
    Failed(Error),
}
