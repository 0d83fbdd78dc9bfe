//! Frames, masks and the limits on their size.

use std::path::Path;
use std::time::Duration;

use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};

use crate::{Error, Transform};

const MAX_SIDE: u32 = 16384;
const MAX_PIXELS: usize = 64 << 20;

/// One upright picture.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub width: u32,
    pub height: u32,
    /// Rows of RGB bytes with no padding.
    pub rgb: Vec<u8>,
    /// When a video shows it. Images have no time.
    pub time: Option<Duration>,
}

/// One class per pixel, in rows with no padding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mask {
    pub width: u32,
    pub height: u32,
    pub classes: Vec<u8>,
}

/// So many frames in so many seconds, such as 30000 in 1001.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRate {
    pub frames: u32,
    pub seconds: u32,
}

impl Frame {
    pub(crate) fn upright(stored: RgbImage, orientation: Orientation, time: Option<Duration>) -> Self {
        let mut image = DynamicImage::from(stored);
        image.apply_orientation(orientation);
        Self { width: image.width(), height: image.height(), rgb: image.into_bytes(), time }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_shape("frame", self.width, self.height, 3, &self.rgb)
    }
}

impl Mask {
    /// The mask at another size. Each pixel takes the class under its centre, or 255 if the mask has no such pixel.
    pub fn resized(&self, width: u32, height: u32) -> Mask {
        let nearest = |at: u32, new: u32, old: u32| (2 * at as usize + 1) * old as usize / (2 * new as usize);
        let columns: Vec<_> = (0..width).map(|x| nearest(x, width, self.width)).collect();
        let starts = (0..height).map(|y| nearest(y, height, self.height) * self.width as usize);
        let classes =
            starts.flat_map(|start| columns.iter().map(move |x| *self.classes.get(start + x).unwrap_or(&255)));
        Mask { width, height, classes: classes.collect() }
    }

    /// The mask on a frame of this size, to which `transform` leads. What it does not cover is 255.
    pub fn placed(&self, transform: Transform, width: u32, height: u32) -> Mask {
        if transform == Transform::IDENTITY && (width, height) == (self.width, self.height) {
            return self.clone();
        }
        let (back, mut classes) = (transform.inverse(), Vec::with_capacity(width as usize * height as usize));
        for y in 0..height {
            classes.extend((0..width).map(|x| {
                let [x, y] = back.apply([x as f32 + 0.5, y as f32 + 0.5]);
                let is_inside = (0.0..self.width as f32).contains(&x) && (0.0..self.height as f32).contains(&y);
                let class = is_inside.then(|| self.classes.get(y as usize * self.width as usize + x as usize));
                *class.flatten().unwrap_or(&255)
            }));
        }
        Mask { width, height, classes }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_shape("mask", self.width, self.height, 1, &self.classes)
    }
}

pub fn is_within_limits(width: u32, height: u32) -> bool {
    [width, height].iter().all(|side| (1..=MAX_SIDE).contains(side)) && width as usize * height as usize <= MAX_PIXELS
}

/// Refuses the size a file declares, before anything is allocated for it.
pub fn check_declared_size(path: &Path, width: u32, height: u32) -> Result<(), Error> {
    if is_within_limits(width, height) {
        return Ok(());
    }
    let megapixels = MAX_PIXELS >> 20;
    let problem =
        format!("{width}x{height} is outside the limits of 1 to {MAX_SIDE} a side and {megapixels} megapixels");
    Err(Error::unusable(path, problem, "resize it first"))
}

fn check_shape(what: &str, width: u32, height: u32, channels: usize, bytes: &[u8]) -> Result<(), Error> {
    if is_within_limits(width, height) && bytes.len() == width as usize * height as usize * channels {
        return Ok(());
    }
    Err(Error::Shape(format!("{} bytes are not a valid {what} of {width}x{height}", bytes.len())))
}
