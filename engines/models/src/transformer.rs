//! The parts that the blocks of every transformer have.

use acclimate_graph::{Op, Tensor};

use crate::{
    layers::{Layer, ONE, Pass, Scope},
    parameters::{Group, ParameterId},
};

/// The width of an adapter's middle, as in Hybrid-TTA's code.
const BOTTLENECK: usize = 5;

pub(crate) struct Attention {
    heads: usize,
    query: Layer,
    key: Layer,
    value: Layer,
    output: Layer,
}

impl Attention {
    /// The module `inner` holds all but the output's layer.
    pub fn declare(mut scope: Scope<'_>, inner: &str, width: usize, heads: usize) -> Self {
        let [query, key, value] = ["query", "key", "value"].map(|name| scope.child(inner).dense(name, &[width, width]));
        Self { heads, query, key, value, output: scope.dense("output.dense", &[width, width]) }
    }

    /// What each row of `asking` takes from those of `seen`.
    pub fn forward(&self, p: &mut Pass<'_>, asking: Tensor, seen: Tensor) -> Tensor {
        // The key bias adds the same to all of a query's scores, which the softmax cancels. Left out, its gradient is
        // exactly zero, rather than rounding noise that Adam would turn into steps.
        let key_weight = p.get(self.key.weight);
        let (keys, values) = (p.g.matmul(seen, key_weight), self.value.linear(p, seen));
        let queries = self.query.linear(p, asking);
        let attended = p.g.op(Op::Attention { heads: self.heads }, &[queries, keys, values]);
        self.output.linear(p, attended)
    }
}

/// AdaptMLP (Chen et al., 2022), beside a feed-forward layer.
pub(crate) struct Adapter {
    down: Layer,
    up: Layer,
    scale: ParameterId,
}

impl Adapter {
    pub fn declare(block: &mut Scope<'_>, width: usize) -> Self {
        let mut scope = block.child("adapter").in_group(Group::Light).extra(None);
        let (down, up) = (scope.fresh("down", &[BOTTLENECK, width]), scope.zeros("up", &[width, BOTTLENECK]));
        Self { down, up, scale: scope.parameter("scale", &[], ONE) }
    }

    /// `scale × up(gelu(down(x)))`, with the scale applied to the weights, which are fewer than the pixels.
    pub fn forward(&self, p: &mut Pass<'_>, x: Tensor) -> Tensor {
        let [weight, bias, scale] = [self.up.weight, self.up.bias, self.scale].map(|id| p.get(id));
        let (weight, bias) = (p.g.mul(weight, scale), p.g.mul(bias, scale));
        let narrow = self.down.linear(p, x);
        let active = p.g.gelu(narrow);
        p.g.linear(active, weight, bias)
    }
}
