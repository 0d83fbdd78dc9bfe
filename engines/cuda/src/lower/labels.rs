//! Masks, ICAT's thresholds and pseudo labels.

use acclimate_graph::{Dtype, Node, Presence, Resampling, ThresholdRule};

use super::{Lowering, THREADS, WARP, chain::Chain, kernel};
use crate::step::{
    Arg::{self, Double, Int, Read, Write},
    Type, View,
};

/// As in the kernel.
const DIGITS: usize = 256;
/// The classes whose histograms one block keeps in shared memory.
const CLASS_GROUP: usize = 32;
/// The pixels that one block counts.
const PIXEL_RUN: usize = 4096;

impl Lowering<'_> {
    pub(super) fn best_class(&mut self, node: &Node, resampling: Resampling) {
        let (logits, classes) = (self.exactly(node.inputs[0], Type::F32), self.shape(node.inputs[0]).cols);
        let mut args = vec![Read(logits)];
        args.extend(node.outputs.iter().zip([Type::U8, Type::F32]).map(|(&y, ty)| Write(self.output(y, ty))));
        args.push(resampling.into());
        let name = if node.outputs.len() == 1 { "best_class" } else { "confidence" };
        self.spread(kernel("labels.cuh", format!("{name}<{classes}>")), resampling.to.area(), args);
    }

    pub(super) fn thresholds(&mut self, node: &Node, rule: ThresholdRule) {
        let ThresholdRule { classes, tau0, alpha, beta, gamma } = rule;
        let (class, probability) = (self.widest(node.inputs[0]), self.exactly(node.inputs[1], Type::F32));
        // Both hold integers, whose zero is the float's.
        let both = self.temporary(classes * (DIGITS + 2), Type::F32);
        let histograms = View { elements: classes * DIGITS, ..both };
        let searches = View { offset: histograms.elements, elements: 2 * classes, ..both };
        let mut clear = Chain::flat(both.elements);
        clear.store(both, "splat<WIDTH>(0.f)");
        self.run_chain(clear);

        let (result, pixels, group) =
            (self.output(node.outputs[0], Type::F32), class.elements, classes.min(CLASS_GROUP));
        for shift in [24, 16, 8, 0] {
            let views = [Read(class), Read(probability), Read(searches), Write(histograms)];
            let args = [&views[..], &[pixels, PIXEL_RUN, classes, shift].map(Int)].concat();
            let grid = [pixels.div_ceil(PIXEL_RUN), classes.div_ceil(group), 1];
            self.launch(kernel("thresholds.cuh", format!("count_digits<{group}>")), grid, THREADS, args);
            let rule = Arg::Struct([tau0, alpha, beta].map(Double).into());
            let args = vec![Write(histograms), Write(searches), Write(result), rule, Int(shift)];
            let name = format!("choose_digit<{}, {}>", gamma.is_some(), gamma.unwrap_or(1));
            self.launch(kernel("thresholds.cuh", name), [classes, 1, 1], DIGITS, args);
        }
    }

    pub(super) fn blend(&mut self, node: &Node, views: &[Resampling], presence: Presence) {
        let (x, y) = (&node.inputs, &node.outputs);
        let (pixels, classes) = (views[0].to.area(), self.shape(x[2]).cols);
        let view =
            |(&logits, &view): (_, &Resampling)| Arg::Struct(vec![Read(self.exactly(logits, Type::F32)), view.into()]);
        let opinions = Arg::Struct(x[3..].iter().zip(views).map(view).collect());
        let reads = [self.widest(x[0]), self.exactly(x[1], Type::F32), self.exactly(x[2], Type::F32)];
        let target = self.output(y[0], if self.shape(y[0]).dtype == Dtype::U8 { Type::U8 } else { Type::F32 });
        let [totals, counts] = [(); 2].map(|()| self.temporary(pixels.div_ceil(WARP) * classes, Type::F32));
        let args = [&reads.map(Read)[..], &[target, totals, counts].map(Write), &[opinions]].concat();
        let name = format!("blend<{classes}, {}, {}, {}>", views.len(), presence == Presence::Confidence, target.ty);
        self.spread(kernel("labels.cuh", name), pixels, args);
        for (parts, &y) in [totals, counts].into_iter().zip(&y[1..]) {
            if !self.types.forms(y).is_empty() {
                self.add_rows(parts, y);
            }
        }
    }
}
