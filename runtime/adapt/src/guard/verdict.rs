//! The figures of a candidate, how they are taken from masks, and what they must be.

use acclimate_graph::Size;
use serde::{Deserialize, Serialize};

use super::Rules;

/// Whatever was not reached, or was not finite, is `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    pub distance: Option<f64>,
    /// What the weights leave of the variety of classes.
    pub diversity: Option<f64>,
    /// What the running statistics leave of it.
    pub statistics: Option<f64>,
    pub agreement: Option<f64>,
    pub canary: Option<f64>,
    /// The critical class that fared worst.
    pub critical: Option<(String, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub figures: Figures,
    /// `None` if it passed.
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    pub cause: String,
    /// Whether one frame decided it, so that a hard scene may be to blame.
    pub of_scene: bool,
}

impl Verdict {
    pub fn not_finite() -> Self {
        let cause = "a loss, weight or statistic is not finite".into();
        Self { figures: Figures::default(), fault: Some(Fault { cause, of_scene: false }) }
    }
}

impl Figures {
    pub(super) fn fault(&self, rules: &Rules) -> Option<Fault> {
        if let Some(distance) = self.distance.filter(|&distance| distance > rules.distance) {
            let cause = format!(
                "its distance from the factory weights is {distance:.3}, above guard.distance, {}",
                rules.distance
            );
            return Some(Fault { cause, of_scene: false });
        }
        let (class, kept) = self.critical.clone().unzip();
        let critical = format!("the share of `{}` that it still finds on the canaries", class.unwrap_or_default());
        [
            ("its agreement with the factory model on the canaries", self.canary, "canary", rules.canary, false),
            (&critical, kept, "critical_floor", rules.critical_floor, false),
            ("the variety of classes that its weights leave", self.diversity, "diversity", rules.diversity, true),
            ("the variety of classes that its statistics leave", self.statistics, "statistics", rules.statistics, true),
            ("its agreement with the factory model on this frame", self.agreement, "agreement", rules.agreement, true),
        ]
        .into_iter()
        .find_map(|(what, found, key, floor, of_scene)| {
            let found = found.filter(|&found| found < floor)?;
            Some(Fault { cause: format!("{what} is {found:.3}, below guard.{key}, {floor}"), of_scene })
        })
    }
}

pub(super) fn histogram<'a>(classes: impl IntoIterator<Item = &'a u8>) -> [u32; 256] {
    let mut counts = [0; 256];
    classes.into_iter().for_each(|&class| counts[usize::from(class)] += 1);
    counts
}

/// The share of a mask that its commonest class takes, going by some thousands of its pixels.
pub fn commonest_share(mask: &[u8], size: Size) -> f64 {
    let rows = mask.chunks_exact(size.width).step_by(size.height.div_ceil(64));
    let counts = histogram(rows.flat_map(|row| row.iter().step_by(size.width.div_ceil(64))));
    f64::from(counts.into_iter().max().unwrap_or(0)) / f64::from(counts.into_iter().sum::<u32>())
}

/// How many equally common classes would have the same entropy.
pub(super) fn effective_classes(classes: &[u16]) -> f64 {
    let mut sorted = classes.to_vec();
    sorted.sort_unstable();
    let shares = sorted.chunk_by(u16::eq).map(|run| run.len() as f64 / classes.len() as f64);
    shares.map(|share| -share * share.ln()).sum::<f64>().exp()
}

/// Of the positions whose expected class `counts`, the share at which it is found. `None` if there are none.
pub(super) fn agreement(found: &[u16], expected: &[u16], counts: impl Fn(u16) -> bool) -> Option<f64> {
    let pairs = found.iter().zip(expected).filter(|&(_, &expected)| counts(expected));
    let (same, all) =
        pairs.fold((0u32, 0u32), |(same, all), (found, expected)| (same + u32::from(found == expected), all + 1));
    (all > 0).then(|| f64::from(same) / f64::from(all))
}
