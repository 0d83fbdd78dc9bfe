//! `run`: a video or a folder of images through the model, or else the service.

use std::{path::Path, time::SystemTime};

use acclimate_pipelines::{Frame, Source};

use crate::{
    Error, Observer, Options, Paths, Report,
    drive::{Drive, Route},
    leg::footage,
    live,
    outputs::folder_of,
    recording::{Reenactment, Taken, open_source},
    scenario::Scenario,
    session::size_of_frame,
    site::Feed,
};

/// Whether `source` is a camera, which is served in real time unless lockstep is asked for. With none, the
/// configuration's cameras are served.
pub fn is_live(source: Option<&Path>) -> bool {
    source.is_none_or(|source| !matches!(source.to_string_lossy().parse(), Ok(Feed::Played(_))))
}

/// Returns a report for each camera, or for each method.
pub fn run(
    source: Option<&Path>,
    options: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Vec<Report>, Error> {
    let (file, options) = (source.filter(|_| !is_live(source)), &mut options.clone());
    if let Some(recording) = file.map_or(Ok(None), |path| Reenactment::open(path, 1, options, paths, observer))? {
        return Ok(vec![recording.play(None, paths, observer)?]);
    }
    let reports = match (file, options.asked.methods.len()) {
        (None, 2..) => {
            return Err(Error::BadInput("a camera runs one method; --record it, and compare on that".into()));
        }
        (Some(_), 2..) if paths.record.is_some() => return Err(Error::BadInput("--record takes one method".into())),
        (Some(path), 2..) => return Scenario::of_source(path)?.play(options, paths, observer),
        (Some(path), _) => vec![play(path, options, paths, observer)?],
        (None, _) => {
            let feed = source.map(|source| source.to_string_lossy().parse()).transpose().map_err(Error::BadInput)?;
            live::serve(feed, options, paths, observer)?
        }
    };
    reports.iter().for_each(|report| observer.run_done(report, paths));
    Ok(reports)
}

fn play(path: &Path, options: &Options, paths: &Paths, observer: &mut dyn Observer) -> Result<Report, Error> {
    if !options.site.cameras.is_empty() {
        log::warn!("a file is no camera, so the configuration's camera tables are not used");
    }
    let mut source = open_source(path)?;
    let mut inputs = vec![path.to_path_buf()];
    // A single image whose name is its own mask's.
    inputs.extend(path.ends_with(mask_name(0)).then(|| folder_of(path).into()));
    let count = source.frame_count().into_iter().chain(options.frames).min();
    if count.is_none() && options.weather.ramps() {
        return Err(Error::bad_input(path, "its length is not known, so weather cannot ramp over it; give --frames"));
    }
    let first = source.next_frame()?;
    let size = first.as_ref().map(size_of_frame);
    let (title, footage) = (path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into(), footage([path]));
    let route = Route {
        title,
        footage,
        frames: source.frame_count(),
        rate: source.frame_rate(),
        size,
        inputs,
        ..Route::default()
    };
    let mut drive = Drive::start(options, paths, route, observer)?;
    let outcome = feed(&mut drive, first, &mut *source, count.unwrap_or(0));
    drop(source);
    let dropped = drive.number.saturating_sub(drive.session.frames());
    let report = drive.finish_with(outcome, |report, failure| failure.map_or(Ok(Report { dropped, ..report }), Err))?;
    if let Some(stale) =
        paths.masks.as_ref().map(|masks| masks.join(mask_name(report.frames + dropped))).filter(|next| next.exists())
    {
        log::warn!("{} and any masks after it are from an earlier run", stale.display());
    }
    Ok(report)
}

pub fn mask_name(frame: u64) -> String {
    format!("{frame:06}.png")
}

fn feed(drive: &mut Drive<'_>, mut first: Option<Frame>, source: &mut dyn Source, count: u64) -> Result<(), Error> {
    let mut overtaken = 0;
    while drive.wants_frame()
        && let Some(frame) = if first.is_some() { first.take() } else { source.next_frame()? }
    {
        if overtaken > 0 {
            overtaken -= 1;
            drive.skip(None, None, false)?;
            continue;
        }
        let (frame, number, captured) = (drive.weather(frame, count)?, drive.number, SystemTime::now());
        drive.take(&frame, None, mask_name(number).as_ref(), "camera")?;
        let taken = drive.is_recording().then(|| Taken::new(&frame, drive.session.mask(), number, captured));
        drive.record(taken);
        overtaken = drive.session.overtaken();
    }
    Ok(())
}
