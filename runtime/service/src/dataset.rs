//! The legs of a public data set, with their labels in the model's classes.

use std::path::Path;

use acclimate_pipelines::{DatasetLeg, Frame, FrameRate, Mask, Purpose, Source, class_named};

use crate::{Error, leg::fitted, score::IGNORED};

#[derive(Clone)]
pub struct Dataset {
    pub leg: DatasetLeg,
    /// The model's class for each of the data set's, once they are matched.
    classes: Vec<u8>,
}

/// Whether a class has a stand-in for a name, such as `class 3` or `LABEL_3`.
fn is_unnamed((id, name): (usize, &String)) -> bool {
    let word = name.strip_suffix(&id.to_string()).map(|word| word.trim_end_matches([' ', '_']).to_lowercase());
    matches!(word.as_deref(), Some("" | "class" | "label"))
}

impl Dataset {
    pub fn open(path: &Path, purpose: Purpose) -> Result<Option<Vec<Self>>, Error> {
        let unmatched = |leg| Self { leg, classes: (0..=u8::MAX).collect() };
        Ok(DatasetLeg::open(path, purpose)?.map(|legs| legs.into_iter().map(unmatched).collect()))
    }

    /// Goes by name, or by place if the model has as many classes and no names. Gives a warning, if one is due.
    pub fn match_classes(&mut self, names: &[String]) -> Result<Option<String>, Error> {
        let own = self.leg.classes();
        if !self.leg.is_labelled() {
            return Ok(None);
        }
        if names.len() == own.len() && names.iter().enumerate().all(is_unnamed) {
            return Ok(Some(format!(
                "the model does not name its classes, so they are taken to be {}",
                own.join(", ")
            )));
        }
        self.classes = own.iter().map(|name| class_named(name, names).unwrap_or(IGNORED)).collect();
        let lacking = own.iter().zip(&self.classes).filter(|&(_, &class)| class == IGNORED);
        let lacking: Vec<_> = lacking.map(|(name, _)| name.as_str()).collect();
        if 2 * (own.len() - lacking.len()) < own.len().min(names.len()) {
            return Err(Error::BadInput(format!(
                "{}: its classes are {}, but the model's are {}{}; name them alike under id2label in its config.json",
                self.leg.name,
                own.join(", "),
                names[..names.len().min(24)].join(", "),
                if names.len() > 24 { " and more" } else { "" },
            )));
        }
        let warning =
            || format!("the model has no class for the data set's {}, so those pixels are ignored", lacking.join(", "));
        Ok((!lacking.is_empty()).then(warning))
    }

    /// Whether a label can have this class of the model's.
    pub fn has_class(&self, class: u8) -> bool {
        self.classes.contains(&class)
    }

    pub fn read(&self, index: usize) -> Result<(Frame, Option<Mask>), Error> {
        let frame = self.leg.image(index)?;
        let Some((mut label, path)) = self.leg.label(index)? else { return Ok((frame, None)) };
        label.classes.iter_mut().for_each(|class| *class = *self.classes.get(usize::from(*class)).unwrap_or(&IGNORED));
        let label = fitted(label, &frame, &path)?;
        Ok((frame, Some(label)))
    }
}

/// The frames of legs, taken from each in turn, so that the first few already stand for all.
pub struct Mixture {
    legs: Vec<DatasetLeg>,
    /// A leg and a frame, from the last to the first.
    places: Vec<(usize, usize)>,
    count: u64,
}

impl Mixture {
    /// What to calibrate on, if `path` names a data set.
    pub fn open(path: &Path) -> Result<Option<Box<dyn Source>>, Error> {
        let Some(legs) = DatasetLeg::open(path, Purpose::Calibration)? else { return Ok(None) };
        let places =
            legs.iter().enumerate().flat_map(|(number, leg)| (0..leg.frames()).map(move |index| (number, index)));
        let mut places: Vec<_> = places.collect();
        places.sort_by_key(|&(leg, index)| std::cmp::Reverse((index, leg)));
        Ok(Some(Box::new(Self { count: places.len() as u64, legs, places })))
    }
}

impl Source for Mixture {
    fn next_frame(&mut self) -> Result<Option<Frame>, acclimate_pipelines::Error> {
        self.places.pop().map(|(leg, index)| self.legs[leg].image(index)).transpose()
    }

    fn frame_count(&self) -> Option<u64> {
        Some(self.count)
    }

    fn frame_rate(&self) -> Option<FrameRate> {
        None
    }
}

#[cfg(test)]
mod tests {
    use acclimate_pipelines::{Palette, encode_image, write_mask};

    use super::*;
    use crate::score::Confusion;

    /// `tests/reference/cityscapes.py` makes the same labels and masks, and prints these figures of `cityscapesscripts`.
    #[test]
    fn scores_equal_those_of_the_cityscapes_toolkit() {
        const CLASS_IOU: [Option<f64>; 19] = [
            Some(25.0),
            Some(52.63),
            Some(57.14),
            Some(64.71),
            Some(42.11),
            Some(66.67),
            Some(47.06),
            Some(45.0),
            Some(42.86),
            Some(38.46),
            Some(57.89),
            Some(52.38),
            Some(58.33),
            Some(64.29),
            Some(53.85),
            Some(41.67),
            Some(57.14),
            Some(0.0),
            None,
        ];
        let (root, mut state) = (tempfile::tempdir().unwrap(), 1u32);
        let mut draw = |choices: u32| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            ((state >> 16) % choices) as u8
        };
        let file = |kind: &str, number: usize, ending: &str| {
            let folder = root.path().join(kind).join("val/town");
            std::fs::create_dir_all(&folder).unwrap();
            folder.join(format!("town_000000_{number:06}_{kind}{ending}.png"))
        };
        let image = encode_image(&Frame { width: 16, height: 8, rgb: vec![0; 3 * 128], time: None }).unwrap();
        for number in 0..3 {
            // The last two classes are in no label.
            let label = Mask { width: 16, height: 8, classes: (0..128).map(|_| draw(32)).collect() };
            write_mask(&file("gtFine", number, "_labelIds"), &label, &Palette::for_classes(&[])).unwrap();
            std::fs::write(file("leftImg8bit", number, ""), &image).unwrap();
        }
        let mut dataset = Dataset::open(root.path(), Purpose::Benchmark).unwrap().unwrap().remove(0);
        assert_eq!(dataset.match_classes(&dataset.leg.classes()).unwrap(), None);
        let mut confusion = Confusion::new(19);
        for number in 0..3 {
            // The very last is in no mask either.
            let label = dataset.read(number).unwrap().1.unwrap();
            let guess = |&class: &u8| if draw(3) == 0 || class == IGNORED { draw(18) } else { class };
            confusion.add(&label, &Mask { classes: label.classes.iter().map(guess).collect(), ..label.clone() });
        }
        let confusion = confusion.of(|class| dataset.has_class(class));
        assert_eq!((confusion.miou(), confusion.class_iou()), (Some(48.18), CLASS_IOU.into()));
    }
}
