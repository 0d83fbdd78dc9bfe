//! What all of DeepLabV3 is made of: a convolution with no bias, and its batch norm.

use acclimate_graph::{Op, Size, Tensor, Window};

use crate::{
    Group, Map, Site,
    batch_norm::BatchNorm,
    layers::{Pass, SQRT_3, Scope},
    parameters::{ParameterId, Start},
};

#[derive(Clone, Copy)]
pub struct Form {
    pub inputs: usize,
    pub outputs: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The maps of equal width that it reads, as if they were concatenated.
    pub parts: usize,
    /// Of the convolution. Norms are always light.
    pub group: Group,
    /// The norm's, where no checkpoint gives it.
    pub first_gain: f32,
}

impl Form {
    pub fn new(inputs: usize, outputs: usize, kernel: usize) -> Self {
        Self { inputs, outputs, kernel, stride: 1, dilation: 1, parts: 1, group: Group::Light, first_gain: 1.0 }
    }
}

#[derive(Clone)]
pub struct Unit {
    form: Form,
    weight: ParameterId,
    pub norm: BatchNorm,
    pub norm_name: String,
    pub site: Site,
    frame_norm: bool,
}

/// Declares units, in the order of the pass, and keeps a list of them.
pub struct Units<'a> {
    pub root: Scope<'a>,
    pub all: Vec<Unit>,
    pub frame_norm: bool,
}

impl Units<'_> {
    /// Takes the names of the convolution and of the norm. With no `site`, its place in the list is one.
    pub fn declare(&mut self, [convolution, norm_name]: [String; 2], form: Form, site: Option<Site>) -> Unit {
        let Form { inputs, outputs, kernel, parts, group, first_gain, .. } = form;
        // He's, by fan-in: with statistics that stand still, nothing else keeps the activations to size.
        let start = Start::Within(SQRT_3 * (2.0 / (inputs * kernel * kernel) as f32).sqrt());
        let dims = [outputs, inputs, kernel, kernel];
        let weight = self.root.child(&convolution).in_group(group).in_parts("weight", &dims, start, parts);
        let norm = BatchNorm::declare(&mut self.root, &norm_name, outputs, first_gain);
        let site = site.unwrap_or(Site::Norm(self.all.len()));
        self.all.push(Unit { form, weight, norm, norm_name, site, frame_norm: self.frame_norm });
        self.all[self.all.len() - 1].clone()
    }
}

impl Unit {
    /// With no ReLU.
    pub fn forward(&self, p: &mut Pass<'_>, maps: &[Tensor], input: Size) -> Map {
        let Form { kernel, stride, dilation, .. } = self.form;
        let window = Window { dilation, ..Window::new(input, kernel, stride, kernel / 2 * dilation) };
        let mut sum = None;
        for (part, &x) in maps.iter().enumerate() {
            let patches = if (kernel, stride) == (1, 1) { x } else { p.g.op(Op::Patches(window), &[x]) };
            let weight = p.parameters.load(p.g, p.slot, self.weight, part);
            let product = p.g.matmul(patches, weight);
            sum = Some(sum.map_or(product, |sum| p.g.add(product, sum)));
        }
        let (x, size) = (sum.expect("a unit reads a map"), window.output());
        // The one pixel of a pooled map has no statistics of its own.
        let normal = match self.frame_norm && size.area() > 1 {
            true => self.norm.normalise_frame(p, x),
            false => self.norm.normalise(p, x),
        };
        Map { tensor: p.tap(self.site, normal), size }
    }

    /// Of one map, and with a ReLU.
    pub fn activated(&self, p: &mut Pass<'_>, map: Map) -> Map {
        let Map { tensor, size } = self.forward(p, &[map.tensor], map.size);
        Map { tensor: p.g.relu(tensor), size }
    }
}
