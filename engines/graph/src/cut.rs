//! Cuts a plan in two: the network, which an inference library can run, and what an engine does with its results.

use crate::{Binary, Dtype, Graph, Node, Op, Place, Plan, Slot, Stage, Tensor};

/// Where the front leaves its results for the back.
pub const HANDOVER: Slot = Slot::new("handover");
/// Of each result, in floats. TensorRT binds no finer.
const ALIGNMENT: usize = 64;

/// Running the front and then the back does what the whole plan does.
pub struct Cut {
    /// Layers alone. It writes nothing but the [`HANDOVER`], so it can be run to no effect.
    pub front: Plan,
    pub back: Plan,
    pub handover_bytes: usize,
}

impl Op {
    /// Whether it is part of a network's forward pass, rather than of labelling, a loss or learning.
    fn is_layer(&self) -> bool {
        use Op::*;
        match self {
            Binary(function) => matches!(function, self::Binary::Add | self::Binary::Mul),
            Depthwise { flipped, .. } => !flipped,
            Fill { .. } | Copy | Normalise { .. } | Unary(_) | ColumnSums | RowSums | Rows { .. } | MatMul(_) => true,
            LayerNorm { .. } | Patches(_) | MaxPool(_) | Attention { .. } | Resize(_) | Follow { .. } => true,
            _ => false,
        }
    }
}

impl Plan {
    /// The front is every layer of the trunk that follows from layers alone.
    pub fn cut(&self) -> Cut {
        let values = self.values();
        let (mut late, mut crosses) = (vec![false; values.len()], vec![false; values.len()]);
        let (ahead, behind): (Vec<&Node>, Vec<&Node>) = self.nodes().iter().partition(|node| {
            let is_early = node.op.is_layer()
                && node.stage == Stage::TRUNK
                && values[node.outputs[0].0].shape.dtype == Dtype::F32
                && node.reads().all(|x| !late[x.0]);
            node.outputs.iter().for_each(|y| late[y.0] = !is_early);
            node.reads().for_each(|x| crosses[x.0] |= !is_early);
            is_early
        });

        let ([mut front, mut back], mut floats) = ([(); 2].map(|()| Half::of(self)), 0);
        for node in ahead {
            let (y, made) = (node.outputs[0], front.repeat_without_effect(node));
            if crosses[y.0] || values[y.0].place.is_some() {
                front.g.store(made, HANDOVER.at(floats));
                let taken = back.g.load(HANDOVER.at(floats), values[y.0].shape);
                back.keep(y, taken, values[y.0].place);
                floats += values[y.0].shape.elements().next_multiple_of(ALIGNMENT);
            }
        }
        for stage in self.stages() {
            if stage != Stage::TRUNK {
                back.g.branch();
            }
            for node in behind.iter().filter(|node| node.stage == stage) {
                let made = back.repeat(node);
                node.outputs.iter().zip(made).for_each(|(&y, made)| back.keep(y, made, values[y.0].place));
            }
        }
        Cut { front: front.g.plan(), back: back.g.plan(), handover_bytes: floats * size_of::<f32>() }
    }
}

/// A graph that repeats a part of a plan.
struct Half<'a> {
    plan: &'a Plan,
    g: Graph,
    /// For each of the plan's values.
    own: Vec<Option<Tensor>>,
}

impl<'a> Half<'a> {
    fn of(plan: &'a Plan) -> Self {
        Self { plan, g: Graph::default(), own: vec![None; plan.values().len()] }
    }

    /// What has not been made here is loaded.
    fn get(&mut self, x: Tensor) -> Tensor {
        let value = self.plan.values()[x.0];
        self.own[x.0].unwrap_or_else(|| self.g.load(value.place.expect("it is made before it is read"), value.shape))
    }

    fn keep(&mut self, y: Tensor, made: Tensor, place: Option<Place>) {
        self.own[y.0] = Some(made);
        self.g.values[made.0].gradient = self.plan.values()[y.0].gradient;
        place.into_iter().for_each(|place| self.g.store(made, place));
    }

    fn repeat(&mut self, node: &Node) -> Vec<Tensor> {
        let inputs: Vec<Tensor> = node.inputs.iter().map(|&x| self.get(x)).collect();
        let mut outputs = self.g.push(node.op.clone(), &inputs).to_vec();
        if let Some(addend) = node.addend.map(|addend| self.get(addend)) {
            outputs[0] = self.g.add(outputs[0], addend);
        }
        outputs
    }

    /// A running average is worked out from where it is stored, and left for the back to put there.
    fn repeat_without_effect(&mut self, node: &Node) -> Tensor {
        let y = node.outputs[0];
        let made = match node.op {
            Op::Follow { rate } => {
                let (average, goal) = (self.get(y), self.get(node.inputs[0]));
                let gap = self.g.sub(goal, average);
                let step = self.g.affine(gap, rate, 0.0);
                self.g.add(average, step)
            }
            _ => self.repeat(node)[0],
        };
        self.keep(y, made, None);
        made
    }
}
