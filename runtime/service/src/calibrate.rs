//! `calibrate`: a copy of a model, with the statistics of its activations on clear frames.

use std::{borrow::Cow, fs, path::Path};

use acclimate_adapt::{Calibrator, CanaryPicker, Job, Server, top};
use acclimate_models::{Calibration, Canary, Checkpoint};
use acclimate_pipelines::{Frame, Scaler, Source};

use crate::{
    Error, Observer, Options, classify::Album, dataset::Mixture, engines::Placement, folder, leg, model::Calibrated,
    outputs::writable, rig::Order,
};

/// With fewer, the usual spread between frames is not known.
pub const LEAST_FRAMES: usize = 20;
/// Each frame's statistics are kept, some kilobytes of them.
const MOST_FRAMES: u64 = 20_000;

/// Returns the number of frames that were used. `out` may be the model's own folder. With no number of `canaries`, it
/// keeps those that it has.
pub fn calibrate(
    frames: &Path,
    out: &Path,
    canaries: Option<usize>,
    options: &Options,
    observer: &mut dyn Observer,
) -> Result<usize, Error> {
    let album = |error| Album::open(frames)?.map(|album| Box::new(album) as Box<dyn Source>).ok_or(error);
    let source = crate::recording::open_source(&leg::images_of(frames));
    let mut source = source.or_else(|error| Mixture::open(frames)?.map_or_else(|| album(Error::from(error)), Ok))?;
    let order = Order::new(options, leg::footage([frames]), observer)?;
    let checkpoint = order.model.trained()?;
    // An export is measured without the corrections in its norms, which are for other weather.
    let earlier = order.model.factory(Default::default(), Calibrated::ForAlignment, 0);
    let factory = earlier.or_else(|_| order.frozen_factory())?;
    let (size, cuda) = (order.model.size(&factory, options.size)?, order.config.cuda);
    factory.check(size, None)?;
    let placement = Placement { options, cuda, factory: &factory, size, learns: false };
    let (job, _) = placement.place_unserved(|placed| Ok(Job::new(placed.engine.clone(), &factory, size, None)?))?;
    let mut files = missing_copies(checkpoint, out)?;

    let limit = options.frames.unwrap_or(u64::MAX).min(MOST_FRAMES);
    let count = source.frame_count().map(|count| count.min(limit));
    observer.started(&format!("calibration at {size} on {}", job.engine.describe()), count);
    let read = std::iter::from_fn(|| source.next_frame().map_err(Error::from).transpose()).take(limit as usize);
    let mut calibration = measure(&job, read, canaries.unwrap_or(0), observer)?.map_err(|seen| {
        Error::bad_input(frames, format!("calibration needs at least {LEAST_FRAMES} frames, and has {seen}"))
    })?;
    if let Some(earlier) = factory.calibration().cloned() {
        calibration.carried.extend(earlier.carried.into_iter().filter(|(name, _)| !name.starts_with("align/")));
        calibration.canaries.extend(earlier.canaries.into_iter().filter(|_| canaries.is_none()));
    }
    let (seen, (name, bytes)) = (calibration.frames, calibration.file_for(factory.hash()));
    files.push((name, bytes.into()));
    folder::write(out, &files)?;
    Ok(seen)
}

/// Runs a frozen `job` on `frames`. If they are too few, gives their number instead.
pub(crate) fn measure(
    job: &Job,
    frames: impl Iterator<Item = Result<Frame, Error>>,
    canaries: usize,
    observer: &mut dyn Observer,
) -> Result<Result<Calibration, usize>, Error> {
    let (mut calibrator, mut scaler) = (Calibrator::new(job)?, Scaler::default());
    let (mut server, mut mask) = (Server::new(job)?, vec![0; job.size.area()]);
    let mut picker = CanaryPicker::new(job, canaries.min(Canary::MOST));
    for frame in frames {
        if observer.wants_stop() {
            return Err(Error::Failed("stopped, so no calibration was written".into()));
        }
        let frame = frame?;
        let rgb = scaler.scale(&frame, job.size.width as u32, job.size.height as u32)?;
        calibrator.add(rgb)?;
        if canaries > 0 {
            server.serve(None, rgb, job.size, &mut mask)?;
            match top(server.probabilities(), 1).first() {
                Some(&guess) => picker.add_whole(rgb, guess),
                None => picker.add(rgb, &mask),
            }
        }
        observer.frame_done();
    }
    if calibrator.frames() < LEAST_FRAMES {
        return Ok(Err(calibrator.frames()));
    }
    let mut calibration = calibrator.finish();
    if calibration.sites.values().any(|usual| usual.is_monotonous()) {
        log::warn!("the frames are much alike; some from many places would tell clear weather from a shift better");
    }
    calibration.canaries = picker.finish();
    Ok(Ok(calibration))
}

/// A name and its bytes.
type File = (String, Cow<'static, [u8]>);

/// The model's files that `out` lacks. No file of another model is ever replaced.
fn missing_copies(checkpoint: &Checkpoint, out: &Path) -> Result<Vec<File>, Error> {
    writable(out)?;
    let mut copies = checkpoint.copies()?;
    let another = |path: &Path| Err(Error::bad_input(path, "this is another model's; choose another --out"));
    for (name, bytes) in &copies {
        if fs::read(out.join(name)).is_ok_and(|found| found != **bytes) {
            return another(&out.join(name));
        }
    }
    if let Some(other) = Checkpoint::weights_in(out).filter(|_| !out.join(&copies[0].0).exists()) {
        return another(&other);
    }
    copies.retain(|(name, _)| !out.join(name).exists());
    Ok(copies)
}
