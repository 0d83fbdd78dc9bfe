//! `acclimate train`, as a user calls it.

mod common;

use common::{Workshop, frame, wait_until};

const SHAPE: &str = r#"{"model_type": "segformer", "hidden_sizes": [8, 16, 16, 16], "depths": [1, 1, 1, 1],
    "num_attention_heads": [1, 1, 1, 1], "decoder_hidden_size": 16}"#;
const SCRATCH: &str = "--model shape.json --size 64x64 --set train.lr=3e-3 --set train.jitter=0";

/// Each pixel's class follows from its red.
fn labels(number: usize, width: u32, height: u32) -> Vec<u8> {
    frame(number, width, height).rgb.iter().step_by(3).map(|red| red / 86).collect()
}

fn workshop() -> Workshop {
    let w = Workshop::new();
    w.write("shape.json", SHAPE);
    w.images("data/images", 0..30);
    (0..30).for_each(|number| w.png(&format!("data/labels/frame{number}.png"), 101, 75, &labels(number, 101, 75)));
    w
}

#[test]
fn it_learns_validates_and_writes_a_calibrated_model() {
    for mima in ["", "--mima --set train.mask_patch=8 --set train.mask_ratio=0.3"] {
        let w = workshop();
        w.images("held/images", 40..43);
        (40..43).for_each(|number| w.png(&format!("held/labels/frame{number}.png"), 101, 75, &labels(number, 101, 75)));
        let (table, _) = w.succeed(&format!(
            "train data --validate held {SCRATCH} --classes low,mid,high --epochs 8 --canaries 2 --out out {mima}"
        ));
        let last: Vec<&str> = table.lines().find(|line| line.contains("8/8")).unwrap().split_whitespace().collect();
        assert_eq!(w.files("out").contains_key("acclimate-mima.safetensors"), !mima.is_empty());
        assert!(
            !w.path("out/training").exists()
                && w.json("out/acclimate-calibration.json")["canaries"].as_array().unwrap().len() == 2
        );

        w.succeed("replay held --model out --method frozen --report r.json");
        let (report, validated) = (w.json("r.json"), last[2].parse::<f64>().unwrap());
        assert!(validated > 60.0 && (report["miou"].as_f64().unwrap() - validated).abs() < 0.05, "{table}{report}");
        assert_eq!([&report["size"], &report["classes"][2]], ["64x64", "high"]);
        assert!(!w.succeed("replay held --model out").1.contains("uncalibrated"));
        w.refuse(&format!("train data {SCRATCH} --out out"), "holds a model already");
    }
}

#[test]
fn a_resnet_becomes_a_deeplabv3_that_adapts_under_the_guard() {
    let w = workshop();
    w.write(
        "resnet.json",
        r#"{"model_type": "resnet", "embedding_size": 8, "depths": [1, 1, 1, 1],
        "hidden_sizes": [16, 16, 32, 32], "decoder_hidden_size": 16}"#,
    );
    let train = "train data --model resnet.json --size 128x96 --set train.lr=3e-3 --set train.jitter=0 --out out";
    w.refuse(&format!("{train} --set train.output_stride=32"), "train.output_stride is 32, but must be 8 or 16");
    w.refuse("train data --model model --set train.output_stride=16 --out out", "is for DeepLabV3");
    w.succeed(&format!("{train} --set train.output_stride=16 --epochs 6 --canaries 2"));
    assert_eq!(w.json("out/config.json")["output_stride"], 16);
    let miou = |options: &str| {
        w.succeed(&format!("replay data --frames 8 --report r.json {options}"));
        w.json("r.json")["miou"].as_f64().unwrap()
    };
    // Unless training restated every batch norm, a frame's own statistics would make nonsense of the model.
    let scores = ["frozen", "bn"].map(|method| miou(&format!("--model out --method {method}")));
    let views =
        ["", "--set adapt.views=none", "--set adapt.views=small"].map(|set| miou(&format!("--model out {set}")));
    assert!(views[0] == views[1] && views[0] != views[2], "a coarse grid gets one view, unless more are asked for");
    miou("--model out --set adapt.shift=0 --state state");
    assert_eq!(w.json("r.json")["updates"]["skipped"], 0);
    w.succeed("state export --state state --out adapted");
    assert!(scores.into_iter().chain([miou("--model adapted --method frozen")]).all(|miou| miou > 40.0), "{scores:?}");
}

#[test]
fn a_run_that_is_stopped_or_killed_resumes_to_the_same_model() {
    let w = workshop();
    let train = |out: &str| format!("train data {SCRATCH} --epochs 12 --mima --out {out}");
    w.succeed(&train("whole"));
    let mut job = w.spawn(&train("parts"));
    wait_until(|| job.log().contains("1/12"));
    assert!(job.stop().code() == Some(1) && job.log().contains("the same command goes on"));
    w.refuse(&format!("{} --seed 5", train("parts")), "had `seed 0`, and this one has `seed 5`");
    w.refuse(&train("parts").replace("--epochs 12", "--frames 5"), "is to take only 5");
    w.png("data/labels/frame9.png", 101, 75, &labels(0, 101, 75));
    w.refuse(&train("parts"), "frames of signature");
    w.png("data/labels/frame9.png", 101, 75, &labels(9, 101, 75));
    let mut job = w.spawn(&format!("{} --set state.interval=0", train("parts")));
    wait_until(|| job.log().contains("/12"));
    job.kill();
    assert!(w.succeed(&train("parts")).1.contains("resuming after step") && w.files("parts") == w.files("whole"));
}

#[test]
fn a_model_is_fine_tuned_with_its_own_classes_or_new_ones() {
    let w = workshop();
    let classes = |options: &str, out: &str| {
        w.succeed(&format!("train data --frames 2 --out {out} {options}"));
        w.json(&format!("{out}/config.json"))["id2label"].as_object().unwrap().values().cloned().collect::<Vec<_>>()
    };
    assert_eq!(classes("--model model", "a"), ["sky", "building", "road", "car", "pedestrian"]);
    assert_eq!(classes("--model model --classes x,y,z", "b"), ["x", "y", "z"]);
    assert_eq!(classes("--model b0 --size 64x64", "c"), ["class 0", "class 1", "class 2"]);
    let whole = w.files("model").remove("model.safetensors").unwrap();
    let mut encoder = safetensors::SafeTensors::deserialize(&whole).unwrap().tensors();
    encoder.retain(|(name, _)| !name.starts_with("decode_head"));
    w.copy("model", "encoder");
    w.write("encoder/model.safetensors", safetensors::serialize(encoder, None).unwrap());
    assert_eq!(classes("--model encoder", "d"), ["class 0", "class 1", "class 2"]);
    assert!(w.files("a")["model.safetensors"] != w.files("model")["model.safetensors"]);
}

#[test]
fn folders_as_people_have_them_give_the_same_model() {
    let w = workshop();
    for number in 0..30 {
        let part = if number < 27 { "Train" } else { "val" };
        // Accents as macOS spells them on one side, and labels at twice the size.
        let doubled: Vec<u8> = labels(number, 101, 75)
            .chunks(101)
            .flat_map(|row| [row, row])
            .flatten()
            .flat_map(|&class| [class; 2])
            .collect();
        w.png(&format!("messy/{part}/Images/Cafe\u{301} {number}.PNG"), 101, 75, &frame(number, 101, 75).rgb);
        w.png(&format!("messy/{part}/LABELS/caf\u{e9} {number}.png"), 202, 150, &doubled);
    }
    ["Images/.DS_Store", "LABELS/._caf\u{e9} 1.png", "LABELS/Thumbs.db"]
        .iter()
        .for_each(|name| w.write(format!("messy/Train/{name}"), "stray"));
    let [clean, messy] =
        ["data", "messy"].map(|data| w.succeed(&format!("train {data} {SCRATCH} --epochs 1 --out {data}-out")).1);
    assert!(
        clean.contains("27 frames, with 3 to validate on")
            && clean == messy
            && w.files("data-out") == w.files("messy-out")
    );
}

#[test]
fn mistakes_are_named_before_training() {
    let w = workshop();
    w.images("bare/images", 0..1);
    w.refuse(&format!("train bare {SCRATCH} --out o"), "no labels/");
    w.refuse(&format!("train data {SCRATCH} --out o --epochs 0"), "train.epochs is 0");
    w.refuse(&format!("train data {SCRATCH} --out o --mima --set train.mask_patch=30"), "train.mask_patch is 30");
    w.refuse("train data --model model --out model", "holds a model already");
    w.write("two/epoch_1.pth", "one");
    w.write("two/epoch_2.pth", "two");
    w.refuse("train data --model model --out two", "holds a model already");
    w.refuse("train data --model model --out o --set adapt.lr=1", "train.lr");
    w.png("bare/labels/frame0.png", 2, 1, &[0, 255]);
    w.refuse("train bare --model b0 --out o", "class 0 alone");
    w.png("bare/labels/frame0.png", 2, 1, &[255; 2]);
    w.refuse("train bare --model model --out o", "every pixel of every label is 255");
    w.png("data/labels/frame29.png", 75, 101, &[0; 101 * 75]);
    w.refuse("train data --model model --out o", "frame29.png: it is 75x101");
    w.png("data/labels/frame29.png", 101, 75, &[250; 101 * 75]);
    w.refuse(&format!("train data {SCRATCH} --out o"), "frame29.png: it has class 250, but no label has class 3");
    w.refuse("train data --model model --out o", "frame29.png: it has class 250, but the model's are 0 to 4");
    std::fs::remove_file(w.path("data/labels/frame29.png")).unwrap();
    w.refuse("train data --model model --out o", "frame29.png: labels/ has no file of this name");
    assert!(!w.path("o").exists());
}
