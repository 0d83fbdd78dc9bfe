//! DDSD, from Hybrid-TTA: a loss above its running mean signals a shift, which earns a full update.

use acclimate_models::Group;
use serde::{Deserialize, Serialize};

use crate::{Gate, Settings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Update {
    Full,
    Adapter,
}

impl Update {
    pub(crate) fn groups(self) -> &'static [Group] {
        match self {
            Self::Full => &[Group::Light, Group::Heavy],
            Self::Adapter => &[Group::Light],
        }
    }
}

impl Gate {
    /// The updates that it may choose.
    pub(crate) fn choices(self) -> &'static [Update] {
        match self {
            Self::Ddsd => &[Update::Full, Update::Adapter],
            Self::Full => &[Update::Full],
            Self::Adapter => &[Update::Adapter],
        }
    }
}

/// What the gate remembers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detector {
    pub tau: f32,
    /// The losses before this one that are in its window, the oldest first.
    pub earlier: Vec<f32>,
}

impl Detector {
    /// Chooses the update for a frame, then moves the threshold τ (Equation 3). The paper's window is the frame alone,
    /// with no margin. Until a longer one is full, so are the updates.
    pub fn choose(&mut self, settings: &Settings, loss: f32) -> Update {
        let window = settings.gate_window;
        self.earlier.push(loss);
        let mean = self.earlier.iter().rev().take(window).sum::<f32>() / window as f32;
        let shifted = self.earlier.len() < window || mean > (1.0 + settings.gate_margin) as f32 * self.tau;
        self.earlier.drain(..(self.earlier.len() + 1).saturating_sub(window));
        self.tau = settings.gate_ema as f32 * self.tau + (1.0 - settings.gate_ema) as f32 * loss;
        match (settings.gate, shifted) {
            (Gate::Full, _) | (Gate::Ddsd, true) => Update::Full,
            (Gate::Adapter, _) | (Gate::Ddsd, false) => Update::Adapter,
        }
    }
}
