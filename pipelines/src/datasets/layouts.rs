//! The folders of each data set. An archive may have been unpacked in place, or into a folder named after it.

use std::path::{Path, PathBuf};

use super::{
    batch::{Batch, Side},
    labels::{CAMVID_COLOURS, CAMVID_IDS, LABEL_IDS, TRAIN_IDS},
    shift,
    store::{inside, names_in},
};
use crate::{list_images, source::open_file};

pub struct Layout {
    pub title: &'static str,
    /// In the benchmark's order. There are none if the folder is not this data set's root.
    pub batches: fn(&Path) -> Vec<Batch>,
    /// The split that results are published on.
    pub benchmark: &'static str,
    /// The words for the part that models are trained on.
    pub source: &'static [&'static str],
    /// Other choices, each with the usual word first.
    pub usual: &'static [&'static [&'static str]],
}

const fn layout(title: &'static str, batches: fn(&Path) -> Vec<Batch>, benchmark: &'static str) -> Layout {
    Layout { title, batches, benchmark, source: &[], usual: &[] }
}

pub const LAYOUTS: &[Layout] = &[
    layout("Cityscapes", cityscapes, "val"),
    layout("ACDC", acdc, "train"),
    layout("Dark Zurich", dark_zurich, "val"),
    layout("BDD100K", bdd100k, "val"),
    layout("GTA5", gta5, "train"),
    layout("CamVid", camvid, "test"),
    Layout { source: shift::SOURCE, usual: shift::USUAL, ..layout("SHIFT", shift::batches, "val") },
];

const SPLITS: [&str; 3] = ["train", "val", "test"];

/// A batch for each folder of its images.
fn by_folder(batch: Batch) -> Vec<Batch> {
    let images = &batch.images.store.path;
    let folders = names_in(images).unwrap_or_default().into_iter().filter(|name| images.join(name).is_dir());
    folders.map(|folder| Batch { folder, ..batch.clone() }).collect()
}

fn side(base: &Option<PathBuf>, way: &str, ending: &str) -> Option<Side> {
    Some(Side::new(&inside(base.as_ref()?, &[way])?, ending))
}

/// `folder`, as it comes out of `archive`.
fn unpacked(root: &Path, archive: &str, folder: &str) -> Option<PathBuf> {
    inside(root, &[folder, &format!("{archive}/{folder}")])
}

/// Labels may also lie beside the root, if that is the folder of the images' archive.
fn labels(root: &Path, archive: &str, folder: &str) -> Option<PathBuf> {
    unpacked(root, archive, folder).or_else(|| inside(root.parent()?, &[&format!("{archive}/{folder}")]))
}

fn cityscapes(root: &Path) -> Vec<Batch> {
    let images = unpacked(root, "leftImg8bit_trainvaltest", "leftImg8bit");
    let split = |split| {
        let images = side(&images, split, "_leftImg8bit")?;
        let labels = match split {
            // Its files mark the bonnet and the border alone.
            "test" => None,
            "train_extra" => side(&inside(root, &["gtCoarse"]), split, "_gtCoarse_labelIds"),
            _ => side(&labels(root, "gtFine_trainvaltest", "gtFine"), split, "_gtFine_labelIds"),
        };
        Some(by_folder(Batch::new(root, "cityscapes", &[split], images, labels, &LABEL_IDS)))
    };
    ["train", "val", "test", "train_extra"].into_iter().filter_map(split).flatten().collect()
}

fn acdc(root: &Path) -> Vec<Batch> {
    let images = unpacked(root, "rgb_anon_trainvaltest", "rgb_anon");
    let part = |split: &str, condition| {
        let (way, kind) = (format!("{condition}/{split}"), if split.ends_with("_ref") { "_ref" } else { "" });
        let images = side(&images, &way, &format!("_rgb{kind}_anon"))?;
        let labels = labels(root, &format!("gt_trainval{kind}"), "gt");
        let labels = side(&labels, &way, &format!("_gt{kind}_labelTrainIds"));
        let mut batch = Batch::new(root, "acdc", &[split, condition], images, labels, &TRAIN_IDS);
        if !kind.is_empty() {
            // Only some of the same places in clear weather are labelled.
            batch.holds = |_, is_labelled| is_labelled;
        }
        Some(by_folder(batch))
    };
    let splits = ["train", "val", "test", "train_ref", "val_ref", "test_ref"].into_iter();
    splits
        .flat_map(|split| ["fog", "night", "rain", "snow"].map(|condition| part(split, condition)))
        .flatten()
        .flatten()
        .collect()
}

fn dark_zurich(root: &Path) -> Vec<Batch> {
    let part = |split, light| {
        let archive = format!("Dark_Zurich_{split}_anon{}", if split == "test" { "_withoutGt" } else { "" });
        let way = format!("{split}/{light}");
        let images = side(&unpacked(root, &archive, "rgb_anon"), &way, "_rgb_anon")?;
        let labels = side(&unpacked(root, &archive, "gt"), &way, "_gt_labelTrainIds");
        Some(by_folder(Batch::new(root, "dark-zurich", &[split, light], images, labels, &TRAIN_IDS)))
    };
    SPLITS
        .into_iter()
        .flat_map(|split| ["day", "twilight", "night"].map(|light| part(split, light)))
        .flatten()
        .flatten()
        .collect()
}

/// The release of 2020, or else that of 2018.
fn bdd100k(root: &Path) -> Vec<Batch> {
    let base = inside(root, &["bdd100k"]).or(Some(root.into()));
    let release = |(images, labels, ending)| {
        let split = |split| {
            let images = side(&base, &format!("{images}/{split}"), "")?;
            Some(Batch::new(
                root,
                "bdd100k",
                &[split],
                images,
                side(&base, &format!("{labels}/{split}"), ending),
                &TRAIN_IDS,
            ))
        };
        Some(SPLITS.into_iter().filter_map(split).collect::<Vec<_>>()).filter(|batches| !batches.is_empty())
    };
    let releases = [("images/10k", "labels/sem_seg/masks", ""), ("seg/images", "seg/labels", "_train_id")];
    releases.into_iter().find_map(release).unwrap_or_default()
}

/// It is laid out as any leg is, and known by its names and by its palette, which has Cityscapes' colours at their ids.
fn gta5(root: &Path) -> Vec<Batch> {
    const COLOURS: [(usize, [u8; 3]); 4] =
        [(7, [128, 64, 128]), (11, [70, 70, 70]), (23, [70, 130, 180]), (26, [0, 0, 142])];
    let batch = || {
        let (images, labels) = (inside(root, &["images"])?, inside(root, &["labels"])?);
        let first = list_images(&labels).ok()?.swap_remove(0);
        first.file_stem()?.to_str().filter(|stem| stem.len() == 5 && stem.parse::<u32>().is_ok())?;
        let reader = png::Decoder::new(open_file(&first).ok()?).read_info().ok()?;
        let palette = reader.info().palette.as_ref()?.as_chunks().0;
        COLOURS.iter().all(|(id, colour)| palette.get(*id) == Some(colour)).then_some(())?;
        let batch = Batch::new(root, "", &["train"], Side::new(&images, ""), Some(Side::new(&labels, "")), &LABEL_IDS);
        Some(Batch { leg: "gta5".into(), ..batch })
    };
    batch().into_iter().collect()
}

/// SegNet's copy in 11 classes, or else the original, which is split as that copy is.
fn camvid(root: &Path) -> Vec<Batch> {
    let base = Some(root.into());
    let copy = |split| {
        let labels = side(&base, &format!("{split}annot"), "")?;
        Some(Batch::new(root, "camvid", &[split], side(&base, split, "")?, Some(labels), &CAMVID_IDS))
    };
    let original = |(split, holds)| {
        let images = side(&base, "701_StillsRaw_full", "")?;
        // The archive of labels has no folder in it.
        let loose = || names_in(root).ok()?.iter().any(|name| name.ends_with("_L.png")).then(|| Side::new(root, "_L"));
        let labels = side(&base, "LabeledApproved_full", "_L").or_else(loose);
        Some(Batch { holds, ..Batch::new(root, "camvid", &[split], images, labels, &CAMVID_COLOURS) })
    };
    let holds: [fn(&str, bool) -> bool; 3] = [
        |name, _| camvid_split(name) == "train",
        |name, _| camvid_split(name) == "val",
        |name, _| camvid_split(name) == "test",
    ];
    let copies: Vec<_> = SPLITS.into_iter().filter_map(copy).collect();
    if copies.is_empty() { SPLITS.into_iter().zip(holds).filter_map(original).collect() } else { copies }
}

fn camvid_split(name: &str) -> &'static str {
    let (drive, number) = name.split_once('_').unwrap_or_default();
    match (drive, number.parse().unwrap_or(0)) {
        ("seq05vd", _) | ("0001tp", 8550..) => "test",
        ("0016e5", 7959..=8159) => "val",
        _ => "train",
    }
}
