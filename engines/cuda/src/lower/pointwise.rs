//! The pointwise operations, as links of a chain.

use acclimate_graph::{AdamRule, Binary, Node, Op, Tensor, Unary, Window};

use super::{Lowering, chain::Chain};
use crate::step::{Arg, Type};

impl Lowering<'_> {
    /// Runs a group that has no kernel of its own to host it.
    pub(super) fn pointwise(&mut self, group: &[&Node]) {
        let mut chain = self.chain_for(group[0].outputs[0]);
        group.iter().for_each(|node| self.link(&mut chain, node));
        self.run_chain(chain);
    }

    pub(super) fn run_chain(&mut self, chain: Chain) {
        let (rows, threads) = (chain.rows, chain.rows * chain.cols / chain.width);
        let (kernel, chain) = chain.into_kernel("chain.cuh", "pointwise<Chain>".into());
        self.spread(kernel, threads, vec![chain, Arg::Int(rows)]);
    }

    pub(super) fn chain_for(&self, y: Tensor) -> Chain {
        Chain::new(self.shape(y).rows, self.shape(y).cols)
    }

    /// Takes `value`, plus any `terms`, as `y`, and goes on through `links`.
    pub(super) fn finish(&mut self, chain: &mut Chain, y: Tensor, value: &str, terms: &[Tensor], links: &[&Node]) {
        let terms: Vec<String> = terms.iter().map(|&x| self.operand(chain, x, true)).collect();
        let value = chain.value([&[value.to_owned()], &terms[..]].concat().join(" + "));
        for ty in self.types.forms(y).to_vec() {
            chain.store(self.output(y, ty), &value);
        }
        chain.names.insert(y, value);
        links.iter().for_each(|node| self.link(chain, node));
    }

    /// The element of `x` that goes with the one being found. A term of a sum is read at its most `precise`.
    fn operand(&self, chain: &mut Chain, x: Tensor, precise: bool) -> String {
        if let Some(name) = chain.names.get(&x) {
            return name.clone();
        }
        let (view, shape) = (if precise { self.widest(x) } else { self.narrowest(x) }, self.shape(x));
        match (shape.rows, shape.cols) == (chain.rows, chain.cols) {
            true => chain.load(view),
            false => chain.repeat(view, shape.rows, shape.cols),
        }
    }

    fn link(&mut self, chain: &mut Chain, node: &Node) {
        let (x, y) = (&node.inputs, node.outputs[0]);
        let (link, value) = match node.op {
            Op::Fill { value, .. } => ("fill", format!("splat<WIDTH>({})", chain.number(value))),
            Op::Copy => ("copy", self.operand(chain, x[0], true)),
            Op::Normalise { scale, shift } => {
                let [scale, shift] =
                    [scale, shift].map(|rgb| chain.field("PerChannel", Arg::Struct(rgb.map(Arg::Float).into())));
                ("normalise", format!("{} * {scale}[col] + {shift}[col]", self.operand(chain, x[0], true)))
            }
            Op::Unary(function) => {
                let x = self.operand(chain, x[0], false);
                match function {
                    Unary::Affine { scale, shift } => {
                        ("affine", format!("{x} * {} + {}", chain.number(scale), chain.number(shift)))
                    }
                    Unary::Power(exponent) => ("power", format!("power({x}, {})", chain.number(exponent))),
                    Unary::Clamp { least, most } => {
                        ("clamp", format!("clamp({x}, {}, {})", chain.number(least), chain.number(most)))
                    }
                    Unary::Exp => ("exp", format!("exponential({x})")),
                    Unary::Log => ("log", format!("logarithm({x})")),
                    Unary::Gelu => ("gelu", format!("gelu({x})")),
                    Unary::Relu => ("relu", format!("relu({x})")),
                }
            }
            Op::Binary(function) => {
                let [a, b] = [x[0], x[1]].map(|x| self.operand(chain, x, function == Binary::Add));
                match function {
                    Binary::Add => ("add", format!("{a} + {b}")),
                    Binary::Mul => ("mul", format!("{a} * {b}")),
                    Binary::GeluGrad => ("gelu_grad", format!("gelu_grad({a}, {b})")),
                    Binary::ReluGrad => ("relu_grad", format!("relu_grad({a}, {b})")),
                }
            }
            Op::Resize(resampling) => {
                let (map, resampling) = (chain.vectors(self.narrowest(x[0])), chain.field("Resampling", resampling));
                ("resize", format!("{resampling}.corners(row).sample<WIDTH, COLS>({map}, col)"))
            }
            Op::ResizeGrad(resampling) => {
                let (dy, resampling) = (chain.vectors(self.narrowest(x[0])), chain.field("Resampling", resampling));
                ("resize_grad", format!("resize_grad<WIDTH, COLS>({dy}, {resampling}, row, col)"))
            }
            Op::Patches(window) => ("patches", self.gather(chain, "patches", window, x, self.shape(x[0]).cols)),
            Op::PatchesGrad(window) => ("patches_grad", self.gather(chain, "patches_grad", window, x, chain.cols)),
            Op::MaxPool(window) => ("max_pool", self.gather(chain, "max_pool", window, x, chain.cols)),
            Op::MaxPoolGrad(window) => {
                ("max_pool_grad", self.gather(chain, "max_pool_grad", window, x, self.shape(x[0]).cols))
            }
            Op::Rows { from, .. } => {
                let (all, rows) = (chain.vectors(self.widest(x[0])), self.shape(x[0]).rows);
                let [rows, offset] = [rows, from.unsigned_abs()].map(|count| chain.field("int", Arg::Int(count)));
                let sign = if from < 0 { '-' } else { '+' };
                ("rows", format!("take_row<WIDTH, COLS>({all}, {rows}, row {sign} {offset}, col)"))
            }
            Op::Follow { rate } => {
                let (goal, average) = (self.operand(chain, x[0], true), chain.load(self.output(y, Type::F32)));
                ("follow", format!("({goal} - {average}) * {} + {average}", chain.number(rate)))
            }
            Op::Restore { chance } => {
                let (original, weights) = (self.operand(chain, x[0], true), chain.load(self.output(y, Type::F32)));
                let (key, chance) = (chain.elements(self.exactly(x[1], Type::F32)), chain.number(chance));
                ("restore", format!("restore({weights}, {original}, at, {key}[0], {chance})"))
            }
            Op::Adam(rule) => ("adam", self.adam(chain, node, rule)),
            ref op => unreachable!("{op:?} is not pointwise"),
        };
        chain.note(link);
        self.finish(chain, y, &value, node.addend.as_slice(), &[]);
    }

    fn gather(&self, chain: &mut Chain, function: &str, window: Window, x: &[Tensor], channels: usize) -> String {
        let Window { input, kernel, stride, padding, dilation } = window;
        let sizes = Arg::Struct(vec![input.into(), window.output().into()]);
        let window = chain.field(format!("Window<{kernel}, {stride}, {padding}, {dilation}, {channels}>"), sizes);
        chain.fit(channels, &[]);
        // Rounding would make ties, and so move a pool's gradient to another pixel.
        let view = |x| if function.starts_with("max_pool") { self.widest(x) } else { self.narrowest(x) };
        let maps: Vec<String> = x.iter().map(|&x| chain.vectors(view(x))).collect();
        format!("{window}.{function}<WIDTH>({}, row, col)", maps.join(", "))
    }

    /// Finishes the moments, and returns the weights.
    fn adam(&mut self, chain: &mut Chain, node: &Node, AdamRule { beta1, beta2, epsilon }: AdamRule) -> String {
        let constants = [1.0 - beta1, beta2, 1.0 - beta2, epsilon].map(|value| Arg::Float(value as f32));
        let rule = chain.field("Adam", Arg::Struct(constants.into()));
        let gradient = self.operand(chain, node.inputs[0], true);
        let rates = chain.elements(self.exactly(node.inputs[1], Type::F32));
        let [weights, mean, variance] = [0, 1, 2].map(|i| chain.load(self.output(node.outputs[i], Type::F32)));
        chain.statement(format!("{rule}.step({gradient}, {rates}, {weights}, {mean}, {variance});"));
        self.finish(chain, node.outputs[1], &mean, &[], &[]);
        self.finish(chain, node.outputs[2], &variance, &[], &[]);
        weights
    }
}
