//! The names under which buffers are bound to programs.

use acclimate_graph::Slot;

/// RGB bytes at the network's size.
pub const FRAME: Slot = Slot::new("frame");
pub const MASK: Slot = Slot::new("mask");
/// What the mask was made from.
pub const LOGITS: Slot = Slot::new("logits");
/// What the server found and the learner needs: the teacher's logits or, where they were served, the pseudo labels.
pub const OPINION: Slot = Slot::new("opinion");
/// CoTICA's Equation 7 and then ICAT's thresholds, when the server made the pseudo labels.
pub const PRESENCE: Slot = Slot::new("presence");

/// The running statistics of alignment, then those of thresholds that have a memory.
pub const STATISTICS: Slot = Slot::new("statistics");
/// The source's statistics, which alignment returns to.
pub const USUAL: Slot = Slot::steady("usual");

pub const SOURCE: Slot = Slot::steady("source");
pub const TEACHER: Slot = Slot::new("teacher");
/// A copy of the teacher that serves many frames.
pub const PROMOTED: Slot = Slot::steady("promoted");
pub const STUDENT: Slot = Slot::new("student");
pub const GRADIENT: Slot = Slot::new("gradient");
pub const MEAN: Slot = Slot::new("mean");
pub const VARIANCE: Slot = Slot::new("variance");
pub const RATES: Slot = Slot::new("rates");

/// A class byte per pixel, given by the host.
pub const LABELS: Slot = Slot::new("labels");
/// MIMA's mask, then the weight of one hidden value.
pub const HIDDEN: Slot = Slot::new("hidden");
/// ICWL's `1 − δ`.
pub const SHORTFALL: Slot = Slot::new("shortfall");
/// The segmentation loss, the whole loss, and then any thresholds of ICAT, so that one wait brings them all.
pub const LOSSES: Slot = Slot::new("losses");

/// The copy of the teacher that the server is given.
pub const PUBLISHED: Slot = Slot::new("published");
/// Sums that between them take in every weight.
pub const SUMS: Slot = Slot::new("sums");
