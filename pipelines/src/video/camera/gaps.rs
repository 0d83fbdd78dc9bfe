//! After a gap in H.264's RTP packets, drops them until the stream describes itself again.
//!
//! The depayloader alone goes on at a key frame whose parameter sets were lost, and at the frames after parameter sets whose
//! key frame was lost. Both decode to a picture that no camera saw.

use std::sync::Mutex;

use gst::prelude::*;

use crate::RtpStamp;
use crate::lock::lock;

/// The types of RFC 6184's packets: a sequence parameter set, and an aggregate of several units.
const SPS: u8 = 7;
const STAP_A: u8 = 24;

pub fn skip(depayloader: &gst::Element) {
    // The stream and the number of the last packet that passed.
    let last = Mutex::new(None::<(u32, u16)>);
    let pad = depayloader.static_pad("sink").expect("a depayloader has a sink pad");
    pad.add_probe(gst::PadProbeType::BUFFER, move |_, probed| {
        let (packet, mut last) = (probed.buffer().and_then(|packet| packet.map_readable().ok()), lock(&last));
        match packet.as_deref().and_then(read) {
            Some((ssrc, number, payload)) if *last == Some((ssrc, number.wrapping_sub(1))) || has_sps(payload) => {
                *last = Some((ssrc, number));
                gst::PadProbeReturn::Ok
            }
            _ => gst::PadProbeReturn::Drop,
        }
    });
}

/// A packet's stream, number and payload.
fn read(packet: &[u8]) -> Option<(u32, u16, &[u8])> {
    let (ssrc, mut rest) = (RtpStamp::of_packet(packet)?.ssrc, packet.get(12 + 4 * usize::from(packet[0] & 15)..)?);
    let has_extension = packet[0] & 16 != 0;
    if has_extension {
        rest = rest.get(4 + 4 * usize::from(number(rest.get(2..)?)?)..)?;
    }
    Some((ssrc, number(&packet[2..])?, rest))
}

fn number(bytes: &[u8]) -> Option<u16> {
    bytes.first_chunk().copied().map(u16::from_be_bytes)
}

fn has_sps(payload: &[u8]) -> bool {
    let is = |kind: u8, unit: &[u8]| unit.first().is_some_and(|header| header & 31 == kind);
    // Each unit of an aggregate follows its length.
    let first = payload.get(1..).filter(|_| is(STAP_A, payload));
    let mut units = std::iter::successors(first, |rest| rest.get(2 + usize::from(number(rest)?)..));
    is(SPS, payload) || units.any(|rest| rest.get(2..).is_some_and(|unit| is(SPS, unit)))
}
