//! Reads the tensors of a DeepLabV3, or of a ResNet alone, and the shape that they show.
//!
//! Our names are those of the library that the head comes from, so that it can load what we write.

use serde_json::{Value, json};

use super::{Shape, aspp::Head};
use crate::{
    architecture::Architecture,
    checkpoint::{Stored, Tensors, wrapper},
};

#[derive(Clone, Copy)]
enum Spelling {
    /// Also timm's and mmsegmentation's.
    Torchvision,
    Transformers,
}

/// A tensor that each spelling has once, and the module that holds the backbone in a whole model.
const FIRST: [(Spelling, &str, &str); 2] = [
    (Spelling::Torchvision, "layer1.0.conv1.weight", "backbone."),
    (Spelling::Transformers, "embedder.embedder.convolution.weight", "resnet."),
];

/// Heads that only help training, and the classifiers for ImageNet of torchvision, mmpretrain and `transformers`.
const UNUSED: [&str; 4] = ["aux_classifier.", "auxiliary_head.", "fc.", "head.fc."];

pub(crate) fn is_in(stored: &[Stored<'_>]) -> bool {
    stored.iter().any(|tensor| FIRST.iter().any(|(_, first, _)| tensor.name.ends_with(first)))
}

pub(crate) fn read(stored: Vec<Stored<'_>>, described: Option<Shape>) -> Result<(Architecture, Tensors<'_>), String> {
    let (spelling, wrapper, backbone) = wrapper::find(&stored, &FIRST, "ResNet")?;
    let respell = |name: &str| {
        let name = name.strip_prefix(&wrapper).filter(|name| !name.ends_with("num_batches_tracked"))?;
        match (spelling, name.strip_prefix(backbone)) {
            _ if UNUSED.iter().any(|unused| name.starts_with(unused)) => None,
            (Spelling::Transformers, _) if name.starts_with("classifier.") => None,
            (Spelling::Transformers, Some(within)) => Some(of_transformers(within).unwrap_or_else(|| name.into())),
            (Spelling::Torchvision, Some(within)) => Some(format!("backbone.{within}")),
            (_, None) => Some(name.into()),
        }
    };
    let tensors: Tensors<'_> = stored.into_iter().filter_map(|tensor| Some((respell(&tensor.name)?, tensor))).collect();
    let shape = described.unwrap_or_default().completed(shown(&tensors)?)?;
    Ok((Architecture::DeepLab(shape), tensors))
}

fn of_transformers(name: &str) -> Option<String> {
    let parts: Vec<&str> = name.split('.').collect();
    let [path @ .., layer, kind] = &parts[..] else { return None };
    let at = ["convolution", "normalization"].iter().position(|known| known == layer)?;
    let from_one = |index: &str| index.parse::<usize>().ok()?.checked_add(1);
    let module = match path {
        ["embedder", "embedder"] => ["conv1", "bn1"][at].into(),
        ["encoder", "stages", stage, "layers", block, within @ ..] => {
            let unit = match within {
                ["shortcut"] => format!("downsample.{at}"),
                ["layer", index] => format!("{}{}", ["conv", "bn"][at], from_one(index)?),
                _ => return None,
            };
            format!("layer{}.{block}.{unit}", from_one(stage)?)
        }
        _ => return None,
    };
    Some(format!("backbone.{module}.{kind}"))
}

/// As keys of `config.json`. Strides and dilations leave no trace.
fn shown(tensors: &Tensors<'_>) -> Result<Value, String> {
    let outputs = |layer: &str| tensors.get(&format!("{layer}.weight"))?.dims.first().copied();
    let of_block = |stage, block: usize| outputs(&format!("backbone.layer{stage}.{block}.conv3"));
    let Some(widths) = (1..=4).map(|stage| of_block(stage, 0)).collect::<Option<Vec<usize>>>() else {
        return Err("its ResNet is not four stages of bottlenecks, as ResNet-50, 101 and 152 are".into());
    };
    let depths: Vec<usize> = (1..=4).map(|stage| (0..).map_while(|block| of_block(stage, block)).count()).collect();
    let deep = outputs("backbone.stem.6");
    let mut shown = json!({"hidden_sizes": widths, "depths": depths, "deep_stem": deep.is_some()});
    deep.or(outputs("backbone.conv1")).into_iter().for_each(|width| shown["embedding_size"] = json!(width));

    for head in [Head::Torchvision, Head::Mmsegmentation] {
        let Some(name) = tensors.keys().find(|name| name.starts_with(head.prefixes()[0])) else { continue };
        // DeepLabV3+ has the first branch too, but its atrous ones are separable.
        let Some(width) = outputs(&head.branch(0)[0]).and(outputs(&head.branch(1)[0])) else {
            return Err(format!(
                "its head, with tensors such as {name}, is not DeepLabV3's; FCN and DeepLabV3+ are not read"
            ));
        };
        (shown["head"], shown["decoder_hidden_size"]) = (json!(head), json!(width));
    }
    Ok(shown)
}
