//! Gives tensors the hub's names, whichever of a Vision Transformer's three spellings a file has.

use super::{BLOCKS, PROJECTION, Shape};
use crate::{
    architecture::{Architecture, Design},
    checkpoint::{Stored, Tensors, wrapper},
};

/// Of timm's norms.
const TIMM_EPSILON: f64 = 1e-6;
/// Of one head, in every published size up to ViT-L.
const HEAD_WIDTH: usize = 64;

/// Whether it is timm's, the first tensor, and the module that holds the encoder in a whole model.
const FIRST: [(bool, &str, &str); 2] =
    [(false, "embeddings.patch_embeddings.projection.weight", "vit."), (true, "patch_embed.proj.weight", "")];

const QKV: [&str; 3] = ["attention.attention.query", "attention.attention.key", "attention.attention.value"];
/// timm's one layer for those three.
const FUSED: &str = "attn.qkv";

/// The layers of a block: on the hub, in `transformers` 5 and in timm.
const BLOCK: [[&str; 3]; 8] = [
    ["layernorm_before", "layernorm_before", "norm1"],
    [QKV[0], "attention.q_proj", ""],
    [QKV[1], "attention.k_proj", ""],
    [QKV[2], "attention.v_proj", ""],
    ["attention.output.dense", "attention.o_proj", "attn.proj"],
    ["layernorm_after", "layernorm_after", "norm2"],
    ["intermediate.dense", "mlp.fc1", "mlp.fc1"],
    ["output.dense", "mlp.fc2", "mlp.fc2"],
];

/// The starts of the other names, within the encoder or beside it, and ours. The first two are SimMIM's.
const OTHERS: [(&str, &str); 10] = [
    ("embeddings.mask_token", "mima.token"),
    ("decoder.0.", "mima.head."),
    ("embeddings.", "vit.embeddings."),
    ("encoder.", "vit.encoder."),
    ("layernorm.", "vit.layernorm."),
    ("cls_token", "vit.embeddings.cls_token"),
    ("pos_embed", "vit.embeddings.position_embeddings"),
    ("patch_embed.proj", PROJECTION),
    ("norm.", "vit.layernorm."),
    ("head.", "classifier."),
];

pub(crate) fn is_in(stored: &[Stored<'_>]) -> bool {
    stored.iter().any(|tensor| tensor.name.ends_with("cls_token"))
}

/// Leaves out what lies beside the model, and the pooler, which no classifier reads. A name that is not known stays,
/// to be refused.
pub(crate) fn read(stored: Vec<Stored<'_>>, described: Option<Shape>) -> Result<(Architecture, Tensors<'_>), String> {
    let (is_timm, wrapper, encoder) = wrapper::find(&stored, &FIRST, "Vision Transformer")?;
    let mut tensors = Tensors::new();
    for tensor in stored {
        let Some(name) = tensor.name.strip_prefix(&wrapper) else { continue };
        let name = name.strip_prefix(encoder).unwrap_or(name);
        let parts = match ours(name) {
            _ if name.starts_with("pooler.") => Vec::new(),
            name if name.contains(FUSED) => {
                QKV.map(|third| name.replace(FUSED, third)).into_iter().zip(tensor.split::<3>()?).collect()
            }
            name => vec![(name, tensor)],
        };
        for (name, tensor) in parts {
            if let Some(other) = tensors.insert(name, tensor) {
                return Err(format!("{} is there in two spellings", other.name));
            }
        }
    }
    let shape = described.map_or_else(|| infer(&tensors, is_timm), Ok)?;
    Ok((Architecture::Vit(shape), tensors))
}

fn ours(name: &str) -> String {
    let in_block = || {
        let (block, rest) = name.strip_prefix("layers.").or(name.strip_prefix("blocks."))?.split_once('.')?;
        let (layer, kind) = rest.rsplit_once('.')?;
        let known = BLOCK.iter().find(|row| !layer.is_empty() && row.contains(&layer));
        Some(format!("{BLOCKS}{block}.{}.{kind}", known.map_or(layer, |row| row[0])))
    };
    let other = || OTHERS.iter().find_map(|(theirs, ours)| Some(format!("{ours}{}", name.strip_prefix(theirs)?)));
    in_block().or_else(other).unwrap_or_else(|| name.into())
}

/// Heads leave no trace in the tensors, so they are the published ones.
fn infer(tensors: &Tensors<'_>, is_timm: bool) -> Result<Shape, String> {
    let dim = |name: String, axis: usize| tensors.get(&name).and_then(|tensor| tensor.dims.get(axis).copied());
    let [width, side] = [0, 2].map(|axis| dim(format!("{PROJECTION}.weight"), axis).unwrap_or(0));
    // With other widths, wrong heads would give wrong classes unseen.
    if ![192, 384, 768, 1024].contains(&width) {
        return Err(format!(
            "its width, {width}, does not tell its attention heads; put a config.json of `transformers` in the same folder"
        ));
    }
    let hidden = |block: usize| dim(format!("{BLOCKS}{block}.intermediate.dense.weight"), 0);
    let tokens = dim("vit.embeddings.position_embeddings".into(), 1).unwrap_or(0);
    let mut shape = Shape::default();
    (shape.hidden_size, shape.num_attention_heads) = (width, width / HEAD_WIDTH);
    (shape.num_hidden_layers, shape.intermediate_size) = ((0..).map_while(hidden).count(), hidden(0).unwrap_or(0));
    (shape.patch_size, shape.image_size) = (side, tokens.saturating_sub(1).isqrt().saturating_mul(side));
    shape.layer_norm_eps = if is_timm { TIMM_EPSILON } else { shape.layer_norm_eps };
    shape.check().map(|()| shape)
}
