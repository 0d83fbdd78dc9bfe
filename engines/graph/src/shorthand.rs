//! Shorthand for the operations that networks and losses use most.

use crate::{Binary, Graph, Op, Resampling, Tensor, Transposed, Unary};

impl Graph {
    /// The one output of `op`.
    pub fn op(&mut self, op: Op, inputs: &[Tensor]) -> Tensor {
        let [output] = self.apply(op, inputs);
        output
    }

    pub fn add(&mut self, a: Tensor, b: Tensor) -> Tensor {
        self.op(Op::Binary(Binary::Add), &[a, b])
    }

    pub fn sub(&mut self, a: Tensor, b: Tensor) -> Tensor {
        let negative = self.affine(b, -1.0, 0.0);
        self.add(a, negative)
    }

    pub fn mul(&mut self, a: Tensor, b: Tensor) -> Tensor {
        self.op(Op::Binary(Binary::Mul), &[a, b])
    }

    pub fn div(&mut self, a: Tensor, b: Tensor) -> Tensor {
        let inverse = self.power(b, -1.0);
        self.mul(a, inverse)
    }

    /// `x × scale + shift`.
    pub fn affine(&mut self, x: Tensor, scale: f32, shift: f32) -> Tensor {
        self.op(Op::Unary(Unary::Affine { scale, shift }), &[x])
    }

    pub fn power(&mut self, x: Tensor, exponent: f32) -> Tensor {
        self.op(Op::Unary(Unary::Power(exponent)), &[x])
    }

    pub fn exp(&mut self, x: Tensor) -> Tensor {
        self.op(Op::Unary(Unary::Exp), &[x])
    }

    pub fn log(&mut self, x: Tensor) -> Tensor {
        self.op(Op::Unary(Unary::Log), &[x])
    }

    pub fn clamp(&mut self, x: Tensor, least: f32, most: f32) -> Tensor {
        self.op(Op::Unary(Unary::Clamp { least, most }), &[x])
    }

    pub fn gelu(&mut self, x: Tensor) -> Tensor {
        self.op(Op::Unary(Unary::Gelu), &[x])
    }

    pub fn relu(&mut self, x: Tensor) -> Tensor {
        self.op(Op::Unary(Unary::Relu), &[x])
    }

    /// The mean of the rows.
    pub fn column_means(&mut self, x: Tensor) -> Tensor {
        let sums = self.op(Op::ColumnSums, &[x]);
        self.affine(sums, 1.0 / self.shape(x).rows as f32, 0.0)
    }

    /// The mean of the columns.
    pub fn row_means(&mut self, x: Tensor) -> Tensor {
        let sums = self.op(Op::RowSums, &[x]);
        self.affine(sums, 1.0 / self.shape(x).cols as f32, 0.0)
    }

    /// `count` rows of `x`, starting at `from`, with zeros wherever it has none.
    pub fn rows(&mut self, x: Tensor, from: isize, count: usize) -> Tensor {
        if (from, count) == (0, self.shape(x).rows) { x } else { self.op(Op::Rows { from, count }, &[x]) }
    }

    /// The logarithm of each row's softmax.
    pub fn log_softmax(&mut self, x: Tensor) -> Tensor {
        let highest = self.op(Op::RowMaxima, &[x]);
        let lowered = self.sub(x, highest);
        let powers = self.exp(lowered);
        let sums = self.op(Op::RowSums, &[powers]);
        let levels = self.log(sums);
        self.sub(lowered, levels)
    }

    pub fn matmul(&mut self, a: Tensor, b: Tensor) -> Tensor {
        self.op(Op::MatMul(Transposed::Neither), &[a, b])
    }

    /// `x·weights + bias`.
    pub fn linear(&mut self, x: Tensor, weights: Tensor, bias: Tensor) -> Tensor {
        self.op(Op::MatMul(Transposed::Neither), &[x, weights, bias])
    }

    pub fn resize(&mut self, x: Tensor, resampling: Resampling) -> Tensor {
        let unchanged = resampling.from == resampling.to && !resampling.mirrored;
        if unchanged { x } else { self.op(Op::Resize(resampling), &[x]) }
    }

    /// The weighted mean cross-entropy between resized `logits` and `target`.
    pub fn cross_entropy(&mut self, logits: Tensor, resampling: Resampling, target: Tensor, weights: Tensor) -> Tensor {
        let [sum, weight, _] = self.apply(Op::CrossEntropy(resampling), &[logits, target, weights]);
        self.div(sum, weight)
    }
}
