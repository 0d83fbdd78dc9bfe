//! What is collected for a page.

use std::cell::Cell;

use acclimate_adapt::Logits;

use super::{realtime::take_until, *};
use crate::{Chronicle, Mask, Sight, session::Inhibit};

fn thresholds_of_first_update(method: Method, pace: Pace) -> Vec<f32> {
    let mut thresholds = Vec::new();
    let feed = |drive: &mut Drive<'_>| {
        take_until(drive, |drive| !drive.session.last.grounds.is_empty())?;
        thresholds = drive.session.last.grounds[0].thresholds.clone();
        Ok(())
    };
    drive(&Device::roomy(), &options(method, pace), None, feed).unwrap();
    thresholds
}

#[test]
fn thresholds_are_the_same_wherever_they_are_worked_out() {
    let by_learner = thresholds_of_first_update(Method::HybridIcat, Pace::Lockstep);
    assert!(by_learner.len() == 5 && by_learner.iter().all(|threshold| (0.89..1.0).contains(threshold)));
    assert!(by_learner.iter().any(|&threshold| threshold != by_learner[0]), "{by_learner:?}");
    assert_eq!(thresholds_of_first_update(Method::HybridIcat, realtime()), by_learner);
    let by_server = thresholds_of_first_update(Method::Cotica, Pace::Lockstep);
    assert!(by_server.len() == 5 && acclimate_adapt::distance(&by_server, &by_learner) < 1e-4, "{by_server:?}");
    assert_eq!(thresholds_of_first_update(Method::Hybrid, Pace::Lockstep), [0.0; 0]);
}

#[test]
fn the_logits_are_those_of_the_served_mask() {
    let cases =
        [(Method::Frozen, Inhibit::None), (Method::Acclimate, Inhibit::None), (Method::Hybrid, Inhibit::Frozen)];
    for (method, inhibit) in cases {
        let feed = |drive: &mut Drive<'_>| {
            frames(3)(drive)?;
            drive.session.inhibit(inhibit)?;
            drive.chronicle = Some(Chronicle::new(5, None));
            take(drive)?;
            // A class is the likeliest where its loss is the least.
            let (chronicle, session) = (drive.chronicle.take().unwrap(), &drive.session);
            let served = chronicle.worst()[0].loss().unwrap();
            for class in 0..5 {
                let (frame, mut other) = (frame(), Chronicle::new(5, None));
                let label = Mask { classes: vec![class; FRAME_SIZE.area()], ..session.mask().clone() };
                let logits = || session.logits();
                other.see(Sight { label: Some(&label), logits: Some(&logits), ..Sight::served(0, &frame, session) })?;
                let losses = other.worst()[0].loss().unwrap();
                assert!(served.iter().zip(losses).all(|(own, loss)| own.unwrap() <= loss.unwrap() + 1e-4), "{method}");
            }
            Ok(())
        };
        drive(&Device::roomy(), &options(method, Pace::Lockstep), None, feed).unwrap();
    }
}

#[test]
fn a_long_run_keeps_little_and_finds_its_worst_frames() {
    let (frame, mask) =
        (Frame { width: 1, height: 1, rgb: vec![0; 3], time: None }, Mask { width: 1, height: 1, classes: vec![0] });
    let (mut chronicle, fetched, remarks) = (Chronicle::new(2, None), Cell::new(0), ["a rollback".into()]);
    let logits = || {
        fetched.set(fetched.get() + 1);
        Ok(Some(Logits { grid: Size::new(1, 1), values: vec![0.0; 2] }))
    };
    for number in 0..100_000 {
        let shift = match number {
            40_000 => 9.0,
            40_001 => 8.0,
            77 => 7.0,
            500 => f32::NAN,
            _ => acclimate_graph::lot(number as u32, 0),
        };
        let sight = Sight::new(number, &frame, &mask);
        chronicle.see(Sight { shift: Some(shift), remarks: &remarks, logits: Some(&logits), ..sight }).unwrap();
    }
    let worst: Vec<u64> = chronicle.worst().iter().map(|exhibit| exhibit.number).collect();
    assert!(worst.starts_with(&[40_000, 77]) && worst.len() <= 16 && !worst.contains(&40_001), "{worst:?}");
    assert!(fetched.get() < 1000, "{}", fetched.get());
    assert_eq!((chronicle.series.iter().count(), chronicle.events.len(), chronicle.more_events), (196, 200, 99_800));
}
