//! Reading DeepLabV3 and its backbones. `tests/reference/make_deeplab.py` writes the fixtures.

use acclimate_graph::Size;
use acclimate_models::{Checkpoint, Fresh, Group, Model};
use serde_json::{Value, json};

use crate::{common::*, names};

const TORCHVISION: &str = "../deeplab/torchvision";
const MMSEGMENTATION: &str = "../deeplab/mmsegmentation";

fn written(name: &str) -> Vec<u8> {
    let model = open(&fixture(name));
    Model::to_files(&model.network, &model.weights).pop().unwrap().1
}

/// As torchvision counts `deeplabv3_resnet50(num_classes=19, aux_loss=False)`.
#[test]
fn the_published_shape_has_its_parameters() {
    let model = Model::random("DeepLabV3".parse().unwrap(), PLAIN, 0);
    let learnt = model.network.parameters.iter().filter(|parameter| parameter.group != Group::Fixed);
    assert_eq!(learnt.map(|parameter| parameter.elements()).sum::<usize>(), 39_638_355);
    assert_eq!(model.network.grid(Size::new(321, 240)), Size::new(41, 30));
}

#[test]
fn a_written_model_is_the_same_one_and_keeps_its_classes() {
    for name in [TORCHVISION, MMSEGMENTATION] {
        let (plain, extended) = (open(&fixture(name)), Model::open(&fixture(name), BOTH, 3).unwrap());
        let again = open(folder(&Model::to_files(&extended.network, &extended.weights)).path());
        assert_eq!((again.fingerprint, logits(&again)), (plain.fingerprint, logits(&plain)), "{name}");
        assert_eq!(again.network.config.class_names(), ["sky", "road", "car"], "{name}");
    }
}

#[test]
fn a_backbone_in_either_spelling_trains_and_does_not_serve() {
    let whole = open(&fixture(TORCHVISION));
    let weights = renamed(&written(TORCHVISION), |name| {
        name.strip_prefix("backbone.")
            .map(Into::into)
            .or(name.strip_prefix("classifier.4").map(|kind| format!("fc{kind}")))
    });
    let of_timm = json!({"architecture": "resnet50", "pretrained_cfg": {}}).to_string().into();
    let timm = folder(&[("model.safetensors", weights), ("config.json", of_timm)]);
    for path in [fixture("../deeplab/backbone"), timm.path().into()] {
        assert_refused(Model::open(&path, PLAIN, 0), "an encoder with no");
        assert!(Checkpoint::check_config(&path.join("config.json")).unwrap_err().contains("an encoder with no"));
        Checkpoint::check_config_for_training(&path.join("config.json")).unwrap();
        let (model, fresh) = Checkpoint::open(&path).unwrap().for_training(Some(names(5)), PLAIN, 0).unwrap();
        assert_eq!((fresh, model.network.config.classes()), (Fresh::Head, 5));
        for parameter in whole.network.parameters.iter().filter(|parameter| parameter.name.starts_with("backbone.")) {
            assert_eq!(values(&model, &parameter.name), parameter.export(&whole.weights), "{}", parameter.name);
        }
        assert_eq!(model.network.with_output_stride(16).unwrap().grid(Size::new(64, 48)), Size::new(4, 3));
    }
    assert!(
        whole.network.with_output_stride(32).is_err() && open(&fixture("hub")).network.with_output_stride(16).is_err()
    );
}

fn described(mut keys: Value) -> Result<Model, acclimate_models::ModelError> {
    (keys["model_type"], keys["num_labels"]) = (json!("deeplabv3"), json!(3));
    let files = [("model.safetensors", written(MMSEGMENTATION)), ("config.json", keys.to_string().into())];
    Model::open(folder(&files).path(), PLAIN, 0)
}

#[test]
fn dilations_are_the_published_ones_unless_given() {
    let with = |keys| logits(&described(keys).unwrap());
    let usual = logits(&open(&fixture(MMSEGMENTATION)));
    assert_eq!(with(json!({"output_stride": 8, "atrous_rates": [12, 24, 36], "multi_grid": [2, 4]})), usual);
    assert!(
        [json!({"atrous_rates": [2, 3, 4]}), json!({"multi_grid": [1, 2]})]
            .map(with)
            .iter()
            .all(|other| *other != usual)
    );
}

#[test]
fn what_does_not_fit_is_refused_by_name() {
    for (keys, words) in [
        (json!({"output_stride": 0}), "output_stride is 0"),
        (json!({"depths": [1, 1, 3, 2]}), "layer3.2.conv1.weight is missing"),
        (json!({"depths": []}), "depths has 0 entries"),
        (json!({"atrous_rates": [6, 12]}), "bottleneck.conv.weight has shape [16, 80, 3, 3]"),
        (json!({"multi_grid": []}), "multi_grid has 0 entries, but must have 1 to 128"),
        (json!({"downsample_in_bottleneck": true}), "downsample_in_bottleneck is true"),
    ] {
        assert_refused(described(keys), words);
    }
    for (from, to, words) in [
        ("aspp_modules.1.conv", "aspp_modules.1.depthwise_conv.conv", "DeepLabV3+"),
        ("conv3", "other", "not four stages of bottlenecks"),
    ] {
        let weights = renamed(&written(MMSEGMENTATION), |name| [name.replace(from, to)]);
        assert_refused(Model::open(folder(&[("model.safetensors", weights)]).path(), PLAIN, 0), words);
    }
}
