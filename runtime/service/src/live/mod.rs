//! The service: a thread for each camera, and the means to operate them.

mod board;
mod control;
mod direct;
mod heap;
mod heat;
mod input;
mod metrics;
mod outlets;
mod plan;
mod played;
mod station;
mod systemd;
pub(crate) mod tcp;

use std::{
    sync::{Arc, atomic::Ordering, mpsc::channel},
    thread,
    time::{Duration, Instant},
};

pub use board::{CameraStatus, Phase, Status};
pub use control::{Command, control};
pub(crate) use plan::Plan;
pub use station::current_camera;

use self::{
    board::Board,
    station::{Common, News, Station},
};
use crate::{Error, Observer, Options, Paths, Report, config::Config, outputs, render::Dossier, site::Feed};

const NAP: Duration = Duration::from_millis(50);
const HEAT_PERIOD: Duration = Duration::from_secs(1);
const TRIM_PERIOD: Duration = Duration::from_secs(10);
/// After a stop, how long a camera is waited for that is still starting, and so has nothing to save.
const START_GRACE: Duration = Duration::from_millis(500);
/// And one that is stuck in a frame.
const FRAME_GRACE: Duration = Duration::from_secs(10);

/// Serves the camera `source`, or else those of the configuration, until each has ended or `observer` wants a stop.
/// Fails only when every camera has failed at once.
pub(crate) fn serve(
    source: Option<Feed>,
    options: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Vec<Report>, Error> {
    heap::share();
    let options = &Options { is_for_camera: true, ..options.clone() };
    let (config, plans) = (Config::load(options)?, Plan::all(source, options, paths)?);
    // The unit is not started again after bad input. A driver, a disk or an address may only be late.
    serve_all(plans, config, options, paths, observer).map_err(|error| match error {
        Error::BadInput(problem) if systemd::is_manager() => Error::Failed(problem),
        error => error,
    })
}

fn serve_all(
    plans: Vec<Plan>,
    config: Config,
    options: &Options,
    paths: &Paths,
    observer: &mut dyn Observer,
) -> Result<Vec<Report>, Error> {
    paths.reports.iter().try_for_each(|path| outputs::check_report(path))?;
    let (board, requests) = Board::new(&plans);
    let _notifier = systemd::Notifier::start(&board)?;
    let (tell, news) = channel();
    let common = Arc::new(Common::new(&plans, config, options, board.clone(), observer)?);
    let _socket = control::Socket::open(options.site.service.socket.as_deref(), &board)?;
    let _endpoint = metrics::open(options.site.service.metrics, &board, observer)?;

    let several = plans.len() > 1;
    let title = plans.iter().map(|plan| plan.name.as_str()).collect::<Vec<_>>().join(", ");
    for (index, (plan, requests)) in plans.into_iter().zip(requests).enumerate() {
        let station = Station { index, plan, requests, common: common.clone(), tell: tell.clone(), several };
        let spawned = thread::Builder::new().name("camera".into()).spawn(move || station.work());
        spawned.map_err(|error| Error::Failed(format!("cannot start a camera's thread: {error}")))?;
    }
    drop(tell);

    let mut heat = heat::Heat::new(options.site.service.thermal.as_deref());
    let (mut outcomes, mut stopped, mut felt) = (board.cameras.iter().map(|_| None).collect::<Vec<_>>(), None, None);
    let mut trimmed = Instant::now();
    while outcomes.iter().any(Option::is_none) {
        match news.recv_timeout(NAP) {
            Ok(News::Note(text)) => observer.note(&text),
            Ok(News::Ended(index, outcome)) => outcomes[index] = Some(*outcome),
            Err(_) => {}
        }
        if felt.is_none_or(|felt: Instant| felt.elapsed() > HEAT_PERIOD) {
            board.scheduler.allow(heat.share());
            felt = Some(Instant::now());
        }
        if trimmed.elapsed() > TRIM_PERIOD {
            heap::trim();
            trimmed = Instant::now();
        }
        if observer.wants_stop() || board.has_failed() {
            board.stop.store(true, Ordering::Relaxed);
            let waited = stopped.get_or_insert_with(Instant::now).elapsed();
            for (camera, outcome) in board.cameras.iter().zip(&mut outcomes).filter(|(_, outcome)| outcome.is_none()) {
                match camera.phase() {
                    Phase::Starting if waited > START_GRACE => *outcome = Some(Ok(None)),
                    Phase::Waiting | Phase::Serving if waited > FRAME_GRACE => {
                        *outcome =
                            Some(Err(Error::Failed(format!("camera {} is stuck, so it was not saved", camera.name))));
                    }
                    _ => {}
                }
            }
        }
    }

    let (mut reports, mut errors) = (Vec::new(), Vec::new());
    for outcome in outcomes.into_iter().flatten() {
        outcome.map_or_else(|error| errors.push(error), |report| reports.extend(report));
    }
    if !reports.is_empty() {
        outputs::write_dossier(&paths.reports, &Dossier { title: &title, runs: &reports, are_cameras: several })?;
    }
    errors.into_iter().next().map_or(Ok(reports), Err)
}
