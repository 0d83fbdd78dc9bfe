//! Plays one run of a scenario through the service's own loop, and injects the faults that lie within the service.

use std::{
    fs, io,
    os::unix::fs::FileExt,
    path::Path,
    time::{Duration, Instant},
};

use acclimate_store::{Condition, survey};
use tempfile::TempDir;

use super::{
    Scenario,
    expectation::{Counted, Counts},
    fault::{Fault, Kind},
    scorer::{Answer, Scorer},
    shots::{Shot, Shots},
};
use crate::{Error, Observer, Options, Pace, Paths, Report, drive::Drive, learner::Injected};

struct Player<'a> {
    scenario: &'a Scenario,
    scorer: Scorer<'a>,
    state: Option<&'a Path>,
    /// Between frames, if those that serving has no time for are dropped.
    period: Option<Duration>,
    /// Of the coming frames, those that a newer one has overtaken.
    overtaken: u64,
    lost_updates: u64,
}

/// `kind` is the run's `name` without its drive and its swept values, or else its method's.
pub fn play(
    scenario: &mut Scenario,
    name: Option<&str>,
    kind: &str,
    options: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Report, Error> {
    let scratch = scenario.needs_state(paths).then(|| scratch_copy(paths.state.as_deref())).transpose()?;
    let state = scratch.as_ref().map(|scratch| scratch.path().into()).or(paths.state.clone());
    let paths = &Paths { state, ..paths.clone() };
    let mut drive = Drive::start(options, paths, scenario.route()?, observer)?;
    let (classes, learns) = (drive.session.class_names(), drive.session.job().settings.is_some());
    let legs = scenario.parts.iter_mut().map(|part| &mut part.leg);
    let checked = crate::classify::suit(legs, &classes, drive.tally.is_some())
        .and_then(|()| scenario.check_labels(&classes, || drive.wants_frame()));
    let scenario = &*scenario;
    let (is_compared, names) = (name.is_some(), [name.unwrap_or(kind), kind]);
    let scorer = match checked.and_then(|()| Scorer::new(scenario, names, &classes, learns)) {
        Ok(scorer) => scorer,
        Err(error) => return drive.finish(Err(error)),
    };
    let period = drive.session.rate().filter(|_| matches!(options.pace, Pace::Camera(_))).map(|rate| rate.period());
    let state = paths.state.as_deref().filter(|_| learns);
    let mut player = Player { scenario, scorer, state, period, overtaken: 0, lost_updates: 0 };
    let outcome;
    (drive, outcome) = scenario.with_shots(options, |shots| player.feed(drive, shots))?;
    player.scorer.end_leg().into_iter().for_each(|leg| drive.end_leg(leg));
    player.note_refusals(&drive, drive.number);
    drive.hazards().set_full(false);
    // A method that breaks down has a verdict too, and must not cost the others theirs.
    let is_judged = is_compared || !scenario.faults.is_empty() || !scenario.expectations.is_empty();
    drive.finish_with(outcome, |report, failure| match failure {
        None => Ok(player.scorer.judge(report, None)),
        Some(Error::Failed(cause)) if is_judged => Ok(player.scorer.judge(report, Some(&cause))),
        Some(error) => Err(error),
    })
}

impl Player<'_> {
    /// Fails only if the drive is lost, as it could not be started again.
    fn feed<'d>(&mut self, mut drive: Drive<'d>, shots: Shots<'_>) -> Result<(Drive<'d>, Result<(), Error>), Error> {
        for shot in shots {
            let outcome = match shot {
                _ if !drive.wants_frame() => break,
                Ok(shot) => {
                    drive = self.inject(drive, &shot)?;
                    self.take(&mut drive, &shot)
                }
                Err(error) => Err(error),
            };
            if outcome.is_err() {
                return Ok((drive, outcome));
            }
        }
        Ok((drive, Ok(())))
    }

    fn inject<'d>(&mut self, mut drive: Drive<'d>, shot: &Shot) -> Result<Drive<'d>, Error> {
        let (faults, number) = (&self.scenario.faults, shot.number);
        drive.number = number;
        let begins = |fault: &&Fault| fault.span.start == number;
        for fault in faults.iter().filter(begins).filter(|fault| fault.kind == Kind::Stall) {
            drive.stall(fault.stall())?;
            self.fall_behind(fault.stall());
        }
        self.scorer.begin(shot, Instant::now());
        if !faults.iter().any(|fault| fault.span.start == number || fault.span.end == number) {
            return Ok(drive);
        }

        self.note_refusals(&drive, number);
        drive.hazards().set_full(faults.iter().any(|fault| fault.covers(Kind::FullDisk, number)));
        for (index, fault) in faults.iter().enumerate().filter(|(_, fault)| begins(fault)) {
            match (fault.kind, self.state) {
                (Kind::ClockJump, _) => drive.hazards().jump(fault.seconds),
                (Kind::DeadLearner, _) => drive.session.inject(Injected::Death),
                (Kind::HungLearner, _) => drive.session.inject(Injected::Hang),
                (Kind::Nan, _) => drive.session.inject(Injected::Nan),
                (Kind::CorruptSlot, Some(state)) if !corrupt_newest(state)? => {
                    self.scorer.recoveries[index].miss = Some("nothing had been saved yet; lower state.interval");
                }
                (Kind::FullDisk, Some(_)) => {
                    self.scorer.recoveries[index].miss = Some("nothing was written meanwhile; lower state.interval");
                }
                (Kind::Kill, _) => drive.session.die(),
                _ => {}
            }
        }
        let is_off = faults.iter().any(|fault| fault.covers(Kind::Kill, number));
        if !is_off && faults.iter().any(|fault| fault.kind == Kind::Kill && fault.span.end == number) {
            let (start, updates) = (Instant::now(), drive.session.generation().end);
            drive = drive.restarted()?;
            self.lost_updates += updates.saturating_sub(drive.session.generation().end);
            self.fall_behind(start.elapsed());
        }
        let slow = faults.iter().filter(|fault| fault.covers(Kind::SlowLearner, number));
        drive.session.inject(Injected::Slow(slow.map(|fault| fault.factor).max().unwrap_or(1)));
        Ok(drive)
    }

    /// A disk that was full until frame `next` has had an effect if it refused a write.
    fn note_refusals(&mut self, drive: &Drive<'_>, next: u64) {
        if drive.hazards().has_refused() {
            let full = self
                .scorer
                .recoveries
                .iter_mut()
                .filter(|own| own.fault.covers(Kind::FullDisk, next.saturating_sub(1)));
            full.for_each(|recovery| recovery.miss = None);
        }
    }

    /// The camera has gone on for so long with nobody to take its frames.
    fn fall_behind(&mut self, time: Duration) {
        self.overtaken += self.period.map_or(0, |period| time.div_duration_f64(period) as u64);
    }

    fn take(&mut self, drive: &mut Drive<'_>, shot: &Shot) -> Result<(), Error> {
        let (part, label) = (&self.scenario.parts[shot.part], shot.label.as_ref());
        let is_served = self.overtaken == 0 && !shot.is_lost;
        let mut done = None;
        if is_served {
            drive.serve(&shot.frame)?;
            done = Some(Instant::now());
            drive.outputs.write_mask(&part.mask_folder(shot.round).join(&shot.mask_name), drive.session.mask())?;
            drive.learn(&shot.frame, label, &part.leg.name)?;
            self.overtaken = drive.session.overtaken();
        } else {
            drive.skip(Some(&shot.frame).filter(|_| !shot.is_lost), label, self.overtaken == 0)?;
            self.overtaken = self.overtaken.saturating_sub(1);
        }

        let graded =
            drive.tally.as_mut().zip(part.leg.album()).map(|(tally, album)| tally.grade(album.get(shot.index)));
        let (session, guard) = (&drive.session, drive.session.guard_counts());
        let (last, updates, mut totals) = (&session.last, session.ledger.total(), Counts::default());
        totals[Counted::Updates as usize] = updates.full + updates.adapter;
        totals[Counted::LostUpdates as usize] = self.lost_updates;
        totals[Counted::Rollbacks as usize] = guard.map_or(0, |guard| guard.rollbacks);
        totals[Counted::Restarts as usize] = guard.map_or(0, |guard| guard.restarts);
        let mut answer = Answer { frozen: drive.frozen_mask(), totals, graded, ..Answer::default() };
        if is_served {
            (answer.mask, answer.shadow) = (Some(session.mask()), session.shadow_mask());
            (answer.latency, answer.done) = (Some(last.latency), done);
            (answer.is_unfit, answer.has_learnt) = (last.unfit.is_some(), !last.learnt.is_empty());
        }
        let leg = self.scorer.see(shot, &answer);
        if let Some(chronicle) = drive.chronicle.as_mut().filter(|_| !is_served) {
            chronicle.miss(shot.number, self.scorer.scores);
        }
        leg.into_iter().for_each(|leg| drive.end_leg(leg));
        Ok(())
    }
}

/// A state folder for faults to damage. It starts with the checkpoints of `state`, which is left as it is.
fn scratch_copy(state: Option<&Path>) -> Result<TempDir, Error> {
    let scratch = tempfile::tempdir().map_err(|error| Error::Failed(format!("cannot make a state folder: {error}")))?;
    let Some(state) = state else { return Ok(scratch) };
    let copy = |entry: io::Result<fs::DirEntry>| {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        if path.is_file() { fs::copy(path, scratch.path().join(name)).map(drop) } else { Ok(()) }
    };
    let copied = fs::read_dir(state).and_then(|mut entries| entries.try_for_each(copy));
    copied.map_err(|error| Error::bad_input(state, format!("cannot copy it for faults to damage: {error}")))?;
    Ok(scratch)
}

/// Flips a byte of the newest intact checkpoint. Returns false if there is none.
fn corrupt_newest(state: &Path) -> Result<bool, Error> {
    let Some(slot) = survey(state)?.slots.into_iter().find(|slot| slot.condition == Condition::Intact) else {
        return Ok(false);
    };
    let (path, at, mut byte) = (state.join(slot.name), slot.size.unwrap_or(0) / 2, [0]);
    let flipped = fs::File::options().read(true).write(true).open(&path).and_then(|file| {
        file.read_exact_at(&mut byte, at)?;
        file.write_all_at(&[!byte[0]], at)
    });
    flipped.map(|()| true).map_err(|error| Error::Failed(format!("{}: cannot damage it: {error}", path.display())))
}
