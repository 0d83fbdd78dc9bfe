//! A city or a sequence: one folder of images, paired with one of labels.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    labels::Scheme,
    store::{File, Store},
};
use crate::{Error, images::EXTENSIONS, source::has_extension};

#[derive(Clone)]
pub struct Sample {
    pub stem: String,
    pub image: File,
    pub label: Option<File>,
}

/// Where images or labels are, and how their names end before the extension.
#[derive(Clone)]
pub struct Side {
    pub store: Arc<Store>,
    pub ending: String,
}

/// It is cheap to make: no file is listed until its samples are asked for.
#[derive(Clone)]
pub struct Batch {
    /// Batches that follow each other with the same name make one leg.
    pub leg: String,
    /// Its split and conditions.
    pub choices: Vec<String>,
    /// The same on both sides.
    pub folder: String,
    pub images: Side,
    pub labels: Option<Side>,
    pub scheme: &'static Scheme,
    /// Whether a frame belongs to it, by its name in lower case and whether its label is there.
    pub holds: fn(&str, bool) -> bool,
    /// What sets its frames' names apart from those of other batches.
    pub prefix: String,
    /// A table that should have told its folders and conditions.
    pub missing_table: Option<PathBuf>,
    /// The folders from the root down to either side.
    pub way: Vec<String>,
}

impl Side {
    pub fn new(path: &Path, ending: &str) -> Self {
        Self { store: Arc::new(Store::at(path)), ending: ending.into() }
    }

    /// Names of files, by what comes before their ending in lower case.
    fn list(&self, folder: &str) -> Result<BTreeMap<String, String>, Error> {
        let ending = self.ending.to_lowercase();
        let keyed = |name: String| Some((name.rsplit_once('.')?.0.to_lowercase().strip_suffix(&ending)?.into(), name));
        let names = self.store.list(folder)?.into_iter();
        Ok(names
            .filter(|name| !name.starts_with('.') && has_extension(name.as_ref(), EXTENSIONS))
            .filter_map(keyed)
            .collect())
    }

    fn file(&self, folder: &str, name: &str) -> File {
        File { store: self.store.clone(), name: Path::new(folder).join(name) }
    }
}

impl Batch {
    /// Its leg is named after the data set and the `choices`.
    pub fn new(
        root: &Path,
        name: &str,
        choices: &[&str],
        images: Side,
        labels: Option<Side>,
        scheme: &'static Scheme,
    ) -> Self {
        let paths = [Some(&images), labels.as_ref()].into_iter().flatten().map(|side| &side.store.path);
        let way = paths.flat_map(|path| path.strip_prefix(root)).flatten().map(|part| part.to_string_lossy().into());
        Self {
            leg: [&[name], choices].concat().join("-"),
            choices: choices.iter().map(|&choice| choice.into()).collect(),
            way: way.collect(),
            folder: String::new(),
            prefix: String::new(),
            holds: |_, _| true,
            missing_table: None,
            images,
            labels,
            scheme,
        }
    }

    /// Whether the word names it, in any letter case and with `-` for `_`.
    pub fn has(&self, word: &str) -> bool {
        let plain = |letter: u8| if letter == b'-' { b'_' } else { letter.to_ascii_lowercase() };
        let mut own = self.choices.iter().chain(&self.way).chain([&self.folder]);
        own.any(|own| own.bytes().map(plain).eq(word.bytes().map(plain)))
    }

    pub fn samples(&self, wants_labels: bool) -> Result<Vec<Sample>, Error> {
        if let Some(table) = &self.missing_table {
            return Err(Error::unusable(table, "it is missing, or no table of sequences", "download the seq group"));
        }
        let labels = self.labels.as_ref().map(|side| side.list(&self.folder)).transpose()?.unwrap_or_default();
        let images = if !self.images.store.holds_videos() {
            self.images.list(&self.folder)?
        } else if self.labels.is_some() {
            // Counting a video's frames would mean unpacking it.
            labels.keys().map(|key| (key.clone(), format!("{key}{}.jpg", self.images.ending))).collect()
        } else {
            let remedy = "download the semseg group too, or unpack the videos to img/";
            return Err(Error::unusable(&self.images.store.path, "its frames are known by their labels", remedy));
        };
        let side = self.labels.as_ref().filter(|_| wants_labels);
        let sample = |(key, name): (&String, &String)| {
            let image = self.images.file(&self.folder, name);
            let label = side.map(|side| {
                labels.get(key).map(|name| side.file(&self.folder, name)).ok_or_else(|| {
                    let label = side
                        .file(&self.folder, &format!("{}{}.png", name.get(..key.len()).unwrap_or(key), side.ending));
                    let problem = format!("its label, {}, is missing", label.path().display());
                    Error::unusable(&image.path(), problem, "unpack the labels again")
                })
            });
            let stem = self.prefix.clone() + name.rsplit_once('.').map_or("", |(stem, _)| stem);
            Ok(Sample { stem, label: label.transpose()?, image })
        };
        images
            .iter()
            .filter(|(key, _)| (self.holds)(key, side.is_none() || labels.contains_key(*key)))
            .map(sample)
            .collect()
    }
}
