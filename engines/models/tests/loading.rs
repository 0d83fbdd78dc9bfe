//! Reading model folders, sound and unsound.

use std::{fs, path::Path};

use acclimate_models::{Extras, Group, Model, Variant};
use serde_json::{Value, json};
use tempfile::TempDir;

const BOTH: Extras = Extras { adapters: true, mima: true, frame_norm: false };

fn copy_of_fixture() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference/fixtures/model")).unwrap()
    {
        let file = file.unwrap();
        fs::copy(file.path(), folder.path().join(file.file_name())).unwrap();
    }
    folder
}

fn edit(folder: &TempDir, file: &str, change: impl FnOnce(Vec<u8>) -> Vec<u8>) {
    let path = folder.path().join(file);
    fs::write(&path, change(fs::read(&path).unwrap())).unwrap();
}

#[track_caller]
fn assert_refused(folder: &TempDir, words: &str) {
    let error = Model::open(folder.path(), BOTH, 0).err().expect(words).to_string();
    assert!(error.contains(words) && !error.contains('\n'), "`{words}` expected in: {error}");
}

/// The counts are those of `transformers`, with 19 classes.
#[test]
fn the_published_shapes_have_their_parameters() {
    for (variant, expected) in [
        (Variant::B0, 3_719_027),
        (Variant::B1, 13_682_131),
        (Variant::B2, 27_361_235),
        (Variant::B3, 47_237_075),
        (Variant::B4, 64_007_635),
        (Variant::B5, 84_607_955),
    ] {
        let model = Model::random(variant, Extras::default(), 0);
        let learnt = model.network.parameters.iter().filter(|parameter| parameter.group != Group::Fixed);
        assert_eq!(learnt.map(|parameter| parameter.elements()).sum::<usize>(), expected, "{variant:?}");
    }
}

#[test]
fn extras_start_as_the_paper_has_them_and_leave_the_fingerprint_alone() {
    let folder = copy_of_fixture();
    let (plain, extended) =
        (Model::open(folder.path(), Extras::default(), 1).unwrap(), Model::open(folder.path(), BOTH, 2).unwrap());
    assert_eq!(plain.fingerprint, extended.fingerprint);
    let values = |name: &str| {
        extended
            .network
            .parameters
            .iter()
            .find(|parameter| parameter.name.ends_with(name))
            .unwrap()
            .export(&extended.weights)
    };
    assert!(values("adapter.up.weight").iter().chain(&values("mima.token")).all(|&value| value == 0.0));
    assert!(values("adapter.down.weight").iter().all(|&value| value != 0.0 && value.abs() <= 8f32.sqrt().recip()));
    for name in ["linear_fuse.weight", "batch_norm.running_var", "linear_c.2.proj.bias"] {
        assert_eq!(values(&format!("mima.head.{name}")), values(&format!("decode_head.{name}")));
    }
}

#[test]
fn a_configuration_that_does_not_fit_is_named() {
    for (key, value, words) in [
        ("id2label", json!({"0": "a", "1": "b"}), "5 classes, but config.json names 2"),
        ("id2label", json!({"1": "a", "2": "b"}), "does not count up from 0"),
        ("hidden_sizes", json!([8, 16, 24, 32]), "has shape [20, 16, 3, 3], but config.json needs [24, 16, 3, 3]"),
        ("depths", json!([1, 3, 1, 1]), "block.1.2.layer_norm_1.weight is missing"),
        ("depths", json!([1, 1, 1, 1]), "block.1.1.attention.output.dense.bias has no place"),
        ("depths", json!([1, 1_000_000_000, 1, 1]), "must be from 1 to 256"),
        ("strides", json!([4, 0, 2, 2]), "strides is [4, 0, 2, 2]"),
        ("sr_ratios", json!([8, 4]), "sr_ratios has 2 entries"),
        ("num_attention_heads", json!([3, 2, 2, 1]), "does not divide"),
        ("model_type", json!("swin"), "`swin`"),
        ("depths", json!("deep"), "config.json: invalid type"),
    ] {
        let folder = copy_of_fixture();
        edit(&folder, "config.json", |bytes| {
            let mut config: Value = serde_json::from_slice(&bytes).unwrap();
            config[key] = value;
            config.to_string().into()
        });
        assert_refused(&folder, words);
    }
}

#[test]
fn damaged_weights_are_named() {
    let folder = copy_of_fixture();
    edit(&folder, "model.safetensors", |bytes| [&bytes[..bytes.len() - 4], &f32::NAN.to_le_bytes()].concat());
    assert_refused(&folder, "not finite");
    edit(&folder, "model.safetensors", |bytes| bytes[..bytes.len() / 2].into());
    assert_refused(&folder, "not a whole safetensors file");
    fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    assert_refused(&folder, "there are no weights");
}

#[test]
fn files_saved_on_windows_and_older_preprocessors_load() {
    let folder = copy_of_fixture();
    edit(&folder, "config.json", |bytes| {
        format!("\u{feff}{}", String::from_utf8(bytes).unwrap().replace('\n', "\r\n")).into()
    });
    for (input, size) in [
        (r#"{"size": 640, "reduce_labels": false}"#, Some("640x640")),
        (r#"{"size": [64, 96], "image_mean": 0.5, "image_std": 0.5}"#, Some("96x64")),
        (r#"{"size": {"shortest_edge": 512}}"#, None),
    ] {
        edit(&folder, "preprocessor_config.json", |_| input.into());
        let network = Model::open(&folder.path().join("model.safetensors"), BOTH, 0).unwrap().network;
        assert_eq!(network.input.size(), size.map(|size| size.parse().unwrap()));
        assert_eq!(network.config.class_names()[2], "road");
    }
}
