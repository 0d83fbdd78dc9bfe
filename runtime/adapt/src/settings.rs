//! The parts of a method.

use std::ops::RangeInclusive;

use acclimate_graph::{Labels, Presence};
use acclimate_models::Extras;
use serde::{Deserialize, Serialize};

/// The `adapt` table of the configuration. `docs/methods.md` explains each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub lr: f64,
    pub mean_teacher: bool,
    pub ema: f64,
    pub loss: Loss,
    pub train: Trained,
    pub every: u64,
    pub pull: f64,
    pub restore: f64,
    /// In frames, or 0. Only whoever serves the frames can count them, so this is for it to carry out.
    pub reset: u64,

    pub align: bool,
    pub align_rate: f64,
    pub align_slack: f64,
    pub shift: f64,

    pub views: Views,
    pub anchor: bool,
    pub judge: Judge,
    pub answer: Answer,
    #[serde(with = "LabelsName")]
    pub labels: Labels,

    pub icat: bool,
    /// `None` leaves it to `icat`.
    pub thresholding: Option<Thresholding>,
    pub tau0: f64,
    pub alpha: f64,
    pub beta: f64,
    pub threshold: f64,

    pub icwl: bool,
    pub icwl_views: bool,
    pub sigma: f64,
    pub power: f64,
    #[serde(with = "PresenceName")]
    pub presence: Presence,

    pub mima: bool,
    pub mask_ratio: f64,
    pub mask_patch: usize,
    pub mask_mean: bool,
    pub rec_weight: f64,

    pub gate: Gate,
    pub gate_ema: f64,
    pub gate_window: usize,
    pub gate_margin: f64,
    /// `None` adds them if the gate needs them.
    pub adapters: Option<bool>,
}

/// What the student minimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    /// The cross-entropy with the pseudo labels.
    Labels,
    /// The entropy of its own prediction, as in TENT.
    Entropy,
}

/// The parameters that get a gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trained {
    All,
    /// Neither the first stage, where the shift is measured, nor the heads.
    Inner,
    Norms,
}

/// The views whose mean is the second opinion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Views {
    None,
    /// The mirror image at about 0.8 of the size.
    Small,
    Mirror,
    /// Seven scales, each plain and mirrored.
    Multiscale,
}

/// Whose confidence is held against the thresholds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Judge {
    /// As in CoTICA's Equation 6.
    Teacher,
    /// As in its Algorithm 1.
    Source,
}

/// What decides that a pixel needs no second opinion. CoTICA's Figure 6a compares them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Thresholding {
    Icat,
    Fixed,
    /// A moving average of a percentile of each class (Mei et al.).
    Iast,
    /// The teacher is at least as confident as the factory model (Lee et al.).
    Cba,
    /// A global moving average of confidence, scaled for each class (Wang et al.).
    Glc,
}

/// What the mask shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Teacher,
    /// The mean of the views' logits, which puts every view on the serving path.
    Views,
    /// The pseudo labels, which does the same.
    Labels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Ddsd,
    Full,
    Adapter,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Labels", rename_all = "lowercase")]
enum LabelsName {
    Hard,
    Soft,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Presence", rename_all = "lowercase")]
enum PresenceName {
    Mass,
    Confidence,
}

/// Those of `hybrid-icat`, which the other methods are told from.
impl Default for Settings {
    fn default() -> Self {
        Self {
            lr: 6e-5,
            mean_teacher: true,
            ema: 0.999,
            loss: Loss::Labels,
            train: Trained::All,
            every: 1,
            pull: 0.0,
            restore: 0.0,
            reset: 0,
            align: false,
            align_rate: 0.7,
            align_slack: 0.3,
            shift: 0.0,
            views: Views::Mirror,
            anchor: false,
            judge: Judge::Teacher,
            answer: Answer::Teacher,
            labels: Labels::Hard,
            icat: true,
            thresholding: None,
            tau0: 0.99,
            alpha: 0.2,
            beta: 0.9,
            threshold: 0.69,
            icwl: true,
            icwl_views: true,
            sigma: 0.999,
            power: 3.0,
            presence: Presence::Mass,
            mima: true,
            mask_ratio: 0.6,
            mask_patch: 32,
            mask_mean: false,
            rec_weight: 0.3,
            gate: Gate::Ddsd,
            gate_ema: 0.999,
            gate_window: 1,
            gate_margin: 0.0,
            adapters: Some(true),
        }
    }
}

impl Settings {
    /// What the network needs for these settings.
    pub fn extras(&self) -> Extras {
        Extras { adapters: self.adapters.unwrap_or(self.gate != Gate::Full), mima: self.mima, frame_norm: false }
    }

    pub fn thresholding(&self) -> Thresholding {
        self.thresholding.unwrap_or(if self.icat { Thresholding::Icat } else { Thresholding::Fixed })
    }

    /// The views that the server looks at, from the first.
    pub(crate) fn served_views(&self) -> usize {
        if self.answer == Answer::Teacher { 1 } else { self.views.list().len() }
    }

    /// Whether a frame with this shift is learnt from, and the next is served with what was learnt.
    pub(crate) fn is_shifted(&self, shift: f32) -> bool {
        !self.align || self.shift == 0.0 || f64::from(shift) > self.shift
    }

    pub(crate) fn needs_source(&self) -> bool {
        self.judges_by_source() || self.anchor || self.pull > 0.0 || self.restore > 0.0 || !self.is_shifted(0.0)
    }

    /// Names the first setting that is out of its range.
    pub fn check(&self) -> Result<(), String> {
        within(
            "adapt",
            [
                ("lr", self.lr, 0.0..=1.0),
                ("ema", self.ema, 0.0..=1.0),
                ("every", self.every as f64, 1.0..=1e6),
                ("pull", self.pull, 0.0..=1.0),
                ("restore", self.restore, 0.0..=1.0),
                ("align_rate", self.align_rate, 0.0..=1.0),
                ("align_slack", self.align_slack, 0.0..=1e6),
                ("shift", self.shift, 0.0..=1e6),
                ("tau0", self.tau0, 0.0..=1.0),
                ("alpha", self.alpha, 0.0..=1.0),
                ("beta", self.beta, 0.0..=1.0),
                ("threshold", self.threshold, 0.0..=1.0),
                // At 1, no class would ever get a weight.
                ("sigma", self.sigma, 0.0..=0.999_999),
                ("power", self.power, 0.0..=10.0),
                ("mask_ratio", self.mask_ratio, 0.0..=1.0),
                ("mask_patch", self.mask_patch as f64, 1.0..=4096.0),
                ("rec_weight", self.rec_weight, 0.0..=1000.0),
                ("gate_ema", self.gate_ema, 0.0..=1.0),
                ("gate_window", self.gate_window as f64, 1.0..=1e4),
                ("gate_margin", self.gate_margin, -1.0..=100.0),
            ],
        )?;
        if self.adapters == Some(false) && self.gate != Gate::Full {
            return Err("adapt.adapters is false, so adapt.gate must be full".into());
        }
        Ok(())
    }
}

/// Names the first of a table's settings that is out of its range.
pub(crate) fn within<const N: usize>(
    table: &str,
    settings: [(&str, f64, RangeInclusive<f64>); N],
) -> Result<(), String> {
    settings.into_iter().find(|(_, value, range)| !range.contains(value)).map_or(Ok(()), |(name, value, range)| {
        Err(format!("{table}.{name} is {value}, but must be from {} to {}", range.start(), range.end()))
    })
}
