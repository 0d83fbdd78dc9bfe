//! Alignment: moves each site's channel means and variances back toward the source's, the more the further they are.
//!
//! The server keeps running statistics for each view. They are relative to the source's, so zero is the source itself.
//! Corrections follow from them alone, so the learner applies the server's without measuring anything.

use acclimate_graph::{
    Binding::{Read, Write},
    Buffer, Engine, EngineError, Graph, Op, Shape, Stage, Tensor,
};
use acclimate_models::{Site, Usual};

use crate::{
    Settings,
    slots::{OPINION, STATISTICS, USUAL},
};

/// Bounds on a frame's statistics, and so on the running ones: of a mean in deviations, and of a variance's ratio.
const MOST_OFFSET: f32 = 10.0;
const RATIOS: [f32; 2] = [1e-3, 100.0];

/// The statistics begin with the shift: the divergence at the telling site, as a multiple of the usual one.
pub const SHIFT_AT: usize = 0;
/// What follows it starts on a whole vector.
const FIRST_AT: usize = 8;

struct Entry {
    site: Site,
    channels: usize,
    /// The channels of the sites before it.
    before: usize,
    divergence: f32,
    floor: f32,
}

/// A site, with the scale and the shift of each channel.
type Correction = (Site, [Vec<f32>; 2]);

pub struct Aligner {
    entries: Vec<Entry>,
    channels: usize,
    /// The views that the server measures.
    views: usize,
    rate: f32,
    slack: f32,
    /// Of each site: the source's means, then its deviations.
    pub usual: Box<dyn Buffer>,
}

impl Aligner {
    pub fn new(engine: &dyn Engine, sites: &[(Site, Usual)], settings: &Settings) -> Result<Self, EngineError> {
        let (mut entries, mut values) = (Vec::new(), Vec::new());
        for (site, usual) in sites {
            let (moments, divergence, floor) = (&usual.moments, usual.divergence, usual.floor());
            entries.push(Entry {
                site: *site,
                channels: moments.mean.len(),
                before: values.len() / 2,
                divergence,
                floor,
            });
            values.extend(moments.mean.iter().copied().chain(moments.variance.iter().map(|v| (v + floor).sqrt())));
        }
        Ok(Self {
            entries,
            channels: values.len() / 2,
            views: settings.served_views(),
            rate: settings.align_rate as f32,
            slack: settings.align_slack as f32,
            usual: engine.upload(&values)?,
        })
    }

    pub fn floats(&self) -> usize {
        FIRST_AT + 2 * self.views * self.channels
    }

    fn at(&self, view: usize, entry: &Entry) -> usize {
        FIRST_AT + 2 * (view * self.channels + entry.before)
    }

    /// The name under which each part of the statistics is saved, and where it lies.
    pub fn parts(&self) -> Vec<(String, std::ops::Range<usize>)> {
        let sites = (0..self.views).flat_map(|view| self.entries.iter().map(move |entry| (view, entry)));
        let part = |(view, entry): (usize, &Entry)| {
            (format!("align/{view}/{}", entry.site), self.at(view, entry)..self.at(view, entry) + 2 * entry.channels)
        };
        [("align/shift".into(), SHIFT_AT..SHIFT_AT + 1)].into_iter().chain(sites.map(part)).collect()
    }

    /// Moves the running statistics of `view` toward those of `x`, and corrects it.
    pub fn measure(&self, g: &mut Graph, view: usize, site: Site, x: Tensor) -> Tensor {
        let Some(entry) = self.entries.iter().find(|entry| entry.site == site) else { return x };
        let [mean, deviation] = entry.usual(g);
        let [offset, variance] = moments_about(g, x, mean);
        let padded = g.affine(variance, 1.0, entry.floor);
        let expected = g.mul(deviation, deviation);
        let (offset, ratio) = (g.div(offset, deviation), g.div(padded, expected));
        let (offset, ratio) = (g.clamp(offset, -MOST_OFFSET, MOST_OFFSET), g.clamp(ratio, RATIOS[0], RATIOS[1]));
        let excess = g.affine(ratio, 1.0, -1.0);

        let running = [(0, offset), (entry.channels, excess)].map(|(at, seen)| {
            let running = g.op(Op::Follow { rate: self.rate }, &[seen]);
            g.store(running, STATISTICS.at(self.at(view, entry) + at));
            running
        });
        let (corrected, shift) = self.apply(g, entry, running, x);
        // Light and contrast are mended by the first correction. What is still off after it needs learning.
        if view == 0 && (matches!(site, Site::Output(0) | Site::Head) || self.entries.len() == 1) {
            g.store(shift, STATISTICS.at(SHIFT_AT));
        }
        corrected
    }

    /// Corrects `x` as the server corrected the plain view.
    pub fn correct(&self, g: &mut Graph, site: Site, x: Tensor) -> Tensor {
        let Some(entry) = self.entries.iter().find(|entry| entry.site == site) else { return x };
        let load = |at| g.load(STATISTICS.at(self.at(0, entry) + at), Shape::new(1, entry.channels));
        let running = [0, entry.channels].map(load);
        self.apply(g, entry, running, x).0
    }

    /// The scale and the shift that [`correct`](Self::correct) gives each channel of each site, under `statistics`.
    pub fn corrections(&self, engine: &dyn Engine, statistics: &[f32]) -> Result<Vec<Correction>, EngineError> {
        let (mut g, statistics) = (Graph::default(), engine.upload(statistics)?);
        let at = |entry: &Entry, part: usize| 2 * entry.before + part * entry.channels;
        for entry in &self.entries {
            let [of_one, of_zero] = [1.0, 0.0].map(|value| {
                let x = g.op(Op::Fill { value, cols: entry.channels }, &[]);
                self.correct(&mut g, entry.site, x)
            });
            for (part, x) in [g.sub(of_one, of_zero), of_zero].into_iter().enumerate() {
                g.store(x, OPINION.at(at(entry, part)));
            }
        }
        let mut results = engine.buffer(self.usual.bytes())?;
        let bindings = &mut [Read(STATISTICS, &*statistics), Read(USUAL, &*self.usual), Write(OPINION, &mut *results)];
        engine.compile(&g.plan())?.run(Stage::TRUNK, bindings)?;
        let results = results.download::<f32>()?;
        let of = |entry: &Entry| (entry.site, [0, 1].map(|part| results[at(entry, part)..][..entry.channels].to_vec()));
        Ok(self.entries.iter().map(of).collect())
    }

    /// Returns `x` corrected, and the site's shift.
    fn apply(&self, g: &mut Graph, entry: &Entry, [offset, excess]: [Tensor; 2], x: Tensor) -> (Tensor, Tensor) {
        // Twice the KL divergence is offset² + ratio − 1 − ln ratio.
        let ratio = g.affine(excess, 1.0, 1.0);
        let (log_ratio, squared) = (g.log(ratio), g.mul(offset, offset));
        let spread = g.sub(excess, log_ratio);
        let each = g.add(squared, spread);
        let doubled = g.row_means(each);
        let shift = g.affine(doubled, 0.5 / entry.divergence, 0.0);

        // strength = 1 − √(slack / shift), and none for a shift below the slack.
        let felt = g.clamp(shift, self.slack.max(1e-12), f32::MAX);
        let root = g.power(felt, -0.5);
        let strength = g.affine(root, -self.slack.sqrt(), 1.0);

        // y = (x − present) × ratio^(−strength / 2) + present − strength × (present − mean).
        let ([mean, deviation], exponent) = (entry.usual(g), g.affine(strength, -0.5, 0.0));
        let (log_gain, away) = (g.mul(log_ratio, exponent), g.mul(offset, deviation));
        let (gain, present, back) = (g.exp(log_gain), g.add(mean, away), g.mul(away, strength));
        let (goal, scaled_mean) = (g.sub(present, back), g.mul(present, gain));
        let (bias, scaled) = (g.sub(goal, scaled_mean), g.mul(x, gain));
        (g.add(scaled, bias), shift)
    }
}

impl Entry {
    fn usual(&self, g: &mut Graph) -> [Tensor; 2] {
        [0, self.channels].map(|at| g.load(USUAL.at(2 * self.before + at), Shape::new(1, self.channels)))
    }
}

/// Each channel's mean less `centre`, and its variance. A centre near the mean lets one pass give both precisely.
pub fn moments_about(g: &mut Graph, x: Tensor, centre: Tensor) -> [Tensor; 2] {
    let centred = g.sub(x, centre);
    let squares = g.mul(centred, centred);
    let (offset, second) = (g.column_means(centred), g.column_means(squares));
    let squared = g.mul(offset, offset);
    [offset, g.sub(second, squared)]
}
