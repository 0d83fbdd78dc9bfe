//! The layers that networks are made of: how each declares its parameters, and what it adds to a graph.

use acclimate_graph::{Graph, Op, Size, Slot, Tensor, Window};

use crate::{
    Site,
    parameters::{Group, Parameter, ParameterId, Parameters, Start},
};

/// Of layer norm and batch norm. `transformers` uses it for all of SegFormer, whatever `config.json` says.
pub(crate) const EPSILON: f32 = 1e-5;
/// The bound of a uniform distribution whose deviation is 1.
pub(crate) const SQRT_3: f32 = 1.732_050_8;
/// Random weights have the standard deviation that `transformers` gives them, 0.02.
pub(crate) const RANDOM: Start = Start::Within(0.02 * SQRT_3);
pub(crate) const ZERO: Start = Start::Constant(0.0);
pub(crate) const ONE: Start = Start::Constant(1.0);

/// An image or feature map.
#[derive(Clone, Copy, Debug)]
pub struct Map {
    pub tensor: Tensor,
    pub size: Size,
}

/// A graph being built with the weights of one slot.
pub(crate) struct Pass<'a> {
    pub g: &'a mut Graph,
    pub parameters: &'a Parameters,
    pub slot: Slot,
    pub tap: Tap<'a>,
}

/// Is shown the map at each [`Site`] of a network, in order. What it returns goes on in the map's place.
pub type Tap<'a> = &'a mut dyn FnMut(&mut Graph, Site, Tensor) -> Tensor;

impl Pass<'_> {
    pub fn tap(&mut self, site: Site, x: Tensor) -> Tensor {
        (self.tap)(self.g, site, x)
    }

    /// Builds a part whose sites are not the network's.
    pub fn untapped<T>(&mut self, build: impl FnOnce(&mut Pass<'_>) -> T) -> T {
        build(&mut Pass { g: self.g, parameters: self.parameters, slot: self.slot, tap: &mut |_, _, x| x })
    }

    pub fn get(&mut self, id: ParameterId) -> Tensor {
        self.parameters.load(self.g, self.slot, id, 0)
    }
}

/// Declares parameters under a common name.
pub(crate) struct Scope<'a> {
    parameters: &'a mut Parameters,
    prefix: String,
    group: Group,
    extra: bool,
    /// The name under which parameters find their first values, if they start as copies.
    original: Option<String>,
}

impl<'a> Scope<'a> {
    pub fn root(parameters: &'a mut Parameters) -> Self {
        Self { parameters, prefix: String::new(), group: Group::Light, extra: false, original: None }
    }

    pub fn child(&mut self, name: &str) -> Scope<'_> {
        let original = self.original.as_ref().map(|original| format!("{original}{name}."));
        Scope { parameters: self.parameters, prefix: format!("{}{name}.", self.prefix), original, ..*self }
    }

    pub fn in_group(self, group: Group) -> Self {
        Self { group, ..self }
    }

    /// For parameters that a factory checkpoint need not hold. They start as copies of `original`'s, if given.
    pub fn extra(self, original: Option<&str>) -> Self {
        Self { extra: true, original: original.map(|name| format!("{name}.")), ..self }
    }

    pub fn parameter(&mut self, name: &str, dims: &[usize], start: Start) -> ParameterId {
        self.in_parts(name, dims, start, 1)
    }

    pub fn in_parts(&mut self, name: &str, dims: &[usize], start: Start, parts: usize) -> ParameterId {
        let start = self.original.as_ref().map_or(start, |original| Start::CopyOf(format!("{original}{name}")));
        let mut parameter = Parameter::new(format!("{}{name}", self.prefix), dims, self.group, start);
        (parameter.extra, parameter.parts) = (self.extra, parts);
        self.parameters.declare(parameter)
    }

    pub fn layer(&mut self, name: &str, dims: &[usize], weight: Start, bias: Start) -> Layer {
        let mut scope = self.child(name);
        Layer { weight: scope.parameter("weight", dims, weight), bias: scope.parameter("bias", &dims[..1], bias) }
    }

    /// A linear layer or a convolution.
    pub fn dense(&mut self, name: &str, dims: &[usize]) -> Layer {
        self.layer(name, dims, RANDOM, ZERO)
    }

    /// A linear layer or a convolution that starts as a new one does in PyTorch.
    pub fn fresh(&mut self, name: &str, dims: &[usize]) -> Layer {
        let start = Start::Within((dims[1..].iter().product::<usize>() as f32).sqrt().recip());
        self.layer(name, dims, start.clone(), start)
    }

    pub fn zeros(&mut self, name: &str, dims: &[usize]) -> Layer {
        self.layer(name, dims, ZERO, ZERO)
    }

    pub fn norm(&mut self, name: &str, width: usize) -> Layer {
        self.layer(name, &[width], ONE, ZERO)
    }
}

/// A weight and a bias.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layer {
    pub weight: ParameterId,
    pub bias: ParameterId,
}

impl Layer {
    pub fn apply(self, p: &mut Pass<'_>, op: Op, x: Tensor) -> Tensor {
        let (weight, bias) = (p.get(self.weight), p.get(self.bias));
        p.g.op(op, &[x, weight, bias])
    }

    pub fn linear(self, p: &mut Pass<'_>, x: Tensor) -> Tensor {
        self.apply(p, Op::MatMul(acclimate_graph::Transposed::Neither), x)
    }

    pub fn convolve(self, p: &mut Pass<'_>, x: Tensor, window: Window) -> Tensor {
        let patches = p.g.op(Op::Patches(window), &[x]);
        self.linear(p, patches)
    }

    pub fn normalise(self, p: &mut Pass<'_>, x: Tensor) -> Tensor {
        self.normalise_with(p, x, EPSILON)
    }

    pub fn normalise_with(self, p: &mut Pass<'_>, x: Tensor, epsilon: f32) -> Tensor {
        self.apply(p, Op::LayerNorm { epsilon }, x)
    }
}
