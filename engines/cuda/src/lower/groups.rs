//! Fusion: which operations share a kernel.
//!
//! A pointwise operation finds each element of its result on its own. It joins the group that makes one of its
//! inputs, and takes that input from registers. A group runs where its last member stood in the plan.

use std::collections::HashMap;

use acclimate_graph::{Node, Op, Plan, Tensor};

use super::product::suits_library;

fn is_pointwise(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Fill { .. } | Copy | Normalise { .. } | Unary(_) | Binary(_) | Adam(_) | Follow { .. } | Restore { .. }
    ) || matches!(op, Patches(_) | PatchesGrad(_) | Resize(_) | ResizeGrad(_) | Rows { .. })
        || matches!(op, MaxPool(_) | MaxPoolGrad(_))
}

/// The outputs of `node` that a later link of its kernel could take from registers.
fn in_registers<'a>(plan: &Plan, node: &'a Node) -> &'a [Tensor] {
    match node.op {
        Op::LayerNorm { .. } | Op::LayerNormGrad { .. } | Op::Depthwise { .. } => &node.outputs[..1],
        Op::MatMul(_) if !suits_library(plan, node) => &node.outputs,
        ref op if is_pointwise(op) => &node.outputs,
        _ => &[],
    }
}

/// Whether `node` needs of `x` only the element that it is finding.
fn reads_in_place(plan: &Plan, node: &Node, x: Tensor) -> bool {
    let extent = |x: Tensor| (plan.values()[x.0].shape.rows, plan.values()[x.0].shape.cols);
    let gathered = match node.op {
        Op::Patches(_) | Op::PatchesGrad(_) | Op::Resize(_) | Op::ResizeGrad(_) => Some(node.inputs[0]),
        Op::Rows { .. } => Some(node.inputs[0]),
        Op::MaxPool(_) | Op::MaxPoolGrad(_) => return false,
        Op::Adam(_) | Op::Restore { .. } => Some(node.inputs[1]),
        _ => None,
    };
    is_pointwise(&node.op) && gathered != Some(x) && extent(x) == extent(node.outputs[0])
}

/// Every node, in groups that can run in this order.
pub fn group(plan: &Plan) -> Vec<Vec<&Node>> {
    // A group moves to the end when it grows, and leaves an empty one behind.
    let mut groups: Vec<Vec<&Node>> = Vec::new();
    // The values that no other group has read yet, and their groups.
    let mut open: HashMap<Tensor, usize> = HashMap::new();
    for node in plan.nodes() {
        let can_join = |&index: &usize| {
            let offers = |x: Tensor| groups[index].iter().any(|member| in_registers(plan, member).contains(&x));
            let mut shared = node.reads().filter(|x| open.get(x) == Some(&index));
            groups[index][0].stage == node.stage && shared.all(|x| offers(x) && reads_in_place(plan, node, x))
        };
        let sources: Vec<usize> = node.reads().filter_map(|x| open.get(&x).copied()).collect();
        let host = sources.iter().copied().filter(can_join).max();
        for output in sources.iter().flat_map(|&index| &groups[index]).flat_map(|member| &member.outputs) {
            open.remove(output);
        }
        let mut members = host.map(|index| std::mem::take(&mut groups[index])).unwrap_or_default();
        members.push(node);
        open.extend(members.iter().flat_map(|member| &member.outputs).map(|&y| (y, groups.len())));
        groups.push(members);
    }
    groups.retain(|members| !members.is_empty());
    groups
}
