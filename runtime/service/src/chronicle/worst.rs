//! A frame that is kept to be shown, with its masks and its loss.

use acclimate_adapt::Logits;
use acclimate_pipelines::{Frame, Mask, Scaler};

use super::{Sight, series::Merge};
use crate::Error;

/// Of a picture on the page.
const LONGEST_SIDE: u32 = 400;

/// How bad a frame is. A later kind of evidence outranks an earlier.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Badness {
    /// The percentage of pixels whose class differs from the next one's.
    Ragged(f64),
    Shifted(f32),
    /// The percentage of labelled pixels.
    Wrong(f64),
}

impl Badness {
    pub fn of(sight: &Sight<'_>, accuracy: Option<f64>) -> Self {
        let (classes, shift) = (&sight.mask.classes, sight.shift.filter(|shift| shift.is_finite()));
        accuracy.map(|right| Self::Wrong(100.0 - right)).or(shift.map(Self::Shifted)).unwrap_or_else(|| {
            let borders = classes.windows(2).filter(|pair| pair[0] != pair[1]).count();
            Self::Ragged(100.0 * borders as f64 / classes.len().max(1) as f64)
        })
    }
}

/// Its pictures have one size.
#[derive(Debug)]
pub struct Exhibit {
    pub number: u64,
    pub badness: Badness,
    /// The served mask's mIoU, and the frozen one's.
    pub scores: [Option<f64>; 2],
    pub image: Frame,
    pub label: Option<Mask>,
    pub frozen: Option<Mask>,
    pub mask: Mask,
    logits: Option<Logits>,
}

impl Merge for Option<Exhibit> {
    fn merge(&mut self, later: Self) {
        if later.as_ref().map(|later| later.badness) > self.as_ref().map(|own| own.badness) {
            *self = later;
        }
    }
}

impl Exhibit {
    pub fn new(sight: &Sight<'_>, badness: Badness, scores: [Option<f64>; 2]) -> Result<Self, Error> {
        let sides = [sight.frame.width, sight.frame.height];
        let longest = sides[0].max(sides[1]).max(LONGEST_SIDE);
        let [width, height] = sides.map(|side| (side * LONGEST_SIDE).div_ceil(longest));
        let rgb = Scaler::default().scale(sight.frame, width, height)?.into();
        let fitted = |mask: &Mask| mask.resized(width, height);
        Ok(Self {
            number: sight.number,
            badness,
            scores,
            image: Frame { width, height, rgb, time: None },
            label: sight.label.map(fitted),
            frozen: sight.frozen.map(fitted),
            mask: fitted(sight.mask),
            logits: sight.logits.map_or(Ok(None), |fetch| fetch())?,
        })
    }

    /// Each pixel's cross-entropy against the label, or else the mask. `None` for one that is ignored.
    pub fn loss(&self) -> Option<Vec<Option<f32>>> {
        Some(cross_entropy(self.logits.as_ref()?, self.label.as_ref().unwrap_or(&self.mask)))
    }
}

/// The logits are resized as for a mask: bilinearly, between the centres of pixels.
fn cross_entropy(Logits { grid, values }: &Logits, target: &Mask) -> Vec<Option<f32>> {
    let (classes, width) = (values.len() / grid.area(), target.width as usize);
    let taps = |at: usize, to: u32, from: usize| {
        let place = ((at as f32 + 0.5) * from as f32 / to as f32 - 0.5).max(0.0);
        [(place as usize, 1.0 - place.fract()), ((place as usize + 1).min(from - 1), place.fract())]
    };
    let mut logits = vec![0.0; classes];
    let losses = target.classes.iter().enumerate().map(|(at, &class)| {
        logits.fill(0.0);
        for (y, down) in taps(at / width, target.height, grid.height) {
            for (x, across) in taps(at % width, target.width, grid.width) {
                let cell = &values[(y * grid.width + x) * classes..];
                logits.iter_mut().zip(cell).for_each(|(sum, logit)| *sum += down * across * logit);
            }
        }
        let most = logits.iter().copied().fold(f32::MIN, f32::max);
        let total: f32 = logits.iter().map(|logit| (logit - most).exp()).sum();
        logits.get(usize::from(class)).map(|logit| most - logit + total.ln())
    });
    losses.collect()
}

#[cfg(test)]
mod tests {
    use acclimate_graph::Size;

    use super::*;

    #[test]
    fn the_loss_is_the_cross_entropy_of_the_resized_logits() {
        // The second class leads by -4, -2, 2 and 4 at the four pixels.
        let logits = Logits { grid: Size::new(2, 1), values: vec![1000.0, 996.0, 0.0, 4.0] };
        let losses = cross_entropy(&logits, &Mask { width: 4, height: 1, classes: vec![1, 0, 255, 1] });
        for (loss, against) in losses.into_iter().zip([Some(4f32), Some(-2.0), None, Some(-4.0)]) {
            assert_eq!(loss.is_some(), against.is_some());
            assert!(loss.zip(against).is_none_or(|(loss, against)| (loss - against.exp().ln_1p()).abs() < 1e-3));
        }
    }
}
