//! `bench`: the time from RGB bytes in host memory to a mask in host memory, learning included.

use std::time::Instant;

use acclimate_pipelines::Frame;
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use crate::{Error, Observer, Options, Updates, config::Config, score::rounded, session::Session};

const WARM_UP: u64 = 3;
const FRAMES: u64 = 20;

#[derive(Debug, Serialize)]
pub struct Timing {
    /// The median.
    pub ms_per_frame: f64,
    /// The median of serving alone.
    pub serving_ms: f64,
    pub frames: usize,
    pub method: &'static str,
    pub size: String,
    pub engine: String,
    /// The warm-up's included.
    pub updates: Updates,
}

pub fn bench(options: &Options, observer: &mut dyn Observer) -> Result<Timing, Error> {
    let mut session = Session::new(options, Config::load(options)?)?;
    let (size, frames) = (session.size(), options.frames.unwrap_or(FRAMES).saturating_add(WARM_UP));
    observer.started(&format!("{} at {size} on {}", options.method, session.engine()), Some(frames));

    let mut random = ChaCha8Rng::seed_from_u64(options.seed);
    let mut frame =
        Frame { width: size.width as u32, height: size.height as u32, rgb: vec![0; 3 * size.area()], time: None };
    let mut times = Vec::new();
    while session.frames() < frames && !observer.wants_stop() {
        random.fill_bytes(&mut frame.rgb);
        let start = Instant::now();
        session.serve(&frame)?;
        session.learn()?;
        times.extend((session.frames() > WARM_UP).then(|| start.elapsed()));
        observer.frame_done();
    }
    if times.is_empty() {
        return Err(Error::Failed("stopped before any frame was timed".into()));
    }
    times.sort();
    Ok(Timing {
        ms_per_frame: rounded((times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() * 1e3 / 2.0),
        serving_ms: rounded(session.latency().p50),
        frames: times.len(),
        method: options.method.name(),
        size: size.to_string(),
        engine: session.engine(),
        updates: session.updates,
    })
}
