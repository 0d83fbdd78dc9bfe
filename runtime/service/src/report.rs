//! What a job reports. `docs/reports.md` describes the JSON.

use std::collections::BTreeMap;

use acclimate_adapt::Unfit;
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::{Answers, Chronicle, ErrorRates, Fallback, Rate, scenario::Figure};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Of a run among several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub method: &'static str,
    pub fallback: Option<Fallback>,
    pub engine: String,
    /// Why `auto` chose it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensorrt: Option<TensorRtReport>,
    pub pace: &'static str,
    pub rate: Option<Rate>,
    pub size: String,
    pub classes: Vec<String>,
    pub frames: u64,
    pub late: u64,
    /// Frames that the method missed at a camera's pace.
    pub dropped: u64,
    pub seconds: f64,
    pub interrupted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub miou: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pixel_accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen_miou: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow_miou: Option<f64>,
    #[serde(flatten)]
    pub errors: ErrorRates,
    pub legs: Vec<LegReport>,
    pub updates: Updates,
    pub rollbacks: u64,
    pub guard: GuardReport,
    /// From a decoded frame to its mask.
    pub latency_ms: Latency,
    pub generation: Generations,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub camera: Option<CameraReport>,
    #[serde(rename = "box", skip_serializing_if = "Option::is_none")]
    pub remote: Option<BoxReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<FaultReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expectations: Vec<Judged>,
    /// A classifier's.
    #[serde(flatten)]
    pub answers: Option<Answers>,
    /// Its row of a scenario's table.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub table: Vec<Figure>,
    /// If a page was asked for.
    #[serde(skip)]
    pub chronicle: Option<Chronicle>,
}

impl Report {
    /// What tells it from other runs.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.method)
    }

    /// With their means.
    pub(crate) fn with_legs(self, legs: Vec<LegReport>) -> Self {
        let mean = |score: fn(&LegReport) -> Option<f64>| {
            crate::score::mean(&legs.iter().filter_map(score).collect::<Vec<_>>())
        };
        Self {
            miou: mean(|leg| leg.miou),
            pixel_accuracy: mean(|leg| leg.pixel_accuracy),
            frozen_miou: mean(|leg| leg.frozen_miou),
            shadow_miou: mean(|leg| leg.shadow_miou),
            errors: ErrorRates::mean(&legs.iter().map(|leg| leg.errors).collect::<Vec<_>>()),
            legs,
            ..self
        }
    }

    /// In points of mIoU over the frozen model, or of error below it.
    pub fn gain(&self) -> Option<f64> {
        self.errors.gain().or_else(|| Some(crate::score::rounded(self.miou? - self.frozen_miou?)))
    }

    pub fn failures(&self) -> impl Iterator<Item = &Judged> {
        self.expectations.iter().filter(|judged| !judged.passed)
    }
}

/// Of a scenario that was played to a box.
#[derive(Clone, Debug, Default, Serialize)]
pub struct BoxReport {
    pub address: String,
    /// Frames.
    pub sent: u64,
    pub sent_bytes: u64,
    /// Frames that the box decoded, and that gave way to a newer one.
    pub overtaken: u64,
    /// That came too late, or named no frame.
    pub stray_masks: u64,
    pub reconnections: u64,
    /// How far the bench fell behind the rate.
    pub slip_seconds: f64,
    /// The percentage of the frames' pixels that the box's framing keeps.
    pub coverage: Option<f64>,
}

/// A fault that was injected.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FaultReport {
    pub kind: String,
    /// The frames that it covers, both included.
    pub first: u64,
    pub last: u64,
    pub recovery_ms: Option<f64>,
    pub recovery_frames: Option<u64>,
}

/// An expectation, and how it came out.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Judged {
    pub name: String,
    pub passed: bool,
    pub frame: Option<u64>,
    pub expected: String,
    pub found: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CameraReport {
    pub name: String,
    /// With no password.
    pub source: String,
    pub received: u64,
    /// Frames that gave way to a newer one.
    pub dropped: u64,
    pub reconnections: u64,
    /// Masks that an output did not take, summed over the outputs.
    pub outputs_dropped: u64,
    /// From a frame's arrival until its mask is out.
    pub delay_ms: Latency,
}

/// TensorRT's trial against the CUDA engine, if it passed.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct TensorRtReport {
    /// The first that it served. `None` if it was no faster.
    pub from_frame: Option<u64>,
    pub error: f64,
    pub disagreement: f64,
    /// Of the network alone.
    pub ms: f64,
    pub cuda_ms: f64,
}

#[derive(Debug, Default, Serialize)]
pub struct LegReport {
    pub round: u32,
    pub leg: String,
    pub first_frame: u64,
    pub frames: u64,
    pub miou: Option<f64>,
    pub pixel_accuracy: Option<f64>,
    pub class_accuracy: Option<f64>,
    pub class_iou: Vec<Option<f64>>,
    #[serde(skip_serializing_if = "is_unscored")]
    pub frozen_class_iou: Vec<Option<f64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen_miou: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow_miou: Option<f64>,
    #[serde(flatten)]
    pub errors: ErrorRates,
    pub updates: Updates,
}

fn is_unscored(scores: &[Option<f64>]) -> bool {
    scores.iter().all(Option::is_none)
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct GuardReport {
    pub enabled: bool,
    pub shadow: bool,
    pub promotions: u64,
    pub rejections: u64,
    pub rollbacks: u64,
    pub restarts: u64,
    /// The reason.
    pub latched: Option<String>,
    pub served: Option<u64>,
    pub good: Option<u64>,
    /// In shadow mode, the percentage of pixels on which the adapted masks agree with those served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow_agreement: Option<f64>,
    pub unfit: BTreeMap<Unfit, u64>,
    pub unfit_frames: Vec<UnfitRun>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct UnfitRun {
    pub first: u64,
    pub last: u64,
    pub kind: Unfit,
}

/// Frames by what was learnt from them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Updates {
    pub full: u64,
    pub adapter: u64,
    pub skipped: u64,
}

impl Updates {
    /// The percentage of updates that were full. `None` if there were none.
    pub fn full_share(self) -> Option<f64> {
        let updates = self.full + self.adapter;
        (updates > 0).then(|| 100.0 * self.full as f64 / updates as f64)
    }
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
}

impl Latency {
    /// Of microseconds.
    pub(crate) fn of(times: &Histogram<u64>) -> Self {
        let at = |quantile: f64| times.value_at_quantile(quantile) as f64 / 1e3;
        Self { p50: at(0.5), p99: at(0.99) }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Generations {
    pub start: u64,
    pub end: u64,
}
