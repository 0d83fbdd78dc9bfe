//! Seeded weather and corruptions, laid over frames.

mod air;
mod camera;
mod canvas;
mod corruptions;
mod falling;
mod fields;
mod gaussian;

use std::str::FromStr;

pub use canvas::Canvas;
use corruptions::{CORRUPTIONS, SEVERITIES, Severity};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{Error, Frame, dice::Dice};

const DEFAULT_STRENGTH: f32 = 0.5;
const MOST_LAYERS: usize = 16;

/// What the simulator knows of each pixel, and footage does not tell.
pub struct Scenery {
    /// In metres.
    pub depths: Vec<f32>,
    /// How much of it is a lamp, out of 255.
    pub lamps: Vec<u8>,
}

/// What one kind of weather is told.
struct Moment {
    /// From 0, which changes nothing, to 1, in which a person can still just drive.
    strength: f32,
    /// Of the frame, for what drifts.
    number: u64,
    /// The same for every frame.
    scene: ChaCha8Rng,
    /// New for each frame.
    chance: ChaCha8Rng,
}

type Kind = (&'static str, fn(&mut Canvas, Moment));

const KINDS: [Kind; 8] = [
    ("fog", air::fog),
    ("night", air::night),
    ("rain", falling::rain),
    ("snow", falling::snow),
    ("glare", air::glare),
    ("blur", camera::blur),
    ("noise", camera::noise),
    ("compression", camera::compression),
];

#[derive(Clone, Debug, PartialEq)]
struct Layer {
    /// The corruptions are numbered after the kinds of weather.
    kind: usize,
    /// At the first frame and at the last. A corruption's are severities.
    strengths: [f32; 2],
}

/// Layers of weather, as in `fog:0..0.8,noise`. The default is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weather(Vec<Layer>);

impl FromStr for Layer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, strengths) = text.split_once(':').map_or((text, None), |(name, rest)| (name, Some(rest)));
        let name = name.trim();
        let weather = KINDS.iter().position(|(known, _)| known.eq_ignore_ascii_case(name));
        let kind = weather.or_else(|| Some(KINDS.len() + corruptions::named(name)?)).ok_or_else(|| {
            let (kinds, corruptions) = (KINDS.map(|(name, _)| name).join(", "), Weather::corruptions().join(", "));
            format!("unknown weather `{name}`: choose {kinds}; or a corruption: {corruptions}")
        })?;
        let usual = if weather.is_some() { DEFAULT_STRENGTH } else { SEVERITIES.into() };
        let Some(strengths) = strengths else { return Ok(Self { kind, strengths: [usual; 2] }) };
        let strength = |text: &str| {
            if weather.is_none() {
                let number = text.trim().parse::<u8>().ok().filter(|&number| number <= SEVERITIES);
                return number.map(f32::from).ok_or_else(|| {
                    format!("`{strengths}` is no severity: write a whole number from 0 to 5, or a ramp such as 1..5")
                });
            }
            let number = text.trim().parse().ok().filter(|number| (0.0..=1.0).contains(number));
            number.ok_or_else(|| {
                let namesake = corruptions::named(&format!("{name}_c")).map(|place| CORRUPTIONS[place].0);
                let hint =
                    namesake.map(|name| format!("; the corruption with severities is {name}")).unwrap_or_default();
                format!("`{strengths}` is no strength: write a number from 0 to 1, or a ramp such as 0..0.8{hint}")
            })
        };
        let (first, last) = strengths.split_once("..").unwrap_or((strengths, strengths));
        Ok(Self { kind, strengths: [strength(first)?, strength(last)?] })
    }
}

impl FromStr for Weather {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.split(',').count() > MOST_LAYERS {
            return Err(format!("weather may have at most {MOST_LAYERS} layers"));
        }
        text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl Weather {
    /// The names of the common corruptions, in the benchmarks' order.
    pub fn corruptions() -> [&'static str; 15] {
        CORRUPTIONS.map(|(name, _)| name)
    }

    /// The weather of each leg that `text` stands for: `corruptions:3` is each corruption in turn, at severity 3.
    pub fn series(text: &str) -> Vec<String> {
        let (first, rest) = text.split_at(text.find([':', ',']).unwrap_or(text.len()));
        let is_all = first.trim().eq_ignore_ascii_case("corruptions");
        if is_all { Self::corruptions().map(|name| format!("{name}{rest}")).into() } else { vec![text.into()] }
    }

    /// Whether a strength changes, so that the number of frames must be known.
    pub fn ramps(&self) -> bool {
        self.0.iter().any(|layer| layer.strengths[0] != layer.strengths[1])
    }

    /// This weather, and then `other`.
    pub fn then(&self, other: &Self) -> Self {
        Self([&self.0[..], &other.0].concat())
    }

    /// Lays it over the frame with this `number`, which is `progress` of the way, from 0 to 1, along any ramp.
    pub fn apply(&self, frame: &mut Frame, seed: u64, number: u64, progress: f32) -> Result<(), Error> {
        frame.check()?;
        self.paint(Canvas { frame, scenery: None }, seed, number, progress);
        Ok(())
    }

    pub(crate) fn paint(&self, mut canvas: Canvas, seed: u64, number: u64, progress: f32) {
        for (index, &Layer { kind, strengths: [first, last] }) in self.0.iter().enumerate() {
            let strength = first + (last - first) * progress.clamp(0.0, 1.0);
            let stream = |stream: u64| {
                let mut key = [0; 32];
                key[..8].copy_from_slice(&seed.to_le_bytes());
                (key[8], key[9]) = (kind as u8, index as u8);
                let mut random = ChaCha8Rng::from_seed(key);
                random.set_stream(stream);
                random
            };
            if let Some(corruption) = kind.checked_sub(KINDS.len()) {
                if let severity @ 1.. = strength.round() as u8 {
                    CORRUPTIONS[corruption].1(
                        canvas.frame,
                        Severity(severity),
                        &mut Dice::new(stream(number).random()),
                    );
                }
            } else if strength > 0.0 {
                let moment = Moment { strength, number, scene: stream(u64::MAX), chance: stream(number) };
                KINDS[kind].1(&mut canvas, moment);
            }
        }
    }
}
