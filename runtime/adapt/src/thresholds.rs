//! The thresholds that have a memory, which CoTICA compares ICAT with: IAST's and GLC's.
//!
//! The server moves them at every frame, and keeps them after alignment's running statistics, so they are saved and
//! rolled back with those. What is kept is the way from where they start, so zero is a fresh one.

use std::ops::Range;

use acclimate_graph::{Graph, Op, Presence, Resampling, Shape, Size, Tensor, ThresholdRule};
use acclimate_models::Map;

use crate::{Job, Settings, Thresholding, icat::plain_presence, slots::STATISTICS};

/// IAST's first threshold and its γ, as its authors have them.
const IAST_START: f64 = 0.9;
const IAST_GAMMA: u8 = 8;

/// The name under which each part is saved, and where it lies among the running statistics.
pub fn parts(job: &Job) -> Vec<(String, Range<usize>)> {
    let (at, classes) = (job.aligner.as_ref().map_or(0, |aligner| aligner.floats()), job.network.config.classes());
    match job.settings.as_ref().map(Settings::thresholding) {
        Some(Thresholding::Iast) => vec![("iast/thresholds".into(), at..at + classes)],
        Some(Thresholding::Glc) => {
            vec![("glc/local".into(), at..at + classes), ("glc/global".into(), at + classes..at + classes + 1)]
        }
        _ => Vec::new(),
    }
}

/// Moves the thresholds by the teacher's `plain` logits, and returns them. `None` if they have no memory.
pub fn follow(g: &mut Graph, job: &Job, settings: &Settings, plain: Map) -> Option<Tensor> {
    let (classes, &Settings { alpha, beta, .. }) = (job.network.config.classes(), settings);
    let taught = |g: &mut Graph| g.apply::<2>(Op::Confidence(Resampling::new(plain.size, job.size)), &[plain.tensor]);
    let kept = match settings.thresholding() {
        Thresholding::Iast => {
            let (rule, taught) =
                (ThresholdRule { classes, tau0: IAST_START, alpha, beta, gamma: Some(IAST_GAMMA) }, taught(g));
            vec![g.op(Op::Thresholds(rule), &taught)]
        }
        Thresholding::Glc => {
            let [_, confidence] = taught(g);
            let seen = [plain_presence(g, plain, job.size, Presence::Mass), g.column_means(confidence)];
            let follow = |seen| {
                let way = g.affine(seen, 1.0, -1.0 / classes as f32);
                g.op(Op::Follow { rate: (1.0 - beta) as f32 }, &[way])
            };
            seen.map(follow).into()
        }
        _ => return None,
    };
    kept.iter().zip(parts(job)).for_each(|(&part, (_, range))| g.store(part, STATISTICS.at(range.start)));
    thresholds(g, &kept)
}

/// The thresholds as the server left them.
pub fn recall(g: &mut Graph, job: &Job) -> Option<Tensor> {
    let load = |(_, range): (_, Range<usize>)| g.load(STATISTICS.at(range.start), Shape::new(1, range.len()));
    let kept: Vec<Tensor> = parts(job).into_iter().map(load).collect();
    thresholds(g, &kept)
}

fn thresholds(g: &mut Graph, kept: &[Tensor]) -> Option<Tensor> {
    match *kept {
        [iast] => Some(g.affine(iast, 1.0, IAST_START as f32)),
        // GLC: the global threshold, times each class's share over the largest share.
        [local, global] => {
            let start = 1.0 / g.shape(local).cols as f32;
            let [shares, global] = [local, global].map(|way| g.affine(way, 1.0, start));
            // Shares add up to 1, so the best softmax of their logarithms is the largest of them.
            let (positive, one) = (g.clamp(shares, 1e-9, 1.0), Size::new(1, 1));
            let logarithms = g.log(positive);
            let [_, largest] = g.apply(Op::Confidence(Resampling::new(one, one)), &[logarithms]);
            let scale = g.div(global, largest);
            Some(g.mul(positive, scale))
        }
        _ => None,
    }
}
