//! Chooses the kernels for each operation.

mod attention;
mod convolution;
mod depthwise;
mod elementwise;
mod gemm;
mod labels;
mod lanes;
mod loss;
mod matmul;
mod norm;
mod optimiser;
mod patches;
mod pool;
mod resize;
mod thresholds;
mod upsampled;

use acclimate_graph::{Node, Op, Plan};
use fearless_simd::Level;

use crate::step::Steps;

pub fn lower(plan: &Plan, level: Level) -> Steps {
    let shapes = plan.values().iter().map(|value| value.shape).collect();
    let mut steps = Steps { level, shapes, stages: Vec::new() };
    let unmade = convolution::Unmade::of(plan);
    for stage in plan.stages() {
        steps.stages.push(Vec::new());
        let mut packed = matmul::Packed::default();
        for node in plan.nodes().iter().filter(|node| node.stage == stage) {
            if !unmade.lower(&mut steps, &mut packed, node) {
                lower_node(&mut steps, &mut packed, node);
            }
        }
    }
    steps
}

fn lower_node(steps: &mut Steps, packed: &mut matmul::Packed, node: &Node) {
    match node.op {
        Op::Fill { value, .. } => elementwise::fill(steps, node, value),
        Op::Copy => elementwise::copy(steps, node),
        Op::Normalise { scale, shift } => elementwise::normalise(steps, node, scale, shift),
        Op::Unary(function) => elementwise::unary(steps, node, function),
        Op::Binary(function) => elementwise::binary(steps, node, function),
        Op::ColumnSums => elementwise::column_sums(steps, node),
        Op::RowSums => elementwise::along_rows(steps, node, |row| row.iter().sum()),
        Op::RowMaxima => elementwise::along_rows(steps, node, |row| row.iter().copied().fold(f32::MIN, f32::max)),
        Op::Rows { from, .. } => elementwise::rows(steps, node, from),
        Op::MatMul(transposed) => matmul::product(steps, packed, node, transposed),
        Op::LayerNorm { epsilon } => norm::forward(steps, node, epsilon),
        Op::LayerNormGrad { epsilon } => norm::backward(steps, node, epsilon),
        Op::Patches(window) => patches::forward(steps, node, window),
        Op::PatchesGrad(window) => patches::backward(steps, node, window),
        Op::MaxPool(window) | Op::MaxPoolGrad(window) => pool::max(steps, node, window),
        Op::Depthwise { size, flipped } => depthwise::convolve(steps, node, size, flipped),
        Op::DepthwiseWeightGrad { size } => depthwise::weight_gradient(steps, node, size),
        Op::Attention { heads } => attention::forward(steps, node, heads),
        Op::AttentionGrad { heads } => attention::backward(steps, node, heads),
        Op::Resize(resampling) => resize::forward(steps, node, resampling),
        Op::ResizeGrad(resampling) => resize::backward(steps, node, resampling),
        Op::Argmax(resampling) | Op::Confidence(resampling) => labels::best(steps, node, resampling),
        Op::Thresholds(rule) => thresholds::per_class(steps, node, rule),
        Op::Blend { ref views, labels, presence } => labels::blend(steps, node, views, labels, presence),
        Op::CrossEntropy(resampling) => loss::cross_entropy(steps, node, resampling),
        Op::Entropy(resampling) => loss::entropy(steps, node, resampling),
        Op::SquaresL1 { image, side } => loss::squares_l1(steps, node, image, side),
        Op::Adam(rule) => optimiser::adam(steps, node, rule),
        Op::Restore { chance } => optimiser::restore(steps, node, chance),
        Op::Follow { rate } => optimiser::follow(steps, node, rate),
    }
}
