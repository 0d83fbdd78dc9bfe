//! What a session hears from its learner: as it comes, or as a recording has it.

use super::{Inhibit, Session, team::Learning};
use crate::{
    Error,
    learner::News,
    recording::{Decisions, Heard, Staged},
};

/// What a recording says of the next frame.
#[derive(Default)]
pub struct Cue {
    pub decisions: Decisions,
    /// In an incident: the network's input, the generation, and whether the plain model serves. Nothing is learnt.
    pub staged: Option<(Vec<u8>, u64, bool)>,
}

impl Session {
    /// Comes after the mask, so that none waits for it. What is sent during an inhibit waits until that is lifted.
    pub(super) fn hear_learner(&mut self, cued: Decisions) -> Result<(), Error> {
        let (team, decisions) = (&mut self.rig.team, &mut self.last.decisions);
        let Some(warden) = self.warden.as_mut().filter(|warden| warden.inhibit == Inhibit::None) else { return Ok(()) };
        match &mut team.learning {
            Learning::Apart(supervisor) => decisions.shed = std::mem::take(&mut supervisor.shed),
            Learning::Acted(understudy) => understudy.offered.retain(|(frame, _)| !cued.shed.contains(frame)),
            _ => {}
        }
        let mut script = cued.heard.into_iter();
        loop {
            let news = match &mut team.learning {
                Learning::Apart(supervisor) => supervisor.news(),
                Learning::Acted(understudy) if warden.is_learning() => {
                    script.by_ref().find_map(|heard| understudy.act(heard).transpose()).transpose()?
                }
                _ => None,
            };
            let Some(news) = news else { return Ok(()) };
            let mut heard = match &news {
                News::Learnt { frame, teacher, .. } => {
                    Some(Heard::Learnt { frame: *frame, promoted: teacher.is_some() })
                }
                News::Diverged => Some(Heard::Diverged),
                News::Lost(error) => Some(Heard::Lost(error.to_string())),
                _ => None,
            };
            warden.take_news(team, news)?;
            // Weights that newer ones have overtaken are never served.
            if let Some(Heard::Learnt { promoted, .. }) = &mut heard {
                *promoted &= warden.lineage.served().number == warden.updates;
            }
            decisions.heard.extend(heard);
        }
    }

    /// Has these weights, or else the factory's, serve the next frame of an incident.
    pub fn stage(&mut self, weights: Option<&[f32]>, staged: &Staged) -> Result<(), Error> {
        let (team, statistics) = (&mut self.rig.team, bytemuck::cast_slice(&staged.statistics));
        let fits = team.plain.is_some() && team.server.statistics()?.len() == statistics.len();
        let served = team.served.as_mut().filter(|_| fits);
        let served = served.ok_or(Error::BadInput("the incident does not go with its own settings".into()))?;
        served.write(weights.unwrap_or(self.rig.factory.weights()))?;
        Ok(team.server.resume(statistics)?)
    }
}
