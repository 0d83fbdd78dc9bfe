//! Builds the pipeline from a camera's address to decoded pictures.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use gst::prelude::*;
use gst_app::AppSink;
use image::metadata::Orientation;

use super::direct::{Converter, Direct};
use super::gaps;
use crate::address::{Kind, split_uri};
use crate::frame::is_within_limits;
use crate::secrets::known;
use crate::video::{decoder, launch, plugins};
use crate::{Address, CameraSettings, Error, Transport};

/// The bytes that are asked of the kernel, as a frame's packets come in one burst.
const RTP_BUFFER: u32 = 4 << 20;

/// An address and settings that are known to give a pipeline.
pub struct Recipe {
    address: Address,
    settings: CameraSettings,
    /// The address as errors name it.
    pub label: PathBuf,
    pub stall: Duration,
    pub rotation: Orientation,
    /// With none, all frames come in system memory.
    pub direct: Option<Arc<Direct>>,
}

/// A pipeline that has not been started.
pub struct Feed {
    pub pipeline: gst::Pipeline,
    pub sink: AppSink,
    pub converter: Option<Arc<Converter>>,
    decoder: decoder::Choice,
}

impl Recipe {
    pub fn new(address: &Address, settings: &CameraSettings) -> Result<Self, Error> {
        known::remember(&address.text);
        let label = PathBuf::from(address.to_string());
        let refuse = |problem: String, remedy| Err(Error::unusable(&label, problem, remedy));
        let &CameraSettings { capture_size, capture_rate, rotate, stall_seconds, rtsp_latency_ms, .. } = settings;
        let rotation = match rotate {
            0 => Orientation::NoTransforms,
            90 => Orientation::Rotate90,
            180 => Orientation::Rotate180,
            270 => Orientation::Rotate270,
            _ => return refuse(format!("rotate is {rotate}"), "give 0, 90, 180 or 270"),
        };
        if !(0.1..=3600.0).contains(&stall_seconds) {
            return refuse(format!("stall_seconds is {stall_seconds}"), "give 0.1 to 3600");
        }
        if rtsp_latency_ms > 5000 {
            return refuse(format!("rtsp_latency_ms is {rtsp_latency_ms}"), "give at most 5000");
        }
        if let Some(size) = capture_size.filter(|&[width, height]| !is_within_limits(width, height)) {
            return refuse(format!("capture_size is {size:?}"), "give 1 to 16384 a side, and at most 64 megapixels");
        }
        if let Some(rate) = capture_rate.filter(|rate| !(1..=1000).contains(rate)) {
            return refuse(format!("capture_rate is {rate}"), "give 1 to 1000");
        }
        if matches!(address.kind, Kind::Rtp(_) | Kind::Uri | Kind::Pipeline)
            && (capture_size.is_some() || capture_rate.is_some())
        {
            let problem = "capture_size and capture_rate apply only to /dev/videoN and csi://N";
            return refuse(problem.to_owned(), "set them in the camera or in the pipeline");
        }
        let stall = Duration::from_secs_f64(stall_seconds);
        let recipe =
            Self { address: address.clone(), settings: settings.clone(), label, stall, rotation, direct: None };
        recipe.build(false)?;
        Ok(recipe)
    }

    pub fn build(&self, software: bool) -> Result<Feed, Error> {
        let size = self.settings.capture_size.map(|[width, height]| format!(",width={width},height={height}"));
        let (size, rate) = (size.unwrap_or_default(), self.settings.capture_rate);
        let converter = self.direct.as_ref().filter(|direct| !direct.is_given_up()).map(Converter::new);
        let (pipeline, decodebin) = match self.address.kind {
            Kind::Device => {
                // A range, so that 30 finds 29.97.
                let rate = rate.map(|rate| format!(",framerate=[{}/100,{}/100]", 99 * rate, 101 * rate));
                let mode = size + &rate.unwrap_or_default();
                let parts = self.parse(&format!("v4l2src name=device ! video/x-raw{mode};image/jpeg{mode}"))?;
                parts.0.by_name("device").inspect(|source| source.set_property("device", &self.address.text));
                parts
            }
            Kind::Csi(sensor) => {
                let mode = size + &rate.map(|rate| format!(",framerate={rate}/1")).unwrap_or_default();
                let source = format!("nvarguscamerasrc sensor-id={sensor}");
                let download = if converter.is_some() { String::new() } else { format!(" ! {}", decoder::DOWNLOAD) };
                self.parse(&format!("{source} ! video/x-raw(memory:NVMM),format=NV12{mode}{download}"))?
            }
            Kind::Rtp(place) => self.listen(place)?,
            Kind::Uri => self.stream()?,
            Kind::Pipeline => self.parse(&self.without_appsink(&self.address.text["gst:".len()..])?)?,
        };
        let sink: AppSink = plugins::element("appsink", &self.label)?.downcast().expect("appsink is an AppSink");
        sink.set_caps(Some(&gst::Caps::new_empty_simple("video/x-raw")));
        plugins::tune(sink.upcast_ref(), &[("max-buffers", "1"), ("enable-last-sample", "false")]);
        pipeline.add(&sink).map_err(|cause| self.unusable(cause))?;
        let decoder = decoder::choose(&decodebin, software);
        let (offered, end) = (converter.clone(), sink.clone());
        decoder::link(&decodebin, sink.upcast_ref(), move || offered.as_ref()?.insert(&end));
        Ok(Feed { pipeline, sink, converter, decoder })
    }

    /// The description, followed by a `decodebin`, which lets raw video through.
    fn parse(&self, description: &str) -> Result<(gst::Pipeline, gst::Element), Error> {
        let pipeline = launch::pipeline(&format!("{description} ! decodebin name=acclimate-decoder"), &self.label)?;
        if launch::elements(&pipeline).any(|element| element.is::<AppSink>()) {
            return Err(Error::unusable(&self.label, "nothing would empty its appsink", "put the appsink last"));
        }
        let decodebin = pipeline.by_name("acclimate-decoder").ok_or_else(|| self.unusable("a quote is left open"))?;
        Ok((pipeline, decodebin))
    }

    /// Of a trailing `appsink`, only the caps are kept: the rest of its settings are ours to make.
    fn without_appsink(&self, description: &str) -> Result<String, Error> {
        let last = description.rsplit_once('!').filter(|(_, last)| last.split_whitespace().next() == Some("appsink"));
        let Some((rest, last)) = last else { return Ok(description.to_owned()) };
        let Ok(sink) = launch::element(last, &self.label)?.downcast::<AppSink>() else {
            return Ok(description.to_owned());
        };
        Ok(sink.caps().map_or(rest.to_owned(), |caps| format!("{rest} ! {caps}")))
    }

    /// With no jitter buffer, which would hold frames back after each loss, and drop them when the sender's clock jumps.
    fn listen(&self, place: SocketAddr) -> Result<(gst::Pipeline, gst::Element), Error> {
        let (address, port, is_shared) = (place.ip(), place.port(), place.ip().is_multicast());
        // A queue that is bounded by time takes a pause in the stream for a backlog, and drops the packet after it.
        let parts = self.parse(&format!(
            "udpsrc address={address} port={port} reuse={is_shared} buffer-size={RTP_BUFFER} \
             ! application/x-rtp,media=video,encoding-name=H264,clock-rate=90000 \
             ! queue leaky=downstream max-size-buffers=0 max-size-time=0 max-size-bytes={RTP_BUFFER} \
             ! rtph264depay name=depayloader wait-for-keyframe=true \
             ! video/x-h264,stream-format=byte-stream,alignment=au"
        ))?;
        parts.0.by_name("depayloader").inspect(gaps::skip);
        Ok(parts)
    }

    fn stream(&self) -> Result<(gst::Pipeline, gst::Element), Error> {
        let (source, decodebin) = (self.source()?, plugins::element("decodebin", &self.label)?);
        let pipeline = gst::Pipeline::new();
        pipeline.add_many([&source, &decodebin]).map_err(|cause| self.unusable(cause))?;
        let mut entry = decodebin.clone();
        if source.factory().is_some_and(|factory| factory.name() == "rtspsrc") {
            self.tune_rtsp(&source);
            // Packets would pile up without limit in the jitter buffer, before a decoder that is too slow.
            entry = plugins::element("queue", &self.label)?;
            plugins::tune(&entry, &[("leaky", "downstream"), ("max-size-buffers", "0")]);
            pipeline.add(&entry).and_then(|()| entry.link(&decodebin)).map_err(|cause| self.unusable(cause))?;
        }
        if source.src_pads().is_empty() {
            source.connect_pad_added(move |source, pad| _ = source.link_pads(Some(&pad.name()), &entry, None));
        } else {
            source.link(&entry).map_err(|cause| self.unusable(cause))?;
        }
        Ok((pipeline, decodebin))
    }

    /// The element for the URI. It gets the password apart where it can, so that any character will do.
    fn source(&self) -> Result<gst::Element, Error> {
        let (scheme, rest) = split_uri(&self.address.text).ok_or_else(|| self.unusable("not a URI"))?;
        let (login, place) = split_login(rest);
        let source = plugins::uri_source(&scheme, &self.label)?;
        let mut uri = format!("{scheme}://{rest}");
        if let Some(login) = login.filter(|_| source.has_property("user-pw")) {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            source.set_property("user-id", known::decoded(user));
            source.set_property("user-pw", known::decoded(password));
            uri = format!("{scheme}://{place}");
        }
        let handler = source.dynamic_cast_ref::<gst::URIHandler>().ok_or_else(|| self.unusable("not a URI"))?;
        handler.set_uri(&uri).map_err(|cause| self.unusable(cause))?;
        Ok(source)
    }

    fn tune_rtsp(&self, source: &gst::Element) {
        // A scheme such as rtspt:// has chosen its transport already.
        if split_uri(&self.address.text).is_some_and(|(scheme, _)| ["rtsp", "rtsps"].contains(&scheme.as_str())) {
            let protocols = if self.settings.rtsp_transport == Transport::Tcp { "tcp" } else { "udp+udp-mcast" };
            plugins::tune(source, &[("protocols", protocols)]);
        }
        source.set_property("latency", self.settings.rtsp_latency_ms);
        // A camera that is booting answers nothing, and the kernel asks again ever more rarely.
        source.set_property("tcp-timeout", self.stall.max(Duration::from_secs(2)).as_micros() as u64);
        source.connect("select-stream", false, |values| {
            let caps = values.get(2).and_then(|caps| caps.get::<gst::Caps>().ok());
            let is_video = caps.is_some_and(|caps| caps.iter().any(|fields| fields.get("media") == Ok("video")));
            Some(is_video.to_value())
        });
    }

    fn unusable(&self, cause: impl ToString) -> Error {
        Error::unusable(&self.label, known::scrub(&cause.to_string()), "check the address")
    }
}

/// Parts `USER:PASSWORD@` from the rest. People leave `@` and `/` in passwords unescaped, so the last `@` counts, unless
/// it is in a query, or what comes first is plainly a host.
fn split_login(rest: &str) -> (Option<&str>, &str) {
    let first = rest.split('/').next().unwrap_or_default();
    let is_host = !first.contains('@')
        && first.rsplit_once(':').is_none_or(|(host, port)| {
            let is_name = host == "localhost" || host.contains('.');
            host.starts_with('[') || (is_name && port.parse::<u16>().is_ok())
        });
    let is_in_query = |at: usize| {
        let after_host = rest[..at].split_once('@').and_then(|(_, after)| after.split_once('?'));
        after_host.is_some_and(|(_, query)| query.contains('='))
    };
    let at = rest.rmatch_indices('@').map(|(at, _)| at).find(|&at| !is_host && !is_in_query(at));
    at.map_or((None, rest), |at| (Some(&rest[..at]), &rest[at + 1..]))
}

impl Feed {
    pub fn hardware_decoder(&self) -> Option<gst::Element> {
        self.decoder.hardware()
    }

    /// Whether its frames stay in NVMM, which has been given up.
    pub fn must_fall_back(&self) -> bool {
        self.converter.as_ref().is_some_and(|converter| converter.is_unwanted())
    }

    /// Whether a source was told to stop after so many buffers.
    pub fn counts_buffers(&self) -> bool {
        sources(&self.pipeline).any(|source| {
            source.has_property("num-buffers")
                && source.property_value("num-buffers").get::<i32>().is_ok_and(|n| n >= 0)
        })
    }

    /// A camera behind HTTP or plain TCP does not call itself live.
    pub fn is_remote(&self) -> bool {
        sources(&self.pipeline)
            .any(|source| source.factory().is_some_and(|factory| factory.klass().contains("Network")))
    }
}

/// Whether the source is a file, here or on a server.
pub fn has_length(pipeline: &gst::Pipeline) -> bool {
    sources(pipeline).any(|source| source.query_duration::<gst::format::Bytes>().is_some_and(|bytes| *bytes > 0))
}

fn sources(pipeline: &gst::Pipeline) -> impl Iterator<Item = gst::Element> {
    launch::elements(pipeline).filter(|element| !element.is::<gst::Bin>() && element.sink_pads().is_empty())
}
