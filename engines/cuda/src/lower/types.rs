//! Mixed precision: the types in which each value goes to memory, if it does.
//!
//! Half precision is for the large maps that feed products. What is stored, vectors, and whatever reaches a norm, a
//! label or a loss through additions alone stay f32: so does the residual stream, forward and backward.
//!
//! bf16 has the range of f32, so gradients need no loss scaling. f16 has not, so beside it gradients stay f32.

use acclimate_graph::{Binary, Dtype, Node, Op, Plan, Tensor};

use super::product::suits_library;
use crate::step::Type;

/// How a value is read.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Exactly(Type),
    Either,
}

#[derive(Clone, Copy, Default)]
struct Readers {
    full: bool,
    half: bool,
    either: bool,
}

pub struct Types {
    /// For each value, the type of the products that make it.
    working: Vec<Type>,
    forms: Vec<Vec<Type>>,
}

impl Types {
    pub fn choose(plan: &Plan, groups: &[Vec<&Node>], half: Type) -> Self {
        let values = plan.values();
        let working: Vec<Type> =
            values.iter().map(|value| if value.gradient && half == Type::F16 { Type::F32 } else { half }).collect();
        let small = |x: Tensor| working[x.0] == Type::F32 || values[x.0].shape.rows.min(values[x.0].shape.cols) == 1;
        let mut precise: Vec<bool> = values.iter().map(|value| value.place.is_some()).collect();
        let (mut readers, mut forms) = (vec![Readers::default(); values.len()], vec![Vec::new(); values.len()]);

        for (group, node) in groups.iter().rev().flat_map(|group| group.iter().rev().map(move |node| (group, node))) {
            for &y in &node.outputs {
                let (value, read) = (values[y.0], readers[y.0]);
                let full = value.place.is_some() || read.full || (read.either && small(y));
                forms[y.0] = match value.shape.dtype {
                    Dtype::U8 => vec![Type::U8],
                    Dtype::F32 => {
                        let narrow = read.half || (read.either && !full);
                        [(full, Type::F32), (narrow, half)]
                            .into_iter()
                            .filter_map(|(is, ty)| is.then_some(ty))
                            .collect()
                    }
                };
            }
            let y = node.outputs[0];
            let (full, factor) = (Need::Exactly(Type::F32), Need::Exactly(working[y.0]));
            let summand = if precise[y.0] { full } else { Need::Either };
            let by_library = matches!(node.op, Op::MatMul(_)) && suits_library(plan, node);
            for (position, x) in node.reads().enumerate() {
                let need = match (&node.op, position) {
                    (Op::MatMul(_), 0 | 1) if by_library => factor,
                    (Op::MatMul(_), _) if by_library && position == node.inputs.len() => Need::Exactly(forms[y.0][0]),
                    _ if position == node.inputs.len() => summand,
                    (Op::Attention { .. } | Op::AttentionGrad { .. }, _) => factor,
                    (Op::Binary(Binary::Add) | Op::Copy | Op::Rows { .. }, _) => summand,
                    (Op::Depthwise { .. }, 1..) | (Op::MaxPool(_) | Op::MaxPoolGrad(_), 0) => full,
                    (Op::LayerNorm { .. } | Op::LayerNormGrad { .. } | Op::Adam(_) | Op::Follow { .. }, _) => full,
                    (Op::Argmax(_) | Op::Confidence(_) | Op::Thresholds(_) | Op::Blend { .. }, _) => full,
                    (Op::CrossEntropy(_) | Op::Entropy(_) | Op::SquaresL1 { .. } | Op::Restore { .. }, _) => full,
                    _ => Need::Either,
                };
                precise[x.0] |= need == full;
                if !group.iter().any(|member| member.outputs.contains(&x)) {
                    *match need {
                        Need::Exactly(Type::F32) => &mut readers[x.0].full,
                        Need::Exactly(_) => &mut readers[x.0].half,
                        Need::Either => &mut readers[x.0].either,
                    } = true;
                }
            }
        }
        Self { working, forms }
    }

    /// The type of the factors of the product or attention that makes `y`.
    pub fn working(&self, y: Tensor) -> Type {
        self.working[y.0]
    }

    /// The types in which a computed value is wanted, the widest first. None if it never leaves its kernel.
    pub fn forms(&self, y: Tensor) -> &[Type] {
        &self.forms[y.0]
    }
}
