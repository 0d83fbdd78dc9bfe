//! A GStreamer pipeline that stops when dropped and puts its failures into words.

use std::time::Duration;

use gst::prelude::*;

/// How long one wait lasts before the bus is checked for errors again.
pub const POLL: Duration = Duration::from_millis(5);

/// A minute without progress is a hang. Polls are counted, not time, so that a suspended process is not taken for one.
pub const PATIENCE: u32 = 12_000;
pub const STALLED: &str = "GStreamer made no progress for a minute";

pub struct Pipeline {
    pipeline: gst::Pipeline,
    /// The media types for which no plugin was found.
    pub unhandled: Vec<String>,
    /// Whether the end of the stream has reached the sink.
    pub ended: bool,
    failure: Option<String>,
}

impl Pipeline {
    /// Starts a pipeline of these chains, each linked in order. A failure shows in `check`.
    pub fn start(chains: &[&[gst::Element]]) -> Self {
        let pipeline = gst::Pipeline::new();
        let linked = chains.iter().try_for_each(|chain| pipeline.add_many(*chain).and_then(|()| link(chain)));
        let started = linked.map_err(|cause| cause.to_string()).and_then(|()| {
            pipeline.set_state(gst::State::Playing).map_err(|_| "GStreamer cannot start its pipeline".to_owned())
        });
        let mut pipeline = Self { pipeline, unhandled: Vec::new(), ended: false, failure: None };
        // The bus knows the cause better than the return value does.
        pipeline.failure = pipeline.check().and(started).err();
        pipeline
    }

    /// Empties the bus, which would grow otherwise, and returns the first failure so far.
    pub fn check(&mut self) -> Result<(), String> {
        for message in self.pipeline.bus().iter().flat_map(|bus| bus.iter()) {
            match message.view() {
                gst::MessageView::Eos(_) => self.ended = true,
                gst::MessageView::Error(error) => _ = self.failure.get_or_insert_with(|| describe(error)),
                gst::MessageView::Element(_) => self.unhandled.extend(unhandled_type(&message)),
                _ => {}
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Waits until `done`, a failure or a hang.
    pub fn wait_until(&mut self, done: impl Fn(&Self) -> bool) -> Result<(), String> {
        for _ in 0..PATIENCE {
            self.check()?;
            if done(self) {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
        Err(self.failure.insert(STALLED.to_owned()).clone())
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        let _ = self.pipeline.set_state(gst::State::Null);
    }
}

fn link(chain: &[gst::Element]) -> Result<(), gst::glib::BoolError> {
    chain.windows(2).try_for_each(|pair| pair[0].link(&pair[1]))
}

fn describe(error: &gst::message::Error) -> String {
    let cause = error.error();
    // A file sink's message only repeats the path; the system's reason ends its debug text.
    match error.debug().as_deref().and_then(|debug| debug.lines().nth(1)) {
        _ if cause.matches(gst::ResourceError::NoSpaceLeft) => "no space left on the device".to_owned(),
        Some(reason) if cause.is::<gst::ResourceError>() => reason.to_owned(),
        _ => cause.to_string(),
    }
}

fn unhandled_type(message: &gst::Message) -> Option<String> {
    let caps =
        message.structure().filter(|fields| fields.has_name("missing-plugin"))?.get::<gst::Caps>("detail").ok()?;
    Some(caps.structure(0)?.name().to_string())
}
