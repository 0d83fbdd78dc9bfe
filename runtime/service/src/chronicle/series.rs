//! Figures over a run of any length, in constant memory.

/// What a stretch of frames is summed up in.
pub trait Merge: Default {
    fn merge(&mut self, later: Self);
}

/// At most `N` stretches of one width, from frame 0. When a frame lies past them, neighbours are merged.
#[derive(Debug, Default)]
pub struct Series<T, const N: usize> {
    /// The width is two to this power.
    halvings: u32,
    stretches: Vec<T>,
}

impl<T: Merge, const N: usize> Series<T, N> {
    /// The stretch that holds this frame.
    pub fn at(&mut self, frame: u64) -> &mut T {
        while frame >> self.halvings >= N as u64 {
            let mut rest = std::mem::take(&mut self.stretches).into_iter();
            while let Some(mut first) = rest.next() {
                first.merge(rest.next().unwrap_or_default());
                self.stretches.push(first);
            }
            self.halvings += 1;
        }
        let index = (frame >> self.halvings) as usize;
        self.stretches.resize_with(self.stretches.len().max(index + 1), T::default);
        &mut self.stretches[index]
    }

    /// In frames.
    pub fn width(&self) -> u64 {
        1 << self.halvings
    }

    /// Each with its first frame.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.stretches.iter().enumerate().map(|(index, stretch)| ((index as u64) << self.halvings, stretch))
    }
}

/// Of finite values.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean {
    sum: f64,
    count: u64,
}

impl Mean {
    pub fn add(&mut self, value: Option<impl Into<f64>>) {
        if let Some(sum) = value.map(Into::into).filter(|value: &f64| value.is_finite()) {
            self.merge(Self { sum, count: 1 });
        }
    }

    pub fn get(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

impl Merge for Mean {
    fn merge(&mut self, later: Self) {
        (self.sum, self.count) = (self.sum + later.sum, self.count + later.count);
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn halving_keeps_every_value_in_its_stretch() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for longest_skip in [1, 3, 1000, u64::MAX / 500] {
            let (mut series, mut frames) = (Series::<Mean, 12>::default(), vec![0]);
            (0..500).for_each(|at| frames.push(frames[at] + random.random_range(1..=longest_skip)));
            frames.iter().for_each(|&frame| series.at(frame).add(Some((frame % 7) as f64)));
            assert!((7..=12).contains(&series.iter().count()));
            for (first, mean) in series.iter() {
                let own = frames.iter().filter(|&&frame| frame >= first && frame - first < series.width());
                let sums = own.fold((0.0, 0), |(sum, count), frame| (sum + (frame % 7) as f64, count + 1));
                assert_eq!((mean.sum, mean.count), sums);
            }
        }
    }
}
