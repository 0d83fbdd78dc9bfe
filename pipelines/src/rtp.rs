//! What names a frame in an RTP stream, and how frames are coded for one, in every build.

use serde::{Deserialize, Serialize};

use crate::Frame;

/// The fields of RFC 3550's header that all of one frame's packets share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RtpStamp {
    /// The sender's number for its stream.
    pub ssrc: u32,
    /// By the sender's clock. It wraps.
    pub timestamp: u32,
}

impl RtpStamp {
    /// Of video's clock, in a second.
    pub const TICKS: u32 = 90_000;

    pub fn of_packet(packet: &[u8]) -> Option<Self> {
        let &[_, timestamp, ssrc] = packet.as_chunks().0.first_chunk()?;
        Some(Self { ssrc: u32::from_be_bytes(ssrc), timestamp: u32::from_be_bytes(timestamp) })
    }

    /// Into a packet that has a whole header.
    pub fn write(self, packet: &mut [u8]) {
        packet[4..12].copy_from_slice([self.timestamp, self.ssrc].map(u32::to_be_bytes).as_flattened());
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Coding {
    /// The frames a second that the stream declares.
    pub rate: f64,
    /// H.264's, from 1, which is the finest, to 50.
    pub quantizer: u8,
    /// One in so many frames needs no other to be decoded.
    pub key_interval: u32,
    /// Whether to decode each frame again.
    pub decode: bool,
}

/// One frame as H.264.
#[derive(Debug)]
pub struct Coded {
    /// Each is a datagram.
    pub packets: Vec<Vec<u8>>,
    /// What a receiver that has lost nothing will see, if that was asked for.
    pub decoded: Option<Frame>,
}
