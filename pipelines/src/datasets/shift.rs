//! SHIFT: a leg for each condition, or for each change of condition, as its tables of sequences tell them.

use std::{collections::HashMap, io::Read, path::Path};

use super::{
    batch::{Batch, Side},
    labels::SHIFT,
    store::inside,
};
use crate::source::open_file;

const SPEEDS: [&str; 3] = ["1x", "10x", "100x"];
const VIEWS: [&str; 6] = ["front", "left_45", "left_90", "right_45", "right_90", "left_stereo"];
const SPLITS: [&str; 5] = ["train", "val", "test", "minival", "minitest"];
/// In the order of the legs. Any others come last.
const CONDITIONS: [&str; 11] = [
    "daytime_to_night",
    "clear_to_foggy",
    "clear_to_rainy",
    "clear",
    "cloudy",
    "overcast",
    "foggy",
    "rainy",
    "daytime",
    "dawn_dusk",
    "night",
];

pub const SOURCE: &[&str] = &["discrete", "images"];
/// The benchmark is the drives that start in clear daytime.
pub const USUAL: &[&[&str]] =
    &[&["continuous"], &SPEEDS, &["videos", "images"], &VIEWS, &["from_clear"], &["from_daytime"]];

pub fn batches(root: &Path) -> Vec<Batch> {
    let mut batches = Vec::new();
    for kind in ["continuous", "discrete"].into_iter().filter(|kind| inside(root, &[kind]).is_some()) {
        for rate in ["videos", "images"] {
            for speed in if kind == "continuous" { &SPEEDS[..] } else { &[""] } {
                for (split, view) in SPLITS.into_iter().flat_map(|split| VIEWS.map(|view| (split, view))) {
                    batches.extend(camera(root, [kind, rate, speed, split, view]).unwrap_or_default());
                }
            }
        }
    }
    batches
}

/// The sequences of one camera, by leg.
fn camera(root: &Path, way @ [_, rate, speed, split, view]: [&str; 5]) -> Option<Vec<Batch>> {
    let way: Vec<_> = way.into_iter().filter(|part| !part.is_empty()).collect();
    let folder = inside(root, &[&way.join("/")])?;
    let images = inside(&folder, &["img", "img.zip", "img_decompressed.zip", "img.tar"])?;
    let labels = inside(&folder, &["semseg", "semseg.zip"]).map(|path| Side::new(&path, &format!("_semseg_{view}")));
    let camera = Batch::new(root, "", &way, Side::new(&images, &format!("_img_{view}")), labels, &SHIFT);
    let Some(sequences) = inside(&folder, &["seq.csv"]).and_then(|table| sequences(&table)) else {
        return Some(vec![Batch { missing_table: Some(folder.join("seq.csv")), ..camera }]);
    };
    let unusual = [speed, rate, view].into_iter().filter(|&part| match part {
        "images" => !speed.is_empty(),
        "videos" => speed.is_empty(),
        _ => !["", "1x", "front"].contains(&part),
    });
    let name = ["shift", split].into_iter().chain(unusual).collect::<Vec<_>>().join("-");
    let batch = |[video, weather, time, change]: [String; 4]| {
        let (leg, starts) = match change.is_empty() {
            true => (vec![weather, time], vec![]),
            false => (vec![change], vec![format!("from_{weather}"), format!("from_{time}")]),
        };
        let mut batch = Batch {
            leg: format!("{name}-{}", leg.join("-")),
            prefix: format!("{video}_"),
            folder: video,
            ..camera.clone()
        };
        let place = |word: &String| CONDITIONS.iter().position(|known| known == word).unwrap_or(CONDITIONS.len());
        let order = (leg.iter().map(place).collect::<Vec<_>>(), batch.leg.clone());
        batch.choices.extend(leg.into_iter().chain(starts));
        (order, batch)
    };
    let mut batches: Vec<_> = sequences.into_iter().map(batch).collect();
    batches.sort_by(|(one, _), (other, _)| one.cmp(other));
    Some(batches.into_iter().map(|(_, batch)| batch).collect())
}

/// Each one's name, first weather, first time of day and change, if the table lists any. No value has a comma.
fn sequences(table: &Path) -> Option<Vec<[String; 4]>> {
    let mut text = String::new();
    open_file(table).ok()?.take(16 << 20).read_to_string(&mut text).ok()?;
    // They become names of files.
    let plain = |cell: &str| {
        cell.trim_matches(['\u{feff}', '"', ' '])
            .replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "_")
    };
    let mut rows = text.lines().filter(|line| !line.trim().is_empty()).map(|line| line.split(',').map(plain));
    let heads: Vec<_> = rows.next()?.collect();
    let sequence = |row| {
        let mut cells: HashMap<_, _> = heads.iter().map(String::as_str).zip(row).collect();
        let [video, weather, time, change] =
            ["video", "start_weather_coarse", "start_timeofday_coarse", "shift_type"].map(|head| cells.remove(head));
        Some([video?, weather?, time?, change.unwrap_or_default()])
    };
    rows.map(sequence).collect::<Option<Vec<_>>>().filter(|sequences| !sequences.is_empty())
}
