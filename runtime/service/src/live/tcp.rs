//! A camera's masks over TCP: the service's end, and a reader's. `docs/tcp.md` describes the messages.

use std::{
    io::{self, BufRead, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Mutex, OnceLock,
        mpsc::{SyncSender, TrySendError, sync_channel},
    },
    time::{Duration, Instant},
};

use acclimate_pipelines::{Framing, Mask, MaskInfo, Palette, encode_mask};
use acclimate_view::Server;
use serde::{Deserialize, Serialize};

use super::CameraStatus;
use crate::{Error, lock};

pub const PROTOCOL: u32 = 1;
pub const USUAL_PORT: u16 = 5005;

const MOST_READERS: usize = 8;
/// The messages that may wait for one reader, beyond what the kernel holds.
const QUEUE: usize = 8;
/// A reader that takes nothing for so long is let go.
const SEND_TIME: Duration = Duration::from_secs(5);
const STATUS_PERIOD: Duration = Duration::from_millis(200);
const MOST_LINE: u64 = 1 << 20;
/// Of a PNG file. The largest mask fits with no compression.
const MOST_BYTES: u64 = 80 << 20;

/// A line of JSON.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Message {
    Hello(Hello),
    Status(CameraStatus),
    /// So many bytes of PNG follow the line.
    Mask {
        bytes: u64,
        #[serde(flatten)]
        info: MaskInfo,
    },
    Refused {
        reason: String,
    },
    /// Of a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub camera: String,
    pub classes: Vec<String>,
    pub method: String,
    /// Of the network's input.
    pub size: String,
    pub guarded: bool,
    pub rotate: u32,
    pub framing: Framing,
}

impl Message {
    fn line(&self) -> Vec<u8> {
        [serde_json::to_vec(self).expect("a message is plain data"), b"\n".into()].concat()
    }

    /// With the bytes that follow it.
    pub fn read(from: &mut impl BufRead) -> io::Result<(Self, Vec<u8>)> {
        let mut line = Vec::new();
        if from.take(MOST_LINE).read_until(b'\n', &mut line)? < MOST_LINE as usize && !line.ends_with(b"\n") {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let invalid = |cause: String| io::Error::new(io::ErrorKind::InvalidData, cause);
        let message = serde_json::from_slice(&line).map_err(|cause| invalid(cause.to_string()))?;
        let mut attached = match message {
            Self::Mask { bytes, .. } if bytes > MOST_BYTES => return Err(invalid(format!("a mask of {bytes} bytes"))),
            Self::Mask { bytes, .. } => vec![0; bytes as usize],
            _ => Vec::new(),
        };
        from.read_exact(&mut attached).map(|()| (message, attached))
    }
}

enum Parcel {
    Line(Vec<u8>),
    /// The first reader's thread that comes to it compresses it for all.
    Mask(Mask, MaskInfo, OnceLock<Vec<u8>>),
}

impl Parcel {
    fn bytes(&self, palette: &Palette) -> &[u8] {
        match self {
            Self::Line(line) => line,
            Self::Mask(mask, info, packed) => packed.get_or_init(|| {
                let png = encode_mask(mask, palette).inspect_err(|error| log::error!("{error}"));
                png.map(|png| [Message::Mask { bytes: png.len() as u64, info: info.clone() }.line(), png].concat())
                    .unwrap_or_default()
            }),
        }
    }
}

/// `None` once the publisher has gone.
type Readers = Mutex<Option<Vec<SyncSender<Arc<Parcel>>>>>;

/// Each reader has a thread and a short queue, so none makes its caller or another reader wait.
pub struct Publisher {
    readers: Arc<Readers>,
    told: Mutex<Instant>,
    _server: Server,
}

impl Publisher {
    pub fn open(address: SocketAddr, hello: Hello) -> Result<Self, Error> {
        let (readers, camera) = (Arc::new(Mutex::new(Some(Vec::new()))), hello.camera.clone());
        let shared = Arc::new((readers.clone(), Palette::for_classes(&hello.classes), Message::Hello(hello).line()));
        let answer = move |socket| _ = attend(socket, &shared.0, &shared.1, &shared.2);
        let server = TcpListener::bind(address).and_then(|listener| Server::on(listener, answer));
        let server = server
            .map_err(|error| Error::BadInput(format!("camera.{camera}.tcp: cannot listen on {address}: {error}")))?;
        log::info!("masks are at tcp://{}", server.address());
        Ok(Self { readers, told: Instant::now().into(), _server: server })
    }

    /// Returns how many readers were too far behind for it.
    pub fn publish(&self, mask: &Mask, info: &MaskInfo) -> u64 {
        self.offer(|| Parcel::Mask(mask.clone(), info.clone(), OnceLock::new()))
    }

    /// Passes it on a few times a second, which is also how a reader that has gone is noticed.
    pub fn tell(&self, status: &CameraStatus) {
        let mut told = lock(&self.told);
        if told.elapsed() >= STATUS_PERIOD {
            *told = Instant::now();
            self.offer(|| Parcel::Line(Message::Status(status.clone()).line()));
        }
    }

    fn offer(&self, make: impl FnOnce() -> Parcel) -> u64 {
        let (mut readers, mut behind) = (lock(&self.readers), 0);
        if let Some(readers) = readers.as_mut().filter(|readers| !readers.is_empty()) {
            let parcel = Arc::new(make());
            readers.retain(|reader| {
                let sent = reader.try_send(parcel.clone());
                behind += u64::from(matches!(sent, Err(TrySendError::Full(_))));
                !matches!(sent, Err(TrySendError::Disconnected(_)))
            });
        }
        behind
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        lock(&self.readers).take();
    }
}

fn attend(mut socket: TcpStream, readers: &Readers, palette: &Palette, hello: &[u8]) -> io::Result<()> {
    socket.set_nodelay(true).and_then(|()| socket.set_write_timeout(Some(SEND_TIME)))?;
    let (queue, parcels) = sync_channel(QUEUE);
    let seat = lock(readers).as_mut().map(|readers| (readers.len() < MOST_READERS).then(|| readers.push(queue)));
    match seat {
        None => Ok(()),
        Some(None) => {
            socket.write_all(&Message::Refused { reason: format!("it has {MOST_READERS} readers already") }.line())
        }
        Some(Some(())) => {
            socket.write_all(hello)?;
            parcels.iter().try_for_each(|parcel| socket.write_all(parcel.bytes(palette)))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{io::BufReader, time::UNIX_EPOCH};

    use acclimate_pipelines::{RtpStamp, Transform, Validity, decode_mask};
    use rand::{RngCore, SeedableRng};

    use super::*;

    #[test]
    fn readers_are_bounded_and_those_that_read_nothing_hold_up_nobody() {
        let hello = Hello { classes: vec!["road".into()], ..Hello::default() };
        let publisher = Publisher::open(([127, 0, 0, 1], 0).into(), hello.clone()).unwrap();
        let connect = || {
            let mut reader = BufReader::new(TcpStream::connect(publisher._server.address()).unwrap());
            (Message::read(&mut reader).unwrap().0, reader)
        };
        let mut readers: Vec<_> = (0..MOST_READERS).map(|_| connect()).collect();
        assert!(readers.iter().all(|(first, _)| matches!(first, Message::Hello(said) if *said == hello)));
        assert!(matches!(connect().0, Message::Refused { .. }));

        let mut mask = Mask { width: 512, height: 512, classes: vec![0; 512 * 512] };
        rand_chacha::ChaCha8Rng::seed_from_u64(0).fill_bytes(&mut mask.classes);
        let is_left_behind = |sequence| {
            let info = MaskInfo {
                camera: "front".into(),
                sequence,
                captured: UNIX_EPOCH + Duration::new(1_800_000_000, 123_456_789),
                rtp: Some(RtpStamp { ssrc: u32::MAX, timestamp: 5 }),
                source: [640, 480],
                transform: Transform([1.1, 0.0, 0.3, 0.0, 2.7, 0.0]),
                generation: 3,
                shift: Some(0.1),
                validity: Validity::BlownOut,
            };
            let behind = publisher.publish(&mask, &info);
            let (message, png) = Message::read(&mut readers[0].1).unwrap();
            assert!(matches!(&message, Message::Mask { info: sent, .. } if *sent == info), "{message:?}");
            assert!(decode_mask(&png, "sent".as_ref()).unwrap() == mask);
            behind > 0
        };
        assert!((0..2000).any(is_left_behind));
    }
}
