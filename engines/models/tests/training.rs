//! Models to train: what is kept of a checkpoint, and how the rest starts.

mod common;
#[path = "networks/deeplab.rs"]
mod deeplab;

use acclimate_graph::Size;
use acclimate_models::{Checkpoint, Config, Fresh, Input, Model, Variant};
use common::*;
use serde_json::json;

fn names(count: usize) -> Vec<String> {
    (0..count).map(|id| format!("thing {id}")).collect()
}

/// As `nvidia/mit-b0`: with a classifier for ImageNet.
fn encoder() -> [(&'static str, Vec<u8>); 2] {
    let weights = renamed(&bytes(HUB), |name| match name.strip_prefix("decode_head.") {
        Some(name) => name.starts_with("classifier").then(|| name.to_owned()),
        None => Some(name.into()),
    });
    let classes: serde_json::Map<_, _> = (0..1000).map(|id| (id.to_string(), json!("thing"))).collect();
    [("model.safetensors", weights), ("config.json", config(json!({"id2label": classes})))]
}

#[test]
fn only_what_is_lacking_starts_afresh() {
    let trained = open(&fixture("hub"));
    let (encoder, bare) = (folder(&encoder()), folder(&encoder()[..1]));
    let shape = folder(&[("config.json", config(json!({})))]);
    let own = trained.network.config.class_names();
    for (path, classes, expected, kept) in [
        (fixture("hub"), None, Fresh::Nothing, 3),
        (fixture("hub"), Some(own.clone()), Fresh::Nothing, 3),
        (fixture("hub"), Some(names(3)), Fresh::Classifier, 2),
        (fixture(NVLABS), Some(names(5)), Fresh::Classifier, 2),
        (encoder.path().into(), Some(names(5)), Fresh::Head, 1),
        (bare.path().into(), Some(names(5)), Fresh::Head, 1),
        (shape.path().into(), None, Fresh::Everything, 0),
        (fixture("hub/config.json"), Some(names(5)), Fresh::Everything, 0),
    ] {
        let (model, fresh) = Checkpoint::open(&path).unwrap().for_training(classes.clone(), BOTH, 1).unwrap();
        assert_eq!((fresh, model.network.config.class_names()), (expected, classes.unwrap_or(own.clone())));
        for (index, name) in ["3.0.mlp.dense1.weight", "linear_fuse.weight", "classifier.weight"].iter().enumerate() {
            assert_eq!(values(&model, name) == values(&trained, name), index < kept, "{name} of {fresh:?}");
        }
    }
}

#[test]
fn what_cannot_be_trained_is_refused() {
    let vast = json!({"hidden_sizes": vec![4096; 4], "num_attention_heads": [1, 1, 1, 1], "depths": vec![256; 4]});
    let gap = renamed(&bytes(HUB), |name| (!name.contains("running_var")).then(|| name.to_owned()));
    for (files, classes, words) in [
        (encoder().to_vec(), Some(names(256)), "the number of classes is 256"),
        (encoder().to_vec(), Some(names(0)), "the number of classes is 0"),
        (vec![("config.json", config(vast))], None, "parameters, but may have"),
        (vec![("model.safetensors", gap)], Some(names(2)), "running_var is missing"),
    ] {
        let folder = folder(&files);
        assert_refused(Checkpoint::open(folder.path()).unwrap().for_training(classes, PLAIN, 0), words);
    }
    assert_refused(Model::open(folder(&encoder()).path(), PLAIN, 0), "an encoder with no segmentation head");
    assert_refused(Model::open(&fixture("hub/config.json"), PLAIN, 0), "there are no weights");
}

#[test]
fn fresh_weights_have_the_authors_deviations() {
    let model = Model::fresh(Config::published(Variant::B0, 19), Input::sized(Size::new(64, 64)), BOTH, 3);
    for (name, variance) in [
        ("patch_embeddings.0.proj.weight", 2.0 / (32.0 * 49.0)),
        ("0.0.attention.self.sr.weight", 2.0 / (32.0 * 64.0)),
        ("3.0.mlp.dwconv.dwconv.weight", 2.0 / 9.0),
        ("linear_fuse.weight", 2.0 / 256.0),
        ("3.0.mlp.dense1.weight", 0.02 * 0.02),
        ("classifier.weight", 0.01 * 0.01),
    ] {
        let values = values(&model, name);
        let found = values.iter().map(|value| value * value).sum::<f32>() / values.len() as f32;
        assert!((found / variance - 1.0).abs() < 0.05, "{name} has variance {found}");
    }
    let random = Model::random(Variant::B0, BOTH, 3);
    for name in ["adapter.down.weight", "mima.head.classifier.weight"] {
        assert_eq!(values(&model, name), values(&random, name));
    }
}
