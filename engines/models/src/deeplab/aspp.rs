//! DeepLabV3's head: atrous spatial pyramid pooling, as torchvision has it and as mmsegmentation does.

use acclimate_graph::{Op, Resampling, Size, Tensor};
use serde::{Deserialize, Serialize};

use super::{
    Shape,
    unit::{Form, Unit, Units},
};
use crate::{
    Map, Site,
    layers::{Layer, Pass},
};

/// Whose head it is. That also settles its tensors' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Head {
    /// The pooled branch comes last. A 1×1 convolution joins the branches, and a 3×3 one follows.
    Torchvision,
    /// The pooled branch comes first, and one 3×3 convolution joins the branches.
    Mmsegmentation,
}

impl Head {
    /// What the names of its tensors start with, and those of its last layer.
    pub fn prefixes(self) -> [&'static str; 2] {
        match self {
            Self::Torchvision => ["classifier.", "classifier.4."],
            Self::Mmsegmentation => ["decode_head.", "decode_head.conv_seg."],
        }
    }

    /// The names of the convolution and the norm of a branch that is not the pooled one.
    pub fn branch(self, index: usize) -> [String; 2] {
        match self {
            Self::Torchvision => ["0", "1"].map(|part| format!("classifier.0.convs.{index}.{part}")),
            Self::Mmsegmentation => ["conv", "bn"].map(|part| format!("decode_head.aspp_modules.{index}.{part}")),
        }
    }
}

pub struct Aspp {
    head: Head,
    branches: Vec<Unit>,
    pooled: Unit,
    join: Unit,
    refine: Option<Unit>,
    classifier: Layer,
}

impl Aspp {
    pub fn declare(units: &mut Units<'_>, shape: &Shape, classes: usize) -> Self {
        let (head, inputs, width, rates) = (shape.head, shape.features(), shape.decoder_hidden_size, shape.rates());
        let (plain, parts) = (Form::new(inputs, width, 1), rates.len() + 2);
        let atrous = rates.iter().map(|&dilation| Form { dilation, ..Form::new(inputs, width, 3) });
        let forms = [plain].into_iter().chain(atrous).enumerate();
        let branches = forms.map(|(index, form)| units.declare(head.branch(index), form, None)).collect();

        let joining = |kernel| Form { parts, ..Form::new(parts * width, width, kernel) };
        let mut unit = |module: &str, names: [&str; 2], form, site| {
            units.declare(names.map(|part| format!("{module}.{part}")), form, site)
        };
        let (pooled, join, refine) = match head {
            Head::Torchvision => (
                unit(&format!("classifier.0.convs.{}", parts - 1), ["1", "2"], plain, None),
                unit("classifier.0.project", ["0", "1"], joining(1), None),
                Some(unit("classifier", ["1", "2"], Form::new(width, width, 3), Some(Site::Head))),
            ),
            Head::Mmsegmentation => (
                unit("decode_head.image_pool.1", ["conv", "bn"], plain, None),
                unit("decode_head.bottleneck", ["conv", "bn"], joining(3), Some(Site::Head)),
                None,
            ),
        };
        let classifier = units.root.dense(head.prefixes()[1].trim_end_matches('.'), &[classes, width, 1, 1]);
        Self { head, branches, pooled, join, refine, classifier }
    }

    pub fn forward(&self, p: &mut Pass<'_>, features: Map) -> Map {
        let (size, point) = (features.size, Size::new(1, 1));
        let mut parts: Vec<Tensor> = self.branches.iter().map(|unit| unit.activated(p, features).tensor).collect();
        let shares = p.g.op(Op::Fill { value: 1.0 / size.area() as f32, cols: size.area() }, &[]);
        let mean = Map { tensor: p.g.matmul(shares, features.tensor), size: point };
        let pooled = self.pooled.activated(p, mean).tensor;
        let spread = p.g.resize(pooled, Resampling::new(point, size));
        parts.insert(if self.head == Head::Torchvision { parts.len() } else { 0 }, spread);

        let joined = self.join.forward(p, &parts, size).tensor;
        let active = Map { tensor: p.g.relu(joined), size };
        let refined = self.refine.as_ref().map_or(active, |unit| unit.activated(p, active));
        Map { tensor: self.classifier.linear(p, refined.tensor), size }
    }
}
