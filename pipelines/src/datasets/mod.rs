//! Public data sets as they are downloaded. `docs/datasets.md` lists the layouts.
//!
//! A path is a data set's root, and then any words that narrow it: `acdc/night/val`. They need not be its folders.

mod batch;
mod labels;
mod layouts;
mod shift;
mod store;

use std::path::{Path, PathBuf};

use batch::{Batch, Sample};
use labels::Scheme;
use layouts::{LAYOUTS, Layout};

use crate::{Error, Frame, Mask, list_images};

/// The most folders that lie between a root and its images.
const DEEPEST: usize = 7;

/// What the frames are for, which decides the split where the path names none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Benchmark,
    Training,
    /// The validation split if there is one, and else any.
    Validation,
    /// The training split, without its labels.
    Calibration,
}

/// The frames of one split and condition, in order. There is at least one.
#[derive(Clone)]
pub struct DatasetLeg {
    pub name: String,
    scheme: &'static Scheme,
    samples: Vec<Sample>,
}

impl DatasetLeg {
    /// The legs that `path` names, in the benchmark's order, or `None` if it is no part of a data set.
    pub fn open(path: &Path, purpose: Purpose) -> Result<Option<Vec<Self>>, Error> {
        let Ok(whole) = std::path::absolute(path) else { return Ok(None) };
        // An ordinary leg stays one, wherever it lies.
        let is_ordinary = store::inside(path, &["images"]).is_some_and(|images| list_images(&images).is_ok());
        let mut words = Vec::new();
        for root in whole.ancestors().take(if is_ordinary { 1 } else { 1 + DEEPEST }) {
            for layout in LAYOUTS {
                let batches = (layout.batches)(root);
                if batches.is_empty() {
                    continue;
                }
                let (named, others): (Vec<_>, _) =
                    batches.into_iter().partition(|batch| words.iter().all(|word: &String| batch.has(word)));
                if !named.is_empty() {
                    return legs(path, layout, usual(path, layout, named, words.is_empty(), purpose)?, purpose)
                        .map(Some);
                } else if !path.exists() {
                    words.reverse();
                    return Err(lacking(path, layout, &words.join("/"), &others));
                }
            }
            let Some(name) = root.file_name() else { break };
            words.push(name.to_string_lossy().into());
        }
        Ok(None)
    }

    pub fn frames(&self) -> usize {
        self.samples.len()
    }

    pub fn is_labelled(&self) -> bool {
        self.samples[0].label.is_some()
    }

    /// What the values of its labels stand for. 255 is ignored.
    pub fn classes(&self) -> Vec<String> {
        self.scheme.classes.iter().map(|&name| name.into()).collect()
    }

    /// A name for the frame that no other of the leg has.
    pub fn stem(&self, index: usize) -> &str {
        &self.samples[index].stem
    }

    pub fn image(&self, index: usize) -> Result<Frame, Error> {
        self.samples[index].image.image()
    }

    /// A label, at the size of its file, and where it was read.
    pub fn label(&self, index: usize) -> Result<Option<(Mask, PathBuf)>, Error> {
        self.samples[index].label.as_ref().map(|file| Ok((self.scheme.read(file)?, file.path()))).transpose()
    }
}

fn lacking(path: &Path, layout: &Layout, wanted: &str, batches: &[Batch]) -> Error {
    let mut words: Vec<_> = batches.iter().flat_map(|batch| batch.choices.iter().map(String::as_str)).collect();
    words.sort_unstable();
    words.dedup();
    let problem = format!("this copy of {} has no {wanted}, but has {}", layout.title, words.join(", "));
    Error::unusable(path, problem, "download the missing part, or name one of those after the data set's folder")
}

/// Settles what the path leaves open. A bare root is scored or trained on in its usual split alone.
fn usual(
    path: &Path,
    layout: &Layout,
    mut batches: Vec<Batch>,
    is_root: bool,
    purpose: Purpose,
) -> Result<Vec<Batch>, Error> {
    let (split, source): (_, &[_]) = match purpose {
        Purpose::Benchmark => (layout.benchmark, &[]),
        Purpose::Training | Purpose::Calibration => ("train", layout.source),
        Purpose::Validation => ("val", layout.source),
    };
    if is_root && purpose != Purpose::Validation && !batches.iter().any(|batch| batch.has(split)) {
        return Err(lacking(path, layout, &format!("{split} split"), &batches));
    }
    let splits = [split, "val", "train", "test"];
    for choices in source.chunks(1).chain([&splits[..]]).chain(layout.usual.iter().copied()) {
        if let Some(word) = choices.iter().find(|word| batches.iter().any(|batch| batch.has(word))) {
            batches.retain(|batch| batch.has(word));
        }
    }
    Ok(batches)
}

fn legs(path: &Path, layout: &Layout, batches: Vec<Batch>, purpose: Purpose) -> Result<Vec<DatasetLeg>, Error> {
    let (mut legs, wants_labels) = (Vec::new(), purpose != Purpose::Calibration);
    for batches in batches.chunk_by(|one, next| one.leg == next.leg) {
        let mut leg = DatasetLeg { name: batches[0].leg.clone(), scheme: batches[0].scheme, samples: Vec::new() };
        let mut empty = 0;
        for batch in batches {
            let samples = batch.samples(wants_labels)?;
            empty += usize::from(samples.is_empty());
            leg.samples.extend(samples);
        }
        if leg.samples.is_empty() {
            let problem = format!("{} has no images that are named as {}'s are", leg.name, layout.title);
            return Err(Error::unusable(path, problem, "unpack the download again"));
        }
        if empty > 0 {
            log::warn!("{}: {empty} of the {} folders of {} have no frames", path.display(), batches.len(), leg.name);
        }
        if wants_labels && !leg.is_labelled() {
            log::warn!("{}: no labels were found for {}", path.display(), leg.name);
        }
        legs.push(leg);
    }
    Ok(legs)
}
