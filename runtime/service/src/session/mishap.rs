//! What a scenario can have happen to a running session.

use hdrhistogram::Histogram;

use super::{Session, clock::Clock, team::Learning};
use crate::{GuardReport, learner::Injected, ledger::Ledger};

/// The counts that a session leaves to the one that is started after its kill.
pub struct Estate {
    ledger: Ledger,
    latencies: Histogram<u64>,
    first_generation: u64,
    guard: Option<GuardReport>,
    late: u64,
}

impl Session {
    /// Nothing happens where nothing learns.
    pub fn inject(&mut self, injected: Injected) {
        match &mut self.rig.team.learning {
            Learning::InTurn(drilled, _) => drilled.inject(injected),
            Learning::Apart(supervisor) => supervisor.inject(injected),
            Learning::Nothing | Learning::Acted(_) => {}
        }
    }

    /// At a camera's pace, how many of the frames after the last one a newer one has overtaken.
    pub fn overtaken(&self) -> u64 {
        if let Clock::Played(playback, _) = &self.clock { playback.overtaken } else { 0 }
    }

    /// The frame that was due does not come.
    pub fn pass(&mut self, stop: impl Fn() -> bool) {
        if let Clock::Played(playback, _) = &mut self.clock {
            playback.pass(stop);
        }
    }

    /// As if it were killed: nothing more is learnt, and nothing more is written.
    pub fn die(&mut self) {
        self.rig.team.stop();
        if let Some(warden) = &mut self.warden {
            warden.journal.keeper.take().into_iter().for_each(|keeper| keeper.abandon());
        }
        self.ledger.settle();
    }

    pub fn into_estate(self) -> Estate {
        let (late, guard) = (self.late(), self.guard_counts().cloned());
        Estate { ledger: self.ledger, latencies: self.latencies, first_generation: self.first_generation, guard, late }
    }

    pub fn inherit(&mut self, Estate { ledger, latencies, first_generation, guard, late }: Estate) {
        (self.ledger, self.latencies, self.first_generation) = (ledger, latencies, first_generation);
        self.warden.iter_mut().zip(guard).for_each(|(warden, counts)| warden.journal.counts = counts);
        if let Clock::Played(playback, _) = &mut self.clock {
            playback.late = late;
        }
    }
}
