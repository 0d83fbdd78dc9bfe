//! The parts of a method, and the published methods as choices of them.

use std::{fmt, str::FromStr};

use acclimate_graph::{Labels, Presence};
use acclimate_models::Extras;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    Frozen,
    /// Hybrid-TTA (Park et al.).
    Hybrid,
    /// CoTICA (Lee et al.).
    Cotica,
    /// Both papers at one extra pass: ICAT with the mirror as second view, ICWL, MIMA and DDSD.
    #[default]
    HybridIcat,
}

impl Method {
    pub const ALL: [Self; 4] = [Self::Frozen, Self::Hybrid, Self::Cotica, Self::HybridIcat];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Frozen => "frozen",
            Self::Hybrid => "hybrid",
            Self::Cotica => "cotica",
            Self::HybridIcat => "hybrid-icat",
        }
    }

    /// `None` for a method that does not learn.
    pub fn settings(self) -> Option<Settings> {
        let both = Settings::default();
        match self {
            Self::Frozen => None,
            Self::Hybrid => Some(Settings { views: Views::None, icat: false, icwl: false, ..both }),
            Self::Cotica => Some(Settings {
                views: Views::Multiscale,
                judge: Judge::Source,
                answer: Answer::Labels,
                mima: false,
                gate: Gate::Full,
                adapters: None,
                ..both
            }),
            Self::HybridIcat => Some(both),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Method {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|method| method.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| format!("unknown method `{name}`: choose {}", Self::ALL.map(Self::name).join(", ")))
    }
}

/// The `adapt` table of the configuration. `docs/methods.md` explains each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub lr: f64,
    pub mean_teacher: bool,
    pub ema: f64,

    pub views: Views,
    pub judge: Judge,
    pub answer: Answer,
    #[serde(with = "LabelsName")]
    pub labels: Labels,

    pub icat: bool,
    pub tau0: f64,
    pub alpha: f64,
    pub beta: f64,
    pub threshold: f64,

    pub icwl: bool,
    pub sigma: f64,
    pub power: f64,
    #[serde(with = "PresenceName")]
    pub presence: Presence,

    pub mima: bool,
    pub mask_ratio: f64,
    pub mask_patch: usize,
    pub rec_weight: f64,

    pub gate: Gate,
    pub gate_ema: f64,
    /// `None` adds them if the gate needs them.
    pub adapters: Option<bool>,
}

/// The views whose mean is the second opinion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Views {
    None,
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

/// What the mask shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Teacher,
    /// The pseudo labels, which puts every view on the serving path.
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

impl Default for Settings {
    fn default() -> Self {
        Self {
            lr: 6e-5,
            mean_teacher: true,
            ema: 0.999,
            views: Views::Mirror,
            judge: Judge::Teacher,
            answer: Answer::Teacher,
            labels: Labels::Hard,
            icat: true,
            tau0: 0.99,
            alpha: 0.2,
            beta: 0.9,
            threshold: 0.69,
            icwl: true,
            sigma: 0.999,
            power: 3.0,
            presence: Presence::Mass,
            mima: true,
            mask_ratio: 0.6,
            mask_patch: 32,
            rec_weight: 0.3,
            gate: Gate::Ddsd,
            gate_ema: 0.999,
            adapters: Some(true),
        }
    }
}

impl Settings {
    /// What the network needs for these settings.
    pub fn extras(&self) -> Extras {
        Extras { adapters: self.adapters.unwrap_or(self.gate != Gate::Full), mima: self.mima }
    }

    /// Names the first setting that is out of its range.
    pub fn check(&self) -> Result<(), String> {
        for (name, value, range) in [
            ("lr", self.lr, 0.0..=1.0),
            ("ema", self.ema, 0.0..=1.0),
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
        ] {
            if !range.contains(&value) {
                return Err(format!("adapt.{name} is {value}, but must be from {} to {}", range.start(), range.end()));
            }
        }
        if self.adapters == Some(false) && self.gate != Gate::Full {
            return Err("adapt.adapters is false, so adapt.gate must be full".into());
        }
        Ok(())
    }
}
