//! Tells of what the guard does: in the log, the audit log, incident bundles, the live view and the report.

use std::{collections::VecDeque, time::SystemTime};

use acclimate_adapt::{Figures, Keepsake, Setback, Unfit};
use serde::Serialize;

use crate::{
    hazards::Hazards,
    recording::Excerpt,
    report::{GuardReport, UnfitRun},
    state::{Incident, Keeper},
};

/// Runs of unfit frames that the report lists. All are counted.
const MOST_RUNS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Promotion,
    Good,
    Rejection,
    Rollback,
    Restart,
    Latch,
    Pause,
    Freeze,
    Resume,
    Reset,
}

/// A line of the audit log. `docs/guard.md` describes it.
#[derive(Serialize)]
pub struct Entry {
    pub time: String,
    pub frame: u64,
    pub event: Event,
    pub generation: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub figures: Option<Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl Entry {
    pub fn new(event: Event, generation: u64) -> Self {
        Self { time: String::new(), frame: 0, event, generation, from: None, figures: None, cause: None }
    }
}

#[derive(Default)]
pub struct Journal {
    pub keeper: Option<Keeper>,
    /// The one that is being served.
    pub frame: u64,
    pub counts: GuardReport,
    /// For people, until the session takes them.
    pub remarks: Vec<String>,
    /// The job's, as a configuration file.
    pub settings: String,
    pub excerpt: Excerpt,
    /// For its clock.
    pub hazards: Hazards,
    /// The entries that lead up to the present.
    recent_lines: VecDeque<String>,
}

impl Journal {
    pub fn record(&mut self, entry: Entry) {
        match entry.event {
            Event::Promotion => self.counts.promotions += 1,
            Event::Rejection => self.counts.rejections += 1,
            Event::Rollback => self.counts.rollbacks += 1,
            Event::Restart => self.counts.restarts += 1,
            _ => {}
        }
        // A box with no clock may believe that it is before 1970, which has no such spelling.
        let time = humantime::format_rfc3339_millis(self.hazards.now().max(SystemTime::UNIX_EPOCH)).to_string();
        let line = serde_json::to_string(&Entry { time, frame: self.frame, ..entry }).expect("an entry is plain data");
        log::info!("{line}");
        self.keeper.iter().for_each(|keeper| keeper.audit(line.clone()));
        self.recent_lines.push_back(line);
        self.recent_lines.drain(..self.recent_lines.len().saturating_sub(100));
    }

    /// Takes each frame that is screened.
    pub fn saw(&mut self, unfit: Option<Unfit>) {
        let (Some(kind), frame) = (unfit, self.frame) else { return };
        let count = self.counts.unfit.entry(kind).or_default();
        *count += 1;
        if *count == 1 {
            log::warn!("frame {frame} is {kind}; such frames get their masks, but nothing is learnt from them");
        }
        let runs = &mut self.counts.unfit_frames;
        if let Some(run) = runs.last_mut().filter(|run| run.kind == kind && run.last + 1 == frame) {
            run.last = frame;
        } else if runs.len() < MOST_RUNS {
            runs.push(UnfitRun { first: frame, last: frame, kind });
        }
    }

    /// `latch` is the reason, if this one latches the job.
    pub fn setback(&mut self, setback: Setback, from: u64, good: &Keepsake, cause: &str, latch: Option<&str>) {
        let (event, action, name) = match setback {
            Setback::Rollback => (Event::Rollback, "rolled back to", "rollback"),
            Setback::Restart => (Event::Restart, "restarting it from", "restart"),
        };
        let number = good.generation.number;
        self.remark(format!("{cause}; {action} generation {number}"));
        self.record(Entry { from: Some(from), cause: Some(cause.into()), ..Entry::new(event, number) });
        if let Some(reason) = latch {
            let until = if self.keeper.is_some() {
                "until `acclimate state reset` or `ctl reset`"
            } else {
                "for the rest of this run"
            };
            self.remark(format!("latched to the factory model {until}, after {reason}"));
            self.record(Entry { cause: Some(reason.into()), ..Entry::new(Event::Latch, 0) });
        }
        if let Some(keeper) = &mut self.keeper {
            let audit = self.recent_lines.iter().flat_map(|line| [line.as_str(), "\n"]).collect();
            let (settings, excerpt) = (self.settings.clone(), self.excerpt.clone());
            keeper.rolled_back(
                good.clone(),
                latch,
                Incident { name, before: good.generation.clone(), settings, audit, excerpt },
            );
        }
    }

    fn remark(&mut self, text: String) {
        log::warn!("frame {}: {text}", self.frame);
        self.remarks.push(text);
    }
}
