//! Works out the shape of weights that came without one.

use super::Shape;
use crate::{architecture::Design, checkpoint::Tensors};

/// Heads and strides leave no trace in the tensors, so they are the published ones.
pub(super) fn shape(tensors: &Tensors<'_>) -> Result<Shape, String> {
    let dim = |name: &str, axis: usize| tensors.get(name).and_then(|tensor| tensor.dims.get(axis).copied());
    let of_encoder = |layer: String, axis| dim(&format!("segformer.encoder.{layer}.weight"), axis);
    let embeddings =
        |axis| (0..).map_while(|stage| of_encoder(format!("patch_embeddings.{stage}.proj"), axis)).collect();
    let widths: Vec<usize> = embeddings(0);
    let mut shape = Shape::default();

    // In B0 to B5, every stage's heads are equally wide. With other widths, wrong heads would give wrong masks unseen.
    let published = |&first: &usize| shape.num_attention_heads.iter().map(move |heads| heads.saturating_mul(first));
    if !widths.first().is_some_and(|first| *first > 0 && published(first).eq(widths.iter().copied())) {
        return Err(format!(
            "its widths, {widths:?}, do not tell its attention heads; put its config.json in the same folder"
        ));
    }
    for (stage, width) in widths.iter().enumerate() {
        let of_block = |block: usize, layer: &str, axis| of_encoder(format!("block.{stage}.{block}.{layer}"), axis);
        shape.depths[stage] = (0..).map_while(|block| of_block(block, "layer_norm_1", 0)).count();
        shape.sr_ratios[stage] = of_block(0, "attention.self.sr", 2).unwrap_or(1);
        shape.mlp_ratios[stage] = of_block(0, "mlp.dense1", 0).map_or(1, |hidden| hidden / width);
    }
    let large = widths[0] > shape.hidden_sizes[0] && shape.depths != [2; 4];
    let usual_head = Shape::published(if large { 2 } else { 0 }).decoder_hidden_size;
    shape.decoder_hidden_size = dim("decode_head.linear_fuse.weight", 0).unwrap_or(usual_head);
    (shape.hidden_sizes, shape.patch_sizes) = (widths, embeddings(2));
    shape.check().map(|()| shape)
}
