//! Encodes RGB pictures into a video file of the kind its extension names.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gst::prelude::*;
use gst_app::AppSrc;
use gst_video::VideoInfo;

use super::pipeline::Pipeline;
use super::{colour, plugins};
use crate::source::has_extension;
use crate::{Error, FrameRate};

/// Pictures that may wait for the encoder before `push` does.
const QUEUE: u64 = 3;

/// An element and its settings. Both codecs are set for the least CPU time, which the network needs, not for size.
type Codec = (&'static str, &'static [(&'static str, &'static str)]);
const H264: Codec = (
    "x264enc",
    &[("speed-preset", "ultrafast"), ("pass", "quant"), ("quantizer", "28"), ("threads", "1"), ("key-int-max", "60")],
);
const VP8: Codec = (
    "vp8enc",
    &[
        ("deadline", "1"),
        // Negative fixes the speed; positive would let it follow the clock.
        ("cpu-used", "-16"),
        ("threads", "1"),
        ("lag-in-frames", "0"),
        ("target-bitrate", "100000000"),
        ("min-quantizer", "20"),
        ("static-threshold", "100"),
        ("keyframe-max-dist", "60"),
        ("timebase", "1/90000"),
    ],
);
const CONTAINERS: [(&str, Codec, &str); 4] =
    [("mp4", H264, "mp4mux"), ("mov", H264, "qtmux"), ("mkv", H264, "matroskamux"), ("webm", VP8, "webmmux")];

pub struct Encoder {
    path: PathBuf,
    rate: FrameRate,
    source: AppSrc,
    chain: [gst::Element; 4],
    /// From the first picture on. Starting the pipeline is what replaces the file.
    running: Option<(Pipeline, VideoInfo)>,
}

impl Encoder {
    /// Checks the plugins and the path, and leaves the file as it is.
    pub fn new(path: &Path, rate: FrameRate) -> Result<Self, Error> {
        let Some((_, (codec, settings), muxer)) = CONTAINERS.iter().find(|(name, ..)| has_extension(path, &[name]))
        else {
            let found = path.extension().map_or("no extension".to_owned(), |found| format!(".{}", found.display()));
            let problem = format!("cannot write a video with {found}");
            return Err(Error::unusable(path, problem, "end the name in .mp4, .mov, .mkv or .webm"));
        };
        let make = |name| plugins::element(name, path);
        let chain = [make("appsrc")?, make(codec)?, make(muxer)?, plugins::file_element("filesink", path)?];
        plugins::tune(&chain[0], &[("format", "time")]);
        plugins::tune(&chain[1], settings);
        // The default clock is too coarse for a variable frame rate.
        plugins::tune(&chain[2], &[("trak-timescale", "90000")]);
        check_writable(path).map_err(|cause| {
            Error::unusable(
                path,
                format!("cannot write: {cause}"),
                "name a file in a folder that exists and is writable",
            )
        })?;
        let source = chain[0].clone().downcast().expect("appsrc is an AppSrc");
        Ok(Self { path: path.into(), rate, source, chain, running: None })
    }

    /// Queues a picture, waiting while the queue is full. Every picture has the first one's size, which is even.
    pub fn push(&mut self, rgb: &[u8], size: (u32, u32), time: Duration, duration: Duration) -> Result<(), Error> {
        self.try_push(rgb, size, time, duration).map_err(|cause| Error::write(&self.path, cause))
    }

    fn try_push(
        &mut self,
        rgb: &[u8],
        (width, height): (u32, u32),
        time: Duration,
        duration: Duration,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let (pipeline, info) = match &mut self.running {
            Some(running) => running,
            None => {
                let rate = gst::Fraction::new(self.rate.frames.try_into()?, self.rate.seconds.try_into()?);
                let info = colour::i420_info(width, height, rate)?;
                self.source.set_caps(Some(&info.to_caps()?));
                self.running.insert((Pipeline::start(&[&self.chain]), info))
            }
        };
        let mut buffer = colour::to_i420(rgb, info)?;
        buffer.make_mut().set_pts(gst::ClockTime::try_from(time)?);
        buffer.make_mut().set_duration(gst::ClockTime::try_from(duration)?);
        // Letting appsrc block instead would hang for ever once the encoder or the disk has failed.
        pipeline.wait_until(|_| self.source.current_level_buffers() < QUEUE)?;
        self.source.push_buffer(buffer)?;
        Ok(())
    }

    /// Encodes what is queued and writes the index.
    pub fn finish(&mut self) -> Result<(), Error> {
        let Some((mut pipeline, _)) = self.running.take() else { return Ok(()) };
        // If this is refused, the bus says why.
        let _ = self.source.end_of_stream();
        pipeline.wait_until(|pipeline| pipeline.ended).map_err(|cause| Error::write(&self.path, cause))
    }
}

impl Drop for Encoder {
    /// A run that stops early still leaves a video that plays.
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

fn check_writable(path: &Path) -> io::Result<()> {
    match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        // With reading too, as opening a named pipe only to write would block.
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
            File::options().read(true).write(true).open(path).map(drop)
        }
        Err(cause) => Err(cause),
    }
}
