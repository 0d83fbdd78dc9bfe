//! Follows each picture's RTP timestamp past the decoder.
//!
//! Every decoder passes on a picture's presentation time, so that is the key. A decoder may also make a time up, or deal
//! the times out afresh, and a picture must then have no stamp rather than another's. So a time counts only if it is one
//! stamp's alone, to the microsecond, and if the mark that the picture was given before the decoder agrees or is gone.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock, Mutex};

use gst::prelude::*;

use crate::RtpStamp;
use crate::lock::lock;
use crate::video::launch;

/// More packets than lie between a depayloader and the sink.
const PACKETS: usize = 8192;

/// What our marks refer to.
static MARK: LazyLock<gst::Caps> = LazyLock::new(|| gst::Caps::new_empty_simple("timestamp/x-acclimate"));

/// Of one connection's last packets, with their presentation times in microseconds.
#[derive(Default)]
pub struct Stamps(Mutex<VecDeque<(u64, RtpStamp)>>);

impl Stamps {
    /// Watches the pipeline's depayloaders and decoders, those to come too.
    pub fn follow(pipeline: &gst::Pipeline) -> Arc<Self> {
        let stamps = Arc::<Self>::default();
        launch::elements(pipeline).for_each(|element| stamps.watch(&element));
        let shared = stamps.clone();
        pipeline.connect_deep_element_added(move |_, _, element| shared.watch(element));
        stamps
    }

    /// Of a decoded picture.
    pub fn of(&self, picture: &gst::BufferRef) -> Option<RtpStamp> {
        let time = picture.pts()?.useconds();
        let mut marks = picture.iter_meta::<gst::ReferenceTimestampMeta>().filter(|mark| *mark.reference() == *MARK);
        marks.all(|mark| mark.timestamp().useconds() == time).then(|| self.at(time))?
    }

    fn at(&self, time: u64) -> Option<RtpStamp> {
        let packets = lock(&self.0);
        let mut stamps = packets.iter().filter(|packet| packet.0 == time).map(|packet| packet.1);
        stamps.next().filter(|&first| stamps.all(|other| other == first))
    }

    fn watch(self: &Arc<Self>, element: &gst::Element) {
        let Some((factory, pad)) = element.factory().zip(element.static_pad("sink")) else { return };
        let stamps = self.clone();
        if factory.klass().contains("Depayloader") {
            pad.add_probe(gst::PadProbeType::BUFFER | gst::PadProbeType::BUFFER_LIST, move |_, probed| {
                let listed = probed.buffer_list().into_iter().flat_map(|list| list.iter());
                probed.buffer().map(AsRef::as_ref).into_iter().chain(listed).for_each(|packet| _ = stamps.note(packet));
                gst::PadProbeReturn::Ok
            });
        } else if factory.klass().contains("Decoder") && !element.is::<gst::Bin>() {
            pad.add_probe(gst::PadProbeType::BUFFER, move |_, probed| {
                if let Some(coded) = probed.buffer_mut().filter(|_| !lock(&stamps.0).is_empty()) {
                    let time = coded.pts().unwrap_or(gst::ClockTime::MAX);
                    gst::ReferenceTimestampMeta::add(coded.make_mut(), &MARK, time, None);
                }
                gst::PadProbeReturn::Ok
            });
        }
    }

    fn note(&self, packet: &gst::BufferRef) -> Option<()> {
        let entry = (packet.pts()?.useconds(), RtpStamp::of_packet(&packet.map_readable().ok()?)?);
        let mut packets = lock(&self.0);
        if packets.len() == PACKETS {
            packets.pop_front();
        }
        packets.push_back(entry);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buffer(bytes: Vec<u8>, microseconds: u64) -> gst::Buffer {
        let mut buffer = gst::Buffer::from_slice(bytes);
        buffer.make_mut().set_pts(gst::ClockTime::from_useconds(microseconds));
        buffer
    }

    #[test]
    fn a_time_that_is_made_up_shared_or_dealt_out_afresh_has_no_stamp() {
        gst::init().unwrap();
        let (stamps, stamp) = (Stamps::default(), |timestamp| RtpStamp { ssrc: 7, timestamp });
        for (time, timestamp) in [(10, 100), (11, 100), (20, 200), (30, 300), (30, 400)] {
            let mut packet = vec![0x80; 12];
            stamp(timestamp).write(&mut packet);
            stamps.note(&buffer(packet, time));
        }
        for (time, mark, timestamp) in
            [(11, None, Some(100)), (20, Some(20), Some(200)), (15, None, None), (30, None, None), (20, Some(11), None)]
        {
            let mut picture = buffer(vec![0], time);
            if let Some(mark) = mark {
                gst::ReferenceTimestampMeta::add(picture.make_mut(), &MARK, gst::ClockTime::from_useconds(mark), None);
            }
            assert_eq!(stamps.of(&picture), timestamp.map(stamp), "{time}, {mark:?}");
        }
    }
}
