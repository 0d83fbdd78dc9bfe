//! One model in every spelling and container, in folders as people keep them.

mod common;

use std::{fs, os::unix::fs::symlink};

use acclimate_models::{Calibration, Checkpoint, Model, Variant};
use common::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde_json::json;

#[test]
fn every_spelling_gives_the_same_weights_and_its_own_logits() {
    let hub = open(&fixture("hub"));
    assert!(distance(&expected("logits"), &expected("nvlabs_logits")) > 1e-2);
    for name in SPELLINGS {
        let bare = folder(&[("weights", bytes(name))]);
        let described = folder(&[("pytorch_model.bin", bytes(name)), ("config.json", config(json!({})))]);
        for model in [open(&bare.path().join("weights")), open(described.path())] {
            assert!(model.fingerprint == hub.fingerprint && model.weights == hub.weights, "{name}");
            let off = distance(&logits(&model), &expected(if name == NVLABS { "nvlabs_logits" } else { "logits" }));
            println!("{name}: off by at most {off:e}");
            assert!(off < 1e-4, "{name}");
        }
    }
}

#[test]
fn a_vision_transformer_opens_in_every_spelling() {
    let shape = json!({
        "model_type": "vit", "hidden_size": 192, "num_attention_heads": 3, "num_hidden_layers": 1, "intermediate_size": 8,
        "patch_size": 4, "image_size": 8, "layer_norm_eps": 1e-6, "num_labels": 300,
    });
    let described = folder(&[("config.json", shape.to_string())]);
    let (model, _) = Checkpoint::open(described.path()).unwrap().for_training(None, PLAIN, 0).unwrap();
    let hub = Model::to_files(&model.network, &model.weights).remove(2).1;
    let respelt = |pairs: &str| {
        let pairs = || pairs.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        renamed(&hub, |name| [pairs().fold(name.to_owned(), |name, (ours, theirs)| name.replace(ours, theirs))])
    };
    let fifth = respelt(
        "encoder.layer=layers attention.query=q_proj attention.key=k_proj attention.value=v_proj \
         attention.output.dense=attention.o_proj intermediate.dense=mlp.fc1 output.dense=mlp.fc2",
    );
    let apart = respelt(
        "vit.encoder.layer=blocks attention.output.dense=attn.proj intermediate.dense=mlp.fc1 output.dense=mlp.fc2 \
         layernorm_before=norm1 layernorm_after=norm2 vit.layernorm=norm classifier=head vit.embeddings.= \
         position_embeddings=pos_embed patch_embeddings.projection=patch_embed.proj",
    );
    let apart = SafeTensors::deserialize(&apart).unwrap();
    let fused = [("weight", vec![576, 192]), ("bias", vec![576])].map(|(kind, dims)| {
        let third = |name| apart.tensor(&format!("blocks.0.attention.attention.{name}.{kind}")).unwrap().data();
        (format!("blocks.0.attn.qkv.{kind}"), dims, ["query", "key", "value"].map(third).concat())
    });
    let fused =
        fused.iter().map(|(name, dims, data)| (name.clone(), TensorView::new(Dtype::F32, dims.clone(), data).unwrap()));
    let others = apart.tensors().into_iter().filter(|(name, _)| !name.contains("attention.attention"));
    let timm = safetensors::serialize(others.chain(fused), None).unwrap();

    for weights in [&hub, &fifth, &timm] {
        let found = open(folder(&[("model.safetensors", weights)]).path());
        assert!(found.weights == model.weights && found.network.input.factors() == ([2.0 / 255.0; 3], [-1.0; 3]));
        let mut config = found.network.config.to_json();
        assert_eq!(config["layer_norm_eps"], if *weights == timm { 1e-6 } else { 1e-12 });
        config["layer_norm_eps"] = json!(1e-6);
        assert_eq!(config, model.network.config.to_json());
    }
    let config = json!({"architecture": "vit_tiny", "pretrained_cfg": {"mean": [0, 0, 0], "std": [1, 1, 1]}});
    let found = open(folder(&[("model.safetensors", timm), ("config.json", config.to_string().into())]).path());
    assert_eq!(found.network.input.factors(), ([1.0 / 255.0; 3], [0.0; 3]));
    let headless = renamed(&hub, |name| name.strip_prefix("vit.").map(Into::into));
    assert_refused(Model::open(folder(&[("model.safetensors", headless)]).path(), PLAIN, 0), "this is an encoder");
}

/// Stored states name their model by it.
#[test]
fn fingerprints_stay_as_released() {
    assert_eq!(open(&fixture("../model")).fingerprint, 0xef58_da32_f852_4597);
    assert_eq!(Model::random(Variant::B0, BOTH, 7).fingerprint, 0x214f_b55b_7bef_c685);
}

#[test]
fn a_bare_file_names_its_classes_only_on_evidence() {
    assert_eq!(open(&fixture(NVLABS)).network.config.class_names(), ["sky", "road", "car"]);
    let names = (0..19).map(|id| id.to_string()).collect();
    let (model, _) = Checkpoint::open(&fixture("hub")).unwrap().for_training(Some(names), PLAIN, 0).unwrap();
    let (_, nineteen) = Model::to_files(&model.network, &model.weights).pop().unwrap();
    for (name, bytes, last) in [
        ("b0.city.160k.pth", nineteen.clone(), "bicycle"),
        ("faces.pth", nineteen, "class 18"),
        ("city.pth", bytes(HUB), "class 2"),
    ] {
        assert_eq!(open(folder(&[(name, bytes)]).path()).network.config.class_names().pop().unwrap(), last);
    }
}

#[test]
fn the_weights_are_found_among_other_files() {
    let fingerprint = open(&fixture("hub")).fingerprint;
    for (weights, others) in [
        ("best.pth", &["training_args.bin", "optimizer.pt", "rng_state.pth", "._best.pth", "model.onnx"][..]),
        ("BEST.PTH", &["README.md"]),
        ("PyTorch_Model.BIN", &["old.pth"]),
        ("Model.SafeTensors", &["pytorch_model.bin"]),
    ] {
        let folder = folder(&[(weights, bytes(NVLABS))]);
        others.iter().for_each(|name| fs::write(folder.path().join(name), "stray").unwrap());
        symlink(weights, folder.path().join("latest.pth")).unwrap();
        assert_eq!(open(folder.path()).fingerprint, fingerprint, "{weights}");
    }
    let wrapped = renamed(&bytes(HUB), |name| [format!("state_dict.model.{name}"), format!("ema.{name}")]);
    assert_eq!(open(folder(&[("last.ckpt", wrapped)]).path()).fingerprint, fingerprint);
}

#[test]
fn what_is_no_whole_segformer_is_refused_by_name() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 14894036\n".to_vec();
    let with = |rename: fn(&str) -> Vec<String>| vec![("model.safetensors", renamed(&bytes(HUB), rename))];
    let swin = json!({"model_type": "swin", "depths": "none"});
    for (files, words) in [
        (vec![], "there are no weights"),
        (vec![("model.onnx", vec![])], "the format of model.onnx is not read"),
        (vec![("a.pth", vec![]), ("b.pth", vec![])], "both a.pth and b.pth"),
        (vec![("model-00001-of-00002.safetensors", vec![])], "in shards"),
        (vec![("pytorch_model.bin", pointer)], "git lfs pull"),
        (vec![("a.pth", b"<html>".to_vec())], "not a whole safetensors or PyTorch file"),
        (vec![("a.pth", bytes("hollow.pth"))], "declares 822083584 values"),
        (vec![("a.pth", bytes(NVLABS)), ("config.json", config(swin))], "model_type is `swin`"),
        (vec![("a.pth", bytes(NVLABS)), ("config.json", config(json!({"depths": [1, 1, 1, 1]})))], "block2.1.attn"),
        (vec![("a.safetensors", bytes("../model/model.safetensors"))], "do not tell its attention heads"),
        (with(|name| vec![format!("vit.{}", name.replace("proj", "projection"))]), "holds no SegFormer"),
        (with(|name| vec![name.replace("linear_fuse", "fusion_conv.conv")]), "upstream mmsegmentation"),
        (with(|name| vec![format!("student.{name}"), format!("teacher.{name}")]), "another under `teacher.`"),
        (with(|name| name.starts_with("segformer").then(|| name.into()).into_iter().collect()), "an encoder with no"),
    ] {
        assert_refused(Model::open(folder(&files).path(), PLAIN, 0), words);
    }
    let huge = folder(&[("model.safetensors", bytes(HUB))]);
    fs::File::options().write(true).open(huge.path().join("model.safetensors")).unwrap().set_len(5 << 30).unwrap();
    assert_refused(Model::open(huge.path(), PLAIN, 0), "may have 4096 MiB");
}

#[test]
fn a_configuration_alone_tells_what_will_not_do() {
    let encoder = config(json!({"architectures": ["SegformerForImageClassification"]}));
    for (text, words, trains) in [
        (config(json!({})), None, true),
        (encoder, Some("an encoder with no"), true),
        (config(json!({"model_type": "swin"})), Some("`swin`"), false),
        (br#"{"architecture": "resnet18"}"#.to_vec(), Some("no model_type"), false),
    ] {
        let folder = folder(&[("config.json", text)]);
        let path = folder.path().join("config.json");
        let problem = Checkpoint::check_config(&path).err();
        assert!(words.map_or(problem.is_none(), |words| problem.unwrap().contains(words)), "{words:?}");
        assert_eq!(Checkpoint::check_config_for_training(&path).is_ok(), trains);
    }
}

#[test]
fn copies_open_as_the_same_model() {
    static EMBEDDED: &[(&str, &[u8])] = &[
        ("config.json", include_bytes!("../../../tests/reference/fixtures/checkpoints/hub/config.json")),
        ("model.safetensors", include_bytes!("../../../tests/reference/fixtures/checkpoints/hub/model.safetensors")),
    ];
    let (embedded, weights) = (Checkpoint::embedded("tiny", EMBEDDED), bytes(NVLABS));
    assert!(embedded.files().is_empty());
    let source = folder(&[("best.pth", &weights[..]), ("weights", &weights), (Calibration::FILE, b"{}")]);
    let on_disk = |name| Checkpoint::open(&source.path().join(name)).unwrap();
    assert!(on_disk("").files().contains(&source.path().join("best.pth")));
    assert_refused(on_disk("").calibrated(open(source.path())), "run `acclimate calibrate` again");
    for (checkpoint, names) in [
        (embedded, &["model.safetensors", "config.json"][..]),
        (on_disk(""), &["best.pth"]),
        (on_disk("weights"), &["pytorch_model.bin"]),
    ] {
        let copies = checkpoint.copies().unwrap();
        assert_eq!(copies.iter().map(|copy| &copy.0).collect::<Vec<_>>(), names);
        assert_eq!(logits(&open(folder(&copies).path())), logits(&checkpoint.model(PLAIN, 0).unwrap()));
    }
}

#[test]
fn damage_never_panics() {
    let (mut random, mut refused) = (ChaCha8Rng::seed_from_u64(0), 0);
    let folder = tempfile::tempdir().unwrap();
    for whole in SPELLINGS.map(bytes) {
        for round in 0..150 {
            let mut damaged = whole.clone();
            // The first quarter holds names and shapes, and a zip's directory comes last.
            let span = [0..whole.len() / 4, whole.len() - 2000..whole.len(), 0..100][round % 3].clone();
            let place = random.random_range(span);
            match random.random_range(0..5) {
                0 => damaged.truncate(place),
                1 => damaged[place..].iter_mut().take(8).for_each(|byte| *byte = 0xff),
                2 => damaged[place] = random.random(),
                _ => damaged[place] ^= 1 << random.random_range(0..3),
            }
            fs::write(folder.path().join("damaged.pth"), damaged).unwrap();
            refused += usize::from(Model::open(folder.path(), PLAIN, 0).is_err());
        }
    }
    assert!(refused > 375, "the damage mostly misses: {refused} of 750 are refused");
}
