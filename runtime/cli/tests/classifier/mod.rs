//! A small classifier with 300 classes, through each command.

use std::{fs, path::Path};

use acclimate_emulator::{Device, PREFIX, TensorRt, environment};
use acclimate_onnx_test::Runtime;
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::common::{FAST, Workshop, frame};

const CLASSES: usize = 300;

fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/reference/fixtures/vit").join(name)).unwrap()
}

/// The six frames that PyTorch was given, each with its logits.
fn cases() -> Vec<(Vec<u8>, Vec<f32>)> {
    let file = fixture("inputs.safetensors");
    let [frames, logits] =
        ["frames", "logits"].map(|name| SafeTensors::deserialize(&file).unwrap().tensor(name).unwrap().data());
    let logits: Vec<f32> = logits.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
    frames.chunks(3 * 64 * 64).map(Vec::from).zip(logits.chunks(CLASSES).map(Vec::from)).collect()
}

/// The classes, from the best.
fn ranked(logits: &[f32]) -> Vec<usize> {
    let mut classes: Vec<usize> = (0..CLASSES).collect();
    classes.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    classes
}

/// The model is in `vit`, where class 7 is `Bird 7, avis 7, bird`. PyTorch's frames are in `frames`.
fn workshop() -> Workshop {
    let (w, mut config) = (Workshop::new(), serde_json::from_slice::<Value>(&fixture("model/config.json")).unwrap());
    config["id2label"] = (0..CLASSES).map(|id| (id.to_string(), format!("Bird {id}, avis {id}, bird"))).collect();
    w.write("vit/config.json", config.to_string());
    w.write("vit/model.safetensors", fixture("model/model.safetensors"));
    cases().iter().enumerate().for_each(|(number, (rgb, _))| w.png(&format!("frames/{number}.png"), 64, 64, rgb));
    w
}

fn best() -> Value {
    cases().iter().map(|(_, logits)| ranked(logits)[0]).collect()
}

#[test]
fn run_lists_pytorchs_best_classes_and_refuses_what_needs_masks() {
    let w = workshop();
    let (lines, _) = w.succeed("run frames --model vit --method frozen --top 3 --report r.json");
    let (report, logits) = (w.json("r.json"), &cases()[1].1);
    assert!(report["top1"] == best() && best().as_array().unwrap().iter().any(|class| class.as_u64() > Some(255)));
    let (listed, sum) = (report["top_k"][1].as_array().unwrap(), logits.iter().map(|logit| logit.exp()).sum::<f32>());
    assert_eq!(listed.len(), 3);
    for (guess, class) in listed.iter().zip(ranked(logits)) {
        let off = guess["probability"].as_f64().unwrap() as f32 - logits[class].exp() / sum;
        assert!(guess["class"] == class && off.abs() < 1e-4, "{guess}");
    }
    assert!(lines.lines().nth(1).unwrap().contains(&format!("Bird {},", best()[1])), "{lines}");

    for (more, words) in [
        ("--masks masks", "--masks needs masks, and this model is a classifier"),
        ("--overlay o.mp4", "--overlay needs masks"),
        ("--report r.html", ".html report needs masks"),
        ("--method bn", "bn needs batch norm"),
        ("--set adapt.thresholding=icat", "icat needs pixels"),
        ("--size 70x64", "multiples of this model's patch, 8"),
    ] {
        w.refuse(&format!("run frames --model vit {more}"), words);
    }
    w.refuse("run frames --model model --top 2", "--top is for a classifier");
    w.refuse("replay sim: --model vit", "its labels are masks");
    assert!(!w.path("masks").exists());
}

#[test]
fn folders_of_classes_are_shuffled_and_scored() {
    let w = workshop();
    // Three are right, one is second best, and two are far off. Each names its class in another way.
    let labels: Vec<usize> =
        cases().iter().zip([0, 0, 0, 1, 9, 9]).map(|((_, logits), rank)| ranked(logits)[rank]).collect();
    let folders = ["Bird #, avis #, bird", "bird_#", "AVIS #", "#", "n01440764_bird-#", "#"];
    for (number, ((rgb, _), class)) in cases().iter().zip(&labels).enumerate() {
        w.png(&format!("named/{}/{number}.PNG", folders[number].replace('#', &class.to_string())), 64, 64, rgb);
        for corruption in ["fog/5", "fog/1", "gaussian_noise/5"] {
            w.png(&format!("C/{corruption}/n{:08}/{number}.JPEG", 17 * class), 64, 64, rgb);
        }
    }
    w.write("named/.cache/stray.png", "stray");
    w.refuse("replay C --model vit", "a folder for each of the model's 300 classes");
    for (class, corruption) in (0..CLASSES).flat_map(|class| ["fog/5", "gaussian_noise/5"].map(|at| (class, at))) {
        fs::create_dir_all(w.path(format!("C/{corruption}/n{:08}", 17 * class))).unwrap();
    }
    let (table, _) = w.succeed("replay named C --model vit --method frozen --report r.json");
    let report = w.json("r.json");
    let legs =
        report["legs"].as_array().unwrap().iter().map(|leg| json!([leg["leg"], leg["error"], leg["top5_error"]]));
    assert!(legs.eq(["named", "gaussian_noise-5", "fog-5"].map(|name| json!([name, 50.0, 33.33]))), "{table}");
    assert!(report["error"] == 50.0 && report.get("miou").is_none() && table.contains("top-5 err"));
    let stem = |at: usize| Path::new(report["files"][at].as_str().unwrap()).file_stem().unwrap().to_str().unwrap();
    let order: Vec<usize> = (12..18).map(|at| stem(at).parse().unwrap()).collect();
    assert!(!order.iter().map(|&number| labels[number]).is_sorted());
    assert!(order.iter().zip(12..).all(|(&number, at)| report["top1"][at] == best()[number]));

    w.write("s.toml", "leg = ['named']\nmodel = 'vit'\nmethod = 'frozen'\n[[expect]]\nmax_error = 49\nmin_gain = 0");
    let output = w.command("replay s.toml").output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && said.contains("found 50, expected at most 49"), "{said}");
    assert!(said.contains("pass  ") && said.contains("50.00% frozen"), "{said}");

    w.refuse("replay named --model model", "folders of classes are for a classifier");
    for (folder, words) in [("bird", "all have this name"), ("cat", "no class of this name")] {
        w.images(&format!("with-{folder}/{folder}"), 0..1);
        w.refuse(&format!("replay with-{folder} --model vit"), words);
    }
}

#[test]
fn the_default_method_learns_under_the_guard_and_goes_on_from_its_state() {
    let w = workshop();
    w.images("clear/1", 0..20);
    w.succeed("calibrate clear --model vit --out vit --canaries 2");
    assert_eq!(w.json("vit/acclimate-calibration.json")["canaries"].as_array().unwrap().len(), 2);
    let run = |frames: &str, more: &str| {
        w.succeed(&format!(
            "run {frames} --model vit {FAST} --set adapt.shift=0 --set guard.canary=0 --report r.json {more}"
        ));
        w.json("r.json")
    };
    w.images("all", 0..6);
    w.images("first", 0..3);
    w.images("second", 3..6);
    let (whole, _, resumed) = (run("all", ""), run("first", "--state state"), run("second", "--state state"));
    assert!(whole["guard"]["promotions"] == 6 && resumed["generation"] == json!({"start": 3, "end": 6}));
    assert_eq!(whole["top_k"].as_array().unwrap()[3..], resumed["top_k"].as_array().unwrap()[..]);
    assert_ne!(run("second", "")["top_k"], resumed["top_k"]);
    assert!(run("all", "--set adapt.lr=0.5 --set guard.canary=0.7")["rollbacks"].as_u64() > Some(0));
}

#[test]
fn the_source_stage_trains_on_folders_of_new_classes() {
    let w = workshop();
    for (name, number) in ["dark", "light"].into_iter().flat_map(|name| (0..12).map(move |number| (name, number))) {
        let lift = if name == "dark" { 0 } else { 128 };
        let rgb: Vec<u8> = frame(number, 70, 66).rgb.iter().map(|level| level / 2 + lift).collect();
        w.png(&format!("data/{name}/{number}.png"), 70, 66, &rgb);
    }
    let (table, _) = w.succeed(
        "train data --model vit --out trained --mima --epochs 4 --set train.lr=3e-3 --set train.mask_patch=16",
    );
    assert!(table.contains("top-5 err") && w.path("trained/acclimate-mima.safetensors").exists(), "{table}");
    assert_eq!(w.json("trained/config.json")["id2label"], json!({"0": "dark", "1": "light"}));
    w.succeed("replay data --model trained --method hybrid --report r.json");
    assert_eq!(w.json("r.json")["error"], 0.0);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn an_export_and_tensorrt_give_pytorchs_results() {
    let (w, (rgb, expected)) = (workshop(), cases().remove(0));
    w.succeed("export --model vit --out m.onnx");
    let runtime = Runtime::load(&fs::read(w.path("m.onnx")).unwrap()).unwrap();
    assert_eq!((&*runtime.outputs[0].name, &runtime.outputs[0].dims[..]), ("logits", &[1, CLASSES][..]));
    let plane = |channel: usize| rgb[channel..].iter().step_by(3).map(|&byte| f32::from(byte) / 127.5 - 1.0);
    let found = runtime.run(vec![(0..3).flat_map(plane).flat_map(f32::to_le_bytes).collect()]).unwrap().remove(0);
    assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-4));

    let mut command =
        w.command("run frames --model vit --method frozen --engine tensorrt --set cuda.precision=f32 --report r.json");
    let output =
        command.envs(environment(&Device { tensorrt: TensorRt::Working, ..Device::default() })).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && !log.contains(PREFIX), "{log}");
    assert!(w.json("r.json")["top1"] == best() && w.json("r.json")["tensorrt"]["from_frame"] == 0, "{log}");
}
