//! Chooses canaries: the few windows of the calibration's frames that between them show most of every class.
//!
//! A window has half of each side, at the frame's own scale. It costs a quarter of a pass, and small things stay as
//! large as the model knows them. A classifier's are whole frames: those that it is surest of, over the most classes.

use acclimate_graph::Size;
use acclimate_models::Canary;

use super::verdict::histogram;
use crate::{Guess, Job, views::halved};

pub struct CanaryPicker {
    wanted: usize,
    frame: Size,
    window: Size,
    /// Each with its pixels of every class.
    kept: Vec<(Canary, [u32; 256])>,
    /// A classifier's, each with its class.
    whole: Vec<(Canary, Guess)>,
}

impl CanaryPicker {
    pub fn new(job: &Job, wanted: usize) -> Self {
        Self { wanted, frame: job.size, window: halved(&job.network, job.size), kept: Vec::new(), whole: Vec::new() }
    }

    /// Takes a frame and the factory model's mask of it, both at the network's size.
    pub fn add(&mut self, rgb: &[u8], mask: &[u8]) {
        let Size { width, height } = self.window;
        let (spare, top) = (self.frame.width - width, (self.frame.height - height) / 2);
        for left in [0, spare / 2, spare] {
            let cut = |pixels: &[u8], bytes: usize| -> Vec<u8> {
                let rows = pixels.chunks_exact(bytes * self.frame.width).skip(top).take(height);
                rows.flat_map(|row| &row[bytes * left..][..bytes * width]).copied().collect()
            };
            self.kept.push((Canary { width, height, rgb: cut(rgb, 3) }, histogram(&cut(mask, 1))));
            if self.kept.len() > self.wanted {
                self.drop_the_least_missed();
            }
        }
    }

    /// Takes a frame at the network's size, and the factory classifier's best guess for it.
    pub fn add_whole(&mut self, rgb: &[u8], guess: Guess) {
        self.whole.push((Canary { width: self.frame.width, height: self.frame.height, rgb: rgb.into() }, guess));
        if self.whole.len() > self.wanted {
            let alike = |guess: Guess| self.whole.iter().filter(|(_, other)| other.class == guess.class).count();
            let spare = self.whole.iter().map(|&(_, guess)| alike(guess) as f32 - guess.probability).enumerate();
            let (most, _) = spare.max_by(|a, b| a.1.total_cmp(&b.1)).expect("one was just added");
            self.whole.remove(most);
        }
    }

    /// A logarithm counts a class's first pixels far above more of a common one.
    fn drop_the_least_missed(&mut self) {
        let totals: Vec<u32> = (0..256).map(|class| self.kept.iter().map(|(_, counts)| counts[class]).sum()).collect();
        let worth_without = |counts: &[u32; 256]| -> f64 {
            totals.iter().zip(counts).map(|(total, count)| f64::from(total - count).ln_1p()).sum()
        };
        let worths = self.kept.iter().map(|(_, counts)| worth_without(counts)).enumerate();
        let (least, _) = worths.max_by(|a, b| a.1.total_cmp(&b.1)).expect("one was just added");
        self.kept.remove(least);
    }

    pub fn finish(self) -> Vec<Canary> {
        self.kept
            .into_iter()
            .map(|(canary, _)| canary)
            .chain(self.whole.into_iter().map(|(canary, _)| canary))
            .collect()
    }
}
