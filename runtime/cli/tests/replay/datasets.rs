//! Public data sets as legs and as data. Each layout has its own test in `pipelines`.

use acclimate_pipelines::read_label;
use serde_json::{Value, json};

use crate::common::{Workshop, frame};

/// The file of a frame of Cityscapes, without its ending.
fn cityscapes(kind: &str, split: &str, number: usize) -> String {
    format!("cs/{kind}/{split}/ulm/ulm_000000_{number:06}_{kind}")
}

/// Stripes of road, sky, cars and bicycles.
fn add_split(w: &Workshop, split: &str, frames: usize) {
    for number in 0..frames {
        w.png(&(cityscapes("leftImg8bit", split, number) + ".png"), 64, 48, &frame(number, 64, 48).rgb);
        w.png(&(cityscapes("gtFine", split, number) + "_labelIds.png"), 4, 1, &[7, 23, 26, 33]);
    }
}

fn name_classes(w: &Workshop, names: [&str; 5]) {
    let mut config = w.json("model/config.json");
    config["id2label"] = (0..5).map(|id| (id.to_string(), json!(names[id]))).collect();
    w.write("model/config.json", config.to_string());
}

fn legs(w: &Workshop, arguments: &str) -> (Vec<Value>, String) {
    let (_, log) = w.succeed(&format!("replay {arguments} --model model --size 64x64 --method frozen --report r.json"));
    (w.json("r.json")["legs"].as_array().unwrap().clone(), log)
}

#[test]
fn a_data_sets_labels_go_to_the_models_classes_by_name() {
    let w = Workshop::new();
    add_split(&w, "val", 2);
    let (_, log) = legs(&w, "cs --masks masks");
    assert!(log.contains("no class for the data set's sidewalk, wall"), "{log}");
    // Labels that agree with the masks, but for a row of bicycles, of which the model knows nothing.
    for number in 0..2 {
        let mask =
            read_label(&w.path(format!("masks/1/cityscapes-val/ulm_000000_{number:06}_leftImg8bit.png"))).unwrap();
        let mut ids: Vec<_> = mask.classes.iter().map(|&class| [23, 11, 7, 26, 24][usize::from(class)]).collect();
        ids[..64].fill(33);
        w.png(&(cityscapes("gtFine", "val", number) + "_labelIds.png"), 64, 48, &ids);
    }
    let agreeing = legs(&w, "cs").0.remove(0);
    assert_eq!((&agreeing["leg"], &agreeing["miou"]), (&json!("cityscapes-val"), &json!(100.0)));

    name_classes(&w, ["pedestrian", "sky", "building", "road", "car"]);
    assert_eq!(legs(&w, "cs").0[0]["miou"], 0.0);

    // A class that the data set lacks has no IoU, though the model answers with it.
    let seen = agreeing["class_iou"].as_array().unwrap().iter().position(|iou| !iou.is_null()).unwrap();
    let mut names = ["sky", "building", "road", "car", "pedestrian"];
    names[(seen + 1) % 5] = std::mem::replace(&mut names[seen], "puddle");
    name_classes(&w, names);
    let ious = legs(&w, "cs").0[0]["class_iou"].clone();
    assert!(ious[seen].is_null() && ious[(seen + 1) % 5] == 0.0, "{ious}");

    name_classes(&w, ["sky", "crop", "weed", "soil", "stone"]);
    w.refuse("replay cs --model model", "bicycle, but the model's are sky, crop");
    w.refuse("replay cs/train --model model", "Cityscapes has no train, but has val");
}

#[test]
fn a_leg_under_corruptions_is_fifteen_legs() {
    let w = Workshop::new();
    add_split(&w, "val", 1);
    let names: Vec<_> = legs(&w, "cs@corruptions:2 cs/ulm@fog_c").0.iter().map(|leg| leg["leg"].clone()).collect();
    assert_eq!(names.len(), 16);
    let expected =
        ["gaussian_noise:2", "jpeg_compression:2", "fog_c"].map(|name| json!(format!("cityscapes-val@{name}")));
    assert_eq!([0, 14, 15].map(|place| names[place].clone()), expected);
}

#[test]
fn train_and_calibrate_take_a_data_sets_training_split() {
    let w = Workshop::new();
    add_split(&w, "train", 21);
    add_split(&w, "val", 2);
    w.write("shape/config.json", {
        let mut config = w.json("model/config.json");
        config.as_object_mut().unwrap().retain(|key, _| !key.contains("label"));
        config.to_string()
    });
    let (_, log) = w.succeed("train cs --model shape --size 64x64 --frames 2 --out trained");
    assert!(log.contains("over 21 frames, with 2 to validate on"), "{log}");
    assert_eq!(w.json("trained/config.json")["id2label"]["18"], "bicycle");
    let (out, log) = w.succeed("calibrate cs --model model --size 64x64 --out calibrated");
    assert!((out + &log).contains("21 frames"));

    // A model that has as many classes and no names is taken to have the data set's.
    let mut config = w.json("trained/config.json");
    config["id2label"] = (0..19).map(|id| (id.to_string(), json!(format!("LABEL_{id}")))).collect();
    w.copy("trained", "model");
    let (named, _) = legs(&w, "cs");
    w.write("model/config.json", config.to_string());
    let (unnamed, log) = legs(&w, "cs");
    assert!(log.contains("taken to be road, sidewalk") && unnamed[0]["class_iou"] == named[0]["class_iou"], "{log}");
}
