//! From logits to masks and pseudo labels. The rows of these steps are rows of the image.

use acclimate_graph::{Labels, Node, Presence, Resampling};
use fearless_simd::{i32x16, prelude::*};

use super::{
    lanes::{Block, LANES, Span, Vector, load, spans, splat},
    upsampled::{Best, LEAST_ROWS, Lines, Upsampler},
};
use crate::step::{
    Access::{Rows, Whole},
    Kernel, MAX_INPUTS, Steps, Tile,
};

#[inline(always)]
fn store_classes<S: Simd>(at: Span<S>, row: &mut [u8], classes: Vector<S>) {
    for (byte, class) in row[at.start..at.start + at.len].iter_mut().zip(classes.to_int::<i32x16<S>>().to_array()) {
        *byte = class as u8;
    }
}

/// The best class, and its probability if the node has a second output.
pub fn best(steps: &mut Steps, node: &Node, resampling: Resampling) {
    let classes = steps.shape(node.inputs[0]).cols;
    let upsampler = Upsampler::new(resampling, classes);
    let outputs: Vec<_> = node.outputs.iter().map(|&y| (y, Rows)).collect();
    let scratch = (upsampler.lines_len() + classes) * LANES;
    steps
        .push(
            BestClass { upsampler, confidence: outputs.len() > 1 },
            resampling.to.height,
            &[(node.inputs[0], Whole)],
            &outputs,
        )
        .scratch(scratch)
        .least_rows(LEAST_ROWS)
        .row_cycles(resampling.to.width * classes);
}

struct BestClass {
    upsampler: Upsampler,
    confidence: bool,
}

impl Kernel for BestClass {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (upsampler, width) = (&self.upsampler, self.upsampler.width());
        let (logits, classes) = (tile.input(0), tile.output::<u8>(0));
        let mut probabilities = self.confidence.then(|| tile.output::<f32>(1).chunks_exact_mut(width));
        let (mut lines, powers) = (Lines::new(tile.borrow(upsampler.lines_len())), tile.borrow(upsampler.classes));
        for (y, classes) in tile.rows.zip(classes.chunks_exact_mut(width)) {
            upsampler.prepare(logits, y, &mut lines);
            match probabilities.as_mut().and_then(Iterator::next) {
                None => spans!(simd, width, |at| {
                    store_classes(at, classes, upsampler.pixels(&lines, at.start, y).best(simd).class)
                }),
                Some(probabilities) => spans!(simd, width, |at| {
                    let (best, sum) = upsampler.pixels(&lines, at.start, y).exponentiate(simd, powers);
                    store_classes(at, classes, best.class);
                    at.store(probabilities, splat(simd, 1.0) / sum)
                }),
            }
        }
    }
}

/// The inputs of a blend that come before its views.
const FIRST_VIEW: usize = 3;

pub fn blend(steps: &mut Steps, node: &Node, views: &[Resampling], labels: Labels, presence: Presence) {
    let (y, size, classes) = (&node.outputs, views[0].to, steps.shape(node.inputs[2]).cols);
    let views: Vec<Upsampler> = views.iter().map(|&view| Upsampler::new(view, classes)).collect();
    let inputs: Vec<_> = node.inputs.iter().enumerate().map(|(i, &x)| (x, if i < 2 { Rows } else { Whole })).collect();
    let (scratch, cycles) = (views.len() * views[0].lines_len() + 5 * classes, views.len() * size.width * classes);
    steps
        .push(Blend { views, labels, presence }, size.height, &inputs, &[(y[0], Rows), (y[1], Whole), (y[2], Whole)])
        .scratch(scratch * LANES)
        .least_rows(LEAST_ROWS)
        .row_cycles(cycles);
}

struct Blend {
    views: Vec<Upsampler>,
    labels: Labels,
    presence: Presence,
}

/// The probabilities of one span of pixels, a block per class.
struct Opinions<'a> {
    first: &'a mut [Block],
    mean: &'a mut [Block],
    powers: &'a mut [Block],
}

impl Blend {
    /// Fills `opinions`, and returns the best class of the first view and of the mean.
    #[inline(always)]
    fn consult<S: Simd>(&self, at: Span<S>, y: usize, lines: &[Lines], opinions: &mut Opinions) -> (Best<S>, Best<S>) {
        let (simd, share) = (at.simd, 1.0 / self.views.len() as f32);
        let (first, sum) = self.views[0].pixels(&lines[0], at.start, y).exponentiate(simd, opinions.first);
        let scale = splat(simd, 1.0) / sum;
        for (first, mean) in opinions.first.iter_mut().zip(opinions.mean.iter_mut()) {
            let probability = load(simd, first) * scale;
            (*first, *mean) = (probability.to_array(), (probability * share).to_array());
        }
        for (view, lines) in self.views.iter().zip(lines).skip(1) {
            let scale = splat(simd, share) / view.pixels(lines, at.start, y).exponentiate(simd, opinions.powers).1;
            for (power, mean) in opinions.powers.iter().zip(opinions.mean.iter_mut()) {
                *mean = load(simd, power).mul_add(scale, load(simd, mean)).to_array();
            }
        }
        let mut best = Best::new(simd);
        for mean in opinions.mean.iter() {
            best.offer(load(simd, mean));
        }
        (first, best)
    }

    /// Adds a span's part of Equation 7 to each class's total and count.
    #[inline(always)]
    fn tally<S: Simd>(&self, at: Span<S>, mean: &[Block], best: Best<S>, tallies: &mut [[Block; 2]]) {
        let simd = at.simd;
        let real = Span { start: 0, ..at }.load(&[1.0; LANES]);
        for (class, (mean, [total, count])) in mean.iter().zip(tallies).enumerate() {
            let counted = match self.presence {
                Presence::Mass => real,
                Presence::Confidence => best.class.simd_eq(class as f32).select(real, splat(simd, 0.0)),
            };
            *total = load(simd, mean).mul_add(counted, load(simd, total)).to_array();
            *count = (load(simd, count) + counted).to_array();
        }
    }
}

impl Kernel for Blend {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, mut tile: Tile<'_>) {
        let (width, classes) = (self.views[0].width(), self.views[0].classes);
        let (judged, probabilities, thresholds): (&[u8], &[f32], &[f32]) =
            (tile.input(0), tile.input(1), tile.input(2));
        let mut lines: [Lines; MAX_INPUTS] =
            std::array::from_fn(|view| Lines::new(tile.borrow(self.views.get(view).map_or(0, Upsampler::lines_len))));
        let mut opinions =
            Opinions { first: tile.borrow(classes), mean: tile.borrow(classes), powers: tile.borrow(classes) };
        let (target, tallies) = (tile.output::<u8>(0), tile.borrow::<[Block; 2]>(classes));
        tallies.fill([[0.0; LANES]; 2]);

        for (row, y) in tile.rows.clone().enumerate() {
            for (index, (view, lines)) in self.views.iter().zip(&mut lines).enumerate() {
                view.prepare(tile.input(FIRST_VIEW + index), y, lines);
            }
            let (judged, probabilities) = (&judged[row * width..], &probabilities[row * width..]);
            spans!(simd, width, |at| {
                let (first, mean) = self.consult(at, y, &lines, &mut opinions);
                self.tally(at, opinions.mean, mean, tallies);
                let mut bars = [0.0; LANES];
                for (bar, &class) in bars.iter_mut().zip(&judged[at.start..at.start + at.len]) {
                    *bar = thresholds[usize::from(class)];
                }
                let sure = at.load(probabilities).simd_ge(load(simd, &bars));
                if self.labels == Labels::Hard {
                    store_classes(at, &mut target[row * width..], sure.select(first.class, mean.class));
                } else {
                    let pixels = &mut bytemuck::cast_slice_mut::<u8, f32>(target)[(row * width + at.start) * classes..];
                    for (class, (first, mean)) in opinions.first.iter().zip(opinions.mean.iter()).enumerate() {
                        let chosen = sure.select(load(simd, first), load(simd, mean));
                        (0..at.len).for_each(|lane| pixels[lane * classes + class] = chosen[lane]);
                    }
                }
            });
        }
        for (part, sums) in [tile.output::<f32>(1), tile.output(2)].into_iter().enumerate() {
            sums.iter_mut().zip(tallies.iter()).for_each(|(sum, tally)| *sum += tally[part].iter().sum::<f32>());
        }
    }
}
