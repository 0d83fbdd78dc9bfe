//! Codes frames as a camera would: H.264 in RTP packets. When they are sent is the caller's affair.

use std::path::Path;

use gst::prelude::*;
use gst_app::{AppSink, AppSrc};

use super::pipeline::{PATIENCE, POLL, Pipeline, stalled};
use super::{colour, launch, sample};
use crate::{Coded, Coding, Error, Frame, RtpStamp};

const LABEL: &str = "the RTP stream";
/// In a packet's second byte, on the last of a frame.
const MARKER: u8 = 0x80;

type Failure = Box<dyn std::error::Error>;

pub struct RtpEncoder {
    pipeline: Pipeline,
    source: AppSrc,
    packets: AppSink,
    decoded: Option<AppSink>,
    rate: f64,
    frames: u64,
}

impl RtpEncoder {
    pub fn new(Coding { rate, quantizer, key_interval, decode }: Coding) -> Result<Self, Error> {
        let sink = |name| format!("appsink name={name} sync=false async=false enable-last-sample=false");
        // Baseline is what every hardware decoder takes. One thread makes one slice, so a frame arrives whole or not at all.
        let mut description = format!(
            "appsrc name=source format=time \
             ! x264enc tune=zerolatency speed-preset=ultrafast threads=1 aud=false pass=quant quantizer={quantizer} \
               qp-min=1 ip-factor=1 key-int-max={key_interval} \
             ! video/x-h264,profile=constrained-baseline,stream-format=byte-stream ! tee name=coded \
             ! rtph264pay config-interval=-1 aggregate-mode=zero-latency ! {}",
            sink("packets")
        );
        if decode {
            description += &format!(" coded. ! h264parse ! avdec_h264 max-threads=1 ! {}", sink("decoded"));
        }
        let whole = launch::pipeline(&description, Path::new(LABEL))?;
        let mut pipeline = Pipeline::new(whole.clone());
        pipeline.set_state(gst::State::Playing).map_err(failure)?;
        Ok(Self {
            pipeline,
            source: whole.by_name("source").and_downcast().expect("the description has it"),
            packets: whole.by_name("packets").and_downcast().expect("the description has it"),
            decoded: whole.by_name("decoded").and_downcast(),
            rate,
            frames: 0,
        })
    }

    /// The size may change at any frame. An odd side is made even, by repeating the last column or row.
    pub fn encode(&mut self, frame: &Frame, stamp: RtpStamp) -> Result<Coded, Error> {
        frame.check()?;
        self.push(frame).map_err(failure)?;
        let mut packets = Vec::<Vec<u8>>::new();
        while packets.last().is_none_or(|last| last[1] & MARKER == 0) {
            let sample = pull(&mut self.pipeline, &self.packets)?;
            let bytes = sample.buffer().and_then(|buffer| buffer.map_readable().ok());
            let mut packet = bytes.ok_or_else(|| failure("a packet is unreadable"))?.to_vec();
            stamp.write(&mut packet);
            packets.push(packet);
        }
        let decoded = self.decoded.as_ref().map(|sink| sample::frame_from_sample(&pull(&mut self.pipeline, sink)?));
        Ok(Coded { packets, decoded: decoded.transpose()? })
    }

    fn push(&mut self, frame: &Frame) -> Result<(), Failure> {
        let [width, height] = [frame.width, frame.height].map(|side| side.next_multiple_of(2));
        let rate = gst::Fraction::approximate_f64(self.rate).ok_or("its rate is no fraction")?;
        let info = colour::i420_info(width, height, rate)?;
        self.source.set_caps(Some(&info.to_caps()?));

        let rows = frame.rgb.chunks_exact(3 * frame.width as usize);
        let mut even = Vec::with_capacity(3 * width as usize * height as usize);
        for row in rows.clone().chain(rows.rev()).take(height as usize) {
            even.extend_from_slice(row);
            even.extend_from_slice(&row[row.len() - 3 * (width - frame.width) as usize..]);
        }
        let mut buffer = colour::to_i420(&even, &info)?;
        buffer.make_mut().set_pts(gst::ClockTime::from_seconds_f64(self.frames as f64 / self.rate));
        self.frames += 1;
        Ok(self.source.push_buffer(buffer).map(drop)?)
    }
}

fn pull(pipeline: &mut Pipeline, sink: &AppSink) -> Result<gst::Sample, Error> {
    for _ in 0..PATIENCE {
        pipeline.check().map_err(failure)?;
        if let Some(sample) = sink.try_pull_sample(gst::ClockTime::try_from(POLL).ok()) {
            return Ok(sample);
        }
    }
    Err(failure(stalled(PATIENCE)))
}

fn failure(cause: impl ToString) -> Error {
    Error::Sink { path: LABEL.into(), cause: cause.to_string() }
}
