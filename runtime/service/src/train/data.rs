//! The labelled frames of a training run: which are learnt from, which are held out, and in what order they come.

use std::{
    hash::{Hash, Hasher},
    ops::Range,
    path::{Path, PathBuf},
    sync::mpsc::sync_channel,
    thread,
};

use acclimate_adapt::Recipe;
use acclimate_graph::Size;
use acclimate_pipelines::{Frame, Mask, Purpose, Scaler, Simulator};
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use twox_hash::XxHash3_64;

use super::augment::{Example, augment};
use crate::{
    Error, Observer,
    classify::{Album, suit},
    dataset::Dataset,
    leg::{Leg, match_classes, subfolder},
    score::IGNORED,
};

/// Of each leg. More would take time from training, and tell little more.
const MOST_HELD_OUT: u64 = 200;

/// A leg, and a frame of it.
pub type Place = (usize, u64);

pub struct Data {
    legs: Vec<Leg>,
    pub training: Vec<Place>,
    pub validation: Vec<Place>,
    /// The same for the same frames and labels in the same order, wherever their folders are.
    pub signature: u64,
    /// For each value that a label has, the first file with it.
    values: Vec<Option<PathBuf>>,
    seed: u64,
}

impl Data {
    /// With nothing to `validate` on, the end of each leg is held out: its neighbours in time are the fewest.
    pub fn open(
        given: &[PathBuf],
        validate: &[PathBuf],
        holdout: f64,
        seed: u64,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let (mut given, mut validate) = (given.to_vec(), validate.to_vec());
        let is_unnamed = validate.is_empty();
        for folder in &mut given {
            let part = |name| subfolder(folder, name).ok().flatten();
            if let (None, Some(train)) = (part("images"), part("train"))
                && Dataset::open(folder, Purpose::Training)?.is_none()
            {
                validate.extend(["val", "valid", "validation"].into_iter().find_map(part).filter(|_| is_unnamed));
                *folder = train;
            }
        }
        let mut legs = Leg::open_for(Purpose::Training, &given)?;
        let mut others = Leg::open_for(Purpose::Validation, &validate)?;
        if is_unnamed && legs.iter().all(|leg| leg.dataset().is_some()) {
            others = Leg::open_for(Purpose::Validation, &given)?;
            others.retain(|other| other.is_labelled() && legs.iter().all(|leg| leg.name != other.name));
        }
        let held =
            |leg: &Leg| if others.is_empty() { ((leg.len() as f64 * holdout) as u64).min(MOST_HELD_OUT) } else { 0 };
        let splits: Vec<u64> = legs.iter().map(|leg| leg.len() - held(leg)).chain(others.iter().map(|_| 0)).collect();
        legs.extend(others);
        if let Some(leg) = legs.iter().find(|leg| !leg.is_labelled()) {
            return Err(Error::BadInput(format!("{}: it has no labels/, and training needs them", leg.name)));
        }
        let places = |part: fn(u64, u64) -> Range<u64>| {
            let ranges = legs.iter().zip(&splits).map(|(leg, &split)| part(split, leg.len())).enumerate();
            ranges.flat_map(|(leg, range)| range.map(move |index| (leg, index))).collect()
        };
        let (training, validation) = (places(|split, _| 0..split), places(|split, end| split..end));

        // Every file is read now, as a bad one should not cost the hours before its turn.
        let (mut values, mut hasher) = (vec![None; 256], XxHash3_64::new());
        for leg in &legs {
            leg.len().hash(&mut hasher);
            let mut files = leg.label_files();
            for index in 0..if leg.rate().is_some() { 1 } else { leg.len() } {
                if observer.wants_stop() {
                    return Err(Error::Failed("stopped before training began".into()));
                }
                let ((frame, label), path) = (leg.read(index)?, files.next());
                let (classes, mut seen) = (label.map(|label| label.classes).unwrap_or_default(), [false; 256]);
                (frame.rgb, &classes).hash(&mut hasher);
                leg.album().inspect(|album| album.folders()[album.get(index).1].hash(&mut hasher));
                classes.iter().for_each(|&class| seen[usize::from(class)] = true);
                let firsts = values.iter_mut().zip(seen).filter(|(first, seen)| *seen && first.is_none());
                firsts.for_each(|(first, _)| *first = path.map(PathBuf::from));
            }
        }
        values[usize::from(IGNORED)] = None;
        let data = Self { legs, training, validation, signature: hasher.finish(), values, seed };
        if data.highest().is_none() && data.named_classes().is_none() {
            return Err(Error::BadInput(format!("every pixel of every label is {IGNORED}, which is ignored")));
        }
        Ok(data)
    }

    /// Those of the first leg that names any.
    fn named_classes(&self) -> Option<Vec<String>> {
        let named = |leg: &Leg| leg.dataset().map(|set| set.leg.classes()).or(leg.rate().map(|_| Simulator::classes()));
        let mut folders: Vec<String> =
            self.legs.iter().flat_map(Leg::album).flat_map(Album::folders).cloned().collect();
        folders.sort();
        folders.dedup();
        self.legs.iter().find_map(named).or(Some(folders).filter(|folders| !folders.is_empty()))
    }

    fn highest(&self) -> Option<(usize, &Path)> {
        self.values.iter().enumerate().rev().find_map(|(class, file)| Some((class, file.as_deref()?)))
    }

    /// For a model that has none: the simulator's, a data set's or the folders' names, or as many as the labels count.
    pub fn own_classes(&self) -> Result<Vec<String>, Error> {
        let Some((highest, file)) = self.highest().filter(|_| self.named_classes().is_none()) else {
            return Ok(self.named_classes().unwrap_or_default());
        };
        if highest == 0 {
            let problem =
                format!("the labels have class 0 alone, as {IGNORED} is ignored; number the classes 0, 1 and so on");
            return Err(Error::bad_input(file, problem));
        }
        match self.values[..highest].iter().position(Option::is_none) {
            None => Ok((0..=highest).map(|class| format!("class {class}")).collect()),
            Some(gap) => Err(Error::bad_input(
                file,
                format!(
                    "it has class {highest}, but no label has class {gap}; if both are classes, name them all with --classes"
                ),
            )),
        }
    }

    pub fn use_classes(&mut self, names: &[String], classifies: bool) -> Result<(), Error> {
        suit(&mut self.legs, names, classifies)?;
        if let Some((class, file)) = self.highest().filter(|&(class, _)| class >= names.len()) {
            let known = format!("the model's are 0 to {}, and {IGNORED} is ignored", names.len() - 1);
            return Err(Error::bad_input(
                file,
                format!("it has class {class}, but {known}; mend it, or name the classes with --classes"),
            ));
        }
        match_classes(&mut self.legs, names)
    }

    pub fn has_albums(&self) -> bool {
        self.legs.iter().all(|leg| leg.album().is_some())
    }

    /// Of a classifier's frame.
    pub fn class(&self, (leg, index): Place) -> Option<usize> {
        self.legs[leg].album().map(|album| album.get(index).1)
    }

    /// A classifier's frame has no pixel with a label.
    pub fn read(&self, (leg, index): Place) -> Result<(Frame, Mask), Error> {
        let (leg, (mut frame, label)) = (&self.legs[leg], self.legs[leg].read(index)?);
        leg.weather.apply(&mut frame, self.seed, index, index as f32 / leg.len().saturating_sub(1).max(1) as f32)?;
        let blank = || Mask { width: frame.width, height: frame.height, classes: vec![IGNORED; frame.rgb.len() / 3] };
        let label = label.unwrap_or_else(blank);
        Ok((frame, label))
    }

    /// Gives `take` the example of each of `steps`, which lie in one epoch, until it says to stop. `readers` threads
    /// make them ahead. Each depends on its step and the seed alone, so a resumed run sees what an unbroken one would.
    pub fn feed(
        &self,
        steps: Range<u64>,
        (size, recipe, readers): (Size, &Recipe, usize),
        mut take: impl FnMut(u64, Example, Option<usize>) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let (count, mut order) = (self.training.len() as u64, self.training.clone());
        let random = |stream: u64| {
            let mut random = ChaCha8Rng::seed_from_u64(!self.seed);
            random.set_stream(stream);
            random
        };
        order.shuffle(&mut random(!(steps.start / count)));
        thread::scope(|scope| {
            let start = |reader: usize| {
                let ((sender, receiver), steps, order) = (sync_channel(2), steps.clone(), &order);
                scope.spawn(move || {
                    let mut scaler = Scaler::default();
                    steps.skip(reader).step_by(readers).try_for_each(|step| {
                        let read = self.read(order[(step % count) as usize]);
                        sender
                            .send(read.and_then(|(frame, label)| {
                                augment(&frame, &label, size, recipe, &mut random(step), &mut scaler)
                            }))
                            .ok()
                    })
                });
                receiver
            };
            let queues: Vec<_> = (0..readers).map(start).collect();
            for (step, queue) in steps.clone().zip(queues.iter().cycle()) {
                let example = queue.recv().map_err(|_| Error::Failed("a reader of frames has crashed".into()))??;
                if !take(step, example, self.class(order[(step % count) as usize]))? {
                    break;
                }
            }
            Ok(())
        })
    }
}
