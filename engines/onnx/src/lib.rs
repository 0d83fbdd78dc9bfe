//! Writes the front of a [cut](acclimate_graph::Plan::cut) plan as ONNX, for TensorRT and for other runtimes.
//!
//! Each slot that is read is one flat input, and each stored value one output. Weights that never change are constants.

mod layers;
mod layout;
mod proto;
mod values;
mod writer;

use std::ops::Range;

use acclimate_graph::{EngineError, Place, Plan, Size, Slot};
use prost::Message;

use crate::{layout::Layout, proto::Element};

/// The first with a layer norm of its own, which runtimes keep in f32. TensorRT 8.6 and later read it.
const OPSET: i64 = 17;
const IR_VERSION: i64 = 8;

/// What is known of the weights before any run.
#[derive(Clone, Copy, Default)]
pub struct Weights<'a> {
    pub slots: &'a [Slot],
    /// What each of those slots holds, but for the parts that change.
    pub values: &'a [f32],
    /// These parts of a slot that is not steady are read from its input.
    pub changing: &'a [Range<usize>],
}

impl Weights<'_> {
    fn constant(&self, slot: Slot, at: Range<usize>) -> Option<&[f32]> {
        let changes = !slot.steady && self.changing.iter().any(|part| part.start < at.end && at.start < part.end);
        (self.slots.contains(&slot) && !changes).then(|| &self.values[at])
    }
}

#[derive(Clone, Copy, Default)]
pub struct Export<'a> {
    pub weights: Weights<'a>,
    /// Whether products are in f16. Inputs, outputs, norms, statistics and the residual stream are always f32.
    pub half: bool,
    /// Whether a layer norm is written as its arithmetic, rather than as one operator.
    pub spells_norms: bool,
    /// Slots that hold one map of this size, which is then given or taken as NCHW, under the slot's name.
    pub images: &'a [(Slot, Size)],
    /// Slots that hold one row, which is then given as a batch of one, under the slot's name.
    pub rows: &'a [Slot],
    pub metadata: &'a [(&'a str, String)],
}

impl Export<'_> {
    fn image_in(&self, slot: Slot) -> Option<Size> {
        self.images.iter().find(|image| image.0 == slot).map(|image| image.1)
    }
}

pub struct Onnx {
    pub bytes: Vec<u8>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// An input or an output, and where it starts in the plan's buffers.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    pub place: Place,
}

/// The same plan and weights give the same bytes.
pub fn export(plan: &Plan, export: &Export<'_>) -> Result<Onnx, EngineError> {
    let (mut values, mut outputs) = (layers::translate(plan, export)?, Vec::new());
    for &y in plan.nodes().iter().flat_map(|node| &node.outputs) {
        let (Some(place), shape) = (plan.values()[y.0].place, values.shape(y)) else { continue };
        let (name, layout) = match export.image_in(place.slot) {
            Some(size) => (place.slot.name.into(), Layout::planes(size, shape.cols)),
            None if export.rows.contains(&place.slot) => (place.slot.name.into(), Layout::matrix(shape, false)),
            None => (format!("{}_{}", place.slot.name, place.offset), Layout::rows(shape, false)),
        };
        let result = values.get(y, Element::F32, &layout);
        values.w.output(&result, &name, &layout.final_dims());
        outputs.push(Port { name, place });
    }
    let entry = |(key, value): &(&str, String)| proto::Entry { key: (*key).into(), value: value.clone() };
    let model = proto::Model {
        ir_version: IR_VERSION,
        producer_name: "acclimate".into(),
        graph: proto::Graph { name: "forward".into(), ..values.w.graph },
        opset_import: proto::OperatorSet { domain: String::new(), version: OPSET },
        metadata_props: export.metadata.iter().map(entry).collect(),
    };
    if i32::try_from(model.encoded_len()).is_err() {
        return Err(EngineError::Failed("the model is too large for one ONNX file, which holds 2 GiB".into()));
    }
    Ok(Onnx { bytes: model.encode_to_vec(), inputs: values.inputs, outputs })
}
