//! The thread that connects to a camera, watches it, and connects again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gst::prelude::*;
use gst_app::{AppSink, AppSinkCallbacks};

use super::feed::{Feed, Recipe, has_length};
use super::inbox::{Inbox, Intake};
use super::stamps::Stamps;
use crate::video::pipeline::Pipeline;
use crate::video::{orientation, plugins, sample};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Short, as a camera that is back must also be connected to, and send a key frame, within two seconds.
const LONGEST_PAUSE: Duration = Duration::from_millis(400);
/// A connection that lasted so long starts the back-off afresh.
const STEADY: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

/// A time stamp that makes its frame older than this has jumped, and says nothing of the capture.
const OLDEST: Duration = Duration::from_secs(2);

/// The wait for a first frame, which includes the wait for a key frame.
pub fn patience(stall: Duration) -> Duration {
    (5 * stall).max(Duration::from_secs(10))
}

/// What one connection came to.
#[derive(Default)]
struct Outcome {
    /// Whether there is nothing to connect to again.
    is_final: bool,
    had_frames: bool,
    /// `None` if no hardware decoder was used.
    hardware_failed: Option<bool>,
}

pub fn keep_connected(recipe: &Recipe, inbox: &Arc<Inbox>, every_frame: bool) {
    let (mut pause, mut failures, mut software) = (FIRST_PAUSE, 0, false);
    loop {
        let start = Instant::now();
        let outcome = match recipe.build(software) {
            Ok(feed) => connect(feed, recipe, inbox, every_frame),
            Err(error) => {
                inbox.disconnect(Some(error.to_string()));
                Outcome::default()
            }
        };
        if outcome.is_final {
            return;
        }
        // One failure may have been the camera's, so the hardware gets a second chance at the next reconnection.
        match outcome.hardware_failed {
            Some(true) => {
                (failures, software) = (failures + 1, true);
                log::warn!("{}: no frames from the hardware decoder; trying software", recipe.label.display());
            }
            Some(false) => failures = 0,
            None => software &= !outcome.had_frames || failures > 1,
        }
        if outcome.had_frames && start.elapsed() > STEADY {
            pause = FIRST_PAUSE;
        }
        if inbox.is_closed(pause) {
            return;
        }
        pause = (2 * pause).min(LONGEST_PAUSE);
    }
}

fn connect(feed: Feed, recipe: &Recipe, inbox: &Arc<Inbox>, every_frame: bool) -> Outcome {
    let (shared, before) = (inbox.clone(), inbox.status().received);
    let (connection, stamps) = (Arc::new(()), Stamps::follow(&feed.pipeline));
    let (converter, witness) = (feed.converter.clone(), Arc::downgrade(&connection));
    let deliver = move |sink: &AppSink| {
        let sample = sink.pull_sample().map_err(|_| gst::FlowError::Flushing)?;
        let age = age(sink, &sample).unwrap_or_default();
        let origin = converter.as_ref().and_then(|converter| converter.origin(&witness));
        let rtp = sample.buffer().and_then(|picture| stamps.of(picture));
        shared.put(sample, orientation::tagged(sink), origin, rtp, age);
        Ok(gst::FlowSuccess::Ok)
    };
    feed.sink.set_callbacks(AppSinkCallbacks::builder().new_sample(deliver).build());

    let (mut pipeline, mut is_recording) = (Pipeline::new(feed.pipeline.clone()), false);
    let played = play(&mut pipeline, &feed, recipe, inbox, every_frame, &mut is_recording);
    let had_frames = inbox.status().received > before;
    let is_finite = is_recording || feed.counts_buffers();
    let missing = pipeline.unhandled.iter().find_map(|kind| plugins::missing_for(kind, &recipe.label));
    let problem = match (played, missing) {
        (Err(_), Some(missing)) if !had_frames => Some(missing.to_string()),
        (Err(problem), _) => {
            let culprit =
                pipeline.culprit.as_ref().and_then(|culprit| culprit.downcast_ref::<gst::Element>()?.factory());
            Some(culprit.map(|factory| format!("{}: {problem}", factory.name())).unwrap_or(problem))
        }
        (Ok(()), _) => (pipeline.ended && !is_finite).then(|| "the stream has ended".to_owned()),
    };
    if let (Some(converter), Some(problem), false) = (&feed.converter, &problem, had_frames) {
        converter.judge(problem);
    }
    let hardware_failed = feed
        .hardware_decoder()
        .filter(|_| !feed.must_fall_back())
        .map(|decoder| !had_frames || pipeline.culprit == Some(decoder.upcast()));
    // A recording that breaks off would only repeat its frames up to the same place.
    let is_final = problem.is_none() || (had_frames && is_recording && has_length(&feed.pipeline));
    inbox.disconnect(problem);
    if is_final {
        inbox.end();
    } else if !is_recording {
        inbox.discard();
    }
    Outcome { is_final, had_frames, hardware_failed }
}

/// Runs the pipeline until its end, its failure or the camera's closing.
fn play(
    pipeline: &mut Pipeline,
    feed: &Feed,
    recipe: &Recipe,
    inbox: &Inbox,
    every_frame: bool,
    is_recording: &mut bool,
) -> Result<(), String> {
    let is_live = pipeline.set_state(gst::State::Paused)? == gst::StateChangeSuccess::NoPreroll;
    let (start, mut is_playing) = (Instant::now(), false);
    while !pipeline.ended && !inbox.is_closed(Duration::ZERO) {
        // Only once it has a frame ready does a source know whether it has a length.
        if !is_playing && (is_live || feed.pipeline.current_state() == gst::State::Paused) {
            *is_recording = !is_live && (!feed.is_remote() || has_length(&feed.pipeline));
            feed.sink.set_sync(*is_recording && !every_frame);
            inbox.admit(if *is_recording && every_frame { Intake::Every } else { Intake::Newest });
            pipeline.set_state(gst::State::Playing)?;
            is_playing = true;
        }
        pipeline.listen(POLL)?;
        if feed.must_fall_back() {
            return Err("it is opened again, for frames in system memory".into());
        }
        let least = if *is_recording { patience(recipe.stall) } else { recipe.stall };
        match inbox.silence() {
            Some((silence, period)) if silence > least.max(3 * period) => return Err("the frames have stalled".into()),
            None if start.elapsed() > patience(recipe.stall) => return Err("no frame has come".into()),
            _ => {}
        }
    }
    Ok(())
}

/// How long ago the source stamped this picture, by the pipeline's clock.
fn age(sink: &AppSink, sample: &gst::Sample) -> Option<Duration> {
    Duration::from(sink.current_running_time()?).checked_sub(sample::time(sample)?).filter(|&age| age < OLDEST)
}
