//! Reverse-mode differentiation: each operation's gradient, written as more operations.

use crate::{Binary, Graph, Node, Op, Shape, Tensor, Transposed, Unary};

impl Graph {
    /// Records the gradient of the number `loss` with respect to each of `parameters`, and of nothing else.
    /// A parameter that the loss does not depend on gets `None`.
    pub fn gradients(&mut self, loss: Tensor, parameters: &[Tensor]) -> Vec<Option<Tensor>> {
        assert_eq!(self.shape(loss), Shape::new(1, 1), "a loss is one number");
        let mut varies = vec![false; self.values.len()];
        parameters.iter().for_each(|x| varies[x.0] = true);
        for node in self.nodes.iter().filter(|node| node.op != Op::RowMaxima) {
            // Later outputs are by-products, such as a loss's normaliser, and count as constants.
            varies[node.outputs[0].0] |= node.inputs.iter().any(|x| varies[x.0]);
        }

        let (forward, mut gradients) = (self.nodes.len(), vec![None; self.values.len()]);
        gradients[loss.0] = Some(self.op(Op::Fill { value: 1.0, cols: 1 }, &[]));
        for index in (0..forward).rev() {
            let node = self.nodes[index].clone();
            let Some(dy) = gradients[node.outputs[0].0] else { continue };
            for (position, x) in node.inputs.iter().enumerate().rev().filter(|(_, x)| varies[x.0]) {
                let part = self.input_gradient(&node, position, dy);
                gradients[x.0] = Some(gradients[x.0].map_or(part, |earlier| self.add(part, earlier)));
            }
        }
        self.values[varies.len()..].iter_mut().for_each(|value| value.gradient = true);
        parameters.iter().map(|x| gradients[x.0]).collect()
    }

    /// The gradient at input `position` of `node`, given the gradient `dy` at its output. Where one backward
    /// operation serves several inputs, asking for it again costs nothing.
    fn input_gradient(&mut self, node: &Node, position: usize, dy: Tensor) -> Tensor {
        let x = &node.inputs;
        match (&node.op, position) {
            (&Op::Unary(Unary::Affine { scale, .. }), _) => self.affine(dy, scale, 0.0),
            (&Op::Unary(Unary::Power(exponent)), _) => {
                let lowered = self.power(x[0], exponent - 1.0);
                let slope = self.affine(lowered, exponent, 0.0);
                self.mul(dy, slope)
            }
            (Op::Unary(Unary::Exp), _) => self.mul(dy, node.outputs[0]),
            (Op::Unary(Unary::Log), _) => self.div(dy, x[0]),
            (Op::Unary(Unary::Gelu), _) => self.op(Op::Binary(Binary::GeluGrad), &[dy, x[0]]),
            // The output tells as much as the input, and the next layer's gradient keeps it alive anyway.
            (Op::Unary(Unary::Relu), _) => self.op(Op::Binary(Binary::ReluGrad), &[dy, node.outputs[0]]),
            (Op::Binary(Binary::Add), _) => self.sum_to(dy, x[position]),
            (Op::Binary(Binary::Mul), _) => {
                let product = self.mul(dy, x[1 - position]);
                self.sum_to(product, x[position])
            }
            (Op::RowSums, _) => {
                let ones = self.op(Op::Fill { value: 1.0, cols: self.shape(x[0]).cols }, &[]);
                self.matmul(dy, ones)
            }
            (&Op::Rows { from, .. }, _) => self.rows(dy, -from, self.shape(x[0]).rows),
            (Op::MatMul(Transposed::Neither), 0) => self.op(Op::MatMul(Transposed::Right), &[dy, x[1]]),
            (Op::MatMul(Transposed::Neither), 1) => self.op(Op::MatMul(Transposed::Left), &[x[0], dy]),
            (Op::MatMul(_) | Op::LayerNorm { .. } | Op::Depthwise { .. }, 2) => self.sum_to(dy, x[2]),
            (&Op::LayerNorm { epsilon }, _) => {
                self.apply::<2>(Op::LayerNormGrad { epsilon }, &[x[0], x[1], dy])[position]
            }
            (&Op::Patches(window), _) => self.op(Op::PatchesGrad(window), &[dy]),
            (&Op::MaxPool(window), _) => {
                let patches = self.op(Op::MaxPoolGrad(window), &[x[0], dy]);
                self.op(Op::PatchesGrad(window), &[patches])
            }
            (&Op::Depthwise { size, flipped }, 0) => self.op(Op::Depthwise { size, flipped: !flipped }, &[dy, x[1]]),
            (&Op::Depthwise { size, flipped: false }, 1) => self.op(Op::DepthwiseWeightGrad { size }, &[x[0], dy]),
            (&Op::Attention { heads }, _) => {
                self.apply::<3>(Op::AttentionGrad { heads }, &[x[0], x[1], x[2], dy])[position]
            }
            (&Op::Resize(resampling), _) => self.op(Op::ResizeGrad(resampling), &[dy]),
            (Op::CrossEntropy(_), 0) => self.mul(node.outputs[2], dy),
            (Op::SquaresL1 { .. } | Op::Entropy(_), 0) => self.mul(node.outputs[1], dy),
            (op, _) => panic!("input {position} of {op:?} has no gradient"),
        }
    }

    /// Undoes the repetition of `operand` along rows or columns.
    fn sum_to(&mut self, mut gradient: Tensor, operand: Tensor) -> Tensor {
        if self.shape(operand).rows < self.shape(gradient).rows {
            gradient = self.op(Op::ColumnSums, &[gradient]);
        }
        if self.shape(operand).cols < self.shape(gradient).cols {
            gradient = self.op(Op::RowSums, &[gradient]);
        }
        gradient
    }
}
