//! ICAT's per-class thresholds: one order statistic for each class, selected without sorting.

use acclimate_graph::{Node, ThresholdRule};
use fearless_simd::Simd;

use crate::step::{
    Access::{Rows, Whole},
    Kernel, Steps, Tile,
};

pub fn per_class(steps: &mut Steps, node: &Node, rule: ThresholdRule) {
    let (x, pixels) = (&node.inputs, steps.shape(node.inputs[0]).rows);
    steps.push(Thresholds(rule), 1, &[(x[0], Whole), (x[1], Whole)], &[(node.outputs[0], Rows)]).scratch(pixels);
}

struct Thresholds(ThresholdRule);

impl Kernel for Thresholds {
    #[inline(always)]
    fn run<S: Simd>(&self, _: S, mut tile: Tile<'_>) {
        let ThresholdRule { tau0, alpha, beta, gamma, .. } = self.0;
        // Probabilities are not negative, so their bits order as they do.
        let (classes, probabilities): (&[u8], &[u32]) = (tile.input(0), tile.input(1));
        let grouped = tile.borrow::<u32>(classes.len());

        // Neighbours mostly share a class, so runs are counted and moved whole.
        let runs = || classes.chunk_by(|a, b| a == b).map(|run| (usize::from(run[0]), run.len()));
        let mut ends = [0; 257];
        runs().for_each(|(class, len)| ends[class + 1] += len);
        (1..ends.len()).for_each(|class| ends[class] += ends[class - 1]);
        let mut from = 0;
        for (class, len) in runs() {
            grouped[ends[class]..][..len].copy_from_slice(&probabilities[from..][..len]);
            (ends[class], from) = (ends[class] + len, from + len);
        }

        let mut start = 0;
        for (threshold, end) in tile.output::<f32>(0).iter_mut().zip(ends) {
            let group = &mut grouped[std::mem::replace(&mut start, end)..end];
            let (tau, origin) = if gamma.is_some() { (tau0 + f64::from(*threshold), tau0) } else { (tau0, 0.0) };
            let share = (0..gamma.unwrap_or(1)).fold(alpha, |share, _| share * tau);
            let phi = match group.len() {
                0 => tau,
                count => {
                    let rank = ((share * count as f64) as usize).min(count - 1);
                    f64::from(f32::from_bits(*group.select_nth_unstable(count - 1 - rank).1))
                }
            };
            *threshold = (beta * tau + (1.0 - beta) * phi - origin) as f32;
        }
    }
}
