//! Turns a graph into a plan: drops what nothing stored needs, fuses additions, and checks what is stored where.

use std::{collections::HashMap, ops::Range};

use crate::{Binary, Graph, Node, Op, Slot, Stage, Transposed, Value};

/// What an engine compiles. No value that it writes overlaps another that the same run touches.
#[derive(Clone, Debug)]
pub struct Plan {
    values: Vec<Value>,
    nodes: Vec<Node>,
    slots: Vec<SlotUse>,
    stages: usize,
}

/// What a plan needs of the buffer bound to a slot.
#[derive(Clone, Copy, Debug)]
pub struct SlotUse {
    pub slot: Slot,
    pub bytes: usize,
    pub written: bool,
}

impl Plan {
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// Every node after those that it reads, stage by stage.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn slots(&self) -> &[SlotUse] {
        &self.slots
    }

    pub fn stages(&self) -> impl Iterator<Item = Stage> + use<> {
        (0..self.stages).map(Stage)
    }
}

impl Graph {
    /// Reads from `to` all that was read from `from`, and changes no arithmetic.
    pub fn rebind(&mut self, from: Slot, to: Slot) {
        let places = self.values.iter_mut().filter_map(|value| value.place.as_mut());
        places.filter(|place| place.slot == from).for_each(|place| place.slot = to);
    }

    pub fn plan(self) -> Plan {
        let nodes = fuse_additions(&self.values, prune(&self.values, self.nodes));
        let slots = slot_uses(&self.values, &nodes);
        Plan { values: self.values, nodes, slots, stages: self.branches + 1 }
    }
}

fn prune(values: &[Value], mut nodes: Vec<Node>) -> Vec<Node> {
    let mut needed: Vec<bool> = values.iter().map(|value| value.place.is_some()).collect();
    nodes.reverse();
    nodes.retain(|node| {
        let stored = node.outputs.iter().all(|y| values[y.0].place.is_some());
        assert!(stored || !node.op.updates_in_place(), "{:?} needs its outputs stored", node.op);
        let keep = node.outputs.iter().any(|y| needed[y.0]);
        node.reads().for_each(|x| needed[x.0] |= keep);
        keep
    });
    nodes.reverse();
    nodes
}

/// Has a product or a resize add a residual, or another gradient, while its result is still in registers.
fn fuse_additions(values: &[Value], nodes: Vec<Node>) -> Vec<Node> {
    let (mut readers, mut producer) = (vec![0; values.len()], vec![None; values.len()]);
    nodes.iter().flat_map(Node::reads).for_each(|x| readers[x.0] += 1);
    let mut fused: Vec<Option<Node>> = Vec::with_capacity(nodes.len());
    for mut node in nodes {
        if let (Op::Binary(Binary::Add), &[a, b]) = (&node.op, &node.inputs[..])
            && values[a.0].shape == values[b.0].shape
        {
            let host = [(a, b), (b, a)].into_iter().find_map(|(x, addend)| {
                let private = readers[x.0] == 1 && values[x.0].place.is_none();
                let host = fused.get_mut::<usize>(producer[x.0]?)?.take_if(|host| {
                    let can_add =
                        matches!(host.op, Op::MatMul(Transposed::Neither | Transposed::Right) | Op::Resize(_));
                    private && can_add && host.addend.is_none() && host.stage == node.stage
                })?;
                Some(Node { addend: Some(addend), outputs: node.outputs.clone(), ..host })
            });
            node = host.unwrap_or(node);
        }
        node.outputs.iter().for_each(|y| producer[y.0] = Some(fused.len()));
        fused.push(Some(node));
    }
    fused.into_iter().flatten().collect()
}

/// The bytes of a slot that a value takes, and the stage that writes them, if any does.
type Touch = (Range<usize>, Option<Stage>);

fn slot_uses(values: &[Value], nodes: &[Node]) -> Vec<SlotUse> {
    let mut touched: HashMap<Slot, HashMap<usize, Touch>> = HashMap::new();
    for node in nodes {
        let writes = node.outputs.iter().map(|&y| (y, Some(node.stage)));
        for (x, writer) in node.reads().map(|x| (x, None)).chain(writes) {
            if let Some((slot, span)) = values[x.0].span() {
                // A stored value is written before it is read, so the first sight of it tells which it is.
                touched.entry(slot).or_default().entry(x.0).or_insert((span, writer));
            }
        }
    }
    let uses = touched.into_iter().map(|(slot, spans)| {
        for (x, (span, writer)) in &spans {
            let Some(writer) = *writer else { continue };
            let rival = |other: Stage| other != writer && other != Stage::TRUNK && writer != Stage::TRUNK;
            let clash = spans.iter().any(|(y, (other, by))| {
                x != y && span.start < other.end && other.start < span.end && !by.is_some_and(rival)
            });
            assert!(!clash, "bytes {span:?} of slot {} are written and used for something else", slot.name);
        }
        let bytes = spans.values().map(|(span, _)| span.end).max().unwrap_or(0);
        SlotUse { slot, bytes, written: spans.values().any(|(_, writer)| writer.is_some()) }
    });
    let mut uses: Vec<SlotUse> = uses.collect();
    uses.sort_by_key(|used| used.slot.name);
    uses
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Shape, Tensor};

    const IN: Slot = Slot::new("in");
    const OUT: Slot = Slot::new("out");

    fn square_of_input() -> (Graph, Tensor, Tensor) {
        let mut g = Graph::default();
        let x = g.load(IN.at(0), Shape::new(4, 4));
        let square = g.matmul(x, x);
        (g, x, square)
    }

    #[test]
    fn a_residual_is_fused_and_unused_work_is_dropped() {
        let (mut g, x, square) = square_of_input();
        g.gelu(square);
        let sum = g.add(x, square);
        g.store(sum, OUT.at(0));
        let plan = g.plan();
        assert_eq!(plan.nodes().len(), 1);
        assert_eq!((plan.nodes()[0].addend, &plan.nodes()[0].outputs[..]), (Some(x), &[sum][..]));
    }

    #[test]
    fn a_product_that_is_read_twice_is_computed_once_and_not_fused() {
        let (mut g, x, square) = square_of_input();
        let again = g.matmul(x, x);
        let (sum, active) = (g.add(x, square), g.relu(again));
        g.store(sum, OUT.at(0));
        g.store(active, OUT.at(16));
        let plan = g.plan();
        assert_eq!(plan.nodes().len(), 3);
        assert!(plan.nodes().iter().all(|node| node.addend.is_none()));
    }

    #[test]
    fn branches_do_not_share_work_and_may_store_to_one_place() {
        let (mut g, _, square) = square_of_input();
        for _ in 0..2 {
            g.branch();
            let active = g.relu(square);
            g.store(active, OUT.at(0));
        }
        let stages: Vec<usize> = g.plan().nodes().iter().map(|node| node.stage.0).collect();
        assert_eq!(stages, [0, 1, 2]);
    }

    #[test]
    #[should_panic(expected = "another branch")]
    fn reading_from_another_branch_is_refused() {
        let (mut g, x, _) = square_of_input();
        g.branch();
        let active = g.relu(x);
        g.branch();
        g.gelu(active);
    }

    #[test]
    #[should_panic(expected = "written and used for something else")]
    fn storing_over_an_input_is_refused() {
        let (mut g, _, square) = square_of_input();
        g.store(square, IN.at(15));
        g.plan();
    }
}
