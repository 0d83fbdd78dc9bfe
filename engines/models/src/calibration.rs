//! What a model's activations are like on the frames that it was made for. `docs/calibration.md` defines the file.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use crate::{Canary, Model, Network};

const VERSION: u32 = 1;
/// Of the mean variance, added to each channel's, so that a nearly dead channel is not blown up.
const FLOOR: f32 = 0.01;
/// The share of the source's frames whose divergence is at most the usual one.
const USUAL_SHARE: f32 = 0.9;
/// Varied street scenes give 0.03 to 0.12. Frames that are much alike give less, which would make all else a shift.
const LEAST_DIVERGENCE: f32 = 0.02;
const ASSUMED_DIVERGENCE: f32 = 0.055;

/// A place in a network where activations are measured and corrected. Stages count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// After a stage's patch embedding, and its norm if it has one. In a ResNet, after a stage's first convolution.
    Embedding(usize),
    /// After a stage's last norm. In a ResNet, after that of the shortcut into the next stage.
    Output(usize),
    /// After the head's batch norm.
    Head,
    /// After any other batch norm, by its place among them all.
    Norm(usize),
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Embedding(stage) => write!(f, "embedding.{stage}"),
            Self::Output(stage) => write!(f, "output.{stage}"),
            Self::Head => f.write_str("head"),
            Self::Norm(index) => write!(f, "norm.{index}"),
        }
    }
}

/// Of each channel, over the pixels of a frame.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moments {
    pub mean: Vec<f32>,
    pub variance: Vec<f32>,
}

/// One site on the source's frames.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usual {
    /// Averaged over the frames.
    #[serde(flatten)]
    pub moments: Moments,
    /// How far one frame may lie from them: the KL divergence between Gaussians, averaged over the channels.
    pub divergence: f32,
}

impl Usual {
    /// `frames` is not empty.
    pub fn of(frames: &[Moments]) -> Self {
        let average = |part: fn(&Moments) -> &Vec<f32>| {
            let total = |channel| frames.iter().map(|frame| f64::from(part(frame)[channel])).sum::<f64>();
            (0..frames[0].mean.len()).map(|channel| (total(channel) / frames.len() as f64) as f32).collect()
        };
        let mut usual = Self::assumed(Moments { mean: average(|m| &m.mean), variance: average(|m| &m.variance) });
        let mut divergences: Vec<f32> = frames.iter().map(|frame| usual.divergence_of(frame)).collect();
        divergences.sort_by(f32::total_cmp);
        usual.divergence = divergences[(USUAL_SHARE * (frames.len() - 1) as f32) as usize].max(LEAST_DIVERGENCE);
        usual
    }

    /// Where single frames are not at hand.
    pub(crate) fn assumed(moments: Moments) -> Self {
        Self { moments, divergence: ASSUMED_DIVERGENCE }
    }

    /// Whether the frames were too much alike to show what is usual.
    pub fn is_monotonous(&self) -> bool {
        self.divergence <= LEAST_DIVERGENCE
    }

    /// What is added to every variance before two are compared.
    pub fn floor(&self) -> f32 {
        (FLOOR * self.moments.variance.iter().sum::<f32>() / self.moments.variance.len() as f32).max(1e-12)
    }

    fn divergence_of(&self, frame: &Moments) -> f32 {
        let (Moments { mean, variance }, floor) = (&self.moments, self.floor());
        let each = (0..mean.len()).map(|channel| {
            let expected = variance[channel] + floor;
            let ratio = (frame.variance[channel] + floor) / expected;
            0.5 * ((frame.mean[channel] - mean[channel]).powi(2) / expected + ratio - 1.0 - ratio.ln())
        });
        each.sum::<f32>() / mean.len() as f32
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calibration {
    version: u32,
    /// The fingerprint of the weights that it was made with.
    model: String,
    pub frames: usize,
    pub sites: BTreeMap<String, Usual>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub canaries: Vec<Canary>,
    /// Of an exported model: alignment's running statistics, and the norms from before it was folded into them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub carried: BTreeMap<String, Vec<f32>>,
}

impl Calibration {
    /// Its name in a model's folder.
    pub const FILE: &str = "acclimate-calibration.json";

    pub fn new(frames: usize, sites: impl IntoIterator<Item = (Site, Usual)>) -> Self {
        let sites = sites.into_iter().map(|(site, usual)| (site.to_string(), usual)).collect();
        Self { version: VERSION, model: String::new(), frames, sites, canaries: Vec::new(), carried: BTreeMap::new() }
    }

    /// Its file's name and bytes, for the weights with this fingerprint.
    pub fn file_for(self, fingerprint: u64) -> (String, Vec<u8>) {
        let bound = Self { model: format!("{fingerprint:016x}"), ..self };
        (Self::FILE.into(), serde_json::to_vec(&bound).expect("a calibration is plain data"))
    }

    /// Its sites, with their channels. The export of a model that had no calibration has the head alone.
    pub fn covered(&self, network: &Network) -> Vec<(Site, usize)> {
        let is_own = |&(site, _): &(Site, usize)| site == Site::Head && self.sites.contains_key(&site.to_string());
        network.batch_norms().into_iter().find(is_own).map_or_else(|| network.sites(), |head| vec![head])
    }

    /// Says why it does not suit `model`, if so.
    pub fn check(&self, model: &Model) -> Result<(), String> {
        if self.version != VERSION {
            return Err(format!("its format is version {}, and this release reads {VERSION}", self.version));
        }
        if self.model != format!("{:016x}", model.fingerprint) {
            return Err("it was made with other weights".into());
        }
        let within = |values: &[f32], count: usize, least: f32| {
            values.len() == count && values.iter().all(|value| (least..1e6).contains(value))
        };
        for (site, channels) in self.covered(&model.network) {
            let sound = self.sites.get(&site.to_string()).is_some_and(|Usual { moments, divergence }| {
                within(&moments.mean, channels, -1e6)
                    && within(&moments.variance, channels, 0.0)
                    && (1e-6..1e6).contains(divergence)
            });
            sound
                .then_some(())
                .ok_or_else(|| format!("it has no sound figures for the {channels} channels of {site}"))?;
        }
        for (name, values) in &self.carried {
            let sound = match model.network.parameters.iter().find(|parameter| parameter.name == *name) {
                Some(norm) => within(values, norm.elements(), -1e6),
                // Offsets, and then ratios less 1, of which the logarithm is taken.
                None => {
                    let (offsets, excesses) = values.split_at(values.len() / 2);
                    within(offsets, offsets.len(), -1e6) && within(excesses, excesses.len(), -0.9999)
                }
            };
            sound.then_some(()).ok_or_else(|| format!("it has no sound figures for {name}"))?;
        }
        Canary::check_all(&self.canaries, &model.network)
    }
}
