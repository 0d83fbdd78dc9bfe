//! Each data set's classes, and how its label files spell them.

use super::store::File;
use crate::{Error, Mask};

const IGNORED: u8 = 255;

pub struct Scheme {
    pub classes: &'static [&'static str],
    spelling: Spelling,
}

enum Spelling {
    /// Grey values or palette indices.
    Values(Ids),
    /// The red channel.
    Red(Ids),
    /// The colours of each class, and those that are ignored last.
    Colours(&'static [&'static [[u8; 3]]]),
}

/// The value of each class. Others up to the `highest` are ignored.
struct Ids {
    of_classes: &'static [u8],
    highest: u8,
}

const CITYSCAPES: &[&str] = &[
    "road",
    "sidewalk",
    "building",
    "wall",
    "fence",
    "pole",
    "traffic light",
    "traffic sign",
    "vegetation",
    "terrain",
    "sky",
    "person",
    "rider",
    "car",
    "truck",
    "bus",
    "train",
    "motorcycle",
    "bicycle",
];
const CAMVID: &[&str] =
    &["sky", "building", "pole", "road", "sidewalk", "tree", "sign", "fence", "car", "pedestrian", "bicyclist"];
const IN_ORDER: &[u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18];

/// Cityscapes' `labelIds`. GTA5 adds 34, for number plates.
pub static LABEL_IDS: Scheme = Scheme {
    classes: CITYSCAPES,
    spelling: Spelling::Values(Ids {
        of_classes: &[7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33],
        highest: 34,
    }),
};

/// Cityscapes' `trainIds`.
pub static TRAIN_IDS: Scheme =
    Scheme { classes: CITYSCAPES, spelling: Spelling::Values(Ids { of_classes: IN_ORDER, highest: 18 }) };

/// The 14 of CARLA's 23 classes that are scored.
pub static SHIFT: Scheme = Scheme {
    classes: &[
        "building",
        "fence",
        "pedestrian",
        "pole",
        "road line",
        "road",
        "sidewalk",
        "vegetation",
        "vehicle",
        "wall",
        "traffic sign",
        "sky",
        "traffic light",
        "terrain",
    ],
    spelling: Spelling::Red(Ids { of_classes: &[1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 18, 22], highest: 22 }),
};

pub static CAMVID_IDS: Scheme =
    Scheme { classes: CAMVID, spelling: Spelling::Values(Ids { of_classes: IN_ORDER.split_at(11).0, highest: 11 }) };

/// The 32 original classes, in the usual 11 groups.
pub static CAMVID_COLOURS: Scheme = Scheme {
    classes: CAMVID,
    spelling: Spelling::Colours(&[
        &[[128, 128, 128]],
        // With archways, bridges, tunnels and walls.
        &[[128, 0, 0], [192, 0, 128], [0, 128, 64], [64, 0, 64], [64, 192, 0]],
        // With cones.
        &[[192, 192, 128], [0, 0, 64]],
        // With both kinds of lane marking.
        &[[128, 64, 128], [128, 0, 192], [192, 0, 64]],
        // With parking blocks and shoulders.
        &[[0, 0, 192], [64, 192, 128], [128, 128, 192]],
        // With other plants.
        &[[128, 128, 0], [192, 192, 0]],
        // With text and traffic lights.
        &[[192, 128, 128], [128, 128, 64], [0, 64, 64]],
        &[[64, 64, 128]],
        // With pickups, lorries and buses, trains, and whatever else moves.
        &[[64, 0, 128], [64, 128, 192], [192, 128, 192], [192, 64, 128], [128, 64, 64]],
        // With animals, prams and children.
        &[[64, 64, 0], [64, 128, 64], [64, 0, 192], [192, 128, 64]],
        // With motorcycles.
        &[[0, 128, 192], [192, 0, 192]],
        &[[0, 0, 0]],
    ]),
};

impl Scheme {
    /// The label, with each class as its place in `classes`.
    pub fn read(&self, file: &File) -> Result<Mask, Error> {
        let foreign = |problem| Error::unusable(&file.path(), problem, "use the labels as they were downloaded");
        let (mut mask, ids) = match &self.spelling {
            Spelling::Values(ids) => (file.values()?, ids),
            Spelling::Red(ids) => (by_pixel(file, |[red, ..]| red)?, ids),
            Spelling::Colours(groups) => {
                let (mut last, mut strays) = (None, 0);
                let mask = by_pixel(file, |colour| {
                    let search = || (colour, groups.iter().position(|group| group.contains(&colour)));
                    let (_, group) = *last.insert(last.filter(|&(known, _)| known == colour).unwrap_or_else(search));
                    strays += usize::from(group.is_none());
                    group.filter(|&group| group < self.classes.len()).map_or(IGNORED, |group| group as u8)
                })?;
                // A few are in the download.
                if 2 * strays > mask.classes.len() {
                    return Err(foreign("most of its colours are none of the data set's".into()));
                }
                return Ok(mask);
            }
        };
        let highest = mask.classes.iter().map(|&value| if value == IGNORED { 0 } else { value }).max().unwrap_or(0);
        if highest > ids.highest {
            return Err(foreign(format!("it has the value {highest}, but the data set's end at {}", ids.highest)));
        }
        let mut classes = [IGNORED; 256];
        (0..).zip(ids.of_classes).for_each(|(class, &id)| classes[usize::from(id)] = class);
        mask.classes.iter_mut().for_each(|value| *value = classes[usize::from(*value)]);
        Ok(mask)
    }
}

fn by_pixel(file: &File, value: impl FnMut([u8; 3]) -> u8) -> Result<Mask, Error> {
    let frame = file.image()?;
    Ok(Mask {
        width: frame.width,
        height: frame.height,
        classes: frame.rgb.as_chunks().0.iter().copied().map(value).collect(),
    })
}
