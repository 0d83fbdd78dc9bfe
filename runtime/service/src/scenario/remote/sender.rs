//! The camera that the bench plays: it codes each shot ahead of its time, and sends it when it is due.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::{
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
        mpsc::SyncSender,
    },
    thread,
    time::{Duration, Instant},
};

use acclimate_pipelines::{Coded, Coding, Frame, MaskInfo, RtpEncoder, RtpStamp};

use super::{Event, NAP};
use crate::{
    Error,
    scenario::{
        fault::{Fault, Kind},
        shots::{Shot, Shots},
    },
};

/// Of frames and labels that wait to be scored. Past it the camera waits, and so slips.
const MOST_BYTES: usize = 1 << 30;
pub const MOST_FLIGHTS: usize = 2048;
/// No timestamp comes again within so many frames, however the clock jumps.
const REMEMBERED: usize = 1 << 16;

/// A shot that has had its turn, and has not been scored.
pub struct Flight {
    pub shot: Shot,
    /// When its first packet left, or would have.
    pub due: Instant,
    /// `None` if the camera never sent it.
    pub stamp: Option<RtpStamp>,
    /// As the box will decode it, for the frozen model.
    pub decoded: Option<Frame>,
    /// When its mask came, with the PNG file.
    pub answer: Option<(Instant, MaskInfo, Vec<u8>)>,
}

impl Flight {
    pub fn bytes(&self) -> usize {
        let pictures = self.decoded.iter().chain([&self.shot.frame]).map(|frame| frame.rgb.len());
        let label = self.shot.label.iter().map(|label| label.classes.len());
        pictures.chain(label).sum::<usize>().max(MOST_BYTES / MOST_FLIGHTS)
    }
}

/// What the scorer tells the sender.
#[derive(Default)]
pub struct Brake {
    pub unscored_bytes: AtomicUsize,
    pub stop: AtomicBool,
}

/// Gives each frame a stamp of its own.
struct Clock {
    ssrc: u32,
    /// In ticks.
    now: f64,
    used: VecDeque<u32>,
}

impl Clock {
    fn advance(&mut self, seconds: f64) {
        self.now = (self.now + seconds * f64::from(RtpStamp::TICKS)).rem_euclid(2f64.powi(32));
    }

    fn stamp(&mut self) -> RtpStamp {
        let mut timestamp = self.now as u32;
        while self.used.contains(&timestamp) {
            timestamp = timestamp.wrapping_add(1);
        }
        self.used.truncate(REMEMBERED - 1);
        self.used.push_front(timestamp);
        RtpStamp { ssrc: self.ssrc, timestamp }
    }
}

pub struct Sender {
    socket: UdpSocket,
    pub to: SocketAddr,
    encoder: RtpEncoder,
    clock: Clock,
    period: Duration,
    pub sent: Sent,
}

#[derive(Clone, Debug, Default)]
pub struct Sent {
    pub bytes: u64,
    /// How far the frames have fallen behind their rate, through the bench's own slowness.
    pub slip: Duration,
    /// Why the last packet could not be sent. It is then as good as lost.
    pub problem: Option<String>,
}

impl Sender {
    pub fn new(to: SocketAddr, coding: Coding) -> Result<Self, Error> {
        let from: SocketAddr =
            if to.is_ipv4() { (Ipv4Addr::UNSPECIFIED, 0).into() } else { (Ipv6Addr::UNSPECIFIED, 0).into() };
        let socket = UdpSocket::bind(from).map_err(|error| Error::Failed(format!("cannot send to {to}: {error}")))?;
        // Never from the seed: a mask that is left from an earlier run must not pass for one of this.
        let [ssrc, start] = [0, 1].map(|which| RandomState::new().hash_one(which) as u32);
        let clock = Clock { ssrc, now: start.into(), used: VecDeque::new() };
        let (encoder, period) = (RtpEncoder::new(coding)?, Duration::from_secs_f64(coding.rate.recip()));
        Ok(Self { socket, to, encoder, clock, period, sent: Sent::default() })
    }

    pub fn ssrc(&self) -> u32 {
        self.clock.ssrc
    }

    /// Sends a frame that is no part of the scenario, now.
    pub fn lead_in(&mut self, frame: &Frame) -> Result<(), Error> {
        let Coded { packets, .. } = self.encoder.encode(frame, self.clock.stamp())?;
        self.clock.advance(self.period.as_secs_f64());
        self.send(&packets);
        Ok(())
    }

    fn send(&mut self, packets: &[Vec<u8>]) {
        for packet in packets {
            self.sent.problem = self.socket.send_to(packet, self.to).err().map(|error| error.to_string());
        }
    }

    pub fn play(
        &mut self,
        shots: Shots<'_>,
        faults: &[Fault],
        events: &SyncSender<Event>,
        brake: &Brake,
    ) -> Result<(), Error> {
        // Of the coming frames, those that passed during a stall.
        let (mut next, mut missed) = (None::<Instant>, 0);
        for shot in shots {
            let (shot, mut stall) = (shot?, Duration::ZERO);
            for fault in faults.iter().filter(|fault| fault.span.start == shot.number) {
                match fault.kind {
                    Kind::Stall => stall += fault.stall(),
                    Kind::ClockJump => self.clock.advance(fault.seconds),
                    _ => {}
                }
            }
            missed += stall.div_duration_f64(self.period) as u64;
            let stamp = (missed == 0 && !shot.is_lost).then(|| self.clock.stamp());
            self.clock.advance(self.period.as_secs_f64());
            let coded = stamp.map(|stamp| self.encoder.encode(&shot.frame, stamp)).transpose()?;

            // The first leaves the lead-in's last frame its time.
            let mut due = next.unwrap_or_else(|| Instant::now() + self.period) + stall;
            while !brake.stop.load(Relaxed) && (Instant::now() < due || brake.unscored_bytes.load(Relaxed) > MOST_BYTES)
            {
                thread::sleep(due.checked_duration_since(Instant::now()).map_or(NAP, |left| left.min(NAP)));
            }
            // Catching up in a burst would make the box drop frames that it could have served.
            if missed == 0 && due.elapsed() > self.period / 2 {
                self.sent.slip += due.elapsed();
                due = Instant::now();
            }
            next = Some(if missed == 0 { due + self.period } else { due });
            missed = missed.saturating_sub(1);

            let (packets, decoded) = coded.map(|coded| (coded.packets, coded.decoded)).unwrap_or_default();
            let flight = Flight { shot, due: Instant::now(), stamp, decoded, answer: None };
            brake.unscored_bytes.fetch_add(flight.bytes(), Relaxed);
            // First, so that it is known before its mask can be.
            if brake.stop.load(Relaxed) || events.send(Event::Sent(flight.into())).is_err() {
                break;
            }
            self.sent.bytes += packets.iter().map(|packet| packet.len() as u64).sum::<u64>();
            self.send(&packets);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_jumps_back_onto_its_own_steps_and_wraps_repeats_no_stamp() {
        let mut clock = Clock { ssrc: 1, now: (u32::MAX - 9000).into(), used: VecDeque::new() };
        let steps = [0.1, 0.1, 0.1, -0.2, 0.1, 0.0, -0.2, 3.2e9, -3.2e9];
        let stamps = steps.map(|seconds| {
            clock.advance(seconds);
            clock.stamp().timestamp
        });
        assert_eq!(stamps[..3], [u32::MAX, 8999, 17999]);
        assert_eq!(std::collections::HashSet::from(stamps).len(), steps.len(), "{stamps:?}");
    }
}
