//! Serving beside a learner that is stuck, or fails.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::channel,
    },
    time::{Duration, Instant},
};

use acclimate_graph::EngineError;

use super::*;

/// Gives the drive frames until `done`. The limit only turns a hang into a failure.
pub fn take_until(drive: &mut Drive<'_>, done: impl Fn(&Drive<'_>) -> bool) -> Result<(), Error> {
    let start = Instant::now();
    while !done(drive) {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        take(drive)?;
    }
    Ok(())
}

fn end_leg(drive: &mut Drive<'_>) {
    drive.end_leg(LegReport::default());
}

#[test]
fn serving_goes_on_while_the_learner_is_stuck_and_a_late_update_counts_for_its_own_leg() {
    let (stuck, (release, released)) = (Arc::new(AtomicBool::new(false)), channel::<()>());
    let (flag, released) = (stuck.clone(), Mutex::new(released));
    let device = Device::hooked(move |written| {
        if written.contains(&"student") {
            flag.store(true, SeqCst);
            let _ = released.lock().unwrap().recv();
        }
        Ok(())
    });
    let feed = move |drive: &mut Drive<'_>| {
        let first = take(drive)?;
        take_until(drive, |_| stuck.load(SeqCst))?;
        end_leg(drive);
        for _ in 0..10 {
            assert!(take(drive)? == first);
        }
        end_leg(drive);
        drop(release);
        take_until(drive, |drive| drive.session.generation().end > 1)?;
        assert!(take(drive)? != first);
        Ok(())
    };
    let report = drive(&device, &options(Method::Hybrid, realtime()), None, feed).unwrap();
    let [first, second] = [0, 1].map(|leg| report.legs[leg].updates);
    assert_eq!((first.full, first.adapter), (1, 0));
    assert!(second.full + second.adapter + second.skipped == 10 && second.skipped >= 9, "{second:?}");
}

#[test]
fn a_periodic_reset_comes_on_its_frame_and_an_update_from_before_it_is_never_served() {
    const PERIOD: u64 = 8;
    let (gate, stuck) = (Arc::new(Mutex::new(())), Arc::new(AtomicBool::new(false)));
    let (theirs, flag) = (gate.clone(), stuck.clone());
    let device = Device::hooked(move |written| {
        if written.contains(&"student") && theirs.try_lock().is_err() {
            flag.store(true, SeqCst);
            drop(theirs.lock());
        }
        Ok(())
    });
    let feed = |drive: &mut Drive<'_>| {
        let factory = take(drive)?;
        take_until(drive, |drive| drive.session.last.generation > 0)?;
        let held = gate.lock();
        take_until(drive, |drive| stuck.load(SeqCst) && drive.session.frames().is_multiple_of(PERIOD))?;
        assert!(take(drive)? == factory && drive.session.last.generation == 0);
        let before = drive.session.generation().end;
        drop(held);
        take_until(drive, |drive| drive.session.last.generation > 0)?;
        assert!(drive.session.last.generation > before + 1);
        Ok(())
    };
    let mut options = options(Method::Hybrid, realtime());
    options.layers.set(&format!("adapt.reset={PERIOD}")).unwrap();
    assert_eq!(drive(&device, &options, None, feed).unwrap().guard.restarts, 0);
}

#[test]
fn a_learner_whose_device_fails_costs_no_mask_and_goes_on_from_its_last_weights() {
    for (slot, panics) in [("losses", false), ("student", false), ("losses", true)] {
        let armed = Arc::new(AtomicBool::new(false));
        let flag = armed.clone();
        let device = Device::hooked(move |written| {
            if !written.contains(&slot) || !flag.swap(false, SeqCst) {
                return Ok(());
            }
            assert!(!panics, "on purpose");
            Err(EngineError::Failed("on purpose".into()))
        });
        let feed = |drive: &mut Drive<'_>| {
            let factory = take(drive)?;
            take_until(drive, |drive| drive.session.last.generation > 0)?;
            armed.store(true, SeqCst);
            take_until(drive, |drive| drive.session.guard_report().restarts == 1)?;
            assert!(drive.session.last.remarks[0].contains("on purpose") && take(drive)? != factory);
            let before = drive.session.last.generation;
            take_until(drive, |drive| drive.session.last.generation > before)
        };
        let folder = tempfile::tempdir().unwrap();
        drive(&device, &options(Method::Hybrid, realtime()), Some(folder.path()), feed).unwrap();
        assert!(!files(folder.path()).is_empty());
    }
}

#[test]
fn an_unguarded_learner_that_keeps_failing_is_given_up_and_fails_the_job_at_its_end() {
    let device = Device::hooked(|written| {
        if written.contains(&"losses") { Err(EngineError::Failed("on purpose".into())) } else { Ok(()) }
    });
    let mut options = options(Method::Hybrid, realtime());
    options.layers.set("guard.restarts=2").unwrap();
    let feed = |drive: &mut Drive<'_>| {
        take_until(drive, |drive| drive.session.guard_report().restarts == 2).and_then(|()| frames(3)(drive))
    };
    let outcome = drive(&device, &options, None, feed);
    assert!(
        matches!(&outcome, Err(Error::Failed(message)) if message.contains("2 restarts") && message.contains("on purpose")),
        "{outcome:?}"
    );
}

#[test]
fn every_mask_is_that_of_a_whole_generation() {
    let mut masks = BTreeMap::new();
    let feed = |drive: &mut Drive<'_>| {
        while masks.len() < 6 {
            // Weights change over after a mask, so these are the next one's.
            let weights = drive.session.rig.team.served_weights()?;
            let mask = take(drive)?;
            let (job, mut expected) = (drive.session.job(), vec![0; mask.len()]);
            let model = drive.session.rig.factory.with_weights(weights.clone());
            let mut witness = acclimate_adapt::Lockstep::new(
                Placed::open(None, std::num::NonZeroUsize::MIN)?.engine,
                model,
                job.size,
                job.settings.clone(),
                0,
            )?;
            let (frame, mut scaler) = (frame(), acclimate_pipelines::Scaler::default());
            witness.serve(scaler.scale(&frame, 83, 67)?, FRAME_SIZE, &mut expected)?;
            assert!(
                mask == expected && *masks.entry(drive.session.last.generation).or_insert(weights.clone()) == weights
            );
        }
        Ok(())
    };
    drive(&Device::roomy(), &options(Method::Hybrid, realtime()), None, feed).unwrap();
}
