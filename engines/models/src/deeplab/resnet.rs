//! A ResNet of bottlenecks (He et al., 2016), whose last stages dilate rather than stride, and its adapters.

use acclimate_graph::{Op, Window};

use super::{
    Shape,
    unit::{Form, Unit, Units},
};
use crate::{
    Extras, Group, Map, Site,
    layers::{Pass, ZERO},
    parameters::{ParameterId, Start, Values},
};

/// The stride of the stem's output.
pub const STEM_STRIDE: usize = 4;
/// How much wider a block is than its middle.
const EXPANSION: usize = 4;
/// The least that a GPU's tensor cores take.
const ADAPTER_RANK: usize = 8;
/// Of a residual branch that starts at random. At 1, every block would double the variance.
const FIRST_BRANCH_GAIN: f32 = 0.25;

pub struct ResNet {
    stem: Vec<Unit>,
    blocks: Vec<Bottleneck>,
}

struct Bottleneck {
    shortcut: Option<Unit>,
    branch: [Unit; 3],
    /// `x + x·down·up`, before the last convolution. It is linear, so that an export can fold it into that.
    adapter: Option<[ParameterId; 2]>,
}

impl ResNet {
    pub fn declare(units: &mut Units<'_>, shape: &Shape, extras: Extras) -> Self {
        let (width, half) = (shape.embedding_size, shape.embedding_size / 2);
        let mut stem =
            |names: [&str; 2], form, site| units.declare(names.map(|name| format!("backbone.{name}")), form, site);
        let stem = match shape.deep_stem {
            false => {
                vec![stem(["conv1", "bn1"], Form { stride: 2, ..Form::new(3, width, 7) }, Some(Site::Embedding(0)))]
            }
            true => vec![
                stem(["stem.0", "stem.1"], Form { stride: 2, ..Form::new(3, half, 3) }, Some(Site::Embedding(0))),
                stem(["stem.3", "stem.4"], Form::new(half, half, 3), None),
                stem(["stem.6", "stem.7"], Form::new(half, width, 3), None),
            ],
        };
        let places = shape.depths.iter().enumerate().flat_map(|(stage, &depth)| (0..depth).map(move |at| (stage, at)));
        Self { stem, blocks: places.map(|place| Bottleneck::declare(units, shape, place, extras)).collect() }
    }

    pub fn stem(&self, p: &mut Pass<'_>, image: Map) -> Map {
        let map = self.stem.iter().fold(image, |map, unit| unit.activated(p, map));
        let window = Window::new(map.size, 3, 2, 1);
        Map { tensor: p.g.op(Op::MaxPool(window), &[map.tensor]), size: window.output() }
    }

    pub fn stages(&self, p: &mut Pass<'_>, map: Map) -> Map {
        self.blocks.iter().fold(map, |map, block| block.forward(p, map))
    }
}

impl Bottleneck {
    fn declare(units: &mut Units<'_>, shape: &Shape, (stage, index): (usize, usize), extras: Extras) -> Self {
        let (name, wide) = (format!("backbone.layer{}.{index}", stage + 1), shape.hidden_sizes[stage]);
        let ((stride, dilation), narrow) = (shape.stride_and_dilation(stage, index), wide / EXPANSION);
        let earlier = stage.checked_sub(1);
        let inputs = if index > 0 { wide } else { earlier.map_or(shape.embedding_size, |at| shape.hidden_sizes[at]) };
        let mut unit =
            |names: [&str; 2], form, site| units.declare(names.map(|part| format!("{name}.{part}")), form, site);
        let heavy = |inputs, outputs, kernel| Form { group: Group::Heavy, ..Form::new(inputs, outputs, kernel) };

        // A stage's output follows no norm, but all of it passes through the next stage's first two.
        let shortcut = (index == 0).then(|| {
            let form = Form { stride, ..Form::new(inputs, wide, 1) };
            unit(["downsample.0", "downsample.1"], form, earlier.map(Site::Output))
        });
        let branch = [
            unit(
                ["conv1", "bn1"],
                heavy(inputs, narrow, 1),
                (index == 0 && stage > 0).then_some(Site::Embedding(stage)),
            ),
            unit(["conv2", "bn2"], Form { stride, dilation, ..heavy(narrow, narrow, 3) }, None),
            unit(["conv3", "bn3"], Form { first_gain: FIRST_BRANCH_GAIN, ..heavy(narrow, wide, 1) }, None),
        ];
        let adapter = extras.adapters.then(|| {
            let mut scope = units.root.child(&format!("{name}.adapter")).extra(None);
            let down =
                scope.parameter("down.weight", &[ADAPTER_RANK, narrow], Start::Within((narrow as f32).sqrt().recip()));
            [down, scope.parameter("up.weight", &[narrow, ADAPTER_RANK], ZERO)]
        });
        Self { shortcut, branch, adapter }
    }

    fn forward(&self, p: &mut Pass<'_>, map: Map) -> Map {
        let kept = self.shortcut.as_ref().map_or(map, |unit| unit.forward(p, &[map.tensor], map.size));
        let Map { tensor: mut x, size } = self.branch[..2].iter().fold(map, |map, unit| unit.activated(p, map));
        if let Some([down, up]) = self.adapter.map(|ids| ids.map(|id| p.get(id))) {
            let few = p.g.matmul(x, down);
            let change = p.g.matmul(few, up);
            x = p.g.add(change, x);
        }
        let wide = self.branch[2].forward(p, &[x], size);
        let sum = p.g.add(wide.tensor, kept.tensor);
        Map { tensor: p.g.relu(sum), size }
    }
}

/// Takes each adapter out of `values`, and makes the convolution after it `W + W·up·down`.
pub fn fold_adapters(values: &mut Values) {
    let blocks = values.keys().filter_map(|name| name.strip_suffix(".adapter.up.weight"));
    for block in blocks.map(String::from).collect::<Vec<_>>() {
        let [down, up] = ["down", "up"].map(|part| values.remove(&format!("{block}.adapter.{part}.weight")));
        let (down, up) = down.zip(up).expect("an adapter has both halves");
        let narrow = down.len() / ADAPTER_RANK;
        for row in values.get_mut(&format!("{block}.conv3.weight")).expect("a block has it").chunks_mut(narrow) {
            let through =
                |rank: usize| row.iter().zip(up[rank..].iter().step_by(ADAPTER_RANK)).map(|(w, up)| w * up).sum();
            let shares: [f32; ADAPTER_RANK] = std::array::from_fn(through);
            // Adding a zero would turn -0 into +0, and so change the fingerprint of a model that has learnt nothing.
            for (share, down) in shares.into_iter().zip(down.chunks(narrow)).filter(|(share, _)| *share != 0.0) {
                row.iter_mut().zip(down).for_each(|(weight, down)| *weight += share * down);
            }
        }
    }
}
