//! `acclimate replay`, as a user calls it.

mod classifier;
mod common;
#[path = "replay/datasets.rs"]
mod datasets;
#[path = "replay/reports.rs"]
mod reports;

use acclimate_pipelines::read_label;
use common::{FAST, Workshop};
use serde_json::json;

/// Labels each of a leg's images with what `label` makes of the frozen model's mask.
fn labelled_leg(w: &Workshop, leg: &str, numbers: std::ops::Range<usize>, label: impl Fn(usize, u8) -> u8) {
    w.images(&format!("{leg}/images"), numbers.clone());
    w.succeed(&format!("run {leg}/images --model model --method frozen --masks {leg}/frozen"));
    for (index, number) in numbers.enumerate() {
        let mask = read_label(&w.path(format!("{leg}/frozen/{index:06}.png"))).unwrap();
        let labels: Vec<u8> = mask.classes.iter().enumerate().map(|(at, &class)| label(at, class)).collect();
        w.png(&format!("{leg}/labels/frame{number}.png"), mask.width, mask.height, &labels);
    }
}

#[test]
fn legs_are_scored_round_by_round() {
    let w = Workshop::new();
    labelled_leg(&w, "right", 8..11, |at, class| if at % 2 == 0 { class } else { 255 });
    labelled_leg(&w, "wrong", 0..2, |_, class| (class + 1) % 5);
    w.images("unlabelled/Images", 0..1);
    w.write("right/images/.DS_Store", "stray");
    w.write("right/labels/notes.txt", "stray");
    let command =
        "replay right wrong/ unlabelled right --rounds 2 --model model --method frozen --masks masks --report r.json";
    let (table, _) = w.succeed(command);

    let report = w.json("r.json");
    let legs: Vec<_> =
        report["legs"].as_array().unwrap().iter().map(|leg| json!([leg["round"], leg["leg"], leg["miou"]])).collect();
    let round = |n: u32| {
        [
            json!([n, "right", 100.0]),
            json!([n, "wrong", 0.0]),
            json!([n, "unlabelled", null]),
            json!([n, "right-2", 100.0]),
        ]
    };
    assert_eq!(legs, [round(1), round(2)].concat());
    assert_eq!([&report["miou"], &report["frames"]], [&json!(66.67), &json!(18)]);
    assert_eq!(report["legs"][0]["class_iou"].as_array().unwrap().len(), 5);
    let rows: Vec<String> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        [&rows[1], &rows[3], &rows[9]],
        ["1 right 3 100.00 100.00 -", "1 unlabelled 1 - - -", "mean 18 66.67 66.67 -"]
    );
    assert!(w.files("masks/2/right-2").into_keys().eq(["frame10.png", "frame8.png", "frame9.png"]));
}

#[test]
fn neither_labels_nor_the_ends_of_legs_reach_the_model() {
    let w = Workshop::new();
    labelled_leg(&w, "a", 1..4, |at, _| (at % 5) as u8);
    labelled_leg(&w, "b", 4..8, |_, class| class);
    w.images("plain", 1..8);
    let (table, _) = w.succeed(&format!("replay a b --model model --masks legs --set adapt.gate=full {FAST}"));
    w.succeed(&format!("run plain --model model --masks whole --set adapt.gate=full {FAST}"));
    assert!([w.contents("legs/1/a"), w.contents("legs/1/b")].concat() == w.contents("whole"));
    assert_eq!(table.matches("100%").count(), 3, "{table}");
}
