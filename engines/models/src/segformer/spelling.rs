//! Gives tensors the hub's names, whichever of SegFormer's three spellings a file has.

use crate::checkpoint::{Stored, Tensors, wrapper};

const ENCODER: &str = "segformer.encoder.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    Hub,
    Transformers5,
    Nvlabs,
}

/// Each spelling's first tensor, and the module that holds the encoder in a whole model.
const FIRST: [(Spelling, &str, &str); 3] = [
    (Spelling::Hub, "encoder.patch_embeddings.0.proj.weight", "segformer."),
    (Spelling::Transformers5, "stages.0.patch_embeddings.proj.weight", "segformer."),
    (Spelling::Nvlabs, "patch_embed1.proj.weight", "backbone."),
];

/// The layers of a block: on the hub, in `transformers` 5 and at NVlabs, whose keys and values are one layer.
const BLOCK: [[&str; 3]; 12] = [
    ["layer_norm_1", "layernorm_before", "norm1"],
    ["attention.self.query", "attention.q_proj", "attn.q"],
    ["attention.self.key", "attention.k_proj", ""],
    ["attention.self.value", "attention.v_proj", ""],
    [FUSED, "", "attn.kv"],
    ["attention.self.sr", "attention.sequence_reduction.sequence_reduction", "attn.sr"],
    ["attention.self.layer_norm", "attention.sequence_reduction.layer_norm", "attn.norm"],
    ["attention.output.dense", "attention.o_proj", "attn.proj"],
    ["layer_norm_2", "layernorm_after", "norm2"],
    ["mlp.dense1", "mlp.fc1", "mlp.fc1"],
    ["mlp.dwconv.dwconv", "mlp.dwconv.dwconv", "mlp.dwconv.dwconv"],
    ["mlp.dense2", "mlp.fc2", "mlp.fc2"],
];
const FUSED: &str = "attention.self.kv";

/// Leaves out what lies beside the model, such as an optimiser, and the model's parts that compute nothing.
/// A name that is not known stays, to be refused.
pub(super) fn respell(stored: Vec<Stored<'_>>) -> Result<(Spelling, Tensors<'_>), String> {
    refuse_upstream(&stored)?;
    let (spelling, wrapper, encoder) = wrapper::find(&stored, &FIRST, "SegFormer")?;
    let mut tensors = Tensors::new();
    for tensor in stored {
        let Some(name) = tensor.name.strip_prefix(&wrapper).filter(|name| !is_unused(name)) else { continue };
        let in_encoder = || Some(format!("{ENCODER}{}", spelling.in_encoder(name.strip_prefix(encoder)?)?));
        let in_head = || Some(format!("decode_head.{}", spelling.in_head(name.strip_prefix("decode_head.")?)?));
        let name = in_encoder().or_else(in_head).unwrap_or_else(|| name.into());
        let parts = if spelling == Spelling::Nvlabs && name.contains(FUSED) {
            let names = ["attention.self.key", "attention.self.value"].map(|half| name.replace(FUSED, half));
            names.into_iter().zip(tensor.split::<2>()?).collect()
        } else {
            vec![(name, tensor)]
        };
        for (name, tensor) in parts {
            if let Some(other) = tensors.insert(name, tensor) {
                return Err(format!("{} is there in two spellings", other.name));
            }
        }
    }
    Ok((spelling, tensors))
}

/// Batch norm's counter, the classifier that mmsegmentation gives every head, and an encoder's for ImageNet.
fn is_unused(name: &str) -> bool {
    name.ends_with("num_batches_tracked")
        || matches!(name.rsplit_once('.'), Some(("decode_head.conv_seg" | "classifier" | "head", _)))
}

fn refuse_upstream(stored: &[Stored<'_>]) -> Result<(), String> {
    let names = || stored.iter().map(|tensor| tensor.name.as_str());
    let upstream = |name: &&str| name.contains("decode_head.fusion_conv.") || name.contains("layers.0.0.projection.");
    if let Some(name) = names().find(upstream) {
        return Err(format!(
            "{name} is of upstream mmsegmentation's SegFormer, whose head is a different network; \
            give one trained with NVlabs' code or with `transformers`"
        ));
    }
    Ok(())
}

impl Spelling {
    /// The hub's name for a tensor of the encoder, both from within it.
    fn in_encoder(self, name: &str) -> Option<String> {
        let parts: Vec<&str> = name.split('.').collect();
        let (kind, path) = parts.split_last()?;
        let in_block = |stage: &dyn std::fmt::Display, block: &str, layer: &[&str]| {
            let layer = layer.join(".");
            let row = BLOCK.iter().find(|row| !layer.is_empty() && row[self as usize] == layer)?;
            Some(format!("block.{stage}.{block}.{}", row[0]))
        };
        let layer = match (self, path) {
            (Self::Hub, _) => return name.strip_prefix("encoder.").map(Into::into),
            (Self::Transformers5, ["stages", stage, rest @ ..]) => match rest {
                ["patch_embeddings", layer] => format!("patch_embeddings.{stage}.{layer}"),
                ["layer_norm"] => format!("layer_norm.{stage}"),
                ["blocks", block, layer @ ..] => in_block(stage, block, layer)?,
                _ => return None,
            },
            (Self::Nvlabs, [norm]) => format!("layer_norm.{}", stage_of(norm, "norm")?),
            (Self::Nvlabs, [stage, "proj"]) => format!("patch_embeddings.{}.proj", stage_of(stage, "patch_embed")?),
            (Self::Nvlabs, [stage, "norm"]) => {
                format!("patch_embeddings.{}.layer_norm", stage_of(stage, "patch_embed")?)
            }
            (Self::Nvlabs, [stage, block, layer @ ..]) => in_block(&stage_of(stage, "block")?, block, layer)?,
            _ => return None,
        };
        Some(format!("{layer}.{kind}"))
    }

    /// The same for the head. `None` where the hub's name is no different.
    fn in_head(self, name: &str) -> Option<String> {
        let parts: Vec<&str> = name.split('.').collect();
        let (kind, path) = parts.split_last()?;
        let layer = match (self, path) {
            (Self::Transformers5, ["linear_projections", stage, "proj"]) => format!("linear_c.{stage}.proj"),
            (Self::Nvlabs, [stage, "proj"]) => format!("linear_c.{}.proj", stage_of(stage, "linear_c")?),
            (Self::Nvlabs, ["linear_fuse", "conv"]) => "linear_fuse".into(),
            (Self::Nvlabs, ["linear_fuse", "bn"]) => "batch_norm".into(),
            (Self::Nvlabs, ["linear_pred"]) => "classifier".into(),
            _ => return None,
        };
        Some(format!("{layer}.{kind}"))
    }
}

/// NVlabs counts stages from 1, as in `block1`.
fn stage_of(module: &str, stem: &str) -> Option<usize> {
    module.strip_prefix(stem)?.parse::<usize>().ok()?.checked_sub(1)
}
