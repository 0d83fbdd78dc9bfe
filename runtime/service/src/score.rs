//! Scores masks against labels, in percent.

use acclimate_pipelines::Mask;

/// The label of pixels that are not scored.
pub const IGNORED: u8 = 255;
/// Pixels that are counted at once where they are alike, as most are.
const RUN: usize = 8;

/// Pixels by class.
pub struct Confusion(Vec<Pixels>);

#[derive(Clone, Copy, Default)]
struct Pixels {
    labelled: u64,
    predicted: u64,
    right: u64,
}

/// To two decimals.
pub fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

pub fn percent(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| 100.0 * part as f64 / whole as f64)
}

pub fn check_classes(label: &Mask, classes: usize) -> Result<(), String> {
    let highest = label.classes.iter().map(|&class| if class == IGNORED { 0 } else { class }).max().unwrap_or(0);
    if usize::from(highest) < classes {
        return Ok(());
    }
    Err(format!("it has class {highest}, but the model's are 0 to {}, and {IGNORED} is ignored", classes - 1))
}

impl Confusion {
    pub fn new(classes: usize) -> Self {
        Self(vec![Pixels::default(); classes])
    }

    /// The two have one size. A pixel that has no class in either does not count.
    pub fn add(&mut self, label: &Mask, mask: &Mask) {
        let (truths, guesses) = (label.classes.as_chunks::<RUN>(), mask.classes.as_chunks::<RUN>());
        for (truth, guess) in truths.0.iter().zip(guesses.0) {
            if *truth == [truth[0]; RUN] && *guess == [guess[0]; RUN] {
                self.count(truth[0], guess[0], RUN as u64);
            } else {
                truth.iter().zip(guess).for_each(|(&truth, &guess)| self.count(truth, guess, 1));
            }
        }
        truths.1.iter().zip(guesses.1).for_each(|(&truth, &guess)| self.count(truth, guess, 1));
    }

    #[inline(always)]
    fn count(&mut self, truth: u8, guess: u8, pixels: u64) {
        let (truth, guess) = (usize::from(truth), usize::from(guess));
        if truth.max(guess) < self.0.len() {
            self.0[truth].labelled += pixels;
            self.0[truth].right += if truth == guess { pixels } else { 0 };
            self.0[guess].predicted += pixels;
        }
    }

    /// For a frame with no mask.
    pub fn miss(&mut self, label: &Mask) {
        for &truth in &label.classes {
            self.0.get_mut(usize::from(truth)).into_iter().for_each(|class| class.labelled += 1);
        }
    }

    /// With an IoU only for classes that labels can have. A guess of another is still a miss.
    pub fn of(mut self, is_labelled: impl Fn(u8) -> bool) -> Self {
        (0..=u8::MAX)
            .zip(&mut self.0)
            .filter(|(class, _)| !is_labelled(*class))
            .for_each(|(_, class)| class.predicted = 0);
        self
    }

    pub fn merge(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            own.labelled += other.labelled;
            own.predicted += other.predicted;
            own.right += other.right;
        }
    }

    pub fn iou(&self, class: usize) -> Option<f64> {
        let Pixels { labelled, predicted, right } = self.0[class];
        percent(right, labelled + predicted - right)
    }

    /// `None` for a class that is in neither labels nor masks.
    pub fn class_iou(&self) -> Vec<Option<f64>> {
        (0..self.0.len()).map(|class| self.iou(class).map(rounded)).collect()
    }

    pub fn miou(&self) -> Option<f64> {
        let scores: Vec<f64> = (0..self.0.len()).filter_map(|class| self.iou(class)).collect();
        mean(&scores)
    }

    /// The mean, over the classes that are labelled, of the share of their pixels that is right.
    pub fn class_accuracy(&self) -> Option<f64> {
        mean(&self.0.iter().filter_map(|class| percent(class.right, class.labelled)).collect::<Vec<_>>())
    }

    pub fn pixel_accuracy(&self) -> Option<f64> {
        let sum = |count: fn(&Pixels) -> u64| self.0.iter().map(count).sum();
        percent(sum(|class| class.right), sum(|class| class.labelled)).map(rounded)
    }
}

pub fn mean(scores: &[f64]) -> Option<f64> {
    (!scores.is_empty()).then(|| rounded(scores.iter().sum::<f64>() / scores.len() as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(classes: &[u8]) -> Mask {
        Mask { width: classes.len() as u32, height: 1, classes: classes.into() }
    }

    #[test]
    fn runs_and_merged_frames_count_as_single_pixels_do() {
        use rand::{Rng, SeedableRng};
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut streaks = || {
            let streak = |_| vec![[0, 1, 2, IGNORED][random.random_range(0..4)]; random.random_range(1..40)];
            row(&(0..1003).flat_map(streak).take(1003).collect::<Vec<u8>>())
        };
        let (label, mask, [mut whole, mut merged]) = (streaks(), streaks(), [3, 3].map(Confusion::new));
        whole.add(&label, &mask);
        for (&truth, &guess) in label.classes.iter().zip(&mask.classes) {
            let mut pixel = Confusion::new(3);
            pixel.add(&row(&[truth]), &row(&[guess]));
            merged.merge(&pixel);
        }
        assert_eq!((whole.class_iou(), whole.pixel_accuracy()), (merged.class_iou(), merged.pixel_accuracy()));
        assert!(whole.miou() > Some(0.0));
    }

    #[test]
    fn ignored_pixels_and_absent_classes_do_not_count() {
        let mut confusion = Confusion::new(4);
        confusion.add(&row(&[0, 0, 0, 1, 255, 255]), &row(&[0, 0, 1, 2, 3, 0]));
        assert_eq!(confusion.class_iou(), [Some(66.67), Some(0.0), Some(0.0), None]);
        assert_eq!((confusion.miou(), confusion.pixel_accuracy()), (Some(22.22), Some(50.0)));
        assert_eq!(confusion.class_accuracy(), Some(33.33));
    }
}
