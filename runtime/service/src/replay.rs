//! `replay`: labelled legs through the model, round after round, scored leg by leg.
//!
//! The model is given frames and nothing else: neither labels nor the ends of legs reach it.

use std::path::PathBuf;

use acclimate_pipelines::read_label;

use crate::{
    Error, LegReport, Observer, Options, Paths, Report,
    drive::{Drive, Route},
    leg::{Leg, footage, match_classes},
    score::{Confusion, check_classes},
    session::size_of_frame,
};

pub fn replay(
    folders: &[PathBuf],
    rounds: u32,
    options: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Report, Error> {
    let mut legs = Leg::open_all(folders)?;
    let route = Route {
        title: legs.iter().map(|leg| leg.name.as_str()).collect::<Vec<_>>().join(", "),
        footage: footage(folders.iter().map(PathBuf::as_path)),
        frames: Some(u64::from(rounds).saturating_mul(legs.iter().map(Leg::len).sum())),
        rate: legs.iter().map(Leg::rate).reduce(Option::and).flatten(),
        size: legs.first().map(|leg| leg.read(0)).transpose()?.map(|(frame, _)| size_of_frame(&frame)),
        is_labelled: legs.iter().any(Leg::is_labelled),
        inputs: Vec::new(),
        mask_folders: legs.iter().map(|leg| mask_folder(1, leg)).collect(),
    };
    let mut drive = Drive::start(options, paths, route, observer)?;
    let outcome = check_labels(&drive, &mut legs).and_then(|()| feed(&mut drive, &legs, rounds));
    drive.finish(outcome)
}

fn mask_folder(round: u32, leg: &Leg) -> PathBuf {
    [&round.to_string(), &leg.name].iter().collect()
}

/// Labels of another class set are a common mistake, and should not cost the hours before their leg.
fn check_labels(drive: &Drive<'_>, legs: &mut [Leg]) -> Result<(), Error> {
    let classes = drive.session.class_names();
    match_classes(legs, &classes)?;
    legs.iter().flat_map(Leg::label_files).take_while(|_| drive.wants_frame()).try_for_each(|path| {
        check_classes(&read_label(path)?, classes.len()).map_err(|problem| Error::bad_input(path, problem))
    })
}

fn feed(drive: &mut Drive<'_>, legs: &[Leg], rounds: u32) -> Result<(), Error> {
    for (round, leg) in (1..=rounds).flat_map(|round| legs.iter().map(move |leg| (round, leg))) {
        let first_frame = drive.session.frames();
        let mut confusions = [(); 3].map(|()| Confusion::new(drive.session.class_names().len()));
        for index in 0..leg.len() {
            if !drive.wants_frame() {
                break;
            }
            let (frame, label) = leg.read(index)?;
            let frame = drive.weather(frame, &leg.weather, index, leg.len())?;
            let masks =
                drive.take(&frame, label.as_ref(), &mask_folder(round, leg).join(leg.mask_name(index)), &leg.name)?;
            for (confusion, mask) in confusions.iter_mut().zip([Some(masks.served), masks.frozen, masks.shadow]) {
                label.iter().zip(mask).for_each(|(label, mask)| confusion.add(label, mask));
            }
        }
        let (frames, [served, frozen, shadow]) = (drive.session.frames() - first_frame, confusions);
        if frames == 0 {
            break;
        }
        drive.end_leg(LegReport {
            round,
            leg: leg.name.clone(),
            first_frame,
            frames,
            miou: served.miou(),
            pixel_accuracy: served.pixel_accuracy(),
            class_iou: served.class_iou(),
            frozen_class_iou: frozen.class_iou(),
            frozen_miou: frozen.miou(),
            shadow_miou: shadow.miou(),
            ..LegReport::default()
        });
    }
    Ok(())
}
