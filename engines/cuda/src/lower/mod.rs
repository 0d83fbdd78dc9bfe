//! Turns a plan into steps: groups its operations, picks the type of each value, and chooses kernels.

mod attention;
mod chain;
mod depthwise;
mod groups;
mod labels;
mod loss;
mod norm;
mod pointwise;
mod product;
mod sums;
mod types;
mod values;

use acclimate_graph::{EngineError, Node, Op, Plan, Shape, Stage, Tensor};
use types::Types;
use values::Known;

use crate::{
    nvidia::Problem,
    step::{Arg, Kernel, Launch, Step, Type, Work},
};

/// As in the kernels.
const THREADS: usize = 256;
const WARP: usize = 32;
const TILE_THREADS: usize = 128;
const TILE_ROWS: usize = 64;

/// The kernels index with 32 bits, and a grid may run a little past the end.
const MOST_ELEMENTS: usize = 2_000_000_000;

/// What lowering needs to know of a device.
pub struct Target<'a> {
    /// The type of activations and of products' factors.
    pub working: Type,
    pub multiprocessors: usize,
    /// The workspace of a product that cuBLASLt takes.
    pub library: &'a dyn Fn(&Problem) -> Result<Option<usize>, EngineError>,
}

pub struct Lowered {
    pub stages: Vec<Vec<Step>>,
    /// The bytes of each temporary.
    pub temporaries: Vec<usize>,
}

pub fn lower(plan: &Plan, target: &Target<'_>) -> Result<Lowered, EngineError> {
    if let Some(value) = plan.values().iter().find(|value| value.shape.elements() > MOST_ELEMENTS) {
        let Shape { rows, cols, .. } = value.shape;
        return Err(EngineError::Failed(format!(
            "a {rows}×{cols} matrix is past the CUDA engine's limit of {MOST_ELEMENTS} numbers; choose a smaller --size"
        )));
    }
    let groups = groups::group(plan);
    let mut lowering = Lowering {
        plan,
        target,
        types: Types::choose(plan, &groups, target.working),
        mirrors: values::mirrors(plan),
        known: Known::default(),
        steps: Vec::new(),
        temporaries: Vec::new(),
    };
    let (mut stages, mut after_trunk) = (Vec::new(), Known::default());
    for stage in plan.stages() {
        lowering.known = after_trunk.clone();
        groups.iter().filter(|group| group[0].stage == stage).try_for_each(|group| lowering.group(group))?;
        stages.push(std::mem::take(&mut lowering.steps));
        if stage == Stage::TRUNK {
            after_trunk = lowering.known.clone();
        }
    }
    Ok(Lowered { stages, temporaries: lowering.temporaries })
}

struct Lowering<'a> {
    plan: &'a Plan,
    target: &'a Target<'a>,
    types: Types,
    mirrors: Vec<crate::step::View>,
    known: Known,
    steps: Vec<Step>,
    temporaries: Vec<usize>,
}

impl Lowering<'_> {
    fn group(&mut self, group: &[&Node]) -> Result<(), EngineError> {
        let (node, links) = (group[0], &group[1..]);
        match node.op {
            Op::MatMul(transposed) => self.product(node, transposed, links)?,
            Op::Attention { heads } => self.attention(node, heads)?,
            Op::AttentionGrad { heads } => self.attention_grad(node, heads)?,
            Op::LayerNorm { epsilon } => self.layer_norm(node, epsilon, links),
            Op::LayerNormGrad { epsilon } => self.layer_norm_grad(node, epsilon, links),
            Op::Depthwise { size, flipped } => self.depthwise(node, size, flipped, links),
            Op::DepthwiseWeightGrad { size } => self.depthwise_weight_grad(node, size),
            Op::ColumnSums => self.column_sums(node),
            Op::RowSums | Op::RowMaxima => self.along_rows(node),
            Op::Argmax(resampling) | Op::Confidence(resampling) => self.best_class(node, resampling),
            Op::Thresholds(rule) => self.thresholds(node, rule),
            Op::Blend { ref views, presence, .. } => self.blend(node, views, presence),
            Op::CrossEntropy(resampling) => self.cross_entropy(node, resampling),
            Op::Entropy(resampling) => self.entropy(node, resampling),
            Op::SquaresL1 { image, side } => self.squares_l1(node, image, side),
            _ => self.pointwise(group),
        }
        Ok(())
    }

    fn shape(&self, x: Tensor) -> Shape {
        self.plan.values()[x.0].shape
    }

    /// Into how many runs to cut work that `blocks` blocks would otherwise do, so as to fill the device.
    fn runs_to_fill(&self, blocks: usize) -> usize {
        (2 * self.target.multiprocessors).div_ceil(blocks)
    }

    fn launch(&mut self, kernel: Kernel, grid: [usize; 3], threads: usize, args: Vec<Arg>) -> &mut Step {
        let label = format!("{}{} on {grid:?}", kernel.name, chain::summary(&kernel.chain));
        self.steps.push(Step { work: Work::Launch(Launch { kernel, grid, threads, args }), label, products: 0 });
        self.steps.last_mut().expect("just pushed")
    }

    /// Launches a kernel on at least `threads` threads, in blocks of the usual size.
    fn spread(&mut self, kernel: Kernel, threads: usize, args: Vec<Arg>) {
        self.launch(kernel, [threads.div_ceil(THREADS), 1, 1], THREADS, args);
    }
}

/// A kernel with no chain.
fn kernel(file: &'static str, name: String) -> Kernel {
    Kernel { file, name, chain: String::new() }
}
