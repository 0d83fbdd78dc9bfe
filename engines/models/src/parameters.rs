//! Where each parameter lies in the one flat buffer of weights, and how it maps to a checkpoint's tensor.

use std::{collections::BTreeMap, ops::Range};

use acclimate_graph::{Graph, Shape, Slot, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use twox_hash::XxHash3_64;

/// Parameters start on multiples of this many floats, a cache line.
const ALIGNMENT: usize = 16;

/// By the parameters' names, in PyTorch's order.
pub(crate) type Values = BTreeMap<String, Vec<f32>>;

/// Which updates change a parameter. The groups follow one another in the buffer, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// Every update: adapters, patch embeddings, stage norms, the mask token and the heads.
    Light,
    /// Full updates alone: the transformer blocks, or the convolutions of a ResNet's residual branches.
    Heavy,
    /// None: batch-norm statistics.
    Fixed,
}

/// A parameter's value when no checkpoint gives it.
#[derive(Clone, Debug)]
pub(crate) enum Start {
    Constant(f32),
    /// Uniform between minus and plus this.
    Within(f32),
    CopyOf(String),
}

#[derive(Clone, Debug)]
pub struct Parameter {
    /// As on the Hugging Face hub.
    pub name: String,
    /// As in PyTorch: outputs, inputs, then the window.
    pub dims: Vec<usize>,
    pub group: Group,
    pub(crate) start: Start,
    /// An addition of ours, which a factory checkpoint need not hold.
    pub extra: bool,
    /// Equal runs of inputs that the graph reads as matrices of their own.
    pub(crate) parts: usize,
    offset: usize,
}

impl Parameter {
    pub(crate) fn new(name: String, dims: &[usize], group: Group, start: Start) -> Self {
        Self { name, dims: dims.to_vec(), group, start, extra: false, parts: 1, offset: 0 }
    }

    /// Its first values under `seed`, in PyTorch's order, if it starts at random.
    pub fn drawn(&self, seed: u64) -> Option<Vec<f32>> {
        let Start::Within(bound) = self.start else { return None };
        Some(self.drawn_within(bound, seed))
    }

    pub(crate) fn drawn_within(&self, bound: f32, seed: u64) -> Vec<f32> {
        // A stream for each parameter, so that switching one part on leaves the others as they were.
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(XxHash3_64::oneshot(self.name.as_bytes()));
        (0..self.elements()).map(|_| random.random_range(-bound..bound)).collect()
    }

    pub fn elements(&self) -> usize {
        self.dims.iter().product()
    }

    /// Whether it is a batch of one, of tokens. Those are rows already.
    fn is_tokens(&self) -> bool {
        matches!(self.dims[..], [1, _, _])
    }

    /// The offset and shape of one part: a column per output, and a row per window position and input.
    fn part(&self, part: usize) -> (usize, Shape) {
        let cols = self.dims.get(if self.is_tokens() { 2 } else { 0 }).copied().unwrap_or(1);
        let shape = Shape::new(self.elements() / cols / self.parts, cols);
        (self.offset + part * shape.elements(), shape)
    }

    /// Calls `visit` with each element's index in PyTorch's order, and its index within [`range`](Self::range).
    fn pair_up(&self, mut visit: impl FnMut(usize, usize)) {
        if self.is_tokens() {
            return (0..self.elements()).for_each(|at| visit(at, at));
        }
        let dim = |axis: usize| self.dims.get(axis).copied().unwrap_or(1);
        let (outputs, inputs, window) = (dim(0), dim(1), dim(2) * dim(3));
        let run = inputs / self.parts;
        // A cache line of outputs at a time, as one side or the other is always walked across its rows.
        for first in (0..outputs).step_by(ALIGNMENT) {
            for input in 0..inputs {
                let first_row = input / run * run * window + input % run;
                for position in 0..window {
                    for output in first..outputs.min(first + ALIGNMENT) {
                        let ours = (first_row + position * run) * outputs + output;
                        visit((output * inputs + input) * window + position, ours);
                    }
                }
            }
        }
    }

    /// Puts `values`, in PyTorch's order, into a flat buffer.
    pub fn import(&self, values: &[f32], flat: &mut [f32]) {
        self.pair_up(|theirs, ours| flat[self.offset + ours] = values[theirs]);
    }

    /// This parameter's part of a flat buffer, in PyTorch's order.
    pub fn export(&self, flat: &[f32]) -> Vec<f32> {
        self.reorder(&flat[self.range()])
    }

    /// Where it lies in a flat buffer.
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.elements()
    }

    /// What its [`range`](Self::range) holds, in PyTorch's order.
    pub fn reorder(&self, stored: &[f32]) -> Vec<f32> {
        let mut values = vec![0.0; self.elements()];
        self.pair_up(|theirs, ours| values[theirs] = stored[ours]);
        values
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ParameterId(usize);

/// All parameters of a network. Student, teacher, gradient and Adam's moments share this layout.
#[derive(Debug, Default)]
pub struct Parameters {
    all: Vec<Parameter>,
    ends: [usize; 3],
}

impl Parameters {
    pub(crate) fn declare(&mut self, parameter: Parameter) -> ParameterId {
        self.all.push(parameter);
        ParameterId(self.all.len() - 1)
    }

    /// Gives each parameter its offset, once all are declared.
    pub(crate) fn arrange(&mut self) {
        let mut end = 0;
        for group in [Group::Light, Group::Heavy, Group::Fixed] {
            for parameter in self.all.iter_mut().filter(|parameter| parameter.group == group) {
                parameter.offset = end;
                end += parameter.elements().next_multiple_of(ALIGNMENT);
            }
            self.ends[group as usize] = end;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Parameter> {
        self.all.iter()
    }

    /// The length of a flat buffer.
    pub fn floats(&self) -> usize {
        self.ends[2]
    }

    fn range(&self, group: Group) -> Range<usize> {
        (group as usize).checked_sub(1).map_or(0, |earlier| self.ends[earlier])..self.ends[group as usize]
    }

    /// The offset of a whole group, and a shape for element-wise work on it. Its padding is zero, and stays so.
    pub fn extent(&self, group: Group) -> (usize, Shape) {
        let range = self.range(group);
        (range.start, Shape::new(range.len() / ALIGNMENT, ALIGNMENT))
    }

    /// The matrices that a graph reads from `slot` for the `chosen` parameters, each with its offset.
    pub fn tensors(&self, g: &mut Graph, slot: Slot, chosen: impl Fn(&Parameter) -> bool) -> Vec<(Tensor, usize)> {
        let members = self.iter().filter(|parameter| chosen(parameter));
        let parts = members.flat_map(|parameter| (0..parameter.parts).map(|part| parameter.part(part)));
        parts.map(|(offset, shape)| (g.load(slot.at(offset), shape), offset)).collect()
    }

    pub(crate) fn start(&self, id: ParameterId) -> usize {
        self.all[id.0].offset
    }

    pub(crate) fn values<'a>(&self, id: ParameterId, flat: &'a [f32]) -> &'a [f32] {
        &flat[self.all[id.0].range()]
    }

    pub(crate) fn load(&self, g: &mut Graph, slot: Slot, id: ParameterId, part: usize) -> Tensor {
        let (offset, shape) = self.all[id.0].part(part);
        g.load(slot.at(offset), shape)
    }
}
