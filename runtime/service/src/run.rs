//! `run`: a video or a folder of images through the model, or else the service.

use std::path::Path;

use acclimate_pipelines::{Frame, Source, Weather};

use crate::{
    Error, Observer, Options, Paths, Report,
    drive::{Drive, Route},
    leg::footage,
    live,
    outputs::folder_of,
    session::size_of_frame,
    site::Feed,
};

/// Whether `source` is a camera, which is served in real time unless lockstep is asked for. With none, the
/// configuration's cameras are served.
pub fn is_live(source: Option<&Path>) -> bool {
    source.is_none_or(|source| !matches!(source.to_string_lossy().parse(), Ok(Feed::Played(_))))
}

/// Returns a report for each camera.
pub fn run(
    source: Option<&Path>,
    options: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Vec<Report>, Error> {
    match source.filter(|_| !is_live(source)) {
        Some(path) => Ok(vec![play(path, options, paths, observer)?]),
        None => {
            let feed = source.map(|source| source.to_string_lossy().parse()).transpose().map_err(Error::BadInput)?;
            live::serve(feed, options, paths, observer)
        }
    }
}

fn play(path: &Path, options: &Options, paths: &Paths, observer: &mut dyn Observer) -> Result<Report, Error> {
    if !options.site.cameras.is_empty() {
        log::warn!("a file is no camera, so the configuration's camera tables are not used");
    }
    let mut source = acclimate_pipelines::open(path)?;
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
    let report = drive.finish(outcome)?;
    if let Some(stale) =
        paths.masks.as_ref().map(|masks| masks.join(mask_name(report.frames))).filter(|next| next.exists())
    {
        log::warn!("{} and any masks after it are from an earlier run", stale.display());
    }
    Ok(report)
}

pub fn mask_name(frame: u64) -> String {
    format!("{frame:06}.png")
}

fn feed(drive: &mut Drive<'_>, mut first: Option<Frame>, source: &mut dyn Source, count: u64) -> Result<(), Error> {
    while drive.wants_frame()
        && let Some(frame) = if first.is_some() { first.take() } else { source.next_frame()? }
    {
        let frame = drive.weather(frame, &Weather::default(), drive.session.frames(), count)?;
        drive.take(&frame, None, mask_name(drive.session.frames()).as_ref(), "camera")?;
    }
    Ok(())
}
