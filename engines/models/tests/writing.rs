//! Writing a model, with its adapters folded in, and reading it back.

mod common;

use acclimate_graph::Size;
use acclimate_models::{Extras, Input, Model};
use common::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::SafeTensors;
use serde_json::{Value, json};

fn files(model: &Model) -> Vec<(String, Vec<u8>)> {
    Model::to_files(&model.network, &model.weights)
}

fn round_trip(model: &Model, extras: Extras) -> Model {
    Model::from_files(&files(model), extras, 9).unwrap()
}

/// Gives new values to the extras whose names have `part`.
fn learn(model: &mut Model, part: &str) {
    let mut random = ChaCha8Rng::seed_from_u64(model.fingerprint);
    for parameter in model.network.parameters.iter().filter(|found| found.extra && found.name.contains(part)) {
        // The fixture's activations are small.
        let bound = if parameter.name.contains(".up.") { 0.003 } else { 1.0 };
        model.weights[parameter.range()].fill_with(|| random.random_range(-bound..bound));
    }
}

#[test]
fn an_unchanged_model_is_written_as_transformers_writes_it() {
    for name in [HUB, NVLABS] {
        let model = Model::open(&fixture(name), Extras { adapters: true, ..PLAIN }, 0).unwrap();
        let (written, theirs) = (files(&model), bytes(HUB));
        let [ours, theirs] = [&written[2].1, &theirs].map(|bytes| SafeTensors::deserialize(bytes).unwrap());
        assert!(written.len() == 3 && ours.len() == theirs.len());
        assert!(theirs.iter().all(|(name, tensor)| ours.tensor(name).unwrap() == tensor));

        let [ours, theirs] =
            [&written[0].1, &config(json!({}))].map(|text| serde_json::from_slice::<Value>(text).unwrap());
        let own_keys = ours.as_object().unwrap().iter().filter(|(key, value)| theirs[key] != **value);
        let own_keys: Vec<_> = own_keys.map(|(key, _)| key.as_str()).filter(|&key| key != "label2id").collect();
        assert_eq!(own_keys, if name == NVLABS { &["acclimate_block_norm_eps"][..] } else { &[] });
        let again = open(folder(&written).path());
        assert_eq!((again.fingerprint, logits(&again)), (model.fingerprint, logits(&open(&fixture(name)))));
    }
}

#[test]
fn adapters_are_folded_in_and_take_only_the_room_that_they_need() {
    let mut model = Model::open(&fixture(NVLABS), BOTH, 0).unwrap();
    // The widths are 3, 6, 15 and 24, and the ratios 4, 2, 1 and 1.
    for (part, ratios) in [
        ("adapter.up.bias", [4, 2, 1, 1]),
        ("block.1.1.adapter", [4, 3, 1, 1]),
        ("block.1.0.adapter", [4, 3, 1, 1]),
        ("adapter", [6, 4, 2, 2]),
        ("adapter", [8, 5, 2, 2]),
    ] {
        let before = logits(&model);
        learn(&mut model, part);
        let (adapted, folded) = (logits(&model), round_trip(&model, PLAIN));
        assert!(folded.network.parameters.iter().all(|parameter| !parameter.extra));
        assert_eq!(folded.network.config.to_json()["mlp_ratios"], serde_json::json!(ratios), "{part}");
        assert!(distance(&adapted, &before) > 1e-2 && distance(&adapted, &logits(&folded)) < 1e-4, "{part}");
        model = round_trip(&model, BOTH);
    }
}

#[test]
fn mima_is_kept_apart_and_read_only_when_asked_for() {
    let mut model = Model::open(&fixture("hub"), BOTH, 0).unwrap();
    learn(&mut model, "mima.");
    let again = round_trip(&model, BOTH);
    assert_eq!(again.fingerprint, model.fingerprint);
    for name in ["mima.token", "mima.head.linear_fuse.weight", "mima.head.classifier.bias"] {
        assert_eq!(values(&again, name), values(&model, name));
    }
    let mut written = files(&model);
    written[3].1 = renamed(&written[3].1, |name| (name != "mima.token").then(|| name.to_owned()));
    assert!(Model::from_files(&written, PLAIN, 0).is_ok());
    assert_refused(Model::from_files(&written, BOTH, 0), "acclimate-mima.safetensors: mima.token is missing");
}

#[test]
fn the_input_survives() {
    for text in [r#"{"size": {"shortest_edge": 512}, "image_std": 0.5}"#, r#"{"size": 64, "do_normalize": false}"#] {
        let (mut model, input) = (open(&fixture("hub")), serde_json::from_str::<Input>(text).unwrap());
        for input in [input.clone(), input.with_size(Size::new(96, 32))] {
            model.network.input = input;
            let again = round_trip(&model, PLAIN);
            assert_eq!((again.network.input.size(), logits(&again)), (model.network.input.size(), logits(&model)));
        }
    }
}
