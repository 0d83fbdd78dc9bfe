//! A classifier's labelled frames: a folder for each class. ImageNet-C has those under each corruption and severity.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use acclimate_pipelines::{Frame, FrameRate, Source, list_files, list_images, read_image};
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use unicode_normalization::UnicodeNormalization;

use crate::{
    Error,
    leg::{Leg, subfolder},
};

/// ImageNet-C's folders, in the order in which papers play them.
const CORRUPTIONS: &str = "gaussian_noise shot_noise impulse_noise defocus_blur glass_blur motion_blur zoom_blur snow \
    frost fog brightness contrast elastic_transform pixelate jpeg_compression";
/// The one that papers report.
const SEVERITY: &str = "5";

pub struct Album {
    root: PathBuf,
    /// In order of their names.
    folders: Vec<String>,
    /// The model's class for each folder.
    classes: Vec<usize>,
    /// Each with its folder. Shuffled, the same way every time, as classes that came one by one would give labels away.
    pictures: Vec<(PathBuf, usize)>,
}

impl Album {
    /// Those that `root` stands for, each with a name. None, if it has no folders of images.
    pub fn find(root: &Path) -> Result<Vec<(String, Self)>, Error> {
        let harshest = |corruption: &Path| Ok::<_, Error>(Self::open(&corruption.join(SEVERITY))?.map(Self::named));
        let mut found = Vec::new();
        for name in CORRUPTIONS.split_whitespace() {
            found.extend(subfolder(root, name)?.map(|corruption| harshest(&corruption)).transpose()?.flatten());
        }
        if found.is_empty() {
            found.extend(harshest(root)?);
        }
        if found.is_empty() {
            found.extend(Self::open(root)?.map(Self::named));
        }
        Ok(found)
    }

    pub fn open(root: &Path) -> Result<Option<Self>, Error> {
        let entries = fs::read_dir(root).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
        let mut folders: Vec<_> =
            entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
        folders.retain(|(name, _)| !name.starts_with('.') && name != "__MACOSX");
        folders.sort();
        let mut pictures = Vec::new();
        for (index, (_, folder)) in folders.iter().enumerate() {
            // A class may have no images, but its folder must be readable.
            let images = list_images(folder).or_else(|_| list_files(folder, &[]))?;
            pictures.extend(images.into_iter().map(|path| (path, index)));
        }
        pictures.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
        let (classes, folders) = ((0..folders.len()).collect(), folders.into_iter().map(|(name, _)| name).collect());
        Ok((!pictures.is_empty()).then(|| Self { root: root.into(), folders, classes, pictures }))
    }

    /// After its folder, or for ImageNet-C as `fog-5`.
    fn named(self) -> (String, Self) {
        let whole = if self.root.file_name().is_some() {
            self.root.clone()
        } else {
            self.root.canonicalize().unwrap_or_default()
        };
        let mut parts = whole.iter().rev().map(|part| part.to_string_lossy());
        let name = match (parts.next().unwrap_or_default(), parts.next()) {
            (severity, Some(corruption)) if severity.parse::<u8>().is_ok() => format!("{corruption}-{severity}"),
            (name, _) => name.into(),
        };
        (name, self)
    }

    pub fn len(&self) -> u64 {
        self.pictures.len() as u64
    }

    /// A frame's file, and its class.
    pub fn get(&self, index: u64) -> (&Path, usize) {
        let (path, folder) = &self.pictures[index as usize];
        (path, self.classes[*folder])
    }

    pub fn folders(&self) -> &[String] {
        &self.folders
    }

    /// Finds each folder's class among the model's `names`: by name, by id, or by the order of ImageNet's synsets.
    pub fn match_classes(&mut self, names: &[String]) -> Result<(), Error> {
        let index = Index::of(names);
        let is_imagenet = self.folders.len() == names.len() && self.folders.iter().all(|name| synset(name).is_some());
        let mut is_used = vec![false; self.folders.len()];
        self.pictures.iter().for_each(|&(_, folder)| is_used[folder] = true);
        for (at, folder) in self.folders.iter().enumerate().filter(|&(at, _)| is_used[at]) {
            let by_id = folder.parse().ok().filter(|&id| id < names.len());
            let problem = match (index.find(folder), by_id) {
                (&[class], _) | ([], Some(class)) if !is_imagenet || synset(folder) == Some("") => {
                    self.classes[at] = class;
                    continue;
                }
                _ if is_imagenet => {
                    self.classes[at] = at;
                    continue;
                }
                ([], _) if synset(folder) == Some("") => format!(
                    "synsets go by their order, which takes a folder for each of the model's {} classes, and there are {}; \
                     add empty ones, or name the folders after their classes",
                    names.len(),
                    self.folders.len()
                ),
                ([], _) => format!("the model has no class of this name or id; its first is `{}`", names[0]),
                (several, _) => {
                    format!("the model's classes {several:?} all have this name; name the folder by its id")
                }
            };
            return Err(Error::bad_input(&self.root.join(folder), problem));
        }
        Ok(())
    }

    fn refuse_for_masks(&self) -> Error {
        let problem =
            "a leg is a folder holding images/ and, optionally, labels/; folders of classes are for a classifier";
        Error::bad_input(&self.root, problem)
    }
}

/// Holds `legs` to the kind of label that the model has, and matches a classifier's folders to its classes.
pub fn suit<'a>(legs: impl IntoIterator<Item = &'a mut Leg>, names: &[String], classifies: bool) -> Result<(), Error> {
    legs.into_iter().try_for_each(|leg| match (leg.is_labelled(), leg.album_mut()) {
        (_, Some(album)) if classifies => album.match_classes(names),
        (_, Some(album)) => Err(album.refuse_for_masks()),
        (true, None) if classifies => Err(Error::BadInput(format!(
            "{}: its labels are masks, and this model is a classifier; give a folder with a folder for each class",
            leg.name
        ))),
        (_, None) => Ok(()),
    })
}

/// Its frames without their classes, from the last.
impl Source for Album {
    fn next_frame(&mut self) -> Result<Option<Frame>, acclimate_pipelines::Error> {
        self.pictures.pop().map(|(path, _)| read_image(&path)).transpose()
    }

    fn frame_count(&self) -> Option<u64> {
        Some(self.len())
    }

    fn frame_rate(&self) -> Option<FrameRate> {
        None
    }
}

/// What follows WordNet's id of a noun, such as `n01440764`, if `name` starts with one.
fn synset(name: &str) -> Option<&str> {
    let (digits, rest) = name.strip_prefix(['n', 'N'])?.split_at_checked(8)?;
    digits.bytes().all(|digit| digit.is_ascii_digit()).then_some(rest)
}

/// Classes by their very names, by the letters of those, and by each of their synonyms, as in `tench, Tinca tinca`.
struct Index([HashMap<String, Vec<usize>>; 3]);

impl Index {
    fn of(names: &[String]) -> Self {
        let mut maps: [HashMap<String, Vec<usize>>; 3] = Default::default();
        for (class, name) in names.iter().enumerate() {
            let synonyms = name.split(',').map(|synonym| (2, letters(synonym)));
            for (map, key) in [(0, name.clone()), (1, letters(name))].into_iter().chain(synonyms) {
                let classes = maps[map].entry(key).or_default();
                classes.extend(Some(class).filter(|class| classes.last() != Some(class)));
            }
        }
        Self(maps)
    }

    fn find(&self, folder: &str) -> &[usize] {
        let loose = letters(synset(folder).filter(|rest| !rest.is_empty()).unwrap_or(folder));
        let keys = [folder, &loose, &loose];
        self.0.iter().zip(keys).find_map(|(map, key)| map.get(key)).map_or(&[], Vec::as_slice)
    }
}

fn letters(name: &str) -> String {
    name.to_lowercase().nfc().filter(|letter| letter.is_alphanumeric()).collect()
}
