//! What the service does for a classifier in place of masks: it lists each frame's best classes, and counts errors.

mod album;

use std::path::Path;

use acclimate_adapt::{Guess, top};
pub use album::{Album, suit};
use serde::Serialize;

use crate::{
    Error, Observer, Paths,
    score::{mean, rounded},
    session::Session,
};

/// The `k` of the top-k, unless another is asked for.
const TOP: usize = 5;

/// Refuses the first of these outputs that is wanted.
pub fn refuse_masks<const N: usize>(outputs: [(&str, bool); N]) -> Result<(), Error> {
    outputs.into_iter().find(|&(_, is_wanted)| is_wanted).map_or(Ok(()), |(name, _)| {
        Err(Error::BadInput(format!(
            "{name} needs masks, and this model is a classifier; a .json --report lists its classes"
        )))
    })
}

/// In percent. They are a classifier's alone, on frames that have a class.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct ErrorRates {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top5_error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen_error: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow_error: Option<f64>,
}

impl ErrorRates {
    /// Of one frame. With no guess at all, the method is wrong.
    pub(crate) fn of(class: usize, [served, frozen, shadow]: [&[Guess]; 3]) -> Self {
        let wrong = |guesses: &[Guess], k| 100.0 * f64::from(guesses.iter().take(k).all(|guess| guess.class != class));
        let [frozen_error, shadow_error] = [frozen, shadow].map(|guesses| guesses.first().map(|_| wrong(guesses, 1)));
        Self { error: Some(wrong(served, 1)), top5_error: Some(wrong(served, TOP)), frozen_error, shadow_error }
    }

    pub(crate) fn mean(all: &[Self]) -> Self {
        let of = |rate: fn(&Self) -> Option<f64>| mean(&all.iter().filter_map(rate).collect::<Vec<_>>());
        Self {
            error: of(|one| one.error),
            top5_error: of(|one| one.top5_error),
            frozen_error: of(|one| one.frozen_error),
            shadow_error: of(|one| one.shadow_error),
        }
    }

    /// In points below the frozen model's error.
    pub fn gain(&self) -> Option<f64> {
        Some(rounded(self.frozen_error? - self.error?))
    }
}

/// An entry in each list for every frame that was served.
#[derive(Debug, Default, Serialize)]
pub struct Answers {
    pub top1: Vec<usize>,
    pub top_k: Vec<Vec<Guess>>,
    /// Where legs are folders of classes, as those are shuffled.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Option<String>>,
}

/// Follows a classifier through a drive.
pub struct Tally {
    k: usize,
    names: Vec<String>,
    /// `None` for a camera that may run for ever.
    pub answers: Option<Answers>,
    /// The newest guesses of the method, of the frozen model and of the shadow.
    newest: [Vec<Guess>; 3],
    /// Whether the method's are of the last frame.
    is_fresh: bool,
    /// In shadow mode, the frames on which the two best classes agree, and all of them.
    pub agreement: [u64; 2],
}

impl Tally {
    pub fn new(paths: &Paths, names: Vec<String>, is_endless: bool) -> Result<Self, Error> {
        refuse_masks([
            ("--masks", paths.masks.is_some()),
            ("--overlay", paths.overlay.is_some()),
            ("--view", paths.view.is_some()),
            ("--record", paths.record.is_some()),
            ("a .html report", paths.wants_page()),
        ])?;
        let (k, answers) = (paths.top.map_or(TOP, Into::into), (!is_endless).then(Answers::default));
        Ok(Self { k, names, answers, newest: Default::default(), is_fresh: false, agreement: [0; 2] })
    }

    /// Takes the frame that `session` has just served and learnt from. `frozen` is empty unless that is compared.
    pub fn see(&mut self, number: u64, session: &Session, frozen: &[f32], observer: &mut dyn Observer) {
        let served = top(session.probabilities(), self.k.max(TOP));
        let (best, listed) = (served[0].class, &served[..self.k.min(served.len())]);
        let named: Vec<_> = listed.iter().map(|guess| (self.names[guess.class].as_str(), guess.probability)).collect();
        observer.classified(number, &named, self.newest[0].first().is_none_or(|before| before.class != best));
        if let Some(answers) = &mut self.answers {
            answers.top1.push(best);
            answers.top_k.push(listed.into());
        }
        (self.newest, self.is_fresh) = ([served, top(frozen, 1), top(session.shadow_probabilities(), 1)], true);
        if let Some(shadow) = self.newest[2].first() {
            self.agreement = [self.agreement[0] + u64::from(shadow.class == best), self.agreement[1] + 1];
        }
    }

    /// The next frame gets no answer from the method, so its last one stands.
    pub fn skip(&mut self, frozen: &[f32]) {
        self.is_fresh = false;
        if !frozen.is_empty() {
            self.newest[1] = top(frozen, 1);
        }
    }

    /// Holds the newest guesses against the `class` of the last frame, which came from `file`.
    pub fn grade(&mut self, (file, class): (&Path, usize)) -> ErrorRates {
        if let Some(answers) = self.answers.as_mut().filter(|_| self.is_fresh) {
            answers.files.resize(answers.top1.len() - 1, None);
            answers.files.push(Some(file.to_string_lossy().into()));
        }
        ErrorRates::of(class, self.newest.each_ref().map(Vec::as_slice))
    }
}
