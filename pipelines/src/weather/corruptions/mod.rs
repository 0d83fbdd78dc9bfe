//! The common corruptions of Hendrycks and Dietterich (2019), with the constants of Michaelis et al. (2019), whose
//! `imagecorruptions` package makes Cityscapes-C. As there, lengths are in pixels.

mod blurs;
mod digital;
mod noises;
mod outdoors;
mod plane;

use crate::{Frame, dice::Dice};

pub const SEVERITIES: u8 = 5;

/// From 1 to [`SEVERITIES`].
#[derive(Clone, Copy)]
pub struct Severity(pub u8);

impl Severity {
    fn pick<T: Copy>(self, constants: [T; SEVERITIES as usize]) -> T {
        constants[usize::from(self.0) - 1]
    }
}

type Corruption = (&'static str, fn(&mut Frame, Severity, &mut Dice));

/// In the benchmarks' order. `_c` sets two of them apart from the weather of the same name.
pub const CORRUPTIONS: [Corruption; 15] = [
    ("gaussian_noise", noises::gaussian),
    ("shot_noise", noises::shot),
    ("impulse_noise", noises::impulse),
    ("defocus_blur", blurs::defocus),
    ("glass_blur", blurs::glass),
    ("motion_blur", blurs::motion),
    ("zoom_blur", blurs::zoom),
    ("snow_c", outdoors::snow),
    ("frost", outdoors::frost),
    ("fog_c", outdoors::fog),
    ("brightness", outdoors::brightness),
    ("contrast", digital::contrast),
    ("elastic_transform", digital::elastic),
    ("pixelate", digital::pixelate),
    ("jpeg_compression", digital::jpeg),
];

/// The place of a corruption. Any name may end in `_c`, and have `-` for `_`.
pub fn named(name: &str) -> Option<usize> {
    let name = name.to_ascii_lowercase().replace('-', "_");
    CORRUPTIONS.iter().position(|(known, _)| *known == name || name.strip_suffix("_c") == Some(known))
}
