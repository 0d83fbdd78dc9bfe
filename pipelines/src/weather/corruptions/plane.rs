//! One channel of a picture as numbers, and the filters that corruptions are made of. Edges repeat outward.

use crate::{Frame, rounding::nearest};

#[derive(Clone)]
pub struct Plane {
    /// Width and height.
    pub size: [usize; 2],
    pub values: Vec<f32>,
}

/// How far right and down a value is taken from, and its weight.
pub type Tap = ([isize; 2], f32);

pub fn size_of(frame: &Frame) -> [usize; 2] {
    [frame.width as usize, frame.height as usize]
}

#[inline]
pub fn byte(level: f32) -> u8 {
    nearest(level.clamp(0.0, 255.0)) as u8
}

#[inline]
pub fn luma([red, green, blue]: [u8; 3]) -> f32 {
    0.299 * f32::from(red) + 0.587 * f32::from(green) + 0.114 * f32::from(blue)
}

/// Replaces each pixel with what `paint` makes of it and of its own item of `inputs`.
#[inline]
pub fn paint<T>(frame: &mut Frame, inputs: impl IntoIterator<Item = T>, paint: impl Fn([u8; 3], T) -> [f32; 3]) {
    for (pixel, input) in frame.rgb.as_chunks_mut().0.iter_mut().zip(inputs) {
        let [red, green, blue] = paint(*pixel, input);
        *pixel = [byte(red), byte(green), byte(blue)];
    }
}

/// Changes red, green and blue in turn. Their levels run to 255.
pub fn each_channel(frame: &mut Frame, change: impl Fn(Plane) -> Plane) {
    let size = size_of(frame);
    let pixels = frame.rgb.as_chunks_mut::<3>().0;
    for channel in 0..3 {
        let changed = change(Plane { size, values: pixels.iter().map(|pixel| pixel[channel].into()).collect() });
        pixels.iter_mut().zip(changed.values).for_each(|(pixel, level)| pixel[channel] = byte(level));
    }
}

/// Taps at each of `steps` times `along`, weighted by a bell around step 0.
pub fn bell(steps: std::ops::RangeInclusive<isize>, deviation: f32, along: [f32; 2]) -> Vec<Tap> {
    let weight = |step: isize| (-0.5 * (step as f32 / deviation).powi(2)).exp();
    let total: f32 = steps.clone().map(weight).sum();
    steps.map(|step| (along.map(|share| (share * step as f32).round() as isize), weight(step) / total)).collect()
}

/// The two whole places around `at`, and how far it is from the first to the second.
#[inline]
fn around(at: f32, length: usize) -> (usize, usize, f32) {
    let at = at.clamp(0.0, (length - 1) as f32);
    let before = at as u32;
    (before as usize, (before as usize + 1).min(length - 1), at - before as f32)
}

#[inline]
fn between(from: f32, to: f32, way: f32) -> f32 {
    from + way * (to - from)
}

impl Plane {
    pub fn zeros(size: [usize; 2]) -> Self {
        Self { size, values: vec![0.0; size[0] * size[1]] }
    }

    pub fn drawn(size: [usize; 2], draw: impl FnMut() -> f32) -> Self {
        Self { size, values: std::iter::repeat_with(draw).take(size[0] * size[1]).collect() }
    }

    pub fn map(mut self, change: impl Fn(f32) -> f32) -> Self {
        self.values.iter_mut().for_each(|value| *value = change(*value));
        self
    }

    pub fn mean(&self) -> f32 {
        (self.values.iter().map(|&value| f64::from(value)).sum::<f64>() / self.values.len() as f64) as f32
    }

    /// With a mean of 0 and, unless it is flat, a deviation of 1.
    pub fn standardised(self) -> Self {
        let mean = self.mean();
        let deviation = self.clone().map(|value| (value - mean).powi(2)).mean().sqrt().max(1e-6);
        self.map(|value| (value - mean) / deviation)
    }

    /// Adds shifted copies of a plane of the same size.
    pub fn add(&mut self, other: &Self, taps: &[Tap]) {
        let [width, height] = self.size;
        for (y, sums) in self.values.chunks_exact_mut(width).enumerate() {
            for &([right, down], weight) in taps {
                let row = &other.values[y.saturating_add_signed(down).min(height - 1) * width..][..width];
                let shift = right.unsigned_abs().min(width);
                let ((inside, outside), values, edge) = if right >= 0 {
                    (sums.split_at_mut(width - shift), &row[shift..], row[width - 1])
                } else {
                    let (outside, inside) = sums.split_at_mut(shift);
                    ((inside, outside), row, row[0])
                };
                inside.iter_mut().zip(values).for_each(|(sum, value)| *sum += weight * value);
                outside.iter_mut().for_each(|sum| *sum += weight * edge);
            }
        }
    }

    pub fn filtered(&self, taps: &[Tap]) -> Self {
        let mut sum = Self::zeros(self.size);
        sum.add(self, taps);
        sum
    }

    /// By a Gaussian with a deviation across and another down.
    pub fn blurred(&self, [across, down]: [f32; 2]) -> Self {
        let taps = |deviation: f32, along| {
            let reach = (3.0 * deviation).round() as isize;
            bell(-reach..=reach, deviation, along)
        };
        self.filtered(&taps(across, [1.0, 0.0])).filtered(&taps(down, [0.0, 1.0]))
    }

    /// The value between pixels.
    #[inline]
    pub fn at(&self, x: f32, y: f32) -> f32 {
        let ((left, right, across), (top, bottom, down)) = (around(x, self.size[0]), around(y, self.size[1]));
        let line =
            |y: usize| between(self.values[y * self.size[0] + left], self.values[y * self.size[0] + right], across);
        between(line(top), line(bottom), down)
    }

    /// A plane of any size, whose first pixel is taken from `start`, and the others each a `step` further.
    pub fn sampled(&self, size: [usize; 2], start: [f32; 2], step: [f32; 2]) -> Self {
        let places =
            |axis: usize| (0..size[axis]).map(move |at| around(start[axis] + step[axis] * at as f32, self.size[axis]));
        let (columns, row): (Vec<_>, _) = (places(0).collect(), |y: usize| &self.values[y * self.size[0]..]);
        let (mut values, mut line) = (Vec::with_capacity(size[0] * size[1]), vec![0.0; self.size[0]]);
        for (top, bottom, down) in places(1) {
            for (value, (&top, &bottom)) in line.iter_mut().zip(row(top).iter().zip(row(bottom))) {
                *value = between(top, bottom, down);
            }
            values.extend(columns.iter().map(|&(left, right, across)| between(line[left], line[right], across)));
        }
        Self { size, values }
    }

    /// The whole of it, at another size.
    pub fn stretched(&self, size: [usize; 2]) -> Self {
        let step = [0, 1].map(|axis| self.size[axis] as f32 / size[axis] as f32);
        self.sampled(size, step.map(|step| 0.5 * step - 0.5), step)
    }
}
